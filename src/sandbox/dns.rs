//! The users' own DNS records, and the Google-managed certificates that they let Google issue.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Sandbox;
use super::compute::path_of;
use super::json::Json;
use super::world::World;

#[derive(Default)]
pub struct Dns {
    /// Each host's IP address.
    pub records: BTreeMap<String, String>,
    /// The certificates that Google is about to issue.
    issuing: BTreeSet<String>,
}

impl World {
    /// A certificate is issued once each of its domains leads to a rule on port 443 whose proxy has it.
    pub fn issue_certificates(&mut self) {
        let Some(delay) = self.settings.certificate_delay.filter(|_| !self.dns.records.is_empty()) else {
            return;
        };
        let certificates = self.store.global(&self.settings.project, "sslCertificates");
        let ready = certificates.into_iter().filter(|(_, certificate)| self.can_issue(certificate));
        for path in ready.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
            if self.dns.issuing.insert(path.clone()) {
                self.after(delay, move |world| world.issue(&path));
            }
        }
    }

    /// Real DNS is not in a snapshot. Each host is taken to lead to the first address that has a rule for it, and a
    /// certificate that Google has not issued so far stays as it is.
    pub(super) fn assume_dns(&mut self) {
        for request in
            self.samples().into_iter().map(|sample| sample.request).filter(|request| !request.insecure)
        {
            if let Some(ip) = request.address.filter(|ip| !ip.contains(':')) {
                self.dns.records.entry(request.host).or_insert(ip);
            }
        }
        let certificates = self.store.global(&self.settings.project, "sslCertificates");
        self.dns.issuing.extend(certificates.into_iter().map(|(path, _)| path.to_owned()));
    }

    fn can_issue(&self, certificate: &Value) -> bool {
        let serves_it = |rule: &Value| {
            let proxy = self.store.get(path_of(rule["target"].text()));
            rule["portRange"] == "443-443"
                && proxy
                    .is_some_and(|proxy| proxy["sslCertificates"].items().contains(&certificate["selfLink"]))
        };
        let is_visible = |domain: &str| {
            let rules = self.store.global(&self.settings.project, "forwardingRules");
            let ip = self.dns.records.get(domain.trim_end_matches('.'));
            ip.is_some_and(|ip| rules.iter().any(|(_, rule)| rule["IPAddress"] == *ip && serves_it(rule)))
        };
        let managed = &certificate["managed"];
        managed["status"] == "PROVISIONING" && managed["domains"].texts().all(is_visible)
    }

    fn issue(&mut self, path: &str) {
        self.dns.issuing.remove(path);
        let Some(mut certificate) = self.store.get(path).filter(|it| self.can_issue(it)).cloned() else {
            return;
        };
        certificate.merge(&json!({"managed": {"status": "ACTIVE", "domainStatus": null}}));
        self.seed(path, certificate);
        self.changed(&format!("the issue of {path}"));
    }
}

impl Sandbox {
    /// Points a host at an IP address. Requests for that host go there, and no others unless they name the address.
    pub fn point_dns(&self, host: &str, ip: &str) {
        self.shared.with(|world| {
            world.dns.records.insert(host.to_lowercase(), ip.into());
            world.changed(&format!("the DNS record of {host}"));
        });
    }
}
