//! Usage that is missing from a log, or that a parser does not recognize, is reported instead of
//! counted as zero.

use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts, OmpLog, format_json_lines};
use serde_json::json;

use crate::fixture::{Fixture, START_MS, build_default_counts};

#[test]
fn response_with_zero_usage_is_flagged_for_every_agent() {
    let zero = LogTokenCounts::new(0, 0);
    let claude = ClaudeLog::new(1).with_tokens(zero).add_reply("Hi");
    let omp = OmpLog::new(1).with_tokens(zero).add_reply("Hi");
    let codex = CodexLog::new(1)
        .with_tokens(zero)
        .add_prompt("Go")
        .add_reply("Hi");
    let gemini =
        json!({"id": "a", "type": "gemini", "model": "m", "content": "Hi", "tokens": {"input": 0}});
    let opencode = json!({"role": "assistant", "time": {"created": START_MS, "completed": START_MS},
        "tokens": {"input": 0}, "content": [{"type": "text", "text": "Hi"}]});
    let grok = json!({"params": {"update": {"sessionUpdate": "turn_completed", "stop_reason": "end_turn", "usage": {}}}});
    let dsh = json!({"type": "assistant/message", "data": {"usage": {}, "message": {"content": [{"type": "text"}]}}});
    let logs = [
        (claude.path().to_str().unwrap(), claude.to_jsonl()),
        (omp.path().to_str().unwrap(), omp.to_jsonl()),
        (codex.path().to_str().unwrap(), codex.to_jsonl()),
        (".gemini/tmp/p/chats/a.jsonl", format_json_lines(&[gemini])),
        (
            ".local/share/opencode/storage/message/s/m.json",
            opencode.to_string(),
        ),
        (
            ".grok/sessions/p/s/updates.jsonl",
            format_json_lines(&[grok]),
        ),
        (
            ".dsh/sessions/p/s/session.v4.jsonl",
            format_json_lines(&[dsh]),
        ),
    ];
    for (path, text) in logs {
        let fixture = Fixture::new();
        fixture.write_file(path, text);
        fixture.import_logs();
        assert_eq!(
            (
                fixture.get_counts(),
                fixture.get_totals().undercounted_requests
            ),
            (build_default_counts(0, 0), 1),
            "{path}"
        );
    }
}

#[test]
fn codex_turn_without_usage_is_flagged_unless_interrupted() {
    let reply = json!({"type": "message", "role": "assistant", "content": [{"text": "Hi"}]});
    for (end_event, expected) in [("task_complete", 1), ("turn_aborted", 0)] {
        let start = json!({"type": "task_started", "turn_id": "second"});
        let log = CodexLog::new(1)
            .add_prompt("Go")
            .add_reply("Hi")
            .add_record("event_msg", start);
        let log = log
            .add_record("response_item", reply.clone())
            .add_record("event_msg", json!({"type": end_event}));
        let log = log.add_record(
            "event_msg",
            json!({"type": "task_started", "turn_id": "third"}),
        );
        assert_eq!(
            Fixture::from_logs(&[log])
                .get_totals()
                .undercounted_requests,
            expected,
            "{end_event}"
        );
    }
}

#[test]
fn zeroed_copy_adds_no_cache_writes() {
    let usage = json!({"input_tokens": 0, "output_tokens": 0, "cache_creation": {"ephemeral_1h_input_tokens": 40_000}});
    let copy = json!({"type": "assistant", "message": {"id": "msg_1", "content": [{"text": "Hi"}], "usage": usage}});
    assert_eq!(
        Fixture::from_logs(&[ClaudeLog::new(1).add_record(copy).add_reply("Next")]).get_counts(),
        build_default_counts(1, 0)
    );
}

#[test]
fn openclaw_delivery_mirror_is_not_request() {
    let fixture = Fixture::from_logs(&[OmpLog::new(1)
        .with_model("delivery-mirror")
        .with_tokens(LogTokenCounts::new(0, 0))
        .add_reply("Hi")]);
    assert_eq!(fixture.get_totals(), Default::default());
}

#[test]
fn warns_about_unrecognized_log_among_valid_logs() {
    let claude = ClaudeLog::new(2).add_prompt("Go").add_reply("Hi");
    let omp = OmpLog::new(2).add_prompt("Go").add_reply("Hi");
    let codex = CodexLog::new(2).add_prompt("Go").add_reply("Hi");
    let logs = [
        (
            claude.path(),
            claude
                .to_jsonl()
                .replace(r#""type":"assistant""#, r#""type":"reply""#),
        ),
        (
            claude.path(),
            claude.to_jsonl().replace(r#""type":"#, r#""kind":"#),
        ),
        (
            claude.path(),
            format_json_lines(&[json!({"role": "assistant", "content": "Hi"})]),
        ),
        (
            omp.path(),
            omp.to_jsonl().replace(r#""assistant""#, r#""model""#),
        ),
        (
            codex.path(),
            codex.to_jsonl().replace("token_count", "usage_update"),
        ),
    ];
    for (path, text) in logs {
        let fixture = Fixture::from_logs(&[ClaudeLog::new(1).add_reply("Hi")]);
        let path = fixture.write_file(path, &text);
        fixture
            .try_import(crate::fixture::build_text_import())
            .unwrap();
        let warnings = fixture.analyze_usage(&[]).warnings;
        assert!(
            matches!(&warnings[..], [warning] if warning.starts_with(path.to_str().unwrap())),
            "{text}{warnings:?}"
        );
    }
}

#[test]
fn failed_dsh_attempt_counts_unless_message_duplicates_it() {
    let usage = json!({"inputTokens": 10, "outputTokens": 100, "cacheReadTokens": 1000});
    let data = json!({"stream": [{"type": "chunk", "chunk": {"type": "usage", "usage": usage}}]});
    let kinds = [
        "assistant/attempt",
        "llm/retry-started",
        "assistant/attempt",
        "assistant/message",
        "step/end",
    ];
    let records: Vec<_> = kinds
        .iter()
        .zip(START_MS..)
        .map(|(kind, time)| json!({"type": kind, "time": time, "data": data}))
        .collect();
    let fixture = Fixture::new();
    fixture.write_lines(".dsh/sessions/p/s/session.v4.jsonl", &records);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn response_over_block_limit_keeps_usage() {
    let log = ClaudeLog::new(1).add_reply("Hi");
    let fixture = Fixture::new();
    let blocks = format!(r#""content":[{}"#, "{},".repeat(100_001));
    fixture.write_file(
        log.path(),
        log.to_jsonl().replace(r#""content":["#, &blocks),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts()[..3], [1, 10, 100]);
}
