//! What a Service or MultiClusterService says about the load balancer.

use std::collections::BTreeMap;

use super::field::Field;
use super::names::{OBJECT_NAME, closest, shown};
use super::object::{Kind, Object};
use super::tree::Node;
use crate::model::{DeclaredService, PortSettings, Protocol, listed};

/// In each list the first that is present wins, as on GKE.
pub const PROTOCOL_ANNOTATIONS: [&str; 3] = [
    "service.alpha.kubernetes.io/app-protocols",
    "cloud.google.com/app-protocols",
    "networking.gke.io/app-protocols",
];
pub const BACKEND_CONFIG_ANNOTATIONS: [&str; 2] =
    ["cloud.google.com/backend-config", "beta.cloud.google.com/backend-config"];
/// With their hints.
pub const UNUSED_ANNOTATIONS: [(&str, &str); 2] = [
    ("networking.gke.io/max-rate-per-endpoint", "Use --max-rate."),
    ("networking.gke.io/capacity-scaler", "Use `mci drain` and `mci undrain`."),
];
pub const PROTOCOLS: &[&str] = &["HTTP", "HTTPS", "HTTP2"];

pub fn read(object: &Object) -> DeclaredService {
    let is_multi_cluster_service = object.kind == Kind::MultiClusterService;
    if is_multi_cluster_service {
        let clusters = object.root.get("spec").allow(&["template", "clusters"]).get("clusters");
        let links: Vec<String> =
            clusters.items().filter_map(|item| item.get("link").peek().map(shown)).collect();
        if !links.is_empty() {
            clusters.warn(
                format!(
                    "is unused: {} gets traffic in every cluster, not only in {}",
                    shown(&object.name()),
                    listed(links)
                ),
                "Choose the clusters with --kubecontexts or --gke-cluster.",
            );
        }
    }
    DeclaredService { settings: port_settings(object), is_multi_cluster_service }
}

pub fn port_settings(object: &Object) -> PortSettings {
    let annotations = object.annotations();
    let applied = [&PROTOCOL_ANNOTATIONS[..], &BACKEND_CONFIG_ANNOTATIONS].concat();
    for (key, field) in annotations.entries().filter(|(key, _)| !applied.contains(key)) {
        let unused = UNUSED_ANNOTATIONS.iter().find(|row| row.0 == key).map(|row| row.1.to_owned());
        let misspelt = || closest(key, applied.iter().copied()).map(|meant| format!("Did you mean {meant}?"));
        if let Some(hint) = unused {
            field.warn("has no effect on this load balancer", hint);
        } else if let Some(hint) = misspelt() {
            field.error("is not a known annotation", hint);
        }
    }
    let mut settings = PortSettings::default();
    if let Some(protocols) = json(&annotations, &PROTOCOL_ANNOTATIONS, r#"{"PORT NAME": "HTTPS"}"#) {
        settings.protocols = by_port(&protocols, |field| Protocol::parse(field.one_of(PROTOCOLS)?));
    }
    let example = r#"{"default": "NAME"} or {"ports": {"PORT": "NAME"}}"#;
    if let Some(configs) = json(&annotations, &BACKEND_CONFIG_ANNOTATIONS, example) {
        let default = configs.allow(&["default", "ports"]).get("default");
        settings.default_backend_config = if default.is_blank() { None } else { default.parse(&OBJECT_NAME) };
        settings.backend_configs = by_port(&configs.get("ports"), |field| field.parse(&OBJECT_NAME));
    }
    settings
}

fn by_port<T>(map: &Field, read: impl Fn(&Field) -> Option<T>) -> BTreeMap<String, T> {
    map.entries().filter_map(|(port, field)| Some((port.to_owned(), read(&field)?))).collect()
}

/// The JSON in the first of `keys` that is present.
fn json<'a>(annotations: &Field<'a>, keys: &[&str], example: &str) -> Option<Field<'a>> {
    let mut present =
        keys.iter().map(|key| (key, annotations.get(key))).filter(|(_, field)| !field.is_blank());
    let (key, field) = present.next()?;
    for (_, other) in present.filter(|(_, other)| other.peek() != field.peek()) {
        other.warn(format!("has no effect, because {key} wins"), "Keep one of the two.");
    }
    let text = field.text()?;
    let hint = format!("Write {example}, in single quotes.");
    match serde_json::from_str(text) {
        Ok(value) => Some(field.holding(Node::from_json(&value, field.node.line))),
        Err(error) => field.reject(text, &format!("is not JSON ({error})"), hint),
    }
}
