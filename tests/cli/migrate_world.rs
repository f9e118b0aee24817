//! What the tests of `drain` and `migrate` share.

use std::collections::BTreeMap;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use mci::sandbox::{Cluster, Service};
use serde_json::Value;

use crate::world::{CREATE, PATIENCE, Run, World, finish, http, ingress};

pub const MIGRATE: &str = "migrate app --from old --to new -k kubeconfig --hold 0";
pub const SAME_REGION: &str = "us-east1-c";
pub const OTHER_REGION: &str = "europe-west1-b";

impl World {
    /// Two watched Services of this type, served by `old` alone. `new` is in `zone`, and not attached.
    pub fn before_migration(kind: &str, zone: &str) -> Self {
        let mut world = Self::empty();
        world.add(Cluster::new("old", &["us-east1-b"]), "old");
        world.add(Cluster::new("new", &[zone]), "new");
        ["web", "api"].iter().for_each(|name| world.deploy(&Service::new(name).kind(kind)));
        world.write_ingress(&ingress("web", &[("/api", "api")]));
        world.ok(&format!("{CREATE} --kubecontexts old"));
        world.sandbox.watch([http("/"), http("/api")]);
        world
    }

    /// In one region, on instance groups.
    pub fn neighbours() -> Self {
        Self::before_migration("NodePort", SAME_REGION)
    }

    /// A kubeconfig for these clusters, each under another context name.
    pub fn kubeconfig_with_aliases(&self, aliases: &[(&str, &str)]) -> String {
        let clusters: Vec<&str> = aliases.iter().map(|(cluster, _)| *cluster).collect();
        let mut file: Value = serde_json::from_str(&self.sandbox.kubeconfig(&clusters)).unwrap();
        for (context, (_, alias)) in file["contexts"].as_array_mut().unwrap().iter_mut().zip(aliases) {
            context["name"] = (*alias).into();
        }
        file.to_string()
    }

    /// Every claimed backend of every backend service, with its claim.
    fn claimed_backends(&self) -> Vec<(Value, Value)> {
        let services = self.sandbox.list("backendServices");
        let backends = services.iter().flat_map(|service| service["backends"].as_array()).flatten();
        let claim = |backend: &Value| serde_json::from_str(backend["description"].as_str()?).ok();
        backends.filter_map(|backend| Some((backend.clone(), claim(backend)?))).collect()
    }

    /// Such as `new=0 old=100`. A cluster whose backends disagree has each capacity, as in `old=0/100`.
    pub fn capacities(&self) -> String {
        let mut clusters: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (backend, claim) in self.claimed_backends() {
            let all = clusters.entry(claim["cluster"].as_str().unwrap().into()).or_default();
            all.push(format!("{:.0}", backend["capacityScaler"].as_f64().unwrap() * 100.0));
            all.sort();
            all.dedup();
        }
        clusters.iter().map(|(name, all)| format!("{name}={}", all.join("/"))).collect::<Vec<_>>().join(" ")
    }

    /// The stored progress, or null.
    pub fn migration(&self) -> Value {
        let status: Value =
            serde_json::from_str(self.only("urlMaps")["description"].as_str().unwrap()).unwrap();
        status["Migration"].clone()
    }

    /// The capacities are these, nothing of a migration is left, and `create` has nothing to do.
    #[track_caller]
    pub fn assert_at_rest(&self, capacities: &str) {
        self.settle();
        assert_eq!(self.capacities(), capacities);
        assert_eq!(self.migration(), Value::Null);
        self.claimed_backends().iter().for_each(|(_, claim)| assert_eq!(claim["before"], Value::Null));
        let names: Vec<&str> = capacities.split(' ').map(|pair| pair.split_once('=').unwrap().0).collect();
        self.assert_empty_plan(&format!("{CREATE} --kubecontexts {}", names.join(",")));
    }

    /// Starts a migration whose check waits in that step's hold, until `release` gives it an exit status.
    pub fn hold_at(&self, step: usize, line: &str) -> Child {
        let script = format!(
            "[ $MCI_STEP = {step} ] || exit 0; : >held
            until [ -s verdict ]; do [ -e held ] && kill -0 $PPID || exit 1; /bin/sleep 0.02; done
            read status <verdict; exit $status"
        );
        self.write("check.sh", script);
        ["held", "verdict"].iter().for_each(|name| drop(std::fs::remove_file(self.path(name))));
        let child =
            self.spawn_until(&format!("{line} --check '. ./check.sh'"), || self.path("held").exists());
        // A hold of no length begins before the move has reached the proxies.
        self.settle();
        child
    }

    /// Returns the command while it still runs.
    pub fn spawn_until(&self, line: &str, is_reached: impl Fn() -> bool) -> Child {
        let (mut child, began) = (self.spawn(line), Instant::now());
        while !is_reached() {
            if child.try_wait().unwrap().is_some() {
                panic!("it ended too early: {:#?}", finish(child));
            }
            assert!(began.elapsed() < PATIENCE);
            sleep(Duration::from_millis(10));
        }
        child
    }

    pub fn release(&self, child: Child, status: u8) -> Run {
        self.write("verdict", format!("{status}\n"));
        finish(child)
    }

    /// Leaves a migration that died in that step's hold.
    pub fn die_at(&self, step: usize, line: &str) {
        let mut child = self.hold_at(step, line);
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
