//! Pending questions, workflow and feature runs, agent pools and agent runs.

use std::cmp::Reverse;

use maud::{Html, html};
use rowel_app::feature_runs::StatusDetail;
use rowel_app::messages::PoolOverview;
use rowel_runner::FeatureRunStatus;
use rowel_store::state::JournalStatus;
use rowel_workflow::WorkflowRun;

use super::agent_runs;
use super::review::{build_feature_url, format_run_state, summarize_tasks};
use super::workflow::{format_status, render_question_form};
use crate::components::{
    render_badge, render_card, render_empty_state, render_role_badge, render_table, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;
use crate::parameters::build_url;

const QUESTION_PAGE_SIZE: usize = 4;
const FLOW_PAGE_SIZE: usize = 8;
const MAX_MESSAGE_COUNT: u32 = 4;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let workflows = context.app.list_workflow_runs()?;
    let paused: Vec<_> = workflows
        .iter()
        // Oldest first, so that a new question moves no other.
        .rev()
        .filter(|run| run.status == JournalStatus::Paused)
        .collect();
    let questions = Pagination::new(
        &context.parameters,
        "questions",
        QUESTION_PAGE_SIZE,
        paused.len(),
    );
    let select_page = |total_count| agent_runs::select_page(context, total_count);
    let runs = context.take_result(context.app.list_agent_runs(select_page))?;
    let body = html! {
        (questions.render_list(&context.parameters, html! { div.columns { @for run in questions.get_page_items(&paused) { (render_question_form(context, run)) } } }))
        div.columns { (render_card("Workflows and features", render_feature_and_workflow_runs(context, &workflows)?)) (render_card("Teams", render_agent_pools(context)?)) }
        (render_card("Agent runs", html! {
            @if runs.total_count == 0 {
                (render_empty_state("No run yet", html! { "Start one with " code { "rowel agent run \"…\"" } " or " code { "rowel next ID" } "." }))
            } @else { (agent_runs::render_run_table(context, &runs)) }
        }))
    };
    Ok(Page {
        section: "runs",
        title: "Runs".into(),
        subtitle: html! { "What rowel has sent to agents, and what waits for you" },
        body,
    })
}

enum JournaledRunRow<'r> {
    Workflow(&'r WorkflowRun),
    Feature(&'r FeatureRunStatus),
}

fn render_feature_and_workflow_runs(
    context: &RequestContext,
    workflows: &[WorkflowRun],
) -> Result<Html> {
    let response = context.app.list_feature_statuses(StatusDetail::WithoutCost);
    let features = context.take_or_warn(response.into_result(drop));
    let features = features.iter().filter_map(|status| {
        let has_ended = !status.is_running && status.attention.is_empty();
        Some((has_ended, status.started?, JournaledRunRow::Feature(status)))
    });
    let mut all: Vec<_> = (workflows.iter())
        .map(|run| {
            (
                run.status.is_final(),
                run.started_at,
                JournaledRunRow::Workflow(run),
            )
        })
        .chain(features)
        .collect();
    if all.is_empty() {
        let advice = html! { "Try " code { "rowel feature run ID" } " or " code { "rowel workflow run FILE" } "." };
        return Ok(render_empty_state("None in this project", advice));
    }
    all.sort_by_key(|&(has_ended, started, _)| (has_ended, Reverse(started)));
    let pagination = Pagination::new(&context.parameters, "flows", FLOW_PAGE_SIZE, all.len());
    let rows = html! {
        @for (_, started, flow) in pagination.get_page_items(&all) {
            tr {
                @match flow {
                    JournaledRunRow::Workflow(run) => {
                        td.wide { a href=(build_url("workflow", &[("id", &run.run_id)])) { (run.workflow) span.dim { " · " (run.progress.final_state) } } }
                        td { (render_badge(format_status(run.status, run.interrupted))) }
                    },
                    JournaledRunRow::Feature(status) => {
                        td.wide { a href=(build_feature_url(&status.feature)) { "feature run " (status.feature) span.dim { " · " (summarize_tasks(status)) } } }
                        td { (render_badge(format_run_state(status))) }
                    },
                }
                td.dim { (context.format_date_time(*started)) }
            }
        }
    };
    Ok(pagination.render_list(
        &context.parameters,
        render_table(&["Run", "Status", "Started"], rows),
    ))
}

fn render_agent_pools(context: &RequestContext) -> Result<Html> {
    let Some(PoolOverview { pools, messages }) =
        context.app.load_pool_overview(MAX_MESSAGE_COUNT)?
    else {
        let advice = html! { "List members under " code { "[teams]" } ", then run " code { "rowel team up" } "." };
        return Ok(render_empty_state("No team is set", advice));
    };
    let rows = html! {
        @for pool in &pools {
            @for member in &pool.members {
                tr {
                    td.wide { span.dim { (pool.team) " · " } (member.name) @if let Some(name) = &member.role { " " (render_role_badge(name)) } }
                    td { (render_badge(member.state)) }
                    td.number.dim { (member.queued) " queued" }
                }
            }
        }
    };
    Ok(html! {
        (render_table(&["Member", "State", "#Inbox"], rows))
        @if !messages.is_empty() { h3 { "Latest messages" } }
        @for message in &messages {
            div.entry.message { span { span.dim { (message.from) " → " (message.to) ": " } (truncate_text(&message.body, 120)) } (render_badge(message.status)) }
        }
    })
}
