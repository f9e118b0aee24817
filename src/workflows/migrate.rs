//! Moves traffic from one cluster to another, and back if that fails. Its progress lives in the balancer's status.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::pace::{Level, Pace, level};
use super::watch::{self, Watch};
use super::{check, departures_after_removal, status};
use crate::cluster::Needs;
use crate::diagnose::Departure;
use crate::model::{
    CAPACITY_CHANGED, CapacityChange, Choice, Environment, HealthCheck, Intent, Joining, Json, Leaving, Link,
    Live, Member, Migration, Move, Problem, Problems, Report, Role, Verb, listed, shell_word, short_duration,
};
use crate::plan::Plan;
use crate::reconcile::{Consent, Failure, Session};
use crate::resolve::under_way;

const CHECK_INTERVAL: Duration = Duration::from_secs(15);

pub struct MigrationRequest {
    pub from: String,
    pub to: String,
    pub steps: Option<Vec<u8>>,
    pub hold: Duration,
    pub check: Option<String>,
    pub removes: bool,
    pub allows_unhealthy_zones: bool,
    pub allows_outage: bool,
    pub joining: Joining,
    pub environment: Environment,
}

pub struct Migrator<'a> {
    /// Its clusters are those of the two that a kubeconfig has.
    session: &'a Session,
    request: &'a MigrationRequest,
    live: Live,
    /// The two clusters under their stored names, and the progress so far.
    migration: Migration,
    is_recorded: bool,
}

/// What a run is about to do.
pub struct Outlook {
    /// How the new cluster is attached.
    pub plan: Plan,
    pub moves: Vec<String>,
}

impl<'a> Migrator<'a> {
    pub async fn new(session: &'a Session, request: &'a MigrationRequest) -> Result<Self, Problems> {
        let live = watch::read(session).await?;
        let recorded = live.existing_status()?.migration;
        let attached = live.members();
        let mut report = Report::default();
        let is_stored = |name: &str| attached.iter().any(|member| member.cluster() == name);
        let aliases =
            session.read_clusters(|cluster| !is_stored(cluster.name()), Needs::Identity, &mut report).await;
        let [from, to] = [&request.from, &request.to].map(|name| {
            let facts = aliases.iter().find(|facts| facts.name == *name);
            let member = attached
                .iter()
                .find(|member| member.claim.is_some() && facts.is_some_and(|facts| facts.is_home_of(member)));
            member.map_or(name.as_str(), Member::cluster).to_owned()
        });
        if from == to {
            return Err(Problem::new(format!("--from and --to are both the cluster {from}")).into());
        }
        if let Some(other) = recorded.as_ref().filter(|other| (&other.from, &other.to) != (&from, &to)) {
            report.error(under_way(other, &live, "another migration cannot start"));
            report.check()?;
        }
        let is_recorded = recorded.is_some();
        Ok(Self {
            session,
            request,
            live,
            migration: recorded.unwrap_or(Migration { from, to, ..Migration::default() }),
            is_recorded,
        })
    }

    /// Checks all that can be checked and settles the steps. Reads only.
    pub async fn prepare(&mut self) -> Result<Outlook, Problems> {
        let (mut plan, mut members) = (Plan::default(), self.live.members());
        if !self.is_recorded {
            self.check_clusters(&members)?;
            if let Some(joining) = self.joining() {
                let draft = joining.preview(&self.attach()).await?;
                (plan, members) = (draft.plan, draft.spec.members().cloned().collect());
            }
        }
        let of = |name: &str| -> Vec<&Member> {
            members.iter().filter(|member| member.cluster() == name).collect()
        };
        let (from, mut to) = (of(&self.migration.from), of(&self.migration.to));
        // NEGs that are yet to be made will be in the zones of the cluster's nodes.
        let zones = self.zones_to_come(&to).await;
        if !zones.is_empty() {
            to = zones.iter().collect();
        }
        let pace = Pace::between(&from, &to, self.request.joining.balancing.max_rate);
        if self.is_recorded {
            self.session
                .journal
                .note("This migration is under way already, and goes on with the steps that it began with.");
        } else if from.iter().all(|member| !member.has_capacity())
            && to.iter().all(|member| member.has_capacity())
            && plan.writes().next().is_none()
        {
            self.migration.passed = 1;
        } else {
            self.migration.steps = pace.steps(self.request.steps.as_deref())?;
        }
        let moves: Vec<String> =
            pace.describe(&self.migration).into_iter().skip(self.migration.passed).collect();
        if !moves.is_empty() {
            self.warn_of_short_hold().await;
        }
        Ok(Outlook { plan, moves })
    }

