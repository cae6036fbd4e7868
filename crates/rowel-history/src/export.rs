//! Exports all stored data as self-contained records.

use foldhash::HashSet;
use jiff::Timestamp;
use rowel_core::price::{TokenCounts, Usd};
use rowel_store::CorruptionError;
use serde::Serialize;

use crate::dates::to_timestamp;
use crate::ids::NameId;
use crate::records::{
    EventKind, EventRecord, MessageKind, MessageText, RecordOrigin, RequestRecord, ToolCallRecord,
    ToolKind, ToolOutcome,
};
use crate::source::HistorySource;
use crate::tables::TableRecord;
use crate::{Error, History, HistorySelection};

/// One line of `rowel history export`.
#[derive(Serialize)]
pub struct ExportRecord<'a> {
    /// The agent that wrote the session.
    pub source: HistorySource,
    /// The agent's own session id.
    pub session: &'a str,
    /// `None` for a session header.
    #[serde(flatten)]
    pub location: Option<RecordLocation<'a>>,
    /// The type-specific fields.
    #[serde(flatten)]
    pub body: RecordBody<'a>,
}

/// The identity of a record and its position in a log file.
#[derive(Serialize)]
pub struct RecordLocation<'a> {
    /// The record key in hexadecimal. It is identical on every machine that has a copy of the log.
    pub id: String,
    /// The time of the record.
    pub time: Timestamp,
    /// The path of the log file.
    pub file: &'a str,
    /// The line number in `file`.
    pub line: i64,
}

/// The type-specific fields of an [`ExportRecord`].
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum RecordBody<'a> {
    /// The header that precedes a session's records.
    Session {
        /// The parent session id, for a subagent.
        parent: Option<&'a str>,
        /// The subagent type.
        agent: Option<&'a str>,
        /// The session's latest role.
        role: Option<&'a str>,
        /// The working directory.
        cwd: Option<&'a str>,
        /// The project name.
        project: Option<&'a str>,
        /// The start time of the session.
        started: Option<Timestamp>,
        /// The end time of the session.
        ended: Option<Timestamp>,
    },
    /// A model request.
    Request {
        /// The model name.
        model: &'a str,
        /// The git branch.
        branch: &'a str,
        /// The number of requests that this record sums.
        requests: i64,
        /// The token counts.
        #[serde(flatten)]
        tokens: TokenCounts,
        /// `None` if the model has no price.
        cost_usd: Option<Usd>,
        /// `None` if the log has no start time.
        duration_ms: Option<i64>,
        /// Whether the logged output token count is below the estimated minimum.
        undercounted: bool,
    },
    /// A tool call.
    ToolCall {
        /// The tool name.
        tool: &'a str,
        /// The tool category.
        kind: ToolKind,
        /// The command, path or query that the call operates on.
        target: &'a str,
        /// The result status.
        outcome: ToolOutcome,
        /// Whether a script made the call.
        nested: bool,
        /// The key of the request that made the call.
        request: Option<String>,
        /// The time of the result.
        ended: Option<Timestamp>,
        /// `None` if the call was not timed.
        duration_ms: Option<i64>,
        /// The size of the result.
        result_bytes: Option<i64>,
    },
    /// A prompt, compaction, provider error or notice.
    Event {
        /// The event type.
        kind: EventKind,
        /// A truncated copy of the event's text.
        detail: &'a str,
        /// `None` if the event was not timed.
        duration_ms: Option<i64>,
    },
    /// Stored message text.
    Text {
        /// The message type.
        kind: MessageKind,
        /// The text, with secrets redacted.
        text: &'a str,
    },
}

