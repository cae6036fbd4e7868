//! One task of a feature run: its state, evidence and diff, and the forms that decide on it.

use maud::{Html, html};
use rowel_app::feature_runs::StatusDetail;
use rowel_history::format::pluralize;
use rowel_plan::TaskId;
use rowel_runner::{
    DecisionError, DiffSource, FeatureRunStatus, ReviewedTask, TaskDiff, TaskRunStatus, TaskState,
};

use super::attention::{list_cards, render_start_card};
use super::live::render_step;
use super::question::render_reason;
use super::results::{
    find_task_result, render_checks, render_decisions, render_findings, render_steps,
};
use super::{build_task_url, format_status_cost, render_feature_link, render_task_state};
use crate::components::{build_plan_file_url, render_badge, render_card, render_metric};
use crate::context::{RequestContext, block_on};
use crate::diff::{DiffView, render_line_counts};
use crate::error::{HttpError, Result};
use crate::forms::Form;
use crate::layout::Page;

/// The number of a task's latest agent runs that its steps are linked to.
const MAX_RUN_COUNT: usize = 200;

/// The change of a task, or why there is none to show.
enum DiffState {
    Loaded(TaskDiff),
    NotStarted,
    Unavailable(HttpError),
}

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let id: TaskId = context.parameters.parse_id()?;
    let not_found = || HttpError::not_found(format!("no feature run includes task {id}"));
    let response = (context.app).find_task_feature_status(id, StatusDetail::WithCost);
    let status = context.take_result(response)?.ok_or_else(not_found)?;
    let index = (status.tasks.iter().position(|task| task.wbs == id)).ok_or_else(not_found)?;
    let task = &status.tasks[index];
    let review = context.take_result(context.app.load_task_results(&status.feature))?;
    let result = find_task_result(review.as_ref(), id);
    let select_runs = |total_count: usize| 0..total_count.min(MAX_RUN_COUNT);
    let runs = context.take_result(context.app.list_task_runs(&[id], select_runs))?;
    let decisions = context.take_or_warn(context.app.list_task_decisions(id));
    let diff_state = load_diff(context, id);
    let diff = match &diff_state {
        DiffState::Loaded(diff) => Some(diff),
        _ => None,
    };
    let steps = result.map_or(&[][..], |result| &result.outcome.steps);
    let body = html! {
        @if !matches!(diff_state, DiffState::NotStarted) { (render_metrics(task, result, diff, runs.total_count)) }
        (render_state_cards(context, &status, task))
        @if let Some(result) = result.filter(|result| !result.outcome.steps.is_empty()) {
            div.columns { (render_card("Flags and findings", render_findings(result))) (render_card("Checks", render_checks(&result.checks))) }
        }
        @if !steps.is_empty() || !runs.runs.is_empty() { (render_card("Steps", render_steps(context, steps, &runs.runs))) }
        @if !decisions.is_empty() { (render_card("Your decisions", render_decisions(context, &decisions))) }
        @match &diff_state {
            DiffState::Loaded(diff) => (render_diff(context, &status, diff, result)?),
            DiffState::NotStarted => p.dim { "No run has started this task, so it has no diff." },
            DiffState::Unavailable(error) => p.notice { "The diff cannot be shown: " (error.message) },
        }
        @if !matches!(diff_state, DiffState::NotStarted) { (render_decision_card(context, task, diff)) }
        (render_neighbor_links(&status.tasks, index))
    };
    let subtitle = html! {
        (render_task_state(task)) " in " (render_feature_link(&status))
        @if task.is_in_checkout { " · " a href=(build_plan_file_url(id)) { "Requirements" } }
    };
    Ok(Page {
        section: "review",
        title: format!("{id} {}", task.name),
        subtitle,
        body,
    })
}

fn load_diff(context: &RequestContext, id: TaskId) -> DiffState {
    match block_on(context.app.get_task_diff(id)) {
        Ok(diff) => DiffState::Loaded(diff),
        Err(error) => match error.get_decision_error() {
            Some(DecisionError::NotStarted { .. }) => DiffState::NotStarted,
            _ => DiffState::Unavailable(error.into()),
        },
    }
}

fn render_metrics(
    task: &TaskRunStatus,
    result: Option<&ReviewedTask>,
    diff: Option<&TaskDiff>,
    run_count: usize,
) -> Html {
    let checks = result.map_or(&[][..], |result| &result.checks);
    let passed_count = checks.iter().filter(|check| check.passed).count();
    let findings = result.iter().flat_map(|result| &result.findings);
    let finding_count = findings.filter(|finding| finding.is_latest).count();
    let files = diff.map_or(&[][..], |diff| &diff.files);
    html! {
        div.figures {
            @match result.and_then(|result| result.verdict) {
                Some(verdict) => (render_metric("Verdict", html! { span.verdict data-word=(verdict) { (verdict) } }, pluralize(finding_count, "finding"))),
                None => (render_metric("Verdict", "–", "not reviewed")),
            }
            @if checks.is_empty() { (render_metric("Checks", "–", "none has run")) }
            @else { (render_metric("Checks", format!("{passed_count} of {}", checks.len()), "passed")) }
            (render_metric("Change", if diff.is_some() { pluralize(files.len(), "file") } else { "–".into() }, render_line_counts(files)))
            (render_metric("Cost", format_status_cost(task.cost), pluralize(run_count, "agent run")))
        }
    }
}

