//! dsh's event logs, plain and compressed.

use rowel_history::GroupDimension;
use rowel_testkit::format_json_lines;
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, build_default_counts, build_text_import};

const SESSIONS_DIRECTORY: &str = ".dsh/sessions/--shop--";

fn build_event(kind: &str, second: i64, data: Value) -> Value {
    json!({"type": kind, "time": START_MS + second * 1000, "data": data})
}

fn build_header(id: &str, second: i64) -> Value {
    json!({"type": "session", "id": id, "createdAt": START_MS + second * 1000, "cwd": "/shop"})
}

fn build_response(second: i64) -> Value {
    let usage = json!({"inputTokens": 10, "outputTokens": 100, "cacheReadTokens": 1000});
    let message = json!({"content": [], "source": {"model": "deepseek-flash"}});
    build_event(
        "assistant/message",
        second,
        json!({"message": message, "usage": usage}),
    )
}

fn compress_frames(records: &[Value]) -> Vec<u8> {
    records
        .chunks(1)
        .flat_map(|record| zstd::encode_all(format_json_lines(record).as_bytes(), 1).unwrap())
        .collect()
}

#[test]
fn upgraded_log_and_older_version_count_once() {
    let fixture = Fixture::new();
    let result =
        json!({"toolCallId": "c1", "content": [{"type": "text", "text": "no\n[exit code: 2]"}]});
    let call = build_event(
        "tool/call",
        2,
        json!({"callId": "c1", "name": "bash", "arguments": r#"{"command":"make"}"#}),
    );
    let log = |message| {
        [
            build_header("a", 0),
            build_response(1),
            call.clone(),
            build_event("tool/result", 5, json!({"message": message})),
        ]
    };
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/a/session.jsonl"),
        &log(json!({"content": [result]})),
    );
    fixture.import_logs();
    assert_eq!(
        fixture.export_rows("toolCall", "target outcome durationMs"),
        ["make|failed|3000"]
    );
    fixture.write_file(
        format!("{SESSIONS_DIRECTORY}/a/session.v4.jsonl.zstd"),
        compress_frames(&[&log(result)[..], &[build_response(6)]].concat()),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
}

#[test]
fn fork_inherits_no_parent_usage_or_role() {
    let fixture = Fixture::new();
    let mut fork = build_header("a", 10);
    fork["parentSession"] = "b".into();
    let source = json!({"kind": "plugin", "plugin": "dsh-llm-fallbacks", "form": "notice"});
    let notice = build_event(
        "user/message",
        1,
        json!({"source": source, "content": [{"type": "text", "text": "[role: scout]"}]}),
    );
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/a/session.v4.jsonl"),
        &[fork, notice.clone(), build_response(2), build_response(11)],
    );
    fixture.import_logs();
    fixture.write_lines(
        format!("{SESSIONS_DIRECTORY}/b/session.v4.jsonl"),
        &[
            build_header("b", 0),
            notice,
            build_response(2),
            build_response(3),
        ],
    );
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        ["a=1", "b=2"]
    );
    assert_eq!(
        fixture.export_sorted_rows("session", "session parent role"),
        ["a|null|null", "b|null|scout"]
    );
}

#[test]
fn corrupt_frame_keeps_preceding_records() {
    let fixture = Fixture::new();
    let bytes = [
        compress_frames(&[build_header("a", 0), build_response(1)]),
        b"not a frame".to_vec(),
    ]
    .concat();
    fixture.write_file(
        format!("{SESSIONS_DIRECTORY}/a/session.v4.jsonl.zstd"),
        bytes,
    );
    let warnings = fixture.try_import(build_text_import()).unwrap().warnings;
    assert!(warnings[0].contains("line 3"), "{warnings:?}");
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}
