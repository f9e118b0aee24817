//! What a managed balancer does with requests, and when its backends are probed.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use super::{Backends, MANAGED, backend, forwarding_rule, with};
use crate::json::text;
use crate::live::compute::accepted;
use crate::live::report::Finding;
use crate::live::run::Run;
use crate::live::traffic::{Answer, HOST, Request};
use crate::live::trouble::Outcome;

/// The statuses of the map's own redirects, which tell its matchers apart.
const BY_WILDCARD: u16 = 302;
const BY_EXACT_HOST: u16 = 303;
const BY_NO_RULE: u16 = 307;
const ROUTES_HOST: &str = "routes.example.net";
const PORT_HOST: &str = "port.example.net";
/// So many answers in a row must agree.
const IN_A_ROW: usize = 30;

struct Balancer<'a> {
    run: &'a Run<'a>,
    backends: &'a Backends,
    /// The links of the service that has all the weight, and of the one that has none.
    serving: String,
    idle: String,
    ip: String,
}

fn redirect(code: &str) -> Value {
    json!({"hostRedirect": "example.com", "redirectResponseCode": code, "stripQuery": false})
}

pub async fn probe(run: &Run<'_>, backends: &Backends) -> Outcome {
    let (compute, neg) = (&run.compute, &backends.healthy[0]);
    let [serving_path, idle_path] = ["serving", "idle"].map(|name| run.global("backendServices", name));
    let serving = compute.insert(&serving_path, backends.plain(MANAGED)).await?;
    let mut was_shown_early = false;
    let is_healthy_unused = run.pace.within(5, async || {
        let states = compute.health(&serving_path, neg).await?;
        was_shown_early |= states.iter().any(|state| state != "HEALTHY");
        Ok(states == ["HEALTHY"])
    });
    let is_healthy_unused = is_healthy_unused.await?;

    let idle = compute.insert(&idle_path, backends.plain(MANAGED)).await?;
    let mut balancer = Balancer { run, backends, serving, idle, ip: String::new() };
    let map = compute.insert(&run.global("urlMaps", "routes"), balancer.map(None)).await?;
    let proxy = compute.insert(&run.global("targetHttpProxies", "routes"), json!({"urlMap": map})).await?;
    let rule = run.global("forwardingRules", "routes");
    let inserted = compute.try_insert(&rule, forwarding_rule(MANAGED, &proxy)).await?;
    let project = compute.api.get(&format!("projects/{}", compute.project)).await?;
    if text(&project["defaultNetworkTier"]).contains("STANDARD")
        && (inserted.is_ok() || inserted.status == 400)
    {
        run.note("premium-tier", Ok(inserted.is_ok()));
    }
    inserted.ok()?;
    run.note("premium-tier", Ok(Finding::NotTried));
    balancer.ip = text(&compute.get(&rule).await?["IPAddress"]).into();
    run.traffic.await_steady(&[balancer.request("other.example.org", "/")], "web-a").await?;

    // Only now is it certain that the Pod can pass the health check.
    run.note("health-without-map", Ok(is_healthy_unused));
    run.note("unprobed-endpoint", Ok(!was_shown_early));
    let is_probed = async || Ok(compute.health(&idle_path, neg).await? == ["HEALTHY"]);
    run.note("zero-weight", run.pace.within(5, is_probed).await);
    run.note("specific-host", balancer.reaches_exact_host(HOST).await);
    run.note("default-port", balancer.reaches_exact_host(&format!("{PORT_HOST}:80")).await);
    run.note("ipv6-spelling", ipv6_spelling(run, &proxy).await);
    run.note("settle", balancer.settle().await);
    run.note("abort", balancer.abort().await);
    run.note("preferred-fails-over", balancer.preferred_fails_over().await);

    // `whereami` answers a path that ends in `pod_name` with that alone, which shows the rewrite.
    for (id, conditions, rewrite, path) in [
        ("full-path-rewrite", json!({"fullPathMatch": "/full"}), "pathPrefixRewrite", "/full"),
        (
            "template-rewrite",
            json!({"pathTemplateMatch": "/part/{rest=**}"}),
            "pathTemplateRewrite",
            "/part/a/b",
        ),
    ] {
        let rule = json!({
            "matchRules": [conditions], "service": balancer.serving, "routeAction": {"urlRewrite": {rewrite: "/pod_name"}},
        });
        run.note(id, balancer.follows(rule, path, |answer| answer.body.trim() == "web-a").await);
    }
    Ok(())
}

async fn ipv6_spelling(run: &Run<'_>, proxy: &str) -> Outcome<bool> {
    let (compute, path) = (&run.compute, run.global("addresses", "ipv6"));
    let address = compute.insert(&path, json!({"ipVersion": "IPV6", "networkTier": "PREMIUM"})).await?;
    let rule = run.global("forwardingRules", "ipv6");
    compute.insert(&rule, with(forwarding_rule(MANAGED, proxy), "IPAddress", address)).await?;
    Ok(compute.get(&rule).await?["IPAddress"] == compute.get(&path).await?["address"])
}

