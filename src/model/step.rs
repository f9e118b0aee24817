//! What syncers want, and the steps that get there.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::{
    Backend, Capacities, ClusterWrite, CompactJson, Kind, Link, ObjectName, Operation, Problem,
    ServicePortRef,
};

pub const SHORTEST_GRACE: Duration = Duration::from_secs(3);

/// Make before break: a phase starts only when the one before has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Add and widen.
    Build,
    /// Move traffic.
    Shift,
    /// Remove and narrow, once Google's proxies have caught up.
    Retire,
    /// Bring the status and the clusters in line with what is now true.
    Record,
}

/// Everything that the syncers want.
#[derive(Default)]
pub struct Wanted {
    pub goals: Vec<Goal>,
    /// Steps that no resource's fields imply. Those of one chain run in order.
    pub chains: Vec<Vec<Task>>,
    /// Resources of ours in these kinds are deleted unless they have a goal.
    pub pruned: Vec<&'static Kind>,
}

/// One Compute resource as it should be.
pub struct Goal {
    pub kind: &'static Kind,
    pub link: Link,
    /// A resource of ours that must go just before this one can be made.
    pub replaces: Option<Link>,
    /// Sent only if the resource has to be made.
    pub defaults: Value,
    /// What `set` was given for each phase. `stages()` puts it together.
    pub stages: BTreeMap<Phase, Vec<CompactJson>>,
    /// A value in it that only an earlier step reveals.
    pub awaits: Option<&'static str>,
    /// Backends that a patch of this resource could turn unhealthy.
    pub puts_at_risk: Option<HealthWatch>,
    /// A collection whose resources are built first, though this one does not link to them.
    pub follows: Option<&'static str>,
    /// If Google denies the write, the command goes on with this warning.
    pub if_skipped: Option<Problem>,
    /// What to tell the user if Google denies the write.
    pub if_denied: Option<String>,
    /// The user's object that it is made from, such as `Secret default/tls`.
    pub origin: Option<String>,
}

impl Goal {
    pub fn new(kind: &'static Kind, link: Link, defaults: Value) -> Self {
        Self {
            kind,
            link,
            replaces: None,
            defaults,
            stages: BTreeMap::new(),
            awaits: None,
            puts_at_risk: None,
            follows: None,
            if_skipped: None,
            if_denied: None,
            origin: None,
        }
    }

    pub fn made_with(mut self, defaults: Value) -> Self {
        overlay(&mut self.defaults, defaults);
        self
    }

    pub fn stage(mut self, phase: Phase, fields: Value) -> Self {
        self.set(phase, fields);
        self
    }

    /// Adds to the fields of that phase.
    pub fn set(&mut self, phase: Phase, fields: Value) {
        self.stages.entry(phase).or_default().push(fields.into());
    }

    /// The managed fields as each phase should leave them. A `null` is cleared along with any other change.
    pub fn stages(&self) -> Vec<(Phase, Value)> {
        let whole = |parts: &[CompactJson]| {
            let mut fields = Value::Null;
            for part in parts {
                overlay(&mut fields, part.to_value());
            }
            fields
        };
        self.stages.iter().map(|(phase, parts)| (*phase, whole(parts))).collect()
    }
}

/// Like a merge patch, but a `null` is kept. Inside a list, which is sent whole, it means nothing and is dropped.
fn overlay(base: &mut Value, new: Value) {
    match (base, new) {
        (base, Value::Object(fields)) => {
            if !base.is_object() {
                *base = Value::Object(serde_json::Map::new());
            }
            for (name, value) in fields {
                overlay(&mut base[name], value);
            }
        }
        (base, new) => *base = without_nulls(new),
    }
}

pub fn without_nulls(mut value: Value) -> Value {
    drop_nulls(&mut value);
    value
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        _ => {}
    }
}

/// A step, and the resources whose steps in the same phase it follows and precedes.
pub struct Task {
    pub step: Step,
    pub after: Vec<Link>,
    pub before: Vec<Link>,
    /// It runs beside the task before it in the chain, and the next one waits for both.
    pub is_parallel: bool,
}

impl Task {
    pub fn before(mut self, link: &Link) -> Self {
        self.before.push(link.clone());
        self
    }
}

impl From<Step> for Task {
    fn from(step: Step) -> Self {
        Self { step, after: Vec::new(), before: Vec::new(), is_parallel: false }
    }
}

