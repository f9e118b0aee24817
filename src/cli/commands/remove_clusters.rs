//! `remove-clusters`.

use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::drain::Selection;
use super::membership_reply;
use crate::cli::Context;
use crate::cli::args::{Firewall, Force, IngressFile, Name, Writing};
use crate::cli::reply::Outcome;
use crate::model::{Intent, Json, Leaving};
use crate::workflows::departures_after_removal;

#[derive(Args)]
pub struct RemoveClusters {
    #[command(flatten)]
    pub name: Name,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    file: IngressFile,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    firewall: Firewall,
}

impl RemoveClusters {
    pub(super) async fn run(&self, context: &Context) -> Outcome {
        let mut session = context.session(&self.name, self.firewall.skip_firewall)?;
        let clusters = self.selection.choose(&mut session, context).await?;
        let leaving = Leaving {
            clusters,
            ingress: self.file.name(&context.journal).await?,
            may_be_last: self.force.force,
        };
        let consent = self.writing.consent(true, Duration::ZERO);
        let applied =
            context.apply(&session, &Intent::Remove(leaving), consent, self.writing.dry_run).await?;

        let departures = departures_after_removal(&applied);
        let mut reply = membership_reply(&applied);
        reply.text = context.departures_text(&departures);
        reply.fields.set("departures", json!(departures));
        Ok(reply)
    }
}
