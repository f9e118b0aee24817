//! `sandbox`.

use std::fs::File;
use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use clap::{Args, value_parser};
use itertools::Itertools;
use serde_json::{Value, json};

use super::example::{self, HOST, INGRESS};
use super::outages;
use super::sandbox_files::{claim, create, replace_own, unwritable};
use crate::cli::Context;
use crate::cli::console::printable;
use crate::cli::reply::{Exit, Outcome, Reply};
use crate::cluster::SANDBOX_SERVERS;
use crate::model::{Json, Problem, listed, shell_word};
use crate::sandbox::{
    Cluster, FixtureError, GkeIngress, KeyPair, Port, Sandbox, Service, Settings, SnapshotFile,
};
use crate::workflows::snapshot_file;

const AUTOPILOT: &str = "us-auto";
const CLUSTERS: [(&str, &[&str]); 4] = [
    ("eu", &["europe-west1-b", "europe-west1-c"]),
    ("us-blue", &["us-east1-b", "us-east1-c"]),
    ("us-green", &["us-east1-b", "us-east1-c"]),
    (AUTOPILOT, &["us-east1-b", "us-east1-c"]),
];
/// The Ingress uses the first, and the second is there to rotate to.
const SECRETS: [&str; 2] = ["shop-tls-1", "shop-tls-2"];
const LEGACY_HOST: &str = "legacy.example.com";

#[derive(Args)]
pub struct Serve {
    /// Where to write ingress.yaml, kubeconfig and env.sh; a file of yours is never replaced
    #[arg(long, default_value = "mci-sandbox")]
    dir: PathBuf,
    /// The loopback port of the APIs; the balancers' front end takes the next [default: any free ones]
    #[arg(long, value_parser = value_parser!(u16).range(1..65535), value_name = "N")]
    port: Option<u16>,
    /// Serve a copy of the project that `mci snapshot` saved in this file, in place of the example
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// When it stops, exit with status 1 unless every request was followed and none would have failed
    #[arg(long)]
    exit_code: bool,
    /// It serves, and holds the lock on its directory, for as long as the command lives.
    #[arg(skip)]
    pub running: OnceLock<(Sandbox, File)>,
}

impl Serve {
    pub(super) fn run(&self, context: &Context) -> Outcome {
        let directory = path::absolute(&self.dir).map_err(|error| unwritable(&self.dir, &error))?;
        let Some(directory) =
            directory.to_str().filter(|text| !text.contains([':', '\n']) && printable(text) == *text)
        else {
            let problem = Problem::new(format!("{directory:?} cannot be part of KUBECONFIG"));
            return Err(Reply::bad_usage(problem.hint("Give a --dir with no colon or control character.")));
        };
        let [ingress, kubeconfig, script] = ["ingress.yaml", "kubeconfig", "env.sh"]
            .map(|name| format!("{}/{name}", directory.trim_end_matches('/')));
        let snapshot = self.from.as_deref().map(read_snapshot).transpose()?;
        let sandbox = example::start(self.port)?;
        // What is there from the start takes no time to make.
        let slow = sandbox.settings();
        sandbox.configure(|settings| *settings = Settings::default());
        let names = snapshot.as_ref().map_or_else(|| furnish(&sandbox), |file| sandbox.load(file));
        let names = names.map_err(|error| Problem::from(error).or_code("BAD_INPUT"))?;
        sandbox.configure(|settings| *settings = Settings { project: settings.project.clone(), ..slow });
        sandbox.follow_outages();

        let (config, servers) = sandbox
            .tls_kubeconfig(&Vec::from_iter(names.iter().map(String::as_str)))
            .map_err(Problem::from)?;
        let mut variables = example::variables(&sandbox, &kubeconfig);
        variables.extend([
            (SANDBOX_SERVERS.into(), format!("{} {}", sandbox.url(), servers.join(" "))),
            ("SANDBOX".into(), sandbox.url() + "/sandbox"),
            ("FRONT".into(), sandbox.front_url()),
        ]);
        let exports: String =
            variables.iter().map(|(name, value)| format!("export {name}={}\n", shell_word(value))).collect();
        let lock = claim(&self.dir)?;
        replace_own(&[(&kubeconfig, &config), (&script, &exports)])?;
        let mut files = json!({"kubeconfig": kubeconfig, "environment": script});
        if let Some(file) = &snapshot {
            context.console.err(&printable(&guide_to_copy(directory, file, &sandbox)));
        } else {
            write_example(&ingress, context)?;
            files.set("ingress", ingress);
            context.console.err(&guide(directory));
        }

        let fields = json!({
            "url": sandbox.url(), "front_url": sandbox.front_url(), "clusters": names,
            "environment": variables.into_iter().collect::<Value>(), "files": files,
        });
        self.running.get_or_init(|| (sandbox, lock));
        Ok(Reply::new(exports, fields))
    }

