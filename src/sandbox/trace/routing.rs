//! A URL map's choice for a host and path.

use serde_json::Value;

use super::{Answer, Request};
use crate::sandbox::json::Json;

pub enum Route<'a> {
    Service(&'a Value),
    Redirect(&'a Value),
}

pub fn route<'a>(map: &'a Value, host: &str, path: &str, specific_host_wins: bool) -> Route<'a> {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    let mut matching = map["hostRules"].items().iter().filter_map(|rule| {
        Some((rule["hosts"].texts().filter_map(|pattern| host_rank(pattern, host)).max()?, rule))
    });
    let rule = if specific_host_wins { matching.max_by_key(|(rank, _)| *rank) } else { matching.next() };
    let matchers = map["pathMatchers"].items();
    let matcher =
        rule.and_then(|(_, rule)| matchers.iter().find(|matcher| matcher["name"] == rule["pathMatcher"]));
    let matcher = matcher.unwrap_or(map);
    let (service, redirect) = match path_rule(matcher, path).or_else(|| route_rule(matcher, path)) {
        Some(rule) => (&rule["service"], &rule["urlRedirect"]),
        None => (&matcher["defaultService"], &matcher["defaultUrlRedirect"]),
    };
    if redirect.is_null() { Route::Service(service) } else { Route::Redirect(redirect) }
}

fn host_rank(pattern: &str, host: &str) -> Option<usize> {
    match pattern.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix).then_some(suffix.len()),
        None => (pattern == host).then_some(usize::MAX),
    }
}

fn path_rule<'a>(matcher: &'a Value, path: &str) -> Option<&'a Value> {
    let rank = |pattern: &str| match pattern.strip_suffix('*') {
        Some(prefix) => path.starts_with(prefix).then_some(prefix.len()),
        None => (pattern == path).then_some(usize::MAX),
    };
    let rules = matcher["pathRules"].items().iter();
    let ranked = rules.filter_map(|rule| Some((rule["paths"].texts().filter_map(rank).max()?, rule)));
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, rule)| rule)
}

fn route_rule<'a>(matcher: &'a Value, path: &str) -> Option<&'a Value> {
    let matches = |test: &Value| {
        let by_path = test["fullPathMatch"] == path
            || test["prefixMatch"].as_str().is_some_and(|prefix| path.starts_with(prefix));
        // A traced request has no headers or parameters to match.
        by_path && test["headerMatches"].is_null() && test["queryParameterMatches"].is_null()
    };
    let rules =
        matcher["routeRules"].items().iter().filter(|rule| rule["matchRules"].items().iter().any(matches));
    rules.min_by_key(|rule| rule["priority"].as_u64())
}

pub fn redirect(redirect: &Value, request: &Request) -> Answer {
    let status = match redirect["redirectResponseCode"].text() {
        "FOUND" => 302,
        "SEE_OTHER" => 303,
        "TEMPORARY_REDIRECT" => 307,
        "PERMANENT_REDIRECT" => 308,
        _ => 301,
    };
    let scheme = if request.https || redirect["httpsRedirect"] == true { "https" } else { "http" };
    let host = redirect["hostRedirect"].as_str().unwrap_or(&request.host);
    let path = redirect["pathRedirect"].as_str().unwrap_or(&request.path);
    Answer::Redirect { status, location: format!("{scheme}://{host}{path}") }
}
