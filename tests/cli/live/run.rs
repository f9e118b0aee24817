//! One run: where it goes, what it has found, and the order of its parts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use itertools::Itertools;
use mci::Access;
use serde_json::Value;

use super::api::Api;
use super::cluster::Cluster;
use super::compute::Compute;
use super::pace::Pace;
use super::record::{Folder, Record};
use super::report::{Finding, Report, SCENARIOS};
use super::traffic::Traffic;
use super::trouble::{Outcome, Trouble, code, require};
use super::{facts, scenarios, takeover};
use crate::json::{items, text};

/// All that differs between Google and the sandbox.
pub struct Target {
    /// For `mci`, and for finding endpoints and credentials as it does.
    pub environment: BTreeMap<String, String>,
    /// Where requests to the balancers go, if not to their addresses.
    pub front: Option<String>,
    pub pace: Pace,
}

pub const COMPUTE_ENDPOINT: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";

impl Target {
    fn root(&self, variable: &str, googles: &str) -> String {
        let given = self.environment.get(variable).map(String::as_str).filter(|url| !url.is_empty());
        format!("{}/", given.unwrap_or(googles).trim_end_matches('/'))
    }
}

pub struct Run<'a> {
    target: &'a Target,
    pub folder: &'a Folder,
    pub record: Record,
    pub pace: Pace,
    pub compute: Compute,
    /// Those that exist. Only a clean-up goes on with fewer than two.
    pub clusters: Vec<Cluster>,
    pub traffic: Traffic,
    report: RefCell<Report>,
    began: Instant,
}

impl<'a> Run<'a> {
    /// Only reads.
    pub async fn connect(target: &'a Target, folder: &'a Folder, record: Record) -> Outcome<Self> {
        let (pace, project) = (target.pace, record.project.clone());
        let unreachable = |why| Trouble::new("cannot reach Google or a cluster", why);
        let access = Rc::new(Access::new(target.environment.clone()).map_err(unreachable)?);
        let api = |root, ca: Option<Vec<u8>>| Api::new(root, ca.as_deref(), access.clone(), pace);
        let gke =
            target.root("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", "https://container.googleapis.com");
        let (gke, mut clusters) = (api(gke, None)?, Vec::new());
        for (letter, full_name) in ('a'..).zip(&record.clusters) {
            let (location, name) = full_name.split_once('/').unwrap_or_default();
            let path = format!("v1/projects/{project}/locations/{location}/clusters/{name}");
            if let Some(described) = gke.find(&path).await? {
                let (server, ca) = access.cluster(&project, location, name).await.map_err(unreachable)?;
                let (name, namespace) = (full_name.clone(), record.prefix.clone());
                clusters.push(Cluster {
                    api: api(format!("{server}/"), ca)?,
                    letter,
                    name,
                    described,
                    namespace,
                });
            }
        }
        let compute = api(target.root(COMPUTE_ENDPOINT, "https://compute.googleapis.com/compute/v1"), None)?;
        Ok(Self {
            compute: Compute { api: compute, project, pace },
            traffic: Traffic::new(target.front.clone(), pace)?,
            report: RefCell::default(),
            began: Instant::now(),
            target,
            folder,
            record,
            pace,
            clusters,
        })
    }

    /// Refuses clusters in which the run would fail, or would write outside the project. Only reads.
    pub async fn check_clusters(&self) -> Outcome {
        for name in &self.record.clusters {
            let found = self.clusters.iter().find(|cluster| cluster.name == *name);
            let cluster = found.ok_or(Trouble::new("The project has no such cluster", name))?;
            let refuse_unless = |holds, why| if holds { Ok(()) } else { Err(Trouble::new(why, name)) };
            refuse_unless(
                cluster.described["ipAllocationPolicy"]["useIpAliases"] == true,
                "The tests need NEGs, and this cluster is not VPC-native",
            )?;
            refuse_unless(
                cluster.described["addonsConfig"]["httpLoadBalancing"]["disabled"] != true,
                "The tests need the add-on HttpLoadBalancing, which is off in this cluster",
            )?;
            refuse_unless(
                cluster.network().starts_with(&self.compute.within("")),
                "The tests write only in PROJECT, and this cluster's firewall rules are in a Shared VPC's host",
            )?;
            require(cluster.api.find(&cluster.namespace_path()).await?.is_none(), "The prefix is in use.")?;
        }
        self.compute.list("global/firewalls", "").await.map(drop)
    }

