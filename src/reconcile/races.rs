//! Looks for another run's change that no fingerprint of this run's writes would show.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use itertools::Itertools;

use super::Session;
use super::execute::{Executor, Outcome, Replan};
use super::observe::OUTAGE_PATIENCE;
use crate::model::{
    Backend, Capacities, Link, LoadBalancer, Problem, Problems, RouteTable, Snapshot, Step, compute,
    parse_resource,
};
use crate::plan::Plan;

impl Executor<'_> {
    /// A drain normally changes the URL map's fingerprint too. This finds one that was not allowed to.
    pub async fn compare_capacities(&self, expected: &Capacities) -> Result<Outcome, Problems> {
        let services: BTreeSet<_> = expected.keys().map(|(service, _)| service.clone()).collect();
        for (link, reading) in self.session.reader().each(services).await {
            let Some(json) = reading? else { continue };
            for backend in
                parse_resource::<compute::BackendService>(&link, &json)?.backends.iter().map(Backend::from)
            {
                if expected.get(&(link.clone(), backend.group)).is_some_and(|was| *was != backend.capacity) {
                    return Ok(Outcome::Replan(Replan::CapacityChanged));
                }
            }
        }
        Ok(Outcome::Done)
    }

    pub async fn compare_certificates(&self, proxy: &Link, expected: &[Link]) -> Result<Outcome, Problems> {
        if let Some(json) = self.session.google.get(proxy).await? {
            let found = parse_resource::<compute::Proxy>(proxy, &json)?;
            if found.certificates().eq(expected.iter().cloned()) {
                return Ok(Outcome::Done);
            }
        }
        let problem = Problem::new(format!("someone else has changed the certificates of {proxy}"));
        Ok(Outcome::Replan(Replan::Conflict(problem)))
    }
}

impl Session {
    /// Whether the routes of a balancer that was serving are not as `desired` has them, though the plan has run.
    pub(super) async fn have_routes_moved(&self, snapshot: &Snapshot, desired: &LoadBalancer) -> bool {
        let maps = if snapshot.is_serving && snapshot.url_map().is_some() {
            snapshot.maps_of(desired)
        } else {
            Vec::new()
        };
        join_all(maps.iter().map(|(link, routes)| self.has_other_routes(link, routes))).await.contains(&true)
    }

    async fn has_other_routes(&self, link: &Link, routes: &RouteTable) -> bool {
        match self.google.impatient(OUTAGE_PATIENCE).get(link).await {
            Ok(now) => now
                .and_then(|now| parse_resource(link, &now).ok())
                .is_none_or(|now| RouteTable::from(&now) != *routes),
            Err(error) => {
                let hint =
                    "If another run was under way at the same time, check the result with `mci get-status`.";
                self.log.warn(Problem::from(error).hint(hint));
                false
            }
        }
    }
}

/// Whether `writes` changed the capacity of a cluster that some backend service lacks. Another run may be attaching
/// the cluster there, with the capacity that it had before.
pub fn may_have_missed_backends(current: &LoadBalancer, desired: &LoadBalancer, writes: &[&Step]) -> bool {
    let mut changed = BTreeSet::new();
    for link in writes.iter().filter_map(|step| step.link()) {
        let Some((old, new)) = current.services.get(link).zip(desired.services.get(link)) else { continue };
        for backend in &new.backends {
            if old.backend(&backend.group).is_some_and(|old| old.capacity != backend.capacity) {
                changed.insert(backend.cluster());
            }
        }
    }
    let mut services =
        desired.originals().filter(|service| service.is_routed && !service.backends.is_empty());
    services.any(|service| changed.iter().any(|cluster| !service.is_in(cluster)))
}

/// What a round had left to do, to compare with the next round's plan.
pub struct StepsLeft {
    moves: HashMap<String, usize>,
    retired: BTreeSet<Link>,
}

impl StepsLeft {
    pub fn new(plan: &Plan, made: &[&Step]) -> Self {
        let unmade = plan.writes().filter(|step| !made.iter().any(|done| std::ptr::eq(*done, *step)));
        Self { moves: count_moves(unmade), retired: plan.retired() }
    }

    /// A move is no longer needed, or there is more to retire. That change may be as recent as the new reading.
    pub fn may_another_run_have_moved(&self, next: &Plan) -> bool {
        let planned = count_moves(next.writes());
        self.moves.iter().any(|(subject, count)| planned.get(subject).is_none_or(|now| now < count))
            || !next.retired().is_subset(&self.retired)
    }
}

/// By resource, the writes that the proxies must learn of.
fn count_moves<'a>(steps: impl Iterator<Item = &'a Step>) -> HashMap<String, usize> {
    steps.filter(|step| step.must_settle()).map(|step| step.subject.clone()).counts()
}
