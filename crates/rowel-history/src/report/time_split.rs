//! Attributes each millisecond of a session to the model, a tool, the user or an unknown cause.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::findings::trace::SessionTrace;
use crate::recorder::tools::is_question_tool;
use crate::records::{EventKind, ToolKind};
use crate::usage::windows::HOUR_MS;

const MAX_TOOL_OVERHEAD_MS: i64 = 5_000;

/// A session's elapsed time by activity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TimeBreakdown {
    /// Time spent in model requests and compactions.
    pub model_ms: i64,
    /// Time spent in tools, including subagents.
    pub tools_ms: i64,
    /// Time spent waiting for the user's prompt, input or approval.
    pub idle_ms: i64,
    /// Time that the log does not explain.
    pub unknown_ms: i64,
    /// Gaps of over an hour, which the other fields exclude.
    pub breaks_ms: i64,
}

/// If spans overlap, the earlier variant takes precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ActivityKind {
    Model,
    Tool,
    UserInput,
    Prompt,
}

/// Returns the times of a session's first and last records.
pub fn get_session_time_range(trace: &SessionTrace) -> Option<(i64, i64)> {
    let requests = trace.requests.iter().map(|request| request.origin.time);
    let times = requests
        .chain(trace.steps.iter().map(|step| step.get_time()))
        .chain(trace.events.iter().map(|event| event.origin.time));
    times.clone().min().zip(times.max())
}

fn is_interactive_tool(tool: &str) -> bool {
    is_question_tool(tool) || tool.to_lowercase().replace('_', "").ends_with("planmode")
}

impl TimeBreakdown {
    pub(super) fn from_trace(trace: &SessionTrace) -> Self {
        let requests = trace.requests.iter().map(|request| {
            (
                request.started.unwrap_or(request.ended),
                request.ended,
                ActivityKind::Model,
            )
        });
        let calls = trace.steps.iter().flat_map(|step| {
            let is_interactive = step.call.kind == ToolKind::Wait
                && is_interactive_tool(trace.scope.get_name(step.call.tool));
            let end = step.call.detail.ended.unwrap_or(step.get_time());
            let run_start = step
                .get_time_range()
                .filter(|_| !is_interactive)
                .map_or(end, |span| span.start);
            // A short delay before the run is the agent's own overhead.
            let is_waiting = is_interactive || run_start - step.get_time() > MAX_TOOL_OVERHEAD_MS;
            let run_start = if is_waiting {
                run_start
            } else {
                step.get_time()
            };
            [
                (step.get_time(), run_start, ActivityKind::UserInput),
                (run_start, end, ActivityKind::Tool),
            ]
        });
        let events = trace
            .events
            .iter()
            .map(|event| match (event.kind, event.origin.time) {
                // An agent may log a prompt shortly after sending it.
                (EventKind::Prompt, time) => (time - 1000, time, ActivityKind::Prompt),
                (EventKind::Compaction, time) => (
                    time - event.duration.unwrap_or(0),
                    time,
                    ActivityKind::Model,
                ),
                (_, time) => (time, time, ActivityKind::Model),
            });
        let spans = requests.chain(calls).chain(events);
        let mut edges: Vec<_> = spans
            .flat_map(|(start, end, activity)| {
                [(start, activity, 1), (end.max(start), activity, -1)]
            })
            .collect();
        edges.sort_unstable();

        let mut split = Self::default();
        let mut active_counts = [0; 4];
        let mut cursor = get_session_time_range(trace).map_or(0, |(first, _)| first);
        for edges in edges.chunk_by(|left, right| left.0 == right.0) {
            let duration_ms = (edges[0].0 - cursor).max(0);
            cursor += duration_ms;
            let is_active = |activity: ActivityKind| active_counts[activity as usize] > 0;
            let total_ms = if is_active(ActivityKind::Tool) && !is_active(ActivityKind::Model) {
                &mut split.tools_ms
            } else if duration_ms > HOUR_MS {
                &mut split.breaks_ms
            } else if is_active(ActivityKind::Model) {
                &mut split.model_ms
            } else if is_active(ActivityKind::UserInput)
                || is_active(ActivityKind::Prompt)
                || edges
                    .iter()
                    .any(|&(_, activity, _)| activity == ActivityKind::Prompt)
            {
                &mut split.idle_ms
            } else {
                &mut split.unknown_ms
            };
            *total_ms += duration_ms;
            for &(_, activity, delta) in edges {
                active_counts[activity as usize] += delta;
            }
        }
        split
    }
}

impl AddAssign for TimeBreakdown {
    fn add_assign(&mut self, right: Self) {
        self.model_ms += right.model_ms;
        self.tools_ms += right.tools_ms;
        self.idle_ms += right.idle_ms;
        self.unknown_ms += right.unknown_ms;
        self.breaks_ms += right.breaks_ms;
    }
}
