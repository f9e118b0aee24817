//! What Compute accepts, and how it reads back. None of this needs a request to a balancer.

use reqwest::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Backends, CLASSIC, MANAGED, backend, firewall_rule, health_check, with};
use crate::json::{items, text};
use crate::live::compute::{Compute, accepted};
use crate::live::report::Finding;
use crate::live::run::Run;
use crate::live::traffic::HOST;
use crate::live::trouble::{Outcome, Trouble, require};

struct Probes<'a> {
    run: &'a Run<'a>,
    compute: &'a Compute,
    backends: &'a Backends,
}

fn refused() -> Trouble {
    Trouble::new("Google refused a resource that the test needs", "")
}

pub async fn probe(run: &Run<'_>, backends: &Backends) -> Outcome {
    let probes = Probes { run, compute: &run.compute, backends };
    run.note("partial-success", probes.partial_success().await);
    run.note("hidden-vms", probes.hidden_vms().await);
    run.note("description-length", probes.description_length().await);
    run.note("domain-dot", probes.domain_dot().await);
    run.note("firewall-network", probes.firewall_network().await);
    run.note("two-networks", probes.two_networks().await);
    for (id, rate) in [("unlimited-rate", 1e8), ("kubemci-rate", 1e14)] {
        let backend = with(backend(&backends.healthy[0]), "maxRatePerEndpoint", rate);
        run.note(id, probes.takes(id, backends.service(CLASSIC, &[backend])).await);
    }
    run.note("empty-service", probes.takes("empty-service", json!({"loadBalancingScheme": MANAGED})).await);
    run.note("iap-put", probes.iap_put().await);
    probes.health_checks().await?;
    probes.instance_groups().await?;
    probes.managed_service().await?;
    probes.classic_service().await
}

