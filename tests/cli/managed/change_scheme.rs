//! `change-scheme`.

use std::time::Duration;

use mci::sandbox::{Effect, Fault, Quirk, Request, Service};
use serde_json::json;

use super::{DEPLOY, TO_CLASSIC, TO_MANAGED, american};
use crate::kills::Operations;
use crate::migrate_world::MIGRATE;
use crate::world::{HOST, World, finish, http, ingress};

const OURS: &str = "--kubecontexts old,eu";

fn classic() -> World {
    World::three_regions("classic", "NodePort")
}

#[test]
fn it_goes_there_and_back_on_the_same_rule_with_no_failed_request() {
    for quirks in [&[][..], &Quirk::ALL] {
        let world = classic();
        world.with_quirks(quirks);
        world.sandbox.watch([Request::http(&format!("{HOST}:80"), "/api")]);
        let identity = || ["id", "IPAddress"].map(|field| world.only("forwardingRules")[field].clone());
        let (rule, hosts) = (identity(), world.only("urlMaps")["hostRules"].clone());
        world
            .ok(TO_MANAGED)
            .says(&["behave differently", "503"])
            .prints(&["app is a managed balancer", "going back to classic until"]);
        world.assert_scheme("managed");
        world.assert_empty_plan(&format!("{DEPLOY} {OURS}"));
        let until = world.ok("get-status app -o json").json()["classic_until"].clone();
        let left = until
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .duration_since(jiff::Timestamp::now());
        assert_eq!(left.as_hours(), 90 * 24 - 1);

        world.sandbox.clear_log();
        world.ok(TO_MANAGED);
        assert_eq!(world.writes(), [""; 0]);

        world.ok(TO_CLASSIC).prints(&["app is a classic balancer"]);
        world.assert_scheme("classic");
        world.assert_empty_plan(&format!("{DEPLOY} {OURS}"));
        assert_eq!((identity(), world.only("urlMaps")["hostRules"].clone()), (rule, hosts));
        world.assert_no_failed_request();
        let mut landings =
            world.sandbox.observations().into_iter().filter(|seen| seen.request.path == "/api");
        assert!(landings.all(|seen| seen.landings.iter().all(|landing| landing.service == "api")));
    }
}

#[test]
fn it_waits_at_each_stage_also_after_a_kill() {
    let world = classic();
    world.sandbox.configure(|settings| settings.migration_step_gap = Duration::from_millis(400));
    let line = "change-scheme app --to managed --stage-wait 500ms";
    world.kill_after(line, 3, Operations::Finished).unwrap();
    world.ok(line).says(&["Google asks for 6m"]).never_shows("refused");
    world.assert_scheme("managed");
}

#[test]
fn a_dry_run_lists_the_differences_and_the_steps() {
    let world = classic();
    world.sandbox.clear_log();
    let document = world.ok("change-scheme app --to managed --dry-run -o json").json();
    assert_eq!(world.writes(), [""; 0]);
    assert_eq!(document["moves"].as_array().unwrap().len(), 4);
    assert!(document["differences"].to_string().contains("503"));
    assert_eq!(document["has_changes"], true);
}

#[test]
fn a_check_that_fails_on_managed_proxies_takes_it_back() {
    let world = classic();
    let check = "--check 'echo $MCI_STAGE >>stages; [ $MCI_STAGE != TEST_ALL_TRAFFIC ]'";
    let run = world.run(&format!("{TO_MANAGED} {check} -o json")).exits(1);
    assert_eq!(run.codes(), ["CHECK_FAILED", "WENT_BACK"]);
    let mut stages =
        Vec::from_iter(std::fs::read_to_string(world.path("stages")).unwrap().lines().map(String::from));
    stages.dedup();
    assert_eq!(stages, ["EXTERNAL", "PREPARE", "TEST_ALL_TRAFFIC"]);
    world.assert_scheme("classic");
    world.assert_no_failed_request();
}

#[test]
fn a_balancer_that_fails_already_is_left_alone() {
    let world = classic();
    world.refused_with(&format!("{TO_MANAGED} --check 'exit 1'"), "CHECK_FAILED");
    ["old", "eu"].iter().for_each(|cluster| world.sandbox.set_healthy(cluster, false).unwrap());
    world.refused_with(TO_MANAGED, "NOT_HEALTHY");
}

#[test]
fn a_cluster_that_turns_unhealthy_takes_it_back() {
    let world = classic();
    let is_prepared =
        || world.sandbox.list("backendServices")[0]["externalManagedMigrationState"] == "PREPARE";
    let child = world.spawn_until("change-scheme app --to managed --stage-wait 2s -o json", is_prepared);
    world.sandbox.set_healthy("eu", false).unwrap();
    assert_eq!(finish(child).exits(1).codes(), ["NOT_HEALTHY", "WENT_BACK"]);
    world.assert_scheme("classic");
}

