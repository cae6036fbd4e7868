//! Antigravity's transcripts: numbered steps, whose results follow their calls in order.

use std::collections::VecDeque;
use std::path::Path;

use rowel_agents::paths::{get_ancestor, get_file_name};
use rowel_core::StrExt;
use rowel_core::price::TokenCounts;
use serde::{Deserialize, Serialize};

use crate::json::{BoundedList, JsonStr, LoggedCount, LoggedTime, LossyStr, RawJson};
use crate::readers::jsonl::LineParser;
use crate::recorder::{
    LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput, parse_number_after, tools,
};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct TranscriptStep<'a> {
    pub step_index: Option<i64>,
    pub created_at: LoggedTime,
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    source: JsonStr<'a>,
    status: JsonStr<'a>,
    content: LossyStr<'a>,
    error: RawJson<'a>,
    model: JsonStr<'a>,
    input_tokens: Option<LoggedCount>,
    output_tokens: LoggedCount,
    cache_read_tokens: LoggedCount,
    tool_calls: Option<BoundedList<ToolCall<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    name: JsonStr<'a>,
    args: RawJson<'a>,
}

/// Returns a key that is equal for a step in the transcript, in the database and in a fork.
pub fn compute_step_key(index: i64, time: i64) -> RecordKey {
    RecordKey::from_text("antigravity")
        .with_number(index)
        .with_number(time / 1000)
}

/// Returns the key of a call, which has no id. The target distinguishes subagents whose first calls
/// are in the same second.
pub fn compute_call_key(
    request: RecordKey,
    call_index: usize,
    tool: &str,
    arguments: &str,
) -> RecordKey {
    request
        .with_text(tool)
        .with_number(call_index as i64)
        .with_text(&tools::parse_target(
            tools::classify_tool(tool),
            arguments,
            None,
        ))
}

#[derive(Default, Serialize, Deserialize)]
pub struct TranscriptParser {
    /// Whether a database holds the usage that this transcript may lack.
    #[serde(rename = "has_store")]
    has_database: bool,
    /// The indexes of the last response's calls that have no result yet.
    #[serde(rename = "awaited")]
    pending_calls: VecDeque<usize>,
}

impl LineParser for TranscriptParser {
    const STRICT_RECORD_TYPES: &[&str] = &["USER_INPUT", "PLANNER_RESPONSE"];

    fn init_session(&mut self, path: &Path, recorder: &mut LogRecorder) {
        let name = get_file_name(get_ancestor(
            path,
            if get_file_name(get_ancestor(path, 1)) == "logs" {
                3
            } else {
                1
            },
        ));
        self.has_database = get_ancestor(path, 5)
            .join(format!("conversations/{name}.db"))
            .exists();
        recorder.set_session(SessionRecord {
            name: name.to_owned(),
            ..SessionRecord::default()
        });
    }

    fn parse_line(
        &mut self,
        text: &str,
        _: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let step: TranscriptStep = serde_json::from_str(text)?;
        let Some(index) = step.step_index else {
            return Ok(false);
        };
        recorder.set_time(step.created_at);
        let key = compute_step_key(index, recorder.state.time);
        match &*step.kind {
            "USER_INPUT" => {
                let request = step
                    .content
                    .split_once("<USER_REQUEST>")
                    .map_or(&*step.content, |(_, rest)| rest);
                let request = request
                    .split("</USER_REQUEST>")
                    .next()
                    .unwrap_or_default()
                    .trim();
                recorder.record_prompt(key.with_text(request), request);
            }
            "PLANNER_RESPONSE" => self.record_response(key, &step, recorder),
            "CHECKPOINT" if step.content.contains("CHECKPOINT 0") => {}
            "CHECKPOINT" => recorder.record_compaction(key, None),
            "ERROR_MESSAGE" if self.pending_calls.is_empty() => recorder.record_provider_error(
                key,
                step.content.0.unwrap_or(&step.error.to_text()),
                None,
            ),
            kind if kind == "ERROR_MESSAGE" || *step.source == *"MODEL" => {
                if let Some(call_index) = self.pending_calls.pop_front() {
                    recorder.record_result(
                        &call_index.to_string(),
                        get_outcome(&step),
                        &ToolOutput::from(strip_timestamps(&step.content)),
                    );
                }
            }
            _ => {}
        }
        Ok(true)
    }
}

impl TranscriptParser {
    fn record_response(
        &mut self,
        key: RecordKey,
        step: &TranscriptStep,
        recorder: &mut LogRecorder,
    ) {
        let tokens = step.input_tokens.map(|input| {
            TokenCounts::new(input.0, step.output_tokens.0, step.cache_read_tokens.0, 0)
        });
        let request = key.with_number(step.input_tokens.unwrap_or_default().0);
        recorder.set_model(&step.model);
        if tokens.is_some() || !self.has_database {
            // The database's copy has the model, and must take precedence.
            recorder.is_relayed = tokens.is_some() && (step.model.is_empty() || self.has_database);
            recorder.record_request(
                request,
                ResponseUsage {
                    has_content: !step.content.is_empty(),
                    ..ResponseUsage::from_tokens(tokens)
                },
            );
            recorder.is_relayed = false;
        }
        recorder.record_response_text(request, || &*step.content);
        let calls = step.tool_calls.as_deref().unwrap_or_default();
        self.pending_calls = (0..calls.len()).collect();
        for (call_index, call) in calls.iter().enumerate() {
            let arguments = call.args.to_text();
            let key = compute_call_key(request, call_index, &call.name, &arguments);
            recorder.record_call(
                ToolCallHeader {
                    key,
                    id: &call_index.to_string(),
                    tool: &call.name,
                    request: Some(request),
                },
                &arguments,
            );
        }
    }
}

fn get_outcome(step: &TranscriptStep) -> ToolOutcome {
    let prefix = step.content.truncate_end(300);
    let code = parse_number_after(prefix, "exited with code")
        .or_else(|| parse_number_after(prefix, "failed with exit code:"));
    match &*step.status {
        "CANCELED" | "CANCELLED" => ToolOutcome::Stopped,
        "RUNNING" => ToolOutcome::Unknown,
        status => ToolOutcome::from_is_error(
            status == "ERROR"
                || *step.kind == *"ERROR_MESSAGE"
                || code.is_some_and(|code| code != 0),
        ),
    }
}

fn strip_timestamps(result: &str) -> &str {
    let get_line_end = |text: &'_ str, label| {
        text.starts_with(label)
            .then(|| text.find('\n'))
            .flatten()
            .map_or(0, |end| end + 1)
    };
    let result = &result[get_line_end(result, "Created At:")..];
    &result[get_line_end(result, "Completed At:")..]
}
