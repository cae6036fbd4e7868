//! What needs a person, across the features and workflows of a project.

use maud::{Html, html};
use rowel_app::feature_runs::StatusDetail;
use rowel_history::format::pluralize;
use rowel_plan::TaskRunState;
use rowel_runner::{AttentionKind, FeatureRunStatus, TaskRunStatus, TaskState};
use rowel_store::state::JournalStatus;
use rowel_workflow::WorkflowRun;

use super::live::render_spend;
use super::question::{render_guidance, render_question, render_reason};
use super::run_forms::render_start_form;
use super::{
    build_feature_url, build_task_url, format_run_state, render_feature_link, render_task_link,
};
use crate::components::{render_badge, render_inline_code};
use crate::context::RequestContext;
use crate::pages::workflow::render_question_form;

const MAX_LISTED_TASK_COUNT: usize = 8;

/// One card that asks for an action.
#[derive(Clone, Copy)]
pub enum AttentionCard<'c> {
    Question(&'c FeatureRunStatus, &'c TaskRunStatus, &'c str),
    PausedWorkflow(&'c WorkflowRun),
    ParkedTask(&'c FeatureRunStatus, &'c TaskRunStatus),
    RefusedDecision(&'c FeatureRunStatus, &'c TaskRunStatus, &'c str),
    /// No run is alive, and work or a decision is left.
    ResumableRun(&'c FeatureRunStatus),
    MergedTasks(&'c FeatureRunStatus),
}

/// Returns the cards of `statuses` and `workflows`, most urgent first.
pub fn list_cards<'c>(
    statuses: &'c [FeatureRunStatus],
    workflows: &'c [WorkflowRun],
) -> Vec<AttentionCard<'c>> {
    let mut cards = Vec::new();
    for status in statuses {
        let mut is_resumable = false;
        for item in &status.attention {
            let task = (status.tasks.iter()).find(|task| Some(task.wbs) == item.task);
            match (item.kind, task) {
                (AttentionKind::Question, Some(task)) => {
                    cards.push(AttentionCard::Question(status, task, &item.text))
                }
                (AttentionKind::Parked, Some(task)) => {
                    cards.push(AttentionCard::ParkedTask(status, task))
                }
                (AttentionKind::ControlError, Some(task)) => {
                    cards.push(AttentionCard::RefusedDecision(status, task, &item.text))
                }
                (AttentionKind::Review, _) => cards.push(AttentionCard::MergedTasks(status)),
                _ => is_resumable = true,
            }
        }
        cards.extend(is_resumable.then_some(AttentionCard::ResumableRun(status)));
    }
    let paused = (workflows.iter()).filter(|run| run.status == JournalStatus::Paused);
    cards.extend(paused.map(AttentionCard::PausedWorkflow));
    cards.sort_by_key(|card| card.get_kind().0);
    cards
}

impl AttentionCard<'_> {
    /// Returns the rank of the card's kind, and its name.
    fn get_kind(self) -> (u8, &'static str) {
        match self {
            Self::Question(..) => (0, "question"),
            Self::PausedWorkflow(_) => (1, "paused workflow"),
            Self::ParkedTask(..) => (2, "parked task"),
            Self::RefusedDecision(..) => (3, "refused decision"),
            Self::ResumableRun(_) => (4, "unfinished run"),
            Self::MergedTasks(_) => (5, "unreviewed feature"),
        }
    }

    /// Returns the task that the card is about.
    pub fn get_task(&self) -> Option<&TaskRunStatus> {
        match self {
            Self::Question(_, task, _)
            | Self::ParkedTask(_, task)
            | Self::RefusedDecision(_, task, _) => Some(task),
            _ => None,
        }
    }

    pub fn render(self, context: &RequestContext) -> Html {
        let render_task_card = |status: &FeatureRunStatus,
                                task: &TaskRunStatus,
                                label: &str,
                                body: Html| {
            html! {
                section.card.question id={ "attention-" (task.wbs) "-" (label) } {
                    header { h2 { (render_task_link(task)) small { "in " (render_feature_link(status)) } } (render_badge(label)) }
                    (body)
                }
            }
        };
        match self {
            Self::Question(status, task, question) => render_task_card(
                status,
                task,
                "question",
                render_question(context, task, question),
            ),
            Self::PausedWorkflow(run) => render_question_form(context, run),
            Self::ParkedTask(status, task) => {
                render_task_card(status, task, "parked", render_guidance(context, task))
            }
            Self::RefusedDecision(status, task, reason) => {
                let body = html! { (render_reason(reason)) a.more href={ (build_task_url(task.wbs)) "#decision" } { "Decide again" } };
                render_task_card(status, task, "refused", body)
            }
            Self::ResumableRun(status) => {
                render_start_card(context, status, render_feature_link(status))
            }
            Self::MergedTasks(status) => render_merged_tasks(status),
        }
    }
}

/// Renders why the latest run has ended and what is left, with the form that starts another.
pub fn render_start_card(
    context: &RequestContext,
    status: &FeatureRunStatus,
    heading: Html,
) -> Html {
    let pending_tasks =
        (status.tasks.iter()).filter_map(|task| Some((task, task.describe_pending()?)));
    let is_unfinished =
        |task: &&TaskRunStatus| matches!(task.state, TaskState::Stopped | TaskState::Waiting);
    let unfinished_count = status.tasks.iter().filter(is_unfinished).count();
    html! {
        section.card id={ "start-" (status.feature) } {
            header { h2 { (heading) } (render_badge(format_run_state(status))) }
            @if let Some(reason) = &status.halted {
                (render_reason(reason))
                // After a limit, the only advice is to resume, which the form offers.
                @if let Some(hint) = status.hint.as_ref().filter(|_| !has_reached_limit(status)) { p.advice { (render_inline_code(hint)) } }
            }
            @for (task, pending) in pending_tasks { p { (render_task_link(task)) ": " (pending) ". The next run applies it." } }
            @if unfinished_count > 0 { p.dim { (pluralize(unfinished_count, "task")) " left to build." } }
            @if status.options.budget_usd.is_some() { (render_spend(status)) }
            (render_start_form(context, status))
        }
    }
}

fn has_reached_limit(status: &FeatureRunStatus) -> bool {
    let options = &status.options;
    (status.run_cost_usd.zip(options.budget_usd)).is_some_and(|(cost, budget)| cost >= budget)
        || (status.ended.zip(options.deadline)).is_some_and(|(end, deadline)| end >= deadline)
}

fn render_merged_tasks(status: &FeatureRunStatus) -> Html {
    let tasks: Vec<_> = (status.tasks.iter())
        .filter(|task| task.run_state == Some(TaskRunState::Merged) && task.pending.is_empty())
        .collect();
    html! {
        section.card id={ "merged-" (status.feature) } {
            header { h2 { (render_feature_link(status)) } (render_badge("merged")) }
            p { (pluralize(tasks.len(), "task")) " to review on " code { (status.branch) } }
            div.task-links { @for task in tasks.iter().take(MAX_LISTED_TASK_COUNT) { (render_task_link(task)) } }
            @if tasks.len() > MAX_LISTED_TASK_COUNT { p { a.more href=(build_feature_url(&status.feature)) { (tasks.len() - MAX_LISTED_TASK_COUNT) " more" } } }
            p.advice { "Accept the work with " code { (status.format_merge_command()) } " or " code { "rowel feature pr " (status.feature) } }
        }
    }
}

/// Counts `cards` by kind, as in "2 questions, 1 parked task".
pub fn summarize_cards(cards: &[AttentionCard]) -> String {
    let groups = cards.chunk_by(|left, right| left.get_kind() == right.get_kind());
    let counts: Vec<_> =
        (groups.map(|group| pluralize(group.len(), group[0].get_kind().1))).collect();
    counts.join(", ")
}

/// Renders a link to the Review page if anything needs a person. That page reports any error.
pub fn render_attention_banner(context: &RequestContext) -> Html {
    fn tolerate_error<T>(result: rowel_app::Result<Vec<T>>) -> Vec<T> {
        result
            .inspect_err(|error| tracing::debug!(%error, "cannot list what needs a person"))
            .unwrap_or_default()
    }
    let response = context.app.list_feature_statuses(StatusDetail::WithoutCost);
    let statuses = tolerate_error(response.into_result(drop));
    let workflows = tolerate_error(context.app.list_workflow_runs());
    let cards = list_cards(&statuses, &workflows);
    html! {
        @if !cards.is_empty() { a.attention-banner href="review" { b { "Needs you" } span { (summarize_cards(&cards)) } } }
    }
}
