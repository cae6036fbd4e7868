//! Prints the progress of agent runs to stderr.

use rowel_dispatch::DispatchEvent;

use crate::ui::{self, ACCENT, DIM, WARNING, apply_style, text};

pub fn print_dispatch_event(event: DispatchEvent) {
    write_dispatch_event(event, ui::print_progress);
}

pub fn write_dispatch_event(event: DispatchEvent, write_line: impl Fn(&str)) {
    match event {
        DispatchEvent::Warning(warning) => ui::print_warning(warning),
        DispatchEvent::Started {
            resolved,
            run_id: run,
        } => {
            let role = resolved
                .role
                .as_ref()
                .map_or(String::new(), |role| format!(" as {role}"));
            write_line(&format!(
                "{} {}",
                apply_style(ACCENT.bold(), format!("{}{role}", resolved.executor)),
                apply_style(DIM, format!("run {run}"))
            ));
        }
        DispatchEvent::ToolCall(action) => write_line(&apply_style(
            DIM,
            format!(
                "  {}",
                text::truncate_line(&text::sanitize_line(action), 76)
            ),
        )),
        DispatchEvent::Notice(notice) => write_line(&apply_style(
            WARNING,
            text::truncate_line(&text::sanitize_line(notice), 2 * text::MAX_LINE_WIDTH),
        )),
        DispatchEvent::Ended {
            executor,
            outcome,
            error,
            will_fall_back: true,
        } => {
            let reason = text::sanitize_line(error.unwrap_or_default());
            write_line(&apply_style(
                WARNING,
                format!(
                    "{executor} falls back ({outcome}): {}",
                    text::truncate_line(&reason, text::MAX_LINE_WIDTH)
                ),
            ));
        }
        DispatchEvent::Ended { .. } => {}
    }
}
