//! Reconstructs a session's transcript from the database, without its log files.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use rowel_core::price::{TokenCounts, Usd};
use serde::Serialize;

use crate::dates::to_timestamp;
use crate::ids::SessionId;
use crate::profile::SessionAttributeIndex;
use crate::records::{
    EventKind, EventRecord, MessageKind, MessageText, RecordKey, RecordOrigin, RequestRecord,
    ToolCallRecord, ToolKind, ToolOutcome,
};
use crate::scope::QueryScope;
use crate::subagent_calls::find_subagents_by_call;
use crate::tables::TableRecord;
use crate::usage::{SessionDetail, Usage};
use crate::{Error, History, HistorySelection, replace_empty_label};

/// A session with its entries in chronological order.
#[derive(Debug, Serialize)]
pub struct Transcript {
    /// The session and its subagents.
    #[serde(flatten)]
    pub tree: SessionTree,
    /// The session's own entries, without those of subagents.
    pub steps: Vec<TranscriptEntry>,
}

/// A session with its subagents.
#[derive(Debug, Serialize)]
pub struct SessionTree {
    /// The agent's own session id.
    pub session: String,
    /// The session's metadata.
    #[serde(flatten)]
    pub detail: SessionDetail,
    /// The start time, if known.
    pub started: Option<Timestamp>,
    /// The end time, if known.
    pub ended: Option<Timestamp>,
    /// The usage of this session, excluding its subagents.
    pub usage: Usage,
    /// The direct subagents, sorted by start time.
    pub subagents: Vec<SessionTree>,
}

/// One entry of a [`Transcript`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptEntry {
    /// The id of the entry's record.
    #[serde(skip)]
    pub id: StepId,
    /// The start time.
    pub time: Timestamp,
    /// `None` if the entry was not timed.
    pub duration_ms: Option<i64>,
    /// The type-specific fields.
    #[serde(flatten)]
    pub action: TranscriptAction,
}

/// The type-specific fields of a transcript entry.
#[derive(Debug, Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum TranscriptAction {
    /// A user prompt.
    Prompt {
        /// The prompt, truncated if the full text is not stored.
        text: String,
    },
    /// A model request.
    Request {
        /// The model name.
        model: String,
        /// The token counts.
        #[serde(flatten)]
        tokens: TokenCounts,
        /// `None` if the model has no price or the request is counted in another session.
        cost_usd: Option<Usd>,
    },
    /// A model response.
    Answer {
        /// The response text.
        text: String,
    },
    /// A tool call.
    ToolCall {
        /// The tool name.
        tool: String,
        /// The tool category.
        kind: ToolKind,
        /// The command, path or query that the call operates on.
        target: String,
        /// The result status.
        outcome: ToolOutcome,
        /// Whether a script made the call.
        nested: bool,
        /// The stored error output of a failed call.
        error: Option<String>,
        /// The session ids of the subagents that the call started.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        subagents: Vec<String>,
    },
    /// A context compaction.
    Compaction,
    /// An error response from the provider.
    Refusal {
        /// The error message.
        text: String,
    },
}

/// Identifies a record or a stored text across imports. Its string form has 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepId(pub(crate) RecordKey);

impl fmt::Display for StepId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0.0)
    }
}

impl FromStr for StepId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(RecordKey(
            u64::from_str_radix(text, 16)?.cast_signed(),
        )))
    }
}

/// One of the texts of a transcript entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepPart {
    /// A message, or the target of a tool call.
    Main,
    /// The error output of a tool call.
    Error,
}

impl TranscriptEntry {
    /// Returns the text of `part`, or `None` if this entry has no such part.
    pub fn get_text(&self, part: StepPart) -> Option<&str> {
        use TranscriptAction::{Answer, Prompt, Refusal, ToolCall};
        match (&self.action, part) {
            (
                Prompt { text }
                | Answer { text }
                | Refusal { text }
                | ToolCall { target: text, .. },
                StepPart::Main,
            ) => Some(text),
            (ToolCall { error, .. }, StepPart::Error) => error.as_deref(),
            _ => None,
        }
    }

