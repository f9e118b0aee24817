//! From Ingress rules to a URL map's hosts and paths.

use std::collections::BTreeMap;

use crate::model::{EVERY_PATH, Ingress, Link, PathType, Problem, Report, Route, Routing, Target};

/// Every host gets `/*`, since a URL map never falls through to another host's paths.
pub fn of(ingress: &Ingress, report: &mut Report) -> Routing<Target> {
    let default = ingress.fallback();
    let mut hosts: BTreeMap<&str, BTreeMap<String, &Route>> = BTreeMap::new();
    for route in &ingress.routes {
        let host = route.host.as_deref().unwrap_or("*");
        let paths = hosts.entry(host).or_default();
        for path in spellings(route) {
            let earlier = paths.get(&path).copied();
            // Only a Prefix's bare path can meet an exact one, and Kubernetes lets the exact one win.
            let is_exact = |route: &Route| route.path_type != PathType::Prefix && !path.ends_with('*');
            match earlier {
                Some(earlier) if is_exact(earlier) && !is_exact(route) => continue,
                Some(earlier) if is_exact(earlier) == is_exact(route) && earlier.target != route.target => {
                    report.warn(Problem::new(format!(
                        "{host}{} leads to both {} and {}; the later one wins",
                        route.path, earlier.target, route.target
                    )));
                }
                _ => {}
            }
            paths.insert(path, route);
        }
    }
    let hosts = hosts.into_iter().map(|(host, paths)| {
        let mut paths: BTreeMap<String, Target> = paths.into_iter().map(|(path, route)| (path, route.target.clone())).collect();
        paths.entry(EVERY_PATH.into()).or_insert_with(|| default.clone());
        (host.to_owned(), paths)
    });
    Routing { hosts: hosts.collect(), default }
}

fn spellings(route: &Route) -> Vec<String> {
    match (route.path_type, route.path.trim_end_matches('/')) {
        (PathType::Prefix, "") => vec![EVERY_PATH.into()],
        (PathType::Prefix, stem) => vec![stem.into(), format!("{stem}/*")],
        _ => vec![route.path.clone()],
    }
}

pub fn to_services(routing: Routing<Target>, services: &BTreeMap<Target, Link>) -> Option<Routing> {
    let hosts = routing.hosts.into_iter().map(|(host, paths)| {
        let paths = paths.into_iter().map(|(path, target)| Some((path, services.get(&target)?.clone())));
        Some((host, paths.collect::<Option<_>>()?))
    });
    Some(Routing { default: services.get(&routing.default)?.clone(), hosts: hosts.collect::<Option<_>>()? })
}
