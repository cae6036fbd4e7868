//! Determines which tool call started each subagent.
//!
//! A stored subagent names its parent session but no call, so the two are matched by time and name.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use crate::ids::SessionId;
use crate::records::{RecordKey, RequestRecord, ToolCallRecord, ToolKind, ToolOutcome};
use crate::scope::QueryScope;

/// The maximum difference between the timestamps that two logs give to one event.
const MAX_CLOCK_SKEW_MS: i64 = 250;
/// The maximum delay between the result of a call and the start of its background subagent.
const MAX_START_DELAY_MS: i64 = 5_000;

/// A tool call that starts subagents. Times are Unix milliseconds.
struct SpawnCall<'a> {
    started: i64,
    /// The time of its result or, without one, of the next request.
    ended: i64,
    has_passed: bool,
    target: &'a str,
}

/// A subagent's session. Times are Unix milliseconds.
struct SpawnedSession<'a> {
    started: i64,
    ended: Option<i64>,
    subagent_type: Option<&'a str>,
}

impl SpawnCall<'_> {
    /// Returns the times at which a subagent of this call can start.
    fn get_start_range(&self) -> RangeInclusive<i64> {
        let delay_ms = if self.has_passed {
            MAX_START_DELAY_MS
        } else {
            0
        };
        self.started - MAX_CLOCK_SKEW_MS..=self.ended.saturating_add(delay_ms)
    }

    fn has_same_end(&self, session: &SpawnedSession) -> bool {
        session
            .ended
            .is_some_and(|ended| (0..=MAX_CLOCK_SKEW_MS).contains(&(self.ended - ended)))
    }

    fn has_same_name(&self, session: &SpawnedSession) -> bool {
        session.subagent_type == Some(self.target)
    }
}

/// Returns the session ids of the direct subagents of `parent`, by the key of the call that started
/// them. `calls` and `requests` are those of `parent`, in chronological order.
pub fn find_subagents_by_call(
    scope: &QueryScope,
    parent: SessionId,
    calls: &[ToolCallRecord],
    requests: &[RequestRecord],
) -> HashMap<RecordKey, Vec<String>> {
    let calls: Vec<_> = calls
        .iter()
        .filter(|call| call.kind == ToolKind::Subagent)
        .collect();
    let get_next_request_time = |call: &ToolCallRecord| {
        let first_later =
            requests.partition_point(|request| request.origin.time <= call.origin.time);
        // Some agents log the request that made a call after the call.
        (requests[first_later..].iter())
            .find(|request| Some(request.origin.key) != call.detail.request)
            .map_or(i64::MAX, |request| request.origin.time)
    };
    let spawn_calls = calls.iter().map(|call| SpawnCall {
        started: call.origin.time,
        ended: call
            .detail
            .ended
            .unwrap_or_else(|| get_next_request_time(call)),
        has_passed: call.detail.outcome == ToolOutcome::Passed,
        target: &call.detail.target,
    });
    let child_ids = scope
        .group_children_by_parent()
        .remove(&parent)
        .unwrap_or_default();
    let mut children: Vec<_> = child_ids
        .into_iter()
        .map(|id| scope.get_session(id))
        .collect();
    children.sort_by_key(|child| child.started);
    let sessions = children.iter().map(|child| SpawnedSession {
        started: child.started.unwrap_or(0),
        ended: child.ended,
        subagent_type: child.subagent_type.as_deref(),
    });
    let matches = match_spawn_calls(
        &spawn_calls.collect::<Vec<_>>(),
        &sessions.collect::<Vec<_>>(),
    );
    let mut subagents = HashMap::<_, Vec<_>>::default();
    for (child, index) in children.iter().zip(matches) {
        if let Some(index) = index {
            subagents
                .entry(calls[index].origin.key)
                .or_default()
                .push(child.name.clone());
        }
    }
    subagents
}

