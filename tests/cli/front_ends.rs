//! FrontendConfig, ManagedCertificate and IPv6, and every feature at once.

use mci::sandbox::{Answer, Request};
use serde_json::{Value, json};

use crate::backend_configs::{CLIENT_SECRET, backend_config, configured};
use crate::world::{CREATE, HOST, UPDATE, World, http, https, ingress};

fn settings_object(kind: &str, version: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("networking.gke.io/{version}"), "kind": kind, "metadata": {"name": "app", "namespace": "default"}, "spec": spec})
}

fn frontend_config(spec: Value) -> Value {
    settings_object("FrontendConfig", "v1beta1", spec)
}

fn managed_certificate(domains: &[&str]) -> Value {
    settings_object("ManagedCertificate", "v1", json!({"domains": domains}))
}

fn annotated(annotations: &[&str]) -> Value {
    let mut file = ingress("web", &[]);
    file["metadata"]["annotations"] =
        annotations.iter().map(|key| (format!("networking.gke.io/{key}"), "app")).collect();
    file
}

fn activate_certificates(world: &World) {
    for name in world.created("sslCertificates") {
        if world.sandbox.get(&format!("sslCertificates/{name}")).unwrap()["type"] == "MANAGED" {
            world.sandbox.set_certificate_status(&name, "ACTIVE", "ACTIVE").unwrap();
        }
    }
    world.settle();
}

#[test]
fn a_redirect_and_an_ssl_policy_come_and_go_with_no_failed_request() {
    let world = World::new();
    world.converge(CREATE);
    world.sandbox.watch([http("/")]);
    world.add_tls_secret("tls", HOST);
    world.apply(&frontend_config(
        json!({"sslPolicy": "modern", "redirectToHttps": {"enabled": true, "responseCodeName": "FOUND"}}),
    ));
    let mut file = annotated(&["v1beta1.FrontendConfig"]);
    world.write_ingress(&file);
    world.refused(UPDATE).says(&["redirects to HTTPS, but the Ingress has no certificate"]);
    file["spec"]["tls"] = json!([{"secretName": "tls"}]);
    world.write_ingress(&file);
    world.refused(UPDATE).says(&["the SSL policy modern of the FrontendConfig default/app does not exist"]);

    let policy = world.sandbox.seed("sslPolicies", json!({"name": "modern"})).unwrap()["selfLink"].clone();
    world.converge(UPDATE);
    assert_eq!(
        world.sandbox.trace(&http("/x"), 0),
        Ok(Answer::Redirect { status: 302, location: format!("https://{HOST}/x") })
    );
    assert_eq!(world.only("targetHttpsProxies")["sslPolicy"], policy);

    world.write_ingress(&ingress("web", &[]));
    world.refused(UPDATE).says(&["port 443 closes", "--allow-outage"]);
    world.write_ingress(&file);
    world.apply(&frontend_config(json!({"sslPolicy": ""})));
    world.converge(UPDATE);
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
    assert_eq!(
        (world.created("urlMaps").len(), &world.only("targetHttpsProxies")["sslPolicy"]),
        (1, &Value::Null)
    );
    world.assert_no_failed_request();
}

#[test]
fn a_redirect_to_a_certificate_that_is_not_active_is_an_outage() {
    let world = World::new();
    world.converge(CREATE);
    world.apply(&managed_certificate(&[HOST]));
    world.apply(&frontend_config(json!({"redirectToHttps": {"enabled": true}})));
    world.write_ingress(&annotated(&["managed-certificates", "v1beta1.FrontendConfig"]));
    world.refused(UPDATE).says(&["before the certificate is active", "--allow-outage"]);
}

