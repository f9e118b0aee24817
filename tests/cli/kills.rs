//! Kills the process at a chosen write.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::world::{PATIENCE, Run, World, finish};

/// Long enough for a second run to read the project before the first one's operations end.
const LEFT_RUNNING: Duration = Duration::from_millis(300);

/// What has become of the dead run's operations when the next one starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operations {
    Finished,
    Running,
}

impl World {
    /// Fails with the run if it ended before that many writes.
    pub fn kill_after(&self, line: &str, writes: usize, operations: Operations) -> Result<(), Run> {
        let sandbox = &self.sandbox;
        match operations {
            Operations::Finished => sandbox.freeze_after_writes(writes),
            Operations::Running => sandbox.freeze_with_operations_running(writes),
        }
        let (mut child, began) = (self.spawn(line), Instant::now());
        while !sandbox.wait_for_freeze(Duration::from_millis(20)) {
            if child.try_wait().unwrap().is_some() {
                return Err(finish(child));
            }
            assert!(began.elapsed() < PATIENCE);
        }
        child.kill().unwrap();
        child.wait().unwrap();
        // Shown only if the test fails.
        println!("Killed after write {writes}, operations {operations:?}: {:?}", self.writes().last());

        // Only the operations, not the lag: the next run must wait that out by itself.
        let usual = sandbox.settings().operation_delay;
        while operations == Operations::Finished && sandbox.operations_in_flight() > 0 {
            sleep(usual);
        }
        if operations == Operations::Running {
            // An operation is held from the time when it would have ended.
            sleep(usual * 2);
        }
        sandbox.configure(|settings| settings.operation_delay = LEFT_RUNNING);
        sandbox.thaw();
        sandbox.configure(|settings| settings.operation_delay = usual);
        Ok(())
    }
}
