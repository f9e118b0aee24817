//! Capacities change, and all else stays as found.

use super::{as_found, choose};
use crate::model::{
    CAPACITY_CHANGED, CapacityChange, Choice, Extent, Live, Member, Migration, Move, Problem, Rate, Report,
    Spec, percent,
};

pub fn set(clusters: &Choice, capacity: f64, live: &Live, report: &mut Report) -> Spec {
    let mut spec = as_found(Extent::Capacity, live, report);
    if !report.errors.is_empty() {
        return spec;
    }
    let chosen = choose(clusters, live, report);
    if chosen.groups.is_empty() && report.errors.is_empty() {
        let problem = Problem::new(format!("none of those clusters is attached to {}", live.balancer.name));
        report.error(
            problem.hint("`mci get-status` lists those that are, and `mci add-clusters` attaches one."),
        );
    }
    if let Some(Migration { from, to, .. }) = &spec.migration {
        let message =
            format!("the migration from {from} to {to} is under way, and stops if a capacity changes");
        report.warn(Problem::new(message).hint("`mci migrate --abort` goes back instead."));
    }
    let members = spec.backends.iter_mut().flat_map(|backend| &mut backend.members);
    members.filter(|member| chosen.holds(member)).for_each(|member| member.capacity = capacity);
    spec
}

pub fn migrate(step: &Move, live: &Live, report: &mut Report) -> Spec {
    let mut spec = as_found(Extent::Capacity, live, report);
    if let Some((found, ours)) = spec.migration.as_ref().zip(step.record.as_ref())
        && (&found.from, &found.to) != (&ours.from, &ours.to)
    {
        report.error(super::under_way(found, live, "another migration cannot start"));
    }
    let is_going_on = spec.migration.as_ref().is_some_and(|found| !found.going_back);
    if matches!(step.change, CapacityChange::Advance { .. }) && !is_going_on {
        report.error(Problem::new("another run has called this migration off"));
    }
    spec.migration = step.record.clone();
    for backend in &mut spec.backends {
        for member in &mut backend.members {
            if let Some(rate) = step.max_rate.filter(|_| !matches!(member.rate, Some(Rate::WholeGroup(_)))) {
                member.rate = Some(Rate::Each(rate));
            }
            match &step.change {
                CapacityChange::None => {}
                CapacityChange::Advance { capacities, expected } => {
                    let wanted = capacities.get(member.cluster()).map(|&wanted| advanced(member, wanted));
                    let expected = expected.get(&(backend.service.clone(), member.group.clone()));
                    if let Some(&expected) = expected
                        .filter(|&&expected| ![Some(expected), wanted].contains(&Some(member.capacity)))
                    {
                        report.error(changed_by_another(member, expected));
                    }
                    if let Some((claim, wanted)) = member.claim.as_mut().zip(wanted) {
                        claim.before.get_or_insert(member.capacity);
                        member.capacity = wanted;
                    }
                }
                CapacityChange::Restore => member.capacity = advanced(member, None),
                CapacityChange::Forget => member.claim.iter_mut().for_each(|claim| claim.before = None),
            }
        }
    }
    spec
}

/// `None` is the capacity before the migration. A step never takes from a cluster that had more to begin with.
pub fn advanced(member: &Member, wanted: Option<f64>) -> f64 {
    let before = member.claim.as_ref().and_then(|claim| claim.before).unwrap_or(member.capacity);
    wanted.map_or(before, |wanted| if wanted > 0.0 { wanted.max(before) } else { 0.0 })
}

pub fn changed_by_another(member: &Member, expected: f64) -> Problem {
    let message = format!(
        "someone else changed its capacity from {} to {}",
        percent(expected),
        percent(member.capacity)
    );
    Problem::new(message).in_cluster(member.cluster()).code(CAPACITY_CHANGED)
}
