//! The live tests, tested in the sandbox.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mci::sandbox::{Cluster, Effect, Fault};
use regex::Regex;
use serde_json::{Value, json};

use super::assumptions::{ASSUMPTIONS, Test};
use super::entry::{block_on, live};
use super::record::Record;
use super::report::Report;
use super::run::Run;
use super::sandbox::{CLUSTERS, Project};
use super::switches::{self, Switch, UNSEEN};
use super::trouble::Outcome;
use super::{facts, plan, scenarios};
use crate::world::PATIENCE;

const COLLECTIONS: &str = "forwardingRules targetHttpProxies targetHttpsProxies urlMaps backendServices healthChecks \
    sslCertificates addresses firewalls instanceGroups networkEndpointGroups instances networks";

impl Project {
    fn usual() -> Self {
        Self::new(&|_| {})
    }

    fn live(&self, record: Record, answer: &str) -> Outcome<Report> {
        block_on(live(&self.target, &self.folder()?, record, answer.as_bytes()))
    }

    fn only(&self, parts: impl AsyncFnOnce(&Run)) -> Report {
        let folder = self.folder().unwrap();
        block_on(async { Run::connect(&self.target, &folder, self.record()).await?.execute(parts).await })
            .unwrap()
    }

    /// As `make live-clean` does.
    fn clean_up(&self) {
        let folder = self.folder().unwrap();
        let record = folder.unfinished().unwrap().expect("the run is on record");
        block_on(async { Run::connect(&self.target, &folder, record).await?.clean_up().await }).unwrap();
    }

    /// Drops a run, and kills its children, as soon as so many writes are accepted. False if it ended first.
    fn kill_after(&self, writes: usize) -> bool {
        let folder = self.folder().unwrap();
        self.sandbox.freeze_with_operations_running(writes);
        let frozen = async {
            while !self.sandbox.wait_for_freeze(Duration::ZERO) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let is_killed = block_on(async {
            tokio::select! {
                _ = live(&self.target, &folder, self.record(), &b"yes"[..]) => false,
                () = frozen => true,
            }
        });
        self.sandbox.thaw();
        is_killed
    }

    /// Every resource and object, by name.
    fn contents(&self) -> BTreeMap<String, Value> {
        assert!(self.sandbox.wait_until_idle(PATIENCE));
        let mut all = BTreeMap::new();
        for resource in COLLECTIONS.split_whitespace().flat_map(|collection| self.sandbox.list(collection)) {
            all.insert(resource["selfLink"].to_string(), resource);
        }
        for cluster in CLUSTERS {
            for kind in ["Namespace", "Node", "Pod", "Service", "Secret", "Ingress", "ConfigMap"] {
                for object in self.sandbox.objects(cluster, kind).unwrap_or_default() {
                    let metadata = &object["metadata"];
                    all.insert(
                        format!("{cluster} {kind} {} {}", metadata["namespace"], metadata["name"]),
                        object,
                    );
                }
            }
        }
        all
    }

    #[track_caller]
    fn assert_as_before(&self, before: &BTreeMap<String, Value>) {
        let after = self.contents();
        let changed = before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
        assert_eq!(Vec::from_iter(changed.map(|name| (before.get(name), after.get(name)))), []);
        assert!(self.folder().unwrap().unfinished().unwrap().is_none());
        assert!(self.sandbox.strays().is_empty());
    }
}

#[track_caller]
fn assert_anonymous(report: &Report) {
    let named =
        r"example|mcilive|maple|willow|europe|us-east|sandbox-token|https?:|\d+\.\d+\.\d+\.\d+|::|/tmp";
    assert_eq!(
        Regex::new(named).unwrap().find(&report.to_string()).map(|found| found.as_str()),
        None,
        "{report}"
    );
}

/// Exactly the switch's assumptions are reported as wrong, and all others that can be tested hold.
#[track_caller]
fn assert_findings(switch: &Switch, report: &Report, skipped: &[&str]) {
    for one in ASSUMPTIONS.iter().filter(|one| !skipped.contains(&one.id)) {
        let expected = match switch.also.iter().find(|(id, _)| *id == one.id) {
            Some((_, verdict)) => verdict,
            None if switch.breaks.contains(&one.id) => "DID NOT HOLD",
            None if matches!(one.test, Test::None(_)) || one.id == "premium-tier" => "not settled",
            None => "held",
        };
        assert_eq!(report.finding(one).verdict(), expected, "{} under {}\n{report}", one.id, switch.name);
        let must_fail = one.is_relied_on && expected == "DID NOT HOLD";
        assert_eq!(report.failures().contains(&one.id), must_fail, "{report}");
    }
    assert_anonymous(report);
}

#[test]
fn a_whole_run_passes_writes_only_under_its_prefix_and_leaves_the_project_as_it_was() {
    let project = Project::usual();
    let (before, record) = (project.contents(), project.record());
    project.sandbox.clear_log();
    let report = project.live(record.clone(), "yes\n").unwrap();
    assert_eq!(report.failures(), [""; 0], "{report}");
    assert_findings(&switches::all()[0], &report, &[]);
    project.assert_as_before(&before);

    let mut writes = project.sandbox.writes();
    for write in &writes {
        let body: Value = serde_json::from_str(&write.body).unwrap_or_default();
        let name = json!([body["name"], body["metadata"]["name"]]);
        // A takeover deletes GKE's copy of the run's certificate. That of the other Ingress is as it was.
        let is_gkes_copy = write.method == "DELETE" && write.path.contains("/sslCertificates/k8s2-cr-");
        assert!(is_gkes_copy || format!("{} {name}", write.path).contains(&record.prefix), "{write:?}");
    }
    writes.extend(project.sandbox.controller_writes());
    let rules = writes.iter().filter(|write| write.path.ends_with("/forwardingRules"));
    assert_eq!(rules.count(), plan::FORWARDING_RULES);
}

/// Several at a time, as a run mostly waits.
fn for_each<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    std::thread::scope(|threads| {
        for share in cases.chunks(cases.len().div_ceil(7)) {
            threads.spawn(|| share.iter().for_each(&check));
        }
    });
}

