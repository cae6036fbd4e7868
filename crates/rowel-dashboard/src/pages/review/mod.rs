//! The Review section: what needs a person, what is running, and the results of each feature and
//! task.

mod attention;
pub mod feature;
mod live;
mod question;
mod results;
mod run_forms;
pub mod summary;
pub mod task;

use maud::{Html, html};
use rowel_core::format::format_dollars;
use rowel_plan::{FeatureId, TaskId, TaskRunState};
use rowel_runner::{FeatureRunStatus, StatusCost, TaskRunStatus, TaskState};

pub use self::attention::render_attention_banner;
use crate::components::{render_badge, truncate_text};
use crate::parameters::build_url;

const MAX_NAME_CHAR_COUNT: usize = 120;

pub fn build_feature_url(id: &FeatureId) -> String {
    build_url("feature-run", &[("id", id.as_str())])
}

pub fn build_task_url(id: TaskId) -> String {
    build_url("task-review", &[("id", &id.to_string())])
}

fn render_feature_link(status: &FeatureRunStatus) -> Html {
    html! { a href=(build_feature_url(&status.feature)) { span.dim { (status.feature) } " " (truncate_text(&status.name, MAX_NAME_CHAR_COUNT)) } }
}

fn render_task_link(task: &TaskRunStatus) -> Html {
    html! { a href=(build_task_url(task.wbs)) { span.dim { (task.wbs) } " " (truncate_text(&task.name, MAX_NAME_CHAR_COUNT)) } }
}

/// Renders the state of `task`, and the decisions that no run has applied yet.
fn render_task_state(task: &TaskRunStatus) -> Html {
    html! {
        @match task.run_state {
            Some(state @ TaskRunState::Blocked) => (render_badge(state)),
            _ => (render_badge(task.state)),
        }
        @if let Some(pending) = task.describe_pending() { " " span.badge.role { (pending) } }
    }
}

fn count_tasks(status: &FeatureRunStatus, state: TaskState) -> usize {
    (status.tasks.iter().filter(|task| task.state == state)).count()
}

/// Counts the tasks by state, as in "1 parked, 2 merged on rowel/A".
pub fn summarize_tasks(status: &FeatureRunStatus) -> String {
    use TaskState::{Merged, Parked, Running, Stopped, Waiting};
    let counts: Vec<_> = [Parked, Running, Stopped, Waiting, Merged]
        .into_iter()
        .map(|state| (count_tasks(status, state), state))
        .filter(|&(count, _)| count > 0)
        .map(|(count, state)| format!("{count} {state}"))
        .collect();
    match counts.is_empty() {
        true => "no tasks".into(),
        false => format!("{} on {}", counts.join(", "), status.branch),
    }
}

/// Returns the state of the latest run of a feature.
pub fn format_run_state(status: &FeatureRunStatus) -> &'static str {
    match status {
        FeatureRunStatus {
            is_running: true, ..
        } => "running",
        FeatureRunStatus { started: None, .. } => "not started",
        FeatureRunStatus { ended: None, .. } => "interrupted",
        FeatureRunStatus {
            halted: Some(_), ..
        } => "halted",
        _ => "ended",
    }
}

/// Formats `cost`, or a dash if no request was logged: that cost is unknown, not zero.
fn format_status_cost(cost: StatusCost) -> String {
    match (
        cost.cost_usd.filter(|&amount| amount > 0.0),
        cost.unpriced_requests,
    ) {
        (None, 0) => "–".into(),
        (None, _) => "unpriced".into(),
        (Some(amount), 0) => format_dollars(amount),
        (Some(amount), _) => format_dollars(amount) + "+",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_cost_is_not_formatted_as_zero() {
        let format = |(cost_usd, unpriced_requests)| {
            format_status_cost(StatusCost {
                cost_usd,
                unpriced_requests,
            })
        };
        assert_eq!(
            [
                (None, 0),
                (Some(0.0), 0),
                (Some(0.0), 2),
                (Some(1.5), 0),
                (Some(1.5), 2)
            ]
            .map(format),
            ["–", "–", "unpriced", "$1.50", "$1.50+"]
        );
    }
}
