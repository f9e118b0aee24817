//! The real binary against the sandbox. One test binary, because linking is slow.

mod backend_configs;
mod clusters;
mod corpus;
mod crashes;
mod create;
mod demo;
mod dns;
mod docs;
mod doctor;
mod failures;
mod files;
mod front_ends;
mod ingress_copies;
mod kubemci;
mod modes;
mod negs;
mod output;
mod processes;
mod removal;
mod routing;
mod runbooks;
mod shared_vpc;
mod status;
mod structure;
mod updates;
mod world;
