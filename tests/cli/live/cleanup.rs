//! Removing all that has a run's prefix in its name. It does not use `mci`, which may be what went wrong.

use futures::future::join_all;
use reqwest::Method;
use serde_json::Value;

use super::cluster::Cluster;
use super::compute::path_of;
use super::run::Run;
use super::trouble::{Outcome, Trouble};
use crate::json::{items, text};

/// From front to back, as a resource that is in use cannot go.
const DELETED: [&str; 10] = [
    "global/forwardingRules",
    "global/targetHttpProxies",
    "global/targetHttpsProxies",
    "global/urlMaps",
    "global/backendServices",
    "global/healthChecks",
    "global/sslCertificates",
    "global/addresses",
    "global/firewalls",
    "aggregated/instanceGroups",
];
const NEGS: &str = "aggregated/networkEndpointGroups";

impl Run<'_> {
    /// The paths in a collection whose names hold `mark`. GKE's names hold the namespace, and `mci`'s the balancer.
    /// GKE's certificates are known by their hosts.
    async fn marked(&self, collection: &str, mark: &str) -> Outcome<Vec<String>> {
        let all = self.compute.list(collection, "").await?;
        let marked = all.iter().filter(|one| {
            let mut names = items(&one["subjectAlternativeNames"]).iter().chain([&one["name"]]);
            names.any(|name| text(name).contains(mark))
        });
        Ok(marked.map(|one| path_of(&one["selfLink"]).into()).collect())
    }

    pub async fn all_marked(&self, mark: &str) -> Outcome<Vec<String>> {
        let lists = futures::future::try_join_all(DELETED.map(|collection| self.marked(collection, mark)));
        Ok(lists.await?.concat())
    }

    pub async fn clean_up(&self) -> Outcome<String> {
        self.say(format!("removing all that is named after {}", self.record.prefix));
        let mut left = Vec::new();
        let swept = self.pace.until("everything to be removed", async || {
            left = self.sweep().await;
            Ok(left.is_empty().then_some(()))
        });
        let outcome = swept.await;
        outcome.map_err(|trouble| Trouble { detail: left.join("\n"), ..trouble })?;
        self.folder.forget(&self.record).map(|()| "nothing is left".into())
    }

    /// Deletes what it can, and returns what it found or could not look at. One failure stops nothing else.
    async fn sweep(&self) -> Vec<String> {
        let (prefix, mut found) = (&self.record.prefix, Vec::new());
        let mut take = |outcome: Outcome<Vec<String>>| match outcome {
            Ok(names) => found.extend(names),
            Err(trouble) => found.push(trouble.to_string()),
        };
        // These come first, as they can make more: GKE's controllers, and the operations of a run that was killed.
        for cluster in &self.clusters {
            take(delete_namespace(cluster).await);
        }
        let running = self.compute.list("aggregated/operations", "status != DONE").await;
        take(running.map(|all| {
            all.iter()
                .map(|one| text(&one["targetLink"]).to_owned())
                .filter(|link| link.contains(prefix))
                .collect()
        }));
        // GKE deletes a cluster's NEGs once they are unused, but nothing does once the cluster is gone.
        let deletes_negs = self.clusters.len() < self.record.clusters.len();
        for collection in DELETED.into_iter().chain([NEGS]) {
            let paths = self.marked(collection, prefix).await;
            let doomed = paths.iter().flatten().filter(|_| collection != NEGS || deletes_negs);
            for outcome in join_all(doomed.map(|path| self.compute.delete(path))).await {
                take(outcome.map(|()| Vec::new()));
            }
            take(paths);
        }
        found
    }
}

/// Returns its name while it, or an Ingress that GKE has yet to let go of, is there.
async fn delete_namespace(cluster: &Cluster) -> Outcome<Vec<String>> {
    let namespace = cluster.api.find(&cluster.namespace_path()).await?;
    if namespace.as_ref().is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null()) {
        // GKE narrows its own firewall rule for a released Ingress only when one of its Services changes.
        for service in items(&cluster.get("services").await?["items"]) {
            cluster.touch(text(&service["metadata"]["name"])).await?;
        }
        cluster.api.send(Method::DELETE, &cluster.namespace_path(), &Value::Null).await?.ok()?;
    }
    let is_there = namespace.is_some() || !items(&cluster.get("ingresses").await?["items"]).is_empty();
    Ok(Vec::from_iter(is_there.then(|| format!("the namespace in {}", cluster.name))))
}
