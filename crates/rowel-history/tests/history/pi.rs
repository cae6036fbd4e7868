//! pi's and OMP's entries.

use rowel_history::GroupDimension;
use rowel_testkit::{LogBuilder, OmpLog, ToolCallFormat, ToolOutcome};
use serde_json::{Value, json};

use crate::fixture::{Fixture, build_default_counts};

fn build_legacy_response(logged_at: &str, request_start: i64) -> Value {
    let usage = json!({"input": 10, "output": 100, "cacheRead": 1000});
    let message = json!({"role": "assistant", "content": [], "model": "m", "usage": usage, "timestamp": request_start});
    json!({"type": "message", "timestamp": logged_at, "message": message})
}

#[test]
fn reads_each_call_shape_with_logged_duration() {
    for shape in [
        ToolCallFormat::Nested,
        ToolCallFormat::Input,
        ToolCallFormat::Arguments,
    ] {
        let arguments = json!({"command": "make", "i": "Building"});
        let run = ToolOutcome::new_failure("no").with_seconds(3);
        let fixture = Fixture::from_logs(&[OmpLog::new(1)
            .with_call_format(shape)
            .add_prompt("Go.")
            .add_tool_call("bash", arguments, run)]);
        assert_eq!(
            fixture.get_counts(),
            build_default_counts(1, 1),
            "{shape:?}"
        );
        let calls = fixture.export_rows(
            "toolCall",
            "source kind target outcome durationMs resultBytes line",
        );
        assert_eq!(calls, ["omp|shell|make|failed|2750|2|3"], "{shape:?}");
    }
}

#[test]
fn entries_count_once_before_and_after_id_assignment() {
    let fixture = Fixture::new();
    let mut records = vec![
        json!({"type": "session", "id": "early", "timestamp": "2025-11-01T10:00:00Z"}),
        build_legacy_response("2025-11-01T10:00:05Z", 1_761_991_201_000),
        build_legacy_response("2025-11-01T10:00:09Z", 1_761_991_206_000),
    ];
    fixture.write_lines(".pi/agent/sessions/--shop--/early.jsonl", &records);
    fixture.import_logs();
    records[1]["id"] = "a1b2c3d4".into();
    records[2]["id"] = "e5f6a7b8".into();
    fixture.write_lines(".pi/agent/sessions/--shop--/early.jsonl", &records);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
    assert_eq!(
        fixture.export_rows("request", "durationMs"),
        ["4000", "3000"]
    );
}

#[test]
fn responses_without_ids_in_same_millisecond_both_count() {
    let fixture = Fixture::new();
    let responses = [1_761_991_201_000, 1_761_991_203_000]
        .map(|request_start| build_legacy_response("2025-11-01T10:00:05Z", request_start));
    fixture.write_lines(".pi/agent/sessions/--shop--/early.jsonl", &responses);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn auxiliary_request_is_attributed_to_own_model() {
    let usage = json!({"input": 10, "output": 100, "cacheRead": 1000});
    let log = OmpLog::new(1).with_model("main").add_reply("One.");
    let log = log.add_entry(
        json!({"type": "model_usage", "purpose": "title", "model": "small", "usage": usage}),
    );
    assert_eq!(
        Fixture::from_logs(&[log.add_reply("Two.")]).count_requests_by(GroupDimension::Model),
        ["main=2", "small=1"]
    );
}

#[test]
fn provider_error_is_not_counted_as_request() {
    let message = json!({
        "role": "assistant", "content": [], "stopReason": "error", "errorMessage": "429 slow down",
        "usage": {"input": 0, "output": 0},
    });
    let fixture = Fixture::from_logs(&[
        OmpLog::new(1).add_entry(json!({"type": "message", "message": message}))
    ]);
    assert_eq!(fixture.get_totals(), Default::default());
    assert_eq!(
        fixture.export_rows("event", "kind detail"),
        ["refusal|429 slow down"]
    );
}
