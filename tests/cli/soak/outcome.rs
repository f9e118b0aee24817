//! The model: what the world must be like after a command that exited 0.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::act::Act;
use super::picture::{Capacities, Picture, capacities, is_copy, text};
use super::promises::{Verdict, ensure};
use super::script::{Command, PATHS, Protection, Wish};
use super::stage::PAIRS;
use super::trouble::Trouble;
use super::{reports, workflows};
use crate::world::{http, https};

pub fn is_as_asked(act: &Act) -> Verdict {
    if act.step.is_dry_run {
        return Ok(());
    }
    if let Some(other) = act.step.trouble.other_command() {
        return is_as_asked_beside(act, other);
    }
    let Act { before, after, .. } = act;
    match act.step.command {
        _ if is_skipped(act) => each_service(act, |_, _| {}),
        Command::Create { ref wish, .. } => {
            has_the_clusters(act, wish)?;
            has_the_front(act, wish)?;
            serves_the_routes(act, wish)?;
            has_the_scheme(act, wish)?;
            has_no_orphan(after)
        }
        Command::SetCapacity(cluster, percent) => {
            ensure!(!before.capacities().is_empty(), "there is no balancer");
            for (_, service) in
                after.foreign.iter().filter(|(link, _)| act.step.is_for_all && link.ends_with("--twin"))
            {
                let found = capacities(service).remove(cluster);
                ensure!(found.iter().flatten().all(|one| *one == percent), "the neighbour has {found:?}");
            }
            // While a migration has a share, a new cluster that had no traffic gets its capacity in that share alone.
            let shares = Vec::from_iter(
                after.all("backendServices").filter(|one| text(one, "name").starts_with("mci1-be-share-")),
            );
            let is_in_share = before.stored("Migration")["To"] == cluster
                && !shares.is_empty()
                && shares.iter().all(|share| capacities(share).get(cluster) == Some(&[percent].into()));
            each_service(act, |expected, found| {
                let stays_out = [&*expected, found].iter().all(|one| one.get(cluster) == Some(&[0].into()));
                if !(is_in_share && stays_out) {
                    set(expected, cluster, percent);
                }
            })
        }
        Command::Add { cluster, drained } => {
            ensure!(is_listed(after, cluster), "the status lacks {cluster}");
            let is_new =
                before.all("backendServices").all(|service| !capacities(service).contains_key(cluster));
            let restored = before.capacities_before_leaving(cluster);
            each_service(act, |expected, found| {
                if let Some(percents) = found.get(cluster).filter(|percents| percents.is_subset(&restored)) {
                    expected.insert(cluster, percents.clone());
                }
                // A cluster that a dead run attached in part has its capacity from there.
                let inherited = found.get(cluster).filter(|_| !is_new).cloned();
                expected
                    .entry(cluster)
                    .or_insert(inherited.unwrap_or([if drained { 0 } else { 100 }].into()));
            })
        }
        Command::Remove(cluster) => {
            ensure!(!is_listed(after, cluster), "the status still has {cluster}");
            each_service(act, |expected, _| drop(expected.remove(cluster)))
        }
        Command::Migrate(migration) => workflows::has_migrated(act, migration),
        Command::Abort { .. } => workflows::has_no_migration(after),
        Command::ChangeScheme { to, check } => workflows::has_changed_scheme(act, to, check),
        Command::AbortSchemeChange { to } => {
            workflows::has_scheme(after, if to == "managed" { "classic" } else { "managed" })
        }
        Command::Takeover(form) => workflows::has_taken_over(act, form),
        Command::List => reports::lists_it(act),
        Command::GetStatus => reports::shows_the_capacities(act),
        Command::Doctor => reports::misses_no_outage(act),
        Command::Snapshot => reports::saves_a_true_copy(act),
        // A drained cluster that cannot be read is only warned of.
        Command::Watch if act.step.trouble.is_lasting() => Ok(()),
        Command::Watch => super::following::has_caught_up(act),
        Command::Plan(ref wish) => has_the_clusters(act, wish).and_then(|()| serves_the_routes(act, wish)),
        Command::Delete { cleans_clusters } => {
            ensure!(after.ours.is_empty(), "{:?} are left", after.ours.keys());
            ensure!(after.dns_target.is_none(), "the DNS name is left");
            let is_clean = after.copies.iter().all(|cluster| cluster == "eu" && after.is_held_by_gke);
            ensure!(!cleans_clusters || is_clean, "{:?} keep the Ingress", after.copies);
            Ok(())
        }
    }
}

