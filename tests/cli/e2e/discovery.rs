//! Checks a request against Google's discovery documents.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use mci::sandbox::{Api, Logged};
use regex::Regex;
use reqwest::Url;
use serde_json::Value;

use super::tool;
use crate::json::text;

const APIS: [(Api, &str); 4] = [
    (Api::Compute, "compute"),
    (Api::Container, "container"),
    (Api::ServiceManagement, "servicemanagement"),
    (Api::ResourceManager, "cloudresourcemanager"),
];

type Verdict<T = ()> = Result<T, String>;

pub struct Discovery(Vec<(Api, Value)>);

impl Discovery {
    pub fn load() -> Self {
        let folder = tool("discovery/googleapiclient/discovery_cache/documents");
        let read = |name| std::fs::read(folder.join(format!("{name}.v1.json"))).unwrap();
        Self(APIS.map(|(api, name)| (api, serde_json::from_slice(&read(name)).unwrap())).into())
    }

    /// The method's ID, such as `compute.urlMaps.get`, or the first thing wrong with the request.
    pub fn check(&self, request: &Logged) -> Verdict<&str> {
        let (_, document) = self.0.iter().find(|(api, _)| *api == request.api).ok_or("no such API")?;
        let path = request.path.strip_prefix(&format!("/{}", text(&document["servicePath"])));
        let path = path.ok_or("no such method")?;
        let candidates =
            methods(document).into_iter().filter(|method| method["httpMethod"] == *request.method);
        let (method, variables) = candidates
            .filter_map(|method| Some((method, variables(method, path)?)))
            .min_by_key(|(_, variables)| variables.len())
            .ok_or("no such method")?;
        let call = Call { document, method };
        for (name, value) in variables {
            check_text(&method["parameters"][name], value).map_err(|fault| format!("{name}: {fault}"))?;
        }
        call.check_query(&request.query)?;
        match (method.get("request"), request.body.as_str()) {
            (None, "") => {}
            (None, _) => return Err("the method takes no body".into()),
            (Some(schema), body) => {
                call.check_value(
                    schema,
                    &serde_json::from_str(body).map_err(|_| "the body is not JSON")?,
                    "body",
                )?;
            }
        }
        Ok(text(&method["id"]))
    }
}

struct Call<'a> {
    document: &'a Value,
    method: &'a Value,
}

impl Call<'_> {
    fn check_query(&self, query: &str) -> Verdict {
        let url = Url::parse(&format!("query:?{query}")).unwrap();
        let given: Vec<_> = url.query_pairs().collect();
        let own = &self.method["parameters"];
        for (name, value) in &given {
            let schema = own.get(&**name).or(self.document["parameters"].get(&**name));
            let schema = schema.filter(|schema| schema["location"] == "query");
            let schema = schema.ok_or(format!("{name}: no such parameter"))?;
            if schema["repeated"] != true && given.iter().filter(|(other, _)| other == name).count() > 1 {
                return Err(format!("{name}: repeated"));
            }
            check_text(schema, value).map_err(|fault| format!("{name}: {fault}"))?;
        }
        let mut required =
            entries(own).filter(|(_, schema)| schema["required"] == true && schema["location"] == "query");
        let missing = required.find(|(name, _)| given.iter().all(|(given, _)| given != *name));
        missing.map_or(Ok(()), |(name, _)| Err(format!("{name}: missing")))
    }

    fn check_value(&self, schema: &Value, value: &Value, at: &str) -> Verdict {
        let schema = schema["$ref"].as_str().map_or(schema, |name| &self.document["schemas"][name]);
        let verdict = match (text(&schema["type"]), value) {
            ("object", Value::Object(_)) => return self.check_object(schema, value, at),
            ("array", Value::Array(items)) => {
                return items
                    .iter()
                    .try_for_each(|item| self.check_value(&schema["items"], item, &format!("{at}[]")));
            }
            ("string", Value::String(value)) => check_text(schema, value),
            ("integer" | "number", Value::Number(value)) => check_text(schema, &value.to_string()),
            ("boolean", Value::Bool(_)) | ("any", _) => Ok(()),
            (wanted, _) => Err(format!("not of type {wanted}")),
        };
        verdict.map_err(|fault| format!("{at}: {fault}"))
    }

    fn check_object(&self, schema: &Value, object: &Value, at: &str) -> Verdict {
        for (name, value) in entries(object) {
            let field = schema["properties"].get(name).or(schema.get("additionalProperties"));
            let field = field.ok_or(format!("{at}.{name}: no such field"))?;
            // A PATCH is a JSON merge patch, in which null removes a field.
            if !(value.is_null() && self.method["httpMethod"] == "PATCH") {
                self.check_value(field, value, &format!("{at}.{name}"))?;
            }
        }
        let is_required = |field: &Value| {
            field["annotations"]["required"]
                .as_array()
                .is_some_and(|methods| methods.contains(&self.method["id"]))
        };
        let mut fields = entries(&schema["properties"]);
        let missing = fields.find(|(name, field)| is_required(field) && object[name].is_null());
        missing.map_or(Ok(()), |(name, _)| Err(format!("{at}.{name}: missing")))
    }
}

