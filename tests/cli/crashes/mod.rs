//! The process is killed after each of its writes, and the same command is run again at once.

mod state;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mci::sandbox::{Cluster, KeyPair, Request, Service};
use serde_json::{Value, json};
pub use state::DNS_NAME;

use crate::kills::Operations;
use crate::world::{CREATE, HOST, World, http, https, ingress};

/// The same in every world, because a certificate's name holds a hash of it.
static PAIRS: LazyLock<[KeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| KeyPair::generate(&[HOST]).unwrap()));

struct Scenario {
    /// Brings a world from `shop` to where the command starts.
    prepare: fn(&mut World),
    line: String,
    /// The requests that are served before and after.
    kept: Vec<Request>,
    /// Checks what an undisturbed run leaves. Every other run must leave the same.
    outcome: fn(&World),
}

impl Scenario {
    fn survives_every_kill(&self) {
        let world = self.world();
        world.ok(&self.line);
        (self.outcome)(&world);
        let (writes, expected) = (world.writes().len(), world.state());
        assert!(writes > 0);
        let refused = world.sandbox.writes().into_iter().find(|write| write.status >= 400);
        assert!(refused.is_none(), "an undisturbed run sent {refused:?}");
        for count in 1..=writes {
            for operations in [Operations::Finished, Operations::Running] {
                self.survives(count, operations, &expected);
            }
        }
    }

    fn world(&self) -> World {
        let mut world = shop();
        (self.prepare)(&mut world);
        world.sandbox.clear_log();
        world.sandbox.watch(self.kept.iter().cloned().chain([http("/admin")]));
        world
    }

    fn survives(&self, count: usize, operations: Operations, expected: &BTreeMap<String, String>) {
        let world = self.world();
        world.kill_after(&self.line, count, operations).unwrap();
        world.ok(&self.line);

        for seen in world.sandbox.observations() {
            assert!(seen.outcome.is_ok() || !self.kept.contains(&seen.request), "{seen:#?}");
            let mut landings = seen.landings.iter().filter(|landing| landing.service == "admin");
            assert!(landings.all(|landing| landing.is_protected()), "{seen:#?}");
        }
        let state = world.state();
        for name in state.keys().chain(expected.keys()) {
            assert_eq!(state.get(name), expected.get(name), "{name}");
        }
    }
}

/// Two clusters of one zone, with the Services `web`, `api` and `admin`. A security policy guards `admin`.
fn shop() -> World {
    let mut world = World::empty();
    world.add(Cluster::new("eu", &["europe-west1-b"]), "eu");
    world.add(Cluster::new("us", &["us-east1-b"]), "us");
    world.sandbox.seed("securityPolicies", json!({"name": "office"})).unwrap();
    furnish(&world);
    world.write_ingress(&ingress("web", &[("/admin", "admin")]));
    world
}

