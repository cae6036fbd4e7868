use insta::assert_snapshot;
use jiff::Timestamp;
use jiff::tz::Offset;
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts, TempHome, format_session_id};
use serde_json::json;

use crate::shell::{CommandOutput, RowelRunner, create_home_with_log, format_minutes_ago};

/// Runs `statusline` in a time zone where it is about noon, so that the last hour is always today.
fn run_statusline(temp_home: &TempHome, input: &str) -> CommandOutput {
    let zone = format!(
        "NOON{}",
        Offset::UTC.to_datetime(Timestamp::now()).hour() - 12
    );
    temp_home.capture_output(
        temp_home
            .build_rowel_command("statusline")
            .env("TZ", zone)
            .stdin(temp_home.create_stdin_file(input)),
    )
}

#[test]
fn shows_session_day_and_window_usage_and_stores_percentage() {
    let time = format_minutes_ago(10);
    let tokens = LogTokenCounts::new(0, 100_000);
    let session = ClaudeLog::new(1)
        .with_clock(&time)
        .with_tokens(tokens)
        .add_reply("One.");
    let temp_home = create_home_with_log(&session);
    temp_home.add_log(
        &session
            .create_subagent("a1")
            .with_tokens(tokens)
            .add_reply("Two."),
    );
    temp_home.add_log(
        &ClaudeLog::new(2)
            .with_clock(&time)
            .with_tokens(tokens)
            .add_reply("Three."),
    );
    temp_home.add_log(
        &CodexLog::new(3)
            .with_clock(&time)
            .with_tokens(tokens)
            .add_prompt("Add VAT")
            .add_reply("Four."),
    );
    let input = json!({
        "session_id": format_session_id(1),
        "model": {"display_name": "Sonnet"},
        "context_window": {"used_percentage": 31},
        "rate_limits": {"five_hour": {"used_percentage": 42, "resets_at": Timestamp::now().as_second() + 7200}},
    });
    let line = run_statusline(&temp_home, &input.to_string()).expect_success();
    assert!(
        line.starts_with("Sonnet · session $3.00 · today $5.50 · 5h $4.50 42% ("),
        "{line}"
    );
    assert!(line.ends_with(" left) · context 31%\n"), "{line}");
    assert_eq!(
        temp_home.run_json("quota")["windows"][0]["usedPercent"],
        42.0
    );
}

#[test]
fn marks_estimated_reset_time() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .with_clock(&format_minutes_ago(10))
            .add_reply("Done."),
    );
    let line = run_statusline(&temp_home, "{}").expect_success();
    assert!(line.starts_with("today <$0.01 · 5h <$0.01 (~"), "{line}");
}

#[test]
fn accepts_empty_input_and_rejects_invalid_json() {
    let temp_home = TempHome::new();
    assert_snapshot!(run_statusline(&temp_home, ""), @"today $0.00");
    assert_snapshot!(run_statusline(&temp_home, "hello"), @"
    --- stderr
    error: cannot parse stdin as Claude Code's status JSON: expected value at line 1 column 1
    hint: see `rowel statusline --help`
    --- exit 2
    ");
}

#[test]
fn stale_percentage_does_not_replace_newer_one() {
    let temp_home = TempHome::new();
    let resets = Timestamp::now().as_second() + 7200;
    let report = |percent: u8, resets: i64| {
        let window = json!({"used_percentage": percent, "resets_at": resets});
        run_statusline(
            &temp_home,
            &json!({"session_id": format_session_id(1), "rate_limits": {"five_hour": window}})
                .to_string(),
        )
        .expect_success();
        temp_home.run_json("quota")["windows"][0]["usedPercent"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        [
            report(81, resets),
            report(34, resets + 1),
            report(95, resets - 18_000)
        ],
        [81.0; 3]
    );
    // After a request of its own, a terminal's percentage is the newest, even if it is lower.
    temp_home.add_log(
        &ClaudeLog::new(1)
            .with_clock(&format_minutes_ago(0))
            .add_reply("Done."),
    );
    assert_eq!([report(5, resets), report(2, resets + 3600)], [5.0, 2.0]);
}