/// `--all` leaves out a balancer that does not exist, or does not have the cluster.
fn is_skipped(act: &Act) -> bool {
    let lacks = |cluster| {
        !is_listed(&act.before, cluster)
            && act.before.capacities().values().all(|one| !one.contains_key(cluster))
    };
    act.step.is_for_all
        && match act.step.command {
            Command::SetCapacity(cluster, _) | Command::Remove(cluster) => lacks(cluster),
            Command::Migrate(migration) => lacks(migration.from),
            Command::GetStatus | Command::Doctor | Command::Watch => act.before.status().is_none(),
            _ => false,
        }
}

pub fn set(capacities: &mut Capacities, cluster: &'static str, percent: u8) {
    capacities.entry(cluster).and_modify(|found| *found = BTreeSet::from([percent]));
}

/// What the other command did is not known, so only what each asked for is checked.
fn is_as_asked_beside(act: &Act, other: &Command) -> Verdict {
    let holds = |command: &Command| match command {
        Command::Create { wish, .. } => has_the_front(act, wish).and_then(|()| serves_the_routes(act, wish)),
        Command::SetCapacity(cluster, percent) => {
            for (name, found) in act.after.capacities() {
                ensure!(
                    found.get(cluster).is_none_or(|found| *found == [*percent].into()),
                    "{name} has {found:?}"
                );
            }
            Ok(())
        }
        _ => Ok(()),
    };
    // `--all` may have listed the balancers before the other command made this one.
    if act.step.is_for_all && act.before.status().is_none() && !act.output().contains("app") {
        return Ok(());
    }
    let found_nothing_to_do =
        !["Created", "Updated", "Deleted"].iter().any(|verb| act.output().contains(verb));
    match (other, &act.step.command, act.other) {
        // The older run may have moved the routes after this one had last read them.
        (Command::Create { .. }, Command::Create { .. }, Some((0, ends_last)))
            if ends_last || found_nothing_to_do =>
        {
            holds(&act.step.command).or_else(|_| holds(other))
        }
        (Command::Watch, Command::Remove(cluster), _) => {
            let is_gone = act.after.capacities().values().all(|one| !one.contains_key(cluster));
            ensure!(is_gone, "{cluster} is attached again");
            Ok(())
        }
        (Command::SetCapacity(..), _, Some((0, _))) => holds(&act.step.command).and_then(|()| holds(other)),
        _ => holds(&act.step.command),
    }
}

/// Whether nothing in the world stands in the command's way. It errs towards no.
pub fn is_plainly_allowed(act: &Act) -> bool {
    let capacities = act.before.capacities();
    let is_calm = !act.stage.is_ailing && act.before.status().is_some() && act.before.is_at_rest();
    let is_autopilot =
        |cluster| act.stage.setup.sites.iter().any(|site| site.name == cluster && site.is_autopilot);
    let has_groups =
        act.before.all("backendServices").any(|one| one.to_string().contains("/instanceGroups/"));
    let is_spare = |cluster| {
        let has_another =
            |one: &Capacities| one.iter().any(|(name, percents)| *name != cluster && !percents.contains(&0));
        capacities.values().all(|one| one.contains_key(cluster) && has_another(one))
    };
    match act.step.command {
        _ if act.includes_neighbour() && !has_failed_for(act, "app") => false,
        Command::SetCapacity(cluster, _) | Command::Remove(cluster) => is_calm && is_spare(cluster),
        Command::Add { cluster, .. } => is_calm && !(is_autopilot(cluster) && has_groups),
        Command::GetStatus => act.before.status().is_some(),
        Command::Delete { .. } => {
            act.before.stored("Takeover").is_null() && !act.before.is_held_by_gke || is_calm
        }
        Command::List | Command::Snapshot => true,
        _ => false,
    }
}

