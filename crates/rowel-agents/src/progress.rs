//! The agent-independent state that an adapter parses from an agent's output.

use std::time::Duration;

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_policy::FailureCause;
use rowel_wire::json::Json;

/// Lets an agent that exits by itself flush its log.
const LOG_FLUSH_GRACE_PERIOD: Duration = Duration::from_millis(500);
const RATE_LIMIT_GRACE_PERIOD: Duration = Duration::from_millis(1_500);
const MAX_AUTH_FAILURE_COUNT: u32 = 2;
const MAX_TRANSIENT_FAILURE_COUNT: u32 = 4;
const MAX_SESSION_ID_BYTES: usize = 200;
const MAX_TOOL_TARGET_BYTES: usize = 300;
const MAX_OPEN_TOOL_CALL_COUNT: usize = 256;

/// An error that the agent reported.
#[derive(Clone, Debug, Default)]
pub struct AgentError {
    /// The unmasked text.
    pub message: String,
    /// `None` if the error is not a provider's failure.
    pub cause: Option<FailureCause>,
}

impl AgentError {
    pub(crate) fn new(message: impl Into<String>, status: Json) -> Self {
        let message = message.into();
        Self {
            cause: FailureCause::from_agent_report(
                &message,
                u16::try_from(status.as_count())
                    .ok()
                    .filter(|&status| status >= 400),
            ),
            message,
        }
    }
}

/// The usage of a subscription's window, as the agent reported it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReportedWindow {
    /// The length of the window.
    pub minutes: i64,
    /// The used share of the quota, from 0 to 100.
    pub used_percent: f64,
    /// When the window resets, in Unix seconds.
    pub reset_seconds: i64,
}

/// The state of a running agent.
#[derive(Debug, Default)]
pub struct AgentProgress {
    /// The first session ID that the agent reported.
    pub session_id: Option<String>,
    /// The last non-empty assistant message.
    pub final_message: String,
    /// `None` until the agent emits a final event. A later one replaces an earlier one.
    pub final_result: Option<Result<(), AgentError>>,
    /// Set while the agent is retrying a request.
    pub last_retry_error: Option<AgentError>,
    /// The number of consecutive failures of that request.
    failure_count: u32,
    /// The delay that the agent has announced for that retry.
    retry_delay: Option<Duration>,
    /// When the provider's limit resets, in Unix seconds.
    pub limit_reset_seconds: Option<i64>,
    /// The latest usage of each window that the agent reported.
    pub reported_windows: Vec<ReportedWindow>,
    /// The tool calls that were denied.
    pub denied_tools: Vec<String>,
    /// The number of tool calls, denied ones included.
    pub tool_call_count: usize,
    /// Set if the agent reports that it stopped for lack of an approval.
    pub needs_approval: bool,
    /// The tool calls since the caller last drained this list.
    pub tool_calls: Vec<String>,
    /// The IDs, as JSON, of the tool calls that have no result yet.
    open_tool_calls: Vec<String>,
    /// The kind of the model's latest output. `None` until it has responded.
    last_response: Option<ResponseKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ResponseKind {
    Message,
    ToolCall,
}

impl AgentProgress {
    /// Returns how long a retrying agent may run before rowel terminates it, or `None` for no
    /// limit.
    ///
    /// `has_fallback` is true if another executor can take the job. A successful retry may emit
    /// nothing until its response is complete, so a transient failure, such as an outage or a token
    /// renewal, counts only when it repeats.
    pub fn get_retry_grace_period(&self, has_fallback: bool) -> Option<Duration> {
        let is_permanent = match self.last_retry_error.as_ref()?.cause? {
            FailureCause::Quota => true,
            FailureCause::Auth => self.failure_count >= MAX_AUTH_FAILURE_COUNT,
            FailureCause::RateLimit => return has_fallback.then_some(RATE_LIMIT_GRACE_PERIOD),
            _ => has_fallback && self.failure_count >= MAX_TRANSIENT_FAILURE_COUNT,
        };
        is_permanent.then_some(LOG_FLUSH_GRACE_PERIOD)
    }

    /// Returns how long the agent is expected to be silent before it retries a request. That is
    /// unbounded for a rate limit whose delay it has not announced.
    pub fn get_retry_delay(&self) -> Duration {
        match (&self.last_retry_error, self.retry_delay) {
            (Some(_), Some(delay)) => delay,
            (Some(error), None) if error.cause == Some(FailureCause::RateLimit) => Duration::MAX,
            _ => Duration::ZERO,
        }
    }

    /// Returns true if the agent has reported the start of a tool call, and not its end.
    pub fn has_open_tool_call(&self) -> bool {
        !self.open_tool_calls.is_empty()
    }

