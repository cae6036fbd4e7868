use std::io::{self, Write};
use std::path::PathBuf;

use rowel_app::plan::list_open_blockers;
use rowel_core::format::join_with_commas;
use rowel_plan::{Backlog, FeatureId, Status, Task, TaskFilter, TaskId};

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::plan::get_task_style;
use crate::ui::{self, DIM, apply_style, text};
use crate::value_parsers::EnumValueParser;

const MAX_CLOSED_TASK_COUNT: usize = 5;

/// Show the tasks as a board
#[derive(clap::Args)]
pub struct Args {
    /// Only tasks with these statuses
    #[arg(long, value_delimiter = ',', value_parser = EnumValueParser(Status::ALL))]
    status: Vec<Status>,
    /// Only this feature's tasks
    #[arg(long, value_name = "ID")]
    feature: Option<FeatureId>,
    /// Only this task's subtasks
    #[arg(long, value_name = "ID")]
    parent: Option<TaskId>,
    /// Only the tasks in this directory
    #[arg(long)]
    folder: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        // The process is about to exit, and freeing every task would only delay that.
        let backlog = &*Box::leak(Box::new(take_result(context.app.load_backlog())?));
        let tasks = backlog.filter_tasks(&TaskFilter {
            statuses: self.status.clone(),
            feature: self.feature.clone(),
            parent: self.parent,
            directory: self.folder.clone(),
        })?;
        context.print_value(&tasks, |out, tasks| {
            match (tasks.is_empty(), backlog.tasks().is_empty()) {
                (true, true) => writeln!(
                    out,
                    "No task yet. Create one with `rowel task create \"...\"`."
                ),
                (true, false) => writeln!(out, "No task matches."),
                (false, _) => self.write_board(out, backlog, tasks),
            }
        })
    }

    fn write_board(
        &self,
        out: &mut dyn Write,
        backlog: &Backlog,
        tasks: &[&Task],
    ) -> io::Result<()> {
        let format_feature = |task: &Task| {
            task.feature
                .as_ref()
                .map_or(String::new(), |id| format!("{id} "))
        };
        let feature_width = tasks
            .iter()
            .map(|task| format_feature(task).len())
            .max()
            .unwrap_or(0);
        let mut separator = "";
        let width = ui::get_terminal_width();
        for &status in Status::ALL {
            let mut column: Vec<_> = tasks
                .iter()
                .filter(|task| task.get_effective_status() == status)
                .collect();
            if column.is_empty() {
                continue;
            }
            let is_abridged = !status.is_open() && self.status.is_empty() && self.feature.is_none();
            // A task that is done only on a feature's branch is never hidden.
            column.sort_by_key(|task| task.run.is_some());
            let hidden_count = if is_abridged {
                (column.len().saturating_sub(MAX_CLOSED_TASK_COUNT))
                    .min(column.partition_point(|task| task.run.is_none()))
            } else {
                0
            };
            writeln!(
                out,
                "{separator}{} {}",
                apply_style(get_task_style(status).bold(), status),
                apply_style(DIM, column.len())
            )?;
            for task in &column[hidden_count..] {
                let blockers = join_with_commas(list_open_blockers(backlog, task));
                let mut notes = match task.run {
                    Some(_) => format!("  {}", task.format_status()),
                    None => String::new(),
                };
                if !blockers.is_empty() {
                    notes += &format!("  waits on {blockers}");
                }
                let name = text::sanitize_line(&task.name);
                let name_width = width
                    .saturating_sub(8 + feature_width + notes.len())
                    .max(20);
                let feature = apply_style(DIM, format!("{:feature_width$}", format_feature(task)));
                writeln!(
                    out,
                    "  {} {feature} {}{}",
                    task.wbs,
                    text::truncate_line(&name, name_width),
                    apply_style(DIM, notes)
                )?;
            }
            if hidden_count > 0 {
                writeln!(
                    out,
                    "  {}",
                    apply_style(DIM, format!("and {hidden_count} older: --status {status}"))
                )?;
            }
            separator = "\n";
        }
        Ok(())
    }
}
