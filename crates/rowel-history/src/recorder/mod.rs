//! The API through which a log reader emits records.
//!
//! A [`LogRecorder`] is stateful: a reader sets the current session, time, model and branch as it
//! parses them, and each record inherits those values. All text is redacted here, before it can be
//! written to disk.

mod batch;
mod output;
mod parse_stats;
pub mod tools;

use std::ops::Range;

use rowel_core::price::{ServiceTier, TokenCounts};
use rowel_core::{Agent, REDACTOR_VERSION, StrExt, redact_secrets};
use rowel_policy::assignment;
use serde::{Deserialize, Serialize};

pub use self::batch::RecordBatch;
pub use self::output::{ToolOutput, parse_number_after};
pub use self::parse_stats::ParseStats;
use crate::ids::{LogId, SessionId};
use crate::json::LoggedTime;
use crate::records::{
    EventKind, EventRecord, ImportDepth, Merge, MessageKind, MessageText, MirroredRequest,
    Ownership, RateLimitSample, RecordKey, RecordOrigin, RequestRecord, SessionRecord,
    ToolCallDetail, ToolCallRecord, ToolKind, ToolOutcome,
};

const TEXT_BATCH_RECORD_COUNT: usize = 2_000;
const USAGE_BATCH_RECORD_COUNT: usize = 4_000;
const MAX_ERROR_EXAMPLE_COUNT: usize = 3;
const REDACTION_MARGIN_BYTES: usize = 500;
const MAX_DETAIL_BYTES: usize = 120;
const MAX_TARGET_BYTES: usize = 2_000;
const MAX_ERROR_BYTES: usize = 1_000;
const MAX_MESSAGE_BYTES: usize = 1_000_000;
/// Bounds the calls without a result that a checkpoint accumulates.
const MAX_OPEN_CALL_COUNT: usize = 512;
/// Text averages four bytes per token. A response above this ratio has not logged its final output
/// count.
const MAX_BYTES_PER_TOKEN: usize = 16;

/// The recorder state that a checkpoint saves for the next import.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecorderState {
    pub line: i64,
    pub time: i64,
    #[serde(rename = "tally")]
    pub stats: ParseStats,
    session: SessionRecord,
    model: String,
    /// See [`RequestRecord::corrects_model`].
    corrects_model: bool,
    pub tier: ServiceTier,
    branch: String,
    /// The timestamp of the last prompt or tool result, which starts the next request.
    #[serde(rename = "asked")]
    request_start: Option<i64>,
    #[serde(rename = "open")]
    open_calls: Vec<PendingToolCall>,
    /// Calls that were logged before their request.
    #[serde(rename = "unlinked")]
    unlinked_calls: Vec<RecordKey>,
}

