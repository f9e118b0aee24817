//! Balancers that kubemci made, and its command lines.

mod adoption;
mod command_lines;
mod removal;

use mci::sandbox::{Cluster, Port, Service};
use serde_json::{Value, json};

use crate::world::{World, ingress};

const IP: &str = "203.0.113.7";
const COLLECTIONS: [&str; 10] = [
    "addresses",
    "backendServices",
    "firewalls",
    "forwardingRules",
    "healthChecks",
    "instanceGroups",
    "sslCertificates",
    "targetHttpProxies",
    "targetHttpsProxies",
    "urlMaps",
];

/// Where kubemci kept the status.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    /// 0.4.0: on the URL map.
    Last,
    /// Up to 0.3.0: on the forwarding rules.
    Older,
}

/// The clusters `eu` (one zone) and `us` (two) as kubemci needed them. `tags` come before each one's own.
fn clusters(tags: &[&str]) -> World {
    let mut world = World::empty();
    for (name, zones) in [("eu", &["europe-west1-b"][..]), ("us", &["us-east1-b", "us-east1-c"])] {
        world.add(Cluster::new(name, zones).user_tags(tags).named_port("port30080", 30080), name);
    }
    world.deploy(&Service::new("web").port(Port::new(80).node_port(30080)));
    world.sandbox.seed("addresses", json!({"name": "app-ip", "address": IP})).unwrap();
    world.write_ingress(&ingress("web", &[]));
    world
}

/// The balancer `app` over both clusters.
fn made_by(version: Version) -> World {
    let world = clusters(&[]);
    leave_balancer(&world, "app", version);
    world
}

fn resource_name(role: &str, balancer: &str) -> String {
    let name = format!("mci1-{role}--{balancer}");
    if name.len() > 62 { format!("{name:.62}0") } else { name }
}

/// Returns its link. `purpose` starts its description.
fn leave(
    world: &World,
    collection: &str,
    role: &str,
    balancer: &str,
    purpose: &str,
    mut body: Value,
) -> Value {
    body["name"] = resource_name(role, balancer).into();
    if body["description"].is_null() {
        body["description"] = format!("{purpose} kubernetes multicluster loadbalancer {balancer}").into();
    }
    world.sandbox.seed(collection, body).unwrap()["selfLink"].take()
}

/// Returns the backend service's link.
fn leave_backend(world: &World, balancer: &str, service: &str, port: u16) -> Value {
    let service = json!({"kubernetes.io/service-name": format!("default/{service}"), "kubernetes.io/service-port": "80"});
    let check = json!({
        "type": "HTTP", "httpHealthCheck": {"port": port, "requestPath": "/", "proxyHeader": "NONE"},
        "checkIntervalSec": 60, "timeoutSec": 60, "healthyThreshold": 1, "unhealthyThreshold": 10,
    });
    let purpose = |noun| format!("{noun} for service {service} as part of");
    let check =
        leave(world, "healthChecks", &format!("hc-{port}"), balancer, &purpose("Health check"), check);
    let groups = world.clusters().into_iter().flat_map(|cluster| world.sandbox.groups(cluster));
    let backend = |group| json!({"group": group, "balancingMode": "RATE", "maxRatePerInstance": 1e14, "capacityScaler": 1});
    let body = json!({
        "protocol": "HTTP", "port": port, "portName": format!("port{port}"), "healthChecks": [check],
        "loadBalancingScheme": "EXTERNAL", "timeoutSec": 30, "backends": groups.map(backend).collect::<Value>(),
    });
    leave(world, "backendServices", &format!("be-{port}"), balancer, &purpose("Backend service"), body)
}

