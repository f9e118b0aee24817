//! A backend's settings: from its BackendConfig and its Pods' probes.

use std::collections::BTreeSet;

use super::agreement::{agreed, from_file_or_clusters, secret_values};
use super::members::Exposure;
use crate::model::{
    BackendConfig, BackendSettings, Iap, IapSpec, Manifest, OAuthClient, ObjectName, Port, Probe, Problem,
    Report, Secret, Target, listed,
};

/// The BackendConfig that the Service port names, in the clusters or else in the file.
pub fn backend_config<'a>(
    target: &Target,
    exposures: &'a [Exposure],
    manifest: &'a Manifest,
    used: &mut BTreeSet<ObjectName>,
    report: &mut Report,
) -> Option<&'a BackendConfig> {
    let in_file = manifest.services.get(&target.service);
    let mut names = Vec::new();
    for exposure in exposures {
        let (port_name, number) = (&exposure.port.name, exposure.port.number);
        check_keys(exposure, report);
        let declared = in_file.and_then(|service| service.settings.backend_config(port_name, number));
        let live = exposure.service.settings.backend_config(port_name, number);
        if let Some((declared, live)) = declared.zip(live).filter(|(declared, live)| declared != live) {
            let message = format!("{target} uses the BackendConfig {live}, but {declared} in the file");
            report.error(
                exposure
                    .site
                    .problem(message)
                    .hint("Apply the file's Service to the cluster, or correct the file."),
            );
        }
        names.push((exposure.context(), live.or(declared)));
    }
    let show = |name: &Option<&String>| Some(name.map_or("none", String::as_str).to_owned());
    let name = agreed(&format!("the BackendConfig of {target}"), names, show, report)??;
    let name = ObjectName::new(&target.service.namespace, name);
    let copies = exposures
        .iter()
        .map(|exposure| (exposure.context(), exposure.site.facts.configs.backends.get(&name)));
    let config = from_file_or_clusters(
        &format!("BackendConfig {name}"),
        manifest.configs.backends.get(&name),
        copies,
        report,
    );
    used.insert(name);
    config
}

/// A misspelt port in the annotation would quietly leave a backend without its IAP.
fn check_keys(exposure: &Exposure, report: &mut Report) {
    let (name, service) = (exposure.name, exposure.service);
    let keys = service.settings.backend_configs.keys().chain(service.settings.protocols.keys());
    for key in keys.filter(|key| service.port(&Port::parse(key)).is_none()) {
        let problem = exposure.site.problem(format!(
            "an annotation of the Service {name} has settings for the port {key:?}, which it lacks"
        ));
        report.warn(
            problem.hint("They have no effect. Check its backend-config and app-protocols annotations."),
        );
    }
}

pub fn warn_of_unused(manifest: &Manifest, used: &BTreeSet<ObjectName>, report: &mut Report) {
    for (name, config) in manifest.configs.backends.iter().filter(|(name, _)| !used.contains(name)) {
        let protects = matches!(config.iap, Some(Iap::On(_)))
            || config.security_policy.as_ref().is_some_and(|name| !name.is_empty());
        let consequence = if protects { ", so its IAP or security policy protects nothing" } else { "" };
        report.warn(
            Problem::new(format!("the BackendConfig {name} is unused: no Service port of this Ingress refers to it{consequence}"))
                .hint("A Service names one in its cloud.google.com/backend-config annotation."),
        );
    }
}

pub fn declared(
    target: &Target,
    config: Option<&BackendConfig>,
    exposures: &[Exposure],
    report: &mut Report,
) -> BackendSettings {
    let config = config.cloned().unwrap_or_default();
    let mut settings = BackendSettings {
        iap: config.iap.and_then(|iap| iap_of(iap, target, exposures, report)),
        fields: config.fields,
        health: config.health,
        health_host: None,
        security_policy: config.security_policy,
    };
    if settings.health.path.is_none()
        && let Some(probe) = shared_probe(target, exposures, report)
    {
        settings.health.path = Some(probe.path.clone());
        settings.health_host = probe.host.clone();
    }
    settings
}

fn shared_probe<'a>(target: &Target, exposures: &'a [Exposure], report: &mut Report) -> Option<&'a Probe> {
    let probes =
        exposures.iter().filter_map(|exposure| Some((exposure.context(), exposure.port.probe.as_ref()?)));
    let show = |probe: &&Probe| Some(format!("{}{}", probe.host.as_deref().unwrap_or_default(), probe.path));
    let probe = agreed(&format!("the readiness probe path of {target}"), probes, show, report)?;
    let without: Vec<&str> =
        exposures.iter().filter(|exposure| exposure.port.probe.is_none()).map(Exposure::context).collect();
    if !without.is_empty() {
        let message = format!(
            "no Pod of {target} has a readiness probe in {}; the health check asks for {} there too",
            listed(without),
            probe.path
        );
        report.warn(Problem::new(message));
    }
    Some(probe)
}

fn iap_of(iap: Iap, target: &Target, exposures: &[Exposure], report: &mut Report) -> Option<IapSpec> {
    let name = match iap {
        Iap::Off => return Some(IapSpec::Off),
        Iap::On(OAuthClient::Google) => return Some(IapSpec::GoogleClient),
        Iap::On(OAuthClient::Inline { id, secret }) => return Some(IapSpec::OwnClient { id, secret }),
        Iap::On(OAuthClient::InSecret(name)) => ObjectName::new(&target.service.namespace, &name),
    };
    let facts = exposures.iter().map(|exposure| exposure.site.facts);
    let [id, secret] = secret_values(&name, ["client_id", "client_secret"], facts, report)?;
    // `echo` and editors add a newline, which Google would take for part of the credential.
    Some(IapSpec::OwnClient { id: id.expose().trim().into(), secret: Secret::new(secret.expose().trim()) })
}
