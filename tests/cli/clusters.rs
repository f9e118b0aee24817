//! Reaching clusters: kubeconfigs, credential plugins and `--gke-cluster`.

use std::time::{Duration, Instant};

use mci::sandbox::{Api, Cluster, Effect, Fault};
use serde_json::{Value, json};

use crate::files::savings;
use crate::world::{CREATE, PATIENCE, Run, World, http};

const GKE: &str =
    "create app -i ingress.yaml --gke-cluster europe-west1-b/eu --gke-cluster example-project/us-east1/us";

fn kubeconfig(world: &World, clusters: &[&str]) -> Value {
    serde_json::from_str(&world.sandbox.kubeconfig(clusters)).unwrap()
}

/// Every entry is called `default`, as some installers write them.
fn write_anonymous(world: &World, file: &str, cluster: &str) {
    let mut config = kubeconfig(world, &[cluster]);
    let token = format!("token-of-{cluster}");
    world.sandbox.accept_token(&token);
    config["clusters"][0]["name"] = "default".into();
    config["users"] = json!([{"name": "default", "user": {"token": token}}]);
    config["contexts"] = json!([{"name": "default", "context": {"cluster": "default", "user": "default"}}]);
    world.write(file, config.to_string());
}

fn write_with_user(world: &World, user: Value) {
    let mut config = kubeconfig(world, &world.clusters());
    config["users"][0]["user"] = user;
    world.write("kubeconfig", config.to_string());
}

#[test]
fn kubeconfigs_with_the_same_names_reach_two_clusters() {
    let world = World::new();
    write_anonymous(&world, "west.yaml", "eu");
    write_anonymous(&world, "east.yaml", "us");
    let both = "-k west.yaml -k east.yaml";
    world.converge(&format!("create app -i ingress.yaml {both}")).prints(&["(default@east,default@west)"]);
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    world.assert_empty_plan(CREATE);

    world.refused(&format!("drain app {both} --kubecontexts default")).says(&["default@west, default@east"]);
    world.ok("remove-clusters app -k east.yaml");
    assert_eq!(world.serving(&http("/")), ["eu"]);
    world.assert_empty_plan("create app -i ingress.yaml -k west.yaml");
}

#[test]
fn two_contexts_for_one_cluster_are_noticed() {
    let world = World::new();
    let mut config = kubeconfig(&world, &["eu", "us"]);
    let alias = json!({"name": "prod", "context": config["contexts"][0]["context"]});
    config["contexts"].as_array_mut().unwrap().push(alias);
    world.write("kubeconfig", config.to_string());
    world.refused(CREATE).says(&["the contexts eu and prod lead to one cluster"]);
    world.converge(&format!("{CREATE} --kubecontexts eu,us"));
    world.assert_empty_plan(&format!("{CREATE} --kubecontexts prod,us"));
}

#[test]
fn the_default_kubeconfig_is_used_only_for_named_contexts() {
    let world = World::new();
    world.write("one", world.sandbox.kubeconfig(&["eu"]));
    world.write("two", world.sandbox.kubeconfig(&["us"]));
    let files = std::env::join_paths(["one", "absent", "two"]).unwrap();
    let run = |line: &str| Run::from(world.command(line).env("KUBECONFIG", &files).output().unwrap());
    run("create app -i ingress.yaml").exits(2).says(&["unexpected missing argument kubeconfig"]);
    run("create app -i ingress.yaml --kubecontexts eu,uk")
        .exits(1)
        .says(&["cluster uk: ", "known ones are eu, us"]);
    run("create app -i ingress.yaml --kubecontexts eu,us").exits(0);
    std::fs::create_dir(world.path(".kube")).unwrap();
    world.write(".kube/config", world.sandbox.kubeconfig(&["eu", "us"]));
    world.assert_empty_plan("create app -i ingress.yaml --kubecontexts eu,us");
}

#[test]
fn every_saving_of_a_kubeconfig_gives_the_same_plan() {
    let world = World::new();
    let plan = "plan app -i ingress.yaml -k kubeconfig";
    let clean = world.ok(plan).stdout;
    let yaml = serde_yaml::to_string(&kubeconfig(&world, &["eu", "us"])).unwrap();
    for (index, bytes) in savings(&yaml).into_iter().enumerate() {
        world.write("kubeconfig", bytes);
        assert_eq!(world.ok(plan).stdout, clean, "saving {index}");
    }
}

