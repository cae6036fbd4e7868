//! Gemini CLI's chats, as one document and as lines.

use serde_json::{Value, json};

use crate::fixture::{Fixture, build_default_counts, build_text_import};

const CHAT_PATH: &str = ".gemini/tmp/shop/chats/session-2026-03-01T10-00-abc";

fn build_response(second: u32) -> Value {
    json!({
        "id": format!("{second:032}"), "type": "gemini", "timestamp": format!("2026-03-01T10:00:{second:02}Z"),
        "content": "Done.", "model": "gemini-2.5-pro",
        "tokens": {"input": 1010, "cached": 1000, "output": 60, "thoughts": 40, "tool": 0, "total": 1110},
    })
}

fn build_document(messages: &[Value]) -> String {
    format!(
        "{:#}",
        json!({"sessionId": "abc", "startTime": "2026-03-01T10:00:00Z", "messages": messages})
    )
}

#[test]
fn document_counts_once_after_rewrite_and_jsonl_migration() {
    let fixture = Fixture::new();
    let mut response_with_call = build_response(1);
    let output = "Output: no\nExit Code: 1\nProcess Group PGID: 77";
    response_with_call["toolCalls"] = json!([{
        "id": "c1", "name": "run_shell_command", "args": {"command": "make"}, "status": "success",
        "timestamp": "2026-03-01T10:00:04Z", "result": [{"functionResponse": {"response": {"output": output}}}],
    }]);
    let messages = [response_with_call, build_response(5), build_response(6)];
    for count in [1, 2] {
        fixture.write_file(
            format!("{CHAT_PATH}.json"),
            build_document(&messages[..count]),
        );
        fixture.import_logs();
        assert_eq!(fixture.get_counts(), build_default_counts(count as i64, 1));
    }
    fixture.write_lines(
        format!("{CHAT_PATH}.jsonl"),
        &[&[json!({"sessionId": "abc"})], &messages[..]].concat(),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(3, 1));
    assert_eq!(
        fixture.export_rows("toolCall", "session target outcome durationMs"),
        ["abc|make|failed|3000"]
    );
}

#[test]
fn invalid_message_does_not_discard_document() {
    let fixture = Fixture::new();
    let mut invalid = build_response(2);
    invalid["tokens"]["input"] = "many".into();
    fixture.write_file(
        format!("{CHAT_PATH}.json"),
        build_document(&[build_response(1), invalid, build_response(3)]),
    );
    assert_eq!(
        fixture
            .try_import(build_text_import())
            .unwrap()
            .warnings
            .len(),
        1
    );
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn response_is_undercounted_until_usage_is_logged() {
    let fixture = Fixture::new();
    let mut uncounted = build_response(1);
    uncounted["tokens"] = Value::Null;
    let records = [json!({"sessionId": "abc"}), uncounted, build_response(1)];
    for (line_count, requests, undercounted) in [(2, 0, 1), (3, 1, 0)] {
        fixture.write_lines(format!("{CHAT_PATH}.jsonl"), &records[..line_count]);
        fixture.import_logs();
        assert_eq!(
            (
                fixture.get_counts(),
                fixture.get_totals().undercounted_requests
            ),
            (build_default_counts(requests, 0), undercounted)
        );
    }
}

#[test]
fn ignores_turn_rebuilt_from_history() {
    let fixture = Fixture::new();
    let mut original = build_response(1);
    original["toolCalls"] = json!([{"id": "c1", "name": "read_file", "status": "success"}]);
    let mut rebuilt = original.clone();
    rebuilt["id"] = "new".into();
    rebuilt["model"] = Value::Null;
    rebuilt["tokens"] = Value::Null;
    fixture.write_lines(
        format!("{CHAT_PATH}.jsonl"),
        &[original, json!({"$set": {"messages": [rebuilt]}})],
    );
    fixture.import_logs();
    assert_eq!(
        (
            fixture.get_counts(),
            fixture.get_totals().undercounted_requests
        ),
        (build_default_counts(1, 1), 0)
    );
}
