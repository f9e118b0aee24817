//! `remove-clusters` and `delete` on a balancer that only kubemci has written.

use mci::sandbox::{Effect, Fault};

use super::*;
use crate::world::{CREATE, http};

const REMOVE: &str = "remove-clusters app -i ingress.yaml -k kubeconfig";

fn tags(world: &World) -> Value {
    world.sandbox.get("firewalls/mci1-fr--app").unwrap()["targetTags"].take()
}

/// `line` leaves only `eu`, which serves throughout.
#[track_caller]
fn assert_removes_us(world: &World, line: &str) {
    world.sandbox.watch([http("/")]);
    world.ok(line);
    let service = world.sandbox.get("backendServices/mci1-be-30080--app").unwrap();
    let groups = service["backends"].as_array().unwrap().iter().map(|backend| backend["group"].clone());
    assert_eq!(groups.collect::<Value>(), json!(world.sandbox.groups("eu")));
    assert_status(world, &["eu"]);
    assert!(with_ingress(world).contains(&"eu"));
    world.assert_no_failed_request();
}

#[track_caller]
fn assert_adopts_eu(world: &World) {
    world.converge(&format!("{CREATE} --kubecontexts eu --force"));
    world.assert_no_failed_request();
    assert_eq!(tags(world).as_array().unwrap().len(), 1);
}

#[test]
fn a_kubeconfig_says_which_groups_tag_and_ingress_go() {
    for version in [Version::Last, Version::Older] {
        let world = made_by(version);
        world.write("us", world.sandbox.kubeconfig(&["us"]));
        assert_removes_us(&world, "remove-clusters app -i ingress.yaml -k us");
        assert_eq!(tags(&world), json!([first_tag(&world, "eu")]));
        assert_eq!(with_ingress(&world), ["eu"]);
        assert_adopts_eu(&world);
    }
}

#[test]
fn a_deleted_cluster_is_found_by_elimination() {
    for version in [Version::Last, Version::Older] {
        let world = made_by(version);
        world.sandbox.delete_cluster("us").unwrap();
        assert_removes_us(&world, &format!("{REMOVE} --kubecontexts us"));
        assert_adopts_eu(&world);
    }
}

#[test]
fn elimination_needs_no_kubeconfig_once_the_others_are_known() {
    let world = made_by(Version::Last);
    world.sandbox.delete_cluster("us").unwrap();
    world.ok("add-clusters app -k kubeconfig --kubecontexts eu");
    assert_removes_us(&world, "remove-clusters app --kubecontexts us");
    assert_adopts_eu(&world);
}

#[test]
fn nothing_is_eliminated_while_a_cluster_that_stays_is_silent() {
    let mut world = clusters(&[]);
    world.add(Cluster::new("asia", &["asia-east1-a"]).user_tags(&[]).named_port("port30080", 30080), "asia");
    leave_balancer(&world, "app", Version::Last);
    world.sandbox.delete_cluster("us").unwrap();
    world.sandbox.inject(Fault::new(Effect::DropRequest).cluster("asia"));
    world
        .refused(&format!("{REMOVE} --kubecontexts us --force"))
        .says(&["did not record which groups belong to us"]);
}

#[test]
fn a_deleted_cluster_is_removed_by_its_groups() {
    let world = made_by(Version::Last);
    let group = world.sandbox.groups("us")[0].rsplit('/').next().unwrap().to_owned();
    world.sandbox.delete_cluster("us").unwrap();
    world.refused("remove-clusters app --kubecontexts us").says(&["--group", &format!("us-east1-c/{group}")]);
    world.refused("remove-clusters app --group k8s-ig--other").says(&["k8s-ig--other is not attached"]);
    assert_removes_us(&world, &format!("remove-clusters app --kubecontexts us --group {group}"));
    assert_adopts_eu(&world);
}

#[test]
fn a_deleted_cluster_is_dropped_by_create_with_force() {
    let world = made_by(Version::Last);
    world.sandbox.delete_cluster("us").unwrap();
    world.refused(&format!("{CREATE} --force")).says(&["cluster us: cannot reach"]);
    world.refused(&format!("{CREATE} --kubecontexts eu")).says(&["--force"]);
    assert_removes_us(&world, &format!("{CREATE} --kubecontexts eu --force"));
    assert_adopts_eu(&world);
}

