//! Invariants of every command's output.

use insta::assert_snapshot;
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, TempHome, ToolOutcome};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

const TABLE_COMMANDS: [&str; 13] = [
    "",
    "quota",
    "history import",
    "history prices",
    "history prices --all",
    "history analyze",
    "history analyze --by window",
    "history analyze --by session",
    "history analyze --by model",
    "history analyze --by project",
    "history analyze --by branch",
    "history analyze --by tool",
    "history analyze --by day,source,model,project,branch,tool",
];

/// Creates a home with a recent session that has `text` in every name field, and very large token
/// counts.
fn create_home_with_text(text: &str) -> TempHome {
    let log = ClaudeLog::new(1)
        .with_clock(&format_minutes_ago(30))
        .with_cwd(&format!("/home/dev/{text}"))
        .with_branch(text);
    let log = log
        .with_tokens(LogTokenCounts::new(900_000_000, 900_000_000))
        .add_prompt(text)
        .add_reply(text)
        .with_model(text);
    create_home_with_log(&log.add_tool_call(
        text,
        json!({"command": text}),
        ToolOutcome::new_failure(text),
    ))
}

#[test]
fn every_table_fits_eighty_columns() {
    let temp_home = create_home_with_text(&"购物车-and-a-long-name".repeat(8));
    for command in TABLE_COMMANDS {
        let output = temp_home.run_rowel(command).expect_success();
        let max_width = output.lines().map(UnicodeWidthStr::width).max();
        assert!(
            matches!(max_width, Some(1..=80)),
            "rowel {command}\n{output}"
        );
    }
}

#[test]
fn strips_control_characters_from_log_text() {
    let temp_home = create_home_with_text("a\u{1b}[2Jb\u{1b}]0;title\u{7}c\rd\u{9b}e\u{202e}f");
    let others = [
        "history export",
        "history analyze --by model --csv",
        "history analyze --by model --json",
    ];
    for command in TABLE_COMMANDS.into_iter().chain(others) {
        let run = temp_home.run_rowel(command);
        let is_control_char = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(
            !run.to_string().contains(is_control_char),
            "rowel {command}: {:?}",
            run.to_string()
        );
        assert_ne!(run.expect_success(), "");
    }
}

#[test]
fn escapes_formulas_in_csv_labels() {
    let branches = ["=SUM(1,2)", "+1", "-1", "@A1", "\t=1", "say \"hi\""];
    let log = branches.into_iter().fold(ClaudeLog::new(1), |log, branch| {
        log.with_branch(branch).add_reply("Done.")
    });
    assert_snapshot!(create_home_with_log(&log).run_rowel("history analyze --by branch --csv"), @r#"
    branch,requests,inputTokens,outputTokens,cacheReadTokens,cacheWriteTokens,toolCalls,costUsd,unpricedRequests
    '=1,1,10,100,1000,0,0,0.00183,0
    '+1,1,10,100,1000,0,0,0.00183,0
    '-1,1,10,100,1000,0,0,0.00183,0
    "'=SUM(1,2)",1,10,100,1000,0,0,0.00183,0
    '@A1,1,10,100,1000,0,0,0.00183,0
    "say ""hi""",1,10,100,1000,0,0,0.00183,0
    "#);
}

#[test]
fn closed_pipe_exits_silently() {
    let temp_home = create_two_agent_home();
    let others = [
        "history export",
        "history analyze --csv",
        "--json",
        "statusline",
        "completions bash",
    ];
    for command in TABLE_COMMANDS.into_iter().chain(others) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            temp_home
                .capture_output(temp_home.build_rowel_command(command).stdout(writer))
                .to_string(),
            "",
            "rowel {command}"
        );
    }
}

#[test]
fn json_output_is_single_value_without_logs() {
    let temp_home = TempHome::new();
    for command in TABLE_COMMANDS.into_iter().chain([
        "statusline",
        "history export",
        "history forget --until 2026-03",
    ]) {
        let output = temp_home.run_json(command);
        assert!(output.is_object() || output.is_array(), "rowel {command}");
    }
}

#[test]
fn help_succeeds_and_bad_usage_exits_with_2() {
    let temp_home = TempHome::new();
    let help = temp_home.run_rowel("--help").expect_success();
    assert!(
        ["history", "quota", "statusline", "--json"]
            .iter()
            .all(|name| help.contains(name)),
        "{help}"
    );
    for command in [
        "histroy",
        "history",
        "history analyze --by colour",
        "history import --source cursor",
    ] {
        let run = temp_home.run_rowel(command);
        assert_eq!((run.code, &*run.stdout), (Some(2), ""), "rowel {command}");
    }
}
