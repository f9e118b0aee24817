//! A balancer's life, through the binary: create, change, drain, exact shares and delete.

use futures::StreamExt;
use serde_json::Value;

use super::run::Run;
use super::traffic::Request;
use super::trouble::{Outcome, require};
use super::workload::{NEG, ingress, rules, tls};
use crate::json::{items, text};

const SHARE: u32 = 25;
const SAMPLE: u32 = 1000;
/// Chance alone is further off than so many standard deviations once in a million runs.
const TOLERANCE: f64 = 5.;

struct Balancer<'a> {
    run: &'a Run<'a>,
    name: String,
    /// The flags that name both clusters.
    clusters: String,
}

pub async fn run(run: &Run<'_>) {
    let clusters =
        Vec::from_iter(run.clusters.iter().map(|one| format!("--gke-cluster {}", one.name))).join(" ");
    let (balancer, mut ip) = (Balancer { run, name: run.name("main"), clusters }, String::new());
    // Each starts from where the one before has ended.
    let _ = run.scenario("create", balancer.create(&mut ip)).await
        && run.scenario("change", balancer.change(&ip)).await
        && run.scenario("drain", balancer.drain(&ip)).await
        && run.scenario("shares", balancer.shares(&ip)).await;
    run.scenario("delete", balancer.delete()).await;
}

impl Balancer<'_> {
    async fn mci(&self, verb: &str, flags: &str) -> Outcome<Value> {
        self.run.mci(&format!("{verb} {} {flags}", self.name), None).await
    }

    /// What `mci` calls a cluster.
    fn cluster(&self, index: usize) -> String {
        format!("gke_{}_{}", self.run.record.project, self.run.clusters[index].name.replace('/', "_"))
    }

    /// Deploys the Ingress, checks that a second plan is empty, and returns the address.
    async fn deploy(&self, mut ingress: Value) -> Outcome<String> {
        ingress["spec"]["tls"] = tls();
        let file = self.run.folder.write("ingress.json", &ingress.to_string())?;
        let (name, namespace) = (&self.name, &self.run.record.prefix);
        // Instance groups belong to their clusters, and would need a named port.
        let flags = format!("{name} {} -n {namespace} --backends negs --scheme managed", self.clusters);
        let created = self.run.mci(&format!("create {flags} --force --wait -i"), Some(&file)).await?;
        let plan = self.run.mci(&format!("plan {flags} -i"), Some(&file)).await?;
        require(plan["has_changes"] == false, "a second plan is not empty")?;
        Ok(text(&created["ip"]).into())
    }

    async fn create(&self, ip: &mut String) -> Outcome<String> {
        *ip = self.deploy(ingress("web")).await?;
        self.run.traffic.await_steady(&Request::on_both_ports(ip, "/"), "web-").await?;
        self.mci("doctor", &self.clusters).await?;
        Ok("it serves HTTP and HTTPS".into())
    }

    async fn change(&self, ip: &str) -> Outcome<String> {
        let (traffic, requests) = (&self.run.traffic, Request::on_both_ports(ip, "/api/"));
        let mut changed = ingress("web");
        changed["spec"]["rules"] = rules("/api", "api");
        let work = async {
            require(self.deploy(changed).await? == ip, "the address changed")?;
            traffic.await_steady(&requests, "api-").await?;
            traffic.await_steady(&[Request::http(ip, "/")], "web-").await
        };
        traffic.during(&requests, work).await
    }

    /// Each cluster in turn, as the nearer one may have had all the requests anyway. The second stays drained.
    async fn drain(&self, ip: &str) -> Outcome<String> {
        let (traffic, requests) = (&self.run.traffic, Request::on_both_ports(ip, "/"));
        let [a, b] = [0, 1].map(|index| format!("--kubecontexts {}", self.cluster(index)));
        let work = async {
            self.mci("drain", &a).await?;
            traffic.await_steady(&requests, "web-b").await?;
            self.mci("undrain", &a).await?;
            self.mci("drain", &b).await?;
            traffic.await_steady(&requests, "web-a").await
        };
        traffic.during(&requests, work).await
    }

    async fn shares(&self, ip: &str) -> Outcome<String> {
        let (traffic, requests) = (&self.run.traffic, Request::on_both_ports(ip, "/"));
        let hold = self.run.pace.settle().as_millis();
        let flags =
            format!("--from {} --to {} {} --hold {hold}ms", self.cluster(0), self.cluster(1), self.clusters);
        let mut measured = String::new();
        let work = async {
            self.mci("migrate", &format!("{flags} --shares {SHARE}")).await?;
            tokio::time::sleep(self.run.pace.settle()).await;
            let answers =
                futures::stream::iter(0..SAMPLE).map(|_| traffic.send(requests[0])).buffer_unordered(4);
            let pods: Vec<String> = answers.map(|answer| answer.pod()).collect().await;
            let [old, new] = ["web-a", "web-b"].map(|name| pods.iter().filter(|pod| *pod == name).count());
            measured =
                format!("at {SHARE}%, the new cluster got {new} and the old one {old} of {SAMPLE} requests");
            require(old + new == pods.len() && is_about_the_share(new), &measured)?;
            self.mci("migrate", &format!("--from {} --to {} --abort", self.cluster(0), self.cluster(1)))
                .await?;
            traffic.await_steady(&requests, "web-a").await?;
            self.mci("migrate", &format!("{flags} --shares 100")).await?;
            traffic.await_steady(&requests, "web-b").await
        };
        let meanwhile = traffic.during(&requests, work).await?;
        Ok(format!("{measured}; {meanwhile}"))
    }

    async fn delete(&self) -> Outcome<String> {
        self.mci("delete", &self.clusters).await?;
        let left = self.run.all_marked(&self.name).await?.len();
        require(left == 0, format!("{left} resources are left"))?;
        for cluster in &self.run.clusters {
            let ingresses = cluster.get("ingresses").await?;
            let has_copy = items(&ingresses["items"]).iter().any(|one| one["metadata"]["name"] == "web");
            let service = cluster.get("services/web").await?;
            let asks_for_negs = text(&service["metadata"]["annotations"][NEG]).contains("exposed_ports");
            require(!has_copy && !asks_for_negs, "a cluster still has the Ingress or the NEG annotation")?;
        }
        Ok("nothing of the balancer is left".into())
    }
}

fn is_about_the_share(count: usize) -> bool {
    let (share, sample) = (f64::from(SHARE) / 100., f64::from(SAMPLE));
    (count as f64 - share * sample).abs() <= TOLERANCE * (sample * share * (1. - share)).sqrt()
}

#[test]
fn a_share_that_is_far_off_is_not_taken_for_chance() {
    assert_eq!(
        [0, 170, 220, 280, 333, 500].map(is_about_the_share),
        [false, false, true, true, false, false]
    );
}
