//! An HTTP server that answers from a script, and can misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;

use super::{Cluster, Environment, google_token};

pub const UID_PATH: &str = "/api/v1/namespaces/kube-system/configmaps/ingress-uid";

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub enum Reply {
    Text(u16, String),
    /// Held back until the barrier is full.
    Together(Arc<Barrier>, Box<Reply>),
    /// Promises more of the body than it sends, and closes.
    CutShort,
    Close,
    Hang,
}

pub fn ok(body: Value) -> Reply {
    Reply::Text(200, body.to_string())
}

pub fn list(items: Value) -> Reply {
    ok(json!({"items": items}))
}

pub fn status(code: u16, message: &str) -> Reply {
    Reply::Text(code, json!({"kind": "Status", "message": message}).to_string())
}

/// What a cluster with nothing in it answers.
pub fn empty_cluster(request: &Request) -> Reply {
    match request.path.as_str() {
        UID_PATH => ok(json!({"data": {"uid": "abc"}})),
        _ if request.query.contains_key("limit") => list(json!([])),
        _ => status(404, "not found"),
    }
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

#[derive(Clone)]
pub struct Server {
    pub url: String,
    script: Arc<Script>,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub async fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(None, Arc::new(script)).await
    }

    /// An empty cluster but for these paths.
    pub async fn with(replies: &[(&'static str, Reply)]) -> Self {
        let replies: BTreeMap<_, _> = replies.iter().cloned().collect();
        Self::start(move |request| {
            replies.get(&*request.path).cloned().unwrap_or_else(|| empty_cluster(request))
        })
        .await
    }

    /// Gives these replies in turn, and is an empty cluster from then on.
    pub async fn after(replies: &[Reply]) -> Self {
        let replies = Mutex::new(Vec::from(replies).into_iter());
        Self::start(move |request| replies.lock().unwrap().next().unwrap_or_else(|| empty_cluster(request)))
            .await
    }

    pub async fn listen(tls: Option<TlsAcceptor>, script: Arc<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let server = Self { url, script, log: Arc::default() };
        let handle = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, tls) = (server.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => server.serve(tls.accept(stream).await.ok()?).await,
                        None => server.serve(stream).await,
                    }
                });
            }
        });
        handle
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::from_gke("east", &self.url, None, google_token(), &Environment::default()).unwrap()
    }

    pub fn entry(&self) -> Value {
        json!({"server": self.url})
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    /// The `Authorization` of each request.
    pub fn credentials(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.headers["authorization"].clone()).collect()
    }

    /// As a proxy, it is itself the far end of every tunnel.
    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let request = receive(&mut stream).await?;
            self.log.lock().unwrap().push(request.clone());
            let is_tunnel = request.method == "CONNECT";
            let mut reply = if is_tunnel { Reply::Text(200, String::new()) } else { (self.script)(&request) };
            if let Reply::Together(barrier, held) = reply {
                barrier.wait().await;
                reply = *held;
            }
            match reply {
                Reply::Text(code, body) => {
                    let answer = format!("HTTP/1.1 {code} -\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                    stream.write_all(answer.as_bytes()).await.ok()?;
                    stream.flush().await.ok()?;
                }
                Reply::CutShort => {
                    return stream.write_all(b"HTTP/1.1 200 -\r\ncontent-length: 99\r\n\r\n{}").await.ok();
                }
                Reply::Hang => std::future::pending().await,
                Reply::Close | Reply::Together(..) => return None,
            }
        }
    }
}

async fn receive(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    let mut words = head.split(' ');
    let (method, target) = (words.next()?, words.next()?);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let query = pairs
        .map(|(key, value)| (key.into(), percent_decode_str(value).decode_utf8_lossy().into()))
        .collect();
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, String> =
        fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request { method: method.into(), path: path.into(), query, headers, body })
}
