//! Positive and negative cases for each detector, with hand-computed costs.
//!
//! A default response takes one second and costs $0.00183: 10 tokens at $3, 100 at $15 and 1,000 at
//! $0.30 per million.

use rowel_history::report::{HistoryReport, ReportStatus, Severity};
use rowel_testkit::{
    ClaudeLog, CodexLog, HomeFixture, LogBuilder, LogTokenCounts, OmpLog, ToolOutcome,
};
use serde_json::json;

use crate::fixture::{Fixture, select_all};

pub fn build_report(fixture: &Fixture) -> HistoryReport {
    fixture
        .open_history()
        .build_report(&select_all(), 5)
        .unwrap()
}

/// Formats each finding as its kind, count, dollars and milliseconds.
fn list_findings_in_logs<L: LogBuilder>(logs: &[L]) -> Vec<String> {
    let findings = build_report(&Fixture::from_logs(logs)).findings.into_iter();
    let rows = findings.map(|finding| {
        let cost = finding
            .waste
            .cost
            .map_or("null".into(), |cost| format!("${}", cost.to_dollars()));
        format!(
            "{} x{} {cost} {}ms",
            finding.kind.name,
            finding.count,
            json!(finding.waste.milliseconds)
        )
    });
    rows.collect()
}

fn list_findings(log: impl LogBuilder) -> Vec<String> {
    list_findings_in_logs(&[log])
}

const NO_FINDINGS: [&str; 0] = [];

fn create_prompted_log() -> ClaudeLog {
    ClaudeLog::new(1).add_prompt("Fix the cart")
}

pub fn repeat_step<L>(count: usize, log: L, step: impl Fn(L) -> L) -> L {
    (0..count).fold(log, |log, _| step(log))
}

pub fn add_bash_call(log: ClaudeLog, command: &str, run: ToolOutcome) -> ClaudeLog {
    log.add_tool_call("Bash", json!({"command": command}), run)
}

pub fn add_read_call(log: ClaudeLog, content: &str) -> ClaudeLog {
    log.add_tool_call(
        "Read",
        json!({"file_path": "/home/dev/shop/cart.ts"}),
        ToolOutcome::new_success(content),
    )
}

/// Adds one response that starts `commands` concurrently, all of which fail after `seconds`.
pub fn add_parallel_failures(log: ClaudeLog, commands: &[&str], seconds: i64) -> ClaudeLog {
    let mut log = log.add_reply("");
    let reply = log.buffer_mut().records.last_mut().unwrap();
    let ids: Vec<_> = commands
        .iter()
        .map(|command| format!("{}-{command}", reply["uuid"].as_str().unwrap()))
        .collect();
    let call = |(id, command)| json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
    reply["message"]["content"] = ids.iter().zip(commands).map(call).collect();
    let result = |id| json!({"type": "tool_result", "tool_use_id": id, "content": "Exit code 1", "is_error": true});
    let results: Vec<_> = ids.iter().map(result).collect();
    log.advance_clock(seconds - 1)
        .add_record(json!({"type": "user", "message": {"role": "user", "content": results}}))
}

fn create_cache_write_tokens(tokens: i64) -> LogTokenCounts {
    LogTokenCounts {
        cache_write_5m: tokens,
        ..LogTokenCounts::new(0, 100)
    }
}

fn create_cache_read_tokens(tokens: i64) -> LogTokenCounts {
    LogTokenCounts {
        cache_read: tokens,
        ..LogTokenCounts::new(0, 100)
    }
}

#[test]
fn loop_waste_excludes_first_invocation() {
    let log = repeat_step(4, create_prompted_log(), |log| {
        add_bash_call(
            log,
            "sh test.sh",
            ToolOutcome::new_failure("not ok").with_seconds(5),
        )
    });
    assert_eq!(list_findings(log.clone()), ["loop x4 $0.00549 18000ms"]);
    let report = build_report(&Fixture::from_logs(&[log]));
    assert_eq!(
        report.findings[0]
            .evidence
            .iter()
            .map(|location| location.line)
            .collect::<Vec<_>>(),
        [2, 4, 6, 8]
    );
    assert_eq!(
        (report.verdict, report.waste.tokens),
        (ReportStatus::Findings, 3 * 1110)
    );
}

