//! Builds synthetic Codex rollouts. Usage is cumulative, and each total is logged twice.

use serde_json::{Value, json};

use crate::{CWD, LogBuffer, LogBuilder, LogTokenCounts, ToolOutcome, format_session_id};

/// A builder for a Codex rollout.
#[derive(Clone, Debug)]
pub struct CodexLog {
    buffer: LogBuffer,
    totals: LogTokenCounts,
}

impl LogBuilder for CodexLog {
    fn buffer(&self) -> &LogBuffer {
        &self.buffer
    }

    fn buffer_mut(&mut self) -> &mut LogBuffer {
        &mut self.buffer
    }
}

impl CodexLog {
    /// Creates an empty session whose id is derived from `number`.
    pub fn new(number: u32) -> Self {
        let id = format_session_id(number);
        let path = format!(".codex/sessions/2026/03/01/rollout-2026-03-01T10-00-00-{id}.jsonl");
        Self {
            buffer: LogBuffer::new(id, path, "gpt-5"),
            totals: LogTokenCounts::default(),
        }
    }

    /// Adds a record of type `kind`. The header is written with the first record, so that the clock
    /// can be set before it.
    pub fn add_record(mut self, kind: &str, payload: Value) -> Self {
        let timestamp = self.buffer.advance_one_second();
        if self.buffer.records.is_empty() {
            let header = json!({"id": self.id(), "timestamp": timestamp, "cwd": CWD, "git": {"branch": "main"}});
            self.buffer
                .records
                .push(json!({"timestamp": timestamp, "type": "session_meta", "payload": header}));
        }
        self.buffer
            .records
            .push(json!({"timestamp": timestamp, "type": kind, "payload": payload}));
        self
    }

    /// Starts a turn with a user message. A model change applies from the next turn.
    pub fn add_prompt(mut self, text: &str) -> Self {
        let context =
            json!({"turn_id": self.buffer.generate_id("turn"), "model": self.buffer.model});
        self.add_record("turn_context", context)
            .add_message("user", "input_text", text)
    }

    /// Adds an assistant message and its usage.
    pub fn add_reply(self, text: &str) -> Self {
        self.add_message("assistant", "output_text", text)
            .add_token_count()
    }

    /// Adds a shell command and its result.
    pub fn add_shell_command(mut self, command: &str, outcome: ToolOutcome) -> Self {
        let id = self.buffer.generate_id("call");
        let arguments = json!({"cmd": command}).to_string();
        let call = json!({"type": "function_call", "name": "exec_command", "call_id": id, "arguments": arguments});
        let output = format!(
            "Process exited with code {}\nOutput:\n{}",
            u8::from(outcome.failed),
            outcome.output
        );
        self.add_record("response_item", call)
            .add_token_count()
            .advance_clock(outcome.seconds - 1)
            .add_record(
                "response_item",
                json!({"type": "function_call_output", "call_id": id, "output": output}),
            )
    }

    /// Adds a shell command that succeeds.
    pub fn add_passing_command(self, command: &str) -> Self {
        self.add_shell_command(command, ToolOutcome::new_success("ok"))
    }

    /// Adds a shell command that fails.
    pub fn add_failing_command(self, command: &str) -> Self {
        self.add_shell_command(command, ToolOutcome::new_failure("not ok"))
    }

    /// Adds a rate limit report for a window of `minutes`.
    pub fn add_rate_limit(self, minutes: i64, used_percent: f64, resets_in_seconds: i64) -> Self {
        let resets = self.buffer.clock_ms / 1000 + 1 + resets_in_seconds;
        let window =
            json!({"window_minutes": minutes, "used_percent": used_percent, "resets_at": resets});
        self.add_record(
            "event_msg",
            json!({"type": "token_count", "info": null, "rate_limits": {"primary": window}}),
        )
    }

    fn add_message(self, role: &str, kind: &str, text: &str) -> Self {
        let content = json!([{"type": kind, "text": text}]);
        self.add_record(
            "response_item",
            json!({"type": "message", "role": role, "content": content}),
        )
    }

    fn add_token_count(mut self) -> Self {
        let last = self.buffer.tokens;
        self.totals.input += last.input;
        self.totals.output += last.output;
        self.totals.cache_read += last.cache_read;
        self.totals.cache_write_5m += last.sum_cache_writes();
        let info = json!({"total_token_usage": render_usage(self.totals), "last_token_usage": render_usage(last)});
        let event = json!({"type": "token_count", "info": info});
        self.advance_clock(-1)
            .add_record("event_msg", event.clone())
            .advance_clock(-1)
            .add_record("event_msg", event)
    }
}

fn render_usage(tokens: LogTokenCounts) -> Value {
    json!({
        "input_tokens": tokens.input + tokens.cache_read + tokens.sum_cache_writes(),
        "cached_input_tokens": tokens.cache_read,
        "cache_write_input_tokens": tokens.sum_cache_writes(),
        "output_tokens": tokens.output,
    })
}
