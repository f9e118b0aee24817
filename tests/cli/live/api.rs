//! Plain JSON requests, with the credentials that `mci` would use.

use std::rc::Rc;
use std::time::Duration;

use mci::Access;
use reqwest::{Certificate, Client, Method, Url};
use serde_json::Value;

use super::pace::Pace;
use super::trouble::{Outcome, Trouble, code};

/// Google holds an operation's `wait` for two minutes.
const ANSWER_DEADLINE: Duration = Duration::from_secs(150);
/// With a pause after each, enough to outlast a rate limit.
const TRIES: u32 = 12;

pub struct Api {
    client: Client,
    root: String,
    access: Rc<Access>,
    pace: Pace,
}

pub struct Reply {
    pub status: u64,
    pub body: Value,
}

pub fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// From an answer of Google's, a failed operation, or Kubernetes' `Status`.
    pub fn reason(&self) -> &str {
        let first = &self.body["error"]["errors"][0];
        let places = [&first["reason"], &first["code"], &self.body["reason"], &self.body["error"]["status"]];
        code(places.into_iter().find_map(Value::as_str).unwrap_or_default())
    }

    /// Google spells a reason `notReady` in an answer, and `NOT_READY` in an operation.
    pub fn is_about(&self, words: &str) -> bool {
        self.reason().replace('_', "").to_lowercase().contains(words)
    }

    pub fn ok(self) -> Outcome<Value> {
        if self.is_ok() {
            return Ok(self.body);
        }
        Err(Trouble::new(format!("an API answered {} {}", self.status, self.reason()), &self.body))
    }
}

impl Api {
    /// `root` ends in a slash. With no `ca`, the public roots are trusted.
    pub fn new(root: String, ca: Option<&[u8]>, access: Rc<Access>, pace: Pace) -> Outcome<Self> {
        let mut builder = Client::builder().timeout(ANSWER_DEADLINE);
        if ca.is_some() || root.starts_with("http:") {
            let roots = Certificate::from_pem_bundle(ca.unwrap_or_default());
            builder = builder.tls_certs_only(roots.map_err(Trouble::of("a cluster's CA is unreadable"))?);
        }
        if is_loopback(&root) {
            builder = builder.no_proxy();
        }
        Ok(Self { client: builder.build().map_err(Trouble::of("cannot set up TLS"))?, root, access, pace })
    }

    /// Tries again through outages and rate limits.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Outcome<Reply> {
        for _ in 1..TRIES {
            match self.send_once(&method, path, body).await? {
                Ok(reply) if reply.status < 500 && reply.status != 429 && !reply.is_about("ratelimit") => {
                    return Ok(reply);
                }
                _ => self.pace.pause().await,
            }
        }
        self.send_once(&method, path, body).await?.map_err(Trouble::of("an API did not answer"))
    }

    async fn send_once(&self, method: &Method, path: &str, body: &Value) -> Outcome<reqwest::Result<Reply>> {
        let token = self.access.token().await.map_err(|why| Trouble::new("there are no credentials", why))?;
        let mut request =
            self.client.request(method.clone(), format!("{}{path}", self.root)).bearer_auth(token);
        if !body.is_null() {
            let is_merge = method == Method::PATCH && path.starts_with("api");
            let kind = if is_merge { "application/merge-patch+json" } else { "application/json" };
            request = request.header("content-type", kind).body(body.to_string());
        } else if method == Method::POST {
            request = request.header("content-length", 0);
        }
        let exchange = async {
            let response = request.send().await?;
            let status = response.status().as_u16().into();
            Ok(Reply { status, body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default() })
        };
        Ok(exchange.await)
    }

    pub async fn get(&self, path: &str) -> Outcome<Value> {
        self.send(Method::GET, path, &Value::Null).await?.ok()
    }

    /// `None` if it does not exist.
    pub async fn find(&self, path: &str) -> Outcome<Option<Value>> {
        let reply = self.send(Method::GET, path, &Value::Null).await?;
        if reply.status == 404 { Ok(None) } else { reply.ok().map(Some) }
    }
}
