//! Shared VPC, and firewall rules that others manage.

use mci::sandbox::{Cluster, Denial, Service};
use serde_json::json;

use crate::world::{CREATE, World, http, ingress};

fn in_a_host_network() -> World {
    let mut world = World::empty();
    world.add(
        Cluster::new("eu", &["europe-west1-b"])
            .shared_vpc("host-project", "shared")
            .node_tag("gke-eu-1a2b-node"),
        "eu",
    );
    world.deploy(&Service::new("web").kind("ClusterIP"));
    world.write_ingress(&ingress("web", &[]));
    world
}

#[test]
fn the_rule_goes_to_the_host_project_and_spares_a_namesakes() {
    let world = in_a_host_network();
    world.converge(CREATE);
    assert_eq!(world.serving(&http("/")), ["eu"]);
    let mut rule = world.only("firewalls");
    assert!(rule["selfLink"].as_str().unwrap().contains("/projects/host-project/"));

    rule["name"] = "mci1-fr-0123456789--app".into();
    let namesakes = world.sandbox.seed("projects/host-project/global/firewalls", rule).unwrap();
    world.assert_empty_plan(CREATE);
    world.ok("delete app -k kubeconfig");
    world.assert_clean();
    assert!(world.sandbox.list("firewalls").contains(&namesakes));
}

#[test]
fn without_permission_the_administrator_gets_the_command_and_nothing_is_attached() {
    for denial in [
        Denial::of("compute.firewalls.list"),
        Denial::of("compute.firewalls.create"),
        Denial::of("compute.firewalls.create").in_operation(),
    ] {
        let world = in_a_host_network();
        world.sandbox.deny(denial.in_project("host-project"));
        world.run(CREATE).exits(1).says(&[
            "gcloud compute firewall-rules create mci1-fr-",
            "--network shared --description 'Firewall rule for kubernetes multicluster loadbalancer app' --project host-project \
             --source-ranges 130.211.0.0/22,35.191.0.0/16 --allow tcp:80 --target-tags gke-eu-1a2b-node\n",
        ]);
        assert!(world.created("backendServices").is_empty() && world.created("urlMaps").is_empty());

        let rule = json!({
            "name": "by-the-administrator", "network": "https://www.googleapis.com/compute/v1/projects/host-project/global/networks/shared",
            "sourceRanges": ["130.211.0.0/22", "35.191.0.0/16"], "allowed": [{"IPProtocol": "tcp", "ports": ["80"]}],
        });
        world.sandbox.seed("projects/host-project/global/firewalls", rule).unwrap();
        world.sandbox.clear_log();
        world
            .converge(&format!("{CREATE} --skip-firewall"))
            .says(&["reach TCP 80 on network shared, on the VMs tagged gke-eu-1a2b-node"]);
        assert_eq!(world.serving(&http("/")), ["eu"]);
        assert!(!world.sandbox.requests().iter().any(|request| request.path.contains("firewalls")));
    }
}

#[test]
fn no_route_moves_while_the_rule_cannot_be_widened() {
    let world = in_a_host_network();
    world.converge(CREATE);
    world.deploy(&Service::new("api").kind("ClusterIP").port(mci::sandbox::Port::new(80).target(9000)));
    world.write_ingress(&ingress("web", &[("/api", "api")]));
    world.sandbox.deny(Denial::of("compute.firewalls.update").in_project("host-project"));
    world
        .run(&format!("{CREATE} --force"))
        .exits(1)
        .says(&["gcloud compute firewall-rules update mci1-fr-", "--allow tcp:80,tcp:9000"]);
    assert_eq!((world.created("backendServices").len(), world.answerer(&http("/api"))), (1, "web:80".into()));
    world.sandbox.clear_faults();
    world.converge(&format!("{CREATE} --force"));
}