#[test]
fn a_malformed_kubeconfig_is_never_quoted() {
    let world = World::new();
    let mut config = kubeconfig(&world, &["eu"]);
    config.as_object_mut().unwrap().remove("users");
    let start = serde_yaml::to_string(&config).unwrap() + "users:\n- name: sandbox\n  user:\n";
    for (user, cause) in [
        ("    token: \"hunter2", "not valid YAML"),
        ("\ttoken: hunter2", "tabs"),
        ("    token:\u{a0}hunter2", "has a no-break space"),
        ("    token: hunter2\n```", "has a Markdown fence"),
        ("    token: [hunter2]", "wrong type"),
        ("    token: *hunter2", "alias"),
        ("    token: hunter2\n    token: hunter2", "twice"),
        ("    token: \"hunter2\\nx\"", "line break"),
        ("    hunter2", "wrong type"),
        ("    tokenFile: hunter2", "tokenFile"),
        ("    client-certificate-data: hunter2!\n    client-key-data: hunter2!", "not base64"),
        ("    client-certificate: hunter2\n    client-key: hunter2", "client-certificate"),
        ("    token: hunter2", "refused the credentials"),
    ] {
        world.write("kubeconfig", format!("{start}{user}\n"));
        world.refused(&format!("{CREATE} -v 9 -o json")).says(&[cause]).never_shows("hunter2");
    }
}

#[test]
#[cfg(unix)]
fn a_plugin_runs_once_for_all_the_clusters_of_its_identity() {
    let world = World::new();
    world.sandbox.accept_token("from-plugin");
    let script = r#"echo run >> runs; echo "{\"status\": {\"token\": \"$TOKEN\"}}""#;
    let variables = json!([{"name": "TOKEN", "value": "from-plugin"}]);
    write_with_user(
        &world,
        json!({"exec": {"command": "/bin/sh", "args": ["-c", script], "env": variables}}),
    );
    world.ok(&format!("{CREATE} -v 9")).never_shows("from-plugin");
    assert_eq!(std::fs::read_to_string(world.path("runs")).unwrap(), "run\n");
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    world.assert_empty_plan(CREATE);

    write_with_user(
        &world,
        json!({"exec": {"command": "/bin/sh", "args": ["-c", "echo Log in first >&2; exit 3"]}}),
    );
    world.refused(CREATE).says(&["cluster eu: the credential plugin /bin/sh failed", "Log in first"]);
}

#[test]
fn a_missing_plugin_is_named_with_its_install_hint() {
    let world = World::new();
    write_with_user(
        &world,
        json!({"exec": {"command": "absent-auth-plugin", "installHint": "Ask the platform team."}}),
    );
    world
        .refused(CREATE)
        .says(&["the credential plugin absent-auth-plugin was not found", "Ask the platform team."]);
}

#[test]
fn the_old_gcp_provider_gets_googles_token_when_its_own_has_expired() {
    let world = World::new();
    let saved = json!({"access-token": "stale", "expiry": "2019-01-01T00:00:00Z"});
    write_with_user(&world, json!({"auth-provider": {"name": "gcp", "config": saved}}));
    world.converge(CREATE);
    assert!(world.sandbox.requests().iter().all(|request| request.status != 401));
}

#[test]
fn gke_clusters_need_no_kubeconfig() {
    let world = World::new();
    std::fs::remove_file(world.path("kubeconfig")).unwrap();
    world.refused(&format!("{GKE} --gke-cluster us-east1/typo")).says(&["clusters/typo", "clusters list"]);
    world.run("create app -i ingress.yaml --gke-cluster eu").exits(2).says(&["LOCATION/NAME"]);
    world.converge(GKE).prints(&["(gke_example-project_europe-west1-b_eu,gke_example-project_us-east1_us)"]);
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    world.assert_empty_plan(&format!("{GKE} --gke-cluster us-east1/us"));

    world.sandbox.delete_cluster("us").unwrap();
    world.ok("remove-clusters app --gke-cluster us-east1/us");
    world.assert_empty_plan("create app -i ingress.yaml --gke-cluster europe-west1-b/eu");
    world.ok("delete app --gke-cluster europe-west1-b/eu");
    world.assert_clean();
}

#[test]
fn a_gke_cluster_that_is_provisioning_is_awaited() {
    let world = World::new();
    world.sandbox.set_cluster_status("us", "PROVISIONING").unwrap();
    world.refused(&format!("{GKE} --timeout 2s")).says(&["timed out", "GKE cluster us"]);

    world.sandbox.clear_log();
    let (child, start) = (world.spawn(GKE), Instant::now());
    let is_look =
        |request: &mci::sandbox::Logged| request.api == Api::Container && request.path.ends_with("/us");
    while !world.sandbox.requests().iter().any(is_look) {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(world.writes(), [""; 0]);
    world.sandbox.set_cluster_status("us", "RUNNING").unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(0).says(&["still being provisioned"]);
    world.assert_empty_plan(GKE);
}

#[test]
fn unreachable_clusters_are_reported_with_context_server_and_file() {
    let mut world = World::new();
    world.add(Cluster::new("asia", &["asia-east1-a"]).context("silent"), "asia");
    world.sandbox.delete_cluster("us").unwrap();
    world.sandbox.inject(Fault::new(Effect::Hang).cluster("asia"));
    let report = |context, cluster| {
        format!(
            "cluster {context}: cannot reach {}/clusters/{cluster} (from kubeconfig)",
            world.sandbox.url()
        )
    };
    world.refused(CREATE).says(&["2 errors occurred", &report("us", "us"), &report("silent", "asia")]);
}
