//! Sequences that are too rare for the quick round, each at its shortest.

use mci::sandbox::{Api, Effect, Fault, Port, Service};

use crate::crashes::DNS_NAME;
use crate::world::{CREATE, World, http};

fn with_dns() -> String {
    format!("{CREATE} --endpoints-dns {DNS_NAME} --force")
}

#[test]
fn a_health_check_that_outlived_its_backend_service_keeps_its_timings() {
    let world = World::new();
    world.converge(CREATE);
    let check = world.only("healthChecks")["selfLink"].as_str().unwrap().to_owned();
    world.sandbox.edit(&check, |check| check["healthyThreshold"] = 7.into()).unwrap();
    world.sandbox.inject(Fault::new(Effect::operation_fails("INVALID_USAGE", "No.")).path("/healthChecks"));
    world.run("delete app").exits(1);
    world.sandbox.clear_faults();
    world.converge(CREATE);
    assert_eq!(world.only("healthChecks")["healthyThreshold"], 7);
}

#[test]
fn a_dns_name_that_cannot_be_read_is_not_taken_for_gone() {
    let world = World::new();
    world.converge(&with_dns());
    let denial = Effect::Forbidden("servicemanagement.services.get".into());
    world.sandbox.inject(Fault::new(denial).api(Api::ServiceManagement).path(DNS_NAME));
    world.deploy(&Service::new("web").probe("/ready"));
    for line in [&with_dns(), &format!("{CREATE} --endpoints-dns= --force"), "delete app"] {
        world.refused(line).says(&["exists, but this account cannot read it"]);
    }
    world.ok("delete app --force").says(&["is left as it is: it could not be read"]);
    assert_eq!(world.sandbox.created(), [""; 0]);
}

#[test]
fn a_dns_name_that_a_failed_create_made_is_remembered_past_other_commands() {
    let world = World::new();
    world.converge(CREATE);
    let failure = Fault::new(Effect::operation_fails("INVALID_USAGE", "No."));
    world.sandbox.inject(failure.path("/urlMaps").after(1).times(1));
    world.run(&with_dns()).exits(1);
    assert!(world.sandbox.resolve(DNS_NAME).is_some());
    world.ok("remove-clusters app --kubecontexts eu");
    world.ok("delete app");
    assert_eq!(world.sandbox.resolve(DNS_NAME), None);
}

#[test]
fn a_node_port_that_a_failed_create_moved_to_stays_open_past_other_commands() {
    for line in ["add-clusters app -k kubeconfig --kubecontexts eu", "remove-clusters app --kubecontexts eu"]
    {
        let world = World::new();
        world.converge(CREATE);
        world.sandbox.deploy("us", &Service::new("web").port(Port::new(80).node_port(32700))).unwrap();
        world
            .sandbox
            .inject(Fault::new(Effect::operation_fails("INVALID_USAGE", "No.")).path("/backendServices"));
        world.run(&format!("{CREATE} --force")).exits(1);
        world.sandbox.clear_faults();
        world.settle();
        world.sandbox.watch([http("/")]);
        world.ok(line);
        world.assert_no_failed_request();
        assert!(world.serving(&http("/")).contains(&"us".into()));
    }
}
