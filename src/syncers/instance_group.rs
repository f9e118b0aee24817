//! Instance groups belong to their clusters. We add named ports, and make and fill a group only where none exists.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::compute::{Group, NamedPort};
use crate::model::{
    Action, Change, Compare, ComputeAction, ComputeWrite, Field, Goal, INSTANCE_GROUPS, Kind, Link,
    LoadBalancer, OUR_GROUP_DESCRIPTION, Phase, ResourceType, Snapshot, Step, Task, Verb, Wanted, counted,
    gke_port_name,
};

static KIND: Kind = Kind {
    is_shared: true,
    ..Kind::new(
        INSTANCE_GROUPS,
        "instance group",
        &[Field("namedPorts", Compare::Meaning(ports_by_name), Change::GuardedCall("setNamedPorts"))],
    )
};

const INSTANCES_PER_CALL: usize = 500;

#[derive(Default)]
struct Needs<'a> {
    /// `None` keeps a name as it is.
    ports: BTreeMap<String, Option<u16>>,
    services: Vec<&'a Link>,
}

pub fn want(desired: &LoadBalancer, snapshot: &Snapshot, wanted: &mut Wanted) {
    let read = snapshot.groups.keys().filter(|link| link.collection == INSTANCE_GROUPS);
    let mut groups: BTreeMap<&Link, Needs> = read.map(|link| (link, Needs::default())).collect();
    for service in desired.services.values() {
        let Some(name) = &service.port_name else { continue };
        for backend in &service.backends {
            let needs = groups.entry(&backend.group).or_default();
            needs.services.push(&service.link);
            needs.ports.insert(name.clone(), backend.node_port);
            // GKE's controller looks for a port by number, and would never add its own name beside ours.
            needs.ports.extend(backend.node_port.map(|port| (gke_port_name(port), Some(port))));
        }
    }
    for (link, needs) in groups {
        let found = snapshot.groups.get(link);
        if found.is_none() && !desired.groups_to_fill.contains_key(link) {
            continue;
        }
        let added = with_ports(found.map_or(&[], |group| &group.named_ports), &needs);
        let kept: Vec<_> = added
            .iter()
            .filter(|port| desired.keeps_unused_ports || !is_stale(&port.name, link, &needs, snapshot))
            .collect();
        let mut goal = Goal::new(&KIND, link.clone(), json!({"description": OUR_GROUP_DESCRIPTION}));
        // Requests follow a named port that moves, so its new number must be open by then.
        if found.is_some_and(|group| group.named_ports.iter().any(|port| !added.contains(port))) {
            goal.follows = Some(ResourceType::FIREWALL.collection);
        }
        goal.set(Phase::Build, json!({"namedPorts": added}));
        if kept.len() < added.len() {
            goal.set(Phase::Retire, json!({"namedPorts": kept}));
        }
        wanted.goals.push(goal);
        if let Some(vms) = desired.groups_to_fill.get(link) {
            wanted.chains.push(filling(link, vms, &needs, snapshot));
        }
    }
}

fn with_ports(found: &[NamedPort], needs: &Needs) -> Vec<NamedPort> {
    let needed =
        needs.ports.iter().filter_map(|(name, port)| Some(NamedPort { name: name.clone(), port: (*port)? }));
    let present: BTreeSet<(&str, u16)> = found.iter().map(|old| (old.name.as_str(), old.port)).collect();
    let missing: Vec<NamedPort> = needed.filter(|new| !present.contains(&(&new.name, new.port))).collect();
    let replaced: BTreeSet<&String> = missing.iter().map(|new| &new.name).collect();
    found.iter().filter(|old| !replaced.contains(&old.name)).chain(&missing).cloned().collect()
}

/// A name of ours that no backend service will use, as far as all of them could be seen.
fn is_stale(name: &str, group: &Link, needs: &Needs, snapshot: &Snapshot) -> bool {
    name.starts_with(&snapshot.balancer.port_name_prefix())
        && !needs.ports.contains_key(name)
        && snapshot.unreachable_scope(group).is_none()
        && !may_be_down(group, snapshot)
        && !snapshot.uses_of(group).iter().any(|user| user.port_name == name && !snapshot.owns(&user.service))
}

/// An unreachable cluster's zone may be down too, and a write that fails there would fail the deploy.
fn may_be_down(group: &Link, snapshot: &Snapshot) -> bool {
    !snapshot.unreachable_clusters.is_empty()
        && snapshot.clusters.iter().all(|cluster| cluster.likely_group_name() != group.name)
}

fn filling(group: &Link, vms: &BTreeSet<Link>, needs: &Needs, snapshot: &Snapshot) -> Vec<Task> {
    let present = snapshot.group_members.get(group);
    let missing: Vec<&Link> =
        vms.iter().filter(|vm| present.is_none_or(|present| !present.contains(vm))).collect();
    let task = |vms: &[&Link]| {
        let instances: Vec<Value> = vms.iter().map(|vm| json!({"instance": vm})).collect();
        let write = ComputeWrite::Call("addInstances", json!({"instances": instances}).into());
        let action = Action::Compute(ComputeAction::new(group, write));
        let step =
            Step::new(Phase::Build, Verb::Update, format!("members of instance group {group}"), action);
        Task {
            after: vec![group.clone()],
            before: needs.services.iter().copied().cloned().collect(),
            ..step.changing("instances", Value::Null, counted(vms.len(), "more node")).into()
        }
    };
    missing.chunks(INSTANCES_PER_CALL).map(task).collect()
}

/// One name may stand for several ports.
fn ports_by_name(group: &Value) -> BTreeMap<String, Value> {
    let mut ports: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for NamedPort { name, port } in Group::deserialize(group).unwrap_or_default().named_ports {
        ports.entry(format!("namedPorts[{name}]")).or_default().push(port.into());
    }
    let shown = |mut ports: Vec<Value>| if ports.len() == 1 { ports.remove(0) } else { ports.into() };
    ports.into_iter().map(|(name, ports)| (name, shown(ports))).collect()
}