    /// Returns the part of this entry that `id` identifies, or `None` if it identifies another entry.
    pub fn find_part(&self, id: StepId) -> Option<StepPart> {
        let is_text = |kind| self.id.0.with_text(kind) == id.0;
        match self.action {
            // An error without a stored call has the id of its text.
            TranscriptAction::ToolCall {
                ref target,
                error: Some(_),
                ..
            } if is_text("error") || id == self.id && target.is_empty() => Some(StepPart::Error),
            _ => (id == self.id || ["prompt", "command", "error"].into_iter().any(is_text))
                .then_some(StepPart::Main),
        }
    }
}

impl SessionTree {
    /// Returns the usage of this session and all its descendants.
    pub fn compute_total_usage(&self) -> Usage {
        self.subagents
            .iter()
            .map(Self::compute_total_usage)
            .chain([self.usage])
            .sum()
    }
}

impl History {
    /// Loads `session` with its subagents: an id, a unique id prefix or a log's file stem.
    pub fn load_session_tree(
        &self,
        session: &str,
        selection: &HistorySelection,
    ) -> Result<SessionTree, Error> {
        Ok(self.resolve_session_tree(session, selection)?.2)
    }

    /// Loads the transcript of `session`: an id, a unique id prefix or a log's file stem.
    pub fn load_transcript(
        &self,
        session: &str,
        selection: &HistorySelection,
    ) -> Result<Transcript, Error> {
        let (scope, id, tree) = self.resolve_session_tree(session, selection)?;
        Ok(Transcript {
            tree,
            steps: self.load_transcript_entries(id, &scope)?,
        })
    }

    fn resolve_session_tree(
        &self,
        session: &str,
        selection: &HistorySelection,
    ) -> Result<(QueryScope<'_>, SessionId, SessionTree), Error> {
        let scope = self.resolve_scope(&HistorySelection {
            session: Some(session.to_owned()),
            ..selection.clone()
        })?;
        let id = scope
            .named_session_id
            .expect("a selection by name resolves to that session or fails");
        let tree = self.build_session_tree(
            id,
            &scope,
            &self.load_profiles(&scope)?,
            &scope.group_children_by_parent(),
            &mut HashSet::default(),
        )?;
        Ok((scope, id, tree))
    }

    /// Returns the start and end time of session `id`.
    ///
    /// A fork with no records of its own has no end time. If its parent's log is deleted, it owns
    /// the inherited requests and uses their time range.
    pub(crate) fn get_session_time_range(
        &self,
        id: SessionId,
        scope: &QueryScope,
    ) -> Result<(Option<i64>, Option<i64>), Error> {
        let session = scope.get_session(id);
        if session.ended.is_some() {
            return Ok((session.started, session.ended));
        }
        let query = "SELECT coalesce(min(time), ?), max(time) FROM requests WHERE session = ?";
        Ok(self
            .db
            .prepare_cached(query)?
            .query_row((session.started, id), |row| row.try_into())?)
    }

    pub(crate) fn build_session_tree(
        &self,
        id: SessionId,
        scope: &QueryScope,
        profiles: &SessionAttributeIndex,
        children: &HashMap<SessionId, Vec<SessionId>>,
        visited: &mut HashSet<SessionId>,
    ) -> Result<SessionTree, Error> {
        visited.insert(id);
        let mut subagents = Vec::new();
        for &child in children.get(&id).into_iter().flatten() {
            if !visited.contains(&child) {
                subagents.push(self.build_session_tree(child, scope, profiles, children, visited)?);
            }
        }
        subagents.sort_by_key(|subagent| subagent.started);
        let session = scope.get_session(id);
        let usage = self.sum_session_usage(scope, id)?;
        let (started, ended) = self.get_session_time_range(id, scope)?;
        Ok(SessionTree {
            session: session.name.clone(),
            detail: profiles.build_session_detail(scope, id),
            started: started.map(to_timestamp),
            ended: ended.map(to_timestamp),
            usage,
            subagents,
        })
    }

