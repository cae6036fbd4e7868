//! A report's attribution of elapsed time.

use rowel_history::report::TimeBreakdown;
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, ToolOutcome};
use serde_json::json;

use crate::findings::{add_bash_call, add_parallel_failures, build_report};
use crate::fixture::Fixture;

/// Returns the seconds of model, tool, idle, unknown and break time.
fn compute_split_seconds(logs: &[ClaudeLog]) -> [i64; 5] {
    let TimeBreakdown {
        model_ms,
        tools_ms,
        idle_ms,
        unknown_ms,
        breaks_ms,
    } = build_report(&Fixture::from_logs(logs)).time;
    [model_ms, tools_ms, idle_ms, unknown_ms, breaks_ms].map(|milliseconds| milliseconds / 1000)
}

fn create_prompted_log() -> ClaudeLog {
    ClaudeLog::new(1).add_prompt("Fix the cart")
}

#[test]
fn attributes_time_to_model_tool_or_user() {
    let log = add_bash_call(
        create_prompted_log().advance_clock(4),
        "make",
        ToolOutcome::new_success("ok").with_seconds(20),
    )
    .add_reply("Built.");
    assert_eq!(
        compute_split_seconds(&[log
            .advance_clock(99)
            .add_prompt("Thanks")
            .add_reply("Welcome.")]),
        [7, 20, 100, 0, 0]
    );
}

#[test]
fn long_gap_counts_as_break() {
    let log = create_prompted_log()
        .add_reply("Done.")
        .advance_clock(36_000)
        .add_prompt("Morning")
        .add_reply("Hello.");
    assert_eq!(compute_split_seconds(&[log]), [2, 0, 1, 0, 36_000]);
}

#[test]
fn user_question_counts_as_idle_time() {
    let fixture = Fixture::from_logs(&[create_prompted_log().add_tool_call(
        "AskUserQuestion",
        json!({}),
        ToolOutcome::new_success("Yes").with_seconds(300),
    )]);
    let report = build_report(&fixture);
    assert_eq!(
        (
            report.time.idle_ms,
            report.time.tools_ms,
            report.slowest_tools.len()
        ),
        (300_000, 0, 0)
    );
}

#[test]
fn parallel_calls_and_subagents_add_no_time() {
    assert_eq!(
        compute_split_seconds(&[add_parallel_failures(
            create_prompted_log(),
            &["make a", "make b"],
            30
        )]),
        [1, 30, 0, 0, 0]
    );
    let subagent = create_prompted_log()
        .advance_clock(1)
        .create_subagent("a1")
        .add_prompt("Look")
        .add_passing_command("ls")
        .add_reply("Seen.");
    let parent = create_prompted_log().add_tool_call(
        "Agent",
        json!({}),
        ToolOutcome::new_success("Seen.").with_seconds(30),
    );
    assert_eq!(compute_split_seconds(&[parent, subagent]), [1, 30, 0, 0, 0]);
}

#[test]
fn unexplained_gap_counts_as_unknown() {
    assert_eq!(
        compute_split_seconds(&[create_prompted_log()
            .add_reply("Done.")
            .advance_clock(50)
            .add_compaction(10)]),
        [11, 0, 0, 50, 0]
    );
}

#[test]
fn shell_time_is_summed_by_program_and_subcommand() {
    let log = add_bash_call(
        create_prompted_log(),
        "cargo test cart",
        ToolOutcome::new_failure("no").with_seconds(30),
    );
    let log = add_bash_call(
        log,
        "cd web && cargo test -q",
        ToolOutcome::new_success("ok").with_seconds(10),
    )
    .add_passing_command("cargo build");
    let tools = build_report(&Fixture::from_logs(&[log])).slowest_tools;
    let rows: Vec<_> = tools
        .iter()
        .map(|tool| {
            (
                &*tool.tool,
                tool.calls,
                tool.failed,
                tool.total_ms,
                tool.longest_ms,
            )
        })
        .collect();
    assert_eq!(
        rows,
        [
            ("cargo test", 2, 1, 40_000, 30_000),
            ("cargo build", 1, 0, 1000, 1000)
        ]
    );
}

#[test]
fn ranks_costliest_requests_across_sessions() {
    let session = |number, thousands: [i64; 4]| {
        let step = |log: ClaudeLog, size| {
            log.with_tokens(LogTokenCounts::new(0, size * 1000))
                .add_passing_command(&format!("echo {size}"))
        };
        thousands.into_iter().fold(ClaudeLog::new(number), step)
    };
    let steps = build_report(&Fixture::from_logs(&[
        session(1, [1, 8, 3, 6]),
        session(2, [7, 2, 4, 5]),
    ]))
    .costliest_steps;
    let actions: Vec<_> = steps
        .iter()
        .map(|step| step.action.clone().unwrap())
        .collect();
    assert_eq!(
        actions,
        [8, 7, 6, 5, 4].map(|size| format!("Bash echo {size}"))
    );
    assert_eq!(steps[0].cost_usd.to_dollars(), 0.12);
}

#[test]
fn approval_wait_is_not_tool_time() {
    let edit = |seconds| {
        create_prompted_log().add_tool_call(
            "Edit",
            json!({"file_path": "a"}),
            ToolOutcome::new_success("ok").with_seconds(seconds),
        )
    };
    assert_eq!(compute_split_seconds(&[edit(600)]), [1, 0, 600, 0, 0]);
    assert_eq!(compute_split_seconds(&[edit(50_000)]), [1, 0, 0, 0, 50_000]);
    assert_eq!(
        compute_split_seconds(&[add_bash_call(
            create_prompted_log(),
            "make",
            ToolOutcome::new_success("ok").with_seconds(50_000)
        )]),
        [1, 0, 0, 0, 50_000]
    );
    assert_eq!(
        Fixture::from_logs(&[edit(50_000)]).export_rows("toolCall", "durationMs"),
        ["null"]
    );
}