#[test]
fn a_rule_that_google_will_not_change_takes_it_back() {
    let world = classic();
    world.sandbox.inject(Fault::new(Effect::PolicyViolated).method("PATCH").path("/forwardingRules/"));
    let run = world.run(&format!("{TO_MANAGED} -o json")).exits(1);
    assert_eq!(run.codes().last().unwrap(), "WENT_BACK");
    world.assert_scheme("classic");
    world.assert_no_failed_request();
}

#[test]
fn going_back_is_refused_where_google_would_refuse_it() {
    World::three_regions("managed", "NodePort").refused_with(TO_CLASSIC, "CANNOT_GO_BACK");

    let world = classic();
    world.refused_with(&format!("{TO_MANAGED} --abort"), "NO_SCHEME_CHANGE");
    world.ok(TO_MANAGED);
    world.deploy(&Service::new("blog"));
    world.write_ingress(&ingress("web", &[("/api", "api"), ("/blog", "blog")]));
    world.ok(&format!("{DEPLOY} {OURS}")).says(&["cannot become classic again"]);
    assert_eq!(world.ok("get-status app -o json").json()["classic_until"], json!(null));
    assert!(world.refused_with(TO_CLASSIC, "CANNOT_GO_BACK").contains("a deploy has made"));

    let mut stored = world.stored();
    stored["ClassicUntil"] = "2020-01-02T00:00:00Z".into();
    world.sandbox.edit("urlMaps/mci1-um--app", |map| map["description"] = stored.to_string().into()).unwrap();
    assert!(world.refused_with(TO_CLASSIC, "CANNOT_GO_BACK").contains("until 2020-01-02"));
}

#[test]
fn meanwhile_drains_and_deploys_work_but_nothing_new_is_made() {
    let world = classic();
    world.kill_after(TO_MANAGED, 3, Operations::Finished).unwrap();
    assert_eq!(world.stored()["MciVersion"], 2);
    world.ok("get-status app").prints(&["A change to the managed scheme is under way", "PREPARE"]);
    world.ok(&format!("doctor app -k kubeconfig {OURS}")).prints(&["has not ended"]);
    world.refused_with(MIGRATE, "SCHEME_CHANGE_UNDER_WAY");
    world.refused_with(TO_CLASSIC, "SCHEME_CHANGE_UNDER_WAY");
    world.ok("drain app --kubecontexts eu");
    world.write_ingress(&ingress("web", &[("/api", "api"), ("/v2", "api")]));
    world.converge(&format!("{DEPLOY} {OURS}"));
    world.deploy(&Service::new("blog"));
    world.write_ingress(&ingress("web", &[("/api", "api"), ("/blog", "blog")]));
    world.refused_with(&format!("{DEPLOY} {OURS}"), "SCHEME_CHANGE_UNDER_WAY");
    world.ok(TO_MANAGED);
    world.assert_scheme("managed");
    assert_eq!(world.serving(&http("/v2")), ["old"]);
    world.assert_no_failed_request();
}

#[test]
fn it_is_refused_during_a_migration() {
    let world = classic();
    world.die_at(1, MIGRATE);
    world.refused_with(TO_MANAGED, "MIGRATION_UNDER_WAY");
}

#[test]
fn unmatched_requests_go_from_502_to_404_and_back() {
    let world = World::three_clusters("ClusterIP");
    world.with_quirks(&Quirk::ALL);
    let mut file = ingress("web", &[("/api", "api")]);
    file["spec"].as_object_mut().unwrap().remove("defaultBackend");
    world.write_ingress(&file);
    let deploy = format!("{DEPLOY} --backends negs");
    world.ok(&deploy);
    world.ok(TO_MANAGED).says(&["404"]);
    assert_eq!(world.sandbox.shares(&american("/")).aborted, [(404, 1.0)].into());
    world.assert_empty_plan(&deploy);
    world.ok(TO_CLASSIC);
    assert_eq!(world.ok("get-status app -o json").json()["has_empty_default_backend"], json!(true));
    world.assert_empty_plan(&deploy);
}

#[test]
fn a_refusal_that_change_scheme_gets_past_is_shown() {
    let world = classic();
    let refusal = Fault::new(Effect::operation_fails("INVALID_USAGE", "Not both at once."));
    world.sandbox.inject(refusal.path("/backendServices").times(1));
    world.ok(TO_MANAGED).says(&["Not both at once.", "Trying the long way"]);
    world.assert_scheme("managed");
}