#[derive(Clone)]
pub struct Step {
    pub phase: Phase,
    pub verb: Verb,
    /// Such as `backend service mci1-be-30080--app`.
    pub subject: String,
    pub cluster: Option<String>,
    /// The user's object that a failure should name too.
    pub origin: Option<String>,
    pub action: Action,
    pub changes: Vec<FieldChange>,
    /// What an update changes for the user, in a few words.
    pub effect: Option<String>,
    /// It changes what already serves traffic.
    pub needs_force: bool,
    /// A value in it that only an earlier step reveals; a later round runs it.
    pub awaits: Option<&'static str>,
    /// The steps it waits for, by position in the plan.
    pub after: Vec<usize>,
}

impl Step {
    pub fn new(phase: Phase, verb: Verb, subject: String, action: Action) -> Self {
        Self {
            phase,
            verb,
            subject,
            cluster: None,
            origin: None,
            action,
            changes: Vec::new(),
            effect: None,
            needs_force: false,
            awaits: None,
            after: Vec::new(),
        }
    }

    pub fn wait(phase: Phase, wait: Wait) -> Self {
        let subject = match &wait {
            Wait::Healthy(check) => format!("healthy backends of {}", check.target),
            Wait::Settled => "Google's proxies to catch up".to_owned(),
            Wait::Capacities(_) => "a check of the capacities".to_owned(),
            Wait::Certificates { .. } => "a check of the proxy's certificates".to_owned(),
            Wait::Operations(_) => "the operations of another run".to_owned(),
            Wait::NegsReady { service, port, .. } => format!("NEGs of {service}:{port}"),
        };
        Self::new(phase, Verb::Wait, subject, Action::Wait(wait))
    }

    pub fn in_cluster(phase: Phase, verb: Verb, subject: String, context: &str, write: ClusterWrite) -> Self {
        let action = Action::Cluster { context: context.into(), write };
        Self { cluster: Some(context.into()), ..Self::new(phase, verb, subject, action) }
    }

    pub fn changing(mut self, field: &str, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        let change =
            FieldChange { field: field.into(), from: from.into(), to: to.into(), is_bookkeeping: false };
        self.changes.push(change);
        self
    }

    /// The Compute resource that it writes.
    pub fn link(&self) -> Option<&Link> {
        if let Action::Compute(action) = &self.action { Some(&action.link) } else { None }
    }

    /// Compute's collection or Kubernetes's kind, and the name, of what it writes or waits for.
    pub fn kind_and_name(&self) -> Option<(&str, String)> {
        match &self.action {
            Action::Compute(ComputeAction { link, .. })
            | Action::Wait(Wait::Healthy(HealthWait { service: link, .. })) => {
                Some((&link.collection, link.to_string()))
            }
            Action::Cluster { write, .. } => Some(match write {
                ClusterWrite::PutIngress { name, .. }
                | ClusterWrite::SetIngressStatus { name, .. }
                | ClusterWrite::DeleteIngress { name, .. } => ("Ingress", name.to_string()),
                ClusterWrite::AnnotateService { name, .. } => ("Service", name.to_string()),
            }),
            Action::PointDns { name, .. } | Action::DeleteDns { name } => Some(("dnsNames", name.clone())),
            Action::Wait(Wait::NegsReady { service, .. }) => Some(("Service", service.to_string())),
            Action::Wait(_) => None,
        }
    }

    /// It changes nothing that a request would notice.
    pub fn is_bookkeeping(&self) -> bool {
        match &self.action {
            Action::Wait(wait) => {
                matches!(wait, Wait::Capacities(_) | Wait::Certificates { .. } | Wait::Operations(_))
            }
            Action::Compute(action) if action.watch.is_some() => false,
            _ => self.verb == Verb::Update && self.changes.iter().all(|change| change.is_bookkeeping),
        }
    }

    /// Google's proxies must have learned of it before anything is retired.
    pub fn must_settle(&self) -> bool {
        self.is_write() && self.phase <= Phase::Shift && !self.is_bookkeeping()
    }

    pub fn is_write(&self) -> bool {
        self.verb != Verb::Wait
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Delete,
    Wait,
    /// Never a step; it tells what a command was doing when its time ran out.
    Read,
}

/// `null` is absent. Secrets are already masked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub from: Value,
    pub to: Value,
    /// It is a description, where `mci` keeps its state. No request notices.
    #[serde(skip)]
    pub is_bookkeeping: bool,
}

