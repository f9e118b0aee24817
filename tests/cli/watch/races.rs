//! `watch` beside other commands, and killed. One command is held before each of its writes in turn.

use mci::Captured;
use mci::sandbox::{Effect, Fault, KeyPair};

use super::held::Held;
use super::*;
use crate::kills::Operations;
use crate::processes::wait_until;
use crate::world::UPDATE;

const DRAIN: &str = "drain app --kubecontexts eu";

/// With a new zone and a renewal waiting to be followed.
fn behind(kind: &str) -> World {
    let flags = if kind == "NodePort" { "--backends instance-groups" } else { "" };
    let world = World::followed_with(kind, Cluster::without_groups, flags);
    world.add_zone("eu", NEW_ZONE);
    world.renew(&["eu", "us"]);
    world
}

/// Runs `meanwhile` after `writes` of its writes. It is killed unless that returns true. `None` if it has no more.
fn held_after(
    world: &World,
    line: &str,
    writes: usize,
    meanwhile: impl FnOnce() -> bool,
) -> Option<Captured> {
    let place = |word: &str| {
        if ["kubeconfig", "ingress.yaml"].contains(&word) {
            world.path(word).display().to_string()
        } else {
            word.into()
        }
    };
    let words: Vec<String> = line.split(' ').map(place).collect();
    let args: Vec<&str> = words.iter().map(String::as_str).collect();
    match Held::after(world, writes, mci::run_captured(&args, world.environment())) {
        Ok(held) => Some(if meanwhile() { held.resume() } else { Captured::default() }),
        Err(captured) => {
            assert_eq!(captured.status, 0, "{captured:#?}");
            None
        }
    }
}

/// For each kind of backend, until `scenario` finds no further write. It must find at least `least`.
fn at_each_write(least: usize, scenario: impl Fn(&World, usize) -> Option<()> + Sync) {
    std::thread::scope(|scope| {
        for kind in KINDS {
            let scenario = &scenario;
            scope.spawn(move || {
                let count = (0..).take_while(|writes| scenario(&behind(kind), *writes).is_some()).count();
                assert!(count >= least, "{kind}: only {count} writes");
            });
        }
    });
}

#[track_caller]
fn assert_drained_and_followed(world: &World) {
    world.settle();
    assert_eq!(world.capacities(), "eu=0 us=100");
    assert_eq!(world.serving(&https("/api")), ["us"]);
    assert_eq!(world.backends_in(NEW_ZONE).len(), 2);
    world.assert_caught_up();
}

#[test]
fn a_drain_between_any_two_of_its_writes_is_not_lost() {
    at_each_write(5, |world, writes| {
        let drain = || {
            world.ok(DRAIN);
            world.sandbox.watch([http("/"), https("/api")]);
            true
        };
        let pass = held_after(world, ONCE, writes, drain)?;
        assert_eq!(pass.status, 0, "{pass:#?}");
        let mut landings = world.sandbox.observations().into_iter().flat_map(|seen| seen.landings);
        assert!(landings.all(|landing| landing.cluster == "us"), "eu got requests for a moment");
        assert_drained_and_followed(world);
        Some(())
    });
}

#[test]
fn a_pass_between_any_two_writes_of_a_drain_does_not_stop_it() {
    at_each_write(3, |world, writes| {
        let drain = held_after(world, DRAIN, writes, || world.ok(ONCE).status == 0)?;
        assert_eq!(drain.status, 0, "{drain:#?}");
        assert_drained_and_followed(world);
        Some(())
    });
}

#[test]
fn a_cluster_that_is_removed_meanwhile_does_not_come_back() {
    at_each_write(5, |world, writes| {
        let remove = || world.ok("remove-clusters app -k kubeconfig --kubecontexts eu").status == 0;
        held_after(world, ONCE, writes, remove)?;
        assert_eq!(world.capacities(), "us=100");
        world.ok(ONCE);
        assert_eq!(world.capacities(), "us=100");
        world.assert_no_failed_request();
        Some(())
    });
}

