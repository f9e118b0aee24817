//! What GKE's NEG controller reports about a Service.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;

use super::Cluster;
use super::api::{Failure, Objects};
use crate::model::{ENDPOINT_GROUPS, Json, Link, NegStatus, ObjectName, Problem};

pub const STATUS_ANNOTATION: &str = "cloud.google.com/neg-status";

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusAnnotation {
    network_endpoint_groups: BTreeMap<u16, String>,
    zones: Option<BTreeSet<String>>,
}

/// One ServiceNetworkEndpointGroup: all the NEGs of one Service port.
pub struct Record {
    /// Also the name of the NEGs in the cluster's default subnet.
    name: String,
    service: Option<String>,
    port: Option<u16>,
    pub groups: BTreeSet<Link>,
}

/// Empty if the annotation is missing or malformed.
pub fn status(annotations: &BTreeMap<String, String>) -> NegStatus {
    let text = annotations.get(STATUS_ANNOTATION);
    let parsed: StatusAnnotation = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let zones = parsed.zones.unwrap_or_default();
    NegStatus { names: parsed.network_endpoint_groups, zones, links: BTreeMap::new() }
}

/// Empty if the kind is missing or forbidden. The annotation is used instead, and attached NEGs stay attached.
pub async fn records(cluster: &Cluster, namespace: &str) -> Result<Vec<Record>, Failure> {
    match cluster.neg_records().within(namespace).list(ListParams::default(), record).await {
        Err(failure) if failure.is(StatusCode::NOT_FOUND) || failure.is(StatusCode::FORBIDDEN) => {
            Ok(Vec::new())
        }
        listed => listed,
    }
}

pub fn record(DynamicObject { metadata, data, .. }: DynamicObject) -> Option<Record> {
    if metadata.deletion_timestamp.is_some() {
        return None;
    }
    let mut labels = metadata.labels.unwrap_or_default();
    let links =
        data["status"].items("networkEndpointGroups").iter().filter_map(|entry| entry.link("selfLink"));
    Some(Record {
        name: metadata.name?,
        service: labels.remove("networking.gke.io/service-name"),
        port: labels.get("networking.gke.io/service-port").and_then(|port| port.parse().ok()),
        groups: links.filter(|link| link.collection == ENDPOINT_GROUPS).collect(),
    })
}

/// Matches by name before labels: after a NEG is renamed, its old record keeps the labels until GKE deletes it.
pub fn add_records(status: &mut NegStatus, service: &str, records: &[Record]) {
    for record in records {
        let by_name = status.names.iter().find(|(_, name)| **name == record.name).map(|(port, _)| *port);
        let by_labels = record
            .port
            .filter(|port| record.service.as_deref() == Some(service) && !status.names.contains_key(port));
        if let Some(port) = by_name.or(by_labels) {
            status.links.entry(port).or_default().extend(record.groups.iter().cloned());
        }
    }
}

impl Cluster {
    pub(super) fn neg_records(&self) -> Objects<'_, DynamicObject> {
        self.dynamic("networking.gke.io", "v1beta1", "ServiceNetworkEndpointGroup")
    }

    /// A missing Service is an error, as its NEGs will never come.
    pub async fn neg_status(&self, service: &ObjectName) -> Result<NegStatus, Problem> {
        let services = self.objects::<Service>().within(&service.namespace);
        let list = || async { records(self, &service.namespace).await.map(Arc::new) };
        let records = self.neg_polls.read(service.namespace.clone(), list);
        let (object, records) = tokio::try_join!(services.get(&service.name), records)?;
        let object = object.ok_or_else(|| {
            Problem::new(format!("the Service {service} does not exist")).in_cluster(self.name())
        })?;
        let mut status = status(object.annotations());
        add_records(&mut status, &service.name, &records);
        Ok(status)
    }
}
