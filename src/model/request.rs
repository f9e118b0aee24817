//! One write to Compute.

use serde_json::Value;

/// It has no `Debug`, as a body may hold a key.
#[derive(Clone, PartialEq)]
pub enum ComputeWrite {
    Insert(Value),
    /// A JSON merge patch.
    Patch(Value),
    /// A method such as `setUrlMap` or `setNamedPorts`.
    Call(&'static str, Value),
    Delete,
}