#[test]
fn two_copies_at_once_do_no_harm() {
    at_each_write(5, |world, writes| {
        let first = held_after(world, ONCE, writes, || world.ok(ONCE).status == 0)?;
        assert_eq!(first.status, 0, "{first:#?}");
        world.assert_caught_up();
        Some(())
    });
}

#[test]
fn a_pass_that_is_killed_at_any_write_is_finished_by_the_next() {
    at_each_write(5, |world, writes| {
        held_after(world, ONCE, writes, || false)?;
        world.ok(ONCE);
        world.assert_caught_up();
        Some(())
    });
}

#[test]
fn a_certificate_that_a_deploy_attaches_during_the_upload_stays() {
    let world = World::followed("NodePort");
    world.renew(&["eu", "us"]);
    let blog = KeyPair::generate(&["blog.example.com"]).unwrap();
    let deploy = || {
        for cluster in world.clusters() {
            world.sandbox.add_tls_secret(cluster, "default", "blog", &blog).unwrap();
        }
        world.write_tls_ingress(&["tls", "blog"]);
        world.ok(UPDATE).status == 0
    };
    assert_eq!(held_after(&world, ONCE, 0, deploy).unwrap().status, 0);
    assert_eq!(world.served_chains()[1..], [blog.certificate]);
    world.assert_caught_up();
}

#[test]
fn a_certificate_that_a_person_attaches_during_the_upload_stays() {
    let world = World::followed("NodePort");
    world.renew(&["eu", "us"]);
    let blog = KeyPair::generate(&["blog.example.com"]).unwrap();
    let link = world.sandbox.add_certificate("blog", &blog).unwrap()["selfLink"].clone();
    let attach = |proxy: &mut Value| proxy["sslCertificates"].as_array_mut().unwrap().push(link);
    let pass = held_after(&world, ONCE, 0, || {
        world.sandbox.edit("targetHttpsProxies/mci1-tps--app", attach).is_ok()
    });
    assert_eq!(pass.unwrap().status, 0);
    let chains = world.served_chains();
    assert!(
        ["eu", "us"].iter().any(|name| chains == [world.chain_in(name, "tls"), blog.certificate.clone()])
    );
}

#[test]
fn the_wait_for_the_proxies_counts_from_the_reading_that_shows_another_runs_move() {
    let (world, lag) = (World::followed("ClusterIP"), Duration::from_secs(1));
    world.sandbox.configure(|settings| settings.lag = lag);
    world.renew(&["eu", "us"]);
    let line = format!("{ONCE} --settle 1100ms");
    std::thread::scope(|scope| {
        // The other run uploads the certificate first. Its move is still running when this one has lost that race.
        let resumed = held_after(&world, &line, 0, || {
            world.sandbox.inject(Fault::new(Effect::OperationNeverEnds).path("/setSslCertificates").times(1));
            let mut other = world.spawn(&line);
            wait_until(|| {
                world.writes().iter().filter(|write| write.contains("setSslCertificates")).count() == 1
            });
            other.kill().unwrap();
            other.wait().unwrap();
            scope.spawn(|| {
                std::thread::sleep(2 * lag);
                world.sandbox.clear_faults();
            });
            true
        });
        assert_eq!(resumed.unwrap().status, 0);
    });
    assert_eq!(world.created("sslCertificates").len(), 1);
    world.assert_no_failed_request();
}

#[test]
fn a_delete_reads_again_if_watch_has_attached_a_certificate_that_was_unused() {
    let world = World::followed("ClusterIP");
    world.renew(&["eu", "us"]);
    world.kill_after(ONCE, 1, Operations::Finished).unwrap();
    let deleted = held_after(&world, "delete app -k kubeconfig", 0, || {
        world.ok(ONCE);
        world.sandbox.configure(|settings| settings.operation_delay = Duration::from_millis(200));
        true
    });
    assert!(
        deleted.as_ref().is_some_and(|run| run.status == 0 && run.stderr.contains("Reading again")),
        "{deleted:#?}"
    );
    world.assert_clean();
}
