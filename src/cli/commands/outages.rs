//! What the sandbox says about requests when it starts and when it stops.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::model::{counted, listed};
use crate::sandbox::{Outage, Outages};

/// How many requests with one cause are named.
const EXAMPLES: usize = 10;

/// Whether every request was followed, and none would have failed.
pub fn is_all_clear(Outages { served, never_served, is_partial, found, .. }: &Outages) -> bool {
    !served.is_empty() && never_served.is_empty() && !is_partial && found.is_empty()
}

pub fn report(outages: &Outages) -> String {
    let Outages { served, found, is_partial, .. } = outages;
    let traced = format!("The sandbox traced {} after every write.", counted(served.len(), "request"));
    let mut text = if served.is_empty() {
        "No balancer served a request, so none was followed.\n".to_owned()
    } else if !found.is_empty() {
        format!("Requests would have failed. {traced}\n")
    } else if is_all_clear(outages) {
        format!("No request would have failed. {traced}\n")
    } else {
        format!(
            "The rehearsal is incomplete: some requests could not be followed. {traced} None of those failed.\n"
        )
    };
    let when = |(cause, at): &(String, Timestamp)| format!("{cause} ({} UTC)", at.strftime("%H:%M:%S"));
    let period = |one: &Outage| (when(&one.after), one.until.as_ref().map_or("the end".into(), when));
    for same_period in found.chunk_by(|a, b| period(a) == period(b)) {
        let Some((after, until)) = same_period.first().map(period) else { continue };
        text += &format!("\nAfter {after},\nuntil {until}:\n");
        text += &examples(same_period.iter().map(|one| (one.request.describe(), one.reason.clone())));
    }
    let moved = served.iter().filter(|one| one.first != one.last);
    let moved = examples(moved.map(|one| {
        (one.request.describe(), format!("from {} to {}", listed(&one.first), listed(&one.last)))
    }));
    if !moved.is_empty() {
        text +=
            &format!("\nThese now get their answer from somewhere else. Check that you meant that:\n{moved}");
    }
    if *is_partial {
        text += "\nThe balancers have more hosts and rules than that. The others were not traced.\n";
    }
    text + &never_served(outages)
}

pub fn never_served(outages: &Outages) -> String {
    if outages.never_served.is_empty() {
        return String::new();
    }
    let requests = outages.never_served.iter().map(|(request, reason)| (request.describe(), reason.clone()));
    format!(
        "\nThe sandbox has not served these, so it cannot tell whether a change breaks them:\n{}",
        examples(requests)
    )
}

fn examples(requests: impl Iterator<Item = (String, String)>) -> String {
    let mut by_reason: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (request, reason) in requests {
        by_reason.entry(reason).or_default().insert(request);
    }
    let mut text = String::new();
    for (reason, requests) in by_reason {
        text += &format!("  {reason}\n");
        text.extend(requests.iter().take(EXAMPLES).map(|request| format!("    {request}\n")));
        if requests.len() > EXAMPLES {
            text += &format!("    and {} more\n", requests.len() - EXAMPLES);
        }
    }
    text
}
