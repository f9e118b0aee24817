use std::time::Duration;

use serde_json::{Value, json};

use super::{FOREVER, Json, Rig, SERVICE, firewall, home, says, web};
use crate::sandbox::{Answer, Cluster, KeyPair, Request};

/// A serving balancer whose proxies will not see another change.
async fn lagging() -> Rig {
    let rig = Rig::serving().await;
    rig.configure(|settings| settings.lag = FOREVER);
    rig.watch([home()]);
    rig
}

#[tokio::test]
async fn the_nearest_healthy_region_serves_by_weight() {
    let rig = Rig::serving().await;
    let european = home().near("europe-north1");
    assert_eq!((rig.reach(&home()), rig.reach(&european)), ("eu us".into(), "eu".into()));

    rig.add_cluster(Cluster::new("new", &["europe-west1-c"]).nodes_per_zone(4).named_port("http", 30001))
        .unwrap();
    rig.deploy("new", &web(30001)).unwrap();
    rig.patch(SERVICE, rig.service("web", &[("eu", 1.), ("new", 0.25), ("us", 1.)])).await.unwrap();
    assert!((rig.trace_all(&european).unwrap().shares()["new"] - 1. / 3.).abs() < 1e-9);
    let drawn =
        (0..300).filter(|seed| rig.trace(&european, *seed).unwrap().landing().unwrap().cluster == "new");
    assert!((60..140).contains(&drawn.count()));

    rig.set_healthy("eu", false).unwrap();
    rig.delete_cluster("new").unwrap();
    assert_eq!(rig.reach(&european), "us");
    rig.set_service_healthy("us", "default", "web", false).unwrap();
    says(rig.reach(&european), "no ready Pod");
}

#[tokio::test]
async fn each_broken_link_is_named() {
    type Damage = fn(&Rig);
    let cases: [(Damage, &str); 7] = [
        (|rig| rig.remove("firewalls/open").unwrap(), "firewall"),
        (|rig| rig.edit("firewalls/open", |rule| rule["targetTags"] = json!(["other"])).unwrap(), "firewall"),
        (
            |rig| rig.edit("firewalls/open", |rule| rule["sourceRanges"] = json!(["35.191.0.0/16"])).unwrap(),
            "130.211",
        ),
        (|rig| rig.edit(SERVICE, |service| service["portName"] = "x".into()).unwrap(), "no named port x"),
        (|rig| rig.deploy("eu", &web(30001).answers(&["/"])).unwrap(), "/ready"),
        (|rig| rig.deploy("eu", &web(30009)).unwrap(), "node port 30001"),
        (|rig| rig.remove("forwardingRules/web").unwrap(), "no forwarding rule"),
    ];
    for (damage, cause) in cases {
        let rig = Rig::serving().await;
        rig.patch(SERVICE, rig.service("web", &[("eu", 1.)])).await.unwrap();
        assert_eq!(rig.reach(&home()), "eu");
        damage(&rig);
        says(rig.reach(&home()), cause);
    }
}

#[tokio::test]
async fn detaching_before_a_drain_has_settled_fails_requests() {
    let rig = lagging().await;
    rig.patch(SERVICE, rig.service("web", &[("eu", 0.), ("us", 1.)])).await.unwrap();
    assert_eq!(rig.reach(&home()), "eu us");
    assert!(rig.failures().is_empty());
    rig.patch(SERVICE, rig.service("web", &[("us", 1.)])).await.unwrap();
    says(&rig.failures()[0].outcome.as_ref().unwrap_err().0, "detached");
}

#[tokio::test]
async fn detaching_after_a_drain_has_settled_fails_none() {
    let rig = lagging().await;
    rig.configure(|settings| settings.lag = Duration::from_millis(20));
    rig.patch(SERVICE, rig.service("web", &[("eu", 0.), ("us", 1.)])).await.unwrap();
    rig.settle();
    rig.patch(SERVICE, rig.service("web", &[("us", 1.)])).await.unwrap();
    rig.write("PATCH", "global/firewalls/open", firewall(&["30002"])).await.unwrap();
    rig.settle();
    assert_eq!((rig.observations().len(), rig.failures().len(), rig.reach(&home())), (7, 0, "us".into()));
}

