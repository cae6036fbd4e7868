//! Runs the steps of a plan in one working tree.
//!
//! Journal keys and the serialized names of the values are stored data: a run that an earlier
//! release left unfinished must resume.

mod agent;
mod attempt;
mod baseline;
mod coder;
mod feedback;
mod planner;
mod retry_policy;
mod reviewer;
mod step_loop;
mod working_tree;

use std::cell::RefCell;
use std::path::PathBuf;

use rowel_dispatch::Dispatcher;
use rowel_git::ObjectId;
use rowel_plan::check::ReviewFinding;
use rowel_plan::router::TaskPhase;
use rowel_plan::verdict::ReviewGrade;
use rowel_plan::{Backlog, PlanDocument, PlanEditor, PlanLayout, Status, TaskId};
use rowel_store::{Journal, RunId};
use serde::{Deserialize, Serialize};

pub use self::coder::{format_change_request, has_change_request};
pub use self::retry_policy::MAX_ATTEMPTS;
pub use self::step_loop::{StepLoopOptions, StepLoopResult, find_open_question};
pub use self::working_tree::WorkingTree;
use crate::project_paths::ProjectPaths;
use crate::prompt::StepInstructions;
use crate::{CheckResult, ProgressCallback, Result};

/// The state that all steps of a run share.
pub struct StepContext<'c> {
    pub dispatcher: &'c Dispatcher,
    pub journal: &'c Journal,
    pub prompts: StepInstructions,
    pub paths: ProjectPaths,
    /// The executor for every step, instead of the choice by role.
    pub agent: Option<&'c str>,
}

pub struct StepRunner<'r> {
    context: &'r StepContext<'r>,
    working_tree: WorkingTree<'r>,
    layout: PlanLayout,
    /// The last tree on which all checks passed, and their results.
    last_passed_checks: RefCell<Option<(ObjectId, Vec<CheckResult>)>>,
    pub on_progress: ProgressCallback<'r>,
}

/// The state at the start of a step.
#[derive(Serialize, Deserialize)]
pub struct StepBaseline {
    #[serde(rename = "snapshot")]
    pub tree: ObjectId,
    /// The task's status before the step, and during it.
    pub statuses: Option<(Status, Status)>,
    /// The name and text of each section that the agent may not change.
    #[serde(rename = "terms")]
    pub protected_sections: Vec<(String, String)>,
    /// In a workspace, the path and text of the task's file, in case the agent deletes or corrupts
    /// it.
    #[serde(default)]
    pub task_file: Option<(PathBuf, String)>,
    /// Before a review, the results of the checks and the violations of the diff gate.
    pub checks: Vec<CheckResult>,
    #[serde(default)]
    pub violations: Vec<String>,
}

/// The decision on one attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttemptDecision {
    #[default]
    Passed,
    /// The step is attempted again.
    Failed(String),
    /// The agent hung or kept looping, so the step is not attempted again.
    Abandoned(String),
    /// The output cannot be used. The same agent is asked to produce it again.
    #[serde(rename = "Unusable")]
    InvalidOutput(String),
    /// The task returns to the coder.
    #[serde(rename = "SentBack")]
    ChangesRequested(String),
    #[serde(rename = "Asked")]
    Question(String),
}

/// A decision and its evidence.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AttemptEvaluation {
    #[serde(rename = "ruling")]
    pub decision: AttemptDecision,
    pub checks: Vec<CheckResult>,
    pub violations: Vec<String>,
    pub verdict: Option<ReviewGrade>,
    pub findings: Vec<ReviewFinding>,
    #[serde(rename = "answer")]
    pub output: Option<String>,
}

/// One attempt at a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// `None` for a step on a feature.
    pub task: Option<TaskId>,
    /// The step that was attempted.
    pub step: TaskPhase,
    /// `None` if no agent ran.
    #[serde(rename = "runId")]
    pub run_id: Option<RunId>,
    /// The results of the checks. Empty if none ran.
    pub checks: Vec<CheckResult>,
    /// The violations of the diff gate.
    #[serde(default)]
    pub violations: Vec<String>,
    /// `None` unless the attempt was a review.
    pub verdict: Option<ReviewGrade>,
    /// The findings of a review.
    #[serde(default)]
    pub findings: Vec<ReviewFinding>,
    /// The tail of the agent's output, if it changed nothing.
    #[serde(default, rename = "answer")]
    pub output: Option<String>,
    /// Why the attempt was not accepted. `None` if it was.
    #[serde(rename = "fault")]
    pub rejection_reason: Option<String>,
}

impl AttemptDecision {
    /// Returns a code for logs, which must not contain the reason: it can quote an agent's output.
    fn get_code(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed(_) => "failed",
            Self::Abandoned(_) => "abandoned",
            Self::InvalidOutput(_) => "invalid_output",
            Self::ChangesRequested(_) => "changes_requested",
            Self::Question(_) => "question",
        }
    }

    pub fn get_reason(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Failed(reason)
            | Self::Abandoned(reason)
            | Self::InvalidOutput(reason)
            | Self::ChangesRequested(reason)
            | Self::Question(reason) => Some(reason),
        }
    }
}

impl From<AttemptDecision> for AttemptEvaluation {
    fn from(decision: AttemptDecision) -> Self {
        Self {
            decision,
            ..Self::default()
        }
    }
}

impl StepRecord {
    pub(crate) fn new(
        task: Option<TaskId>,
        step: TaskPhase,
        run_id: Option<RunId>,
        evaluation: AttemptEvaluation,
    ) -> Self {
        let AttemptEvaluation {
            decision,
            checks,
            violations,
            verdict,
            findings,
            output,
        } = evaluation;
        let rejection_reason = decision.get_reason().map(str::to_owned);
        Self {
            task,
            step,
            run_id,
            checks,
            violations,
            verdict,
            findings,
            output,
            rejection_reason,
        }
    }
}

impl<'r> StepRunner<'r> {
    pub fn new(
        context: &'r StepContext<'r>,
        working_tree: WorkingTree<'r>,
        on_progress: ProgressCallback<'r>,
    ) -> Self {
        let layout = match working_tree {
            WorkingTree::Checkout(_) => context.paths.layout.clone(),
            WorkingTree::Workspace { workspace, .. } => {
                context.paths.get_layout_at(workspace.get_root())
            }
        };
        Self {
            context,
            working_tree,
            layout,
            last_passed_checks: RefCell::new(None),
            on_progress,
        }
    }

    pub fn read_plan(&self) -> Result<Backlog> {
        Ok(Backlog::load(self.layout.clone())?)
    }

    pub fn read_task(&self, task_id: TaskId) -> Result<(rowel_plan::Task, PlanDocument)> {
        let plan = self.read_plan()?;
        let task = plan.get_task(task_id)?;
        Ok((task.clone(), plan.read_document(task)?))
    }

    pub fn edit_plan<T>(&self, edit: impl FnOnce(&mut PlanEditor) -> EditResult<T>) -> Result<T> {
        edit_plan(self.layout.clone(), edit)
    }
}

type EditResult<T> = std::result::Result<T, rowel_plan::Error>;

/// Applies `edit` to the plan at `layout` atomically.
pub fn edit_plan<T>(
    layout: PlanLayout,
    edit: impl FnOnce(&mut PlanEditor) -> EditResult<T>,
) -> Result<T> {
    let mut editor = PlanEditor::open(layout)?;
    let value = edit(&mut editor)?;
    editor.commit_edits()?;
    Ok(value)
}
