//! The design's seven promises, as checks of one command.

use mci::sandbox::{Api, Landing, Logged, Request};

use super::act::{Act, Ending};
use super::outcome::{has_failed_for, is_as_asked, is_plainly_allowed};
use super::picture::NEIGHBOURS_ADDRESS;
use super::script::{Command, PATHS, Protection, Takeover};
use super::stage::tunings;
use super::trouble::{Trouble, VERDICT};

pub type Verdict = Result<(), String>;
type Check = fn(&Act) -> Verdict;

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}
pub(super) use ensure;

pub const PROMISES: [(&str, Check); 9] = [
    ("the truth", tells_the_truth),
    ("check, then write", checks_then_writes),
    ("make before break", makes_before_it_breaks),
    ("never unprotected", never_unprotects),
    ("unknown is not absent", takes_no_unknown_for_absent),
    ("only what is ours", changes_only_ours),
    ("watch undoes nobody", super::following::undoes_nobody),
    ("every wait has a deadline", ends_in_time),
    ("no state file", writes_no_file),
];

fn tells_the_truth(act: &Act) -> Verdict {
    if matches!(act.step.trouble, Trouble::OperationFails(_)) && act.faults_struck > 0 {
        // `change-scheme` takes a refusal of one of its short cuts for a reason to go on without them.
        let may_go_on = act.output().contains("That step was refused");
        ensure!(
            act.status() == Some(1) || may_go_on,
            "an operation failed, but the exit status is {:?}",
            act.status()
        );
        ensure!(act.output().contains(VERDICT), "an operation failed, and Google's words are not shown");
    }
    match act.status() {
        Some(0) => is_as_asked(act),
        Some(1) if super::reports::has_found_something_broken(act) => Ok(()),
        Some(1) => {
            ensure!(
                act.output().contains("Error") && !act.output().contains("Success."),
                "it shows no error"
            );
            super::workflows::has_gone_back(act)
        }
        Some(3) if matches!(act.step.command, Command::Plan(_)) => Ok(()),
        Some(status) => Err(format!("the exit status is {status}")),
        None => Ok(()),
    }
}

/// With no lasting fault, only health can be a surprise. Any other failure is a refusal.
fn checks_then_writes(act: &Act) -> Verdict {
    let output = act.output();
    let is_hit = (act.step.trouble.is_lasting() && act.faults_struck > 0) || act.has_lost_a_group();
    let is_timed_out = act.step.trouble.needs_timeout() && output.contains("timed out");
    let has_failed = act.status() == Some(1) && !is_hit && !is_timed_out;
    ensure!(!has_failed || !is_plainly_allowed(act), "it failed for no reason");
    let error = act.error();
    let finishes_going_back = act.was_killed && error.contains("an earlier run of this migration failed");
    // GKE's frozen controller cannot follow a new node port, so a takeover that resumes has to let it go again.
    let has_drifted = error.contains("has another port") && error.contains("the takeover went back");
    let is_for_health =
        act.stage.is_ailing && (error.contains("health") || finishes_going_back || has_drifted);
    let is_drain = matches!(act.step.command, Command::SetCapacity(..));
    ensure!(
        is_drain
            || !error.contains("has been edited")
            || act.writes.iter().all(|write| is_beside(act, write)),
        "it wrote beside an edited description"
    );
    // `watch` follows what it can, and fails for the rest.
    let is_partial = output.contains("is up to date only in part");
    ensure!(!act.step.only_reads() || act.writes.is_empty(), "it only reads, but wrote");
    // An `--abort` that was killed at its last write has left its rerun nothing to do.
    let had_ended = act.was_killed && error.contains("Error: no ") && error.contains("is under way");
    if has_failed
        && !is_for_health
        && !is_partial
        && !had_ended
        && !super::workflows::has_failed_its_check(act)
    {
        // With `--all`, one balancer's refusal does not stop the other. `apply` checks them all first.
        let is_apply = matches!(act.step.command, Command::Create { .. });
        let goes_on = |name| act.includes_neighbour() && !is_apply && !has_failed_for(act, name);
        let is_excused = |write: &&Logged| match (goes_on("app"), goes_on("twin")) {
            (true, false) => !write.path.contains("--twin"),
            (false, true) => !write.path.contains("--app"),
            _ => false,
        };
        let write = act.writes.iter().find(|write| !is_excused(write));
        ensure!(write.is_none(), "it failed, but wrote");
    }
    let passing = [
        "Too many requests",
        "Rate Limit",
        "Internal error",
        "resourceNotReady",
        "no answer from",
        "not in the form",
    ];
    ensure!(
        !has_failed || !passing.iter().any(|words| error.contains(words)),
        "a passing fault made it fail"
    );
    Ok(())
}

