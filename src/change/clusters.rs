//! Where each cluster is in the project: its groups, network and node tag, and what it has attached.

use std::collections::{BTreeMap, BTreeSet};

use super::node_network;
use crate::model::{
    Backend, ClusterFacts, INSTANCE_GROUPS, Link, LoadBalancer, Node, NodeNetwork, NodeTags,
    OUR_GROUP_DESCRIPTION, Problem, Report, Snapshot, listed,
};

/// GKE's controller would take any more out again.
const MOST_NODES_IN_A_GROUP: usize = 1000;
/// The group name of clusters so old that they have no UID. Several clusters can have it.
const PLAIN_GROUP: &str = "k8s-ig";

pub struct ClusterInfo<'a> {
    pub facts: &'a ClusterFacts,
    /// The stored name, else the context's.
    pub name: String,
    /// The groups that exist or must be made, with the VMs that can serve.
    pub groups: BTreeMap<Link, BTreeSet<Link>>,
    pub network: Option<Link>,
    pub tag: Option<String>,
    /// False also where that is unknown.
    pub is_vpc_native: bool,
    /// Its backend with the least capacity, from which new backends inherit.
    pub attached: Option<&'a Backend>,
}

impl<'a> ClusterInfo<'a> {
    pub fn new(facts: &'a ClusterFacts, attached: &[&'a Backend], snapshot: &Snapshot) -> Self {
        let found = NodeNetwork::find(facts, snapshot);
        let mut cluster = Self {
            facts,
            name: facts.name.clone(),
            groups: groups_of(facts, attached, snapshot),
            network: found.network.clone(),
            tag: found.tag.clone(),
            is_vpc_native: found.is_vpc_native,
            attached: None,
        };
        let own: Vec<&Backend> = attached.iter().copied().filter(|backend| cluster.holds(backend)).collect();
        cluster.attached =
            own.iter().copied().min_by(|a, b| a.chosen_capacity().total_cmp(&b.chosen_capacity()));
        if let Some(record) = own.iter().find_map(|backend| backend.record.as_ref()) {
            cluster.name = record.cluster.clone();
            cluster.network = cluster.network.or_else(|| record.network());
            cluster.tag = found.tag_or_stored(&record.tag);
        }
        let of_groups =
            || cluster.groups.keys().find_map(|group| snapshot.groups.get(group)?.network.clone());
        cluster.network =
            cluster.network.clone().or_else(|| node_network::of_negs(facts, snapshot)).or_else(of_groups);
        cluster
    }

    /// A group that we make may not be kept filled, and Autopilot's VMs cannot be in one.
    pub fn prefers_negs(&self, snapshot: &Snapshot) -> bool {
        self.is_vpc_native && self.groups.keys().all(|group| !snapshot.has(group))
    }

    pub fn holds(&self, backend: &Backend) -> bool {
        backend.record.as_ref().is_some_and(|record| record.uid == self.facts.uid)
            || self.groups.contains_key(&backend.group)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).in_cluster(&self.facts.name)
    }

    pub fn refusal(&self, code: &str, message: impl Into<String>) -> Problem {
        Problem::coded(code, message).in_cluster(&self.facts.name)
    }
}

/// The clusters that were read, checked for serving.
pub fn locate<'a>(tags: &NodeTags, snapshot: &'a Snapshot, report: &mut Report) -> Vec<ClusterInfo<'a>> {
    let attached = snapshot.current.serving_backends();
    let mut clusters: Vec<ClusterInfo> = Vec::new();
    for facts in &snapshot.clusters {
        let mut cluster = ClusterInfo::new(facts, &attached, snapshot);
        cluster.tag = node_network::choose_tag(&cluster, tags, snapshot, report);
        let is_same = |other: &&ClusterInfo| {
            other.facts.uid == facts.uid
                || other.groups.keys().any(|group| cluster.groups.contains_key(group))
        };
        if let Some(other) = clusters.iter().find(is_same) {
            let message = format!(
                "the contexts {} and {} lead to one cluster, or to two that share a UID or an instance group",
                other.facts.name, facts.name
            );
            report.error(
                Problem::coded("DUPLICATE_CLUSTER", message).hint("Name only one of them in --kubecontexts."),
            );
            continue;
        }
        check(&cluster, snapshot, report);
        if cluster.name != facts.name {
            let (context, name) = (&facts.name, &cluster.name);
            report.note(format!("The context {context} is the cluster that this balancer knows as {name}."));
        }
        clusters.push(cluster);
    }
    for name in tags.by_cluster.keys().filter(|name| !snapshot.unreachable_clusters.contains(*name)) {
        // A cluster that could not be read has been reported already.
        if report.errors.is_empty()
            && !clusters.iter().any(|cluster| [&cluster.facts.name, &cluster.name].contains(&name))
        {
            let known = listed(clusters.iter().map(|cluster| &cluster.facts.name));
            let message = format!("--node-tag names {name}, which is not among the clusters being attached");
            report.error(Problem::coded("UNKNOWN_CLUSTER", message).hint(format!("They are: {known}.")));
        }
    }
    node_network::warn_of_unused_tag(tags, &clusters, snapshot, report);
    clusters
}

