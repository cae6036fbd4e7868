//! dsh: one log of events per session, in zstd frames.

use std::path::Path;

use rowel_core::price::TokenCounts;
use serde::{Deserialize, Serialize};

use super::jsonl::{self, LineParser};
use super::{Checkpoint, ReadError};
use crate::json::{BoundedList, JsonFields, JsonStr, LoggedCount, LoggedTime, RawJson};
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput, parse_number_after};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    jsonl::read_file::<EventLogParser>(path, checkpoint, recorder)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct LogLine<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    time: LoggedTime,
    data: JsonFields<'a>,

    id: JsonStr<'a>,
    created_at: LoggedTime,
    cwd: JsonStr<'a>,
    parent_session: JsonStr<'a>,
    origin: JsonStr<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: LoggedCount,
    output_tokens: LoggedCount,
    cache_read_tokens: LoggedCount,
    cache_write_tokens: LoggedCount,
}

fn parse_token_counts(data: &JsonFields) -> serde_json::Result<Option<TokenCounts>> {
    let find_in_stream = || {
        let chunks = data
            .find_first_field(&["stream"])
            .parse::<BoundedList<RawJson>>()?;
        chunks
            .iter()
            .rev()
            .map(|entry| entry.get_field("chunk").get_field("usage"))
            .find(|usage| !usage.is_null())
    };
    let usage = Some(data.find_first_field(&["usage"]))
        .filter(|usage| !usage.is_null())
        .or_else(find_in_stream);
    let usage: Option<Usage> = serde_json::from_str(usage.unwrap_or_default().as_json())?;
    Ok(usage.map(|usage| {
        TokenCounts::new(
            usage.input_tokens.0,
            usage.output_tokens.0,
            usage.cache_read_tokens.0,
            usage.cache_write_tokens.0,
        )
    }))
}

#[derive(Default, Serialize, Deserialize)]
struct EventLogParser {
    last_request: Option<RecordKey>,
    /// An attempt is a request of its own only if no message repeats its usage.
    attempt: Option<(RecordKey, TokenCounts)>,
}

impl LineParser for EventLogParser {
    const STRICT_RECORD_TYPES: &[&str] = &[
        "session",
        "user/message",
        "assistant/message",
        "tool/call",
        "tool/result",
    ];

