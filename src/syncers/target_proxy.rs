//! The HTTP and HTTPS proxies.

use serde_json::json;

use super::ssl_cert::Attached;
use super::switching_phase;
use crate::model::{
    Change, Compare, Field, Front, Gate, Goal, Json, Kind, Link, Live, Phase, Problem, Report, Role, Step,
    Task, Wanted,
};

const URL_MAP: Field = Field("urlMap", Compare::Value, Change::Call("setUrlMap"));

pub static HTTP_KIND: Kind = Kind::new(Role::HTTP_PROXY.collection, "HTTP proxy", &[URL_MAP]);
pub static HTTPS_KIND: Kind = Kind::new(
    Role::HTTPS_PROXY.collection,
    "HTTPS proxy",
    &[
        URL_MAP,
        Field("sslCertificates", Compare::Value, Change::Call("setSslCertificates")),
        Field("sslPolicy", Compare::Value, Change::Call("setSslPolicy")),
    ],
);

pub fn want(front: &Front, certificates: &Attached, live: &Live, wanted: &mut Wanted, report: &mut Report) {
    if front.allow_http {
        http(front, certificates, live, wanted, report);
    }
    if !certificates.links.is_empty() {
        https(front, certificates, live, wanted, report);
    }
}

fn http(front: &Front, certificates: &Attached, live: &Live, wanted: &mut Wanted, report: &mut Report) {
    let link = live.link_for(Role::HTTP_PROXY);
    let found_map = live.get(&link).and_then(|proxy| proxy.link("urlMap"));
    let phase = switching_phase(found_map.is_some(), live);
    let redirects = front.config.https_redirect.is_some();
    let mut map = live.link_for(if redirects { Role::REDIRECT_MAP } else { Role::URL_MAP });
    match found_map {
        // Most likely a redirect made by hand, and undoing it would serve the site in the clear.
        Some(found) if !redirects && !live.owns(&found) => {
            let problem = Problem::new(format!(
                "the HTTP proxy {link} uses the URL map {found}, which is not ours; it is left so"
            ));
            report.warn(problem.hint("A FrontendConfig with redirectToHttps lets mci manage a redirect."));
            map = found;
        }
        Some(found) if redirects && phase == Phase::Shift && Role::URL_MAP.is_played_by(&found) => {
            if !certificates.is_usable {
                let problem =
                    Problem::new("HTTP would be redirected to HTTPS before the certificate is active");
                wanted.outages.push(
                    problem.hint("Add the redirect once `mci get-status` shows the certificate as ACTIVE."),
                );
            }
            wanted.chains.push(vec![settled_before(&link).after(&live.link_for(Role::HTTPS_PROXY))]);
        }
        _ => {}
    }
    let defaults = json!({"description": live.balancer.description(Role::HTTP_PROXY)});
    wanted.goals.push(Goal::new(&HTTP_KIND, link, defaults).stage(phase, json!({"urlMap": map})));
}

fn https(front: &Front, certificates: &Attached, live: &Live, wanted: &mut Wanted, report: &mut Report) {
    let link = live.link_for(Role::HTTPS_PROXY);
    let found = live.get(&link);
    let phase = switching_phase(found.is_some(), live);
    if found.is_some_and(|proxy| !proxy.text("certificateMap").is_empty()) {
        report.warn(Problem::new(format!(
            "the HTTPS proxy {link} has a certificate map, so Google ignores the Ingress's certificates"
        )));
    }
    if certificates.is_handover && phase == Phase::Shift {
        wanted.chains.push(vec![settled_before(&link)]);
    }
    let mut fields = json!({"urlMap": live.link_for(Role::URL_MAP), "sslCertificates": certificates.links});
    match front.config.ssl_policy.as_deref() {
        Some("") => fields.set("sslPolicy", ""),
        Some(name) => fields.set("sslPolicy", Link::global(&link.project, "sslPolicies", name).url()),
        None => {}
    }
    let defaults = json!({"description": live.balancer.description(Role::HTTPS_PROXY)});
    wanted.goals.push(Goal::new(&HTTPS_KIND, link, defaults).stage(phase, fields));
}

fn settled_before(proxy: &Link) -> Task {
    Task::from(Step::gate(Phase::Shift, Gate::Settled)).before(proxy)
}
