//! A Cloud Endpoints name, `NAME.endpoints.PROJECT.cloud.goog`.

/// What Service Management holds under a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DnsState {
    /// Never created, or soft-deleted: only trying to create it tells these apart.
    Absent,
    /// It exists for DNS alone. The target is that of the configuration last rolled out, if any.
    DnsOnly { target: Option<String> },
    /// It describes a real API, whose configuration a rollout of ours would wipe.
    Api { target: Option<String> },
}
