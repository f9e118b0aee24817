//! Compares what is wanted with what is there, and makes every choice about what to write and when. Pure.

mod combine;
mod diff;
mod digest;
mod effects;
mod history;
mod order;
mod undeclared;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use combine::GroupWrite;
pub use digest::{DIGEST_DIGITS, digest};
pub use history::History;
use order::{DependencyGraph, references};

use crate::model::{
    Action, ComputeWrite, FieldChange, Goal, Json, Kind, Link, LoadBalancer, Phase, Problem, Report,
    ResourceType, Snapshot, Step, Task, Verb, Wait, Wanted, check_description,
};

#[derive(Clone, Default)]
pub struct Plan {
    /// By phase, each after those it waits for.
    pub steps: Vec<Step>,
    /// What cannot be done without failing requests.
    pub outages: Vec<Problem>,
    /// Why the health of some backends that must stay could not be read beforehand.
    pub unknown_health: Vec<Problem>,
    /// The resources on which it would undo what someone else did while this run was under way.
    pub undone: BTreeSet<Link>,
    /// Why the command fails even after every step has succeeded.
    pub unfinished: Vec<Problem>,
    /// So that a message of Google's about a group can name its cluster.
    pub clusters_by_group: BTreeMap<Link, String>,
    /// The last phase runs even after a failure.
    pub cleans_up_anyway: bool,
    /// The steps that the round before has carried out, by position.
    pub done: BTreeSet<usize>,
}

impl Plan {
    pub fn writes(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.is_write())
    }

    pub fn has_writes(&self) -> bool {
        self.writes().next().is_some()
    }

    /// Health no longer holds anything back, though new backends still get a moment.
    pub fn allow_outage(&mut self) {
        self.outages.clear();
        for step in &mut self.steps {
            match &mut step.action {
                Action::Wait(Wait::Healthy(wait)) => {
                    (wait.is_optional, wait.is_passed) = (true, !wait.is_arrival)
                }
                Action::Compute(action) => action.watch = None,
                _ => {}
            }
        }
    }

    /// Whether the Build phase writes more than capacities and stored state, and so may make backends healthy.
    pub fn may_heal_backends(&self) -> bool {
        let matters =
            |change: &FieldChange| !change.is_bookkeeping && !change.field.ends_with("].capacityScaler");
        self.writes().any(|step| {
            step.phase == Phase::Build && step.link().is_some() && step.changes.iter().any(matters)
        })
    }

    /// The resources that it removes or narrows.
    pub fn retired(&self) -> BTreeSet<Link> {
        self.writes().filter(|step| step.phase == Phase::Retire).filter_map(Step::link).cloned().collect()
    }

    pub fn needs_force(&self) -> bool {
        self.steps.iter().any(|step| step.needs_force)
    }
}

pub fn plan(
    desired: &LoadBalancer,
    mut wanted: Wanted,
    snapshot: &Snapshot,
    history: Option<&History>,
    report: &mut Report,
) -> Plan {
    check_ownership(&wanted, snapshot, report);
    undeclared::note_settings(desired, snapshot, report);
    let current_graph = DependencyGraph::current(snapshot, &wanted);
    let serving = serving(snapshot, &current_graph);

    let (mut drafts, mut undone) = (Vec::new(), BTreeSet::new());
    let mut add = |kind: &Kind, link: &Link, steps: Vec<Step>| {
        let task =
            |step| Task::from(Step { needs_force: serving.contains(link) && disturbs(kind, &step), ..step });
        order::add_chain(&mut drafts, Some(link), steps.into_iter().map(task));
    };
    let mut wanted_links = Vec::new();
    for goal in &wanted.goals {
        let stages = goal.stages();
        wanted_links.push((goal, references(stages.iter().map(|(_, fields)| fields))));
        let mut steps = writes::towards(goal, &stages, found(snapshot, &goal.link));
        if let Some((old, first)) = goal.replaces.as_ref().zip(steps.first()) {
            steps.insert(0, writes::deletion(goal.kind, old, first.phase));
        }
        if history.is_some_and(|history| history.would_undo(goal, &stages, &steps)) {
            undone.insert(goal.link.clone());
        }
        add(goal.kind, &goal.link, steps);
    }
    let wanted_graph = DependencyGraph::wanted(wanted_links, &wanted);
    let foreign_users = foreign_users(snapshot);
    let kept: BTreeSet<&Link> =
        wanted.goals.iter().flat_map(|goal| goal.replaces.iter().chain([&goal.link])).collect();
    for link in snapshot.owned.iter().filter(|link| !kept.contains(link)) {
        if let Some(kind) = wanted.pruned.iter().find(|kind| kind.collection == link.collection) {
            check_unused(kind, link, &foreign_users, report);
            if history.is_some_and(|history| !history.knows(link)) {
                undone.insert(link.clone());
            }
            add(kind, link, vec![writes::deletion(kind, link, Phase::Retire)]);
        }
    }
    for chain in std::mem::take(&mut wanted.chains) {
        order::add_chain(&mut drafts, None, chain);
    }

    let mut steps = order::arrange(drafts, &wanted_graph, &current_graph);
    if snapshot.is_serving && desired.backends().next().is_some() {
        settle_before_retiring(&mut steps);
    }
    let backends =
        snapshot.current.backends().chain(desired.backends()).filter(|backend| backend.record.is_some());
    let clusters_by_group: BTreeMap<_, _> =
        backends.map(|backend| (backend.group.clone(), backend.cluster().to_owned())).collect();
    for step in &mut steps {
        step.cluster = step.cluster.take().or_else(|| clusters_by_group.get(step.link()?).cloned());
        step.effect = effects::describe(step, &clusters_by_group);
    }
    check_descriptions(&steps, report);
    // A drain goes on past backend services that it cannot read, and fails at the end for each.
    let collection = ResourceType::BACKEND_SERVICE.collection;
    let unread = snapshot.unreadable.iter().filter(|(link, _)| link.collection == collection);
    let unfinished = unread.map(|(link, problem)| {
        problem.clone().about(format!("backend service {link} (unread, so unchanged)"))
    });
    let unfinished = unfinished.chain(report.unfinished.drain(..)).collect();
    Plan { steps, unfinished, undone, clusters_by_group, ..Plan::default() }
}

