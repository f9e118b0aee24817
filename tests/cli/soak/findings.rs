//! Sequences that are too rare for the quick round, each at its shortest.

use std::time::Duration;

use mci::sandbox::{Api, Effect, Fault, Port, Service, Unprobed};

use crate::crashes::DNS_NAME;
use crate::migrate_world::MIGRATE;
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

#[test]
fn an_attached_group_in_a_zone_that_cannot_be_read_is_not_made_again() {
    let world = World::new();
    world.sandbox.add_zone("eu", "europe-west1-c").unwrap();
    world.converge(CREATE);
    world.sandbox.empty_zone("eu", "europe-west1-c").unwrap();
    world.sandbox.inject(Fault::new(Effect::Unreachable("zones/europe-west1-c".into())));
    world.sandbox.inject(Fault::new(Effect::Forbidden("get".into())).path("/europe-west1-c/instanceGroups/"));
    world.sandbox.clear_log();
    world.ok(&format!("{CREATE} --force")).never_shows("does not exist");
    assert!(!world.writes().iter().any(|write| write.contains("instanceGroups")), "{:?}", world.writes());
}

#[test]
fn a_migration_that_could_not_give_its_verdict_is_refused_before_it_moves() {
    for (collection, is_resumed) in
        [("forwardingRules", true), ("targetHttpProxies", true), ("targetHttpProxies", false)]
    {
        let world = World::neighbours();
        if is_resumed {
            world.die_at(1, MIGRATE);
        }
        let link = world.only(collection)["selfLink"].as_str().unwrap().to_owned();
        world.sandbox.edit(&link, |resource| resource["description"] = "mine".into()).unwrap();
        world.refused(MIGRATE).says(&["has been edited"]);
    }
}

#[test]
fn the_way_to_another_scheme_works_after_a_create_that_stopped_early() {
    let world = World::new();
    world.sandbox.inject(Fault::new(Effect::operation_fails("INVALID_USAGE", "No.")).path("/urlMaps"));
    world.run(CREATE).exits(1);
    world.sandbox.clear_faults();
    let managed = format!("{CREATE} --scheme managed");
    world.refused(&managed).says(&["`mci delete app`"]).never_shows("change-scheme");
    world.ok("delete app");
    world.converge(&managed);
}

#[test]
fn a_migration_waits_for_a_zone_that_it_attaches_to_a_cluster_that_serves() {
    let world = World::new();
    world.converge(CREATE);
    world.add_zone("eu", "europe-west1-c");
    world.sandbox.configure(|settings| {
        (settings.health_delay, settings.unprobed) = (Duration::from_secs(2), Unprobed::Unhealthy)
    });
    world.ok("migrate app --from us --to eu -k kubeconfig --hold 0").says(&["[eu attached]"]);
    assert_eq!(world.serving(&http("/")), ["eu"]);
}