    fn load_transcript_entries(
        &self,
        session: SessionId,
        scope: &QueryScope,
    ) -> Result<Vec<TranscriptEntry>, Error> {
        let mut texts = MessageText::load_by_session(&self.db, session)?;
        let text_indices: HashMap<_, _> = (texts.iter().enumerate())
            .map(|(index, text)| (text.origin.key, index))
            .collect();
        let mut take_text = |origin: RecordOrigin, kind: &str| {
            let index = *text_indices.get(&origin.key.with_text(kind))?;
            Some(std::mem::take(&mut texts[index].body))
        };
        let mut entries = Vec::new();
        let mut push_entry = |key, (time, line): (i64, i64), duration_ms, action| {
            entries.push((
                (time, line),
                TranscriptEntry {
                    id: StepId(key),
                    time: to_timestamp(time),
                    duration_ms,
                    action,
                },
            ));
        };

        let events = EventRecord::load_by_session(&self.db, session)?;
        let event_times: Vec<_> = events.iter().map(|event| event.origin.time).collect();
        for EventRecord {
            origin,
            kind,
            duration,
            detail,
            ..
        } in events
        {
            let action = match kind {
                EventKind::Prompt => TranscriptAction::Prompt {
                    text: take_text(origin, "prompt").unwrap_or(detail),
                },
                EventKind::ProviderError => TranscriptAction::Refusal {
                    text: take_text(origin, "error").unwrap_or(detail),
                },
                EventKind::Compaction => TranscriptAction::Compaction,
                EventKind::Notice => continue,
            };
            push_entry(origin.key, origin.get_sort_key(), duration, action);
        }
        let requests = RequestRecord::load_by_session(&self.db, session)?;
        for request in &requests {
            // Some agents log a request's usage only after its response and tool calls, and others
            // log a prompt only after its request has started.
            let last_event = event_times
                [..event_times.partition_point(|&time| time < request.origin.time)]
                .last();
            let start = request
                .started
                .filter(|&started| started < request.origin.time);
            let start = start.map(|started| last_event.map_or(started, |&time| time.max(started)));
            let model = scope.get_name(request.model).to_owned();
            let cost_usd = scope
                .compute_cost(&request.into())
                .filter(|_| request.count > 0);
            let action = TranscriptAction::Request {
                model,
                tokens: request.tokens,
                cost_usd,
            };
            push_entry(
                request.origin.key,
                start.map_or(request.origin.get_sort_key(), |started| (started, i64::MAX)),
                request.get_duration(),
                action,
            );
        }
        let calls = ToolCallRecord::load_by_session(&self.db, session)?;
        let mut subagents = find_subagents_by_call(scope, session, &calls, &requests);
        let mut call_entries = Vec::new();
        for call in calls {
            let origin = call.origin;
            let duration = call.get_duration();
            let action = TranscriptAction::ToolCall {
                tool: scope.get_name(call.tool).to_owned(),
                kind: call.kind,
                target: take_text(origin, "command").unwrap_or_else(|| {
                    scope
                        .get_session(session)
                        .to_relative_path(&call.detail.target)
                        .to_owned()
                }),
                outcome: call.detail.outcome,
                nested: call.is_nested,
                error: take_text(origin, "error"),
                subagents: subagents.remove(&origin.key).unwrap_or_default(),
            };
            call_entries.push((origin, duration, action));
        }
        // The stable sort keeps a response before the calls on the same line.
        let remaining_texts = texts.into_iter().filter(|text| !text.body.is_empty());
        let text_entries =
            remaining_texts.map(|text| (text.origin, None, convert_text_to_action(text)));
        for (origin, duration, action) in text_entries.chain(call_entries) {
            push_entry(origin.key, origin.get_sort_key(), duration, action);
        }
        entries.retain(|((time, _), _)| scope.is_selected_at(session, *time));
        entries.sort_by_key(|(order, _)| *order);
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }
}

/// Converts a response, or a text whose event or call belongs to another session. A session that
/// was resumed during a call has the result but not the call.
fn convert_text_to_action(MessageText { kind, body, .. }: MessageText) -> TranscriptAction {
    let create_call = |target, outcome, error| TranscriptAction::ToolCall {
        tool: replace_empty_label("").to_owned(),
        kind: ToolKind::Other,
        target,
        outcome,
        nested: false,
        error,
        subagents: Vec::new(),
    };
    match kind {
        MessageKind::Prompt => TranscriptAction::Prompt { text: body },
        MessageKind::Answer => TranscriptAction::Answer { text: body },
        MessageKind::Command => create_call(body, ToolOutcome::Unknown, None),
        MessageKind::Error => create_call(String::new(), ToolOutcome::Failed, Some(body)),
    }
}
