//! kubemci's flags, and the lines of its output that scripts read.

use mci::sandbox::{Effect, Fault};

use super::*;
use crate::world::{CREATE, Run};

const LOGGING: &str = "--logtostderr --alsologtostderr=true --stderrthreshold=INFO --vmodule a=2 --log_dir=logs \
                       --log_backtrace_at a.go:1";

fn without_project(world: &World, line: &str) -> Run {
    world.command(line).env_remove("CLOUDSDK_CORE_PROJECT").output().unwrap().into()
}

#[test]
fn a_runbook_with_its_flags_before_the_commands_works() {
    let world = clusters(&[]);
    let run = |line: &str| without_project(&world, &format!("--gcp-project=example-project {line}")).exits(0);
    let files = "--ingress=ingress.yaml --kubeconfig=kubeconfig";
    let created = run(&format!("{files} --static-ip=app-ip --validate=false --namespace default create app"));
    assert!(created.stdout.ends_with("\n\nSuccess.\n"), "{}", created.stdout);
    run("get-status app").prints(&["is spread across 2 clusters (eu,us)\n"]);
    run(&format!("{LOGGING} -v 4 list")).prints(&["eu, us\n\n"]);
    assert_eq!(
        run(&format!("{files} --kubecontexts=us -n default remove-clusters app")).stdout.find("Success"),
        None
    );
    assert_status(&world, &["eu"]);
    run(&format!("{files} --force create app"));
    world.assert_empty_plan(CREATE);
    assert_eq!(run(&format!("{files} --kubecontexts eu,us -n default --force=true delete app")).stdout, "");
    assert_gone(&world);
}

#[test]
fn every_spelling_of_a_flag_means_the_same() {
    let world = made_by(Version::Last);
    world.converge(CREATE);
    for line in [
        "create -i=ingress.yaml -k=kubeconfig app -n=default -f",
        "create app -iingress.yaml -kkubeconfig -f=true",
        "create app -fi ingress.yaml --kubeconfig kubeconfig --validate",
        "-fi ingress.yaml -k kubeconfig create app",
        "-f -v -i ingress.yaml -k kubeconfig create app --validate=true",
        "create --force app --ingress ingress.yaml -k kubeconfig --kubecontexts eu --kubecontexts=us --v=2",
        "create -i ingress.yaml -k kubeconfig --kubecontexts=us,eu -v=10 --static-ip app-ip --v 3 -- app",
        "create app -i ingress.yaml -k kubeconfig --static-ip= --namespace= --gcp-project= --force=false",
        &format!("{CREATE} {LOGGING}"),
    ] {
        world.sandbox.clear_log();
        world.ok(line).prints(&["(eu,us)\n\nSuccess.\n"]);
        assert_eq!(world.writes(), [""; 0], "{line}");
    }
    for off in ["--force=false", "-f=0", "--force --force=False"] {
        world.refused(&format!("{CREATE} --kubecontexts eu {off}")).says(&["--force"]);
    }
}

#[test]
fn version_and_help_need_nothing() {
    let world = World::empty();
    let version = without_project(&world, "version -v 2").exits(0).stdout;
    assert_eq!(version, format!("Client version: {}\n", env!("CARGO_PKG_VERSION")));
    for line in ["help", "--help", "-h"] {
        world.ok(line).prints(&["create", "delete", "get-status", "list", "remove-clusters", "version"]);
    }
    for (command, meaning) in
        [("create", "serves traffic"), ("delete", "unreachable"), ("remove-clusters", "last cluster")]
    {
        let help = world.ok(&format!("help {command}")).stdout;
        assert!(
            help.split_once("-f, --force").unwrap().1.split("\n      --").next().unwrap().contains(meaning),
            "{help}"
        );
    }
    for command in ["drain", "undrain", "add-clusters", "migrate"] {
        world.ok(&format!("{command} --help")).never_shows("--force");
    }
    assert_eq!(world.sandbox.requests().len(), 0);
}

