//! Writes to a cluster.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Cluster;
use super::resource::{Kind, Resource};
use crate::model::{ClusterWrite, Problem};

#[derive(Debug)]
pub enum WriteError {
    /// The object changed since it was read: read it again.
    Conflict(Problem),
    Failed(Problem),
}

impl Cluster {
    pub async fn write(&self, write: &ClusterWrite) -> Result<(), WriteError> {
        let (method, resource, body) = request_for(write);
        let Err(failure) = self.api.send(method.clone(), resource, &[], Some(&body)).await else {
            return Ok(());
        };
        let is_gone = failure.is(StatusCode::NOT_FOUND);
        if is_gone && method == Method::DELETE {
            return Ok(());
        }
        let was_read = body["metadata"]["resourceVersion"].is_string();
        if failure.is(StatusCode::CONFLICT) || (is_gone && was_read) {
            Err(WriteError::Conflict(failure.into()))
        } else {
            Err(WriteError::Failed(failure.into()))
        }
    }
}

fn request_for(write: &ClusterWrite) -> (Method, Resource<'_>, Value) {
    match write {
        ClusterWrite::PutIngress { name, object } if object["metadata"]["resourceVersion"].is_string() => {
            (Method::PUT, Kind::INGRESS.named(name), object.clone())
        }
        ClusterWrite::PutIngress { name, object } => {
            (Method::POST, Kind::INGRESS.within(&name.namespace), object.clone())
        }
        ClusterWrite::SetIngressStatus { name, addresses } => {
            let entries: Vec<Value> = addresses.iter().map(|address| json!({"ip": address})).collect();
            let status = Resource { subresource: Some("status"), ..Kind::INGRESS.named(name) };
            (Method::PATCH, status, json!({"status": {"loadBalancer": {"ingress": entries}}}))
        }
        ClusterWrite::DeleteIngress { name, uid } => {
            let preconditions = uid.as_ref().map_or_else(|| json!({}), |uid| json!({"uid": uid}));
            let options =
                json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
            (Method::DELETE, Kind::INGRESS.named(name), options)
        }
        ClusterWrite::AnnotateService { name, resource_version, annotations } => {
            let metadata = json!({"resourceVersion": resource_version, "annotations": annotations});
            (Method::PATCH, Kind::SERVICE.named(name), json!({"metadata": metadata}))
        }
    }
}
