//! Compares the import of each bundled home directory with its ground truth.

use rowel_history::{GroupDimension, ImportDepth, ImportRequest};
use rowel_testkit::{HomeFixture, list_files};
use serde_json::{Value, json};

use crate::fixture::Fixture;

fn assert_fields_match(actual: &Value, truth: &Value, context: &str) {
    for (name, expected) in truth.as_object().unwrap() {
        let actual = &actual[if name == "id" { "key" } else { name }];
        assert_eq!(actual, expected, "{name} of {context}");
    }
}

#[test]
fn every_home_matches_ground_truth_at_both_depths() {
    for HomeFixture {
        name,
        expected: truth,
        ..
    } in HomeFixture::load_all()
    {
        let fixture = Fixture::new();
        fixture.add_fixture(&name);
        for depth in [ImportDepth::Usage, ImportDepth::Text] {
            fixture
                .try_import(ImportRequest::new(depth))
                .unwrap()
                .check_formats_recognized(&[])
                .unwrap();
            let analysis = json!(fixture.analyze_usage(&[GroupDimension::Session]));
            assert_fields_match(&analysis["totals"], &truth["totals"], &name);
            assert_eq!(analysis["totals"]["undercountedRequests"], 0, "{name}");
            assert!(
                !analysis["warnings"].to_string().contains("skipped"),
                "{}",
                analysis["warnings"]
            );
            let Some(sessions) = truth["sessions"].as_array() else {
                continue;
            };
            let groups = analysis["groups"].as_array().unwrap();
            assert_eq!(groups.len(), sessions.len(), "{name}");
            for session in sessions {
                let group = groups
                    .iter()
                    .find(|group| group["key"] == session["id"])
                    .unwrap();
                assert_fields_match(group, session, &format!("{} in {name}", session["id"]));
                assert_eq!(group["source"], truth["source"]);
            }
        }
    }
}

#[test]
fn stores_loop_failures_with_command_and_line() {
    for HomeFixture {
        name,
        expected: truth,
        ..
    } in HomeFixture::load_all()
    {
        let Some(loops) = truth["loops"].as_array() else {
            continue;
        };
        let fixture = Fixture::new();
        fixture.add_fixture(&name);
        fixture.import_logs();
        let records = fixture.export_records();
        for expected_loop in loops {
            let is_failure = |call: &&Value| {
                (&call["session"], &call["target"])
                    == (&expected_loop["session"], &expected_loop["command"])
                    && call["kind"] == "shell"
                    && call["outcome"] == "failed"
            };
            let failures: Vec<_> = records.iter().filter(is_failure).collect();
            assert_eq!(failures.len(), expected_loop["count"], "{name}");
            for call in failures
                .iter()
                .filter(|call| call["file"].as_str().unwrap().ends_with(".jsonl"))
            {
                let log = std::fs::read_to_string(call["file"].as_str().unwrap()).unwrap();
                let line = log
                    .lines()
                    .nth(call["line"].as_u64().unwrap() as usize - 1)
                    .unwrap();
                assert!(
                    line.contains(expected_loop["command"].as_str().unwrap()),
                    "{name}: {call}"
                );
            }
        }
    }
}

#[test]
fn captured_calls_have_target_and_outcome() {
    for HomeFixture { name, .. } in HomeFixture::load_all()
        .iter()
        .filter(|home| home.name.starts_with("captured-"))
    {
        let fixture = Fixture::new();
        fixture.add_fixture(name);
        fixture.import_logs();
        for call in fixture
            .export_records()
            .iter()
            .filter(|record| record["type"] == "toolCall")
        {
            assert!(
                call["durationMs"].is_i64() && call["outcome"] != "unknown",
                "{name}: {call}"
            );
            assert!(
                call["request"].is_string() || call["nested"] == true,
                "{name}: {call}"
            );
            let has_target = ["shell", "edit", "read"]
                .iter()
                .any(|kind| call["kind"] == *kind);
            assert!(!has_target || call["target"] != "", "{name}: {call}");
        }
    }
}

#[test]
fn import_does_not_modify_agent_files() {
    let fixture = Fixture::new();
    let homes = ["captured-opencode", "captured-openclaw", "captured-dsh"]
        .map(|name| fixture.add_fixture(name));
    fixture.import_logs();
    for (path, bytes) in homes.iter().flat_map(HomeFixture::read_files) {
        assert!(
            std::fs::read(fixture.home.join(&path)).unwrap() == bytes,
            "{}",
            path.display()
        );
    }
    assert_eq!(list_files(&fixture.home.join(".dsh")).len(), 2);
    assert!(
        fixture
            .import_logs()
            .sources
            .values()
            .all(|source| source.logs_read == 0)
    );
}
