//! The user's `--check` command.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

use crate::model::{Environment, Problem, short_duration};

const LINES_SHOWN: usize = 10;

/// Runs it in a shell, with `variables` added to the environment. A failure shows the end of its output.
pub async fn run(
    command: &str,
    environment: &Environment,
    variables: &[(&str, String)],
    patience: Duration,
) -> Result<(), Problem> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    let mut child = Command::new(shell);
    child.args([flag, command]).env_clear().envs(environment.variables()).envs(variables.iter().cloned());
    let output = timeout(patience, child.stdin(Stdio::null()).kill_on_drop(true).output())
        .await
        .map_err(|_| {
            Problem::new(format!("the check did not end within {}", short_duration(patience)))
                .hint("--health-timeout allows longer.")
        })?
        .map_err(|error| Problem::new(format!("the check could not be started: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    let end = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
    let problem = Problem::new(format!("the check failed ({})", output.status));
    Err(if end.is_empty() { problem } else { problem.hint(format!("Its output ended:\n{end}")) })
}
