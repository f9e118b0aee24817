//! All that a balancer keeps inside the clusters.

use std::collections::BTreeMap;

use super::{ingress_copy, neg_annotation};
use crate::model::{Gate, Live, Phase, Presence, Report, Role, Spec, Step, Task, Wanted};

pub fn want(spec: &Spec, live: &Live, wanted: &mut Wanted, report: &mut Report) {
    let url_map = live.link_for(Role::URL_MAP);
    let addresses = ingress_copy::addresses_to_show(spec, live, report);
    for cluster in &live.clusters {
        let Some(presence) = spec.presence.get(&cluster.name) else { continue };
        let no_negs = BTreeMap::new();
        let negs = if let Presence::Serving { negs } = presence { negs } else { &no_negs };
        let mut cleanup = Vec::new();
        for (name, service) in &cluster.services {
            let ports = negs.get(name).cloned().unwrap_or_default();
            let (request, release) = neg_annotation::steps(cluster, name, service, &ports, live);
            let mut chain: Vec<Task> = request.into_iter().map(Task::from).collect();
            for backend in spec.backends.iter().filter(|backend| backend.target.service == *name) {
                let is_awaited = backend
                    .members
                    .iter()
                    .any(|member| member.is_awaited() && member.group.name == cluster.name);
                if let Some(port) = service.port(&backend.target.port).filter(|_| is_awaited) {
                    let gate = Gate::NegsReady {
                        context: cluster.name.clone(),
                        service: name.clone(),
                        port: port.number,
                    };
                    let step = Step { cluster: Some(cluster.name.clone()), ..Step::gate(Phase::Build, gate) };
                    chain.push(Task::from(step).before(&backend.service));
                }
            }
            wanted.chains.push(chain);
            cleanup.extend(release);
        }
        // The copy goes last, and the status after it, as they tell the next run where to look.
        cleanup.extend(ingress_copy::deletions(spec, cluster, presence, live));
        wanted.chains.push(cleanup.into_iter().map(|step| Task::from(step).before(&url_map)).collect());
        if *presence != Presence::Leaving {
            let steps = ingress_copy::updates(spec, cluster, addresses.as_deref(), live, report);
            wanted.chains.push(steps.into_iter().map(Task::from).collect());
        }
    }
}
