//! pi and OMP, and the entries that OpenClaw shares with them: one entry per message.

use std::path::Path;

use rowel_agents::paths::{get_ancestor, get_file_name, get_file_stem};
use rowel_core::Agent;
use rowel_core::price::{ServiceTier, TokenCounts};
use serde::{Deserialize, Serialize};

use super::jsonl::{self, LineParser};
use super::{Checkpoint, ReadError, get_mirror_time_range};
use crate::json::{
    BoundedList, JsonFields, JsonStr, LoggedCost, LoggedCount, LoggedTime, LossyStr,
    MessageContent, RawJson,
};
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput, tools};
use crate::records::{RecordKey, SessionRecord, ToolKind, ToolOutcome};

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    jsonl::read_file::<EntryParser>(path, checkpoint, recorder)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct LogLine<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    id: JsonStr<'a>,
    timestamp: LoggedTime,
    cwd: JsonStr<'a>,
    parent_session: JsonStr<'a>,
    agent: JsonStr<'a>,
    model: JsonStr<'a>,
    model_id: JsonStr<'a>,
    service_tier: RawJson<'a>,
    usage: Option<Usage>,
    message: Option<Message<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: JsonStr<'a>,
    content: MessageContent<'a, ContentBlock<'a>>,
    /// For a response, the start time of its request.
    timestamp: LoggedTime,
    model: JsonStr<'a>,
    /// The model that served the request, if it differs from `model`.
    response_model: JsonStr<'a>,
    upstream_model: JsonStr<'a>,
    api: JsonStr<'a>,
    provider: JsonStr<'a>,
    service_tier: RawJson<'a>,
    disabled_features: RawJson<'a>,
    idempotency_key: JsonStr<'a>,
    usage: Option<Usage>,
    response_id: JsonStr<'a>,
    stop_reason: JsonStr<'a>,
    error_message: LossyStr<'a>,
    tool_call_id: JsonStr<'a>,
    tool_name: JsonStr<'a>,
    is_error: Option<bool>,
    details: RawJson<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ContentBlock<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    text: Option<RawJson<'a>>,
    id: JsonStr<'a>,
    name: JsonStr<'a>,
    arguments: Option<RawJson<'a>>,
    input: Option<RawJson<'a>>,
    tool_call: Option<Box<ContentBlock<'a>>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input: LoggedCount,
    output: LoggedCount,
    cache_read: LoggedCount,
    cache_write: LoggedCount,
    cache_write1h: LoggedCount,
    cttl: Option<CacheWriteTokensByTtl>,
    orchestration: Option<OrchestrationUsage>,
    cost: LoggedCost,
}

/// Tokens that the provider spent on its own calls, which are billed in addition to the response's.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OrchestrationUsage {
    input: LoggedCount,
    output: LoggedCount,
    cache_read: LoggedCount,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheWriteTokensByTtl {
    ephemeral1h: LoggedCount,
}

