//! A step as a command line. Pure.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::files;
use super::script::{Check, Command, Migration, Script, Setup, Step, Takeover, Wish};

/// The flags that make a command do another job.
const FORMS: [&str; 8] =
    ["--all", "--config", "--shares", "--preview", "--abort", "--finish", "--rename", "--dry-run"];

fn flag(is_set: bool, flag: &str) -> &str {
    if is_set { flag } else { "" }
}

/// `exists`: the balancer has a scheme already. `is_ailing`: waiting for health may be in vain.
pub fn line(step: &Step, setup: &Setup, exists: bool, is_ailing: bool) -> String {
    let app = if step.is_for_all { "--all" } else { "app" };
    let source = |wish: &Wish| {
        let flags = files::flags(wish, setup, exists);
        "app -k kubeconfig".to_owned()
            + &flags.iter().map(|(name, value)| format!(" --{name} '{value}'")).join("")
    };
    let line = match &step.command {
        Command::Create { .. } if step.is_for_all => "apply --config mci.yaml -k kubeconfig".into(),
        Command::Plan(_) if step.is_for_all => "plan --config mci.yaml -k kubeconfig --exit-code".into(),
        Command::Create { wish, force } => format!("create {}{}", source(wish), flag(*force, " --force")),
        Command::Plan(wish) => format!("plan {} --exit-code", source(wish)),
        Command::Add { cluster, drained } => {
            format!("add-clusters app -k kubeconfig --kubecontexts {cluster}{}", flag(*drained, " --drained"))
        }
        Command::Remove(cluster) => format!("remove-clusters {app} -k kubeconfig --kubecontexts {cluster}"),
        Command::SetCapacity(cluster, 0) => format!("drain {app} --kubecontexts {cluster}"),
        Command::SetCapacity(cluster, percent) => {
            format!("undrain {app} --kubecontexts {cluster} --capacity {percent}")
        }
        Command::Migrate(migration) => format!("migrate {app} {}", migration_flags(migration)),
        Command::Abort { from, to } => format!("migrate app --from {from} --to {to} --abort"),
        Command::ChangeScheme { to, check } => {
            let fails = r#"[ "$MCI_STAGE" != TEST_ALL_TRAFFIC ]"#;
            format!("change-scheme app --to {to} --stage-wait 10ms{}", check_flag(*check, fails))
        }
        Command::AbortSchemeChange { to } => format!("change-scheme app --to {to} --stage-wait 10ms --abort"),
        Command::Takeover(Takeover::Switch) => {
            "takeover app --from-cluster default/app -k kubeconfig --kubecontexts eu".into()
        }
        Command::Takeover(Takeover::Abort) => "takeover app -k kubeconfig --abort".into(),
        Command::Takeover(Takeover::Finish) => "takeover app -k kubeconfig --finish".into(),
        Command::Takeover(Takeover::Rename) => "takeover app --rename".into(),
        Command::List => "list".into(),
        Command::GetStatus => format!("get-status {app} -o json"),
        Command::Doctor => format!("doctor {app} -k kubeconfig -o json"),
        Command::Snapshot => "snapshot prod.snapshot -k kubeconfig".into(),
        Command::Watch => format!("watch {app} --once -k kubeconfig"),
        Command::Delete { cleans_clusters } => {
            format!("delete app{}", flag(*cleans_clusters, " -k kubeconfig"))
        }
    };
    let takes_consent = !step.command.only_reads()
        && !matches!(
            step.command,
            Command::Watch
                | Command::Delete { .. }
                | Command::ChangeScheme { .. }
                | Command::AbortSchemeChange { .. }
        );
    let flags = [
        flag(step.allows_outage && takes_consent, " --allow-outage"),
        flag(step.is_dry_run, " --dry-run"),
        flag(step.trouble.needs_timeout(), " --timeout 2s"),
        flag(is_ailing, " --health-timeout 1s"),
    ];
    line + &flags.concat()
}

fn migration_flags(migration: &Migration) -> String {
    let Migration { from, to, removes, shares, previews, check } = *migration;
    let list = format!(" --shares {}", shares.iter().join(","));
    let flags = [
        flag(removes, " --remove"),
        flag(!shares.is_empty(), &list),
        flag(previews, " --preview"),
        &check_flag(check, r#"[ "$MCI_STEP" = 0 ]"#),
    ];
    format!("-k kubeconfig --from {from} --to {to} --hold 10ms{}", flags.concat())
}

fn check_flag(check: Check, failing: &str) -> String {
    match check {
        Check::None => String::new(),
        Check::Passes => " --check 'exit 0'".into(),
        Check::Fails => format!(" --check '{failing}'"),
    }
}

/// For the totals, such as `migrate --all --shares`.
pub fn form(line: &str) -> String {
    line.split(' ')
        .enumerate()
        .filter(|(at, word)| *at == 0 || FORMS.contains(word))
        .map(|(_, word)| word)
        .join(" ")
}

#[tokio::test]
async fn the_first_seeds_draw_every_command_in_both_schemes() {
    /// They reach no project.
    const LOCAL: [&str; 7] = ["demo", "sandbox", "man", "schema", "version", "completions", "help"];
    let help = mci::run_captured(&["--help"], []).await.stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands = BTreeSet::from_iter(names.filter(|name| !LOCAL.contains(name)).map(String::from));

    let scripts = Vec::from_iter((0..400).map(Script::new));
    for scheme in ["classic", "managed"] {
        let (mut drawn, mut words) = (BTreeSet::new(), BTreeSet::new());
        // GKE's own balancers are classic.
        let is_of_scheme =
            |script: &&Script| script.first_wish.scheme == scheme || script.setup.gke.is_some();
        for script in scripts.iter().filter(is_of_scheme) {
            for line in script.steps.iter().map(|step| line(step, &script.setup, false, false)) {
                drawn.extend(line.split(' ').next().map(String::from));
                words.extend(line.split(' ').map(String::from));
            }
            words.extend(script.first_wish.is_gateway.then(|| "a Gateway".into()));
            words.extend(
                script.setup.sites.iter().filter(|site| site.is_autopilot).map(|_| "Autopilot".into()),
            );
        }
        assert_eq!(drawn, commands, "{scheme}");
        for word in FORMS.into_iter().chain(["a Gateway", "Autopilot"]) {
            assert!(words.contains(word), "no {scheme} sequence has {word}");
        }
    }
}
