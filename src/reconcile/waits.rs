//! Steps that wait. Each has a deadline, and says what it last saw.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::execute::{Executor, Outcome, Replan};
use super::{Entry, Poll, Session};
use crate::diagnose::{HealthCounts, describe_health, health_by_cluster};
use crate::model::{
    Action, ComputeAction, Health, HealthWait, NOT_HEALTHY, ObjectName, Problem, Problems, SHORTEST_GRACE,
    Wait, all_unreadable, groups_of, listed, short_duration,
};
use crate::plan::Plan;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);

const UNHEALTHY_CAPACITY: &str = "NO_HEALTHY_CAPACITY";

impl Session {
    /// Looks at the backends that must be healthy already, so that an outage is refused before the first write.
    pub(super) async fn preflight(&self, plan: &mut Plan, grace: Duration) {
        let may_heal = plan.may_heal_backends();
        let (mut survivors, mut watched) = (Vec::new(), Vec::new());
        for step in &mut plan.steps {
            match &mut step.action {
                Action::Wait(Wait::Healthy(wait @ HealthWait { is_arrival: false, .. })) if !may_heal => {
                    survivors.push(async move {
                        let verdict = self.check_survivors(wait, grace, |_| {}).await;
                        wait.is_passed = verdict.is_ok();
                        verdict.err()
                    });
                }
                Action::Compute(ComputeAction { watch: Some(watch), .. }) => {
                    watched.push(self.up_before(watch))
                }
                _ => {}
            }
        }
        let (survivors, watched) = tokio::join!(join_all(survivors), join_all(watched));
        // If health cannot be read, the step stays in the plan and holds back that service alone.
        let (down, unknown): (Vec<_>, _) =
            survivors.into_iter().flatten().partition(|problem| problem.has_code(UNHEALTHY_CAPACITY));
        plan.outages.extend(down.into_iter().chain(watched.into_iter().filter_map(Result::err)));
        plan.unknown_health = unknown;
    }

    async fn check_survivors(
        &self,
        wait: &HealthWait,
        grace: Duration,
        saw: impl Fn(String),
    ) -> Result<(), Problem> {
        let mut poll = Poll::within(grace);
        loop {
            let readings = self.health_until_one_is_up(&wait.service, groups_of(&wait.backends)).await;
            if readings.values().any(Health::is_healthy) {
                return Ok(());
            }
            let seen = describe_health(&health_by_cluster(&wait.backends, &readings));
            saw(seen.clone());
            if !poll.again().await {
                let message = format!("{} would have no healthy capacity ({seen})", wait.target);
                return Err(match readings.into_values().find_map(Health::into_problem) {
                    Some(problem) => problem
                        .about(format!("backend service {} (health unknown, so unchanged)", wait.service)),
                    None => Problem::coded(UNHEALTHY_CAPACITY, message).hint("`mci doctor` says why."),
                });
            }
        }
    }
}