    async fn zones_to_come(&self, members: &[&Member]) -> Vec<Member> {
        let Some((awaited, joining)) = members.iter().find(|member| member.is_awaited()).zip(self.joining())
        else {
            return Vec::new();
        };
        let clusters = joining
            .read_clusters(
                |_| true,
                Needs::Cleanup { namespaces: &Default::default() },
                &mut Report::default(),
            )
            .await;
        let groups = clusters.iter().flat_map(|facts| facts.nodes_by_likely_group().into_keys());
        groups.map(|group| Member { group, ..(*awaited).clone() }).collect()
    }

    fn check_clusters(&self, attached: &[Member]) -> Result<(), Problem> {
        let Migration { from, to, .. } = &self.migration;
        let listed_names = self.live.existing_status()?.cluster_names();
        let has =
            |name: &str| attached.iter().any(|member| member.claim.is_some() && member.cluster() == name);
        let unknown = |name: &str| {
            Problem::new(format!("{} has no cluster {name}", self.live.balancer.name))
                .hint(format!("Its clusters are: {}.", listed(&listed_names)))
        };
        if !has(from) {
            let is_known = listed_names.contains(from)
                || listed_names.iter().eq([to])
                || self.with_cluster(&self.request.from).is_some();
            let is_removed = self.request.removes
                && has(to)
                && is_known
                && attached.iter().all(|member| member.claim.is_some());
            if listed_names.contains(from) && !is_removed {
                let name = shell_word(&self.live.balancer.name);
                return Err(Problem::new(format!("kubemci did not record which groups belong to {from}"))
                    .hint(format!(
                        "`mci add-clusters {name} --kubecontexts {}` records them, and changes nothing else.",
                        shell_word(from)
                    )));
            } else if !is_removed {
                return Err(unknown(from));
            }
        }
        let is_everywhere = |service| Member::all_of(service).iter().any(|member| member.cluster() == to);
        if self.joining().is_none()
            && !self.live.ours(Role::BACKEND_SERVICE).all(|(_, service)| is_everywhere(service))
        {
            let problem = unknown(to);
            let hint = format!(
                "{} To attach it, name its kubeconfig or --gke-cluster.",
                problem.hint.as_deref().unwrap_or_default()
            );
            return Err(problem.hint(hint));
        }
        Ok(())
    }

    async fn warn_of_short_hold(&self) {
        let services = self.live.ours(Role::BACKEND_SERVICE);
        let links: Vec<Link> =
            services.flat_map(|(_, service)| service.texts("healthChecks")).filter_map(Link::parse).collect();
        let checks = join_all(links.iter().map(|link| self.session.google.get(link))).await;
        let needed = checks.iter().flatten().flatten().map(|check| HealthCheck(check).time_to_notice()).max();
        if let Some(needed) = needed.filter(|needed| *needed > self.request.hold) {
            let (hold, needed) = (short_duration(self.request.hold), short_duration(needed));
            let problem = Problem::new(format!(
                "a hold of {hold} is shorter than the {needed} that the health check needs to notice a failure"
            ));
            self.session.journal.warn(problem.hint("Lengthen --hold, or shorten the health check."));
        }
    }