#[test]
fn a_tag_that_two_clusters_share_stays() {
    let world = clusters(&["web"]);
    leave_balancer(&world, "app", Version::Last);
    assert_removes_us(&world, &format!("{REMOVE} --kubecontexts us"));
    assert_eq!(tags(&world), json!(["web"]));
    assert_adopts_eu(&world);
}

#[test]
fn the_last_cluster_needs_force_and_never_empties_the_tags() {
    let world = made_by(Version::Last);
    world.refused(REMOVE).says(&["Error removing clusters: This will remove the ingress from all clusters."]);
    world.ok(&format!("{REMOVE} --force"));
    assert_status(&world, &[]);
    assert_eq!(with_ingress(&world), [""; 0]);
    let rule = world.sandbox.get("firewalls/mci1-fr--app");
    assert!(rule.is_none_or(|rule| rule["targetTags"][0].is_string()), "the rule is open to every VM");
    world.converge(&format!("{CREATE} --force"));
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
}

#[test]
fn delete_finds_the_orphans_and_spares_what_is_not_the_balancers() {
    for version in [Version::Last, Version::Older] {
        let world = made_by(version);
        leave_backend(&world, "app", "retired", 30999);
        let map = json!({"urlMap": world.sandbox.list("urlMaps")[0]["selfLink"]});
        leave(&world, "targetHttpsProxies", "tps", "app", "Target https proxy for", map);
        leave(&world, "sslCertificates", "ssl", "app", "SSL cert for", json!({}));
        leave_backend(&world, "my--app", "web", 30080);
        world
            .clusters()
            .iter()
            .for_each(|cluster| drop(world.sandbox.delete_object(cluster, "Service", "default", "web")));

        world.ok("delete app -i ingress.yaml -k kubeconfig");
        for kept in ["backendServices/mci1-be-30080--my--app", "healthChecks/mci1-hc-30080--my--app"] {
            world.sandbox.remove(kept).unwrap();
        }
        assert_gone(&world);
        assert!(world.sandbox.get("addresses/app-ip").is_some());
    }
}

#[test]
fn kubemcis_ingresses_stay_until_the_file_names_them() {
    let world = made_by(Version::Last);
    world.ok("remove-clusters app -k kubeconfig --kubecontexts us").says(&["again with --ingress"]);
    assert_eq!(with_ingress(&world), ["eu", "us"]);
    world.ok(&format!("{REMOVE} --kubecontexts us"));
    world.ok("delete app -k kubeconfig").says(&["again with --ingress"]);
    assert_eq!(with_ingress(&world), ["eu"]);
    world.ok("delete app -i ingress.yaml -k kubeconfig");
    assert_gone(&world);
}

#[test]
fn force_makes_delete_clean_the_clusters_after_a_failure() {
    let world = made_by(Version::Last);
    let delete = "delete app -i ingress.yaml -k kubeconfig";
    let fault =
        Fault::new(Effect::operation_fails("BROKEN", "It broke.")).method("DELETE").path("/healthChecks/");
    world.sandbox.inject(fault);
    world.run(delete).exits(1).says(&["Error in deleting load balancer: ", "It broke."]);
    assert_eq!(world.sandbox.get("firewalls/mci1-fr--app"), None, "every other delete is still tried");
    assert_eq!(with_ingress(&world), ["eu", "us"]);
    world.run(&format!("{delete} --force")).exits(1).says(&["It broke."]);
    assert_eq!(with_ingress(&world), [""; 0]);
    world.sandbox.clear_faults();
    world.ok(delete);
    assert_gone(&world);
}

#[test]
fn force_makes_delete_skip_a_cluster_that_is_gone() {
    let world = made_by(Version::Last);
    world.sandbox.delete_cluster("us").unwrap();
    world.refused("delete app -i ingress.yaml -k kubeconfig").says(&["cluster us: cannot reach", "--force"]);
    world.ok("delete app -i ingress.yaml -k kubeconfig -f").says(&["cluster us: cannot reach"]);
    assert_gone(&world);
}
