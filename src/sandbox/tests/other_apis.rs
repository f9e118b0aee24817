use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Json, Rig, client, says};

#[tokio::test]
async fn the_gke_api_leads_to_the_cluster_over_tls() {
    let rig = Rig::new();
    let path = "/v1/projects/example-project/locations/us-east1-b/clusters/us";
    rig.set_cluster_status("us", "PROVISIONING").unwrap();
    assert!(rig.read(path).await.1["endpoint"].is_null());
    rig.set_cluster_status("us", "RUNNING").unwrap();
    let (_, cluster) = rig.read(path).await;
    let ca = BASE64_STANDARD.decode(cluster["masterAuth"]["clusterCaCertificate"].text()).unwrap();
    let request = client(reqwest::Certificate::from_pem(&ca).ok())
        .get(format!("https://{}/api/v1/nodes", cluster["endpoint"].text()));
    says(request.bearer_auth(rig.settings().token).send().await.unwrap().text().await.unwrap(), "gke-us-");
    assert_eq!(rig.read(&path.replace("us-east1-b", "us-east1")).await.0, 404);
}

#[tokio::test]
async fn an_endpoints_name_resolves_once_rolled_out_and_is_deleted_softly() {
    const NAME: &str = "app.endpoints.example-project.cloud.goog";
    let rig = Rig::new();
    let path = format!("/v1/services/{NAME}");
    let run = async |method: &str, path: &str, body: Value| {
        let (_, operation) = rig.send(method, path, body).await;
        rig.settle();
        rig.read(&format!("/v1/{}", operation["name"].text())).await.1
    };
    let service = json!({"serviceName": NAME, "producerProjectId": "example-project"});
    assert_eq!(rig.read(&path).await.0, 403);
    assert_eq!(run("POST", "/v1/services", service.clone()).await["done"], true);
    let document = format!(
        "swagger: \"2.0\"\nhost: {NAME}\nx-google-endpoints:\n- name: {NAME}\n  target: 203.0.113.7\n"
    );
    let file = json!({"fileType": "OPEN_API_YAML", "fileContents": BASE64_STANDARD.encode(document)});
    let submitted =
        run("POST", &format!("{path}/configs:submit"), json!({"configSource": {"files": [file]}})).await;
    assert_eq!(rig.resolve(NAME), None);
    let rollout = json!({
        "trafficPercentStrategy": {"percentages": {submitted["response"]["serviceConfig"]["id"].text(): 100}},
    });
    run("POST", &format!("{path}/rollouts"), rollout).await;
    assert_eq!(rig.resolve(NAME).unwrap(), "203.0.113.7");

    run("DELETE", &path, Value::Null).await;
    assert_eq!((rig.read(&path).await.0, rig.resolve(NAME)), (403, None));
    says(rig.send("POST", "/v1/services", service).await.1["error"]["message"].text(), "has been deleted");
    rig.configure(|settings| settings.undelete_reports_failure = true);
    assert!(run("POST", &format!("{path}:undelete"), Value::Null).await["error"].is_object());
    assert_eq!(rig.resolve(NAME).unwrap(), "203.0.113.7");
}
