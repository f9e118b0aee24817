//! Ingress files as people have them, `--from-cluster`, and Google's limits.

use mci::sandbox::{Cluster, KeyPair, Port, Service};
use serde_json::{Value, json};

use crate::world::{CREATE, HOST, World, http, ingress};

const PLAN: &str = "plan app -i ingress.yaml -k kubeconfig";
const FROM_CLUSTER: &str = "create app --from-cluster default/app -k kubeconfig";

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/testdata/manifests/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// With all that the samples name.
fn store() -> World {
    let world = World::new();
    world.apply(&json!({"kind": "Namespace", "metadata": {"name": "store"}}));
    world.deploy(&Service::new("web").namespace("store"));
    world.deploy(&Service::new("api").namespace("store").port(Port::new(8080).name("http")));
    world.sandbox.reserve_address("shop-ip").unwrap();
    let pair = KeyPair::generate(&[HOST]).unwrap();
    for cluster in world.clusters() {
        world.sandbox.add_tls_secret(cluster, "store", "shop-tls", &pair).unwrap();
    }
    world
}

/// The text as editors and Windows save it.
pub fn savings(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        format!("# caf\u{e9}\n\n---\n{}", text.trim_end()).into(),
        format!("{}\n---\n", text.replace('\n', "  \n")).into(),
    ]
}

