//! The certificates that the Ingress asks for, and whether Google would take them.

use jiff::Timestamp;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::extensions::GeneralName;
use x509_parser::oid_registry::OID_EC_P256;
use x509_parser::public_key::PublicKey;

use super::agreement::{from_file_or_clusters, secret_values};
use crate::model::{Certificate, Link, Live, Manifest, ObjectName, Problem, Report, Role};

const LONGEST_CHAIN: usize = 5;

/// Pre-shared ones first, as GKE orders them.
pub fn declared(manifest: &Manifest, live: &Live, report: &mut Report) -> Vec<Certificate> {
    let ingress = &manifest.ingress;
    let named = |name: &str| ObjectName::new(&ingress.name.namespace, name);
    let mut certificates = Vec::new();
    for name in &ingress.pre_shared_certificates {
        let link = Link::global(&live.balancer.project, Role::CERTIFICATE.collection, name);
        if live.missing.contains(&link) {
            let problem = Problem::new(format!(
                "the pre-shared certificate {name} does not exist in project {}",
                link.project
            ));
            report
                .error(problem.hint("`gcloud compute ssl-certificates list --global` shows those that do."));
        }
        certificates.push(Certificate::PreShared(link));
    }
    for name in ingress.managed_certificates.iter().map(|name| named(name)) {
        let copies = live
            .clusters
            .iter()
            .map(|cluster| (cluster.name.as_str(), cluster.configs.certificates.get(&name)));
        let found = from_file_or_clusters(
            &format!("ManagedCertificate {name}"),
            manifest.configs.certificates.get(&name),
            copies,
            report,
        );
        certificates.extend(found.map(|found| Certificate::Managed { domains: found.domains.clone() }));
    }
    for name in ingress.tls.iter().map(|tls| named(&tls.secret)) {
        if let Some([chain, key]) = secret_values(&name, ["tls.crt", "tls.key"], &live.clusters, report) {
            let flaw = flaw(chain.expose(), key.expose()).map(|flaw| {
                Problem::new(format!("the Secret {name}: {flaw}")).hint("Google takes a PEM chain of up to 5 certificates with its unencrypted RSA-2048 or ECDSA P-256 key.")
            });
            let (names, expiry) = cover(chain.expose()).unzip();
            certificates.push(Certificate::Uploaded {
                chain: chain.expose().into(),
                key,
                flaw,
                names: names.unwrap_or_default(),
                expiry,
            });
        }
    }
    certificates
}

/// The first certificate's names and expiry.
fn cover(chain: &str) -> Option<(Vec<String>, Timestamp)> {
    let leaf = CertificateDer::from_pem_slice(chain.as_bytes()).ok()?;
    let (_, leaf) = x509_parser::parse_x509_certificate(&leaf).ok()?;
    let names =
        leaf.subject_alternative_name().ok()?.into_iter().flat_map(|found| &found.value.general_names);
    let names =
        names.filter_map(
            |name| if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None },
        );
    Some((
        names.collect(),
        Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
    ))
}

/// Why Google would refuse the pair. It never quotes either.
fn flaw(chain: &str, key: &str) -> Option<String> {
    if chain.contains("PRIVATE KEY") {
        return Some(
            "tls.crt holds a private key, which anyone who can read the certificate would see".into(),
        );
    }
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    let Some((_, leaf)) = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok())
    else {
        return Some("tls.crt is not a PEM certificate".into());
    };
    if chain.len() > LONGEST_CHAIN {
        return Some(format!("tls.crt is a chain of {} certificates", chain.len()));
    }
    let public = leaf.public_key();
    let curve = public.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
    match public.parsed() {
        Ok(PublicKey::RSA(rsa)) if rsa.key_size() == 2048 => {}
        Ok(PublicKey::RSA(rsa)) => return Some(format!("its key is RSA-{}", rsa.key_size())),
        Ok(PublicKey::EC(_)) if curve == Some(OID_EC_P256) => {}
        Ok(PublicKey::EC(_)) => return Some("its key is ECDSA, but not on the curve P-256".into()),
        _ => return Some("its key is neither RSA nor ECDSA".into()),
    }
    let provider = default_provider();
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok());
    match key {
        None => Some("tls.key is not a usable PEM private key".into()),
        Some(key) => {
            let is_its_key = key.public_key().is_none_or(|derived| derived.as_ref() == public.raw);
            (!is_its_key).then(|| "tls.key is not the key of the first certificate in tls.crt".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519,
        PKCS_RSA_SHA256, RsaKeySize,
    };

    use super::*;

    fn pair(key: Result<KeyPair, rcgen::Error>) -> (String, String) {
        let key = key.unwrap();
        let certificate =
            CertificateParams::new(["app.example.com".to_owned()]).unwrap().self_signed(&key).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    #[test]
    fn only_what_google_takes_has_no_flaw() {
        let (chain, key) = pair(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256));
        let rsa = pair(KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048));
        assert_eq!(flaw(&chain, &key), None);
        assert_eq!(flaw(&rsa.0.replace('\n', "\r\n"), &rsa.1), None);
        for ((chain, key), cause) in [
            (pair(KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_3072)), "RSA-3072"),
            (pair(KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384)), "P-256"),
            (pair(KeyPair::generate_for(&PKCS_ED25519)), "neither"),
            ((chain.clone(), rsa.1), "not the key"),
            ((chain.repeat(6), key.clone()), "chain of 6"),
            ((format!("{chain}{key}"), key.clone()), "holds a private key"),
            (("hunter2".into(), key), "not a PEM certificate"),
            ((chain, "hunter2".into()), "not a usable PEM private key"),
        ] {
            let found = flaw(&chain, &key).unwrap();
            assert!(found.contains(cause) && !found.contains("hunter2"), "{found}");
        }
    }
}
