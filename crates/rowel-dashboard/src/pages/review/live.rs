//! What a live run is doing: its phase, its spend, and the step of each agent.

use maud::{Html, html};
use rowel_app::task_review::RunningAgent;
use rowel_core::format::format_dollars;
use rowel_runner::{FeatureRunStatus, RunPhase, StatusCost, StepStatus, TaskState};
use rowel_store::state::RunActivity;

use super::run_forms::{render_agent_controls, render_stop_form};
use super::{count_tasks, format_status_cost, render_task_link};
use crate::charts::{get_usage_class, render_bar};
use crate::components::{render_badge, render_inline_code, truncate_text};
use crate::context::RequestContext;
use crate::parameters::build_url;

const MAX_ACTIVITY_CHAR_COUNT: usize = 200;

/// Renders the card of a live run under `heading`.
pub fn render_live_run(context: &RequestContext, status: &FeatureRunStatus, heading: Html) -> Html {
    let running_tasks = (status.tasks.iter()).filter(|task| task.state == TaskState::Running);
    html! {
        section.card.live-run id={ "run-" (status.feature) } {
            header { h2 { (heading) " " (render_badge("running")) } (render_stop_form(context, status)) }
            p.dim {
                (describe_phase(status.phase.unwrap_or_default()))
                @if let Some(started) = status.started { " · since " (context.format_date_time(started)) }
                @if let Some(deadline) = status.options.deadline { " · until " (context.format_date_time(deadline)) }
            }
            div.meters { (render_progress(status)) (render_spend(status)) }
            @if status.progress.step.is_some() {
                div.agent { (render_step(context, &status.progress, status.feature.as_str(), html! { b { "The whole feature" } })) }
            }
            @for task in running_tasks {
                div.agent id={ "step-" (task.wbs) } { (render_step(context, &task.progress, &task.wbs.to_string(), render_task_link(task))) }
            }
        }
    }
}

fn describe_phase(phase: RunPhase) -> &'static str {
    match phase {
        RunPhase::Preflight => "Running setup and the checks",
        RunPhase::Planning => "Planning",
        RunPhase::Building => "Building",
        RunPhase::WaitingForAnswers => "Waiting for your answers",
        RunPhase::WaitingForCooldown => "Waiting for a cooldown to end",
        RunPhase::Finishing => "Finishing",
    }
}

fn render_progress(status: &FeatureRunStatus) -> Html {
    let (merged_count, task_count) = (count_tasks(status, TaskState::Merged), status.tasks.len());
    html! { div.entry { span { "Merged" } b { (merged_count) " of " (task_count) } (render_bar(merged_count as f64 / task_count as f64, "good")) } }
}

/// Renders what the latest run has spent, against its budget.
pub fn render_spend(status: &FeatureRunStatus) -> Html {
    let spend = format_status_cost(StatusCost {
        cost_usd: status.run_cost_usd,
        ..status.cost
    });
    html! {
        div.entry {
            span { "Spent in this run" }
            @if let Some(budget) = status.options.budget_usd {
                @let share = status.run_cost_usd.unwrap_or_default() / budget;
                b { (spend) " of " (format_dollars(budget)) } (render_bar(share, get_usage_class(share)))
            } @else { b { (spend) span.dim { ", no budget" } } (render_bar(0.0, "")) }
        }
    }
}

/// Renders a step in progress after `name`, with the controls of its agent.
pub fn render_step(context: &RequestContext, step: &StepStatus, subject: &str, name: Html) -> Html {
    html! {
        div.line {
            (name)
            span.badge.model { @if let Some(step) = step.step { (step) } @else { "starting" } }
            @if let Some(run_id) = &step.run_id { a.more href=(build_url("sessions", &[("run", run_id)])) { "Sessions" } }
        }
        @if let Some(end) = step.cooldown_until {
            p.activity { "Every executor is in cooldown until " (context.format_date_time(end)) }
        } @else if let Some(activity) = &step.activity { (render_activity(context, activity)) }
        @if let Some(run_id) = &step.run_id { (render_agent_controls(context, run_id, subject)) }
    }
}

/// Renders an agent run that no feature run has started.
pub fn render_running_agent(
    context: &RequestContext,
    RunningAgent { run, activity }: &RunningAgent,
) -> Html {
    html! {
        div.agent id={ "step-" (run.id) } {
            div.line {
                a href=(build_url("sessions", &[("run", &run.id)])) { (truncate_text(&run.title, 140)) }
                @if let Some(attempt) = run.attempts.last() { span.badge.model { (attempt.executor) } }
            }
            (render_activity(context, activity))
            (render_agent_controls(context, &run.id, &run.id))
        }
    }
}

/// The time is absolute, since a page is not updated while nothing happens.
fn render_activity(context: &RequestContext, activity: &RunActivity) -> Html {
    html! {
        p.activity {
            "Last activity " time datetime=(activity.updated) { (context.format_time(activity.updated, "%H:%M:%S")) }
            @if let Some(tool_call) = &activity.tool_call { " " code { (truncate_text(tool_call, MAX_ACTIVITY_CHAR_COUNT)) } }
        }
        @if let Some(notice) = &activity.notice { p.advice { (render_inline_code(&truncate_text(notice, MAX_ACTIVITY_CHAR_COUNT))) } }
    }
}
