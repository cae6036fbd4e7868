use rowel_app::FileWriteMode;
use rowel_app::plan::{FeatureSyncRequest, FeatureSyncResult};
use rowel_plan::FeatureId;
use rowel_plan::sync::{FeatureSyncMode, StatusProposal};
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::{format, text};

/// Give features the status that their tasks imply
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    id: Option<FeatureId>,
    /// Every feature
    #[arg(long)]
    all: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reopen a done feature that has open tasks
    #[arg(long)]
    force: bool,
}

/// Rewrite the features' tables of tasks, and INDEX.md
#[derive(clap::Args)]
pub struct RefreshArgs {
    /// One feature [default: all]
    id: Option<FeatureId>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SyncOutput<'s> {
    One(&'s FeatureSyncResult),
    All { results: &'s [FeatureSyncResult] },
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = FeatureSyncRequest {
            id: self.id,
            sync_mode: if self.force {
                FeatureSyncMode::ReopenDone
            } else {
                FeatureSyncMode::KeepDone
            },
            run_mode: FileWriteMode::from_dry_run_flag(self.dry_run),
        };
        let results = take_result(context.app.sync_features(request))?;
        let output = if self.all {
            SyncOutput::All { results: &results }
        } else {
            SyncOutput::One(&results[0])
        };
        context.print_value(&output, |out, _| {
            let notable: Vec<_> = results
                .iter()
                .filter(|result| result.proposal.is_drift() || result.proposal.gate_blocked)
                .collect();
            if notable.is_empty() {
                return writeln!(out, "Every status is as its tasks imply.");
            }
            notable
                .iter()
                .try_for_each(|FeatureSyncResult { proposal, applied }| {
                    let StatusProposal {
                        feature_id,
                        from,
                        to,
                        reason,
                        ..
                    } = proposal;
                    let change = match applied {
                        _ if from == to => format!("stays {from}"),
                        true => format!("{from} → {to}"),
                        false if proposal.requires_confirm && !self.force => {
                            format!("would go {from} → {to} with --force")
                        }
                        false => format!("would go {from} → {to}"),
                    };
                    writeln!(
                        out,
                        "{feature_id} {change}: {}",
                        text::sanitize_line(reason)
                    )
                })
        })
    }
}

impl RefreshArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let written_paths = take_result(context.app.refresh_features(self.id))?;
        context.print_value(&written_paths, |out, written_paths| {
            writeln!(
                out,
                "Rewrote {}.",
                format::pluralize(written_paths.len(), "file")
            )
        })
    }
}
