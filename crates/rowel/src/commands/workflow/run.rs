use std::path::PathBuf;

use rowel_workflow::{Variables, WorkflowEvent};

use super::output::{ProgressPrinter, print_final_status};
use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;

/// Run a workflow until it ends or needs an answer
#[derive(clap::Args)]
pub struct Args {
    /// The workflow's YAML file
    file: PathBuf,
    /// Values for its variables, such as '{"wbs": "0101"}'
    #[arg(long, value_name = "JSON", value_parser = parse_variables)]
    vars: Option<Variables>,
}

fn parse_variables(json: &str) -> std::result::Result<Variables, String> {
    serde_json::from_str(json)
        .map_err(|error| format!("expected a JSON object of strings: {error}"))
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let variables = self.vars.unwrap_or_default();
        let printer = ProgressPrinter::default();
        let on_event = |event: WorkflowEvent| printer.print_event(event);
        let run = run_cancellable(async |control| {
            Ok(context
                .app
                .start_workflow(&self.file, variables, control, &on_event)
                .await?)
        })?;
        print_final_status(&run, context)
    }
}
