use rowel_app::feature_runs::StatusDetail;
use rowel_plan::FeatureId;
use rowel_runner::{FeatureRunStatus, StopOutcome};
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::{ACCENT, apply_style, text};

/// End a feature's run and its agents, and keep their work
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1
    id: FeatureId,
}

#[derive(Serialize)]
struct StopOutput {
    result: StopOutcome,
    #[serde(flatten)]
    status: FeatureRunStatus,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let result = context.app.stop_feature_run(&self.id, None)?;
        let status = take_result(
            context
                .app
                .get_feature_status(&self.id, StatusDetail::WithoutCost),
        )?;
        context.print_value(&StopOutput { result, status }, |out, output| {
            let id = &self.id;
            let summary = match output.result {
                StopOutcome::NotRunning => return writeln!(out, "{id} is not running."),
                StopOutcome::Stopped => format!("Stopped {id}"),
                StopOutcome::Killed => {
                    format!("Killed the run of {id}, which did not stop in time")
                }
            };
            let command = text::sanitize_line(&output.status.format_resume_command());
            writeln!(
                out,
                "{summary}. Its work is kept. Resume with {}",
                apply_style(ACCENT, command)
            )
        })
    }
}
