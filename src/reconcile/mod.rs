//! Observe, plan, execute; and again after a conflict, or after a step that reveals more.

mod balancers;
mod dry_run;
mod execute;
mod frontend;
mod health;
mod health_watch;
mod inspect;
mod log;
mod newer_run;
mod observe;
mod operations;
mod poll;
mod races;
mod reader;
mod revealed;
mod step;
mod waits;

use std::time::Duration;

use tokio::time::Instant;

pub use balancers::{all_balancers, balancers_among, list_balancers};
pub use log::{Activity, Entry, EventLog, Listener, State};
pub use poll::Poll;

use crate::change::{self, Intent};
use crate::cluster::Cluster;
use crate::gcp::Google;
use crate::guards::{self, Needs, Risk};
use crate::model::{
    Backend, Balancer, LoadBalancer, Problem, Problems, Report, SUPERSEDED, Snapshot, Timeouts, Verb,
    extend_new,
};
use crate::plan::{History, Plan, plan};
use crate::syncers;
use execute::{Ending, Executor};
use observe::Memory;

pub const ALLOW_OUTAGE_HINT: &str = "Add --allow-outage to go ahead although requests may fail.";
const MOST_ROUNDS: usize = 60;
/// How long rounds may go on ending in conflicts, with nothing written.
const PATIENCE_FOR_CONFLICTS: Duration = Duration::from_secs(25);

/// A plan that has waited longer than this for its turn is made again. Many writes have no fingerprint.
const OLDEST_PLAN: Duration = Duration::from_secs(3);

/// One command's access to one balancer.
#[derive(Clone)]
pub struct Session {
    pub google: Google,
    pub balancer: Balancer,
    pub clusters: Vec<Cluster>,
    pub log: EventLog,
    pub timeouts: Timeouts,
    /// When to stop waiting for new backends, so that there is time left to find out why.
    pub last_moment: Option<Instant>,
    pub skip_firewall: bool,
}

/// What the user has agreed to.
#[derive(Clone, Copy, Default)]
pub struct ApplyOptions {
    pub force: bool,
    pub allow_outage: bool,
    /// Clean the clusters even if the project could not be.
    pub past_failures: bool,
    /// How long the backends that stay may take to prove healthy.
    pub grace: Duration,
}

pub struct Draft {
    pub snapshot: Snapshot,
    pub desired: LoadBalancer,
    pub plan: Plan,
}

/// The first round of `apply`, as read and planned.
pub struct FirstRound {
    pub draft: Draft,
    memory: Memory,
}

/// A draft that has passed every check that comes before the first write.
pub struct Checked {
    pub draft: Draft,
    memory: Memory,
    at: Instant,
}

pub struct Applied {
    /// As of the last round, before its writes.
    pub snapshot: Snapshot,
    pub desired: LoadBalancer,
    /// What was attached when the command began.
    pub attached_before: Vec<Backend>,
    history: Option<History>,
}

pub struct Failure {
    pub problems: Problems,
    /// The plan that lacked consent.
    pub refused: Option<Box<Plan>>,
}

impl Failure {
    pub fn is_superseded(&self) -> bool {
        self.problems.0.iter().any(|problem| problem.has_code(SUPERSEDED))
    }
}

impl<T: Into<Problems>> From<T> for Failure {
    fn from(problems: T) -> Self {
        Self { problems: problems.into(), refused: None }
    }
}

impl Session {
    pub fn without_clusters(&self) -> Self {
        Self { clusters: Vec::new(), ..self.clone() }
    }

    fn cluster(&self, context: &str) -> Result<&Cluster, Problem> {
        let found = self.clusters.iter().find(|cluster| cluster.name() == context);
        found.ok_or_else(|| Problem::new("it is not among the clusters that were given").in_cluster(context))
    }

    /// All that `apply` would read.
    pub async fn read(&self, intent: &Intent) -> Result<Snapshot, Problems> {
        let mut report = Report::default();
        let snapshot = self.observe(&intent.reads(), &mut Memory::default(), &mut report).await;
        report.check()?;
        Ok(snapshot.unwrap_or_default())
    }

    /// Waits for Google's proxies to learn of all that has been written.
    pub async fn settle(&self) {
        let entry = self.log.begin(Verb::Wait, "Google's proxies to catch up", None);
        tokio::time::sleep(self.timeouts.settle).await;
        entry.end(State::Done);
    }

