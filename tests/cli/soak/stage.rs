//! Builds a script's world, and changes it behind `mci`'s back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use mci::sandbox::{Cluster, GkeIngress, KeyPair, Naming, Port, Service, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::files;
use super::picture::text;
use super::script::{CLUSTERS, Event, Name, Network, PATHS, Protection, SERVICES, Setup, Wish};
use crate::world::{HOST, World, ingress};

pub static PAIRS: LazyLock<[KeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| KeyPair::generate(&[HOST]).unwrap()));

/// What `Event::Tune` sets, by collection.
pub fn tunings() -> [(&'static str, &'static str, Value); 4] {
    [
        ("backendServices", "timeoutSec", json!(77)),
        ("healthChecks", "healthyThreshold", json!(7)),
        ("firewalls", "priority", json!(77)),
        ("targetHttpsProxies", "quicOverride", json!("DISABLE")),
    ]
}

pub struct Stage<'a> {
    pub world: World,
    pub setup: &'a Setup,
    pub sick: BTreeSet<&'static str>,
    /// Some Pods are, or have been, out of the balancer's reach, so waiting for health may be in vain.
    pub is_ailing: bool,
    /// A cluster has reached a new zone.
    pub has_grown: bool,
    /// Of `web`, where it has changed.
    node_ports: BTreeMap<&'static str, u16>,
    probed: BTreeSet<&'static str>,
    zones: BTreeSet<&'static str>,
    /// Apart from the other files, which no command may change.
    snapshots: TempDir,
}

