//! Routes that would leave IAP or Cloud Armor behind.

use super::routes;
use crate::model::{BackendSpec, Json, Live, Problem, Report, Role, Spec, listed, target_of};

/// Another port of the same Service, in place of the old one, leads to the same Pods, and so is refused.
pub fn check(spec: &Spec, live: &Live, report: &mut Report) {
    let Some((front, (_, map))) = spec.front().zip(live.our(Role::URL_MAP)) else { return };
    for (from, to) in routes::moves(&front.routing, map) {
        let backend = spec.backends.iter().find(|backend| backend.service == to);
        let Some((old, backend)) = live.get(&from).zip(backend) else { continue };
        let lost: Vec<String> = [
            (old["iap"]["enabled"] == true && !speaks_of_iap(backend, live)).then(|| "IAP".to_owned()),
            old.link("securityPolicy")
                .filter(|_| !speaks_of_policy(backend, live))
                .map(|policy| format!("the Cloud Armor policy {policy}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        if lost.is_empty() {
            continue;
        }
        let problem = Problem::new(format!("requests would move from {from} to {}, which lacks {}", backend.target, listed(lost)))
            .hint("Declare it in a BackendConfig; or, if that is meant, declare `iap.enabled: false` or `securityPolicy.name: \"\"`.");
        let is_same_service = target_of(old).is_some_and(|target| target.service == backend.target.service);
        if is_same_service && !spec.backends.iter().any(|other| other.service == from) {
            report.error(problem);
        } else {
            report.warn(problem);
        }
    }
}

/// It has IAP, or is declared not to.
fn speaks_of_iap(backend: &BackendSpec, live: &Live) -> bool {
    backend.settings.iap.is_some()
        || live.get(&backend.service).is_some_and(|found| found["iap"]["enabled"] == true)
}

fn speaks_of_policy(backend: &BackendSpec, live: &Live) -> bool {
    backend.settings.security_policy.is_some()
        || live.get(&backend.service).is_some_and(|found| found.link("securityPolicy").is_some())
}