/// Whether `--all` may have made this write for the neighbour.
fn is_beside(act: &Act, write: &Logged) -> bool {
    act.includes_neighbour() && !write.path.contains("--app")
}

fn is_neighbours(request: &Request) -> bool {
    request.address.as_deref() == Some(NEIGHBOURS_ADDRESS)
}

fn makes_before_it_breaks(act: &Act) -> Verdict {
    for seen in &act.observations {
        let Some(before) = act.before.spread(&seen.request) else { continue };
        let mut allowed: Vec<&str> = before.landings().map(|landing| landing.service.as_str()).collect();
        let other = act.step.trouble.other_command();
        let is_wanted_by_other = match other {
            Some(Command::Create { wish, .. }) => {
                allowed.extend(wish.services);
                if seen.request.https { wish.certificate.is_some() } else { wish.allows_http }
            }
            Some(Command::Delete { .. }) => false,
            _ => true,
        };
        let is_wanted = match &act.step.command {
            _ if is_neighbours(&seen.request) => !(act.step.is_for_all && act.step.allows_outage),
            _ if act.step.allows_outage || !is_wanted_by_other => false,
            Command::Create { wish, .. } => {
                allowed.extend(
                    PATHS.iter().position(|path| *path == seen.request.path).map(|at| wish.services[at]),
                );
                if seen.request.https { wish.certificate.is_some() } else { wish.allows_http }
            }
            Command::Delete { .. } => false,
            _ => true,
        };
        let is_served =
            seen.outcome.is_ok() && seen.landings.iter().all(|at| allowed.contains(&at.service.as_str()));
        ensure!(is_served || !is_wanted, "after {}, {:?} meets {:?}", seen.after, seen.request, seen.outcome);
    }
    Ok(())
}

/// Unless `admin` was open already, or is asked to be.
fn never_unprotects(act: &Act) -> Verdict {
    let is_open = |landing: &Landing| landing.service == "admin" && !landing.is_protected();
    let is_bare = |service: &serde_json::Value| {
        service["securityPolicy"].is_null() && service["iap"]["enabled"] != true
    };
    let routed = act.before.capacities();
    let was_open = |landing: &Landing| {
        let name = landing.backend_service.as_str();
        let is_admins = |name: &str| {
            act.before.named("backendServices", name)["description"].to_string().contains("admin")
        };
        let mut earlier = act.before.served.iter().flat_map(|(_, spread)| spread.landings());
        earlier.any(|landing| is_open(landing) && landing.backend_service.starts_with("k8s"))
            || routed.keys().any(|other| {
                (*other == name || is_admins(other)) && is_bare(act.before.named("backendServices", other))
            })
    };
    let mut commands = [&act.step.command].into_iter().chain(act.step.trouble.other_command());
    if commands
        .any(|command| matches!(command, Command::Create { wish, .. } if wish.protection == Protection::Off))
    {
        return Ok(());
    }
    for seen in &act.observations {
        let opened = seen.landings.iter().find(|landing| is_open(landing) && !was_open(landing));
        ensure!(opened.is_none(), "after {}, {:?} lands at {opened:?}", seen.after, seen.request);
    }
    Ok(())
}

/// What it wrongly deletes or leaves shows in the other checks. This one is about what it makes and says.
fn takes_no_unknown_for_absent(act: &Act) -> Verdict {
    // Beside another command, a resource can really appear or vanish.
    if !act.step.trouble.is_lasting() || act.step.trouble.other_command().is_some() {
        return Ok(());
    }
    let repeated = act.writes.iter().find(|write| write.method == "POST" && write.status == 409);
    ensure!(repeated.is_none(), "it made what exists: {repeated:?}");
    let output = act.output().replace(
        "Load balancer app does not exist",
        if act.before.status().is_some() { "does not exist" } else { "" },
    );
    let output = output.replace("does not exist, so mci makes", "");
    ensure!(
        !output.contains("does not exist") && !output.contains("is not reserved"),
        "it denies what exists"
    );
    ensure!(act.before.ours.is_empty() || !output.contains("There is nothing of"), "it denies the balancer");
    Ok(())
}

