//! The result of routing, and its JSON format.

use serde::{Deserialize, Serialize};

use crate::{FeatureId, TaskId};

/// A kind of work that one agent run performs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskPhase {
    /// Completes the task's specification.
    Refine,
    /// Implements the task.
    Implement,
    /// Implements the task together with its tests, for `--full`.
    Full,
    /// Fixes lint failures.
    Fix,
    /// Writes or fixes tests.
    Unit,
    /// Reviews the implementation against the requirements.
    Verify,
    /// Documents why the task is blocked.
    Handover,
    /// Finalizes a done task or feature.
    Wrap,
    /// Writes the scope and the acceptance criteria of a feature that has only a goal.
    Specify,
    /// Splits a feature into tasks.
    Plan,
    /// Resolves a merge conflict. The router never chooses it; `feature run` does.
    Resolve,
}

impl TaskPhase {
    /// Returns the id of the role that performs this step.
    pub fn get_role(self) -> &'static str {
        match self {
            Self::Refine | Self::Specify | Self::Plan => "planner",
            Self::Implement | Self::Full | Self::Fix | Self::Unit | Self::Wrap | Self::Resolve => {
                "coder"
            }
            Self::Verify => "reviewer",
            Self::Handover => "scribe",
        }
    }
}

rowel_policy::display_as_in_json!(TaskPhase);

/// Why no step can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StopKind {
    /// The task or feature is blocked.
    Waiting,
    /// The user must choose an option.
    Decision,
    /// No work remains.
    Finished,
}

/// The result of routing when no step can run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopCondition {
    /// The category.
    pub kind: StopKind,
    /// The explanation for the user.
    pub reason: String,
    /// The user's possible actions, the recommended one first.
    pub options: Vec<String>,
}

/// The result of routing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "NextStepJson", try_from = "NextStepJson")]
pub enum NextStep {
    /// A step can run.
    Run(SelectedStep),
    /// No step can run.
    Stop(StoppedPlanItem),
}

/// A step to run, and its subject.
#[derive(Clone, Debug)]
pub struct SelectedStep {
    /// The selected task. `None` if the step concerns the whole feature.
    pub task: Option<TaskId>,
    /// The feature, if any.
    pub feature: Option<FeatureId>,
    /// The kind of work.
    pub phase: TaskPhase,
    /// Why this step was selected.
    pub reason: String,
    /// Options that had no effect.
    pub warnings: Vec<String>,
}

/// A task or feature for which no step can run.
#[derive(Clone, Debug)]
pub struct StoppedPlanItem {
    /// The selected task. `None` if the condition concerns the whole feature.
    pub task: Option<TaskId>,
    /// The feature, if any.
    pub feature: Option<FeatureId>,
    /// Why no step can run.
    pub condition: StopCondition,
    /// The reason of `condition`, or that of the step that it replaced.
    pub reason: String,
    /// Options that had no effect.
    pub warnings: Vec<String>,
}

impl NextStep {
    /// Creates a stop whose reason is that of `condition`.
    pub(crate) fn new_stop(
        task: Option<TaskId>,
        feature: Option<FeatureId>,
        condition: StopCondition,
    ) -> Self {
        Self::Stop(StoppedPlanItem {
            task,
            feature,
            reason: condition.reason.clone(),
            condition,
            warnings: Vec::new(),
        })
    }

    /// Returns the selected task, or `None` if the result concerns the whole feature.
    pub fn get_task_id(&self) -> Option<TaskId> {
        match self {
            Self::Run(step) => step.task,
            Self::Stop(stop) => stop.task,
        }
    }

    /// Returns the stop condition, or `None` if a step can run.
    pub fn as_stop_condition(&self) -> Option<&StopCondition> {
        match self {
            Self::Run(_) => None,
            Self::Stop(stop) => Some(&stop.condition),
        }
    }

    /// Returns a warning for each option that had no effect.
    pub fn get_warnings(&self) -> &[String] {
        match self {
            Self::Run(step) => &step.warnings,
            Self::Stop(stop) => &stop.warnings,
        }
    }
}

impl SelectedStep {
    /// Creates a step without warnings.
    pub fn new(
        task: Option<TaskId>,
        feature: Option<FeatureId>,
        phase: TaskPhase,
        reason: String,
    ) -> Self {
        Self {
            task,
            feature,
            phase,
            reason,
            warnings: Vec::new(),
        }
    }

    /// Returns the task id, or else the feature id.
    pub fn format_subject(&self) -> String {
        match (self.task, &self.feature) {
            (Some(task_id), _) => task_id.to_string(),
            (None, Some(feature_id)) => feature_id.to_string(),
            (None, None) => String::new(),
        }
    }

    /// Replaces this step with `condition`, and keeps its subject, reason and warnings.
    pub fn into_stop(self, condition: StopCondition) -> NextStep {
        NextStep::Stop(StoppedPlanItem {
            task: self.task,
            feature: self.feature,
            condition,
            reason: self.reason,
            warnings: self.warnings,
        })
    }
}

/// The format of [`NextStep`] in `--json` output and in the journal.
#[derive(Serialize, Deserialize)]
struct NextStepJson {
    task: Option<TaskId>,
    feature: Option<FeatureId>,
    step: Option<TaskPhase>,
    role: Option<String>,
    reason: String,
    stop: Option<StopCondition>,
    warnings: Vec<String>,
}

impl From<NextStep> for NextStepJson {
    fn from(next_step: NextStep) -> Self {
        match next_step {
            NextStep::Run(step) => Self {
                task: step.task,
                feature: step.feature,
                step: Some(step.phase),
                role: Some(step.phase.get_role().into()),
                reason: step.reason,
                stop: None,
                warnings: step.warnings,
            },
            NextStep::Stop(stop) => Self {
                task: stop.task,
                feature: stop.feature,
                step: None,
                role: None,
                reason: stop.reason,
                stop: Some(stop.condition),
                warnings: stop.warnings,
            },
        }
    }
}

impl TryFrom<NextStepJson> for NextStep {
    type Error = &'static str;

    fn try_from(json: NextStepJson) -> Result<Self, Self::Error> {
        let NextStepJson {
            task,
            feature,
            reason,
            warnings,
            ..
        } = json;
        match (json.step, json.stop) {
            (Some(phase), None) => Ok(Self::Run(SelectedStep {
                task,
                feature,
                phase,
                reason,
                warnings,
            })),
            (None, Some(condition)) => Ok(Self::Stop(StoppedPlanItem {
                task,
                feature,
                condition,
                reason,
                warnings,
            })),
            _ => Err("exactly one of `step` and `stop` must be set"),
        }
    }
}
