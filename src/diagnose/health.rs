//! Health, summed by cluster.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::model::{Health, Link, Member, listed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub healthy: usize,
    pub total: usize,
    /// Groups whose health could not be read.
    pub unreadable: usize,
    /// Groups that have endpoints, none of them healthy.
    pub dark_groups: usize,
}

impl Tally {
    pub fn of<'a>(readings: impl IntoIterator<Item = &'a Health>) -> Self {
        let mut tally = Self::default();
        for health in readings {
            match *health {
                Health::Counted { healthy, total } => {
                    tally.healthy += healthy;
                    tally.total += total;
                    tally.dark_groups += usize::from(healthy == 0 && total > 0);
                }
                Health::NoResults => {}
                Health::Unreadable(_) => tally.unreadable += 1,
            }
        }
        tally
    }

    pub fn is_up(&self) -> bool {
        self.healthy > 0
    }

    /// Known to be, which is more than not being up.
    pub fn is_down(&self) -> bool {
        !self.is_up() && self.total > 0 && self.unreadable == 0
    }
}

/// A count that lacks a group is null, lest a script take it for the whole.
impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [healthy, total] =
            [self.healthy, self.total].map(|count| (self.unreadable == 0).then_some(count));
        json!({"healthy": healthy, "total": total, "unreadable_groups": self.unreadable})
            .serialize(serializer)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.total, self.unreadable) {
            (0, 0) => f.write_str("no health results"),
            (0, _) => f.write_str("health unreadable"),
            (total, 0) => write!(f, "{}/{total} healthy", self.healthy),
            (total, _) => write!(f, "{}/{total} healthy, the rest unreadable", self.healthy),
        }
    }
}

/// Only the clusters that have a reading.
pub fn tally_by_cluster<'a>(
    members: &'a [Member],
    readings: &BTreeMap<Link, Health>,
) -> BTreeMap<&'a str, Tally> {
    let mut clusters: BTreeMap<&str, Vec<&Health>> = BTreeMap::new();
    for (member, health) in members.iter().filter_map(|member| Some((member, readings.get(&member.group)?))) {
        clusters.entry(member.cluster()).or_default().push(health);
    }
    clusters.into_iter().map(|(cluster, readings)| (cluster, Tally::of(readings))).collect()
}

pub fn describe_health(clusters: &BTreeMap<&str, Tally>) -> String {
    listed(clusters.iter().map(|(cluster, tally)| format!("{cluster}: {tally}")))
}
