use insta::assert_snapshot;
use rowel_testkit::TempHome;

use crate::shell::{RowelRunner, create_two_agent_home, is_in_data_directory};

const ECHO_EXECUTOR: &str =
    "[executors.echo]\nagent = 'command'\ncommand = ['cat']\ntier = 'capable-3'\n";

/// Handles one message for each of `words`, and returns the ids of the runs in that order.
fn handle_messages(temp_home: &TempHome, words: &[&str]) -> Vec<String> {
    let handle = |word: &&str| {
        temp_home
            .run_rowel(&format!("message send {word} --to coder"))
            .expect_success();
        temp_home
            .run_rowel("agent loop --spec coder --once")
            .expect_success();
        temp_home.run_json("agent runs")[0]["runId"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    words.iter().map(handle).collect()
}

fn create_project_with_executor() -> TempHome {
    let temp_home = TempHome::new();
    temp_home.add_tools(&["cat", "sh"]);
    temp_home.write_settings(ECHO_EXECUTOR);
    temp_home
}

#[test]
fn forgotten_session_is_not_reimported() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(temp_home.run_rowel("history forget --session 00000001 --yes"), @"Forgot 3 requests, 2 tool calls and 4 texts of 1 session.");
    temp_home
        .run_rowel("history import --mode full")
        .expect_success();
    assert_eq!(temp_home.get_totals("")["requests"], 2);
    assert!(
        !temp_home
            .run_rowel("history export")
            .expect_success()
            .contains("Fix the cart")
    );
}

#[test]
fn dry_run_deletes_nothing() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(temp_home.run_rowel("history forget --source codex --dry-run"), @"Would forget 2 requests, 1 tool call and 3 texts of 1 session.");
    assert_snapshot!(temp_home.run_rowel("history forget --source codex --dry-run --json"), @r#"
    {
      "sessions": 1,
      "requests": 2,
      "toolCalls": 1,
      "texts": 3,
      "runs": 0,
      "messages": 0,
      "journals": 0,
      "dryRun": true
    }
    "#);
    assert_eq!(temp_home.get_totals("")["requests"], 5);
}

#[test]
fn rejects_empty_selection() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(temp_home.run_rowel("history forget --yes"), @"
    --- stderr
    error: `history forget` requires at least one filter
    hint: select records with --session, --run, --task, --project, --source, --since or --until
    --- exit 2
    ");
    assert_snapshot!(temp_home.run_rowel("history forget --until 2025-12"), @"Nothing matches the selection.");
    assert_eq!(temp_home.get_totals("")["requests"], 5);
}

#[test]
fn requires_yes_flag_without_terminal() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(temp_home.run_rowel("history forget --source codex"), @"
    --- stderr
    error: a terminal is required to confirm forgetting 2 requests, 1 tool call and 3 texts of 1 session
    hint: add --yes
    --- exit 2
    ");
    assert_eq!(temp_home.get_totals("")["requests"], 5);
}

#[test]
fn forgetting_run_erases_prompt_message_and_reply() {
    let temp_home = create_project_with_executor();
    let run_ids = handle_messages(&temp_home, &["marmalade", "quince"]);
    let forgotten = temp_home.run_json(&format!("history forget --run {} --yes", run_ids[0]));
    assert_eq!(
        (&forgotten["runs"], &forgotten["messages"]),
        (&1.into(), &2.into())
    );
    assert_eq!(
        ["marmalade", "quince"].map(|word| is_in_data_directory(&temp_home, word)),
        [false, true]
    );
}

#[test]
fn forgetting_project_without_logs_erases_messages_and_finished_journals() {
    let mut temp_home = create_project_with_executor();
    temp_home.project = temp_home
        .write_file("billing/.git/config", "")
        .parent()
        .unwrap()
        .parent()
        .unwrap()
        .into();
    handle_messages(&temp_home, &["quince"]);
    temp_home.project = temp_home.home.join("shop");
    handle_messages(&temp_home, &["marmalade"]);
    let action = "{kind: shell, options: {command: echo marmalade}}";
    let workflow = format!(
        "name: w\ninitialState: a\nterminalStates: [a]\nstates: [{{id: a, onEnter: [{action}]}}]\ntransitions: []"
    );
    temp_home.write_file("shop/w.yaml", workflow);
    temp_home.run_rowel("workflow run w.yaml").expect_success();
    assert_eq!(
        temp_home.run_json("history forget --project shop --yes")["journals"],
        1
    );
    assert_eq!(
        ["marmalade", "quince"].map(|word| is_in_data_directory(&temp_home, word)),
        [false, true]
    );
}

#[test]
fn forgetting_session_erases_handoff_run_title() {
    let temp_home = create_two_agent_home();
    std::os::unix::fs::symlink("/bin/true", temp_home.bin.join("codex")).unwrap();
    temp_home
        .run_rowel("agent open codex --from 00000001")
        .expect_success();
    assert_eq!(
        temp_home.run_json("history forget --session 00000001 --yes")["runs"],
        1
    );
    assert!(!is_in_data_directory(&temp_home, "Fix the cart"));
}
