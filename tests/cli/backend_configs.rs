//! BackendConfig: plain settings, IAP and Cloud Armor.

use mci::sandbox::{Denial, Landing, Port, Service};
use serde_json::{Value, json};

use crate::world::{CREATE, UPDATE, World, http, ingress};

pub const CLIENT_SECRET: &str = "the-client-secret";

pub fn configured(name: &str) -> Service {
    Service::new(name).annotation("cloud.google.com/backend-config", &json!({"default": name}).to_string())
}

pub fn backend_config(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "cloud.google.com/v1", "kind": "BackendConfig", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn landings_in_admin(world: &World) -> Vec<Landing> {
    let landings = world.sandbox.observations().into_iter().flat_map(|seen| seen.landings);
    landings.filter(|at| at.service == "admin").collect()
}

impl World {
    /// The settings that turn on IAP with a client from a Secret, and Cloud Armor.
    pub fn protection(&self, secret: &str) -> Value {
        use base64::prelude::*;
        let data = json!({"client_id": BASE64_STANDARD.encode("client\n"), "client_secret": BASE64_STANDARD.encode(secret)});
        self.apply(
            &json!({"kind": "Secret", "metadata": {"name": "oauth", "namespace": "default"}, "data": data}),
        );
        self.sandbox.seed("securityPolicies", json!({"name": "armor"})).unwrap();
        json!({"iap": {"enabled": true, "oauthclientCredentials": {"secretName": "oauth"}}, "securityPolicy": {"name": "armor"}})
    }
}

#[test]
fn settings_are_applied_and_a_section_left_out_stays_as_it_is() {
    let world = World::new();
    world.deploy(
        &configured("web")
            .port(Port::new(80).name("web").node_port(30080))
            .port(Port::new(81).name("health").node_port(30081)),
    );
    world.apply(&backend_config(
        "web",
        json!({
            "timeoutSec": 120,
            "connectionDraining": {"drainingTimeoutSec": 45},
            "sessionAffinity": {"affinityType": "GENERATED_COOKIE", "affinityCookieTtlSec": 60},
            "customRequestHeaders": {"headers": ["X-Region:{client_region}"]},
            "logging": {"enable": true, "sampleRate": 0.1},
            "cdn": {"enabled": true, "defaultTtl": 60, "clientTtl": 60, "cachePolicy": {"includeHost": true}},
            "healthCheck": {"checkIntervalSec": 3, "requestPath": "/ready", "port": 30081},
        }),
    ));
    world.converge(CREATE);
    let (service, check) = (world.only("backendServices"), world.only("healthChecks"));
    assert_eq!(
        json!([
            service["timeoutSec"],
            service["connectionDraining"],
            service["sessionAffinity"],
            service["customRequestHeaders"],
            service["cdnPolicy"]["defaultTtl"]
        ]),
        json!([120, {"drainingTimeoutSec": 45}, "GENERATED_COOKIE", ["X-Region:{client_region}"], 60])
    );
    assert_eq!(
        json!([
            check["timeoutSec"],
            check["httpHealthCheck"]["port"],
            check["httpHealthCheck"]["requestPath"]
        ]),
        json!([3, 30081, "/ready"])
    );
    assert_eq!(world.only("firewalls")["allowed"][0]["ports"], json!(["30080", "30081"]));

    world.sandbox.watch([http("/")]);
    let spec = json!({"cdn": {"enabled": true, "cacheMode": "USE_ORIGIN_HEADERS"}, "customRequestHeaders": {"headers": []}, "healthCheck": {"type": "HTTPS"}});
    world.apply(&backend_config("web", spec));
    world.converge(UPDATE);
    let (service, check) = (world.only("backendServices"), world.only("healthChecks"));
    assert_eq!(
        json!([service["timeoutSec"], service["customRequestHeaders"], service["cdnPolicy"]["defaultTtl"]]),
        json!([120, null, null])
    );
    assert_eq!(
        json!([check["httpsHealthCheck"]["port"], check["httpsHealthCheck"]["requestPath"]]),
        json!([30081, "/ready"])
    );
    world.assert_no_failed_request();
}

#[test]
fn the_file_wins_and_otherwise_the_clusters_must_agree() {
    let world = World::new();
    world.deploy(&configured("web"));
    world.refused(CREATE).says(&["the BackendConfig default/web is neither in the file nor in any cluster"]);
    world.sandbox.apply("eu", backend_config("web", json!({"timeoutSec": 1}))).unwrap();
    world.refused(CREATE).says(&["disagree on the BackendConfig default/web", "missing in us"]);
    world.sandbox.apply("us", backend_config("web", json!({"timeoutSec": 2}))).unwrap();
    world.refused(CREATE).says(&["one version in eu; another in us"]);

    let objects = [
        ingress("web", &[]),
        backend_config("web", json!({"timeoutSec": 3})),
        backend_config("spare", json!({"iap": {"enabled": true}})),
    ];
    world.write("ingress.yaml", objects.map(|object| object.to_string()).join("\n---\n"));
    world.converge(CREATE).says(&["default/spare is unused", "protects nothing"]);
    assert_eq!(world.only("backendServices")["timeoutSec"], 3);
}

#[test]
fn a_denial_ends_the_run_and_no_route_leads_to_the_unprotected_backend() {
    for denial in [
        Denial::of("compute.backendServices.setSecurityPolicy"),
        Denial::of("compute.backendServices.setSecurityPolicy").in_operation(),
    ] {
        for is_serving in [false, true] {
            let world = World::new();
            if is_serving {
                world.converge(CREATE);
            }
            world.deploy(&configured("admin"));
            world.apply(&backend_config(
                "admin",
                json!({"securityPolicy": world.protection(CLIENT_SECRET)["securityPolicy"]}),
            ));
            world.write_ingress(&ingress("web", &[("/admin", "admin")]));
            world.sandbox.watch([http("/admin")]);
            world.sandbox.deny(denial.clone());
            for _ in 0..2 {
                world.run(UPDATE).exits(1).says(&[
                    "compute.backendServices.setSecurityPolicy",
                    "backend service mci1-be-admin-",
                    "roles/compute.",
                ]);
            }
            world.sandbox.clear_faults();
            world.converge(UPDATE);
            let landings = landings_in_admin(&world);
            assert!(!landings.is_empty() && landings.iter().all(|at| at.is_protected()));
        }
    }
}

#[test]
fn iap_that_is_denied_never_lets_a_new_route_through() {
    for denial in [
        Denial::of("compute.backendServices.update"),
        Denial::of("compute.backendServices.update").in_operation(),
    ] {
        let world = World::new();
        world.deploy(&configured("admin"));
        world.apply(&backend_config("admin", json!({})));
        world.write_ingress(&ingress("web", &[("/public", "admin")]));
        world.converge(CREATE);

        world.apply(&backend_config("admin", json!({"iap": world.protection(CLIENT_SECRET)["iap"]})));
        world.write_ingress(&ingress("web", &[("/admin", "admin")]));
        world.sandbox.watch([http("/admin")]);
        world.sandbox.deny(denial);
        world
            .run(UPDATE)
            .exits(1)
            .says(&["compute.backendServices.update", "roles/compute."])
            .never_shows(CLIENT_SECRET);
        world.sandbox.clear_faults();
        world.converge(UPDATE);
        let landings = landings_in_admin(&world);
        assert!(!landings.is_empty() && landings.iter().all(|at| at.iap));
    }
}

#[test]
fn protection_is_rotated_kept_when_left_out_and_removed_only_when_declared() {
    let world = World::new();
    world.deploy(&configured("web"));
    world.apply(&backend_config("web", world.protection(CLIENT_SECRET)));
    world.converge(CREATE);
    assert_eq!(world.only("backendServices")["iap"]["oauth2ClientId"], "client");
    world.sandbox.watch([http("/")]);

    world.protection("a-newer-secret");
    world
        .refused(CREATE)
        .prints(&["iap.oauth2ClientSecret: (hidden) -> (hidden)"])
        .never_shows("a-newer-secret");
    world.converge(UPDATE);
    world.apply(&backend_config("web", json!({"cdn": {"enabled": true}})));
    world.refused(UPDATE).says(&["both IAP and CDN"]);
    world.apply(&backend_config("web", json!({})));
    world.assert_empty_plan(CREATE);
    world
        .refused(&format!("{UPDATE} --backends negs --allow-outage"))
        .says(&["cannot reproduce its IAP client secret"]);

    world.apply(&backend_config("web", json!({"iap": {"enabled": true}})));
    world.converge(UPDATE);
    world.apply(&backend_config("web", json!({})));
    world.refused(&format!("{UPDATE} --backends negs")).says(&["a new IAP audience", "--allow-outage"]);
    world.converge(&format!("{UPDATE} --backends negs --allow-outage"));
    let mut landings = world.sandbox.observations().into_iter().flat_map(|seen| seen.landings);
    assert!(landings.all(|at| at.iap && at.security_policy.is_some()));

    world.apply(&backend_config(
        "web",
        json!({"iap": {"enabled": false}, "securityPolicy": {"name": ""}, "cdn": {"enabled": true}}),
    ));
    world.converge(UPDATE);
    assert!(world.sandbox.trace_all(&http("/")).unwrap().landings().all(|at| !at.is_protected()));
    world.assert_no_failed_request();
}

#[test]
fn a_policy_that_does_not_exist_is_refused() {
    let world = World::new();
    world.deploy(&configured("web"));
    world.apply(&backend_config("web", json!({"securityPolicy": {"name": "armour"}})));
    world.refused(CREATE).says(&["the Cloud Armor policy armour, for default/web:80, does not exist"]);
}
