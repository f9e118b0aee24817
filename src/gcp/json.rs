//! Lenient access to answers: Google leaves out empty lists and strings.

use serde_json::Value;

use crate::model::Link;

pub trait Json {
    fn text(&self, field: &str) -> &str;
    fn items(&self, field: &str) -> &[Value];

    fn texts(&self, field: &str) -> impl Iterator<Item = &str> {
        self.items(field).iter().filter_map(Value::as_str)
    }

    fn link(&self, field: &str) -> Option<Link> {
        Link::parse(self.text(field))
    }
}

impl Json for Value {
    fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_default()
    }

    fn items(&self, field: &str) -> &[Value] {
        self[field].as_array().map_or(&[], Vec::as_slice)
    }
}