fn leave_balancer(world: &World, name: &str, version: Version) {
    let status = |purpose: &str, holder| {
        let description = format!("{purpose} for kubernetes multicluster loadbalancer {name}");
        let status = json!({"Description": description, "LoadBalancerName": name, "Clusters": world.clusters(), "IPAddress": IP});
        (holder == version).then(|| status.to_string())
    };
    let service = leave_backend(world, name, "web", 30080);
    let map = json!({"defaultService": service, "description": status("URL map", Version::Last)});
    let map = leave(world, "urlMaps", "um", name, "URL map for", map);
    let proxy =
        leave(world, "targetHttpProxies", "tp", name, "Target http proxy for", json!({"urlMap": map}));
    let rule = json!({
        "IPAddress": IP, "IPProtocol": "TCP", "portRange": "80-80", "loadBalancingScheme": "EXTERNAL", "target": proxy,
        "description": status("http forwarding rule", Version::Older),
    });
    leave(world, "forwardingRules", "fw", name, "http forwarding rule for", rule);
    let mut tags: Vec<String> = world.clusters().iter().map(|cluster| first_tag(world, cluster)).collect();
    tags.dedup();
    let firewall = json!({
        "allowed": [{"IPProtocol": "tcp", "ports": ["30080"]}], "direction": "INGRESS", "targetTags": tags,
        "sourceRanges": ["130.211.0.0/22", "35.191.0.0/16"], "network": world.sandbox.get("networks/default").unwrap()["selfLink"],
    });
    leave(world, "firewalls", "fr", name, "Firewall rule for", firewall);
    leave_ingress(world, "app");
    world.settle();
}

/// The tag that kubemci put in the firewall rule.
fn first_tag(world: &World, cluster: &str) -> String {
    let vm = world.sandbox.members(&world.sandbox.groups(cluster)[0]).remove(0);
    world.sandbox.get(&vm).unwrap()["tags"]["items"][0].as_str().unwrap().into()
}

/// kubemci's Ingress in each cluster, with the annotation that GKE added to it.
pub fn leave_ingress(world: &World, name: &str) {
    for cluster in world.clusters() {
        let group = |link: &String| {
            let (zone, name) = link.split_once("/instanceGroups/").unwrap();
            json!({"Name": name, "Zone": zone})
        };
        let groups: Value = world.sandbox.groups(cluster).iter().map(group).collect();
        let mut object = ingress("web", &[]);
        object["metadata"] = json!({"name": name, "namespace": "default", "annotations": {
            "kubernetes.io/ingress.class": "gce-multi-cluster",
            "kubernetes.io/ingress.global-static-ip-name": "app-ip",
            "ingress.gcp.kubernetes.io/instance-groups": groups.to_string(),
        }});
        world.sandbox.apply(cluster, object).unwrap();
    }
}

fn resources(world: &World) -> Vec<Value> {
    COLLECTIONS.iter().flat_map(|collection| world.sandbox.list(collection)).collect()
}

/// The project, less what bookkeeping may change.
pub fn without_descriptions(world: &World) -> Vec<Value> {
    fn strip(value: &mut Value) {
        value.as_object_mut().unwrap().retain(|key, _| key != "description" && key != "fingerprint");
        if let Some(Value::Array(backends)) = value.get_mut("backends") {
            backends.iter_mut().for_each(strip);
            backends.sort_by_key(|backend| backend["group"].to_string());
        }
    }
    let mut all = resources(world);
    all.iter_mut().for_each(strip);
    all
}

/// Nothing of kubemci's or of ours is left.
#[track_caller]
pub fn assert_gone(world: &World) {
    world.assert_clean();
    let names = resources(world).into_iter().map(|resource| resource["name"].as_str().unwrap().to_owned());
    assert_eq!(names.filter(|name| name.starts_with("mci1-")).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(with_ingress(world), [""; 0]);
}

/// The clusters that have any Ingress.
fn with_ingress(world: &World) -> Vec<&str> {
    let has_one = |cluster: &&str| world.sandbox.objects(cluster, "Ingress").is_ok_and(|all| !all.is_empty());
    world.clusters().into_iter().filter(has_one).collect()
}

/// `get-status` and `list` both give these clusters for `app`.
#[track_caller]
fn assert_status(world: &World, clusters: &[&str]) {
    let (count, names) = (clusters.len(), clusters.join(","));
    let line =
        format!("Load balancer app has IPAddress {IP} and is spread across {count} clusters ({names})");
    assert_eq!(world.ok("get-status app").stdout.lines().next().unwrap(), line);
    let list = world.ok("list").stdout;
    let row = format!("app       {IP}   {}", clusters.join(", "));
    assert_eq!(
        list.lines().map(str::trim_end).collect::<Vec<_>>(),
        ["NAME      IP            CLUSTERS", row.trim_end(), ""]
    );
}
