//! A session's transcript.

use rowel_history::GroupDimension;
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder};
use serde_json::{Value, json};

use crate::fixture::{Fixture, build_text_import, select_all};

fn load_transcript_json(fixture: &Fixture, session: &str) -> Value {
    json!(
        fixture
            .open_history()
            .load_transcript(session, &select_all())
            .unwrap()
    )
}

fn join_entry_types(transcript: &Value) -> String {
    let steps = transcript["steps"].as_array().unwrap();
    steps
        .iter()
        .map(|step| step["type"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn request_precedes_its_output_for_every_agent() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1)
        .add_prompt("Fix it")
        .add_failing_command("make")
        .add_reply("No luck.")]);
    fixture.add_log(
        &CodexLog::new(2)
            .add_prompt("Fix it")
            .add_failing_command("make")
            .add_reply("No luck."),
    );
    fixture.import_logs();
    for session in ["00000001", "00000002"] {
        assert_eq!(
            join_entry_types(&load_transcript_json(&fixture, session)),
            "prompt request toolCall request answer"
        );
    }
}

#[test]
fn entries_keep_duration_cost_and_full_text() {
    let prompt = "word ".repeat(200) + "end";
    let command = format!("echo {}", "x".repeat(3_000));
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1)
        .add_prompt(&prompt)
        .advance_clock(4)
        .add_failing_command(&command)
        .with_model("homemade")
        .add_reply("No.")]);
    let steps = &load_transcript_json(&fixture, "00000001")["steps"];
    assert_eq!(steps[0]["text"], prompt);
    assert_eq!(
        json!([
            steps[1]["durationMs"],
            steps[1]["costUsd"],
            steps[3]["costUsd"]
        ]),
        json!([5000, 0.00183, null])
    );
    assert_eq!(
        json!([steps[2]["target"], steps[2]["outcome"], steps[2]["error"]]),
        json!([command, "failed", "Exit code 1\nnot ok"])
    );
}

#[test]
fn subagents_are_sorted_by_start_with_separate_usage() {
    let parent = ClaudeLog::new(1)
        .add_prompt("Fix it")
        .add_reply("Delegating.");
    let late = parent
        .create_subagent("a1")
        .advance_clock(60)
        .add_reply("One");
    let early = parent
        .create_subagent("a2")
        .add_reply("One")
        .add_reply("Two");
    let transcript = load_transcript_json(&Fixture::from_logs(&[parent, late, early]), "00000001");
    let trees = [
        &transcript,
        &transcript["subagents"][0],
        &transcript["subagents"][1],
    ];
    assert_eq!(
        trees.map(|tree| tree["usage"]["requests"].clone()),
        [1, 2, 1]
    );
    assert_eq!(join_entry_types(&transcript), "prompt request answer");
}

#[test]
fn call_names_its_subagent_for_every_agent() {
    for (agent, expected_count) in [
        ("claude", 2),
        ("codex", 2),
        ("dsh", 1),
        ("gemini", 1),
        ("omp", 1),
        ("opencode", 1),
    ] {
        let fixture = Fixture::new();
        fixture.add_fixture(&format!("captured-{agent}"));
        fixture.try_import(build_text_import()).unwrap();
        let groups = fixture.analyze_usage(&[GroupDimension::Session]).groups;
        let mut link_count = 0;
        for group in groups {
            let Some(parent) = group.session.unwrap().parent else {
                continue;
            };
            let transcript = load_transcript_json(&fixture, &parent);
            let steps = transcript["steps"].as_array().unwrap().iter();
            link_count += steps
                .filter(|step| {
                    step["kind"] == "subagent" && step["subagents"] == json!([group.key])
                })
                .count();
        }
        assert_eq!(link_count, expected_count, "{agent}");
    }
}

#[test]
fn error_whose_call_is_in_another_session_is_an_entry() {
    let mut original = ClaudeLog::new(1)
        .add_prompt("Build")
        .add_failing_command("make");
    let result = original.buffer_mut().records.pop().unwrap();
    let resumed = original
        .create_fork(2)
        .add_record(json!({"type": "user", "message": result["message"]}));
    let transcript = load_transcript_json(&Fixture::from_logs(&[original, resumed]), "00000002");
    assert_eq!(
        transcript["steps"][0]["error"], "Exit code 1\nnot ok",
        "{transcript}"
    );
}
