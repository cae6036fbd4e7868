//! Antigravity's transcripts and its protobuf database.

use prost::encoding::{bytes, uint64};
use rowel_history::GroupDimension;
use rusqlite::params;
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, build_default_counts};

const ANTIGRAVITY_HOME: &str = ".gemini/antigravity-cli";

fn encode_number(tag: u32, value: i64) -> Vec<u8> {
    let mut encoded = Vec::new();
    uint64::encode(tag, &(value as u64), &mut encoded);
    encoded
}

fn encode_message(tag: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &fields.concat(), &mut encoded);
    encoded
}

fn encode_string(tag: u32, text: &str) -> Vec<u8> {
    encode_message(tag, &[text.into()])
}

fn write_database(fixture: &Fixture) {
    let database = fixture.create_database(
        &format!("{ANTIGRAVITY_HOME}/conversations/a.db"),
        "CREATE TABLE steps (idx, status, metadata); CREATE TABLE gen_metadata (data);
         CREATE TABLE trajectory_metadata_blob (data);",
    );
    let encode_time =
        |tag, second| encode_message(tag, &[encode_number(1, START_MS / 1000 + second)]);
    let response = [
        encode_time(1, 2),
        encode_message(
            9,
            &[
                encode_number(2, 10),
                encode_number(3, 100),
                encode_number(5, 1000),
            ],
        ),
    ];
    let call = [
        encode_time(1, 3),
        encode_time(8, 4),
        encode_message(
            4,
            &[
                encode_string(2, "run_command"),
                encode_string(3, r#"{"CommandLine":"make"}"#),
            ],
        ),
    ];
    database
        .execute(
            "INSERT INTO steps VALUES (1, 3, ?), (2, 3, ?)",
            params![response.concat(), call.concat()],
        )
        .unwrap();
    let generation = [
        encode_message(
            1,
            &[
                encode_string(19, "gemini-pro-default"),
                encode_string(21, "Gemini 2.5 Pro (High)"),
            ],
        ),
        encode_number(2, 1),
    ];
    database
        .execute("INSERT INTO gen_metadata VALUES (?)", [generation.concat()])
        .unwrap();
    let trajectory = [
        encode_message(1, &[encode_string(1, "file:///my%20caf%C3%A9")]),
        encode_time(2, 0),
    ];
    database
        .execute(
            "INSERT INTO trajectory_metadata_blob VALUES (?)",
            [trajectory.concat()],
        )
        .unwrap();
}

fn write_transcript(fixture: &Fixture, name: &str, command: &str, has_tokens: bool) {
    let step = |index: i64, kind: &str, rest: Value| {
        let created = format!("2026-03-01T10:00:0{}Z", index * 2);
        let mut step =
            json!({"step_index": index, "type": kind, "source": "MODEL", "created_at": created});
        step.as_object_mut()
            .unwrap()
            .extend(rest.as_object().unwrap().clone());
        step
    };
    let calls =
        json!([{"name": "run_command", "args": {"CommandLine": json!(command).to_string()}}]);
    let mut response = step(1, "PLANNER_RESPONSE", json!({"tool_calls": calls}));
    if has_tokens {
        response["input_tokens"] = 10.into();
        response["output_tokens"] = 100.into();
        response["cache_read_tokens"] = 1000.into();
    }
    let result = step(
        2,
        "RUN_COMMAND",
        json!({"content": "Command exited with code 1."}),
    );
    fixture.write_lines(
        format!("{ANTIGRAVITY_HOME}/brain/{name}/.system_generated/logs/transcript_full.jsonl"),
        &[response, result],
    );
}

#[test]
fn database_alone_provides_usage_model_cwd_and_calls() {
    let fixture = Fixture::new();
    write_database(&fixture);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(1, 1));
    assert_eq!(
        fixture.export_rows("session", "session cwd"),
        ["a|/my café"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "target durationMs"),
        ["make|1000"]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "request"),
        fixture.export_rows("request", "id")
    );
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Model),
        ["gemini-2.5-pro=1"]
    );
}

#[test]
fn database_and_transcript_count_once_in_any_order() {
    for is_database_first in [true, false] {
        let fixture = Fixture::new();
        for is_database in [is_database_first, !is_database_first] {
            if is_database {
                write_database(&fixture)
            } else {
                write_transcript(&fixture, "a", "make", true)
            }
            fixture.import_logs();
        }
        let case = format!("database first: {is_database_first}");
        assert_eq!(
            (
                fixture.get_counts(),
                fixture.get_totals().undercounted_requests
            ),
            (build_default_counts(1, 1), 0),
            "{case}"
        );
        assert_eq!(
            fixture.export_rows("request", "model"),
            ["gemini-2.5-pro"],
            "{case}"
        );
        assert_eq!(
            fixture.export_rows("toolCall", "target outcome"),
            ["make|failed"],
            "{case}"
        );
    }
}

#[test]
fn conversations_starting_in_same_second_keep_separate_calls() {
    let fixture = Fixture::new();
    write_transcript(&fixture, "a", "make", false);
    write_transcript(&fixture, "b", "ls", false);
    fixture.import_logs();
    assert_eq!(
        fixture.export_sorted_rows("toolCall", "session target"),
        ["a|make", "b|ls"]
    );
}

#[test]
fn transcript_without_usage_is_undercounted_unless_database_exists() {
    for has_database in [false, true] {
        let fixture = Fixture::new();
        write_transcript(&fixture, "a", "make", false);
        if has_database {
            write_database(&fixture);
        }
        fixture.import_logs();
        assert_eq!(
            fixture.get_counts(),
            build_default_counts(has_database.into(), 1)
        );
        assert_eq!(
            fixture.get_totals().undercounted_requests,
            i64::from(!has_database)
        );
    }
}
