//! All that a balancer keeps inside the clusters.

use std::collections::BTreeMap;

use super::ingress_copy;
use super::neg_annotation::{self, Edits, ForManifest};
use crate::model::{
    Backend, ClusterObjects, LoadBalancer, NEG_ANNOTATION, NEG_USERS_ANNOTATION, ObjectName, Phase, Report,
    ResourceType, ServicePortRef, Snapshot, Step, Task, Wait, Wanted,
};

pub fn want(desired: &LoadBalancer, snapshot: &Snapshot, wanted: &mut Wanted, report: &mut Report) {
    let url_map = snapshot.link_for(ResourceType::URL_MAP);
    let addresses = ingress_copy::addresses_to_show(desired, snapshot, report);
    let mut for_manifests: BTreeMap<&ObjectName, ForManifest> = BTreeMap::new();
    for cluster in &snapshot.clusters {
        let Some(cluster_objects) = desired.cluster_objects.get(&cluster.name) else { continue };
        let no_negs = BTreeMap::new();
        let negs = if let ClusterObjects::Serving { negs } = cluster_objects { negs } else { &no_negs };
        let mut cleanup = Vec::new();
        let default_backend = ServicePortRef::cluster_default().service;
        for (name, service) in cluster.services.iter().filter(|(name, _)| **name != default_backend) {
            let ports = negs.get(name).cloned().unwrap_or_default();
            let edits = neg_annotation::edits(cluster, name, service, &ports, snapshot);
            if !ports.is_empty() && edits.value.is_object() {
                for_manifests.entry(name).or_default().add(&cluster.name, &edits);
            }
            let Edits { request, release, .. } = edits;
            let mut chain: Vec<Task> = request.into_iter().map(Task::from).collect();
            for backend_service in desired.services.values().filter(|one| one.target.service == *name) {
                let is_awaited = backend_service
                    .backend(&Backend::awaited_group(&snapshot.balancer.project, &cluster.name))
                    .is_some();
                if let Some(port) = service.port(&backend_service.target.port).filter(|_| is_awaited) {
                    let context = cluster.name.clone();
                    let wait = Wait::NegsReady { context, service: name.clone(), port: port.number };
                    let step = Step { cluster: Some(cluster.name.clone()), ..Step::wait(Phase::Build, wait) };
                    chain.push(Task::from(step).before(&backend_service.link));
                }
            }
            wanted.chains.push(chain);
            cleanup.extend(release.into_iter().map(|step| Task { is_parallel: true, ..step.into() }));
        }
        // The copy goes last, and the status after it, as they tell the next run where to look.
        let deletions = ingress_copy::deletions(desired, cluster, cluster_objects, snapshot, report);
        cleanup.extend(deletions.into_iter().map(Task::from));
        wanted.chains.push(cleanup.into_iter().map(|task| task.before(&url_map)).collect());
        if let ClusterObjects::Serving { .. } = cluster_objects {
            let steps = ingress_copy::updates(desired, cluster, addresses.as_deref(), snapshot, report);
            wanted.chains.push(steps.into_iter().map(Task::from).collect());
        }
    }
    for note in for_manifests.iter().filter_map(|(name, for_manifest)| for_manifest.note(name)) {
        report.note(note);
    }
    tell_of_annotation_in_kube_system(desired, snapshot, report);
}

/// A balancer from release 1edd0cd may have asked for the default backend's NEGs.
fn tell_of_annotation_in_kube_system(desired: &LoadBalancer, snapshot: &Snapshot, report: &mut Report) {
    let defaults = snapshot.current.services.values().filter(|service| service.target.is_cluster_default());
    for backend in defaults.flat_map(|service| &service.backends) {
        if backend.is_neg() && !desired.backends().any(|staying| staying.group == backend.group) {
            report.note(format!(
                "mci never writes in kube-system. If the Service {} in {} has the annotation {NEG_USERS_ANNOTATION}, remove \
                 it and the exposed_ports of {NEG_ANNOTATION} yourself.",
                ServicePortRef::cluster_default().service,
                backend.cluster()
            ));
        }
    }
}
