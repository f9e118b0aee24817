//! Goes on with a new balancer once its address is known, without reading everything again.

use super::{Draft, Session};
use crate::change::Intent;
use crate::model::{Action, Link, RawResource, Report, Snapshot};

impl Session {
    /// The plan that the run would have had if `revealed` had existed when it read, with the writes that it has
    /// `made` since marked as done. `None` if the project has to be read again, as when that plan lacks one of
    /// those writes or still awaits a value.
    pub(super) fn draft_with(
        &self,
        intent: &Intent,
        mut snapshot: Snapshot,
        revealed: Vec<(Link, RawResource)>,
        mut made: Vec<Action>,
    ) -> Option<Draft> {
        // Others may be moving a live balancer's traffic, so that one is read again.
        if revealed.is_empty() || snapshot.is_serving {
            return None;
        }
        for (link, resource) in revealed {
            made.retain(|action| !matches!(action, Action::Compute(write) if write.link == link));
            snapshot.insert(link, resource).ok()?;
        }
        snapshot.parse();
        let mut report = Report::default();
        let mut draft = Draft::new(intent, snapshot, None, &mut report)?;
        let steps = &draft.plan.steps;
        if steps.iter().any(|step| step.awaits.is_some()) {
            return None;
        }
        let position = |action: &Action| steps.iter().position(|step| step.action.is_same_write(action));
        draft.plan.done = made.iter().map(position).collect::<Option<_>>()?;
        self.log.conclude(report).ok()?;
        Some(draft)
    }
}
