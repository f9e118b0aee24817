//! Standalone NEGs.

use std::time::Duration;

use mci::sandbox::{Api, Cluster, Effect, Fault, Port, Service};
use serde_json::{Value, json};

use crate::world::{CREATE, UPDATE, World, http, ingress};

const NEG: &str = "cloud.google.com/neg";

fn annotation(world: &World, cluster: &str) -> Value {
    let service = world.sandbox.object(cluster, "Service", "default", "web").unwrap();
    service["metadata"]["annotations"][NEG]
        .as_str()
        .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn is_through_negs(world: &World) -> bool {
    world.sandbox.trace_all(&http("/")).unwrap().landings().all(|at| at.through_neg)
}

#[test]
fn a_cluster_ip_service_serves_and_a_new_zone_is_attached_by_the_next_create() {
    let world = World::new();
    world.sandbox.configure(|settings| settings.neg_delay = Duration::from_millis(150));
    world.deploy(&Service::new("web").kind("ClusterIP").port(Port::new(80).named_target("http", 8080)));
    world
        .ok("plan app -i ingress.yaml -k kubeconfig")
        .prints(&["wait for NEGs of default/web:80 in eu", "(after learning the NEGs' names)"]);
    world.converge(CREATE);
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    assert!(is_through_negs(&world));
    assert_eq!(world.only("firewalls")["allowed"][0]["ports"], json!(["8080"]));
    assert!(!world.writes().iter().any(|write| write.contains("instanceGroups")));

    world.sandbox.watch([http("/")]);
    world.sandbox.add_zone("eu", "europe-west1-c").unwrap();
    world.settle();
    world.converge(&format!("{CREATE} --force"));
    assert_eq!(world.only("backendServices")["backends"].as_array().unwrap().len(), 4);
    world.assert_no_failed_request();
    world.ok("delete app -k kubeconfig");
    world.assert_clean();
    assert_eq!(annotation(&world, "eu"), Value::Null);
}

#[test]
fn only_create_closes_a_port_that_a_staying_cluster_may_have_moved_to() {
    let world = World::new();
    let web = |target| Service::new("web").kind("ClusterIP").port(Port::new(80).target(target));
    world.sandbox.deploy("eu", &web(9090)).unwrap();
    world.sandbox.deploy("us", &web(8080)).unwrap();
    world.converge(CREATE);
    world.sandbox.deploy("us", &web(9090)).unwrap();
    world.settle();
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);

    world.sandbox.watch([http("/")]);
    world.ok("remove-clusters app -k kubeconfig --kubecontexts eu");
    world.settle();
    world.assert_no_failed_request();
    assert_eq!(world.only("firewalls")["targetTags"].as_array().unwrap().len(), 1);
    world.converge(&format!("{CREATE} --kubecontexts us --force"));
    assert_eq!(world.only("firewalls")["allowed"][0]["ports"], json!(["9090"]));
    world.assert_no_failed_request();
}

#[test]
fn the_annotation_is_merged_and_only_unused_entries_of_ours_are_removed() {
    let mut world = World::new();
    world.add(Cluster::new("asia", &["asia-east1-a"]), "asia");
    let theirs = [
        json!({"ingress": true, "exposed_ports": {"81": {"name": "theirs"}}}),
        json!({"exposed_ports": {"80": {}}}),
        json!({"ingress": true}),
    ];
    for (cluster, value) in world.clusters().iter().zip(&theirs) {
        let service = Service::new("web").port(Port::new(80).name("a")).port(Port::new(81).name("b"));
        world.sandbox.deploy(cluster, &service.annotation(NEG, &value.to_string())).unwrap();
    }
    world.converge(CREATE);
    assert!(is_through_negs(&world));
    assert_eq!(
        annotation(&world, "eu"),
        json!({"ingress": true, "exposed_ports": {"80": {}, "81": {"name": "theirs"}}})
    );

    let backends = world.only("backendServices")["backends"].clone();
    let in_asia = backends
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["group"].as_str().unwrap().contains("asia"))
        .unwrap();
    world.sandbox.seed("backendServices", json!({"name": "borrower", "backends": [in_asia]})).unwrap();
    world.ok("delete app -k kubeconfig");
    world.assert_clean();
    assert_eq!([annotation(&world, "eu"), annotation(&world, "us")], theirs[..2]);
    assert_eq!(annotation(&world, "asia"), json!({"ingress": true, "exposed_ports": {"80": {}}}));
}

