//! Balancing modes: the fault that kubemci reported as a success.

use mci::sandbox::{Cluster, Effect, Fault, Port, Service};
use serde_json::{Value, json};

use crate::world::{CREATE, HOST, World, http, https, ingress};

impl World {
    /// Someone else's backend service on a cluster's first group. `entry` has its mode.
    pub fn hold_group(&self, collection: &str, name: &str, cluster: &str, mut entry: Value) {
        entry["group"] = self.sandbox.groups(cluster)[0].clone().into();
        self.sandbox.seed(collection, json!({"name": name, "backends": [entry]})).unwrap();
    }

    /// Our entries for a cluster's first group, in every backend service.
    fn entries(&self, cluster: &str) -> Vec<Value> {
        let group = self.sandbox.groups(cluster)[0].clone();
        let services = self
            .created("backendServices")
            .into_iter()
            .map(|name| self.sandbox.get(&format!("backendServices/{name}")).unwrap());
        let entries = services.flat_map(|service| service["backends"].as_array().unwrap().clone());
        entries.filter(|entry| entry["group"] == group).collect()
    }

    fn modes(&self) -> Value {
        self.clusters().iter().map(|cluster| self.entries(cluster)[0]["balancingMode"].clone()).collect()
    }
}

fn hold_as_in_the_report(world: &World) {
    world.sandbox.configure(|settings| settings.page_size = 3);
    for index in 0..10 {
        world.sandbox.seed("backendServices", json!({"name": format!("a-filler-{index}")})).unwrap();
    }
    world.hold_group("backendServices", "zz-last-page", "eu", json!({"balancingMode": "UTILIZATION"}));
    world.hold_group(
        "regions/us-east1/backendServices",
        "passthrough",
        "us",
        json!({"balancingMode": "CONNECTION"}),
    );
}

#[test]
fn each_group_gets_the_mode_that_other_services_force_on_it() {
    let world = World::new();
    hold_as_in_the_report(&world);
    world.converge(&format!("{CREATE} --balancing-mode utilization")).says(&[
        "gets UTILIZATION, because backend service zz-last-page uses it with UTILIZATION",
        "gets RATE, because backend service us-east1/passthrough uses it with CONNECTION",
    ]);
    assert_eq!(world.modes(), json!(["UTILIZATION", "RATE"]));
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    world.assert_empty_plan(CREATE);
}

/// What that run of kubemci left: a health check, a certificate and a firewall rule, but no URL map.
fn after_the_failed_kubemci_run() -> World {
    let mut world = World::empty();
    world.add(Cluster::new("eu", &["europe-west1-b"]).legacy_network("old").uid(""), "eu");
    world.add(Cluster::new("us", &["us-east1-b"]).legacy_network("old"), "us");
    world.deploy(&Service::new("web").port(Port::new(80).node_port(30080)));
    hold_as_in_the_report(&world);
    let pair = world.add_tls_secret("tls", HOST);
    let mut file = ingress("web", &[]);
    file["spec"]["tls"] = json!([{"secretName": "tls"}]);
    world.write_ingress(&file);

    let owner = "kubernetes multicluster loadbalancer app";
    let service = r#"{"kubernetes.io/service-name":"default/web","kubernetes.io/service-port":"80"}"#;
    let check = json!({
        "name": "mci1-hc-30080--app", "description": format!("Health check for service {service} as part of {owner}"),
        "type": "HTTP", "httpHealthCheck": {"port": 30080, "requestPath": "/"},
        "checkIntervalSec": 60, "timeoutSec": 60, "healthyThreshold": 1, "unhealthyThreshold": 10,
    });
    let firewall = json!({
        "name": "mci1-fr--app", "description": format!("Firewall rule for {owner}"),
        "network": "https://www.googleapis.com/compute/v1/projects/example-project/global/networks/old",
        "allowed": [{"IPProtocol": "tcp", "ports": ["30080"]}],
        "sourceRanges": ["130.211.0.0/22", "35.191.0.0/16"], "targetTags": ["ssh"],
    });
    world.sandbox.seed("healthChecks", check).unwrap();
    world.sandbox.seed("firewalls", firewall).unwrap();
    world.sandbox.add_certificate("mci1-ssl--app", &pair).unwrap();
    world
        .sandbox
        .edit("sslCertificates/mci1-ssl--app", |found| {
            found["description"] = format!("SSL cert for {owner}").into()
        })
        .unwrap();
    world
}

