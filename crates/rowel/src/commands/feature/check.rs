use rowel_app::plan::{PlanCheckRequest, check_features};
use rowel_plan::{FeatureId, FeatureStatus};

use crate::commands::check_output::print_check_results;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;

/// Check front matter, sections, their format, and links
#[derive(clap::Args)]
pub struct Args {
    /// A feature [default: all]
    id: Option<FeatureId>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    /// As if it had this status
    #[arg(long = "as", value_name = "STATUS")]
    status: Option<FeatureStatus>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let request = PlanCheckRequest {
            id: self.id,
            assumed_status: self.status,
            is_strict: self.strict,
        };
        print_check_results(&check_features(&backlog, &request)?, context)
    }
}
