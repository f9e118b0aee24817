//! Makes up the requests that a rehearsal follows, from the balancers' rules and certificates.

use serde_json::Value;

use super::{Request, conditions};
use crate::sandbox::compute::{collection_of, path_of};
use crate::sandbox::json::Json;
use crate::sandbox::world::World;

/// Stands for the hosts that a URL map has no rule for.
pub const OTHER_HOST: &str = "other.invalid";
/// Takes the place of a wildcard.
const ANY: &str = "any";

pub struct Sample {
    pub request: Request,
    /// False if the request does not meet the conditions of the rule that it stands for.
    pub fits_its_rule: bool,
}

impl Sample {
    fn of_path(host: &str, path: &str) -> Self {
        Self { request: Request::http(host, &path.replace('*', ANY)), fits_its_rule: true }
    }
}

impl World {
    /// For each port of each address, a request for each rule of each host.
    pub(in crate::sandbox) fn samples(&self) -> Vec<Sample> {
        let linked = |link: &Value| self.store.get(path_of(link.text()));
        let (mut samples, mut of_certificates) = (Vec::new(), Vec::new());
        for (_, rule) in self.store.global(&self.settings.project, "forwardingRules") {
            let Some(proxy) = linked(&rule["target"]) else { continue };
            let Some(map) = linked(&proxy["urlMap"]) else { continue };
            let mut of_rule = samples_of_map(map);
            for Sample { request, .. } in &mut of_rule {
                request.https = collection_of(rule["target"].text()) == "targetHttpsProxies";
                request.port = rule["portRange"].text().split('-').next().and_then(|port| port.parse().ok());
                request.address = Some(rule["IPAddress"].text().into());
                request.insecure = request.host == OTHER_HOST;
            }
            for certificate in proxy["sslCertificates"].items().iter().filter_map(linked) {
                let names = certificate["subjectAlternativeNames"].texts();
                of_certificates.extend(names.filter_map(|name| self.sample_for_name(name, &of_rule)));
            }
            samples.extend(of_rule);
        }
        samples.extend(of_certificates);
        samples
    }

    /// Where the rules take any host, only the certificates tell which hosts the clients use.
    fn sample_for_name(&self, name: &str, samples: &[Sample]) -> Option<Sample> {
        let host = name.trim_end_matches('.').replace('*', ANY);
        let request = samples
            .iter()
            .filter(|sample| sample.request.host == OTHER_HOST && sample.fits_its_rule)
            .map(|sample| Request { host: host.clone(), insecure: false, ..sample.request.clone() })
            .find(|request| self.trace_all(request).is_ok_and(|spread| !spread.is_unmatched()))?;
        Some(Sample { request, fits_its_rule: true })
    }
}

/// Hosts under `.invalid` are placeholders that no user can reach.
fn samples_of_map(map: &Value) -> Vec<Sample> {
    let mut samples = samples_of_matcher(OTHER_HOST, &Value::Null);
    for rule in map["hostRules"].items() {
        let matcher =
            map["pathMatchers"].items().iter().find(|matcher| matcher["name"] == rule["pathMatcher"]);
        for host in rule["hosts"].texts().filter(|host| !host.ends_with(".invalid") && !host.contains(':')) {
            let host = if host == "*" { OTHER_HOST.into() } else { host.replace('*', ANY) };
            samples.extend(samples_of_matcher(&host, matcher.unwrap_or(&Value::Null)));
        }
    }
    samples
}

/// A prefix is tried with a longer path, which it would lose by becoming an exact match.
fn samples_of_matcher(host: &str, matcher: &Value) -> Vec<Sample> {
    let paths = matcher["pathRules"].items().iter().flat_map(|rule| rule["paths"].texts());
    let matches = matcher["routeRules"].items().iter().flat_map(|rule| rule["matchRules"].items());
    let of_paths = ["/", "/*"].into_iter().chain(paths).map(|path| Sample::of_path(host, path));
    of_paths.chain(matches.map(|conditions| sample_of_match(host, conditions))).collect()
}

/// `wanted` is one entry of `matchRules`.
fn sample_of_match(host: &str, wanted: &Value) -> Sample {
    let mut request = Request::http(host, &path_for(wanted));
    for (index, test) in wanted["queryParameterMatches"].items().iter().enumerate() {
        let separator = if index == 0 { '?' } else { '&' };
        request.path += &format!("{separator}{}={}", test["name"].text(), value_for(test));
    }
    let needs_header = |test: &&Value| (test["presentMatch"] == false) == (test["invertMatch"] == true);
    for test in wanted["headerMatches"].items().iter().filter(needs_header) {
        request = request.header(test["headerName"].text(), value_for(test));
    }
    Sample { fits_its_rule: conditions::are_met(wanted, &request), request }
}

fn path_for(wanted: &Value) -> String {
    if let Some(prefix) = wanted["prefixMatch"].as_str() {
        format!("/{}{ANY}", prefix.strip_prefix('/').unwrap_or(prefix))
    } else if let Some(template) = wanted["pathTemplateMatch"].as_str() {
        // `{name=PATTERN}` stands for its pattern, and `{name}` for one segment.
        let filled = template.split_inclusive('}').map(|part| match part.split_once('{') {
            Some((literal, variable)) => {
                let pattern =
                    variable.trim_end_matches('}').split_once('=').map_or("*", |(_, pattern)| pattern);
                format!("{literal}{pattern}")
            }
            None => part.to_owned(),
        });
        filled.collect::<String>().replace("**", "*").replace('*', ANY)
    } else {
        wanted["fullPathMatch"].as_str().or(wanted["regexMatch"].as_str()).unwrap_or("/").into()
    }
}

fn value_for(test: &Value) -> &str {
    ["exactMatch", "prefixMatch", "suffixMatch"].iter().find_map(|field| test[field].as_str()).unwrap_or(ANY)
}
