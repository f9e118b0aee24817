use super::*;
use crate::gcp::gke::GkeCluster;

#[tokio::test]
async fn a_cluster_is_awaited_then_reached_by_its_address() {
    let running =
        json!({"status": "RUNNING", "endpoint": "192.0.2.1", "masterAuth": {"clusterCaCertificate": "UEVN"}});
    let server =
        Server::replying([json!({"status": "PROVISIONING", "endpoint": "192.0.2.9"}), running].map(ok)).await;
    let cluster = server.google().gke_cluster("p", "us-east1", "c").await.unwrap();
    assert_eq!(cluster, GkeCluster { server: "https://192.0.2.1".into(), ca_pem: Some(b"PEM".into()) });
    assert_eq!(server.lines(), ["GET /v1/projects/p/locations/us-east1/clusters/c"; 2]);
}

#[tokio::test]
async fn with_ip_endpoints_off_the_dns_endpoint_and_public_roots_are_used() {
    for ip in [json!({"enabled": false}), json!({})] {
        let dns = json!({"endpoint": "uid.gke.goog", "allowExternalTraffic": true});
        let endpoints = json!({"ipEndpointsConfig": ip, "dnsEndpointConfig": dns});
        let auth = json!({"clusterCaCertificate": "UEVN"});
        let answer =
            json!({"endpoint": "192.0.2.1", "masterAuth": auth, "controlPlaneEndpointsConfig": endpoints});
        let cluster = Server::replying([ok(answer)]).await.google().gke_cluster("p", "l", "c").await.unwrap();
        assert_eq!(cluster, GkeCluster { server: "https://uid.gke.goog".into(), ca_pem: None });
    }
}

#[tokio::test]
async fn there_is_no_fallback_address() {
    let closed =
        json!({"ipEndpointsConfig": {"enabled": false}, "dnsEndpointConfig": {"endpoint": "uid.gke.goog"}});
    let denied =
        r#"Required "container.clusters.get" permission(s) for "projects/p/locations/l/clusters/c"."#;
    for (reply, words) in [
        (ok(json!({"status": "ERROR"})), "no address"),
        (ok(json!({"endpoint": "192.0.2.1", "controlPlaneEndpointsConfig": closed})), "--enable-dns-access"),
        (refusal(404, "notFound", "Not found."), "clusters list --project p"),
        (refusal(403, "forbidden", denied), "clusters/c. Grant it roles/container.clusterViewer"),
    ] {
        assert_has(
            &shown(Server::replying([reply]).await.google().gke_cluster("p", "l", "c").await),
            &[words],
        );
    }
}

#[tokio::test]
async fn provisioning_has_a_deadline() {
    let mut google = Server::replying([ok(json!({"status": "PROVISIONING"}))]).await.google();
    google.deadlines.operation = Duration::from_secs(1);
    assert_has(&shown(google.gke_cluster("p", "l", "c").await), &["GKE cluster c; last seen: PROVISIONING"]);
}
