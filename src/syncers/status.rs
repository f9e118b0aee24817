//! The status in the URL map's description.

use std::collections::BTreeSet;

use crate::model::{DnsState, FORMAT_VERSION, Live, Role, Spec, Status};

/// What it should say once all is done.
pub fn at_end(spec: &Spec, live: &Live) -> String {
    let mut status = finished(spec, live);
    // Only `create` deletes the other names, so only it may forget them.
    if spec.front().is_some() {
        status.dns_names_made.retain(|name| Some(name) == status.dns_name.as_ref());
    }
    status.to_description()
}

/// What it must say meanwhile, if a crash could otherwise lose track of a DNS name that we made.
pub fn in_progress(spec: &Spec, live: &Live) -> Option<String> {
    let finished = finished(spec, live);
    // The name counts as in use only once it points here.
    let Some(found) = live.status() else {
        return Some(Status { dns_name: None, ..finished }.to_description());
    };
    let is_needed = found.dns_names_made != finished.dns_names_made
        || (!live.is_serving && !found.dns_names_made.is_empty());
    is_needed.then(|| {
        Status { dns_names_made: finished.dns_names_made, mci_version: FORMAT_VERSION, ..found }
            .to_description()
    })
}

fn finished(spec: &Spec, live: &Live) -> Status {
    let mut status = Status {
        description: live.balancer.description(Role::URL_MAP),
        name: live.balancer.name.clone(),
        clusters: Some(spec.cluster_names.clone()).filter(|names| !BTreeSet::is_empty(names)),
        mci_version: FORMAT_VERSION,
        migration: spec.migration.clone(),
        ..live.status().unwrap_or_default()
    };
    if let Some(front) = spec.front() {
        status.ip = front.ip.clone();
        status.ingress = spec.ingress_name.as_ref().map(ToString::to_string);
        status.dns_name = front.dns_name.clone();
        let is_new = |name: &String| live.dns.get(name) == Some(&DnsState::Absent);
        status.dns_names_made.extend(front.dns_name.clone().filter(is_new));
    }
    status
}
