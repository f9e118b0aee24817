//! The Service annotation that makes GKE keep NEGs, and our record of which balancers need which entries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{
    ClusterFacts, ClusterWrite, Json, Live, NEG_ANNOTATION, ObjectName, Phase, Service, Step, Verb,
};

/// By port, the balancers that use an entry which `mci` added. An entry that is not listed is somebody else's.
const USERS_ANNOTATION: &str = "mci/neg-users";

#[derive(Clone, PartialEq)]
struct Annotations {
    request: Value,
    users: BTreeMap<u16, BTreeSet<String>>,
}

/// The write that asks for the NEGs of `ports`, and the later one that lets go of any others.
pub fn steps(
    cluster: &ClusterFacts,
    name: &ObjectName,
    service: &Service,
    ports: &BTreeSet<u16>,
    live: &Live,
) -> (Option<Step>, Option<Step>) {
    let Some(request) = service.neg_request() else { return (None, None) };
    let users = service.annotations.get(USERS_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
    let found = Annotations { request, users: users.unwrap_or_default() };
    let us = live.balancer.qualified_name();

    let mut joined = found.clone();
    for &port in ports.iter().filter(|port| !service.exposes_neg(**port) || found.users.contains_key(port)) {
        joined.request.merge(&json!({"exposed_ports": {port.to_string(): {}}}));
        joined.users.entry(port).or_default().insert(us.clone());
    }

    let mut left = joined.clone();
    for (&port, users) in left.users.iter_mut().filter(|(port, _)| !ports.contains(port)) {
        // While a user could be hiding, our record stays, so that a later run can still let go.
        let groups = service.neg_status.groups(&live.balancer.project, port);
        if users.len() == 1 && groups.iter().any(|group| live.blind_spot(group).is_some()) {
            continue;
        }
        if users.remove(&us) && users.is_empty() && !has_other_user(service, port, live) {
            left.request.merge(&json!({"exposed_ports": {port.to_string(): null}}));
        }
    }
    left.users.retain(|_, users| !users.is_empty());
    if left.request != joined.request && left.request["exposed_ports"] == json!({}) {
        left.request.unset("exposed_ports");
    }

    let step = |phase, from: &Annotations, to: &Annotations| {
        let changed =
            from.texts().into_iter().zip(to.texts()).filter(|(from, to)| from != to).collect::<Vec<_>>();
        let annotations = changed.iter().map(|(_, (key, text))| ((*key).to_owned(), text.clone())).collect();
        let write = ClusterWrite::AnnotateService {
            name: name.clone(),
            resource_version: service.resource_version.clone(),
            annotations,
        };
        let step = Step::in_cluster(phase, Verb::Update, format!("Service {name}"), &cluster.name, write);
        (!changed.is_empty()).then(|| {
            changed.into_iter().fold(step, |step, ((key, from), (_, to))| step.changing(key, from, to))
        })
    };
    (step(Phase::Build, &found, &joined), step(Phase::Record, &joined, &left))
}

/// A backend service that is not ours uses the port's NEGs.
fn has_other_user(service: &Service, port: u16, live: &Live) -> bool {
    service
        .neg_status
        .groups(&live.balancer.project, port)
        .iter()
        .any(|group| live.uses_of(group).iter().any(|user| !live.owns(&user.service)))
}

impl Annotations {
    /// An empty annotation is removed.
    fn texts(&self) -> [(&'static str, Option<String>); 2] {
        let text = |value: Value| {
            value.as_object().is_some_and(|fields| !fields.is_empty()).then(|| value.to_string())
        };
        [(NEG_ANNOTATION, text(self.request.clone())), (USERS_ANNOTATION, text(json!(self.users)))]
    }
}
