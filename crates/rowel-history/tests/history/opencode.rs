//! OpenCode's files and both of its database schemas.

use rowel_history::GroupDimension;
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, build_default_counts, build_text_import};

const STORAGE_DIRECTORY: &str = ".local/share/opencode/storage";

fn build_tokens(output: i64, reasoning: i64) -> Value {
    json!({"input": 10, "output": output, "reasoning": reasoning, "cache": {"read": 1000, "write": 0}})
}

pub fn build_response(second: i64) -> Value {
    let time =
        json!({"created": START_MS + second * 1000, "completed": START_MS + second * 1000 + 900});
    json!({"role": "assistant", "modelID": "gpt-5", "mode": "explore", "time": time, "tokens": build_tokens(60, 40)})
}

pub fn build_command_part(status: &str) -> Value {
    let time = json!({"start": START_MS + 1200, "end": START_MS + 1700});
    let state = json!({"status": status, "input": {"command": "make"}, "output": "no", "metadata": {"exit": 2}, "time": time});
    json!({"type": "tool", "tool": "bash", "callID": "call_1", "state": state})
}

pub fn create_database(fixture: &Fixture) -> Connection {
    fixture.create_database(
        ".local/share/opencode/opencode.db",
        "CREATE TABLE session (id PRIMARY KEY, parent_id, directory, time_created);
         CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
         CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
         CREATE TABLE session_message (id PRIMARY KEY, session_id, type, time_created, time_updated, data);",
    )
}

pub fn save_message(database: &Connection, session: &str, id: &str, message: &Value) {
    let row = params![
        id,
        session,
        message["time"]["created"].as_i64(),
        message.to_string()
    ];
    database
        .execute(
            "INSERT OR REPLACE INTO message VALUES (?1, ?2, ?3, ?3, ?4)",
            row,
        )
        .unwrap();
}

pub fn save_part(database: &Connection, message: &str, part: &Value) {
    let row = params![message, part.to_string()];
    database
        .execute(
            "INSERT OR REPLACE INTO part VALUES (?1, ?1, 'ses_a', ?2)",
            row,
        )
        .unwrap();
}

#[test]
fn file_session_counts_once_after_migration_to_database() {
    let fixture = Fixture::new();
    let session = json!({"id": "ses_a", "parentID": "ses_p", "directory": "/shop", "time": {"created": START_MS}});
    fixture.write_file(
        format!("{STORAGE_DIRECTORY}/session/global/ses_a.json"),
        session.to_string(),
    );
    fixture.write_file(
        format!("{STORAGE_DIRECTORY}/message/ses_a/msg_1.json"),
        format!("{:#}", build_response(1)),
    );
    fixture.write_file(
        format!("{STORAGE_DIRECTORY}/part/msg_1/prt_1.json"),
        build_command_part("completed").to_string(),
    );
    fixture.import_logs();
    assert_eq!(
        fixture.export_rows("session", "session parent agent cwd"),
        ["ses_a|ses_p|explore|/shop"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "target outcome durationMs resultBytes"),
        ["make|failed|500|2"]
    );

    let database = create_database(&fixture);
    save_message(&database, "ses_a", "msg_1", &build_response(1));
    save_part(&database, "msg_1", &build_command_part("completed"));
    save_message(&database, "ses_a", "msg_2", &build_response(2));
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
}

#[test]
fn running_call_gets_outcome_at_next_import() {
    let fixture = Fixture::new();
    let database = create_database(&fixture);
    save_message(&database, "ses_a", "msg_1", &build_response(1));
    for (updated, status, outcome) in [(1, "running", "unknown"), (2, "completed", "failed")] {
        save_part(&database, "msg_1", &build_command_part(status));
        database
            .execute("UPDATE message SET time_updated = ?", [START_MS + updated])
            .unwrap();
        fixture.import_logs();
        assert_eq!(fixture.export_rows("toolCall", "outcome"), [outcome]);
    }
}

