//! Claude Code: one line per content block, each with the cumulative usage of its response.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use rowel_agents::paths::{get_ancestor, get_file_name, get_file_stem};
use rowel_core::price::{ServiceTier, TokenCounts};
use serde::{Deserialize, Serialize};

use super::jsonl::{self, LineParser};
use super::{Checkpoint, ReadError, large_values, read_sidecar};
use crate::json::{
    BoundedList, JsonFields, JsonStr, LoggedCost, LoggedCount, LoggedTime, MessageContent,
    ObjectOrDefault, RawJson,
};
use crate::recorder::{CallOrigin, LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput, tools};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    jsonl::read_file::<TranscriptParser>(path, checkpoint, recorder)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct LogLine<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    subtype: JsonStr<'a>,
    uuid: JsonStr<'a>,
    timestamp: LoggedTime,
    session_id: JsonStr<'a>,
    /// In a fork, the session that made this request.
    request_session_id: JsonStr<'a>,
    agent_id: JsonStr<'a>,
    cwd: JsonStr<'a>,
    git_branch: JsonStr<'a>,
    request_id: JsonStr<'a>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    message: Option<Box<Message<'a>>>,
    data: Option<Box<SubagentProgress<'a>>>,
    attachment: Option<Attachment<'a>>,
    compact_metadata: RawJson<'a>,
    error: RawJson<'a>,
    retry_in_ms: LoggedCount,
    #[serde(rename = "costUSD")]
    cost: LoggedCost,
    /// The first tool result, if it was stripped from the line.
    #[serde(skip)]
    stripped_result: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    id: JsonStr<'a>,
    model: JsonStr<'a>,
    content: MessageContent<'a, ContentBlock<'a>>,
    usage: Option<Box<Usage<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ContentBlock<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    text: Option<RawJson<'a>>,
    thinking: RawJson<'a>,
    id: JsonStr<'a>,
    name: JsonStr<'a>,
    input: ObjectOrDefault<JsonFields<'a>>,
    tool_use_id: JsonStr<'a>,
    content: RawJson<'a>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Usage<'a> {
    input_tokens: LoggedCount,
    output_tokens: LoggedCount,
    cache_read_input_tokens: LoggedCount,
    cache_creation_input_tokens: LoggedCount,
    cache_creation: Option<CacheWriteTokens>,
    speed: JsonStr<'a>,
    service_tier: JsonStr<'a>,
    inference_geo: JsonStr<'a>,
    iterations: RawJson<'a>,
    /// These two belong to an iteration.
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    model: JsonStr<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheWriteTokens {
    ephemeral_5m_input_tokens: LoggedCount,
    ephemeral_1h_input_tokens: LoggedCount,
}

impl Usage<'_> {
    fn to_token_counts(&self) -> TokenCounts {
        let counts = [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
        ];
        // A compaction copies the last response with these counts zeroed, and keeps their
        // breakdown.
        let writes = self
            .cache_creation
            .filter(|_| counts != [LoggedCount(0); 4])
            .unwrap_or_default();
        let cache_write_1h = writes.ephemeral_1h_input_tokens.0;
        TokenCounts {
            input: self.input_tokens.0,
            output: self.output_tokens.0,
            cache_read: self.cache_read_input_tokens.0,
            cache_write: self
                .cache_creation_input_tokens
                .0
                .max(writes.ephemeral_5m_input_tokens.0 + cache_write_1h),
            cache_write_1h,
        }
    }

    /// Anthropic's priority tier is a capacity commitment at the standard rates.
    fn get_tier(&self) -> ServiceTier {
        match (&*self.service_tier, &*self.inference_geo) {
            ("batch", _) => ServiceTier::Batch,
            (_, "us") => ServiceTier::UsOnly,
            _ => ServiceTier::Standard,
        }
    }

    /// Returns the iterations that the response's own counts exclude, each with its index.
    fn list_extra_iterations(&self) -> Vec<(usize, Usage<'_>)> {
        if self.iterations.is_null() {
            return Vec::new();
        }
        let json = self.iterations.as_json();
        let has_fallback = json.contains("fallback_message");
        if !has_fallback && !json.contains("advisor_message") && !json.contains("compaction") {
            return Vec::new();
        }
        let is_extra = |(_, iteration): &(usize, Usage)| match &*iteration.kind {
            "advisor_message" | "compaction" => true,
            // An attempt that was declined is billed only if it produced output.
            "message" => has_fallback && iteration.output_tokens.0 > 0,
            _ => false,
        };
        self.iterations
            .parse::<BoundedList<Usage>>()
            .unwrap_or_default()
            .0
            .into_iter()
            .enumerate()
            .filter(is_extra)
            .collect()
    }
}

