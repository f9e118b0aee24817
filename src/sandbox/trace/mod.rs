//! Where a request to a simulated load balancer would land, or why it would fail.
//!
//! Proxies learn of operations in order, but up to `lag` late, so any state since the last settled one
//! may be in use. What has been deleted, detached or closed is gone at once, whatever a proxy still
//! believes.

mod actions;
mod backends;
mod conditions;
mod filters;
mod firewall;
mod front_end;
mod outages;
mod routing;
mod samples;
mod shares;
mod view;

use std::collections::BTreeMap;
use std::time::Duration;

use derive_setters::Setters;
pub(super) use filters::duration;
pub use outages::{Outage, Outages};
pub(super) use routing::{redirect_status, route};
use serde::Serialize;
pub use shares::Shares;
pub(super) use view::View;

use super::Sandbox;
use super::world::World;

#[derive(Clone, Debug, Default, PartialEq, Setters)]
#[setters(generate = false, into, strip_option)]
pub struct Request {
    pub https: bool,
    /// The `Host` header, which may have a port.
    pub host: String,
    /// With the query, if there is one.
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// The forwarding rule's port. `None` means 80, or 443 for HTTPS.
    #[setters(generate, into = false, rename = "on_port")]
    pub port: Option<u16>,
    /// Where the client is. `None` means clients near each region that has a backend.
    #[setters(generate, rename = "near")]
    pub region: Option<String>,
    /// An IP address, or the name of a reserved one. `None` means the host's DNS record, else the only
    /// IPv4 address that has forwarding rules and that [`Sandbox::point_dns`] has given to no host.
    #[setters(generate, rename = "at")]
    pub address: Option<String>,
    /// Accepts a certificate that has expired or is for other hosts.
    #[setters(generate, bool, into = false)]
    pub insecure: bool,
    /// How long the backend needs for its answer.
    #[setters(generate, into = false, rename = "taking")]
    pub delay: Duration,
    /// The headers that the backend answers with.
    pub response_headers: Vec<(String, String)>,
}

impl Request {
    pub fn http(host: &str, path: &str) -> Self {
        Self { host: host.into(), path: path.into(), ..Self::default() }
    }

    pub fn https(host: &str, path: &str) -> Self {
        Self { https: true, ..Self::http(host, path) }
    }

    /// Adds a header. `:method` sets the method, which is otherwise GET.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    fn header_value(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub(super) fn bare_path(&self) -> &str {
        self.path.split(['?', '#']).next().unwrap_or_default()
    }

    fn query(&self) -> &str {
        let sent = self.path.split('#').next().unwrap_or_default();
        sent.split_once('?').map_or("", |(_, query)| query)
    }
}

/// The Service port that answers, and the names of what the request passed through.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
    pub cluster: String,
    pub namespace: String,
    pub service: String,
    pub port: u64,
    pub backend_service: String,
    pub protocol: String,
    pub through_neg: bool,
    pub iap: bool,
    pub security_policy: Option<String>,
    pub certificate: Option<String>,
    /// The request's headers, as the URL map leaves them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// The same for the response's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub response_headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_host: Option<String>,
    /// Without the query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Box<Mirror>>,
}

/// The copies of a request. Their fate does not touch the answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mirror {
    pub percent: f64,
    /// With `-shadow` added.
    pub host: String,
    /// Empty if no backend would take them.
    pub landings: Vec<Landing>,
}

impl Landing {
    pub fn is_protected(&self) -> bool {
        self.iap || self.security_policy.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "nearly every answer is a landing")]
pub enum Answer {
    Served(Landing),
    Redirect {
        status: u16,
        location: String,
    },
    /// The URL map answers by itself, with `faultInjectionPolicy.abort`.
    Aborted {
        status: u16,
    },
}

impl Answer {
    pub fn landing(&self) -> Option<&Landing> {
        match self {
            Self::Served(landing) => Some(landing),
            Self::Redirect { .. } | Self::Aborted { .. } => None,
        }
    }
}

/// Why a request is not served.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// A [`Failure`] in full.
#[derive(Clone, Debug, PartialEq)]
pub struct Failed {
    /// 502 from classic proxies; 503, or 504 for a timeout, from managed ones. `None` if no backend service was chosen.
    pub status: Option<u16>,
    pub backend_service: Option<String>,
    pub reason: String,
}

impl From<String> for Failed {
    fn from(reason: String) -> Self {
        Self { status: None, backend_service: None, reason }
    }
}

impl From<Failed> for Failure {
    fn from(failed: Failed) -> Self {
        Self(failed.reason)
    }
}

/// Every answer that a request may get, with shares that add up to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread(pub Vec<(Answer, f64)>);

