//! What a balancer's resources are called, and how they are recognised as its own.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    BackendService, Link, ObjectName, Port, Purpose, ServicePortRef, Status, compute, without_nulls,
};

/// Matches the name of every resource that kubemci or `mci` made.
pub const NAME_PATTERN: &str = "mci1-.*";
/// Matches the instance groups of GKE's controller.
pub const GROUP_PATTERN: &str = "k8s-ig.*";
/// The description of the instance groups that we had to make. They belong to their cluster, not to one balancer.
pub const OUR_GROUP_DESCRIPTION: &str = "Nodes of one Kubernetes cluster in one zone. Made by mci.";
/// Where Google's proxies and health checks connect from.
pub const GOOGLE_RANGES: [&str; 2] = ["130.211.0.0/22", "35.191.0.0/16"];
pub const NODE_PORTS: RangeInclusive<u16> = 30000..=32767;
const PREFIX: &str = "mci1-";
const OWNER_PHRASE: &str = "kubernetes multicluster loadbalancer ";
/// kubemci cuts a longer name here and adds `0`.
const LONGEST_WHOLE_NAME: usize = 62;

/// The part that a resource plays in a balancer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub collection: &'static str,
    /// Follows `mci1-` in the name.
    pub code: &'static str,
    /// Starts the description.
    pub title: &'static str,
}

impl ResourceType {
    pub const HEALTH_CHECK: Self = Self::new("healthChecks", "hc", "Health check");
    pub const BACKEND_SERVICE: Self = Self::new("backendServices", "be", "Backend service");
    pub const URL_MAP: Self = Self::new("urlMaps", "um", "URL map");
    pub const REDIRECT_MAP: Self = Self::new("urlMaps", "rm", "HTTPS redirect");
    pub const CERTIFICATE: Self = Self::new("sslCertificates", "ssl", "SSL cert");
    pub const HTTP_PROXY: Self = Self::new("targetHttpProxies", "tp", "Target http proxy");
    pub const HTTPS_PROXY: Self = Self::new("targetHttpsProxies", "tps", "Target https proxy");
    pub const HTTP_RULE: Self = Self::new("forwardingRules", "fw", "http forwarding rule");
    pub const HTTPS_RULE: Self = Self::new("forwardingRules", "fws", "https forwarding rule");
    pub const HTTP_RULE_V6: Self = Self::new("forwardingRules", "fw6", "IPv6 http forwarding rule");
    pub const HTTPS_RULE_V6: Self = Self::new("forwardingRules", "fws6", "IPv6 https forwarding rule");
    pub const SPARE_HTTP_RULE: Self = Self::new("forwardingRules", "fw2", "Second http forwarding rule");
    pub const SPARE_HTTPS_RULE: Self = Self::new("forwardingRules", "fws2", "Second https forwarding rule");
    /// GKE's ephemeral address, once reserved. Its description does not make it ours, so it is never released.
    pub const TAKEN_ADDRESS: Self = Self::new("addresses", "taken", "Address");
    pub const FIREWALL: Self = Self::new("firewalls", "fr", "Firewall rule");
    pub const ADDRESS: Self = Self::new("addresses", "ip", "Address");

    pub const ALL: [Self; 15] = [
        Self::HEALTH_CHECK,
        Self::BACKEND_SERVICE,
        Self::URL_MAP,
        Self::REDIRECT_MAP,
        Self::CERTIFICATE,
        Self::HTTP_PROXY,
        Self::HTTPS_PROXY,
        Self::HTTP_RULE,
        Self::HTTPS_RULE,
        Self::HTTP_RULE_V6,
        Self::HTTPS_RULE_V6,
        Self::SPARE_HTTP_RULE,
        Self::SPARE_HTTPS_RULE,
        Self::FIREWALL,
        Self::ADDRESS,
    ];

    const fn new(collection: &'static str, code: &'static str, title: &'static str) -> Self {
        Self { collection, code, title }
    }

