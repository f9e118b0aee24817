//! One request to a Google API: sending it, reading its answer, and trying again.

use std::pin::pin;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::credentials::Grant;
use super::endpoint::Api;
use super::error::{Cause, Error, ErrorKind};
use super::redact::{scrub, secrets_in};
use super::retry::{Deadlines, Retry};
use super::transport::{Lane, root_cause};
use super::{Google, fault, hints};
use crate::model::{CompactJson, Problem, Secret};

/// It has no `Debug`, as the body may hold a key.
#[derive(Clone)]
pub struct Call {
    pub api: Api,
    method: Method,
    url: Url,
    /// The path from the API's root, for messages.
    pub subject: String,
    body: Option<CompactJson>,
    /// The body whose secrets the answer may echo: its own, or that of the write which it waits for.
    pub echoed: Option<CompactJson>,
    pub lane: Lane,
    pub deadlines: Deadlines,
    /// When the read began. All its pages share one `read_budget`.
    began: Instant,
}

impl Call {
    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(key, value);
        self
    }

    pub fn body(self, body: impl Into<CompactJson>) -> Self {
        let body = Some(body.into());
        Self { echoed: body.clone(), body, ..self }
    }

    /// For an answer that is JSON, but not what the API promises.
    pub fn malformed(&self, lack: &str) -> Error {
        Problem::new(format!("the answer of {} has {lack}", self.origin())).about(&self.subject).into()
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// A failure to connect names no resource, so that a report holds it once.
    fn unanswered(&self, error: &reqwest::Error) -> Error {
        let problem = Problem::new(format!("no answer from {}: {}", self.origin(), root_cause(error)))
            .hint(format!("Check the network, HTTPS_PROXY and {}.", self.api.variable()));
        let problem = if error.is_connect() { problem } else { problem.about(&self.subject) };
        Error::new(Cause::Unavailable, problem)
    }

    fn judge(&self, status: StatusCode, body: &[u8], token: &Secret) -> Result<Value, Error> {
        let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else {
            return Err(self.foreign(status));
        };
        for field in ["error", "warning", "warnings"] {
            if let Some(words) = fields.get_mut(field) {
                let secrets = self.echoed.iter().flat_map(|body| secrets_in(&body.to_value()));
                scrub(words, &Vec::from_iter(secrets.chain([token.clone()])));
            }
        }
        if status.is_success() {
            return Ok(fields.into());
        }
        let words =
            fields.get("error").filter(|words| words.is_object()).ok_or_else(|| self.foreign(status))?;
        let mut error = fault::read_error(self.api, status.as_u16().into(), words);
        // These would be the same for any resource, or name it themselves.
        if !matches!(error.cause, Cause::Unauthenticated | Cause::Barred | Cause::Final(ErrorKind::Denied)) {
            for problem in &mut error.problems {
                problem.resource = Some(self.subject.clone());
            }
        }
        Err(error)
    }

    /// An answer that is not Google's, such as a proxy's. Its text is not shown, and its 403 or 404 is not trusted.
    fn foreign(&self, status: StatusCode) -> Error {
        let wrong_address = format!("Check HTTPS_PROXY and {}.", self.api.variable());
        let (cause, hint) = match status.as_u16() {
            401 => (Cause::Unauthenticated, hints::LOG_IN),
            429 => (Cause::RateLimited, hints::TRY_LATER),
            408 | 500 | 502..=504 => (Cause::Unavailable, hints::TRY_LATER),
            200..300 => (Cause::Unavailable, wrong_address.as_str()),
            _ => (Cause::OTHER, wrong_address.as_str()),
        };
        let message = format!("{} answered {status}, and not in the form of Google's API", self.origin());
        Error::new(cause, Problem::new(message).about(&self.subject).hint(hint))
    }
}

impl Google {
    pub(super) fn call(&self, api: Api, method: Method, segments: &[&str]) -> Result<Call, Error> {
        Ok(Call {
            api,
            method,
            url: self.shared.endpoints.url(api, segments)?,
            subject: segments.join("/"),
            body: None,
            echoed: None,
            lane: Lane::Prompt,
            deadlines: self.deadlines,
            began: Instant::now(),
        })
    }