    /// Makes the `moves` that `prepare` gave, and tells whether the old cluster may go.
    pub async fn run(mut self, moves: &[String]) -> Result<Vec<Departure>, Failure> {
        if self.migration.going_back {
            return Err(self
                .go_back_after(
                    Problem::new("an earlier run of this migration failed")
                        .hint("Run it again to start anew.")
                        .into(),
                )
                .await);
        }
        if !self.is_recorded && !moves.is_empty() {
            if let Some(joining) = self.joining() {
                joining.apply(&self.attach(), self.consent()).await?;
                self.live = watch::read(self.session).await?;
            }
            self.watch().until_healthy(&self.live, self.session.patience.gate).await?;
            self.record(Some(self.migration.clone()), CapacityChange::None).await?;
            self.is_recorded = true;
        }
        for description in moves {
            self.session.journal.note(format!(
                "Step {} of {}. {description}",
                self.migration.passed + 1,
                self.migration.steps.len() + 1
            ));
            if let Err(failure) = self.advance().await {
                return Err(self.go_back_after(failure.problems).await);
            }
        }
        if self.is_recorded {
            self.record(None, CapacityChange::Forget).await?;
        }
        self.leave().await
    }

    /// One move, its hold, and the record that it passed.
    async fn advance(&mut self) -> Result<(), Failure> {
        let (watch, passed) = (self.watch(), self.migration.passed);
        let live = watch::read(self.session).await?;
        watch.until_healthy(&live, Duration::ZERO).await?;
        let next = level(&self.migration, passed + 1);
        let capacities =
            BTreeMap::from([(self.migration.from.clone(), next.from), (self.migration.to.clone(), next.to)]);
        let expected = watch.expected(&live, level(&self.migration, passed));
        self.record(Some(self.migration.clone()), CapacityChange::Advance { capacities, expected }).await?;
        self.hold(&watch, next).await?;
        self.record(Some(Migration { passed: passed + 1, ..self.migration.clone() }), CapacityChange::None)
            .await?;
        self.migration.passed += 1;
        Ok(())
    }

    async fn hold(&self, watch: &Watch<'_>, level: Level) -> Result<(), Problems> {
        let MigrationRequest { hold, check, environment, .. } = self.request;
        let entry = self.session.journal.begin(
            Verb::Wait,
            &format!("a hold of {}", short_duration(*hold)),
            Some(&self.migration.to),
        );
        let (end, is_over) = (Instant::now() + *hold, Cell::new(false));
        let variables = [
            ("MCI_NAME", self.live.balancer.name.clone()),
            ("MCI_IP", self.live.status().unwrap_or_default().ip),
            ("MCI_FROM", self.migration.from.clone()),
            ("MCI_TO", self.migration.to.clone()),
            ("MCI_STEP", (self.migration.passed + 1).to_string()),
        ];
        // The last check starts when the hold is over, so that it sees what the move has done.
        let checking = async {
            while !is_over.get() {
                let is_last = Instant::now() >= end;
                if let Some(command) = check {
                    check::run(command, environment, &variables, self.session.patience.gate).await?;
                }
                is_over.set(is_last);
                sleep_until(end.min(Instant::now() + CHECK_INTERVAL)).await;
            }
            Ok(())
        };
        let interval = (*hold / 10).clamp(Duration::from_millis(50), Duration::from_secs(5));
        let result = tokio::try_join!(checking, watch.hold(level, interval, || is_over.get(), &entry));
        entry.end_with(result).map(drop)
    }

