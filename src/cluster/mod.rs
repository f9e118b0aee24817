//! Kubeconfigs, and reading and writing clusters.

mod api;
mod credentials;
mod endpoint;
mod events;
mod export;
mod identity;
mod ingresses;
mod kubeconfig;
mod kubeconfig_file;
mod kubeconfig_text;
mod negs;
mod nodes;
mod plugin;
mod pods;
mod policies;
mod proxy;
mod read;
mod retry;
mod services;
mod settings;
#[cfg(test)]
mod tests;
mod transport;
mod watch;
mod write;

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;

use crate::model::{Environment, Problem, Secret};
use crate::sharing::Sharing;
use credentials::{Credentials, Source};
use endpoint::Endpoint;
use transport::Transport;

pub use endpoint::SANDBOX_SERVERS;
pub use events::Warning;
pub use export::is_in_namespace;
pub use kubeconfig::Kubeconfigs;
pub use kubeconfig_text::{HIDDEN_TEXT, is_kubeconfig_text, text_for_path};
pub use read::Needs;
pub use watch::{Changes, Watched};
pub use write::WriteError;

/// Gives Google's access token. It is called for every request, because a token can expire during a run.
pub type TokenSource = Arc<dyn Fn() -> BoxFuture<'static, Result<Secret, Problem>> + Send + Sync>;

/// One cluster. Nothing is contacted or run before the first request, and clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    /// Made on first use, because that needs a running Tokio runtime.
    client: Arc<OnceLock<kube::Client>>,
    context_namespace: Option<String>,
    watches: watch::Watches,
    sharing: Sharing,
    /// Every Service that waits for NEGs needs the same list, also within one balancer.
    neg_polls: Sharing,
}

impl Cluster {
    fn new(name: &str, endpoint: Endpoint, credentials: Credentials) -> Self {
        let transport = Arc::new(Transport::new(name, endpoint, credentials));
        Self {
            transport,
            client: Arc::default(),
            context_namespace: None,
            watches: Arc::default(),
            sharing: Sharing::default(),
            neg_polls: Sharing::on(),
        }
    }

    /// For several balancers. Its clones send one request for those that they ask for at the same time.
    pub fn for_many(self) -> Self {
        Self { sharing: Sharing::on(), ..self }
    }

    /// A cluster that the GKE API described. Without `ca_pem`, the public roots are trusted.
    pub fn from_gke(
        name: &str,
        server: &str,
        ca_pem: Option<&[u8]>,
        google_token: TokenSource,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        let endpoint = Endpoint::new("the GKE API", server, ca_pem, None, environment)
            .map_err(|problem| problem.in_cluster(name))?;
        Ok(Self::new(name, endpoint, Credentials::new(Source::Google(google_token))))
    }

    /// The `namespace` of its kubeconfig context.
    pub fn context_namespace(&self) -> Option<&str> {
        self.context_namespace.as_deref()
    }

    pub fn name(&self) -> &str {
        &self.transport.cluster
    }

    fn endpoint(&self) -> &Endpoint {
        &self.transport.endpoint
    }
}
