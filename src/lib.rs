//! One Ingress, many Kubernetes clusters, one Google Cloud global HTTP(S) load balancer.

mod cluster;
mod manifest;
mod model;