    pub(super) fn closing_report(&self) -> (String, Exit) {
        let Some((sandbox, _)) = self.running.get() else { return Default::default() };
        // The last writes may not have reached the proxies yet.
        sandbox.wait_until_idle(Duration::from_secs(2));
        let outages = sandbox.outages();
        let exit = if self.exit_code && !outages::is_all_clear(&outages) { Exit::Failed } else { Exit::Done };
        (format!("\n{}", printable(&outages::report(&outages))), exit)
    }
}

fn read_snapshot(path: &Path) -> Result<SnapshotFile, Problem> {
    let unusable = |why: String| Problem::coded("BAD_INPUT", format!("{}: {why}", path.display()));
    let text = snapshot_file::read(path).map_err(|problem| unusable(problem.message))?;
    SnapshotFile::parse(&text)
        .map_err(|error| unusable(error.to_string()).hint("`mci snapshot FILE` makes one."))
}

fn write_example(path: &str, context: &Context) -> Result<(), Problem> {
    match create(path, &format!("{INGRESS}  tls:\n    - secretName: {}\n", SECRETS[0])) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            context.log.note(format!("{path} is there already, and stays as it is."));
            Ok(())
        }
        written => written.map_err(|error| unwritable(Path::new(path), &error)),
    }
}

/// Returns the clusters' names.
fn furnish(sandbox: &Sandbox) -> Result<Vec<String>, FixtureError> {
    for (name, zones) in CLUSTERS {
        let cluster = Cluster::new(name, zones);
        example::add_cluster(sandbox, name, if name == AUTOPILOT { cluster.autopilot() } else { cluster })?;
    }
    for secret in SECRETS {
        let pair = KeyPair::generate(&[HOST])?;
        for (cluster, _) in CLUSTERS {
            sandbox.add_tls_secret(cluster, "default", secret, &pair)?;
        }
    }
    add_legacy_ingress(sandbox)?;
    Ok(CLUSTERS.map(|(name, _)| name.into()).into())
}

/// An ordinary GKE Ingress on one cluster, whose Service and Secret every cluster has.
fn add_legacy_ingress(sandbox: &Sandbox) -> Result<(), FixtureError> {
    let service = Service::new("legacy")
        .kind("ClusterIP")
        .port(Port::new(80).target(8000))
        .probe("/healthz")
        .annotation("cloud.google.com/neg", r#"{"ingress":true}"#)
        .annotation("cloud.google.com/backend-config", r#"{"default": "quick"}"#);
    let pair = KeyPair::generate(&[LEGACY_HOST])?;
    for (cluster, _) in CLUSTERS {
        sandbox.deploy(cluster, &service)?;
        sandbox.add_tls_secret(cluster, "default", "legacy-tls", &pair)?;
    }
    let ingress =
        GkeIngress::new("legacy", "legacy").path(LEGACY_HOST, "/", "legacy").tls("legacy-tls", LEGACY_HOST);
    sandbox.add_gke_ingress("us-blue", &ingress)?;
    Ok(())
}

fn guide(directory: &str) -> String {
    format!(
        "A simulated project with the Standard clusters eu, us-blue and us-green, and the\n\
         Autopilot cluster us-auto, is running. On us-blue, GKE's own Ingress default/legacy\n\
         serves {LEGACY_HOST}.\n\
         Ctrl-C stops it, and nothing is kept. In another terminal:\n\
         \n  cd {} && . ./env.sh\
         \n  mci create shop -i ingress.yaml --kubecontexts eu,us-blue --wait\
         \n  sleep 1; curl $FRONT                              # which cluster answers?\
         \n  curl $FRONT -H 'X-Client-Region: europe-west1'    # and for a user there?\
         \n  curl $FRONT -H 'Host: {LEGACY_HOST}'         # GKE's balancer\
         \n  curl $SANDBOX/trace                               # every answer's share\
         \n  curl -X POST $SANDBOX/clusters/eu/unhealthy       # or /healthy\
         \n  curl -X DELETE $SANDBOX/clusters/eu\n\
         \nenv.sh holds these variables:\n\n",
        shell_word(directory)
    )
}

fn guide_to_copy(directory: &str, file: &SnapshotFile, sandbox: &Sandbox) -> String {
    let contexts = listed(file.clusters.iter().map(|cluster| &cluster.context));
    let mut text = format!(
        "A copy of {} as of {} is running, with the clusters {contexts}.\n",
        file.project, file.taken_at
    );
    let writes = sandbox.controller_writes();
    if !writes.is_empty() {
        text += "\nThe stand-in for GKE's Ingress controller has already changed the copy, which GKE's own may not do:\n";
        text.extend(writes.iter().map(|write| format!("  {} {}\n", write.method, write.path)).unique());
    }
    text + &outages::never_served(&sandbox.outages())
        + &format!(
            "\nCtrl-C stops it, and tells whether any request would have failed. In another terminal:\n\
             \n  . {}\
             \n  mci list\n\
             \nenv.sh holds these variables:\n\n",
            shell_word(&format!("{directory}/env.sh"))
        )
}
