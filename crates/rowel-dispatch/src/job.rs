//! The input, events and result of a dispatched job.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rowel_agents::{AgentOutput, AttemptResult};
use rowel_core::{ErrorCategory, redact_secrets};
use rowel_policy::AgentOutcome;
use rowel_store::RunId;
use rowel_store::state::AgentRun;
use serde::Serialize;

use crate::isolation::JobIsolation;
use crate::resolution::ResolvedExecutor;
use crate::run_budget::RunBudget;
use crate::stop_reason::StopReason;

/// The timeout of one attempt, if neither the job nor `dispatch.timeout` sets one.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The default of `dispatch.stall_timeout`.
pub(crate) const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A prompt and the options with which to run it.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The prompt, without a role notice.
    pub prompt: String,
    /// The text of each `rowel agent steer` in earlier runs of this job, which follows the prompt.
    pub instructions: Vec<String>,
    /// The title in run lists. Defaults to the start of the prompt.
    pub title: Option<String>,
    /// A role, an executor, an agent or `auto`.
    pub agent: Option<String>,
    /// The role, if `agent` is not one.
    pub role: Option<String>,
    /// The number of tiers above the role's tier at which to start.
    pub tier_offset: usize,
    /// Overrides the model of the executors that have the same agent as the first one.
    pub model: Option<String>,
    /// Overrides the role's persona.
    pub persona: Option<String>,
    /// The ID of the task to which the run's cost is attributed.
    pub task: Option<String>,
    /// Resumes the last session that rowel ran in `cwd`.
    pub resumes_last_session: bool,
    /// The id of a run in `cwd` whose last executor takes this job too, in the same session if it
    /// has one.
    pub resumed_run_id: Option<RunId>,
    /// The working directory. Defaults to the dispatcher's.
    pub cwd: Option<PathBuf>,
    /// The timeout of each attempt. Defaults to `dispatch.timeout`, and then to [`DEFAULT_TIMEOUT`].
    pub timeout: Option<Duration>,
    /// The time at which the run is stopped. `None` for no limit.
    pub deadline: Option<Timestamp>,
    /// The budget that the run counts in, and at which its agent is stopped. `None` for no limit.
    pub budget: Option<RunBudget>,
    /// Additional environment variables for the agent.
    pub env: Vec<(&'static str, String)>,
    /// `None` runs the agent in the dispatcher's environment, without a sandbox.
    pub isolation: Option<JobIsolation>,
}

