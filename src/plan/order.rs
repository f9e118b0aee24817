//! Which steps wait for which, derived from the links between resources.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::Value;

use super::diff::LINK_FIELDS;
use crate::model::{Action, Goal, Kind, Link, Phase, Snapshot, Step, Task, Wait, Wanted};

/// A step before it has its place in the plan.
pub struct Draft {
    pub step: Step,
    /// The resource whose goal or pruning it belongs to.
    pub resource: Option<Link>,
    /// The drafts just before it in its chain, by position.
    pub follows: Range<usize>,
    pub after: Vec<Link>,
    pub before: Vec<Link>,
}

/// Adds tasks that run in order.
pub fn add_chain(drafts: &mut Vec<Draft>, resource: Option<&Link>, chain: impl IntoIterator<Item = Task>) {
    let mut follows = drafts.len()..drafts.len();
    for Task { step, after, before, is_parallel } in chain {
        if !is_parallel {
            follows = follows.end..drafts.len();
        }
        drafts.push(Draft { step, resource: resource.cloned(), follows: follows.clone(), after, before });
    }
}

/// For each resource, those that it relies on.
pub struct DependencyGraph(BTreeMap<Link, BTreeSet<Link>>);

impl DependencyGraph {
    /// Among the resources as they should be.
    pub fn wanted(references: Vec<(&Goal, BTreeSet<Link>)>, wanted: &Wanted) -> Self {
        let links = references.into_iter().map(|(goal, mut links)| {
            let others = wanted.goals.iter().map(|other| &other.link);
            links.extend(others.filter(|other| goal.follows == Some(other.collection.as_str())).cloned());
            (goal.link.clone(), links)
        });
        Self(links.collect()).with_support(wanted.goals.iter().map(|goal| (goal.kind, &goal.link)))
    }

    /// Among our resources as they are.
    pub fn current(snapshot: &Snapshot, wanted: &Wanted) -> Self {
        let links =
            snapshot.owned.iter().map(|link| (link.clone(), references(&super::found(snapshot, link))));
        let kind_of =
            |link: &Link| wanted.pruned.iter().find(|kind| kind.collection == link.collection).copied();
        Self(links.collect())
            .with_support(snapshot.owned.iter().filter_map(|link| Some((kind_of(link)?, link))))
    }

    fn with_support<'a>(mut self, resources: impl Iterator<Item = (&'static Kind, &'a Link)>) -> Self {
        for (kind, supporter) in resources.filter(|(kind, _)| !kind.supports.is_empty()) {
            for (link, relied_on) in &mut self.0 {
                if kind.supports.contains(&link.collection.as_str()) {
                    relied_on.insert(supporter.clone());
                }
            }
        }
        self
    }

    /// All that the roots rely on, directly or not.
    pub fn dependencies_of<'a>(&'a self, roots: impl IntoIterator<Item = &'a Link>) -> BTreeSet<&'a Link> {
        let mut found = BTreeSet::new();
        let mut unvisited: Vec<&Link> = roots.into_iter().collect();
        while let Some(link) = unvisited.pop() {
            unvisited.extend(self.0.get(link).into_iter().flatten().filter(|next| found.insert(*next)));
        }
        found
    }
}

/// The resources that these link to.
pub fn references<'a>(resources: impl IntoIterator<Item = &'a Value>) -> BTreeSet<Link> {
    let mut links = BTreeSet::new();
    let mut unvisited = Vec::from_iter(resources.into_iter().map(|resource| ("", resource)));
    while let Some((field, value)) = unvisited.pop() {
        match value {
            Value::String(text) if LINK_FIELDS.contains(&field) => links.extend(Link::parse(text)),
            Value::Array(items) => unvisited.extend(items.iter().map(|item| (field, item))),
            Value::Object(fields) => {
                unvisited.extend(fields.iter().map(|(name, value)| (name.as_str(), value)))
            }
            _ => {}
        }
    }
    links
}

/// Sorts the steps by phase, and within one so that each comes after those it waits for.
pub fn arrange(drafts: Vec<Draft>, wanted: &DependencyGraph, current: &DependencyGraph) -> Vec<Step> {
    let waits = waits(&drafts, wanted, current);
    let mut depths = vec![None; drafts.len()];
    let mut order: Vec<usize> = (0..drafts.len()).collect();
    order.sort_by_cached_key(|&index| (drafts[index].step.phase, depth(index, &waits, &mut depths)));
    let position: BTreeMap<usize, usize> = order.into_iter().zip(0..).collect();
    let mut placed = BTreeMap::new();
    for (index, (draft, waits)) in drafts.into_iter().zip(waits).enumerate() {
        let after = waits.iter().map(|other| position[other]).collect();
        placed.insert(position[&index], Step { after, ..draft.step });
    }
    placed.into_values().collect()
}

fn waits(drafts: &[Draft], wanted: &DependencyGraph, current: &DependencyGraph) -> Vec<BTreeSet<usize>> {
    let mut by_resource: BTreeMap<(Phase, &Link), Vec<usize>> = BTreeMap::new();
    for (index, draft) in drafts.iter().enumerate() {
        if let Some(link) = &draft.resource {
            by_resource.entry((draft.step.phase, link)).or_default().push(index);
        }
    }
    let mut waits = vec![BTreeSet::new(); drafts.len()];
    for (index, draft) in drafts.iter().enumerate() {
        let phase = draft.step.phase;
        let steps_of = |link| by_resource.get(&(phase, link)).into_iter().flatten().copied();
        let (mut earlier, mut later) =
            (BTreeSet::from_iter(&draft.after), BTreeSet::from_iter(&draft.before));
        // What is built rests on what it links to; what is retired goes front to back.
        match phase {
            Phase::Retire => later.extend(current.dependencies_of(&draft.resource)),
            _ => earlier.extend(wanted.dependencies_of(&draft.resource)),
        }
        waits[index].extend(earlier.into_iter().flat_map(steps_of));
        for other in later.into_iter().flat_map(steps_of) {
            waits[other].insert(index);
        }
        if matches!(draft.step.action, Action::Wait(Wait::Capacities(_))) {
            let is_health =
                |other: &usize| matches!(drafts[*other].step.action, Action::Wait(Wait::Healthy(_)));
            waits[index].extend((0..drafts.len()).filter(is_health));
        }
        waits[index].extend(draft.follows.clone().filter(|other| drafts[*other].step.phase == phase));
    }
    waits
}

fn depth(index: usize, waits: &[BTreeSet<usize>], depths: &mut [Option<usize>]) -> usize {
    if let Some(known) = depths[index] {
        return known;
    }
    // Set first, so that a loop of links ends.
    depths[index] = Some(0);
    let found = waits[index].iter().map(|&other| depth(other, waits, depths) + 1).max().unwrap_or(0);
    depths[index] = Some(found);
    found
}
