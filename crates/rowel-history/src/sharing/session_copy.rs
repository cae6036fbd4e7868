//! The data that a push sends for one session. The field names match the database's columns.

use rowel_core::price::{TokenCounts, Usd};
use serde::Serialize;

use super::path_redaction::strip_directories;
use crate::findings::trace::SessionTrace;
use crate::findings::{self, RawFinding};
use crate::ids::SessionId;
use crate::records::{RecordKey, RecordOrigin};
use crate::scope::QueryScope;
use crate::session_row::SessionRow;
use crate::source::HistorySource;
use crate::usage::rollup::{self, RollupRow, UsageCounts};
use crate::{Error, History};

/// Keys are unique only among records of one kind, so this tag is hashed into the key that is sent.
pub const REQUEST_KEY_TAG: &str = "request";
pub const CALL_KEY_TAG: &str = "call";

/// A hash in a shared history: the key of a session or a record, or the digest of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SharedHistoryHash(pub i64);

/// One session's usage records and findings, without any text or path.
#[derive(Debug, Serialize)]
pub struct SharedSessionPayload {
    id: SharedHistoryHash,
    digest: SharedHistoryHash,
    source: HistorySource,
    project: String,
    facts: Vec<UsageRecord>,
    findings: Vec<FindingRecord>,
}

/// A request or a tool call.
#[derive(Debug, Serialize)]
struct UsageRecord {
    key: RecordKey,
    time: i64,
    hold: i64,
    model: String,
    requests: i64,
    input: i64,
    output: i64,
    cache_read: i64,
    cache_write: i64,
    cache_write_1h: i64,
    tool_calls: i64,
    undercounted: i64,
    unpriced: i64,
    cost: i128,
}

#[derive(Debug, Serialize)]
struct FindingRecord {
    key: RecordKey,
    time: i64,
    kind: &'static str,
    tokens: i64,
    cost: Option<i128>,
    milliseconds: Option<i64>,
}

impl SharedSessionPayload {
    pub(super) fn new(
        session: &SessionRow,
        digest: SharedHistoryHash,
        trace: &SessionTrace,
    ) -> Self {
        let requests = trace.requests.iter().map(|request| {
            UsageRecord::new(REQUEST_KEY_TAG, request.origin, request.into(), trace.scope)
        });
        let calls = trace
            .steps
            .iter()
            .map(|step| &step.call)
            .filter(|call| !call.is_nested);
        let calls =
            calls.map(|call| UsageRecord::new(CALL_KEY_TAG, call.origin, call.into(), trace.scope));
        Self {
            id: compute_session_key(session),
            digest,
            source: session.source,
            project: get_shared_project_name(session),
            facts: requests.chain(calls).collect(),
            findings: findings::detect_findings(trace)
                .into_iter()
                .map(FindingRecord::from)
                .collect(),
        }
    }

    /// Returns the number of usage records. One record may sum several requests.
    pub fn count_records(&self) -> usize {
        self.facts.len()
    }

    /// Returns the number of model requests.
    pub fn count_requests(&self) -> i64 {
        self.facts.iter().map(|record| record.requests).sum()
    }

    /// Returns the number of tool calls.
    pub fn count_tool_calls(&self) -> i64 {
        self.facts.iter().map(|record| record.tool_calls).sum()
    }

    /// Returns the number of findings.
    pub fn count_findings(&self) -> usize {
        self.findings.len()
    }
}

impl UsageRecord {
    fn new(kind: &str, origin: RecordOrigin, slice: RollupRow, scope: &QueryScope) -> Self {
        let UsageCounts {
            requests,
            tokens,
            tool_calls,
            undercounted,
            ..
        } = slice.counts;
        let TokenCounts {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
        } = tokens;
        let cost = scope.compute_cost(&slice);
        Self {
            key: origin.key.with_text(kind),
            time: origin.time,
            hold: origin.ownership as i64,
            model: strip_directories(scope.get_name(slice.key.model)),
            requests,
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            tool_calls,
            undercounted,
            unpriced: if cost.is_some() { 0 } else { requests },
            cost: cost.map_or(0, Usd::as_picodollars),
        }
    }
}

impl From<RawFinding> for FindingRecord {
    fn from(
        RawFinding {
            kind,
            origins,
            waste,
            ..
        }: RawFinding,
    ) -> Self {
        Self {
            key: origins[0].key,
            time: origins[0].time,
            kind: kind.name,
            tokens: waste.tokens,
            cost: waste.cost.map(Usd::as_picodollars),
            milliseconds: waste.milliseconds,
        }
    }
}

/// Returns a hash of the agent and session id, because some agents derive the id from a file name.
pub fn compute_session_key(session: &SessionRow) -> SharedHistoryHash {
    SharedHistoryHash(
        RecordKey::from_text(session.source.as_str())
            .with_text(&session.name)
            .0,
    )
}

fn get_shared_project_name(session: &SessionRow) -> String {
    strip_directories(session.project.as_deref().unwrap_or_default())
}

impl History {
    /// Returns a hash that changes whenever the session's copy would, or `None` if it has no usage.
    /// Reads only the rollup.
    pub(super) fn compute_session_digest(
        &self,
        scope: &QueryScope,
        id: SessionId,
    ) -> Result<Option<SharedHistoryHash>, Error> {
        let session = scope.get_session(id);
        // A late tool result or a change to the detectors' source can change the findings without
        // changing any sum.
        let seed = RecordKey::from_text(env!("SOURCE_HASH"))
            .with_text(&get_shared_project_name(session))
            .with_number(session.ended.unwrap_or(0));
        let mut digest = None;
        rollup::scan_session(&self.db, id, |slice| {
            let UsageCounts {
                requests,
                tokens,
                tool_calls,
                undercounted,
                ..
            } = slice.counts;
            let cost = scope
                .compute_cost(&slice)
                .map_or(-1, |cost| cost.as_picodollars() as i64);
            let accumulated = digest
                .unwrap_or(seed)
                .with_text(scope.get_name(slice.key.model))
                .with_tokens(tokens);
            let numbers = [slice.key.time, requests, tool_calls, undercounted, cost];
            digest = Some(
                numbers
                    .into_iter()
                    .fold(accumulated, RecordKey::with_number),
            );
        })?;
        Ok(digest.map(|digest| SharedHistoryHash(digest.0)))
    }
}