/// A scalar, as it is written in a URL or in JSON.
fn check_text(schema: &Value, value: &str) -> Verdict {
    let has_format = match schema["format"].as_str().unwrap_or(text(&schema["type"])) {
        "boolean" => value.parse::<bool>().is_ok(),
        "int32" => value.parse::<i32>().is_ok(),
        "uint32" => value.parse::<u32>().is_ok(),
        "int64" => value.parse::<i64>().is_ok(),
        "uint64" => value.parse::<u64>().is_ok(),
        "float" | "double" => value.parse::<f64>().is_ok(),
        "byte" => BASE64_STANDARD.decode(value).or(BASE64_URL_SAFE.decode(value)).is_ok(),
        _ => true,
    };
    let matches = |pattern| Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(value);
    if !has_format {
        Err(format!("{value:?} is not in the format"))
    } else if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(&value.into())) {
        Err(format!("{value:?} is not in the enum"))
    } else if !schema["pattern"].as_str().is_none_or(matches) {
        Err(format!("{value:?} does not match the pattern"))
    } else {
        Ok(())
    }
}

/// The name and value of each `{variable}`, if the path is the method's.
fn variables<'a>(method: &'a Value, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let template = text(method.get("flatPath").unwrap_or(&method["path"]));
    // Only a `{+variable}` may hold a colon, which otherwise starts a verb.
    let allows_colon = text(&method["path"]).contains("{+");
    let mut variables = Vec::new();
    for (wanted, found) in template.split('/').zip(path.split('/')) {
        match wanted.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            Some((name, verb)) => {
                let value = found.strip_suffix(verb).filter(|value| !value.is_empty());
                variables.push((name, value.filter(|value| allows_colon || !value.contains(':'))?));
            }
            None if wanted == found => {}
            None => return None,
        }
    }
    (template.split('/').count() == path.split('/').count()).then_some(variables)
}

fn methods(resource: &Value) -> Vec<&Value> {
    let nested = entries(&resource["resources"]).flat_map(|(_, resource)| methods(resource));
    entries(&resource["methods"]).map(|(_, method)| method).chain(nested).collect()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

#[test]
#[ignore = "needs `make e2e`"]
fn each_kind_of_mistake_is_caught() {
    let discovery = Discovery::load();
    let check = |line: &str| {
        let [method, url, body] = line.splitn(3, ' ').chain([""]).take(3).collect::<Vec<_>>()[..] else {
            panic!()
        };
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let path = format!("/compute/v1/projects/p/{path}");
        let (method, query, body) = (method.into(), query.into(), body.into());
        let request = Logged { api: Api::Compute, method, path, query, body, status: 200, write: false };
        discovery.check(&request).map_or_else(|fault| fault, Into::into)
    };
    for (line, verdict) in [
        ("GET global/urlMaps?maxResults=5&fields=items", "compute.urlMaps.list"),
        (r#"PATCH global/backendServices/a {"port": null, "id": "1"}"#, "compute.backendServices.patch"),
        ("GET global/urlMap", "no such method"),
        ("GET global/urlMaps/a:b", "no such method"),
        ("PUT global/urlMaps {}", "no such method"),
        ("POST global/targetHttpProxies/a/setUrlMap {}", "no such method"),
        ("GET global/urlMaps/A_", r#"urlMap: "A_" does not match the pattern"#),
        ("GET global/urlMaps?pageSize=5", "pageSize: no such parameter"),
        ("GET global/urlMaps?maxResults=all", r#"maxResults: "all" is not in the format"#),
        ("GET global/urlMaps?filter=a&filter=b", "filter: repeated"),
        ("POST global/backendServices/a/deleteSignedUrlKey", "keyName: missing"),
        ("DELETE global/urlMaps/a {}", "the method takes no body"),
        ("POST global/urlMaps", "the body is not JSON"),
        ("POST global/firewalls {}", "body.name: missing"),
        (r#"POST global/backendServices {"port": null}"#, "body.port: not of type integer"),
        (r#"POST global/backendServices {"port": 1.5}"#, r#"body.port: "1.5" is not in the format"#),
        (r#"POST global/backendServices {"enableCdn": true}"#, "body.enableCdn: no such field"),
        (
            r#"POST global/backendServices {"iap": {"enabled": "true"}}"#,
            "body.iap.enabled: not of type boolean",
        ),
        (
            r#"POST global/backendServices {"fingerprint": "?"}"#,
            r#"body.fingerprint: "?" is not in the format"#,
        ),
        (
            r#"POST global/backendServices {"backends": [{"balancingMode": "rate"}]}"#,
            r#"body.backends[].balancingMode: "rate" is not in the enum"#,
        ),
    ] {
        assert_eq!(check(line), verdict, "{line}");
    }
}
