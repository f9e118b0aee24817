use super::*;

async fn aggregate(google: &Google) -> (Vec<String>, Vec<String>) {
    let mut paths = Vec::new();
    let unreachable =
        google.aggregated("p", "backendServices", None, |link, _| paths.push(link.path())).await;
    (paths, unreachable.unwrap())
}

#[tokio::test]
async fn only_the_resources_own_404_is_absence() {
    let missing = |path: &str| refusal(404, "notFound", &format!("The resource '{path}' was not found"));
    let replies = [missing(&service().path()), missing("projects/web"), Reply::Text(404, "<html>".into())];
    let google = Server::replying(replies).await.google();
    assert_eq!(google.get(&service()).await.unwrap(), None);
    assert_has(&shown(google.get(&service()).await), &["'projects/web' was not found"]);
    assert_has(&shown(google.get(&service()).await), &["404 Not Found", "OVERRIDES_COMPUTE"]);
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let server = Server::replying([
        Reply::Text(502, "<html>".into()),
        refusal(403, "rateLimitExceeded", "Rate Limit Exceeded"),
        Reply::Text(200, "{\"cut".into()),
        ok(json!({"name": "web"})),
    ])
    .await;
    assert_eq!(server.google().get(&service()).await.unwrap(), Some(json!({"name": "web"})));
    assert_eq!(server.requests()[3].headers["authorization"], format!("Bearer {TOKEN}"));
}

#[tokio::test]
async fn a_lasting_outage_ends_in_googles_words() {
    let mut google = Server::replying([refusal(503, "backendError", "Try again.")]).await.google();
    google.deadlines.outage = SHORT;
    assert_has(&shown(google.get(&service()).await), &["backendServices/web: backendError: Try again."]);
}

#[tokio::test]
async fn an_impatient_read_gives_up_and_says_on_what() {
    let google = Server::replying([Reply::Silence]).await.google().impatient(SHORT);
    assert_has(
        &shown(google.health(&service(), &group()).await),
        &["after 300ms", "web/getHealth", "no answer"],
    );
}

#[tokio::test]
async fn a_list_reads_every_page_and_trusts_no_self_link() {
    let first =
        json!({"items": [{"name": "a", "selfLink": "projects/x/global/urlMaps/y"}], "nextPageToken": "t&1"});
    let server =
        Server::replying([first, json!({"nextPageToken": "t2"}), json!({"items": [{"name": "b"}]})].map(ok))
            .await;
    let found = server.google().list("p", "urlMaps", Some("mci1-.*--a' b")).await.unwrap();
    let links: Vec<Link> = found.into_iter().map(|(link, _)| link).collect();
    assert_eq!(links, ["a", "b"].map(|name| Link::global("p", "urlMaps", name)));
    assert_eq!(server.sent("pageToken"), ["", "t&1", "t2"]);
    assert_eq!(server.sent("filter"), [r"name eq mci1-.*--a\x27\x20b"; 3]);
}

#[tokio::test]
async fn a_list_that_cannot_be_read_whole_is_an_error() {
    for (second, words) in [
        (refusal(403, "forbidden", "Denied."), "Denied."),
        (ok(json!({"nextPageToken": "t"})), "circle"),
        (ok(json!({"items": {}})), "not a list"),
        (ok(json!({"items": [{}]})), "no name"),
        (ok(json!({"warning": {"code": "UNREACHABLE", "message": "Down."}})), "UNREACHABLE: Down."),
    ] {
        let server =
            Server::replying([ok(json!({"items": [{"name": "a"}], "nextPageToken": "t"})), second]).await;
        assert_has(&shown(server.google().list_in_zone("p", "z", "instanceGroups", None).await), &[words]);
        assert_eq!(server.lines(), ["GET /compute/v1/projects/p/zones/z/instanceGroups"; 2]);
    }
}

