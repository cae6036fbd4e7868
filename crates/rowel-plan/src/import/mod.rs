//! Converts a goal, a specification or another tool's task list to a [`FeatureDraft`], which
//! [`PlanEditor::import_feature`](crate::PlanEditor::import_feature) adds to the plan.
//!
//! The parsers do no I/O.

mod order;
mod spec_kit;
mod task_master;

use itertools::Itertools;
use rowel_core::StrExt;

pub use self::spec_kit::parse_spec_kit;
pub use self::task_master::{TagSelection, parse_task_master};
use crate::{NewTask, markdown, text};

/// The feature's front matter field that identifies what it was created from.
pub const SOURCE_FIELD: &str = "source";
/// The task's front matter field with its id in the task list.
pub(crate) const SOURCE_ID_FIELD: &str = "source_id";

/// A goal is part of each prompt of the planner.
const MAX_GOAL_BYTES: usize = 200_000;
const MAX_TASK_COUNT: usize = 1_000;
const MAX_NAME_CHARS: usize = 72;

/// A feature that is not in the plan yet.
#[derive(Clone, Debug, Default)]
pub struct FeatureDraft {
    /// The name.
    pub name: String,
    /// The text of Goal.
    pub goal: String,
    /// The rest of the plan. `None` if the planner must write it.
    pub task_list: Option<TaskList>,
}

/// The unfinished tasks of another tool.
#[derive(Clone, Debug, Default)]
pub struct TaskList {
    /// The text of the feature's Acceptance Criteria. The tasks cover each scenario.
    pub criteria: String,
    /// The tasks. Each follows its dependencies.
    pub tasks: Vec<ImportedTask>,
    /// The Task Master tag that has the tasks.
    pub tag: Option<String>,
    /// What the conversion skipped or reordered.
    pub warnings: Vec<String>,
}

/// One task of a [`TaskList`].
#[derive(Clone, Debug)]
pub struct ImportedTask {
    /// Its id in the task list, such as `T012` or `3`.
    pub source_id: String,
    /// Its content.
    pub task: NewTask,
    /// Whether the task list defers or blocks it.
    pub is_blocked: bool,
    /// The indexes of the earlier tasks on which it depends.
    pub dependencies: Vec<usize>,
}

/// Why a text cannot become a feature.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    /// The goal has no text outside comments.
    #[error("the goal is empty")]
    EmptyGoal,
    /// The goal is too long for a prompt.
    #[error("the goal is {0} bytes; maximum is {MAX_GOAL_BYTES}")]
    GoalTooLarge(usize),
    /// The list, or the subtasks of one task, exceed the limit.
    #[error("the list has {0} tasks; maximum is {MAX_TASK_COUNT}")]
    TooManyTasks(usize),
    /// Every task is done or cancelled.
    #[error("the list has no unfinished task")]
    NoOpenTasks,
    /// Two tasks have this id.
    #[error("two tasks have the id {0}")]
    DuplicateId(String),
    /// A dependency names no task of the list.
    #[error("{referrer} refers to task {id}, which does not exist")]
    UnknownId {
        /// The task or the line with the reference.
        referrer: String,
        /// The id that no task has.
        id: String,
    },
    /// Each of these tasks depends on the next. The last is the first.
    #[error("dependency cycle: {}", .0.join(" → "))]
    Cycle(Vec<String>),
    /// The JSON does not have Task Master's structure.
    #[error("invalid Task Master file: {0}")]
    InvalidJson(String),
    /// The file has no tag of the requested name.
    #[error("tag \"{tag}\" does not exist; expected one of: {}", tags.join(", "))]
    UnknownTag {
        /// The requested tag.
        tag: String,
        /// The tags of the file.
        tags: Vec<String>,
    },
}

impl rowel_core::Diagnostic for ImportError {
    fn category(&self) -> rowel_core::ErrorCategory {
        rowel_core::ErrorCategory::Usage
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::EmptyGoal => "say in a sentence what users gain",
            Self::GoalTooLarge(_) | Self::TooManyTasks(_) => "split it into several features",
            Self::UnknownTag { .. } => "select one with --tag",
            Self::NoOpenTasks => return None,
            Self::DuplicateId(_)
            | Self::UnknownId { .. }
            | Self::Cycle(_)
            | Self::InvalidJson(_) => "fix the file, and run the command again",
        };
        Some(hint.into())
    }
}

impl FeatureDraft {
    /// Creates a draft whose goal is `text`, a sentence or a document. Its first line is the name.
    ///
    /// Comments are removed: a rendered page hides them, so its reader has not approved them.
    pub fn from_goal(text: &str) -> Result<Self, ImportError> {
        let goal = markdown::strip_comments(text.strip_bom());
        // An unclosed comment hides the rest of a rendered page.
        let goal = goal.split("\n<!--").next().unwrap_or_default().trim();
        if goal.len() > MAX_GOAL_BYTES {
            return Err(ImportError::GoalTooLarge(goal.len()));
        }
        let body = goal
            .strip_prefix("---\n")
            .and_then(|rest| rest.split_once("\n---\n"))
            .map_or(goal, |(_, body)| body);
        let first_line = (body.lines().chain(goal.lines()))
            .find(|line| line.contains(char::is_alphanumeric))
            .ok_or(ImportError::EmptyGoal)?;
        Ok(Self {
            name: create_name(first_line.trim_start_matches(['#', ' '])),
            goal: goal.to_owned(),
            task_list: None,
        })
    }
}

/// Returns the first words of `text` that fit in a name.
fn create_name(text: &str) -> String {
    let text = text::collapse_whitespace(text);
    let text = text.trim_end_matches('.');
    match text.char_indices().nth(MAX_NAME_CHARS) {
        None => text.to_owned(),
        Some((end, _)) => {
            let start = &text[..end];
            let word_end = start.rfind(' ').filter(|&index| index > end / 2);
            format!("{}…", &start[..word_end.unwrap_or(end)])
        }
    }
}

fn format_scenario(title: &str, outcome: &str) -> String {
    let outcome = text::collapse_whitespace(outcome);
    format!("Scenario: {title}\n  Then {outcome}")
}

/// Joins the paragraphs that are not blank.
fn join_paragraphs(paragraphs: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    paragraphs
        .into_iter()
        .map(|paragraph| paragraph.as_ref().trim().to_owned())
        .filter(|paragraph| !paragraph.is_empty())
        .join("\n\n")
}

/// Returns the criteria of all `tasks`, for a feature that has none of its own.
fn join_task_criteria(tasks: &[ImportedTask]) -> String {
    join_paragraphs(
        tasks
            .iter()
            .filter_map(|imported| imported.task.acceptance_criteria.as_ref()),
    )
}

/// Fails unless `ids` are distinct and within the limit.
fn validate_ids<'i>(ids: impl ExactSizeIterator<Item = &'i String>) -> Result<(), ImportError> {
    if ids.len() > MAX_TASK_COUNT {
        return Err(ImportError::TooManyTasks(ids.len()));
    }
    match ids.duplicates().next() {
        Some(id) => Err(ImportError::DuplicateId(id.clone())),
        None => Ok(()),
    }
}
