use std::path::PathBuf;

use rowel_app::plan::{PlanCheckRequest, check_tasks};
use rowel_core::ErrorCategory;
use rowel_plan::{Status, TaskId};

use crate::commands::check_output::print_check_results;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::input::read_file_or_stdin;
use crate::response::take_result;
use crate::ui::{BOLD, apply_style, text};

/// Check front matter, sections, their format, and links
#[derive(clap::Args)]
pub struct Args {
    /// A task [default: all]
    id: Option<String>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    /// As if it had this status
    #[arg(long = "as", value_name = "STATUS")]
    status: Option<Status>,
}

/// Show a task's verdict, or derive it from a reviewer's tables; exits 1 unless it is PASS
#[derive(clap::Args)]
pub struct VerdictArgs {
    /// The task, such as 0001
    id: TaskId,
    /// Markdown whose table rows say MET, PARTIAL or UNMET; - for stdin
    #[arg(long, value_name = "FILE", alias = "from-answer")]
    from: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let request = PlanCheckRequest {
            id: self.id,
            assumed_status: self.status,
            is_strict: self.strict,
        };
        print_check_results(&check_tasks(&backlog, &request)?, context)
    }
}

impl VerdictArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let task_id = self.id;
        let review = match &self.from {
            Some(file) => Some(read_file_or_stdin(file, context.app.environment())?),
            None => None,
        };
        let verdict = take_result(context.app.resolve_verdict(task_id, review.as_deref()))?;
        context.print_value(&verdict, |out, verdict| {
            writeln!(out, "{task_id} {}", apply_style(BOLD, verdict.verdict))?;
            verdict
                .reasons
                .iter()
                .try_for_each(|reason| writeln!(out, "  {}", text::sanitize_line(reason)))
        })?;
        if verdict.is_pass() {
            Ok(())
        } else {
            Err(CommandError::without_message(ErrorCategory::Failed, None))
        }
    }
}
