//! Carries out one step.

use std::sync::Arc;

use tokio::time::Instant;

use super::execute::{Executor, Outcome, Replan};
use super::{Entry, Session, State};
use crate::cluster::WriteError;

use crate::gcp::{ErrorKind, Progress};
use crate::model::{Action, ComputeAction, ComputeWrite, Link, Problem, Problems, Step, Wait};
use crate::plan::{GroupWrite, Plan};

const RESUME_HINT: &str = "Remove the cause and run the same command again; it goes on from here.";

impl Executor<'_> {
    pub async fn perform(&self, step: &Step, plan: &Plan) -> Outcome {
        if matches!(&step.action, Action::Wait(wait) if self.is_passed(wait)) {
            return Outcome::Done;
        }
        let entry = self.session.log.begin_step(step);
        let mut outcome = self.act(step, &entry).await.unwrap_or_else(|problems| Outcome::Failed(problems.0));
        entry.end(match &mut outcome {
            Outcome::Done | Outcome::Revealed(..) | Outcome::Replan(Replan::Waited) => State::Done,
            Outcome::Replan(Replan::Conflict(problem)) => {
                // Whoever was first may have moved traffic.
                self.last_change.send_replace(Instant::now());
                attribute(problem, step, plan);
                State::Outdated
            }
            Outcome::Replan(_) => State::Outdated,
            Outcome::Failed(problems) => {
                for problem in problems.iter_mut() {
                    attribute(problem, step, plan);
                }
                if let Some(last) = problems.last_mut() {
                    last.hint.get_or_insert_with(|| RESUME_HINT.into());
                }
                State::Failed
            }
            Outcome::Abandoned | Outcome::Skipped => State::Skipped,
        });
        outcome
    }

    /// Each kind of work is boxed. Otherwise each of a thousand running steps would be as large as the largest kind.
    async fn act(&self, step: &Step, entry: &Entry<'_>) -> Result<Outcome, Problems> {
        let google = &self.session.google;
        match &step.action {
            Action::Compute(action) if let Some(watch) = &action.watch => {
                return Box::pin(self.write_and_watch(step, action, watch, entry)).await;
            }
            Action::Compute(action) => return Box::pin(self.write(step, action, &action.write, entry)).await,
            Action::Cluster { context, write } => match Box::pin(self.session.cluster(context)?.write(write))
                .await
            {
                Ok(()) => {}
                Err(WriteError::Conflict(problem)) => return Ok(Outcome::Replan(Replan::Conflict(problem))),
                Err(WriteError::Failed(problem)) => return Err(problem.into()),
            },
            Action::PointDns { name, ip } => {
                Box::pin(google.point_dns(&self.session.balancer.project, name, ip)).await?
            }
            Action::DeleteDns { name } => Box::pin(google.delete_dns(name)).await?,
            // A drain tries every service, so a look at those that stay goes on whatever else fails.
            Action::Wait(Wait::Healthy(wait)) if !wait.is_arrival => {
                return Box::pin(self.survivors(wait, entry)).await;
            }
            Action::Wait(wait) => {
                let passed = self.failure.run_until_cancelled(Box::pin(self.wait(wait, entry))).await;
                return passed.unwrap_or(Ok(Outcome::Abandoned));
            }
        }
        Ok(Outcome::Done)
    }

    pub async fn write(
        &self,
        step: &Step,
        action: &ComputeAction,
        write: &ComputeWrite,
        entry: &Entry<'_>,
    ) -> Result<Outcome, Problems> {
        let (Session { google, log, .. }, ComputeAction { link, read_back, if_denied, .. }) =
            (self.session, action);
        let on_progress = |progress| match progress {
            Progress::Started { operation } => entry.started_operation(operation),
            Progress::Retrying { reason } => entry.saw(format!("trying again after {reason}")),
        };
        let conflict = |problem| Ok(Outcome::Replan(Replan::Conflict(problem)));
        let placed =
            |warning: Problem| Problem { cluster: step.cluster.clone(), ..warning.about(&step.subject) };
        let is_another_of_ours = |named: Link| named != *link && self.session.balancer.could_name(&named);
        let (outcome, combined) = match GroupWrite::of(step, link, write) {
            Some(own) => {
                let (own, on_progress) = (&own, &on_progress);
                let send = |all: Vec<GroupWrite>| async move {
                    let combined = own.with(&all);
                    (google.write(link, &combined, on_progress).await, Some(Arc::new(combined)))
                };
                google.sharing().batch(own.key.clone(), own.clone(), send).await
            }
            None => (Box::pin(google.write(link, write, &on_progress)).await, None),
        };
        match outcome {
            Ok(warnings) => log.warn_all(warnings.into_iter().map(placed)),
            Err(error) => match (error.kind(), if_denied) {
                (ErrorKind::Conflict | ErrorKind::AlreadyExists, _) => return conflict(error.into()),
                // A shared resource can vanish with its cluster.
                (ErrorKind::NotFound, _) if *read_back => return conflict(error.into()),
                // The plan orders our own deletions, so another run has linked the two since the reading.
                (ErrorKind::InUse, _) if links_in(&error.to_string()).any(is_another_of_ours) => {
                    return conflict(error.into());
                }
                (ErrorKind::Denied, _) if let Some(warning) = &action.if_skipped => {
                    log.warn(warning.clone());
                    return Ok(Outcome::Skipped);
                }
                (ErrorKind::Denied, Some(hint)) => return Err(Problem::from(error).hint(hint).into()),
                _ => return Err(error.into()),
            },
        }
        if step.must_settle() {
            self.last_change.send_replace(Instant::now());
        }
        // GKE's controller writes without a fingerprint, and so can undo our write.
        if *read_back && !Box::pin(google.has_taken(link, combined.as_deref().unwrap_or(write))).await? {
            return conflict(Problem::new("another writer undid the change"));
        }
        // If this fails, the next round reads it with all the rest.
        if action.reveals
            && let Ok(Some(resource)) = Box::pin(google.get(link)).await
        {
            return Ok(Outcome::Revealed(link.clone(), resource.into()));
        }
        Ok(Outcome::Done)
    }
}

/// Names the step's resource, and the cluster of any group that Google's message names.
fn attribute(problem: &mut Problem, step: &Step, plan: &Plan) {
    if step.is_write() {
        problem.resource = Some(step.subject.clone());
    }
    let named = links_in(&problem.message).find_map(|link| plan.clusters_by_group.get(&link));
    problem.cluster = problem.cluster.take().or(step.cluster.as_ref().or(named).cloned());
}

fn links_in(message: &str) -> impl Iterator<Item = Link> {
    message.split(['\'', '"', ' ']).filter_map(Link::parse)
}
