//! Grok CLI's streams of updates.

use rowel_history::GroupDimension;
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, build_default_counts};

const SESSIONS_DIRECTORY: &str = ".grok/sessions/%2Fshop";

fn build_update(second: i64, update: Value) -> Value {
    json!({"timestamp": START_MS / 1000 + second, "method": "session/update", "params": {"update": update}})
}

fn build_turn(second: i64, prompt: &str, calls: i64) -> Value {
    let mut usage = json!({
        "inputTokens": 1010 * calls, "cachedReadTokens": 1000 * calls, "outputTokens": 100 * calls, "modelCalls": calls,
    });
    usage["modelUsage"] = json!({"grok-build": usage});
    build_update(
        second,
        json!({"sessionUpdate": "turn_completed", "prompt_id": prompt, "usage": usage}),
    )
}

/// The parent makes two requests and its subagent three.
fn import_with_subagent(child_turn: Value) -> Fixture {
    let fixture = Fixture::new();
    let updates = [
        build_update(
            1,
            json!({"sessionUpdate": "subagent_spawned", "child_session_id": "child", "parent_prompt_id": "p1"}),
        ),
        build_update(
            3,
            json!({"sessionUpdate": "subagent_finished", "child_session_id": "child"}),
        ),
        build_turn(4, "p1", 5),
    ];
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/parent/updates.jsonl"),
        &updates,
    );
    let meta = json!({"child_session_id": "child", "subagent_type": "reviewer"});
    fixture.write_file(
        format!("{SESSIONS_DIRECTORY}/parent/subagents/child/meta.json"),
        meta.to_string(),
    );
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/child/updates.jsonl"),
        &[child_turn],
    );
    fixture.import_logs();
    fixture
}

#[test]
fn subagent_usage_is_subtracted_from_parent_turn() {
    let fixture = import_with_subagent(build_turn(2, "c1", 3));
    assert_eq!(fixture.get_counts(), build_default_counts(5, 0));
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        ["child=3", "parent=2"]
    );
    assert_eq!(
        fixture.export_sorted_rows("session", "session parent role"),
        ["child|parent|reviewer", "parent|null|null"]
    );
}

#[test]
fn subagent_usage_without_model_is_subtracted() {
    let mut child_turn = build_turn(2, "c1", 3);
    child_turn["params"]["update"]["usage"]["modelUsage"] = json!({});
    assert_eq!(
        import_with_subagent(child_turn).get_counts(),
        build_default_counts(5, 0)
    );
}

#[test]
fn later_subagent_turns_are_not_subtracted() {
    let fixture = import_with_subagent(build_turn(2, "c1", 3));
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/child/updates.jsonl"),
        &[build_turn(2, "c1", 3), build_turn(9, "c2", 1)],
    );
    std::fs::remove_dir_all(fixture.home.join(".local/share/rowel")).unwrap();
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        ["child=4", "parent=2"]
    );
}

#[test]
fn fork_excludes_inherited_turns() {
    let fixture = Fixture::new();
    let summary =
        json!({"info": {"id": "a"}, "parent_session_id": "b", "forked_at": "2026-03-01T10:00:05Z"});
    fixture.write_file(
        format!("{SESSIONS_DIRECTORY}/a/summary.json"),
        summary.to_string(),
    );
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/a/updates.jsonl"),
        &[build_turn(1, "p1", 2), build_turn(6, "p2", 1)],
    );
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/b/updates.jsonl"),
        &[build_turn(1, "p1", 2), build_turn(9, "p3", 4)],
    );
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        ["a=1", "b=6"]
    );
    assert_eq!(fixture.export_rows("session", "parent"), ["null", "null"]);
}
