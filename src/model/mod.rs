//! The types that the other modules share. Nothing here does I/O.

mod config;
mod dns;
mod environment;
mod facts;
mod health;
mod ingress;
mod intent;
mod json;
mod kind;
mod link;
mod live;
mod member;
mod names;
mod problem;
mod spec;
mod step;
mod stored;
mod words;

pub use config::*;
pub use dns::*;
pub use environment::*;
pub use facts::*;
pub use health::*;
pub use ingress::*;
pub use intent::*;
pub use json::*;
pub use kind::*;
pub use link::*;
pub use live::*;
pub use member::*;
pub use names::*;
pub use problem::*;
pub use spec::*;
pub use step::*;
pub use stored::*;
pub use words::*;