#[test]
fn loop_is_detected_across_equivalent_commands() {
    let log = create_prompted_log()
        .add_failing_command("npm test")
        .add_failing_command("cd /home/dev/shop && npm  test 2>&1")
        .add_failing_command("npm test | tail -5");
    assert_eq!(list_findings(log), ["loop x3 $0.00366 4000ms"]);
}

#[test]
fn edit_or_success_between_failures_breaks_loop() {
    let changes: [fn(ClaudeLog) -> ClaudeLog; 5] = [
        |log| log.add_edit("cart.ts"),
        |log| log.add_passing_command("npm test"),
        |log| log.add_passing_command("sed -i s/a/b/ cart.ts"),
        |log| log.add_passing_command("cat > cart.ts <<E\nx\nE"),
        |log| log.add_passing_command("npm install left-pad"),
    ];
    for change in changes {
        assert_eq!(
            list_findings(
                change(
                    create_prompted_log()
                        .add_failing_command("npm test")
                        .add_failing_command("npm test")
                )
                .add_failing_command("npm test")
            ),
            NO_FINDINGS
        );
    }
}

#[test]
fn failed_edit_does_not_break_loop() {
    let log = create_prompted_log()
        .add_failing_command("npm test")
        .add_tool_call(
            "Edit",
            json!({"file_path": "a"}),
            ToolOutcome::new_failure("No match"),
        );
    assert_eq!(
        list_findings(
            log.add_failing_command("npm test")
                .add_failing_command("npm test")
        ),
        ["loop x3 $0.00366 4000ms"]
    );
}

#[test]
fn subagent_edit_breaks_parent_loop() {
    let before = create_prompted_log()
        .add_failing_command("npm test")
        .add_failing_command("npm test");
    let parent = before
        .clone()
        .advance_clock(60)
        .add_failing_command("npm test");
    let subagent = before.create_subagent("a1").add_prompt("Fix it");
    assert_eq!(
        list_findings_in_logs(&[parent.clone(), subagent.clone().add_edit("cart.ts")]),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings_in_logs(&[parent, subagent.add_passing_command("ls")]),
        ["loop x3 $0.00366 64000ms"]
    );
}

