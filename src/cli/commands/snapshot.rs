//! `snapshot`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::cli::Context;
use crate::cli::args::Clusters;
use crate::cli::console::printable;
use crate::cli::reply::{Outcome, Reply};
use crate::cluster::SANDBOX_SERVERS;
use crate::model::{Link, Problem, counted, listed, shell_word};
use crate::sandbox::{SNAPSHOT_FORMAT, SavedCluster, SnapshotFile};
use crate::workflows::{Export, export, snapshot_file};

#[derive(Args)]
pub struct Snapshot {
    /// The file to write; only an earlier snapshot is replaced
    file: PathBuf,
    #[command(flatten)]
    clusters: Clusters,
    /// Save only this namespace's objects; repeatable [default: every namespace]
    #[arg(short, long)]
    namespace: Vec<String>,
}

impl Snapshot {
    pub(super) async fn run(&self, context: &Context) -> Outcome {
        let mut session = context.project_session()?;
        if self.file.as_os_str() == "-" {
            let problem = Problem::new("a snapshot is not written to standard output");
            return Err(Reply::bad_usage(problem.hint("Name a file, such as prod.snapshot.")));
        }
        if self.file.exists() && !snapshot_file::is_snapshot(&self.file) {
            let problem = Problem::new(format!("{} exists, and is not a snapshot", self.file.display()));
            return Err(Reply::bad_usage(problem.hint("Choose another name.")));
        }
        // A copy has the real project's names, so its snapshot would pass for the one that it replaced.
        if context.environment.get(SANDBOX_SERVERS).is_some() {
            if self.file.exists() {
                let file = self.file.display();
                let problem = Problem::new(format!(
                    "this shell is set up for `mci sandbox`, so {file} is not replaced"
                ));
                let hint =
                    "Open a new shell to save the real project, or choose another name to save the sandbox.";
                return Err(Reply::bad_usage(problem.hint(hint)));
            }
            context.log.note(
                "This shell is set up for `mci sandbox`, so this saves the sandbox, not a real project.",
            );
        }
        session.clusters = context.required_clusters(&self.clusters, &session).await?;
        let file = to_file(export(&session, &self.namespace).await?, &session.balancer.project);
        snapshot_file::write(&self.file, &file)
            .map_err(|error| Problem::new(format!("{} cannot be written: {error}", self.file.display())))?;

        context.log.note(
            "The file has no private key or OAuth secret, but it has annotations and headers as they are. Treat it as you treat your manifests.",
        );
        let path = self.file.to_string_lossy();
        let names = Vec::from_iter(file.clusters.iter().map(|cluster| &cluster.context));
        let objects: usize = file.clusters.iter().map(|cluster| cluster.objects.len()).sum();
        let text = format!(
            "Saved {} of {}, and {} of {}.\nTo rehearse on them, run `mci sandbox --from {}`.\n",
            counted(file.resources.len(), "resource"),
            file.project,
            counted(objects, "object"),
            listed(&names),
            shell_word(&path)
        );
        let fields =
            json!({"file": path, "clusters": names, "resources": file.resources.len(), "objects": objects});
        Ok(Reply::new(printable(&text).into(), fields))
    }
}

fn to_file(Export { project, clusters, dns_names }: Export, project_id: &str) -> SnapshotFile {
    let members =
        project.members.iter().map(|(group, vms)| (group.path(), vms.iter().map(Link::path).collect()));
    SnapshotFile {
        mci_snapshot: SNAPSHOT_FORMAT,
        taken_at: format!("{:.0}", jiff::Timestamp::now()),
        project: project_id.into(),
        shared_vpc_host: project.shared_vpc_host,
        resources: project.resources.into_iter().map(|(link, resource)| (link.path(), resource)).collect(),
        members: members.collect(),
        dns_names,
        clusters: clusters.into_iter().map(|(context, objects)| SavedCluster { context, objects }).collect(),
    }
}
