//! `migrate`, run again after it was killed or interrupted.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::kills::Operations;
use crate::migrate_world::{MIGRATE, OTHER_REGION, SAME_REGION};
use crate::world::{World, finish};

/// Kills `line` after its first write, in a new world after its second, and so on until it ends by itself.
fn after_each_write(make: impl Fn() -> World, line: &str, leaves_running: bool, then: impl Fn(&World)) {
    for count in 1.. {
        let world = make();
        let operations = if leaves_running { Operations::Running } else { Operations::Finished };
        if let Err(run) = world.kill_after(line, count, operations) {
            return assert!(count > 3, "{run:#?}");
        }
        then(&world);
        world.assert_no_failed_request();
    }
}

fn completes(kind: &str, zone: &str, flags: &str, leaves_running: bool, capacities: &str) {
    let line = format!("{MIGRATE} {flags}");
    after_each_write(
        || World::before_migration(kind, zone),
        &line,
        leaves_running,
        |world| {
            world.ok(&line).prints(&["safe to delete"]);
            world.assert_at_rest(capacities);
        },
    );
}

#[test]
fn killed_after_each_write_it_completes_on_groups() {
    completes("NodePort", SAME_REGION, "--steps 50,100", false, "new=100 old=0");
}

#[test]
fn killed_during_each_operation_it_completes_on_negs() {
    completes("ClusterIP", SAME_REGION, "--steps 50", true, "new=50 old=0");
}

#[test]
fn killed_after_each_write_a_cut_over_and_removal_completes_on_negs() {
    completes("ClusterIP", OTHER_REGION, "--remove", false, "new=100");
}

#[test]
fn killed_during_each_operation_a_cut_over_and_removal_completes_on_groups() {
    completes("NodePort", OTHER_REGION, "--remove", true, "new=100");
}

fn in_the_last_hold() -> World {
    let world = World::before_migration("NodePort", OTHER_REGION);
    world.ok("undrain app --kubecontexts old --capacity 70");
    world.die_at(1, MIGRATE);
    world
}

#[test]
fn killed_while_going_back_it_goes_on_going_back() {
    let failing = format!("{MIGRATE} --check 'exit 1'");
    for leaves_running in [false, true] {
        after_each_write(in_the_last_hold, &failing, leaves_running, |world| {
            let is_bound_to = !leaves_running && !world.migration().is_null();
            world.run(if is_bound_to { MIGRATE } else { &failing }).exits(1);
            world.assert_at_rest("new=0 old=70");
        });
    }
}

#[test]
fn killed_anywhere_it_can_go_back_whole_or_has_finished() {
    let make = || {
        let world = World::before_migration("NodePort", OTHER_REGION);
        world.ok("add-clusters app -k kubeconfig --kubecontexts new --drained");
        world
    };
    after_each_write(make, MIGRATE, false, |world| {
        if world.migration().is_null() {
            // What the dead run left must not pass for the earlier capacities of the next migration.
            world.run("migrate app --from new --to old --hold 0 --check 'exit 1'").exits(1);
            world.assert_at_rest("new=100 old=0");
        } else {
            world.ok(&format!("{MIGRATE} --abort"));
            world.assert_at_rest("new=0 old=100");
        }
    });
}

#[test]
fn ctrl_c_exits_130_and_the_same_command_resumes() {
    let world = World::neighbours();
    let run = world.hold_at(2, &format!("{MIGRATE} -o json"));
    assert!(
        Command::new("/bin/sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap().success()
    );
    assert_eq!(
        finish(run).exits(130).says(&["interrupted", "Run the same command again"]).json()["ok"],
        false
    );
    assert_eq!(world.capacities(), "new=50 old=100");
    world
        .ok(MIGRATE)
        .says(&["Step 2 of 4 was made, and is held again", "Step 3 of 4."])
        .never_shows("Step 1");
    world.assert_at_rest("new=100 old=0");
    world.assert_no_failed_request();
}

#[test]
fn a_run_that_makes_no_move_still_waits_for_the_proxies_before_it_says_safe() {
    let world = in_the_last_hold();
    // The first resumes the migration, and the second finds it finished.
    for hold in ["300ms", "1h"] {
        let began = Instant::now();
        world.ok(&format!("{MIGRATE} --hold {hold} --settle 1s")).prints(&["and safe to delete"]);
        assert!(began.elapsed() >= Duration::from_secs(1));
    }
    world.assert_at_rest("new=100 old=0");
    world.sandbox.set_healthy("new", false).unwrap();
    world.refused(&format!("{MIGRATE} --remove")).says(&["cluster new: it is not healthy"]);
}

#[test]
fn resuming_without_the_check_and_aborting_over_a_drain_are_warned_of() {
    let world = World::neighbours();
    world.die_at(1, MIGRATE);
    world
        .ok("doctor app")
        .prints(&["migration: the one from old to new has not ended", "--check among them"]);
    world.ok(&format!("{MIGRATE} --dry-run")).says(&["began with --check, but this run has none"]);
    world.ok("drain app --kubecontexts old");
    world
        .ok(&format!("{MIGRATE} --abort"))
        .says(&["cluster old", "--abort restores the capacities of both clusters all the same"]);
    world.assert_at_rest("new=0 old=100");
}

#[test]
fn of_two_runs_the_one_that_falls_behind_leaves_the_migration_to_the_other() {
    let world = World::neighbours();
    let behind = world.hold_at(1, MIGRATE);
    let check = "--check 'test $MCI_STEP = 1 || { : >ahead; while test ! -e go; do :; done; }'";
    let ahead = world.spawn_until(&format!("{MIGRATE} {check}"), || world.path("ahead").exists());
    finish(behind).exits(1).says(&["another run is ahead"]);
    world.write("go", "");
    finish(ahead).exits(0);
    world.assert_at_rest("new=100 old=0");
}