#[test]
fn polling_is_not_waste() {
    assert_eq!(
        list_findings(repeat_step(4, create_prompted_log(), |log| log
            .add_failing_command("curl localhost:3000")
            .add_passing_command("sleep 5"))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(repeat_step(4, create_prompted_log(), |log| log
            .add_failing_command("sleep 5 && ls dist"))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(repeat_step(4, create_prompted_log(), |log| log
            .add_passing_command("gh run view 7"))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(repeat_step(4, create_prompted_log(), |log| add_read_call(
            log, "building"
        )
        .add_passing_command("sleep 5"))),
        NO_FINDINGS
    );
}

#[test]
fn fork_does_not_report_inherited_loop() {
    let log = repeat_step(3, create_prompted_log(), |log| {
        log.add_failing_command("npm test")
    });
    for fork in [log.create_fork(2), log.create_unmarked_fork(2)] {
        let logs = [
            fork.add_prompt("Go on").add_failing_command("npm test"),
            log.clone(),
        ];
        assert_eq!(list_findings_in_logs(&logs), ["loop x3 $0.00366 4000ms"]);
        assert_eq!(
            build_report(&Fixture::from_logs(&logs)).findings[0]
                .session
                .session,
            log.id()
        );
    }
}

#[test]
fn unpriced_model_has_unknown_waste_cost() {
    assert_eq!(
        list_findings(repeat_step(
            3,
            create_prompted_log().with_model("homemade"),
            |log| log.add_failing_command("make")
        )),
        ["loop x3 null 4000ms"]
    );
}

#[test]
fn logged_call_duration_overrides_timestamps() {
    let log = repeat_step(3, OmpLog::new(1).add_prompt("Fix it"), |log| {
        log.add_failing_command("make")
    });
    assert_eq!(list_findings(log), ["loop x3 $0.00366 3500ms"]);
}

#[test]
fn commands_in_codex_script_share_its_request() {
    let source = "text(await tools.exec_command({cmd: 'make a'})); text(await tools.exec_command({cmd: 'make b'}));";
    let printed = r#"{"exit_code":2,"output":"no"}"#.to_owned() + "\n";
    let log = (0..3).fold(CodexLog::new(1).add_prompt("Build it"), |log, run| {
        let id = format!("call_of_script_{run}");
        log.add_record(
            "response_item",
            json!({"type": "custom_tool_call", "name": "exec", "call_id": id, "input": source}),
        )
        .add_reply("Building.")
        .add_record(
            "response_item",
            json!({"type": "custom_tool_call_output", "call_id": id, "output": printed.repeat(2)}),
        )
    });
    // Two wasted rounds of three seconds, each with a response that costs $0.0011375 at gpt-5's
    // prices.
    let report = build_report(&Fixture::from_logs(&[log]));
    assert_eq!(
        (report.habits[0].kind.name, report.habits[0].findings),
        ("loop", 2)
    );
    assert_eq!(
        (
            report.waste.cost.unwrap().to_dollars(),
            report.waste.milliseconds
        ),
        (0.002275, Some(6000))
    );
}

#[test]
fn parallel_calls_count_time_once() {
    let log = repeat_step(3, create_prompted_log(), |log| {
        add_parallel_failures(log, &["make a", "make b"], 10)
    });
    assert_eq!(
        build_report(&Fixture::from_logs(&[log])).waste.milliseconds,
        Some(2 * 11_000)
    );
}

#[test]
fn response_with_unclaimed_call_is_not_waste() {
    let log = ["ls a", "ls b", "ls c"]
        .into_iter()
        .fold(create_prompted_log(), |log, inspection| {
            add_parallel_failures(log, &["make", inspection], 10)
        });
    let waste = build_report(&Fixture::from_logs(&[log])).waste;
    assert_eq!((waste.tokens, waste.milliseconds), (0, Some(20_000)));
}

#[test]
fn repeat_requires_same_turn_and_same_output() {
    assert_eq!(
        list_findings(repeat_step(3, create_prompted_log(), |log| log
            .add_passing_command("git log"))),
        ["repeat x3 $0.00366 4000ms"]
    );
    assert_eq!(
        list_findings(repeat_step(3, create_prompted_log(), |log| log
            .add_prompt("Again")
            .add_passing_command("git log"))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(repeat_step(3, create_prompted_log(), |log| log
            .add_edit("cart.ts")
            .add_passing_command("npm test"))),
        NO_FINDINGS
    );
    let changing = |command| {
        ["1", "2", "3"]
            .into_iter()
            .fold(create_prompted_log(), |log, output| {
                add_bash_call(log, command, ToolOutcome::new_success(output))
            })
    };
    assert_eq!(list_findings(changing("git log")), NO_FINDINGS);
    assert_eq!(
        list_findings(changing("npm test")),
        ["repeat x3 $0.00366 4000ms"]
    );
}

#[test]
fn check_retry_requires_final_success_and_excludes_tests() {
    let create_retries = |count, command| {
        repeat_step(count, create_prompted_log(), |log| {
            log.add_failing_command(command).add_edit("cart.ts")
        })
    };
    assert_eq!(
        list_findings(create_retries(3, "npm run lint").add_passing_command("npm run lint")),
        ["guard x4 $0.00366 4000ms"]
    );
    assert_eq!(
        list_findings(create_retries(2, "npm run lint").add_passing_command("npm run lint")),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(create_retries(4, "npm run lint")),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(create_retries(3, "npm test").add_passing_command("npm test")),
        NO_FINDINGS
    );
}

#[test]
fn commit_hook_retries_are_grouped_across_messages() {
    let commits = [
        "git add . && git commit -m 'Add tests'",
        "git commit -m Cart",
        "git commit -am 'Cart totals'",
    ];
    let log = commits
        .into_iter()
        .fold(create_prompted_log(), |log, commit| {
            log.add_failing_command(commit).add_edit("cart.ts")
        });
    assert_eq!(
        list_findings(log.add_passing_command("git commit -m Totals")),
        ["guard x4 $0.00366 4000ms"]
    );
}

#[test]
fn failure_loop_is_not_also_check_retry() {
    assert_eq!(
        list_findings(
            repeat_step(3, create_prompted_log(), |log| log
                .add_failing_command("tsc"))
            .add_passing_command("tsc")
        ),
        ["loop x3 $0.00366 4000ms"]
    );
}

#[test]
fn git_command_is_reported_only_if_test_still_fails() {
    let failed = || create_prompted_log().add_failing_command("pytest");
    assert_eq!(
        list_findings(
            failed()
                .add_passing_command("git stash")
                .add_failing_command("pytest")
        ),
        ["git-red-herring x1 $0.00183 2000ms"]
    );
    assert_eq!(
        list_findings(
            failed()
                .add_passing_command("git diff")
                .add_passing_command("git branch")
                .add_failing_command("pytest")
        ),
        ["git-red-herring x2 $0.00366 4000ms"]
    );
    assert_eq!(
        list_findings(
            failed()
                .add_passing_command("git stash")
                .add_passing_command("pytest")
        ),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(
            failed()
                .add_edit("cart.py")
                .add_passing_command("git diff")
                .add_failing_command("pytest")
        ),
        NO_FINDINGS
    );
}

#[test]
fn reports_more_than_five_compactions() {
    let compacted = |count| {
        repeat_step(count, create_prompted_log(), |log| {
            log.add_compaction(30).add_passing_command("date")
        })
    };
    // After each compaction, 10 tokens are billed at the uncached rate.
    assert_eq!(
        list_findings(compacted(6)),
        ["compaction x6 $0.00018 180000ms"]
    );
    assert_eq!(list_findings(compacted(5)), NO_FINDINGS);
}

#[test]
fn cache_expiry_waste_is_cost_above_cached_rate() {
    let paused = |tokens, seconds| {
        create_prompted_log()
            .with_tokens(tokens)
            .add_reply("One")
            .advance_clock(seconds)
            .add_prompt("More")
            .add_reply("Two")
    };
    // 100,000 tokens at $3.75, or $6 for the one-hour cache, instead of $0.30.
    assert_eq!(
        list_findings(paused(create_cache_write_tokens(100_000), 600)),
        ["cache-expiry x1 $0.345 0ms"]
    );
    let one_hour_tokens = LogTokenCounts {
        cache_write_1h: 100_000,
        ..LogTokenCounts::new(0, 100)
    };
    assert_eq!(
        list_findings(paused(one_hour_tokens, 4000)),
        ["cache-expiry x1 $0.57 0ms"]
    );
    assert_eq!(list_findings(paused(one_hour_tokens, 600)), NO_FINDINGS);
    assert_eq!(
        list_findings(paused(create_cache_read_tokens(100_000), 600)),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(paused(create_cache_write_tokens(10_000), 600)),
        NO_FINDINGS
    );
}

#[test]
fn new_context_or_model_is_not_cache_miss() {
    let first = || {
        create_prompted_log()
            .with_tokens(create_cache_write_tokens(100_000))
            .add_reply("One")
            .advance_clock(600)
    };
    assert_eq!(
        list_findings(
            first()
                .add_compaction(5)
                .add_prompt("More")
                .add_reply("Two")
        ),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(
            first()
                .with_model("claude-opus-4-5")
                .add_prompt("More")
                .add_reply("Two")
        ),
        NO_FINDINGS
    );
}

#[test]
fn reports_three_or_more_cache_misses() {
    let replies = |count| {
        repeat_step(
            count,
            create_prompted_log().with_tokens(create_cache_write_tokens(100_000)),
            |log| log.add_prompt("More").add_reply("Done"),
        )
    };
    assert_eq!(list_findings(replies(4)), ["cache-miss x3 $1.035 0ms"]);
    assert_eq!(list_findings(replies(3)), NO_FINDINGS);
}

/// Creates a log with a 40 KB result, which grows the prompt by 10,000 tokens.
fn create_log_with_large_result(tool: &str) -> ClaudeLog {
    let input = json!({"command": "make", "file_path": "a"});
    let output = "x".repeat(40_000);
    let log = create_prompted_log()
        .with_tokens(create_cache_read_tokens(10_000))
        .add_tool_call(tool, input, ToolOutcome::new_success(&output));
    log.with_tokens(LogTokenCounts {
        cache_read: 10_000,
        ..create_cache_write_tokens(10_100)
    })
    .add_reply("Seen")
    .with_tokens(create_cache_read_tokens(20_100))
}

#[test]
fn oversized_output_is_attributed_in_each_later_request() {
    let add_responses = |log| repeat_step(30, log, |log: ClaudeLog| log.add_reply("More"));
    // Written once at $3.75, and read 30 times at $0.30.
    let expected = ["oversized-output x1 $0.1275 0ms"];
    assert_eq!(
        list_findings(add_responses(create_log_with_large_result("Bash"))),
        expected
    );
    assert_eq!(
        list_findings(add_responses(
            add_responses(create_log_with_large_result("Bash")).add_compaction(5)
        )),
        expected
    );
    assert_eq!(
        list_findings(add_responses(
            add_responses(create_log_with_large_result("Bash"))
                .with_tokens(create_cache_read_tokens(5_000))
        )),
        expected
    );
    assert_eq!(
        list_findings(create_log_with_large_result("Bash").add_reply("More")),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(add_responses(create_log_with_large_result("Read"))),
        NO_FINDINGS
    );
}

#[test]
fn oversized_output_sent_once_is_not_waste() {
    let log = add_bash_call(
        create_prompted_log().with_tokens(create_cache_read_tokens(1_000)),
        "make",
        ToolOutcome::new_success(&"x".repeat(200_000)),
    );
    assert_eq!(
        list_findings(
            log.with_tokens(LogTokenCounts {
                cache_read: 1_000,
                ..create_cache_write_tokens(50_100)
            })
            .add_reply("Seen")
        ),
        NO_FINDINGS
    );
}

#[test]
fn reread_requires_same_text_in_context() {
    assert_eq!(
        list_findings(repeat_step(3, create_prompted_log(), |log| add_read_call(
            log, "a"
        ))),
        ["reread x3 $0.00366 4000ms"]
    );
    assert_eq!(
        list_findings(repeat_step(2, create_prompted_log(), |log| add_read_call(
            log, "a"
        ))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(add_read_call(
            add_read_call(add_read_call(create_prompted_log(), "a"), "b"),
            "c"
        )),
        NO_FINDINGS
    );
    let long = "x".repeat(10_000);
    let twice = |between: fn(ClaudeLog) -> ClaudeLog| {
        list_findings(add_read_call(
            between(add_read_call(create_prompted_log(), &long)),
            &long,
        ))
    };
    assert_eq!(twice(|log| log), ["reread x2 $0.00183 2000ms"]);
    assert_eq!(twice(|log| log.add_edit("cart.ts")), NO_FINDINGS);
    assert_eq!(
        list_findings(
            add_read_call(add_read_call(create_prompted_log(), &long), &long).add_edit("cart.ts")
        ),
        NO_FINDINGS
    );
    assert_eq!(twice(|log| log.add_compaction(5)), NO_FINDINGS);
    assert_eq!(
        twice(|log| log.with_tokens(create_cache_read_tokens(500))),
        NO_FINDINGS
    );
}

#[test]
fn section_write_requires_rewrites_or_consecutive_edits() {
    let writes = |sections: [&str; 3]| {
        let write = |log: ClaudeLog, (draft, section)| {
            log.add_passing_command(&format!("rowel task update 7 --section {section} d{draft}"))
        };
        list_findings(
            sections
                .into_iter()
                .enumerate()
                .fold(create_prompted_log(), write),
        )
    };
    assert_eq!(writes(["Plan"; 3]), ["section-write x3 $0.00366 4000ms"]);
    assert_eq!(writes(["Plan", "Design", "Plan"]), NO_FINDINGS);
    assert_eq!(
        list_findings(repeat_step(8, create_prompted_log(), |log| log.add_edit("plan.md"))),
        ["section-write x8 $0.01281 14000ms"]
    );
    assert_eq!(
        list_findings(repeat_step(7, create_prompted_log(), |log| log.add_edit("plan.md"))),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(repeat_step(8, create_prompted_log(), |log| log.add_edit("cart.ts"))),
        NO_FINDINGS
    );
}

#[test]
fn rate_limit_lasts_until_next_successful_request() {
    let create_retry_log =
        |status, message, seconds| create_prompted_log().add_api_retry(status, message, seconds);
    let twice = create_retry_log(429, "Rate limit", 20).add_api_retry(429, "Rate limit", 40);
    assert_eq!(
        list_findings(twice.add_passing_command("ls")),
        ["rate-limit x2 $0 61000ms"]
    );
    assert_eq!(
        list_findings(create_retry_log(429, "Rate limit", 2).add_passing_command("ls")),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(create_retry_log(500, "Internal error", 60).add_passing_command("ls")),
        NO_FINDINGS
    );
    let limited = |hours: i64| {
        create_prompted_log()
            .add_api_error("You've hit your limit")
            .advance_clock(hours * 3600 - 1)
            .add_prompt("Go on")
            .add_passing_command("ls")
    };
    assert_eq!(list_findings(limited(2)), ["rate-limit x1 $0 7200000ms"]);
    assert_eq!(list_findings(limited(20)), NO_FINDINGS);
}

#[test]
fn wait_inside_loop_is_attributed_only_to_rate_limit() {
    let log = create_prompted_log()
        .add_failing_command("make")
        .add_failing_command("make")
        .add_api_retry(429, "Rate limit", 60)
        .add_failing_command("make");
    assert_eq!(
        list_findings(log),
        ["loop x3 $0.00366 5000ms", "rate-limit x1 $0 60000ms"]
    );
}

#[test]
fn severity_depends_on_wasted_time() {
    let severity = |seconds| {
        let log = repeat_step(3, create_prompted_log(), |log| {
            add_bash_call(
                log,
                "make",
                ToolOutcome::new_failure("no").with_seconds(seconds),
            )
        });
        build_report(&Fixture::from_logs(&[log])).findings[0].severity
    };
    assert_eq!(
        [898, 899, 3599, 3600].map(severity),
        [Severity::S2, Severity::S1, Severity::S1, Severity::S0]
    );
}

#[test]
fn trend_counts_weeks_back_from_last_activity() {
    let create_loop_log = |number, day| {
        repeat_step(
            3,
            ClaudeLog::new(number).with_clock(&format!("2026-{day}T10:00:00Z")),
            |log| log.add_failing_command("make"),
        )
    };
    let logs = [
        create_loop_log(1, "01-01"),
        create_loop_log(2, "03-03"),
        create_loop_log(3, "03-19"),
        create_loop_log(4, "03-20"),
    ];
    assert_eq!(
        build_report(&Fixture::from_logs(&logs)).habits[0].weekly_findings,
        [0, 0, 0, 0, 0, 1, 0, 2]
    );
    // The logs start 17 days before the last activity, so the third week is partial.
    let get_trend = |logs| {
        build_report(&Fixture::from_logs(logs)).habits[0]
            .get_weekly_trend()
            .map(<[_]>::to_vec)
    };
    assert_eq!(
        [get_trend(&logs[1..]), get_trend(&logs[2..])],
        [Some(vec![0, 2]), None]
    );
}

#[test]
fn status_is_unknown_without_recognized_calls() {
    let get_status = |log| {
        let report = build_report(&Fixture::from_logs(&[log]));
        (report.verdict, report.warnings.len())
    };
    assert_eq!(
        get_status(create_prompted_log().add_passing_command("ls")),
        (ReportStatus::Clean, 0)
    );
    assert_eq!(
        get_status(create_prompted_log().add_reply("Done")),
        (ReportStatus::Unknown, 1)
    );
    for tool in ["Bash", "RenamedShell"] {
        assert_eq!(
            get_status(create_prompted_log().add_tool_call(
                tool,
                json!({"line": "make"}),
                ToolOutcome::new_failure("no")
            )),
            (ReportStatus::Unknown, 1)
        );
    }
    assert_eq!(build_report(&Fixture::new()).verdict, ReportStatus::Unknown);
}

#[test]
fn bundled_homes_have_exactly_expected_loops() {
    let mut checked_count = 0;
    for home in HomeFixture::load_all() {
        let Some(loops) = home.expected["loops"].as_array() else {
            continue;
        };
        let fixture = Fixture::new();
        fixture.add_fixture(&home.name);
        fixture.import_logs();
        let findings = build_report(&fixture)
            .findings
            .into_iter()
            .filter(|finding| finding.kind.name == "loop");
        let mut actual: Vec<_> = findings
            .map(|actual| json!([actual.session.session, actual.command, actual.count]).to_string())
            .collect();
        let mut expected: Vec<_> = loops
            .iter()
            .map(|expected| {
                json!([expected["session"], expected["command"], expected["count"]]).to_string()
            })
            .collect();
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "{}", home.name);
        checked_count += expected.len();
    }
    assert!(checked_count >= 10);
}
