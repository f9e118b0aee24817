//! Whether GKE's hosted Ingress controller can be frozen and released as its open source can.

use serde_json::{Value, json};

use crate::json::{items, text};
use crate::live::report::Finding;
use crate::live::run::Run;
use crate::live::traffic::HOST;
use crate::live::trouble::Outcome;
use crate::live::workload::{CLASS, ingress, rules};

const FREEZE: &str = "kubernetes.io/ingress.regional-static-ip-name";
const INGRESS: &str = "ingresses/frozen";
/// The controller syncs every Ingress this often, whatever else happens.
const RESYNC_MINUTES: u32 = 10;

pub async fn probe(run: &Run<'_>) -> Outcome {
    let (cluster, compute) = (&run.clusters[0], &run.compute);
    let gke = run.gke_ingress(ingress("frozen")).await?;

    // A controller that is not frozen would put the new route in its URL map.
    let freeze = json!({"metadata": {"annotations": {FREEZE: "mci-takeover"}}, "spec": {"rules": rules("/new", "frozen")}});
    cluster.patch(INGRESS, freeze).await?;
    let has_new_route = async || Ok(compute.get(&gke.url_map).await?.to_string().contains(HOST));
    let is_frozen = !run.pace.within(RESYNC_MINUTES, has_new_route).await?;
    run.note("freeze", Ok(is_frozen));

    let is_proof = |event: &Value| {
        event["involvedObject"]["name"] == "frozen"
            && text(&event["message"]).contains("both global-static-ip and regional-static-ip")
    };
    let has_proof = items(&cluster.get("events").await?["items"]).iter().any(is_proof);
    run.note("freeze-event", Ok(if is_frozen { has_proof.into() } else { Finding::NotTried }));

    let release = json!({
        "metadata": {"finalizers": null, "annotations": {CLASS: null, FREEZE: null}},
        "spec": {"ingressClassName": "mci"},
    });
    cluster.patch(INGRESS, release).await?;
    cluster.touch("frozen").await?;
    let has_acted = async || {
        let has_finalizer = !items(&cluster.get(INGRESS).await?["metadata"]["finalizers"]).is_empty();
        Ok(has_finalizer || compute.find(&gke.rule).await?.is_none())
    };
    run.note("release", run.pace.within(RESYNC_MINUTES, has_acted).await.map(|has_acted| !has_acted));
    Ok(())
}