#[test]
fn bad_usage_exits_2_in_kubemcis_words_and_contacts_nothing() {
    let world = World::new();
    let expected = "Expected one arg as name of load balancer";
    for (line, wanted) in [
        ("create -i ingress.yaml -k kubeconfig", &format!("unexpected args: []. {expected}")[..]),
        ("create a b", &format!("unexpected args: [a b]. {expected}")),
        ("delete", "unexpected args: []"),
        ("delete a b", "unexpected args: [a b]"),
        ("get-status a b", "unexpected args: [a b]"),
        ("remove-clusters a b -k kubeconfig", "unexpected args: [a b]"),
        ("create app -k kubeconfig", "unexpected missing argument ingress"),
        ("create app --ingress= -k kubeconfig", "error: a value is required for '--ingress"),
        ("create app -i ingress.yaml", "unexpected missing argument kubeconfig"),
        ("create app -i ingress.yaml --kubeconfig=", "error: a value is required for '--kubeconfig"),
        ("remove-clusters app -i ingress.yaml", "unexpected missing argument kubeconfig"),
        ("remove-clusters app -k kubeconfig --kubecontexts=", "--kubecontexts has an empty name"),
        ("create App -i ingress.yaml -k kubeconfig", "\"App\" cannot be a load balancer's name"),
        ("create app -f ingress.yaml -k kubeconfig", "unexpected args: [app ingress.yaml]"),
        ("crate app", "error: unrecognized subcommand 'crate'"),
        ("list --nonsense", "error: unexpected argument '--nonsense'"),
    ] {
        let run = world.run(line).exits(2);
        assert!(run.stderr.starts_with(wanted) && run.stdout.is_empty(), "{line}: {run:#?}");
    }
    for line in [CREATE, "delete app", "remove-clusters app -k kubeconfig", "get-status app", "list"] {
        assert!(
            without_project(&world, line)
                .exits(2)
                .stderr
                .starts_with("unexpected cannot determine GCP project. ")
        );
    }
    assert_eq!(world.sandbox.requests().len(), 0);
}

#[test]
fn failures_start_as_kubemcis_did_but_go_to_stderr_and_exit_1() {
    let world = made_by(Version::Last);
    world.sandbox.inject(Fault::new(Effect::Forbidden("compute.urlMaps.get".into())).path("/urlMaps"));
    for (line, prefix) in [
        (CREATE, "Error: Error in creating load balancer: "),
        ("delete app -i ingress.yaml -k kubeconfig", "Error in deleting load balancer: "),
        ("remove-clusters app -i ingress.yaml -k kubeconfig --kubecontexts us", "Error removing clusters: "),
        ("get-status app", "Error in getting status of the load balancer: "),
        ("list", "Error listing load balancers: "),
    ] {
        let run = world.refused(line).says(&["compute.urlMaps.get"]);
        assert!(run.stderr.lines().any(|line| line.starts_with(prefix)) && run.stdout.is_empty(), "{run:#?}");
    }
}

#[test]
fn the_checks_that_remain_keep_their_words() {
    let world = clusters(&[]);
    let mut file = ingress("web", &[]);
    file["metadata"]["namespace"] = "default".into();
    file["metadata"]["annotations"] = json!({"kubernetes.io/ingress.global-static-ip-name": "app-ip"});
    world.write_ingress(&file);
    for command in ["create", "delete", "remove-clusters"] {
        world.refused(&format!("{command} app -i ingress.yaml -k kubeconfig -n shop")).says(&[
            "the namespace from the provided ingress \"default\" does not match the namespace \"shop\"",
        ]);
    }
    world.refused(&format!("{CREATE} --static-ip other")).says(&["--static-ip is other", "names app-ip"]);
    file["metadata"]["annotations"]["kubernetes.io/ingress.class"] = "nginx".into();
    world.write_ingress(&file);
    world
        .refused(&format!("{CREATE} --validate=false"))
        .says(&["ingress class is nginx, must be gce-multi-cluster"]);
}
