//! Maps a session and a timestamp to the dispatched run that owned the session at that time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use rowel_agents::get_definition;
use rowel_core::Agent;
use rowel_store::state::{AgentRun, RunAttempt};
use rowel_store::{DataDirectory, RunId};

use crate::error::SelectionItemKind;
use crate::ids::SessionId;
use crate::name_match::{has_id_prefix, require_single_match};
use crate::session_row::SessionRow;
use crate::source::HistorySource;
use crate::{Error, optional_state};

#[derive(Default)]
pub struct RunIndex {
    runs: HashMap<RunId, AgentRun>,
    /// Sorted, non-overlapping intervals by session id. A subagent shares the intervals of its
    /// root session.
    intervals: HashMap<SessionId, Rc<[AttemptInterval]>>,
}

/// The time range in which one attempt owned a session.
struct AttemptInterval {
    span: Range<i64>,
    run: RunId,
}

/// A task id with its project, because ids are unique only within a project.
#[derive(Clone, Copy)]
pub struct TaskRef<'r> {
    pub id: &'r str,
    pub project: &'r str,
}

/// Ignores leading zeros: task 1 equals task 0001.
impl PartialEq for TaskRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.project == other.project
            && self.id.trim_start_matches('0') == other.id.trim_start_matches('0')
    }
}

impl RunIndex {
    /// Loads the runs from `state.db` and assigns them to `sessions`, which is keyed by row id.
    pub fn load(directory: &DataDirectory, sessions: &BTreeMap<SessionId, SessionRow>) -> Self {
        let runs = optional_state::query_or_default(directory, |state| state.list_runs(u32::MAX));
        let direct_intervals = group_intervals_by_session(&runs);
        let parents: HashMap<_, _> = sessions
            .values()
            .filter_map(|session| {
                Some(((session.source, &*session.name), session.parent.as_deref()?))
            })
            .collect();
        let intervals = sessions.iter().filter_map(|(&id, session)| {
            let get_parent = |&(source, name): &(HistorySource, _)| {
                Some((source, *parents.get(&(source, name))?))
            };
            let ancestors =
                std::iter::successors(Some((session.source, &*session.name)), get_parent);
            // Corrupt logs can make a session its own ancestor.
            Some((
                id,
                Rc::clone(
                    ancestors
                        .take(parents.len() + 1)
                        .find_map(|name| direct_intervals.get(&name))?,
                ),
            ))
        });
        let mut intervals: HashMap<_, _> = intervals.collect();
        let runs: HashMap<_, _> = runs.into_iter().map(|run| (run.id.clone(), run)).collect();
        for (&id, session) in sessions {
            if let Some(run) = session
                .run
                .as_deref()
                .map(RunId::from)
                .filter(|run| runs.contains_key(run))
            {
                intervals.entry(id).or_insert_with(|| {
                    Rc::new([AttemptInterval {
                        span: 0..i64::MAX,
                        run,
                    }])
                });
            }
        }
        Self { runs, intervals }
    }

    /// Finds a run by `name`: an id or a unique id prefix.
    pub fn find_run(&self, name: &str) -> Result<&AgentRun, Error> {
        match self.runs.get(name) {
            Some(run) => Ok(run),
            None => {
                let candidates = self
                    .runs
                    .values()
                    .filter(|run| has_id_prefix(&run.id, name))
                    .collect();
                require_single_match(SelectionItemKind::Run, name, candidates, |run| {
                    format!("{} ({})", run.id, run.title)
                })
            }
        }
    }