fn check(cluster: &ClusterInfo, snapshot: &Snapshot, report: &mut Report) {
    let project = &snapshot.balancer.project;
    if let Some(node) = cluster.facts.nodes.iter().find(|node| node.instance.project != *project) {
        let message = format!("its nodes are in project {}, not in {project}", node.instance.project);
        let hint = "Google needs backends in the balancer's own project. Check --gcp-project.";
        report.error(cluster.refusal("WRONG_PROJECT", message).hint(hint));
    } else if cluster.facts.nodes.is_empty() && cluster.attached.is_none() {
        let problem = cluster.refusal("NO_NODES", "it has no Node that is a Compute Engine VM");
        report.error(problem.hint("Add a node pool, or wait for its nodes."));
    }
}

fn groups_of(
    facts: &ClusterFacts,
    attached: &[&Backend],
    snapshot: &Snapshot,
) -> BTreeMap<Link, BTreeSet<Link>> {
    let mut groups = BTreeMap::new();
    if facts.is_autopilot() {
        return groups;
    }
    for (likely, nodes) in facts.nodes_by_likely_group() {
        let serving: BTreeSet<Link> =
            nodes.iter().filter(|node| node.can_serve).map(|node| node.instance.clone()).collect();
        let existing = snapshot.has(&likely).then_some(&likely).or_else(|| group_holding(&nodes, snapshot));
        if existing.is_some() || !serving.is_empty() {
            groups.insert(existing.unwrap_or(&likely).clone(), serving);
        }
    }
    // A zone that has no nodes just now may get them back.
    let name = facts.likely_group_name();
    for backend in attached.iter().filter(|backend| backend.group.collection == INSTANCE_GROUPS) {
        let is_its_own = match &backend.record {
            Some(record) => record.uid == facts.uid,
            None => backend.group.name == name && name != PLAIN_GROUP,
        };
        if is_its_own && !groups.contains_key(&backend.group) {
            groups.insert(backend.group.clone(), BTreeSet::new());
        }
    }
    groups
}

fn group_holding<'a>(nodes: &[&Node], snapshot: &'a Snapshot) -> Option<&'a Link> {
    let holds = |vms: &BTreeSet<Link>| nodes.iter().any(|node| vms.contains(&node.instance));
    snapshot.group_members.iter().find(|(_, vms)| holds(vms)).map(|(group, _)| group)
}

/// The groups in use that are missing, or that we made and so must keep filled.
pub fn groups_to_fill(
    clusters: &[ClusterInfo],
    desired: &LoadBalancer,
    snapshot: &Snapshot,
    report: &mut Report,
) -> BTreeMap<Link, BTreeSet<Link>> {
    let used: BTreeSet<&Link> = desired.backends().map(|backend| &backend.group).collect();
    let mut to_fill = BTreeMap::new();
    for cluster in clusters {
        // A group that could not be read may well exist.
        let is_known = |group: &Link| !snapshot.unreadable.contains_key(group);
        for (group, vms) in cluster.groups.iter().filter(|(group, _)| used.contains(group) && is_known(group))
        {
            if !snapshot.has(group) {
                let message = format!(
                    "the instance group {group} does not exist, so mci makes and fills it; GKE may not add new nodes to it"
                );
                let hint = "Keep `mci watch` running, run `mci create` again after nodes change or, better, use --backends negs.";
                report.warn(cluster.problem(message).hint(hint));
            } else if snapshot.description(group) != OUR_GROUP_DESCRIPTION {
                continue;
            }
            to_fill.insert(group.clone(), vms.iter().take(MOST_NODES_IN_A_GROUP).cloned().collect());
        }
    }
    to_fill
}
