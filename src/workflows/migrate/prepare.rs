//! All that a migration checks and decides before its first write.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;

use super::Migrator;
use super::pace::{Pace, is_reached};
use crate::change::{AddClusters, Intent, other_ways_in};
use crate::cluster::Needs;
use crate::model::{
    Backend, Link, LoadBalancer, Migration, Problem, Problems, Report, ResourceType, Snapshot,
    check_description, compute, listed, parse_resource, serving_clusters, shell_word, short_duration,
};
use crate::plan::Plan;
use crate::reconcile::{ALLOW_OUTAGE_HINT, Session};

/// What a run is about to do.
#[derive(Default)]
pub struct MigrationPlan {
    /// How the clusters are attached.
    pub plan: Plan,
    /// The moves that are yet to be made, a sentence each.
    pub moves: Vec<String>,
    /// The preview and the first share.
    pub routes: Plan,
    /// The shares below 100 that the first of the moves set.
    pub(super) shares: Vec<u8>,
    /// `None` if there is nothing to move.
    pub(super) pace: Option<Pace>,
    pub(super) joins: Vec<(Session, Intent)>,
}

impl MigrationPlan {
    pub fn moves_traffic(&self) -> bool {
        self.pace.is_some()
    }
}

impl Migrator<'_> {
    /// Checks all that can be checked and settles the steps. Reads only.
    pub async fn prepare(&mut self) -> Result<MigrationPlan, Problems> {
        if self.migration.going_back {
            return Ok(MigrationPlan { plan: self.restoration().await?, ..MigrationPlan::default() });
        }
        if let Some(change) = self.snapshot.current.status.scheme_change {
            return Err(change.refusal(&self.snapshot.balancer.name, "no migration can start").into());
        }
        crate::workflows::check::verify(self.request.check.as_deref(), &self.request.environment).await?;
        for cluster in [&self.migration.from, &self.migration.to] {
            self.snapshot.current.check_backends_of(cluster)?;
        }
        let faults = self.session.frontend_faults().await;
        let mut obstacles = Vec::from_iter(faults.not_listening.into_iter().chain(faults.bypasses));
        let old = self.snapshot.current.backends().filter(|backend| backend.cluster() == self.migration.from);
        obstacles.extend(other_ways_in(&old.map(|backend| backend.group.clone()).collect(), &self.snapshot));
        if !obstacles.is_empty() {
            return Err(Problems(obstacles));
        }
        let shares = self.choose_shares(faults.has_classic_rule)?;
        // The verdict on the old cluster reads more than the moves do, and must not fail only after them.
        if !self.pauses() {
            self.session.read_own_resources().await?;
        }
        let joins = if self.is_resumed { Vec::new() } else { self.joins()? };
        // How GKE's 404 backend is balanced says nothing about the users' traffic.
        let user_backends = |balancer: &LoadBalancer| -> Vec<Backend> {
            let originals = balancer.user_services().filter(|service| service.purpose().is_none());
            originals.flat_map(|service| service.backends.clone()).collect()
        };
        let (mut plan, mut backends) = (Plan::default(), user_backends(&self.snapshot.current));
        let mut attached = self.snapshot.current.clone();
        for (session, intent) in &joins {
            let draft = session.preview(intent).await?;
            let is_joining = |backend: &Backend| draft.snapshot.cluster_of(backend).is_some();
            backends.retain(|backend| !is_joining(backend));
            backends.extend(user_backends(&draft.desired).into_iter().filter(is_joining));
            plan.steps.extend(draft.plan.steps);
            plan.outages.extend(draft.plan.outages);
            attached = draft.desired;
        }
        self.check_imports(&attached)?;
        if attached.status.behind.contains(&self.migration.to) && !self.request.allows_outage {
            let risk = crate::guards::not_caught_up(&self.migration.to);
            return Err(risk.problem.also_hint(ALLOW_OUTAGE_HINT).into());
        }
        for record in backends.iter_mut().flat_map(|backend| &mut backend.record).filter(|_| !self.is_resumed)
        {
            record.before = None;
        }
        let of = |name: &str| backends.iter().filter(|backend| backend.cluster() == name).cloned().collect();
        let from: Vec<Backend> = of(&self.migration.from);
        let to = self.in_their_zones(of(&self.migration.to)).await;
        let pace = Pace::between(&from, &to, self.request.joining.balancing.max_rate);
        let asked = self.request.steps.as_deref();
        if self.is_resumed {
            // The first move sets --max-rate, so until it is made the steps depend on that flag.
            if self.migration.made == 0 && !self.migration.steps.is_empty() {
                pace.steps(Some(&self.migration.steps))?;
            }
            self.session.log.note(if self.migration.has_shares() {
                format!("This migration is under way already, and goes on from a share of {}%.", self.share())
            } else {
                "This migration is under way already, and goes on with the steps that it began with.".into()
            });
            if self.migration.checked && self.request.check.is_none() {
                let problem = Problem::new(
                    "this migration began with --check, but this run has none, and goes on unchecked",
                );
                let hint = "Press Ctrl-C during the hold, and run it again with the check.";
                self.session.log.warn(problem.hint(hint));
            }
            self.migration.checked |= self.request.check.is_some();
        } else if is_reached(&from, &to, asked.unwrap_or_default()) {
            return Ok(MigrationPlan { plan, joins, ..MigrationPlan::default() });
        } else if from.is_empty() {
            return Err(self.unknown(&self.migration.from, "").into());
        } else if self.migration.has_shares() {
            self.migration.to_capacity = Some((pace.to * 100.0).round() as u8);
        } else {
            self.migration.steps = pace.steps(asked)?;
        }
        self.check_status_fits()?;
        self.warn_of_short_hold().await;
        let mut moves: Vec<String> = shares.iter().map(|share| self.describe_share(*share)).collect();
        if !self.pauses() {
            moves.extend(pace.describe(&self.migration).into_iter().skip(self.migration.made));
        }
        Ok(MigrationPlan {
            plan,
            moves,
            routes: self.foresee(attached, &shares)?,
            shares,
            pace: Some(pace),
            joins,
        })
    }

    /// Claims the old cluster's groups if kubemci attached them, and attaches the new cluster.
    fn joins(&self) -> Result<Vec<(Session, Intent)>, Problem> {
        let Migration { from, to, .. } = &self.migration;
        let attached = Vec::from_iter(self.snapshot.current.backends().cloned());
        let names = &self.snapshot.current.status.clusters;
        let has = |backends: &[Backend], name: &str| {
            backends.iter().any(|backend| backend.record.is_some() && backend.cluster() == name)
        };
        let add = |session, joining| (session, Intent::Add(Box::new(joining)));
        let mut joins = Vec::new();
        if !has(&attached, from) {
            let old = self.with_cluster(&self.request.from);
            if names.contains(from) && attached.iter().any(|backend| backend.record.is_none()) {
                joins.push(add(old.ok_or_else(|| self.unclaimed(from))?, AddClusters::default()));
            } else if !(self.request.removes
                && (old.is_some() || names.contains(from) || names.iter().eq([to])))
            {
                // The old cluster may be missing only if an earlier run with --remove has detached it.
                return Err(self.unknown(from, ""));
            }
        }
        match self.with_cluster(&self.request.to) {
            Some(new) => {
                let is_serving =
                    attached.iter().any(|backend| backend.cluster() == to && backend.has_capacity());
                joins.push(add(new, AddClusters { drained: !is_serving, ..self.request.joining.clone() }));
            }
            None if has(&attached, to)
                && self
                    .snapshot
                    .current
                    .user_services()
                    .all(|one| one.is_import || has(&one.backends, to)) => {}
            None if names.contains(to) && !has(&attached, to) => return Err(self.unclaimed(to)),
            None => return Err(self.unknown(to, " To attach it, name its kubeconfig or --gke-cluster.")),
        }
        Ok(joins)
    }

    /// The last move drains the old cluster, which must not be the only one that serves a ServiceImport by then.
    fn check_imports(&self, attached: &LoadBalancer) -> Result<(), Problems> {
        let (Migration { from, to, .. }, mut report) = (&self.migration, Report::default());
        for service in attached.originals().filter(|service| service.is_import && service.is_routed) {
            if !service.is_in(to) && serving_clusters(&service.backends).into_iter().eq([from]) {
                let message = format!("only {from} serves {}, and {to} lacks that Service", service.target);
                let hint = format!("Deploy it to {to} first.");
                let other_way = attached.how_to_unroute(service).unwrap_or_default();
                report.error(Problem::coded("NO_CAPACITY", message).hint(hint).also_hint(&other_way));
            }
        }
        report.check()
    }

    /// At its longest: with the new cluster, and while going back from the last move.
    fn check_status_fits(&self) -> Result<(), Problem> {
        let mut status = self.snapshot.current.status.clone();
        status.clusters.insert(self.migration.to.clone());
        status.description = self.snapshot.balancer.description(ResourceType::URL_MAP);
        let made = self.migration.steps.len() + 1;
        status.migration = Some(Migration { made, going_back: true, ..self.migration.clone() });
        check_description(&status.to_description(), "the URL map")
    }

    fn unknown(&self, cluster: &str, advice: &str) -> Problem {
        let names = &self.snapshot.current.status.clusters;
        Problem::coded("UNKNOWN_CLUSTER", format!("{} has no cluster {cluster}", self.snapshot.balancer.name))
            .hint(format!("Its clusters are: {}.{advice}", listed(names)))
    }

    fn unclaimed(&self, cluster: &str) -> Problem {
        Problem::coded("UNKNOWN_CLUSTER", format!("kubemci did not record which groups belong to {cluster}")).hint(format!(
            "Give its kubeconfig. If the cluster is gone, `mci drain {} --kubecontexts {}` stops its traffic.",
            shell_word(&self.snapshot.balancer.name),
            crate::model::kubecontexts_word(cluster)
        ))
    }

    /// NEGs that are yet to be made will be in the zones of the new cluster's nodes.
    async fn in_their_zones(&self, backends: Vec<Backend>) -> Vec<Backend> {
        let awaited = backends.iter().find(|backend| backend.is_awaited());
        let Some((awaited, new)) = awaited.zip(self.with_cluster(&self.request.to)) else { return backends };
        let needs = Needs::Cleanup { namespaces: &BTreeSet::new() };
        let clusters = new.read_clusters(|_| true, needs, &mut Report::default()).await;
        let groups = clusters.iter().flat_map(|facts| facts.nodes_by_likely_group().into_keys());
        let placed: Vec<Backend> = groups.map(|group| Backend { group, ..awaited.clone() }).collect();
        if placed.is_empty() { backends } else { placed }
    }

    async fn warn_of_short_hold(&self) {
        let Session { google, log, timeouts, .. } = self.session;
        let Snapshot { current, backend_services, .. } = &self.snapshot;
        let services = current.user_services().filter_map(|one| backend_services.get(&one.link));
        let links: Vec<&Link> = services.flat_map(|found| &found.health_checks).collect();
        let checks = links.iter().zip(join_all(links.iter().map(|link| google.get(link))).await);
        let checks = checks
            .filter_map(|(link, found)| parse_resource::<compute::HealthCheck>(link, &found.ok()??).ok());
        let to_notice = checks.map(|check| check.time_to_notice()).max();
        let to_settle = self.request.check.as_ref().map(|_| timeouts.settle);
        let warn_if_longer = |needed: Option<Duration>, why: &str, hint: &str| {
            if let Some(needed) = needed.filter(|needed| *needed > self.request.hold) {
                let (hold, needed) = (short_duration(self.request.hold), short_duration(needed));
                let message = format!("a hold of {hold} is shorter than the {needed} that {why}");
                log.warn(Problem::new(message).hint(hint));
            }
        };
        let hint = "Lengthen --hold, or shorten the health check.";
        warn_if_longer(to_notice, "the health check needs to notice a failure", hint);
        let hint = "The check may pass before the move shows. Lengthen --hold.";
        warn_if_longer(to_settle, "a move may take to reach Google's proxies", hint);
    }
}
