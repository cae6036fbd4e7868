//! The journal records of a run: its input, its steps and its progress.

use std::fmt;
use std::path::PathBuf;

use rowel_core::{StrExt, redact_secrets};
use rowel_store::RunId;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::template::{Variables, validate_variable};

const MAX_SUBJECT_BYTES: usize = 2 << 10;

/// Includes the file's text, so that editing the file does not affect a started run.
#[derive(Serialize, Deserialize)]
pub struct WorkflowRunInput {
    pub file: PathBuf,
    pub source: String,
    pub variables: Variables,
    pub cwd: PathBuf,
}

/// The kind of a step. It is stored and printed as its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum StepKind {
    /// A `shell` action.
    Shell,
    /// A `note` action.
    Note,
    /// Any other action, by its `kind` in the workflow file.
    Action(String),
    /// The evaluation of a `shell` guard.
    Guard,
    /// The pause of a state with `pause: true`.
    Pause,
    /// The hash of the working tree before an action with `requireDiff`.
    Snapshot,
    /// A transition to another state.
    Transition,
}

impl StepKind {
    /// Returns the stored name.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Shell => "shell",
            Self::Note => "note",
            Self::Action(name) => name,
            Self::Guard => "guard",
            Self::Pause => "pause",
            Self::Snapshot => "snapshot",
            Self::Transition => "transition",
        }
    }
}

impl From<String> for StepKind {
    fn from(name: String) -> Self {
        [
            Self::Shell,
            Self::Note,
            Self::Guard,
            Self::Pause,
            Self::Snapshot,
            Self::Transition,
        ]
        .into_iter()
        .find(|kind| kind.as_str() == name)
        .unwrap_or(Self::Action(name))
    }
}

impl From<StepKind> for String {
    fn from(kind: StepKind) -> Self {
        kind.as_str().to_owned()
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// The description of a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepLabel {
    /// The ID of the state.
    pub state: String,
    /// The kind of the action, or of the interpreter's own step.
    pub kind: StepKind,
    /// The masked command, prompt, message, path or target state.
    pub subject: String,
}

impl StepLabel {
    /// Masks and truncates `subject`.
    pub(super) fn new(state: &str, kind: StepKind, subject: &str) -> Self {
        let subject = redact_secrets(subject.trim());
        Self {
            state: state.to_owned(),
            kind,
            subject: subject.truncate_end(MAX_SUBJECT_BYTES).to_owned(),
        }
    }
}

/// The result of a step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepResult {
    /// `None` on success.
    pub error: Option<String>,
    /// True if the step could not be evaluated. For a guard, that fails the run instead of
    /// counting as false.
    #[serde(rename = "isBroken")]
    pub is_execution_error: bool,
    /// The tail of the output.
    pub output: String,
    /// The variables that the step assigned.
    #[serde(rename = "sets")]
    pub assignments: Variables,
    /// The ID of the agent run that the step started.
    pub agent_run: Option<RunId>,
}

impl StepResult {
    pub(super) fn from_failure(error: String) -> Self {
        Self {
            error: Some(error),
            ..Self::default()
        }
    }

    pub(super) fn from_execution_error(error: String) -> Self {
        Self {
            is_execution_error: true,
            ..Self::from_failure(error)
        }
    }

    pub(super) fn from_assignment(name: &str, value: String) -> Self {
        Self {
            assignments: [(name.to_owned(), value)].into(),
            ..Self::default()
        }
    }

    /// Returns a copy for display.
    pub(super) fn to_masked(&self) -> Self {
        let mask = |text: &String| redact_secrets(text).into_owned();
        Self {
            error: self.error.as_ref().map(mask),
            is_execution_error: self.is_execution_error,
            output: mask(&self.output),
            assignments: self
                .assignments
                .iter()
                .map(|(name, value)| (name.clone(), mask(value)))
                .collect(),
            agent_run: self.agent_run.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StepRecord {
    pub label: StepLabel,
    pub effect: StepResult,
}

/// The position of a run in its workflow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunProgress {
    /// The terminal or current state.
    pub final_state: String,
    /// The number of completed transitions.
    pub transitions_taken: u32,
    /// The error message of a failed run.
    pub reason: Option<String>,
    /// The last step that started. `None` if the run has paused or ended.
    pub step: Option<StepLabel>,
    /// Set while the run is paused.
    pub question: Option<PendingPrompt>,
}

impl RunProgress {
    /// Returns the journal key of the step `suffix` of the current state.
    pub(super) fn format_step_key(&self, suffix: &str) -> String {
        format!("{}/{}/{suffix}", self.transitions_taken, self.final_state)
    }
}

/// The input that a paused run waits for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingPrompt {
    /// The key of the paused step, so that an answer is never applied to another prompt.
    pub key: String,
    /// `None` for a plain pause, which needs no answer.
    pub prompt: Option<String>,
    /// If empty, any text is accepted.
    pub choices: Vec<String>,
}

impl PendingPrompt {
    /// Fails unless `answer` is a valid choice and a valid value of a variable.
    pub(super) fn check_answer(&self, answer: &str) -> Result<(), Error> {
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| choice == answer) {
            return Err(Error::InvalidChoice {
                answer: answer.to_owned(),
                choices: self.choices.clone(),
            });
        }
        validate_variable("answer", answer).map_err(Error::InvalidAnswer)
    }
}
