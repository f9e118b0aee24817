//! Terraform, tuned, building the same balancer.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::project::{HOST, Project, node_tag};
use crate::size::Route;
use crate::tool::{Job, Tool};
use crate::{Result, measure};

const SETTINGS_FILE: &str = "terraformrc";

pub struct Terraform {
    program: PathBuf,
    plugins: PathBuf,
}

impl Terraform {
    pub fn at(prefix: &Path) -> Result<Self> {
        let find = |part| {
            let path = prefix.join(part);
            path.canonicalize()
                .map_err(|error| format!("{}: {error}; `make bench` installs it", path.display()))
        };
        Ok(Self { program: find("bin/terraform")?, plugins: find("plugins")? })
    }

    fn invocation(&self, project: &Project, args: &[&str]) -> Command {
        let mut command = project.command(&self.program);
        command.args(args).args(["-input=false", "-no-color"]).env("CHECKPOINT_DISABLE", "1");
        command.env("TF_CLI_CONFIG_FILE", project.directory().join(SETTINGS_FILE));
        command
    }
}

impl Tool for Terraform {
    const NAME: &str = "Terraform";
    const REDIRECTED: &[&str] = &["/computeMetadata/v1/project/project-id"];

    fn prepare(&self, project: &Project) -> Result {
        // A head start: the provider's resource for these takes an operation for each port of each group.
        let port = |route: &Route| json!({"name": port_name(route), "port": route.node_port});
        let ports: Value = project.size.routes().iter().map(port).collect();
        for group in project.groups() {
            project.sandbox.edit(&group, |group| group["namedPorts"] = ports.clone())?;
        }
        let mirror = format!("filesystem_mirror {{\npath = {}\n}}", json!(self.plugins));
        project.write(SETTINGS_FILE, format!("provider_installation {{\n{mirror}\n}}\n"))?;
        project.write("main.tf.json", configuration(project))?;
        measure::run(self.invocation(project, &["init"])).map(drop)
    }

    fn command(&self, job: Job, project: &Project) -> Result<Command> {
        let verb = match job {
            Job::Create | Job::Unchanged => "apply",
            Job::Delete => "destroy",
            Job::Drain => return Err("Terraform has no such command".into()),
        };
        Ok(self.invocation(project, &[verb, "-auto-approve", "-parallelism=100"]))
    }
}

fn configuration(project: &Project) -> Value {
    let settings = project.sandbox.settings();
    let provider = json!({
        "project": settings.project,
        "access_token": settings.token,
        "compute_custom_endpoint": format!("{}/compute/v1/", project.sandbox.url()),
        // Turns off a request to a fixed address at Google.
        "universe_domain": "fake.invalid",
        // Saves an operation for each forwarding rule.
        "add_terraform_attribution_label": false,
        "poll_interval": "500ms",
    });
    let mut resources = json!({});
    for (kind, name, mut fields) in back_end(project).into_iter().chain(front_end(project)) {
        fields["name"] = name.as_str().into();
        resources[format!("google_compute_{kind}")][name] = fields;
    }
    json!({"provider": {"google": provider}, "resource": resources})
}

/// Its type after `google_compute_`, its name and its fields.
type Resource = (&'static str, String, Value);

fn back_end(project: &Project) -> Vec<Resource> {
    let routes = project.size.routes();
    let backend = |group| json!({"group": group, "balancing_mode": "RATE", "max_rate_per_instance": 1e14});
    let backends: Value = project.groups().into_iter().map(backend).collect();
    let firewall = json!({
        "network": "default",
        "source_ranges": ["130.211.0.0/22", "35.191.0.0/16"],
        "target_tags": project.size.cluster_names().iter().copied().map(node_tag).collect::<Value>(),
        "allow": {"protocol": "tcp", "ports": routes.iter().map(|route| route.node_port).collect::<Value>()},
    });
    let mut resources = vec![("firewall", "shop".into(), firewall)];
    for route in &routes {
        let probe = json!({"request_path": "/healthz", "port_specification": "USE_SERVING_PORT"});
        let service = json!({
            "load_balancing_scheme": "EXTERNAL", "port_name": port_name(route), "backend": backends,
            "health_checks": [link("health_check", &route.service)],
            // The API shows these defaults, and the provider would try to remove them in every run.
            "compression_mode": "DISABLED", "ip_address_selection_policy": "IPV4_ONLY",
        });
        resources.push(("health_check", route.service.clone(), json!({"http_health_check": probe})));
        resources.push(("backend_service", route.service.clone(), service));
    }
    resources
}

fn front_end(project: &Project) -> Vec<Resource> {
    let routes = project.size.routes();
    let service = |route: &Route| link("backend_service", &route.service);
    let path_rule = |route: &Route| json!({"paths": [route.path, format!("{}/*", route.path)], "service": service(route)});
    let url_map = json!({
        "default_service": service(&routes[0]),
        "host_rule": {"hosts": [HOST], "path_matcher": "shop"},
        "path_matcher": {
            "name": "shop", "default_service": service(&routes[0]),
            "path_rule": routes.iter().map(path_rule).collect::<Value>(),
        },
    });
    let certificate =
        json!({"certificate": project.key_pair.certificate, "private_key": project.key_pair.key});
    let https_proxy =
        json!({"url_map": link("url_map", "shop"), "ssl_certificates": [link("ssl_certificate", "shop")]});
    let rule = |proxy, port| {
        json!({
            "ip_address": "${google_compute_global_address.shop.address}", "port_range": port,
            "target": link(proxy, "shop"), "load_balancing_scheme": "EXTERNAL",
        })
    };
    vec![
        ("global_address", "shop".into(), json!({})),
        ("url_map", "shop".into(), url_map),
        ("ssl_certificate", "shop".into(), certificate),
        ("target_http_proxy", "shop".into(), json!({"url_map": link("url_map", "shop")})),
        ("target_https_proxy", "shop".into(), https_proxy),
        ("global_forwarding_rule", "http".into(), rule("target_http_proxy", "80")),
        ("global_forwarding_rule", "https".into(), rule("target_https_proxy", "443")),
    ]
}

fn link(kind: &str, name: &str) -> String {
    format!("${{google_compute_{kind}.{name}.self_link}}")
}

fn port_name(route: &Route) -> String {
    format!("port{}", route.node_port)
}
