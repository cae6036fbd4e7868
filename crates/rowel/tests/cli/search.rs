use rowel_testkit::ClaudeLog;
use serde_json::json;

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home};

#[test]
fn hit_shows_session_time_and_project() {
    insta::assert_snapshot!(create_two_agent_home().run_rowel("history search npm test --source codex"), @r#"
    00000002 codex command, 2026-03-02 23:30 /home/dev/shop · Add VAT
      npm test

    `rowel history show SESSION` opens one.
    "#);
}

#[test]
fn highlights_match_when_color_is_enabled() {
    let temp_home = create_two_agent_home();
    let mut command = temp_home.build_rowel_command("history search CART");
    let output = temp_home
        .capture_output(command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1"))
        .expect_success();
    assert!(output.contains("mcart\u{1b}[0m"), "{output:?}");
}

#[test]
fn empty_result_exits_successfully() {
    let temp_home = create_two_agent_home();
    assert_eq!(
        temp_home
            .run_rowel("history search cart --kind error")
            .expect_success(),
        "Nothing was found.\n"
    );
    assert_eq!(
        temp_home.run_json("history search zebra"),
        json!({"hits": [], "more": false})
    );
}

#[test]
fn search_show_and_report_work_after_logs_are_deleted() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("修复购物车")
            .add_failing_command("make")
            .add_failing_command("make")
            .add_failing_command("make"),
    );
    let run_queries = || {
        ["search 购物", "show 00000001", "report"]
            .map(|command| temp_home.run_json(&format!("history {command}")))
    };
    let before = run_queries();
    assert_eq!(before[0]["hits"][0]["snippet"], "修复购物车");
    std::fs::remove_dir_all(temp_home.home.join(".claude")).unwrap();
    assert_eq!(run_queries(), before);
}

#[test]
fn quotes_mean_a_phrase_whether_or_not_the_shell_removes_them() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("the cart total")
            .add_prompt("total of the cart"),
    );
    let count_hits = |arguments: &[&str]| {
        let mut command = temp_home.build_rowel_command("history search --json");
        let results = temp_home
            .capture_output(command.args(arguments))
            .parse_json();
        results["hits"].as_array().unwrap().len()
    };
    assert_eq!(count_hits(&["cart", "total"]), 2);
    assert_eq!(count_hits(&["cart total"]), 1);
    assert_eq!(count_hits(&["\"cart total\" the"]), 1);
}
