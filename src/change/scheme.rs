//! Which scheme each resource has, and what the routes need on it.

use std::collections::BTreeSet;

use super::{Declaration, SchemeStep};
use crate::model::{
    Listener, LoadBalancer, Problem, Report, RouteAction, RouteTable, Rules, Scheme, SchemeStage, Snapshot,
    shell_word,
};

const SERVED_PORTS: [u16; 2] = [80, 443];
const NOT_FOUND: u16 = 404;

/// For `create`: the scheme that a live balancer has, else the one that was asked for.
pub fn choose(declaration: &Declaration, snapshot: &Snapshot, report: &mut Report) -> Scheme {
    let (current, name, asked) = (&snapshot.current, &snapshot.balancer.name, declaration.scheme);
    if let Some(gateway) = declaration.manifest.source.gateway() {
        check_class(gateway.scheme, asked, snapshot, report);
        return gateway.scheme;
    }
    if current.stages().is_empty() {
        return asked.unwrap_or_default();
    }
    let found = current.scheme();
    if let Some(asked) = asked.filter(|asked| *asked != found && current.status.scheme_change.is_none()) {
        let problem =
            Problem::coded("WRONG_SCHEME", format!("--scheme is {asked}, but {name} is a {found} balancer"));
        report.error(
            problem
                .hint(format!("Leave out --scheme to keep that, or first run {}.", way_to(asked, snapshot))),
        );
    }
    found
}

/// A Gateway's class says what `--scheme` does.
fn check_class(of_class: Scheme, asked: Option<Scheme>, snapshot: &Snapshot, report: &mut Report) {
    let (current, name) = (&snapshot.current, &snapshot.balancer.name);
    let wrong =
        |but: String| Problem::coded("WRONG_SCHEME", format!("the Gateway's class is {of_class}, but {but}"));
    if let Some(asked) = asked.filter(|asked| *asked != of_class) {
        report.error(wrong(format!("--scheme is {asked}")).hint("Leave out --scheme."));
    }
    let found = current.scheme();
    if found != of_class && !current.stages().is_empty() {
        report.error(wrong(format!("{name} is a {found} balancer")).hint(format!(
            "First run {}. Or use the class {}.",
            way_to(of_class, snapshot),
            found.gateway_class()
        )));
    }
}

/// `change-scheme` needs the status, which a `create` that stopped early has not written.
fn way_to(scheme: Scheme, snapshot: &Snapshot) -> String {
    let name = shell_word(&snapshot.balancer.name);
    if snapshot.current.status.exists() {
        format!("`mci change-scheme {name} --to {scheme}`, which keeps the address")
    } else {
        format!("`mci delete {name}`, which removes what an unfinished run has left")
    }
}

/// For `create`: what exists stays at its stage, and what is new gets the scheme.
pub fn set_stages(desired: &mut LoadBalancer, scheme: Scheme, snapshot: &Snapshot, report: &mut Report) {
    let current = &snapshot.current;
    // Backend services become managed before the rules do, and a classic rule may lead to either kind.
    let has_managed = current.services.values().any(|service| service.stage == SchemeStage::Managed);
    let of_new = if has_managed { SchemeStage::Managed } else { scheme.into() };
    for service in desired.services.values_mut() {
        service.stage = current.services.get(&service.link).map_or(of_new, |found| found.stage);
    }
    desired.rule_stages = current.rule_stages.clone();
    let is_live =
        |new: &Listener| snapshot.listeners().iter().any(|old| old.is_same_rule(new) && old.ip == new.ip);
    let makes_more = desired.services.keys().any(|link| !current.services.contains_key(link))
        || !desired.listeners().all(is_live);
    // A resource that is made as managed can never go back, and a classic one would hold up the rest.
    if let Some(change) = current.status.scheme_change {
        if makes_more {
            report.error(
                change.refusal(&snapshot.balancer.name, "no backend service or forwarding rule can be made"),
            );
        }
        return;
    }
    desired.status.scheme = scheme;
    if makes_more && snapshot.classic_until(snapshot.read_at).is_some() {
        let message = "this change makes a backend service or forwarding rule as managed, so the balancer cannot become classic again";
        report.warn(Problem::coded("CANNOT_GO_BACK", message));
    }
}

/// One step of `change-scheme`.
pub fn change(step: &SchemeStep, mut desired: LoadBalancer, report: &mut Report) -> LoadBalancer {
    let found = std::mem::replace(&mut desired.status.scheme_change, step.record);
    if found != step.expected && found != step.record {
        report.error(Problem::superseded("another run has taken over the change of scheme"));
    }
    if let Some(migration) = &desired.status.migration {
        report.error(migration.refusal(&desired.status.name, "the scheme cannot change"));
    }
    // Google counts from each resource's own change, so the first one decides.
    let has_managed = desired.stages().into_values().any(|stage| stage == SchemeStage::Managed);
    if !has_managed && step.record.is_some_and(|record| !record.target().is_classic()) {
        let begins =
            step.expected.is_none() || step.moves.values().any(|(_, to)| *to == SchemeStage::Managed);
        desired.status.classic_until = begins.then_some(step.classic_until).or(desired.status.classic_until);
    }
    let services = desired.services.iter_mut().map(|(link, service)| (link, &mut service.stage));
    for (link, stage) in services.chain(&mut desired.rule_stages) {
        if let Some((_, to)) = step.moves.get(link).filter(|(from, _)| from == stage) {
            *stage = *to;
        }
    }
    if step.record.is_none() {
        desired.status.scheme = desired.scheme();
    }
    if step.record.is_none() && desired.status.scheme.is_classic() {
        desired.status.classic_until = None;
        let foreign_hosts = desired.foreign_hosts.clone();
        for table in desired.tables_mut() {
            table.hosts_with_ports = &table.hosts_with_ports - &hosts_with_ports(table, &foreign_hosts);
        }
    }
    fit_routes(&mut desired);
    desired
}

/// Makes the routes answer as they would on a classic balancer with GKE's 404 backend.
pub fn fit_routes(desired: &mut LoadBalancer) {
    let (is_managed, is_changing) = (!desired.scheme().is_classic(), desired.status.scheme_change.is_some());
    let mut tables = Vec::from_iter(desired.routes.iter_mut().chain(desired.port_routes.values_mut()));
    for table in tables.iter_mut().filter(|_| is_managed || is_changing) {
        table.hosts_with_ports.extend(hosts_with_ports(table, &desired.foreign_hosts));
    }
    for service in desired.services.values().filter(|service| service.target.is_cluster_default()) {
        let forward = RouteAction::to(&service.link);
        let abort = RouteAction::Abort { status: NOT_FOUND, service: service.link.clone() };
        let wanted =
            if is_managed && !is_changing && service.backends.is_empty() { &abort } else { &forward };
        for action in tables.iter_mut().flat_map(|table| table.all_rules_mut()).flat_map(Rules::actions_mut) {
            if *action == forward || *action == abort {
                *action = wanted.clone();
            }
        }
    }
}

/// Whether a wildcard takes a port is not documented, so it gets none.
fn hosts_with_ports(table: &RouteTable, foreign_hosts: &BTreeSet<String>) -> BTreeSet<String> {
    let ours = table.hosts.keys().filter(|host| !host.contains(['*', ':']) && !foreign_hosts.contains(*host));
    let names = ours.flat_map(|host| SERVED_PORTS.map(|port| format!("{host}:{port}")));
    names.filter(|name| !table.hosts.contains_key(name)).collect()
}