impl Executor<'_> {
    fn settled_at(&self) -> Instant {
        *self.last_change.borrow() + self.session.timeouts.settle
    }

    /// Whether there is nothing to wait for, or to tell.
    pub fn is_passed(&self, wait: &Wait) -> bool {
        match wait {
            Wait::Healthy(wait) => wait.is_passed,
            Wait::Settled => Instant::now() >= self.settled_at(),
            Wait::NegsReady { .. }
            | Wait::Capacities(_)
            | Wait::Certificates { .. }
            | Wait::Operations(_) => false,
        }
    }

    pub async fn survivors(&self, wait: &HealthWait, entry: &Entry<'_>) -> Result<Outcome, Problems> {
        let verdict = self.session.check_survivors(wait, self.grace, |seen| entry.saw(seen)).await;
        verdict.map_err(|problem| {
            problem.also_hint("Its traffic has not moved; --allow-outage moves it anyway.")
        })?;
        Ok(Outcome::Done)
    }

    pub async fn wait(&self, wait: &Wait, entry: &Entry<'_>) -> Result<Outcome, Problems> {
        match wait {
            Wait::Healthy(wait) => self.arrival(wait, entry).await,
            Wait::NegsReady { context, service, port } => self.negs(context, service, *port, entry).await,
            Wait::Capacities(expected) => self.compare_capacities(expected).await,
            Wait::Certificates { proxy, expected } => self.compare_certificates(proxy, expected).await,
            Wait::Operations(running) => {
                self.session.await_operations(running).await?;
                Ok(Outcome::Replan(Replan::Waited))
            }
            Wait::Settled => {
                entry.saw(format!("--settle is {}", short_duration(self.session.timeouts.settle)));
                sleep_until(self.settled_at()).await;
                // Many writes have no fingerprint, so none is made on a reading from before the wait.
                Ok(Outcome::Replan(Replan::Waited))
            }
        }
    }

    /// Waits for every cluster, but one that is broken does not hold up the others for long.
    async fn arrival(&self, wait: &HealthWait, entry: &Entry<'_>) -> Result<Outcome, Problems> {
        let Session { timeouts, log, last_moment, .. } = self.session;
        let patience = last_moment.map_or(timeouts.health, |last| timeouts.health.min(last - Instant::now()));
        let (grace, mut poll, mut first_healthy) = (timeouts.grace(), Poll::within(patience), None);
        let began = poll.began;
        let mut readings = BTreeMap::new();
        loop {
            readings = self.session.health_again(&wait.service, &wait.backends, readings).await;
            let clusters = health_by_cluster(&wait.backends, &readings);
            let seen = describe_health(&clusters);
            entry.saw(&seen);
            if clusters.values().all(HealthCounts::is_up) {
                return Ok(Outcome::Done);
            }
            let is_over = if clusters.values().any(HealthCounts::is_up) {
                // From now on only the grace counts.
                let since = first_healthy.get_or_insert_with(|| {
                    poll = Poll::within(grace);
                    poll.began
                });
                since.elapsed() >= grace
            } else {
                wait.is_optional && began.elapsed() >= grace
            };
            if is_over {
                let problem = Problem::new(format!(
                    "{} gets its traffic though it is not healthy everywhere ({seen})",
                    wait.target
                ));
                log.warn(problem.hint("`mci doctor` says why."));
                return Ok(Outcome::Done);
            }
            // Google may also show an endpoint that it has not probed as unhealthy.
            let is_unproven = readings
                .values()
                .all(|health| !health.is_healthy() && !matches!(health, Health::Unreadable(_)));
            if is_unproven
                && wait.may_need_warm_up
                && began.elapsed() >= grace.min(LONGEST_SILENCE).min(timeouts.health / 2)
            {
                return Ok(Outcome::Replan(Replan::Unprobed));
            }
            if let Some(problem) = all_unreadable(readings.values()).filter(|_| !wait.is_optional) {
                return Err(problem.into());
            }
            if !poll.again().await && first_healthy.is_none() {
                let waited = short_duration(Duration::from_secs(patience.as_secs()));
                let message = format!(
                    "{} did not turn healthy within {waited} ({seen}), so no traffic was moved to it",
                    wait.target
                );
                let hint = "--health-timeout waits longer, and --allow-outage moves the traffic anyway.";
                return Err(Problem::new(message).code(NOT_HEALTHY).hint(hint).into());
            }
        }
    }

    async fn negs(
        &self,
        context: &str,
        service: &ObjectName,
        port: u16,
        entry: &Entry<'_>,
    ) -> Result<Outcome, Problems> {
        let Session { google, balancer, timeouts, .. } = self.session;
        let cluster = self.session.cluster(context)?;
        let mut poll = Poll::within(timeouts.health);
        loop {
            let groups = cluster.neg_status(service).await?.groups(&balancer.project, port);
            for group in &groups {
                // The next reading gives the other zones a moment.
                if google.get(group).await?.is_some() {
                    return Ok(Outcome::Done);
                }
            }
            let mut seen = if groups.is_empty() {
                "no cloud.google.com/neg-status for that port yet".to_owned()
            } else {
                format!("{} not there yet", listed(&groups))
            };
            if poll.began.elapsed() >= timeouts.health.min(SHORTEST_GRACE) / 4 {
                match cluster.warning_events(service).await {
                    Ok(events) => seen.extend(events.iter().map(|event| format!("; event {event}"))),
                    Err(problem) => seen += &format!("; its events are unreadable: {}", problem.message),
                }
            }
            entry.saw(&seen);
            if !poll.again().await {
                let waited = short_duration(timeouts.health);
                let message = format!("GKE made no NEGs for {service}:{port} within {waited}: {seen}");
                let hint = "NEGs need a VPC-native cluster with the HttpLoadBalancing add-on. --health-timeout waits longer.";
                return Err(Problem::coded("NO_NEGS", message).hint(hint).into());
            }
        }
    }
}
