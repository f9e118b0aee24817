//! `demo` and `sandbox`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::world::{Run, World};

/// A running `mci sandbox`.
pub struct Served {
    child: Option<Child>,
    pub document: Value,
}

impl Served {
    pub fn start(world: &World, flags: &str) -> Self {
        let mut child = world.spawn(&format!("sandbox -o json {flags}"));
        let mut documents = serde_json::Deserializer::from_reader(child.stdout.as_mut().unwrap()).into_iter();
        let document: Value = documents.next().unwrap().unwrap();
        let served = Self { child: Some(child), document };
        assert_eq!(served.document["ok"], true, "{:#}", served.document);
        served
    }

    pub fn variable(&self, name: &str) -> &str {
        self.document["environment"][name].as_str().unwrap()
    }

    /// In `world`'s directory, with the variables of `env.sh` and no others.
    pub fn command(&self, world: &World, program: impl AsRef<std::ffi::OsStr>, line: &str) -> Command {
        let variables = self.document["environment"].as_object().unwrap();
        let mut command = Command::new(program);
        command.args(shlex::split(line).unwrap()).current_dir(world.path("")).env_clear();
        command.envs(variables.iter().map(|(name, value)| (name, value.as_str().unwrap())));
        command.env("HOME", world.path(""));
        command
    }

    pub fn run(&self, world: &World, line: &str) -> Run {
        self.command(world, env!("CARGO_BIN_EXE_mci"), line).output().unwrap().into()
    }

