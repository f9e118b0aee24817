//! Stops GKE's controller from changing the front end, and proves from its Events that it has stopped.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::Taker;
use crate::change::TakeoverChange;
use crate::cluster::Warning;
use crate::model::{
    ClusterWrite, FREEZE_ERROR, FREEZE_VALUE, IngressEdit, Problem, Problems, Verb, short_duration,
};
use crate::reconcile::{Failure, Poll};

/// GKE retries a failed sync at least every 1,000 seconds, so an older warning has been overcome.
const STILL_FAILING: SignedDuration = SignedDuration::from_mins(20);
/// Kubernetes drops Events that come too often, so one sync may not be enough.
const TIME_BETWEEN_SYNCS: Duration = Duration::from_secs(60);

impl Taker<'_> {
    async fn warnings(&self) -> Result<Vec<Warning>, Problem> {
        let warnings = self.cluster()?.warnings("Ingress", &self.name).await;
        let mut warnings = warnings.map_err(|problem| problem.or_code("CLUSTER_ERROR"))?;
        warnings.retain(|warning| warning.object_uid.as_ref().is_none_or(|uid| *uid == self.metadata.uid));
        Ok(warnings)
    }

    /// A controller that fails has not built what the Ingress says.
    pub(super) async fn check_syncs_succeed(&self) -> Result<(), Problem> {
        let is_failure = |warning: &Warning| {
            ["Sync:", "Translate:"].iter().any(|reason| warning.line.starts_with(reason))
                && ![FREEZE_ERROR, FREEZE_VALUE].iter().any(|ours| warning.line.contains(ours))
                && warning.time.is_none_or(|time| Timestamp::now().duration_since(time) < STILL_FAILING)
        };
        let Some(warning) = self.warnings().await?.into_iter().find(is_failure) else { return Ok(()) };
        let message = format!("GKE's controller fails on the Ingress {}: {}", self.name, warning.line);
        let end = warning.time.and_then(|time| time.checked_add(STILL_FAILING).ok());
        let hint = "Fix that. GKE does not report a sync that succeeds, so a warning counts until it is 20 minutes old.";
        let problem = Problem::coded("CANNOT_TAKE_OVER", message).hint(hint);
        Err(match end {
            Some(end) => problem.also_hint(&format!(
                "If it is fixed already, run this again after {}.",
                end.strftime("%H:%M:%S UTC")
            )),
            None => problem,
        })
    }

    /// So that a missing right is found before anything is built.
    pub(super) async fn check_may_edit(&self) -> Result<(), Problem> {
        let cluster = self.cluster()?;
        let Some(object) = cluster.ingress(&self.name).await? else { return Ok(()) };
        let write = ClusterWrite::PutIngress { name: self.name.clone(), object: object.into() };
        cluster.dry_run(&write).await.map_err(|problem| problem.or_code("CLUSTER_ERROR"))
    }

    /// A sync that has seen the freeze proves that every earlier one has ended.
    pub(super) async fn freeze(&mut self) -> Result<(), Failure> {
        let (session, before) = (self.session, self.warnings().await?);
        session.log.note("Freezing GKE's controller. The Ingress shows a Warning about static IPs until the takeover ends.");
        self.force_sync().await?;
        let entry =
            session.log.begin(Verb::Wait, "the Event that proves the freeze", Some(self.cluster()?.name()));
        let result = self.await_proof(&before).await;
        entry.end_with(result)
    }

    async fn await_proof(&mut self, before: &[Warning]) -> Result<(), Failure> {
        let patience = self.session.timeouts.health;
        let (mut poll, mut synced_at) = (Poll::within(patience), Instant::now());
        let is_proof = |warning: &Warning| {
            warning.line.contains(FREEZE_ERROR)
                && before.iter().all(|old| old.name != warning.name || old.count < warning.count)
        };
        while !self.warnings().await?.iter().any(is_proof) {
            if !poll.again().await {
                let message = format!(
                    "GKE's controller gave no Event within {} to prove that it is frozen",
                    short_duration(patience)
                );
                let hint = "It may be slow, so raise --health-timeout; or this version of GKE cannot be frozen, so move DNS instead.";
                return Err(Problem::coded("NOT_FROZEN", message).hint(hint).into());
            }
            if synced_at.elapsed() > TIME_BETWEEN_SYNCS {
                self.session.log.note(format!(
                    "After many Events on one Ingress, Kubernetes lets only one through every 5 minutes. The wait ends after {}.",
                    short_duration(patience)
                ));
                self.force_sync().await?;
                synced_at = Instant::now();
            }
        }
        Ok(())
    }

    async fn force_sync(&mut self) -> Result<(), Failure> {
        self.write(
            self.stage(),
            TakeoverChange::Edit(IngressEdit::Freeze { mark: Timestamp::now().to_string() }),
        )
        .await
    }

    pub(super) async fn confirm_rules_stay(&mut self) -> Result<(), Failure> {
        self.force_sync().await?;
        self.session.settle().await;
        let (snapshot, record) = (self.look().await?, self.record());
        if snapshot.current.gke_targets.is_empty() && snapshot.taken_rules().count() == record.rules.len() {
            return Ok(());
        }
        let message = "GKE's controller has changed the forwarding rules although it is frozen";
        Err(Problems::from(
            Problem::coded("NOT_FROZEN", message).hint("Move DNS to the second address instead."),
        )
        .into())
    }
}
