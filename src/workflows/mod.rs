//! Commands that take more than one reconciliation.

mod check;
mod doctor;
mod migrate;
mod pace;
mod status;
mod wait;
mod watch;

pub use doctor::doctor;
pub use migrate::{MigrationRequest, Migrator};
pub use status::{departures_after_removal, status};
pub use wait::{broken_links, wait_until_serving};