    /// What `apply` would do. Reads only.
    pub async fn preview(&self, intent: &Intent) -> Result<Draft, Problems> {
        let mut draft = self.draft(intent, &mut Memory::default()).await?;
        self.preflight(&mut draft.plan, Duration::ZERO).await;
        self.log.warn_all(draft.plan.unfinished.clone());
        Ok(draft)
    }

    /// What `apply` begins with. It neither writes nor looks at health.
    pub async fn first_round(&self, intent: &Intent) -> Result<FirstRound, Problems> {
        self.first_round_with(intent, Memory::for_writing(None)).await
    }

    async fn first_round_with(&self, intent: &Intent, mut memory: Memory) -> Result<FirstRound, Problems> {
        Ok(FirstRound { draft: Box::pin(self.draft(intent, &mut memory)).await?, memory })
    }

    /// Succeeds only if every step did.
    pub async fn apply(&self, intent: &Intent, options: ApplyOptions) -> Result<Applied, Failure> {
        self.apply_round(intent, options, self.first_round(intent).await?).await
    }

    /// All that `apply` does before its first write.
    pub async fn check(&self, intent: &Intent, options: ApplyOptions) -> Result<Checked, Failure> {
        self.check_round(self.first_round(intent).await?, options).await
    }

    /// The rest of `apply`.
    pub async fn apply_checked(
        &self,
        intent: &Intent,
        options: ApplyOptions,
        mut checked: Checked,
    ) -> Result<Applied, Failure> {
        if checked.at.elapsed() > OLDEST_PLAN && checked.draft.plan.has_writes() {
            checked.memory.history = Some(History::new(&checked.draft.snapshot, &[]));
            checked = self.check_round(self.first_round_with(intent, checked.memory).await?, options).await?;
        }
        Box::pin(self.reconcile(intent, options, checked)).await
    }

    /// The same after a long wait. It fails if a newer run has changed the balancer since `earlier`.
    pub async fn apply_again(
        &self,
        intent: &Intent,
        options: ApplyOptions,
        earlier: Applied,
    ) -> Result<Applied, Failure> {
        let round = self.first_round_with(intent, Memory::for_writing(earlier.history)).await?;
        self.apply_round(intent, options, round).await
    }

    /// The same as `apply`, for a caller that has just looked at the first round.
    pub async fn apply_round(
        &self,
        intent: &Intent,
        options: ApplyOptions,
        round: FirstRound,
    ) -> Result<Applied, Failure> {
        self.apply_checked(intent, options, self.check_round(round, options).await?).await
    }

    async fn check_round(
        &self,
        FirstRound { mut draft, memory }: FirstRound,
        options: ApplyOptions,
    ) -> Result<Checked, Failure> {
        if !options.allow_outage {
            Box::pin(self.preflight(&mut draft.plan, options.grace)).await;
        }
        let draft = Box::pin(self.accept(draft, options)).await?;
        if !draft.plan.cleans_up_anyway {
            self.check_cluster_writes(&draft.plan.steps).await?;
        }
        Ok(Checked { draft, memory, at: Instant::now() })
    }

    async fn accept(&self, draft: Draft, options: ApplyOptions) -> Result<Draft, Failure> {
        self.check_newest(&draft.plan.undone).await?;
        Ok(Draft { plan: options.accept(draft.plan, &self.balancer.name)?, ..draft })
    }

