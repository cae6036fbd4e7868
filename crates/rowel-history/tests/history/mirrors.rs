//! A turn in two agents' logs counts once, in either import order, and also if only one log exists.

use std::path::PathBuf;

use rowel_testkit::{
    ClaudeLog, CodexLog, LogBuilder, OmpLog, format_json_lines, format_session_id,
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, build_default_counts};

type LogFile = (PathBuf, String);

/// `mirror` holds one of the two requests in `original`.
fn assert_counted_once(mirror: &[LogFile], original: LogFile, original_calls: i64) {
    let original = [original];
    for order in [[mirror, &original], [&original, mirror]] {
        let fixture = Fixture::new();
        for (index, files) in order.into_iter().enumerate() {
            for (path, text) in files {
                fixture.write_file(path, text);
            }
            fixture.import_logs();
            if index == 0 && files == mirror {
                assert_eq!(fixture.get_totals().requests, 1);
            }
        }
        assert_eq!(
            fixture.get_counts(),
            build_default_counts(2, original_calls)
        );
        std::fs::remove_file(fixture.home.join(&original[0].0)).unwrap();
        fixture.import_full();
        assert_eq!(
            fixture.get_counts(),
            build_default_counts(2, original_calls)
        );
    }
}

fn to_file(log: &impl LogBuilder) -> LogFile {
    (log.path().to_owned(), log.to_jsonl())
}

fn create_openclaw_log(start: &str, mut fields: Value) -> LogFile {
    fields["role"] = "assistant".into();
    fields["usage"] = json!({"input": 10, "output": 100, "cacheRead": 1000});
    let log = OmpLog::new(9)
        .with_clock(start)
        .add_prompt("Go")
        .advance_clock(20)
        .add_entry(json!({"type": "message", "message": fields}));
    (
        ".openclaw/agents/main/sessions/a.jsonl".into(),
        log.to_jsonl(),
    )
}

#[test]
fn openclaw_mirror_of_codex_turn_counts_once() {
    let key = format!("codex-app-server:{}:turn:assistant", format_session_id(1));
    let mirror = create_openclaw_log("2026-03-01T10:00:00Z", json!({"idempotencyKey": key}));
    assert_counted_once(
        &[mirror],
        to_file(
            &CodexLog::new(1)
                .add_prompt("Go")
                .add_passing_command("make")
                .add_reply("Done."),
        ),
        1,
    );
}

#[test]
fn openclaw_mirror_without_session_id_counts_once() {
    let mirror = create_openclaw_log(
        "2026-03-01T10:00:00Z",
        json!({"api": "cli", "provider": "claude-cli"}),
    );
    assert_counted_once(
        &[mirror],
        to_file(
            &ClaudeLog::new(1)
                .add_prompt("Go")
                .add_passing_command("make")
                .add_reply("Done."),
        ),
        1,
    );
}

#[test]
fn mirror_is_kept_when_original_session_lacks_turn() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1).add_reply("Done.")]);
    let (path, text) =
        create_openclaw_log("2026-03-01T10:05:00Z", json!({"provider": "claude-cli"}));
    fixture.write_file(path, text);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn opencode_mirror_and_tool_calls_count_once() {
    let native = json!({"sessionID": format_session_id(1)});
    let message = json!({"role": "assistant", "providerID": "claude-agent",
        "time": {"created": START_MS, "completed": START_MS + 9000},
        "tokens": {"input": 10, "output": 100, "cache": {"read": 1000}},
        "content": [{"type": "tool", "tool": "bash", "native": native, "state": {"status": "completed"}}]});
    let mirror = (
        ".local/share/opencode/storage/message/s/m.json".into(),
        message.to_string(),
    );
    assert_counted_once(
        &[mirror],
        to_file(
            &ClaudeLog::new(1)
                .add_prompt("Go")
                .add_passing_command("make")
                .add_reply("Done."),
        ),
        1,
    );
}

#[test]
fn grok_unified_log_and_session_log_count_once() {
    let counts = json!({"loop_index": 1, "prompt_tokens": 1010, "cached_prompt_tokens": 1000, "completion_tokens": 100});
    let unified = format_json_lines(&[
        json!({"ts": "2026-03-01T10:00:00Z", "sid": "s", "msg": "model changed", "ctx": {"model": "grok-4.6"}}),
        json!({"ts": "2026-03-01T10:00:05Z", "sid": "s", "msg": "shell.turn.inference_done", "ctx": counts}),
    ]);
    let usage = json!({"inputTokens": 2020, "cachedReadTokens": 2000, "outputTokens": 200, "modelCalls": 2});
    let update = json!({"sessionUpdate": "turn_completed", "prompt_id": "p", "usage": usage});
    let updates = format_json_lines(&[
        json!({"timestamp": START_MS + 7_200_000, "params": {"update": update}}),
    ]);
    let mirror = (".grok/logs/unified.jsonl".into(), unified);
    assert_counted_once(
        &[mirror],
        (".grok/sessions/p/s/updates.jsonl".into(), updates),
        0,
    );
}

#[test]
fn ignores_turn_imported_by_codex() {
    let message = json!({"type": "message", "role": "assistant", "content": [{"text": "Copied."}]});
    let log = CodexLog::new(1)
        .add_record(
            "event_msg",
            json!({"type": "task_started", "turn_id": "external-import-turn-1"}),
        )
        .add_record("response_item", message)
        .add_record("event_msg", json!({"type": "task_complete"}));
    let fixture = Fixture::from_logs(&[log.add_prompt("Go").add_reply("Done.")]);
    assert_eq!(fixture.export_rows("text", "text"), ["Go", "Done."]);
    assert_eq!(
        (
            fixture.get_counts(),
            fixture.get_totals().undercounted_requests
        ),
        (build_default_counts(1, 0), 0)
    );
}

#[test]
fn killed_grok_turn_is_kept_after_later_turn_completes() {
    let create_request = |time: &str| {
        let counts = json!({"loop_index": 1, "prompt_tokens": 1010, "cached_prompt_tokens": 1000, "completion_tokens": 100});
        json!({"ts": time, "sid": "s", "msg": "shell.turn.inference_done", "ctx": counts})
    };
    let fixture = Fixture::new();
    let requests = ["2026-03-01T10:00:00Z", "2026-03-02T10:00:00Z"].map(create_request);
    for length in [1, 2] {
        fixture.write_lines(".grok/logs/unified.jsonl", &requests[..length]);
        fixture.import_logs();
    }
    let usage = json!({"inputTokens": 1010, "cachedReadTokens": 1000, "outputTokens": 100});
    let update = json!({"sessionUpdate": "turn_completed", "prompt_id": "p", "usage": usage});
    let turn = json!({"timestamp": "2026-03-02T10:00:01Z", "params": {"update": update}});
    fixture.write_lines(".grok/sessions/p/s/updates.jsonl", &[turn]);
    for _ in 0..2 {
        fixture.import_full();
        assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
    }
}

#[test]
fn small_request_in_same_directory_does_not_supersede_mirror() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1)
        .with_tokens(rowel_testkit::LogTokenCounts::new(5, 1))
        .add_reply("Title")]);
    let (path, text) =
        create_openclaw_log("2026-03-01T10:00:00Z", json!({"provider": "claude-cli"}));
    fixture.write_file(path, text);
    fixture.import_logs();
    assert_eq!(fixture.get_totals().requests, 2);
}