#[test]
fn every_form_and_saving_of_an_ingress_gives_the_same_plan() {
    let world = store();
    world.write("ingress.yaml", sample("v1.yaml"));
    let clean = world.ok(PLAN).prints(&["route shop.example.com/api/*"]).stdout;
    let forms =
        ["v1.json", "v1beta1.yaml", "anchors.yaml", "list.yaml"].map(|name| sample(name).into_bytes());
    for (index, bytes) in forms.into_iter().chain(savings(&sample("v1.yaml"))).enumerate() {
        world.write("ingress.yaml", &bytes);
        assert_eq!(world.ok(PLAN).stdout, clean, "file {index}");
        assert_eq!(
            world.run_with_input("plan app -i - -k kubeconfig", &bytes).exits(0).stdout,
            clean,
            "input {index}"
        );
    }
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_its_cause() {
    let world = store();
    let clean = sample("v1.yaml");
    for (bytes, cause) in [
        (clean.replace("  name: shop", "\tname: shop").into_bytes(), "ingress.yaml:4: not valid YAML: tab"),
        (
            clean.replace("\"false\"", "\u{201c}false\u{201d}").into(),
            "\"\u{201c}false\u{201d}\" is not a boolean",
        ),
        (clean.replace("  name: shop", "\u{a0}\u{a0}name: shop").into(), "line 4 has a no-break space"),
        ([b"# caf\xe9\n", clean.as_bytes()].concat(), "ingress.yaml: line 1 is not UTF-8"),
        (format!("```yaml\n{clean}```\n").into(), "line 1 has a Markdown fence"),
        (clean.replace("kind: Ingress", "kind: ' Ingress '").into(), "\" Ingress \" is not a known kind"),
        (Vec::new(), "ingress.yaml: there is no Ingress"),
    ] {
        world.write("ingress.yaml", bytes);
        world.refused(CREATE).says(&[cause]);
    }
    world
        .refused("create app -i missing.yaml -k absent")
        .says(&["missing.yaml cannot be read", "kubeconfig absent"]);
    world.refused("create app -i - -k kubeconfig").says(&["standard input: there is no Ingress"]);
    world.write("ingress.yaml", sample("faults.yaml"));
    world
        .refused(CREATE)
        .says(&["11 errors occurred:\n\n* ingress.yaml:6: ", "Hint: Did you mean defaultBackend?"]);
}

#[test]
fn ingress_name_picks_one_of_several_from_standard_input() {
    let world = store();
    let several = sample("several.yaml");
    let run = |line: &str| world.run_with_input(&format!("{line} -i - -k kubeconfig"), several.as_bytes());
    run("create app").exits(1).says(&["store/shop, staging/shop, default/broken", "--ingress-name"]);
    run("create app --ingress-name shop").exits(1).says(&["it has 2 Ingresses"]);
    run("create app --ingress-name shpo").exits(1).says(&["no Ingress is named \"shpo\""]);
    assert_eq!(world.writes(), [""; 0]);
    run("create app --ingress-name store/shop").exits(0);
    world.settle();
    assert_eq!(world.answerer(&http("/")), "web:80");
    run("plan app --ingress-name shop -n store --exit-code").exits(0);
    run("delete app --ingress-name store/shop").exits(0);
    world.assert_clean();
}

#[test]
fn a_backend_config_that_only_the_files_service_names_is_read_from_the_clusters() {
    let world = World::new();
    let iap = json!({"enabled": true, "oauthclientCredentials": {"secretName": "oauth"}});
    world.apply(&json!({"kind": "BackendConfig", "metadata": {"name": "staff"}, "spec": {"iap": iap}}));
    let client = json!({"client_id": "id", "client_secret": "secret"});
    world.apply(&json!({"kind": "Secret", "metadata": {"name": "oauth"}, "stringData": client}));
    let annotations = json!({"cloud.google.com/backend-config": r#"{"default": "staff"}"#});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "annotations": annotations}});
    world.write("ingress.yaml", format!("{}\n---\n{service}", ingress("web", &[])));
    world.converge(CREATE);
    assert!(world.sandbox.trace_all(&http("/")).unwrap().landings().all(|landing| landing.iap));
}

fn of_gke(mut object: Value, cluster: &str) -> Value {
    object["metadata"]["annotations"] = json!({"kubernetes.io/ingress.class": "gce", "ingress.kubernetes.io/url-map": format!("k8s2-um-{cluster}")});
    object
}

#[test]
fn from_cluster_needs_the_clusters_to_agree_and_leaves_their_ingress_alone() {
    let world = World::new();
    world.deploy(&Service::new("api"));
    world.refused(FROM_CLUSTER).says(&["no cluster has the Ingress default/app"]);
    let routed = ingress("web", &[("/api", "api")]);
    world.sandbox.apply("eu", of_gke(routed.clone(), "eu")).unwrap();
    world.ok(&format!("{FROM_CLUSTER} --dry-run")).says(&["cluster us: it has no Ingress default/app"]);
    world.sandbox.apply("us", of_gke(ingress("api", &[]), "us")).unwrap();
    world
        .refused(FROM_CLUSTER)
        .says(&["cluster us: ", "differs from that of eu in: the default backend, the rules"]);

    let theirs = world.sandbox.apply("us", of_gke(routed, "us")).unwrap();
    world.converge(FROM_CLUSTER).says(&["is left as it is"]);
    assert_eq!(world.answerer(&http("/api/x")), "api:80");
    world.ok("delete app -k kubeconfig");
    assert_eq!(world.sandbox.objects("us", "Ingress").unwrap(), [theirs]);
}

#[test]
fn from_cluster_takes_rules_in_another_order_for_the_same() {
    let world = World::new();
    world.deploy(&Service::new("api"));
    world.sandbox.apply("eu", ingress("web", &[("/a", "api"), ("/b", "web")])).unwrap();
    world.sandbox.apply("us", ingress("web", &[("/b", "web"), ("/a/", "api")])).unwrap();
    world.converge(FROM_CLUSTER);
    assert_eq!(world.answerer(&http("/a")), "api:80");
}

#[test]
fn from_cluster_reads_our_own_copies_back_unchanged() {
    let mut world = store();
    world.write("ingress.yaml", sample("v1.yaml"));
    world.converge(CREATE);
    world.assert_empty_plan("create app --from-cluster store/shop -k kubeconfig");

    world = World::new();
    world.converge(CREATE);
    world.add(Cluster::new("asia", &["asia-east1-a"]), "asia");
    world.sandbox.deploy("asia", &Service::new("web")).unwrap();
    world.converge(&format!("{FROM_CLUSTER} --force"));
    assert_eq!(world.serving(&http("/")), ["asia", "eu", "us"]);
    world.assert_empty_plan(CREATE);
}

#[test]
fn more_than_50_groups_are_refused() {
    let mut world = World::empty();
    let zones: Vec<String> = (1..=50).map(|region| format!("us-east{region}-a")).collect();
    world.add(
        Cluster::new("wide", &zones.iter().map(String::as_str).collect::<Vec<_>>()).nodes_per_zone(1),
        "wide",
    );
    world.add(Cluster::new("eu", &["europe-west1-b"]), "eu");
    world.deploy(&Service::new("web"));
    world.write_ingress(&ingress("web", &[]));
    world.refused(CREATE).says(&["51 groups", "Google allows 50"]);
    world.ok(&format!("{PLAN} --kubecontexts wide"));
}

fn with_secrets(world: &World, names: &[String]) {
    let mut file = ingress("web", &[]);
    file["spec"]["tls"] = names.iter().map(|name| json!({"secretName": name})).collect();
    world.write_ingress(&file);
}

#[test]
fn more_than_15_certificates_are_refused() {
    let world = World::new();
    let names: Vec<String> = (0..16).map(|index| format!("tls{index}")).collect();
    names.iter().for_each(|name| drop(world.add_tls_secret(name, &format!("{name}.example.com"))));
    with_secrets(&world, &names);
    world.refused(CREATE).says(&["16 certificates", "Google allows 15"]);
    with_secrets(&world, &names[..15]);
    world.converge(CREATE);
}

#[test]
fn a_url_map_that_is_too_large_is_refused() {
    let world = World::new();
    let with_hosts = |count: usize| {
        let mut file = ingress("web", &[("/a", "web")]);
        let paths = file["spec"]["rules"][0]["http"].take();
        file["spec"]["rules"] =
            (0..count).map(|n| json!({"host": format!("h{n}.example.com"), "http": paths})).collect();
        world.write_ingress(&file);
    };
    with_hosts(400);
    world.refused(CREATE).says(&["the URL map would be about", "Google allows 64 KB"]);
    with_hosts(100);
    world.converge(CREATE);
}

#[test]
fn keys_that_google_would_refuse_are_named_together_and_never_shown() {
    let world = World::new();
    let [good, other] = [(); 2].map(|()| KeyPair::generate(&[HOST]).unwrap());
    let with_key = |algorithm| {
        let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
        let certificate =
            rcgen::CertificateParams::new([HOST.to_owned()]).unwrap().self_signed(&key).unwrap();
        KeyPair { certificate: certificate.pem(), key: key.serialize_pem() }
    };
    let secrets = [
        ("p384", with_key(&rcgen::PKCS_ECDSA_P384_SHA384), "its key is ECDSA, but not on the curve P-256"),
        ("ed25519", with_key(&rcgen::PKCS_ED25519), "its key is neither RSA nor ECDSA"),
        ("mismatched", KeyPair { key: other.key.clone(), ..good.clone() }, "tls.key is not the key"),
        (
            "swapped",
            KeyPair { certificate: good.key.clone(), key: good.certificate.clone() },
            "tls.crt holds a private key",
        ),
        ("cut", KeyPair { key: other.key[..120].into(), ..other.clone() }, "tls.key is not a usable"),
    ];
    for (cluster, (name, pair, _)) in
        world.clusters().into_iter().flat_map(|at| secrets.iter().map(move |it| (at, it)))
    {
        world.sandbox.add_tls_secret(cluster, "default", name, pair).unwrap();
    }
    with_secrets(&world, &secrets.each_ref().map(|(name, ..)| name.to_string()));
    for flags in ["-v 9", "-o json"] {
        let mut run = world.refused(&format!("{CREATE} {flags}"));
        for (name, pair, cause) in &secrets {
            run = run.says(&[&format!("the Secret default/{name}: {cause}")]);
            for pem in [&pair.key, &pair.certificate] {
                run = run.never_shows(pem.lines().nth(1).unwrap());
            }
        }
    }
}

#[test]
fn a_malformed_secret_is_never_quoted() {
    let world = World::new();
    with_secrets(&world, &["tls".into()]);
    for data in [
        json!({"tls.crt": "hunter2 is no base64", "tls.key": "aHVudGVyMg=="}),
        json!({"tls.crt": "aHVudGVyMg==", "tls.key": "aHVudGVyMg=="}),
        json!({"tls.crt": "/2h1bnRlcjI=", "hunter2": "aHVudGVyMg=="}),
        json!({"tls.crt": ["hunter2"]}),
        json!("hunter2"),
    ] {
        world.apply(&json!({"kind": "Secret", "metadata": {"name": "tls"}, "data": data}));
        world
            .refused(&format!("{CREATE} -v 9"))
            .says(&["default", "tls"])
            .never_shows("hunter2")
            .never_shows("aHVudGVy");
    }
    for secret in ["key: \"hunter2", "key: hunter2: x", "key: *hunter2", "key: @hunter2", "key: !hunter2!x y"]
    {
        let file = format!("{}\n---\nkind: Secret\nstringData:\n  {secret}\n", ingress("web", &[]));
        world.write("ingress.yaml", file);
        world.refused(CREATE).says(&["not valid YAML"]).never_shows("hunter2");
    }
}
