//! One backend service for each Service port that the Ingress uses.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::agreement::agreed;
use super::members::{self, Exposure};
use super::naming::Namer;
use super::sites::Site;
use super::{inheritance, settings};
use crate::model::{
    BackendKind, BackendSpec, Declaration, Json, Link, Live, Manifest, Member, ObjectName, Port, Problem,
    Protocol, Report, Role, Target, target_of,
};

/// The backends, and which backend service each target of the Ingress leads to.
pub fn declared(
    declaration: &Declaration,
    sites: &[Site],
    live: &Live,
    report: &mut Report,
) -> (Vec<BackendSpec>, BTreeMap<Target, Link>) {
    let manifest = &declaration.manifest;
    let mut resolver = Resolver {
        declaration,
        live,
        routed: live.routed_services(),
        found: live
            .ours(Role::BACKEND_SERVICE)
            .filter_map(|(link, service)| Some((target_of(service)?, link, service)))
            .collect(),
        namer: Namer::new(live),
        used_configs: BTreeSet::new(),
    };
    let mut backends = Vec::new();
    let mut services = BTreeMap::new();
    // A port that one rule calls by name and another by number is one backend.
    let mut by_port = BTreeMap::new();
    for target in manifest.ingress.targets() {
        let exposures: Vec<Exposure> = sites
            .iter()
            .filter_map(|site| {
                report.take(
                    Exposure::find(site, &target).map_err(|problem| explain(problem, &target, manifest)),
                )
            })
            .collect();
        if exposures.is_empty() {
            continue;
        }
        let numbers: Vec<u16> = exposures.iter().map(|exposure| exposure.port.number).collect();
        let link = by_port.entry((target.service.clone(), numbers)).or_insert_with(|| {
            let backend = resolver.backend(&target, &exposures, report);
            let link = backend.service.clone();
            backends.push(backend);
            link
        });
        services.insert(target, link.clone());
    }
    if report.errors.is_empty() {
        settings::warn_of_unused(manifest, &resolver.used_configs, report);
    }
    (backends, services)
}

/// Says why the Ingress needs a Service that the user may not have thought of.
fn explain(problem: Problem, target: &Target, manifest: &Manifest) -> Problem {
    if *target == Target::cluster_default() {
        let message = format!("the Ingress has no default backend, and {}", problem.message);
        Problem { message, ..problem }
            .hint("Add spec.defaultBackend, to say where requests go that match no rule.")
    } else if manifest.is_multi_cluster_ingress {
        problem.hint(format!(
            "The backend names a MultiClusterService. mci needs a plain Service {} with the same selector and ports in each cluster.",
            target.service.name
        ))
    } else {
        problem
    }
}

struct Resolver<'a> {
    declaration: &'a Declaration,
    live: &'a Live,
    routed: BTreeSet<Link>,
    found: Vec<(Target, &'a Link, &'a Value)>,
    namer: Namer<'a>,
    used_configs: BTreeSet<ObjectName>,
}

impl<'a> Resolver<'a> {
    fn backend(&mut self, target: &Target, exposures: &[Exposure], report: &mut Report) -> BackendSpec {
        let live = self.live;
        let protocols = exposures.iter().map(|exposure| (exposure.context(), exposure.port.protocol));
        let show = |protocol: &Protocol| Some(protocol.as_str().to_owned());
        let protocol =
            agreed(&format!("the protocol of {target}"), protocols, show, report).unwrap_or_default();

        let candidates = self.candidates(target, exposures);
        let kind = (self.declaration.backends)
            .or_else(|| candidates.iter().find_map(|(_, service)| kind_of(service)))
            .unwrap_or_else(|| natural_kind(exposures));
        let fits = |service: &Value| {
            kind_of(service).is_none_or(|found| found == kind)
                && service["protocol"].as_str().unwrap_or("HTTP") == protocol.as_str()
        };
        let existing = candidates.iter().find(|(_, service)| fits(service)).copied();
        let replaced = candidates.first().filter(|(_, service)| !fits(service)).copied();
        let replaced = replaced.filter(|(link, _)| existing.is_none() || self.routed.contains(link));

        let (service, health_check) = match existing {
            Some((link, service)) => (link.clone(), self.namer.health_check_of(link, service)),
            None => self.namer.new_links(target, kind, protocol, exposures),
        };
        let config = settings::backend_config(
            target,
            exposures,
            &self.declaration.manifest,
            &mut self.used_configs,
            report,
        );
        let mut backend = BackendSpec {
            target: target.clone(),
            service,
            health_check,
            health_port: None,
            protocol,
            port_name: None,
            members: Vec::new(),
            settings: settings::declared(target, config, exposures, report),
            replaces: replaced.map(|(link, _)| link.clone()),
        };
        inheritance::reconcile_with_live(&mut backend, kind, live, report);

        // A service without routes missed any drain, so its own capacities do not count.
        let found = existing.map(|(_, service)| Member::all_of(service)).unwrap_or_default();
        let is_routed = self.routed.contains(&backend.service);
        for exposure in exposures {
            let joined = exposure.members(kind, backend.health_port, &found, is_routed, live);
            backend.members.extend(report.take(joined).unwrap_or_default());
        }
        if kind == BackendKind::InstanceGroups {
            backend.port_name = Some(members::port_name(&backend, live));
        }
        backend
    }

    /// Our backend services for this Service port, the routed one first.
    fn candidates(&self, target: &Target, exposures: &[Exposure]) -> Vec<(&'a Link, &'a Value)> {
        let is_alias = |port: &Port| {
            *port == target.port
                || exposures.iter().all(|exposure| exposure.service.port(port) == Some(exposure.port))
        };
        let mut candidates: Vec<_> = (self.found.iter())
            .filter(|(found, ..)| found.service == target.service && is_alias(&found.port))
            .map(|(_, link, service)| (*link, *service))
            .collect();
        candidates.sort_by_key(|(link, _)| !self.routed.contains(link));
        candidates
    }
}

/// `None` for a service with no backends.
pub fn kind_of(service: &Value) -> Option<BackendKind> {
    let first = Member::of(service.items("backends").first()?)?;
    Some(if first.is_neg() { BackendKind::Negs } else { BackendKind::InstanceGroups })
}

pub fn natural_kind(exposures: &[Exposure]) -> BackendKind {
    if exposures.iter().all(|exposure| exposure.service.suits_negs()) {
        BackendKind::Negs
    } else {
        BackendKind::InstanceGroups
    }
}