    /// What it printed after its document.
    pub fn interrupt(mut self) -> Run {
        let child = self.child.take().unwrap();
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &format!("kill -INT {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        child.wait_with_output().unwrap().into()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

/// The status and the body.
pub fn fetch(method: &str, url: &str) -> (u16, String) {
    let rest = url.strip_prefix("http://").unwrap();
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
    stream.write_all(format!("{method} /{path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

#[test]
fn the_demo_tells_the_story_and_ignores_the_environment() {
    let world = World::new();
    let mut demo = world.command("demo");
    demo.env("MCI_SETTLE", "soon").env("KUBECONFIG", "kubeconfig").env("HTTP_PROXY", world.sandbox.url());
    demo.env("TMPDIR", world.path(""));
    Run::from(demo.output().unwrap())
        .exits(0)
        .says(&["gets UTILIZATION, because backend service k8s-be-31742--legacy", "Step 4 of 4"])
        .prints(&[
            "$ mci create shop -i ingress.yaml",
            "$ mci migrate shop --from old --to new",
            ">> users   [....................]   0.0% new | old 200, new   0, failed 0",
            ">> preview [####################] 100.0% new | old   0, new 200, failed 0",
            ">> users   [#...................]   1.0% new",
            ">> users   [#...................]   5.0% new",
            ">> users   [#####...............]  25.0% new",
            ">> users   [####################] 100.0% new | old   0, new 200, failed 0",
            "NOT safe to delete: these backend services still point at it: k8s-be-31742--legacy",
            "Cluster old is not attached, and safe to delete",
            "No problems found.",
            ", and 0 failed.",
        ])
        .never_shows("\x1b");
    assert!(world.sandbox.requests().is_empty());
    assert_eq!(std::fs::read_dir(world.path("")).unwrap().count(), 2, "it leaves no files");
}

#[test]
fn the_demo_as_one_document_holds_what_was_measured() {
    let run = World::empty().run("demo -o json").exits(0);
    let document = run.json();
    assert_eq!(run.stderr, "");
    assert!(document["commands"].as_array().unwrap().iter().all(|command| command["status"] == 0));
    let traffic = &document["traffic"];
    let samples = traffic["samples"].as_array().unwrap();
    let on_new = samples.iter().map(|sample| sample["shares"]["new"].as_f64().unwrap_or(0.0));
    assert_eq!(on_new.collect::<Vec<_>>(), [0.0, 0.01, 0.05, 0.25, 1.0]);
    assert_eq!(
        [&samples[1]["capacities"], &samples[4]["capacities"]],
        [&json!({"old": 1.0}), &json!({"new": 1.0})]
    );
    assert_eq!(traffic["preview"]["served"], json!({"new": 200}));
    let served = |cluster: &str| traffic["served"][cluster].as_u64().unwrap();
    assert_eq!(
        (&traffic["requests"], &traffic["failed"]),
        (&json!(served("old") + served("new")), &json!(0))
    );
}

#[test]
fn the_sandbox_serves_until_interrupted_and_prints_one_document() {
    let world = World::empty();
    let served = Served::start(&world, "");
    let controls = served.variable("SANDBOX");
    assert_eq!(
        fetch("GET", &format!("{controls}/clusters")),
        (200, r#"["eu","us-auto","us-blue","us-green"]"#.into())
    );
    assert_eq!(fetch("GET", served.variable("FRONT")), (502, "there is no forwarding rule\n".into()));
    let legacy = format!("{controls}/trace?scheme=https&host=legacy.example.com");
    assert_eq!(
        fetch("POST", &format!("{controls}/clusters/us-blue/resync")),
        (200, "us-blue is resynced\n".into())
    );
    assert_eq!(fetch("POST", &format!("{controls}/clusters/eu/resync")).0, 404);
    assert!(fetch("GET", &legacy).1.contains(r#""cluster":"us-blue""#));
    assert_eq!(fetch("POST", &format!("{controls}/dns/legacy.example.com/nowhere")).0, 404);
    assert_eq!(fetch("POST", &format!("{controls}/dns/legacy.example.com/192.0.2.1")).0, 200);
    assert!(fetch("GET", &legacy).1.contains("no forwarding rule listens on 192.0.2.1"));
    let run = served.interrupt().exits(0).says(&[". ./env.sh", "curl $FRONT"]).never_shows("Error");
    assert_eq!(run.stdout.trim(), "");
}

#[test]
fn the_sandboxs_variables_survive_a_shell() {
    let world = World::empty();
    let mut child = world.spawn(r#"sandbox --dir "it's \$HOME""#);
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let _served = Served { child: Some(child), document: Value::Null };
    let printed: Vec<String> = lines.take_while(|line| !line.starts_with("export FRONT=")).collect();
    assert!(std::fs::read_to_string(world.path("it's $HOME/env.sh")).unwrap().contains(&printed.join("\n")));
    let script = printed.join("\n") + "\ntest -f \"$KUBECONFIG\" && echo $MCI_SETTLE";
    let shell = Command::new("/bin/sh").env_clear().args(["-c", &script]).output().unwrap();
    Run::from(shell).exits(0).prints(&["500ms"]);
}

#[test]
fn the_sandbox_replaces_only_its_own_unchanged_files() {
    let world = World::empty();
    let read = |name: &str| std::fs::read_to_string(world.path(name)).unwrap();
    world.write("ingress.yaml", "mine");
    drop(Served::start(&world, "--dir ."));
    let second = Served::start(&world, "--dir .");
    second
        .run(&world, "plan app --from-cluster default/legacy --kubecontexts us-blue")
        .says(&["mci takeover"]);

    let (script, edited) = (read("env.sh"), read("kubeconfig") + "# mine\n");
    world.run("sandbox --dir .").exits(1).says(&["another sandbox is running", "--dir"]);
    drop(second);
    world.write("kubeconfig", &edited);
    world.run("sandbox --dir .").exits(1).says(&["kubeconfig is not as `mci sandbox` wrote it"]);
    assert_eq!([read("ingress.yaml"), read("kubeconfig"), read("env.sh")], ["mine".into(), edited, script]);
}

#[test]
fn a_sandbox_that_cannot_start_says_why() {
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("sandbox -o json --port {}", taken.local_addr().unwrap().port());
    assert_eq!(world.run(&line).exits(1).says(&["cannot listen", "--port"]).json()["ok"], false);
    assert!(!world.path("mci-sandbox").exists());
    world.run("sandbox --dir kubeconfig/below").exits(1).says(&["cannot be written", "--dir"]);
    world.run("sandbox --dir a:b").exits(2).says(&["colon"]);
}

#[test]
fn a_demo_that_is_cut_short_fails_and_does_not_blame_google() {
    assert_eq!(
        World::empty().run("demo -o json --timeout 1s").exits(1).stderr,
        "Error: timed out after 1s\n"
    );
}
