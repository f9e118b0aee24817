//! The real binary against the sandbox. One test binary, because linking is slow.

mod backend_configs;
mod crashes;
mod create;
mod demo;
mod dns;
mod docs;
mod failures;
mod front_ends;
mod ingress_copies;
mod modes;
mod negs;
mod output;
mod processes;
mod removal;
mod shared_vpc;
mod structure;
mod updates;
mod world;
