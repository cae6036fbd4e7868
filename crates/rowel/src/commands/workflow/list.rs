use rowel_core::format::format_date_time;

use super::output::format_status;
use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;

/// List this project's runs, newest first
#[derive(clap::Args)]
pub struct Args {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let mut runs = context.app.list_workflow_runs()?;
        runs.truncate(self.limit);
        context.print_value(&runs, |out, runs| {
            if runs.is_empty() {
                return writeln!(out, "No run yet. Start one with `rowel workflow run FILE`.");
            }
            let mut table = Table::new([
                Text("Run"),
                Text("Workflow"),
                Text("Status"),
                Text("State"),
                Numeric("Started"),
            ]);
            for run in runs {
                let started = format_date_time(run.started_at, context.app.now().time_zone());
                table.add_row([
                    &*run.run_id,
                    &run.workflow,
                    &format_status(run),
                    &run.progress.final_state,
                    &started,
                ]);
            }
            table.write_text(out)
        })
    }
}