    fn parse_line(
        &mut self,
        text: &str,
        _: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let line: LogLine = serde_json::from_str(text)?;
        let data = &line.data;
        let get_text = |name| data.find_first_field(&[name]).to_text();
        recorder.set_time(line.time);
        // An upgrade copies the log, with new ids and numbers but the same times.
        let key = RecordKey::from_text("dsh").with_number(recorder.state.time);
        match &*line.kind {
            "session" => recorder.set_session(SessionRecord {
                name: line.id.to_string(),
                parent: line
                    .parent_session
                    .to_non_empty_string()
                    .filter(|_| *line.origin == *"subagent"),
                cwd: line.cwd.to_non_empty_string(),
                started: line.created_at.0,
                ..SessionRecord::default()
            }),
            "request/context" => recorder.set_model(&get_text("model")),
            "step/start" => recorder.mark_request_start(),
            "assistant/attempt" => {
                self.attempt =
                    parse_token_counts(data)?.map(|tokens| (key.with_tokens(tokens), tokens))
            }
            "llm/retry-started" | "step/end" | "turn/end" => {
                if let Some((key, tokens)) = self.attempt.take() {
                    recorder.record_request(key, ResponseUsage::from_tokens(tokens));
                }
            }
            "assistant/chunk" => {}
            "user/message" => record_user_message(key, data, recorder),
            "assistant/message" => {
                let message = data.find_first_field(&["message"]);
                let tokens = parse_token_counts(data)?;
                let key = key.with_tokens(tokens.unwrap_or_default());
                self.last_request = Some(key);
                self.attempt = None;
                let source = message.get_field("source");
                let served_model = source
                    .get_field("replayState")
                    .get_field("response")
                    .get_field("responseModel");
                recorder.set_served_model(
                    &source.get_field("model").to_text(),
                    &served_model.to_text(),
                );
                let has_content = message.get_field("content").as_json().contains('{');
                recorder.record_request(
                    key,
                    ResponseUsage {
                        has_content,
                        ..ResponseUsage::from_tokens(tokens)
                    },
                );
                recorder.record_response_text(key, || extract_text(message.get_field("content")));
            }
            "tool/call" => {
                let id = get_text("callId");
                let call = ToolCallHeader {
                    key: key.with_text(&id),
                    id: &id,
                    tool: &get_text("name"),
                    request: self.last_request,
                };
                recorder.record_call(call, &get_text("arguments"));
            }
            "tool/result" => record_result(data.find_first_field(&["message"]), recorder),
            "llm/retry" => {
                let failure = JsonFields::parse(data.find_first_field(&["failure"]).as_json());
                let fields = ["status", "code", "message"]
                    .map(|name| failure.find_first_field(&[name]).to_text());
                recorder.record_provider_error(
                    key,
                    fields.join(" ").trim(),
                    data.find_first_field(&["delayMs"])
                        .parse()
                        .and_then(LoggedCount::to_nonzero),
                );
            }
            "compaction/summary" | "compact/summary" => {
                recorder.record_compaction(key, None);
                if let Some(tokens) = parse_token_counts(data)? {
                    recorder.record_auxiliary_request(
                        key.with_tokens(tokens),
                        &get_text("model"),
                        ResponseUsage::from_tokens(tokens),
                    );
                }
            }
            kind => {
                return Ok(kind.ends_with("/preset")
                    || kind.ends_with("/mode")
                    || kind.ends_with("/policy"));
            }
        }
        Ok(true)
    }
}

/// Joins the `text` blocks of `content`, excluding reasoning blocks, which also have a `text`
/// field.
fn extract_text(content: RawJson) -> String {
    let blocks = content.parse::<BoundedList<RawJson>>().unwrap_or_default();
    let texts = blocks
        .iter()
        .filter(|block| block.get_field("type").to_text() == "text");
    texts
        .map(|block| block.get_field("text").to_text())
        .collect::<Vec<_>>()
        .join("\n")
}

fn record_user_message(key: RecordKey, data: &JsonFields, recorder: &mut LogRecorder) {
    let source = data.find_first_field(&["source"]);
    let text = extract_text(data.find_first_field(&["content"]));
    match &*source.get_field("kind").to_text() {
        "user" => recorder.record_prompt(key.with_text(&text), &text),
        "plugin"
            if source.get_field("plugin").to_text() == "dsh-llm-fallbacks"
                && source.get_field("form").to_text() == "notice" =>
        {
            recorder.record_notice(key.with_text(&text), &text);
        }
        _ => {}
    }
}

fn record_result(message: RawJson, recorder: &mut LogRecorder) {
    // Before version 4, the result is the message's first block.
    let get_first_block = || {
        message
            .get_field("content")
            .parse::<BoundedList<RawJson>>()?
            .first()
            .copied()
    };
    let result = if message.get_field("toolCallId").is_null() {
        get_first_block().unwrap_or_default()
    } else {
        message
    };
    let result = JsonFields::parse(result.as_json());
    let text = result.find_first_field(&["content"]).to_text();
    let last_line = text.trim_end().rsplit('\n').next().unwrap_or_default();
    let failed = result.find_first_field(&["isError"]).as_json() == "true"
        || parse_number_after(last_line, "[exit code:").is_some_and(|code| code != 0)
        || ["[killed by signal", "[timed out"]
            .iter()
            .any(|marker| last_line.starts_with(marker));
    recorder.record_result(
        &result.find_first_field(&["toolCallId"]).to_text(),
        ToolOutcome::from_is_error(failed),
        &ToolOutput::from(&*text),
    );
}
