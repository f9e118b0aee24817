//! What the API server refuses in an object.

use serde_json::Value;

use crate::sandbox::json::Json;

/// The first fault, as `field: why`.
pub fn fault(object: &Value, creating: bool) -> Option<String> {
    let metadata = &object["metadata"];
    if !is_subdomain(metadata["name"].text()) {
        return Some("metadata.name: Invalid value: must be a lowercase RFC 1123 subdomain".into());
    }
    for field in ["labels", "annotations"] {
        for (key, value) in metadata[field].as_object().into_iter().flatten() {
            let is_label_value = |text: &str| {
                text.len() <= 63 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            if !value.is_string() || field == "labels" && !is_label_value(value.text()) {
                return Some(format!("metadata.{field}: Invalid value for {key}"));
            }
        }
    }
    (object["kind"] == "Ingress").then(|| ingress_fault(object, creating)).flatten().map(str::to_owned)
}

fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.trim_matches('-') == label && label.chars().all(allowed)
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn ingress_fault(ingress: &Value, creating: bool) -> Option<&'static str> {
    let spec = &ingress["spec"];
    let (annotated, class) =
        (&ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"], &spec["ingressClassName"]);
    if creating && annotated.is_string() && class.is_string() && annotated != class {
        return Some("annotations.kubernetes.io/ingress.class: Invalid value: must match `ingressClassName`");
    }
    if spec["defaultBackend"].is_null() && spec["rules"].items().is_empty() {
        return Some("spec: Invalid value: either `defaultBackend` or `rules` must be specified");
    }
    let mut hosts = spec.select("rules/*/host").into_iter().map(Json::text).filter(|host| !host.is_empty());
    if !hosts.all(|host| is_subdomain(host.strip_prefix("*.").unwrap_or(host))) {
        return Some("spec.rules.host: Invalid value: must be a lowercase RFC 1123 subdomain");
    }
    let paths = spec.select("rules/*/http/paths/*");
    for path in &paths {
        let absolute = path["path"].text().starts_with('/');
        match path["pathType"].text() {
            "Exact" | "Prefix" | "ImplementationSpecific" if absolute => {}
            "ImplementationSpecific" if path["path"].text().is_empty() => {}
            "" => return Some("spec.rules.http.paths.pathType: Required value: pathType must be specified"),
            _ => return Some("spec.rules.http.paths.path: Invalid value: must be an absolute path"),
        }
    }
    let mut backends = paths.iter().map(|path| &path["backend"]).chain(spec.get("defaultBackend"));
    let complete = backends.all(|backend| {
        let (service, port) = (&backend["service"], &backend["service"]["port"]);
        backend["resource"].is_object()
            || service["name"].is_string() && port["number"].is_u64() != port["name"].is_string()
    });
    (!complete).then_some("spec: Invalid value: a backend needs a service with a port name or number")
}
