//! Follows requests to every balancer's hosts through a whole rehearsal, and notes when one stops being served.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::samples::{OTHER_HOST, Sample};
use super::{Answer, Request, Spread};
use crate::sandbox::Sandbox;
use crate::sandbox::world::World;

/// Each is traced after every write.
const MOST_REQUESTS: usize = 1000;

/// A time during which some share of a request failed.
#[derive(Clone, Debug)]
pub struct Outage {
    pub request: Request,
    pub reason: String,
    /// The changes with which it began and ended.
    pub after: (String, Timestamp),
    pub until: Option<(String, Timestamp)>,
}

/// A request that was served at some time. Until then, a balancer is still being built.
#[derive(Clone)]
pub struct Followed {
    pub request: Request,
    /// What answered it then, and what did last.
    pub first: BTreeSet<String>,
    pub last: BTreeSet<String>,
    /// It was first answered as a request that no rule matches.
    was_unmatched: bool,
}

#[derive(Clone, Default)]
pub struct Outages {
    pub served: Vec<Followed>,
    /// Those that the balancers have rules for now, or had at the start, but that were never served, each with the reason.
    pub never_served: Vec<(Request, String)>,
    /// Whether some requests were not followed, as there were too many.
    pub is_partial: bool,
    pub found: Vec<Outage>,
    /// Google may well serve these, so removing their rules does not make a rehearsal complete.
    unserved_at_start: Vec<(Request, String)>,
}

impl Request {
    /// Such as `https://shop.example.com/api at 203.0.113.10`. A header's value may be a secret, and is left out.
    pub fn describe(&self) -> String {
        let (scheme, usual) = if self.https { ("https", 443) } else { ("http", 80) };
        let port = self.port.filter(|port| *port != usual).map(|port| format!(":{port}")).unwrap_or_default();
        let headers: String = self.headers.iter().map(|(name, _)| format!(" with {name}")).collect();
        format!(
            "{scheme}://{}{port}{}{headers} at {}",
            if self.host == OTHER_HOST { "(any other host)" } else { &self.host },
            self.path,
            self.address.as_deref().unwrap_or("its address")
        )
    }
}

impl World {
    pub(super) fn follow_outages(&mut self, cause: &str) {
        let Some(mut outages) = self.watch.outages.take() else { return };
        let now = || (cause.to_owned(), Timestamp::now());
        for Followed { request, last, was_unmatched, .. } in &mut outages.served {
            let failure = match self.trace_all(request) {
                Err(failed) => Some(failed.reason),
                Ok(spread) if spread.is_unmatched() && !*was_unmatched => {
                    Some("no route serves it any more, so it gets an error such as 404".to_owned())
                }
                Ok(spread) => {
                    *last = answerers(&spread);
                    None
                }
            };
            let ongoing = outages.found.iter_mut().find(|one| one.until.is_none() && one.request == *request);
            match (failure, ongoing) {
                (None, Some(outage)) => outage.until = Some(now()),
                (Some(reason), None) => {
                    outages.found.push(Outage {
                        request: request.clone(),
                        reason,
                        after: now(),
                        until: None,
                    });
                }
                _ => {}
            }
        }
        outages.never_served.clear();
        for Sample { request, fits_its_rule } in self.samples() {
            if !fits_its_rule {
                let reason = "the sandbox cannot make up a request that fits a regular expression or a range";
                outages.never_served.push((request, reason.into()));
                continue;
            }
            if outages.knows(&request) {
                continue;
            }
            if outages.served.len() + outages.never_served.len() >= MOST_REQUESTS {
                outages.is_partial = true;
                break;
            }
            match self.trace_all(&request) {
                Ok(spread) => {
                    let (first, was_unmatched) = (answerers(&spread), spread.is_unmatched());
                    outages.served.push(Followed { request, last: first.clone(), first, was_unmatched });
                }
                Err(failed) => outages.never_served.push((request, failed.reason)),
            }
        }
        let gone = outages.unserved_at_start.iter().filter(|(request, _)| !outages.knows(request));
        outages.never_served.extend(Vec::from_iter(gone.cloned()));
        self.watch.outages = Some(outages);
    }
}

impl Outages {
    fn knows(&self, request: &Request) -> bool {
        self.served.iter().any(|one| one.request == *request)
            || self.never_served.iter().any(|(known, _)| known == request)
    }
}

fn answerers(spread: &Spread) -> BTreeSet<String> {
    let name = |answer: &Answer| match answer {
        Answer::Served(at) => format!("{}/{}:{}", at.namespace, at.service, at.port),
        Answer::Redirect { .. } => "a redirect".to_owned(),
        Answer::Aborted { status } => format!("status {status}"),
    };
    spread.0.iter().map(|(answer, _)| name(answer)).collect()
}

impl Spread {
    /// Whether some share gets an error from the URL map itself, or from GKE's 404 backend.
    pub(super) fn is_unmatched(&self) -> bool {
        self.0.iter().any(|(answer, _)| match answer {
            Answer::Served(at) => at.namespace == "kube-system" && at.service == "default-http-backend",
            Answer::Redirect { .. } => false,
            Answer::Aborted { status } => *status >= 400,
        })
    }
}

impl Sandbox {
    /// From now on, after every change.
    pub fn follow_outages(&self) {
        self.shared.with(|world| {
            world.watch.outages = Some(Outages::default());
            world.follow_outages("the start");
            if let Some(outages) = &mut world.watch.outages {
                outages.unserved_at_start.clone_from(&outages.never_served);
            }
        });
    }

    pub fn outages(&self) -> Outages {
        self.shared.with(|world| world.watch.outages.clone().unwrap_or_default())
    }
}