impl History {
    /// Calls `visit` with each selected session's header and then its records in order.
    ///
    /// One session is in memory at a time. It is read completely before its first record is
    /// visited, so a read error never splits one.
    pub fn export_records(
        &self,
        selection: &HistorySelection,
        visit: &mut dyn FnMut(&ExportRecord) -> std::io::Result<()>,
    ) -> Result<(), Error> {
        let scope = self.resolve_scope(selection)?;
        let profiles = self.load_profiles(&scope)?;
        let paths = self.load_log_paths()?;
        let name_ids: HashSet<NameId> = self
            .db
            .prepare("SELECT id FROM names")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let format_key = |key: crate::records::RecordKey| format!("{:016x}", key.0);
        for (session_id, session) in scope.iter_selected_sessions() {
            let requests = RequestRecord::load_by_session(&self.db, session_id)?;
            let calls = ToolCallRecord::load_by_session(&self.db, session_id)?;
            let events = EventRecord::load_by_session(&self.db, session_id)?;
            let texts = MessageText::load_by_session(&self.db, session_id)?;
            let mut used_name_ids = (requests
                .iter()
                .flat_map(|request| [request.model, request.branch]))
            .chain(calls.iter().map(|call| call.tool));
            if let Some(name_id) = used_name_ids.find(|name_id| !name_ids.contains(name_id)) {
                return Err(CorruptionError(format!("name {name_id} is missing")).into());
            }
            let mut records: Vec<(RecordOrigin, RecordBody)> = Vec::new();
            records.extend(events.iter().map(|event| {
                (
                    event.origin,
                    RecordBody::Event {
                        kind: event.kind,
                        detail: &event.detail,
                        duration_ms: event.duration,
                    },
                )
            }));
            records.extend(requests.iter().map(|request| {
                let body = RecordBody::Request {
                    model: scope.get_name(request.model),
                    branch: scope.get_name(request.branch),
                    requests: request.count,
                    tokens: request.tokens,
                    cost_usd: scope.compute_cost(&request.into()),
                    duration_ms: request.get_duration(),
                    undercounted: request.tokens.output < request.min_output_tokens,
                };
                (request.origin, body)
            }));
            records.extend(calls.iter().map(|call| {
                let body = RecordBody::ToolCall {
                    tool: scope.get_name(call.tool),
                    kind: call.kind,
                    target: &call.detail.target,
                    outcome: call.detail.outcome,
                    nested: call.is_nested,
                    request: call
                        .detail
                        .request
                        .filter(|&request| request != call.origin.key)
                        .map(format_key),
                    ended: call.detail.ended.map(to_timestamp),
                    duration_ms: call.get_duration(),
                    result_bytes: call.detail.result_bytes,
                };
                (call.origin, body)
            }));
            records.extend(texts.iter().map(|text| {
                (
                    text.origin,
                    RecordBody::Text {
                        kind: text.kind,
                        text: &text.body,
                    },
                )
            }));
            records.retain(|(origin, _)| scope.is_selected_at(session_id, origin.time));
            records.sort_by_key(|(origin, _)| origin.get_sort_key());
            if records.is_empty() {
                continue;
            }
            if let Some((origin, _)) = records
                .iter()
                .find(|(origin, _)| !paths.contains_key(&origin.log))
            {
                return Err(CorruptionError(format!("log {} is missing", origin.log)).into());
            }
            let make_record = |location, body| ExportRecord {
                source: session.source,
                session: &session.name,
                location,
                body,
            };
            let header = RecordBody::Session {
                parent: session.parent.as_deref(),
                agent: session.subagent_type.as_deref(),
                role: profiles.get_latest_role(session_id),
                cwd: session.cwd.as_deref(),
                project: session.project.as_deref(),
                started: session.started.map(to_timestamp),
                ended: session.ended.map(to_timestamp),
            };
            visit(&make_record(None, header))?;
            for (
                RecordOrigin {
                    key,
                    time,
                    log,
                    line,
                    ..
                },
                body,
            ) in records
            {
                visit(&make_record(
                    Some(RecordLocation {
                        id: format_key(key),
                        time: to_timestamp(time),
                        file: &paths[&log],
                        line,
                    }),
                    body,
                ))?;
            }
        }
        Ok(())
    }
}
