//! HTTP requests to a balancer's address.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use reqwest::Client;
use serde_json::Value;

use super::pace::Pace;
use super::trouble::{Outcome, Trouble, require};
use crate::json::text;

/// No name server needs to know it.
pub const HOST: &str = "live.example.com";

pub struct Traffic {
    client: Client,
    /// The sandbox's front end, which stands for every address.
    front: Option<String>,
    pace: Pace,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub scheme: &'a str,
    pub address: &'a str,
    pub host: &'a str,
    pub path: &'a str,
}

impl<'a> Request<'a> {
    pub fn http(address: &'a str, path: &'a str) -> Self {
        Self { scheme: "http", address, host: HOST, path }
    }

    pub fn on_both_ports(address: &'a str, path: &'a str) -> [Self; 2] {
        [Self::http(address, path), Self { scheme: "https", ..Self::http(address, path) }]
    }
}

#[derive(Default)]
pub struct Answer {
    /// 0 if none came.
    pub status: u16,
    pub body: String,
}

impl Answer {
    /// Such as `web-a`. It is empty unless one of our Pods answered.
    pub fn pod(&self) -> String {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        if self.status == 200 { text(&body["pod_name"]).into() } else { String::new() }
    }
}

impl Traffic {
    pub fn new(front: Option<String>, pace: Pace) -> Outcome<Self> {
        // The certificate is a throwaway. A new connection for each request may meet another of Google's proxies.
        let builder = Client::builder().tls_danger_accept_invalid_certs(true).pool_max_idle_per_host(0);
        let builder = builder.no_proxy().http1_only().redirect(reqwest::redirect::Policy::none());
        let client =
            builder.timeout(Duration::from_secs(30)).build().map_err(Trouble::of("cannot set up TLS"))?;
        Ok(Self { client, front, pace })
    }

    pub async fn send(&self, Request { scheme, address, host, path }: Request<'_>) -> Answer {
        let request = match &self.front {
            None => self.client.get(format!("{scheme}://{address}{path}")),
            Some(front) => self
                .client
                .get(format!("{front}{path}"))
                .header("x-address", address)
                .header("x-forwarded-proto", scheme),
        };
        let exchange = async {
            let response = request.header("host", host).send().await?;
            reqwest::Result::Ok(Answer { status: response.status().as_u16(), body: response.text().await? })
        };
        exchange.await.unwrap_or_default()
    }

    /// Whether so many requests in a row get a good answer.
    pub async fn always(
        &self,
        count: usize,
        request: Request<'_>,
        is_good: impl Fn(&Answer) -> bool,
    ) -> bool {
        for _ in 0..count {
            if !is_good(&self.send(request).await) {
                return false;
            }
        }
        true
    }

    /// Waits until only Pods whose names start with `pods` have answered for two minutes. A new balancer
    /// gives 404 and 502 for a while, and not from all its proxies at once.
    pub async fn await_steady(&self, requests: &[Request<'_>], pods: &str) -> Outcome {
        let misses = async || {
            for request in requests {
                if !self.always(2, *request, |answer| answer.pod().starts_with(pods)).await {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let what = format!("steady answers from the Pods {pods}*");
        self.pace.until(&what, async || Ok((!self.pace.within(2, &misses).await?).then_some(()))).await
    }

    /// Sends requests while `work` runs, and fails if any of them does. Returns how many there were.
    pub async fn during(
        &self,
        requests: &[Request<'_>],
        work: impl Future<Output = Outcome>,
    ) -> Outcome<String> {
        let (mut sent, failed) = (0, RefCell::new(BTreeMap::<u16, usize>::new()));
        let sending = async {
            for request in requests.iter().cycle() {
                let answer = self.send(*request).await;
                sent += 1;
                if answer.pod().is_empty() {
                    *failed.borrow_mut().entry(answer.status).or_default() += 1;
                }
                tokio::time::sleep((self.pace.minute / 120).max(Duration::from_millis(10))).await;
            }
        };
        tokio::select! {
            outcome = Box::pin(work) => outcome?,
            () = sending => {}
        }
        let describe = |(status, count)| match status {
            0 => format!("{count} got no answer"),
            status => format!("{count} got {status}"),
        };
        let failed = failed.take().into_iter().map(describe).join(", ");
        require(failed.is_empty(), format!("of {sent} requests, {failed}"))?;
        Ok(format!("none of {sent} requests failed"))
    }
}
