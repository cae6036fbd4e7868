//! Decides whether an agent is in a loop right now.
//!
//! The report's detectors find the repetitions. A report may count any of them as waste, but an
//! agent is interrupted only for one that continues, with nothing new in between.

use std::fmt;

use rowel_core::StrExt;
use rusqlite::{Connection, OptionalExtension};

use crate::findings::trace::{SessionTrace, ToolStep};
use crate::findings::walk::walk_sessions;
use crate::findings::{RawFinding, detect_repetitions};
use crate::records::ToolKind;
use crate::scope::QueryScope;

/// The number of latest tool calls that the detectors read.
const WINDOW_CALL_COUNT: i64 = 64;
/// With more calls than this between two repetitions, the agent is doing other work.
const MAX_INTERVENING_CALL_COUNT: usize = 3;
/// The output of a check that has the same result differs by at most this much, in its timings.
const MAX_TIMING_BYTES: i64 = 4;
const MAX_SUBJECT_BYTES: usize = 200;

/// What an agent repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    /// A command that fails each time.
    FailingCommand,
    /// A command that succeeds each time.
    PassingCommand,
    /// A read of a file that has not changed.
    FileRead,
}

impl LoopKind {
    /// A repetition that succeeds is more often deliberate.
    fn get_min_count(self) -> usize {
        match self {
            Self::FailingCommand => 3,
            Self::PassingCommand | Self::FileRead => 4,
        }
    }
}

/// A tool call that an agent keeps repeating with the same result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DetectedLoop {
    /// The type of the call.
    pub kind: LoopKind,
    /// The command or the path: masked, on one line, and at most 200 bytes long.
    pub subject: String,
    /// The number of consecutive repetitions, at most 64.
    pub count: usize,
}

impl fmt::Display for DetectedLoop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, count, .. } = self;
        let verb = match self.kind {
            LoopKind::FailingCommand => "failed",
            LoopKind::PassingCommand => "ran",
            LoopKind::FileRead => "was read",
        };
        write!(
            formatter,
            "`{subject}` {verb} {count} times with the same result and no edit in between"
        )
    }
}

/// Returns the loop with the most repetitions among the calls since `start`, in Unix milliseconds.
pub fn detect_loop(
    db: &Connection,
    scope: &mut QueryScope,
    start: i64,
) -> rusqlite::Result<Option<DetectedLoop>> {
    let window_start: Option<i64> = db
        .prepare_cached("SELECT time FROM tool_calls ORDER BY time DESC LIMIT 1 OFFSET ?")?
        .query_row([WINDOW_CALL_COUNT - 1], |row| row.get(0))
        .optional()?;
    scope.span.start = window_start.map_or(start, |time| time.max(start));
    let scope = &*scope;
    let mut loops = Vec::new();
    walk_sessions(scope, |session, _, delegated_edits| {
        let trace = SessionTrace::load_span(db, scope, session, delegated_edits)?;
        for (kind, finding) in detect_repetitions(&trace) {
            loops.extend(confirm_loop(&trace, kind, &finding));
        }
        Ok::<_, rusqlite::Error>(trace.iter_edit_times().collect())
    })?;
    Ok(loops.into_iter().max_by_key(|detected| detected.count))
}

/// Returns the loop at the end of `finding`, if it is long enough and the agent has not left it.
fn confirm_loop(
    trace: &SessionTrace,
    kind: LoopKind,
    finding: &RawFinding,
) -> Option<DetectedLoop> {
    let steps = &trace.steps;
    let is_occurrence = |&index: &usize| finding.origins.contains(&steps[index].call.origin);
    let indexes: Vec<_> = (0..steps.len()).filter(is_occurrence).collect();
    let repetitions = indexes
        .chunk_by(|&previous, &next| is_same_attempt(trace, previous, next))
        .next_back()?;
    let last = *repetitions.last()?;
    let later_steps = &steps[last + 1..];
    let has_other_result =
        |step: &ToolStep| step.has_ended() && step.command == steps[last].command;
    let has_left_loop = later_steps.len() > MAX_INTERVENING_CALL_COUNT
        || later_steps.iter().any(ToolStep::is_edit)
        || kind != LoopKind::FileRead && later_steps.iter().any(has_other_result);
    let subject = finding.subject.as_deref()?.replace(char::is_control, " ");
    (repetitions.len() >= kind.get_min_count() && !has_left_loop).then(|| DetectedLoop {
        kind,
        subject: subject.truncate_end(MAX_SUBJECT_BYTES).to_owned(),
        count: repetitions.len(),
    })
}

/// Returns whether the step `next` repeats `previous` with the same result, and is not a poll.
fn is_same_attempt(trace: &SessionTrace, previous: usize, next: usize) -> bool {
    // A script is only the container of its nested calls.
    let intervening: Vec<_> = (trace.steps[previous + 1..next].iter())
        .filter(|step| step.call.kind != ToolKind::Script)
        .collect();
    let effects = trace.steps[next].effects;
    let is_polling = effects.sleeps
        || effects.monitors && !effects.is_check()
        || trace.get_gap(previous, next).has_sleep()
        || (intervening.iter())
            .any(|step| matches!(step.call.kind, ToolKind::Wait | ToolKind::Subagent));
    let [first, second] = [previous, next].map(|index| &trace.steps[index].call.detail);
    // An unknown tool or command may have changed what the check reports.
    let differs_in_timings = effects.is_check()
        && (first.result_bytes.zip(second.result_bytes))
            .is_some_and(|(first, second)| (first - second).abs() <= MAX_TIMING_BYTES)
        && intervening.iter().all(|step| {
            matches!(
                step.call.kind,
                ToolKind::Read | ToolKind::Search | ToolKind::Todo
            )
        });
    intervening.len() <= MAX_INTERVENING_CALL_COUNT
        && !is_polling
        && (first.result_digest == second.result_digest || differs_in_timings)
}
