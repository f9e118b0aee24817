//! Reads all that a command asks for, in as few waves as the answers allow.

mod attached;
mod clusters;
mod gke;
mod negs;
mod resources;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;

use super::execute::Replan;
use super::reader::{
    BACK, FRONT, Listing, Read, Reader, file_firewalls, file_listings, file_readings, file_target_pools,
    file_uses, only_if,
};
use super::{Session, State};
use crate::cluster::{Cluster, Needs};
use crate::model::{
    BackendKind, ClusterFacts, ClusterReads, FIREWALL_PATTERN, Link, Manifest, Operation, Parts, Problem,
    Reads, Report, ResourceType, ServicePortRef, Snapshot, Verb, compute, extend_new, listed,
};
use crate::model::{Migration, Purpose};
use crate::plan::History;

/// For reads that may be aimed at a region that is down, and that the command can do without.
pub const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);

/// What earlier rounds saw and later ones may no longer find.
#[derive(Default)]
pub struct Memory {
    /// False for a preview, which shows what is there now.
    may_wait: bool,
    needs_warm_up: bool,
    pub history: Option<History>,
    ingress: Option<String>,
    is_serving: Option<bool>,
    namespaces: BTreeSet<String>,
    given_up_on: BTreeSet<String>,
    /// Why each drained cluster could not be read. A dead one would cost every round its deadline.
    unreachable: Vec<Problem>,
    negs_given_grace: BTreeSet<Link>,
}

impl Memory {
    pub fn for_writing(history: Option<History>) -> Self {
        Self { may_wait: true, history, ..Self::default() }
    }

    /// Prepares the next round, and returns the conflicts among the reasons.
    pub fn take_up(&mut self, reasons: Vec<Replan>) -> Vec<Problem> {
        let mut conflicts = Vec::new();
        for reason in reasons {
            match reason {
                Replan::Conflict(problem) => conflicts.push(problem),
                Replan::Unprobed => self.needs_warm_up = true,
                Replan::Waited | Replan::CapacityChanged => {}
            }
        }
        conflicts
    }
}

impl Session {
    /// `None` if too little could be read to look for more problems.
    pub(super) async fn observe(
        &self,
        reads: &Reads<'_>,
        memory: &mut Memory,
        report: &mut Report,
    ) -> Option<Snapshot> {
        let parts = Parts { firewall: reads.parts.firewall && !self.skip_firewall, ..reads.parts };
        let snapshot = Snapshot::new(self.balancer.clone(), parts);
        let mut observer = Observer { session: self, reads, memory, snapshot };
        let entry = self.log.begin(Verb::Read, &format!("project {}", self.balancer.project), None);
        let is_read = if parts.backends {
            // Boxed, as it holds every read at once and would fill a small stack.
            Box::pin(observer.everything(report)).await
        } else {
            observer.capacities(report).await
        };
        entry.end(State::Done);
        let Observer { mut snapshot, memory, .. } = observer;
        // Once `delete` has removed the status, nothing else tells the Ingress's name.
        memory.ingress = snapshot.current.status.ingress.take().or(memory.ingress.take());
        snapshot.current.status.ingress = memory.ingress.clone();
        (snapshot.read_at, snapshot.needs_warm_up) = (Timestamp::now(), memory.needs_warm_up);
        is_read.and(Some(snapshot))
    }

    /// The URL map and its backend services, and nothing else: all that is sure to be needed during an outage.
    pub async fn routed(&self) -> Result<Snapshot, Problem> {
        let google = self.google.impatient(OUTAGE_PATIENCE);
        let mut snapshot = Snapshot::new(self.balancer.clone(), Parts::default());
        snapshot.is_serving = true;
        let roles = [ResourceType::URL_MAP, ResourceType::HTTP_RULE, ResourceType::HTTPS_RULE];
        let [map, http, https] = roles.map(|role| self.balancer.kubemci_link(role, None));
        for link in [map, self.balancer.hashed_link(ResourceType::URL_MAP, ""), http, https] {
            if !snapshot.current.status.exists()
                && let Some(resource) = google.get(&link).await?
            {
                snapshot.insert(link, resource)?;
                snapshot.parse();
            }
        }
        let ports = snapshot.current.status.gateway.iter().flat_map(|gateway| &gateway.port_maps);
        let port_maps = ports.map(|port| self.balancer.port_link(ResourceType::URL_MAP, *port)).collect();
        for (link, reading) in (Reader { google: &google, ..self.reader() }).each(port_maps).await {
            if let Some(resource) = reading? {
                snapshot.insert(link, resource)?;
                snapshot.parse();
            }
        }
        let mut services: BTreeSet<Link> = snapshot.current.named_services().into_iter().cloned().collect();
        services.retain(|link| link.collection == ResourceType::BACKEND_SERVICE.collection);
        // A migration's copies exist before they get routes, and after.
        if snapshot.current.status.migration.as_ref().is_some_and(Migration::uses_copies) {
            let originals = services.iter().filter(|link| Purpose::of(link).is_none());
            let copies =
                originals.flat_map(|link| Purpose::ALL.map(|purpose| self.balancer.copy_link(link, purpose)));
            services.extend(copies.collect::<Vec<_>>());
        }
        file_readings(&mut snapshot, Reader { google: &google, ..self.reader() }.each(services).await);
        snapshot.parse();
        // A drain goes on past a backend service that it cannot attribute, as past one that it cannot read.
        for (link, problem) in snapshot.unattributed() {
            if link.collection != ResourceType::BACKEND_SERVICE.collection {
                return Err(problem);
            }
            snapshot.unreadable.insert(link, problem);
        }
        Ok(snapshot)
    }
}