#[derive(Clone)]
pub enum Action {
    Compute(ComputeAction),
    Cluster { context: String, write: ClusterWrite },
    PointDns { name: String, ip: String },
    DeleteDns { name: String },
    Wait(Wait),
}

impl Action {
    pub fn is_same_write(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Compute(one), Self::Compute(other)) => one.link == other.link && one.write == other.write,
            (Self::Cluster { context, write }, Self::Cluster { context: its_context, write: its_write }) => {
                context == its_context && write == its_write
            }
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct ComputeAction {
    pub link: Link,
    pub write: ComputeWrite,
    pub read_back: bool,
    /// The new resource has a value that other steps await.
    pub reveals: bool,
    pub if_denied: Option<String>,
    pub if_skipped: Option<Problem>,
    /// For a write that cannot be tried beforehand.
    pub watch: Option<Box<HealthWatch>>,
}

impl ComputeAction {
    pub fn new(link: &Link, write: ComputeWrite) -> Self {
        Self {
            link: link.clone(),
            write,
            read_back: false,
            reveals: false,
            if_denied: None,
            if_skipped: None,
            watch: None,
        }
    }
}

/// One write to Compute. It has no `Debug`, as a body may hold a key.
#[derive(Clone, PartialEq)]
pub enum ComputeWrite {
    Insert(CompactJson),
    /// A JSON merge patch.
    Patch(CompactJson),
    /// The same, applied to a fresh reading that is then sent whole.
    Put(CompactJson),
    /// A method such as `setUrlMap` or `setNamedPorts`.
    Call(&'static str, CompactJson),
    Delete,
}

impl ComputeWrite {
    pub fn body(&self) -> Option<&CompactJson> {
        match self {
            Self::Insert(body) | Self::Patch(body) | Self::Put(body) | Self::Call(_, body) => Some(body),
            Self::Delete => None,
        }
    }

    pub fn needs_fingerprint(&self) -> bool {
        matches!(self, Self::Patch(_))
            || matches!(self, Self::Call(_, body) if body.to_value().get("fingerprint").is_some())
    }
}

#[derive(Clone, Debug)]
pub enum Wait {
    Healthy(HealthWait),
    /// A finished operation has not yet reached Google's proxies.
    Settled,
    /// Nobody has changed those of the services that have the routes. It follows every look at health.
    Capacities(Capacities),
    /// The proxy still has these. Setting its certificates takes no fingerprint.
    Certificates {
        proxy: Link,
        expected: Vec<Link>,
    },
    /// They were running when the balancer was read, so it has to be read again after them.
    Operations(Vec<Operation>),
    NegsReady {
        context: String,
        service: ObjectName,
        port: u16,
    },
}

#[derive(Clone, Debug)]
pub struct HealthWait {
    pub service: Link,
    pub target: ServicePortRef,
    /// The backends that are about to carry the traffic.
    pub backends: Vec<Backend>,
    /// They are new, so health is worth waiting for. Otherwise they must be healthy already.
    pub is_arrival: bool,
    /// The traffic moves after a short wait even if they stay unhealthy.
    pub is_optional: bool,
    /// No URL map refers to the service yet, so Google may not be probing it.
    pub may_need_warm_up: bool,
    /// There is no need to look.
    pub is_passed: bool,
}

#[derive(Clone)]
pub struct HealthWatch {
    pub service: Link,
    pub target: ServicePortRef,
    /// Each of these sets must keep a healthy backend, as requests may not fail over from one to another.
    pub backends: Vec<Vec<Backend>>,
    /// How long a failure takes to show.
    pub duration: Duration,
    /// Makes the change, and stores the health check that it replaces. `None` if an interrupted run has done that.
    pub begin: Option<ComputeWrite>,
    /// Drops the stored health check.
    pub keep: ComputeWrite,
    /// Restores it.
    pub undo: ComputeWrite,
    /// An interrupted run changed the health check, and may have turned the backends unhealthy.
    pub is_resumed: bool,
}

/// How long to wait for what.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For an operation to reach Google's proxies.
    pub settle: Duration,
    /// For new backends to turn healthy, and for GKE to make NEGs.
    pub health: Duration,
}

impl Timeouts {
    /// How long to wait for the rest, once something is ready: a second cluster, or another zone's NEG.
    pub fn grace(self) -> Duration {
        self.settle.max(SHORTEST_GRACE).min(self.health)
    }
}
