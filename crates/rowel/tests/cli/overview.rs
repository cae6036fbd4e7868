use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, TempHome};

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

#[test]
fn shows_recent_cost_by_agent_model_and_project() {
    let temp_home = create_two_agent_home();
    temp_home.add_log(
        &ClaudeLog::new(3)
            .with_clock(&format_minutes_ago(60))
            .with_tokens(LogTokenCounts::new(0, 100_000))
            .add_reply("Done."),
    );
    let output = temp_home.run_rowel("").expect_success();
    let has_line = |words: &str| {
        output
            .lines()
            .any(|line| line.split_whitespace().eq(words.split(' ')))
    };
    assert!(
        has_line("$1.50 at API prices in the last 30 days"),
        "{output}"
    );
    assert!(
        has_line("claude $1.50 claude-sonnet-4-5 $1.50 shop $1.50"),
        "{output}"
    );
    assert!(output.contains("$1.50 ┤"), "{output}");
}

#[test]
fn shows_last_active_period_when_recently_idle() {
    let temp_home = create_home_with_log(&ClaudeLog::new(1).add_reply("Done."));
    assert!(
        temp_home
            .run_rowel("")
            .expect_success()
            .contains("in the 30 days up to 2026-03-01")
    );
    let overview = temp_home.run_json("");
    assert_eq!(
        [&overview["firstDay"], &overview["lastDay"]],
        ["2026-01-31", "2026-03-01"]
    );
    assert_eq!(overview["days"].as_array().unwrap().len(), 30);
    assert_eq!(overview["totals"], temp_home.get_totals(""));
}

#[test]
fn lists_searched_paths_when_no_logs_exist() {
    let temp_home = TempHome::new();
    for command in ["", "history analyze"] {
        let output = temp_home.run_rowel(command).expect_success();
        assert!(
            output.starts_with("No agent's logs were found.")
                && output.contains("~/.codex/sessions")
        );
    }
}

#[test]
fn unpriced_day_and_waste_are_not_shown_as_zero() {
    let temp_home = create_two_agent_home();
    let log = ClaudeLog::new(3)
        .with_clock("2026-02-20T10:00:00Z")
        .with_model("homemade")
        .add_api_retry(429, "Slow down", 90);
    temp_home.add_log(&(0..4).fold(log, |log, _| log.add_failing_command("make")));
    let overview = temp_home.run_rowel("").expect_success();
    assert_eq!(overview.matches('?').count(), 2, "{overview}");
    let report = temp_home
        .run_rowel("history report --session 00000003")
        .expect_success();
    assert!(
        report.contains("unpriced tokens") && !report.contains("$0.00"),
        "{report}"
    );
}
