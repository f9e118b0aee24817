//! Health and findings, for status, `doctor` and gates. Pure.

mod backends;
mod departure;
mod finding;
mod firewall;
mod front;
mod health;
mod names;
mod overview;

pub use departure::{Departure, departure};
pub use finding::{Finding, Severity};
pub use health::{Tally, describe_health, tally_by_cluster};
pub use names::Names;
pub use overview::{BackendState, ClusterState, Overview, overview};

use jiff::Timestamp;

use crate::model::{HealthReadings, Live};

/// Walks the chain from the address to the Pods. A sound balancer has no findings.
pub fn findings(live: &Live, health: &HealthReadings, checks_firewall: bool, now: Timestamp) -> Vec<Finding> {
    let mut findings = front::findings(live, now);
    for finding in backends::findings(live, health, checks_firewall) {
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings.extend(live.status().and_then(|status| status.migration).map(|migration| {
        let message = format!("the one from {} to {} has not ended", migration.from, migration.to);
        Finding::warning("migration", message, migration.ways_on(&live.balancer.name))
    }));
    findings
}