#[test]
fn an_entry_that_may_have_an_unseen_user_stays_ours_until_a_later_run() {
    let world = World::new();
    world.deploy(&Service::new("web").kind("ClusterIP"));
    world.converge(CREATE);
    world.sandbox.inject(Fault::new(Effect::Unreachable("regions/europe-west1".into())));
    world
        .ok("delete app -k kubeconfig")
        .says(&["could not list the backend services in regions/europe-west1"]);
    assert_eq!(
        [annotation(&world, "eu"), annotation(&world, "us")],
        [json!({"exposed_ports": {"80": {}}}), Value::Null]
    );
    world.sandbox.clear_faults();
    world.ok("delete app -k kubeconfig -i ingress.yaml");
    world.assert_clean();
}

#[test]
fn negs_that_never_come_end_the_run_with_the_services_events() {
    let world = World::new();
    world.deploy(&Service::new("web").kind("ClusterIP"));
    world.sandbox.stop_neg_controller("us", "quota of network endpoint groups exceeded").unwrap();
    world
        .run(&format!("{CREATE} --health-timeout 1s"))
        .exits(1)
        .says(&["cluster us: GKE made no NEGs for default/web:80 within 1s", "quota of network"]);
    assert_eq!(world.created("backendServices"), [""; 0]);
    world.sandbox.start_neg_controller("us").unwrap();
    world.converge(CREATE);
}

#[test]
fn a_legacy_network_or_a_missing_node_port_is_refused_with_the_way_out() {
    let mut world = World::empty();
    world.add(Cluster::new("old", &["us-east1-b"]).legacy_network("old"), "old");
    world.deploy(&Service::new("web").kind("ClusterIP"));
    world.write_ingress(&ingress("web", &[]));
    world.refused(CREATE).says(&["cluster old: it is on a legacy network", "NodePort"]);
    world
        .refused(&format!("{CREATE} --backends instance-groups"))
        .says(&["has no node port", "--backends negs"]);
}

#[test]
fn a_routes_based_cluster_is_refused_negs_before_any_write() {
    let mut world = World::with_balancer_for("ClusterIP");
    world.add(Cluster::new("old", &["asia-east1-a"]).routes_based(), "old");
    world.sandbox.deploy("old", &Service::new("web").kind("ClusterIP")).unwrap();
    let add = "add-clusters app -k kubeconfig --kubecontexts old";
    for line in [UPDATE, add, "migrate app -k kubeconfig --from eu --to old"] {
        assert!(world.refused_with(line, "NEGS_REFUSED").contains("routes-based"), "{line}");
    }

    // Without the GKE API it is not certain, so GKE gets its chance.
    world.sandbox.inject(Fault::new(Effect::Forbidden("container.clusters.list".into())).api(Api::Container));
    assert_eq!(world.run(&format!("{add} --health-timeout 200ms -o json")).exits(1).codes(), ["NO_NEGS"]);
}

#[test]
fn the_move_to_negs_and_back_keeps_serving_a_drain_and_a_policy_set_by_hand() {
    let world = World::new();
    world.deploy(&Service::new("web").port(Port::new(80).target(8080)).answers(&["/by-hand"]));
    world.converge(CREATE);
    let policy =
        world.sandbox.seed("securityPolicies", json!({"name": "armor"})).unwrap()["selfLink"].clone();
    let edit = |kind: &str, change: &dyn Fn(&mut Value)| {
        world.sandbox.edit(&format!("{kind}/{}", world.created(kind)[0]), change).unwrap()
    };
    edit("backendServices", &|service| service["securityPolicy"] = policy.clone());
    edit("healthChecks", &|check| check["httpHealthCheck"]["requestPath"] = "/by-hand".into());
    world.ok("drain app --kubecontexts eu");
    world.sandbox.configure(|settings| settings.health_delay = Duration::from_millis(100));
    world.sandbox.watch([http("/")]);

    for (backends, has_negs) in [("negs", true), ("instance-groups", false)] {
        world.refused(&format!("{CREATE} --backends {backends}"));
        world.converge(&format!("{CREATE} --backends {backends} --force"));
        world.assert_empty_plan(CREATE);
        assert_eq!(is_through_negs(&world), has_negs);
        assert_eq!(world.only("backendServices")["securityPolicy"], policy);
        assert_eq!(world.created("healthChecks").len(), 1);
    }
    assert_eq!(annotation(&world, "eu"), Value::Null);
    world.assert_no_failed_request();
    assert!(world.sandbox.unprotected().is_empty());
    assert!(world.sandbox.observations().iter().flat_map(|seen| &seen.landings).all(|at| at.cluster == "us"));
}

