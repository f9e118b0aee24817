//! Names an object or a collection of the Kubernetes API.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::ObjectName;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub plural: &'static str,
    /// About a megabyte, as every cluster has a page of several lists in memory at once.
    pub page_size: &'static str,
}

impl Kind {
    pub const CONFIG_MAP: Self = Self::new("v1", "configmaps");
    pub const ENDPOINT_SLICE: Self = Self::new("discovery.k8s.io/v1", "endpointslices");
    pub const EVENT: Self = Self::new("v1", "events");
    pub const INGRESS: Self = Self::new("networking.k8s.io/v1", "ingresses");
    pub const NAMESPACE: Self = Self::new("v1", "namespaces");
    pub const NODE: Self = Self { page_size: "100", ..Self::new("v1", "nodes") };
    pub const POD: Self = Self::new("v1", "pods");
    pub const SECRET: Self = Self::new("v1", "secrets");
    pub const SERVICE: Self = Self::new("v1", "services");

    pub const fn new(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural, page_size: "250" }
    }

    pub fn everywhere(self) -> Resource<'static> {
        Resource { kind: self, namespace: None, name: None, subresource: None }
    }

    pub fn within(self, namespace: &str) -> Resource<'_> {
        Resource { namespace: Some(namespace), ..self.everywhere() }
    }

    pub fn named(self, name: &ObjectName) -> Resource<'_> {
        Resource { name: Some(&name.name), ..self.within(&name.namespace) }
    }
}

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub kind: Kind,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub subresource: Option<&'static str>,
}

impl Resource<'_> {
    /// `None` for a name such as `""` or `..`, whose path would be that of something else.
    pub fn path(&self, query: &[(&str, &str)]) -> Option<String> {
        let root = if self.kind.api_version.contains('/') { "apis" } else { "api" };
        let mut path = format!("/{root}/{}", self.kind.api_version);
        let namespace = self.namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
        for segment in namespace.chain([self.kind.plural]).chain(self.name).chain(self.subresource) {
            if matches!(segment, "" | "." | "..") {
                return None;
            }
            path.push('/');
            path.extend(utf8_percent_encode(segment, RESERVED));
        }
        for (index, (key, value)) in query.iter().enumerate() {
            let separator = if index == 0 { '?' } else { '&' };
            path += &format!("{separator}{key}={}", utf8_percent_encode(value, RESERVED));
        }
        Some(path)
    }
}

/// In the words of an RBAC rule: `ingresses/status web in namespace shop`.
impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.plural)?;
        if let Some(subresource) = self.subresource {
            write!(f, "/{subresource}")?;
        }
        if let Some(name) = self.name {
            write!(f, " {name}")?;
        }
        match self.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}"),
            None => f.write_str(" at cluster scope"),
        }
    }
}