impl Usage {
    fn to_response(self) -> ResponseUsage {
        let cache_write_1h = self
            .cache_write1h
            .0
            .max(self.cttl.unwrap_or_default().ephemeral1h.0);
        let mut tokens = TokenCounts {
            cache_write_1h,
            ..TokenCounts::new(
                self.input.0,
                self.output.0,
                self.cache_read.0,
                self.cache_write.0,
            )
        };
        if let Some(OrchestrationUsage {
            input,
            output,
            cache_read,
        }) = self.orchestration
        {
            tokens += TokenCounts::new(input.0, output.0, cache_read.0, 0);
        }
        ResponseUsage {
            logged_cost: self.cost.0,
            ..ResponseUsage::from_tokens(tokens)
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct EntryParser {
    /// The tier that OMP requests from each of [`TIER_VENDORS`].
    tiers: [ServiceTier; 3],
}

const TIER_VENDORS: [&str; 3] = ["openai", "anthropic", "google"];

/// Entries had no ids before 2026. pi assigns ids when it reopens such a log, different ones in
/// each fork.
const STABLE_IDS_SINCE_MS: i64 = 1_767_225_600_000;

impl LineParser for EntryParser {
    const STRICT_RECORD_TYPES: &[&str] = &["session", "message", "usage", "model_usage"];

    fn parse_line(
        &mut self,
        text: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let line: LogLine = serde_json::from_str(text)?;
        let request_start = line
            .message
            .as_ref()
            .map_or(LoggedTime(None), |message| message.timestamp);
        recorder.set_time(line.timestamp.or_fallback(request_start));
        let time = recorder.state.time;
        let key = RecordKey::from_text("pi").with_number(time);
        let key = if time < STABLE_IDS_SINCE_MS || line.id.is_empty() {
            key.with_number(request_start.0.unwrap_or(0))
        } else {
            key.with_text(&line.id)
        };
        if let Some(usage) = line.usage {
            recorder.state.tier = ServiceTier::Standard;
            recorder.record_auxiliary_request(
                key.with_text("side"),
                &line.model,
                usage.to_response(),
            );
        }
        match (&*line.kind, &line.message) {
            ("session", _) => record_header(&line, path, recorder),
            // `task` is OMP's name for a subagent of no particular kind.
            ("session_init", _) if *line.agent != *"task" => {
                recorder.set_session(SessionRecord {
                    subagent_type: line.agent.to_non_empty_string(),
                    ..recorder.get_session().clone()
                });
            }
            ("compaction", _) => recorder.record_compaction(key, None),
            ("model_change", _) => recorder.set_model(line.model_id.unwrap_or(&line.model)),
            ("service_tier_change", _) => {
                self.tiers = TIER_VENDORS.map(|vendor| parse_tier(line.service_tier, vendor))
            }
            ("message", Some(message)) => match &*message.role {
                "user" => recorder.record_prompt(key, &message.content.to_text(|block| block.text)),
                "assistant" => record_response(key, message, self.get_tier(message), recorder),
                "toolResult" => record_result(key, message, recorder),
                _ => return Ok(message.usage.is_none()),
            },
            (kind, _) => {
                return Ok(line.usage.is_some()
                    || matches!(
                        kind,
                        "title" | "thinking_level_change" | "usage" | "model_usage"
                    ));
            }
        }
        Ok(true)
    }
}

/// `setting` is an object with a tier for each vendor or, in older logs, one name.
fn parse_tier(setting: RawJson, vendor: &str) -> ServiceTier {
    if setting.as_json().starts_with('{') {
        return ServiceTier::from_logged_name(&setting.get_field(vendor).to_text());
    }
    match (&*setting.to_text(), vendor) {
        ("priority", _) | ("openai-only", "openai") | ("claude-only", "anthropic") => {
            ServiceTier::Priority
        }
        (name, "openai") => ServiceTier::from_logged_name(name),
        _ => ServiceTier::Standard,
    }
}

impl EntryParser {
    /// Returns the tier that `message` names, else the one that was requested from its provider.
    fn get_tier(&self, message: &Message) -> ServiceTier {
        if !message.service_tier.is_null() {
            return ServiceTier::from_logged_name(&message.service_tier.to_text());
        }
        let provider =
            if *message.provider == *"openrouter" && !message.model.starts_with("anthropic/") {
                &message.model
            } else {
                &message.provider
            };
        match TIER_VENDORS
            .iter()
            .position(|vendor| provider.starts_with(vendor))
        {
            Some(index) if !message.disabled_features.as_json().contains("priority") => {
                self.tiers[index]
            }
            _ => ServiceTier::Standard,
        }
    }
}

/// Marks a response that another agent produced and also logs.
fn mark_mirror(key: RecordKey, message: &Message, recorder: &mut LogRecorder) {
    let thread = message
        .idempotency_key
        .strip_prefix("codex-app-server:")
        .and_then(|rest| rest.split(':').next());
    let source = match &*message.provider {
        _ if thread.is_some() => Agent::Codex,
        "claude-cli" | "claude-bridge" => Agent::Claude,
        "codex-cli" => Agent::Codex,
        "google-gemini-cli" if *message.api == *"cli" => Agent::Gemini,
        _ => return,
    };
    let end = recorder.state.time;
    let start = message
        .timestamp
        .0
        .into_iter()
        .chain(recorder.get_request_start().0)
        .min()
        .unwrap_or(end);
    recorder.mark_mirror(key, source, thread, get_mirror_time_range(start, end));
}

fn record_header(line: &LogLine, path: &Path, recorder: &mut LogRecorder) {
    // A fork names its parent too. Only a subagent's log is in a directory named after the
    // parent's log.
    let parent_log = Path::new(&*line.parent_session);
    let directory = get_ancestor(path, 1);
    let is_subagent =
        get_file_name(parent_log).strip_suffix(".jsonl") == Some(get_file_name(directory));
    let parent =
        is_subagent.then(|| read_session_id(&directory.with_file_name(get_file_name(parent_log))));
    recorder.set_session(SessionRecord {
        name: line.id.unwrap_or(&recorder.get_session().name).to_owned(),
        parent: parent.or_else(|| recorder.get_session().parent.clone()),
        cwd: line.cwd.to_non_empty_string(),
        started: line.timestamp.0,
        ..SessionRecord::default()
    });
}

/// Returns the session id of `log`: from its header, or from its file name if it was deleted.
fn read_session_id(log: &Path) -> String {
    let prefix = jsonl::read_prefix(log);
    let header = prefix
        .lines()
        .map(JsonFields::parse)
        .find(|fields| fields.find_first_field(&["type"]).to_text() == "session");
    let get_id_from_file_name = || {
        get_file_stem(log)
            .rsplit('_')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    header.map_or_else(get_id_from_file_name, |header| {
        header.find_first_field(&["id"]).to_text().into_owned()
    })
}

fn record_response(
    key: RecordKey,
    message: &Message,
    tier: ServiceTier,
    recorder: &mut LogRecorder,
) {
    // OpenClaw's own copy of a message that it delivered.
    if *message.api == *"openclaw-transcript"
        || matches!(&*message.model, "delivery-mirror" | "gateway-injected")
    {
        return recorder.record_response_text(key, || message.content.to_text(|block| block.text));
    }
    if *message.stop_reason == *"error" {
        recorder.record_provider_error(key, &message.error_message, None);
    }
    recorder.set_served_model(
        &message.model,
        message.response_model.unwrap_or(&message.upstream_model),
    );
    recorder.state.tier = tier;
    // OMP requests fast mode from Anthropic instead of a priority tier.
    if tier == ServiceTier::Priority && message.model.starts_with("claude-opus") {
        recorder.correct_model(&format!("{}-fast", &*message.model));
    }
    if message.usage.is_some() || message.error_message.is_empty() {
        let response = message
            .usage
            .map_or(ResponseUsage::from_tokens(None), Usage::to_response)
            .with_id(&message.response_id);
        let has_content =
            message.error_message.is_empty() && !message.content.as_blocks().is_empty();
        recorder.record_request(
            key,
            ResponseUsage {
                started: message.timestamp,
                has_content,
                ..response
            },
        );
        mark_mirror(key, message, recorder);
    }
    recorder.record_response_text(key, || message.content.to_text(|block| block.text));
    for block in message.content.as_blocks() {
        // Some OMP versions nest the call in its block, and the arguments field has two names.
        let Some(call) = block
            .tool_call
            .as_deref()
            .or((*block.kind == *"toolCall").then_some(block))
        else {
            continue;
        };
        let arguments = call.arguments.or(call.input).unwrap_or_default();
        recorder.record_call(
            ToolCallHeader {
                key: key.with_text(&call.id),
                id: &call.id,
                tool: &call.name,
                request: Some(key),
            },
            &arguments.to_text(),
        );
    }
}

fn record_result(key: RecordKey, message: &Message, recorder: &mut LogRecorder) {
    if let Some(usage) = message.usage {
        recorder.record_request(
            key.with_text(&message.tool_call_id).with_text("side"),
            usage.to_response(),
        );
    }
    let details = JsonFields::parse(message.details.as_json());
    match tools::classify_tool(&message.tool_name) {
        ToolKind::Edit => recorder.set_call_target(
            &message.tool_call_id,
            &details.find_first_field(&["path"]).to_text(),
        ),
        ToolKind::Todo => {
            let phases = details
                .find_first_field(&["phases"])
                .parse::<BoundedList<RawJson>>()
                .unwrap_or_default();
            let tasks = phases.iter().flat_map(|phase| {
                phase
                    .get_field("tasks")
                    .parse::<BoundedList<JsonFields>>()
                    .unwrap_or_default()
                    .0
            });
            recorder.set_call_target(
                &message.tool_call_id,
                &tools::format_todo_list(&tasks.collect::<Vec<_>>()),
            );
        }
        _ => {}
    }
    let text = message.content.to_text(|block| block.text);
    let outcome = match details.find_first_field(&["exitCode"]).parse::<i64>() {
        Some(code) if code != 0 => ToolOutcome::Failed,
        _ if details.find_first_field(&["status"]).to_text() == "running" => ToolOutcome::Unknown,
        _ if message.is_error != Some(true) => ToolOutcome::Passed,
        _ if text.ends_with("aborted") || text.starts_with("Skipped due to") => {
            ToolOutcome::Stopped
        }
        _ => ToolOutcome::Failed,
    };
    if let Some(duration_ms) = details
        .find_first_field(&["wallTimeMs", "durationMs"])
        .parse()
        .and_then(LoggedCount::to_nonzero)
    {
        recorder.set_call_duration(&message.tool_call_id, duration_ms);
    }
    let stable_output = text
        .rsplit_once("\nWall time: ")
        .map_or(&*text, |(output, _)| output);
    recorder.record_result(
        &message.tool_call_id,
        outcome,
        &ToolOutput::from(stable_output),
    );
}
