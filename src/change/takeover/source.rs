//! GKE's balancer as the model for ours.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{compare, record, refusal};
use crate::change::certificates::MOST_ON_A_PROXY;
use crate::change::clusters::ClusterInfo;
use crate::change::routing;
use crate::model::{
    BackendService, CertificateRole, GkeBalancer, Ingress, Link, LoadBalancer, Move, Problem, Report,
    ResourceType, RouteTable, SchemeStage, ServicePortRef, Setting, Snapshot, Takeover, TakeoverStage,
    gke_service_of, listed,
};

pub struct Source<'a> {
    gke: &'a GkeBalancer,
    snapshot: &'a Snapshot,
    pub record: Takeover,
    /// GKE's backend service for each target of the Ingress.
    pub services: BTreeMap<ServicePortRef, BackendService>,
}

impl<'a> Source<'a> {
    pub fn new(
        gke: &'a GkeBalancer,
        ingress: &Ingress,
        cluster: &ClusterInfo,
        snapshot: &'a Snapshot,
    ) -> Result<Self, Problem> {
        let status = &snapshot.current.status;
        let first = Takeover {
            cluster: cluster.name.clone(),
            cluster_uid: cluster.facts.uid.clone(),
            ..Takeover::default()
        };
        let record = record::refreshed(status.takeover.clone().unwrap_or(first), gke, snapshot)?;
        let others = listed(
            snapshot
                .current
                .records()
                .filter(|one| one.uid != cluster.facts.uid)
                .map(|one| &one.cluster)
                .unique(),
        );
        if !others.is_empty() {
            let problem = refusal(format!(
                "{} also has the clusters {others}, but GKE's balancer leads to one only",
                status.name
            ));
            return Err(
                problem.hint("Detach them with `mci remove-clusters`, and add them after the takeover.")
            );
        }
        // GKE's forwarding rules would stay classic, and the status would hide the managed proxies behind them.
        if snapshot.current.services.values().any(|service| service.stage != SchemeStage::Classic) {
            let problem =
                refusal(format!("{} has left the classic scheme, which GKE's balancer has", status.name));
            return Err(problem.hint(
                "Go back with `mci change-scheme`, or remove it with `mci delete`. Change the scheme after the takeover.",
            ));
        }
        let map = gke.url_map.as_ref().and_then(|link| snapshot.url_maps.get(link));
        let map =
            map.ok_or_else(|| refusal(format!("GKE has no URL map for the Ingress {}", gke.ingress)))?;
        let extras = listed(map.extras());
        if !extras.is_empty() {
            return Err(compare::differs(format!(
                "GKE's URL map has {extras}, which an Ingress cannot declare"
            )));
        }
        Ok(Self { gke, snapshot, record, services: services(&RouteTable::from(map), ingress, snapshot)? })
    }

    /// Gives `desired` the front end that GKE's has, and refuses whatever still differs.
    pub fn imitate(&self, desired: &mut LoadBalancer, report: &mut Report) {
        let Self { gke, snapshot, record, .. } = self;
        desired.gke_targets = snapshot.current.gke_targets.clone();
        let Some(frontend) = &mut desired.frontend else { return };
        let live = gke.certificates(snapshot);
        let mut own = std::mem::take(&mut frontend.certificates);
        own.retain(|one| !live.contains(&one.link) && !matches!(one.role, CertificateRole::StandIn));
        if live.len() + own.len() > MOST_ON_A_PROXY {
            let message = format!(
                "the HTTPS proxy would need GKE's {} certificates and {} of mci's; Google allows {MOST_ON_A_PROXY}",
                live.len(),
                own.len()
            );
            report
                .error(Problem::coded("GOOGLE_LIMIT", message).hint("Put several names in one certificate."));
        }
        frontend.certificates = live.into_iter().map(|link| snapshot.existing_certificate(link)).collect();
        // Google's checks of a new managed certificate slow down while DNS points elsewhere.
        if record.stage == TakeoverStage::Switching && desired.gke_targets.is_empty() {
            frontend.certificates.extend(own);
        }
        let policy = gke.proxy(true, snapshot).and_then(|proxy| proxy.ssl_policy.clone());
        frontend.ssl_policy = Setting::exactly(policy);
        frontend.replaced_proxies = gke.ports.iter().map(|port| port.proxy.clone()).collect();
        report.errors.extend(compare::front_ends(gke, frontend, snapshot));
        for service in desired.services.values() {
            report
                .errors
                .extend(self.services.get(&service.target).and_then(|live| compare::backends(live, service)));
        }
    }
}

/// Follows a sample request for every rule through both the Ingress and GKE's URL map.
fn services(
    live: &RouteTable,
    ingress: &Ingress,
    snapshot: &Snapshot,
) -> Result<BTreeMap<ServicePortRef, BackendService>, Problem> {
    let stand_in = |target: &ServicePortRef| {
        Link::global("", ResourceType::BACKEND_SERVICE.collection, &target.to_string())
    };
    let stand_ins =
        BTreeMap::from_iter(ingress.targets().into_iter().map(|target| (target.clone(), stand_in(&target))));
    let declared = routing::table(ingress, &stand_ins, &mut Report::default()).unwrap_or_default();
    let mut services = BTreeMap::new();
    for Move { from, to, example } in live.moves(&declared) {
        let Some((target, _)) = stand_ins.iter().find(|(_, link)| *link == to) else { continue };
        let found = from.and_then(|link| snapshot.backend_services.get_key_value(link));
        let is_same = |link: &Link| {
            gke_service_of(snapshot.description(link)).as_ref() == Some(&target.service)
                && services.get(target).is_none_or(|earlier: &BackendService| earlier.link == *link)
        };
        let Some((link, found)) = found.filter(|(link, _)| is_same(link)) else {
            let now = from.map_or("a redirect".to_owned(), ToString::to_string);
            let problem = compare::differs(format!(
                "GKE sends requests such as {example} to {now}, but mci would send them to {target}"
            ));
            return Err(problem.also_hint("If they match no rule, add spec.defaultBackend to the Ingress."));
        };
        let mut service = snapshot.service(link, found, target.clone(), true);
        service.settings = found.settings();
        services.insert(target.clone(), service);
    }
    Ok(services)
}