    pub fn matches(&self, link: &Link) -> bool {
        link.collection == self.collection
            && link.name.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next()) == Some(self.code)
    }

    /// The port, if it is a resource of this type that was made for one port. `matches` is false for such a one.
    pub fn port_of(&self, link: &Link) -> Option<u16> {
        let mut parts = link.name.strip_prefix(PREFIX)?.strip_prefix('p')?.split('-');
        let port = parts.next()?.parse().ok()?;
        (link.collection == self.collection && parts.next() == Some(self.code)).then_some(port)
    }
}

/// One load balancer's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Balancer {
    pub project: String,
    pub name: String,
}

impl Balancer {
    /// kubemci's name for a resource, cut as kubemci would. `detail` is a node port, if the role has one.
    pub fn kubemci_link(&self, role: ResourceType, detail: Option<u16>) -> Link {
        let detail = detail.map(|port| format!("-{port}")).unwrap_or_default();
        self.link(role, &format!("{PREFIX}{}{detail}", role.code))
    }

    /// A name that no other balancer, and no other `identity` in this one, shares.
    pub fn hashed_link(&self, role: ResourceType, identity: &str) -> Link {
        self.link(role, &format!("{PREFIX}{}-{}", role.code, self.hash(identity)))
    }

    /// The same, with as much of the Service and port in front as leaves the hash uncut.
    pub fn target_link(&self, role: ResourceType, target: &ServicePortRef, identity: &str) -> Link {
        let hash = self.hash(&format!("{target} {identity}"));
        self.link(role, &format!("{PREFIX}{}-{}-{hash}", role.code, label(target, 24)))
    }

    /// The forwarding rule, proxy or URL map of one port.
    pub fn port_link(&self, role: ResourceType, port: u16) -> Link {
        self.link(role, &format!("{PREFIX}p{port}-{}-{}", role.code, self.hash("")))
    }

    /// The temporary copy of a backend service.
    pub fn copy_link(&self, original: &Link, purpose: Purpose) -> Link {
        self.link(ResourceType::BACKEND_SERVICE, &purpose.stem(original))
    }

    fn hash(&self, identity: &str) -> String {
        short_hash(&format!("{}\n{identity}", self.name), 10)
    }

    /// The rule for one network, in that network's project.
    pub fn firewall_link(&self, network: &Link) -> Link {
        let link = self.hashed_link(ResourceType::FIREWALL, &format!("{} {}", self.project, network.name));
        Link::global(&network.project, &link.collection, &link.name)
    }

    fn link(&self, role: ResourceType, stem: &str) -> Link {
        Link::global(&self.project, role.collection, &self.name_with(stem))
    }

    fn name_with(&self, stem: &str) -> String {
        let name = format!("{stem}--{}", self.name);
        if name.len() <= LONGEST_WHOLE_NAME {
            return name;
        }
        name.chars().take(LONGEST_WHOLE_NAME).chain(['0']).collect()
    }

    /// Whether the link's name was cut, so that another balancer could have it too.
    pub fn is_cut(link: &Link) -> bool {
        link.name.len() > LONGEST_WHOLE_NAME
    }

    pub fn description(&self, role: ResourceType) -> String {
        format!("{} for {OWNER_PHRASE}{}", role.title, self.name)
    }

    /// For a health check or a backend service.
    pub fn target_description(&self, role: ResourceType, target: &ServicePortRef) -> String {
        self.describe_target(role, target, None, false)
    }

    pub fn service_description(&self, service: &BackendService) -> String {
        self.describe_target(ResourceType::BACKEND_SERVICE, &service.target, None, service.is_import)
    }

    /// For a health check that has been changed and is being watched. `previous` is what it was.
    pub fn watched_check_description(
        &self,
        target: &ServicePortRef,
        previous: &compute::HealthCheck,
    ) -> String {
        self.describe_target(ResourceType::HEALTH_CHECK, target, Some(previous.clone()), false)
    }

