use itertools::Itertools;
use rowel_app::runs::RunWithUsage;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::format;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;

/// List the latest runs, with what each cost
#[derive(clap::Args)]
pub struct Args {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let runs = take_result(context.app.list_agent_runs(|_| 0..self.limit as usize))?.runs;
        context.print_value(&runs, |out, runs| {
            if runs.is_empty() {
                return writeln!(out, "No run yet. Start one with `rowel agent run \"...\"`.");
            }
            let mut table = Table::new([
                Numeric("Run"),
                Text("Role"),
                Text("Executors"),
                Numeric("Outcome"),
                Numeric("Time"),
                Numeric("Cost"),
                Text("Job"),
            ]);
            for RunWithUsage { run, usage } in runs {
                let mut executors: Vec<_> = run
                    .attempts
                    .iter()
                    .map(|attempt| attempt.executor.as_str())
                    .collect();
                executors.dedup();
                table.add_row([
                    run.id.chars().take(8).collect(),
                    run.role.clone().unwrap_or_default(),
                    executors.join("→"),
                    run.format_status(),
                    run.get_elapsed_ms(context.app.now().timestamp())
                        .map(format::format_duration)
                        .unwrap_or_default(),
                    usage.as_ref().map(format::format_cost).unwrap_or_default(),
                    run.task.iter().chain([&run.title]).join(" "),
                ]);
            }
            table.write_text(out)
        })
    }
}
