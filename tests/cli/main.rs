//! The real binary against the sandbox. One test binary, because linking is slow.

mod create;
mod world;
