//! What runs in the clusters: Google's sample `whereami`, which answers with the name of its Pod.

use mci::sandbox::KeyPair;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::compute::path_of;
use super::run::Run;
use super::traffic::HOST;
use super::trouble::{Outcome, Trouble};
use crate::json::{items, text};

/// The image, its port and its probe are from `quickstarts/whereami` in GoogleCloudPlatform/kubernetes-engine-samples.
pub const IMAGE: &str = "us-docker.pkg.dev/google-samples/containers/gke/whereami:v1.2.24";
pub const POD_PORT: u16 = 8080;
pub const HEALTH_PATH: &str = "/healthz";
/// A Service port that leads to a Pod port which is closed, so that a Pod stays in its NEG and fails every probe.
pub const CLOSED_PORT: u16 = 81;
pub const NEG: &str = "cloud.google.com/neg";
pub const ADDRESS: &str = "kubernetes.io/ingress.global-static-ip-name";
pub const CLASS: &str = "kubernetes.io/ingress.class";

fn pod(app: &str, cluster: &Cluster) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("{app}-{}", cluster.letter), "labels": {"app": app}},
        "spec": {"automountServiceAccountToken": false, "containers": [{
            "name": "whereami", "image": IMAGE, "ports": [{"containerPort": POD_PORT}],
            "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": HEALTH_PATH, "port": POD_PORT, "scheme": "HTTP"}, "timeoutSeconds": 5},
        }]},
    })
}

fn service(name: &str, app: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "annotations": annotations},
        "spec": {"type": "ClusterIP", "selector": {"app": app}, "ports": [
            {"name": "http", "port": 80, "targetPort": POD_PORT},
            {"name": "closed", "port": CLOSED_PORT, "targetPort": POD_PORT + 1},
        ]},
    })
}

pub fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": 80}}})
}

/// An Ingress with the name of its Service.
pub fn ingress(service: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": service},
        "spec": {"defaultBackend": backend(service)},
    })
}

pub fn tls() -> Value {
    json!([{"secretName": "tls", "hosts": [HOST]}])
}

pub fn rules(path: &str, service: &str) -> Value {
    json!([{"host": HOST, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend(service)}]}}])
}

impl Run<'_> {
    pub async fn deploy(&self) -> Outcome {
        // The second host marks GKE's copy of the certificate, whose name is all hashes.
        let mark = format!("{}.example.com", self.record.prefix);
        let pair = KeyPair::generate(&[HOST, &mark]).map_err(Trouble::of("cannot make a certificate"))?;
        futures::future::try_join_all(self.clusters.iter().map(|one| self.deploy_to(one, &pair)))
            .await
            .map(drop)
    }

    async fn deploy_to(&self, cluster: &Cluster, pair: &KeyPair) -> Outcome {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": cluster.namespace}});
        cluster.create("namespaces", namespace).await?;
        // Pods come before their Services, or GKE would let their readiness depend on the balancers under test.
        for app in ["web", "api"] {
            // A Pod is refused until the namespace has its service account.
            let is_made = async || Ok(cluster.create("pods", pod(app, cluster)).await.is_ok());
            if !self.pace.within(1, is_made).await? {
                cluster.create("pods", pod(app, cluster)).await?;
            }
        }
        let is_ready = |pod: &Value| {
            items(&pod["status"]["conditions"])
                .iter()
                .any(|one| one["type"] == "Ready" && one["status"] == "True")
        };
        let all_ready =
            async || Ok(items(&cluster.get("pods").await?["items"]).iter().all(is_ready).then_some(()));
        self.pace.until("the Pods to be ready", all_ready).await?;

        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": pair.certificate, "tls.key": pair.key},
        });
        cluster.create("secrets", secret).await?;
        let exposed = json!({"exposed_ports": {"80": {}, CLOSED_PORT.to_string(): {}}}).to_string();
        for service in [
            service("web", "web", json!({})),
            service("api", "api", json!({})),
            service("facts", "web", json!({NEG: exposed})),
        ] {
            cluster.create("services", service).await?;
        }
        Ok(())
    }

    /// The link of the NEG that holds the one Pod behind a Service port.
    pub async fn neg(&self, cluster: &Cluster, service: &str, port: u16) -> Outcome<String> {
        let filled = self.pace.until("GKE to fill a NEG", async || {
            let service = cluster.get(&format!("services/{service}")).await?;
            let status = text(&service["metadata"]["annotations"]["cloud.google.com/neg-status"]);
            let status: Value = serde_json::from_str(status).unwrap_or_default();
            let Some(name) = status["network_endpoint_groups"][port.to_string()].as_str() else {
                return Ok(None);
            };
            for zone in items(&status["zones"]) {
                let path = format!("zones/{}/networkEndpointGroups/{name}", text(zone));
                if self.compute.find(&path).await?.is_some_and(|neg| neg["size"].as_u64() > Some(0)) {
                    return Ok(Some(self.compute.link(&path)));
                }
            }
            Ok(None)
        });
        filled.await
    }

    /// Has GKE's own controller build a balancer in the first cluster, for a new Service of the Ingress's name.
    pub async fn gke_ingress(&self, mut ingress: Value) -> Outcome<GkeBalancer> {
        let (cluster, name) = (&self.clusters[0], text(&ingress["metadata"]["name"]).to_owned());
        let address = self.global("addresses", &name);
        self.compute.insert(&address, json!({"networkTier": "PREMIUM"})).await?;
        // If its NEG came after the Ingress, GKE would warn of that, and `takeover` would refuse for 20 minutes.
        let exposed = json!({NEG: r#"{"ingress":true,"exposed_ports":{"80":{}}}"#});
        cluster.create("services", service(&name, "web", exposed)).await?;
        self.neg(cluster, &name, 80).await?;
        ingress["metadata"]["annotations"] = json!({CLASS: "gce", ADDRESS: self.name(&name)});
        cluster.create("ingresses", ingress).await?;
        let built = self.pace.until("GKE to build a balancer for an Ingress", async || {
            let ingress = cluster.get(&format!("ingresses/{name}")).await?;
            let named = |part: &str, collection: &str| {
                let name =
                    ingress["metadata"]["annotations"][format!("ingress.kubernetes.io/{part}")].as_str()?;
                Some(format!("global/{collection}/{name}"))
            };
            let ip = ingress["status"]["loadBalancer"]["ingress"][0]["ip"].as_str();
            let found = ip.zip(named("forwarding-rule", "forwardingRules")).zip(named("url-map", "urlMaps"));
            Ok(found.map(|((ip, rule), url_map)| GkeBalancer { ip: ip.into(), rule, url_map }))
        });
        let built = built.await?;
        let usual = json!({"metadata": {"annotations": {NEG: r#"{"ingress":true}"#}}});
        cluster.patch(&format!("services/{name}"), usual).await.map(|()| built)
    }

    /// Whether a forwarding rule leads to a proxy of `mci`'s.
    pub async fn leads_to_mci(&self, rule: &str) -> Outcome<bool> {
        Ok(path_of(&self.compute.get(rule).await?["target"]).contains("/mci1-"))
    }
}

pub struct GkeBalancer {
    pub ip: String,
    /// The paths of its rule for port 80 and of its URL map.
    pub rule: String,
    pub url_map: String,
}
