//! Ranks tools by duration and requests by cost across sessions.

use std::cmp::Reverse;

use foldhash::HashMap;
use rowel_core::price::{TokenCounts, Usd};
use serde::{Deserialize, Serialize};

use super::{LogLocation, NameResolver, SessionRef};
use crate::findings::shell;
use crate::findings::trace::SessionTrace;
use crate::ids::SessionId;
use crate::records::{ToolKind, ToolOutcome};

/// The call counts and durations of one tool.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolTiming {
    /// A tool's name or, for a shell, the program and its subcommand.
    pub tool: String,
    /// The number of calls.
    pub calls: i64,
    /// The number of failed calls.
    pub failed: i64,
    /// The number of calls with no logged duration, which the durations exclude.
    pub unmeasured: i64,
    /// The sum of the durations.
    pub total_ms: i64,
    /// The maximum duration.
    pub longest_ms: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ToolTimings(HashMap<String, ToolTiming>);

impl ToolTimings {
    pub(super) fn from_trace(trace: &SessionTrace) -> Self {
        let mut tools = Self::default();
        // These tools only wait for work that is counted elsewhere, or for the user.
        let is_work =
            |kind| !matches!(kind, ToolKind::Wait | ToolKind::Script | ToolKind::Subagent);
        for step in trace.steps.iter().filter(|step| is_work(step.call.kind)) {
            let name = step.command.as_deref().map_or_else(
                || trace.scope.get_name(step.call.tool).to_owned(),
                shell::get_program_name,
            );
            let duration = step.call.get_duration();
            let call = ToolTiming {
                tool: String::new(),
                calls: 1,
                failed: i64::from(step.get_outcome() == ToolOutcome::Failed),
                unmeasured: i64::from(duration.is_none()),
                total_ms: duration.unwrap_or(0),
                longest_ms: duration.unwrap_or(0),
            };
            tools.add_timing(name, &call);
        }
        tools
    }

    pub fn merge_timings(&mut self, other: Self) {
        for (name, totals) in other.0 {
            self.add_timing(name, &totals);
        }
    }

    fn add_timing(&mut self, name: String, timing: &ToolTiming) {
        let totals = self.0.entry(name).or_default();
        totals.calls += timing.calls;
        totals.failed += timing.failed;
        totals.unmeasured += timing.unmeasured;
        totals.total_ms += timing.total_ms;
        totals.longest_ms = totals.longest_ms.max(timing.longest_ms);
    }

    pub fn into_slowest_tools(self, top_count: usize) -> Vec<ToolTiming> {
        let timed = self.0.into_iter().filter(|(_, totals)| totals.total_ms > 0);
        let mut tools: Vec<_> = timed
            .map(|(tool, totals)| ToolTiming { tool, ..totals })
            .collect();
        tools
            .sort_by(|left, right| (right.total_ms, &left.tool).cmp(&(left.total_ms, &right.tool)));
        tools.truncate(top_count);
        tools
    }
}

/// One of the most expensive requests.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestCostEntry {
    /// The session that made the request.
    #[serde(flatten)]
    pub session: SessionRef,
    /// The request's position in its log.
    #[serde(flatten)]
    pub location: LogLocation,
    /// The model name.
    pub model: String,
    /// The token counts.
    #[serde(flatten)]
    pub tokens: TokenCounts,
    /// The cost.
    pub cost_usd: Usd,
    /// `None` if the log has no start time.
    pub duration_ms: Option<i64>,
    /// The first tool that the response called, with its target.
    pub action: Option<String>,
}

/// Iterates over the cost and index of each priced request that was logged individually.
pub fn iter_request_costs(trace: &SessionTrace) -> impl Iterator<Item = (Usd, usize)> {
    let single = trace
        .requests
        .iter()
        .enumerate()
        .filter(|(_, request)| request.count == 1);
    single
        .filter_map(|(index, request)| Some((trace.compute_cost(request, request.tokens)?, index)))
}

pub fn find_costliest_requests(
    trace: &SessionTrace,
    resolver: &NameResolver,
    top_count: usize,
) -> Vec<RequestCostEntry> {
    let mut request_costs: Vec<_> = iter_request_costs(trace).collect();
    request_costs.sort_by_key(|&(cost, _)| Reverse(cost));
    let to_costly_request = |(cost_usd, index): (Usd, usize)| {
        let request = &trace.requests[index];
        let call = trace
            .steps
            .iter()
            .find(|step| step.request == Some(index))
            .map(|step| &step.call);
        RequestCostEntry {
            session: resolver.resolve_session(request.origin.session),
            location: resolver.resolve_location(&request.origin),
            model: trace.scope.get_name(request.model).to_owned(),
            tokens: request.tokens,
            cost_usd,
            duration_ms: request.get_duration(),
            action: call.map(|call| {
                let target = trace
                    .scope
                    .get_session(call.origin.session)
                    .to_relative_path(&call.detail.target);
                format!("{} {target}", trace.scope.get_name(call.tool))
            }),
        }
    };
    request_costs
        .into_iter()
        .take(top_count)
        .map(to_costly_request)
        .collect()
}

/// Returns the `top_count` greatest items of all sessions, in descending order.
///
/// `sessions` pairs each session's maximum key with its id, so that only sessions that can still
/// rank are loaded.
pub fn collect_top_items<T, M: Ord + Copy>(
    top_count: usize,
    mut sessions: Vec<(M, SessionId)>,
    load_items: impl Fn(SessionId) -> rusqlite::Result<Vec<T>>,
    get_rank_key: impl Fn(&T) -> M,
) -> rusqlite::Result<Vec<T>> {
    sessions.sort_by_key(|&(max_key, _)| Reverse(max_key));
    let mut items = Vec::new();
    for (max_key, session) in sessions {
        if items.partition_point(|item| get_rank_key(item) >= max_key) >= top_count {
            break;
        }
        items.extend(load_items(session)?);
        items.sort_by_key(|item| Reverse(get_rank_key(item)));
        items.truncate(top_count);
    }
    Ok(items)
}
