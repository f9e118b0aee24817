//! The Secrets and GKE settings objects that a balancer uses. Those that do not exist are left out.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, Failure};
use super::resource::Kind;
use crate::manifest;
use crate::model::{
    BackendConfig, FrontendConfig, Iap, ManagedCertificate, Manifest, OAuthClient, ObjectName, Problem,
    Report, Secret, Service,
};

pub type Secrets = BTreeMap<ObjectName, BTreeMap<String, Secret>>;

/// A custom resource: the versions to try in turn, and how to validate it.
struct Custom<T> {
    plural: &'static str,
    api_versions: &'static [&'static str],
    validate: fn(&Value, &mut Report) -> Option<T>,
}

const BACKEND_CONFIG: Custom<BackendConfig> = Custom {
    plural: "backendconfigs",
    api_versions: &["cloud.google.com/v1", "cloud.google.com/v1beta1"],
    validate: manifest::backend_config_from_cluster,
};
const FRONTEND_CONFIG: Custom<FrontendConfig> = Custom {
    plural: "frontendconfigs",
    api_versions: &["networking.gke.io/v1beta1", "networking.gke.io/v1"],
    validate: manifest::frontend_config_from_cluster,
};
const MANAGED_CERTIFICATE: Custom<ManagedCertificate> = Custom {
    plural: "managedcertificates",
    api_versions: &["networking.gke.io/v1", "networking.gke.io/v1beta2", "networking.gke.io/v1beta1"],
    validate: manifest::managed_certificate_from_cluster,
};

impl<T> Custom<T> {
    /// Those of `names` that the file lacks.
    async fn read(
        &self,
        api: &Api,
        mut names: BTreeSet<ObjectName>,
        in_file: &BTreeMap<ObjectName, T>,
        report: &mut Report,
    ) -> BTreeMap<ObjectName, T> {
        names.retain(|name| !in_file.contains_key(name));
        let objects = join_all(names.iter().map(|name| self.get(api, name))).await;
        let mut validate = |object| (self.validate)(&report.take(object)??, report);
        names.into_iter().zip(objects).filter_map(|(name, object)| Some((name, validate(object)?))).collect()
    }

    async fn get(&self, api: &Api, name: &ObjectName) -> Result<Option<Value>, Failure> {
        for api_version in self.api_versions {
            if let Some(object) = api.get(Kind::new(api_version, self.plural).named(name)).await? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }
}

fn beside_ingress<'a>(
    manifest: &Manifest,
    names: impl IntoIterator<Item = &'a String>,
) -> BTreeSet<ObjectName> {
    names.into_iter().map(|name| ObjectName::new(&manifest.ingress.name.namespace, name)).collect()
}

pub async fn frontend_configs(
    api: &Api,
    manifest: &Manifest,
    report: &mut Report,
) -> BTreeMap<ObjectName, FrontendConfig> {
    let names = beside_ingress(manifest, &manifest.ingress.frontend_config);
    FRONTEND_CONFIG.read(api, names, &manifest.configs.frontends, report).await
}

pub async fn managed_certificates(
    api: &Api,
    manifest: &Manifest,
    report: &mut Report,
) -> BTreeMap<ObjectName, ManagedCertificate> {
    let names = beside_ingress(manifest, &manifest.ingress.managed_certificates);
    MANAGED_CERTIFICATE.read(api, names, &manifest.configs.certificates, report).await
}

pub async fn tls_secrets(api: &Api, manifest: &Manifest, report: &mut Report) -> Secrets {
    let names = beside_ingress(manifest, manifest.ingress.tls.iter().map(|tls| &tls.secret));
    secrets(api, names, report).await
}

/// The BackendConfigs of the ports in use, and the IAP Secrets of those and of the file's.
pub async fn backend_configs(
    api: &Api,
    manifest: &Manifest,
    services: &BTreeMap<ObjectName, Service>,
    report: &mut Report,
) -> (BTreeMap<ObjectName, BackendConfig>, Secrets) {
    let mut used = BTreeSet::new();
    for target in manifest.ingress.targets() {
        let Some(service) = services.get(&target.service) else { continue };
        let Some(port) = service.port(&target.port) else { continue };
        // The file's Service counts where the cluster's names none.
        let declared = manifest.services.get(&target.service).map(|service| &service.settings);
        let mut settings = [&service.settings].into_iter().chain(declared);
        let name = settings.find_map(|settings| settings.backend_config(&port.name, port.number));
        used.extend(name.map(|name| ObjectName::new(&target.service.namespace, name)));
    }
    let in_file = &manifest.configs.backends;
    let found = BACKEND_CONFIG.read(api, used.clone(), in_file, report).await;
    let iap_secret = |name: &ObjectName| match &in_file.get(name).or(found.get(name))?.iap {
        Some(Iap::On(OAuthClient::InSecret(secret))) => Some(ObjectName::new(&name.namespace, secret)),
        _ => None,
    };
    let names = used.iter().filter_map(iap_secret).collect();
    (found, secrets(api, names, report).await)
}

#[derive(Deserialize)]
struct SecretObject {
    data: Option<BTreeMap<String, Option<String>>>,
}

async fn secrets(api: &Api, names: BTreeSet<ObjectName>, report: &mut Report) -> Secrets {
    let secrets = join_all(names.iter().map(|name| secret(api, name))).await;
    names.into_iter().zip(secrets).filter_map(|(name, secret)| Some((name, report.take(secret)??))).collect()
}

async fn secret(api: &Api, name: &ObjectName) -> Result<Option<BTreeMap<String, Secret>>, Problem> {
    let Some(SecretObject { data }) = api.get(Kind::SECRET.named(name)).await? else { return Ok(None) };
    let mut values = BTreeMap::new();
    for (key, encoded) in data.into_iter().flatten() {
        let bytes = STANDARD
            .decode(encoded.unwrap_or_default())
            .map_err(|_| Problem::new(format!("the Secret {name} has a value that is not base64")))?;
        values.extend(String::from_utf8(bytes).ok().map(|text| (key, Secret::new(text))));
    }
    Ok(Some(values))
}
