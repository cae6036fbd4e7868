use std::io::{self, Write};

use rowel_app::feature_runs::StatusDetail;
use rowel_core::format::join_with_commas;
use rowel_history::format::format_waste;
use rowel_plan::FeatureId;
use rowel_runner::{AttentionItem, AttentionKind, ReviewedTask, TaskOutcome, TaskState};

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::feature_status::get_state_style;
use crate::ui::plan::format_task_cost;
use crate::ui::task_progress::get_first_line;
use crate::ui::{ACCENT, BOLD, DIM, apply_style, format, text};

/// How many lines of a failed check's output are shown.
const OUTPUT_TAIL_LINE_COUNT: usize = 5;

/// Show what `feature run` did: each task's diff, checks, verdict, agents and cost
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1
    id: FeatureId,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let review = take_result(context.app.review_feature(&self.id))?;
        context.print_value(&review, |out, review| {
            let status = context
                .app
                .get_feature_status(&self.id, StatusDetail::WithoutCost);
            let merge_command = take_result(status).ok().and_then(|status| {
                let is_review = |item: &AttentionItem| item.kind == AttentionKind::Review;
                (status.attention.iter().any(is_review)).then(|| status.format_merge_command())
            });
            let merged_count = review
                .tasks
                .iter()
                .filter(|task| task.outcome.state == TaskState::Merged)
                .count();
            let task_count = format::pluralize(review.tasks.len(), "task");
            writeln!(
                out,
                "{}: {merged_count} of {task_count} merged, {}",
                apply_style(BOLD, &review.branch),
                format_task_cost(&review.cost)
            )?;
            review
                .tasks
                .iter()
                .try_for_each(|task| write_task(out, task, context))?;
            writeln!(
                out,
                "\nRead it with {}",
                apply_style(ACCENT, format!("git diff ...{}", review.branch))
            )?;
            merge_command.map_or(Ok(()), |command| {
                let command = text::sanitize_line(&command);
                writeln!(out, "Merge it with {}", apply_style(ACCENT, command))
            })
        })
    }
}

fn write_task(
    out: &mut dyn Write,
    task: &ReviewedTask,
    context: &CommandContext,
) -> io::Result<()> {
    let ReviewedTask {
        outcome,
        cost: task_cost,
        ..
    } = task;
    writeln!(
        out,
        "\n{} {}  {}",
        apply_style(BOLD, outcome.wbs),
        text::sanitize_line(&outcome.name),
        apply_style(get_state_style(outcome.state), outcome.state)
    )?;

    let fields = [
        (
            "Open",
            join_with_commas(outcome.reason.as_deref().map(get_first_line)),
        ),
        (
            "Diff",
            join_with_commas(
                outcome
                    .diff
                    .iter()
                    .map(|diff| format!("{}: git diff {}", diff.summary, diff.range)),
            ),
        ),
        (
            "Steps",
            join_with_commas(outcome.steps.iter().map(|step| {
                format!(
                    "{}{}",
                    step.step,
                    if step.rejection_reason.is_some() {
                        " (failed)"
                    } else {
                        ""
                    }
                )
            })),
        ),
        ("Checks", join_with_commas(&task.checks)),
        ("Verdict", join_with_commas(task.verdict)),
        ("Agents", join_with_commas(&task_cost.executors)),
        ("Models", join_with_commas(&task_cost.models)),
        (
            "Spent",
            if task_cost.runs.is_empty() {
                String::new()
            } else {
                format_task_cost(task_cost)
            },
        ),
        (
            "Waste",
            join_with_commas(task.waste.iter().map(format_waste)),
        ),
        (
            "In",
            join_with_commas(
                outcome
                    .workspace
                    .iter()
                    .filter(|_| outcome.options.is_empty())
                    .map(|path| context.abbreviate_path(path)),
            ),
        ),
    ];
    let mut fields = fields.iter().filter(|(_, value)| !value.is_empty());
    fields.try_for_each(|(name, value)| {
        writeln!(
            out,
            "  {} {}",
            apply_style(DIM, format!("{name:8}")),
            text::sanitize_line(value)
        )
    })?;
    for (label, line) in list_details(task, context) {
        writeln!(
            out,
            "  {} {}",
            apply_style(DIM, format!("{:8}", text::sanitize_line(&label))),
            text::sanitize_line(&line)
        )?;
    }
    write_suggested_commands(out, outcome, context)
}

/// Returns a label and a line for each flag, finding and line of failure output.
fn list_details(task: &ReviewedTask, context: &CommandContext) -> Vec<(String, String)> {
    let outcome = &task.outcome;
    let mut lines: Vec<_> = outcome
        .flags
        .iter()
        .map(|flag| ("Flag".to_owned(), format!("{}: {}", flag.kind, flag.path)))
        .collect();
    if !outcome.uncommitted_paths.is_empty() {
        let location = outcome
            .uncommitted_directory
            .as_ref()
            .map(|path| format!("; see {}", context.abbreviate_path(path)));
        lines.push((
            "Ignored".into(),
            format!(
                "not committed: {}{}",
                join_with_commas(&outcome.uncommitted_paths),
                location.unwrap_or_default()
            ),
        ));
    }
    lines.extend(
        task.findings
            .iter()
            .map(|finding| (finding.finding.priority.clone(), finding.format_line())),
    );
    let mut add_tail = |label: &str, output: &str| {
        lines.extend(
            text::get_last_lines(output, OUTPUT_TAIL_LINE_COUNT)
                .into_iter()
                .map(|line| (label.to_owned(), line.to_string())),
        );
    };
    if let Some(step) = outcome
        .steps
        .last()
        .filter(|_| outcome.state != TaskState::Merged)
    {
        add_tail("Refused", &step.violations.join("\n"));
    }
    if let Some(agent_output) = outcome
        .steps
        .iter()
        .rev()
        .find_map(|step| step.output.as_ref())
    {
        add_tail("Said", agent_output);
    }
    for check in task.checks.iter().filter(|check| !check.passed) {
        add_tail(&check.name, &check.output);
    }
    lines
}

pub fn write_suggested_commands(
    out: &mut dyn Write,
    task: &TaskOutcome,
    context: &CommandContext,
) -> io::Result<()> {
    if let Some(workspace) = task.workspace.as_ref().filter(|_| !task.options.is_empty()) {
        let path = text::sanitize_line(&context.abbreviate_path(workspace));
        writeln!(out, "  Its work is in {path}")?;
    }
    task.options
        .iter()
        .try_for_each(|option| writeln!(out, "    {}", text::sanitize_line(option)))
}
