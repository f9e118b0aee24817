//! Commands that take more than one reconciliation.

mod doctor;
mod migrate;
mod status;
mod wait;

pub use doctor::doctor;
pub use migrate::{MigrationRequest, Migrator};
pub use status::{departures_after_removal, status, unhealthy_among, unserved};
pub use wait::{broken_links, wait_until_serving};
