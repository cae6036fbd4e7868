//! Derives from a status what the user must do, and with which command.

use itertools::Itertools;
use rowel_plan::{Backlog, FeatureId, FeatureRun, TaskId, TaskRun, TaskRunState};
use rowel_store::Environment;
use rowel_store::state::ControlAction;
use serde::Serialize;

use super::{FeatureRunStatus, FeatureStatusReader, TaskRunStatus, TaskState};
use crate::workspace::is_inside_workspace;
use crate::{Error, Result};

/// Why the user must act. Variants are in order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttentionKind {
    /// An agent has asked a question.
    Question,
    /// A task is parked for another reason.
    Parked,
    /// A run did not apply an answer, a rejection or a revert.
    ControlError,
    /// The run stopped early, or was killed.
    Halted,
    /// No run is alive to apply an answer, a rejection or a revert.
    Pending,
    /// No run is alive to continue the unfinished tasks.
    Unfinished,
    /// The branch has merged tasks that the checkout does not contain.
    Review,
}

/// One thing that the user must do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AttentionItem {
    /// The category.
    pub kind: AttentionKind,
    /// `None` if it concerns the whole feature.
    pub task: Option<TaskId>,
    /// The question or the reason, which may have several lines.
    pub text: String,
    /// The command to type.
    pub command: String,
}

pub(super) fn format_answer_command(task_id: TaskId) -> String {
    format!("rowel task answer {task_id} \"ANSWER\"")
}

pub(super) fn format_status_command(feature: &FeatureId) -> String {
    format!("rowel feature status {feature}")
}

pub(super) fn format_reject_command(task_id: TaskId) -> String {
    format!("rowel task reject {task_id} --comment \"WHAT TO CHANGE\"")
}

impl TaskRunStatus {
    /// Describes the pending controls, or returns `None` if there are none.
    pub fn describe_pending(&self) -> Option<String> {
        let nouns = self.pending.iter().map(|action| match action {
            ControlAction::AnswerTask => "answer".into(),
            ControlAction::RejectTask => "rejection".into(),
            ControlAction::RevertTask => "revert".into(),
            other => other.to_string(),
        });
        (!self.pending.is_empty()).then(|| format!("{} pending", nouns.unique().join(" and ")))
    }

    /// Returns the command for a parked task that has no pending control.
    fn get_parked_command(&self) -> Option<String> {
        let command = match self.question {
            Some(_) => format_answer_command(self.wbs),
            None => format_reject_command(self.wbs),
        };
        (self.state == TaskState::Parked && self.pending.is_empty()).then_some(command)
    }
}

impl FeatureRunStatus {
    /// Returns the command that starts a run with the options of the latest one, except its
    /// deadline.
    pub fn format_resume_command(&self) -> String {
        let mut flags = self.options.list_flags();
        flags.extend(self.options.waits_for_answers.then(|| "--detach".into()));
        let quote_flag = |flag: &String| match flag.split_once('=') {
            Some((name, value)) => {
                format!(" {name} {}", shlex::try_quote(value).unwrap_or_default())
            }
            None => format!(" {flag}"),
        };
        format!(
            "rowel feature run {}{}",
            self.feature,
            flags.iter().map(quote_flag).join("")
        )
    }

    /// Returns the command that merges the branch into the checkout. It first stashes the
    /// uncommitted copies of the plan's files, which `rowel build` leaves there.
    pub fn format_merge_command(&self) -> String {
        let merge_command = format!("git merge {}", self.branch);
        if self.merge_obstacles.is_empty() {
            return merge_command;
        }
        let quote_path = |path: &String| {
            let pathspec = format!(":/{path}");
            shlex::try_quote(&pathspec).unwrap_or_default().into_owned()
        };
        let pathspecs = self.merge_obstacles.iter().map(quote_path).join(" ");
        format!("git stash push -u -- {pathspecs} && {merge_command}")
    }

    pub(super) fn list_attention_items(&self) -> Vec<AttentionItem> {
        let mut items = Vec::new();
        let mut add_item = |kind, task, text, command| {
            items.push(AttentionItem {
                kind,
                task,
                text,
                command,
            })
        };
        for task in &self.tasks {
            let id = Some(task.wbs);
            if let Some(command) = task.get_parked_command() {
                match &task.question {
                    Some(question) => {
                        add_item(AttentionKind::Question, id, question.clone(), command)
                    }
                    None => {
                        let reason = task.reason.clone().unwrap_or("the task is parked".into());
                        add_item(AttentionKind::Parked, id, reason, command)
                    }
                }
            }
            if let Some(error) = &task.control_error {
                add_item(
                    AttentionKind::ControlError,
                    id,
                    error.clone(),
                    format!("rowel task diff {}", task.wbs),
                );
            }
            if let Some(pending) = task.describe_pending().filter(|_| !self.is_running) {
                let text = format!("{pending}; the next run applies it");
                add_item(
                    AttentionKind::Pending,
                    id,
                    text,
                    self.format_resume_command(),
                );
            }
        }
        if !self.is_running {
            let list_ids = |predicate: &dyn Fn(&TaskRunStatus) -> bool| {
                self.tasks
                    .iter()
                    .filter(|task| predicate(task))
                    .map(|task| task.wbs)
                    .join(", ")
            };
            let is_complete = !self.tasks.is_empty()
                && self
                    .tasks
                    .iter()
                    .all(|task| task.state == TaskState::Merged && task.run_state.is_none());
            let unfinished_ids = list_ids(&|task| {
                let is_ready = task.state == TaskState::Waiting
                    && task.reason.is_none()
                    && self.started.is_some();
                (task.state == TaskState::Stopped || is_ready) && task.pending.is_empty()
            });
            if let Some(reason) = self.halted.as_ref().filter(|_| !is_complete) {
                add_item(
                    AttentionKind::Halted,
                    None,
                    reason.clone(),
                    self.format_resume_command(),
                );
            } else if !unfinished_ids.is_empty() {
                let text = format!("not finished: {unfinished_ids}");
                add_item(
                    AttentionKind::Unfinished,
                    None,
                    text,
                    self.format_resume_command(),
                );
            }
            let merged_ids = list_ids(&|task| {
                task.run_state == Some(TaskRunState::Merged) && task.pending.is_empty()
            });
            if !merged_ids.is_empty() {
                let text = format!(
                    "merged on {}, and not yet into your branch: {merged_ids}",
                    self.branch
                );
                add_item(
                    AttentionKind::Review,
                    None,
                    text,
                    format!("rowel feature review {}", self.feature),
                );
            }
        }
        items.sort_by_key(|item| item.kind);
        items
    }

