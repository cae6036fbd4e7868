//! The first page of a review: what needs a person, what is running, and all features.

use maud::{Html, html};
use rowel_app::feature_runs::StatusDetail;
use rowel_app::task_review::RunningAgent;
use rowel_plan::{Backlog, Feature, FeatureId};
use rowel_runner::{FeatureRunStatus, TaskState};

use super::attention::{list_cards, summarize_cards};
use super::live::{render_live_run, render_running_agent};
use super::{
    build_feature_url, count_tasks, format_run_state, format_status_cost, render_feature_link,
};
use crate::charts::render_bar;
use crate::components::{
    render_badge, render_card, render_empty_state, render_table, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;

const CARD_PAGE_SIZE: usize = 20;
const FEATURE_PAGE_SIZE: usize = 15;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let backlog = context.take_result(context.app.load_backlog())?;
    let statuses =
        context.take_result(context.app.list_feature_statuses(StatusDetail::WithCost))?;
    let workflows = context.take_or_warn(context.app.list_workflow_runs());
    let mut agents = context.take_or_warn(context.app.list_running_agents());
    agents.retain(|agent| !is_feature_step(agent, &statuses));
    let cards = list_cards(&statuses, &workflows);
    let pagination = Pagination::new(
        &context.parameters,
        "attention",
        CARD_PAGE_SIZE,
        cards.len(),
    );
    let live_runs: Vec<_> = statuses.iter().filter(|status| status.is_running).collect();
    let features = list_feature_rows(&backlog, &statuses);
    let body = html! {
        @if !cards.is_empty() {
            h2.section { "Needs you" }
            (pagination.render_list(&context.parameters, html! { div.columns.cards { @for card in pagination.get_page_items(&cards) { (card.render(context)) } } }))
        }
        @if !live_runs.is_empty() || !agents.is_empty() { h2.section { "Running" } }
        @for status in live_runs { (render_live_run(context, status, render_feature_link(status))) }
        @if !agents.is_empty() { (render_card("Other agents", html! { @for agent in &agents { (render_running_agent(context, agent)) } })) }
        @if !features.is_empty() { (render_card("Features", render_feature_table(context, &backlog, &features))) }
        @else if cards.is_empty() && agents.is_empty() {
            (render_empty_state("Nothing to review", html! { "Start a feature with " code { "rowel build \"GOAL\"" } ". Its questions, progress and diffs appear here." }))
        }
    };
    Ok(Page {
        section: "review",
        title: "Review".into(),
        subtitle: html! { @if cards.is_empty() { "Nothing needs you" } @else { (summarize_cards(&cards)) } },
        body,
    })
}

fn is_feature_step(agent: &RunningAgent, statuses: &[FeatureRunStatus]) -> bool {
    statuses.iter().any(|status| {
        let mut steps = (status.tasks.iter().map(|task| &task.progress)).chain([&status.progress]);
        steps.any(|step| step.run_id.as_ref() == Some(&agent.run.id))
    })
}

enum FeatureRow<'r> {
    Started(&'r FeatureRunStatus),
    NotStarted(&'r Feature),
}

/// Lists the features that have had a run, and then the others that have an open task.
fn list_feature_rows<'r>(
    backlog: &'r Backlog,
    statuses: &'r [FeatureRunStatus],
) -> Vec<FeatureRow<'r>> {
    let can_start = |id: &FeatureId| {
        statuses.iter().all(|status| status.feature != *id)
            && (backlog.iter_feature_tasks(id)).any(|task| task.status.is_open())
    };
    let unstarted = backlog
        .features()
        .iter()
        .filter(|feature| can_start(&feature.id));
    (statuses.iter().map(FeatureRow::Started))
        .chain(unstarted.map(FeatureRow::NotStarted))
        .collect()
}

fn render_feature_table(
    context: &RequestContext,
    backlog: &Backlog,
    features: &[FeatureRow],
) -> Html {
    let pagination = Pagination::new(
        &context.parameters,
        "features",
        FEATURE_PAGE_SIZE,
        features.len(),
    );
    let render_progress = |(done_count, task_count): (usize, usize)| {
        html! {
            @if task_count > 0 { (done_count) "/" (task_count) (render_bar(done_count as f64 / task_count as f64, "good")) }
        }
    };
    let rows = html! {
        @for row in pagination.get_page_items(features) {
            tr {
                @match row {
                    FeatureRow::Started(status) => {
                        td.wide { (render_feature_link(status)) }
                        td { (render_badge(format_run_state(status))) }
                        td.dim { (status.started.map(|time| context.format_date_time(time)).unwrap_or_default()) }
                        td.number { (render_progress((count_tasks(status, TaskState::Merged), status.tasks.len()))) }
                        td.number { (format_status_cost(status.cost)) }
                    },
                    FeatureRow::NotStarted(feature) => {
                        td.wide { a href=(build_feature_url(&feature.id)) { span.dim { (feature.id) } " " (truncate_text(&feature.name, 120)) } }
                        td { (render_badge("not started")) }
                        td {}
                        td.number { (render_progress(backlog.count_progress(&feature.id))) }
                        td {}
                    },
                }
            }
        }
    };
    let table = render_table(
        &["Feature", "Latest run", "Started", "#Merged", "#Cost"],
        rows,
    );
    pagination.render_list(&context.parameters, table)
}
