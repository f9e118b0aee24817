//! `mci.yaml`.

use serde_json::{Value, json};

use super::damage::damage;
use super::{fuzz, run};
use crate::json::items;
use crate::world::{World, ingress};

fn config() -> Value {
    json!({
        "defaults": {"kubecontexts": ["eu", "us"], "settle": "90s", "health-timeout": "5m", "wait": false},
        "load-balancers": {
            "shop": {
                "ingress": "ingress.yaml", "ingress-name": "app", "namespace": "default", "scheme": "managed",
                "backends": "negs", "max-rate": 100, "static-ip": "shop-ip", "skip-firewall": true,
            },
            "blog": {
                "ingress": ["blog.yaml"], "kubecontexts": "eu", "balancing-mode": "utilization",
                "node-tag": ["eu=gke-eu-node"], "endpoints-dns": "", "static-ipv6": "",
            },
        },
    })
}

/// Whether it may name standard input, or a path outside the test's directory.
fn leads_outside(file: &[u8]) -> bool {
    let text = String::from_utf8_lossy(file);
    let ends_in_a_dash = |line: &str| line.trim_end_matches([' ', '\r', '\t', '"', '\'']).ends_with(" -");
    text.contains('/') || text.contains("..") || text.lines().any(ends_in_a_dash)
}

#[test]
fn a_damaged_list_of_balancers_is_planned_or_refused() {
    fuzz(80, &["planned", "refused"], damage, || {
        let world = World::new();
        let mut blog = ingress("web", &[]);
        blog["metadata"]["name"] = "blog".into();
        world.write("blog.yaml", blog.to_string());
        world.sandbox.reserve_address("shop-ip").unwrap();
        move |damage| {
            let file = damage.to(&config(), |config| serde_yaml::to_string(config).unwrap());
            if leads_outside(&file) {
                return "left out";
            }
            world.write("mci.yaml", &file);
            let reply = run(&world, "plan --config mci.yaml -k kubeconfig");
            let story = format!("{}\n{}", String::from_utf8_lossy(&file), reply.text);
            assert!(world.writes().is_empty(), "{story}");
            if reply.status == 0 {
                assert!(!items(&reply.document["load_balancers"]).is_empty(), "{story}");
                return "planned";
            }
            for error in reply.errors().into_iter().filter(|error| error["code"] == "BAD_INPUT") {
                // It says which file: this one, or one that it names.
                let directory = world.path("").display().to_string();
                assert!(error.to_string().contains(directory.trim_end_matches('/')), "{story}");
            }
            "refused"
        }
    });
}
