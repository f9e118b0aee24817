//! A URL map's routes: what they mean, and how to write them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{EVERY_PATH, Json, Link, Routing, short_hash};

const DEFAULT_ROUTE: &str = "default route";

/// Where each host and path leads, whatever the order, the grouping and the matchers' names.
pub fn meaning(map: &Value) -> BTreeMap<String, Value> {
    let mut routes = BTreeMap::new();
    routes.extend(
        destination(map, ["defaultService", "defaultUrlRedirect", "defaultRouteAction"])
            .map(|to| (DEFAULT_ROUTE.to_owned(), to)),
    );
    for (host, matcher) in matchers_by_host(map) {
        let default = destination(matcher, ["defaultService", "defaultUrlRedirect", "defaultRouteAction"]);
        routes.extend(default.map(|to| (route_name(host, EVERY_PATH), to)));
        for rule in matcher.items("pathRules") {
            let to = destination(rule, ["service", "urlRedirect", "routeAction"]).unwrap_or_default();
            routes.extend(rule.texts("paths").map(|path| (route_name(host, path), to.clone())));
        }
        if !matcher.items("routeRules").is_empty() {
            routes.insert(format!("route rules of {host}"), matcher["routeRules"].clone());
        }
    }
    routes
}

fn route_name(host: &str, path: &str) -> String {
    format!("route {host}{path}")
}

fn destination(holder: &Value, fields: [&str; 3]) -> Option<Value> {
    fields.iter().find_map(|field| holder.get(field).filter(|value| !value.is_null())).cloned()
}

fn matchers_by_host(map: &Value) -> BTreeMap<&str, &Value> {
    let by_name: BTreeMap<&str, &Value> =
        map.items("pathMatchers").iter().map(|matcher| (matcher.text("name"), matcher)).collect();
    let rules = map
        .items("hostRules")
        .iter()
        .filter_map(|rule| Some((rule, *by_name.get(rule.text("pathMatcher"))?)));
    rules.flat_map(|(rule, matcher)| rule.texts("hosts").map(move |host| (host, matcher))).collect()
}

/// The services that `routing` gives a route which `map` does not.
pub fn gaining_requests(routing: &Routing, map: &Value) -> BTreeSet<Link> {
    let found = meaning(map);
    let is_new = |(name, to): &(String, &Link)| {
        found.get(name).and_then(Value::as_str).and_then(Link::parse).as_ref() != Some(to)
    };
    // A new host's `/*` only spells out the default that it had before.
    let keeps_default = !is_new(&(DEFAULT_ROUTE.to_owned(), &routing.default));
    let only_spelled_out =
        |(name, to): &(String, &Link)| keeps_default && **to == routing.default && !found.contains_key(name);
    named(routing)
        .filter(|route| is_new(route) && !only_spelled_out(route))
        .map(|(_, to)| to.clone())
        .collect()
}

/// For each route that both have, the old service and the new, if they differ.
pub fn moves(routing: &Routing, map: &Value) -> BTreeSet<(Link, Link)> {
    let found = meaning(map);
    let pairs =
        named(routing).filter_map(|(name, to)| Some((Link::parse(found.get(&name)?.as_str()?)?, to.clone())));
    pairs.filter(|(from, to)| from != to).collect()
}

fn named(routing: &Routing) -> impl Iterator<Item = (String, &Link)> {
    let by_path = routing
        .hosts
        .iter()
        .flat_map(|(host, paths)| paths.iter().map(move |(path, to)| (route_name(host, path), to)));
    by_path.chain([(DEFAULT_ROUTE.to_owned(), &routing.default)])
}

/// The map's routing fields. Rewrites and header actions that were added to `found` by hand stay with their routes.
pub fn fields(routing: &Routing, found: &Value) -> Value {
    let found_matchers = matchers_by_host(found);
    let mut names = BTreeSet::new();
    let (mut host_rules, mut matchers) = (Vec::new(), Vec::new());
    // Google does not say which of two matching hosts wins, so the most specific is also listed first.
    let mut hosts: Vec<_> = routing.hosts.iter().collect();
    hosts.sort_by_key(|(host, _)| host.starts_with('*').then_some(Reverse(host.len())));
    for (host, paths) in hosts {
        let before = found_matchers.get(host.as_str()).copied().unwrap_or(&Value::Null);
        let kept_name = before["name"].as_str().map(str::to_owned).filter(|name| names.insert(name.clone()));
        let name = kept_name.unwrap_or_else(|| format!("host{}", short_hash(host, 16)));
        host_rules.push(json!({"hosts": [host], "pathMatcher": name}));

        let mut matcher = before.clone();
        matcher
            .merge(&json!({"name": name, "defaultUrlRedirect": null, "routeRules": null, "pathRules": null}));
        matcher.set("defaultService", paths.get(EVERY_PATH).unwrap_or(&routing.default).url());
        drop_weights(&mut matcher, "defaultRouteAction");
        let rules = path_rules(paths, before);
        if !rules.is_empty() {
            matcher.set("pathRules", rules);
        }
        matchers.push(matcher);
    }
    json!({"defaultService": routing.default, "defaultUrlRedirect": null, "hostRules": host_rules, "pathMatchers": matchers})
}

/// Paths that go the same way share a rule, which keeps the map small.
fn path_rules(paths: &BTreeMap<String, Link>, matcher: &Value) -> Vec<Value> {
    let found: BTreeMap<&str, &Value> = matcher
        .items("pathRules")
        .iter()
        .flat_map(|rule| rule.texts("paths").map(move |path| (path, rule)))
        .collect();
    let mut grouped: BTreeMap<String, (Value, Vec<&String>)> = BTreeMap::new();
    for (path, service) in paths {
        let mut rule = found.get(path.as_str()).map_or(Value::Null, |rule| (*rule).clone());
        rule.merge(&json!({"paths": null, "urlRedirect": null, "service": service}));
        drop_weights(&mut rule, "routeAction");
        if path != EVERY_PATH || rule != json!({"service": service}) {
            grouped.entry(rule.to_string()).or_insert((rule, Vec::new())).1.push(path);
        }
    }
    let with_paths = |(mut rule, paths): (Value, Vec<&String>)| {
        rule.set("paths", json!(paths));
        rule
    };
    grouped.into_values().map(with_paths).collect()
}

/// A route has a service or weights, never both.
fn drop_weights(holder: &mut Value, action: &str) {
    if let Some(action) = holder.get_mut(action) {
        action.unset("weightedBackendServices");
    }
}
