use std::fs::File;

use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};
use serde_json::{Value, json};

use crate::client::{McpClient, assert_contains, build_request};
use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

fn create_home_with_tasks(count: usize) -> TempHome {
    let home = TempHome::new();
    let tasks: Value = (1..=count)
        .map(|number| json!({"name": format!("Step {number}")}))
        .collect();
    let stdin = home.create_stdin_file(&tasks.to_string());
    home.capture_output(
        home.build_rowel_command("task batch-create --file -")
            .stdin(stdin),
    )
    .expect_success();
    home
}

#[tokio::test]
async fn every_tool_has_description_and_only_dispatch_has_side_effects() {
    let home = TempHome::new();
    let client = McpClient::start(&home).await;
    let tools = client.session.list_all_tools().await.unwrap();
    let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    assert_eq!(
        names,
        [
            "next_step",
            "ranking",
            "tasks",
            "task",
            "search",
            "usage",
            "findings",
            "dispatch",
            "feature_status",
            "feature_run",
            "feature_stop",
            "task_diff",
            "task_answer",
            "task_reject",
            "agent_steer",
            "agent_stop"
        ]
    );
    for tool in tools {
        let has_side_effects = matches!(
            &*tool.name,
            "dispatch"
                | "feature_run"
                | "feature_stop"
                | "task_answer"
                | "task_reject"
                | "agent_steer"
                | "agent_stop"
        );
        let hints = tool.annotations.unwrap();
        assert_eq!(
            (hints.read_only_hint, hints.destructive_hint),
            (Some(!has_side_effects), Some(has_side_effects))
        );
        assert!(!tool.description.unwrap().is_empty());
        // Some providers reject a schema with any of these.
        let schema = json!(tool.input_schema).to_string();
        for keyword in ["$ref", "$schema", "null", "\"format\""] {
            assert!(!schema.contains(keyword), "{} has {keyword}", tool.name);
        }
    }
}

#[tokio::test]
async fn next_step_matches_cli_and_changes_no_file() {
    let home = create_home_with_tasks(1);
    let expected = home.run_json("next 0001 --agent inline");
    let before = home.run_json("task show 0001");
    let step = McpClient::start(&home)
        .await
        .call_expecting_success("next_step", json!({"id": "0001"}))
        .await;
    assert_eq!(
        (&step["step"], &step["prompt"]),
        (&json!("refine"), &expected["prompt"])
    );
    assert_eq!(home.run_json("task show 0001"), before);
}

#[tokio::test]
async fn ranking_includes_feature_created_after_start() {
    let home = TempHome::new();
    let client = McpClient::start(&home).await;
    assert_eq!(
        client.call_expecting_success("ranking", json!({})).await["gated"],
        json!([])
    );
    home.run_rowel("feature create Checkout").expect_success();
    assert_eq!(
        client.call_expecting_success("ranking", json!({})).await["gated"][0]["name"],
        "Checkout"
    );
}

#[tokio::test]
async fn tasks_are_paginated_with_remaining_count() {
    let home = create_home_with_tasks(25);
    home.run_rowel("task deps 0025 --add 0001").expect_success();
    let client = McpClient::start(&home).await;
    let first = client.call_expecting_success("tasks", json!({})).await;
    assert_eq!(
        (&first["total"], &first["tasks"][20]),
        (&json!(25), &json!("[cut: 5 more]"))
    );
    assert_eq!(
        client
            .call_expecting_success("tasks", json!({"offset": 24}))
            .await["tasks"],
        json!([{"wbs": "0025", "name": "Step 25", "status": "backlog", "waitsOn": ["0001"]}])
    );
    assert_eq!(
        client
            .call_expecting_success("tasks", json!({"status": ["done"]}))
            .await["total"],
        0
    );
}

