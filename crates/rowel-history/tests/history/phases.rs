//! Phases, from an agent's todo list.

use rowel_testkit::{ClaudeLog, LogBuilder, ToolOutcome};
use serde_json::json;

use crate::findings::build_report;
use crate::fixture::Fixture;

fn list_phases(log: ClaudeLog) -> Vec<String> {
    let phases = build_report(&Fixture::from_logs(&[log])).phases.into_iter();
    phases
        .map(|phase| {
            format!(
                "{} {}ms ${}",
                phase.name,
                phase.duration_ms,
                phase.usage.cost.to_dollars()
            )
        })
        .collect()
}

fn add_todo_update(log: ClaudeLog, [read, fix]: [&str; 2]) -> ClaudeLog {
    let todos = json!([{"content": "Read", "status": read}, {"content": "Fix", "status": fix}]);
    log.add_tool_call(
        "TodoWrite",
        json!({"todos": todos}),
        ToolOutcome::new_success("ok"),
    )
}

#[test]
fn repeated_todo_item_is_one_phase() {
    let log =
        add_todo_update(ClaudeLog::new(1), ["in_progress", "pending"]).add_passing_command("ls");
    let log = add_todo_update(log, ["completed", "in_progress"]).advance_clock(60);
    let log = add_todo_update(
        add_todo_update(log, ["completed", "completed"]),
        ["completed", "completed"],
    );
    assert_eq!(
        list_phases(log),
        ["Fix 62000ms $0.00183", "Read 4000ms $0.00366"]
    );
}

#[test]
fn item_without_start_or_end_has_no_phase() {
    let log = add_todo_update(
        add_todo_update(ClaudeLog::new(1), ["pending", "in_progress"]),
        ["completed", "in_progress"],
    );
    assert_eq!(list_phases(log), [""; 0]);
}

#[test]
fn numbered_task_is_named_by_subject() {
    let calls = [
        ("TaskCreate", json!({"subject": "Read"})),
        ("TaskCreate", json!({"subject": "Fix"})),
        (
            "TaskUpdate",
            json!({"taskId": "2", "status": "in_progress"}),
        ),
        ("TaskUpdate", json!({"taskId": "2", "status": "completed"})),
    ];
    let log = calls
        .into_iter()
        .fold(ClaudeLog::new(1), |log, (tool, input)| {
            log.add_tool_call(tool, input, ToolOutcome::new_success("ok"))
        });
    assert_eq!(list_phases(log), ["Fix 2000ms $0.00183"]);
}
