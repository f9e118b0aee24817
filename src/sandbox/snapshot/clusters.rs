//! A simulated cluster, worked out from the objects that a snapshot has of a real one.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::SavedCluster;
use crate::sandbox::compute::{link, name_of, project_of};
use crate::sandbox::fixtures::{CLUSTER_LABEL, default_backend};
use crate::sandbox::ingress::Ingress;
use crate::sandbox::json::Json;
use crate::sandbox::kubernetes::ClusterState;
use crate::sandbox::world::World;
use crate::sandbox::{Cluster, FixtureError};

/// Pods need their Nodes, and a Service that comes last looks at its Pods only once.
const FIRST_KINDS: [&str; 3] = ["Namespace", "Node", "Pod"];

pub struct Loaded {
    pub name: String,
    pub has_gke_ingress: bool,
}

struct Node<'a> {
    object: &'a Value,
    project: &'a str,
    zone: &'a str,
    name: &'a str,
}

impl<'a> Node<'a> {
    fn of(object: &'a Value) -> Option<Self> {
        let id = object["spec"]["providerID"].text().strip_prefix("gce://")?;
        let [project, zone, name] = id.split('/').collect::<Vec<_>>()[..] else { return None };
        let labelled = object["metadata"]["labels"]["topology.kubernetes.io/zone"].text();
        Some(Self { object, project, zone: if zone.is_empty() { labelled } else { zone }, name })
    }

    fn vm_path(&self) -> String {
        format!("projects/{}/zones/{}/instances/{}", self.project, self.zone, self.name)
    }
}

impl World {
    pub(super) fn load_cluster(&mut self, saved: &SavedCluster) -> Result<Loaded, FixtureError> {
        let nodes =
            Vec::from_iter(saved.objects.iter().filter(|one| one["kind"] == "Node").filter_map(Node::of));
        let mut spec = self.name_cluster(&saved.context);
        spec.project = nodes.first().map_or(self.settings.project.as_str(), |node| node.project).into();
        let vms = Vec::from_iter(nodes.iter().map(|node| self.load_vm(node, &spec.name)));
        if let Some(vm) = vms.first() {
            describe_network(&mut spec, vm);
        }
        let mut cluster = ClusterState::new(spec, self.clusters.len());
        for node in &nodes {
            cluster.nodes.entry(node.zone.into()).or_default().push(node.name.into());
        }
        put_objects(&mut cluster, saved)?;

        let is_autopilot = nodes.iter().any(|node| node.name.starts_with("gk3-"));
        let uid = cluster
            .get("configmaps", "kube-system", "ingress-uid")
            .map(|map| map["data"]["uid"].text().to_owned());
        let spec = &mut cluster.spec;
        // Only now, or the Services would have been annotated as new ones are.
        spec.autopilot = is_autopilot;
        spec.zones = cluster.nodes.keys().cloned().collect();
        spec.uid = uid.unwrap_or(spec.uid.clone());
        let has_group = |zone: &&String| {
            self.store.get(&spec.zonal(zone, "instanceGroups", &spec.group_name())).is_some()
        };
        cluster.managed_groups = spec.zones.iter().filter(has_group).cloned().collect();

        let has_gke_ingress =
            cluster.list("ingresses", "").any(|(_, one)| Ingress(one.clone()).has_gke_class());
        let name = cluster.spec.name.clone();
        self.clusters.insert(name.clone(), cluster);
        self.adopt_negs(&name);
        Ok(Loaded { name, has_gke_ingress })
    }

    /// A context that gcloud named tells the cluster's own name and location, so `--gke-cluster` works too.
    fn name_cluster(&self, context: &str) -> Cluster {
        let (location, own) = match context.split('_').collect::<Vec<_>>()[..] {
            ["gke", _, location, name] => (Some(location.to_owned()), name),
            _ => (None, context),
        };
        let mut name = own.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        while name.is_empty() || self.clusters.contains_key(&name) {
            name += "-2";
        }
        let mut spec = Cluster::new(&name, &[]).context(context);
        spec.fixed_location = location;
        spec
    }

