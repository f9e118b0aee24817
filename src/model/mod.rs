//! The types that the other modules share. Nothing here does I/O.

mod config;
mod dns;
mod environment;
mod facts;
mod ingress;
mod link;
mod problem;
mod request;

pub use config::*;
pub use dns::*;
pub use environment::*;
pub use facts::*;
pub use ingress::*;
pub use link::*;
pub use problem::*;
pub use request::*;
