//! HTTP clients, made when first needed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url};

use super::endpoint::is_loopback;
use crate::model::{Environment, Problem};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// An HTTP/2 connection carries about 100 requests at once, so long waits get connections of their own.
const WAITING_LANES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    Prompt,
    Waiting(usize),
    /// Never through a proxy.
    Direct,
}

pub struct Transport {
    environment: Environment,
    clients: Mutex<HashMap<(String, Lane), Client>>,
    waits: AtomicUsize,
}

impl Transport {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), clients: Mutex::default(), waits: AtomicUsize::new(0) }
    }

    pub fn waiting_lane(&self) -> Lane {
        Lane::Waiting(self.waits.fetch_add(1, Ordering::Relaxed) % WAITING_LANES)
    }

    pub fn client(&self, url: &Url, lane: Lane) -> Result<Client, Problem> {
        let key = (url.origin().ascii_serialization(), lane);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .user_agent(concat!("mci/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_DEADLINE)
            .redirect(Policy::none())
            .no_proxy();
        if url.scheme() == "http" {
            // Loading the CA store takes time, and there may be none.
            builder = builder.tls_certs_only([]);
        }
        if lane != Lane::Direct
            && !is_loopback(url)
            && let Some(proxy) = self.proxy(url)?
        {
            builder = builder.proxy(proxy);
        }
        Ok(clients.entry(key).or_insert(build(builder)?).clone())
    }

    fn proxy(&self, url: &Url) -> Result<Option<Proxy>, Problem> {
        let variable =
            |name: &str| self.environment.get(name).or_else(|| self.environment.get(&name.to_lowercase()));
        let name = format!("{}_PROXY", url.scheme().to_uppercase());
        let Some(address) = variable(&name) else { return Ok(None) };
        // The address is not quoted, as it may hold a password.
        let proxy = Proxy::all(address).map_err(|_| Problem::new(format!("{name} is not a proxy URL")))?;
        Ok(Some(proxy.no_proxy(variable("NO_PROXY").and_then(NoProxy::from_string))))
    }
}

pub fn build(builder: ClientBuilder) -> Result<Client, Problem> {
    builder.build().map_err(|error| {
        Problem::new(format!("cannot set up TLS: {}", root_cause(&error)))
            .hint("Install the system's CA certificates, or name a file of them in SSL_CERT_FILE.")
    })
}

/// An error, then the errors that led to it.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
