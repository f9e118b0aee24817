//! Backend services: attach and raise first, then lower, and detach last.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::backend_defaults;
use super::scheme::StageFields;
use crate::model::compute::Features;
use crate::model::{
    Backend, BackendService, Change, Compare, Field, Goal, IapClient, Kind, LoadBalancer, Phase,
    ResourceType, Setting, Snapshot, Wanted, compute,
};

pub static KIND: Kind = Kind::new(
    ResourceType::BACKEND_SERVICE.collection,
    "backend service",
    &[
        Field("backends", Compare::Keyed("group"), Change::Patch),
        Field("cdnPolicy", Compare::Unordered, Change::Patch),
        Field("customRequestHeaders", Compare::Headers, Change::Patch),
        Field("customResponseHeaders", Compare::Headers, Change::Patch),
        Field(STAGE.state, Compare::Meaning(stage), Change::Patch),
        Field("iap", Compare::WithSecret("oauth2ClientSecret"), Change::Patch),
        Field("securityPolicy", Compare::Value, Change::OnlyByCall("setSecurityPolicy")),
    ],
);

const STAGE: StageFields = StageFields {
    state: "externalManagedMigrationState",
    percentage: "externalManagedMigrationTestingPercentage",
};

pub fn want(desired: &LoadBalancer, snapshot: &Snapshot, wanted: &mut Wanted) {
    let awaits_negs = desired.backends().any(Backend::is_awaited);
    for service in desired.services.values() {
        let found = snapshot.backend_services.get(&service.link);
        let original =
            service.copy_of.as_ref().and_then(|link| desired.services.get(link)).unwrap_or(service);
        // What the files leave out comes from here: the service itself, the one that it copies, or one that is replaced.
        let model = [&original.link]
            .into_iter()
            .chain(&original.replaces)
            .find_map(|link| snapshot.backend_services.get(link));
        let inherited =
            model.filter(|_| found.is_none()).map(compute::BackendService::settings).unwrap_or_default();
        let mut goal = Goal::new(&KIND, service.link.clone(), inherited.into()).made_with(json!({
            "description": snapshot.balancer.service_description(service),
            "loadBalancingScheme": service.stage.scheme().as_str(),
            "protocol": service.protocol,
        }));
        if let Some(model) = model.filter(|_| service.copy_of.is_some()) {
            goal.set(Phase::Build, json!({"healthChecks": model.health_checks}));
            if let Some(found) = found {
                goal.set(Phase::Build, undeclared_settings(service, model, found).into());
            }
        }
        if snapshot.current.services.get(&service.link).is_some_and(|old| old.is_import != service.is_import)
        {
            goal.set(Phase::Build, json!({"description": snapshot.balancer.service_description(service)}));
        }
        set_settings(&mut goal, service, model, snapshot);
        set_backends(&mut goal, service, found, model, snapshot.serving(&service.link).is_some());
        if let Some((check, _)) = &original.health_check {
            goal.set(Phase::Build, json!({"healthChecks": [check]}));
        }
        if let Some(name) = &service.port_name {
            goal.set(Phase::Build, json!({"portName": name}));
        }
        if let Some(from) = found.map(compute::BackendService::stage).filter(|from| *from != service.stage) {
            goal.set(Phase::Shift, STAGE.between(from, service.stage));
        }
        goal.origin = Some(service.origin());
        // The next round starts when this one has ended, so a new service that went ahead would hold up the others.
        let is_held = service.backends.iter().any(Backend::is_awaited) || (awaits_negs && found.is_none());
        goal.awaits = is_held.then_some("the NEGs' names");
        wanted.goals.push(goal);
    }
}

fn stage(service: &Value) -> BTreeMap<String, Value> {
    STAGE.meaning(compute::BackendService::deserialize(service).unwrap_or_default().stage())
}

/// What makes a temporary copy follow the edits that were made to its original by hand.
fn undeclared_settings(
    copy: &BackendService,
    original: &compute::BackendService,
    found: &compute::BackendService,
) -> compute::OtherFields {
    let lists = found.settings().into_iter().filter(|(_, value)| value.is_array());
    let mut settings: compute::OtherFields = lists.map(|(field, _)| (field, json!([]))).collect();
    settings.extend(original.settings());
    // Google takes the other logging fields only with logging on.
    if Features::of(&settings).log_config.enable != Some(true) {
        settings.insert("logConfig".into(), json!({"enable": false}));
    }
    settings.retain(|field, _| !copy.settings.contains_key(field));
    settings
}