    /// Sends a call that only reads.
    pub(super) async fn read(&self, call: &Call) -> Result<Value, Error> {
        let what = format!(
            "{} {:?} {:?}",
            call.url,
            call.body.as_ref().map(CompactJson::as_str),
            call.deadlines.outage
        );
        self.share(&what, || self.read_alone(call)).await
    }

    async fn read_alone(&self, call: &Call) -> Result<Value, Error> {
        let Some(budget) = self.read_budget else { return self.send(call).await };
        let mut last_seen = "no answer".to_owned();
        // The budget is for a region that is down. A rate limit is an answer, and refills within a minute.
        let deadline = || {
            call.began.max(*self.shared.rate_limited_until.borrow()) + budget.min(Duration::from_hours(24))
        };
        {
            let mut attempts = pin!(self.retrying(call, |error| last_seen = error.to_string()));
            loop {
                match timeout_at(deadline(), &mut attempts).await {
                    Ok(outcome) => return outcome,
                    Err(_) if Instant::now() >= deadline() => break,
                    Err(_) => {}
                }
            }
        }
        Err(Error::expired(budget, &call.subject, &last_seen))
    }

    /// Sends a call that does no harm if it is repeated.
    pub(super) async fn send(&self, call: &Call) -> Result<Value, Error> {
        self.retrying(call, |_| {}).await
    }

    async fn retrying(&self, call: &Call, mut on_retry: impl FnMut(&Error)) -> Result<Value, Error> {
        let mut retry = Retry::new(call.deadlines);
        loop {
            let slot = self.shared.reads.acquire().await;
            let outcome = self.attempt(call).await;
            slot.finish(&outcome);
            let Err(error) = outcome else { return outcome };
            let Some(delay) = retry.delay_after(&error) else { return Err(error) };
            if error.cause == Cause::RateLimited {
                let until = &self.shared.rate_limited_until;
                until.send_modify(|until| *until = (*until).max(Instant::now() + delay));
            }
            on_retry(&error);
            sleep(delay).await;
        }
    }

    /// Sends the call once, or twice if the token has to be renewed.
    pub(super) async fn attempt(&self, call: &Call) -> Result<Value, Error> {
        let grant = self.grant().await?;
        match self.exchange(call, &grant).await {
            Err(error) if error.cause == Cause::Unauthenticated => {
                self.shared.credentials.forget(&grant).await;
                self.exchange(call, &self.grant().await?).await
            }
            outcome => outcome,
        }
    }

    pub(super) async fn grant(&self) -> Result<Grant, Error> {
        self.shared.credentials.grant(&self.shared.transport, self.deadlines).await
    }

    async fn exchange(&self, call: &Call, grant: &Grant) -> Result<Value, Error> {
        let client = self.shared.transport.client(&call.url, call.lane)?;
        let mut request =
            client.request(call.method.clone(), call.url.clone()).timeout(call.deadlines.answer);
        request = request.header(AUTHORIZATION, &grant.authorization);
        if let Some(project) = &grant.quota_project {
            request = request.header("x-goog-user-project", project);
        }
        request = match &call.body {
            Some(body) => request.header(CONTENT_TYPE, "application/json").body(body.as_str().to_owned()),
            // Google answers 411 to a POST of unstated length.
            None if call.method == Method::POST => request.header(reqwest::header::CONTENT_LENGTH, 0),
            None => request,
        };
        let started = Instant::now();
        let answer = async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        let answer: reqwest::Result<_> = answer.await;
        let status = answer.as_ref().map_or("no answer", |(status, _)| status.as_str());
        let elapsed = started.elapsed().as_millis();
        tracing::debug!("{} {}: {status} in {elapsed} ms", call.method, call.url.path());
        let (status, body) = answer.map_err(|error| call.unanswered(&error))?;
        call.judge(status, &body, &grant.token)
    }
}
