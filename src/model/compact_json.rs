//! JSON that is kept for long. As text it takes far less room than a `Value`, and copies share it.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::compute;

#[derive(Clone, PartialEq, Eq)]
pub struct CompactJson(Arc<str>);

impl CompactJson {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn to_value(&self) -> Value {
        // Only nesting could fail here, and all that mci keeps has passed the same limit or a lower one.
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl From<Value> for CompactJson {
    fn from(value: Value) -> Self {
        Self(serde_json::to_string(&value).unwrap_or_default().into())
    }
}

/// It may hold a key.
impl fmt::Debug for CompactJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} bytes of JSON)", self.0.len())
    }
}

/// A resource as Compute sent it.
#[derive(Clone, Debug)]
pub struct RawResource {
    pub description: Arc<str>,
    pub created_at: Option<jiff::Timestamp>,
    pub json: CompactJson,
}

impl From<Value> for RawResource {
    fn from(resource: Value) -> Self {
        let common = compute::Common::of(&resource);
        let (description, created_at) = (common.description.into(), common.creation_timestamp.parse().ok());
        Self { description, created_at, json: resource.into() }
    }
}