    async fn reconcile(
        &self,
        intent: &Intent,
        options: ApplyOptions,
        Checked { mut draft, mut memory, .. }: Checked,
    ) -> Result<Applied, Failure> {
        let attached_before = draft.snapshot.current.backends().cloned().collect();
        let (executor, mut conflicts) = (Executor::new(self, options.grace), Vec::new());
        let mut poll = Poll::within(PATIENCE_FOR_CONFLICTS);
        for _ in 0..MOST_ROUNDS {
            let Draft { snapshot, desired, plan } = draft;
            let (ending, writes) = executor.run(&plan).await;
            // An operation that was running has outdated the reading, and its change must not pass for a newer run's.
            memory.history = snapshot.running.is_empty().then(|| History::new(&snapshot, &writes));
            let (wrote, mut revealed) = (!writes.is_empty(), Vec::new());
            match ending {
                // Another run may have been at work beside this one, which the next round finds out.
                Ending::Done if races::may_have_missed_backends(&snapshot.current, &desired, &writes) => {}
                Ending::Done if wrote && self.have_routes_moved(&snapshot, &desired).await => {}
                Ending::Done if plan.unfinished.is_empty() => {
                    return Ok(Applied { snapshot, desired, attached_before, history: memory.history });
                }
                Ending::Done => return Err(Problems(plan.unfinished).into()),
                Ending::Failed(problems) => return Err(Problems([problems, plan.unfinished].concat()).into()),
                Ending::Revealed(resources) => revealed = resources,
                Ending::Replan(reasons) => conflicts = memory.take_up(reasons),
            }
            if wrote || conflicts.is_empty() {
                poll = Poll::within(PATIENCE_FOR_CONFLICTS);
            } else if !poll.again().await {
                break;
            }
            let made = writes.iter().map(|step| step.action.clone()).collect();
            let left = races::StepsLeft::new(&plan, &writes);
            // Free the old round first, as many balancers may be reading again at once.
            drop((plan, desired));
            let next = match self.draft_with(intent, snapshot, revealed, made) {
                Some(draft) => draft,
                None => self.draft(intent, &mut memory).await?,
            };
            if left.may_another_run_have_moved(&next.plan) {
                executor.last_change.send_replace(Instant::now());
            }
            draft = self.accept(next, options).await?;
        }
        let hint =
            "Something else keeps changing the balancer or has not finished. Run the same command again.";
        conflicts.push(
            Problem::coded("GAVE_UP", "gave up after reading and planning again many times").hint(hint),
        );
        Err(Problems(conflicts).into())
    }

    async fn draft(&self, intent: &Intent, memory: &mut Memory) -> Result<Draft, Problems> {
        let mut report = Report::default();
        let snapshot = self.observe(&intent.reads(), memory, &mut report).await;
        let draft =
            snapshot.and_then(|snapshot| Draft::new(intent, snapshot, memory.history.as_ref(), &mut report));
        if let Some(draft) = draft.as_ref().filter(|_| !report.errors.is_empty()) {
            // A failed read may be the cause of the errors, so it is reported first.
            let errors = std::mem::replace(&mut report.errors, draft.plan.unfinished.clone());
            extend_new(&mut report.errors, errors);
        }
        self.log.conclude(report)?;
        draft.ok_or_else(|| Problem::coded("NO_NODES", "there is no cluster to serve from").into())
    }
}

impl Draft {
    /// Everything between reading and writing. It is of no use if the report gains an error.
    pub fn new(
        intent: &Intent,
        snapshot: Snapshot,
        history: Option<&History>,
        report: &mut Report,
    ) -> Option<Self> {
        let mut desired = change::desired(intent, &snapshot, report)?;
        // After an error `desired` may lack parts, and the guards would report those as removed.
        let risks = if report.errors.is_empty() { guards::check(&desired, &snapshot) } else { Vec::new() };
        let mut plan_for = |desired: &_| {
            plan(desired, syncers::wanted(desired, &snapshot, report), &snapshot, history, report)
        };
        let mut plan = plan_for(&desired);
        // A cluster that cannot be reached falls behind only if there is a change for it to miss.
        if !snapshot.unreachable_clusters.is_empty() && plan.writes().any(|step| !step.is_bookkeeping()) {
            desired.status.behind.extend(snapshot.unreachable_clusters.iter().cloned());
            plan = plan_for(&desired);
        }
        for Risk { needs, problem } in risks {
            match needs {
                Needs::Force => report.warn(problem),
                Needs::AllowOutage => plan.outages.push(problem),
                Needs::Refused => report.error(problem),
            }
        }
        Some(Self { snapshot, desired, plan })
    }
}

impl ApplyOptions {
    /// The plan to run, unless it needs a flag that was not given.
    fn accept(self, mut plan: Plan, balancer: &str) -> Result<Plan, Failure> {
        plan.cleans_up_anyway = self.past_failures;
        let mut problems = Vec::new();
        if plan.needs_force() && !self.force {
            let message = format!("{balancer} is live, and changing it needs --force. Nothing was changed");
            problems
                .push(Problem::coded("NEEDS_FORCE", message).hint("Add --force to apply the changes above."));
        } else if self.allow_outage {
            plan.allow_outage();
        }
        for outage in plan.outages.iter().filter(|_| !self.allow_outage) {
            problems.push(outage.clone().also_hint(ALLOW_OUTAGE_HINT));
        }
        if problems.is_empty() {
            Ok(plan)
        } else {
            Err(Failure { problems: Problems(problems), refused: Some(Box::new(plan)) })
        }
    }
}