/// Renders what `task` is doing, or what it waits for.
fn render_state_cards(
    context: &RequestContext,
    status: &FeatureRunStatus,
    task: &TaskRunStatus,
) -> Html {
    let mut cards = list_cards(std::slice::from_ref(status), &[]);
    cards.retain(|card| card.get_task().is_some_and(|other| other.wbs == task.wbs));
    let is_idle = matches!(task.state, TaskState::Stopped | TaskState::Waiting);
    let needs_run =
        !status.is_running && (task.state == TaskState::Stopped || !task.pending.is_empty());
    html! {
        @for card in cards { (card.render(context)) }
        @if task.state == TaskState::Running {
            section.card #step { div.agent { (render_step(context, &task.progress, &task.wbs.to_string(), html! { b { "Running" } })) } }
        }
        @if let Some(reason) = task.reason.as_ref().filter(|&reason| is_idle && Some(reason) != status.halted.as_ref()) {
            div.notice { (render_reason(reason)) }
        }
        @if needs_run { (render_start_card(context, status, render_feature_link(status))) }
    }
}

fn render_diff(
    context: &RequestContext,
    status: &FeatureRunStatus,
    diff: &TaskDiff,
    result: Option<&ReviewedTask>,
) -> Result<Html> {
    let view = DiffView {
        parameters: &context.parameters,
        files: &diff.files,
        flags: result.map_or(&[], |result| &result.outcome.flags),
    };
    Ok(html! {
        section #diff {
            header {
                h2.section { "Diff" }
                span.dim {
                    @match diff.source {
                        DiffSource::Merged => { "As merged on " code { (status.branch) } "." },
                        DiffSource::Unmerged => "Not merged yet.",
                        DiffSource::Reverted => { (render_badge("reverted")) " No longer on " code { (status.branch) } "." },
                    }
                    @if !diff.files.is_empty() { span.scripted { " Select a line's number to comment on it." } }
                }
            }
            @if diff.files.is_empty() { p.dim { "The task has changed no file outside the plan." } } @else { (view.render()?) }
        }
    })
}

fn render_decision_card(
    context: &RequestContext,
    task: &TaskRunStatus,
    diff: Option<&TaskDiff>,
) -> Html {
    let id = task.wbs.to_string();
    let revision = diff.map_or("", |diff| &diff.revision);
    let [reject_form, revert_form] = ["reject-task", "revert-task"]
        .map(|kind| Form::new(context, kind, &[("task", &id)]).with_version(revision));
    let reject_fields = html! {
        (reject_form.render_text_area("text", &format!("Comment on {id}"), "What should change? The coder gets this with your line comments."))
        div.actions { button.primary { "Reject " (id) } span.dim data-comment-count {} }
    };
    let revert_fields = html! {
        p { "A new commit removes this task's change from the feature's branch, after the checks have run without it. The task becomes " (render_badge("blocked")) " until you reject it with a comment." }
        label.check {
            input type="checkbox" name="allow-failing-checks" checked[revert_form.is_checked("allow-failing-checks", false)];
            "Even if a check then fails"
        }
        button.danger { "Yes, revert " (id) }
    };
    let comment_key = format!("{}:{id}", context.app.environment().get_project_key());
    html! {
        section.card #decision {
            header { h2 { "Send back to the coder" } }
            div #line-comments data-key=(comment_key) data-revision=(revision) {}
            (reject_form.render("rejection stacked", reject_fields))
            @if diff.is_some_and(|diff| diff.source == DiffSource::Merged) {
                details #revert open[revert_form.is_refused()] { summary { "Revert this task…" } (revert_form.render("stacked", revert_fields)) }
            }
        }
        a.pending-comments href="#decision" { "Send " span data-comment-count {} }
    }
}

fn render_neighbor_links(tasks: &[TaskRunStatus], index: usize) -> Html {
    let previous = index.checked_sub(1).map(|index| &tasks[index]);
    html! {
        @if tasks.len() > 1 {
            nav.pager aria-label="Tasks of the feature" {
                span { "Task " (index + 1) " of " (tasks.len()) }
                @if let Some(task) = previous { a href=(build_task_url(task.wbs)) { "Previous task" } }
                @if let Some(task) = tasks.get(index + 1) { a href=(build_task_url(task.wbs)) { "Next task" } }
            }
        }
    }
}
