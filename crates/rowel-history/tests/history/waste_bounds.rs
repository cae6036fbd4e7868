//! Findings can be summed: their total never exceeds the session's usage or duration.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rowel_history::HistorySelection;
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, ToolOutcome};

use crate::findings::{add_bash_call, add_parallel_failures, add_read_call, repeat_step};
use crate::fixture::{Fixture, select_all};

/// Each element of `actions` is an action type, a repeat count and a size.
fn create_session_log(number: u32, actions: &[(u8, usize, i64)]) -> ClaudeLog {
    let mut log = ClaudeLog::new(number).add_prompt("Work");
    let mut context = 30_000;
    for &(action, count, size) in actions {
        let output = "x".repeat(size as usize * 1_000);
        for _ in 0..count {
            let growth = 100 + size * 250;
            let cache_read = if size % 3 == 0 { 0 } else { context };
            context += growth;
            log = log.with_tokens(LogTokenCounts {
                cache_read,
                cache_write_5m: context - cache_read,
                ..LogTokenCounts::new(0, 100)
            });
            log = match action {
                0 => add_bash_call(
                    log,
                    "npm test",
                    ToolOutcome::new_failure(&output).with_seconds(size),
                ),
                1 => add_bash_call(
                    log,
                    "git log",
                    ToolOutcome::new_success(&output).with_seconds(size),
                ),
                2 => add_parallel_failures(log, &["npm test", "tsc", "make"], size * 20),
                3 => add_read_call(log, &output),
                4 => log
                    .add_failing_command("npm test")
                    .add_passing_command("git diff"),
                5 => repeat_step(3, log, |log| {
                    log.add_failing_command("tsc").add_edit("cart.ts")
                })
                .add_passing_command("tsc"),
                6 => repeat_step(3, log, |log| log.add_edit("plan.md")),
                7 => log
                    .add_compaction(size)
                    .add_compaction(size)
                    .add_failing_command("make"),
                8 => log
                    .add_api_retry(429, "Rate limit", size * 20)
                    .add_failing_command("make"),
                9 => {
                    context += size * 1_000;
                    add_bash_call(
                        log,
                        &format!("cat {context}"),
                        ToolOutcome::new_success(&output.repeat(4)),
                    )
                }
                _ => log.advance_clock(size * 20).add_prompt("Go on"),
            };
        }
    }
    log
}

#[test]
fn waste_never_exceeds_session_totals() {
    let mut runner = TestRunner::deterministic();
    let mut kinds = BTreeSet::new();
    let actions = prop::collection::vec((0..11u8, 1..7usize, 1..30i64), 1..6);
    let logs: Vec<_> = (1..=100)
        .map(|number| create_session_log(number, &actions.new_tree(&mut runner).unwrap().current()))
        .collect();
    let fixture = Fixture::from_logs(&logs);
    let history = fixture.open_history();
    for log in &logs {
        let report = history
            .build_report(
                &HistorySelection {
                    session: Some(log.id().into()),
                    ..select_all()
                },
                0,
            )
            .unwrap();
        let time = report.time;
        let total_ms =
            time.model_ms + time.tools_ms + time.idle_ms + time.unknown_ms + time.breaks_ms;
        assert!(
            report.waste.tokens <= report.totals.tokens.get_total(),
            "{report:#?}"
        );
        assert!(report.waste.cost <= Some(report.totals.cost), "{report:#?}");
        assert!(report.waste.milliseconds <= Some(total_ms), "{report:#?}");
        kinds.extend(report.habits.iter().map(|habit| habit.kind.name));
    }
    assert_eq!(
        kinds.len(),
        11,
        "the sessions must trigger every detector: {kinds:?}"
    );
}
