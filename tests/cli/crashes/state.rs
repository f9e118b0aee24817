//! All that `mci` can leave in a project and its clusters, in a form that two worlds can share.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use crate::world::World;

pub const DNS_NAME: &str = "shop.endpoints.example-project.cloud.goog";
const CHOSEN_BY_SERVERS: [&str; 6] =
    ["id", "fingerprint", "labelFingerprint", "creationTimestamp", "uid", "resourceVersion"];

impl World {
    /// By resource or object. Addresses are masked, as they depend on the order of writes.
    pub(super) fn state(&self) -> BTreeMap<String, String> {
        let mut state = BTreeMap::new();
        let created = self.sandbox.created().into_iter().filter_map(|path| self.sandbox.get(&path));
        let shared = ["instanceGroups", "networkEndpointGroups"].map(|kind| self.sandbox.list(kind));
        for resource in created.chain(shared.concat()) {
            let link = resource["selfLink"].as_str().unwrap().to_owned();
            state.insert(format!("members of {link}"), self.sandbox.members(&link).join(" "));
            state.insert(link, canonical(resource).to_string());
        }
        for (cluster, kind) in
            self.clusters().into_iter().flat_map(|name| [(name, "Ingress"), (name, "Service")])
        {
            for object in self.sandbox.objects(cluster, kind).unwrap() {
                let name = format!("{kind} {} in {cluster}", object["metadata"]["name"]);
                state.insert(name, canonical(object).to_string());
            }
        }
        state.extend(self.sandbox.resolve(DNS_NAME).map(|ip| (DNS_NAME.to_owned(), ip)));
        for address in self.sandbox.list("addresses") {
            let ip = Regex::new(&format!(r"\b{}\b", address["address"].as_str().unwrap())).unwrap();
            let name = address["name"].as_str().unwrap();
            state.values_mut().for_each(|text| *text = ip.replace_all(text, name).into());
        }
        state
    }
}

fn canonical(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !CHOSEN_BY_SERVERS.contains(&name.as_str()));
            kept.map(|(name, value)| (name, canonical(value))).collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(canonical).collect();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        other => other,
    }
}
