//! Where each API is.

use std::net::IpAddr;

use reqwest::Url;

use crate::model::{Environment, Problem};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Compute,
    Container,
    ResourceManager,
    ServiceManagement,
}

impl Api {
    fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Container => "container",
            Self::ResourceManager => "cloudresourcemanager",
            Self::ServiceManagement => "servicemanagement",
        }
    }

    pub fn service(self) -> String {
        format!("{}.googleapis.com", self.name())
    }

    pub fn variable(self) -> String {
        format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", self.name().to_uppercase())
    }

    /// The URL up to the version, with no final slash.
    fn root(self, environment: &Environment) -> Result<Url, Problem> {
        let google = format!("https://{}/", self.service());
        let version = if self == Self::Compute { "/compute/v1" } else { "/v1" };
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().is_none()
        };
        let text = environment.get(&self.variable()).unwrap_or(&google);
        let mut url = Url::parse(text).ok().filter(is_usable).ok_or_else(|| {
            Problem::new(format!(
                "{} is not an http:// or https:// URL with no user and no query",
                self.variable()
            ))
            .hint("Correct it, or unset it to use Google's own endpoint.")
        })?;
        let path = url.path().trim_end_matches('/').to_owned();
        // As in gcloud, Compute's override includes the version, and the others' do not.
        let has_version = if self == Self::Compute { !path.is_empty() } else { path.ends_with(version) };
        url.set_path(&if has_version { path } else { path + version });
        Ok(url)
    }
}

pub struct Endpoints {
    compute: Url,
    container: Url,
    resource_manager: Url,
    service_management: Url,
}

impl Endpoints {
    pub fn new(environment: &Environment) -> Result<Self, Problem> {
        Ok(Self {
            compute: Api::Compute.root(environment)?,
            container: Api::Container.root(environment)?,
            resource_manager: Api::ResourceManager.root(environment)?,
            service_management: Api::ServiceManagement.root(environment)?,
        })
    }

    /// Each of `segments` stays one segment, whatever it holds.
    pub fn url(&self, api: Api, segments: &[&str]) -> Result<Url, Problem> {
        let mut url = match api {
            Api::Compute => &self.compute,
            Api::Container => &self.container,
            Api::ResourceManager => &self.resource_manager,
            Api::ServiceManagement => &self.service_management,
        }
        .clone();
        if is_loopback(&self.compute) && !is_loopback(&url) {
            let message = format!(
                "not calling {}: Compute is simulated on this machine, and that API is not",
                api.service()
            );
            return Err(Problem::new(message).hint(format!("Point {} at the simulator too.", api.variable())));
        }
        let would_vanish =
            |segment: &str| matches!(segment, "" | "." | "..") || segment.contains(char::is_control);
        if let Some(segment) = segments.iter().find(|segment| would_vanish(segment)) {
            return Err(Problem::new(format!(
                "{segment:?} cannot be the name of a Google Cloud project or resource"
            )));
        }
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        Ok(url)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
