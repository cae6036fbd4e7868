use rowel_app::plan::{TaskDependencies, TaskUpdate};
use rowel_core::format::join_with_commas;
use rowel_plan::{FeatureId, Priority, Status, TaskId};

use crate::commands::section::SectionArgs;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::ui::plan::write_task_summary;
use crate::ui::text;
use crate::value_parsers::EnumValueParser;

/// Change a task's status, fields or one of its sections
#[derive(clap::Args)]
// clap would put the required group, and so the status, before the id.
#[command(override_usage = "rowel task update <ID> [STATUS] [OPTIONS]")]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true)
    .args(["status", "name", "priority", "feature", "no_feature", "tags", "section", "renumber"])))]
pub struct Args {
    /// Its id, or the path of its file
    id: String,
    /// Its new status
    #[arg(value_parser = EnumValueParser(Status::ALL))]
    status: Option<Status>,
    /// Waive the PASS verdict that done needs
    #[arg(long, requires_all = ["reason", "status"])]
    force_done: bool,
    /// Why the verdict is waived
    #[arg(long, requires = "force_done")]
    reason: Option<String>,
    /// Its new name
    #[arg(long)]
    name: Option<String>,
    /// From P0 to P3
    #[arg(long)]
    priority: Option<Priority>,
    /// The feature that it belongs to
    #[arg(long, value_name = "ID")]
    feature: Option<FeatureId>,
    /// Remove it from its feature
    #[arg(long, conflicts_with = "feature")]
    no_feature: bool,
    /// All of its tags, comma-separated
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    #[command(flatten)]
    section: SectionArgs,
    /// Give it a new id, if a merge has left two tasks with the same id
    #[arg(long)]
    renumber: bool,
}

/// Show or change what a task depends on
#[derive(clap::Args)]
pub struct DependencyArgs {
    /// The task, such as 0001
    id: TaskId,
    /// Tasks that must be done first
    #[arg(long, value_name = "ID", value_delimiter = ',', num_args = 1..)]
    add: Vec<TaskId>,
    /// Tasks that it no longer depends on
    #[arg(long, value_name = "ID", value_delimiter = ',', num_args = 1..)]
    remove: Vec<TaskId>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        if self.force_done && self.status != Some(Status::Done) {
            return Err(CommandError::usage(
                "--force-done requires the status done",
                "remove the flag",
            ));
        }
        let update = TaskUpdate {
            task: self.id,
            should_renumber: self.renumber,
            name: self.name,
            priority: self.priority,
            tags: self.tags,
            feature: (self.no_feature || self.feature.is_some()).then_some(self.feature),
            section: self.section.read_update(context)?,
            status: self.status,
            waiver_reason: self.reason,
        };
        context.print_value(
            &take_result(context.app.update_task(update))?,
            write_task_summary,
        )
    }
}

impl DependencyArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let response = context
            .app
            .change_dependencies(self.id, &self.add, &self.remove);
        let TaskDependencies { task, blockers } = take_result(response)?;
        context.print_value(&task, |out, task| {
            let dependencies = task.fields.get_list("dependencies");
            let format_list = |list: String| {
                if list.is_empty() {
                    "nothing".into()
                } else {
                    text::sanitize_line(&list)
                }
            };
            writeln!(
                out,
                "{} depends on {}, and waits on {}.",
                task.wbs,
                format_list(join_with_commas(dependencies)),
                format_list(join_with_commas(blockers))
            )
        })
    }
}
