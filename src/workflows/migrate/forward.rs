//! The moves and their holds, and what becomes of the old cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::pace::{Level, level};
use super::prepare::MigrationPlan;
use super::{MigrationRequest, Migrator, NOT_CALLED_OFF};
use crate::change::{Choice, Intent, RemoveClusters, Stage, TrafficChange};
use crate::diagnose::DeletionVerdict;
use crate::model::{Backend, Migration, Problem, Problems, Verb, short_duration};
use crate::reconcile::{ALLOW_OUTAGE_HINT, Failure, Session};
use crate::workflows::check::Check;
use crate::workflows::hold::hold;
use crate::workflows::{status, verdicts_after_removal};

pub(super) const GO_ON_OR_BACK: &str = "Run the same command again to continue, or add --abort to go back.";

/// Where a run that succeeded has left the migration.
pub enum Progress {
    /// With whether the old cluster may go.
    Ended(Vec<DeletionVerdict>),
    Paused {
        migration: Migration,
        share: u8,
    },
}

impl Migrator<'_> {
    /// Does what `prepare` foresaw.
    pub async fn run(mut self, planned: &MigrationPlan) -> Result<Progress, Failure> {
        if self.migration.going_back {
            let cause = Problem::new("an earlier run of this migration failed, or was aborted");
            return Err(self.recover(cause.into()).await);
        }
        if !planned.routes.outages.is_empty() && !self.request.allows_outage {
            let outages =
                planned.routes.outages.iter().map(|outage| outage.clone().also_hint(ALLOW_OUTAGE_HINT));
            return Err(Problems(outages.collect()).into());
        }
        // Each part checks its own writes too, but by then the parts before it have been made.
        self.session.check_cluster_writes(&planned.plan.steps).await?;
        if let Some(old) = self.with_cluster(&self.request.from).filter(|_| self.request.removes) {
            old.check_cleanup().await?;
        }
        for (session, intent) in &planned.joins {
            session.apply(intent, self.options()).await?;
            self.snapshot = self.session.all_routed().await?;
        }
        let mut drained_at = None;
        if planned.pace.is_some() {
            if !self.is_resumed {
                // It also drops earlier capacities that a run left behind when it died while ending.
                self.write(NOT_CALLED_OFF, TrafficChange::Forget, Some(&self.migration)).await?;
            } else if self.snapshot.current.status.migration.as_ref() != Some(&self.migration) {
                self.write(&[Stage::Forward], TrafficChange::None, Some(&self.migration)).await?;
            }
            match self.make(planned).await {
                Ok(_) if self.pauses() => return self.pause().await,
                Ok(instant) => drained_at = Some(instant),
                Err(failure) => return Err(self.recover(failure.problems).await),
            }
        } else {
            self.watch().until_healthy(&self.snapshot, self.patience(planned)).await?;
        }
        let ended = self.end(NOT_CALLED_OFF).await?;
        self.session.log.set_if_stopped(None);
        // An --abort that came after the last look at the capacities leaves no trace in the status.
        if ended
            .desired
            .routed()
            .flat_map(|service| &service.backends)
            .any(|backend| backend.cluster() == self.migration.from && backend.has_capacity())
        {
            let message = format!("another run has given {} its traffic back", self.migration.from);
            return Err(Problem::superseded(message).into());
        }
        if self.request.removes { self.detach().await } else { self.verdict(drained_at).await }
            .map(Progress::Ended)
    }

    /// Returns an instant by which the last move had been made.
    async fn make(&mut self, planned: &MigrationPlan) -> Result<Instant, Failure> {
        let mut moved_at = Instant::now();
        self.tell_if_stopped(planned);
        let goes_down = planned.shares.first().is_some_and(|share| *share < self.split.share);
        if self.migration.made == 0 && !goes_down {
            self.watch().until_healthy(&self.snapshot, self.patience(planned)).await?;
        }
        let was_paused =
            self.snapshot.current.status.migration.as_ref().is_some_and(|recorded| recorded.paused);
        if self.migration.preview {
            self.open_preview(was_paused).await?;
        }
        let (log, count) = (&self.session.log, self.step_count());
        if self.step() == 0 || was_paused {
            // Without a preview, a check before the first move would test only the old cluster.
            let check = self.check().filter(|_| !goes_down && (self.step() > 0 || self.migration.preview));
            if check.is_some() {
                self.hold("the check", Duration::ZERO, check, &self.possible_levels()).await?;
            }
        } else if !goes_down {
            log.note(format!("Step {} of {count} was made, and is held again.", self.step()));
            self.hold_step(&self.possible_levels()).await?;
        }
        let mut shares = planned.shares.iter();
        for description in &planned.moves {
            let step =
                if goes_down { String::new() } else { format!("Step {} of {count}. ", self.next_step()) };
            log.note(step + description);
            match shares.next() {
                Some(&share) => self.set_share(share).await?,
                None => self.advance().await?,
            }
            self.tell_if_stopped(planned);
            moved_at = Instant::now();
            if self.step() > 0 {
                self.hold_step(&[level(&self.migration, self.migration.made)]).await?;
            }
        }
        Ok(moved_at)
    }

    /// A cluster that has traffic already is given no time to recover. But a zone that this run has attached to it has
    /// not been probed yet.
    fn patience(&self, planned: &MigrationPlan) -> Duration {
        let has_traffic =
            |backend: &Backend| backend.cluster() == self.migration.to && backend.has_capacity();
        let is_serving = self.snapshot.current.backends_with_shares().any(has_traffic);
        if is_serving && !planned.plan.may_heal_backends() {
            Duration::ZERO
        } else {
            self.session.timeouts.health
        }
    }

    fn tell_if_stopped(&self, planned: &MigrationPlan) {
        let state = match (&planned.pace, self.split.share) {
            (_, share @ 1..) if self.migration.made == 0 => {
                format!("Stopped at a share of {share}%, which stays, and which nothing is watching.")
            }
            (pace, _) => {
                pace.iter().map(|pace| pace.split(&self.migration, self.step(), self.step_count())).collect()
            }
        };
        self.session.log.set_if_stopped(Some(format!("{state} {GO_ON_OR_BACK}")));
    }

    /// The move after the last one counted may have been made too, in whole or in part.
    pub(super) fn possible_levels(&self) -> [Level; 2] {
        [0, 1].map(|more| level(&self.migration, self.migration.made + more))
    }

    async fn advance(&mut self) -> Result<(), Failure> {
        let [now, next] = self.possible_levels();
        let Migration { from, to, made, .. } = &self.migration;
        let capacities = BTreeMap::from([(from.clone(), next.from), (to.clone(), next.to)]);
        let expected = self.watch().expected(&self.session.all_routed().await?, now);
        let record = Migration { made: made + 1, ..self.migration.clone() };
        let next_move = format!(
            "Stopped during step {} of {}, which may have been made in part.",
            self.next_step(),
            self.step_count()
        );
        self.session.log.set_if_stopped(Some(format!(
            "{next_move} `mci get-status` shows the capacities. {GO_ON_OR_BACK}"
        )));
        self.write(&[Stage::Forward], TrafficChange::Advance { capacities, expected }, Some(&record)).await?;
        self.migration = record;
        Ok(())
    }

    async fn hold_step(&self, levels: &[Level]) -> Result<(), Problems> {
        let duration = self.request.hold;
        self.hold(&format!("a hold of {}", short_duration(duration)), duration, self.check(), levels).await
    }

    /// Watches health and capacities, which must be at one of `levels`, and runs the check.
    pub(super) async fn hold(
        &self,
        subject: &str,
        duration: Duration,
        check: Option<Check<'_>>,
        levels: &[Level],
    ) -> Result<(), Problems> {
        let (log, watch) = (&self.session.log, self.watch());
        let entry = log.begin(Verb::Wait, subject, Some(&self.migration.to));
        let result = hold(self.session, duration, check.as_ref(), || watch.look(levels, &entry)).await;
        entry.end_with(result)?;
        match (check, self.step()) {
            (None, _) => {}
            (_, 0) => log.note("The check passed through the preview, before any user has moved."),
            (_, step) => log.note(format!("The check passed at step {step}.")),
        }
        Ok(())
    }

    fn check(&self) -> Option<Check<'_>> {
        let MigrationRequest { check, environment, .. } = self.request;
        let mut variables = vec![
            ("MCI_NAME", self.snapshot.balancer.name.clone()),
            ("MCI_IP", self.snapshot.current.status.ip.clone()),
            ("MCI_FROM", self.migration.from.clone()),
            ("MCI_TO", self.migration.to.clone()),
            ("MCI_STEP", self.step().to_string()),
        ];
        variables.extend(self.migration.has_shares().then(|| ("MCI_SHARE", self.share().to_string())));
        variables.extend(self.split.preview_header().map(|header| ("MCI_PREVIEW_HEADER", header)));
        Some(Check { command: check.as_ref()?, environment, variables, secret: self.split.preview.clone() })
    }

    async fn detach(&self) -> Result<Vec<DeletionVerdict>, Failure> {
        let is_listed = self.snapshot.current.status.clusters.contains(&self.migration.from);
        let (session, name) = match self.with_cluster(&self.request.from) {
            Some(session) => (session, &self.request.from),
            None if is_listed => (self.session.without_clusters(), &self.migration.from),
            None => return Ok(Vec::new()),
        };
        let clusters = Choice { names: vec![name.clone()], groups: Vec::new() };
        let leaving = Intent::Remove(RemoveClusters { clusters, ..RemoveClusters::default() });
        let departures = verdicts_after_removal(&session.apply(&leaving, self.options()).await?);
        // If an earlier run detached it, only the cluster itself can tell which groups were its own.
        if departures.is_empty() { verdict_on(name, &session, false).await } else { Ok(departures) }
    }

    /// Only time that this run has seen pass since the drain counts towards `--settle`.
    async fn verdict(&self, drained_at: Option<Instant>) -> Result<Vec<DeletionVerdict>, Failure> {
        let mut session = self.session.without_clusters();
        let waited = drained_at.map_or(Duration::ZERO, |instant| instant.elapsed());
        session.timeouts.settle = session.timeouts.settle.saturating_sub(waited);
        verdict_on(&self.migration.from, &session, true).await
    }
}

async fn verdict_on(
    cluster: &str,
    session: &Session,
    settles: bool,
) -> Result<Vec<DeletionVerdict>, Failure> {
    let (overview, _) = status(session, settles).await?;
    Ok(overview.departures.into_iter().filter(|verdict| verdict.cluster == cluster).collect())
}
