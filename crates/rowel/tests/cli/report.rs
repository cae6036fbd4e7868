use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, TempHome};
use serde_json::json;

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home};

fn create_failure_loop_log(command: &str) -> ClaudeLog {
    let log = ClaudeLog::new(1)
        .with_tokens(LogTokenCounts::new(0, 10_000))
        .add_prompt("Fix the cart");
    log.add_failing_command(command)
        .add_failing_command(command)
        .add_failing_command(command)
}

#[test]
fn shows_cost_evidence_and_fix_for_each_finding_kind() {
    insta::assert_snapshot!(create_home_with_log(&create_failure_loop_log("npm test")).run_rowel("history report"), @r#"
    1 session, 2026-03-01 to 2026-03-01
    Cost at API prices: $0.45. Wasted: $0.30 and 4.0s (66.7% of the cost).

    Where the time went
    Spent on  Time  Share
    Model     3.0s    50%  ███████████████░░░░░░░░░░░░░░░
    Tools     3.0s    50%  ███████████████░░░░░░░░░░░░░░░
    Idle       0ms     0%  ░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░
    Unknown    0ms     0%  ░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░

    Slowest tools
    Tool      Time  Calls  Failed  Longest
    npm test  3.0s      3       3     1.0s

    Costliest steps
    Session    Cost  Uncached  Output  What it did
    00000001  $0.15         0   10.0k  Bash npm test
    00000001  $0.15         0   10.0k  Bash npm test
    00000001  $0.15         0   10.0k  Bash npm test

    Habits, by what they cost

    1. Failing commands run again unchanged: $0.30 and 4.0s
    1 finding.
      $0.30 and 4.0s in 00000001, failed 3 times: npm test
        ~/.claude/projects/-home-dev-shop/00000001-0000-4000-8000-000000000000.jsonl:2
    Remedy: Add to AGENTS.md or CLAUDE.md: "When a command fails twice in the same
    way, read its error and change something before you run it again."
    "#);
}

#[test]
fn markdown_output_has_tables_and_headings() {
    let page = create_home_with_log(&create_failure_loop_log("npm test"))
        .run_rowel("history report --markdown")
        .expect_success();
    for line in [
        "# 1 session, 2026-03-01 to 2026-03-01",
        "| npm test | 3.0s | 3 | 3 | 1.0s |",
        "### 1. Failing commands run again unchanged: $0.30 and 4.0s",
    ] {
        assert!(
            page.lines().any(|actual| actual == line),
            "{line} is not in {page}"
        );
    }
}

#[test]
fn escapes_html_links_and_pipes_in_markdown() {
    let command = "<img src=x onerror=alert(1)> ![a](http://example.com/a) | `b`\n# Title";
    let page = create_home_with_log(&create_failure_loop_log(command))
        .run_rowel("history report --markdown")
        .expect_success();
    assert!(
        page.contains(
            r"\<img src=x onerror=alert(1)\> !\[a\](http\://example.com/a) \| \`b\` \# Title"
        ),
        "{page}"
    );
    assert!(
        !page.replace(r"\<", "").contains('<') && !page.contains("\n# Title"),
        "{page}"
    );
}

#[test]
fn json_has_finding_waste_and_line_numbers() {
    let log = create_failure_loop_log("npm test");
    let report = create_home_with_log(&log).run_json("history report --mode forensics");
    let fields = [
        "kind",
        "source",
        "session",
        "command",
        "count",
        "wastedMs",
        "wastedUsd",
        "severity",
    ];
    let finding = &report["findings"][0];
    assert_eq!(
        json!(fields.map(|name| &finding[name])),
        json!(["loop", "claude", log.id(), "npm test", 3, 4000, 0.3, "S2"])
    );
    assert_eq!(
        finding["evidence"][2]["file"],
        format!("$HOME/{}", log.path().display())
    );
    assert_eq!(
        json!([report["verdict"], finding["evidence"][2]["line"]]),
        json!(["findings", 6])
    );
}

#[test]
fn selection_excludes_findings_of_other_sessions() {
    let temp_home = create_two_agent_home();
    temp_home.add_log(&create_failure_loop_log("npm test"));
    let get_status =
        |selection| temp_home.run_json(&format!("history report {selection}"))["verdict"].take();
    let selections = [
        "--sessions 00000001*",
        "--sessions rollout-*",
        "--source codex",
        "--since 2026-03-02",
    ];
    assert_eq!(
        selections.map(get_status),
        ["findings", "clean", "clean", "clean"]
    );
}

#[test]
fn logs_without_tool_calls_are_not_reported_clean() {
    let run = create_home_with_log(&ClaudeLog::new(1).add_prompt("Hello").add_reply("Hello."))
        .run_rowel("history report");
    assert!(
        run.stderr
            .contains("no tool call was recognised in the claude sessions"),
        "{run}"
    );
    assert!(!run.expect_success().contains("No waste"));
    assert_eq!(
        TempHome::new().run_json("history report")["verdict"],
        "unknown"
    );
}

#[test]
fn overview_shows_three_most_expensive_finding_kinds() {
    let log = (0..4).fold(create_failure_loop_log("make"), |log, _| {
        log.add_passing_command("git log")
    });
    let log = log
        .add_failing_command("pytest")
        .add_passing_command("git stash")
        .add_failing_command("pytest")
        .add_api_retry(429, "Rate limit", 60)
        .add_reply("No.");
    let output = create_home_with_log(&log).run_rowel("").expect_success();
    let waste_lines: Vec<_> = output
        .lines()
        .skip_while(|line| !line.starts_with("Waste"))
        .collect();
    insta::assert_snapshot!(waste_lines.join("\n"), @r#"
    Waste                                 Found  Lost
    Passing commands run again unchanged      1  $0.45 and 6.0s
    Failing commands run again unchanged      1  $0.30 and 4.0s
    Test failures chased through git          1  $0.15 and 2.0s
    `rowel history report` has the evidence and the remedies.
    "#);
}
