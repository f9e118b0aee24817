//! One GKE cluster, and the run's namespace in it.

use reqwest::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::trouble::Outcome;
use crate::json::text;

pub struct Cluster {
    pub api: Api,
    /// `a` or `b`: what Pods' names and the report call it.
    pub letter: char,
    /// `LOCATION/NAME`.
    pub name: String,
    /// As the GKE API describes it.
    pub described: Value,
    pub namespace: String,
}

impl Cluster {
    pub fn is_autopilot(&self) -> bool {
        self.described["autopilot"]["enabled"] == true
    }

    /// `projects/PROJECT/global/networks/NAME`.
    pub fn network(&self) -> &str {
        text(&self.described["networkConfig"]["network"])
    }

    /// `object` is a plural, such as `pods`, or `pods/NAME`.
    pub fn path(&self, object: &str) -> String {
        let group = if object.starts_with("ingresses") { "apis/networking.k8s.io/v1" } else { "api/v1" };
        format!("{group}/namespaces/{}/{object}", self.namespace)
    }

    pub fn namespace_path(&self) -> String {
        format!("api/v1/namespaces/{}", self.namespace)
    }

    pub async fn get(&self, object: &str) -> Outcome<Value> {
        self.api.get(&self.path(object)).await
    }

    pub async fn create(&self, plural: &str, object: Value) -> Outcome {
        let path = if plural == "namespaces" { "api/v1/namespaces".into() } else { self.path(plural) };
        let reply = self.api.send(Method::POST, &path, &object).await?;
        // The names are new, so only our own request, whose answer was lost, can have made it.
        if reply.status == 409 { Ok(()) } else { reply.ok().map(drop) }
    }

    pub async fn patch(&self, object: &str, patch: Value) -> Outcome {
        self.api.send(Method::PATCH, &self.path(object), &patch).await?.ok().map(drop)
    }

    /// Makes GKE's controller look at its firewall rule, and at every Ingress that names the Service.
    pub async fn touch(&self, service: &str) -> Outcome {
        let annotations = json!({"touched": jiff::Timestamp::now().to_string()});
        self.patch(&format!("services/{service}"), json!({"metadata": {"annotations": annotations}})).await
    }
}
