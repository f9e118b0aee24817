//! Reads all that an intent depends on, in as few waves as the answers allow.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;

use super::reader::{
    self, BACK, FRONT, Reader, file_firewalls, file_listings, file_readings, file_uses, only_if,
};
use super::{Session, State};
use crate::cluster::{Cluster, Needs};
use crate::model::{
    BackendKind, ClusterFacts, INSTANCE_GROUPS, Intent, Json, Link, Live, NAME_PATTERN,
    OUR_GROUP_DESCRIPTION, ObjectName, Problem, Report, Role, Setting, Target, Verb, target_of,
};

/// For reads that may be aimed at a region that is down, and that the command can do without.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);

/// What earlier rounds saw and later ones may no longer find.
#[derive(Default)]
pub struct Memory {
    pub warm_up: bool,
    pub ingress_name: Option<ObjectName>,
    is_serving: Option<bool>,
    namespaces: BTreeSet<String>,
    given_up_on: BTreeSet<String>,
}

/// `None` if too little could be read to look for more problems.
pub async fn observe(
    session: &Session,
    intent: &Intent,
    memory: &mut Memory,
    report: &mut Report,
) -> Option<Live> {
    let mut observer = Observer { session, intent, memory, live: Live::new(session.balancer.clone()) };
    let entry = session.journal.begin(Verb::Read, &format!("project {}", session.balancer.project), None);
    let is_read = match intent {
        Intent::SetCapacity { .. } | Intent::Migrate(_) => observer.capacities(report).await,
        _ => observer.everything(report).await,
    };
    entry.end(State::Done);
    is_read.map(|()| observer.live)
}

impl Session {
    /// The URL map and its backend services, and nothing else: all that is sure to be needed during an outage.
    pub async fn routed(&self) -> Result<Live, Problem> {
        let google = self.google.impatient(OUTAGE_PATIENCE);
        let reader = Reader { google: &google, project: &self.balancer.project };
        let mut live = Live::new(self.balancer.clone());
        live.is_serving = true;
        let roles = [Role::URL_MAP, Role::HTTP_RULE, Role::HTTPS_RULE];
        let [map, http, https] = roles.map(|role| self.balancer.kubemci_link(role, None));
        for link in [map, self.balancer.hashed_link(Role::URL_MAP, ""), http, https] {
            if live.status().is_none()
                && let Some(resource) = google.get(&link).await?
            {
                live.insert(link, resource);
            }
        }
        let services = reader.each(live.routed_services()).await;
        file_readings(&mut live, services);
        Ok(live)
    }

    /// The clusters that could be read; the others' problems are in the report.
    pub async fn read_clusters(
        &self,
        is_chosen: impl Fn(&Cluster) -> bool,
        needs: Needs<'_>,
        report: &mut Report,
    ) -> Vec<ClusterFacts> {
        let readings =
            join_all(self.clusters.iter().filter(|cluster| is_chosen(cluster)).map(|cluster| async move {
                let mut report = Report::default();
                let entry = self.journal.begin(Verb::Read, "the API server", Some(cluster.name()));
                let facts = cluster.read(&needs, &mut report).await;
                entry.end(State::Done);
                (facts, report)
            }));
        let (facts, reports): (Vec<_>, Vec<_>) = readings.await.into_iter().unzip();
        reports.into_iter().for_each(|part| report.absorb(part));
        facts.into_iter().flatten().collect()
    }
}

struct Observer<'a> {
    session: &'a Session,
    intent: &'a Intent,
    memory: &'a mut Memory,
    live: Live,
}