#[tokio::test]
async fn removals_bite_at_once() {
    let rig = lagging().await;
    rig.write("PATCH", "global/firewalls/open", firewall(&["30002"])).await.unwrap();
    says(rig.reach(&home()), "firewall");

    let rig = lagging().await;
    rig.write("POST", &format!("{}/setNamedPorts", rig.groups("eu")[0]), json!({})).await.unwrap();
    says(rig.reach(&home()), "no named port");

    let rig = lagging().await;
    rig.insert("backendServices", rig.service("next", &[("us", 1.)])).await.unwrap();
    rig.patch("global/urlMaps/web", json!({"defaultService": "global/backendServices/next"})).await.unwrap();
    assert!(rig.failures().is_empty());
    rig.delete(SERVICE).await.unwrap();
    says(rig.reach(&home()), "backendServices/web was deleted");
}

#[tokio::test]
async fn a_route_to_an_unprobed_or_unprotected_service_is_caught() {
    let rig = Rig::serving().await;
    rig.patch(SERVICE, json!({"iap": {"enabled": true}})).await.unwrap();
    rig.watch([home()]);
    rig.insert("backendServices", rig.service("bare", &[("us", 1.)])).await.unwrap();
    assert!(rig.unprotected().is_empty());
    rig.patch("global/urlMaps/web", json!({"defaultService": "global/backendServices/bare"})).await.unwrap();
    assert_eq!(rig.unprotected().len(), 1);

    let health = async |service: &str| {
        let path = format!("global/backendServices/{service}/getHealth");
        rig.send(
            "POST",
            &path,
            json!({
                "group": rig.groups("us")[0],
            }),
        )
        .await
        .1["healthStatus"][1]["healthState"]
            .clone()
    };
    rig.configure(|settings| settings.health_delay = FOREVER);
    rig.insert("backendServices", rig.service("cold", &[("us", 1.)])).await.unwrap();
    rig.patch("global/urlMaps/web", json!({"defaultService": "global/backendServices/cold"})).await.unwrap();
    says(rig.reach(&home()), "no health result yet");
    assert_eq!((health("cold").await, health("bare").await), (Value::Null, json!("HEALTHY")));
    rig.configure(|settings| settings.health_needs_url_map = true);
    assert!(health("bare").await.is_null());
}

#[tokio::test]
async fn hosts_and_paths_have_googles_precedence() {
    let rig = Rig::serving().await;
    let to = |name: &str| {
        rig.seed("backendServices", rig.service(name, &[("us", 1.)])).unwrap()["selfLink"].clone()
    };
    let rules = [("/a/*", "prefix"), ("/a/b/*", "longer"), ("/a/b/c", "exact")];
    let rules = rules.map(|(path, name)| json!({"paths": [path], "service": to(name)}));
    let map = json!({
        "hostRules": [
            {"hosts": ["*.x.com"], "pathMatcher": "wild"}, {"hosts": ["a.x.com"], "pathMatcher": "a"},
        ],
        "pathMatchers": [
            {"name": "wild", "defaultService": to("wild")},
            {"name": "a", "defaultService": to("miss"), "pathRules": rules},
        ],
    });
    rig.patch("global/urlMaps/web", map).await.unwrap();
    for (host, path, expected) in [
        ("a.x.com", "/a/b/c?q", "exact"),
        ("A.x.com:80", "/a/b/d", "longer"),
        ("a.x.com", "/a/b", "prefix"),
        ("a.x.com", "/a", "miss"),
        ("b.c.x.com", "/a/b", "wild"),
        ("x.com", "/a/b", "web"),
    ] {
        assert_eq!(
            rig.trace(&Request::http(host, path), 0).unwrap().landing().unwrap().backend_service,
            expected
        );
    }
    let redirect = json!({"defaultService": null, "defaultUrlRedirect": {"httpsRedirect": true}});
    rig.patch("global/urlMaps/web", redirect).await.unwrap();
    assert_eq!(
        rig.trace(&home(), 0),
        Ok(Answer::Redirect { status: 301, location: "https://app.example.com/".into() })
    );
}

