//! The examples at the end of each command's help.

use clap::Command;

/// What each example does, and its arguments.
pub fn of(command: &str) -> &'static [(&'static str, &'static str)] {
    match command {
        "create" => &[
            (
                "Create shop in two clusters, and wait until it serves",
                "shop -i ingress.yaml --kubecontexts eu,us --wait",
            ),
            ("Apply a changed Ingress", "shop -i ingress.yaml --kubecontexts eu,us --force"),
        ],
        "apply" => &[
            ("Make every load balancer match mci.yaml", ""),
            ("Only shop, from another file, and wait until it serves", "shop --config prod/mci.yaml --wait"),
        ],
        "plan" => &[
            ("Exit 3 if anything would change", "shop -i ingress.yaml --kubecontexts eu,us --exit-code"),
            ("Show what `mci apply` would change, with the digest for --reviewed", "--config mci.yaml"),
            ("The same for a pull request", "--config mci.yaml --for-review"),
        ],
        "get-status" => &[
            ("Show the address, and each cluster's health", "shop"),
            ("Show every load balancer, and whether eu is safe to delete", "--all --kubecontexts eu --wait"),
        ],
        "snapshot" => &[("Save the project with two of its clusters", "prod.snapshot --kubecontexts eu,us")],
        "list" => &[("List the load balancers of another project", "--gcp-project my-project")],
        "delete" => &[("Delete shop, and its copies of the Ingress", "shop --kubecontexts eu,us")],
        "add-clusters" => &[("Attach asia with no traffic yet", "shop --kubecontexts asia --drained")],
        "remove-clusters" => &[("Drain eu, then detach it", "shop --kubecontexts eu")],
        "drain" => &[
            ("Stop traffic to eu", "shop --kubecontexts eu"),
            ("The same in every load balancer", "--all --kubecontexts eu --reason 'incident 4711'"),
            ("A name with a comma goes in double quotes", r#"shop --kubecontexts '"prod,eu"'"#),
        ],
        "undrain" => &[("Give eu half of its capacity", "shop --kubecontexts eu --capacity 50")],
        "migrate" => &[
            (
                "Move from blue to green, and go back if the test fails",
                "shop --from blue --to green --check ./smoke-test.sh",
            ),
            (
                "Test green alone, then send it 1% and 5% of the requests, and pause",
                "shop --from blue --to green --preview --check ./smoke-test.sh --shares 1,5",
            ),
            (
                "Go back from a migration that is paused or was interrupted",
                "shop --from blue --to green --abort",
            ),
        ],
        "change-scheme" => &[
            ("See what will behave differently, and the steps", "shop --to managed --dry-run"),
            (
                "Make shop a managed balancer, and go back if the test fails",
                "shop --to managed --check ./smoke-test.sh",
            ),
        ],
        "takeover" => &[
            (
                "Take over the address of GKE's Ingress default/shop",
                "shop --from-cluster default/shop --kubecontexts old --check ./smoke-test.sh",
            ),
            ("Give it back to GKE", "shop --abort"),
            ("Or, hours or days later, make GKE let go", "shop --finish"),
        ],
        "watch" => &[
            ("Keep every load balancer current, and serve metrics", "--all --listen 0.0.0.0:8080"),
            ("Apply a renewed certificate or a new zone now, and exit", "shop --once"),
        ],
        "doctor" => &[("Check the load balancer and both clusters", "shop --kubecontexts eu,us")],
        "demo" => &[("Watch a migration", "")],
        "sandbox" => &[
            ("Serve a copy of your own project", "--from prod.snapshot"),
            ("Serve a simulated project, with its files in practice/", "--dir practice"),
        ],
        "schema" => &[("Print the schema", "")],
        "version" => &[("Print the version as JSON", "-o json")],
        "completions" => &[("Print the script for bash", "bash")],
        "man" => &[("Write mci.1, and a page for each command", "share/man/man1")],
        _ => &[],
    }
}

pub fn command_line(command: &str, arguments: &str) -> String {
    format!("mci {command} {arguments}").trim_end().to_owned()
}

/// As a shell script.
pub fn text(command: &str) -> String {
    let example =
        |(purpose, arguments): &(&str, &str)| format!("# {purpose}\n{}\n", command_line(command, arguments));
    of(command).iter().map(example).collect()
}

pub fn add_to_help(command: Command) -> Command {
    let lines: String = text(command.get_name()).lines().map(|line| format!("\n  {line}")).collect();
    command.after_help(format!("Examples:{lines}"))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::args::Cli;

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Cli::command().get_subcommands().map(Command::get_name) {
            assert!(!of(command).is_empty(), "{command}");
            for (_, arguments) in of(command) {
                let line = command_line(command, arguments);
                assert!(Cli::try_parse_from(shlex::split(&line).unwrap()).is_ok(), "{line}");
            }
        }
    }
}