impl<'a> Observer<'a> {
    fn reader(&self) -> Reader<'a> {
        self.session.reader()
    }

    fn attaches(&self) -> bool {
        matches!(self.intent, Intent::Create(_) | Intent::Add(_))
    }

    async fn capacities(&mut self, report: &mut Report) -> Option<()> {
        self.live = report.take(self.session.routed().await)?;
        if matches!(self.intent, Intent::Migrate(_)) {
            self.live.unreadable.values().for_each(|problem| report.error(problem.clone()));
        }
        // A cluster is asked who it is only if the balancer does not know the name.
        let attached = self.live.members();
        let is_unknown =
            |cluster: &Cluster| !attached.iter().any(|member| member.cluster() == cluster.name());
        let mut failures = Report::default();
        self.live.clusters = self
            .session
            .read_clusters(is_unknown, Needs::Cleanup { namespaces: &BTreeSet::new() }, &mut failures)
            .await;
        failures.errors.into_iter().for_each(|problem| report.warn(problem));
        Some(())
    }

    async fn everything(&mut self, report: &mut Report) -> Option<()> {
        let (session, reader) = (self.session, self.reader());
        let is_whole = matches!(self.intent, Intent::Create(_) | Intent::Delete { .. });
        let roles: Vec<Role> = BACK.into_iter().chain(FRONT.into_iter().filter(|_| is_whole)).collect();
        let own_project = BTreeSet::from([reader.project.to_owned()]);
        let mut cluster_report = Report::default();
        let declared = async {
            let Intent::Create(declaration) = self.intent else { return None };
            Some(
                session
                    .read_clusters(|_| true, Needs::Balancer(&declaration.manifest), &mut cluster_report)
                    .await,
            )
        };
        let impatient = session.google.impatient(OUTAGE_PATIENCE);
        let (listings, uses, groups, firewalls, host, clusters) = tokio::join!(
            reader.collections(&roles),
            reader.uses(),
            reader.instance_groups(),
            only_if(!session.skip_firewall, reader.firewalls(own_project, Some(NAME_PATTERN))),
            only_if(!session.skip_firewall, impatient.shared_vpc_host(reader.project)),
            declared,
        );
        file_listings(&mut self.live, listings, report);
        let is_project_read = report.errors.is_empty();
        report.absorb(cluster_report);
        is_project_read.then_some(())?;
        self.live.is_serving =
            *self.memory.is_serving.get_or_insert_with(|| is_serving(&self.live, is_whole));
        file_firewalls(&mut self.live, firewalls.unwrap_or_default());
        self.live.clusters = clusters.unwrap_or_default();
        self.clusters(report).await;
        if self.attaches() && self.live.clusters.is_empty() {
            return None;
        }

        let uses_groups = self.may_use(BackendKind::InstanceGroups);
        match file_uses(&mut self.live, uses) {
            Err(problem) if self.attaches() && uses_groups => report.error(problem),
            Err(problem) => report.warn(leftovers(problem)),
            Ok(()) => {}
        }
        match groups {
            Err(problem) if uses_groups => report.warn(leftovers(problem)),
            groups => file_listings(&mut self.live, groups.ok().map(Ok), report),
        }
        // The host is only a place to look for a rule that a dead run left, so not knowing it is no error.
        let host = host.and_then(Result::ok).flatten();
        let errors_before = report.errors.len();
        self.named_resources(uses_groups, report).await;
        self.what_they_lead_to(host, report).await;
        (report.errors.len() == errors_before).then_some(())
    }

    /// Reads the clusters where what to ask for depends on what the project holds.
    async fn clusters(&mut self, report: &mut Report) {
        let (session, live) = (self.session, &self.live);
        let targets = live.owned().filter_map(|(_, resource)| target_of(resource));
        let stored = live.status().and_then(|status| ObjectName::parse(&status.ingress?));
        let namespaces = &mut self.memory.namespaces;
        namespaces.extend(targets.map(|target| target.service).chain(stored).map(|name| name.namespace));
        match self.intent {
            Intent::Create(declaration) => {
                let ingress = &declaration.manifest.ingress;
                let mut left = namespaces.clone();
                left.retain(|namespace| *namespace != ingress.name.namespace);
                left.retain(|namespace| {
                    !ingress.targets().iter().any(|target| target.service.namespace == *namespace)
                });
                if !left.is_empty() && report.errors.is_empty() {
                    let more =
                        session.read_clusters(|_| true, Needs::Cleanup { namespaces: &left }, report).await;
                    for extra in more {
                        let facts = self.live.clusters.iter_mut().find(|facts| facts.name == extra.name);
                        facts.into_iter().for_each(|facts| facts.services.extend(extra.services.clone()));
                    }
                }
            }
            Intent::Add(_) => {
                let services = live.routed_targets().into_iter().map(|target| target.service).collect();
                self.live.clusters =
                    session.read_clusters(|_| true, Needs::Services(&services), report).await;
            }
            _ => self.leaving_clusters(report).await,
        }
    }

    async fn leaving_clusters(&mut self, report: &mut Report) {
        let (session, memory) = (self.session, &mut *self.memory);
        let (named, may_skip) = match self.intent {
            Intent::Delete { ingress, force } => (ingress.as_ref(), *force),
            Intent::Remove(leaving) => (leaving.ingress.as_ref(), true),
            _ => (None, false),
        };
        memory.namespaces.extend(named.map(|name| name.namespace.clone()));
        // A copy can be all that is left to tell where our annotations are, so finding one may call for a second look.
        let mut failures = Report::default();
        loop {
            let is_chosen = |cluster: &Cluster| !memory.given_up_on.contains(cluster.name());
            let read = session
                .read_clusters(is_chosen, Needs::Cleanup { namespaces: &memory.namespaces }, &mut failures)
                .await;
            let unread = session
                .clusters
                .iter()
                .map(Cluster::name)
                .filter(|name| !read.iter().any(|facts| facts.name == *name));
            memory.given_up_on.extend(unread.map(str::to_owned));
            let known = memory.namespaces.len();
            for (name, copy) in read.iter().flat_map(|facts| facts.copies(&session.balancer)) {
                let has_no_default = copy["spec"]["defaultBackend"].is_null();
                memory.namespaces.insert(name.namespace.clone());
                memory.namespaces.extend(has_no_default.then(|| Target::cluster_default().service.namespace));
            }
            self.live.clusters = read;
            if memory.namespaces.len() == known {
                break;
            }
        }
        for problem in std::mem::take(&mut failures.errors) {
            match may_skip {
                true => report.warn(problem.hint(
                    "If that cluster still exists, its copy of the Ingress and any NEG annotations stay.",
                )),
                false => {
                    report.error(problem.hint(
                        "Leave it out of --kubecontexts, or pass --force to go on without cleaning it.",
                    ))
                }
            }
        }
        report.absorb(failures);
    }

    /// A cheap guess that errs towards yes, to spare reads and permissions.
    fn may_use(&self, kind: BackendKind) -> bool {
        let asked = if let Intent::Create(declaration) = self.intent { declaration.backends } else { None };
        let is_neg = kind == BackendKind::Negs;
        let mut services = self.live.clusters.iter().flat_map(|cluster| cluster.services.values());
        asked.map_or_else(|| services.any(|service| service.suits_negs() == is_neg), |asked| asked == kind)
            || self.live.members().iter().any(|member| member.is_neg() == is_neg)
    }

    async fn named_resources(&mut self, uses_groups: bool, report: &mut Report) {
        let (session, reader, live) = (self.session, self.reader(), &self.live);
        let attached: BTreeSet<Link> = live.members().into_iter().map(|member| member.group).collect();
        let serving = || live.clusters.iter().filter(|_| self.attaches());
        let likely =
            serving().filter(|_| uses_groups).flat_map(|cluster| cluster.nodes_by_likely_group().into_keys());
        let needed: BTreeSet<Link> = likely.filter(|link| live.get(link).is_none()).collect();
        let other_groups =
            attached.iter().filter(|link| link.collection == INSTANCE_GROUPS && !needed.contains(link));
        let optional = other_groups
            .cloned()
            .chain(self.policies_and_certificates())
            .filter(|link| live.get(link).is_none());
        let services = serving().flat_map(|cluster| cluster.services.values());
        let negs = services.flat_map(|service| {
            service.neg_status.names.keys().flat_map(|port| service.neg_status.groups(reader.project, *port))
        });
        let new_negs = negs.filter(|link| !attached.contains(link)).collect();
        let vms = live
            .clusters
            .iter()
            .filter(|_| !matches!(self.intent, Intent::Delete { .. }))
            .map(|cluster| reader.sample_vm(cluster));
        let dns = self
            .dns_names()
            .into_iter()
            .map(|name| async move { Ok::<_, Problem>((session.google.dns_state(&name).await?, name)) });
        let impatient = session.google.impatient(OUTAGE_PATIENCE);
        let impatient = Reader { google: &impatient, ..self.reader() };

        let (groups, optional, negs, vms, dns) = tokio::join!(
            reader.each(needed.clone()),
            impatient.each(optional.collect::<BTreeSet<_>>()),
            only_if(self.may_use(BackendKind::Negs), reader.endpoint_groups(new_negs)),
            join_all(vms),
            join_all(dns),
        );
        let claimed: BTreeSet<String> =
            live.members().into_iter().filter_map(|member| Some(member.claim?.uid)).collect();
        // A claim remembers what the VM would tell.
        let is_vital = |cluster: &ClusterFacts| {
            self.attaches() && !session.skip_firewall && !claimed.contains(&cluster.uid)
        };
        let vms: Vec<_> = vms
            .into_iter()
            .zip(&live.clusters)
            .filter(|(vm, cluster)| vm.is_ok() || is_vital(cluster))
            .map(|(vm, _)| vm)
            .collect();
        file_listings(&mut self.live, vms.into_iter().chain(negs.unwrap_or_default()), report);
        file_readings(&mut self.live, groups.into_iter().chain(optional).collect());
        for (link, problem) in
            self.live.unreadable.iter().filter(|(link, _)| link.collection == INSTANCE_GROUPS)
        {
            if needed.contains(link) {
                report.error(problem.clone())
            } else {
                report.warn(leftovers(problem.clone()))
            }
        }
        self.live.dns = dns
            .into_iter()
            .filter_map(|state| report.take(state))
            .map(|(state, name)| (name, state))
            .collect();
    }

    /// Checked early if they can be read; if not, the write that uses them tells.
    fn policies_and_certificates(&self) -> Vec<Link> {
        let Intent::Create(declaration) = self.intent else { return Vec::new() };
        let manifest = &declaration.manifest;
        let configs = || self.live.clusters.iter().map(|cluster| &cluster.configs).chain([&manifest.configs]);
        let armor = configs()
            .flat_map(|configs| configs.backends.values())
            .flat_map(|config| &config.security_policy);
        let ssl =
            configs().flat_map(|configs| configs.frontends.values()).flat_map(|config| &config.ssl_policy);
        let named = (armor
            .map(|name| ("securityPolicies", name))
            .chain(ssl.map(|name| ("sslPolicies", name))))
        .chain(
            manifest.ingress.pre_shared_certificates.iter().map(|name| (Role::CERTIFICATE.collection, name)),
        );
        let links = named
            .filter(|(_, name)| !name.is_empty())
            .map(|(collection, name)| Link::global(&self.live.balancer.project, collection, name));
        links.chain(self.live.attached_certificates()).collect()
    }

    fn dns_names(&self) -> BTreeSet<String> {
        let status = self.live.status().unwrap_or_default();
        let mut names = status.dns_names_made;
        match self.intent {
            Intent::Create(declaration) => names.extend(match &declaration.dns_name {
                Setting::AsFound => status.dns_name,
                Setting::Off => None,
                Setting::On(name) => Some(name.clone()),
            }),
            Intent::Delete { .. } => {}
            _ => names.clear(),
        }
        names
    }

    /// Group members, networks, and the firewall rules of Shared VPC hosts.
    async fn what_they_lead_to(&mut self, host: Option<String>, report: &mut Report) {
        let (reader, live) = (self.reader(), &self.live);
        let likely: BTreeSet<Link> =
            live.clusters.iter().flat_map(|cluster| cluster.nodes_by_likely_group().into_keys()).collect();
        // Where a cluster's group is missing, its VMs may be in one of another name.
        let bare_zones: BTreeSet<_> =
            likely.iter().filter(|link| live.missing.contains(link)).map(|link| &link.scope).collect();
        let matters = |(link, group): &(&Link, &Value)| match likely.contains(link) {
            true => group.text("description") == OUR_GROUP_DESCRIPTION,
            false => bare_zones.contains(&link.scope),
        };
        let groups = live
            .all(INSTANCE_GROUPS)
            .filter(|_| self.attaches())
            .filter(matters)
            .map(|(link, _)| link.clone());
        let networks = reader::networks(live);
        let hosts = networks.iter().map(|network| network.project.clone()).chain(host);
        let hosts =
            hosts.filter(|project| project != reader.project && !self.session.skip_firewall).collect();
        let might_be_legacy =
            networks.iter().filter(|_| self.attaches() && self.may_use(BackendKind::Negs)).cloned();

        let (members, firewalls, networks) = tokio::join!(
            reader.members_of(groups.collect()),
            reader.firewalls(hosts, Some(NAME_PATTERN)),
            reader.each(might_be_legacy)
        );
        self.live.group_members = members.into_iter().filter_map(|members| report.take(members)).collect();
        file_firewalls(&mut self.live, firewalls);
        file_readings(&mut self.live, networks);
    }
}

/// `knows_front` is whether the proxies were read. Someone else's may lead to our URL map.
fn is_serving(live: &Live, knows_front: bool) -> bool {
    let Some((map, _)) = live.our(Role::URL_MAP) else { return false };
    let mut proxies =
        [Role::HTTP_PROXY, Role::HTTPS_PROXY].into_iter().flat_map(|role| live.all(role.collection));
    let leads_here = |(link, proxy): (&Link, &Value)| {
        proxy.link("urlMap").as_ref() == Some(map)
            && live
                .all(Role::HTTP_RULE.collection)
                .any(|(_, rule)| rule.link("target").as_ref() == Some(link))
    };
    !knows_front || live.our_forwarding_rules().next().is_some() || proxies.any(leads_here)
}

fn leftovers(problem: Problem) -> Problem {
    problem.hint("Named ports or NEG annotations that are no longer needed may stay. They do no harm, and the next run removes them.")
}