#[test]
fn a_change_of_protocol_moves_the_same_negs_to_a_new_backend_service() {
    let world = World::new();
    let service = Service::new("web").kind("ClusterIP").port(Port::new(80).name("web"));
    world.deploy(&service);
    world.ok(CREATE);
    world.sandbox.watch([http("/")]);
    world.deploy(&service.annotation("cloud.google.com/app-protocols", r#"{"web": "HTTP2"}"#));
    world.converge(&format!("{CREATE} --force"));
    assert_eq!(world.only("backendServices")["protocol"], "HTTP2");
    world.assert_no_failed_request();
}

/// Ten `ClusterIP` Services, and GKE's default backend for the other paths.
fn with_ten_services() -> World {
    let world = World::new();
    let routes = Vec::from_iter((0..10).map(|number| (format!("/{number}"), format!("web-{number}"))));
    routes.iter().for_each(|(_, name)| world.deploy(&Service::new(name).kind("ClusterIP")));
    let routes = Vec::from_iter(routes.iter().map(|(path, name)| (path.as_str(), name.as_str())));
    let mut file = ingress("web", &routes);
    file["spec"].as_object_mut().unwrap().remove("defaultBackend");
    world.write_ingress(&file);
    world
}

#[test]
fn new_backend_services_are_made_together_once_the_negs_are_known() {
    let world = with_ten_services();
    world.ok(CREATE);
    let requests = world.sandbox.requests();
    let last_reading = requests.iter().rposition(|one| one.path.ends_with("/nodes"));
    let first_service = requests.iter().position(|one| one.write && one.path.ends_with("/backendServices"));
    assert!(last_reading < first_service);
    assert_eq!(world.created("backendServices").len(), 11);

    // Each Service is looked at on its own, but those of a cluster share the list of GKE's records.
    let count =
        |part: &str| requests.iter().filter(|one| one.method == "GET" && one.path.contains(part)).count();
    assert!(count("/servicenetworkendpointgroups") < count("/services/web-"));
}

#[test]
fn annotations_are_removed_side_by_side_and_the_ingress_copy_only_after_all_of_them() {
    let world = with_ten_services();
    world.ok(CREATE);
    let refusal = Fault::new(Effect::Forbidden("patch".into())).writes().path("/services/web-0");
    world.sandbox.inject(refusal);
    world.run("delete app -k kubeconfig").exits(1);
    let is_annotated = |number| {
        let service = world.sandbox.object("eu", "Service", "default", &format!("web-{number}")).unwrap();
        service["metadata"]["annotations"][NEG].is_string()
    };
    assert_eq!(Vec::from_iter((0..10).filter(|number| is_annotated(*number))), [0]);
    assert_eq!(world.sandbox.objects("eu", "Ingress").unwrap().len(), 1);

    world.sandbox.clear_faults();
    world.ok("delete app -k kubeconfig");
    world.assert_clean();
    assert!(!is_annotated(0));
}

#[test]
fn an_entry_stays_ours_while_another_balancer_is_listed_as_a_user_of_its_negs() {
    let world = World::new();
    world.deploy(&Service::new("web").kind("ClusterIP"));
    world.converge(CREATE);
    let backends = world.only("backendServices")["backends"].clone();
    world
        .sandbox
        .seed("backendServices", json!({"name": "mci1-be-web--twin", "backends": backends}))
        .unwrap();
    world.ok("delete app -k kubeconfig");
    assert_eq!(annotation(&world, "eu"), json!({"exposed_ports": {"80": {}}}));
    world.sandbox.remove("backendServices/mci1-be-web--twin").unwrap();
    world.ok("delete app -k kubeconfig -i ingress.yaml");
    assert_eq!(annotation(&world, "eu"), Value::Null);
}
