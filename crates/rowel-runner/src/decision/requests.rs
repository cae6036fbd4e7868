//! The three decisions, and their validation.

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_dispatch::Dispatcher;
use rowel_plan::{Backlog, Status, TaskId};
use rowel_store::state::ControlAction;
use serde::{Deserialize, Serialize};

use super::submission::{DecisionReport, Submission};
use super::work::TaskWork;
use super::{ALLOW_FAILING_CHECKS, DecisionError, MAX_FEEDBACK_BYTES, PendingDecisions, TaskDiff};
use crate::step::find_open_question;
use crate::{ProgressCallback, Result};

/// The maximum length of the code that a line comment quotes.
const MAX_QUOTED_CODE_CHARS: usize = 200;

/// An answer to a task's question, or guidance for a task that is parked or stopped without one.
#[derive(Clone, Debug, Default)]
pub struct TaskAnswer {
    /// The task's id.
    pub task: TaskId,
    /// The answer.
    pub text: String,
    /// If set, the answer is refused unless this question is still open.
    pub expected_question: Option<String>,
    /// A request with a key that was used before has no effect, and reports the earlier result.
    pub idempotency_key: Option<String>,
}

/// Returns a task that has started to the coder, whatever its state.
#[derive(Clone, Debug, Default)]
pub struct TaskRejection {
    /// The task's id.
    pub task: TaskId,
    /// May be empty if there are line comments.
    pub comment: String,
    /// The comments on single lines of the task's diff.
    pub line_comments: Vec<LineComment>,
    /// If set, the rejection is refused unless this is the [`TaskDiff::revision`].
    pub expected_revision: Option<String>,
    /// See [`TaskAnswer::idempotency_key`].
    pub idempotency_key: Option<String>,
}

/// A comment on one line of a diff.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineComment {
    /// The file, relative to the root of the repository.
    pub path: String,
    /// The version of the file that `line` counts in.
    pub side: DiffSide,
    /// The number of the line, from 1.
    pub line: usize,
    /// The comment.
    pub text: String,
}

/// One of the two versions of a file in a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DiffSide {
    /// Before the task.
    Old,
    /// After the task.
    New,
}

/// Removes a task's merged change from the feature's branch with a new commit, and blocks the task.
#[derive(Clone, Debug, Default)]
pub struct TaskRevert {
    /// The task's id.
    pub task: TaskId,
    /// Whether to revert even if a check then fails.
    pub allow_failing_checks: bool,
    /// If set, the revert is refused unless this is the [`TaskDiff::revision`].
    pub expected_revision: Option<String>,
    /// See [`TaskAnswer::idempotency_key`].
    pub idempotency_key: Option<String>,
}

/// Returns `text` without a BOM, with LF line endings, and without surrounding blank space.
fn normalize_text(text: &str) -> String {
    let text = text.strip_bom().replace("\r\n", "\n").replace('\0', "");
    // The indentation of the first line may be that of code.
    text.trim_start_matches('\n').trim_end().to_owned()
}

fn validate_text(name: &'static str, text: &str) -> std::result::Result<String, DecisionError> {
    let text = normalize_text(text);
    match text.len() {
        0 => Err(DecisionError::EmptyText(name)),
        1..=MAX_FEEDBACK_BYTES => Ok(text),
        byte_count => Err(DecisionError::TextTooLarge { name, byte_count }),
    }
}

/// Returns the question of the task in the workspace of `work`, with secrets redacted.
fn read_question(work: &TaskWork) -> Result<Option<String>> {
    let Some(workspace) = &work.workspace else {
        return Ok(None);
    };
    let plan = Backlog::load(work.paths.get_layout_at(&workspace.root))?;
    let task = plan.get_task(work.task_id)?;
    let question =
        find_open_question(&plan.read_document(task)?).filter(|_| task.status == Status::Blocked);
    Ok(question.map(|question| rowel_core::redact_secrets(&question).into_owned()))
}

