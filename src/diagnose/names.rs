//! Which cluster a group belongs to, where kubemci did not record it.

use std::collections::BTreeMap;

use crate::model::{Live, Member};

/// Names unclaimed groups after their cluster, where a kubeconfig or elimination tells which that is.
pub struct Names<'a> {
    live: &'a Live,
    only_unclaimed: Option<String>,
}

impl<'a> Names<'a> {
    pub fn new(live: &'a Live) -> Self {
        let (mut unclaimed, members) = (live.status().unwrap_or_default().cluster_names(), live.members());
        unclaimed.retain(|name| !members.iter().any(|member| member.cluster() == name));
        Self { live, only_unclaimed: unclaimed.pop_first().filter(|_| unclaimed.is_empty()) }
    }

    pub fn of<'m>(&'m self, member: &'m Member) -> &'m str {
        let context =
            || self.live.clusters.iter().find(|facts| facts.is_home_of(member)).map(|facts| &facts.name);
        let found = member.claim.is_none().then(|| context().or(self.only_unclaimed.as_ref()));
        found.flatten().map_or(member.cluster(), String::as_str)
    }

    pub fn by_cluster<'m>(&'m self, members: &'m [Member]) -> BTreeMap<&'m str, Vec<&'m Member>> {
        let mut clusters: BTreeMap<&str, Vec<&Member>> = BTreeMap::new();
        members.iter().for_each(|member| clusters.entry(self.of(member)).or_default().push(member));
        clusters
    }
}
