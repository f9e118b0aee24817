//! What was read from one cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Configs, Link, ObjectName, Port, PortSettings, Protocol, Secret};

/// On a Service: which ports GKE makes NEGs for.
pub const NEG_ANNOTATION: &str = "cloud.google.com/neg";
/// Every annotation that `mci` writes starts with this.
pub const OUR_ANNOTATION_PREFIX: &str = "mci/";
/// The `ingressClassName` of our Ingress copies.
pub const INGRESS_CLASS: &str = "mci";

#[derive(Clone, Debug, Default)]
pub struct ClusterFacts {
    /// The context's name.
    pub name: String,
    /// The `ingress-uid` ConfigMap's `uid`; where that is empty or missing, the UID of the `kube-system` namespace.
    pub uid: String,
    /// `k8s-ig--UID`, or `k8s-ig` for an empty UID. `None` without the ConfigMap.
    pub group_name: Option<String>,
    pub nodes: Vec<Node>,
    /// Those asked for that exist, and any that carries an annotation of ours.
    pub services: BTreeMap<ObjectName, Service>,
    /// Those asked for that exist, by key. Values that are not UTF-8 are left out.
    pub secrets: BTreeMap<ObjectName, BTreeMap<String, Secret>>,
    /// Those that the Ingress or its Services name, that the file lacks and that exist.
    pub configs: Configs,
    /// The Ingresses of every namespace, as JSON without `managedFields`.
    pub ingresses: BTreeMap<ObjectName, Value>,
    /// Listing every namespace was forbidden, so only the Ingress's own was read.
    pub saw_one_namespace_only: bool,
}

/// A Node that is a Compute Engine VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub instance: Link,
    /// Ready, and not excluded from load balancers by label, role or the autoscaler's taint.
    pub can_serve: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Service {
    /// `ClusterIP`, `NodePort`, `LoadBalancer` or `ExternalName`.
    pub kind: String,
    /// TCP ports only.
    pub ports: Vec<ServicePort>,
    pub settings: PortSettings,
    /// `cloud.google.com/neg` and our own annotations.
    pub annotations: BTreeMap<String, String>,
    pub neg_status: NegStatus,
    pub resource_version: String,
    /// Pods that match the selector and are Ready; `None` if there is no selector.
    pub ready_pods: Option<usize>,
}

impl Service {
    pub fn port(&self, port: &Port) -> Option<&ServicePort> {
        self.ports.iter().find(|candidate| match port {
            Port::Number(number) => candidate.number == *number,
            Port::Name(name) => candidate.name == *name,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServicePort {
    /// Empty for the unnamed port.
    pub name: String,
    pub number: u16,
    pub node_port: Option<u16>,
    /// The Pod ports behind it. A named `targetPort` can stand for several, or for none while there are no Pods.
    pub target_ports: BTreeSet<u16>,
    pub protocol: Protocol,
    /// Of the oldest Pod that has a readiness probe which a health check can copy.
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub path: String,
    pub host: Option<String>,
}

/// What GKE's controller wrote in `cloud.google.com/neg-status`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NegStatus {
    /// NEG names by Service port.
    pub names: BTreeMap<u16, String>,
    pub zones: BTreeSet<String>,
}

/// One write to a cluster. Each is refused if the object changed since it was read.
#[derive(Clone, Debug, PartialEq)]
pub enum ClusterWrite {
    /// Creates the Ingress, or replaces it if it carries a `resourceVersion`.
    PutIngress { name: ObjectName, object: Value },
    /// Shows the addresses in the Ingress's status, whatever its version.
    SetIngressStatus { name: ObjectName, addresses: Vec<String> },
    /// Succeeds if it is gone already.
    DeleteIngress { name: ObjectName, uid: Option<String> },
    /// `None` removes an annotation.
    AnnotateService {
        name: ObjectName,
        resource_version: String,
        annotations: BTreeMap<String, Option<String>>,
    },
}
