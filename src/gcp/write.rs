//! Writes to Compute, each followed to the end of its operation.

use std::collections::HashSet;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::call::Call;
use super::endpoint::Api;
use super::error::Cause;
use super::fault::operation_error;
use super::list::collection_path;
use super::retry::{Poll, Retry};
use super::{Error, ErrorKind, Google};
use crate::model::{ComputeWrite, Json, Link, Problem, Scope};

/// Google holds a `wait` for up to two minutes.
const WAIT_HOLD: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Google accepted the write as the operation of this name.
    Started {
        operation: String,
    },
    Retrying {
        reason: String,
    },
}

type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

impl Google {
    /// Succeeds, with the operation's warnings, only once it is `DONE` with no error.
    /// Deleting what is already gone succeeds.
    pub async fn write(
        &self,
        link: &Link,
        write: &ComputeWrite,
        on_progress: OnProgress<'_>,
    ) -> Result<Vec<Problem>, Error> {
        let call = self.call_for(link, write).await?;
        let mut retry = Retry::new(self.deadlines);
        // Set while Google may have acted on a request whose operation we have not seen.
        let mut id_in_doubt = None;
        loop {
            let id = id_in_doubt.unwrap_or_else(|| self.request_id());
            let call = match write {
                ComputeWrite::Call("setLabels", _) => call.clone(),
                _ => call.clone().query("requestId", &id.to_string()),
            };
            let slot = self.shared.operations.acquire().await;
            let outcome = match self.attempt(&call).await {
                Ok(operation) => {
                    id_in_doubt = None;
                    self.follow(link, &call, operation, on_progress).await
                }
                Err(error) => {
                    id_in_doubt = id_in_doubt.or((error.cause == Cause::Unavailable).then_some(id));
                    Err(error)
                }
            };
            slot.finish(&outcome);
            let Err(error) = outcome else { return outcome };
            if *write == ComputeWrite::Delete && error.is_absence_of(link) {
                return Ok(Vec::new());
            }
            // Someone else is changing the resource, and no fingerprint would stop us from undoing that.
            let is_unguarded = matches!(write, ComputeWrite::Patch(body) | ComputeWrite::Put(body) if body.to_value()["fingerprint"].is_null())
                || matches!(write, ComputeWrite::Call("setSslCertificates", _));
            if is_unguarded && error.cause == Cause::NotReady {
                return Err(Error { cause: Cause::Final(ErrorKind::Conflict), ..error });
            }
            let Some(delay) = retry.delay_after(&error) else {
                return Err(error.needing(&permission(link, write), &link.path()));
            };
            on_progress(retrying(&error));
            tokio::time::sleep(delay).await;
        }
    }

    /// Whether the resource's lists hold all that a call has set.
    pub async fn has_taken(&self, link: &Link, write: &ComputeWrite) -> Result<bool, Error> {
        let ComputeWrite::Call(_, body) = write else { return Ok(true) };
        let Some(found) = self.get(link).await? else { return Ok(false) };
        let body = body.to_value();
        let mut fields = body.as_object().into_iter().flatten().map(|(field, _)| field);
        Ok(fields.all(|field| {
            let present: HashSet<&Value> = found.items(field).iter().collect();
            body.items(field).iter().all(|item| present.contains(item))
        }))
    }

    async fn call_for(&self, link: &Link, write: &ComputeWrite) -> Result<Call, Error> {
        let (method, path, body) = match write {
            ComputeWrite::Insert(body) => (Method::POST, collection_path(link), Some(body.clone())),
            ComputeWrite::Patch(body) => (Method::PATCH, link.segments(), Some(body.clone())),
            ComputeWrite::Put(patch) => {
                let gone =
                    || Error::new(Cause::Final(ErrorKind::Conflict), Problem::new("it has been deleted"));
                let mut whole = self.get(link).await?.ok_or_else(gone)?;
                whole.merge(&patch.to_value());
                (Method::PUT, link.segments(), Some(whole.into()))
            }
            ComputeWrite::Delete => (Method::DELETE, link.segments(), None),
            // These two alone have no `/global/`.
            ComputeWrite::Call(name @ ("setUrlMap" | "setSslCertificates"), body)
                if link.scope == Scope::Global =>
            {
                let segments = vec!["projects", &link.project, &link.collection, &link.name, name];
                (Method::POST, segments, Some(body.clone()))
            }
            ComputeWrite::Call(name, body) => {
                (Method::POST, [link.segments(), vec![name]].concat(), Some(body.clone()))
            }
        };
        let mut call = self.call(Api::Compute, method, &path)?;
        call.subject = link.path();
        Ok(body.into_iter().fold(call, Call::body))
    }