/// Protection is added first, and taken away only once the routes are as declared.
fn set_settings(
    goal: &mut Goal,
    service: &BackendService,
    before: Option<&compute::BackendService>,
    snapshot: &Snapshot,
) {
    let found = snapshot.current.services.get(&service.link);
    let loses_iap = service.iap == Setting::Off
        && snapshot.serving(&service.link).is_some_and(|old| old.iap.on().is_some());
    let iap_phase = if loses_iap { Phase::Retire } else { Phase::Build };
    for (field, value) in service.settings.clone() {
        // CDN cannot be on while IAP is.
        let is_cdn = ["enableCDN", "cdnPolicy"].contains(&field.as_str());
        goal.set(if is_cdn { iap_phase } else { Phase::Build }, json!({field: value}));
    }
    let (declared, before) =
        (Features::of(&service.settings), before.map(|before| Features::of(&before.other)));
    if found.is_none() {
        goal.set(Phase::Build, backend_defaults::logging(&declared, before.as_ref()));
    }
    for fields in backend_defaults::cdn(declared, before.unwrap_or_default()) {
        goal.set(iap_phase, json!({"cdnPolicy": fields}));
    }
    match &service.security_policy {
        Setting::On(policy) => goal.set(Phase::Build, json!({"securityPolicy": policy})),
        Setting::Off => goal.set(Phase::Retire, json!({"securityPolicy": ""})),
        Setting::AsFound => {}
    }
    let with_client =
        |id: &str, secret: &str| json!({"enabled": true, "oauth2ClientId": id, "oauth2ClientSecret": secret});
    let stored = snapshot.backend_services.get(&service.link);
    let has_stored_client = stored.is_some_and(|found| !found.iap.oauth2_client_id.trim().is_empty());
    let iap = match &service.iap {
        Setting::On(IapClient::Own { id, secret: Some(secret) }) => with_client(id, secret.expose()),
        // A single space is how Google is told to forget a stored client.
        Setting::On(IapClient::Google) if has_stored_client => with_client(" ", " "),
        Setting::On(_) => json!({"enabled": true}),
        Setting::Off => json!({"enabled": false}),
        Setting::AsFound => return,
    };
    goal.set(iap_phase, json!({"iap": iap}));
}

fn set_backends(
    goal: &mut Goal,
    service: &BackendService,
    found: Option<&compute::BackendService>,
    model: Option<&compute::BackendService>,
    is_serving: bool,
) {
    let [found, model] = [found, model].map(|one| one.map_or(&[][..], |one| &one.backends));
    let (mut raised, mut last) = (Vec::new(), Vec::new());
    for backend in &service.backends {
        let before = found.iter().find(|entry| entry.group == backend.group);
        let of_original =
            || model.iter().find(|entry| service.copy_of.is_some() && entry.group == backend.group);
        let entry = backend.to_entry(before.or_else(of_original));
        let higher = before.filter(|before| backend.capacity < Backend::from(*before).capacity);
        raised.push(higher.unwrap_or(&entry).clone());
        last.push(entry);
    }
    // Google refuses to drain an only backend. Whoever asks for that has been told.
    if let ([only], [before]) = (&service.backends[..], found)
        && !only.has_capacity()
        && before.group == only.group
    {
        last.clone_from(&raised);
    }
    let leaving: Vec<_> =
        found.iter().filter(|entry| service.backend(&entry.group).is_none()).cloned().collect();
    if !is_serving || (leaving.is_empty() && raised == last) {
        return goal.set(Phase::Build, json!({"backends": last}));
    }
    goal.set(Phase::Build, json!({"backends": ([raised, leaving.clone()].concat())}));
    // With nothing left to take the traffic, a drain would gain nothing, and Google refuses it for an only backend.
    if !last.is_empty() {
        let drained = leaving.iter().map(|entry| Backend::from(entry).leaving().to_entry(Some(entry)));
        goal.set(Phase::Shift, json!({"backends": Vec::from_iter(last.iter().cloned().chain(drained))}));
    }
    if !leaving.is_empty() {
        goal.set(Phase::Retire, json!({"backends": last}));
    }
}
