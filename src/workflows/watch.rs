//! What a migration keeps an eye on: the new cluster's health, and capacities that someone else changes.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::pace::Level;
use crate::diagnose::Tally;
use crate::model::{
    Capacities, Link, Live, Member, Migration, Problem, Problems, Role, Verb, listed, short_duration,
    target_of,
};
use crate::reconcile::{Backoff, Entry, Session};
use crate::resolve::{advanced, changed_by_another};

pub struct Watch<'a> {
    pub session: &'a Session,
    pub migration: &'a Migration,
    /// One healthy endpoint a Service is enough, rather than one in every zone.
    pub allows_unhealthy_zones: bool,
    /// As they were when this run began to move them.
    pub at_start: Capacities,
}

pub fn capacities(live: &Live) -> Capacities {
    members(live).map(|(service, member)| ((service.clone(), member.group), member.capacity)).collect()
}

fn members(live: &Live) -> impl Iterator<Item = (&Link, Member)> {
    live.ours(Role::BACKEND_SERVICE)
        .flat_map(|(link, service)| Member::all_of(service).into_iter().map(move |member| (link, member)))
}

/// The URL map and every one of its backend services.
pub async fn read(session: &Session) -> Result<Live, Problems> {
    let live = session.routed().await?;
    if live.unreadable.is_empty() { Ok(live) } else { Err(Problems(live.unreadable.into_values().collect())) }
}

impl Watch<'_> {
    /// What the capacities should be at `level`.
    pub fn expected(&self, live: &Live, level: Level) -> Capacities {
        let expected = members(live).map(|(service, member)| {
            let has_begun = member.claim.as_ref().is_some_and(|claim| claim.before.is_some());
            let key = (service.clone(), member.group.clone());
            let capacity = match member.cluster() {
                name if has_begun && name == self.migration.from => advanced(&member, level.from),
                name if has_begun && name == self.migration.to => advanced(&member, level.to),
                _ => self.at_start.get(&key).copied().unwrap_or(member.capacity),
            };
            (key, capacity)
        });
        expected.collect()
    }

    /// What is not healthy in the new cluster, if anything.
    async fn ailments(&self, live: &Live, entry: &Entry<'_>) -> Option<String> {
        let health = self.session.health(live, |member| member.cluster() == self.migration.to).await;
        let ailing = health.iter().filter_map(|(link, readings)| {
            let tally = Tally::of(readings.values());
            let is_sound =
                tally.is_up() && (self.allows_unhealthy_zones || tally.dark_groups + tally.unreadable == 0);
            let zones = if tally.is_up() && tally.dark_groups > 0 { ", with none in some zone" } else { "" };
            (!is_sound).then(|| format!("{}: {tally}{zones}", listed(live.get(link).and_then(target_of))))
        });
        let ailments = Some(ailing.collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty());
        entry.saw(ailments.clone().unwrap_or_else(|| {
            Tally::of(health.values().flat_map(|readings| readings.values())).to_string()
        }));
        ailments
    }

    pub async fn until_healthy(&self, live: &Live, patience: Duration) -> Result<(), Problems> {
        let to = &self.migration.to;
        let entry = self.session.journal.begin(Verb::Wait, "healthy backends", Some(to));
        let (deadline, mut backoff) = (Instant::now() + patience, Backoff::default());
        let result = loop {
            match self.ailments(live, &entry).await {
                None => break Ok(()),
                Some(ailments) if Instant::now() >= deadline => {
                    let waited = if patience.is_zero() {
                        String::new()
                    } else {
                        format!(" after {}", short_duration(patience))
                    };
                    let problem =
                        Problem::new(format!("it is not healthy{waited} ({ailments})")).in_cluster(to);
                    break Err(problem.hint("`mci doctor` says why. If a zone has no Pods by design, pass --allow-unhealthy-zones."));
                }
                Some(_) => sleep(backoff.next_pause()).await,
            }
        };
        Ok(entry.end_with(result)?)
    }

    /// Looks again and again until `is_over`, and once more then.
    pub async fn hold(
        &self,
        level: Level,
        interval: Duration,
        is_over: impl Fn() -> bool,
        entry: &Entry<'_>,
    ) -> Result<(), Problems> {
        loop {
            let (was_over, next) = (is_over(), Instant::now() + interval);
            let live = read(self.session).await?;
            let expected = self.expected(&live, level);
            for (service, member) in members(&live) {
                if let Some(&expected) = expected
                    .get(&(service.clone(), member.group.clone()))
                    .filter(|expected| **expected != member.capacity)
                {
                    return Err(changed_by_another(&member, expected).into());
                }
            }
            if let Some(ailments) = self.ailments(&live, entry).await {
                let problem =
                    Problem::new(format!("it turned unhealthy ({ailments})")).in_cluster(&self.migration.to);
                return Err(problem.hint("`mci doctor` says why.").into());
            }
            if was_over {
                return Ok(());
            }
            if !is_over() {
                sleep_until(next).await;
            }
        }
    }
}
