//! Real gcloud reads and changes what `mci` builds, and runs the commands that `mci` suggests.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use mci::sandbox::{Cluster, Denial, Service};
use serde_json::json;

use super::{Confined, tool};
use crate::world::{CREATE, HOST, Run, World, http, https, ingress};

impl Confined {
    /// Runs a line in a shell, whose PATH has our gcloud and the two programs that its launcher needs.
    #[track_caller]
    fn shell(&self, line: &str) -> Run {
        let bin = self.path("bin");
        if fs::create_dir(&bin).is_ok() {
            symlink(tool("gcloud/bin/gcloud"), bin.join("gcloud")).unwrap();
            let path = std::env::var_os("PATH").unwrap();
            for name in ["dirname", "readlink"] {
                let found =
                    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.exists());
                symlink(found.unwrap(), bin.join(name)).unwrap();
            }
            self.write("token", self.sandbox.settings().token);
        }
        let mut command = Command::new("/bin/sh");
        self.confine(command.args(["-c", line]));
        command.env("PATH", bin).env_remove("CLOUDSDK_AUTH_ACCESS_TOKEN");
        command.env("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", self.path("token")).envs([
            ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false"),
            ("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true"),
            ("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true"),
            ("CLOUDSDK_CORE_DISABLE_PROMPTS", "1"),
            ("CLOUDSDK_SURVEY_DISABLE_PROMPTS", "true"),
        ]);
        let run = Run::from(command.output().unwrap()).exits(0);
        self.settle();
        run
    }

    #[track_caller]
    fn only_name(&self, collection: &str) -> String {
        self.only(collection)["name"].as_str().unwrap().into()
    }
}

/// From `start` to the end of its line.
#[track_caller]
fn suggestion<'a>(run: &'a Run, start: &str) -> &'a str {
    let at = run.stderr.find(start).unwrap_or_else(|| panic!("no {start:?} in:\n{}", run.stderr));
    run.stderr[at..].lines().next().unwrap()
}

#[test]
#[ignore = "needs `make e2e`"]
fn gcloud_describes_every_resource_as_it_is_stored() {
    let world = Confined(World::new());
    world.add_tls_secret("shop", HOST);
    let mut file = ingress("web", &[("/shop", "web")]);
    file["spec"]["tls"] = json!([{"secretName": "shop"}]);
    world.write_ingress(&file);
    world.converge(CREATE);

    let kinds = [
        ("addresses", "addresses describe --global"),
        ("backendServices", "backend-services describe --global"),
        ("firewalls", "firewall-rules describe"),
        ("forwardingRules", "forwarding-rules describe --global"),
        ("healthChecks", "health-checks describe --global"),
        ("sslCertificates", "ssl-certificates describe --global"),
        ("targetHttpProxies", "target-http-proxies describe --global"),
        ("targetHttpsProxies", "target-https-proxies describe --global"),
        ("urlMaps", "url-maps describe --global"),
    ];
    for path in world.sandbox.created() {
        let (_, describe) = kinds.iter().find(|(kind, _)| path.contains(&format!("/{kind}/"))).unwrap();
        let name = path.rsplit('/').next().unwrap();
        // gcloud drops the fields that it does not know.
        let described = world.shell(&format!("gcloud compute {describe} {name} --format json")).json();
        assert_eq!(described, world.sandbox.get(&path).unwrap());
    }

    let service = world.only_name("backendServices");
    let health = world.shell(&format!("gcloud compute backend-services get-health {service} --global"));
    assert_eq!(health.stdout.matches("healthState: HEALTHY").count(), 6, "{}", health.stdout);
    let ip = world.only("addresses")["address"].as_str().unwrap().to_owned();
    world.shell("gcloud compute forwarding-rules list --global").prints(&[
        "mci1-fw--app",
        "mci1-fws--app",
        &ip,
    ]);
    assert_eq!(world.serving(&https("/shop")), ["eu", "us"]);
}

#[test]
#[ignore = "needs `make e2e`"]
fn settings_changed_with_gcloud_are_kept_and_the_advice_for_a_slow_health_check_works() {
    let world = Confined(World::new());
    world.converge(CREATE);
    let (service, check) = (world.only_name("backendServices"), world.only_name("healthChecks"));
    world.shell(&format!(
        "gcloud compute backend-services update {service} --global --timeout 77 --enable-cdn"
    ));
    world.shell(&format!(
        "gcloud compute health-checks update http {check} --check-interval 60 --unhealthy-threshold 10"
    ));
    world.ok("plan app -i ingress.yaml -k kubeconfig --exit-code");

    world.sandbox.add_zone("eu", "europe-west1-c").unwrap();
    let warned = world.converge(&format!("{CREATE} --force"));
    let kept = world.only("backendServices");
    assert_eq!(kept["backends"].as_array().unwrap().len(), 4, "the service was written again");
    assert_eq!((&kept["timeoutSec"], &kept["enableCDN"]), (&json!(77), &json!(true)));
    assert_eq!(world.only("healthChecks")["checkIntervalSec"], 60);

    world.shell(suggestion(&warned, "gcloud compute health-checks update"));
    world.converge(CREATE).never_shows("dead backend");
    assert_eq!(world.only("healthChecks")["checkIntervalSec"], 10);
    assert_eq!(world.serving(&http("/")), ["eu", "us"]);
}

#[test]
#[ignore = "needs `make e2e`"]
fn the_commands_for_a_host_projects_administrator_open_the_firewall() {
    let mut world = World::empty();
    world.add(Cluster::new("eu", &["europe-west1-b"]).shared_vpc("host-project", "shared"), "eu");
    world.add(Cluster::new("us", &["us-east1-b"]).shared_vpc("host-project", "shared"), "us");
    let world = Confined(world);
    world.deploy(&Service::new("web"));
    world.deploy(&Service::new("api"));

    for (verb, paths, answerer) in [("create", &[][..], "web:80"), ("update", &[("/api", "api")], "api:80")] {
        world.write_ingress(&ingress("web", paths));
        world.sandbox.deny(Denial::of(&format!("compute.firewalls.{verb}")).in_project("host-project"));
        let denied = world.run(&format!("{CREATE} --force")).exits(1);
        world.sandbox.clear_faults();
        world.shell(suggestion(&denied, &format!("gcloud compute firewall-rules {verb}")));

        world.converge(&format!("{CREATE} --force --skip-firewall"));
        assert_eq!(world.serving(&http("/api")), ["eu", "us"]);
        assert_eq!(world.answerer(&http("/api")), answerer);
        // The administrator's rule is the very one that `mci` would have written.
        world.ok("plan app -i ingress.yaml -k kubeconfig --exit-code");
    }
    world.ok("delete app -k kubeconfig");
    world.assert_clean();
}
