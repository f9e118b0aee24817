use std::time::Duration;

use serde_json::{Value, json};

use super::{Json, PATIENCE, Rig, refused};
use crate::sandbox::{Effect, Fault};

fn named(name: &str) -> Value {
    json!({"name": name})
}

#[tokio::test]
async fn faults_strike_only_what_they_match() {
    let rig = Rig::new();
    rig.inject(Fault::new(Effect::RateLimit).writes().body("\"b\"").times(1));
    rig.inject(Fault::new(Effect::operation_fails("BROKEN", "No.")).path("addresses").after(1).times(1));
    rig.insert("addresses", named("a")).await.unwrap();
    refused(rig.insert("addresses", named("b")).await, "rateLimitExceeded");
    refused(rig.insert("addresses", named("b")).await, "BROKEN");
    assert_eq!(rig.get("addresses/b"), None);
    rig.insert("addresses", named("b")).await.unwrap();
    assert_eq!(rig.writes().iter().map(|write| write.status).collect::<Vec<_>>(), [200, 403, 200, 200]);

    rig.inject(Fault::new(Effect::Forbidden("list".into())).cluster("eu"));
    assert_eq!(rig.read("/clusters/eu/api/v1/nodes").await.1["reason"], "Forbidden");
    assert_eq!(rig.read("/clusters/us/api/v1/nodes").await.0, 200);
    rig.inject(Fault::new(Effect::Unreachable("global".into())));
    let (_, listed) = rig.read("aggregated/addresses").await;
    assert_eq!(
        (&listed["unreachables"], &listed["items"]["global"]["addresses"]),
        (&json!(["global"]), &Value::Null)
    );
}

#[tokio::test]
async fn a_dropped_answer_hides_a_write_that_works() {
    let rig = Rig::new();
    rig.inject(Fault::new(Effect::DropAnswer).times(1));
    assert_eq!(rig.send("POST", "global/addresses", named("a")).await.0, 0);
    rig.settle();
    assert!(rig.get("addresses/a").is_some());
}

#[tokio::test]
async fn a_stuck_operation_ends_when_faults_are_cleared() {
    let rig = Rig::new();
    rig.inject(Fault::new(Effect::OperationNeverEnds));
    rig.inject(Fault::new(Effect::WaitReturnsEarly));
    let (_, operation) = rig.send("POST", "global/addresses", named("a")).await;
    assert!(!rig.wait_until_idle(Duration::from_millis(30)));
    let wait = format!("{}/wait", operation["selfLink"].text());
    assert_eq!(rig.send("POST", &wait, Value::Null).await.1["status"], "RUNNING");
    rig.clear_faults();
    assert_eq!(rig.send("POST", &wait, Value::Null).await.1["status"], "DONE");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_freeze_stops_the_client_at_a_write() {
    for running in [false, true] {
        let rig = Rig::new();
        if running {
            rig.freeze_with_operations_running(2)
        } else {
            rig.freeze_after_writes(2)
        }
        rig.insert("addresses", named("a")).await.unwrap();
        let hung = tokio::spawn(rig.request("POST", "global/addresses", &named("b")).send());
        assert!(rig.wait_for_freeze(PATIENCE));
        let late = rig.request("POST", "global/addresses", &named("c")).timeout(Duration::from_millis(200));
        assert!(late.send().await.unwrap_err().is_timeout());
        if !running {
            rig.settle();
        }
        assert_eq!((rig.get("addresses/b").is_none(), hung.is_finished()), (running, false));
        rig.thaw();
        assert!(hung.await.unwrap().is_err());
        rig.settle();
        assert_eq!(rig.created().len(), 2);
    }
}

#[tokio::test]
async fn requests_for_other_hosts_are_refused_and_logged() {
    let rig = Rig::new();
    let proxied =
        reqwest::Client::builder().tls_certs_only(None).proxy(reqwest::Proxy::all(rig.url()).unwrap());
    assert!(proxied.build().unwrap().get("https://127.0.0.1:1/").send().await.is_err());
    assert_eq!(rig.read("/computeMetadata/v1/project/project-id").await.0, 404);
    let strays: Vec<_> = rig.strays().iter().map(ToString::to_string).collect();
    assert_eq!(strays, ["CONNECT 127.0.0.1:1 403", "GET /computeMetadata/v1/project/project-id 404"]);
}