/// A progress event of a running job.
pub enum DispatchEvent<'e> {
    /// A problem that does not fail the job.
    Warning(&'e str),
    /// An attempt has started.
    Started {
        /// The executor of the attempt.
        resolved: &'e ResolvedExecutor,
        /// The ID of the run.
        run_id: &'e RunId,
    },
    /// The agent called a tool. The text is the tool's name and target, masked.
    ToolCall(&'e str),
    /// The supervisor has interrupted the agent, and the run continues. The text is masked.
    Notice(&'e str),
    /// An attempt has ended.
    Ended {
        /// The executor's name.
        executor: &'e str,
        /// The outcome of the attempt.
        outcome: AgentOutcome,
        /// The masked error message. `None` on success.
        error: Option<&'e str>,
        /// True if another executor takes the job.
        will_fall_back: bool,
    },
}

/// The result of a run, as `rowel agent run --json` prints it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    /// The ID of the run.
    pub run_id: RunId,
    /// The last agent's exit code. It is 1 if that agent failed without a non-zero code.
    pub exit_code: i32,
    /// The outcome of the last attempt.
    pub outcome: AgentOutcome,
    /// The masked error message. `None` on success.
    pub error: Option<String>,
    /// The last agent's final output.
    pub stdout: AgentOutput,
    /// The masked tail of the last agent's stderr.
    pub stderr: String,
    /// The duration of all attempts, in milliseconds.
    pub duration_ms: i64,
    /// The last executor that was tried.
    pub resolved: ResolvedExecutor,
    /// Every attempt, in order.
    pub attempts: Vec<AttemptReport>,
    /// The tools that the last agent was not allowed to use.
    #[serde(rename = "refused")]
    pub denied_tools: Vec<String>,
    /// When the earliest cooldown ends, if every executor is exhausted.
    pub resumes: Option<Timestamp>,
    /// Set if and only if the outcome is [`AgentOutcome::Stopped`].
    #[serde(skip)]
    pub stop_reason: Option<StopReason>,
    /// True if the last attempt timed out in one tool call or request that had lasted for the stall
    /// timeout.
    #[serde(skip)]
    pub is_hung: bool,
    /// The unmasked text of each `rowel agent steer`, for a caller that dispatches the job again.
    #[serde(skip)]
    pub instructions: Vec<String>,
}

impl RunReport {
    /// Returns the report of `run`, which was stopped before `resolved` could start an attempt.
    pub(crate) fn from_stop(
        run: &AgentRun,
        resolved: ResolvedExecutor,
        reason: StopReason,
    ) -> Self {
        Self {
            error: Some(reason.to_string()),
            stop_reason: Some(reason),
            ..Self::new(run, resolved, AgentOutcome::Stopped)
        }
    }

    /// Returns the report of `run`, whose last attempt has ended with `result`.
    pub(crate) fn from_result(
        run: &AgentRun,
        resolved: ResolvedExecutor,
        result: AttemptResult,
    ) -> Self {
        let redact = |text: &String| redact_secrets(text).into_owned();
        Self {
            exit_code: match result.outcome {
                AgentOutcome::Ok => 0,
                _ => result.exit_code.filter(|&code| code != 0).unwrap_or(1),
            },
            error: result.error,
            stdout: result.output,
            stderr: redact(&result.stderr),
            denied_tools: result.progress.denied_tools.iter().map(redact).collect(),
            ..Self::new(run, resolved, result.outcome)
        }
    }

    fn new(run: &AgentRun, resolved: ResolvedExecutor, outcome: AgentOutcome) -> Self {
        let attempts = run.attempts.iter().map(|attempt| AttemptReport {
            executor: attempt.executor.clone(),
            outcome: attempt.outcome.unwrap_or(AgentOutcome::Interrupted),
            session: attempt.session.clone(),
        });
        Self {
            run_id: run.id.clone(),
            exit_code: 1,
            outcome,
            error: None,
            stdout: AgentOutput::Text(String::new()),
            stderr: String::new(),
            duration_ms: Timestamp::now().duration_since(run.started).as_millis() as i64,
            resolved,
            attempts: attempts.collect(),
            denied_tools: Vec::new(),
            resumes: None,
            stop_reason: None,
            is_hung: false,
            instructions: Vec::new(),
        }
    }

    /// Returns the category of a run that did not succeed. A stopped run is no failure of its agent.
    pub fn get_error_category(&self) -> ErrorCategory {
        match self.outcome {
            AgentOutcome::Stopped => ErrorCategory::Failed,
            _ => ErrorCategory::Agent,
        }
    }

    /// Returns a hint for a run that did not succeed, if one applies.
    pub fn get_hint(&self) -> Option<&'static str> {
        match self.outcome {
            AgentOutcome::Ok => None,
            AgentOutcome::Stopped => {
                Some("its changes are kept; --continue resumes the same session")
            }
            AgentOutcome::Stalled => Some(
                "--continue resumes the same session; `stall_timeout` under [dispatch] sets the limit",
            ),
            _ if !self.denied_tools.is_empty() => {
                Some("add the command to the executor's `allow`, or raise its `permissions`")
            }
            AgentOutcome::Exhausted(_) if self.resumes.is_some() => Some(
                "all executors are exhausted; `rowel agent list` shows when each cooldown ends",
            ),
            AgentOutcome::Exhausted(_) | AgentOutcome::Interrupted => {
                Some("--continue resumes the same session")
            }
            _ => None,
        }
    }
}

/// One executor's attempt at a job.
#[derive(Debug, Serialize)]
pub struct AttemptReport {
    /// The executor's name.
    pub executor: String,
    /// The outcome of the attempt.
    pub outcome: AgentOutcome,
    /// The agent's session ID, if it reported one.
    pub session: Option<String>,
}