#[tokio::test]
async fn tls_needs_a_usable_certificate_for_the_host() {
    let rig = Rig::serving().await;
    rig.add_certificate("own", &KeyPair::generate(&["*.x.com"]).unwrap()).unwrap();
    let managed = json!({"name": "managed", "type": "MANAGED", "managed": {"domains": ["m.com"]}});
    rig.insert("sslCertificates", managed).await.unwrap();
    let certificates = ["global/sslCertificates/managed", "global/sslCertificates/own"];
    let proxy = json!({"name": "tls", "urlMap": "global/urlMaps/web", "sslCertificates": certificates});
    rig.insert("targetHttpsProxies", proxy).await.unwrap();
    rig.insert("addresses", json!({"name": "six", "ipVersion": "IPV6"})).await.unwrap();
    let ip = rig.get("addresses/six").unwrap()["address"].text().to_owned();
    let rule = json!({
        "name": "tls", "portRange": "443", "IPAddress": ip, "target": "global/targetHttpsProxies/tls",
    });
    rig.insert("forwardingRules", rule).await.unwrap();

    let served = |request: Request| rig.trace(&request.at("six"), 0).ok()?.landing()?.certificate.clone();
    assert_eq!(served(Request::https("a.x.com", "/")).unwrap(), "own");
    assert_eq!(served(Request::https("m.com", "/")), None);
    assert_eq!(served(Request::https("m.com", "/").insecure()).unwrap(), "own");
    rig.set_certificate_status("managed", "ACTIVE", "ACTIVE").unwrap();
    assert_eq!(served(Request::https("m.com", "/")).unwrap(), "managed");
}

#[tokio::test]
async fn negs_follow_the_annotation_and_serve() {
    let rig = Rig::serving().await;
    let path = "/clusters/eu/api/v1/namespaces/default/services/web";
    let annotate = async |value: Value| {
        rig.send("PATCH", path, json!({"metadata": {"annotations": {"cloud.google.com/neg": value}}})).await
    };
    rig.stop_neg_controller("eu", "out of quota").unwrap();
    annotate(r#"{"exposed_ports":{"80":{}}}"#.into()).await;
    assert_eq!(rig.objects("eu", "Event").unwrap()[0]["message"], "out of quota");
    assert!(rig.list("networkEndpointGroups").is_empty());
    rig.start_neg_controller("eu").unwrap();
    let neg = rig.list("networkEndpointGroups").remove(0);
    says(
        rig.read(path).await.1["metadata"]["annotations"]["cloud.google.com/neg-status"].text(),
        neg["name"].text(),
    );

    let backends = json!([{"group": neg["selfLink"], "balancingMode": "RATE", "maxRatePerEndpoint": 1}]);
    rig.patch(SERVICE, json!({"backends": backends})).await.unwrap();
    assert!(rig.trace(&home(), 0).unwrap().landing().unwrap().through_neg);
    rig.write("PATCH", "global/firewalls/open", firewall(&["30001"])).await.unwrap();
    says(rig.reach(&home()), "port 8080");

    rig.add_zone("eu", "europe-west1-c").unwrap();
    assert_eq!(rig.list("networkEndpointGroups").len(), 2);
    annotate(Value::Null).await;
    assert_eq!(rig.list("networkEndpointGroups").len(), 1);
    rig.patch(SERVICE, json!({"backends": []})).await.unwrap();
    assert!(rig.list("networkEndpointGroups").is_empty());
}

#[tokio::test]
async fn curl_can_rehearse_an_outage() {
    let rig = Rig::serving().await;
    let visit = async || {
        let response =
            rig.client.get(rig.front_url()).header("x-client-region", "europe-west1").send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    assert_eq!(visit().await, (200, "cluster eu, Service default/web port 80\n".into()));
    rig.send("POST", "/sandbox/clusters/eu/unhealthy", Value::Null).await;
    assert_eq!(rig.read("/sandbox/trace?host=a").await.1["answers"][0]["cluster"], "us");
    rig.send("DELETE", "/sandbox/clusters/us", Value::Null).await;
    assert_eq!(visit().await.0, 502);
}
