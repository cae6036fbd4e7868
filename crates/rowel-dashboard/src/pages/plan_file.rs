//! One task or feature: its next step, its text, and the runs that worked on it.

use maud::{Html, html};
use rowel_app::plan::{StepScope, find_next_step};
use rowel_plan::router::NextStep;
use rowel_plan::{PlanItem, Task, TaskRunState};

use super::plan::render_feature_status;
use super::review::{build_feature_url, build_task_url};
use super::{agent_runs, board};
use crate::components::{
    build_plan_file_url, format_logged_cost, render_badge, render_card, render_card_with_aside,
    render_role_badge, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::markdown::render_markdown;

const MAX_TEXT_CHAR_COUNT: usize = 100_000;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let backlog = context.take_result(context.app.load_backlog())?;
    let requested_id = context.parameters.get("id");
    let target = backlog.resolve_target(requested_id)?;
    let next = find_next_step(&backlog, requested_id, StepScope::default())?;
    let (id, name, status, parent, path) = match target {
        PlanItem::Task(task) => (
            task.wbs.to_string(),
            &task.name,
            render_task_status(task),
            &task.feature,
            &task.path,
        ),
        PlanItem::Feature(feature) => (
            feature.id.to_string(),
            &feature.name,
            render_feature_status(feature),
            &feature.parent,
            &feature.path,
        ),
    };
    let (content, tasks) = match target {
        PlanItem::Task(task) => (
            backlog.read_document(task)?.get_body().to_owned(),
            vec![task.wbs],
        ),
        PlanItem::Feature(feature) => {
            let tasks = backlog.iter_feature_tasks(&feature.id).map(|task| task.wbs);
            (feature.document.get_body().to_owned(), tasks.collect())
        }
    };
    let select_page = |total_count| agent_runs::select_page(context, total_count);
    let runs = context.take_result(context.app.list_task_runs(&tasks, select_page))?;
    let cost = context.take_result(context.app.load_task_cost(&tasks))?;
    let total_cost = html! { span.dim { "Cost with nested runs: " b { (format_logged_cost(cost.as_ref().map(|cost| &cost.usage))) } } };
    let review_link = match target {
        PlanItem::Task(task) => html! {
            @if task.run.as_ref().is_some_and(|run| run.state != TaskRunState::Queued) { a.more href=(build_task_url(task.wbs)) { "Review its work" } }
        },
        PlanItem::Feature(feature) => html! {
            a.more href=(build_feature_url(&feature.id)) { @if feature.run.is_some() { "Review its run" } @else { "Run it unattended" } }
        },
    };
    let subtitle = html! {
        (status)
        @if let Some(parent) = parent.as_ref().and_then(|id| backlog.get_feature(id).ok()) { " in " a href=(build_plan_file_url(&parent.id)) { (parent.id) " " (parent.name) } }
        " · " code { (path.display()) }
    };
    let body = html! {
        (render_card_with_aside("Next", review_link, render_next_step(&id, &next)))
        @if let (PlanItem::Feature(feature), [_, ..]) = (target, &tasks[..]) { (board::render_board(&backlog, Some(&feature.id))?) }
        @if runs.total_count > 0 { (render_card_with_aside("Agent runs", total_cost, agent_runs::render_run_table(context, &runs))) }
        (render_card("Text", render_markdown(&truncate_text(&content, MAX_TEXT_CHAR_COUNT))))
    };
    Ok(Page {
        section: "plan",
        title: format!("{id} {name}"),
        subtitle,
        body,
    })
}

fn render_task_status(task: &Task) -> Html {
    html! {
        @if let Some(run) = &task.run { (render_badge(run.state)) " on " code { (run.branch) } }
        @else { (render_badge(task.status)) }
    }
}

fn render_next_step(id: &str, next: &NextStep) -> Html {
    match next {
        NextStep::Run(step) => html! {
            p { b { (step.phase) " " (step.format_subject()) } " as " (render_role_badge(step.phase.get_role())) ", since " (step.reason) }
            p.advice { "Run " code { "rowel next " (id) } }
        },
        NextStep::Stop(stop) => html! {
            p.prose { (stop.reason) }
            @for option in &stop.condition.options { p.advice { (option) } }
        },
    }
}
