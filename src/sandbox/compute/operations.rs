//! Operations: a write is checked when it is accepted, and checked again and applied when its operation ends.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::writes::Write;
use super::{Stored, link, project_of, scope_of};
use crate::sandbox::call::Call;
use crate::sandbox::error::ApiError;
use crate::sandbox::faults::Effect;
use crate::sandbox::json::{Json, changes_note, now};
use crate::sandbox::world::World;

struct Running {
    write: Write,
    injected: Option<Effect>,
    /// It has no timer, and waits to be resumed.
    stuck: bool,
    ended: CancellationToken,
}

#[derive(Default)]
pub struct Operations {
    running: BTreeMap<String, Running>,
    /// The method that is running on each resource.
    busy: HashMap<String, String>,
    by_request_id: HashMap<String, String>,
    pub peak: usize,
}

impl Operations {
    pub fn in_flight(&self) -> usize {
        self.running.len()
    }

    pub fn running_on(&self, path: &str) -> Option<&str> {
        self.busy.get(path).map(String::as_str)
    }

    /// Signals the end of an operation that is still running.
    pub fn ending(&self, operation: &str) -> Option<CancellationToken> {
        self.running.get(operation).map(|running| running.ended.clone())
    }
}

impl World {
    pub(super) fn start_operation(&mut self, call: &Call, write: Write) -> Result<Value, ApiError> {
        let request_id = call.params.get("requestId");
        if let Some(id) = request_id {
            if !uuid::Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()) {
                return Err(call.bad_param("requestId"));
            }
            if let Some(first) =
                self.operations.by_request_id.get(id).filter(|_| self.settings.remembers_request_ids)
            {
                return self.store.find(first).cloned();
            }
        }
        if self.settings.max_operations.is_some_and(|limit| self.operations.in_flight() >= limit) {
            return Err(ApiError::too_many_operations());
        }
        for outcome in [write.permitted(self), write.outcome(self).map(drop)] {
            outcome.or_else(|error| if error.late { Ok(()) } else { Err(error) })?;
        }

        let scope = scope_of(&write.path);
        let name = format!("operation-{:013}", self.store.serial);
        let path = format!("projects/{}/{scope}/operations/{name}", project_of(&write.path));
        let mut operation = json!({
            "kind": "compute#operation", "id": self.store.serial.to_string(), "name": name,
            "selfLink": link(&path),
            "operationType": write.method, "targetLink": link(&write.path), "status": "RUNNING",
            "progress": 0,
            "targetId": self.store.get(&write.path).map(|target| &target["id"]),
            "insertTime": now(), "startTime": now(), "clientOperationId": request_id,
        });
        operation.fill(super::kinds::place(&path));
        operation.prune();
        self.store.set_value(&path, operation);

        let injected = self.faults.take(call, |effect| {
            matches!(
                effect,
                Effect::OperationFails { .. }
                    | Effect::OperationWarns { .. }
                    | Effect::OperationNeverEnds
                    | Effect::PolicyViolatedInOperation
            )
            .then(|| effect.clone())
        });
        let stuck = injected == Some(Effect::OperationNeverEnds);
        let operations = &mut self.operations;
        operations.by_request_id.extend(request_id.map(|id| (id.clone(), path.clone())));
        operations.busy.insert(write.path.clone(), write.method.clone());
        let running = Running { write, injected, stuck, ended: CancellationToken::new() };
        operations.running.insert(path.clone(), running);
        let of_clients = operations.running.values().filter(|running| !running.write.by_controller);
        operations.peak = operations.peak.max(of_clients.count());
        match (stuck, self.settings.operations_end_at_once) {
            (true, _) => {}
            (false, true) => self.end_operation(&path),
            (false, false) => self.schedule_end(path.clone()),
        }
        self.store.find(&path).cloned()
    }

    fn schedule_end(&mut self, operation: String) {
        self.after(self.settings.operation_delay, move |world| world.end_operation(&operation));
    }

    pub fn resume_operations(&mut self) {
        let running = self.operations.running.iter_mut();
        let stuck: Vec<_> =
            running.filter_map(|(path, op)| std::mem::take(&mut op.stuck).then(|| path.clone())).collect();
        for operation in stuck {
            self.schedule_end(operation);
        }
    }

    fn end_operation(&mut self, path: &str) {
        let by_controller =
            self.operations.running.get(path).is_some_and(|running| running.write.by_controller);
        if self.freeze.is_on() && self.freeze.holds_operations && !by_controller {
            self.operations.running.entry(path.into()).and_modify(|running| running.stuck = true);
            return;
        }
        let Some(Running { write, injected, ended, .. }) = self.operations.running.remove(path) else {
            return;
        };
        self.operations.busy.remove(&write.path);
        let mut operation = self.store.get(path).cloned().unwrap_or_default();
        operation.merge(&json!({"status": "DONE", "progress": 100, "endTime": now()}));
        let outcome = match &injected {
            Some(Effect::OperationFails { code, message }) => Err(ApiError::new(400, code, message)),
            Some(Effect::PolicyViolatedInOperation) => Err(ApiError::policy_violated(&write.path)),
            _ => write.permitted(self).and_then(|()| write.outcome(self)),
        };
        match outcome {
            Ok(new) => {
                operation.fill(new.as_ref().map_or(Value::Null, |new| json!({"targetId": new.value["id"]})));
                self.apply(&write, new);
            }
            Err(error) => operation.merge(&error.in_operation()),
        }
        if let Some(Effect::OperationWarns { code, message }) = injected {
            *operation.at("warnings") = json!([{"code": code, "message": message}]);
        }
        self.store.set_value(path, operation);
        ended.cancel();
    }

    fn apply(&mut self, write: &Write, new: Option<Stored>) {
        let whose = if write.by_controller { "GKE's " } else { "" };
        let written = new.as_ref().map(|new| &new.value);
        let changes = changes_note(self.store.get(&write.path), written);
        let cause = format!("{whose}{} {}{changes}", write.method, write.path);
        let unprobed = written.map(|new| self.not_yet_probed(&write.path, new)).unwrap_or_default();
        if let Some(written) = written {
            self.record_migration_step(&write.path, written);
        }
        if write.method == "insert" && !write.by_controller {
            self.store.created.insert(write.path.clone());
        }
        if self.settings.lag.is_zero() {
            self.store.set(&write.path, new);
        } else {
            let (epoch, cause) =
                (self.store.set_lagging(&write.path, new), format!("the last proxy learned of {cause}"));
            self.after(self.settings.lag, move |world| {
                world.store.settle(epoch);
                world.observe(&cause);
            });
        }
        self.start_probes(unprobed, &cause);
        self.collect_negs();
        self.changed(&cause);
        if !write.by_controller {
            self.follow_client_write();
        }
    }
}
