//! Compute's API for one project. A path starts after the project, as in `global/urlMaps/NAME`.

use reqwest::Method;
use serde_json::Value;

use super::api::{Api, Reply};
use super::pace::Pace;
use super::trouble::{Outcome, require};
use crate::json::{items, text};

pub struct Compute {
    pub api: Api,
    pub project: String,
    pub pace: Pace,
}

/// The path in a link.
pub fn path_of(link: &Value) -> &str {
    text(link).split_once("projects/").and_then(|(_, rest)| rest.split_once('/')).map_or("", |(_, path)| path)
}

/// Whether Google took a write. A refusal for quota, permission or policy says nothing of the write itself.
pub fn accepted(reply: Reply) -> Outcome<bool> {
    if [400, 413].contains(&reply.status) && !reply.is_about("quota") {
        return Ok(false);
    }
    reply.ok().map(|_| true)
}

impl Compute {
    pub fn link(&self, path: &str) -> String {
        format!("https://www.googleapis.com/compute/v1/{}", self.within(path))
    }

    pub fn within(&self, path: &str) -> String {
        format!("projects/{}/{path}", self.project)
    }

    pub async fn get(&self, path: &str) -> Outcome<Value> {
        self.api.get(&self.within(path)).await
    }

    pub async fn find(&self, path: &str) -> Outcome<Option<Value>> {
        self.api.find(&self.within(path)).await
    }

    /// Every page of `global/KIND` or `aggregated/KIND`.
    pub async fn list(&self, collection: &str, filter: &str) -> Outcome<Vec<Value>> {
        let (mut all, mut token) = (Vec::new(), String::new());
        let kind = collection.rsplit('/').next().unwrap_or_default();
        loop {
            let given =
                [("filter", filter), ("pageToken", &token)].into_iter().filter(|pair| !pair.1.is_empty());
            let query = given.map(|(name, value)| {
                format!(
                    "{name}={}",
                    percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC)
                )
            });
            let page = self.get(&format!("{collection}?{}", Vec::from_iter(query).join("&"))).await?;
            require(items(&page["unreachables"]).is_empty(), "a listing missed some zones")?;
            all.extend_from_slice(items(&page["items"]));
            for scope in page["items"].as_object().into_iter().flat_map(|scopes| scopes.values()) {
                all.extend_from_slice(items(&scope[kind]));
            }
            token = text(&page["nextPageToken"]).into();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// The first answer to a write.
    pub async fn start(&self, method: Method, path: &str, body: &Value, id: uuid::Uuid) -> Outcome<Reply> {
        self.api.send(method, &format!("{}?requestId={id}", self.within(path)), body).await
    }

    /// Follows the operation, if there is one. If that fails, the reply has its status.
    pub async fn finish(&self, first: Reply) -> Outcome<Reply> {
        if !first.is_ok() {
            return Ok(first);
        }
        let wait = self.within(&format!("{}/wait", path_of(&first.body["selfLink"])));
        let ended = self.pace.until("an operation", async || {
            let operation = self.api.send(Method::POST, &wait, &Value::Null).await?.ok()?;
            Ok((operation["status"] == "DONE").then_some(operation))
        });
        let body = ended.await?;
        let failure = body["error"].is_object().then(|| body["httpErrorStatusCode"].as_u64().unwrap_or(500));
        Ok(Reply { status: failure.unwrap_or(200), body })
    }

    /// A write, to its end. Google may refuse it.
    pub async fn attempt(&self, method: Method, path: &str, body: &Value) -> Outcome<Reply> {
        let ready = self.pace.until("a resource to be ready", async || {
            let reply =
                self.finish(self.start(method.clone(), path, body, uuid::Uuid::new_v4()).await?).await?;
            Ok((!reply.is_about("notready")).then_some(reply))
        });
        Box::pin(ready).await
    }

    pub async fn try_insert(&self, path: &str, mut body: Value) -> Outcome<Reply> {
        let (collection, name) = path.rsplit_once('/').unwrap_or_default();
        body["name"] = name.into();
        self.attempt(Method::POST, collection, &body).await
    }

    /// Returns its link.
    pub async fn insert(&self, path: &str, body: Value) -> Outcome<String> {
        self.try_insert(path, body).await?.ok().map(|_| self.link(path))
    }

    /// A PUT or a PATCH, with the resource's name and its fingerprint, if it has one.
    pub async fn try_change(&self, method: Method, path: &str, mut body: Value) -> Outcome<Reply> {
        let found = self.get(path).await?;
        for field in ["name", "fingerprint"].into_iter().filter(|field| found[field].is_string()) {
            body[field] = found[field].clone();
        }
        self.attempt(method, path, &body).await
    }

    pub async fn change(&self, method: Method, path: &str, body: Value) -> Outcome {
        self.try_change(method, path, body).await?.ok().map(drop)
    }

    pub async fn delete(&self, path: &str) -> Outcome {
        self.attempt(Method::DELETE, path, &Value::Null).await?.ok().map(drop)
    }

    /// Makes a resource, reads it back and deletes it. `None` if Google refuses it.
    pub async fn read_back(&self, path: &str, body: Value) -> Outcome<Option<Value>> {
        if !accepted(self.try_insert(path, body).await?)? {
            return Ok(None);
        }
        let stored = self.get(path).await?;
        self.delete(path).await.map(|()| Some(stored))
    }

    /// The `healthState` of each endpoint. It is empty for one that has none.
    pub async fn health(&self, service: &str, group: &str) -> Outcome<Vec<String>> {
        let (path, body) =
            (self.within(&format!("{service}/getHealth")), serde_json::json!({"group": group}));
        let answer = self.api.send(Method::POST, &path, &body).await?.ok()?;
        Ok(items(&answer["healthStatus"]).iter().map(|one| text(&one["healthState"]).into()).collect())
    }
}