    async fn go_back_after(&self, Problems(mut problems): Problems) -> Failure {
        // Whoever changed a capacity is in charge now, and restoring would undo their work.
        let is_overruled = problems.iter().any(|problem| problem.code.as_deref() == Some(CAPACITY_CHANGED));
        let (result, said) = match is_overruled {
            true => (
                self.record(None, CapacityChange::Forget).await,
                "the migration has stopped, and the capacities stay as they are now",
            ),
            false => {
                (self.go_back().await, "the migration went back: the capacities are as they were before it")
            }
        };
        match result {
            Ok(()) => problems.push(Problem::new(said)),
            Err(failure) => {
                problems.extend(failure.problems.0);
                problems.push(Problem::new("the migration could not go back, and is still under way").hint(
                    "See `mci get-status`. The same command with --abort tries again; add --allow-outage if neither cluster is healthy.",
                ));
            }
        }
        Problems(problems).into()
    }

    /// The restoring write for `--abort`, or why there is none.
    pub fn restoration(&self) -> Result<Intent, Problem> {
        if !self.is_recorded {
            return Err(Problem::new(format!("no migration of {} is under way", self.live.balancer.name)));
        }
        let record = Some(Migration { going_back: true, ..self.migration.clone() });
        Ok(Intent::Migrate(Box::new(Move { record, change: CapacityChange::Restore, max_rate: None })))
    }

    pub async fn go_back(&self) -> Result<(), Failure> {
        let session = self.without_clusters();
        session.journal.note(format!("Going back to {}.", self.migration.from));
        session.apply(&self.restoration()?, self.consent()).await?;
        self.record(None, CapacityChange::None).await
    }

    async fn leave(&self) -> Result<Vec<Departure>, Failure> {
        if self.request.removes {
            let session = self.with_cluster(&self.request.from);
            let name = if session.is_some() { &self.request.from } else { &self.migration.from };
            let is_listed = self.live.existing_status()?.cluster_names().contains(&self.migration.from);
            let leaving = Leaving {
                clusters: Choice { names: vec![name.clone()], groups: Vec::new() },
                ..Leaving::default()
            };
            return match session.or_else(|| is_listed.then(|| self.without_clusters())) {
                Some(session) => Ok(departures_after_removal(
                    &session.apply(&Intent::Remove(leaving), self.consent()).await?,
                )),
                None => Ok(Vec::new()),
            };
        }
        // The last hold has covered part of the wait for the proxies, but only if this run made it.
        let mut session = self.without_clusters();
        if self.is_recorded {
            session.patience.settle = session.patience.settle.saturating_sub(self.request.hold);
        }
        let (overview, _) = status(&session, true).await?;
        Ok(overview
            .departures
            .into_iter()
            .filter(|departure| departure.cluster == self.migration.from)
            .collect())
    }

    async fn record(&self, record: Option<Migration>, change: CapacityChange) -> Result<(), Failure> {
        let max_rate = self
            .request
            .joining
            .balancing
            .max_rate
            .filter(|_| matches!(change, CapacityChange::Advance { .. }));
        let intent = Intent::Migrate(Box::new(Move { record, change, max_rate }));
        self.without_clusters().apply(&intent, self.consent()).await.map(drop)
    }

    fn watch(&self) -> Watch<'_> {
        Watch {
            session: self.session,
            migration: &self.migration,
            allows_unhealthy_zones: self.request.allows_unhealthy_zones,
            at_start: watch::capacities(&self.live),
        }
    }

    fn attach(&self) -> Intent {
        Intent::Add(Box::new(Joining { drained: true, ..self.request.joining.clone() }))
    }

    fn consent(&self) -> Consent {
        Consent { force: true, allow_outage: self.request.allows_outage, ..Consent::default() }
    }

    fn joining(&self) -> Option<Session> {
        self.with_cluster(&self.request.to)
    }

    fn with_cluster(&self, name: &str) -> Option<Session> {
        let cluster = self.session.clusters.iter().find(|cluster| cluster.name() == name)?;
        Some(Session { clusters: vec![cluster.clone()], ..self.session.clone() })
    }

    fn without_clusters(&self) -> Session {
        Session { clusters: Vec::new(), ..self.session.clone() }
    }
}