struct Observer<'a> {
    session: &'a Session,
    reads: &'a Reads<'a>,
    memory: &'a mut Memory,
    snapshot: Snapshot,
}

impl<'a> Observer<'a> {
    fn manifest(&self) -> Option<&'a Manifest> {
        if let ClusterReads::Declared(manifest) = self.reads.clusters { Some(manifest) } else { None }
    }

    /// Whether the clusters that are read are about to serve.
    fn attaches(&self) -> bool {
        matches!(self.reads.clusters, ClusterReads::Declared(_) | ClusterReads::Routed) || self.follows()
    }

    /// Whether they serve already. Their records then tell their networks, and each is followed on its own.
    fn follows(&self) -> bool {
        matches!(self.reads.clusters, ClusterReads::Attached)
    }

    async fn capacities(&mut self, report: &mut Report) -> Option<()> {
        // An operation on one backend service must not hold up the drain of the others, so the plan waits last.
        let mut running = self.session.running_operations().await;
        self.snapshot = report.take(self.session.routed().await)?;
        running.retain(|Operation { target, .. }| {
            self.snapshot.has(target) || self.snapshot.unreadable.contains_key(target)
        });
        self.snapshot.running = running;
        if !self.reads.may_be_partial {
            extend_new(&mut report.errors, self.snapshot.unreadable.values().cloned());
        }
        // A cluster is asked who it is only if the balancer does not know the name.
        let current = &self.snapshot.current;
        let is_unknown =
            |cluster: &Cluster| !current.backends().any(|backend| backend.cluster() == cluster.name());
        let (needs, mut failures) = (Needs::Cleanup { namespaces: &BTreeSet::new() }, Report::default());
        self.snapshot.clusters = self.session.read_clusters(is_unknown, needs, &mut failures).await;
        extend_new(&mut report.warnings, failures.errors);
        Some(())
    }

    /// The balancer's own resources and the clusters. Returns the instance groups, and the Shared VPC's host.
    async fn balancer_and_clusters(
        &mut self,
        operations_ended: impl Future<Output = Read<()>>,
        report: &mut Report,
    ) -> Option<(Listing, Option<String>)> {
        let (session, reader) = (self.session, self.session.reader());
        let (parts, manifest) = (self.snapshot.parts, self.manifest());
        let is_for_certificates =
            |role| [ResourceType::CERTIFICATE, ResourceType::HTTPS_PROXY].contains(&role);
        let front = FRONT
            .into_iter()
            .filter(|role| parts.frontend || (parts.certificates && is_for_certificates(*role)));
        let roles: Vec<ResourceType> = BACK.into_iter().chain(front).collect();
        let own_project = BTreeSet::from([reader.project.to_owned()]);
        let mut cluster_report = Report::default();
        extend_new(
            &mut cluster_report.errors,
            self.reads.unreachable.iter().chain(&self.memory.unreachable).cloned(),
        );
        let skipped: BTreeSet<String> =
            cluster_report.errors.iter().filter_map(|one| one.cluster.clone()).collect();
        let declared = async {
            let is_chosen = |cluster: &Cluster| !skipped.contains(cluster.name());
            Some(session.read_clusters(is_chosen, Needs::Balancer(manifest?), &mut cluster_report).await)
        };
        let impatient = session.google.impatient(OUTAGE_PATIENCE);
        let project = async {
            operations_ended.await?;
            Ok::<_, Problem>(tokio::join!(
                reader.collections(&roles),
                reader.instance_groups(),
                only_if(parts.firewall, reader.firewalls(own_project, Some(FIREWALL_PATTERN))),
                only_if(parts.firewall, impatient.shared_vpc_host(reader.project)),
            ))
        };
        let (project, clusters) = tokio::join!(project, declared);
        let Some((listings, groups, firewalls, host)) = report.take(project) else {
            report.absorb(cluster_report);
            return None;
        };
        file_listings(&mut self.snapshot, listings, report);
        if !report.errors.is_empty() {
            report.absorb(cluster_report);
            return None;
        }
        self.snapshot.parse();
        self.snapshot.clusters = clusters.unwrap_or_default();
        self.go_on_without_drained(&mut cluster_report);
        report.absorb(cluster_report);
        report.take(self.snapshot.check_attribution())?;
        self.snapshot.is_serving = *self.memory.is_serving.get_or_insert_with(|| is_serving(&self.snapshot));
        let mut firewalls = firewalls.unwrap_or_default();
        // Only `doctor` asks what other balancers' rules let through, and it reads them itself.
        for rules in firewalls.iter_mut().filter_map(|(_, listing)| listing.as_mut().ok()) {
            rules.retain(|(link, rule)| !self.snapshot.is_unrelated(link, rule));
        }
        file_firewalls(&mut self.snapshot, firewalls);
        self.clusters(report).await;
        if self.attaches() && !self.follows() && self.snapshot.clusters.is_empty() {
            return None;
        }
        // The host is only a place to look for a rule that a dead run left, so not knowing it is no error.
        Some((groups, host.and_then(Result::ok).flatten()))
    }

    async fn everything(&mut self, report: &mut Report) -> Option<()> {
        let (session, reader) = (self.session, self.session.reader());
        let operations_ended = session.finish_operations(reader.project).boxed().shared();
        let is_removal = !self.attaches() && !self.snapshot.parts.frontend;
        // In a large project this takes many pages, and the clusters need not wait for them.
        let users_of_groups = async {
            operations_ended.clone().await.ok()?;
            Some(tokio::join!(reader.uses(), only_if(is_removal, reader.target_pools())))
        };
        let own = self.balancer_and_clusters(operations_ended.clone(), report).boxed();
        let (own, users) = tokio::join!(own, users_of_groups);
        let ((groups, host), (uses, pools)) = own.zip(users)?;

        file_target_pools(&mut self.snapshot, pools);
        let uses_groups = self.may_use(BackendKind::InstanceGroups);
        match file_uses(&mut self.snapshot, uses) {
            Err(problem) if self.attaches() && uses_groups => report.error(problem),
            Err(problem) => report.warn(leftovers(problem)),
            Ok(()) if self.snapshot.unreachable_scopes.is_empty() => {}
            Ok(()) => {
                let scopes = listed(&self.snapshot.unreachable_scopes);
                report.warn(leftovers(Problem::new(format!(
                    "Google could not list the backend services in {scopes}"
                ))));
            }
        }
        match groups {
            Err(problem) if uses_groups => report.warn(leftovers(problem)),
            groups => file_listings(&mut self.snapshot, groups.ok().map(Ok), report),
        }
        let errors_before = report.errors.len();
        if let Some(host) = &host {
            report.take(session.finish_operations(host).await);
        }
        self.gke_balancer(report).await;
        self.named_resources(uses_groups, report).await;
        if self.attaches() {
            if self.may_use(BackendKind::Negs) {
                self.negs(report).await;
            }
            self.node_networks(host.as_ref()).await;
        }
        self.what_they_lead_to(host, report).await;
        // A zone that cannot be read holds up only its own cluster.
        if self.follows() {
            extend_new(&mut report.unfinished, report.errors.drain(errors_before..));
        }
        // Pre-shared certificates were read by name.
        self.snapshot.parse();
        if report.errors.len() == errors_before { Some(()) } else { None }
    }

    /// A cheap guess that errs towards yes, to spare reads and permissions.
    fn may_use(&self, kind: BackendKind) -> bool {
        let (is_neg, default_backend) =
            (kind == BackendKind::Negs, ServicePortRef::cluster_default().service);
        let suits = |cluster: &ClusterFacts| {
            if cluster.is_autopilot() {
                return is_neg;
            }
            cluster.services.iter().any(|(name, service)| {
                // GKE's default backend has NEGs only if someone else has asked for them.
                let has_negs = |port| {
                    if *name == default_backend {
                        service.exposes_neg(port)
                    } else {
                        service.suits_negs(port)
                    }
                };
                service.ports.iter().any(|port| has_negs(port.number) == is_neg)
            })
        };
        let Snapshot { clusters, current, .. } = &self.snapshot;
        let is_gateway =
            self.manifest().map_or(current.status.is_from_gateway(), |one| one.source.gateway().is_some());
        // A takeover keeps the kind that GKE's balancer has, whatever would suit the Services.
        self.reads.gke_ingress.is_some()
            || (is_neg && is_gateway)
            || self.reads.backend_kind.map_or_else(|| clusters.iter().any(suits), |asked| asked == kind)
            || current.backends().any(|backend| backend.is_neg() == is_neg)
    }
}

/// Someone else's forwarding rule may lead to our URL map too.
fn is_serving(snapshot: &Snapshot) -> bool {
    let Some((map, _)) = snapshot.url_map() else { return false };
    let leads_here = |(link, rule): (&Link, &compute::ForwardingRule)| {
        let proxy = rule.target.as_ref().and_then(|target| snapshot.proxies.get(target));
        snapshot.owns(link) || proxy.is_some_and(|proxy| proxy.url_map.as_ref() == Some(map))
    };
    !snapshot.parts.frontend || snapshot.forwarding_rules.iter().any(leads_here)
}

fn leftovers(problem: Problem) -> Problem {
    problem.hint("Named ports or NEG annotations that are no longer needed may stay. They do no harm, and the next run removes them.")
}
