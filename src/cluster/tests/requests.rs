//! Retries, deadlines, paging and refusals.

use std::collections::BTreeSet;

use super::server::{Reply, Server, UID_PATH, empty_cluster, ok, status};
use super::*;

const NODES: &str = "/api/v1/nodes";

async fn read_web(cluster: &Cluster) -> Result<ClusterFacts, Problems> {
    read(cluster, Needs::Services(&BTreeSet::from([shop("web")]))).await
}

fn page_of_one_node(name: &str, next: &str) -> Reply {
    ok(
        json!({"metadata": {"continue": next}, "items": [{"spec": {"providerID": format!("gce://p/z/{name}")}}]}),
    )
}

/// A cluster whose first page of Nodes is sound.
async fn with_second_page(second: Reply) -> Server {
    Server::start(move |request| match (request.path.as_str(), request.query.get("continue")) {
        (NODES, None) => page_of_one_node("first", "a+b=&c"),
        (NODES, Some(position)) if position == "a+b=&c" => second.clone(),
        _ => empty_cluster(request),
    })
    .await
}

#[tokio::test]
async fn passing_faults_are_retried() {
    for fault in
        [status(429, ""), status(500, ""), Reply::Text(503, "<html>".into()), Reply::Close, Reply::CutShort]
    {
        let server = Server::after(&[fault.clone(), fault]).await;
        assert_eq!(uid(&server.cluster()).await.unwrap(), "abc");
        assert_eq!(server.requests().len(), 3);
    }
}

#[tokio::test]
async fn a_lasting_fault_is_reported_in_the_servers_words() {
    let server = Server::with(&[(UID_PATH, status(500, "etcd is\ndown"))]).await;
    only_problem(
        uid(&server.cluster()).await,
        &["cluster east", "get configmaps ingress-uid", "etcd is down"],
    );
}

#[tokio::test]
async fn a_dead_cluster_is_reported_once_with_its_context_server_and_file() {
    for (fault, cause) in [(Reply::Close, "closed"), (Reply::Hang, "no answer within 10 s")] {
        let (folder, server) = (Folder::new(), Server::start(move |_| fault.clone()).await);
        let cluster = folder.cluster(server.entry(), json!({})).unwrap();
        let file = folder.0.path().join("config");
        only_problem(read_web(&cluster).await, &["cluster east", &server.url, file.to_str().unwrap(), cause]);
    }
}

#[tokio::test]
async fn refused_credentials_are_reported_once() {
    let server = Server::start(|_| status(401, "Unauthorized")).await;
    only_problem(read_web(&server.cluster()).await, &["refused the credentials", "Log in again"]);
}

#[tokio::test]
async fn every_page_is_read() {
    let facts = read_web(&with_second_page(page_of_one_node("second", "")).await.cluster()).await.unwrap();
    assert_eq!(facts.nodes.iter().map(|node| &node.instance.name).collect::<Vec<_>>(), ["first", "second"]);
}

#[tokio::test]
async fn an_unread_page_is_not_an_empty_one() {
    for (second, cause) in [
        (status(410, "too old"), "too old"),
        (status(404, "gone"), "gone"),
        (ok(json!({})), "missing or of the wrong type"),
        (Reply::Text(200, "<html>".into()), "is not JSON"),
        (page_of_one_node("again", "a+b=&c"), "the same page came twice"),
    ] {
        only_problem(read_web(&with_second_page(second).await.cluster()).await, &["nodes", cause]);
    }
}

#[tokio::test]
async fn every_forbidden_read_is_an_error() {
    let server = Server::start(|_| status(403, "no")).await;
    let Err(Problems(problems)) = read_web(&server.cluster()).await else { panic!("it should fail") };
    assert_eq!(problems.len(), 5, "{problems:?}");
    for needed in ["get configmaps", "list nodes", "list services", "list pods", "list ingresses"] {
        assert!(problems.iter().any(|problem| problem.hint.as_ref().unwrap().contains(needed)), "{needed}");
    }
}

#[tokio::test]
async fn a_name_stays_a_name() {
    let server = Server::with(&[]).await;
    assert_eq!(server.cluster().ingress(&shop("a/../b?c")).await, Ok(None));
    only_problem(server.cluster().ingress(&shop("..")).await, &["no such name"]);
    let paths: Vec<_> = server.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/apis/networking.k8s.io/v1/namespaces/shop/ingresses/a%2F..%2Fb%3Fc"]);
}

#[tokio::test]
async fn reads_can_be_spawned() {
    let cluster = Server::with(&[]).await.cluster();
    let task = tokio::spawn(async move {
        let events = cluster.warning_events(&shop("web")).await.unwrap();
        (read_web(&cluster).await.unwrap().uid, events)
    });
    assert_eq!(task.await.unwrap(), ("abc".into(), vec![]));
}