fn furnish(world: &World) {
    world.deploy(&Service::new("web"));
    world.deploy(&Service::new("api"));
    world.deploy(
        &Service::new("admin").annotation("cloud.google.com/backend-config", r#"{"default": "staff"}"#),
    );
    world.apply(&json!({
        "apiVersion": "cloud.google.com/v1", "kind": "BackendConfig",
        "metadata": {"name": "staff", "namespace": "default"},
        "spec": {"securityPolicy": {"name": "office"}},
    }));
    use_certificate(world, &PAIRS[0]);
}

fn use_certificate(world: &World, pair: &KeyPair) {
    for cluster in world.clusters() {
        world.sandbox.add_tls_secret(cluster, "default", "tls", pair).unwrap();
    }
}

fn with_tls(mut ingress: Value) -> Value {
    ingress["spec"]["tls"] = json!([{"secretName": "tls"}]);
    ingress
}

fn assert_both_serve(world: &World) {
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    assert_eq!(world.answerer(&http("/admin")), "admin:80");
}

#[test]
fn a_first_create_finishes_without_force() {
    let outcome = |world: &World| {
        assert_both_serve(world);
        world.assert_empty_plan(CREATE);
    };
    Scenario { prepare: |_| {}, line: CREATE.into(), kept: vec![], outcome }.survives_every_kill();
}

#[test]
fn a_first_create_with_a_named_address_https_dns_and_a_missing_group_finishes_without_force() {
    let prepare = |world: &mut World| {
        world.add(Cluster::new("asia", &["asia-east1-a"]).without_groups(), "asia");
        furnish(world);
        world.sandbox.reserve_address("mine").unwrap();
        world.write_ingress(&with_tls(ingress("web", &[])));
    };
    let outcome = |world: &World| {
        assert_eq!(world.serving(&https("/").at("mine")), ["asia", "eu", "us"]);
        assert_eq!(world.serving(&Request::http(DNS_NAME, "/")), ["asia", "eu", "us"]);
        assert!(world.sandbox.resolve(DNS_NAME).is_some());
        world.assert_empty_plan(CREATE);
    };
    let line = format!("{CREATE} --static-ip mine --endpoints-dns {DNS_NAME}");
    Scenario { prepare, line, kept: vec![], outcome }.survives_every_kill();
}

#[test]
fn a_change_of_routes_drops_no_request() {
    let prepare = |world: &mut World| {
        world.write_ingress(&ingress("web", &[("/api", "api")]));
        world.ok(CREATE);
        world.write_ingress(&ingress("web", &[("/admin", "admin")]));
    };
    let outcome = |world: &World| {
        assert_both_serve(world);
        assert_eq!(world.answerer(&http("/api")), "web:80");
        world.assert_empty_plan(CREATE);
    };
    let kept = ["/", "/api", "/admin"].map(http).into();
    Scenario { prepare, line: format!("{CREATE} --force"), kept, outcome }.survives_every_kill();
}

#[test]
fn a_rotation_of_the_certificate_drops_no_request() {
    let prepare = |world: &mut World| {
        world.write_ingress(&with_tls(ingress("web", &[])));
        world.ok(CREATE);
        use_certificate(world, &PAIRS[1]);
    };
    let outcome = |world: &World| {
        assert_eq!(world.only("sslCertificates")["certificate"], PAIRS[1].certificate);
        world.assert_empty_plan(CREATE);
    };
    let kept = vec![http("/"), https("/")];
    Scenario { prepare, line: format!("{CREATE} --force"), kept, outcome }.survives_every_kill();
}

#[test]
fn a_move_from_groups_to_negs_drops_no_request_and_no_protection() {
    let prepare = |world: &mut World| {
        world.write_ingress(&ingress("admin", &[]));
        world.ok(CREATE);
    };
    let outcome = |world: &World| {
        assert_eq!(world.serving(&http("/")), ["eu", "us"]);
        assert!(world.sandbox.trace_all(&http("/")).unwrap().landings().all(|landing| landing.through_neg));
        world.assert_empty_plan(CREATE);
    };
    let line = format!("{CREATE} --force --backends negs");
    Scenario { prepare, line, kept: vec![http("/")], outcome }.survives_every_kill();
}

#[test]
fn the_removal_of_a_cluster_drops_no_request() {
    let prepare = |world: &mut World| {
        world.deploy(&Service::new("web").kind("ClusterIP"));
        world.ok(CREATE);
    };
    let outcome = |world: &World| {
        assert_eq!(world.serving(&http("/")), ["eu"]);
        assert_eq!(world.sandbox.objects("us", "Ingress").unwrap().len(), 0);
        world.assert_empty_plan(&format!("{CREATE} --kubecontexts eu"));
    };
    let line = "remove-clusters app -k kubeconfig --kubecontexts us".into();
    Scenario { prepare, line, kept: vec![http("/"), http("/admin")], outcome }.survives_every_kill();
}

#[test]
fn a_delete_leaves_nothing() {
    let prepare = |world: &mut World| {
        world.deploy(&Service::new("web").kind("ClusterIP"));
        world.write_ingress(&with_tls(ingress("web", &[("/admin", "admin")])));
        world.ok(&format!("{CREATE} --endpoints-dns {DNS_NAME}"));
    };
    let outcome = |world: &World| {
        world.assert_clean();
        assert_eq!(world.sandbox.resolve(DNS_NAME), None);
        assert_eq!(world.sandbox.list("networkEndpointGroups").len(), 0);
    };
    Scenario { prepare, line: "delete app -k kubeconfig".into(), kept: vec![], outcome }
        .survives_every_kill();
}