    /// The simulator finds a VM's cluster by its label. A VM that Compute hides is made from its Node.
    fn load_vm(&mut self, node: &Node, cluster: &str) -> Value {
        let mut vm = self.store.get(&node.vm_path()).cloned().unwrap_or_else(|| self.hidden_vm(node));
        *vm.at("labels").at(CLUSTER_LABEL) = cluster.into();
        self.store.add_project(node.project);
        self.store.set_value(&node.vm_path(), vm.clone());
        vm
    }

    /// GKE's rule for a cluster's Pods names its node tag and network. Clusters on two networks may share a range.
    fn hidden_vm(&self, node: &Node) -> Value {
        let pods = node.object["spec"]["podCIDR"].text().parse::<Ipv4Net>().ok();
        let covers = |range: &str| {
            range.parse::<Ipv4Net>().ok().zip(pods).is_some_and(|(range, pods)| range.contains(&pods))
        };
        let likeness = |rule: &&Value| {
            rule["name"]
                .text()
                .chars()
                .zip(node.name.chars())
                .skip("gke-".len())
                .take_while(|(a, b)| a == b)
                .count()
        };
        // A project that is attached to a Shared VPC can still have clusters on networks of its own.
        let host = self.store.xpn_hosts.get(node.project).map(String::as_str);
        let rules = [node.project]
            .into_iter()
            .chain(host)
            .flat_map(|project| self.store.global(project, "firewalls"))
            .map(|(_, rule)| rule)
            .filter(|rule| rule["name"].text().ends_with("-all") && rule["sourceRanges"].texts().any(covers));
        let rule = rules.max_by_key(likeness).unwrap_or(&Value::Null);
        let addresses = node.object["status"]["addresses"].items();
        let ip = addresses
            .iter()
            .find(|address| address["type"] == "InternalIP")
            .map(|address| &address["address"]);
        // VPC-native is GKE's default, and the only choice on Autopilot.
        let aliases = [json!({"ipCidrRange": node.object["spec"]["podCIDR"]})];
        json!({
            "name": node.name, "selfLink": link(&node.vm_path()), "status": "RUNNING",
            "tags": {"items": rule["targetTags"].items()},
            "networkInterfaces": [{"name": "nic0", "network": rule["network"], "networkIP": ip, "aliasIpRanges": aliases}],
        })
    }
}

fn describe_network(spec: &mut Cluster, vm: &Value) {
    let interface = &vm["networkInterfaces"][0];
    if let Some(network) = interface["network"].as_str() {
        spec.network = name_of(network).into();
        spec.host_project = Some(project_of(network).to_owned()).filter(|host| *host != spec.project);
    }
    spec.vpc_native = !interface["aliasIpRanges"].items().is_empty();
    if let Some(tag) =
        vm["tags"]["items"].texts().find(|tag| tag.starts_with("gke-") && tag.ends_with("-node"))
    {
        spec.node_tag = tag.into();
    }
}

fn put_objects(cluster: &mut ClusterState, saved: &SavedCluster) -> Result<(), FixtureError> {
    let mut objects = Vec::from_iter(&saved.objects);
    objects.sort_by_key(|object| {
        FIRST_KINDS.iter().position(|kind| object["kind"] == *kind).unwrap_or(usize::MAX)
    });
    for object in objects {
        cluster.put(object.clone()).ok_or_else(|| {
            FixtureError(format!(
                "the cluster {:?} has an object with no name, or of an unknown kind",
                saved.context
            ))
        })?;
    }
    cluster.add_namespace("default");
    if cluster.get("services", "kube-system", "default-http-backend").is_some() {
        let [pod, _] = default_backend(&cluster.spec);
        cluster.put(pod);
    }
    Ok(())
}