fn changes_only_ours(act: &Act) -> Verdict {
    let Act { before, after, .. } = act;
    let is_foreign = |name: &String| {
        let is_neighbours =
            name.ends_with("--twin") || name.starts_with("Ingress twin ") || name.starts_with("\"mci");
        !(is_neighbours && act.includes_neighbour())
    };
    // With no Ingress left, GKE's controller deletes the groups that nothing uses.
    let went_with_its_group = |name: &str| {
        let group =
            name.rsplit_once(' ').map(|(_, link)| link).filter(|link| link.contains("/instanceGroups/"));
        act.stage.setup.gke.is_some() && group.is_some_and(|link| act.stage.world.sandbox.get(link).is_none())
    };
    for (name, value) in
        before.foreign.iter().filter(|(name, _)| is_foreign(name) && !went_with_its_group(name))
    {
        ensure!(
            after.foreign.get(name) == Some(value),
            "{name} was {value}, and is {:?}",
            after.foreign.get(name)
        );
    }
    for write in act.writes.iter().filter(|write| write.api == Api::Compute) {
        let target = write.path.trim_start_matches("/compute/v1").to_owned() + "/";
        let mut links = before
            .foreign
            .keys()
            .filter(|name| is_foreign(name))
            .filter_map(|link| link.strip_prefix("https://")?.split_once("/v1"));
        ensure!(!links.any(|(_, path)| target.starts_with(&format!("{path}/"))), "it wrote {write}");
        ensure!(write.method != "DELETE" || !target.contains("/instanceGroups/"), "it wrote {write}");
        // Of GKE's own, only the groups are shared, and only the rules are taken over.
        let is_shared = ["/instanceGroups/", "/forwardingRules/"].iter().any(|part| target.contains(part));
        let may_delete =
            matches!(act.step.command, Command::Takeover(Takeover::Finish)) && write.method == "DELETE";
        ensure!(!target.contains("/k8s") || is_shared || may_delete, "it wrote {write}");
    }
    let is_finish = matches!(act.step.command, Command::Takeover(Takeover::Finish));
    ensure!(is_finish || before.is_held_by_gke == after.is_held_by_gke, "GKE has lost its Ingress");
    // A takeover declares the settings that GKE's balancer has.
    let is_takeover = matches!(act.step.command, Command::Takeover(Takeover::Switch));
    let is_undeclared = |collection| !is_takeover || collection == "firewalls";
    for (collection, field, value) in
        tunings().into_iter().filter(|(collection, ..)| is_undeclared(*collection))
    {
        for old in before.all(collection).filter(|old| old[field] == value) {
            let new = after.all(collection).find(|new| new["id"] == old["id"]).unwrap_or(old);
            ensure!(new[field] == value, "{} lost its {field}", old["name"]);
        }
    }
    if act.step.trouble.other_command().is_some() || is_takeover {
        // The other command may have deleted a backend service that this one made anew.
        return Ok(());
    }
    // A backend service that replaces another inherits its settings.
    let [(collection, field, value), ..] = tunings();
    for (request, spread) in &before.served {
        let successors = after.spread(request).into_iter().flat_map(|spread| spread.landings());
        for (old, new) in spread.landings().zip(successors).filter(|(old, new)| old.service == new.service) {
            let was_tuned = before.named(collection, &old.backend_service)[field] == value;
            let is_tuned = after.named(collection, &new.backend_service)[field] == value;
            let is_given_back = new.backend_service.starts_with("k8s");
            ensure!(
                is_tuned || !was_tuned || is_given_back,
                "{} did not inherit the {field}",
                new.backend_service
            );
        }
    }
    Ok(())
}

fn ends_in_time(act: &Act) -> Verdict {
    ensure!(!matches!(act.ending, Ending::Stuck), "it did not end");
    if matches!(act.step.trouble, Trouble::OperationNeverEnds(_)) && act.faults_struck > 0 {
        ensure!(act.output().contains("timed out after 2s while:\n"), "it does not say what it waited for");
    }
    Ok(())
}

fn writes_no_file(act: &Act) -> Verdict {
    ensure!(act.files_in_home == 0 && act.before.files == act.after.files, "it wrote a file");
    ensure!(act.stage.world.sandbox.strays().is_empty(), "it called something else");
    Ok(())
}
