//! One session's records in order, with the cross-references that detectors need.

use std::ops::Range;

use foldhash::HashMap;
use rowel_core::price::{TokenCounts, Usd};

use super::shell::{self, CommandEffects};
use crate::ids::SessionId;
use crate::records::{
    EventKind, EventRecord, RecordOrigin, RequestRecord, ToolCallRecord, ToolKind, ToolOutcome,
};
use crate::scope::QueryScope;
use crate::tables::TableRecord;

pub struct ToolStep {
    pub call: ToolCallRecord,
    /// The index in [`SessionTrace::requests`] of the request that made the call.
    pub request: Option<usize>,
    pub effects: CommandEffects,
    /// The normalized command of a shell call.
    pub command: Option<String>,
}

impl ToolStep {
    pub fn get_time(&self) -> i64 {
        self.call.origin.time
    }

    pub fn get_outcome(&self) -> ToolOutcome {
        self.call.detail.outcome
    }

    pub fn has_ended(&self) -> bool {
        matches!(
            self.get_outcome(),
            ToolOutcome::Passed | ToolOutcome::Failed
        )
    }

    /// Returns the execution time range. A duration that the agent measured excludes any preceding
    /// wait.
    pub fn get_time_range(&self) -> Option<Range<i64>> {
        let duration = self.call.get_duration()?;
        let end = self.call.detail.ended.unwrap_or(self.get_time() + duration);
        Some(end - duration..end)
    }

    pub fn is_edit(&self) -> bool {
        let is_unsuccessful = matches!(
            self.get_outcome(),
            ToolOutcome::Failed | ToolOutcome::Stopped
        );
        self.effects.edits_files || (self.call.kind == ToolKind::Edit && !is_unsuccessful)
    }
}

/// Indices or timestamps in ascending order, for range queries by binary search.
#[derive(Default)]
pub struct SortedPositions<T>(pub Vec<T>);

impl<T: Ord> SortedPositions<T> {
    pub fn get_in_range(&self, range: Range<T>) -> &[T] {
        let rest = &self.0[self.0.partition_point(|position| *position < range.start)..];
        &rest[..rest.partition_point(|position| *position < range.end)]
    }

    pub fn has_any_in_range(&self, range: Range<T>) -> bool {
        !self.get_in_range(range).is_empty()
    }
}

pub struct SessionTrace<'s> {
    pub scope: &'s QueryScope<'s>,
    /// Whether the scope selects all of the session's records.
    pub is_complete: bool,
    pub requests: Vec<RequestRecord>,
    pub steps: Vec<ToolStep>,
    pub events: Vec<EventRecord>,
    pub compactions: SortedPositions<i64>,
    prompts: SortedPositions<i64>,
    /// The times at which the session's subagents modified files.
    delegated_edits: SortedPositions<i64>,
    edits: SortedPositions<usize>,
    sleeps: SortedPositions<usize>,
}

/// The steps and time range strictly between two steps.
pub struct StepGap<'t> {
    steps: Range<usize>,
    times: Range<i64>,
    trace: &'t SessionTrace<'t>,
}

impl StepGap<'_> {
    pub fn has_edit(&self) -> bool {
        self.trace.edits.has_any_in_range(self.steps.clone())
            || self
                .trace
                .delegated_edits
                .has_any_in_range(self.times.clone())
    }

    /// Returns whether the agent slept deliberately, as it does when it polls.
    pub fn has_sleep(&self) -> bool {
        self.trace.sleeps.has_any_in_range(self.steps.clone())
    }

    pub fn has_prompt(&self) -> bool {
        self.trace
            .prompts
            .has_any_in_range(self.times.start + 1..self.times.end + 1)
    }

    pub fn has_compaction(&self) -> bool {
        self.trace
            .compactions
            .has_any_in_range(self.times.start + 1..self.times.end + 1)
    }
}

impl<'s> SessionTrace<'s> {
    pub fn load(
        db: &rusqlite::Connection,
        scope: &'s QueryScope<'s>,
        session: SessionId,
        delegated_edits: &[i64],
    ) -> rusqlite::Result<Self> {
        Self::load_range(db, scope, session, delegated_edits, &(i64::MIN..i64::MAX))
    }

    /// Reads no record outside the span of `scope`, so `is_complete` refers to that span.
    pub fn load_span(
        db: &rusqlite::Connection,
        scope: &'s QueryScope<'s>,
        session: SessionId,
        delegated_edits: &[i64],
    ) -> rusqlite::Result<Self> {
        Self::load_range(db, scope, session, delegated_edits, &scope.span)
    }

