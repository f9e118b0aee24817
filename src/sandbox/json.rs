//! Reading and changing JSON of any shape without panicking.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub trait Json {
    /// The string, or "" for anything else.
    fn text(&self) -> &str;
    /// The list, or an empty one for anything else.
    fn items(&self) -> &[Value];
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().map(Json::text)
    }
    /// Neither null nor the empty object that a merge patch may leave behind.
    fn is_set(&self) -> bool;
    /// The field, for writing. Anything but an object becomes one first.
    fn at(&mut self, field: &str) -> &mut Value;
    fn without(&mut self, field: &str) -> Option<Value>;
    /// Sets those fields of `defaults` that are absent.
    fn fill(&mut self, defaults: Value);
    /// Applies a JSON merge patch.
    fn merge(&mut self, patch: &Value);
    /// Drops nulls and empty lists, as Google's APIs do.
    fn prune(&mut self);
    /// The values at a path such as `backends/*/group`.
    fn select(&self, pattern: &str) -> Vec<&Value>;
    fn select_mut(&mut self, pattern: &str) -> Vec<&mut Value>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn is_set(&self) -> bool {
        !self.is_null() && self.as_object().is_none_or(|fields| !fields.is_empty())
    }

    fn at(&mut self, field: &str) -> &mut Value {
        if !self.is_object() {
            *self = json!({});
        }
        &mut self[field]
    }

    fn without(&mut self, field: &str) -> Option<Value> {
        self.as_object_mut()?.remove(field)
    }

    fn fill(&mut self, defaults: Value) {
        let Value::Object(defaults) = defaults else { return };
        for (field, value) in defaults {
            if self[&field].is_null() {
                *self.at(&field) = value;
            }
        }
    }

    fn merge(&mut self, patch: &Value) {
        json_patch::merge(self, patch);
    }

    fn prune(&mut self) {
        match self {
            Value::Array(items) => {
                for item in items {
                    item.prune();
                }
            }
            Value::Object(fields) => fields.retain(|_, value| {
                value.prune();
                !value.is_null() && !value.as_array().is_some_and(Vec::is_empty)
            }),
            _ => {}
        }
    }

    fn select(&self, pattern: &str) -> Vec<&Value> {
        pattern.split('/').fold(vec![self], |found, step| match step {
            "*" => found.into_iter().flat_map(Json::items).collect(),
            field => found.into_iter().filter_map(|value| value.get(field)).collect(),
        })
    }

    fn select_mut(&mut self, pattern: &str) -> Vec<&mut Value> {
        pattern.split('/').fold(vec![self], |found, step| match step {
            "*" => found.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
            field => found.into_iter().filter_map(|value| value.get_mut(field)).collect(),
        })
    }
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// The first `digits` hex digits of the text's hash.
pub fn short_hash(text: &str, digits: usize) -> String {
    sha256(text).chars().take(digits).collect()
}

/// RFC 3339, in whole seconds.
pub fn timestamp(second: i64) -> String {
    jiff::Timestamp::from_second(second).map(|time| time.to_string()).unwrap_or_default()
}

pub fn now() -> String {
    timestamp(jiff::Timestamp::now().as_second())
}

/// Such as ` (changing backends, iap.enabled)`, or nothing for what is new or gone. It shows no value, as that may be
/// a secret.
pub fn changes_note(old: Option<&Value>, new: Option<&Value>) -> String {
    let fields = old.zip(new).map(|(old, new)| changed_fields("", old, new)).unwrap_or_default();
    if fields.is_empty() { String::new() } else { format!(" (changing {})", fields.join(", ")) }
}

fn changed_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    // The server moves these with every write.
    const VERSIONS: [&str; 3] = ["fingerprint", "generation", "resourceVersion"];
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(before), Value::Object(after)) => {
            let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
            let names = names.into_iter().filter(|name| !VERSIONS.contains(&name.as_str()));
            names.flat_map(|name| changed_fields(&format!("{path}.{name}"), &old[name], &new[name])).collect()
        }
        _ => vec![path.trim_start_matches('.').to_owned()],
    }
}