    /// Waits for the operation that `write` started, and reads its verdict.
    async fn follow(
        &self,
        link: &Link,
        write: &Call,
        operation: Value,
        on_progress: OnProgress<'_>,
    ) -> Result<Vec<Problem>, Error> {
        let name = operation["name"].as_str().ok_or_else(|| write.malformed("no operation"))?.to_owned();
        on_progress(Progress::Started { operation: name.clone() });
        let operation_link = link.beside("operations", &name);
        let done = self.await_done(&operation_link, write, operation, on_progress).await?;
        let warning = |warning: &Value| Problem::new(warning.text("message")).code(warning.text("code"));
        let warnings = done.items("warnings").iter().map(warning);
        let Some(mut error) = operation_error(Api::Compute, &done) else { return Ok(warnings.collect()) };
        let marked =
            |warning: Problem| Problem { message: format!("(warning) {}", warning.message), ..warning };
        error.problems.extend(warnings.map(marked));
        Err(error)
    }

    pub(super) async fn await_done(
        &self,
        link: &Link,
        write: &Call,
        mut operation: Value,
        on_progress: OnProgress<'_>,
    ) -> Result<Value, Error> {
        let mut wait = self.call(Api::Compute, Method::POST, &[link.segments(), vec!["wait"]].concat())?;
        wait.lane = self.shared.transport.waiting_lane();
        wait.deadlines.answer += WAIT_HOLD;
        wait.echoed.clone_from(&write.echoed);
        let mut poll = Poll::new(self.deadlines.operation);
        let mut last_error = None;
        while operation.text("status") != "DONE" {
            match poll.in_time(self.attempt(&wait)).await {
                Some(Ok(newer)) => (operation, last_error) = (newer, None),
                Some(Err(error)) if error.cause.is_passing() => {
                    on_progress(retrying(&error));
                    last_error = Some(error);
                }
                Some(Err(error)) => return Err(lost_track(link, error)),
                None => {
                    let then = last_error.map(|error| format!(", then {error}")).unwrap_or_default();
                    let last_seen = format!("{}{then}", operation.text("status"));
                    let subject = format!("operation {link}");
                    return Err(Error::expired(self.deadlines.operation, &subject, &last_seen));
                }
            }
        }
        Ok(operation)
    }
}

fn retrying(error: &Error) -> Progress {
    Progress::Retrying { reason: Problem { resource: None, ..error.clone().into() }.to_string() }
}

/// A refusal to show the operation says nothing about the write, so it keeps no kind.
fn lost_track(operation: &Link, error: Error) -> Error {
    let problem = Problem::from(error);
    let message = format!("{} (so the outcome of operation {operation} is unknown)", problem.message);
    Problem { message, ..problem }.into()
}

fn permission(link: &Link, write: &ComputeWrite) -> String {
    let collection = match (link.collection.as_str(), &link.scope) {
        ("forwardingRules", Scope::Global) => "globalForwardingRules",
        ("addresses", Scope::Global) => "globalAddresses",
        (collection, _) => collection,
    };
    let verb = match write {
        ComputeWrite::Insert(_) => "create",
        ComputeWrite::Delete => "delete",
        ComputeWrite::Call(name, _) if collection != "instanceGroups" => name,
        ComputeWrite::Patch(_) | ComputeWrite::Put(_) | ComputeWrite::Call(..) => "update",
    };
    format!("compute.{collection}.{verb}")
}