/// The usage in an event of `--output-format stream-json`.
pub struct EventUsage {
    /// `None` if the event belongs to the main agent's latest response.
    pub response_id: Option<RecordKey>,
    /// `None` in the event that has the final counts.
    pub model: Option<String>,
    pub tokens: TokenCounts,
    pub is_subagent: bool,
}

/// Returns the usage in `line`, an event on stdout, if it has any.
pub fn parse_stdout_event(line: &[u8]) -> Option<EventUsage> {
    let text = crate::json::decode_utf8_lossy(line);
    let fields = JsonFields::parse(&text);
    let get_field = |name| fields.find_first_field(&[name]);
    let event = get_field("event");
    let message = match &*get_field("type").to_text() {
        "assistant" => get_field("message"),
        "stream_event" if event.get_field("type").to_text() == "message_start" => {
            event.get_field("message")
        }
        "stream_event" => event,
        _ => return None,
    };
    let message: Message = message.parse()?;
    let response_id = (message.id.to_non_empty_string())
        .or_else(|| JsonStr(get_field("api_message_id").to_text()).to_non_empty_string());
    Some(EventUsage {
        response_id: response_id.as_deref().map(RecordKey::from_text),
        model: message.model.to_non_empty_string(),
        tokens: message.usage?.to_token_counts(),
        is_subagent: !get_field("parent_tool_use_id").is_null(),
    })
    .filter(|usage| usage.tokens.get_total() > 0)
}

/// A subagent's record inside its parent's log, which may be the only copy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct SubagentProgress<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    agent_id: JsonStr<'a>,
    message: ObjectOrDefault<Box<LogLine<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Attachment<'a> {
    /// A call that has no assistant line, such as a compaction, has first `sent` and then `came`.
    sent: RawJson<'a>,
    came: RawJson<'a>,
    #[serde(rename = "type")]
    kind: RawJson<'a>,
    prompt: RawJson<'a>,
    command_mode: RawJson<'a>,
    origin: RawJson<'a>,
    is_meta: RawJson<'a>,
}

impl Attachment<'_> {
    /// Returns whether it is a prompt that the user typed during a turn, which has no other record.
    fn is_queued_prompt(&self) -> bool {
        self.kind.as_json() == r#""queued_command""#
            && matches!(&*self.command_mode.to_text(), "" | "prompt")
            && matches!(&*self.origin.get_field("kind").to_text(), "" | "human")
            && self.is_meta.as_json() != "true"
    }
}

