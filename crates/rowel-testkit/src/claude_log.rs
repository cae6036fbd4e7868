//! Builds synthetic Claude Code transcripts.

use serde_json::{Value, json};

use crate::{CWD, LogBuffer, LogBuilder, SONNET_MODEL, ToolOutcome, format_session_id};

const PROJECT_LOG_DIRECTORY: &str = ".claude/projects/-home-dev-shop";

/// A builder for a Claude Code transcript.
#[derive(Clone, Debug)]
pub struct ClaudeLog {
    buffer: LogBuffer,
    /// The fields that every record has.
    envelope: Value,
}

impl LogBuilder for ClaudeLog {
    fn buffer(&self) -> &LogBuffer {
        &self.buffer
    }

    fn buffer_mut(&mut self) -> &mut LogBuffer {
        &mut self.buffer
    }
}

impl ClaudeLog {
    /// Creates an empty session whose id is derived from `number`.
    pub fn new(number: u32) -> Self {
        let id = format_session_id(number);
        let envelope =
            json!({"sessionId": id, "isSidechain": false, "cwd": CWD, "gitBranch": "main"});
        Self {
            buffer: LogBuffer::new(
                id.clone(),
                format!("{PROJECT_LOG_DIRECTORY}/{id}.jsonl"),
                SONNET_MODEL,
            ),
            envelope,
        }
    }

    /// Creates the empty log of a subagent that starts at this log's current time.
    pub fn create_subagent(&self, id: &str) -> Self {
        let path = format!(
            "{PROJECT_LOG_DIRECTORY}/{}/subagents/agent-{id}.jsonl",
            self.id()
        );
        let mut buffer = LogBuffer::new(id.to_owned(), path, &self.buffer.model);
        buffer.clock_ms = self.buffer.clock_ms;
        let mut envelope = self.envelope.clone();
        (envelope["agentId"], envelope["isSidechain"]) = (id.into(), true.into());
        Self { buffer, envelope }
    }

    /// Creates a session that starts an hour later with a copy of this one. Copied responses have
    /// the original `requestSessionId`.
    pub fn create_fork(&self, number: u32) -> Self {
        let mut fork = self.create_unmarked_fork(number);
        for record in &mut fork.buffer.records {
            if record["type"] == "assistant" && record["requestSessionId"].is_null() {
                record["requestSessionId"] = self.id().into();
            }
        }
        fork
    }

    /// Creates a fork or resumed session as older versions write it, without the origin of the
    /// copied records.
    pub fn create_unmarked_fork(&self, number: u32) -> Self {
        let mut fork = Self::new(number);
        fork.buffer.clock_ms = self.buffer.clock_ms;
        for mut record in self.buffer.records.iter().cloned() {
            record["sessionId"] = fork.id().into();
            fork.buffer.records.push(record);
        }
        fork.advance_clock(3600)
    }

    /// Sets the working directory of subsequent records.
    pub fn with_cwd(mut self, cwd: &str) -> Self {
        self.envelope["cwd"] = cwd.into();
        self
    }

    /// Sets the git branch of subsequent records.
    pub fn with_branch(mut self, branch: &str) -> Self {
        self.envelope["gitBranch"] = branch.into();
        self
    }

    /// Adds `body` as a record, with the session's fields, an id and a timestamp.
    pub fn add_record(mut self, body: Value) -> Self {
        let mut record = self.envelope.clone();
        record["uuid"] = self.buffer.generate_id("uuid").into();
        record["timestamp"] = self.buffer.advance_one_second().into();
        record
            .as_object_mut()
            .unwrap()
            .extend(body.as_object().unwrap().clone());
        self.buffer.records.push(record);
        self
    }

    /// Adds a user message.
    pub fn add_prompt(self, text: &str) -> Self {
        self.add_record(json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    /// Adds an assistant message.
    pub fn add_reply(self, text: &str) -> Self {
        self.add_assistant_message(json!({"type": "text", "text": text}))
    }

    /// Adds a call of the tool `name`, and its result.
    pub fn add_tool_call(mut self, name: &str, input: Value, outcome: ToolOutcome) -> Self {
        let id = self.buffer.generate_id("toolu");
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": outcome.output, "is_error": outcome.failed});
        self.add_assistant_message(
            json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        )
        .advance_clock(outcome.seconds - 1)
        .add_record(json!({"type": "user", "message": {"role": "user", "content": [result]}}))
    }

    /// Adds a shell command that succeeds.
    pub fn add_passing_command(self, command: &str) -> Self {
        self.add_tool_call(
            "Bash",
            json!({"command": command}),
            ToolOutcome::new_success("ok"),
        )
    }

    /// Adds a shell command that fails.
    pub fn add_failing_command(self, command: &str) -> Self {
        self.add_tool_call(
            "Bash",
            json!({"command": command}),
            ToolOutcome::new_failure("Exit code 1\nnot ok"),
        )
    }

    /// Adds an edit of the file `path`.
    pub fn add_edit(self, path: &str) -> Self {
        self.add_tool_call(
            "Edit",
            json!({"file_path": path}),
            ToolOutcome::new_success("updated"),
        )
    }

    /// Adds a context compaction that lasts `seconds`.
    pub fn add_compaction(self, seconds: i64) -> Self {
        let metadata = json!({"trigger": "auto", "durationMs": seconds * 1000});
        let summary = json!({"role": "user", "content": "A summary of the work so far."});
        self.advance_clock(seconds - 1)
            .add_record(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": metadata}))
            .add_record(json!({"type": "user", "isCompactSummary": true, "message": summary}))
    }

    /// Adds a failed request that is retried after `seconds`.
    pub fn add_api_retry(self, status: u16, message: &str, seconds: i64) -> Self {
        let error = json!({"status": status, "message": message});
        let retry_ms = seconds * 1000;
        self.add_record(json!({"type": "system", "subtype": "api_error", "error": error, "retryInMs": retry_ms}))
            .advance_clock(seconds)
    }

    /// Adds a failed request that ends the turn.
    pub fn add_api_error(self, text: &str) -> Self {
        let message = json!({
            "model": "<synthetic>", "role": "assistant", "content": [{"type": "text", "text": text}],
            "usage": {"input_tokens": 0, "output_tokens": 0},
        });
        self.add_record(json!({"type": "assistant", "isApiErrorMessage": true, "message": message}))
    }

    fn add_assistant_message(mut self, block: Value) -> Self {
        let tokens = self.buffer.tokens;
        let id = self.buffer.generate_id("msg");
        let request = self.buffer.generate_id("req");
        let usage = json!({
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.sum_cache_writes(),
            "cache_creation": {
                "ephemeral_5m_input_tokens": tokens.cache_write_5m,
                "ephemeral_1h_input_tokens": tokens.cache_write_1h,
            },
        });
        let model = &self.buffer.model;
        let message = json!({"id": id, "role": "assistant", "model": model, "content": [block], "usage": usage});
        self.add_record(json!({"type": "assistant", "requestId": request, "message": message}))
    }
}
