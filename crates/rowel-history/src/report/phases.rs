//! The phases of a session: each item of the agent's todo list, from its start to its completion.

use foldhash::HashMap;
use serde::Serialize;

use super::{LogLocation, NameResolver, SessionRef};
use crate::Usage;
use crate::findings::trace::SessionTrace;
use crate::records::{RecordOrigin, ToolKind};
use crate::usage::rollup::RollupRow;

/// The time and usage of one todo item.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TodoPhase {
    /// The text of the item.
    pub name: String,
    /// The session that worked on it.
    #[serde(flatten)]
    pub session: SessionRef,
    /// The tool call that marked it as in progress.
    #[serde(flatten)]
    pub start: LogLocation,
    /// The time until it was marked as completed.
    pub duration_ms: i64,
    /// The usage during that time.
    pub usage: Usage,
}

pub struct TodoPhaseSpan<'t> {
    item: &'t str,
    start: &'t RecordOrigin,
    end: i64,
}

impl TodoPhaseSpan<'_> {
    pub fn get_duration_ms(&self) -> i64 {
        self.end - self.start.time
    }
}

pub fn build_phases(trace: &SessionTrace, resolver: &NameResolver) -> Vec<TodoPhase> {
    find_phase_spans(trace)
        .iter()
        .map(|span| build_phase(trace, resolver, span))
        .collect()
}

pub fn find_phase_spans<'t>(trace: &'t SessionTrace) -> Vec<TodoPhaseSpan<'t>> {
    let mut spans = Vec::new();
    let mut created = Vec::new();
    // A completed item stays in the map as `None`, because each later todo list repeats it.
    let mut started = HashMap::<&str, Option<&RecordOrigin>>::default();
    for call in trace
        .steps
        .iter()
        .map(|step| &step.call)
        .filter(|call| call.kind == ToolKind::Todo)
    {
        for (status, item) in call
            .detail
            .target
            .lines()
            .filter_map(|line| line.split_once('\t'))
        {
            let find_by_number = || {
                created
                    .get(
                        item.strip_prefix('#')?
                            .parse::<usize>()
                            .ok()?
                            .checked_sub(1)?,
                    )
                    .copied()
            };
            let item = find_by_number().unwrap_or(item);
            match status {
                "created" => created.push(item),
                "in_progress" => {
                    started.entry(item).or_insert(Some(&call.origin));
                }
                "completed" => {
                    let start = started.get_mut(item).and_then(Option::take);
                    spans.extend(start.map(|start| TodoPhaseSpan {
                        item,
                        start,
                        end: call.origin.time,
                    }));
                }
                _ => {}
            }
        }
    }
    spans
}

fn build_phase(trace: &SessionTrace, resolver: &NameResolver, span: &TodoPhaseSpan) -> TodoPhase {
    let &TodoPhaseSpan { item, start, end } = span;
    let mut usage = Usage::default();
    for request in
        &trace.requests[trace.find_request_after(start.time)..trace.find_request_after(end)]
    {
        usage.add_counts(
            &RollupRow::from(request).counts,
            trace.compute_cost(request, request.tokens),
        );
    }
    TodoPhase {
        name: item.to_owned(),
        session: resolver.resolve_session(start.session),
        start: resolver.resolve_location(start),
        duration_ms: span.get_duration_ms(),
        usage,
    }
}