impl Balancer<'_> {
    /// `rule` is for `ROUTES_HOST`. The wildcard is listed before the host that it covers.
    fn map(&self, rule: Option<Value>) -> Value {
        let weights = [(&self.serving, 1), (&self.idle, 0)];
        let weights = weights.map(|(service, weight)| json!({"backendService": service, "weight": weight}));
        let mut routes = json!({"name": "routes", "defaultUrlRedirect": redirect("TEMPORARY_REDIRECT")});
        if let Some(rule) = rule {
            routes["routeRules"] = json!([with(rule, "priority", 1)]);
        }
        json!({
            "defaultRouteAction": {"weightedBackendServices": weights},
            "hostRules": [
                {"hosts": ["*.example.com"], "pathMatcher": "wildcard"},
                {"hosts": [HOST, PORT_HOST], "pathMatcher": "exact"},
                {"hosts": [ROUTES_HOST], "pathMatcher": "routes"},
            ],
            "pathMatchers": [
                {"name": "wildcard", "defaultUrlRedirect": redirect("FOUND")},
                {"name": "exact", "defaultUrlRedirect": redirect("SEE_OTHER")},
                routes,
            ],
        })
    }

    fn request<'a>(&'a self, host: &'a str, path: &'a str) -> Request<'a> {
        Request { host, ..Request::http(&self.ip, path) }
    }

    async fn reaches_exact_host(&self, host: &str) -> Outcome<bool> {
        let answered = self.run.pace.until("an answer", async || {
            let status = self.run.traffic.send(self.request(host, "/")).await.status;
            Ok([200, BY_WILDCARD, BY_EXACT_HOST].contains(&status).then_some(status == BY_EXACT_HOST))
        });
        answered.await
    }

    /// Whether Google takes a rule, in place of the one before.
    async fn set_rule(&self, rule: Value) -> Outcome<bool> {
        let path = self.run.global("urlMaps", "routes");
        accepted(self.run.compute.try_change(Method::PUT, &path, self.map(Some(rule))).await?)
    }

    async fn always(&self, path: &str, is_good: impl Fn(&Answer) -> bool) -> bool {
        self.run.traffic.always(IN_A_ROW, self.request(ROUTES_HOST, path), is_good).await
    }

    async fn await_rule(&self, path: &str) -> Outcome {
        let has_arrived =
            async || Ok(self.always(path, |answer| answer.status != BY_NO_RULE).await.then_some(()));
        self.run.pace.until("a route to reach the proxies", has_arrived).await
    }

    /// Whether Google takes a rule, and then answers as it should.
    async fn follows(&self, rule: Value, path: &str, is_right: impl Fn(&Answer) -> bool) -> Outcome<bool> {
        if !self.set_rule(rule).await? {
            return Ok(false);
        }
        self.await_rule(path).await?;
        self.run.pace.within(5, async || Ok(self.always(path, &is_right).await)).await
    }

    /// Measures how long after a change's operation a request is still routed as before.
    async fn settle(&self) -> Outcome<Finding> {
        let rule = json!({"matchRules": [{"prefixMatch": "/new"}], "urlRedirect": redirect("SEE_OTHER")});
        let (pace, path) = (self.run.pace, self.run.global("urlMaps", "routes"));
        self.run.compute.change(Method::PUT, &path, self.map(Some(rule))).await?;
        let (ended, mut last_stale) = (Instant::now(), Duration::ZERO);
        let watching = pace.within(5, async || {
            for _ in 0..3 {
                let sent = ended.elapsed();
                if self.run.traffic.send(self.request(ROUTES_HOST, "/new")).await.status == BY_NO_RULE {
                    last_stale = sent;
                }
            }
            Ok(false)
        });
        watching.await?;
        self.await_rule("/new").await?;
        let seconds = 60. * last_stale.div_duration_f64(pace.minute);
        Ok(Finding::Settled(
            last_stale < pace.settle(),
            format!("the old route was last seen after {seconds:.0} s"),
        ))
    }

    async fn abort(&self) -> Outcome<bool> {
        let path = self.run.global("backendServices", "nothing");
        let service = self.run.compute.insert(&path, self.backends.service(MANAGED, &[])).await?;
        let action = json!({"faultInjectionPolicy": {"abort": {"httpStatus": 404, "percentage": 100}}});
        let rule =
            json!({"matchRules": [{"prefixMatch": "/abort"}], "service": service, "routeAction": action});
        self.follows(rule, "/abort", |answer| answer.status == 404).await
    }

    async fn preferred_fails_over(&self) -> Outcome<bool> {
        let (compute, path) = (&self.run.compute, self.run.global("backendServices", "preferred"));
        // From the other cluster, as in a migration, unless Google refuses the mix of networks.
        let service = |preferred: &str| {
            let backends =
                [with(backend(preferred), "preference", "PREFERRED"), backend(&self.backends.healthy[0])];
            self.backends.service(MANAGED, &backends)
        };
        if !accepted(compute.try_insert(&path, service(&self.backends.unhealthy[1])).await?)? {
            compute.insert(&path, service(&self.backends.unhealthy[0])).await?;
        }
        let rule = json!({"matchRules": [{"prefixMatch": "/preferred"}], "service": compute.link(&path)});
        self.follows(rule, "/preferred", |answer| answer.pod() == "web-a").await
    }
}
