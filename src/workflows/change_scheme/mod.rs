//! Moves a live balancer between the classic and the managed scheme, and back if that fails.
//!
//! The status says only where the change leads. Each resource's own migration state says how far it has come.

mod prepare;
mod stages;
mod watch;

use std::time::Duration;

use jiff::{Timestamp, Unit};

use crate::change::{Intent, SchemeStep};
use crate::model::{
    Environment, Problem, Problems, RouteTable, SUPERSEDED, Scheme, SchemeChange, Snapshot, StageMoves,
    TIME_TO_GO_BACK, shell_word,
};
use crate::reconcile::{ApplyOptions, Failure, Session};
use stages::{Course, Stages, describe, restores_traffic};
use watch::Serving;

pub struct SchemeRequest {
    pub to: Scheme,
    pub stage_wait: Duration,
    pub check: Option<String>,
    pub aborts: bool,
    pub environment: Environment,
}

pub struct SchemeChanger<'a> {
    session: &'a Session,
    request: &'a SchemeRequest,
    /// As last read.
    snapshot: Snapshot,
    /// What the status says, as far as this run knows.
    recorded: Option<SchemeChange>,
    /// What it should say.
    record: SchemeChange,
    course: Course,
    /// What was healthy when this run began, and must stay so.
    serving: Serving,
}

impl<'a> SchemeChanger<'a> {
    pub async fn new(session: &'a Session, request: &'a SchemeRequest) -> Result<Self, Problems> {
        session.await_running_operations().await?;
        let snapshot = session.with_stages().await?;
        let (name, recorded) = (&snapshot.balancer.name, snapshot.existing()?.status.scheme_change);
        snapshot.current.status.check_format()?;
        let record = match recorded {
            Some(other) if other.to != request.to => {
                return Err(other.refusal(name, &format!("--to must be {}", other.to)).into());
            }
            Some(recorded) => SchemeChange { going_back: recorded.going_back || request.aborts, ..recorded },
            None if request.aborts => {
                let problem =
                    Problem::coded("NO_SCHEME_CHANGE", format!("no change of scheme of {name} is under way"));
                let hint = format!(
                    "To undo one that has ended, run `mci change-scheme {} --to {}`.",
                    shell_word(name),
                    request.to.other()
                );
                return Err(problem.hint(hint).into());
            }
            None => SchemeChange { to: request.to, going_back: false, checked: request.check.is_some() },
        };
        let mut routed = snapshot.current.routes.iter().flat_map(RouteTable::services);
        let has_buckets = routed.any(|link| link.collection == "backendBuckets");
        drop(routed);
        let course = Course { to: record.target(), has_buckets, is_cautious: false };
        Ok(Self { session, request, snapshot, recorded, record, course, serving: Serving::new() })
    }

    /// Returns the balancer as it ends.
    pub async fn run(mut self) -> Result<Snapshot, Failure> {
        if self.recorded.is_none() && self.course.next(&self.stages()).is_empty() {
            return Ok(self.snapshot);
        }
        if self.request.aborts {
            return self.go_back().await;
        }
        let Problems(mut problems) = if self.record.going_back {
            Problem::new("an earlier run of this change failed, or was aborted").into()
        } else {
            self.serving = self.serving_at_start().await?;
            match self.follow_course().await {
                Ok(ended) => return Ok(ended),
                Err(failure) if failure.is_superseded() || self.recorded.is_none() => return Err(failure),
                Err(failure) => failure.problems,
            }
        };
        // Going back takes many minutes, and the cause must not wait for that.
        self.session.log.warn_all(problems.clone());
        match self.go_back().await {
            Ok(ended) => {
                let message =
                    format!("the change went back: the balancer is {} again", ended.current.scheme());
                problems.push(Problem::coded("WENT_BACK", message).hint("The same command starts anew."));
            }
            Err(failure) => {
                problems.extend(failure.problems.0);
                let problem =
                    Problem::coded("SCHEME_CHANGE_UNDER_WAY", "the change could not go back all the way");
                problems.push(problem.hint(self.record.how_to_finish(&self.snapshot.balancer.name)));
            }
        }
        Err(Problems(problems).into())
    }

    async fn go_back(&mut self) -> Result<Snapshot, Failure> {
        self.record.going_back = true;
        self.course.to = self.record.target();
        self.session.log.note(format!("Going back to the {} scheme.", self.course.to));
        self.follow_course().await
    }

    async fn follow_course(&mut self) -> Result<Snapshot, Failure> {
        let advice = self.record.how_to_finish(&self.snapshot.balancer.name);
        self.session.log.set_if_stopped(Some(format!(
            "The balancer serves at every stage, but nothing watches it now. {advice}"
        )));
        // Nothing tells when an earlier run, or a person, took the last step.
        let mut is_rested =
            self.recorded.is_none() && self.stages().values().all(|stage| stage.state().is_none());
        self.write(Some(self.record), StageMoves::new()).await?;
        let mut may_hurry = self.record.going_back;
        loop {
            let moves = self.course.next(&self.stages());
            let hurries = may_hurry && restores_traffic(&moves);
            if !is_rested && !hurries {
                is_rested = self.rest().await?;
                continue;
            }
            if moves.is_empty() {
                break;
            }
            self.session.log.note(describe(&moves));
            let before = self.stages();
            let Err(failure) = self.write(Some(self.record), moves.clone()).await else {
                (is_rested, may_hurry) = (false, false);
                continue;
            };
            let cautious = Course { is_cautious: true, ..self.course };
            if failure.is_superseded() || (is_rested && cautious.next(&before) == moves) {
                return Err(failure);
            }
            self.session
                .log
                .warn_all(failure.problems.0.into_iter().map(|problem| Problem { hint: None, ..problem }));
            self.session.log.note(if is_rested {
                self.course = cautious;
                "That step was refused. Trying the long way: one backend service at a time, and every migration state."
            } else {
                "That step was refused, perhaps for coming too soon. Trying again after the wait."
            });
            self.snapshot = self.session.with_stages().await?;
            (is_rested, may_hurry) = (is_rested && self.stages() == before, false);
        }
        self.write(None, StageMoves::new()).await?;
        self.session.log.set_if_stopped(None);
        if !self.course.next(&self.stages()).is_empty() {
            return Err(Problem::coded(SUPERSEDED, "another run has changed the scheme back").into());
        }
        Ok(self.snapshot.clone())
    }

    fn stages(&self) -> Stages {
        self.snapshot.current.stages()
    }

    async fn write(&mut self, record: Option<SchemeChange>, moves: StageMoves) -> Result<(), Failure> {
        let options = ApplyOptions { force: true, ..ApplyOptions::default() };
        let applied = self.session.apply(&self.intent(record, moves), options).await?;
        (self.recorded, self.snapshot.current) = (record, applied.desired);
        Ok(())
    }

    fn intent(&self, record: Option<SchemeChange>, moves: StageMoves) -> Intent {
        let until =
            Timestamp::now().saturating_add(TIME_TO_GO_BACK).and_then(|until| until.round(Unit::Millisecond));
        Intent::ChangeScheme(SchemeStep {
            record,
            expected: self.recorded,
            moves,
            classic_until: until.unwrap_or_default(),
        })
    }
}
