use rowel_app::plan::FeatureDetail;
use rowel_core::format::join_with_commas;
use rowel_plan::FeatureId;
use rowel_runner::TaskCost;
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::plan::{format_task_cost, write_document};

/// Show a feature, with what its tasks have cost
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1
    id: FeatureId,
}

#[derive(Serialize)]
struct FeatureOutput<'f> {
    #[serde(flatten)]
    detail: FeatureDetail<'f>,
    spending: Option<TaskCost>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let feature = backlog.get_feature(&self.id)?;
        let detail = FeatureDetail::new(&backlog, feature);
        let spending = take_result(context.app.load_task_cost(&detail.tasks))?;
        let output = FeatureOutput { detail, spending };
        context.print_value(&output, |out, output| {
            let fields = [
                ("File", feature.path.display().to_string()),
                ("Status", feature.status.to_string()),
                (
                    "Run",
                    join_with_commas(feature.run.iter().map(|run| &run.reason)),
                ),
                (
                    "Next",
                    join_with_commas(feature.run.iter().filter_map(|run| run.commands.first())),
                ),
                ("Parent", join_with_commas(&feature.parent)),
                ("Children", join_with_commas(&output.detail.children)),
                ("Done", super::list::format_progress(&backlog, feature)),
                (
                    "Ready",
                    join_with_commas(
                        output
                            .detail
                            .ready_tasks
                            .iter()
                            .map(|task| format!("{} ({})", task.wbs, task.status)),
                    ),
                ),
                (
                    "Spent",
                    join_with_commas(output.spending.iter().map(format_task_cost)),
                ),
            ];
            write_document(
                out,
                &fields,
                backlog.render_feature_document(feature).get_body(),
            )
        })
    }
}