/// In a command for several balancers.
pub fn has_failed_for(act: &Act, balancer: &str) -> bool {
    // The balancers' names are between colons: `Error removing clusters: app, twin: ...`.
    let error = act.error();
    let mut parts = error.lines().flat_map(|line| line.trim_start_matches("* ").split(": "));
    parts.any(|names| names.split(", ").any(|name| name == balancer))
}

fn is_listed(picture: &Picture, cluster: &str) -> bool {
    picture
        .status()
        .is_some_and(|status| status["Clusters"].as_array().is_some_and(|all| all.contains(&json!(cluster))))
}

/// `change` turns a backend service's earlier capacities into those it must have, and may look at those it has.
pub fn each_service(act: &Act, change: impl Fn(&mut Capacities, &Capacities)) -> Verdict {
    let mut after = act.after.capacities();
    for (name, mut expected) in act.before.capacities() {
        let found = after.remove(name).unwrap_or_default();
        change(&mut expected, &found);
        ensure!(found == expected, "{name} has {found:?}, not {expected:?}");
    }
    Ok(())
}

fn has_the_clusters(act: &Act, wish: &Wish) -> Verdict {
    let wanted = BTreeSet::from_iter(wish.clusters.iter().copied());
    let listed = act.after.status().map(|status| status["Clusters"].clone());
    ensure!(listed == Some(json!(wanted)), "the status lists {listed:?}");
    ensure!(
        wish.is_gateway || wanted.iter().all(|name| act.after.copies.contains(*name)),
        "only {:?} have the Ingress",
        act.after.copies
    );
    let (before, after) = (act.before.capacities(), act.after.capacities());
    ensure!(after.len() == BTreeSet::from(wish.services).len(), "the backend services are {after:?}");
    for (name, found) in after {
        ensure!(found.keys().eq(&wanted), "{name} has {found:?}");
        for (cluster, percents) in found {
            let mut earlier: BTreeSet<u8> =
                before.values().filter_map(|one| one.get(cluster)).flatten().copied().collect();
            earlier.extend(act.before.capacities_before_leaving(cluster));
            // A drain that died after its first write is in the status alone.
            let stored = act.before.stored("Capacities")[cluster].as_u64().filter(|_| !earlier.is_empty());
            earlier.extend(stored.map(|percent| percent as u8));
            // `apply` moves no traffic between clusters.
            if act.step.is_for_all && earlier.is_empty() && act.before.serves() {
                earlier.insert(0);
            }
            ensure!(
                earlier.is_empty() || percents.is_subset(&earlier),
                "{name} gives {cluster} {percents:?}, not {earlier:?}"
            );
        }
    }
    Ok(())
}

fn has_the_front(act: &Act, wish: &Wish) -> Verdict {
    let after = &act.after;
    let ip = act.stage.world.sandbox.get(&format!("addresses/{}", act.stage.address())).unwrap_or_default();
    let ip = text(&ip, "address");
    let announcement = if act.step.is_for_all { format!(" {ip} ") } else { format!("has IPAddress {ip} ") };
    ensure!(act.output().contains(&announcement), "{ip:?} is not announced");
    ensure!(after.dns_target.as_deref() == wish.has_dns.then_some(ip), "DNS has {:?}", after.dns_target);
    let ports: BTreeSet<_> = after.all("forwardingRules").map(|rule| text(rule, "portRange")).collect();
    let wanted = [wish.allows_http.then_some("80-80"), wish.certificate.map(|_| "443-443")];
    ensure!(ports == wanted.into_iter().flatten().collect(), "it listens on {ports:?}");
    // A `watch` that was held may upload a renewal after the deploy has ended. The next deploy deletes that.
    let is_late_upload = |certificate: &Value| {
        let name = text(certificate, "name");
        matches!(act.step.trouble, Trouble::HeldWatch(_))
            && act.before.all("sslCertificates").all(|earlier| earlier["name"] != name)
            && !after.all("targetHttpsProxies").any(|proxy| proxy.to_string().contains(name))
    };
    let certificates = after.all("sslCertificates").filter(|certificate| !is_late_upload(certificate));
    let certificates = certificates.map(|certificate| text(certificate, "certificate"));
    ensure!(
        certificates.eq(wish.certificate.map(|index| &PAIRS[index].certificate)),
        "the certificates differ"
    );
    Ok(())
}