impl Probes<'_> {
    async fn read_back(&self, collection: &str, name: &str, body: Value) -> Outcome<Option<Value>> {
        self.compute.read_back(&self.run.global(collection, name), body).await
    }

    async fn takes(&self, name: &str, service: Value) -> Outcome<bool> {
        Ok(self.read_back("backendServices", name, service).await?.is_some())
    }

    async fn partial_success(&self) -> Outcome<bool> {
        let path = self.compute.within("aggregated/backendServices?returnPartialSuccess=true&maxResults=1");
        accepted(self.compute.api.send(Method::GET, &path, &Value::Null).await?)
    }

    async fn hidden_vms(&self) -> Outcome<Finding> {
        let Some(cluster) = self.run.clusters.iter().find(|one| one.is_autopilot()) else {
            return Ok(Finding::NotTried);
        };
        let nodes = cluster.api.get("api/v1/nodes").await?;
        let vm = items(&nodes["items"]).iter().find_map(|node| {
            let mut parts = text(&node["spec"]["providerID"]).rsplit('/');
            let (name, zone) = (parts.next()?, parts.next()?);
            Some(self.compute.within(&format!("zones/{zone}/instances/{name}")))
        });
        let vm = vm.ok_or(Trouble::new("no node names its VM", ""))?;
        let status = self.compute.api.send(Method::GET, &vm, &Value::Null).await?.status;
        Ok(Finding::Settled(status == 404, format!("it gave {status}")))
    }

    async fn description_length(&self) -> Outcome<bool> {
        let description = "x".repeat(2048);
        let map = json!({"description": description, "defaultUrlRedirect": {"httpsRedirect": true}});
        let stored = self.read_back("urlMaps", "description", map).await?;
        Ok(stored.is_some_and(|map| map["description"] == description))
    }

    async fn domain_dot(&self) -> Outcome<bool> {
        let certificate = json!({"type": "MANAGED", "managed": {"domains": [HOST]}});
        let stored = self.read_back("sslCertificates", "domain", certificate).await?.ok_or_else(refused)?;
        Ok(stored["managed"]["domains"] == json!([HOST]))
    }

    fn networks(&self) -> Option<[&str; 2]> {
        Some([0, 1].map(|index| self.run.clusters[index].network())).filter(|[a, b]| a != b)
    }

    async fn firewall_network(&self) -> Outcome<Finding> {
        let Some([a, b]) = self.networks() else { return Ok(Finding::NotTried) };
        // No VM has this tag.
        let (path, tags) = (self.run.global("firewalls", "moved"), json!([self.run.name("nothing")]));
        self.compute.insert(&path, firewall_rule(&json!(a), &tags)).await?;
        accepted(self.compute.try_change(Method::PATCH, &path, json!({"network": b})).await?)?;
        Ok(text(&self.compute.get(&path).await?["network"]).ends_with(a).into())
    }

    async fn two_networks(&self) -> Outcome<Finding> {
        if self.networks().is_none() {
            return Ok(Finding::NotTried);
        }
        let both = self.backends.healthy.each_ref().map(|neg| backend(neg));
        self.takes("two-networks", self.backends.service(CLASSIC, &both)).await.map(Into::into)
    }

    /// IAP stays off, so the client need not exist.
    async fn iap_put(&self) -> Outcome<bool> {
        let (path, plain) = (self.run.global("backendServices", "iap"), self.backends.plain(CLASSIC));
        let iap = json!({"enabled": false, "oauth2ClientId": "none", "oauth2ClientSecret": "none"});
        self.compute.insert(&path, with(plain.clone(), "iap", iap)).await?;
        let has_client = async || Ok(self.compute.get(&path).await?["iap"]["oauth2ClientId"] == "none");
        require(has_client().await?, "Google did not store the OAuth client")?;
        self.compute.change(Method::PUT, &path, plain).await?;
        let is_kept = has_client().await?;
        self.compute.delete(&path).await.map(|()| !is_kept)
    }

    async fn health_checks(&self) -> Outcome {
        let (run, compute, id) = (self.run, self.compute, Uuid::new_v4());
        let check = with(health_check(), "name", run.name("repeated"));
        let insert = async || compute.start(Method::POST, "global/healthChecks", &check, id).await;
        let first = insert().await?;
        let operation = first.body.clone();
        compute.finish(first).await?.ok()?;
        run.note("running-operation", Ok(operation["status"] != "DONE"));
        run.note("request-id", Ok(insert().await?.body["name"] == operation["name"]));

        let path = run.global("healthChecks", "repeated");
        let to_tcp = json!({"type": "TCP", "httpHealthCheck": null, "tcpHealthCheck": {"port": 80}});
        run.note(
            "health-check-patch",
            compute.try_change(Method::PATCH, &path, to_tcp).await.and_then(accepted),
        );

        let service = run.global("backendServices", "user");
        compute
            .insert(
                &service,
                with(self.backends.plain(CLASSIC), "healthChecks", json!([compute.link(&path)])),
            )
            .await?;
        let first = compute.start(Method::DELETE, &path, &Value::Null, Uuid::new_v4()).await?;
        let is_at_once = !first.is_ok();
        let last = compute.finish(first).await?;
        let is_in_use = require(last.is_about("inuse"), "the delete was not refused as in use");
        run.note("in-use", is_in_use.map(|()| is_at_once));
        compute.delete(&service).await
    }

    /// On an empty group of our own.
    async fn instance_groups(&self) -> Outcome {
        let (run, compute, cluster) = (self.run, self.compute, &self.run.clusters[0]);
        let path = format!(
            "zones/{}/instanceGroups/{}",
            text(&cluster.described["locations"][0]),
            run.name("group")
        );
        let group = json!({"network": cluster.network(), "namedPorts": [{"name": "http", "port": 80}]});
        let group = compute.insert(&path, group).await?;
        let service = |backend: Value| self.backends.service(CLASSIC, &[with(backend, "group", &*group)]);
        let per_instance = service(json!({"balancingMode": "RATE", "maxRatePerInstance": 1000}));

        run.note(
            "named-port",
            self.takes("named-port", with(per_instance.clone(), "portName", "missing")).await,
        );
        let stored =
            self.read_back("backendServices", "mode", service(json!({"balancingMode": "UTILIZATION"})));
        let stored = stored.await?.ok_or_else(refused)?;
        run.note("max-utilization", Ok(stored["backends"][0]["maxUtilization"].is_number()));

        let other = run.global("backendServices", "per-group");
        compute.insert(&other, service(json!({"balancingMode": "RATE", "maxRate": 1000}))).await?;
        run.note("rate-kinds", self.takes("per-instance", per_instance).await);
        compute.delete(&other).await
    }

    async fn managed_service(&self) -> Outcome {
        let (run, compute, path) = (self.run, self.compute, self.run.global("backendServices", "managed"));
        let backend = with(backend(&self.backends.healthy[0]), "preference", "DEFAULT");
        let link = compute.insert(&path, self.backends.service(MANAGED, &[backend])).await?;
        run.note(
            "default-preference",
            Ok(compute.get(&path).await?["backends"][0]["preference"] == "DEFAULT"),
        );
        let map = json!({
            "defaultService": link, "hostRules": [{"hosts": ["*.example.com:443"], "pathMatcher": "all"}],
            "pathMatchers": [{"name": "all", "defaultService": link}],
        });
        run.note("wildcard-port", self.read_back("urlMaps", "wildcard", map).await.map(|map| map.is_some()));
        compute.delete(&path).await
    }

    async fn classic_service(&self) -> Outcome {
        let (run, compute, path) = (self.run, self.compute, self.run.global("backendServices", "classic"));
        let link = compute.insert(&path, self.backends.plain(CLASSIC)).await?;
        run.note("unused-features", Ok(compute.get(&path).await?["iap"].is_object()));

        // In both orders, as one of them is the sorted one.
        let mut negs = [&self.backends.healthy[0], &self.backends.unhealthy[0]];
        let (mut headers, mut moved) = (["X-A:1", "X-B:2"], (false, false));
        for _ in 0..2 {
            let lists = json!({"backends": negs.map(|neg| backend(neg)), "customRequestHeaders": headers});
            compute.change(Method::PATCH, &path, lists).await?;
            let stored = compute.get(&path).await?;
            moved.0 |= stored["backends"][0]["group"] != *negs[0];
            moved.1 |= stored["customRequestHeaders"] != json!(headers);
            negs.reverse();
            headers.reverse();
        }
        run.note("backend-order", Ok(moved.0));
        run.note("list-order", Ok(moved.1));

        let blind = compute.attempt(Method::PATCH, &path, &json!({"timeoutSec": 31})).await?;
        run.note(
            "fingerprint",
            if blind.status == 412 { Ok(true) } else { accepted(blind).map(|taken| !taken) },
        );

        // Over 64 KB with whole links, and well under it with only the names in them.
        let rules = (0..560).map(|index| json!({"paths": [format!("/{index}")], "service": link}));
        let map = json!({
            "defaultService": link, "hostRules": [{"hosts": ["*"], "pathMatcher": "all"}],
            "pathMatchers": [{"name": "all", "defaultService": link, "pathRules": Value::from_iter(rules)}],
        });
        run.note("map-size", self.read_back("urlMaps", "size", map).await.map(|map| map.is_some()));
        compute.delete(&path).await
    }
}