    fn describe_target(
        &self,
        role: ResourceType,
        target: &ServicePortRef,
        previous: Option<compute::HealthCheck>,
        is_import: bool,
    ) -> String {
        let (service, port) = (target.service.to_string(), target.port.to_string());
        // With no spaces in it, nothing in the JSON can pass for the words around it.
        let service = without_nulls(json!(DescribedTarget { service, port, previous, is_import }))
            .to_string()
            .replace(' ', r"\u0020");
        format!("{} for service {service} as part of {OWNER_PHRASE}{}", role.title, self.name)
    }

    /// Both the name and the description must say so: cut names collide, and descriptions get copied.
    pub fn owns(&self, link: &Link, description: &str) -> bool {
        self.could_name(link) && owner_of(description).as_deref() == Some(&self.name)
    }

    /// Whether another balancer owns it. If its name was cut, this one could have that name too.
    pub fn is_anothers(&self, link: &Link, description: &str) -> bool {
        // A space means that someone has added words after the name.
        let owner = owner_of(description).filter(|name| *name != self.name && !name.contains(' '));
        owner.is_some_and(|name| Self { name, ..self.clone() }.could_name(link))
    }

    /// Whether it gives its resources names like that.
    pub fn could_name(&self, link: &Link) -> bool {
        let stem = link.name.split_once("--").map(|(stem, _)| stem);
        stem.is_some_and(|stem| stem.starts_with(PREFIX) && self.name_with(stem) == link.name)
    }

    /// The named port of a backend service. Each balancer has its own, so none can take away another's.
    pub fn port_name(&self, target: &ServicePortRef) -> String {
        format!("{}{}-{}", self.port_name_prefix(), label(target, 40), short_hash(&target.to_string(), 8))
    }

    pub fn port_name_prefix(&self) -> String {
        format!("{PREFIX}{}-", short_hash(&self.name, 8))
    }

    /// How Kubernetes objects refer to it.
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.project, self.name)
    }
}