impl Spread {
    pub fn landings(&self) -> impl Iterator<Item = &Landing> {
        self.0.iter().filter_map(|(answer, _)| answer.landing())
    }

    /// The clusters that get any traffic, sorted.
    pub fn clusters(&self) -> Vec<&str> {
        self.shares().into_keys().collect()
    }

    /// Each cluster's share.
    pub fn shares(&self) -> BTreeMap<&str, f64> {
        let mut shares = BTreeMap::new();
        for (landing, share) in self.0.iter().filter_map(|(answer, share)| Some((answer.landing()?, share))) {
            *shares.entry(landing.cluster.as_str()).or_default() += share;
        }
        shares
    }
}

/// What a watched request would have met after one change.
#[derive(Clone, Debug)]
pub struct Observation {
    pub after: String,
    pub request: Request,
    pub outcome: Result<Spread, Failure>,
    /// Every landing that was possible, also if another share failed.
    pub landings: Vec<Landing>,
}

#[derive(Default)]
pub(super) struct Watch {
    requests: Vec<Request>,
    observations: Vec<Observation>,
    outages: Option<Outages>,
}

/// The possible outcomes of a request, each with its share.
type Fates = Vec<(Result<Answer, Failed>, f64)>;

fn spread(fates: Fates) -> Result<Spread, Failed> {
    fates.into_iter().map(|(fate, share)| Ok((fate?, share))).collect::<Result<_, _>>().map(Spread)
}

/// Adds shares to those of the same outcome.
fn merge(fates: &mut Fates, more: Fates) {
    for (fate, share) in more {
        match fates.iter_mut().find(|(known, _)| *known == fate) {
            Some((_, total)) => *total += share,
            None => fates.push((fate, share)),
        }
    }
}

impl World {
    fn fates(&self, request: &Request) -> Fates {
        let (mut fates, mut epoch): (Fates, _) = (vec![], Some(self.store.settled));
        while let Some(view) = epoch.map(|epoch| View::new(self, epoch)) {
            merge(&mut fates, view.fates(request));
            epoch = view.next_change();
        }
        let total: f64 = fates.iter().map(|(_, share)| share).sum();
        fates.into_iter().map(|(fate, share)| (fate, share / total)).collect()
    }

    pub(super) fn trace_all(&self, request: &Request) -> Result<Spread, Failed> {
        spread(self.fates(request))
    }

    pub(super) fn trace(&self, request: &Request, seed: u64) -> Result<Answer, Failed> {
        let mut left = fastrand::Rng::with_seed(seed).f64();
        let mut chosen = Err(Failed::from("nothing answers".to_owned()));
        for (fate, share) in self.fates(request) {
            (chosen, left) = (fate, left - share);
            if left < 0. {
                break;
            }
        }
        chosen
    }

    pub(super) fn observe(&mut self, cause: &str) {
        self.follow_outages(cause);
        for request in &self.watch.requests {
            let fates = self.fates(request);
            let landings =
                fates.iter().filter_map(|(fate, _)| fate.as_ref().ok()?.landing().cloned()).collect();
            let outcome = spread(fates).map_err(Failure::from);
            let observation =
                Observation { after: cause.into(), request: request.clone(), outcome, landings };
            self.watch.observations.push(observation);
        }
    }
}

impl Sandbox {
    /// One request's answer, drawn by the seed from all that it may get.
    pub fn trace(&self, request: &Request, seed: u64) -> Result<Answer, Failure> {
        self.shared.with(|world| world.trace(request, seed)).map_err(Failure::from)
    }

    /// Every answer that the request may get. Fails if any share of such requests would.
    pub fn trace_all(&self, request: &Request) -> Result<Spread, Failure> {
        self.shared.with(|world| world.trace_all(request)).map_err(Failure::from)
    }

    /// Traces these requests now and after every change, in place of any watched before.
    pub fn watch(&self, requests: impl IntoIterator<Item = Request>) {
        let requests = requests.into_iter().collect();
        self.shared.with(|world| {
            (world.watch.requests, world.watch.observations) = (requests, vec![]);
            world.observe("the start of the watch");
        });
    }

    pub fn observations(&self) -> Vec<Observation> {
        self.shared.with(|world| world.watch.observations.clone())
    }

    /// The observations in which some share failed.
    pub fn failures(&self) -> Vec<Observation> {
        self.observations().into_iter().filter(|seen| seen.outcome.is_err()).collect()
    }

    /// The observations in which some share landed with neither IAP nor a security policy.
    pub fn unprotected(&self) -> Vec<Observation> {
        let observations = self.observations().into_iter();
        observations.filter(|seen| !seen.landings.iter().all(Landing::is_protected)).collect()
    }
}
