//! A task's page shows the same cost as `task show`.

use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, TempHome};
use serde_json::json;

use crate::http_client::DashboardClient;
use crate::shell::{ROWEL, RowelRunner};

#[test]
fn cost_of_run_on_task_page_includes_nested_runs() {
    let home = TempHome::new();
    home.add_tools(&["sh", "sleep", "sed", "date"]);
    let log = ClaudeLog::new(1).with_tokens(LogTokenCounts::new(0, 200_000));
    let log = log.add_reply("Done.");
    let draft = home.write_file("draft.log", log.to_jsonl());
    let path = home.write_file(log.path(), "");
    let event =
        json!({"type": "result", "subtype": "success", "result": "Done.", "session_id": log.id()});
    // `date` truncates to seconds, and the timestamp must not precede the run's start.
    let script = format!(
        "sleep 1; sed \"s/2026-03-01T[0-9:.]*Z/$(date -u +%Y-%m-%dT%H:%M:%SZ)/\" {draft:?} > {path:?}; echo '{event}'"
    );
    let inner = json!(["sh", home.write_file("inner.sh", script)]);
    let outer = json!([ROWEL, "agent", "run", "Go", "--agent", "inner"]);
    home.write_settings(&format!(
        "[executors.inner]\nagent = 'claude'\ncommand = {inner}\n[executors.outer]\nagent = 'command'\ncommand = {outer}"
    ));
    home.run_rowel("task create Weigh").expect_success();
    home.run_json("agent run Go --agent outer --task 0001");

    assert_eq!(home.run_json("task show 0001")["spending"]["costUsd"], 3.0);
    let text = DashboardClient::start(&home).get_text("/plan-file?id=0001");
    assert!(text.contains("$3.00"), "{text}");
}
