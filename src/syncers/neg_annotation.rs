//! The Service annotation that makes GKE keep NEGs, and our record of which balancers need which entries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{
    ClusterFacts, ClusterWrite, Json, NEG_ANNOTATION, NEG_USERS_ANNOTATION, ObjectName, Phase, Service,
    Snapshot, Step, Verb, is_named_by_mci, listed, neg_annotation_line,
};

#[derive(Clone, PartialEq)]
struct Annotations {
    request: Value,
    users: BTreeMap<u16, BTreeSet<String>>,
}

#[derive(Default)]
pub struct Edits {
    /// Asks for the NEGs that are needed.
    pub request: Option<Step>,
    /// Lets go of any others, later.
    pub release: Option<Step>,
    /// The annotation as it ends.
    pub value: Value,
    /// The user's next deploy of the Service would undo `request`.
    pub belongs_in_manifest: bool,
}

/// `ports` are those whose NEGs the balancer uses.
pub fn edits(
    cluster: &ClusterFacts,
    name: &ObjectName,
    service: &Service,
    ports: &BTreeSet<u16>,
    snapshot: &Snapshot,
) -> Edits {
    let Some(request) = service.neg_request() else { return Edits::default() };
    let found = Annotations { request, users: service.neg_users() };
    let us = snapshot.balancer.qualified_name();

    let mut joined = found.clone();
    for &port in ports.iter().filter(|port| !service.exposes_neg(**port) || found.users.contains_key(port)) {
        joined.request.merge(&json!({"exposed_ports": {port.to_string(): {}}}));
        joined.users.entry(port).or_default().insert(us.clone());
    }

    // GKE rejects the whole annotation while it names a lost port, so our entry goes now, whichever balancer added it.
    for port in service.lost_neg_ports().into_iter().filter(|_| !ports.is_empty()) {
        if joined.users.remove(&port).is_some() {
            joined.request.merge(&json!({"exposed_ports": {port.to_string(): null}}));
        }
    }
    let mut left = joined.clone();
    for (&port, users) in left.users.iter_mut().filter(|(port, _)| !ports.contains(port)) {
        let groups = service.neg_status.groups(&snapshot.balancer.project, port);
        let uses = groups.iter().flat_map(|group| snapshot.uses_of(group));
        let others = Vec::from_iter(uses.map(|user| &user.service).filter(|link| !snapshot.owns(link)));
        // A user could be hiding, or be another balancer that has let go since its backend services were listed. Our
        // record then stays, so that a later run can still let go.
        let is_in_doubt = groups.iter().any(|group| snapshot.unreachable_scope(group).is_some())
            || others.iter().any(|link| is_named_by_mci(link));
        if users.len() == 1 && is_in_doubt {
            continue;
        }
        if users.remove(&us) && users.is_empty() && others.is_empty() {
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
    Edits {
        request: step(Phase::Build, &found, &joined),
        release: step(Phase::Record, &joined, &left),
        belongs_in_manifest: joined.request != found.request,
        value: left.request.clone(),
    }
}

/// What the user's manifest of one Service must say.
#[derive(Default)]
pub struct ForManifest<'a> {
    /// The clusters where mci changes the annotation.
    changed: Vec<&'a str>,
    /// Each value and its clusters. Those that need no change count too, as one manifest may serve them all.
    values: Vec<(Value, Vec<&'a str>)>,
}

impl<'a> ForManifest<'a> {
    pub fn add(&mut self, cluster: &'a str, edits: &Edits) {
        if edits.belongs_in_manifest {
            self.changed.push(cluster);
        }
        match self.values.iter_mut().find(|(value, _)| *value == edits.value) {
            Some((_, clusters)) => clusters.push(cluster),
            None => self.values.push((edits.value.clone(), vec![cluster])),
        }
    }

    pub fn note(&self, name: &ObjectName) -> Option<String> {
        if self.changed.is_empty() {
            return None;
        }
        let start = format!(
            "mci asks GKE for NEGs by annotating the Service {name} in {}. A deploy of that Service can remove the \
             annotation, and its NEGs then stop following the Pods.",
            listed(&self.changed)
        );
        if let [(value, _)] = &self.values[..] {
            return Some(format!("{start} Put this in its manifest:\n{}", neg_annotation_line(value)));
        }
        let mut note = format!(
            "{start} The value differs between the clusters, because they already differ in {}, and mci keeps what \
             is there. Put each value in that cluster's manifest. Or, for one manifest, keep the entries that you \
             need, and the ports that all the values share.",
            listed(self.differing_entries())
        );
        for (value, clusters) in &self.values {
            note += &format!("\nIn {}:\n{}", listed(clusters), neg_annotation_line(value));
        }
        Some(note)
    }

    /// Such as `ingress` and `exposed_ports.443`.
    fn differing_entries(&self) -> BTreeSet<String> {
        let entries = |value: &Value| {
            let others = value.as_object().into_iter().flatten().filter(|(key, _)| *key != "exposed_ports");
            let ports = value["exposed_ports"].as_object().into_iter().flatten();
            let ports = ports.map(|(port, entry)| (format!("exposed_ports.{port}"), entry.clone()));
            others.map(|(key, entry)| (key.clone(), entry.clone())).chain(ports).collect()
        };
        let all: Vec<BTreeMap<String, Value>> = self.values.iter().map(|(value, _)| entries(value)).collect();
        let differing =
            all.iter().flatten().filter(|(key, entry)| all.iter().any(|one| one.get(*key) != Some(entry)));
        differing.map(|(key, _)| key.clone()).collect()
    }
}

impl Annotations {
    /// An empty annotation is removed.
    fn texts(&self) -> [(&'static str, Option<String>); 2] {
        let text = |value: Value| {
            value.as_object().is_some_and(|fields| !fields.is_empty()).then(|| value.to_string())
        };
        [(NEG_ANNOTATION, text(self.request.clone())), (NEG_USERS_ANNOTATION, text(json!(self.users)))]
    }
}
