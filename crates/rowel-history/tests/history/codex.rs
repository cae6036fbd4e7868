//! Codex's rollouts, in every format version.

use rowel_history::GroupDimension;
use rowel_testkit::{CodexLog, LogBuilder, ToolOutcome};
use serde_json::{Value, json};

use crate::fixture::{Fixture, build_default_counts};

fn append_call(log: CodexLog, id: &str, name: &str, arguments: Value, output: &str) -> CodexLog {
    let call = json!({"type": "function_call", "name": name, "call_id": id, "arguments": arguments.to_string()});
    let output = json!({"type": "function_call_output", "call_id": id, "output": output});
    log.add_record("response_item", call)
        .add_record("response_item", output)
}

#[test]
fn duplicate_token_count_is_one_request_with_cache_excluded_from_input() {
    let log = CodexLog::new(1)
        .add_prompt("Go.")
        .add_shell_command("make", ToolOutcome::new_failure("no").with_seconds(7));
    let fixture = Fixture::from_logs(&[log
        .with_model("gpt-5-mini")
        .add_prompt("Again.")
        .add_reply("Done.")]);
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Model),
        ["gpt-5-mini=1", "gpt-5=1"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "kind target outcome durationMs line"),
        ["shell|make|failed|7000|4"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "request")[0],
        fixture.export_rows("request", "id")[0]
    );
}

#[test]
fn sessions_with_equal_totals_both_count() {
    let logs = [1, 2].map(|number| {
        CodexLog::new(number)
            .add_prompt("Go.")
            .add_passing_command("make")
            .add_reply("Done.")
    });
    assert_eq!(
        Fixture::from_logs(&logs).get_counts(),
        build_default_counts(4, 2)
    );
}

#[test]
fn archived_compressed_rollout_counts_once() {
    let log = CodexLog::new(1)
        .add_prompt("Go.")
        .add_passing_command("make")
        .add_reply("Done.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    std::fs::remove_file(fixture.home.join(log.path())).unwrap();
    let compressed = zstd::encode_all(log.add_reply("More.").to_jsonl().as_bytes(), 1).unwrap();
    fixture.write_file(".codex/archived_sessions/rollout-1.jsonl.zst", compressed);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(3, 1));
}

#[test]
fn legacy_rollout_provides_calls_and_is_undercounted() {
    let fixture = Fixture::new();
    let arguments = json!({"command": ["bash", "-lc", "make"]}).to_string();
    let output = json!({"output": "no", "metadata": {"exit_code": 2}}).to_string();
    let records = [
        json!({"id": "old", "timestamp": "2025-08-01T10:00:00Z", "instructions": null, "git": {"branch": "dev"}}),
        json!({"record_type": "state"}),
        json!({"type": "message", "id": null, "role": "user", "content": [{"type": "input_text", "text": "Go."}]}),
        json!({"type": "function_call", "name": "shell", "call_id": "call_1", "arguments": arguments}),
        json!({"type": "function_call_output", "call_id": "call_1", "output": output}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]}),
    ];
    fixture.write_lines(".codex/sessions/rollout-2025-08-01-old.jsonl", &records);
    fixture.import_logs();
    assert_eq!(
        (
            fixture.get_counts(),
            fixture.get_totals().undercounted_requests
        ),
        (build_default_counts(0, 1), 1)
    );
    assert_eq!(
        fixture.export_rows("toolCall", "session target outcome time"),
        ["old|make|failed|2025-08-01T10:00:00Z"]
    );
}

#[test]
fn background_command_gets_outcome_of_last_poll() {
    let log = CodexLog::new(1).add_prompt("Go.");
    let log = append_call(
        log,
        "a",
        "exec_command",
        json!({"cmd": "make"}),
        "Process running with session ID 7\nOutput:\n",
    );
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    assert_eq!(
        fixture.export_rows("toolCall", "kind outcome"),
        ["shell|unknown"]
    );
    fixture.add_log(&append_call(
        log,
        "b",
        "write_stdin",
        json!({"session_id": 7}),
        "Process exited with code 1\nOutput:\n",
    ));
    fixture.import_logs();
    assert_eq!(
        fixture.export_rows("toolCall", "kind outcome"),
        ["shell|failed", "wait|failed"]
    );
}

#[test]
fn script_commands_are_recorded_as_nested_calls() {
    let source = "text(await tools.exec_command({cmd: 'make'})); text(await tools.exec_command({cmd: 'ls'}));";
    let script_output = [
        "Script completed",
        r#"{"exit_code":2,"output":"no"}"#,
        r#"{"exit_code":0,"output":"a"}"#,
    ];
    let script_output = script_output.map(|text| json!({"type": "input_text", "text": text}));
    let log = CodexLog::new(1)
        .add_prompt("Go.")
        .add_record(
            "response_item",
            json!({"type": "custom_tool_call", "name": "exec", "call_id": "a", "input": source}),
        )
        .add_record(
            "response_item",
            json!({"type": "custom_tool_call_output", "call_id": "a", "output": script_output}),
        );
    let fixture = Fixture::from_logs(&[log]);
    assert_eq!(fixture.get_totals().tool_calls, 1);
    assert_eq!(
        fixture.export_sorted_rows("toolCall", "kind target outcome nested"),
        [
            "script||passed|false",
            "shell|ls|passed|true",
            "shell|make|failed|true"
        ]
    );
}
