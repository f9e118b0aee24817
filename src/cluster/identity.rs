//! What tells one cluster from another, whatever its context is called.

use serde_json::Value;

use super::api::Api;
use super::resource::{Kind, Resource};
use crate::model::{ObjectName, Problem};

pub const SYSTEM_NAMESPACE: &str = "kube-system";

#[derive(Default)]
pub struct Identity {
    pub uid: String,
    pub group_name: Option<String>,
}

pub async fn read(api: &Api) -> Result<Identity, Problem> {
    let name = ObjectName::new(SYSTEM_NAMESPACE, "ingress-uid");
    let config_map: Option<Value> = api.get(Kind::CONFIG_MAP.named(&name)).await?;
    let uid = config_map.as_ref().map(|config_map| config_map["data"]["uid"].as_str().unwrap_or_default());
    let group_name = uid.map(group_name);
    let uid = match uid.filter(|uid| !uid.is_empty()) {
        Some(uid) => uid.to_owned(),
        None => namespace_uid(api).await?,
    };
    Ok(Identity { uid, group_name })
}

fn group_name(uid: &str) -> String {
    match uid.rsplit_once("--").map_or(uid, |(_, last)| last) {
        "" => "k8s-ig".into(),
        uid => format!("k8s-ig--{uid}"),
    }
}

/// Nothing stands in for it: another UID would make this cluster a stranger to its own balancers.
async fn namespace_uid(api: &Api) -> Result<String, Problem> {
    let resource = Resource { name: Some(SYSTEM_NAMESPACE), ..Kind::NAMESPACE.everywhere() };
    let namespace: Value = api.get(resource).await?.unwrap_or_default();
    let uid = namespace["metadata"]["uid"].as_str().filter(|uid| !uid.is_empty());
    uid.map(Into::into).ok_or_else(|| {
        Problem::new(format!("{} has no {SYSTEM_NAMESPACE} namespace", api.endpoint))
            .hint("Check that this is the address of a Kubernetes API server.")
    })
}
