//! Health checks, and what they report.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::{Json, Link, Problem, Protocol};

/// The `code` of the problem that new backends did not turn healthy in time.
pub const NOT_HEALTHY: &str = "NOT_HEALTHY";

/// What Google says of one group in one backend service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Counted {
        healthy: usize,
        total: usize,
    },
    /// The group is empty, or has not been probed yet.
    NoResults,
    Unreadable(Problem),
}

/// By backend service, then by group.
pub type HealthReadings = BTreeMap<Link, BTreeMap<Link, Health>>;

impl Health {
    pub fn is_healthy(&self) -> bool {
        matches!(self, Self::Counted { healthy: 1.., .. })
    }

    pub fn into_problem(self) -> Option<Problem> {
        if let Self::Unreadable(problem) = self { Some(problem) } else { None }
    }
}

/// Reads a health check resource.
#[derive(Clone, Copy)]
pub struct HealthCheck<'a>(pub &'a Value);

impl<'a> HealthCheck<'a> {
    pub const BLOCKS: [&'static str; 7] = [
        "httpHealthCheck",
        "httpsHealthCheck",
        "http2HealthCheck",
        "tcpHealthCheck",
        "sslHealthCheck",
        "grpcHealthCheck",
        "grpcTlsHealthCheck",
    ];

    pub fn block_for(protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::Http => "httpHealthCheck",
            Protocol::Https => "httpsHealthCheck",
            Protocol::Http2 => "http2HealthCheck",
        }
    }

    pub fn block_name(self) -> Option<&'static str> {
        Self::BLOCKS.into_iter().find(|name| self.0[name].is_object())
    }

    pub fn block(self) -> &'a Value {
        self.block_name().map_or(&Value::Null, |name| &self.0[name])
    }

    /// `None` if it asks for no path, as a TCP check does.
    pub fn path(self) -> Option<&'a str> {
        Protocol::parse(self.0.text("type")).map(|_| self.block()["requestPath"].as_str().unwrap_or("/"))
    }

    pub fn fixed_port(self) -> Option<u16> {
        self.block().port("port").filter(|_| self.block().text("portSpecification") != "USE_SERVING_PORT")
    }

    /// How long a dead backend keeps getting requests.
    pub fn time_to_notice(self) -> Duration {
        let number = |field: &str, default| self.0[field].as_u64().unwrap_or(default);
        Duration::from_secs(number("checkIntervalSec", 5).saturating_mul(number("unhealthyThreshold", 2)))
    }
}