    fn load_range(
        db: &rusqlite::Connection,
        scope: &'s QueryScope<'s>,
        session: SessionId,
        delegated_edits: &[i64],
        time_range: &Range<i64>,
    ) -> rusqlite::Result<Self> {
        let mut is_complete = true;
        let requests: Vec<RequestRecord> =
            load_selected_records(db, scope, session, time_range, &mut is_complete)?;
        let request_indices: HashMap<_, _> = requests
            .iter()
            .enumerate()
            .map(|(index, request)| (request.origin.key, index))
            .collect();
        let cwd = scope.get_session(session).cwd.as_deref();
        let mut script_request = None;
        let build_step = |call: ToolCallRecord| {
            let own_request = call
                .detail
                .request
                .and_then(|key| request_indices.get(&key).copied());
            if call.kind == ToolKind::Script {
                script_request = own_request;
            }
            let line = Some(call.detail.target.as_str())
                .filter(|line| call.kind == ToolKind::Shell && !line.is_empty());
            let effects = line.map(CommandEffects::from_command).unwrap_or_default();
            let command =
                line.map(|line| shell::normalize_command(line, effects, cwd).into_owned());
            ToolStep {
                request: if call.is_nested {
                    script_request
                } else {
                    own_request
                },
                effects,
                command,
                call,
            }
        };
        let steps: Vec<_> =
            load_selected_records(db, scope, session, time_range, &mut is_complete)?
                .into_iter()
                .map(build_step)
                .collect();
        let events: Vec<EventRecord> =
            load_selected_records(db, scope, session, time_range, &mut is_complete)?;
        let collect_event_times = |kind| {
            SortedPositions(
                events
                    .iter()
                    .filter(|event| event.kind == kind)
                    .map(|event| event.origin.time)
                    .collect(),
            )
        };
        Ok(Self {
            compactions: collect_event_times(EventKind::Compaction),
            prompts: collect_event_times(EventKind::Prompt),
            delegated_edits: SortedPositions(delegated_edits.to_vec()),
            edits: find_step_indices(&steps, ToolStep::is_edit),
            sleeps: find_step_indices(&steps, |step| {
                step.effects.sleeps
                    || (step.call.kind == ToolKind::Wait
                        && scope.get_name(step.call.tool) == "sleep")
            }),
            scope,
            is_complete,
            requests,
            steps,
            events,
        })
    }

    /// Iterates over the times at which the session itself modified files.
    pub fn iter_edit_times(&self) -> impl Iterator<Item = i64> {
        self.edits.0.iter().map(|&step| self.steps[step].get_time())
    }

    pub fn get_gap(&self, earlier: usize, later: usize) -> StepGap<'_> {
        let times = self.steps[earlier].get_time()..self.steps[later].get_time();
        StepGap {
            steps: earlier + 1..later,
            times,
            trace: self,
        }
    }

    pub fn iter_events(&self, kind: EventKind) -> impl Iterator<Item = &EventRecord> {
        self.events.iter().filter(move |event| event.kind == kind)
    }

    /// Groups step indices by `get_key`, and returns the groups with at least `min_count` steps.
    pub fn group_steps_by<'t, K: std::hash::Hash + Eq>(
        &'t self,
        min_count: usize,
        get_key: impl Fn(&'t ToolStep) -> Option<K>,
    ) -> Vec<Vec<usize>> {
        let mut first_indices = HashMap::default();
        let keyed = self
            .steps
            .iter()
            .enumerate()
            .filter_map(|(index, step)| Some((get_key(step)?, index)));
        let mut indices: Vec<_> = keyed
            .map(|(key, index)| (*first_indices.entry(key).or_insert(index), index))
            .collect();
        indices.sort_unstable();
        let groups = indices
            .chunk_by(|left, right| left.0 == right.0)
            .filter(|group| group.len() >= min_count);
        groups
            .map(|group| group.iter().map(|(_, index)| *index).collect())
            .collect()
    }

    /// Returns the step indices of each command that completed at least `min_count` times.
    pub fn group_repeated_commands(&self, min_count: usize) -> Vec<Vec<usize>> {
        self.group_steps_by(min_count, |step| {
            step.command.as_deref().filter(|_| step.has_ended())
        })
    }

    pub fn has_failed(&self, step: usize) -> bool {
        self.steps[step].get_outcome() == ToolOutcome::Failed
    }

    pub fn collect_origins(&self, steps: &[usize]) -> Vec<RecordOrigin> {
        steps
            .iter()
            .map(|&step| self.steps[step].call.origin)
            .collect()
    }

    /// Returns the index of the first request after `time`.
    pub fn find_request_after(&self, time: i64) -> usize {
        self.requests
            .partition_point(|request| request.origin.time <= time)
    }

    /// Returns the cost of `tokens`, a subset of the tokens of `request`, or `None` without a
    /// price.
    pub fn compute_cost(&self, request: &RequestRecord, tokens: TokenCounts) -> Option<Usd> {
        let prompt = request.tokens.get_prompt_total() / request.count.max(1);
        if tokens == request.tokens {
            return self.scope.compute_cost(&request.into());
        }
        self.scope.get_price_timeline(request.model).compute_cost(
            request.origin.time,
            prompt,
            request.tier,
            tokens,
        )
    }
}

pub fn find_step_indices(
    steps: &[ToolStep],
    predicate: impl Fn(&ToolStep) -> bool,
) -> SortedPositions<usize> {
    SortedPositions(
        (0..steps.len())
            .filter(|&index| predicate(&steps[index]))
            .collect(),
    )
}

/// Loads the selected records of `session` in `time_range`, and clears `is_complete` if it has any others.
fn load_selected_records<R: TableRecord>(
    db: &rusqlite::Connection,
    scope: &QueryScope,
    session: SessionId,
    time_range: &Range<i64>,
    is_complete: &mut bool,
) -> rusqlite::Result<Vec<R>> {
    let mut records = R::load_by_session_in_range(db, session, time_range)?;
    let total_count = records.len();
    scope.retain_selected_records(session, &mut records);
    *is_complete &= records.len() == total_count;
    Ok(records)
}
