//! One Ingress, many Kubernetes clusters, one Google Cloud global HTTP(S) load balancer.

mod cluster;
mod gcp;
mod manifest;
mod model;

#[doc(hidden)]
pub mod sandbox;