#[test]
fn reasoning_tokens_are_not_double_counted() {
    let fixture = Fixture::new();
    let mut reasoning_included = build_response(1);
    let mut reasoning_excluded = build_response(2);
    reasoning_included["tokens"] = build_tokens(100, 40);
    reasoning_included["tokens"]["total"] = 1110.into();
    reasoning_excluded["tokens"]["total"] = 1110.into();
    let database = create_database(&fixture);
    save_message(&database, "ses_a", "msg_1", &reasoning_included);
    save_message(&database, "ses_a", "msg_2", &reasoning_excluded);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn counts_each_step_of_legacy_message() {
    let fixture = Fixture::new();
    fixture.write_file(
        format!("{STORAGE_DIRECTORY}/message/ses_a/msg_1.json"),
        build_response(1).to_string(),
    );
    for (name, tokens) in [
        ("prt_1", build_tokens(7, 0)),
        ("prt_2", build_tokens(60, 40)),
    ] {
        let part = json!({"type": "step-finish", "tokens": tokens});
        fixture.write_file(
            format!("{STORAGE_DIRECTORY}/part/msg_1/{name}.json"),
            part.to_string(),
        );
    }
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), [2, 20, 107, 2000, 0, 0]);
}

#[test]
fn reads_v2_schema_and_counts_migrated_messages_once() {
    let fixture = Fixture::new();
    let database = create_database(&fixture);
    save_message(&database, "ses_a", "msg_1", &build_response(1));
    let state = json!({"status": "completed", "input": {"command": "ls"}, "content": [{"type": "text", "text": "a"}]});
    let time =
        json!({"created": START_MS + 2010, "ran": START_MS + 2100, "completed": START_MS + 2400});
    let call =
        json!({"type": "tool", "id": "call_2", "name": "bash", "state": state, "time": time});
    let second = |second, content| json!({"model": {"id": "gpt-5"}, "time": build_response(second)["time"], "tokens": build_tokens(60, 40), "content": content});
    let rows = [
        (
            "user",
            json!({"text": "Go.", "time": {"created": START_MS}}),
        ),
        ("assistant", second(1, json!([]))),
        ("assistant", second(2, json!([call]))),
        (
            "compaction",
            json!({"status": "failed", "error": {"type": "aborted"}, "time": {"created": START_MS + 2950}}),
        ),
        (
            "model-switched",
            json!({"model": {"id": "other"}, "time": {"created": START_MS + 3000}}),
        ),
    ];
    for ((kind, data), id) in rows.iter().zip(0..) {
        let row = params![
            format!("msg_{id}"),
            kind,
            START_MS + id * 1000,
            data.to_string()
        ];
        database
            .execute(
                "INSERT INTO session_message VALUES (?1, 'ses_a', ?2, ?3, ?3, ?4)",
                row,
            )
            .unwrap();
    }
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Model),
        ["gpt-5=2"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "target outcome durationMs resultBytes"),
        ["ls|passed|300|1"]
    );
    assert_eq!(fixture.export_rows("event", "kind detail"), ["prompt|Go."]);
}

#[test]
fn skips_only_corrupt_or_empty_rows() {
    let fixture = Fixture::new();
    let database = create_database(&fixture);
    for second in 1..=3 {
        save_message(
            &database,
            "ses_a",
            &format!("msg_{second}"),
            &build_response(second),
        );
    }
    let corruption_sql =
        "UPDATE message SET data = '{' WHERE id = 'msg_1'; UPDATE message SET data = NULL WHERE id = 'msg_2';
                  INSERT INTO part VALUES ('prt_1', 'msg_3', 'ses_a', NULL)";
    database.execute_batch(corruption_sql).unwrap();
    let warnings = fixture.try_import(build_text_import()).unwrap().warnings;
    assert!(warnings[0].contains("opencode.db: skipped"), "{warnings:?}");
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}