#[derive(Default, Serialize, Deserialize)]
struct TranscriptParser {
    /// The type of subagent that this file belongs to.
    #[serde(rename = "agent")]
    subagent_type: Option<String>,
    /// The directory that the user gave to Cowork, whose records name a temporary one.
    selected_directory: Option<String>,
    #[serde(rename = "last")]
    last_response: Option<LastResponse>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastResponse {
    id: RecordKey,
    request_id: Option<RecordKey>,
    tokens: TokenCounts,
    key: RecordKey,
}

/// Record types that a session has even before its first prompt.
const METADATA_RECORD_TYPES: [&str; 11] = [
    "summary",
    "file-history-snapshot",
    "queue-operation",
    "progress",
    "attachment",
    "mode",
    "permission-mode",
    "last-prompt",
    "cost-state",
    "atis-latch",
    "api-request-route",
];

/// Prefixes of user records that Claude Code generates.
const GENERATED_MESSAGE_PREFIXES: [&str; 5] = [
    "<task-notification>",
    "<local-command-",
    "<bash-stdout>",
    "[Request interrupted",
    "Caveat: The messages below",
];

/// Precedes the instruction that the user gave on rejecting a tool call.
const REJECTION_MARKER: &str = "the user said:";

/// Substrings of errors for commands that were not executed.
const NOT_EXECUTED_MARKERS: [&str; 7] = [
    "Sibling tool call errored",
    "Cancelled: parallel tool call",
    "user doesn't want to",
    "[Request interrupted",
    "requires approval",
    "requested permissions",
    "Permission to use",
];

impl LineParser for TranscriptParser {
    const STRICT_RECORD_TYPES: &[&str] = &["user", "assistant"];

    fn init_session(&mut self, path: &Path, recorder: &mut LogRecorder) {
        if get_file_name(path).starts_with("agent-") {
            let meta = read_sidecar(&path.with_extension("meta.json"));
            self.subagent_type = JsonStr(
                JsonFields::parse(&meta)
                    .find_first_field(&["agentType"])
                    .to_text(),
            )
            .to_non_empty_string();
        }
        if path
            .to_string_lossy()
            .contains("/local-agent-mode-sessions/")
            && let Some(home) = path
                .ancestors()
                .find(|directory| directory.ends_with(".claude"))
        {
            let description = read_sidecar(&get_ancestor(home, 1).with_added_extension("json"));
            let directories = JsonFields::parse(&description)
                .find_first_field(&["userSelectedFolders"])
                .to_text();
            self.selected_directory = directories.lines().next().map(str::to_owned);
        }
        recorder.set_session(SessionRecord {
            name: get_file_stem(path).to_owned(),
            ..SessionRecord::default()
        });
    }