#[tokio::test]
async fn truncates_large_task_and_reports_unreadable_file() {
    let home = create_home_with_tasks(1);
    let notes = home.create_stdin_file(&"word ".repeat(100_000));
    home.capture_output(
        home.build_rowel_command("task update 0001 --section Notes --from-file -")
            .stdin(notes),
    )
    .expect_success();
    home.write_file("shop/docs/tasks/0002_broken.md", "---\nstatus: [\n---\n");
    let client = McpClient::start(&home).await;
    let task = client
        .call_expecting_success("task", json!({"id": "0001"}))
        .await;
    assert_contains(&task["content"], "[cut: ");
    assert_contains(&task["problems"][0], "0002_broken.md");
    let prompt = &client
        .call_expecting_success("next_step", json!({"id": "0001"}))
        .await["prompt"];
    assert_contains(prompt, "[cut: ");
    assert_contains(prompt, "`rowel next 0001` then names the step");
}

#[tokio::test]
async fn search_imports_log_written_since_last_call() {
    let home = create_two_agent_home();
    let client = McpClient::start(&home).await;
    let results = client
        .call_expecting_success("search", json!({"text": "npm test", "limit": 1}))
        .await;
    assert_eq!(
        (results["hits"].as_array().unwrap().len(), &results["more"]),
        (1, &json!(true))
    );
    home.add_log(
        &ClaudeLog::new(3)
            .add_prompt("Rename the basket")
            .add_reply("Done."),
    );
    let results = client
        .call_expecting_success("search", json!({"text": "basket"}))
        .await;
    assert_eq!(results["hits"][0]["snippet"], "Rename the basket");
    for (text, expected_count) in [("\"the basket\"", 1), ("\"basket the\"", 0)] {
        let results = client
            .call_expecting_success("search", json!({"text": text}))
            .await;
        assert_eq!(
            results["hits"].as_array().unwrap().len(),
            expected_count,
            "{text}"
        );
    }
}

#[tokio::test]
async fn usage_matches_cli_and_truncation_keeps_newest_day() {
    let home = create_two_agent_home();
    let client = McpClient::start(&home).await;
    let usage = client
        .call_expecting_success("usage", json!({"by": ["day"], "limit": 1}))
        .await;
    assert_eq!(usage["totals"], home.get_totals(""));
    assert_eq!(
        (&usage["groups"][0]["key"], &usage["groups"][1]),
        (&json!("2026-03-02"), &json!("[cut: 1 more]"))
    );
    for (arguments, flags) in [
        (json!({"source": ["codex"]}), "--agent codex"),
        (json!({"source": ["codex"]}), "--source codex"),
        (
            json!({"source": ["gateway", "codex"]}),
            "--source gateway,codex",
        ),
        (json!({"until": "2026-03-01"}), "--until 2026-03-01"),
    ] {
        assert_eq!(
            client.call_expecting_success("usage", arguments).await["totals"],
            home.get_totals(flags)
        );
    }
}

#[tokio::test]
async fn finding_includes_location_and_advice() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Fix it")
            .add_failing_command("make")
            .add_failing_command("make")
            .add_failing_command("make"),
    );
    let report = McpClient::start(&home)
        .await
        .call_expecting_success("findings", json!({"session": "00000001"}))
        .await;
    let finding = &report["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["command"]),
        (&json!("loop"), &json!("make"))
    );
    assert_contains(&finding["firstAt"], ".jsonl:2");
    assert_contains(&report["habits"][0]["advice"], "read its error");
}

#[tokio::test]
async fn findings_default_to_last_seven_days() {
    let home = create_two_agent_home();
    home.add_log(
        &ClaudeLog::new(3)
            .with_clock(&format_minutes_ago(10))
            .add_prompt("Test it")
            .add_passing_command("make"),
    );
    let client = McpClient::start(&home).await;
    let recent = client.call_expecting_success("findings", json!({})).await;
    assert_eq!(
        (&recent["sessions"], recent["since"].is_string()),
        (&json!(1), true)
    );
    assert_eq!(
        client
            .call_expecting_success("findings", json!({"since": "2026-01-01"}))
            .await["sessions"],
        3
    );
}

