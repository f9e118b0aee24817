//! The steps of a migration, and what each really does. Capacity is not a share of traffic.

use std::collections::BTreeSet;

use crate::model::{Member, Migration, Problem, Rate, listed};

const USUAL_STEPS: [u8; 3] = [10, 50, 100];

/// How traffic follows capacity between two clusters.
pub enum Pace {
    /// Google splits a region's requests by capacity times endpoints.
    Proportional,
    /// Requests go to the nearest region until its target rate is reached.
    Limited { rate: f64, is_same_region: bool },
    /// Any capacity at all is as good as unlimited, for this reason.
    AllAtOnce(String),
}

/// What one move sets. `None` is the capacity from before the migration.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub from: Option<f64>,
    pub to: Option<f64>,
}

impl Pace {
    pub fn between(from: &[&Member], to: &[&Member], max_rate: Option<f64>) -> Self {
        let regions = |members: &[&Member]| {
            listed(members.iter().filter_map(|member| member.group.region()).collect::<BTreeSet<_>>())
        };
        let modes =
            |members: &[&Member]| listed(members.iter().map(|member| &member.mode).collect::<BTreeSet<_>>());
        let limit_of = |member: &&Member| match member.rate.filter(|rate| rate.is_limit())? {
            Rate::Each(rate) => Some(rate),
            Rate::WholeGroup(_) => None,
        };
        let limits: Option<Vec<f64>> = from.iter().chain(to).map(limit_of).collect();
        let is_same_region = regions(from) == regions(to);
        match max_rate.or_else(|| limits?.last().copied()) {
            Some(rate) => Self::Limited { rate, is_same_region },
            None if !is_same_region => Self::AllAtOnce(format!(
                "the clusters are in different regions ({} and {})",
                regions(from),
                regions(to)
            )),
            None if modes(from) != modes(to) => Self::AllAtOnce(format!(
                "the clusters have different balancing modes ({} and {})",
                modes(from),
                modes(to)
            )),
            None if from.iter().chain(to).any(|member| limit_of(member).is_some()) => {
                Self::AllAtOnce("only one of the clusters has a limited rate".into())
            }
            None => Self::Proportional,
        }
    }

    pub fn steps(&self, asked: Option<&[u8]>) -> Result<Vec<u8>, Problem> {
        match (self, asked) {
            (Self::AllAtOnce(why), Some(steps)) if steps != [100] => Err(Problem::new(format!(
                "these steps would not be gradual: {why}, and a tenth of an unlimited rate is still unlimited"
            ))
            .hint("Pass --max-rate with the requests a second that one node or Pod can take, or leave out --steps for one checked cut-over.")),
            (_, Some(steps)) => Ok(steps.to_vec()),
            (Self::AllAtOnce(_), None) => Ok(Vec::new()),
            (_, None) => Ok(USUAL_STEPS.to_vec()),
        }
    }

    /// One sentence for each move.
    pub fn describe(&self, migration: &Migration) -> Vec<String> {
        let Migration { from, to, steps, .. } = migration;
        let raise = |&step: &u8| {
            let capacity = f64::from(step) / 100.0;
            let effect = match self {
                Self::Proportional | Self::Limited { is_same_region: true, .. } => {
                    format!(
                        "it gets about {:.0}% of the two clusters' requests, if they are of one size and {from} is at 100%",
                        100.0 * capacity / (1.0 + capacity)
                    )
                }
                Self::Limited { rate, .. } => format!(
                    "it takes the users nearer to it, up to {} requests a second per node or Pod; the rest stay on {from}",
                    (rate * capacity * 100.0).round() / 100.0
                ),
                Self::AllAtOnce(_) => {
                    "it may take every user who is no nearer to another cluster, at once".into()
                }
            };
            format!("Raise {to} to {step}%: {effect}.")
        };
        let last = match self {
            Self::AllAtOnce(why) if steps.is_empty() => format!(
                "One cut-over, as {why}: raise {to} to 100%, then drain {from}. All its requests move at once."
            ),
            _ => format!("Drain {from}: all the requests that it still has move at once."),
        };
        steps.iter().map(raise).chain([last]).collect()
    }
}

/// The level once `moves` moves have been made.
pub fn level(migration: &Migration, moves: usize) -> Level {
    let capacity = |step: &u8| f64::from(*step) / 100.0;
    match moves.checked_sub(1).map(|index| migration.steps.get(index)) {
        None => Level::default(),
        Some(Some(step)) => Level { from: None, to: Some(capacity(step)) },
        Some(None) => Level { from: Some(0.0), to: Some(migration.steps.last().map_or(1.0, capacity)) },
    }
}
