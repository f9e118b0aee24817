//! A simulated project with Google's delays, a working directory, and the checks of what a tool did there.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mci::sandbox::{Cluster, KeyPair, Port, Request, Sandbox, Service, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Result;
use crate::size::Size;

pub const OPERATION: Duration = Duration::from_secs(2);
pub const REQUEST: Duration = Duration::from_millis(50);
pub const HOST: &str = "shop.example.com";
pub const ADDRESS: &str = "shop";
pub const TLS_SECRET: &str = "shop";
/// A trace visits every Node, so only this many Services are traced.
const MOST_TRACED: usize = 20;

pub struct Project {
    pub size: Size,
    pub sandbox: Sandbox,
    pub key_pair: KeyPair,
    directory: TempDir,
}

impl Project {
    pub fn new(size: Size) -> Result<Self> {
        let settings = Settings { operation_delay: OPERATION, request_delay: REQUEST, ..Settings::default() };
        let (sandbox, key_pair) = (Sandbox::start(settings)?, KeyPair::generate(&[HOST])?);
        let project = Self { size, sandbox, key_pair, directory: TempDir::new()? };
        size.cluster_names().iter().try_for_each(|name| project.add_cluster(name))?;
        for (index, cluster) in size.cluster_names().iter().cycle().take(size.others).enumerate() {
            let backend = |group| json!({"group": group, "balancingMode": "RATE", "maxRatePerInstance": 1});
            let backends: Value = project.sandbox.groups(cluster).into_iter().map(backend).collect();
            let service = json!({"name": format!("other-{index}"), "backends": backends});
            project.sandbox.seed("backendServices", service)?;
        }
        if size.has_address {
            project.sandbox.reserve_address(ADDRESS)?;
        }
        Ok(project)
    }

    fn add_cluster(&self, name: &str) -> Result {
        let (size, sandbox) = (&self.size, &self.sandbox);
        let zones = size.zones_of(name);
        let zones: Vec<&str> = zones.iter().map(String::as_str).collect();
        let cluster = Cluster::new(name, &zones).nodes_per_zone(size.nodes / size.zones);
        sandbox.add_cluster(cluster.node_tag(&node_tag(name)))?;
        sandbox.add_nodes(name, zones[0], size.nodes % size.zones)?;
        sandbox.add_tls_secret(name, "default", TLS_SECRET, &self.key_pair)?;
        for route in size.routes() {
            let service = Service::new(&route.service).port(Port::new(80).node_port(route.node_port));
            sandbox.deploy(name, &service.probe("/healthz"))?;
        }
        Ok(())
    }

    pub fn groups(&self) -> Vec<String> {
        self.size.cluster_names().iter().flat_map(|cluster| self.sandbox.groups(cluster)).collect()
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, contents: impl ToString) -> Result {
        Ok(std::fs::write(self.directory().join(name), contents.to_string())?)
    }

    /// With a cleared environment, in which all that is meant for elsewhere arrives at the sandbox.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory()).env_clear().envs(self.sandbox.environment());
        command.env("HOME", self.directory());
        command.env("HTTPS_PROXY", self.sandbox.url()).env("NO_PROXY", "127.0.0.1");
        command
    }

    /// Requests over HTTP and HTTPS reach their Service, in exactly these clusters.
    pub fn check_served_by(&self, clusters: &[&str]) -> Result {
        for route in self.size.routes().iter().rev().step_by(self.size.services.div_ceil(MOST_TRACED)) {
            for request in [Request::http(HOST, &route.path), Request::https(HOST, &route.path)] {
                let spread = self.sandbox.trace_all(&request)?;
                if spread.clusters() != clusters || spread.landings().any(|at| at.service != route.service) {
                    return Err(format!("{request:?} went astray: {spread:?}").into());
                }
            }
        }
        Ok(())
    }

    pub fn check_nothing_written(&self) -> Result {
        expect_none("written", self.sandbox.writes())
    }

    pub fn check_nothing_strayed(&self, redirected: &[&str]) -> Result {
        let mut strays = self.sandbox.strays();
        strays.retain(|request| !redirected.contains(&request.path.as_str()));
        expect_none("meant for somewhere else", strays)
    }

    pub fn check_nothing_left(&self) -> Result {
        let mut left = self.sandbox.created();
        for cluster in self.size.cluster_names() {
            left.extend(self.sandbox.objects(cluster, "Ingress")?.iter().map(Value::to_string));
        }
        // The `portN` names stay, as GKE may have come to rely on them.
        let groups = self.sandbox.list("instanceGroups");
        let ports = groups.iter().filter_map(|group| group["namedPorts"].as_array()).flatten();
        left.extend(
            ports.filter(|port| port["name"] != format!("port{}", port["port"])).map(Value::to_string),
        );
        expect_none("left", left)
    }
}

pub fn node_tag(cluster: &str) -> String {
    format!("gke-{cluster}-0a1b2c3d-node")
}

fn expect_none(what: &str, found: Vec<impl std::fmt::Display>) -> Result {
    found.first().map_or(Ok(()), |first| Err(format!("{} {what}, such as {first}", found.len()).into()))
}