#[tokio::test]
async fn invalid_call_returns_error_and_server_continues() {
    let home = create_home_with_tasks(1);
    let client = McpClient::start(&home).await;
    for (tool, arguments, expected) in [
        ("task", json!({"id": "0999"}), "0999"),
        ("next_step", json!({}), "missing field `id`"),
        (
            "tasks",
            json!({"status": ["open"]}),
            "`status` must be a list of [\"testing\",",
        ),
        (
            "tasks",
            json!({"limit": 0}),
            "`limit` must be an integer from 1 to 255",
        ),
        (
            "tasks",
            json!({"limit": 500}),
            "`limit` must be an integer from 1 to 255",
        ),
        (
            "usage",
            json!({"since": {"days": 7}}),
            "`since` must be a string",
        ),
        (
            "search",
            json!({"query": "cart"}),
            "unknown field `query`, expected one of limit,",
        ),
        ("usage", json!({"snice": "7d"}), "unknown field `snice`"),
        ("usage", json!({"since": "soon"}), "soon"),
        ("search", json!({"text": " "}), "search text is empty"),
        (
            "dispatch",
            json!({"prompt": "Go", "timeout": "long"}),
            "invalid duration",
        ),
    ] {
        assert_contains(
            &client.call_expecting_error(tool, arguments).await["error"],
            expected,
        );
    }
    assert!(
        client
            .session
            .call_tool(build_request("deploy", json!({})))
            .await
            .is_err()
    );
    home.write_settings("[histroy]");
    assert_contains(
        &client.call_expecting_error("tasks", json!({})).await["error"],
        "config.toml",
    );
    home.write_settings("");
    assert_eq!(
        client.call_expecting_success("tasks", json!({})).await["total"],
        1
    );
}

#[tokio::test]
async fn coerces_unambiguous_argument_types() {
    let home = create_home_with_tasks(1);
    home.add_log(&ClaudeLog::new(1).add_prompt("Hi").add_reply("Hello."));
    let client = McpClient::start(&home).await;
    assert_eq!(
        client
            .call_expecting_success("task", json!({"id": 1}))
            .await["wbs"],
        "0001"
    );
    let arguments = json!({"by": "source", "limit": "5", "source": null, "project": ""});
    assert_eq!(
        client.call_expecting_success("usage", arguments).await["groups"][0]["key"],
        "claude"
    );
}

/// Simulates a long import by this server or another process.
fn acquire_import_lock(home: &TempHome) -> File {
    let lock = File::create(home.home.join(".local/share/rowel/import.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

#[tokio::test]
async fn response_is_marked_incomplete_after_import_timeout() {
    let home = create_home_with_log(&ClaudeLog::new(1).add_prompt("Hi").add_reply("Hello."));
    home.run_rowel("history import").expect_success();
    home.add_log(&ClaudeLog::new(2).add_prompt("Bye").add_reply("Goodbye."));
    let (import, client) = (acquire_import_lock(&home), McpClient::start(&home).await);
    let (early, unread) = tokio::join!(
        client.call_expecting_success("usage", json!({})),
        client.call_expecting_error("usage", json!({"session": "00000002"}))
    );
    assert_eq!(early["totals"]["requests"], 1);
    assert_contains(&early["incomplete"], "still being read");
    assert_contains(&unread["incomplete"], "still being read");
    import.unlock().unwrap();
    let late = client.call_expecting_success("usage", json!({})).await;
    assert_eq!(
        (&late["totals"]["requests"], late.get("incomplete")),
        (&json!(2), None)
    );
}

#[tokio::test]
async fn server_exits_on_disconnect_during_import() {
    let home = create_two_agent_home();
    home.run_rowel("history analyze").expect_success();
    let (_import, mut client) = (acquire_import_lock(&home), McpClient::start(&home).await);
    let _search = client.start_call("search", json!({"text": "cart"})).await;
    assert_eq!(
        client.call_expecting_success("tasks", json!({})).await["total"],
        0
    );
    client.session.close().await.unwrap();
    assert!(client.server.wait().await.unwrap().success());
}

#[test]
fn disconnect_before_handshake_exits_successfully() {
    assert_eq!(TempHome::new().run_rowel("mcp").expect_success(), "");
}
