//! The Kubernetes API, under `/clusters/NAME`.

use serde_json::{Value, json};

use super::objects::{ClusterState, Resource, resource_named};
use super::selector::Selector;
use super::watch::Watcher;
use super::{discovery, strategic_merge, validation};
use crate::sandbox::call::{Call, Reply};
use crate::sandbox::error::{ApiError, Checked};
use crate::sandbox::json::{Json, changes_note, now};
use crate::sandbox::world::World;

/// What a request's path names.
struct Target<'a> {
    resource: &'static Resource,
    version: String,
    namespace: &'a str,
    name: &'a str,
    status: bool,
}

impl<'a> Target<'a> {
    fn parse(segments: &[&'a str]) -> Option<Self> {
        let (version, rest) = match segments {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let (plural, name, status) = match rest {
            [plural] => (*plural, "", false),
            [plural, name] => (*plural, *name, false),
            [plural, name, "status"] => (*plural, *name, true),
            _ => return None,
        };
        let served =
            |resource: &&Resource| resource.plural == plural && resource.versions.contains(&version.as_str());
        Some(Self { resource: resource_named(plural).filter(served)?, version, namespace, name, status })
    }

    fn error(&self, status: u16, reason: &str, what: &str) -> ApiError {
        let group = self.version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
        ApiError::new(status, reason, format!("{}{group} \"{}\" {what}", self.resource.plural, self.name))
    }

    fn find(&self, cluster: &ClusterState) -> Result<Value, ApiError> {
        let found = cluster.get(self.resource.plural, self.namespace, self.name);
        let mut object = found.ok_or_else(|| self.error(404, "NotFound", "not found"))?.clone();
        *object.at("apiVersion") = self.version.as_str().into();
        Ok(object)
    }

    /// Refuses a `uid` or `resourceVersion` that is not the object's.
    fn check_current(&self, expected: &Value, old: &Value) -> Checked {
        let stale =
            |field: &str| !expected[field].text().is_empty() && expected[field] != old["metadata"][field];
        if stale("uid") || stale("resourceVersion") {
            let what = "has been modified; please apply your changes to the latest version and try again";
            return Err(self.error(409, "Conflict", what));
        }
        Ok(())
    }
}

pub fn handle(world: &mut World, call: &Call) -> Result<Reply, ApiError> {
    let segments = call.segments();
    let ["clusters", name, rest @ ..] = segments.as_slice() else { return Ok(Reply::Drop) };
    let Some(cluster) = world.clusters.get_mut(*name).filter(|cluster| !cluster.deleted) else {
        return Ok(Reply::Drop);
    };
    if let ["version"] | ["version", ""] = rest {
        return Ok(Reply::ok(json!({
            "major": "1", "minor": "34", "gitVersion": "v1.34.1-gke.1000", "gitCommit": "",
            "gitTreeState": "clean",
            "buildDate": "2026-01-01T00:00:00Z", "goVersion": "go1.24", "compiler": "gc",
            "platform": "linux/amd64",
        })));
    }
    // kubectl checks a List itself, against this protobuf. An empty one has no schemas, so everything passes.
    if let ["openapi", "v2"] = rest {
        return Ok(Reply::Text(200, String::new()));
    }
    if let Some(answer) = discovery::answer(rest, cluster.spec.has_crds).filter(|_| call.method == "GET") {
        return Ok(Reply::ok(answer));
    }
    let Some(target) =
        Target::parse(rest).filter(|target| cluster.spec.has_crds || !target.resource.is_custom())
    else {
        return Ok(Reply::Text(404, "404 page not found\n".into()));
    };
    if cluster.spec.autopilot && call.method != "GET" && target.namespace == "kube-system" {
        let what = "is forbidden: GKE Warden authz [denied by managed-namespaces-limitation]: \
            the namespace \"kube-system\" is managed";
        return Err(target.error(403, "Forbidden", what));
    }
    let mut changes = String::new();
    let reply = match (call.method.as_str(), target.name) {
        ("GET", "") if ["true", "1"].contains(&call.param("watch")) => {
            let Target { resource, version, namespace, .. } = target;
            Reply::Watch(Box::new(Watcher::new(cluster, resource, version, namespace, call)?))
        }
        ("GET", "") => Reply::ok(list(cluster, &target, call, world.settings.page_size)?),
        ("GET", _) => Reply::ok(target.find(cluster)?),
        ("POST", "") => Reply::Json(201, create(cluster, target, call)?),
        ("PUT" | "PATCH", name) if !name.is_empty() => {
            let old = target.find(cluster)?;
            let new = update(cluster, &target, call, &old)?;
            changes = changes_note(Some(&old), Some(&new));
            Reply::ok(new)
        }
        ("DELETE", name) if !name.is_empty() => Reply::ok(delete(cluster, &target, call)?),
        _ => {
            let message = "the server does not allow this method on the requested resource";
            return Err(ApiError::new(405, "", message));
        }
    };
    if call.is_write() {
        world.changed(&format!("{} {}{changes}", call.method, call.path));
    }
    Ok(reply)
}

fn list(cluster: &ClusterState, target: &Target, call: &Call, page_size: usize) -> Result<Value, ApiError> {
    let limit = match call.param("limit").parse() {
        _ if ["", "0"].contains(&call.param("limit")) => usize::MAX,
        Ok(limit) => page_size.min(limit).max(1),
        Err(_) => return Err(ApiError::new(400, "", "limit must be a number")),
    };
    let after = call.param("continue").split_once('/').unwrap_or_default();
    let (labels, fields) =
        (Selector::parse(call.param("labelSelector")), Selector::parse(call.param("fieldSelector")));
    let objects = cluster.list(target.resource.plural, target.namespace);
    let mut found = objects.filter(|((namespace, name), object)| {
        let is_after = (namespace.as_str(), name.as_str()) > after;
        is_after && labels.accepts_labels(object) && fields.accepts_fields(object)
    });
    let page: Vec<_> = found.by_ref().take(limit).collect();
    let next = found.next().and(page.last()).map(|((namespace, name), _)| format!("{namespace}/{name}"));
    let mut body = json!({"kind": format!("{}List", target.resource.kind), "apiVersion": target.version});
    body.merge(&json!({"metadata": {"resourceVersion": cluster.version.to_string(), "continue": next}}));
    // The items of built-in kinds do not say what they are.
    let typed = if target.resource.is_custom() {
        json!({"apiVersion": target.version})
    } else {
        json!({"apiVersion": null, "kind": null})
    };
    let items = page.into_iter().map(|(_, object)| {
        let mut item = object.clone();
        item.merge(&typed);
        item
    });
    *body.at("items") = items.collect();
    Ok(body)
}

fn create(cluster: &mut ClusterState, target: Target, call: &Call) -> Result<Value, ApiError> {
    let mut object = call.json()?;
    let name = object["metadata"]["name"].text().to_owned();
    let target = Target { name: &name, ..target };
    if target.resource.is_namespaced() && cluster.get("namespaces", "", target.namespace).is_none() {
        return Err(ApiError::new(404, "", format!("namespaces \"{}\" not found", target.namespace)));
    }
    if !object["metadata"]["resourceVersion"].text().is_empty() {
        return Err(ApiError::new(500, "", "resourceVersion should not be set on objects to be created"));
    }
    if target.find(cluster).is_ok() {
        return Err(target.error(409, "AlreadyExists", "already exists"));
    }
    object.merge(&json!({"status": null, "metadata": {"uid": null, "creationTimestamp": null, "deletionTimestamp": null}}));
    store(cluster, &target, call, object)
}

fn update(cluster: &mut ClusterState, target: &Target, call: &Call, old: &Value) -> Result<Value, ApiError> {
    let body = call.json()?;
    target.check_current(&body["metadata"], old)?;
    let mut sent = if call.method == "PUT" { json!({}) } else { old.clone() };
    match call.content_type.split(';').next().unwrap_or_default() {
        "application/merge-patch+json" => sent.merge(&body),
        _ if call.method == "PUT" => sent.merge(&body),
        "application/strategic-merge-patch+json" if !target.resource.is_custom() => {
            strategic_merge::apply(&mut sent, &body);
        }
        _ => {
            return Err(ApiError::new(
                415,
                "",
                "the sandbox accepts only merge patches and strategic merge patches",
            ));
        }
    }
    let (mut new, status) =
        if target.status { (old.clone(), sent["status"].clone()) } else { (sent, old["status"].clone()) };
    new.without("status");
    // Only a DELETE starts a deletion, and nothing calls it off.
    new.merge(
        &json!({"status": status, "metadata": {"deletionTimestamp": old["metadata"]["deletionTimestamp"]}}),
    );
    let is_new = |finalizer: &Value| !old["metadata"]["finalizers"].items().contains(finalizer);
    if old["metadata"]["deletionTimestamp"].is_string()
        && new["metadata"]["finalizers"].items().iter().any(is_new)
    {
        let what = "is invalid: metadata.finalizers: Forbidden: no new finalizers can be added if the object is \
            being deleted";
        return Err(target.error(422, "Invalid", what));
    }
    store(cluster, target, call, new)
}

fn store(
    cluster: &mut ClusterState,
    target: &Target,
    call: &Call,
    mut object: Value,
) -> Result<Value, ApiError> {
    object.fill(json!({"kind": target.resource.kind, "apiVersion": target.version}));
    if target.resource.is_namespaced() {
        object.at("metadata").fill(json!({"namespace": target.namespace}));
    }
    let metadata = &object["metadata"];
    let as_addressed = object["kind"] == target.resource.kind
        && object["apiVersion"] == target.version
        && (metadata["namespace"].text(), metadata["name"].text()) == (target.namespace, target.name);
    if !as_addressed {
        let message = "the object's kind, version, namespace or name does not match the URL";
        return Err(ApiError::new(400, "", message));
    }
    if let Some(fault) = validation::fault(&object, call.method == "POST") {
        return Err(target.error(422, "Invalid", &format!("is invalid: {fault}")));
    }
    Ok(if call.is_write() { cluster.put(object).unwrap_or_default() } else { object })
}

fn delete(cluster: &mut ClusterState, target: &Target, call: &Call) -> Result<Value, ApiError> {
    let mut old = target.find(cluster)?;
    target.check_current(&call.json()?["preconditions"], &old)?;
    if !old["metadata"]["finalizers"].items().is_empty() {
        old.at("metadata").fill(json!({"deletionTimestamp": now()}));
        return store(cluster, target, call, old);
    }
    if call.is_write() {
        cluster.delete(target.resource.plural, target.namespace, target.name);
    }
    let details = json!({"name": target.name, "kind": target.resource.plural, "uid": old["metadata"]["uid"]});
    Ok(json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}))
}