impl TaskAnswer {
    /// Validates and stores the answer. `plan` is that of the user's checkout.
    pub async fn submit(&self, dispatcher: &Dispatcher, plan: &Backlog) -> Result<DecisionReport> {
        let task = self.task;
        let text = validate_text("answer", &self.text)?;
        let key = self.idempotency_key.as_deref();
        let submission = Submission::new(dispatcher, plan, ControlAction::AnswerTask, task, key)?;
        let validate = async || {
            let work = TaskWork::load(&dispatcher.environment, plan, task).await?;
            if !work.has_unmerged_work() && work.commits.revert.is_none() {
                return Err(DecisionError::AnswerAfterMerge(task).into());
            }
            if submission.is_task_running()? {
                return Err(DecisionError::AnswerWhileRunning(task).into());
            }
            if let Some(expected) = &self.expected_question {
                let is_same =
                    |question: String| question.split_whitespace().eq(expected.split_whitespace());
                let is_answered = PendingDecisions::load(dispatcher)?
                    .iter_feedback(task)
                    .any(|control| control.text != text);
                if is_answered || !read_question(&work)?.is_some_and(is_same) {
                    return Err(DecisionError::StaleQuestion(task).into());
                }
            }
            Ok(text.clone())
        };
        submission.submit(validate, &|_| {}).await
    }
}

impl LineComment {
    /// Returns the location, the code that `diff` has there, and the comment.
    fn format_text(&self, diff: &TaskDiff) -> String {
        let files = diff.files.iter().filter(|file| file.path == self.path);
        let lines = files
            .flat_map(|file| &file.hunks)
            .flat_map(|hunk| &hunk.lines);
        let code = lines
            .rev()
            .find(|line| match self.side {
                DiffSide::Old => line.old_number == Some(self.line),
                DiffSide::New => line.new_number == Some(self.line),
            })
            .map(|line| {
                line.text
                    .trim()
                    .chars()
                    .take(MAX_QUOTED_CODE_CHARS)
                    .collect::<String>()
            })
            .map_or(String::new(), |code| format!("> {code}\n\n"));
        let side = match self.side {
            DiffSide::Old => ", before the change",
            DiffSide::New => "",
        };
        format!(
            "{}:{}{side}\n{code}{}",
            self.path,
            self.line,
            normalize_text(&self.text)
        )
    }
}

impl TaskRejection {
    /// Validates and stores the rejection. `plan` is that of the user's checkout.
    pub async fn submit(&self, dispatcher: &Dispatcher, plan: &Backlog) -> Result<DecisionReport> {
        let line_comments = (self.line_comments.iter())
            .filter(|comment| !comment.text.trim().is_empty())
            .collect_vec();
        if line_comments.is_empty() {
            validate_text("comment", &self.comment)?;
        }
        let key = self.idempotency_key.as_deref();
        let submission =
            Submission::new(dispatcher, plan, ControlAction::RejectTask, self.task, key)?;
        let validate = async || {
            let work = TaskWork::load(&dispatcher.environment, plan, self.task).await?;
            let mut parts = vec![normalize_text(&self.comment)];
            if self.expected_revision.is_some() || !line_comments.is_empty() {
                let diff = TaskDiff::from_work(&work).await?;
                diff.check_revision(self.expected_revision.as_deref())?;
                parts.extend(
                    line_comments
                        .iter()
                        .map(|comment| comment.format_text(&diff)),
                );
            }
            Ok(validate_text("comment", &parts.join("\n\n"))?)
        };
        submission.submit(validate, &|_| {}).await
    }
}

impl TaskRevert {
    /// Validates the revert, and waits for its result. `plan` is that of the user's checkout.
    pub async fn submit(
        &self,
        dispatcher: &Dispatcher,
        plan: &Backlog,
        on_progress: ProgressCallback<'_>,
    ) -> Result<DecisionReport> {
        let key = self.idempotency_key.as_deref();
        let submission =
            Submission::new(dispatcher, plan, ControlAction::RevertTask, self.task, key)?;
        let validate = async || {
            let work = TaskWork::load(&dispatcher.environment, plan, self.task).await?;
            work.require_merge()?;
            if let Some(expected) = &self.expected_revision {
                TaskDiff::from_work(&work)
                    .await?
                    .check_revision(Some(expected))?;
            }
            let text = if self.allow_failing_checks {
                ALLOW_FAILING_CHECKS
            } else {
                ""
            };
            Ok(text.to_owned())
        };
        submission.submit(validate, on_progress).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_normalized_and_bounded() {
        let text = validate_text("answer", "\u{feff}\r\n  a\r\n\r\nb \r\n");
        assert_eq!(text.unwrap(), "  a\n\nb");
        assert!(matches!(
            validate_text("answer", " \r\n"),
            Err(DecisionError::EmptyText(_))
        ));
        assert!(validate_text("answer", &"x".repeat(MAX_FEEDBACK_BYTES)).is_ok());
        assert!(matches!(
            validate_text("answer", &"x".repeat(MAX_FEEDBACK_BYTES + 1)),
            Err(DecisionError::TextTooLarge { .. })
        ));
    }
}