    /// Returns `None` if the checkout is up to date with `task`.
    fn describe_task_run(&self, task: &TaskRunStatus) -> Option<TaskRun> {
        let state = task.run_state?;
        let watch_command = format!("{} --watch", format_status_command(&self.feature));
        let continue_command = if self.is_running {
            watch_command
        } else {
            self.format_resume_command()
        };
        let diff_command = format!("rowel task diff {}", task.wbs);
        let commands = match (state, task.get_parked_command()) {
            (_, Some(command)) => vec![command, diff_command],
            (TaskRunState::Merged, _) if task.pending.is_empty() => {
                vec![diff_command, self.format_merge_command()]
            }
            (TaskRunState::Blocked, _) if task.pending.is_empty() => {
                vec![format_reject_command(task.wbs)]
            }
            _ => vec![continue_command],
        };
        let reason = task
            .reason
            .as_deref()
            .and_then(|reason| reason.lines().next())
            .map(str::to_owned);
        let detail = task
            .describe_pending()
            .or_else(|| {
                task.question
                    .as_ref()
                    .map(|question| format!("it asks: {question}"))
            })
            .or(reason.filter(|_| state != TaskRunState::Blocked))
            .map_or(String::new(), |detail| format!("; {detail}"));
        let reason = format!("{} is {state} on {}{detail}", task.wbs, self.branch);
        Some(TaskRun {
            state,
            branch: self.branch.clone(),
            reason,
            commands,
        })
    }

    /// Returns `None` if no run is alive, and the checkout is up to date with all tasks.
    fn describe_feature_run(&self) -> Option<FeatureRun> {
        let states = self.tasks.iter().filter_map(|task| task.run_state).sorted();
        let planned_count = self
            .tasks
            .iter()
            .filter(|task| !task.is_in_checkout && task.run_state.is_none())
            .count();
        let counts = states
            .dedup_with_count()
            .map(|(count, state)| format!("{count} {state}"))
            .chain((planned_count > 0).then(|| format!("{planned_count} planned")))
            .join(", ");
        if counts.is_empty() && !self.is_running {
            return None;
        }
        let mut commands: Vec<_> = self
            .attention
            .iter()
            .map(|item| item.command.clone())
            .unique()
            .collect();
        if self.is_running {
            commands.push(format!("{} --watch", format_status_command(&self.feature)));
        } else if self
            .attention
            .iter()
            .any(|item| item.kind == AttentionKind::Review)
        {
            commands.push(self.format_merge_command());
        } else if commands.is_empty() {
            commands.push(self.format_resume_command());
        }
        let counts = if counts.is_empty() {
            "a live run"
        } else {
            &counts
        };
        Some(FeatureRun {
            is_running: self.is_running,
            branch: self.branch.clone(),
            reason: format!("{counts} on {}", self.branch),
            commands,
        })
    }
}

/// Sets [`rowel_plan::Task::run`] and [`rowel_plan::Feature::run`] in `plan`, the plan of the
/// checkout. Returns an error for each feature whose state is unknown.
///
/// Without a run or a `rowel/*` branch, it starts no process and opens no database.
pub fn add_run_states(environment: &Environment, plan: &mut Backlog) -> Vec<Error> {
    // A workspace has branches of the same names, and its plan is the one that the run edits.
    if is_inside_workspace(&plan.layout.root) {
        return Vec::new();
    }
    let reader = match FeatureStatusReader::new(environment, plan) {
        Ok(reader) => reader,
        Err(error) => return vec![error],
    };
    let load_status = |feature: FeatureId| -> Result<Option<FeatureRunStatus>> {
        if reader.is_complete(&feature)? {
            return Ok(None);
        }
        reader.load_status(&feature).map(Some)
    };
    let (statuses, errors): (Vec<_>, Vec<_>) = reader
        .list_started_features()
        .into_iter()
        .map(load_status)
        .partition_result();
    drop(reader);
    for status in statuses.into_iter().flatten() {
        for task in &status.tasks {
            if let Some(run) = status.describe_task_run(task) {
                plan.set_task_run(task.wbs, run);
            }
        }
        if let Some(run) = status.describe_feature_run() {
            plan.set_feature_run(&status.feature, run);
        }
    }
    errors
}
