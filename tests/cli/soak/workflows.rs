//! What `migrate`, `change-scheme` and `takeover` must leave.

use mci::sandbox::Spread;

use super::act::Act;
use super::outcome::{each_service, set};
use super::picture::{Picture, is_copy, is_gkes, text};
use super::promises::{Verdict, ensure};
use super::script::{Check, Command, Migration, Name, Takeover};
use super::trouble::Trouble;

pub fn has_migrated(act: &Act, migration: Migration) -> Verdict {
    let Migration { from, to, removes, .. } = migration;
    if let Some(share) = migration.pauses_at() {
        return has_paused(act, from, to, share);
    }
    has_no_migration(&act.after)?;
    each_service(act, |expected, found| {
        let taken_over = found.get(to).filter(|percents| !percents.contains(&0)).cloned();
        expected.insert(to, taken_over.unwrap_or([100].into()));
        if removes { drop(expected.remove(from)) } else { set(expected, from, 0) }
    })
}

/// Exactly the share of each request goes through a copy, and no other cluster's capacity has changed.
fn has_paused(act: &Act, from: Name, to: Name, share: u8) -> Verdict {
    let Act { before, after, .. } = act;
    let was_drained =
        before.capacities().values().filter_map(|one| one.get(from)).all(|percents| *percents == [0].into());
    if after.stored("Migration").is_null() && was_drained {
        // There was nothing left to move.
        return has_no_migration(after);
    }
    ensure!(after.stored("Migration")["Paused"] == true, "it is not paused");
    // Before a takeover's switch, GKE answers at the address.
    let is_ours = |spread: &Spread| spread.landings().all(|at| at.backend_service.ends_with("--app"));
    for (request, spread) in after.served.iter().filter(|(_, spread)| is_ours(spread)) {
        let through_copies = spread
            .0
            .iter()
            .filter(|(answer, _)| answer.landing().is_some_and(|at| is_copy(&at.backend_service)));
        let found: f64 = through_copies.map(|(_, part)| part * 100.0).sum();
        let is_exact = (found - f64::from(share)).abs() < 1e-6;
        ensure!(is_exact, "{request:?} has a share of {found}");
    }
    ensure!(before.capacities().keys().eq(after.capacities().keys()), "the backend services differ");
    each_service(act, |expected, found| expected.extend(found.get(to).map(|percents| (to, percents.clone()))))
}

pub fn has_no_migration(picture: &Picture) -> Verdict {
    ensure!(picture.status().is_some() && picture.stored("Migration").is_null(), "it is still under way");
    let names = picture.all("backendServices").map(|service| text(service, "name"));
    let (copies, originals): (Vec<_>, Vec<_>) = names.partition(|name| is_copy(name));
    // A deploy that failed may have made a backend service and its copies. Its rerun deletes those.
    let unrouted = originals.iter().filter(|name| !picture.capacities().contains_key(*name)).count();
    let is_routed = |name: &&str| {
        picture.served.iter().any(|(_, spread)| spread.landings().any(|at| at.backend_service == *name))
    };
    ensure!(copies.len() <= 2 * unrouted && !copies.iter().any(is_routed), "{copies:?} are left");
    Ok(())
}

pub fn has_changed_scheme(act: &Act, to: Name, check: Check) -> Verdict {
    let is_fresh = act.before.is_at_rest() && !act.was_killed;
    ensure!(check != Check::Fails || !is_fresh || act.writes.is_empty(), "it passed a check that fails");
    has_scheme(&act.after, to)?;
    each_service(act, |_, _| {})
}

/// In the status, and in every backend service and forwarding rule.
pub fn has_scheme(picture: &Picture, scheme: &str) -> Verdict {
    ensure!(picture.stored("SchemeChange").is_null(), "the change of scheme is still under way");
    let stored = picture.stored("Scheme");
    ensure!(stored.as_str().unwrap_or("classic") == scheme, "the status has the scheme {stored}");
    let expected = if scheme == "managed" { "EXTERNAL_MANAGED" } else { "EXTERNAL" };
    let routed = picture.capacities().into_keys().map(|name| picture.named("backendServices", name));
    for resource in routed.chain(picture.all("forwardingRules")) {
        ensure!(resource["loadBalancingScheme"] == expected, "{} is not {scheme}", resource["name"]);
    }
    Ok(())
}

pub fn has_taken_over(act: &Act, form: Takeover) -> Verdict {
    let sandbox = &act.stage.world.sandbox;
    // It must hold past the controller's next sync.
    sandbox.resync("eu").unwrap();
    act.stage.world.settle();
    let ip = sandbox.get("addresses/mine").unwrap()["address"].clone();
    let rules =
        Vec::from_iter(sandbox.list("forwardingRules").into_iter().filter(|rule| rule["IPAddress"] == ip));
    let is_given_back = form == Takeover::Abort;
    ensure!(
        !rules.is_empty() && rules.iter().all(|rule| is_gkes(rule) == is_given_back),
        "the rules are {rules:?}"
    );
    let stage = act.after.stored("Takeover")["Stage"].clone();
    let is_held = act.stage.is_held_by_gke();
    let is_right = match form {
        Takeover::Switch if act.before.stored("Takeover")["Stage"] == "finished" => stage == "finished",
        Takeover::Switch => stage == "switched" && is_held,
        Takeover::Abort => stage == "built" && is_held,
        Takeover::Finish => {
            stage == "finished" && !is_held && sandbox.list("urlMaps").iter().all(|map| !is_gkes(map))
        }
        Takeover::Rename => rules.iter().all(|rule| text(rule, "name").starts_with("mci1-")),
    };
    ensure!(is_right, "the stage is {stage}, and GKE holds the Ingress: {is_held}");
    Ok(())
}

pub fn has_failed_its_check(act: &Act) -> bool {
    let check = match act.step.command {
        Command::Migrate(migration) => migration.check,
        Command::ChangeScheme { check, .. } => check,
        _ => Check::None,
    };
    let error = act.error();
    check == Check::Fails && (error.contains("the check failed") || error.contains("an earlier run of this"))
}

/// After its check has failed, and with nothing else in its way.
pub fn has_gone_back(act: &Act) -> Verdict {
    let Act { before, after, .. } = act;
    let is_undisturbed =
        matches!(act.step.trouble, Trouble::None | Trouble::Passing(_)) && !act.stage.is_ailing;
    if !has_failed_its_check(act) || !is_undisturbed || !before.is_at_rest() || before.status().is_none() {
        return Ok(());
    }
    has_no_migration(after)?;
    has_scheme(after, before.stored("Scheme").as_str().unwrap_or("classic"))?;
    // The new cluster stays attached, with no traffic. Attaching it has undone a removal that died half way.
    each_service(act, |expected, found| {
        for (cluster, percents) in found {
            let is_joining =
                matches!(act.step.command, Command::Migrate(migration) if migration.to == *cluster);
            if is_joining && percents.is_subset(&before.capacities_before_leaving(cluster)) {
                expected.insert(cluster, percents.clone());
            }
            expected.entry(cluster).or_insert([0].into());
        }
    })
}
