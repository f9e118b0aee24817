//! The state in the descriptions of resources and of their backends.

use mci::sandbox::{Cluster, GkeIngress, Service};
use serde_json::Value;

use super::damage::damage;
use super::{Reply, fuzz, run};
use crate::gateway::{DEPLOY, HTTP, HTTPS, MANAGED, TO_WEB, gateway, route};
use crate::json::items;
use crate::world::{CREATE, HOST, World, ingress};

/// A live balancer, and the commands that read the most of what it stores.
struct Balancer {
    world: World,
    lines: Vec<String>,
    /// Each resource's link, and the JSON pointer of a description in it.
    descriptions: Vec<(String, String)>,
}

const FOR_ANY: [&str; 6] = [
    "get-status app",
    "list",
    "doctor app -k kubeconfig",
    "drain app --kubecontexts eu --dry-run --allow-outage",
    "watch app -k kubeconfig --dry-run",
    "delete app --dry-run",
];

fn project() -> World {
    let mut world = World::empty();
    world.sandbox.configure(|settings| settings.lag = Default::default());
    for (name, zone) in [("eu", "europe-west1-b"), ("us", "us-east1-b")] {
        world.add(Cluster::new(name, &[zone]).nodes_per_zone(1), name);
    }
    world.deploy(&Service::new("web"));
    world.add_tls_secret("tls", HOST);
    world.write_ingress(&ingress("web", &[]));
    world
}

impl Balancer {
    /// After these commands. `lines` begins with a plan.
    fn new(world: World, history: &[&str], lines: &[&str]) -> Self {
        for line in history {
            let reply = run(&world, line);
            assert_eq!(reply.status, 0, "{}", reply.text);
        }
        let mut descriptions = Vec::new();
        for path in world.sandbox.created().into_iter().filter(|path| path.ends_with("--app")) {
            let backends = items(&world.sandbox.get(&path).unwrap()["backends"]).len();
            descriptions
                .extend((0..backends).map(|at| (path.clone(), format!("/backends/{at}/description"))));
            // The status has the most in it.
            let weight = if path.contains("/urlMaps/") { 8 } else { 1 };
            descriptions.extend(vec![(path, "/description".into()); weight]);
        }
        world.sandbox.clear_log();
        Self { world, lines: lines.iter().chain(&FOR_ANY).map(|line| (*line).into()).collect(), descriptions }
    }

    fn in_a_migration() -> Self {
        let migrate = "migrate app --from eu --to us --hold 0";
        let history = [
            &format!("{CREATE} --scheme managed"),
            "drain app --kubecontexts us --reason new",
            &format!("{migrate} --shares 5 --preview"),
        ];
        let lines = [
            &CREATE.replace("create", "plan"),
            &format!("{migrate} --shares 25,100 --dry-run"),
            &format!("{migrate} --abort --dry-run"),
        ];
        Self::new(project(), &history, &lines.map(String::as_str))
    }

    fn of_a_gateway() -> Self {
        let world = project();
        world.write_gateway(&[gateway(MANAGED, &[HTTP, HTTPS]), route("shop", &[TO_WEB])]);
        let lines = [
            "plan app -i gateway.yaml -k kubeconfig",
            "remove-clusters app --kubecontexts us --dry-run",
            "migrate app --from eu --to us --dry-run",
        ];
        Self::new(world, &[DEPLOY, "drain app --kubecontexts us --reason old"], &lines)
    }

    fn taken_over() -> Self {
        let world = project();
        world.sandbox.add_gke_ingress("eu", &GkeIngress::new("shop", "web").tls("tls", HOST)).unwrap();
        let source = "app --from-cluster default/shop -k kubeconfig --kubecontexts eu";
        let lines = [
            &format!("plan {source}"),
            "takeover app -k kubeconfig --abort --dry-run",
            "takeover app -k kubeconfig --finish --dry-run",
        ];
        Self::new(world, &[&format!("takeover {source}")], &lines)
    }

    fn set(&self, (path, pointer): &(String, String), text: &str) {
        self.world
            .sandbox
            .edit(path, |resource| *resource.pointer_mut(pointer).unwrap() = text.into())
            .unwrap();
    }

    /// It must not deny the balancer, plan to make what exists, or plan a successor to what it cannot read.
    fn assert_not_taken_for_absent(&self, reply: &Reply, path: &str, is_unreadable: bool, story: &str) {
        for denial in ["app does not exist", "There is nothing of"] {
            assert!(!reply.text.contains(denial), "{story}");
        }
        for step in items(&reply.document["plan"]).iter().filter(|step| step["action"] == "create") {
            let [kind, name] = ["kind", "name"].map(|field| step[field].as_str().unwrap_or_default());
            let made = self.world.sandbox.created();
            assert!(!made.iter().any(|path| path.ends_with(&format!("/{kind}/{name}"))), "{story}");
            // A firewall rule that no longer says it is ours is left to its new owner.
            assert!(!is_unreadable || kind == "firewalls" || !path.contains(&format!("/{kind}/")), "{story}");
        }
        if reply.text.starts_with("$ mci list") {
            assert!(reply.text.contains(r#""app""#) || reply.text.contains("--app"), "{story}");
        }
    }
}

#[test]
fn a_damaged_description_is_never_taken_for_an_absent_resource() {
    let cases = || (0..3_usize, 0..1000_usize, 0..1000_usize, damage());
    fuzz(60, &["done", "refused"], cases, || {
        let balancers = [Balancer::in_a_migration(), Balancer::of_a_gateway(), Balancer::taken_over()];
        move |(which, place, command, damage)| {
            let balancer = &balancers[which];
            let Balancer { world, lines, descriptions } = balancer;
            let place @ (path, pointer) = &descriptions[place % descriptions.len()];
            let resource = world.sandbox.get(path).unwrap();
            let whole = resource.pointer(pointer).and_then(Value::as_str).unwrap();
            let document = serde_json::from_str(whole).unwrap_or(Value::from(whole));
            let damaged = damage.to(&document, |value| value.as_str().map_or(value.to_string(), Into::into));
            let damaged = String::from_utf8_lossy(&damaged);
            let is_unreadable = !serde_json::from_str::<Value>(&damaged).is_ok_and(|value| value.is_object());

            balancer.set(place, &damaged);
            let replies = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                [&lines[0], &lines[1 + command % (lines.len() - 1)]].map(|line| run(world, line))
            }));
            // The next case needs it whole, even after a panic.
            balancer.set(place, whole);
            let story = format!("{path}{pointer} is {damaged:?}");
            let replies = replies.expect(&story);
            for reply in &replies {
                balancer.assert_not_taken_for_absent(
                    reply,
                    path,
                    is_unreadable,
                    &format!("{story}\n{}", reply.text),
                );
            }
            assert!(world.writes().is_empty(), "{story}");
            if replies[0].status == 0 { "done" } else { "refused" }
        }
    });
}