fn serves_the_routes(act: &Act, wish: &Wish) -> Verdict {
    let capacities = act.after.capacities();
    let is_up =
        |cluster: &str, percents: &BTreeSet<u8>| percents != &[0].into() && !act.stage.sick.contains(cluster);
    let can_all_serve =
        capacities.values().all(|one| one.iter().any(|(name, percents)| is_up(name, percents)));
    for (path, service) in PATHS.into_iter().zip(wish.services) {
        let requests = [
            wish.allows_http.then(|| http(path)),
            wish.certificate.filter(|_| path == "/").map(|_| https(path)),
        ];
        for request in requests.into_iter().flatten().map(|request| request.at(act.stage.address())) {
            let Some(spread) = act.after.spread(&request) else {
                ensure!(
                    !can_all_serve,
                    "{request:?} fails: {:?}",
                    act.stage.world.sandbox.trace_all(&request)
                );
                continue;
            };
            for landing in spread.landings() {
                let protection = if service == "admin" { wish.protection } else { Protection::Off };
                let backends = if wish.is_gateway { "negs" } else { wish.backends };
                let reaches_all_that_are_up = || {
                    let own = capacities[landing.backend_service.as_str()].iter();
                    own.filter(|(name, percents)| is_up(name, percents))
                        .map(|(name, _)| *name)
                        .eq(spread.clusters())
                };
                // A share goes to a cluster that has no capacity of its own.
                let has_share = spread.landings().any(|landing| is_copy(&landing.backend_service));
                let is_right = landing.service == service
                    && (backends == "auto" || landing.through_neg == (backends == "negs"))
                    && landing.iap == (protection == Protection::Iap)
                    && landing.security_policy.is_some() == (protection == Protection::Policy)
                    && (has_share || reaches_all_that_are_up());
                ensure!(is_right, "{request:?} lands at {spread:?}");
            }
        }
    }
    Ok(())
}

/// A deploy also keeps the share of a migration that is paused.
fn has_the_scheme(act: &Act, wish: &Wish) -> Verdict {
    let Act { before, after, .. } = act;
    if before.stored("Migration")["Paused"] == true {
        ensure!(after.stored("Migration") == before.stored("Migration"), "the migration has changed");
    }
    match before.status() {
        None => match before.all("backendServices").next().map(|left| text(left, "loadBalancingScheme")) {
            None => workflows::has_scheme(after, wish.scheme),
            Some("EXTERNAL_MANAGED") => workflows::has_scheme(after, "managed"),
            Some(_) => workflows::has_scheme(after, "classic"),
        },
        Some(status) if !status["SchemeChange"].is_null() => Ok(()),
        Some(status) => workflows::has_scheme(after, status["Scheme"].as_str().unwrap_or("classic")),
    }
}

fn has_no_orphan(picture: &Picture) -> Verdict {
    let is_root = |link: &str| {
        ["/forwardingRules/", "/firewalls/", "/addresses/"].iter().any(|kind| link.contains(kind))
    };
    let orphans: Vec<_> =
        picture.ours.keys().filter(|link| !is_root(link) && !picture.is_linked(link)).collect();
    ensure!(orphans.is_empty(), "nothing uses {orphans:?}");
    Ok(())
}
