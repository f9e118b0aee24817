//! What real runs of kubemci left in a project is shown, adopted, updated and deleted.

use std::path::PathBuf;

use mci::sandbox::{Cluster, KeyPair, Port, Request, Service};
use serde_json::{Value, json};

use super::{folder, word};
use crate::kubemci::{assert_gone, leave_ingress, without_descriptions};
use crate::world::World;

const HOST: &str = "app.example.com";

super::cover!(
    "kubemci",
    "",
    ["README.md", "clusters.json"],
    [hosts_and_paths, http_default_backend, https_secret, long_name, pre_shared_cert]
);

struct Case {
    world: World,
    folder: PathBuf,
    name: String,
}

impl Case {
    fn new(recording: &str) -> Self {
        let mut case =
            Self { world: World::empty(), folder: folder("kubemci").join(recording), name: String::new() };
        case.name = case.read("get-status.txt").split(' ').nth(2).unwrap().into();
        let resources: Value = serde_json::from_str(&case.read("resources.json")).unwrap();
        let clusters: Value = serde_json::from_str(&case.read("../clusters.json")).unwrap();
        for (name, recorded) in clusters.as_object().unwrap() {
            case.world.add(cluster(name, recorded, &resources), name);
            assert_eq!(json!(case.world.sandbox.groups(name)), recorded["instanceGroups"]);
        }
        case.objects().iter().for_each(|object| case.world.apply(object));
        leave_ingress(&case.world, "app");

        let sandbox = &case.world.sandbox;
        let pair = KeyPair::generate(&[HOST]).unwrap();
        sandbox.seed("addresses", json!({"name": "app-ip", "address": "203.0.113.10"})).unwrap();
        sandbox.add_certificate("app-cert", &pair).unwrap();
        for (collection, bodies) in resources.as_object().unwrap() {
            bodies
                .as_array()
                .unwrap()
                .iter()
                .for_each(|body| drop(sandbox.seed(collection, body.clone()).unwrap()));
        }
        // The recording has no key, and none is needed for a certificate that Google already has.
        if let Some(certificate) = resources["sslCertificates"][0]["certificate"].as_str() {
            let data = json!({"tls.crt": certificate, "tls.key": pair.key});
            case.world.apply(&json!({"kind": "Secret", "metadata": {"name": "app-tls"}, "stringData": data}));
        }
        case.world.settle();
        case
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    fn objects(&self) -> Vec<Value> {
        self.read("cluster-objects.yaml")
            .split("\n---\n")
            .map(|text| serde_yaml::from_str(text).unwrap())
            .collect()
    }

    fn line(&self, command: &str) -> String {
        format!("{command} {} -i {} -k kubeconfig", self.name, word(&self.folder.join("ingress.yaml")))
    }

    #[track_caller]
    fn prints_as_recorded(&self) {
        let status = self.world.ok(&format!("get-status {}", self.name)).stdout;
        assert_eq!(status.split_inclusive('\n').next().unwrap(), self.read("get-status.txt"));
        assert_eq!(self.world.ok("list").stdout, self.read("list.txt"));
    }

    fn adopt_without_force(self, requests: &[Request]) {
        self.prints_as_recorded();
        self.world.sandbox.watch(requests.to_vec());
        let before = without_descriptions(&self.world);
        self.world.converge(&self.line("create")).says(&["for 10 minutes", "To shorten that"]);
        assert_eq!(without_descriptions(&self.world), before);
        self.lives_on(requests);
    }

    /// A cluster with other node ports joins, a route is added, and then all is deleted.
    fn lives_on(mut self, requests: &[Request]) {
        self.prints_as_recorded();
        for check in self.world.sandbox.list("healthChecks") {
            assert_eq!(json!([check["checkIntervalSec"], check["unhealthyThreshold"]]), json!([60, 10]));
        }
        self.world.add(Cluster::new("cluster-asia", &["asia-east1-a"]), "cluster-asia");
        for mut object in self.objects() {
            if let Some(port) = object.pointer_mut("/spec/ports/0/nodePort") {
                *port = (port.as_u64().unwrap() + 1000).into();
            }
            self.world.sandbox.apply("cluster-asia", object).unwrap();
        }
        self.world.add_tls_secret("app-tls", HOST);
        self.world.converge(&self.line("create --force"));
        for request in requests {
            assert_eq!(self.world.serving(request), ["cluster-asia", "cluster-eu", "cluster-us"]);
        }

        self.world.deploy(&Service::new("next").port(Port::new(80)));
        self.world
            .write("next.yaml", self.read("ingress.yaml").replace("serviceName: web", "serviceName: next"));
        self.world.converge(&format!("create {} -i next.yaml -k kubeconfig --force", self.name));
        assert_eq!(self.world.answerer(&requests[0]), "next:80");
        self.world.assert_no_failed_request();
        self.delete();
    }

    fn delete(self) {
        self.world.ok(&self.line("delete"));
        assert_gone(&self.world);
        for kept in ["addresses/app-ip", "sslCertificates/app-cert"] {
            assert!(self.world.sandbox.get(kept).is_some(), "{kept}");
        }
    }
}

fn cluster(name: &str, recorded: &Value, resources: &Value) -> Cluster {
    let groups: Vec<&str> =
        recorded["instanceGroups"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let zones: Vec<&str> = groups.iter().map(|group| group.rsplit('/').nth(2).unwrap()).collect();
    let cluster = Cluster::new(name, &zones).uid(groups[0].rsplit("--").next().unwrap());
    let cluster = cluster.node_tag(recorded["networkTag"].as_str().unwrap()).user_tags(&[]);
    let ports =
        resources["backendServices"].as_array().unwrap().iter().map(|found| found["port"].as_u64().unwrap());
    ports.fold(cluster, |cluster, port| cluster.named_port(&format!("port{port}"), port as u16))
}

fn http_default_backend(case: Case) {
    case.adopt_without_force(&[Request::http(HOST, "/")]);
}

fn https_secret(case: Case) {
    case.adopt_without_force(&[Request::https(HOST, "/")]);
}

fn long_name(case: Case) {
    case.adopt_without_force(&[Request::http(HOST, "/"), Request::https(HOST, "/")]);
}

fn pre_shared_cert(case: Case) {
    case.adopt_without_force(&[Request::http(HOST, "/"), Request::https(HOST, "/")]);
}

fn hosts_and_paths(case: Case) {
    case.prints_as_recorded();
    let refusal = case.world.refused(&case.line("create")).says(&["--force"]);
    refusal.prints(&["~ update health check mci1-hc-30443--app", "requestPath: / -> /ready"]);
    let plan = case.world.refused(&case.line("create -o json")).json();
    let steps = plan["plan"].as_array().unwrap().iter();
    let changes = steps.flat_map(|step| step["changes"].as_array().unwrap());
    let real: Vec<_> =
        changes.filter(|change| !change["field"].as_str().unwrap().ends_with("description")).collect();
    assert_eq!(real, [&json!({"field": "httpsHealthCheck.requestPath", "from": "/", "to": "/ready"})]);

    let routes = [
        (HOST, "/", "web:80"),
        (HOST, "/api", "api:8080"),
        (HOST, "/admin/x", "admin:443"),
        ("admin.example.com", "/api/x", "admin:443"),
        ("other.test", "/api/x", "api:8080"),
    ];
    let requests = routes.map(|(host, path, _)| Request::http(host, path));
    case.world.sandbox.watch(requests.clone());
    case.world.converge(&case.line("create --force")).says(&["for 10 minutes"]);
    assert_eq!(requests.clone().map(|request| case.world.answerer(&request)), routes.map(|(.., to)| to));
    case.lives_on(&requests);
}

#[test]
#[ignore = "needs CORPUS"]
fn each_is_deleted_as_kubemci_left_it() {
    let recordings = super::entries("kubemci").into_iter().filter(|name| !name.contains('.'));
    recordings.for_each(|name| Case::new(&name).delete());
}

#[test]
#[ignore = "needs CORPUS"]
fn a_cluster_deleted_before_adoption_is_removed() {
    let case = Case::new("hosts-and-paths");
    case.world.sandbox.delete_cluster("cluster-us").unwrap();
    case.world.sandbox.watch([Request::http(HOST, "/"), Request::http(HOST, "/admin/x")]);
    case.world.ok(&case.line("remove-clusters --kubecontexts cluster-us"));
    case.world.ok("get-status app").prints(&["spread across 1 clusters (cluster-eu)\n"]);
    for service in case.world.sandbox.list("backendServices") {
        assert_eq!(service["backends"].as_array().unwrap().len(), 1);
    }
    case.world.converge(&case.line("create --force --kubecontexts cluster-eu"));
    case.world.assert_no_failed_request();
}
