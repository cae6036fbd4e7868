//! Classifies an attempt by the exit status and the structured output, never by the model's text.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rowel_core::redact_secrets;
use rowel_policy::failure::{find_reset_time_in_report, is_model_limit_report};
use rowel_policy::{AgentOutcome, FailureCause};
use rowel_wire::json::JsonDocument;

use crate::adapter::{AgentAdapter, MAX_EVENT_BYTES, OutputFormat};
use crate::output::AgentOutput;
use crate::progress::{AgentError, AgentProgress};

/// The result of one agent process.
pub struct AttemptResult {
    /// The classification of the exit.
    pub outcome: AgentOutcome,
    /// True if rowel's timeout, not a provider's, ended the attempt.
    pub timed_out: bool,
    /// `None` if a signal or rowel ended the process.
    pub exit_code: Option<i32>,
    /// The signal that ended the process, unless rowel sent it.
    pub signal: Option<i32>,
    /// The error message, with secrets masked.
    pub error: Option<String>,
    /// The agent's final output.
    pub output: AgentOutput,
    /// The unmasked tail of stderr.
    pub stderr: String,
    /// The state that was parsed from the output.
    pub progress: AgentProgress,
}

impl AttemptResult {
    /// Returns true if the job should fall back to another executor.
    pub fn is_exhausted(&self) -> bool {
        matches!(self.outcome, AgentOutcome::Exhausted(_)) && !self.timed_out
    }

    /// Returns true if a quota is exhausted that also applies to the account's other models.
    pub fn is_account_exhausted(&self) -> bool {
        self.outcome == AgentOutcome::Exhausted(FailureCause::Quota)
            && !self.error.as_deref().is_some_and(is_model_limit_report)
    }
}

/// Why an agent process ended.
pub enum TerminationReason {
    /// It exited by itself.
    Exited(ExitStatus),
    /// rowel terminated it while it was retrying after this error.
    RetriesAborted(AgentError),
    /// It exceeded this timeout.
    TimedOut(Duration),
    /// The supervisor terminated it.
    Supervised {
        /// The outcome of the attempt.
        outcome: AgentOutcome,
        /// The error message.
        message: String,
    },
    /// The run was cancelled.
    Cancelled,
}

/// Classifies the end of an agent process. `spooled` is the stdout of an agent that writes no events.
pub fn classify_exit(
    adapter: &dyn AgentAdapter,
    termination: TerminationReason,
    mut progress: AgentProgress,
    spooled: AgentOutput,
    stderr: String,
) -> AttemptResult {
    let format = adapter.get_output_format();
    if format == OutputFormat::Document {
        let text = spooled.read_tail(MAX_EVENT_BYTES as usize);
        // Log lines may precede the document.
        let start = if text.starts_with('{') {
            0
        } else {
            text.rfind("\n{").unwrap_or(0)
        };
        match JsonDocument::parse(&text.as_bytes()[start..]) {
            Ok(document) => adapter.parse_event(document.get_root(), &mut progress),
            Err(_) => tracing::debug!(
                byte_count = text.len(),
                "the agent's output is not a JSON document"
            ),
        }
    }
    let exit_status = if let TerminationReason::Exited(status) = &termination {
        Some(*status)
    } else {
        None
    };
    let exit_code = exit_status.and_then(|status| status.code());
    let timed_out = matches!(termination, TerminationReason::TimedOut(_));
    let classify_error = |AgentError { message, cause }| {
        let cause = cause.or_else(|| adapter.classify_exit_code(exit_code?));
        (
            cause.map_or(AgentOutcome::Failed, AgentOutcome::Exhausted),
            Some(message),
        )
    };
    let is_blocked = progress.is_blocked_by_denials();
    let (outcome, error) = match (termination, progress.final_result.take()) {
        (TerminationReason::Cancelled, _) => (
            AgentOutcome::Interrupted,
            Some("interrupted by a signal".into()),
        ),
        (TerminationReason::Supervised { outcome, message }, _) => (outcome, Some(message)),
        (TerminationReason::TimedOut(limit), _) => {
            let limit = SignedDuration::from_secs_f64(limit.as_secs_f64());
            (
                AgentOutcome::Exhausted(FailureCause::Timeout),
                Some(format!("timed out after {limit:#}")),
            )
        }
        (TerminationReason::RetriesAborted(agent_error), _) | (_, Some(Err(agent_error))) => {
            classify_error(agent_error)
        }
        _ if exit_code == Some(0) && is_blocked => (
            AgentOutcome::Failed,
            Some(format!(
                "permission denied for tools: {}",
                progress.denied_tools.join("; ")
            )),
        ),
        (_, final_result)
            if exit_code == Some(0)
                && (final_result.is_some() || format == OutputFormat::Plain) =>
        {
            (AgentOutcome::Ok, None)
        }
        (TerminationReason::Exited(status), _) => {
            classify_error(build_error_from_stderr(status, &stderr, format))
        }
    };
    let output = if format == OutputFormat::Plain {
        spooled
    } else {
        AgentOutput::Text(std::mem::take(&mut progress.final_message))
    };
    let error = error.map(|error| redact_secrets(&error).into_owned());
    if outcome == AgentOutcome::Exhausted(FailureCause::Quota)
        && progress.limit_reset_seconds.is_none()
        && let Some(report) = &error
    {
        progress.limit_reset_seconds =
            find_reset_time_in_report(report, Timestamp::now(), &TimeZone::system())
                .map(Timestamp::as_second);
    }
    AttemptResult {
        outcome,
        timed_out,
        exit_code,
        signal: exit_status.and_then(|status| status.signal()),
        error,
        output,
        stderr,
        progress,
    }
}

/// Builds the error of an agent that emitted no final event, as for a missing login, from the last
/// line of `stderr`.
fn build_error_from_stderr(status: ExitStatus, stderr: &str, format: OutputFormat) -> AgentError {
    let last_line = stderr
        .lines()
        .rfind(|line| !line.trim().is_empty() && !line.starts_with([' ', '\t', '}']));
    let summary = if status.success() {
        "process exited without a result".to_owned()
    } else {
        format!("process ended with {status}")
    };
    // No cause is parsed from a `command` executor's stderr, nor after a signal.
    let report = last_line.filter(|_| format != OutputFormat::Plain && status.code().is_some());
    AgentError {
        cause: report.and_then(|report| FailureCause::from_agent_report(report, None)),
        message: last_line.map_or(summary.clone(), |line| format!("{summary}: {line}")),
    }
}
