//! Terminal output for tasks and features.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use rowel_plan::{Feature, FeatureStatus, Status, Task};
use rowel_runner::TaskCost;

use crate::ui::{ACCENT, BOLD, DIM, WARNING, apply_style, format, text};

pub const SUCCESS: Style = AnsiColor::Green.on_default();

pub fn get_task_style(status: Status) -> Style {
    match status {
        Status::Testing | Status::Wip => ACCENT,
        Status::Todo => Style::new(),
        Status::Blocked => WARNING,
        Status::Done => SUCCESS,
        Status::Backlog | Status::Cancelled => DIM,
    }
}

pub fn get_feature_style(status: FeatureStatus) -> Style {
    match status {
        FeatureStatus::Active | FeatureStatus::Verifying => ACCENT,
        FeatureStatus::Blocked => WARNING,
        FeatureStatus::Done => SUCCESS,
        _ => DIM,
    }
}

pub fn format_task_cost(task_cost: &TaskCost) -> String {
    let cost = if task_cost.usage.requests > 0 {
        format::format_cost(&task_cost.usage)
    } else {
        "no logged usage".into()
    };
    format!(
        "{cost}, {} in {}",
        format::format_duration(task_cost.duration_ms),
        format::pluralize(task_cost.runs.len(), "run")
    )
}

/// Writes the non-empty `fields`, then the document's `body`.
pub fn write_document(
    out: &mut dyn Write,
    fields: &[(&str, String)],
    body: &str,
) -> io::Result<()> {
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(
            out,
            "{} {}",
            apply_style(DIM, format!("{name:9}")),
            text::sanitize_line(value)
        )?;
    }
    writeln!(
        out,
        "\n{}",
        text::sanitize_text(body.replace("\r\n", "\n").trim())
    )
}

pub fn write_task_summary(out: &mut dyn Write, task: &Task) -> io::Result<()> {
    write_summary(out, task.wbs, &task.name, task.status, &task.path)
}

pub fn write_feature_summary(out: &mut dyn Write, feature: &Feature) -> io::Result<()> {
    write_summary(
        out,
        &feature.id,
        &feature.name,
        feature.status,
        &feature.path,
    )
}

fn write_summary(
    out: &mut dyn Write,
    id: impl Display,
    name: &str,
    status: impl Display,
    path: &Path,
) -> io::Result<()> {
    let path = apply_style(DIM, text::sanitize_line(&path.to_string_lossy()));
    writeln!(
        out,
        "{} {} is {status}  {path}",
        apply_style(BOLD, id),
        text::sanitize_line(name)
    )
}
