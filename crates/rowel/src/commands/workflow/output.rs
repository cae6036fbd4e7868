//! Prints a workflow run's progress and its final status.

use std::cell::Cell;
use std::io::{self, Write};

use rowel_core::ErrorCategory;
use rowel_store::state::JournalStatus;
use rowel_workflow::{PendingPrompt, StepKind, StepLabel, StepResult, WorkflowEvent, WorkflowRun};
use unicode_width::UnicodeWidthStr;

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::ui::dispatch::write_dispatch_event;
use crate::ui::{self, ACCENT, BOLD, DIM, WARNING, apply_style, format, text};

pub const OUTPUT_TAIL_LINE_COUNT: usize = 12;
const MAX_STATE_WIDTH: usize = 20;

/// Writes a line for each step on stderr, with the states in a column.
#[derive(Default)]
pub struct ProgressPrinter {
    state_width: Cell<usize>,
}

impl ProgressPrinter {
    pub fn print_event(&self, event: WorkflowEvent) {
        match event {
            WorkflowEvent::RunStarted {
                workflow,
                run_id: run,
                states,
            } => {
                let widths = states
                    .iter()
                    .map(|state| text::sanitize_line(state).width());
                self.state_width
                    .set(widths.max().unwrap_or(0).min(MAX_STATE_WIDTH));
                ui::print_progress(&format!(
                    "{} {}",
                    apply_style(BOLD, text::sanitize_line(workflow)),
                    apply_style(DIM, format!("run {run}"))
                ));
            }
            WorkflowEvent::Warning(warning) => ui::print_warning(warning),
            WorkflowEvent::StepStarted(label) if label.kind == StepKind::Note => {
                self.print_line(&label.state, &text::sanitize_line(&label.subject))
            }
            WorkflowEvent::StepStarted(label) => {
                self.print_line(
                    &label.state,
                    &text::truncate_line(
                        &format_action(label),
                        ui::get_terminal_width() - self.state_width.get() - 2,
                    ),
                );
            }
            WorkflowEvent::Agent(event) => {
                write_dispatch_event(event, |line| self.print_detail(line))
            }
            WorkflowEvent::StepEnded(label, effect) => {
                let output = if label.kind == StepKind::Snapshot {
                    ""
                } else {
                    &effect.output
                };
                for line in text::get_last_lines(output, OUTPUT_TAIL_LINE_COUNT) {
                    self.print_detail(&apply_style(DIM, line));
                }
                if let Some(result) = format_result(label, effect) {
                    let style = if effect.error.is_some() && label.kind != StepKind::Guard {
                        WARNING
                    } else {
                        DIM
                    };
                    self.print_detail(&apply_style(
                        style,
                        text::truncate_line(&result, text::MAX_LINE_WIDTH),
                    ));
                }
            }
        }
    }

    fn print_detail(&self, message: &str) {
        self.print_line("", &format!("  {message}"));
    }

    fn print_line(&self, state: &str, message: &str) {
        let state = text::truncate_line(&text::sanitize_line(state), MAX_STATE_WIDTH).into_owned();
        let gap = " ".repeat(self.state_width.get().saturating_sub(state.width()));
        ui::print_progress(&format!("{}{gap}  {message}", apply_style(ACCENT, state)));
    }
}

/// Prints the status of `run`, and fails unless it is done.
pub fn print_final_status(run: &WorkflowRun, context: &CommandContext) -> Result {
    context.app.notify_if_workflow_paused(run);
    // An error on stdout must not hide how the run ended.
    let print_result = context.print_value(run, |out, run| {
        writeln!(out, "{}", format_run_summary(run))?;
        write_question(out, run)
    });
    let format_resume_hint = |answer: &str| {
        format!(
            "resume with `rowel workflow continue {}{answer}`",
            run.run_id
        )
    };
    Err(match (run.status, &run.progress.question) {
        (JournalStatus::Done, _) => return print_result,
        (
            JournalStatus::Paused,
            Some(PendingPrompt {
                prompt: Some(_),
                choices,
                ..
            }),
        ) => {
            let answer = if choices.is_empty() {
                "TEXT".into()
            } else {
                choices.join("|")
            };
            CommandError::without_message(
                ErrorCategory::Decision,
                Some(&format_resume_hint(&format!(" --answer {answer}"))),
            )
        }
        (JournalStatus::Paused, _) => {
            CommandError::without_message(ErrorCategory::Decision, Some(&format_resume_hint("")))
        }
        (JournalStatus::Running, _) => {
            CommandError::without_message(ErrorCategory::Failed, Some(&format_resume_hint("")))
        }
        (JournalStatus::Cancelled, _) => CommandError::without_message(ErrorCategory::Failed, None),
        (JournalStatus::Failed, _) => {
            let hint = format!("`rowel workflow trace {}` shows each step", run.run_id);
            CommandError::new(
                ErrorCategory::Failed,
                run.progress.reason.clone().unwrap_or_default(),
                Some(&hint),
            )
        }
    })
}

pub fn write_question(out: &mut dyn Write, run: &WorkflowRun) -> io::Result<()> {
    let prompt = run
        .progress
        .question
        .as_ref()
        .and_then(|question| question.prompt.as_ref());
    prompt.map_or(Ok(()), |prompt| {
        writeln!(
            out,
            "\n{}",
            apply_style(BOLD, text::sanitize_text(prompt.trim()))
        )
    })
}

pub fn format_run_summary(run: &WorkflowRun) -> String {
    let state = &run.progress.final_state;
    let transitions = run.progress.transitions_taken;
    let position = format!(
        "in state {state} after {}",
        format::pluralize(transitions, "transition")
    );
    text::sanitize_line(&format!(
        "Run {} of {}: {}, {position}.",
        run.run_id,
        run.workflow,
        format_status(run)
    ))
}

pub fn format_status(run: &WorkflowRun) -> String {
    if run.interrupted {
        "interrupted".into()
    } else {
        run.status.to_string()
    }
}

pub fn format_action(StepLabel { kind, subject, .. }: &StepLabel) -> String {
    let verb = match kind {
        StepKind::Transition => "→",
        StepKind::Shell => "$",
        StepKind::Guard => "if",
        other => other.as_str(),
    };
    text::sanitize_line(&format!("{verb} {subject}"))
}

/// Returns the step's error, guard result or assigned value, or `None` if it passed with none of
/// these.
pub fn format_result(label: &StepLabel, effect: &StepResult) -> Option<String> {
    let result = match &effect.error {
        error if label.kind == StepKind::Guard && !effect.is_execution_error => {
            Some(if error.is_some() { "no" } else { "yes" })
        }
        error => error
            .as_ref()
            .or(effect.assignments.values().next())
            .map(String::as_str),
    };
    result.map(text::sanitize_line)
}