#[tokio::test]
async fn an_aggregated_list_names_the_scopes_that_it_lacks() {
    let first = json!({"nextPageToken": "t", "unreachables": ["regions/a"], "items": {
        "global": {"backendServices": [{"name": "web"}]},
        "regions/b": {"warning": {"code": "UNREACHABLE"}},
        "regions/c": {"warning": {"code": "NO_RESULTS_ON_PAGE"}},
    }});
    let server = Server::replying(
        [first, json!({"items": {"regions/c": {"backendServices": [{"name": "tcp"}]}}})].map(ok),
    )
    .await;
    let (paths, unreachable) = aggregate(&server.google()).await;
    assert_eq!(paths, [&service().path(), "projects/p/regions/c/backendServices/tcp"]);
    assert_eq!(unreachable, ["regions/a", "regions/b"]);
    assert_eq!(server.sent("returnPartialSuccess"), ["", ""]);
}

#[tokio::test]
async fn partial_results_are_asked_for_once_the_plain_call_fails() {
    let server = Server::answering(|request| {
        match (request.query.contains_key("pageToken"), request.query.contains_key("returnPartialSuccess")) {
            (false, _) => {
                ok(json!({"items": {"global": {"backendServices": [{"name": "web"}]}}, "nextPageToken": "t"}))
            }
            (true, false) => refusal(503, "backendError", "A region is down."),
            (true, true) => ok(json!({"warning": {"code": "PARTIAL_SUCCESS", "message": "Some."}})),
        }
    })
    .await;
    let (paths, unreachable) = aggregate(&server.google()).await;
    assert_eq!(paths, [service().path()]);
    assert_eq!(unreachable, ["unnamed scopes (PARTIAL_SUCCESS: Some.)"]);
}

#[tokio::test]
async fn a_server_that_refuses_partial_results_is_asked_plainly_again() {
    let has_refused = Mutex::new(false);
    let server = Server::answering(move |request| {
        let mut has_refused = has_refused.lock().unwrap();
        if request.query.contains_key("returnPartialSuccess") {
            *has_refused = true;
            return refusal(400, "invalid", "Unknown parameter.");
        }
        if *has_refused { ok(json!({})) } else { refusal(503, "backendError", "Later.") }
    })
    .await;
    assert_eq!(aggregate(&server.google()).await, (vec![], vec![]));
}

#[tokio::test]
async fn members_health_host_and_permissions() {
    let node = |name| Link::zonal("p", "us-east1-b", "instances", name);
    let answers = [
        json!({"items": [{"instance": node("a")}], "nextPageToken": "t"}),
        json!({"items": [{"instance": node("b")}]}),
        json!({"healthStatus": [{"healthState": "HEALTHY"}, {"healthState": "UNHEALTHY"}]}),
        json!({}),
        json!({"name": "host"}),
        json!({"kind": "compute#project"}),
        json!({"permissions": ["a.b.c"]}),
    ];
    let server = Server::replying(answers.map(ok)).await;
    let google = server.google();
    assert_eq!(google.group_members(&group()).await.unwrap(), [node("a"), node("b")].into());
    assert_eq!(google.health(&service(), &group()).await.unwrap(), Some((1, 2)));
    assert_eq!(google.health(&service(), &group()).await.unwrap(), None);
    assert_eq!(google.shared_vpc_host("p").await.unwrap().as_deref(), Some("host"));
    assert_eq!(google.shared_vpc_host("p").await.unwrap(), None);
    assert_eq!(google.held_permissions("p", &["a.b.c", "d.e.f"]).await.unwrap(), ["a.b.c".to_owned()].into());
    let requests = server.requests();
    assert_eq!(requests[1].json(), json!({"instanceState": "ALL"}));
    assert_eq!(requests[2].json(), json!({"group": group().url()}));
    assert_eq!(requests[6].line, "POST /v1/projects/p:testIamPermissions");
}

#[tokio::test]
async fn a_name_stays_one_segment() {
    let server = Server::replying([ok(json!({}))]).await;
    server.google().get(&Link::global("a/b", "urlMaps", "c?d#e%2F")).await.unwrap();
    for name in ["", "..", ".\n."] {
        assert_has(
            &shown(server.google().get(&Link::global("p", "urlMaps", name)).await),
            &["cannot be the name"],
        );
    }
    assert_eq!(server.lines(), ["GET /compute/v1/projects/a%2Fb/global/urlMaps/c%3Fd%23e%252F"]);
}