    /// Runs `parts` once the workload is deployed, and then cleans up, whatever they did.
    pub async fn execute(&self, parts: impl AsyncFnOnce(&Self)) -> Outcome<Report> {
        self.folder.remember(&self.record)?;
        self.folder.write("mci.log", "")?;
        let work = async {
            if self.scenario("workload", self.deploy().map(|done| done.map(|()| String::new()))).await {
                parts(self).await;
            }
        };
        let has_crashed = AssertUnwindSafe(Box::pin(work)).catch_unwind().await.is_err();
        self.scenario("clean-up", self.clean_up()).await;
        let kinds = self.clusters.iter().map(|one| if one.is_autopilot() { "Autopilot" } else { "Standard" });
        let place = if self.target.front.is_some() { "in the sandbox" } else { "at Google" };
        let setting = format!("{place}, clusters {}, {}", kinds.format(" and "), self.elapsed());
        Ok(Report { setting, has_crashed, ..self.report.take() })
    }

    /// Everything, in three strands, as most of it is waiting.
    pub async fn all_parts(&self) {
        // One after the other, as a release in one makes GKE's controller clean up in the whole cluster.
        let with_gke = async {
            takeover::run(self).await;
            facts::of_controller(self).await;
        };
        let strands = [
            scenarios::run(self).boxed_local(),
            with_gke.boxed_local(),
            facts::of_compute(self).boxed_local(),
        ];
        futures::future::join_all(strands).await;
    }

    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.record.prefix)
    }

    /// The path of a global resource of this run.
    pub fn global(&self, collection: &str, suffix: &str) -> String {
        format!("global/{collection}/{}", self.name(suffix))
    }

    fn elapsed(&self) -> String {
        format!("{:.0} min", self.began.elapsed().as_secs_f64() / 60.)
    }

    pub fn say(&self, line: impl std::fmt::Display) {
        println!("[{:>7}] {line}", self.elapsed());
    }

    /// Runs a scenario, and returns whether it passed.
    pub fn scenario<'b>(
        &'b self,
        name: &'static str,
        work: impl Future<Output = Outcome<String>> + 'b,
    ) -> LocalBoxFuture<'b, bool> {
        assert!(SCENARIOS.contains(&name));
        Box::pin(work.map(move |outcome| {
            match &outcome {
                Ok(_) => self.say(format!("{name}: passed")),
                Err(trouble) => self.say(format!("{name}: FAILED: {trouble}")),
            }
            let has_passed = outcome.is_ok();
            self.report.borrow_mut().scenarios.insert(name, outcome.map_err(|trouble| trouble.summary));
            has_passed
        }))
    }

    /// Records what was found out about an assumption. The first finding counts.
    pub fn note(&self, id: &'static str, outcome: Outcome<impl Into<Finding>>) {
        if self.report.borrow().findings.contains_key(id) {
            return;
        }
        let finding = outcome.map(Into::into).unwrap_or_else(|trouble| {
            self.say(format!("{id}: {trouble}"));
            Finding::Failed(trouble.summary)
        });
        self.say(format!("{id}: {}", finding.verdict()));
        self.report.borrow_mut().add(id, finding);
    }

    /// Runs the binary, and returns its JSON document. `line` has no word with a space in it.
    pub async fn mci(&self, line: &str, file: Option<&std::path::Path>) -> Outcome<Value> {
        let millis = |time: std::time::Duration| format!("{}ms", time.as_millis());
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mci"));
        command.args(line.split(' ')).args(file).args(["-o", "json", "--gcp-project", &self.record.project]);
        command.args([
            "--settle",
            &millis(self.pace.settle()),
            "--health-timeout",
            &millis(self.pace.patience()),
        ]);
        command.args(["--timeout", &millis(self.pace.patience() * 3)]);
        // It holds the lock too, so that no clean-up starts while it outlives a run that was killed.
        let lock = self.folder.lock.try_clone().map_err(Trouble::of("cannot start mci"))?;
        command.env_clear().envs(&self.target.environment).stdin(lock).kill_on_drop(true);
        self.say(format!("mci {}", line.strip_suffix(" -i").unwrap_or(line)));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let output = child.map_err(Trouble::of("cannot start mci"))?.wait_with_output().await;
        let output = output.map_err(Trouble::of("cannot read mci's output"))?;
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let log = std::fs::File::options().append(true).open(self.folder.path("mci.log"));
        log.and_then(|mut log| writeln!(log, "$ mci {line}\n{stderr}"))
            .map_err(Trouble::of("cannot write the log"))?;
        let document: Value = serde_json::from_str(&stdout).unwrap_or_default();
        if output.status.success() {
            return Ok(document);
        }
        let (errors, verb) = (items(&document["errors"]), line.split(' ').next().unwrap_or_default());
        let codes = errors.iter().map(|error| code(text(&error["code"]))).unique().join(", ");
        let messages = errors.iter().map(|error| text(&error["message"])).join("; ");
        Err(Trouble::new(format!("mci {verb} ended with {} ({codes})", output.status), messages))
    }
}
