//! The Compute Engine API.

mod kinds;
mod listing;
mod operations;
mod queries;
mod store;
mod writes;

pub use kinds::kind_of;
pub use operations::Operations;
pub use store::{Store, Stored, collection_of, link, name_of, path_of, project_of, scope_of};
use writes::Write;
pub use writes::is_name;

use super::call::{Call, Reply};
use super::error::ApiError;
use super::faults::Effect;
use super::json::Json;
use super::world::World;

/// The methods whose path has no `global`.
const UNSCOPED: [&str; 2] = ["setUrlMap", "setSslCertificates"];

pub fn handle(world: &mut World, call: &Call) -> Result<Reply, ApiError> {
    let unknown = || ApiError::no_such_method(&call.method, &call.path);
    let segments = call.segments();
    let ["compute", "v1", "projects", project, rest @ ..] = segments.as_slice() else {
        return Err(unknown());
    };
    let project = format!("projects/{project}");
    let found = world.store.find(&project)?;
    let (scope, collection, rest) = match (call.method.as_str(), rest) {
        ("GET", []) => return Ok(Reply::ok(found.clone())),
        ("GET", ["getXpnHost"]) => return Ok(Reply::ok(world.store.xpn_host(&project))),
        ("GET", ["aggregated", collection]) => {
            return listing::aggregated(world, call, &project, kind_of(collection).ok_or_else(unknown)?);
        }
        (_, ["global", _, _, method]) if UNSCOPED.contains(method) => return Err(unknown()),
        (_, ["global", collection, rest @ ..]) => ("global".to_owned(), *collection, rest),
        (_, [level @ ("zones" | "regions"), place, collection, rest @ ..]) => {
            (format!("{level}/{place}"), *collection, rest)
        }
        (_, [collection, _, method]) if UNSCOPED.contains(method) => {
            ("global".to_owned(), *collection, rest.get(1..).unwrap_or_default())
        }
        _ => return Err(unknown()),
    };
    let kind = kind_of(collection).filter(|kind| kind.lives_in(&scope)).ok_or_else(unknown)?;
    let parent = format!("{project}/{scope}/{collection}");
    let path = format!("{parent}/{}", rest.first().unwrap_or(&""));
    let method = match (call.method.as_str(), rest) {
        ("GET", []) => return listing::list(world, call, &parent, kind),
        ("GET", [_]) => "get",
        ("POST", []) => "insert",
        ("PUT", [_]) => "update",
        ("PATCH", [_]) => "patch",
        ("DELETE", [_]) => "delete",
        ("POST", [_, method]) if !["get", "insert", "update", "patch", "delete"].contains(method) => method,
        _ => return Err(unknown()),
    };
    if method != "get" && !kind.methods.contains(&method) {
        return Err(unknown());
    }
    if call.is_write() {
        return world.start_operation(call, Write::new(kind, method, path, call.json()?)).map(Reply::ok);
    }
    world.iam.check(&kind.permission(&path, if method == "validate" { method } else { "get" }), &path)?;
    if let Some(ended) = world.operations.ending(&path).filter(|_| method == "wait")
        && !world.faults.strikes(call, &Effect::WaitReturnsEarly)
    {
        return Ok(Reply::Wait(path, ended));
    }
    let mut answer = match method {
        "getHealth" => queries::health(world, call, &path)?,
        "listInstances" => queries::instances(world, call, &path)?,
        "listNetworkEndpoints" => queries::network_endpoints(world, call, &path)?,
        "validate" => queries::validate(world, kind, path, &call.json()?),
        _ => world.store.find(&path)?.clone(),
    };
    answer.prune();
    Ok(Reply::ok(answer))
}
