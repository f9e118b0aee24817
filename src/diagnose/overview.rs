//! The state of one balancer, as `get-status` shows it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::departure::{Departure, departure};
use super::health::Tally;
use crate::model::{HealthReadings, Json, Live, Member, Role, Status, listed, target_of};

#[derive(Serialize)]
pub struct Overview {
    pub name: String,
    pub ip: String,
    /// As the status lists them.
    #[serde(skip)]
    pub listed_clusters: BTreeSet<String>,
    pub dns_name: Option<String>,
    pub clusters: Vec<ClusterState>,
    pub front_ends: Vec<FrontEnd>,
    pub certificates: Vec<CertificateState>,
    pub migration: Option<MigrationState>,
    /// The clusters that are drained, and those that were asked about and are not attached.
    pub departures: Vec<Departure>,
}

#[derive(Serialize)]
pub struct ClusterState {
    pub name: String,
    pub healthy: usize,
    pub total: usize,
    /// The most that any of its backends has.
    pub capacity: f64,
    /// False for groups that kubemci attached, which then stand under their own name.
    pub claimed: bool,
    pub backends: Vec<BackendState>,
}

#[derive(Serialize)]
pub struct BackendState {
    pub service: String,
    pub backend_service: String,
    pub healthy: usize,
    pub total: usize,
    /// Groups whose health is in neither count.
    pub unreadable_groups: usize,
    pub capacity: f64,
    pub mode: String,
    pub kind: &'static str,
    pub zones: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct FrontEnd {
    pub name: String,
    pub ip: String,
    pub port: u16,
    pub protocol: &'static str,
    pub redirects_to_https: bool,
}

#[derive(Serialize)]
pub struct CertificateState {
    pub name: String,
    /// Google's state for a managed one; else `SELF_MANAGED`, or `UNREADABLE`.
    pub state: String,
    pub expires: Option<String>,
    /// With each one's state, if it is managed.
    pub domains: BTreeMap<String, Option<String>>,
}

#[derive(Serialize)]
pub struct MigrationState {
    pub from: String,
    pub to: String,
    pub going_back: bool,
}

/// `unsettled` is how long the proxies may still lag behind a drain, unless that has been waited out.
pub fn overview(status: Status, live: &Live, health: &HealthReadings, unsettled: Option<&str>) -> Overview {
    let members = live.serving_members();
    let names = Names::new(&status, &members, live);
    let clusters = clusters(&names, live, health);
    let mut departures = Vec::new();
    for cluster in clusters.iter().filter(|cluster| cluster.capacity == 0.0) {
        let own: Vec<&Member> = members.iter().filter(|member| names.of(member) == cluster.name).collect();
        let uid = own.iter().find_map(|member| Some(member.claim.as_ref()?.uid.as_str()));
        departures.push(departure(&cluster.name, uid, &own, true, unsettled, live));
    }
    for facts in live.clusters.iter().filter(|facts| !members.iter().any(|member| facts.is_home_of(member))) {
        // A cluster so old that its groups are plain `k8s-ig` cannot be told by its UID.
        let plain = live.group_uses.keys().filter(|group| Some(&group.name) == facts.group_name.as_ref());
        let groups: Vec<Member> =
            plain.filter_map(|group| Member::of(&serde_json::json!({"group": group}))).collect();
        departures.push(departure(
            &facts.name,
            Some(&facts.uid),
            &groups.iter().collect::<Vec<_>>(),
            false,
            None,
            live,
        ));
    }
    Overview {
        listed_clusters: status.cluster_names(),
        name: status.name,
        ip: status.ip,
        dns_name: status.dns_name,
        clusters,
        front_ends: live
            .our_forwarding_rules()
            .map(|(link, rule)| front_end(&link.name, rule, live))
            .collect(),
        certificates: live
            .attached_certificates()
            .iter()
            .map(|link| certificate(&link.name, live.get(link)))
            .collect(),
        migration: status.migration.map(|migration| MigrationState {
            from: migration.from,
            to: migration.to,
            going_back: migration.going_back,
        }),
        departures,
    }
}

/// Names unclaimed groups after their cluster, where a kubeconfig or elimination tells which that is.
struct Names<'a> {
    live: &'a Live,
    only_unclaimed: Option<String>,
}

