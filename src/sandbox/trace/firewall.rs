//! Whether Google's proxies and probes can reach a port of a VM.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::View;
use crate::sandbox::compute::project_of;
use crate::sandbox::json::Json;

pub const PROBES: &[&str] = &["35.191.0.0/16"];
pub const PROXIES: &[&str] = &["130.211.0.0/22", "35.191.0.0/16"];

impl View<'_> {
    pub(super) fn admits(&self, vm: &Value, port: u64, sources: &[&str]) -> Result<(), String> {
        let network = &vm["networkInterfaces"][0]["network"];
        let mut rules = self.global(project_of(network.text()), "firewalls");
        rules.retain(|rule| rule["network"] == *network && applies(rule, vm, port));
        sources.iter().try_for_each(|source| {
            let covering =
                rules.iter().filter(|rule| rule["sourceRanges"].texts().any(|range| contains(range, source)));
            // At equal priority, a denial wins.
            match covering.min_by_key(|rule| (rule["priority"].as_u64(), rule["denied"].is_null())) {
                Some(rule) if rule["denied"].is_null() => Ok(()),
                _ => Err(format!(
                    "the firewall does not let {source} reach port {port} of {}",
                    vm["name"].text()
                )),
            }
        })
    }
}

fn applies(rule: &Value, vm: &Value, port: u64) -> bool {
    let tags = rule["targetTags"].items();
    let targeted = tags.is_empty() || tags.iter().any(|tag| vm["tags"]["items"].items().contains(tag));
    let includes_port = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        low.parse().is_ok_and(|low: u64| low <= port) && high.parse().is_ok_and(|high: u64| port <= high)
    };
    let mut entries = rule["allowed"].items().iter().chain(rule["denied"].items());
    let in_force =
        rule["direction"] == "INGRESS" && rule["disabled"] != true && rule["targetServiceAccounts"].is_null();
    in_force
        && targeted
        && entries.any(|entry| {
            ["tcp", "6", "all"].contains(&entry["IPProtocol"].text().to_lowercase().as_str())
                && (entry["ports"].is_null() || entry["ports"].texts().any(includes_port))
        })
}

fn contains(outer: &str, inner: &str) -> bool {
    let parse = |range: &str| {
        let (address, bits) = range.split_once('/').unwrap_or((range, "32"));
        Some((address.parse::<Ipv4Addr>().ok()?.to_bits(), bits.parse::<u32>().ok()?))
    };
    parse(outer).zip(parse(inner)).is_some_and(|((outer, outer_bits), (inner, inner_bits))| {
        outer_bits <= inner_bits && (outer ^ inner).leading_zeros() >= outer_bits
    })
}
