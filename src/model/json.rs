//! Reading and merging resources that are kept as JSON, so that fields we do not know survive.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::Link;

/// Lenient access: Compute leaves out empty lists and strings.
pub trait Json {
    fn text(&self, field: &str) -> &str;
    fn items(&self, field: &str) -> &[Value];
    fn texts(&self, field: &str) -> impl Iterator<Item = &str>;
    fn link(&self, field: &str) -> Option<Link>;
    fn port(&self, field: &str) -> Option<u16>;
    /// Does nothing unless `self` is an object or null.
    fn set(&mut self, field: &str, value: impl Into<Value>);
    fn unset(&mut self, field: &str);
    /// Applies a JSON merge patch.
    fn merge(&mut self, patch: &Value);
    /// The resources that this one depends on.
    fn references(&self) -> BTreeSet<Link>;
}

impl Json for Value {
    fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_default()
    }

    fn items(&self, field: &str) -> &[Value] {
        self[field].as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, field: &str) -> impl Iterator<Item = &str> {
        self.items(field).iter().filter_map(Value::as_str)
    }

    fn link(&self, field: &str) -> Option<Link> {
        Link::parse(self.text(field))
    }

    fn port(&self, field: &str) -> Option<u16> {
        self[field].as_u64()?.try_into().ok()
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        if self.is_null() {
            *self = Map::new().into();
        }
        if let Some(fields) = self.as_object_mut() {
            fields.insert(field.into(), value.into());
        }
    }

    fn unset(&mut self, field: &str) {
        if let Some(fields) = self.as_object_mut() {
            fields.remove(field);
        }
    }

    fn merge(&mut self, patch: &Value) {
        let Some(changes) = patch.as_object() else {
            *self = patch.clone();
            return;
        };
        let mut fields = match self.take() {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        for (field, change) in changes {
            if change.is_null() {
                fields.remove(field);
            } else {
                fields.entry(field).or_insert(Value::Null).merge(change);
            }
        }
        *self = fields.into();
    }

    fn references(&self) -> BTreeSet<Link> {
        let mut links = BTreeSet::new();
        collect_references(self, &mut links);
        links
    }
}

fn collect_references(value: &Value, links: &mut BTreeSet<Link>) {
    const NOT_DEPENDENCIES: [&str; 5] = ["selfLink", "usedBy", "users", "description", "paths"];
    match value {
        Value::String(text) => links.extend(Link::parse(text)),
        Value::Array(items) => items.iter().for_each(|item| collect_references(item, links)),
        Value::Object(fields) => fields
            .iter()
            .filter(|(field, _)| !NOT_DEPENDENCIES.contains(&field.as_str()))
            .for_each(|(_, value)| collect_references(value, links)),
        _ => {}
    }
}

/// Compute stores rates and capacities as 32-bit floats.
pub fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * a.abs().max(b.abs())
}
