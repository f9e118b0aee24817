//! `snapshot`, and the sandbox that starts from one.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use mci::sandbox::{Cluster, Effect, Fault, GkeIngress, KeyPair, Service};
use serde_json::{Value, json};

use crate::backend_configs::backend_config;
use crate::demo::{Served, fetch};
use crate::world::{CREATE, HOST, World, ingress};

const SNAPSHOT: &str = "snapshot prod.json -k kubeconfig";
const IAP_SECRET: &str = "an-iap-client-secret";
const INLINE_SECRET: &str = "an-inline-client-secret";
const POD_SECRET: &str = "a-database-password";
const DNS_NAME: &str = "classic.endpoints.example-project.cloud.goog";
const EU: &str = "gke_example-project_europe-west1_eu";

/// A GKE Ingress, a classic balancer with IAP and a DNS name, and a managed one that is paused in a migration.
struct Project {
    world: World,
    key: String,
    preview_token: String,
}

fn named(name: &str, host: &str, service: &str) -> Value {
    let mut file = ingress(service, &[("/api", service)]);
    file["metadata"]["name"] = name.into();
    file["spec"]["rules"][0]["host"] = host.into();
    file
}

fn project() -> Project {
    let mut world = World::empty();
    world.add(Cluster::new("first", &["europe-west1-b"]).context(EU), "first");
    world.add(Cluster::new("us", &["us-east1-b", "us-east1-c"]), "us");
    world.add(Cluster::new("auto", &["us-east1-b"]).autopilot(), "auto");
    let with_config = |name: &str| {
        Service::new(name)
            .probe("/ready")
            .annotation("cloud.google.com/backend-config", &json!({"default": name}).to_string())
    };
    let iap = |credentials| json!({"iap": {"enabled": true, "oauthclientCredentials": credentials}});
    world.deploy(&with_config("admin"));
    world.apply(&backend_config("admin", iap(json!({"secretName": "oauth"}))));
    world.deploy(&with_config("spare"));
    world.apply(&backend_config("spare", iap(json!({"clientID": "client", "clientSecret": INLINE_SECRET}))));
    world.deploy(&Service::new("web"));
    world.deploy(
        &Service::new("legacy").kind("ClusterIP").annotation("cloud.google.com/neg", r#"{"ingress":true}"#),
    );
    world.apply(&json!({
        "kind": "Secret", "stringData": {"client_id": "client", "client_secret": format!("{IAP_SECRET}\n"), "other": POD_SECRET},
        "metadata": {"name": "oauth", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": IAP_SECRET}},
    }));
    let key = world.add_tls_secret("tls", HOST).key;
    world.add_tls_secret("next", HOST);
    world.add_tls_secret("legacy", "legacy.example.com");
    let pair = KeyPair::generate(&[HOST]).unwrap();
    world.apply(&json!({"kind": "Secret", "metadata": {"name": "combined"}, "stringData": {"tls.crt": pair.certificate + &key}}));
    for pod in world.sandbox.objects("us", "Pod").unwrap() {
        let mut container = pod["spec"]["containers"][0].clone();
        json_patch::merge(
            &mut container,
            &json!({"env": [{"name": "PASSWORD", "value": POD_SECRET}], "args": [POD_SECRET]}),
        );
        let patch =
            json!({"metadata": {"annotations": {"note": POD_SECRET}}, "spec": {"containers": [container]}});
        let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        world.sandbox.patch_object("us", "Pod", namespace, name, &patch).unwrap();
    }
    for vm in world.sandbox.list("instances") {
        let metadata = json!({"items": [{"key": "kube-env", "value": POD_SECRET}]});
        world.sandbox.edit(vm["selfLink"].as_str().unwrap(), |vm| vm["metadata"] = metadata).unwrap();
    }
    let legacy = GkeIngress::new("legacy", "legacy").path("legacy.example.com", "/", "legacy");
    world.sandbox.add_gke_ingress("us", &legacy.tls("legacy", "legacy.example.com")).unwrap();

    for (file, secret) in [("classic.yaml", "tls"), ("rotated.yaml", "next")] {
        let mut classic = named("classic", HOST, "admin");
        classic["spec"]["tls"] = json!([{"secretName": secret}]);
        world.write(file, classic.to_string());
    }
    world.write("managed.yaml", named("managed", "managed.example.com", "web").to_string());
    world.write("spare.yaml", named("spare", "spare.example.com", "spare").to_string());
    world.ok(&format!(
        "create classic -i classic.yaml -k kubeconfig --kubecontexts {EU},us --endpoints-dns {DNS_NAME}"
    ));
    world.ok(
        "create managed -i managed.yaml -k kubeconfig --kubecontexts us --scheme managed --backends negs",
    );
    world.ok("migrate managed --from us --to auto -k kubeconfig --preview --shares 5 --hold 0");
    let map = world.sandbox.get("urlMaps/mci1-um--managed").unwrap().to_string();
    let preview_token = map.split(r#""exactMatch":""#).nth(1).unwrap().split('"').next().unwrap().into();
    Project { world, key, preview_token }
}

#[test]
fn a_copy_plans_the_same_and_its_file_has_no_secret() {
    let Project { world, key, preview_token } = project();
    world.sandbox.clear_log();
    world.ok(SNAPSHOT).prints(&["mci sandbox --from prod.json"]);
    assert_eq!(world.writes(), [""; 0]);
    let text = fs::read_to_string(world.path("prod.json")).unwrap();
    let token = world.sandbox.settings().token;
    for secret in [IAP_SECRET, INLINE_SECRET, POD_SECRET, &preview_token, &token, key.lines().nth(1).unwrap()]
    {
        assert!(!text.contains(secret) && !text.contains(&BASE64_STANDARD.encode(secret)), "{secret}");
    }
    assert!(!text.contains("PRIVATE KEY") && text.contains("BEGIN CERTIFICATE"));

    let copy = Served::start(&world, "--from prod.json");
    let classic = format!("plan classic --kubecontexts {EU},us -i");
    for line in [
        format!("{classic} classic.yaml"),
        format!("{classic} rotated.yaml"),
        format!("{classic} classic.yaml --backends negs"),
        "plan classic --kubecontexts us -i classic.yaml".into(),
        "plan managed --kubecontexts us,auto -i managed.yaml".into(),
        "plan spare --kubecontexts us,auto -i spare.yaml".into(),
        "takeover legacy --from-cluster default/legacy --kubecontexts us --dry-run".into(),
        "delete classic --kubecontexts us --dry-run".into(),
        "get-status classic --kubecontexts us".into(),
        "doctor managed --kubecontexts us,auto".into(),
        "list".into(),
    ] {
        let real = world.command(&line).env("KUBECONFIG", "kubeconfig").output().unwrap();
        let (real, copied) = (crate::world::Run::from(real).exits(0), copy.run(&world, &line).exits(0));
        assert_eq!(copied.stdout, real.stdout, "{line}");
    }
    copy.run(&world, &format!("{classic} classic.yaml")).prints(&["No changes."]);
    copy.run(&world, "plan classic -i classic.yaml --gke-cluster europe-west1/eu --kubecontexts us").exits(0);
    copy.interrupt()
        .says(&["No request would have failed"])
        .never_shows("already changed")
        .never_shows("not served");
}

#[test]
fn a_node_that_has_outlived_its_vm_does_not_make_its_cluster_routes_based() {
    let world = World::new();
    world.ok(SNAPSHOT);
    let mut file: Value = serde_json::from_slice(&fs::read(world.path("prod.json")).unwrap()).unwrap();
    file["resources"].as_object_mut().unwrap().retain(|path, _| !path.contains("/instances/gke-us-"));
    world.write("prod.json", file.to_string());
    let copy = Served::start(&world, "--from prod.json");
    copy.run(&world, "create app -i ingress.yaml --kubecontexts us --backends negs --wait").exits(0);
}

#[test]
fn autopilot_clusters_serve_in_the_copy_from_a_shared_vpc_and_from_the_projects_own_network() {
    let mut world = World::empty();
    world.add(Cluster::new("eu", &["europe-west1-b"]).autopilot().shared_vpc("host-project", "shared"), "eu");
    world.add(Cluster::new("us", &["us-east1-b"]).autopilot(), "us");
    world.deploy(&Service::new("web").kind("ClusterIP"));
    for name in ["eu", "us"] {
        world.write("file.yaml", named(name, &format!("{name}.example.com"), "web").to_string());
        world.ok(&format!("create {name} -i file.yaml -k kubeconfig --kubecontexts {name}"));
    }
    world.ok(SNAPSHOT);
    let copy = Served::start(&world, "--from prod.json --exit-code");
    copy.interrupt().exits(0).says(&["No request would have failed"]).never_shows("not served");
}

#[test]
fn a_host_that_loses_its_route_gets_no_all_clear() {
    for (scheme, default, status, said) in [
        ("managed", None, 1, ["Requests would have failed", "no route serves it any more"]),
        ("classic", None, 1, ["Requests would have failed", "no route serves it any more"]),
        (
            "classic",
            Some("web"),
            0,
            ["No request would have failed", "from default/api:80 to default/web:80"],
        ),
    ] {
        let world = World::new();
        world.deploy(&Service::new("api"));
        let mut file = ingress("web", &[("/api", "api")]);
        if default.is_none() {
            file["spec"].as_object_mut().unwrap().remove("defaultBackend");
        }
        world.write_ingress(&file);
        let create = format!("create app -i ingress.yaml --kubecontexts eu,us --scheme {scheme} --force");
        world.ok(&format!("{create} -k kubeconfig"));
        file["spec"]["rules"][0]["host"] = "shpo.example.com".into();
        let report = rehearse(&world, &create, || world.write_ingress(&file));
        report.exits(status).says(&said).says(&["http://shop.example.com/api at"]);
    }
}

/// The closing report of a copy in which `line` has run, after `change` has edited the files.
fn rehearse(world: &World, line: &str, change: impl FnOnce()) -> crate::world::Run {
    world.ok(SNAPSHOT);
    let copy = Served::start(world, "--from prod.json --exit-code");
    change();
    copy.run(world, line).exits(0);
    copy.interrupt()
}

#[test]
fn a_lost_path_gets_no_all_clear_though_its_service_keeps_another() {
    for (scheme, path, kind, lost) in [
        ("classic", "/pai", "Prefix", "/pay at"),
        ("managed", "/pai", "Prefix", "/pay at"),
        ("classic", "/pay", "Exact", "/pay/any at"),
        ("managed", "/pay", "Exact", "/pay/any at"),
    ] {
        let world = World::new();
        let mut file = ingress("web", &[("/cart", "web"), ("/pay", "web")]);
        file["spec"].as_object_mut().unwrap().remove("defaultBackend");
        world.write_ingress(&file);
        let create = format!("create app -i ingress.yaml --kubecontexts eu,us --scheme {scheme} --force");
        world.ok(&format!("{create} -k kubeconfig"));
        json_patch::merge(
            &mut file["spec"]["rules"][0]["http"]["paths"][1],
            &json!({"path": path, "pathType": kind}),
        );
        rehearse(&world, &create, || world.write_ingress(&file)).exits(1).says(&[lost]).never_shows("/cart");
    }
}

#[test]
fn a_certificate_for_another_name_gets_no_all_clear_though_the_ingress_names_no_host() {
    let world = World::new();
    world.add_tls_secret("tls", HOST);
    world.add_tls_secret("wrong", "blog.example.com");
    let write = |secret: &str| {
        let mut file = ingress("web", &[]);
        file["spec"]["tls"] = json!([{"secretName": secret}]);
        world.write_ingress(&file);
    };
    write("tls");
    world.ok(CREATE);
    let report =
        rehearse(&world, "create app -i ingress.yaml --kubecontexts eu,us --force", || write("wrong"));
    report.exits(1).says(&["TLS fails", "https://shop.example.com/ at"]);
}

#[test]
fn a_rule_with_conditions_is_followed_or_leaves_the_rehearsal_incomplete() {
    use crate::gateway::{DEPLOY, HTTP, MANAGED, gateway, route, to};
    for (matches, said) in [
        ("{headers: [{name: x-key, value: a-secret}]}", ["no route serves it", "with x-key at"]),
        ("{queryParams: [{name: page, value: two}]}", ["no route serves it", "?page=two at"]),
        (
            "{headers: [{name: x-key, type: RegularExpression, value: 'b+'}]}",
            ["incomplete", "regular expression"],
        ),
    ] {
        let world = World::for_gateway();
        let kept = to("web", "{path: {value: /cart}}");
        let files = |rules: &[&str]| [gateway(MANAGED, &[HTTP]), route("shop", rules)];
        world.serve_gateway(&files(&[&kept, &to("web", matches)]));
        let deploy = DEPLOY.replace("-k kubeconfig", "--kubecontexts eu,us");
        let report = rehearse(&world, &deploy, || world.write_gateway(&files(&[&kept])));
        report.exits(1).says(&said).never_shows("a-secret");
    }
}

#[test]
fn a_snapshot_of_a_sandbox_says_so_and_replaces_no_file() {
    let world = World::new();
    world.ok(SNAPSHOT);
    let saved = fs::read(world.path("prod.json")).unwrap();
    let copy = Served::start(&world, "--from prod.json");
    copy.run(&world, "snapshot prod.json --kubecontexts eu").exits(2).says(&["Open a new shell"]);
    assert_eq!(fs::read(world.path("prod.json")).unwrap(), saved);
    copy.run(&world, "snapshot other.json --kubecontexts eu").exits(0).says(&["not a real project"]);
}

#[test]
fn a_snapshot_that_lacks_a_namespace_says_so_and_its_rehearsal_is_incomplete() {
    let world = World::new();
    world.apply(&json!({
        "kind": "Service", "metadata": {"name": "other", "namespace": "other"}, "spec": {"ports": [{"port": 80}]},
    }));
    world.ok(crate::world::CREATE);
    let refusal = world.refused_with(&format!("{SNAPSHOT} -n default -n defualt"), "BAD_INPUT");
    assert!(refusal.contains("defualt") && !world.path("prod.json").exists());
    world.run("snapshot - -k kubeconfig").exits(2);
    world.ok(&format!("{SNAPSHOT} -n other")).says(&["app serves the namespace default, which is not saved"]);
    let copy = Served::start(&world, "--from prod.json --exit-code");
    copy.interrupt().exits(1).never_shows("No request would have failed");
}

#[test]
fn a_rehearsal_reaches_nothing_real_and_ends_with_what_would_have_failed() {
    let Project { world, .. } = project();
    world.ok(SNAPSHOT);
    let copy = Served::start(&world, "--from prod.json");
    world.sandbox.clear_log();
    for line in [
        "takeover legacy --from-cluster default/legacy --kubecontexts us",
        "migrate managed --from us --to auto --shares 100 --hold 0",
        &format!("create classic -i rotated.yaml --kubecontexts {EU},us --force"),
    ] {
        copy.run(&world, line).exits(0);
    }
    let trace = format!("{}/trace?host=managed.example.com", copy.variable("SANDBOX"));
    assert!(fetch("GET", &trace).1.contains(r#""cluster":"auto""#));
    copy.run(&world, "takeover legacy -k kubeconfig --abort").exits(1).says(&["set up for `mci sandbox`"]);
    copy.run(&world, "drain managed --kubecontexts auto --allow-outage").exits(0);
    copy.run(&world, "undrain managed --kubecontexts auto").exits(0);
    assert!(world.sandbox.requests().is_empty());

    let report =
        copy.interrupt().exits(0).says(&["Requests would have failed", "http://managed.example.com/api at"]);
    let starts = Vec::from_iter(report.stderr.lines().filter(|line| line.starts_with("After ")));
    assert!(matches!(starts[..], [only] if only.contains("backendServices/mci1-")), "{}", report.stderr);
    assert!(starts[0].contains(" (changing backends) ("), "{}", report.stderr);
    report.never_shows("legacy.example.com").never_shows("until the end");
}

#[test]
fn a_snapshot_is_whole_or_is_not_written() {
    let world = World::new();
    world.ok(CREATE);
    world
        .ok("snapshot prod.json -k kubeconfig --kubecontexts eu -n default")
        .says(&["app uses us, which the snapshot"]);
    let before = fs::read(world.path("prod.json")).unwrap();
    for fault in [
        Fault::new(Effect::Forbidden("list".into())).path("/secrets"),
        Fault::new(Effect::Forbidden("compute.urlMaps.list".into())).path("/urlMaps"),
        Fault::new(Effect::Unreachable("zones/us-east1-b".into())).path("/aggregated/instanceGroups"),
    ] {
        world.sandbox.inject(fault);
        world.refused(SNAPSHOT);
        world.sandbox.clear_faults();
        assert_eq!(fs::read(world.path("prod.json")).unwrap(), before);
    }
    world.run("snapshot ingress.yaml -k kubeconfig").exits(2).says(&["is not a snapshot"]);
    world.run("snapshot absent/prod.json -k kubeconfig").exits(1).says(&["cannot be written"]);
    world.ok(SNAPSHOT).never_shows("Warning");
}

#[test]
fn a_file_that_is_not_a_usable_snapshot_is_refused_by_its_cause() {
    let world = World::new();
    world.ok(SNAPSHOT);
    let good = fs::read_to_string(world.path("prod.json")).unwrap();
    for (text, cause) in [
        ("", "empty or cut short"),
        (&good[..good.len() / 2], "empty or cut short"),
        ("kind: Ingress", "not a snapshot"),
        (r#"{"mciSnapshot": 1,}"#, "not valid JSON"),
        (r#"{"mciSnapshot": "1"}"#, "no whole number in mciSnapshot"),
        (r#"{"mciSnapshot": 2}"#, "has format 2"),
        (r#"{"mciSnapshot": 1, "project": ["a-secret"]}"#, "damaged"),
        (&good.replace("/firewalls/", "/unknown/"), "is not a resource"),
        (&good.replace(r#""kind": "Pod""#, r#""kind": "Job""#), "unknown kind"),
    ] {
        world.write("bad.json", text);
        world.run("sandbox --from bad.json").exits(1).says(&[cause]).never_shows("a-secret");
    }
    world.write("windows.json", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    assert_eq!(Served::start(&world, "--from windows.json").document["clusters"], json!(["eu", "us"]));
}

#[test]
fn a_copy_has_a_gateways_policies_and_its_certificate_map() {
    use crate::gateway::{DEPLOY, MANAGED, TO_WEB, gateway, policy, route, route_on};
    let world = World::for_gateway();
    world.sandbox.add_certificate_map("map", &[HOST]);
    world.apply(&json!({"kind": "Secret", "metadata": {"name": "oauth"}, "stringData": {"key": IAP_SECRET}}));
    world.apply(&policy(
        "GCPBackendPolicy",
        "web",
        "iap: {enabled: true, clientID: id, oauth2ClientSecret: {name: oauth}}",
    ));
    world.apply(&policy("HealthCheckPolicy", "api", "checkIntervalSec: 9"));
    let mut own = gateway(MANAGED, &["{name: https, port: 443, protocol: HTTPS}"]);
    own["metadata"]["annotations"] = json!({"networking.gke.io/certmap": "map"});
    let mut objects = vec![own, route_on("", &[HOST], "shop", &[TO_WEB])];
    world.serve_gateway(&objects);
    world.ok(SNAPSHOT);
    assert!(!fs::read_to_string(world.path("prod.json")).unwrap().contains(IAP_SECRET));

    let copy = Served::start(&world, "--from prod.json");
    let plan = DEPLOY.replace("create", "plan").replace("-k kubeconfig", "--kubecontexts eu,us");
    copy.run(&world, &plan).exits(0).prints(&["No changes."]);
    objects.push(route("api", &[&crate::gateway::to("api", "")]));
    world.write_gateway(&objects);
    copy.run(&world, &plan).exits(0).prints(&["checkIntervalSec: 9"]);
    copy.run(&world, "drain app --kubecontexts eu").exits(0);
    copy.interrupt().says(&["No request would have failed"]).never_shows("TLS fails");
}
