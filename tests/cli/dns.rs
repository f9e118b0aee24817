//! `--endpoints-dns`.

use mci::sandbox::Request;

use crate::world::{CREATE, World};

const NAME: &str = "shop.endpoints.example-project.cloud.goog";

fn create() -> String {
    format!("{CREATE} --endpoints-dns {NAME}")
}

#[test]
fn create_delete_create_ends_on_the_new_address() {
    for (undelete_reports_failure, missing_service_status) in [(false, 403), (true, 403), (true, 404)] {
        let world = World::new();
        world.sandbox.configure(|settings| {
            settings.undelete_reports_failure = undelete_reports_failure;
            settings.missing_service_status = missing_service_status;
        });
        world.converge(&create());
        assert_eq!(world.serving(&Request::http(NAME, "/")), ["eu", "us"]);
        assert!(world.sandbox.writes().iter().all(|write| write.status == 200 || write.status == 201));
        let first = world.sandbox.resolve(NAME);
        world.assert_empty_plan(CREATE);
        world.ok("delete app -k kubeconfig");
        assert_eq!(world.sandbox.resolve(NAME), None);

        world.sandbox.reserve_address("taken").unwrap();
        let second = world.sandbox.reserve_address("mine").ok();
        world.converge(&format!("{} --static-ip mine", create()));
        assert!(world.sandbox.resolve(NAME) == second && second != first);
    }
}

#[test]
fn a_name_that_another_tool_deleted_is_brought_back() {
    let world = World::new();
    world.sandbox.add_endpoints_service(NAME, "198.51.100.1", &[]);
    world.sandbox.soft_delete_endpoints_service(NAME);
    world.converge(&create());
    assert_eq!(world.serving(&Request::http(NAME, "/")), ["eu", "us"]);
}

#[test]
fn a_new_name_replaces_the_one_that_we_made() {
    let world = World::new();
    world.converge(&create());
    let other = NAME.replace("shop", "store");
    world.refused(&format!("{CREATE} --endpoints-dns {other}")).says(&["--force"]);
    world.converge(&format!("{CREATE} --endpoints-dns {other} --force"));
    assert!(world.sandbox.resolve(NAME).is_none() && world.sandbox.resolve(&other).is_some());
    world.converge(&format!("{CREATE} --endpoints-dns= --force"));
    assert_eq!(world.sandbox.resolve(&other), None);
}

#[test]
fn a_name_that_someone_else_made_moves_only_with_force_and_is_never_deleted() {
    let world = World::new();
    world.sandbox.add_endpoints_service(NAME, "198.51.100.1", &[]);
    world.refused(&create()).prints(&["target: 198.51.100.1 -> "]);
    world.converge(&format!("{} --force", create()));
    world.ok("delete app").says(&["is left as it is: this balancer did not make it"]);
    assert!(world.sandbox.resolve(NAME).is_some_and(|ip| ip != "198.51.100.1"));
}

#[test]
fn a_name_moves_between_balancers_only_with_force() {
    let world = World::new();
    world.converge(&create());
    world
        .converge(&format!("{} --force", create().replace("create app", "create twin")))
        .says(&["points at load balancer app"]);
    world.refused(CREATE).says(&["points at load balancer twin", "needs --force"]);
    world.converge(&format!("{CREATE} --endpoints-dns=")).says(&["it points elsewhere now"]);
}

#[test]
fn a_real_api_or_a_foreign_name_is_refused() {
    let world = World::new();
    world.sandbox.add_endpoints_service(NAME, "198.51.100.1", &["/orders"]);
    let config = world.sandbox.endpoints_config(NAME);
    world.refused(&format!("{} --force", create())).says(&["is a real API"]);
    assert!(config.is_some() && world.sandbox.endpoints_config(NAME) == config);
    world
        .run(&format!("{CREATE} --endpoints-dns shop.example.com"))
        .exits(2)
        .says(&["NAME.endpoints.example-project.cloud.goog"]);
}
