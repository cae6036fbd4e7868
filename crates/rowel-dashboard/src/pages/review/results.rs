//! The evidence on one task: its checks, findings and steps, and the user's decisions.

use maud::{Html, html};
use rowel_app::runs::RunWithUsage;
use rowel_core::redact_secrets;
use rowel_history::format;
use rowel_plan::TaskId;
use rowel_runner::{CheckResult, FeatureReview, ReviewedTask, StepRecord};
use rowel_store::state::{Control, ControlAction, ControlResult};

use crate::components::{
    format_logged_cost, render_badge, render_inline_code, render_status_icon, render_table,
    truncate_text,
};
use crate::context::RequestContext;
use crate::pages::agent_runs::{build_sessions_url, render_executors};

const MAX_TEXT_CHAR_COUNT: usize = 2000;

pub fn find_task_result(review: Option<&FeatureReview>, task_id: TaskId) -> Option<&ReviewedTask> {
    review?
        .tasks
        .iter()
        .find(|task| task.outcome.wbs == task_id)
}

pub fn render_check_icon(check: &CheckResult) -> Html {
    match check.passed {
        true => render_status_icon("good", "passes"),
        false => render_status_icon("bad", "fails"),
    }
}

pub fn render_checks(checks: &[CheckResult]) -> Html {
    html! {
        @for check in checks {
            div.result {
                (render_check_icon(check)) b { (check.name) } " " code { (truncate_text(&check.command, 240)) }
                @if !check.output.trim().is_empty() { pre.error.scrolling tabindex="0" { (check.output.trim_matches('\n')) } }
            }
        }
        @if checks.is_empty() { p.dim { "No check has run." } }
    }
}

/// Renders the flags of the diff, and the findings with those of the latest review first.
pub fn render_findings(task: &ReviewedTask) -> Html {
    let outcome = &task.outcome;
    let (latest, earlier): (Vec<_>, Vec<_>) =
        task.findings.iter().partition(|finding| finding.is_latest);
    html! {
        @for flag in &outcome.flags { div.result { (render_badge(flag.kind)) " " code { (flag.path) } } }
        @if !outcome.uncommitted_paths.is_empty() {
            div.result {
                (render_badge("not committed")) " Ignored by git: " (truncate_text(&outcome.uncommitted_paths.join(", "), MAX_TEXT_CHAR_COUNT))
                @if let Some(directory) = &outcome.uncommitted_directory { ". Kept in " code { (directory.display()) } }
            }
        }
        @for finding in latest.iter().chain(&earlier) {
            div.result.dim[!finding.is_latest] { (render_badge(&finding.finding.priority)) " " (render_inline_code(&truncate_text(&finding.format_line(), MAX_TEXT_CHAR_COUNT))) }
        }
        @if task.findings.is_empty() { p.dim { @if task.verdict.is_some() { "The reviewer has no findings." } @else { "No review has finished." } } }
    }
}

/// Renders the recorded `steps` and the other `runs` of the task, such as one in progress.
///
/// `steps` are oldest first, and `runs` newest first.
pub fn render_steps(context: &RequestContext, steps: &[StepRecord], runs: &[RunWithUsage]) -> Html {
    let is_run_of =
        |step: &StepRecord, run: &RunWithUsage| step.run_id.as_ref() == Some(&run.run.id);
    let mut rows: Vec<_> = (steps.iter())
        .map(|step| (Some(step), runs.iter().find(|run| is_run_of(step, run))))
        .collect();
    for run in runs
        .iter()
        .rev()
        .filter(|run| !steps.iter().any(|step| is_run_of(step, run)))
    {
        let is_later = |other: Option<&RunWithUsage>| {
            other.is_some_and(|other| other.run.started > run.run.started)
        };
        let index = rows.iter().position(|&(_, other)| is_later(other));
        rows.insert(index.unwrap_or(rows.len()), (None, Some(run)));
    }
    let rows = html! { @for (step, run) in rows { (render_step_row(context, step, run)) } };
    render_table(
        &["Step", "Executors", "Result", "Started", "#Time", "#Cost"],
        rows,
    )
}

fn render_step_row(
    context: &RequestContext,
    step: Option<&StepRecord>,
    entry: Option<&RunWithUsage>,
) -> Html {
    let run = entry.map(|entry| &entry.run);
    let usage = entry.and_then(|entry| entry.usage.as_ref());
    let elapsed_ms = run.and_then(|run| run.get_elapsed_ms(context.app.now().timestamp()));
    html! {
        tr {
            td.wide {
                // Without usage, no log of the run has been imported.
                a.step-name href=[run.filter(|_| usage.is_some()).map(build_sessions_url)] {
                    @if let Some(step) = step { (step.step) } @else if let Some(run) = run { (truncate_text(&run.title, 140)) }
                }
                @if let Some(step) = step { (render_step_details(step)) }
            }
            td.steps { @if let Some(run) = run { (render_executors(run)) } }
            td {
                @match (step, run) {
                    (Some(StepRecord { verdict: Some(verdict), .. }), _) => (render_badge(verdict)),
                    (Some(StepRecord { rejection_reason: Some(_), .. }), _) => (render_badge("not accepted")),
                    (_, Some(run)) => (render_badge(run.format_status())),
                    _ => (render_badge("ok")),
                }
            }
            td.dim { @if let Some(run) = run { (context.format_date_time(run.started)) } }
            td.number.dim { (elapsed_ms.map(format::format_duration).unwrap_or_default()) }
            td.number { (format_logged_cost(usage)) }
        }
    }
}

fn render_step_details(step: &StepRecord) -> Html {
    let reason = step.rejection_reason.as_deref().unwrap_or_default();
    let (first_line, other_lines) = reason.split_once('\n').unwrap_or((reason, ""));
    let violations = step
        .violations
        .iter()
        .filter(|violation| !reason.contains(*violation));
    let outputs: Vec<_> = [other_lines]
        .into_iter()
        .chain(violations.map(String::as_str))
        .chain(step.output.as_deref())
        .filter(|output| !output.trim().is_empty())
        .collect();
    html! {
        @if !first_line.is_empty() { br; small { (render_inline_code(&truncate_text(first_line, MAX_TEXT_CHAR_COUNT))) } }
        @if !outputs.is_empty() {
            details.step-output { summary { "Output" } pre.output.scrolling tabindex="0" { (outputs.join("\n").trim_matches('\n')) } }
        }
    }
}

/// Renders the answers, rejections and reverts of a task, newest first.
pub fn render_decisions(context: &RequestContext, decisions: &[Control]) -> Html {
    html! {
        @for decision in decisions.iter().rev() {
            div.result {
                b {
                    @match decision.action {
                        ControlAction::AnswerTask => "Answer",
                        ControlAction::RevertTask => "Revert",
                        _ => "Rejection",
                    }
                } " "
                @match &decision.result {
                    None => (render_badge("pending")),
                    Some(ControlResult::Applied) => (render_badge("applied")),
                    Some(ControlResult::Refused(reason)) => { (render_badge("refused")) " " (render_inline_code(&truncate_text(reason, MAX_TEXT_CHAR_COUNT))) },
                }
                " " time datetime=(decision.created) { (context.format_date_time(decision.created)) }
                // The text of a pending decision is stored unmasked.
                @if decision.action != ControlAction::RevertTask { pre.output.scrolling tabindex="0" { (&*redact_secrets(&decision.text)) } }
            }
        }
    }
}