impl<'a> Stage<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let mut world = World::empty();
        world.sandbox.configure(|settings: &mut Settings| *settings = setup.settings.clone());
        for site in &setup.sites {
            let cluster = Cluster::new(site.name, &site.zones).nodes_per_zone(1).named_port("theirs", 8000);
            let cluster = if site.has_groups { cluster } else { cluster.without_groups() };
            let cluster = if site.is_autopilot { cluster.autopilot() } else { cluster };
            let cluster = match site.network {
                Network::Default => cluster,
                Network::Other => cluster.network("other"),
                Network::Shared => cluster.shared_vpc("host-project", "shared"),
            };
            world.add(cluster, site.name);
        }
        let zones = setup.sites.iter().flat_map(|site| site.zones.clone()).collect();
        let (sick, node_ports, probed) = Default::default();
        let snapshots = TempDir::new().unwrap();
        let stage = Self {
            world,
            setup,
            sick,
            is_ailing: false,
            has_grown: false,
            node_ports,
            probed,
            zones,
            snapshots,
        };
        stage.deploy();
        stage.add_strangers();
        stage
    }

    fn deploy(&self) {
        for cluster in self.world.clusters() {
            for (name, usual) in SERVICES.into_iter().zip(30080..) {
                let changed = self.node_ports.get(cluster).copied().filter(|_| name == "web");
                let service = match changed.or(self.setup.has_one_node_port.then_some(usual)) {
                    _ if name == "api" && self.setup.has_cluster_ip => Service::new(name).kind("ClusterIP"),
                    Some(node_port) => Service::new(name).port(Port::new(80).node_port(node_port)),
                    None => Service::new(name),
                };
                let service = if self.probed.contains(name) { service.probe("/ready") } else { service };
                let mut service = service.answers(&["/", "/ready"]).annotation("example.com/team", "shop");
                if name == "api" && self.setup.has_cluster_ip && self.is_gkes_to_deploy(cluster) {
                    service = service.annotation("cloud.google.com/neg", r#"{"ingress":true}"#);
                }
                if name == "admin" {
                    service =
                        service.annotation("cloud.google.com/backend-config", r#"{"default": "staff"}"#);
                }
                self.world.sandbox.deploy(cluster, &service).unwrap();
            }
            self.world.sandbox.set_healthy(cluster, !self.sick.contains(cluster)).unwrap();
        }
    }

    /// GKE's controller needs NEGs for a ClusterIP Service. Later deploys leave the annotation as it is.
    fn is_gkes_to_deploy(&self, cluster: &str) -> bool {
        let is_new = self.world.sandbox.object(cluster, "Service", "default", "api").is_none();
        self.setup.gke.is_some() && cluster == "eu" && is_new
    }

    /// Some have names that `mci` might take for its own, or want.
    fn add_strangers(&self) {
        let sandbox = &self.world.sandbox;
        let seed = |collection, resource| sandbox.seed(collection, resource).unwrap()["selfLink"].clone();
        sandbox.reserve_address("mine").unwrap();
        seed("securityPolicies", json!({"name": "office"}));
        seed("healthChecks", json!({"name": "mci1-hc-30081--app", "type": "TCP"}));
        let check = seed("healthChecks", json!({"name": "mci1-hc-30080--app-2", "type": "TCP"}));
        let groups = sandbox.groups("eu").into_iter().filter(|_| self.setup.has_rival);
        let backends: Vec<_> =
            groups.map(|group| json!({"group": group, "balancingMode": "UTILIZATION"})).collect();
        let rival = json!({
            "name": "mci1-be-1--app", "portName": "theirs", "healthChecks": [check], "backends": backends,
        });
        seed("backendServices", rival);
        let mut theirs = ingress("web", &[]);
        theirs["metadata"] = json!({"name": "theirs", "namespace": "default"});
        if self.setup.gke.is_some() {
            // Or GKE's controller would build a balancer for it.
            theirs["spec"]["ingressClassName"] = "nginx".into();
        }
        self.world.apply(&theirs);
    }

    /// From `eu`, on the address `mine`.
    pub fn let_gke_serve(&self, wish: &Wish, naming: Naming) {
        self.declare(wish);
        let mut ingress = GkeIngress::new("app", wish.services[0])
            .naming(naming)
            .annotation("kubernetes.io/ingress.global-static-ip-name", "mine")
            .annotation("kubernetes.io/ingress.allow-http", &wish.allows_http.to_string());
        for (path, service) in PATHS.into_iter().zip(wish.services).skip(1) {
            ingress = ingress.path(HOST, path, service);
        }
        let ingress = if wish.certificate.is_some() { ingress.tls("tls", HOST) } else { ingress };
        self.world.sandbox.add_gke_ingress("eu", &ingress).unwrap();
        self.let_events_expire();
    }

    /// A takeover is refused for 20 minutes after a sync has failed, as one does that comes before its NEGs.
    pub fn let_events_expire(&self) {
        for event in self.world.sandbox.objects("eu", "Event").unwrap() {
            let [namespace, name] = ["namespace", "name"].map(|field| text(&event["metadata"], field));
            self.world.sandbox.delete_object("eu", "Event", namespace, name).unwrap();
        }
    }

    /// Whether GKE's controller has yet to let go of the Ingress.
    pub fn is_held_by_gke(&self) -> bool {
        let ingress = self.world.sandbox.object("eu", "Ingress", "default", "app");
        ingress.is_some_and(|ingress| ingress["metadata"]["finalizers"].is_array())
    }

    /// Of the balancer, or of the backend services that an unfinished run has left.
    pub fn scheme(&self) -> Option<Name> {
        let sandbox = &self.world.sandbox;
        let map = sandbox.get("urlMaps/mci1-um--app").unwrap_or_default();
        let is_managed = if let Ok(status) = serde_json::from_str::<Value>(text(&map, "description")) {
            status["Scheme"] == "managed"
        } else {
            let is_ours = |path: &String| path.contains("/backendServices/") && path.ends_with("--app");
            sandbox.get(&sandbox.created().into_iter().find(is_ours)?)?["loadBalancingScheme"]
                == "EXTERNAL_MANAGED"
        };
        Some(if is_managed { "managed" } else { "classic" })
    }

    pub fn snapshot_file(&self) -> PathBuf {
        self.snapshots.path().join("prod.snapshot")
    }

    pub fn undergo(&mut self, event: &Event) {
        match *event {
            Event::Sicken(cluster) => drop(self.sick.insert(cluster)),
            Event::Heal => self.sick.clear(),
            Event::NewZone(cluster, zone) => self.add_zone(cluster, zone),
            Event::NewNodePort(cluster, port) => drop(self.node_ports.insert(cluster, port)),
            Event::NewProbe(service) => drop(self.probed.insert(service)),
            Event::Renew(ref growing) => {
                self.world.renew(&self.world.clusters());
                for (cluster, zones) in CLUSTERS.iter().filter(|(cluster, _)| growing.contains(cluster)) {
                    self.add_zone(cluster, zones[1]);
                }
            }
            Event::Tune => return self.tune(),
        }
        self.is_ailing |= matches!(event, Event::Sicken(_) | Event::NewNodePort(..));
        self.deploy();
        self.world.settle();
    }

    fn add_zone(&mut self, cluster: &str, zone: &'static str) {
        if self.zones.insert(zone) {
            self.has_grown = true;
            self.world.sandbox.add_zone(cluster, zone).unwrap();
        }
    }

    fn tune(&self) {
        // A takeover refuses to switch to a proxy that differs from GKE's.
        let may_differ = |path: &str| !path.contains("/targetHttpsProxies/") || !self.is_held_by_gke();
        for path in
            self.world.sandbox.created().iter().filter(|path| path.ends_with("--app") && may_differ(path))
        {
            for (_, field, value) in
                tunings().into_iter().filter(|(collection, ..)| path.contains(collection))
            {
                self.world.sandbox.edit(path, |resource| resource[field] = value).unwrap();
            }
        }
    }

    /// Puts the wish in the files `ingress.yaml` and `mci.yaml`, and in the clusters.
    pub fn declare(&self, wish: &Wish) {
        self.world.write("ingress.yaml", files::manifest(wish, self.scheme().unwrap_or(wish.scheme)));
        self.world.write("mci.yaml", files::config(wish, self.setup, self.scheme().is_some()));
        if let Some(index) = wish.certificate {
            for cluster in self.world.clusters() {
                self.world.sandbox.add_tls_secret(cluster, "default", "tls", &PAIRS[index]).unwrap();
            }
        }
        let has_iap = wish.protection == Protection::Iap;
        let policy = if wish.protection == Protection::Policy { "office" } else { "" };
        self.world.apply(&json!({
            "apiVersion": "cloud.google.com/v1", "kind": "BackendConfig",
            "metadata": {"name": "staff", "namespace": "default"},
            "spec": {"securityPolicy": {"name": policy}, "iap": {"enabled": has_iap}},
        }));
        if self.setup.gke.is_some() {
            self.world.settle();
        }
    }

    pub fn address(&self) -> &'static str {
        if self.setup.names_address { "mine" } else { "mci1-ip--app" }
    }
}
