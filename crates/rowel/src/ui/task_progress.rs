//! Prints the progress of task steps to stderr.

use jiff::tz::TimeZone;
use rowel_core::format::format_weekday_time;
use rowel_core::redact_secrets;
use rowel_plan::router::SelectedStep;
use rowel_runner::ProgressEvent;

use crate::ui::dispatch::write_dispatch_event;
use crate::ui::{self, ACCENT, BOLD, DIM, WARNING, apply_style, text};

pub fn describe_next_step(step: &SelectedStep) -> String {
    format!(
        "{} {} as {}, since {}",
        step.phase,
        step.format_subject(),
        step.phase.get_role(),
        step.reason
    )
}

/// Returns the first line of `reason`, without the command output that follows it.
pub fn get_first_line(reason: &str) -> &str {
    reason
        .lines()
        .next()
        .unwrap_or_default()
        .trim_end_matches(':')
}

pub fn print_task_progress(progress: ProgressEvent) {
    print_prefixed_progress("", progress);
}

fn print_prefixed_progress(prefix: &str, progress: ProgressEvent) {
    let write = |line: &str| ui::print_progress(&format!("{prefix}{line}"));
    let format_line = |style, message: String| {
        apply_style(
            style,
            text::truncate_line(&text::sanitize_line(&message), text::MAX_LINE_WIDTH),
        )
    };
    let print_line = |style, message| write(&format_line(style, message));
    let print_detail = |style, message| write(&format!("  {}", format_line(style, message)));
    match progress {
        ProgressEvent::Step {
            next_step,
            attempt: 0,
        } => print_line(
            ACCENT.bold(),
            get_first_line(&redact_secrets(&describe_next_step(next_step))).into(),
        ),
        ProgressEvent::Step { next_step, attempt } => print_line(
            ACCENT,
            format!("{} again, attempt {}", next_step.phase, attempt + 1),
        ),
        ProgressEvent::Agent(event) => {
            write_dispatch_event(event, |line| write(&format!("  {line}")))
        }
        ProgressEvent::Labeled(label, progress) => {
            print_prefixed_progress(&apply_style(DIM, format!("{label} │ ")), *progress)
        }
        ProgressEvent::Check(check) => print_detail(DIM, check.to_string()),
        ProgressEvent::Recheck(check) => {
            print_detail(DIM, format!("running {} again, alone", check.name))
        }
        ProgressEvent::Rejection(reason) => print_detail(
            WARNING,
            format!("not accepted: {}", get_first_line(&redact_secrets(reason))),
        ),
        ProgressEvent::Phase(_) => {}
        ProgressEvent::Cooldown(end) => {
            let time = format_weekday_time(end, &TimeZone::system());
            print_line(
                BOLD,
                format!("all executors are in cooldown: sleeping until {time}"),
            )
        }
        ProgressEvent::Note(note) => print_line(BOLD, note.into()),
    }
}
