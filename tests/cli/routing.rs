//! Random Ingresses are routed as the Kubernetes specification says. Each replaces the one before.

use fastrand::Rng;
use mci::sandbox::{Request, Service};
use serde_json::{Value, json};

use crate::world::{World, ingress};

const SEEDS: std::ops::Range<u64> = 0..40;
const SERVICES: [&str; 4] = ["web", "one", "two", "three"];
const NOT_FOUND: &str = "default-http-backend";
/// Empty is any host.
const RULE_HOSTS: [&str; 5] = ["", "a.test", "b.a.test", "*.test", "*.a.test"];
const REQUEST_HOSTS: [&str; 5] = ["a.test", "c.test", "b.a.test", "c.a.test", "test"];
const ELEMENTS: [&str; 4] = ["a", "ab", "A", "a.b"];

#[derive(Debug)]
struct Rule {
    host: &'static str,
    kind: &'static str,
    path: String,
    service: &'static str,
}

fn elements(path: &str) -> Vec<&str> {
    path.split('/').filter(|element| !element.is_empty()).collect()
}

impl Rule {
    fn random(random: &mut Rng) -> Self {
        let kind = random.choice(["Exact", "Prefix", "Prefix", "ImplementationSpecific"]).unwrap();
        let stem: String =
            (0..random.usize(..3)).map(|_| format!("/{}", ELEMENTS[random.usize(..2)])).collect();
        let endings: &[&str] =
            if kind == "ImplementationSpecific" { &["", "/", "/*", "/*"] } else { &["", "/"] };
        let path = stem + random.choice(endings).unwrap();
        let path = if path.is_empty() { "/".into() } else { path };
        Self {
            host: random.choice(RULE_HOSTS).unwrap(),
            kind,
            path,
            service: random.choice(SERVICES).unwrap(),
        }
    }

    /// If it matches: a precise host ranks above a wildcard, which covers one label, and that above none.
    fn host_rank(&self, host: &str) -> Option<u8> {
        match self.host.strip_prefix("*.") {
            Some(parent) => (host.split_once('.')?.1 == parent).then_some(1),
            None if self.host.is_empty() => Some(0),
            None => (self.host == host).then_some(2),
        }
    }

    /// If it matches: the longest path ranks first, then an exact one.
    fn path_rank(&self, path: &str) -> Option<(usize, bool)> {
        let (matches, stem, is_exact) = match (self.kind, self.path.strip_suffix('*')) {
            ("Prefix", _) => (elements(path).starts_with(&elements(&self.path)), &self.path[..], false),
            (_, Some(stem)) => (path.starts_with(stem), stem, false),
            (_, None) => (path == self.path, &self.path[..], true),
        };
        matches.then(|| (elements(stem).len(), is_exact))
    }
}

/// Of equals, `max_by_key` takes the last, as `mci` does.
fn reference(rules: &[Rule], default: Option<&'static str>, host: &str, path: &str) -> &'static str {
    let best_host = rules.iter().filter_map(|rule| rule.host_rank(host)).max();
    let of_host = rules.iter().filter(|rule| best_host.is_some() && rule.host_rank(host) == best_host);
    let ranked = of_host.filter_map(|rule| Some((rule.path_rank(path)?, rule.service)));
    let catch_all =
        rules.iter().rfind(|rule| rule.host.is_empty() && rule.path_rank("/") == Some((0, false)));
    let fallback = default.or(catch_all.map(|rule| rule.service)).unwrap_or(NOT_FOUND);
    ranked.max_by_key(|(rank, _)| *rank).map_or(fallback, |(_, service)| service)
}

fn manifest(rules: &[Rule], default: Option<&str>) -> Value {
    let backend = |service| ingress(service, &[])["spec"]["defaultBackend"].take();
    let path =
        |rule: &Rule| json!({"path": rule.path, "pathType": rule.kind, "backend": backend(rule.service)});
    let rules = rules.chunk_by(|a, b| a.host == b.host);
    let rules = rules.map(
        |same| json!({"host": same[0].host, "http": {"paths": same.iter().map(path).collect::<Value>()}}),
    );
    let mut file = ingress("web", &[]);
    file["spec"] = json!({"defaultBackend": default.map(backend), "rules": rules.collect::<Value>()});
    file
}

fn request_paths() -> Vec<String> {
    let mut stems = vec![String::new()];
    for first in ELEMENTS {
        stems.push(format!("/{first}"));
        stems.extend(["a", "ab", "ab/c"].map(|rest| format!("/{first}/{rest}")));
    }
    stems.iter().flat_map(|stem| [stem.clone(), format!("{stem}/")]).filter(|path| !path.is_empty()).collect()
}

#[tokio::test]
async fn random_ingresses_route_as_the_specification_says() {
    let mut world = World::empty();
    world.add(mci::sandbox::Cluster::new("eu", &["europe-west1-b"]).nodes_per_zone(1), "eu");
    world.sandbox.configure(|settings| settings.lag = Default::default());
    SERVICES.iter().for_each(|name| world.deploy(&Service::new(name)));
    let [file, kubeconfig] =
        ["ingress.yaml", "kubeconfig"].map(|name| world.path(name).display().to_string());
    let run = async |command, flag| {
        let args = [command, "app", "-i", &file, "-k", &kubeconfig, "--settle=0", flag];
        mci::run_captured(&args, world.environment()).await
    };
    for seed in SEEDS {
        let mut random = Rng::with_seed(seed);
        let rules: Vec<Rule> = (0..random.usize(1..25)).map(|_| Rule::random(&mut random)).collect();
        let default = random.bool().then_some("web");
        world.write_ingress(&manifest(&rules, default));
        let created = run("create", "--force").await;
        assert_eq!(created.status, 0, "seed {seed}: {}", created.stderr);
        world.settle();

        let has = |host| rules.iter().any(|rule| rule.host == host);
        assert_eq!(
            created.stderr.contains("matches one label in Kubernetes"),
            has("*.test") || has("*.a.test")
        );
        for host in REQUEST_HOSTS {
            let is_deep = host.ends_with(".a.test") && has("*.test") && !has("*.a.test") && !has(host);
            for path in request_paths() {
                // The one departure, which was warned of: a wildcard covers several labels as it covers one.
                let wanted = reference(&rules, default, if is_deep { "c.test" } else { host }, &path);
                let found = world.answerer(&Request::http(host, &path));
                assert_eq!(found, format!("{wanted}:80"), "seed {seed}: {host}{path} in {rules:#?}");
            }
        }
        assert_eq!(run("plan", "--exit-code").await.stdout, "No changes.\n", "seed {seed}");
    }
}
