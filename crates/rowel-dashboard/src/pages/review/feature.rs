//! One feature: its run with its controls, and the results by task.

use maud::{Html, html};
use rowel_app::feature_runs::StatusDetail;
use rowel_history::format;
use rowel_plan::FeatureId;
use rowel_runner::{FeatureReview, FeatureRunStatus, ReviewedTask, TaskRunStatus, TaskState};

use super::attention::{list_cards, render_start_card};
use super::live::render_live_run;
use super::results::{find_task_result, render_check_icon};
use super::{
    count_tasks, format_run_state, format_status_cost, render_task_link, render_task_state,
};
use crate::components::{
    build_plan_file_url, render_badge, render_card, render_inline_code, render_metric,
    render_table, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;

const PAGE_SIZE: usize = 50;
const MAX_NOTE_CHAR_COUNT: usize = 300;
/// The task's own page lists all flags and findings.
const MAX_NOTE_COUNT: usize = 3;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let id: FeatureId = context.parameters.parse_id()?;
    let status =
        context.take_result(context.app.get_feature_status(&id, StatusDetail::WithCost))?;
    let review = context.take_result(context.app.load_task_results(&id))?;
    let mut cards = list_cards(std::slice::from_ref(&status), &[]);
    cards.retain(|card| card.get_task().is_some());
    let has_work_left = status.tasks.is_empty()
        || status.halted.is_some()
        || (status.tasks.iter())
            .any(|task| task.state != TaskState::Merged || !task.pending.is_empty());
    let pagination = Pagination::new(&context.parameters, "tasks", PAGE_SIZE, status.tasks.len());
    let rows = html! { @for task in pagination.get_page_items(&status.tasks) { (render_task_row(task, find_task_result(review.as_ref(), task.wbs))) } };
    let table = render_table(&["Task", "State", "Checks", "Verdict", "#Cost"], rows);
    let body = html! {
        @if status.started.is_some() { (render_metrics(&status, review.as_ref())) }
        @if !cards.is_empty() { div.columns.cards { @for card in &cards { (card.render(context)) } } }
        @if status.is_running { (render_live_run(context, &status, html! { "Run" })) }
        @else if has_work_left { (render_start_card(context, &status, html! { "Run" })) }
        @if !status.tasks.is_empty() { (render_card("Tasks", pagination.render_list(&context.parameters, table))) }
        @if let Some(path) = &status.log_path { p.note { "The log of the latest run is in " code { (path.display()) } } }
    };
    let subtitle = html! {
        (render_badge(format_run_state(&status)))
        @if status.started.is_some() { " on " code { (status.branch) } }
        @if let Some(ended) = status.ended { " · " (context.format_date_time(ended)) }
        @if !status.name.is_empty() { " · " a href=(build_plan_file_url(&id)) { "Goal and criteria" } }
    };
    Ok(Page {
        section: "review",
        title: format!("{id} {}", status.name),
        subtitle,
        body,
    })
}

fn render_metrics(status: &FeatureRunStatus, review: Option<&FeatureReview>) -> Html {
    let agent_time = review.map_or("–".into(), |review| {
        format::format_duration(review.cost.duration_ms)
    });
    let run_count = review.map_or(0, |review| review.cost.runs.len());
    html! {
        div.figures {
            (render_metric("Merged", count_tasks(status, TaskState::Merged), format!("of {}", format::pluralize(status.tasks.len(), "task"))))
            (render_metric("Parked", count_tasks(status, TaskState::Parked), "for you to decide"))
            (render_metric("Cost", format_status_cost(status.cost), "of all runs"))
            (render_metric("Agent time", agent_time, format::pluralize(run_count, "agent run")))
        }
    }
}

fn render_task_row(task: &TaskRunStatus, result: Option<&ReviewedTask>) -> Html {
    let reason = task
        .reason
        .as_deref()
        .and_then(|reason| reason.lines().next());
    let findings = result
        .iter()
        .flat_map(|result| &result.findings)
        .filter(|finding| finding.is_latest);
    html! {
        tr {
            td.wide {
                (render_task_link(task))
                @if let Some(reason) = reason { br; small { (render_inline_code(&truncate_text(reason, MAX_NOTE_CHAR_COUNT))) } }
                @if let Some(ReviewedTask { outcome, .. }) = result {
                    @if let Some(diff) = &outcome.diff { br; small { (diff.summary) } }
                    @for flag in outcome.flags.iter().take(MAX_NOTE_COUNT) { br; small.flag { (flag.kind) ": " (flag.path) } }
                }
                @for finding in findings.take(MAX_NOTE_COUNT) { br; small { (finding.finding.priority) ": " (render_inline_code(&truncate_text(&finding.format_line(), MAX_NOTE_CHAR_COUNT))) } }
            }
            td { (render_task_state(task)) }
            td.steps { @for check in result.iter().flat_map(|result| &result.checks) { span.whole { (render_check_icon(check)) (check.name) } " " } }
            td { @if let Some(verdict) = result.and_then(|result| result.verdict) { (render_badge(verdict)) } }
            td.number { (format_status_cost(task.cost)) }
        }
    }
}
