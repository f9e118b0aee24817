//! The client against small scripted servers on loopback.

mod credentials;
mod dns;
mod gke;
mod reads;
mod settings;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::{ErrorKind, Google};
use crate::model::{ComputeWrite, Environment, Link, Problem};

const TOKEN: &str = "ya29.a-static-token-for-tests";
const SHORT: Duration = Duration::from_millis(300);

#[derive(Clone)]
struct Request {
    /// Such as `GET /v1/services`.
    line: String,
    query: BTreeMap<String, String>,
    headers: HeaderMap,
    body: String,
}

impl Request {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Clone)]
enum Reply {
    Text(u16, String),
    Silence,
}

fn ok(body: Value) -> Reply {
    Reply::Text(200, body.to_string())
}

fn refusal(status: u16, reason: &str, message: &str) -> Reply {
    let error =
        json!({"code": status, "message": message, "errors": [{"reason": reason, "message": message}]});
    Reply::Text(status, json!({"error": error}).to_string())
}

struct Server {
    host: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Gives the replies in order, then the last one for ever.
    async fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(replies.into_iter().collect::<VecDeque<_>>());
        Self::answering(move |_| {
            let mut replies = replies.lock().unwrap();
            if replies.len() > 1 { replies.pop_front().unwrap() } else { replies[0].clone() }
        })
        .await
    }

    async fn answering(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (answer, requests) = (Arc::new(answer), server.requests.clone());
        let handler = move |method: Method, uri: Uri, Query(query), headers: HeaderMap, body: String| async move {
            let request = Request { line: format!("{method} {}", uri.path()), query, headers, body };
            let reply = answer(&request);
            requests.lock().unwrap().push(request);
            match reply {
                Reply::Text(status, body) => (StatusCode::from_u16(status).unwrap(), body),
                Reply::Silence => std::future::pending().await,
            }
        };
        tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.host)
    }

    fn google(&self) -> Google {
        self.google_with(&[("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)])
    }

    /// Every endpoint, and the metadata server, is this server.
    fn google_with(&self, variables: &[(&str, &str)]) -> Google {
        let (root, compute) = (self.url(""), self.url("compute/v1/"));
        let local = [
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", compute.as_str()),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", &root),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_SERVICEMANAGEMENT", &root),
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER", &root),
            ("GCE_METADATA_HOST", &self.host),
        ];
        Google::new(&environment(&[&local, variables].concat())).unwrap()
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }

    /// A query parameter of each request, empty where it was not sent.
    fn sent(&self, parameter: &str) -> Vec<String> {
        self.requests()
            .iter()
            .map(|request| request.query.get(parameter).cloned().unwrap_or_default())
            .collect()
    }
}

fn environment(variables: &[(&str, &str)]) -> Environment {
    variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn service() -> Link {
    Link::global("p", "backendServices", "web")
}

fn group() -> Link {
    Link::zonal("p", "us-east1-b", "instanceGroups", "g")
}

/// All that the user would be shown.
fn shown<T>(result: Result<T, impl Into<Problem>>) -> String {
    let problem: Problem = result.err().expect("it should have failed").into();
    format!("{problem} | {}", problem.hint.as_deref().unwrap_or_default())
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

#[tokio::test]
async fn every_call_can_run_as_a_task_and_fails_on_a_bad_request() {
    let google = Server::replying([refusal(400, "invalid", "No.")]).await.google();
    let failures = tokio::spawn(async move {
        [
            google.write(&service(), &ComputeWrite::Delete, &|_| {}).await.err(),
            google.aggregated("p", "backendServices", None, |_, _| {}).await.err(),
            google.list("p", "urlMaps", None).await.err(),
            google.group_members(&group()).await.err(),
            google.held_permissions("p", &["a.b.c"]).await.err(),
            google.gke_cluster("p", "l", "c").await.err(),
            google.point_dns("p", "n", "i").await.err(),
            google.delete_dns("n").await.err(),
        ]
    });
    for failure in failures.await.unwrap() {
        assert_has(&failure.unwrap().to_string(), &["invalid: No."]);
    }
}