fn found(snapshot: &Snapshot, link: &Link) -> Option<Value> {
    snapshot.json.get(link).map(|resource| resource.json.to_value())
}

fn check_ownership(wanted: &Wanted, snapshot: &Snapshot, report: &mut Report) {
    for goal in wanted.goals.iter().filter(|goal| !goal.kind.is_shared) {
        let (Goal { kind, link, .. }, name) = (goal, &snapshot.balancer.name);
        if snapshot.has(link) && !snapshot.owns(link) {
            let message = format!(
                "{} {link} exists, but its description does not say that it belongs to {name}",
                kind.noun
            );
            let hint = "mci changes only what is its own. Restore the description, or delete the resource.";
            report.error(Problem::coded("NOT_OURS", message).hint(hint));
        }
    }
    report.take(snapshot.current.status.check_format());
}

fn check_descriptions(steps: &[Step], report: &mut Report) {
    for step in steps {
        let Action::Compute(action) = &step.action else { continue };
        let (ComputeWrite::Insert(body) | ComputeWrite::Patch(body)) = &action.write else { continue };
        let body = body.to_value();
        let holders = body.items("backends").iter().chain([&body]);
        for holder in holders {
            report.take(check_description(holder.text("description"), &step.subject));
        }
    }
}

/// For each resource, one that links to it and is not ours.
fn foreign_users(snapshot: &Snapshot) -> BTreeMap<Link, Link> {
    let frontend =
        snapshot.forwarding_rules.keys().chain(snapshot.proxies.keys()).chain(snapshot.url_maps.keys());
    let seen = frontend
        .filter(|user| !snapshot.owns(user))
        .flat_map(|user| references(&found(snapshot, user)).into_iter().map(|used| (used, user.clone())));
    // Others' URL maps are not read, but a backend service lists its users. A map of ours can linger there.
    let our_map = snapshot.link_for(ResourceType::URL_MAP);
    let listed = snapshot.backend_services.iter().flat_map(|(used, service)| {
        service.used_by.iter().filter_map(|user| Some((used.clone(), user.reference.clone()?)))
    });
    seen.chain(listed.filter(|(_, user)| *user != our_map)).filter(|(_, user)| !snapshot.owns(user)).collect()
}

fn check_unused(kind: &Kind, link: &Link, foreign_users: &BTreeMap<Link, Link>, report: &mut Report) {
    if let Some(user) = foreign_users.get(link) {
        let message =
            format!("{} {link} must go, but {}/{user} uses it and is not ours", kind.noun, user.collection);
        report
            .error(Problem::coded("IN_USE", message).hint(format!("Delete {user}, or point it elsewhere.")));
    }
}

/// The resources that requests pass through.
fn serving<'a>(snapshot: &'a Snapshot, graph: &'a DependencyGraph) -> BTreeSet<&'a Link> {
    if !snapshot.is_serving {
        return BTreeSet::new();
    }
    let rules = snapshot.our_forwarding_rules().map(|(link, _)| link);
    let roots: Vec<&Link> = rules.chain(snapshot.url_map().map(|(link, _)| link)).collect();
    graph.dependencies_of(roots.iter().copied()).into_iter().chain(roots).collect()
}

fn disturbs(kind: &Kind, step: &Step) -> bool {
    let is_replaced = |change: &FieldChange| !change.from.is_null() && !change.to.is_null();
    let matters =
        |change: &FieldChange| if kind.is_shared { is_replaced(change) } else { !change.is_bookkeeping };
    step.verb == Verb::Delete || (step.verb == Verb::Update && step.changes.iter().any(matters))
}

/// Also when this plan moves no traffic: a run that died a moment ago may have.
fn settle_before_retiring(steps: &mut Vec<Step>) {
    if !steps.iter().any(|step| step.phase == Phase::Retire && step.is_write()) {
        return;
    }
    let first = steps.partition_point(|step| step.phase < Phase::Retire);
    for step in &mut steps[first..] {
        step.after = step.after.iter().map(|index| index + 1).collect();
        if step.phase == Phase::Retire {
            step.after.push(first);
        }
    }
    steps.insert(first, Step::wait(Phase::Retire, Wait::Settled));
}