impl<'a> Names<'a> {
    fn new(status: &Status, members: &[Member], live: &'a Live) -> Self {
        let mut unclaimed = status.cluster_names();
        unclaimed.retain(|name| !members.iter().any(|member| member.cluster() == name));
        Self { live, only_unclaimed: unclaimed.pop_first().filter(|_| unclaimed.is_empty()) }
    }

    fn of<'m>(&'m self, member: &'m Member) -> &'m str {
        let context =
            || self.live.clusters.iter().find(|facts| facts.is_home_of(member)).map(|facts| &facts.name);
        member
            .claim
            .is_none()
            .then(|| context().or(self.only_unclaimed.as_ref()))
            .flatten()
            .map_or(member.cluster(), String::as_str)
    }
}

fn clusters(names: &Names, live: &Live, health: &HealthReadings) -> Vec<ClusterState> {
    let mut clusters: BTreeMap<String, ClusterState> = BTreeMap::new();
    for (link, readings) in health {
        let Some(service) = live.get(link) else { continue };
        let members = Member::all_of(service);
        let mut by_cluster: BTreeMap<&str, Vec<&Member>> = BTreeMap::new();
        members.iter().for_each(|member| by_cluster.entry(names.of(member)).or_default().push(member));
        for (name, members) in by_cluster {
            let tally = Tally::of(members.iter().filter_map(|member| readings.get(&member.group)));
            let backend = BackendState {
                service: listed(target_of(service)),
                backend_service: link.name.clone(),
                healthy: tally.healthy,
                total: tally.total,
                unreadable_groups: tally.unreadable,
                capacity: members.iter().map(|member| member.capacity).fold(0.0, f64::max),
                mode: listed(members.iter().map(|member| &member.mode).collect::<BTreeSet<_>>()),
                kind: if members.iter().any(|member| member.is_neg()) { "negs" } else { "instance-groups" },
                zones: members.iter().filter_map(|member| member.group.zone().map(Into::into)).collect(),
            };
            let claimed = members.iter().all(|member| member.claim.is_some());
            let empty = || ClusterState {
                name: name.into(),
                healthy: 0,
                total: 0,
                capacity: 0.0,
                claimed,
                backends: Vec::new(),
            };
            let cluster = clusters.entry(name.into()).or_insert_with(empty);
            cluster.healthy += backend.healthy;
            cluster.total += backend.total;
            cluster.capacity = cluster.capacity.max(backend.capacity);
            cluster.backends.push(backend);
        }
    }
    clusters.values_mut().for_each(|cluster| cluster.backends.sort_by(|a, b| a.service.cmp(&b.service)));
    clusters.into_values().collect()
}

fn front_end(name: &str, rule: &Value, live: &Live) -> FrontEnd {
    let proxy = rule.link("target");
    let map = proxy.as_ref().and_then(|proxy| live.get(&live.get(proxy)?.link("urlMap")?));
    FrontEnd {
        name: name.into(),
        ip: rule.text("IPAddress").into(),
        port: rule.text("portRange").split('-').next().and_then(|port| port.parse().ok()).unwrap_or_default(),
        protocol: if proxy.is_some_and(|proxy| proxy.collection == Role::HTTPS_PROXY.collection) {
            "HTTPS"
        } else {
            "HTTP"
        },
        redirects_to_https: map.is_some_and(|map| map["defaultUrlRedirect"]["httpsRedirect"] == true),
    }
}

fn certificate(name: &str, found: Option<&Value>) -> CertificateState {
    let certificate = found.unwrap_or(&Value::Null);
    let managed = &certificate["managed"];
    let state_of = |domain: &str| {
        [domain.to_owned(), format!("{domain}.")]
            .iter()
            .find_map(|key| managed["domainStatus"][key].as_str())
            .map(Into::into)
    };
    let domains = managed
        .texts("domains")
        .chain(certificate.texts("subjectAlternativeNames"))
        .map(|domain| domain.trim_end_matches('.'));
    CertificateState {
        name: name.into(),
        state: managed["status"]
            .as_str()
            .unwrap_or(if found.is_some() { "SELF_MANAGED" } else { "UNREADABLE" })
            .into(),
        expires: certificate["expireTime"].as_str().map(Into::into),
        domains: domains.map(|domain| (domain.to_owned(), state_of(domain))).collect(),
    }
}