/// The Service and port as a part of a name. It has no `--`, which comes only before the balancer's name.
fn label(target: &ServicePortRef, longest: usize) -> String {
    let text: String = format!("{}-{}", target.service.name, target.port).chars().take(longest).collect();
    let words = text.split(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The balancer that a resource's description names.
pub fn owner_of(description: &str) -> Option<String> {
    match Status::parse(description) {
        Some(status) => Some(status.name),
        None => Some(description.split_once(OWNER_PHRASE)?.1.to_owned()),
    }
}

/// The JSON inside a health check's or backend service's description.
#[derive(Deserialize, Serialize)]
struct DescribedTarget {
    #[serde(rename = "kubernetes.io/service-name")]
    service: String,
    #[serde(rename = "kubernetes.io/service-port")]
    port: String,
    #[serde(rename = "mci/previous")]
    previous: Option<compute::HealthCheck>,
    #[serde(rename = "mci/import", default, skip_serializing_if = "std::ops::Not::not")]
    is_import: bool,
}

fn described_target(description: &str) -> Option<DescribedTarget> {
    let (_, rest) = description.split_once(" for service ")?;
    serde_json::from_str(rest.split_once(" as part of ")?.0).ok()
}

/// What a health check was before a change whose watch has not ended.
pub fn previous_check(description: &str) -> Option<compute::HealthCheck> {
    described_target(description)?.previous
}

/// Whether a backend service's description says that it is for a ServiceImport.
pub fn is_import(description: &str) -> bool {
    described_target(description).is_some_and(|target| target.is_import)
}

/// The Service port that a health check's or backend service's description names.
pub fn target_of(description: &str) -> Option<ServicePortRef> {
    let DescribedTarget { service, port, .. } = described_target(description)?;
    Some(ServicePortRef { service: ObjectName::parse(&service)?, port: Port::parse(&port) })
}

/// The name of the path matcher that `mci` writes for a host.
pub fn matcher_name(host: &str) -> String {
    format!("host{}", short_hash(host, 16))
}

/// GKE starts the names of one cluster's NEGs alike: `k8s1-`, then eight digits of its UID.
pub fn gke_neg_prefix(neg: &Link) -> Option<&str> {
    let prefix = neg.name.get(.."k8s1-12345678-".len());
    prefix.filter(|prefix| prefix.starts_with("k8s1-") && prefix.ends_with('-'))
}

/// Whether GKE would give that name to an instance group or a NEG of the cluster with that UID.
pub fn is_named_for(group: &Link, uid: &str) -> bool {
    let short_uid = uid.rsplit("--").next().unwrap_or(uid);
    let of_neg = gke_neg_prefix(group).and_then(|prefix| prefix.split('-').nth(1));
    group.name.strip_prefix("k8s-ig--") == Some(short_uid)
        || of_neg.is_some_and(|start| uid.starts_with(start))
}

/// The name under which GKE's controller looks for a node port.
pub fn gke_port_name(node_port: u16) -> String {
    format!("port{node_port}")
}

pub fn sha256_hex(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

pub fn short_hash(text: &str, digits: usize) -> String {
    sha256_hex(text).chars().take(digits).collect()
}

/// Whether it is named like a resource of some balancer.
pub fn is_named_by_mci(link: &Link) -> bool {
    link.name.starts_with(PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::is_resource_name;

    fn balancer(name: &str) -> Balancer {
        Balancer { project: "p".into(), name: name.into() }
    }

    fn target(service: &str, port: &str) -> ServicePortRef {
        ServicePortRef { service: ObjectName::new("shop", service), port: Port::parse(port) }
    }

    /// Released names must never change: live resources are found by them.
    #[test]
    fn names_are_stable() {
        let app = balancer("app");
        assert_eq!(app.kubemci_link(ResourceType::BACKEND_SERVICE, Some(30080)).name, "mci1-be-30080--app");
        assert_eq!(app.hashed_link(ResourceType::URL_MAP, "").name, "mci1-um-8a8f60ecb0--app");
        let service = app.target_link(ResourceType::BACKEND_SERVICE, &target("my--web", "80"), "negs HTTP 0");
        assert_eq!(service.name, "mci1-be-my-web-80-952009f6af--app");
        assert_eq!(app.port_name(&target("web", "80")), "mci1-a172cedc-web-80-6fa133c4");
    }

    #[test]
    fn names_that_kubemci_cuts_alike_get_different_hashed_names_and_owners() {
        let [blue, green] = ["blue", "green"].map(|end| balancer(&format!("{}-{end}", "a".repeat(60))));
        let shared = blue.kubemci_link(ResourceType::HTTP_PROXY, None);
        assert_eq!(shared, green.kubemci_link(ResourceType::HTTP_PROXY, None));
        let resource = blue.description(ResourceType::HTTP_PROXY);
        assert!(blue.owns(&shared, &resource) && !green.owns(&shared, &resource));

        let hashed = blue.hashed_link(ResourceType::HTTP_PROXY, "");
        assert_ne!(hashed, green.hashed_link(ResourceType::HTTP_PROXY, ""));
        assert!(blue.owns(&hashed, &resource) && is_resource_name(&hashed.name));
    }

    #[test]
    fn a_copy_under_another_name_is_not_ours() {
        let app = balancer("app");
        let resource = app.description(ResourceType::URL_MAP);
        assert!(!app.owns(&Link::global("p", "urlMaps", "mci1-um--app-backup"), &resource));
        assert!(!app.owns(&app.kubemci_link(ResourceType::URL_MAP, None), ""));
    }

    #[test]
    fn the_longest_service_still_gives_a_valid_port_name_and_reads_back() {
        let long = target(&"s".repeat(63), "https");
        assert!(is_resource_name(&balancer("app").port_name(&long)));
        let resource = balancer("app").target_description(ResourceType::HEALTH_CHECK, &long);
        assert_eq!(target_of(&resource), Some(long));
    }
}