    /// Returns true if the model has sent a message or a tool call.
    pub fn has_response(&self) -> bool {
        self.last_response.is_some()
    }

    /// Returns true if the model's latest output is a tool call, which another request will follow.
    pub fn is_in_tool_step(&self) -> bool {
        self.last_response == Some(ResponseKind::ToolCall)
    }

    /// Returns true if denials blocked the job: the agent finished without output, or every tool
    /// call was denied.
    pub fn is_blocked_by_denials(&self) -> bool {
        let has_output = self.final_result.is_some()
            && !self.needs_approval
            && !self.final_message.trim().is_empty();
        !self.denied_tools.is_empty()
            && (!has_output || (1..=self.denied_tools.len()).contains(&self.tool_call_count))
    }

    pub(crate) fn record_retry(&mut self, error: AgentError) {
        self.failure_count = if self.last_retry_error.is_some() {
            self.failure_count.saturating_add(1)
        } else {
            1
        };
        self.last_retry_error = Some(error);
        self.retry_delay = None;
    }

    /// Sets the delay of the latest retry, if `milliseconds` is a positive number.
    pub(crate) fn set_retry_delay(&mut self, milliseconds: Json) {
        let milliseconds = milliseconds.as_raw_json().parse::<f64>().ok();
        self.retry_delay = milliseconds
            .and_then(|milliseconds| Duration::try_from_secs_f64(milliseconds / 1_000.0).ok())
            .filter(|delay| !delay.is_zero());
    }

    pub(crate) fn record_retry_message(&mut self, message: &str) {
        self.record_retry(AgentError::new(message.trim(), Json::default()));
    }

    /// Keeps the first valid ID. It is passed back to the agent as an argument, so it must not look
    /// like an option.
    pub(crate) fn set_session_id(&mut self, id: Json) {
        let id = id.as_raw_str();
        if id.starts_with(char::is_alphanumeric)
            && id.len() <= MAX_SESSION_ID_BYTES
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        {
            self.session_id.get_or_insert_with(|| id.to_owned());
        }
    }

    /// Records that a request has succeeded.
    pub(crate) fn clear_retry(&mut self) {
        self.last_retry_error = None;
    }

    pub(crate) fn record_message(&mut self, text: &str) {
        self.last_retry_error = None;
        if !text.trim().is_empty() {
            text.clone_into(&mut self.final_message);
            self.last_response = Some(ResponseKind::Message);
        }
    }

    /// Appends `text` to the final message, for an agent that emits a message in chunks.
    pub(crate) fn record_message_chunk(&mut self, text: &str) {
        self.last_retry_error = None;
        self.final_message.push_str(text);
        self.last_response = Some(ResponseKind::Message);
    }

    /// Records the start of the tool call `id`. Calls without an ID are counted.
    pub(crate) fn open_tool_call(&mut self, id: Json) {
        if self.open_tool_calls.len() == MAX_OPEN_TOOL_CALL_COUNT {
            self.open_tool_calls.remove(0);
        }
        self.open_tool_calls.push(id.as_raw_json().to_owned());
    }

    /// Records the end of the tool call `id`, and returns true if it was open.
    pub(crate) fn close_tool_call(&mut self, id: Json) -> bool {
        let id = id.as_raw_json();
        let index = self.open_tool_calls.iter().position(|open| open == id);
        index
            .map(|index| self.open_tool_calls.remove(index))
            .is_some()
    }

    pub(crate) fn close_all_tool_calls(&mut self) {
        self.open_tool_calls.clear();
    }

    pub(crate) fn record_tool_call(&mut self, tool: &str, arguments: Json) {
        self.last_retry_error = None;
        self.last_response = Some(ResponseKind::ToolCall);
        self.tool_call_count += 1;
        self.tool_calls.push(format_tool_call(tool, arguments));
    }

    pub(crate) fn record_failure(&mut self, message: impl Into<String>, status: Json) {
        self.final_result = Some(Err(AgentError::new(message, status)));
    }
}

pub(crate) fn format_tool_call(tool: &str, arguments: Json) -> String {
    let target = [
        "command",
        "file_path",
        "filePath",
        "path",
        "pattern",
        "description",
        "CommandLine",
        "TargetFile",
    ]
    .into_iter()
    .map(|key| arguments.get(key))
    .find(|value| value.is_string());
    let target = target.unwrap_or_default().decode_string();
    format!("{tool} {}", target.truncate_end(MAX_TOOL_TARGET_BYTES))
        .trim_end()
        .to_owned()
}

/// Joins the text blocks of a message.
pub(crate) fn join_text_blocks(content: Json) -> String {
    content
        .iter_items()
        .filter(|block| block.get_type() == "text")
        .map(|block| block.get("text").decode_string())
        .join("\n")
}
