use insta::assert_snapshot;
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts};

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

#[test]
fn old_logs_have_no_active_window() {
    assert_snapshot!(create_two_agent_home().run_rowel("quota"), @"No window is open: Claude Code and Codex made no request in the last 7 days.");
}

#[test]
fn labels_provider_reported_percentage() {
    let log = CodexLog::new(1)
        .with_clock(&format_minutes_ago(10))
        .add_prompt("Add VAT")
        .with_tokens(LogTokenCounts::new(0, 100_000));
    let temp_home =
        create_home_with_log(&log.add_reply("Added.").add_rate_limit(300, 75.0, 2 * 3600));
    let output = temp_home.run_rowel("quota").expect_success();
    let lines: Vec<_> = output.lines().collect();
    assert!(
        lines[0].starts_with("codex · 5h (provider's figure of "),
        "{output}"
    );
    assert!(
        lines[1].starts_with("  ██████████████████░░░░░░ 75%, resets "),
        "{output}"
    );
    assert_eq!(
        lines[2..5],
        [
            "  $1.00 at API prices in 1 request",
            "  gpt-5 $1.00",
            "  shop $1.00"
        ]
    );
    assert_eq!(
        temp_home.run_json("quota")["windows"][0]["estimated"],
        false
    );
}

#[test]
fn estimate_is_labeled_and_relative_to_max_earlier_window() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .with_clock(&format_minutes_ago(10))
            .add_reply("Done."),
    );
    assert!(
        temp_home
            .run_rowel("quota")
            .expect_success()
            .contains("no earlier window to compare with")
    );
    temp_home.add_log(&ClaudeLog::new(2).add_reply("One.").add_reply("Two."));
    let output = temp_home.run_rowel("quota").expect_success();
    assert!(
        output.starts_with("claude · 5h (estimate)\n  ████████████░░░░░░░░░░░░ 50%"),
        "{output}"
    );
    assert!(output.contains("not of your plan's limit"), "{output}");
}