#[test]
fn each_switch_breaks_its_own_assumption_and_no_other() {
    for_each(&switches::all()[1..], |switch| {
        let report = Project::new(&switch.flip).only(async |run| {
            futures::join!(facts::of_compute(run), facts::of_controller(run));
        });
        assert_findings(switch, &report, &["set-target"]);
        assert!(report.scenarios["clean-up"].is_ok(), "{report}");
    });
}

#[test]
fn every_switch_of_the_simulator_is_tried_or_has_a_reason() {
    let read = |path: &str| {
        std::fs::read_to_string(format!("{}/src/sandbox/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let (settings, controller) = (read("settings.rs"), read("ingress/mod.rs"));
    // The fields before `quirks` are delays and addresses.
    let fields = settings.split_once("pub quirks").unwrap().1;
    let quirks = controller.split_once("pub enum ControllerQuirk").unwrap().1.split_once('}').unwrap().0;
    let name = Regex::new(r"(?m)^    (?:pub )?(\w+)[:,]").unwrap();
    let names = Vec::from_iter([fields, quirks].map(|text| name.captures_iter(text)).into_iter().flatten());
    assert!(names.len() > 30);
    let tried = switches::all();
    for name in names.iter().map(|found| &found[1]) {
        let reason = UNSEEN.iter().find(|(switch, _)| *switch == name);
        let reason = reason.and_then(|(_, id)| ASSUMPTIONS.iter().find(|one| one.id == *id));
        let has_reason = reason.is_some_and(|one| matches!(one.test, Test::None(_)));
        assert!(tried.iter().any(|switch| switch.name == name) != has_reason, "{name}");
    }
}

/// The switches that break a scenario, with the scenarios.
const HARMFUL: [(&str, &[&str]); 6] = [
    ("IgnoresFreeze", &["takeover"]),
    ("EmitsNoEvents", &["takeover"]),
    ("SweepsV2Names", &["takeover"]),
    ("highest_endpoint_rate", &["create", "takeover"]),
    ("refuses_mixed_networks", &["create"]),
    ("description_limit", &["takeover"]),
];

/// Returns the scenarios that failed.
fn whole_run_under(switch: &Switch, skipped: &[&str]) -> Vec<&'static str> {
    let project = Project::new(&switch.flip);
    let before = project.contents();
    let report = project.live(project.record(), "yes").unwrap();
    assert_findings(switch, &report, skipped);
    project.assert_as_before(&before);
    report.scenarios.iter().filter(|(_, outcome)| outcome.is_err()).map(|(name, _)| *name).collect()
}

#[test]
#[ignore = "make quirks"]
fn every_scenario_passes_under_the_switches_that_mci_copes_with() {
    // Whether a request fails while the proxies lag is a matter of chance.
    let is_harmless = |name: &str| name != "lag" && HARMFUL.iter().all(|(harmful, _)| *harmful != name);
    let harmless = Vec::from_iter(switches::all().into_iter().filter(|switch| is_harmless(&switch.name)));
    for_each(&harmless, |switch| assert_eq!(whole_run_under(switch, &[]), [""; 0], "under {}", switch.name));
}

#[test]
#[ignore = "make quirks"]
fn the_right_scenarios_fail_under_the_other_switches() {
    for_each(&HARMFUL, |(name, scenarios)| {
        let switch = switches::all().into_iter().find(|switch| switch.name == *name).unwrap();
        assert_eq!(whole_run_under(&switch, &["set-target"]), *scenarios, "under {name}");
    });
}

fn survives_a_kill_after(writes: usize) -> bool {
    let project = Project::usual();
    let before = project.contents();
    let is_killed = project.kill_after(writes);
    if is_killed {
        project.clean_up();
    }
    project.assert_as_before(&before);
    is_killed
}

#[test]
fn what_a_killed_run_left_is_removed() {
    for_each(&[1, 20, 55, 120], |writes| assert!(survives_a_kill_after(*writes)));
}

#[test]
#[ignore = "make quirks"]
fn what_a_run_left_is_removed_wherever_it_is_killed() {
    assert!((1..).step_by(5).take_while(|writes| survives_a_kill_after(*writes)).count() > 30);
}

#[test]
fn the_next_run_cleans_up_first_but_never_in_another_project() {
    let project = Project::usual();
    let before = project.contents();
    assert!(project.kill_after(25));
    let folder = project.folder().unwrap();
    let first = folder.unfinished().unwrap().unwrap();
    folder.remember(&Record { project: "another".into(), ..first.clone() }).unwrap();
    let refusal = block_on(live(&project.target, &folder, project.record(), &b"yes"[..])).err().unwrap();
    assert!(refusal.summary.contains("make live-clean"));
    folder.remember(&first).unwrap();
    drop(folder);

    // The second run ends at its first Pod.
    project.sandbox.inject(Fault::new(Effect::Forbidden("pods.create".into())).writes().path("/pods"));
    let report = project.live(project.record(), "yes").unwrap();
    assert_eq!(report.scenarios["workload"], Err("an API answered 403 Forbidden".into()));
    assert_anonymous(&report);
    project.assert_as_before(&before);
}

#[test]
fn the_clean_up_goes_on_without_a_cluster_that_was_deleted() {
    let project = Project::usual();
    assert!(project.kill_after(50));
    project.sandbox.delete_cluster(CLUSTERS[1]).unwrap();
    project.clean_up();
    assert_eq!(project.contents().into_keys().find(|name| name.contains("mcilive")), None);
}

#[test]
fn gkes_copy_of_the_certificate_is_removed_though_its_name_has_no_prefix() {
    let project = Project::usual();
    let before = project.contents();
    let report = project.only(async |run| {
        let secret = run.clusters[0].get("secrets/tls").await.unwrap();
        let pem = BASE64_STANDARD.decode(secret["data"]["tls.crt"].as_str().unwrap()).unwrap();
        let copy = json!({"name": "k8s2-cr-1-2-3", "certificate": String::from_utf8(pem).unwrap()});
        project.sandbox.seed("sslCertificates", copy).unwrap();
    });
    assert!(!report.has_crashed && report.scenarios["workload"].is_ok());
    project.assert_as_before(&before);
}

#[test]
fn a_quota_settles_nothing_and_googles_words_stay_out_of_the_report() {
    let project = Project::usual();
    let before = project.contents();
    let words =
        Effect::operation_fails("QUOTA_EXCEEDED", "Quota exceeded in example-project for 203.0.113.7.");
    project.sandbox.inject(Fault::new(words).method("POST").path("/backendServices"));
    let report = project.only(async |run| {
        futures::join!(scenarios::run(run), facts::of_compute(run));
        panic!("a fault in the tests themselves");
    });
    let text = report.to_string();
    assert!(text.contains("QUOTA_EXCEEDED") && !text.contains("DID NOT HOLD"), "{report}");
    for failure in ["create", "unlimited-rate", "settle", "a crash of the tests"] {
        assert!(report.failures().contains(&failure), "{report}");
    }
    assert_anonymous(&report);
    project.assert_as_before(&before);
}

#[test]
fn a_request_that_fails_during_a_command_fails_its_scenario() {
    let project = Project::usual();
    let report = project.only(async |run| {
        let requests = [super::traffic::Request::http("203.0.113.200", "/")];
        let command = async {
            run.traffic.always(20, requests[0], |_| true).await;
            Ok(())
        };
        run.scenario("drain", run.traffic.during(&requests, command)).await;
    });
    assert!(report.scenarios["drain"].as_ref().is_err_and(|why| why.ends_with("got 502")), "{report}");
}

#[test]
fn nothing_is_written_without_a_yes_or_for_clusters_that_will_not_do() {
    let project = Project::usual();
    project.sandbox.add_cluster(Cluster::new("shared", &["us-east1-b"]).shared_vpc("host", "net")).unwrap();
    project.sandbox.add_cluster(Cluster::new("routes", &["us-east1-b"]).routes_based()).unwrap();
    project.sandbox.clear_log();
    for answer in ["", "\n", "no\n", "y\n"] {
        assert!(
            project.live(project.record(), answer).err().unwrap().summary.starts_with("Nothing was made")
        );
    }
    for (cluster, why) in
        [("shared", "Shared VPC"), ("routes", "not VPC-native"), ("missing", "no such cluster")]
    {
        let mut record = project.record();
        record.clusters[1] = format!("us-east1-b/{cluster}");
        assert!(project.live(record, "yes").err().unwrap().summary.contains(why));
    }
    assert!(project.sandbox.writes().is_empty() && project.folder().unwrap().unfinished().unwrap().is_none());
}

#[test]
fn the_entries_need_an_explicit_project_two_clusters_and_a_whole_prefix() {
    let project = Project::usual();
    project.sandbox.clear_log();
    for (entry, variables, refusal) in [
        ("run", "", "PROJECT=my-project"),
        ("run", "CLUSTERS=a/b,c/d", "PROJECT=my-project"),
        ("run", "PROJECT=p", "CLUSTERS=LOCATION/NAME"),
        ("run", "PROJECT=p CLUSTERS=a/b,a/b", "CLUSTERS=LOCATION/NAME"),
        ("run", "PROJECT=p CLUSTERS=blue,green", "CLUSTERS=LOCATION/NAME"),
        ("run", "PROJECT=p CLUSTERS=a/b,c/d CONFIRM=yes", "points at a sandbox"),
        ("run", "PROJECT=p SANDBOX=default", "Leave out PROJECT"),
        ("run", "SANDBOX=yes", "one of: default, IgnoresFreeze"),
        ("clean", "PROJECT=p CLUSTERS=a/b,c/d", "Give PREFIX too"),
        ("clean", "PROJECT=p CLUSTERS=a/b,c/d PREFIX=mcilive-", "ten hex digits"),
    ] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "--exact", &format!("live::entry::{entry}")]);
        command.env_clear().envs(&project.target.environment);
        for (name, value) in variables.split_whitespace().filter_map(|word| word.split_once('=')) {
            command.env(format!("MCI_LIVE_{name}"), value);
        }
        let output = command.output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(refusal),
            "{output:?}"
        );
    }
    assert!(project.sandbox.requests().is_empty());
}

#[test]
fn one_process_has_the_folder_at_a_time() {
    let project = Project::usual();
    let _first = project.folder().unwrap();
    assert!(project.folder().err().unwrap().summary.starts_with("Another run"));
}