/// Returns the index in `calls` for each of `sessions`, or `None` if no call started it. Both lists
/// must be sorted by start time.
fn match_spawn_calls(calls: &[SpawnCall], sessions: &[SpawnedSession]) -> Vec<Option<usize>> {
    let list_candidates = |session: &SpawnedSession| -> Vec<usize> {
        let is_candidate = |&call: &usize| calls[call].get_start_range().contains(&session.started);
        (0..calls.len()).filter(is_candidate).collect()
    };
    let candidates: Vec<_> = sessions.iter().map(list_candidates).collect();
    let mut matches = vec![None; sessions.len()];
    // The start time of the first subagent of each call.
    let mut first_starts = vec![None; calls.len()];

    // Concurrent calls are distinguished by a property that exactly one of them shares with the
    // session.
    for has_property in [SpawnCall::has_same_name, SpawnCall::has_same_end] {
        for (index, session) in sessions.iter().enumerate() {
            let mut matching_calls = (candidates[index].iter().copied())
                .filter(|&call| has_property(&calls[call], session));
            if let (Some(call), None) = (matching_calls.next(), matching_calls.next())
                && matches[index].is_none()
                && first_starts[call].is_none()
            {
                matches[index] = Some(call);
                first_starts[call] = Some(session.started);
            }
        }
    }

    // The remaining sessions start in the order of their calls. One call can start several.
    for (index, session) in sessions.iter().enumerate() {
        if matches[index].is_some() {
            continue;
        }
        let is_in_batch = |&call: &usize| {
            session.started <= calls[call].ended
                || first_starts[call]
                    .is_some_and(|first: i64| (session.started - first).abs() <= MAX_CLOCK_SKEW_MS)
        };
        let iter_candidates = || candidates[index].iter().copied();
        matches[index] = iter_candidates()
            .find(|&call| first_starts[call].is_none())
            .or_else(|| iter_candidates().rfind(is_in_batch));
        if let Some(call) = matches[index] {
            first_starts[call].get_or_insert(session.started);
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Matches passed calls and sessions, each given as start, end and name.
    fn match_ranges(
        calls: &[(i64, i64, &str)],
        sessions: &[(i64, i64, &str)],
    ) -> Vec<Option<usize>> {
        let calls = calls.iter().map(|&(started, ended, target)| SpawnCall {
            started,
            ended,
            has_passed: true,
            target,
        });
        let sessions = sessions
            .iter()
            .map(|&(started, ended, name)| SpawnedSession {
                started,
                ended: Some(ended),
                subagent_type: Some(name),
            });
        match_spawn_calls(&calls.collect::<Vec<_>>(), &sessions.collect::<Vec<_>>())
    }

    #[test]
    fn concurrent_calls_are_matched_by_end_or_name_before_order() {
        assert_eq!(
            match_ranges(
                &[(0, 9_030, "a"), (1, 4_030, "b")],
                &[(10, 4_000, ""), (11, 9_000, "")]
            ),
            [Some(1), Some(0)]
        );
        assert_eq!(
            match_ranges(
                &[(0, 30, "a"), (1, 31, "b")],
                &[(10, 4_000, "b"), (11, 9_000, "a")]
            ),
            [Some(1), Some(0)]
        );
    }

    #[test]
    fn calls_that_end_together_are_matched_in_order() {
        assert_eq!(
            match_ranges(
                &[(0, 9_030, "a"), (1, 9_030, "b")],
                &[(10, 4_000, ""), (11, 9_000, "")]
            ),
            [Some(0), Some(1)]
        );
    }

    #[test]
    fn one_call_can_start_several_sessions() {
        assert_eq!(
            match_ranges(&[(0, 50, "a")], &[(100, 4_000, ""), (120, 9_000, "")]),
            [Some(0), Some(0)]
        );
    }

    #[test]
    fn compaction_session_after_a_result_has_no_call() {
        assert_eq!(
            match_ranges(
                &[(0, 9_030, "a")],
                &[(5, 9_000, ""), (9_100, 20_000, ""), (60_000, 70_000, "")]
            ),
            [Some(0), None, None]
        );
    }
}