const LEFT_BY_KUBEMCI: [&str; 3] =
    ["healthChecks/mci1-hc-30080--app", "sslCertificates/mci1-ssl--app", "firewalls/mci1-fr--app"];

#[test]
fn create_finishes_what_kubemci_left_on_a_legacy_network_with_a_plain_group() {
    let world = after_the_failed_kubemci_run();
    world.converge(CREATE).says(&["europe-west1-b/k8s-ig gets UTILIZATION"]);
    assert_eq!(world.modes(), json!(["UTILIZATION", "RATE"]));
    assert_eq!(world.serving(&https("/")), ["eu", "us"]);
    for collection in ["healthChecks", "sslCertificates", "firewalls"] {
        assert_eq!(world.created(collection), [""; 0], "kubemci's is taken over");
    }
    assert_eq!(world.sandbox.get(LEFT_BY_KUBEMCI[0]).unwrap()["checkIntervalSec"], 10);
}

#[test]
fn delete_clears_what_kubemci_left() {
    let world = after_the_failed_kubemci_run();
    world.ok("delete app");
    assert!(LEFT_BY_KUBEMCI.iter().all(|name| world.sandbox.get(name).is_none()));
    assert!(world.sandbox.get("backendServices/zz-last-page").is_some());
    assert_eq!(world.ok("delete app --dry-run").stdout, "No changes.\n");
}

#[test]
fn a_mode_that_cannot_be_known_or_matched_is_refused() {
    let world = World::new();
    world.sandbox.inject(Fault::new(Effect::Unreachable("regions/us-east1".into())));
    world
        .refused(CREATE)
        .says(&["cluster us: Google could not list the backend services in regions/us-east1"]);
    world.sandbox.clear_faults();
    world.hold_group("backendServices", "metrics", "eu", json!({"balancingMode": "CUSTOM_METRICS"}));
    world.refused(CREATE).says(&[
        "cluster eu: backend service metrics uses",
        "CUSTOM_METRICS",
        "--backends negs",
    ]);
    world.converge(&format!("{CREATE} --backends negs"));
}

#[test]
fn a_rate_is_of_the_same_kind_as_the_neighbours_and_newcomers_inherit_it() {
    let mut world = World::new();
    world.sandbox.configure(|settings| settings.refuses_mixed_rate_kinds = true);
    world.hold_group("backendServices", "other", "eu", json!({"balancingMode": "RATE", "maxRate": 5}));
    world.converge(&format!("{CREATE} --max-rate 50"));
    assert_eq!(world.entries("eu")[0]["maxRate"], 100);
    assert_eq!(world.entries("us")[0]["maxRatePerInstance"], 50.0);

    world.add(Cluster::new("asia", &["asia-east1-a"]), "asia");
    world.deploy(&Service::new("web"));
    world.converge(&format!("{CREATE} --force"));
    assert_eq!(world.entries("asia")[0]["maxRatePerInstance"], 50.0);
}

#[test]
fn the_mode_of_a_free_group_can_be_chosen_and_changed() {
    let world = World::new();
    world.converge(&format!("{CREATE} --balancing-mode UTILIZATION"));
    assert_eq!(world.modes(), json!(["UTILIZATION", "UTILIZATION"]));
    world.sandbox.watch([http("/")]);
    world.converge(&format!("{CREATE} --balancing-mode rate --force"));
    assert_eq!(world.modes(), json!(["RATE", "RATE"]));

    world.deploy(&Service::new("api"));
    world.write_ingress(&ingress("web", &[("/api", "api")]));
    world
        .converge(&format!("{CREATE} --balancing-mode utilization --force"))
        .says(&["gets RATE, because backend service mci1-be-web"]);
    assert!(world.entries("eu").iter().all(|entry| entry["balancingMode"] == "RATE"));
    world.assert_no_failed_request();
}