#[test]
fn a_managed_certificate_stays_until_its_replacement_is_active() {
    for dots_managed_domains in [false, true] {
        let world = World::new();
        world.sandbox.configure(|settings| settings.dots_managed_domains = dots_managed_domains);
        world.write_ingress(&annotated(&["managed-certificates"]));
        world
            .refused(CREATE)
            .says(&["the ManagedCertificate default/app is neither in the file nor in any cluster"]);
        world.apply(&managed_certificate(&[HOST]));
        world.converge(CREATE).says(&["cannot be served while it is PROVISIONING"]);
        let old = world.created("sslCertificates");
        assert_eq!(old.len(), 1, "one certificate for all clusters");
        activate_certificates(&world);
        world.sandbox.watch([https("/")]);

        world.apply(&managed_certificate(&[HOST, "www.example.com"]));
        world.converge(UPDATE).says(&[&format!("{} stays attached until", old[0])]);
        let status = world.ok("get-status app -o json").json();
        assert_eq!(
            status["certificates"][1]["domains"],
            json!({HOST: "PROVISIONING", "www.example.com": "PROVISIONING"})
        );
        activate_certificates(&world);
        world.converge(UPDATE);
        assert_ne!(world.only("sslCertificates")["name"], old[0]);
        assert_eq!(world.serving(&Request::https("www.example.com", "/")), ["eu", "us"]);
        world.assert_no_failed_request();
    }
}

#[test]
fn an_ipv6_address_is_added_kept_and_removed() {
    let world = World::new();
    world.converge(CREATE);
    world.sandbox.reserve_address("four").unwrap();
    world.sandbox.seed("addresses", json!({"name": "six", "ipVersion": "IPV6"})).unwrap();
    world.refused(&format!("{CREATE} --static-ipv6 four")).says(&["not a second, IPv6 address"]);
    world.refused(&format!("{CREATE} --static-ipv6 none")).says(&["create none --global --ip-version IPV6"]);
    world.converge(&format!("{CREATE} --static-ipv6 six"));
    assert_eq!(world.serving(&http("/").at("six")), ["eu", "us"]);
    world.assert_empty_plan(CREATE);
    world.converge(&format!("{UPDATE} --static-ipv6="));
    assert_eq!(world.created("forwardingRules"), ["mci1-fw--app"]);
}

#[test]
fn with_every_feature_on_a_second_plan_is_empty_and_no_secret_is_shown() {
    let world = World::new();
    world.deploy(&configured("web").kind("ClusterIP"));
    world.deploy(&configured("static"));
    let mut protected = world.protection(CLIENT_SECRET);
    protected["logging"] = json!({"enable": true});
    world.apply(&backend_config("web", protected));
    world.apply(&backend_config("static", json!({"cdn": {"enabled": true, "negativeCaching": true}, "customResponseHeaders": {"headers": ["A:b"]}})));
    world.apply(&managed_certificate(&["www.example.com"]));
    world.apply(&frontend_config(json!({"sslPolicy": "modern", "redirectToHttps": {"enabled": true}})));
    world.sandbox.seed("sslPolicies", json!({"name": "modern"})).unwrap();
    world.sandbox.seed("addresses", json!({"name": "six", "ipVersion": "IPV6"})).unwrap();
    let pair = world.add_tls_secret("tls", HOST);
    let mut file = annotated(&["managed-certificates", "v1beta1.FrontendConfig"]);
    file["spec"] = ingress("web", &[("/static", "static")])["spec"].clone();
    file["spec"]["tls"] = json!([{"secretName": "tls"}]);
    world.write_ingress(&file);

    let flags = "app -i ingress.yaml -k kubeconfig --static-ipv6 six --endpoints-dns app.endpoints.example-project.cloud.goog";
    let secrets = [CLIENT_SECRET, pair.key.lines().nth(2).unwrap(), &world.sandbox.settings().token];
    let hides_secrets = |line: String| {
        let run = world.ok(&format!("{line} -v 255"));
        assert!(run.stderr.contains("/compute/v1/"), "requests are logged: {}", run.stderr);
        secrets.iter().fold(run, |run, secret| run.never_shows(secret));
    };
    for command in ["plan", "plan -o json", "create -o yaml", "create"] {
        hides_secrets(format!("{command} {flags}"));
    }
    activate_certificates(&world);
    world.assert_empty_plan(&format!("create {flags}"));
    assert_eq!(world.serving(&https("/static/x").at("six")), ["eu", "us"]);
    for command in ["get-status app -o json", "doctor app -k kubeconfig", "delete app -k kubeconfig"] {
        hides_secrets(command.into());
    }
    world.assert_clean();
}
