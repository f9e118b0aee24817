//! What the balancer should be.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{
    Claim, FrontendConfig, HealthSettings, Ingress, Json, Link, Migration, ObjectName, Problem, Protocol,
    Secret, Target,
};

pub const INSTANCE_GROUPS: &str = "instanceGroups";
pub const ENDPOINT_GROUPS: &str = "networkEndpointGroups";
/// Stands for the address until it has been reserved.
pub const ADDRESS_TO_RESERVE: &str = "(to be reserved)";
/// The zone of a member that stands for NEGs which GKE has yet to make.
const ZONES_TO_COME: &str = "(zones to come)";

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub extent: Extent,
    pub backends: Vec<BackendSpec>,
    /// The names in the status.
    pub cluster_names: BTreeSet<String>,
    /// The instance groups that are ours to make or fill, with their VMs.
    pub groups_to_fill: BTreeMap<Link, BTreeSet<Link>>,
    /// What is wanted in each cluster that was read, by context.
    pub presence: BTreeMap<String, Presence>,
    /// What the clusters get a copy of.
    pub ingress: Option<Ingress>,
    /// Under this name, an Ingress that kubemci wrote is deleted from the clusters that leave.
    pub ingress_name: Option<ObjectName>,
    pub migration: Option<Migration>,
    pub balancing: Balancing,
    pub skip_firewall: bool,
}

/// How much of the balancer a `Spec` speaks for. The rest is left as found.
#[derive(Clone, Debug, Default)]
pub enum Extent {
    /// All of it.
    Whole(Box<Front>),
    /// Which clusters serve.
    Clusters,
    /// How much each serves.
    Capacity,
    /// All of it, and none of it is wanted.
    #[default]
    Nothing,
}

impl Spec {
    pub fn front(&self) -> Option<&Front> {
        match &self.extent {
            Extent::Whole(front) => Some(front),
            _ => None,
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.backends.iter().flat_map(|backend| &backend.members)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It serves, with NEGs for these Service ports.
    Serving {
        negs: BTreeMap<ObjectName, BTreeSet<u16>>,
    },
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Rate,
    Utilization,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rate => "RATE",
            Self::Utilization => "UTILIZATION",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Balancing {
    /// For groups on which nothing forces one.
    pub mode: Option<Mode>,
    /// Requests a second, per instance or endpoint.
    pub max_rate: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    InstanceGroups,
    Negs,
}

/// One backend service and its health check.
#[derive(Clone, Debug)]
pub struct BackendSpec {
    pub target: Target,
    pub service: Link,
    pub health_check: Option<Link>,
    pub kind: BackendKind,
    pub protocol: Protocol,
    /// With instance groups only.
    pub port_name: Option<String>,
    pub members: Vec<Member>,
    /// `None` leaves them as found.
    pub settings: Option<BackendSettings>,
    /// The backend service that has the routes now, if this one takes its place.
    pub replaces: Option<Link>,
}

#[derive(Clone, Debug, Default)]
pub struct BackendSettings {
    pub fields: Map<String, Value>,
    pub health: HealthSettings,
    /// The `Host` header of the probe.
    pub health_host: Option<String>,
    /// Empty detaches the policy.
    pub security_policy: Option<String>,
    pub iap: Option<IapSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IapSpec {
    Off,
    GoogleClient,
    OwnClient { id: String, secret: Secret },
}

/// One instance group or NEG in one backend service.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub group: Link,
    /// `None` for a group that kubemci attached and no cluster has claimed.
    pub claim: Option<Claim>,
    /// What the named port must stand for; `None` leaves it as found.
    pub node_port: Option<u16>,
    /// 0, or 0.1 to 1.
    pub capacity: f64,
}

impl Member {
    /// Reads an entry of a live backend service.
    pub fn of(backend: &Value) -> Option<Self> {
        // Rounded, because 0.1 comes back as 0.10000000149.
        let capacity = (backend["capacityScaler"].as_f64().unwrap_or(1.0) * 1e6).round() / 1e6;
        Some(Self { group: backend.link("group")?, claim: Claim::of(backend), node_port: None, capacity })
    }

    pub fn all_of(service: &Value) -> Vec<Self> {
        service.items("backends").iter().filter_map(Self::of).collect()
    }

    /// Stands for a cluster's NEGs until their names are known.
    pub fn awaited_group(project: &str, cluster: &str) -> Link {
        Link::zonal(project, ZONES_TO_COME, ENDPOINT_GROUPS, cluster)
    }

    pub fn is_awaited(&self) -> bool {
        self.group.zone() == Some(ZONES_TO_COME)
    }

    /// The cluster's name, or the group's while no cluster has claimed it.
    pub fn cluster(&self) -> &str {
        self.claim.as_ref().map_or(&self.group.name, |claim| &claim.cluster)
    }

    pub fn has_capacity(&self) -> bool {
        self.capacity > 0.0
    }
}

/// Everything in front of the backend services.
#[derive(Clone, Debug)]
pub struct Front {
    pub routing: Routing,
    pub certificates: Vec<Certificate>,
    pub allow_http: bool,
    pub config: FrontendConfig,
    /// The address as a number, or `ADDRESS_TO_RESERVE`.
    pub ip: String,
    pub ipv6: Option<String>,
    pub dns_name: Option<String>,
    /// Refer to new backend services from the URL map before they get routes; see `WARM_UP_HOST`.
    pub warm_up: bool,
}

/// Which backend service each request goes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routing<T = Link> {
    pub default: T,
    /// By host, then by path, both in a URL map's spelling.
    pub hosts: BTreeMap<String, BTreeMap<String, T>>,
}

#[derive(Clone, Debug)]
pub enum Certificate {
    PreShared(Link),
    Managed {
        domains: BTreeSet<String>,
    },
    /// From a Secret. `flaw` is why Google would refuse it, which matters only if it has to be uploaded.
    Uploaded {
        chain: String,
        key: Secret,
        flaw: Option<Problem>,
    },
}
