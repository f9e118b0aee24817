//! What GKE's NEG controller reports about a Service.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::resource::Kind;
use crate::model::{NegStatus, ObjectName, Problem};

const EVENTS_SHOWN: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusAnnotation {
    network_endpoint_groups: BTreeMap<u16, String>,
    zones: Option<BTreeSet<String>>,
}

/// Empty if the annotation is missing or malformed.
pub fn status(annotations: &BTreeMap<String, String>) -> NegStatus {
    let text = annotations.get("cloud.google.com/neg-status");
    let parsed: StatusAnnotation = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    NegStatus { names: parsed.network_endpoint_groups, zones: parsed.zones.unwrap_or_default() }
}

impl Cluster {
    /// A missing Service is an error, as its NEGs will never come.
    pub async fn neg_status(&self, service: &ObjectName) -> Result<NegStatus, Problem> {
        let object: Value = self.api.get(Kind::SERVICE.named(service)).await?.ok_or_else(|| {
            Problem::new(format!("the Service {service} does not exist")).in_cluster(self.name())
        })?;
        Ok(status(&BTreeMap::deserialize(&object["metadata"]["annotations"]).unwrap_or_default()))
    }

    /// The Service's latest few warnings as `Reason: message`, newest first.
    pub async fn warning_events(&self, service: &ObjectName) -> Result<Vec<String>, Problem> {
        let selector =
            format!("involvedObject.kind=Service,involvedObject.name={},type=Warning", service.name);
        let events = Kind::EVENT.within(&service.namespace);
        let mut warnings = self.api.list(events, &[("fieldSelector", &selector)], dated_line).await?;
        warnings.sort();
        let mut seen = BTreeSet::new();
        let lines = warnings.into_iter().rev().map(|(_, line)| line);
        Ok(lines.filter(|line| seen.insert(line.clone())).take(EVENTS_SHOWN).collect())
    }
}

fn dated_line(event: Value) -> Option<(Option<Timestamp>, String)> {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    let time = times.iter().find_map(|at| event.pointer(at)?.as_str()?.parse().ok());
    let line =
        format!("{}: {}", event["reason"].as_str().unwrap_or("Warning"), event["message"].as_str()?.trim());
    Some((time, line.replace(char::is_control, " ")))
}
