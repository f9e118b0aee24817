//! `remove-clusters`, and `create --force` with fewer clusters.

use mci::sandbox::{Effect, Fault};
use serde_json::json;

use crate::world::{CREATE, World, http};

const ONLY_US: &str = "create app -i ingress.yaml -k kubeconfig --kubecontexts us";

fn serving() -> World {
    let world = World::new();
    world.converge(CREATE);
    world.sandbox.watch([http("/")]);
    world.sandbox.clear_log();
    world
}

#[test]
fn a_cluster_is_drained_then_detached_and_then_the_firewall_narrows() {
    let world = serving();
    world
        .ok("remove-clusters app -k kubeconfig --kubecontexts eu")
        .prints(&["Cluster eu is not attached, and safe to delete"]);
    let writes = world.sandbox.writes();
    let position = |part: &str| writes.iter().rposition(|write| write.path.contains(part)).unwrap();
    assert!(
        writes[0].body.contains(r#""capacityScaler":0.0"#) && writes[0].body.contains("europe-west1-b"),
        "{}",
        writes[0]
    );
    assert!(position("backendServices") == 1 && !writes[1].body.contains("europe-west1-b"));
    assert!(position("firewalls") > 1 && position("urlMaps") == writes.len() - 1);

    assert_eq!(world.serving(&http("/")), ["us"]);
    assert_eq!(world.only("firewalls")["targetTags"].as_array().unwrap().len(), 1);
    assert!(world.sandbox.object("eu", "Ingress", "default", "app").is_none());
    assert!(!world.sandbox.get(&world.sandbox.groups("eu")[0]).unwrap().to_string().contains("mci1-"));
    world.ok("get-status app").prints(&["spread across 1 clusters (us)\n"]);
    world.assert_no_failed_request();
    world.assert_empty_plan(ONLY_US);
    world.ok("remove-clusters app -k kubeconfig --kubecontexts eu").says(&["app has no cluster eu"]);
}

#[test]
fn a_cluster_that_no_longer_exists_can_be_removed() {
    for line in [
        "remove-clusters app --kubecontexts eu",
        "remove-clusters app -k kubeconfig --kubecontexts eu",
        &format!("{ONLY_US} --force"),
    ] {
        let world = serving();
        world.sandbox.delete_cluster("eu").unwrap();
        world.ok(line);
        assert_eq!(world.only("backendServices")["backends"].as_array().unwrap().len(), 2);
        assert_eq!(world.only("firewalls")["targetTags"].as_array().unwrap().len(), 1);
        world.assert_no_failed_request();
        world.assert_empty_plan(ONLY_US);
    }
}

#[test]
fn a_removal_makes_no_firewall_rule() {
    let world = serving();
    world
        .sandbox
        .edit("firewalls/mci1-fr--app", |rule| rule["description"] = "managed elsewhere".into())
        .unwrap();
    world.ok("remove-clusters app --kubecontexts eu");
    assert!(!world.writes().iter().any(|write| write.contains("firewalls")));
    world.assert_empty_plan(&format!("{ONLY_US} --skip-firewall"));
}

#[test]
fn a_removal_by_alias_that_failed_at_its_last_write_can_be_finished() {
    let world = serving();
    let mut file: serde_json::Value = serde_json::from_str(&world.sandbox.kubeconfig(&["eu"])).unwrap();
    file["contexts"][0]["name"] = "alias".into();
    world.write("laptop", file.to_string());
    world.sandbox.inject(Fault::new(Effect::operation_fails("ODD", "No.")).path("urlMaps").writes().times(1));
    world.run("remove-clusters app -k laptop").exits(1);
    world.ok("remove-clusters app -k laptop");
    world.assert_empty_plan(ONLY_US);
}

#[test]
fn a_list_from_before_a_migration_is_refused_though_a_third_cluster_serves() {
    let mut world = World::new();
    world.add(mci::sandbox::Cluster::new("next", &["us-east1-b"]), "next");
    world.deploy(&mci::sandbox::Service::new("web"));
    world.converge(CREATE);
    world.ok("drain app --kubecontexts us");
    world
        .refused(&format!("{CREATE} --kubecontexts eu,us --force"))
        .says(&["next serves and is left out, while us is named and stays drained"]);
    world.ok("add-clusters app -k kubeconfig --kubecontexts us").says(&["stays drained"]);
    world.sandbox.set_healthy("us", false).unwrap();
    world
        .ok("undrain app --kubecontexts us")
        .says(&["cluster us: default/web:80 is not healthy (0/4 healthy)"]);
    world.assert_empty_plan(CREATE);
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    serving()
        .refused("remove-clusters app --kubecontexts ue")
        .says(&["Error removing clusters: app has no cluster ue", "eu, us"]);
}

#[test]
fn the_last_healthy_cluster_needs_allow_outage_and_the_last_of_all_needs_force() {
    let world = serving();
    world.sandbox.set_healthy("us", false).unwrap();
    world
        .refused("remove-clusters app --kubecontexts eu --force")
        .says(&["would have no healthy capacity (us: 0/4 healthy)", "--allow-outage"]);
    world.refused(&format!("{ONLY_US} --force --health-timeout 0"));
    world
        .refused("remove-clusters app -k kubeconfig")
        .says(&["Error removing clusters: This will remove the ingress from all clusters."]);
    world.assert_no_failed_request();

    world.ok("remove-clusters app -k kubeconfig --force");
    assert_eq!(world.created("firewalls"), [""; 0], "a rule with no tags would open every VM");
    assert!(world.only("urlMaps")["description"].as_str().unwrap().contains(r#""Clusters":null"#));
    world.sandbox.set_healthy("us", true).unwrap();
    world.ok("add-clusters app -k kubeconfig -i ingress.yaml");
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    world.assert_empty_plan(CREATE);
}

#[test]
fn what_else_points_at_the_cluster_is_named() {
    let world = serving();
    world.hold_group(
        "backendServices",
        "k8s-be-31000",
        "eu",
        json!({"balancingMode": "RATE", "maxRatePerInstance": 1}),
    );
    world.ok("remove-clusters app --kubecontexts eu").prints(&["NOT safe to delete", "k8s-be-31000"]);
    world.assert_empty_plan(ONLY_US);
}