    /// Iterates over `run` and its ancestors, innermost first.
    pub fn iter_ancestors<'r>(&'r self, run: &'r AgentRun) -> impl Iterator<Item = &'r AgentRun> {
        std::iter::successors(Some(run), |run| self.runs.get(run.parent.as_ref()?))
            .take(self.runs.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = &AgentRun> {
        self.runs.values()
    }

    /// Returns whether `run` is `ancestor` or nested in it, and works on `task`. `None` matches
    /// any.
    pub fn is_in_subtree(
        &self,
        run: &AgentRun,
        ancestor: Option<&AgentRun>,
        task: Option<TaskRef>,
    ) -> bool {
        ancestor.is_none_or(|ancestor| self.iter_ancestors(run).any(|run| run.id == ancestor.id))
            && task.is_none_or(|task| self.get_task(run) == Some(task))
    }

    /// Returns the task of `run`. A nested run without a task inherits its parent's.
    pub fn get_task<'r>(&'r self, run: &'r AgentRun) -> Option<TaskRef<'r>> {
        self.iter_ancestors(run).find_map(|run| {
            Some(TaskRef {
                id: run.task.as_deref()?,
                project: &run.project,
            })
        })
    }

    pub fn get_run_at(&self, session: SessionId, time: i64) -> Option<&AgentRun> {
        let interval = self
            .find_interval_ending_after(session, time)
            .filter(|interval| interval.span.contains(&time))?;
        Some(&self.runs[&interval.run])
    }

    /// Iterates over the runs that owned `session`, in order, each with its time range.
    pub fn iter_session_runs(
        &self,
        session: SessionId,
    ) -> impl DoubleEndedIterator<Item = (&AgentRun, &Range<i64>)> {
        self.get_intervals(session)
            .iter()
            .map(|interval| (&self.runs[&interval.run], &interval.span))
    }

    /// Returns whether an attempt on `session` starts or ends strictly inside `span`.
    pub fn has_run_boundary_within(&self, session: SessionId, span: &Range<i64>) -> bool {
        self.find_interval_ending_after(session, span.start)
            .is_some_and(|AttemptInterval { span: interval, .. }| {
                if interval.start > span.start {
                    interval.start < span.end
                } else {
                    interval.end < span.end
                }
            })
    }

    fn find_interval_ending_after(
        &self,
        session: SessionId,
        time: i64,
    ) -> Option<&AttemptInterval> {
        let intervals = self.get_intervals(session);
        intervals.get(intervals.partition_point(|interval| interval.span.end <= time))
    }

    fn get_intervals(&self, session: SessionId) -> &[AttemptInterval] {
        self.intervals
            .get(&session)
            .map_or(&[], |intervals| intervals)
    }
}

fn group_intervals_by_session(
    runs: &[AgentRun],
) -> HashMap<(HistorySource, &str), Rc<[AttemptInterval]>> {
    let mut sessions = HashMap::<_, Vec<_>>::default();
    for run in runs {
        for attempt in &run.attempts {
            if let (Ok(agent), Some(session)) = (attempt.agent.parse(), attempt.session.as_deref())
            {
                let interval = AttemptInterval {
                    span: get_attempt_range(attempt, agent),
                    run: run.id.clone(),
                };
                sessions
                    .entry((agent.into(), session))
                    .or_default()
                    .push(interval);
            }
        }
    }
    sessions
        .into_iter()
        .map(|(session, intervals)| (session, remove_overlaps(intervals)))
        .collect()
}

/// Returns the time range of the records of `attempt`, in Unix milliseconds.
pub fn get_attempt_range(attempt: &RunAttempt, agent: Agent) -> Range<i64> {
    // An attempt's first records can predate its start by up to the resolution of their timestamps.
    let resolution_ms = get_definition(agent).history.timestamp_resolution_ms;
    let start = attempt.started.as_millisecond() / resolution_ms * resolution_ms;
    start
        ..attempt
            .ended
            .map_or(i64::MAX, |ended| ended.as_millisecond().max(start) + 1)
}

/// Sorts `intervals` and truncates each at the start of the next, which bounds attempts with no
/// recorded end.
fn remove_overlaps(mut intervals: Vec<AttemptInterval>) -> Rc<[AttemptInterval]> {
    intervals.sort_by_key(|interval| (interval.span.start, interval.span.end));
    let mut next_start = i64::MAX;
    for AttemptInterval { span, .. } in intervals.iter_mut().rev() {
        span.end = span.end.min(next_start);
        next_start = span.start;
    }
    intervals.into()
}
