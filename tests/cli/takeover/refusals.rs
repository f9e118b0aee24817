//! What a takeover refuses, and what is refused during one.

use mci::sandbox::{Effect, Fault, IngressAddress, Naming};
use serde_json::json;

use super::{ABORT, DEPLOY, FINISH, Live, RENAME, TAKEOVER, USUAL};
use crate::world::World;

#[test]
fn create_points_to_takeover() {
    let live = USUAL.live();
    let refusal = live.refused_with(&format!("{DEPLOY} old"), "PORT_IN_USE");
    assert!(
        refusal.contains("mci takeover app --from-cluster default/shop") && !refusal.contains("remove"),
        "{refusal}"
    );
}

#[test]
fn an_ingress_that_gke_does_not_serve_well_is_refused() {
    let live = USUAL.live();
    live.refused_with(&TAKEOVER.replace("shop", "absent"), "MISSING_OBJECT");
    live.sandbox.apply("new", live.manifest.clone()).unwrap();
    assert!(live.refused_with(&TAKEOVER.replace("old", "new"), "CANNOT_TAKE_OVER").contains("finalizer"));

    let proxy = live.sandbox.list("targetHttpProxies")[0]["selfLink"].clone();
    live.sandbox
        .seed("forwardingRules", json!({"name": "by-hand", "target": proxy, "portRange": "8080"}))
        .unwrap();
    assert!(live.refused_with(TAKEOVER, "CANNOT_TAKE_OVER").contains("by-hand"));
    live.sandbox.remove("forwardingRules/by-hand").unwrap();

    live.edit_ingress(|ingress| ingress["spec"]["defaultBackend"]["service"]["name"] = "absent".into());
    assert!(live.refused_with(TAKEOVER, "CANNOT_TAKE_OVER").contains("GKE's controller fails"));
    live.refused(TAKEOVER).says(&["If it is fixed already, run this again after"]);
}

#[test]
fn a_missing_right_is_found_before_anything_is_built() {
    for fault in [
        Fault::new(Effect::Forbidden("list".into())).path("/events"),
        Fault::new(Effect::Forbidden("update".into())).method("PUT").path("/ingresses/"),
    ] {
        let live = USUAL.live();
        live.sandbox.inject(fault);
        live.refused_with(TAKEOVER, "CLUSTER_ERROR");
    }
}

#[test]
fn a_switch_that_google_refuses_goes_back() {
    let live = USUAL.live();
    live.sandbox.inject(Fault::new(Effect::PolicyViolated).path("setTarget").body("mci1-tp--app"));
    assert_eq!(live.run(&format!("{TAKEOVER} -o json")).exits(1).codes().last().unwrap(), "WENT_BACK");
    live.assert_given_back();
    live.assert_no_failed_request();
}

#[test]
fn the_way_back_stays_open_until_the_takeover_is_finished() {
    let live = USUAL.live();
    for line in [ABORT, FINISH, RENAME] {
        live.refused_with(line, "NO_TAKEOVER");
    }
    live.ok(TAKEOVER);
    live.write_ingress(&live.manifest);
    for line in [
        "delete app -k kubeconfig",
        "add-clusters app -k kubeconfig --kubecontexts new -i ingress.yaml",
        "migrate app --from old --to new -k kubeconfig -i ingress.yaml",
        "create app -i ingress.yaml -k kubeconfig --force",
        "change-scheme app --to managed",
        RENAME,
    ] {
        live.refused_with(line, "TAKEOVER_UNDER_WAY");
    }
    live.refused_with(&TAKEOVER.replace("old", "new"), "UNKNOWN_CLUSTER");
    live.refused_with(&TAKEOVER.replace("shop", "other"), "ANOTHER_BALANCERS_INGRESS");
    live.converge(&format!("{DEPLOY} old"));
    live.ok(ABORT);
    live.refused_with(FINISH, "TAKEOVER_UNDER_WAY");
    live.assert_given_back();
    live.assert_no_failed_request();
}

#[test]
fn a_tool_that_owns_the_ingress_is_named_with_what_to_pause() {
    for (key, tool, advice) in [
        ("meta.helm.sh/release-name", "Helm", "helm upgrade"),
        ("argocd.argoproj.io/tracking-id", "Argo CD", "--sync-policy none"),
        ("kustomize.toolkit.fluxcd.io/name", "Flux", "flux suspend"),
        ("configmanagement.gke.io/managed", "Config Sync", "managed: disabled"),
    ] {
        let live = Live::new(USUAL.clusters(), &USUAL.ingress().annotation(key, "shop"));
        live.ok(&format!("{TAKEOVER} --dry-run")).says(&[&format!("{tool} manages the Ingress"), advice]);
    }
}

#[test]
fn it_needs_one_ingress_one_cluster_and_one_goal() {
    let world = World::new();
    for line in [
        "app -k kubeconfig --kubecontexts eu",
        "app --from-cluster default/shop -k kubeconfig",
        "app --abort --finish",
    ] {
        world.run(&format!("takeover {line}")).exits(2);
    }
    world.ok(crate::world::CREATE);
    world.refused_with(
        "takeover app --from-cluster default/app -k kubeconfig --kubecontexts eu",
        "NO_TAKEOVER",
    );
}

#[test]
fn a_second_balancer_cannot_take_a_frozen_ingress() {
    let live = USUAL.live();
    live.ok(TAKEOVER);
    let refusal = live.refused_with(&TAKEOVER.replace("app", "other"), "ANOTHER_BALANCERS_INGRESS");
    assert!(refusal.contains("the takeover of app"), "{refusal}");
}

#[test]
fn a_check_that_would_not_run_is_never_taken_in_silence() {
    let live = USUAL.live();
    live.ok(TAKEOVER);
    live.ok(&format!("{TAKEOVER} --check false")).says(&["the check was not run"]);
    for line in [ABORT, FINISH, RENAME] {
        live.run(&format!("{line} --check false")).exits(2);
    }
}

#[test]
fn a_group_that_cannot_be_listed_is_not_taken_for_absent_though_the_services_suit_negs() {
    let kind = super::Kind(Naming::V2, IngressAddress::Named, false);
    let world = kind.clusters();
    for name in ["web", "api"] {
        world.deploy(&kind.service(name).annotation(super::NEG, r#"{"exposed_ports": {"80": {}}}"#));
    }
    let live = Live::new(world, &kind.ingress());
    live.sandbox.inject(Fault::new(Effect::Unreachable("zones/us-east1-b".into())));
    live.ok(TAKEOVER).never_shows("does not exist");
    live.assert_no_failed_request();
}

#[test]
fn a_balancer_that_became_managed_on_its_second_address_must_go_back_first() {
    let live = USUAL.live();
    live.ok(TAKEOVER);
    live.ok(ABORT);
    live.ok("change-scheme app --to managed --stage-wait 0");
    assert!(live.refused_with(TAKEOVER, "CANNOT_TAKE_OVER").contains("has left the classic scheme"));
    live.ok("change-scheme app --to classic --stage-wait 0");
    live.ok(TAKEOVER);
    live.assert_no_failed_request();
}
