//! Builds synthetic OMP sessions. pi and OpenClaw write the same entries in other directories.

use serde_json::{Value, json};

use crate::{CWD, LogBuffer, LogBuilder, SONNET_MODEL, ToolOutcome, format_session_id};

/// The formats in which OMP versions write a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolCallFormat {
    /// The call is an object under `toolCall`.
    Nested,
    /// The arguments are under `input`.
    Input,
    /// The arguments are under `arguments`.
    Arguments,
}

/// A builder for an OMP session.
#[derive(Clone, Debug)]
pub struct OmpLog {
    buffer: LogBuffer,
    call_format: ToolCallFormat,
}

impl LogBuilder for OmpLog {
    fn buffer(&self) -> &LogBuffer {
        &self.buffer
    }

    fn buffer_mut(&mut self) -> &mut LogBuffer {
        &mut self.buffer
    }
}

impl OmpLog {
    /// Creates an empty session whose id is derived from `number`.
    pub fn new(number: u32) -> Self {
        let id = format_session_id(number);
        let path = format!(".omp/agent/sessions/-shop/2026-03-01T10-00-00-000Z_{id}.jsonl");
        Self {
            buffer: LogBuffer::new(id, path, SONNET_MODEL),
            call_format: ToolCallFormat::Arguments,
        }
    }

    /// Sets the format of subsequent tool calls.
    pub fn with_call_format(self, shape: ToolCallFormat) -> Self {
        Self {
            call_format: shape,
            ..self
        }
    }

    /// Adds `entry`. The header is written with the first entry, so that the clock can be set
    /// before it.
    pub fn add_entry(mut self, mut entry: Value) -> Self {
        let timestamp = self.buffer.advance_one_second();
        if self.buffer.records.is_empty() {
            let header = json!({"type": "session", "version": 3, "id": self.id(), "timestamp": timestamp, "cwd": CWD});
            self.buffer.records.push(header);
        }
        (entry["id"], entry["timestamp"]) =
            (self.buffer.generate_id("entry").into(), timestamp.into());
        self.buffer.records.push(entry);
        self
    }

    /// Adds a user message.
    pub fn add_prompt(self, text: &str) -> Self {
        self.add_message(json!({"role": "user", "content": [{"type": "text", "text": text}]}))
    }

    /// Adds an assistant message.
    pub fn add_reply(self, text: &str) -> Self {
        self.add_assistant_message(json!({"type": "text", "text": text}))
    }

    /// Adds a call of the tool `name`, and its result. `wallTimeMs` is 250 ms less than the
    /// difference of the timestamps.
    pub fn add_tool_call(mut self, name: &str, arguments: Value, outcome: ToolOutcome) -> Self {
        let id = self.buffer.generate_id("call");
        let block = match self.call_format {
            ToolCallFormat::Nested => {
                json!({"toolCall": {"id": id, "name": name, "arguments": arguments}})
            }
            ToolCallFormat::Input => {
                json!({"type": "toolCall", "id": id, "name": name, "input": arguments})
            }
            ToolCallFormat::Arguments => {
                json!({"type": "toolCall", "id": id, "name": name, "arguments": arguments})
            }
        };
        self.add_assistant_message(block)
            .advance_clock(outcome.seconds - 1)
            .add_message(json!({
                "role": "toolResult", "toolCallId": id, "toolName": name, "isError": outcome.failed,
                "content": [{"type": "text", "text": outcome.output}],
                "details": {"wallTimeMs": outcome.seconds * 1000 - 250},
            }))
    }

    /// Adds a shell command that succeeds.
    pub fn add_passing_command(self, command: &str) -> Self {
        self.add_tool_call(
            "bash",
            json!({"command": command}),
            ToolOutcome::new_success("ok"),
        )
    }

    /// Adds a shell command that fails.
    pub fn add_failing_command(self, command: &str) -> Self {
        self.add_tool_call(
            "bash",
            json!({"command": command}),
            ToolOutcome::new_failure("not ok"),
        )
    }

    fn add_assistant_message(self, block: Value) -> Self {
        let tokens = self.buffer.tokens;
        let model = self.buffer.model.clone();
        let usage = json!({
            "input": tokens.input, "output": tokens.output, "cacheRead": tokens.cache_read,
            "cacheWrite": tokens.sum_cache_writes(), "cacheWrite1h": tokens.cache_write_1h,
        });
        self.add_message(
            json!({"role": "assistant", "model": model, "content": [block], "usage": usage}),
        )
    }

    fn add_message(self, mut message: Value) -> Self {
        message["timestamp"] = self.buffer.clock_ms.into();
        self.add_entry(json!({"type": "message", "message": message}))
    }
}
