use std::fs;

use super::*;
use crate::gcp::default_project;
use crate::gcp::endpoint::{Api, Endpoints};

#[test]
fn the_project_comes_from_the_variable_then_gclouds_active_configuration() {
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join(".config/gcloud");
    fs::create_dir_all(directory.join("configurations")).unwrap();
    for name in ["default", "work", "other"] {
        let ini = format!("[billing]\nproject = no\n[core]\r\n# project = no\nproject = a.com:{name}\r\n");
        fs::write(directory.join(format!("configurations/config_{name}")), ini).unwrap();
    }
    let project =
        |variable| default_project(&environment(&[("HOME", home.path().to_str().unwrap()), variable]));
    assert_eq!(project(("", "")).unwrap(), "a.com:default");
    fs::write(directory.join("active_config"), "work\n").unwrap();
    assert_eq!(project(("", "")).unwrap(), "a.com:work");
    assert_eq!(project(("CLOUDSDK_ACTIVE_CONFIG_NAME", "other")).unwrap(), "a.com:other");
    assert_eq!(project(("CLOUDSDK_CORE_PROJECT", "given")).unwrap(), "given");
    assert_eq!(project(("CLOUDSDK_CONFIG", home.path().to_str().unwrap())), None);
}

#[test]
fn urls_are_built_from_the_endpoint() {
    let url = |api: Api, value| {
        let endpoints = Endpoints::new(&environment(&[(&api.variable(), value)]));
        endpoints.and_then(|endpoints| endpoints.url(api, &["x"])).map(String::from)
    };
    assert_eq!(url(Api::Compute, "").unwrap(), "https://compute.googleapis.com/compute/v1/x");
    assert_eq!(
        url(Api::Compute, "http://localhost:1/compute/beta").unwrap(),
        "http://localhost:1/compute/beta/x"
    );
    assert_eq!(url(Api::Container, "").unwrap(), "https://container.googleapis.com/v1/x");
    assert_eq!(url(Api::Container, "http://localhost:1/v1/").unwrap(), "http://localhost:1/v1/x");
    for bad in ["localhost:1", "ftp://localhost/", "http://me:pass@localhost/"] {
        assert_has(&shown(url(Api::Compute, bad)), &["OVERRIDES_COMPUTE is not"]);
    }
}

#[test]
fn a_simulators_token_is_not_sent_to_google() {
    for compute in ["http://127.0.0.1:1/compute/v1/", "http://localhost:1/", "http://[::1]:1/"] {
        let endpoints = Endpoints::new(&environment(&[(&Api::Compute.variable(), compute)])).unwrap();
        for api in [Api::Container, Api::ResourceManager, Api::ServiceManagement] {
            assert_has(&shown(endpoints.url(api, &["x"])), &["not calling", &api.variable()]);
        }
    }
}
