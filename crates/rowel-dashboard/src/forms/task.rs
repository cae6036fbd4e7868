//! Handles the answer to a task's question, and the rejection and the revert of its change.

use rowel_app::dispatch::RunControl;
use rowel_app::feature_runs::StatusDetail;
use rowel_plan::TaskId;
use rowel_runner::{
    DecisionError, DecisionReport, LineComment, TaskAnswer, TaskRejection, TaskRevert, TaskState,
};
use serde::Deserialize;

use super::Submission;
use crate::context::{RequestContext, block_on};
use crate::error::{HttpError, Result};

/// A line comment as `comments.js` submits it.
#[derive(Deserialize)]
struct SubmittedComment {
    #[serde(flatten)]
    comment: LineComment,
    /// The text of the line.
    source: String,
    /// The diff in which the line has its number.
    revision: String,
}

/// Answers the field `question`. The answer is the selected option, followed by the typed text.
pub fn submit_answer(context: &RequestContext, form: &Submission) -> Result<String> {
    let request = TaskAnswer {
        task: form.parse_required("task")?,
        text: join_paragraphs([form.get("option").to_owned(), form.get_untrimmed("text")]),
        expected_question: Some(form.get("question").to_owned()),
        idempotency_key: Some(form.get_idempotency_key().to_owned()),
    };
    describe_decision(context.app.answer_task(&request, RunControl::default()))
}

/// Gives guidance to a task that is parked without a question, for the field `reason`.
pub fn submit_guidance(context: &RequestContext, form: &Submission) -> Result<String> {
    let task_id: TaskId = form.parse_required("task")?;
    let response = (context.app).find_task_feature_status(task_id, StatusDetail::WithoutCost);
    let is_unchanged = (context.take_result(response)?.iter())
        .flat_map(|status| &status.tasks)
        .filter(|task| task.wbs == task_id && task.state == TaskState::Parked)
        .filter(|task| task.question.is_none() && task.pending.is_empty())
        .any(|task| {
            collapse_whitespace(task.reason.as_deref().unwrap_or_default()) == form.get("reason")
        });
    if !is_unchanged {
        let message = format!("task {task_id} is no longer parked for the reason that was shown");
        return Err(HttpError::bad_request(message).into_conflict());
    }
    let request = TaskAnswer {
        task: task_id,
        text: form.get_untrimmed("text"),
        expected_question: None,
        idempotency_key: Some(form.get_idempotency_key().to_owned()),
    };
    describe_decision(context.app.answer_task(&request, RunControl::default()))
}

pub fn submit_rejection(context: &RequestContext, form: &Submission) -> Result<String> {
    let comments = form.get_non_empty("line-comments").unwrap_or("[]");
    let comments: Vec<SubmittedComment> = serde_json::from_str(comments).map_err(|error| {
        HttpError::bad_request(format!("invalid form parameter line-comments: {error}"))
    })?;
    let (current, outdated): (Vec<_>, Vec<_>) =
        (comments.into_iter()).partition(|comment| comment.revision == form.get_version());
    let paragraphs = outdated.iter().map(format_outdated_comment);
    let request = TaskRejection {
        task: form.parse_required("task")?,
        comment: join_paragraphs([form.get_untrimmed("text")].into_iter().chain(paragraphs)),
        line_comments: current.into_iter().map(|entry| entry.comment).collect(),
        expected_revision: get_revision(form),
        idempotency_key: Some(form.get_idempotency_key().to_owned()),
    };
    describe_decision(context.app.reject_task(&request, RunControl::default()))
}

pub fn submit_revert(context: &RequestContext, form: &Submission) -> Result<String> {
    let request = TaskRevert {
        task: form.parse_required("task")?,
        allow_failing_checks: form.get_non_empty("allow-failing-checks").is_some(),
        expected_revision: get_revision(form),
        idempotency_key: Some(form.get_idempotency_key().to_owned()),
    };
    describe_decision(context.app.revert_task(&request, RunControl::default()))
}

/// Returns `text` as the value of a hidden field, whose line breaks a browser would convert.
pub fn collapse_whitespace(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Returns `None` if the page could not show a diff.
fn get_revision(form: &Submission) -> Option<String> {
    Some(form.get_version().to_owned()).filter(|revision| !revision.is_empty())
}

fn join_paragraphs(paragraphs: impl IntoIterator<Item = String>) -> String {
    let paragraphs = paragraphs
        .into_iter()
        .filter(|text| !text.trim().is_empty());
    Vec::from_iter(paragraphs).join("\n\n")
}

/// Quotes the line instead of its number, which names another line in the current diff.
fn format_outdated_comment(
    SubmittedComment {
        comment, source, ..
    }: &SubmittedComment,
) -> String {
    format!(
        "{}, in an earlier version\n> {}\n\n{}",
        comment.path,
        source.trim(),
        comment.text
    )
}

fn describe_decision(
    decision: impl Future<Output = rowel_app::Result<DecisionReport>>,
) -> Result<String> {
    let error = match block_on(decision) {
        Ok(report) => return Ok(report.to_string()),
        Err(error) => error,
    };
    let replace_hint = |error: rowel_app::Error, hint: &str| HttpError {
        hint: Some(hint.to_owned()),
        ..HttpError::from(error)
    };
    Err(match error.get_decision_error() {
        Some(DecisionError::EmptyText(_) | DecisionError::TextTooLarge { .. }) => {
            HttpError::from(error).with_field("text")
        }
        Some(DecisionError::StaleRevision { task, .. }) => HttpError::bad_request(format!(
            "the diff of task {task} has changed since you began: read it again, then resubmit"
        ))
        .into_conflict(),
        Some(DecisionError::StaleQuestion(_)) => {
            replace_hint(error, "reload the page to see the open questions").into_conflict()
        }
        Some(DecisionError::RevertFailsChecks { .. }) => replace_hint(
            error,
            "select “Even if a check then fails”, or reject the task instead",
        ),
        _ => error.into(),
    })
}
