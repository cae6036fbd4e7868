use rowel_core::ErrorCategory;
use rowel_history::ForgetSummary;

use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::ui::{self, format};

/// Permanently remove the selection from the history; agents' own logs are not changed
#[derive(clap::Args)]
pub struct Args {
    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation; required without a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    select: SelectionArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let pending = take_result(context.app.prepare_forget(&self.select.into_request()))?;
        let mut summary = if self.dry_run || pending.preview.is_empty() {
            pending.preview
        } else if self.yes || confirm_forget(&pending.preview)? {
            pending.commit_deletion()?
        } else {
            return Ok(());
        };
        summary.dry_run = self.dry_run;
        context.print_warnings(&summary.warnings);
        context.print_value(&summary, |out, summary| match summary {
            _ if summary.is_empty() => writeln!(out, "Nothing matches the selection."),
            ForgetSummary { dry_run: true, .. } => {
                writeln!(out, "Would forget {}.", describe_summary(summary))
            }
            _ => writeln!(out, "Forgot {}.", describe_summary(summary)),
        })?;
        if summary.has_state_error {
            let hint = "run `rowel doctor --repair`, then forget the runs with --run, --project, --since or --until";
            return Err(CommandError::without_message(
                ErrorCategory::Failed,
                Some(hint),
            ));
        }
        Ok(())
    }
}

/// Fails if there is no terminal.
fn confirm_forget(preview: &ForgetSummary) -> Result<bool> {
    let description = describe_summary(preview);
    ui::request_confirmation(&format!("Permanently forget {description}?"))?.ok_or_else(|| {
        let message = format!("a terminal is required to confirm forgetting {description}");
        CommandError::usage(message, "add --yes")
    })
}

fn describe_summary(summary: &ForgetSummary) -> String {
    let mut text = format!(
        "{}, {} and {} of {}",
        format::pluralize(summary.request_count, "request"),
        format::pluralize(summary.tool_call_count, "tool call"),
        format::pluralize(summary.text_count, "text"),
        format::pluralize(summary.session_count, "session"),
    );
    for (count, noun) in [
        (summary.run_count, "run prompt"),
        (summary.message_count, "message"),
        (summary.journal_count, "journal"),
    ] {
        if count > 0 {
            text += &format!(", {}", format::pluralize(count, noun));
        }
    }
    text
}