    fn parse_line(
        &mut self,
        text: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        if is_heartbeat(text) {
            return Ok(true);
        }
        static LARGE_VALUE_KEYS: LazyLock<[Finder; 2]> = LazyLock::new(|| {
            [r#""type":"tool_result","content":"#, r#""toolUseResult":"#].map(Finder::new)
        });
        let (stripped_line, stripped_result) =
            large_values::strip_large_values(text, &*LARGE_VALUE_KEYS);
        let mut line: LogLine = serde_json::from_str(&stripped_line)?;
        line.stripped_result = stripped_result;
        let root = if line.session_id.is_empty() {
            get_file_stem(path)
        } else {
            &line.session_id
        };
        match (&*line.kind, line.data.take(), &line.attachment) {
            ("user" | "assistant" | "system", ..) => {
                let is_copy =
                    line.agent_id.is_empty() && line.request_session_id.unwrap_or(root) != root;
                let session = if is_copy {
                    &line.request_session_id
                } else {
                    root
                };
                // The prompt of an auxiliary call is generated by Claude Code.
                if *line.agent_id != *"model-calls" {
                    self.select_session(session, &line.agent_id, is_copy, &line, recorder);
                    if is_copy {
                        recorder.reassign_fork_records(root);
                    }
                    self.record_line(&line, recorder);
                }
            }
            ("progress", Some(data), _)
                if *data.kind == *"agent_progress" && !data.agent_id.is_empty() =>
            {
                let request_start = recorder.get_request_start();
                recorder.set_request_start(LoggedTime(None));
                self.select_session(root, &data.agent_id, true, &line, recorder);
                // Its prompts are split and have new ids, so only responses and results are
                // recorded.
                self.record_line(
                    &LogLine {
                        is_meta: Some(true),
                        stripped_result,
                        ..*data.message.0
                    },
                    recorder,
                );
                recorder.set_request_start(request_start);
            }
            ("attachment", _, Some(call)) if !(call.sent.is_null() && call.came.is_null()) => {
                self.select_session(root, "", true, &line, recorder);
                record_auxiliary_call(call, &line, recorder);
            }
            ("attachment", _, Some(attachment)) if attachment.is_queued_prompt() => {
                self.select_session(root, &line.agent_id, false, &line, recorder);
                let key = RecordKey::from_text("claude")
                    .with_text(&line.uuid)
                    .with_number(recorder.state.time);
                self.record_typed_text(key, &attachment.prompt.to_text(), recorder);
            }
            (kind, ..) => return Ok(METADATA_RECORD_TYPES.contains(&kind)),
        }
        Ok(true)
    }
}

/// Returns whether `line` is a progress record of a hook or command, and is not a truncated record
/// followed by another.
fn is_heartbeat(line: &str) -> bool {
    static MARKERS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [r#""progress","data":{"type":""#, r#"{"parentUuid":"#].map(Finder::new));
    let [progress, record] = &*MARKERS;
    let line = line.as_bytes();
    let rest = progress
        .find(&line[..line.len().min(500)])
        .map(|index| &line[index + progress.needle().len()..]);
    rest.is_some_and(|rest| {
        !rest.starts_with(b"agent_") && rest.ends_with(b"\"}") && record.find(rest).is_none()
    })
}

impl TranscriptParser {
    fn select_session(
        &self,
        root: &str,
        agent_id: &str,
        is_relayed: bool,
        line: &LogLine,
        recorder: &mut LogRecorder,
    ) {
        let (name, parent) = if agent_id.is_empty() {
            (root, None)
        } else {
            (agent_id, Some(root))
        };
        let current = recorder.get_session();
        if current.name != name
            || current.parent.as_deref() != parent
            || (current.cwd.is_none() && !line.cwd.is_empty())
        {
            let subagent_type = self.subagent_type.clone().filter(|_| !is_relayed);
            let parent = parent.map(str::to_owned);
            recorder.set_session(SessionRecord {
                name: name.to_owned(),
                parent,
                subagent_type,
                cwd: self
                    .selected_directory
                    .clone()
                    .or_else(|| line.cwd.to_non_empty_string()),
                ..SessionRecord::default()
            });
        }
        recorder.is_relayed = is_relayed;
        recorder.set_time(line.timestamp);
        recorder.set_branch(&line.git_branch);
    }

    fn record_line(&mut self, line: &LogLine, recorder: &mut LogRecorder) {
        recorder.set_time(line.timestamp);
        let key = RecordKey::from_text("claude")
            .with_text(&line.uuid)
            .with_number(recorder.state.time);
        match (&*line.kind, &*line.subtype, &line.message) {
            ("assistant", _, Some(message)) if line.is_api_error_message == Some(true) => {
                let error_text = message.content.to_text(|block| block.text);
                recorder.record_provider_error(
                    key,
                    format!("{} {error_text}", line.error.to_text()).trim(),
                    None,
                );
            }
            ("assistant", _, Some(message)) if *message.model != *"<synthetic>" => {
                self.record_response(key, line, message, recorder)
            }
            ("user", _, Some(message)) => self.record_user_line(key, line, message, recorder),
            ("system", "compact_boundary", _) => {
                recorder.record_compaction(
                    key,
                    line.compact_metadata
                        .get_field("durationMs")
                        .parse()
                        .and_then(LoggedCount::to_nonzero),
                );
            }
            ("system", "api_error", _) => {
                let error = JsonFields::parse(line.error.as_json());
                let error_text = error
                    .find_first_field(&["formatted", "message", "error"])
                    .to_text();
                let status = error.find_first_field(&["status"]).to_text();
                let error_text = error_text.trim_start_matches(&*status).trim();
                recorder.record_provider_error(
                    key,
                    format!("{status} {error_text}").trim(),
                    line.retry_in_ms.to_nonzero(),
                );
            }
            _ => {}
        }
    }

    fn record_response(
        &mut self,
        line_key: RecordKey,
        line: &LogLine,
        message: &Message,
        recorder: &mut LogRecorder,
    ) {
        let tokens = message.usage.as_deref().map(Usage::to_token_counts);
        let key = self.compute_response_key(
            line,
            message,
            tokens.unwrap_or_default(),
            recorder.state.time,
        );
        match &message.usage {
            Some(usage) if *usage.speed == *"fast" => {
                recorder.set_model(&format!("{}-fast", &*message.model))
            }
            _ => recorder.set_model(&message.model),
        }
        recorder.state.tier = message
            .usage
            .as_deref()
            .map(Usage::get_tier)
            .unwrap_or_default();
        let blocks = message.content.as_blocks();
        let get_block_size = |block: &ContentBlock| {
            let values = block.input.0.0.iter().map(|(_, value)| *value);
            values
                .chain(block.text)
                .chain([block.thinking])
                .map(|raw| raw.as_json().len())
                .sum::<usize>()
        };
        recorder.record_request(
            key,
            ResponseUsage {
                content_bytes: blocks.iter().map(get_block_size).sum(),
                has_content: !blocks.is_empty(),
                logged_cost: line.cost.0,
                ..ResponseUsage::from_tokens(tokens).with_id(&message.id)
            },
        );

        for (index, iteration) in message
            .usage
            .iter()
            .flat_map(|usage| usage.list_extra_iterations())
        {
            recorder.record_auxiliary_request(
                key.with_number(index as i64),
                &iteration.model,
                ResponseUsage::from_tokens(iteration.to_token_counts()),
            );
        }
        recorder.record_response_text(line_key, || message.content.to_text(|block| block.text));
        for block in blocks.iter().filter(|block| *block.kind == *"tool_use") {
            let call = ToolCallHeader {
                key: key.with_text(&block.id),
                id: &block.id,
                tool: &block.name,
                request: Some(key),
            };
            let kind = tools::classify_tool(call.tool);
            let target =
                tools::extract_target(kind, &block.input.0, recorder.get_session().cwd.as_deref());
            recorder.record_call_with_target(call, kind, &target, CallOrigin::Model);
            if call.tool == "ExitPlanMode" {
                recorder.record_response_text(call.key, || {
                    block.input.0.find_first_field(&["plan"]).to_text()
                });
            }
        }
    }

    /// Returns the key of a response. Anthropic's message ids are unique, but a proxy may reuse one
    /// id and drop the request id; then the prompt token counts, which are constant within a
    /// response, distinguish responses.
    fn compute_response_key(
        &mut self,
        line: &LogLine,
        message: &Message,
        tokens: TokenCounts,
        time: i64,
    ) -> RecordKey {
        let id = RecordKey::from_text("claude")
            .with_text(message.id.unwrap_or(line.request_id.unwrap_or(&line.uuid)));
        let request_id =
            (!line.request_id.is_empty()).then(|| RecordKey::from_text(&line.request_id));
        let same_id = self.last_response.filter(|last| last.id == id);
        let is_continuation = |last: &LastResponse| match (last.request_id, request_id) {
            (Some(last), Some(this)) if last == this => true,
            _ => {
                last.tokens.get_prompt_total() == 0
                    || id.with_prompt_tokens(last.tokens) == id.with_prompt_tokens(tokens)
            }
        };
        let key = match same_id.filter(is_continuation) {
            Some(last) => last.key,
            None if same_id.is_none() && request_id.is_some() && message.id.starts_with("msg_") => {
                id
            }
            None if tokens.get_prompt_total() == 0 => id.with_number(time),
            None => id.with_prompt_tokens(tokens),
        };
        self.last_response = Some(LastResponse {
            id,
            request_id,
            tokens,
            key,
        });
        key
    }
}

impl TranscriptParser {
    fn record_user_line(
        &self,
        key: RecordKey,
        line: &LogLine,
        message: &Message,
        recorder: &mut LogRecorder,
    ) {
        recorder.mark_request_start();
        let is_typed = line.is_meta != Some(true) && line.is_compact_summary != Some(true);
        let mut has_results = false;
        for block in message
            .content
            .as_blocks()
            .iter()
            .filter(|block| *block.kind == *"tool_result")
        {
            has_results = true;
            let json = block.content.as_json();
            let output = ToolOutput::from_json(
                line.stripped_result
                    .filter(|_| json == large_values::PLACEHOLDER)
                    .unwrap_or(json),
            );
            let outcome = match (block.is_error, output.get_prefix()) {
                (Some(true), prefix) if prefix.starts_with("Exit code") => ToolOutcome::Failed,
                (Some(true), prefix)
                    if NOT_EXECUTED_MARKERS
                        .iter()
                        .any(|phrase| prefix.contains(phrase)) =>
                {
                    ToolOutcome::Stopped
                }
                (Some(true), _) => ToolOutcome::Failed,
                (_, prefix) if prefix.starts_with("Command running in background") => {
                    ToolOutcome::Unknown
                }
                _ => ToolOutcome::Passed,
            };
            recorder.record_result(&block.tool_use_id, outcome, &output);
            if is_typed
                && outcome == ToolOutcome::Stopped
                && let Some((_, instruction)) = output.decode_text().split_once(REJECTION_MARKER)
            {
                self.record_typed_text(key.with_text(&block.tool_use_id), instruction, recorder);
            }
        }
        if is_typed {
            let text = message.content.to_text(|block| block.text);
            if let Some(command) = text.strip_prefix("<bash-input>") {
                self.record_typed_text(
                    key,
                    &format!("! {}", command.trim_end_matches("</bash-input>")),
                    recorder,
                );
            } else if !has_results {
                record_prompt(key, &text, recorder);
            } else if !text.is_empty() && !text.starts_with("<system-reminder>") {
                self.record_typed_text(key, &text, recorder);
            }
        }
    }

    /// Records text that the user typed outside an ordinary prompt.
    fn record_typed_text(&self, key: RecordKey, text: &str, recorder: &mut LogRecorder) {
        record_prompt(key, text, recorder);
        if let Some(last) = self.last_response {
            recorder.anchor_prompt(key, last.key);
        }
    }
}

fn record_prompt(key: RecordKey, text: &str, recorder: &mut LogRecorder) {
    if !GENERATED_MESSAGE_PREFIXES
        .iter()
        .any(|prefix| text.starts_with(prefix))
    {
        recorder.record_prompt(key, parse_slash_command(text).as_deref().unwrap_or(text));
    }
}

/// Reconstructs a slash command as the user typed it.
fn parse_slash_command(text: &str) -> Option<String> {
    let get_tag_content = |tag: &str| {
        text.split_once(&format!("<{tag}>"))?
            .1
            .split(&format!("</{tag}>"))
            .next()
    };
    let name = text
        .starts_with("<command-")
        .then(|| get_tag_content("command-name"))??;
    Some(format!(
        "{name} {}",
        get_tag_content("command-args").unwrap_or_default()
    ))
}

fn record_auxiliary_call(call: &Attachment, line: &LogLine, recorder: &mut LogRecorder) {
    if !call.sent.is_null() {
        recorder.set_model(&call.sent.get_field("model").to_text());
        recorder.mark_request_start();
    }
    if let Some(Some(usage)) = call.came.get_field("usage").parse::<Option<Usage>>() {
        let request_id = JsonStr(call.came.get_field("requestId").to_text());
        recorder.record_request(
            RecordKey::from_text("claude").with_text(request_id.unwrap_or(&line.uuid)),
            ResponseUsage::from_tokens(usage.to_token_counts()),
        );
    }
}
