//! Terminal output for the status of a feature run.

use anstyle::Style;
use itertools::Itertools;
use jiff::{Timestamp, ZonedDateTime};
use rowel_core::format::{format_dollars, format_weekday_time};
use rowel_runner::{
    AttentionItem, AttentionKind, FeatureRunStatus, RunPhase, StatusCost, StepStatus,
    TaskRunStatus, TaskState,
};

use crate::ui::plan::SUCCESS;
use crate::ui::task_progress::get_first_line;
use crate::ui::{ACCENT, BOLD, DIM, WARNING, apply_style, format, text};

pub fn get_state_style(state: TaskState) -> Style {
    match state {
        TaskState::Merged => SUCCESS,
        TaskState::Running => ACCENT,
        TaskState::Waiting => DIM,
        TaskState::Parked | TaskState::Stopped => WARNING,
    }
}

/// Formats a status as blocks of styled lines, each of which describes one thing.
pub struct StatusFormatter<'f> {
    pub now: &'f ZonedDateTime,
    /// Whether to show the age of each activity, which changes without an event.
    pub shows_age: bool,
}

impl StatusFormatter<'_> {
    /// Returns the heading, then what needs the user, then the tasks. `log_path` is abbreviated.
    pub fn format_blocks(
        &self,
        status: &FeatureRunStatus,
        log_path: Option<String>,
    ) -> Vec<String> {
        let mut blocks = vec![self.format_heading(status)];
        blocks.extend(
            status
                .attention
                .iter()
                .map(|item| format_attention_item(status, item)),
        );
        if status.progress.step.is_some() {
            blocks.push(format!("  {}", self.format_step(&status.progress)));
        }
        blocks.extend(status.tasks.iter().map(|task| self.format_task(task)));
        blocks.extend(
            log_path.map(|path| apply_style(DIM, format!("  Log: {}", text::sanitize_line(&path)))),
        );
        blocks
    }

    fn format_time(&self, time: Timestamp) -> String {
        format_weekday_time(time, self.now.time_zone())
    }

    fn format_heading(&self, status: &FeatureRunStatus) -> String {
        let state = match (status.phase, status.started, status.ended) {
            (Some(phase), ..) => apply_style(
                ACCENT,
                format!("running, {}", self.format_phase(phase, status)),
            ),
            (None, _, Some(ended)) => format!("ended {}", self.format_time(ended)),
            (None, Some(_), None) => apply_style(WARNING, "killed"),
            (None, None, None) => "not running".into(),
        };
        let budget = status
            .options
            .budget_usd
            .map(|budget| match status.run_cost_usd {
                Some(cost) => format!(
                    "this run {} of {}",
                    format_dollars(cost),
                    format_dollars(budget)
                ),
                None => format!("budget {}", format_dollars(budget)),
            });
        let deadline = (status.options.deadline)
            .filter(|_| status.is_running)
            .map(|deadline| format!("until {}", self.format_time(deadline)));
        let details = [Some(state), format_cost(&status.cost), budget, deadline];
        format!(
            "{} on {}: {}",
            apply_style(
                BOLD,
                text::sanitize_line(&format!("{} {}", status.feature, status.name))
            ),
            status.branch,
            details.into_iter().flatten().join("; ")
        )
    }

    fn format_phase(&self, phase: RunPhase, status: &FeatureRunStatus) -> String {
        match (phase, status.progress.cooldown_until) {
            (RunPhase::WaitingForCooldown, Some(end)) => {
                format!("all executors in cooldown until {}", self.format_time(end))
            }
            _ => phase.to_string().replace('-', " "),
        }
    }

    fn format_task(&self, task: &TaskRunStatus) -> String {
        let reason = task
            .reason
            .as_deref()
            .filter(|_| task.state != TaskState::Parked)
            .map(get_first_line);
        let details = [
            format_cost(&task.cost),
            task.describe_pending(),
            reason.map(text::sanitize_line),
        ];
        let details: String = details
            .into_iter()
            .flatten()
            .map(|detail| format!("  {detail}"))
            .collect();
        let mut block = format!(
            "  {} {} {}{}",
            task.wbs,
            apply_style(get_state_style(task.state), format!("{:8}", task.state)),
            text::sanitize_line(&task.name),
            apply_style(DIM, details)
        );
        if task.state == TaskState::Running && task.progress.step.is_some() {
            block += &format!("\n{:16}{}", "", self.format_step(&task.progress));
        }
        block
    }

    fn format_step(&self, progress: &StepStatus) -> String {
        let activity = progress.activity.as_ref();
        let age = activity.filter(|_| self.shows_age).map(|activity| {
            let seconds = self
                .now
                .timestamp()
                .duration_since(activity.updated)
                .as_secs()
                .max(0);
            let age = if seconds < 60 {
                format!("{seconds}s")
            } else {
                format::format_duration(seconds * 1_000)
            };
            format!("active {age} ago")
        });
        let parts = [
            progress.step.map(|step| step.to_string()),
            progress.run_id.as_ref().map(|id| format!("run {id}")),
            progress
                .cooldown_until
                .map(|end| format!("cooldown until {}", self.format_time(end))),
            age,
            activity.and_then(|activity| activity.notice.clone()),
            activity.and_then(|activity| activity.tool_call.clone()),
        ];
        let line = text::sanitize_line(&parts.into_iter().flatten().join(", "));
        text::truncate_line(&line, text::MAX_LINE_WIDTH).into_owned()
    }
}

/// Returns `None` if the cost is unknown, or if nothing was spent.
fn format_cost(cost: &StatusCost) -> Option<String> {
    match (
        cost.cost_usd.filter(|&amount| amount > 0.0),
        cost.unpriced_requests,
    ) {
        (None, 0) => None,
        (None, _) => Some("unpriced".into()),
        (Some(amount), 0) => Some(format_dollars(amount)),
        (Some(amount), _) => Some(format_dollars(amount) + "+"),
    }
}

fn format_attention_item(status: &FeatureRunStatus, item: &AttentionItem) -> String {
    let subject = item
        .task
        .map_or_else(|| status.feature.to_string(), |id| id.to_string());
    let label = match item.kind {
        AttentionKind::Question => format!("{subject} asks:"),
        AttentionKind::Parked => format!("{subject} is parked:"),
        AttentionKind::Halted => format!("{subject} stopped early:"),
        AttentionKind::ControlError => format!("{subject}, not applied:"),
        AttentionKind::Pending | AttentionKind::Unfinished | AttentionKind::Review => {
            format!("{subject}:")
        }
    };
    let hint = status
        .hint
        .as_deref()
        .filter(|_| item.kind == AttentionKind::Halted);
    let body = text::sanitize_text(&[item.text.trim()].into_iter().chain(hint).join("\n"));
    format!(
        "  {} {}\n    {}",
        apply_style(WARNING.bold(), label),
        body.replace('\n', "\n    "),
        apply_style(ACCENT, format!("$ {}", text::sanitize_line(&item.command)))
    )
}