impl RecorderState {
    /// Returns the initial state for the next session of a multi-session database.
    pub fn from_previous(previous: &Self) -> Self {
        Self {
            time: previous.time,
            stats: previous.stats.clone(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PendingToolCall {
    id: RecordKey,
    key: RecordKey,
    /// Whether the call's result is user input.
    is_question: bool,
}

/// The usage data of a model response.
#[derive(Clone, Copy, Debug)]
pub struct ResponseUsage {
    /// `None` where the agent logged no usage.
    pub tokens: Option<TokenCounts>,
    pub count: i64,
    /// Defaults to the time of the last prompt or tool result.
    pub started: LoggedTime,
    /// Defaults to the recorder's current time.
    pub ended: LoggedTime,
    /// The size of its logged text and arguments.
    pub content_bytes: usize,
    /// Whether the model produced any output, in which case zero output tokens are an undercount.
    pub has_content: bool,
    /// Whether the log marks `tokens` as possibly too low.
    pub is_incomplete: bool,
    pub id: Option<RecordKey>,
    /// In 10⁻¹² USD; zero if the log records none.
    pub logged_cost: i64,
}

impl ResponseUsage {
    pub fn from_tokens(tokens: impl Into<Option<TokenCounts>>) -> Self {
        Self {
            tokens: tokens.into(),
            count: 1,
            started: LoggedTime(None),
            ended: LoggedTime(None),
            content_bytes: 0,
            has_content: false,
            is_incomplete: false,
            id: None,
            logged_cost: 0,
        }
    }

    /// Sets the provider's response id, unless `id` is empty.
    pub fn with_id(self, id: &str) -> Self {
        Self {
            id: (!id.is_empty()).then(|| RecordKey::from_text(id)),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ToolCallHeader<'a> {
    pub key: RecordKey,
    /// The id by which the result refers to the call.
    pub id: &'a str,
    pub tool: &'a str,
    /// `None` links it to the next request.
    pub request: Option<RecordKey>,
}

/// What made a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOrigin {
    Model,
    /// A script that the model called, which makes the call a nested one.
    Script,
}

/// Receives each batch with its checkpoint, if any. Returns false to stop reading.
pub type BatchSink<'s> = &'s mut dyn FnMut(RecordBatch, Option<String>) -> bool;

/// The records that a caller needs. A reader of a database with many sessions may omit all others.
pub struct SessionFilter {
    /// The names of the sessions, whose subagents are needed too.
    pub sessions: foldhash::HashSet<String>,
    /// The earliest time, in Unix milliseconds.
    pub start: i64,
}

impl SessionFilter {
    pub fn is_selected(&self, session: &SessionRecord) -> bool {
        (session.parent.iter().chain([&session.name])).any(|name| self.sessions.contains(name))
    }
}

pub struct LogRecorder<'s> {
    pub state: RecorderState,
    /// `None` if every record is needed.
    pub session_filter: Option<&'s SessionFilter>,
    /// Whether the current records are second-hand copies of another session's records.
    pub is_relayed: bool,
    depth: ImportDepth,
    batch: RecordBatch,
    /// The index of the current session in the batch, once it has a record there.
    session_index: Option<usize>,
    sink: BatchSink<'s>,
}

impl<'s> LogRecorder<'s> {
    /// Creates a recorder. `time` is the timestamp used until the log provides one.
    pub fn new(depth: ImportDepth, time: i64, sink: BatchSink<'s>) -> Self {
        let state = RecorderState {
            time,
            ..RecorderState::default()
        };
        Self {
            state,
            session_filter: None,
            is_relayed: false,
            depth,
            batch: RecordBatch::default(),
            session_index: None,
            sink,
        }
    }

    pub fn is_text_enabled(&self) -> bool {
        self.depth == ImportDepth::Text
    }

    pub fn is_full(&self) -> bool {
        self.batch.len()
            >= if self.is_text_enabled() {
                TEXT_BATCH_RECORD_COUNT
            } else {
                USAGE_BATCH_RECORD_COUNT
            }
    }

    pub fn add_bytes_read(&mut self, byte_count: usize) {
        self.batch.byte_count += byte_count as u64;
    }

    /// Sends the current batch to the sink. Fails with `Interrupted` if the sink is closed.
    pub fn flush_batch(&mut self, checkpoint: Option<String>) -> std::io::Result<()> {
        let batch = self.take_batch();
        if (self.sink)(batch, checkpoint) {
            Ok(())
        } else {
            Err(std::io::ErrorKind::Interrupted.into())
        }
    }

    pub fn take_batch(&mut self) -> RecordBatch {
        self.session_index = None;
        self.batch.update_session_time_ranges();
        std::mem::take(&mut self.batch)
    }

    pub fn record_parse_error(&mut self, cause: &str) {
        // `cause` may quote the log, so it is only stored, redacted.
        tracing::trace!(line = self.state.line, "skipping a malformed record");
        let stats = &mut self.state.stats;
        let example = (
            self.state.line,
            redact_and_truncate(cause, MAX_DETAIL_BYTES),
        );
        // A database session is read again whenever it grows.
        if !stats.examples.contains(&example) {
            stats.malformed_count += 1;
            stats.examples.push(example);
            stats.examples.truncate(MAX_ERROR_EXAMPLE_COUNT);
        }
    }

    pub fn get_session(&self) -> &SessionRecord {
        &self.state.session
    }

    /// Sets the current session. If it has a start time, every older record counts as inherited.
    pub fn set_session(&mut self, mut session: SessionRecord) {
        session.remote = session
            .remote
            .as_deref()
            .map(crate::project::normalize_remote_url);
        self.state.session = session;
        self.session_index = None;
    }

    /// Registers `name` as a subagent of the current session, for a subagent whose log omits its
    /// parent.
    pub fn register_subagent(&mut self, name: &str, subagent_type: Option<String>) {
        let parent = Some(self.state.session.name.clone());
        self.batch.sessions.push(SessionRecord {
            name: name.to_owned(),
            parent,
            subagent_type,
            ..SessionRecord::default()
        });
    }

    /// Reassigns the batched records of the session `fork` to the current session, from which they
    /// were copied.
    pub fn reassign_fork_records(&mut self, fork: &str) {
        let Some(fork) = self
            .batch
            .sessions
            .iter()
            .position(|session| session.name == fork)
        else {
            return;
        };
        let original = self.create_origin(RecordKey::default()).session;
        for origin in self
            .batch
            .iter_origins_mut()
            .filter(|origin| origin.session == SessionId(fork as i64))
        {
            origin.session = original;
            origin.ownership = Ownership::Relayed;
        }
    }

    pub fn set_time(&mut self, time: LoggedTime) {
        self.state.time = time.0.unwrap_or(self.state.time);
    }

    pub fn set_model(&mut self, model: &str) {
        set_if_non_empty(&mut self.state.model, model);
        self.state.corrects_model &= model.is_empty();
    }

    /// Sets a model that takes precedence over the id on the request's own record, unless it is
    /// empty.
    pub fn correct_model(&mut self, model: &str) {
        set_if_non_empty(&mut self.state.model, model);
        self.state.corrects_model |= !model.is_empty();
    }

    /// Sets the model of a response whose `served` model id may differ from the `requested` one.
    pub fn set_served_model(&mut self, requested: &str, served: &str) {
        match rowel_core::price::choose_served_model(requested, served) {
            model if model == requested => self.set_model(model),
            model => self.correct_model(model),
        }
    }

    pub fn clear_model(&mut self) {
        self.state.model.clear();
    }

    pub fn set_branch(&mut self, branch: &str) {
        set_if_non_empty(&mut self.state.branch, branch);
    }

    /// Marks the current time as the start of the next request.
    pub fn mark_request_start(&mut self) {
        self.state.request_start = Some(self.state.time);
    }

    pub fn get_request_start(&self) -> LoggedTime {
        LoggedTime(self.state.request_start)
    }

    pub fn set_request_start(&mut self, time: LoggedTime) {
        self.state.request_start = time.0;
    }

    fn create_origin(&mut self, key: RecordKey) -> RecordOrigin {
        self.state.stats.has_records = true;
        let RecorderState {
            session,
            time,
            line,
            ..
        } = &self.state;
        let sessions = &mut self.batch.sessions;
        let session_index = *self.session_index.get_or_insert_with(|| {
            sessions
                .iter()
                .rposition(|existing| existing == session)
                .unwrap_or_else(|| {
                    sessions.push(session.clone());
                    sessions.len() - 1
                })
        });
        let ownership = match session.started {
            _ if self.is_relayed => Ownership::Relayed,
            Some(started) if *time < started => Ownership::Inherited,
            _ => Ownership::Own,
        };
        RecordOrigin {
            session: SessionId(session_index as i64),
            key,
            time: *time,
            log: LogId::default(),
            line: *line,
            ownership,
        }
    }

    /// Records a request. A response with neither usage nor content is a provider error, and is
    /// ignored.
    pub fn record_request(&mut self, key: RecordKey, response: ResponseUsage) {
        let mut min_output_tokens =
            (response.content_bytes / MAX_BYTES_PER_TOKEN).max(response.has_content.into()) as i64;
        if response.is_incomplete {
            min_output_tokens =
                min_output_tokens.max(response.tokens.unwrap_or_default().output + 1);
        }
        let (count, tokens, min_output_tokens) = match response.tokens {
            Some(tokens) if tokens.get_total() > 0 => (response.count, tokens, min_output_tokens),
            Some(_) if min_output_tokens == 0 => return,
            _ => (0, TokenCounts::default(), min_output_tokens.max(1)),
        };
        self.state.stats.count_request();
        for call in std::mem::take(&mut self.state.unlinked_calls) {
            self.update_call(
                call,
                ToolCallDetail {
                    request: Some(key),
                    ..ToolCallDetail::NONE
                },
            );
        }
        let ended = response.ended.0.unwrap_or(self.state.time);
        let request = RequestRecord {
            origin: self.create_origin(key),
            started: response
                .started
                .0
                .or(self.state.request_start)
                .filter(|&started| started <= ended),
            ended,
            model: self.batch.intern_name(&self.state.model),
            branch: self.batch.intern_name(&self.state.branch),
            count,
            tokens: TokenCounts {
                cache_write: tokens.cache_write.max(tokens.cache_write_1h),
                ..tokens
            },
            min_output_tokens,
            response_id: response.id,
            tier: self.state.tier,
            logged_cost: response.logged_cost,
            gateway_match_count: 0,
            is_rerouted: false,
            corrects_model: self.state.corrects_model,
        };
        self.batch.requests.insert_or_merge(request);
    }

    /// Records a request to `model` without changing the current model.
    pub fn record_auxiliary_request(
        &mut self,
        key: RecordKey,
        model: &str,
        response: ResponseUsage,
    ) {
        let main_model = (self.state.model.clone(), self.state.corrects_model);
        self.set_model(model);
        self.record_request(key, response);
        (self.state.model, self.state.corrects_model) = main_model;
    }

    /// Marks the request `key` as a [`MirroredRequest`], or changes the time range of one. Ignores
    /// an unknown `key`.
    pub fn mark_mirror(
        &mut self,
        key: RecordKey,
        source: Agent,
        session: Option<&str>,
        time_range: Range<i64>,
    ) {
        self.batch.mirrors.push(MirroredRequest {
            key,
            source,
            session: session.map(str::to_owned),
            time_range,
        });
    }

    /// Makes the prompt `key` count as forgotten if the record `anchor` is.
    pub fn anchor_prompt(&mut self, key: RecordKey, anchor: RecordKey) {
        self.batch
            .anchors
            .extend([(key, anchor), (key.with_text("prompt"), anchor)]);
    }

    /// Records a call, whose arguments are JSON or, for a patch, plain text.
    pub fn record_call(&mut self, call: ToolCallHeader, arguments: &str) {
        let kind = tools::classify_tool(call.tool);
        let target = tools::parse_target(kind, arguments, self.state.session.cwd.as_deref());
        self.record_call_with_target(call, kind, &target, CallOrigin::Model);
    }

    pub fn record_call_with_target(
        &mut self,
        call: ToolCallHeader,
        kind: ToolKind,
        target: &str,
        caller: CallOrigin,
    ) {
        let id = RecordKey::from_text(call.id);
        self.state.open_calls.retain(|open| open.id != id);
        push_bounded(
            &mut self.state.open_calls,
            PendingToolCall {
                id,
                key: call.key,
                is_question: kind == ToolKind::Wait && tools::is_question_tool(call.tool),
            },
        );
        if call.request.is_none() {
            push_bounded(&mut self.state.unlinked_calls, call.key);
        }
        if kind == ToolKind::Shell {
            self.record_message_text(call.key.with_text("command"), MessageKind::Command, target);
        }
        let call = ToolCallRecord {
            origin: self.create_origin(call.key),
            model: self.batch.intern_name(&self.state.model),
            branch: self.batch.intern_name(&self.state.branch),
            tool: self.batch.intern_name(call.tool),
            kind,
            is_nested: caller == CallOrigin::Script,
            detail: ToolCallDetail {
                request: call.request,
                target: redact_target(target),
                ..ToolCallDetail::NONE
            },
        };
        self.batch.calls.insert_or_merge(call);
    }

    /// Returns the key of the call `id`, if it has no result yet.
    pub fn find_open_call(&self, id: &str) -> Option<RecordKey> {
        let id = RecordKey::from_text(id);
        self.state
            .open_calls
            .iter()
            .rfind(|open| open.id == id)
            .map(|open| open.key)
    }

    /// Completes the open call `id` at the current time.
    pub fn record_result(&mut self, id: &str, outcome: ToolOutcome, output: &ToolOutput) {
        self.mark_request_start();
        let Some(key) = self.find_open_call(id) else {
            return;
        };
        if outcome == ToolOutcome::Passed
            && self
                .state
                .open_calls
                .iter()
                .any(|open| open.key == key && open.is_question)
        {
            self.record_prompt(key.with_text("reply"), &output.decode_text());
            self.anchor_prompt(key.with_text("reply"), key);
        }
        self.state.open_calls.retain(|open| open.key != key);
        if outcome == ToolOutcome::Failed && self.is_text_enabled() {
            self.record_message_text(
                key.with_text("error"),
                MessageKind::Error,
                &output.decode_text(),
            );
        }
        let result_bytes = Some(output.estimate_byte_count());
        let result_digest = Some(output.compute_digest());
        let ended = Some(self.state.time);
        self.update_call(
            key,
            ToolCallDetail {
                outcome,
                ended,
                result_bytes,
                result_digest,
                ..ToolCallDetail::NONE
            },
        );
    }

    /// Sets the target of the open call `id`, whose arguments had none.
    pub fn set_call_target(&mut self, id: &str, target: &str) {
        if let Some(key) = self.find_open_call(id) {
            self.update_call(
                key,
                ToolCallDetail {
                    target: redact_target(target),
                    ..ToolCallDetail::NONE
                },
            );
        }
    }

    /// Sets the duration that the agent measured for the open call `id`, which excludes queueing
    /// time.
    pub fn set_call_duration(&mut self, id: &str, milliseconds: i64) {
        if let Some(key) = self.find_open_call(id) {
            self.update_call(
                key,
                ToolCallDetail {
                    duration: Some(milliseconds),
                    ..ToolCallDetail::NONE
                },
            );
        }
    }

    /// Sets the outcome of a command that continued after its call returned.
    pub fn set_call_outcome(&mut self, call: RecordKey, outcome: ToolOutcome) {
        self.update_call(
            call,
            ToolCallDetail {
                outcome,
                ..ToolCallDetail::NONE
            },
        );
    }

    fn update_call(&mut self, key: RecordKey, detail: ToolCallDetail) {
        match self.batch.calls.get_mut(key) {
            Some(call) => call.detail.merge_fields(detail),
            None => self.batch.call_updates.push((key, detail)),
        }
    }

    pub fn record_prompt(&mut self, key: RecordKey, text: &str) {
        self.mark_request_start();
        let text = assignment::strip_agent_wrapper(text).trim_start_matches(['\r', '\n']);
        if text.trim().is_empty() {
            return;
        }
        let names: Vec<_> = assignment::parse_declared_roles(text)
            .iter()
            .map(ToString::to_string)
            .collect();
        let event = EventRecord {
            notice: assignment::parse_role_notice(text).map(|role| role.to_string()),
            assignment: (!names.is_empty()).then(|| names.join(" ")),
            ..self.create_event(key, EventKind::Prompt, None, text)
        };
        self.batch.events.insert_or_merge(event);
        self.record_message_text(key.with_text("prompt"), MessageKind::Prompt, text);
    }

    pub fn record_notice(&mut self, key: RecordKey, text: &str) {
        let notice = assignment::parse_role_notice(text).map(|role| role.to_string());
        let event = EventRecord {
            notice,
            ..self.create_event(key, EventKind::Notice, None, "")
        };
        self.batch.events.insert_or_merge(event);
    }

    /// Records the text of a response. `text` is called only in a text import.
    pub fn record_response_text<T: AsRef<str>>(
        &mut self,
        key: RecordKey,
        text: impl FnOnce() -> T,
    ) {
        if self.is_text_enabled() {
            self.record_message_text(
                key.with_text("answer"),
                MessageKind::Answer,
                text().as_ref(),
            );
        }
    }

    pub fn record_compaction(&mut self, key: RecordKey, duration: Option<i64>) {
        let event = self.create_event(key, EventKind::Compaction, duration, "");
        self.batch.events.insert_or_merge(event);
    }

    /// Records a provider error. `retry_delay` is the agent's logged delay before its retry, in
    /// milliseconds.
    pub fn record_provider_error(
        &mut self,
        key: RecordKey,
        message: &str,
        retry_delay: Option<i64>,
    ) {
        let event = self.create_event(key, EventKind::ProviderError, retry_delay, message);
        self.batch.events.insert_or_merge(event);
        self.record_message_text(key.with_text("error"), MessageKind::Error, message);
    }

    fn create_event(
        &mut self,
        key: RecordKey,
        kind: EventKind,
        duration: Option<i64>,
        text: &str,
    ) -> EventRecord {
        let detail = redact_and_truncate(text.trim(), MAX_DETAIL_BYTES);
        EventRecord {
            origin: self.create_origin(key),
            kind,
            duration,
            detail,
            notice: None,
            assignment: None,
        }
    }

    fn record_message_text(&mut self, key: RecordKey, kind: MessageKind, text: &str) {
        if self.is_text_enabled() && !text.trim().is_empty() {
            let max_bytes = if kind == MessageKind::Error {
                MAX_ERROR_BYTES
            } else {
                MAX_MESSAGE_BYTES
            };
            let message = MessageText {
                origin: self.create_origin(key),
                kind,
                body: redact_and_truncate(text.trim(), max_bytes),
                redactor_version: REDACTOR_VERSION,
            };
            self.batch.messages.insert_or_merge(message);
        }
    }

    pub fn record_rate_limit(&mut self, sample: RateLimitSample) {
        let limits = &mut self.batch.rate_limits;
        limits.retain(|existing| {
            (&existing.name, existing.window_minutes) != (&sample.name, sample.window_minutes)
        });
        limits.push(sample);
    }
}

fn set_if_non_empty(field: &mut String, value: &str) {
    if !value.is_empty() && field != value {
        value.clone_into(field);
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_OPEN_CALL_COUNT {
        list.remove(0);
    }
    list.push(item);
}

/// Redacts [`REDACTION_MARGIN_BYTES`] beyond `max_bytes` before truncating, because a truncated
/// secret may not be detected.
fn redact_and_truncate(text: &str, max_bytes: usize) -> String {
    let redacted = redact_secrets(text.truncate_end(max_bytes + REDACTION_MARGIN_BYTES));
    redacted.truncate_end(max_bytes).to_owned()
}

/// Redacts `target`. A truncated target ends in a hash of the whole, so that two long commands stay
/// distinct.
fn redact_target(target: &str) -> String {
    let prefix = redact_and_truncate(target, MAX_TARGET_BYTES);
    if target.len() <= MAX_TARGET_BYTES {
        prefix
    } else {
        format!("{prefix}… #{:08x}", RecordKey::from_text(target).0 as u32)
    }
}
