//! Tests against scripted servers on loopback.

mod connecting;
mod kubeconfigs;
#[cfg(unix)]
mod plugins;
mod reading;
mod requests;
mod server;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cluster, Kubeconfigs, Needs, TokenSource};
use crate::model::{ClusterFacts, Environment, ObjectName, Problem, Problems, Report, Secret};

fn google_token() -> TokenSource {
    Arc::new(|| Box::pin(async { Ok(Secret::new("google")) }))
}

fn shop(name: &str) -> ObjectName {
    ObjectName::new("shop", name)
}

/// A kubeconfig with one context, whose cluster and user have the same names in every file.
fn kubeconfig(context: &str, cluster: Value, user: Value) -> String {
    let document = json!({
        "contexts": [{"name": context, "context": {"cluster": "kubernetes", "user": "admin"}}],
        "clusters": [{"name": "kubernetes", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
    });
    serde_yaml::to_string(&document).unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// The context `east` of a file `config`.
    fn cluster(&self, cluster: Value, user: Value) -> Result<Cluster, Problems> {
        let file = self.write("config", kubeconfig("east", cluster, user));
        Ok(load(&[file])?.select(&["east".into()])?.remove(0))
    }
}

fn load(files: &[PathBuf]) -> Result<Kubeconfigs, Problems> {
    Kubeconfigs::load(files, &Environment::default(), google_token())
}

async fn read(cluster: &Cluster, needs: Needs<'_>) -> Result<ClusterFacts, Problems> {
    let mut report = Report::default();
    let facts = cluster.read(&needs, &mut report).await;
    assert_eq!(facts.is_some(), report.errors.is_empty());
    report.check().map(|()| facts.unwrap())
}

async fn uid(cluster: &Cluster) -> Result<String, Problems> {
    read(cluster, Needs::Identity).await.map(|facts| facts.uid)
}

/// Asserts that there is exactly one problem, and that it and its hint have all of `parts`.
#[track_caller]
fn only_problem<T>(result: Result<T, impl Into<Problems>>, parts: &[&str]) -> String {
    let problems = result.err().expect("it should fail").into().0;
    let [problem @ Problem { hint, .. }] = &problems[..] else { panic!("not one problem: {problems:?}") };
    let text = format!("{problem} {}", hint.as_deref().unwrap_or_default());
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
    text
}
