//! Settling assumptions with plain API calls, on resources of their own. `mci` has no part in it.

mod controller;
mod routing;
mod scheme;
mod writes;

use serde_json::{Value, json};

use super::assumptions::{ASSUMPTIONS, Part, Test};
use super::cluster::Cluster;
use super::run::Run;
use super::trouble::{Outcome, Trouble};
use super::workload::{CLOSED_PORT, HEALTH_PATH, POD_PORT};
use crate::json::{items, text};

const CLASSIC: &str = "EXTERNAL";
const MANAGED: &str = "EXTERNAL_MANAGED";

/// What backend services are made of. The arrays have a link for each cluster.
struct Backends {
    health_check: String,
    healthy: [String; 2],
    unhealthy: [String; 2],
}

fn backend(neg: &str) -> Value {
    json!({"group": neg, "balancingMode": "RATE", "maxRatePerEndpoint": 1000})
}

fn health_check() -> Value {
    json!({"type": "HTTP", "httpHealthCheck": {"portSpecification": "USE_SERVING_PORT", "requestPath": HEALTH_PATH}})
}

fn firewall_rule(network: &Value, tags: &Value) -> Value {
    json!({
        "network": network, "targetTags": tags, "sourceRanges": ["130.211.0.0/22", "35.191.0.0/16"],
        "allowed": [{"IPProtocol": "tcp", "ports": [POD_PORT.to_string()]}],
    })
}

fn forwarding_rule(scheme: &str, proxy: &str) -> Value {
    json!({"loadBalancingScheme": scheme, "target": proxy, "portRange": "80", "networkTier": "PREMIUM"})
}

fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

impl Backends {
    async fn prepare(run: &Run<'_>) -> Outcome<Self> {
        let (a, b) = (&run.clusters[0], &run.clusters[1]);
        for cluster in [a, b] {
            open_firewall(run, cluster).await?;
        }
        Ok(Self {
            health_check: run.compute.insert(&run.global("healthChecks", "facts"), health_check()).await?,
            healthy: [run.neg(a, "facts", 80).await?, run.neg(b, "facts", 80).await?],
            unhealthy: [run.neg(a, "facts", CLOSED_PORT).await?, run.neg(b, "facts", CLOSED_PORT).await?],
        })
    }

    fn service(&self, scheme: &str, backends: &[Value]) -> Value {
        json!({
            "loadBalancingScheme": scheme, "protocol": "HTTP", "healthChecks": [self.health_check],
            "backends": backends,
        })
    }

    /// A backend service for the first cluster's Pod.
    fn plain(&self, scheme: &str) -> Value {
        self.service(scheme, &[backend(&self.healthy[0])])
    }
}

/// Aims at the node tag that GKE's own rule has.
async fn open_firewall(run: &Run<'_>, cluster: &Cluster) -> Outcome {
    let ending = format!("-{:.8}-all", text(&cluster.described["id"]));
    let rules = run.compute.list("global/firewalls", "").await?;
    let is_gkes =
        |rule: &&Value| text(&rule["name"]).ends_with(&ending) && !items(&rule["targetTags"]).is_empty();
    let gkes =
        rules.iter().find(is_gkes).ok_or(Trouble::new("a cluster lacks GKE's own firewall rule", ending))?;
    let path = run.global("firewalls", &format!("facts-{}", cluster.letter));
    run.compute.insert(&path, firewall_rule(&gkes["network"], &gkes["targetTags"])).await.map(drop)
}

/// If a part could not go on, that is the finding for the assumptions that it had not reached.
fn end(run: &Run<'_>, part: Part, outcome: Outcome) {
    let Err(trouble) = outcome else { return };
    for assumption in ASSUMPTIONS {
        if matches!(assumption.test, Test::In(own) | Test::OnlyIf(own, _) if own == part) {
            run.note(assumption.id, Err::<bool, _>(trouble.clone()));
        }
    }
}

pub async fn of_compute(run: &Run<'_>) {
    let backends = match Box::pin(Backends::prepare(run)).await {
        Ok(backends) => backends,
        Err(trouble) => {
            return [Part::Writes, Part::Routing, Part::Scheme]
                .into_iter()
                .for_each(|part| end(run, part, Err(trouble.clone())));
        }
    };
    let (writes, routing) =
        futures::join!(Box::pin(writes::probe(run, &backends)), Box::pin(routing::probe(run, &backends)));
    end(run, Part::Writes, writes);
    end(run, Part::Routing, routing);
    end(run, Part::Scheme, Box::pin(scheme::probe(run, &backends)).await);
}

pub async fn of_controller(run: &Run<'_>) {
    end(run, Part::Controller, Box::pin(controller::probe(run)).await);
}
