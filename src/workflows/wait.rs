//! `create --wait`.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::doctor;
use crate::diagnose::{Severity, tally_by_cluster};
use crate::model::{Json, Live, Member, Problem, Problems, Verb, is_certificate_usable, listed, target_of};
use crate::reconcile::{Backoff, Session, State};

/// Returns when every cluster has healthy backends and every certificate can be served, and tells whether it had to
/// wait for a certificate. At the deadline it gives `doctor`'s findings.
pub async fn wait_until_serving(session: &Session, deadline: Instant) -> Result<bool, Problems> {
    let entry = session.journal.begin(Verb::Wait, "every cluster to serve", None);
    let (mut last_seen, mut awaited_certificate) = ("no answer from Google".to_owned(), false);
    let looking = async {
        let (mut live, mut backoff) = (session.inspect().await?, Backoff::default());
        loop {
            let certificates = pending_certificates(session, &mut live).await?;
            awaited_certificate |= !certificates.is_empty();
            let awaited = [unhealthy_backends(session, &live).await, certificates].concat();
            if awaited.is_empty() {
                return Ok(());
            }
            last_seen = awaited.join("; ");
            entry.saw(&last_seen);
            sleep(backoff.next_pause()).await;
        }
    };
    if let Ok(result) = timeout_at(deadline, looking).await {
        return entry.end_with(result).map(|()| awaited_certificate);
    }
    entry.end(State::Failed);
    let expiry =
        Problem::new(format!("the balancer is in place, but time ran out while waiting for: {last_seen}"));
    let impatient = Session { google: session.google.impatient(Duration::from_secs(5)), ..session.clone() };
    let findings = doctor(&impatient).await.map(|findings| {
        findings
            .into_iter()
            .filter(|finding| finding.severity == Severity::Broken)
            .map(Problem::from)
            .collect()
    });
    Err(Problems(
        [
            vec![expiry.hint("--timeout sets how long to wait.")],
            findings.unwrap_or_else(|problems| problems.0),
        ]
        .concat(),
    ))
}

async fn unhealthy_backends(session: &Session, live: &Live) -> Vec<String> {
    let mut awaited = Vec::new();
    for (link, readings) in session.health(live, |_| true).await {
        let Some(service) = live.get(&link) else { continue };
        let members = Member::all_of(service);
        let down = tally_by_cluster(&members, &readings).into_iter().filter(|(_, tally)| !tally.is_up());
        awaited.extend(
            down.map(|(cluster, tally)| format!("{} in {cluster} ({tally})", listed(target_of(service)))),
        );
    }
    awaited
}

async fn pending_certificates(session: &Session, live: &mut Live) -> Result<Vec<String>, Problems> {
    let mut pending = Vec::new();
    for link in live.attached_certificates() {
        if live.get(&link).is_some_and(|found| !is_certificate_usable(found))
            && let Some(found) = session.google.get(&link).await?
        {
            pending.extend(
                (!is_certificate_usable(&found))
                    .then(|| format!("certificate {link} ({})", found["managed"].text("status"))),
            );
            live.insert(link, found);
        }
    }
    Ok(pending)
}
