//! A request that went through the gateway counts once, for the model that served it.

use rowel_history::GroupDimension;
use rowel_store::state::{AgentRun, GatewayUsageRecord};
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts, SONNET_MODEL};
use rowel_wire::Usage;
use serde_json::json;

use crate::fixture::{Fixture, build_default_counts, parse_timestamp, select_all};

const DEEPSEEK: &str = "deepseek/deepseek-chat";

/// Builds a usage record with the log builders' default tokens, `second` seconds after their logs
/// start.
pub fn build_usage_record(route: &str, response_id: &str, second: u32) -> GatewayUsageRecord {
    GatewayUsageRecord {
        time: parse_timestamp(&format!("2026-03-01T10:00:{second:02}Z")),
        route: route.parse().unwrap(),
        response_id: response_id.into(),
        session_id: None,
        run_id: None,
        duration_ms: 500,
        usage: Usage {
            input: 10,
            output: 100,
            cache_read: 1000,
            ..Usage::default()
        },
        cost: None,
        service_tier: None,
    }
}

pub fn get_response_id(log: &ClaudeLog, record: usize) -> &str {
    log.buffer().records[record]["message"]["id"]
        .as_str()
        .unwrap()
}

/// Returns each model as `name=requests/calls`.
fn list_models(fixture: &Fixture) -> Vec<String> {
    let groups = fixture
        .analyze_usage(&[GroupDimension::Model])
        .groups
        .into_iter();
    let mut models: Vec<_> = groups
        .map(|group| {
            format!(
                "{}={}/{}",
                group.key, group.usage.requests, group.usage.tool_calls
            )
        })
        .collect();
    models.sort();
    models
}

#[test]
fn fallback_is_priced_as_served_model_in_any_import_order() {
    let reference = Fixture::from_logs(&[ClaudeLog::new(1)
        .add_reply("One.")
        .with_model("deepseek-chat")
        .add_passing_command("make")]);
    for log_is_first in [true, false] {
        let fixture = Fixture::new();
        let log = ClaudeLog::new(1)
            .add_reply("One.")
            .add_passing_command("make");
        for is_log in [log_is_first, !log_is_first] {
            if is_log {
                fixture.add_log(&log);
            } else {
                fixture
                    .open_state_database()
                    .add_usage_record(&build_usage_record(DEEPSEEK, get_response_id(&log, 1), 2))
                    .unwrap();
            }
            fixture.import_logs();
        }
        assert_eq!(
            list_models(&fixture),
            [format!("{SONNET_MODEL}=1/0"), "deepseek-chat=1/1".into()]
        );
        assert_eq!(
            (fixture.get_counts(), fixture.get_totals()),
            (build_default_counts(2, 1), reference.get_totals())
        );

        fixture.add_log(&log.create_fork(2));
        fixture.import_full();
        assert_eq!(fixture.get_totals(), reference.get_totals());
    }
}

#[test]
fn logged_request_keeps_more_specific_model_id() {
    let log = ClaudeLog::new(1)
        .add_reply("One.")
        .with_model("claude-opus-4-6-fast")
        .add_reply("Two.");
    let log = log.with_model("gpt-5-mini").add_reply("Three.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    for (record, route) in ["a/claude-sonnet-4-5", "a/claude-opus-4-6", "a/gpt-5"]
        .into_iter()
        .enumerate()
    {
        fixture
            .open_state_database()
            .add_usage_record(&build_usage_record(route, get_response_id(&log, record), 2))
            .unwrap();
    }
    fixture.import_logs();
    assert_eq!(
        list_models(&fixture),
        [
            "claude-opus-4-6-fast=1/0".into(),
            format!("{SONNET_MODEL}=1/0"),
            "gpt-5=1/0".into()
        ]
    );
}

#[test]
fn log_without_response_ids_matches_by_session_size_and_time() {
    let log = CodexLog::new(1).add_prompt("Go").add_reply("Done.");
    let matching = GatewayUsageRecord {
        session_id: Some(log.id().into()),
        ..build_usage_record(DEEPSEEK, "resp_1", 40)
    };
    let other_size = GatewayUsageRecord {
        usage: Usage {
            input: 11,
            ..matching.usage
        },
        ..matching.clone()
    };
    let once = &["deepseek-chat=1/0"][..];
    let twice = &["deepseek-chat=1/0", "gpt-5=1/0"][..];
    let cases = [
        (matching.clone(), once),
        (
            GatewayUsageRecord {
                session_id: None,
                ..matching.clone()
            },
            once,
        ),
        (
            GatewayUsageRecord {
                time: parse_timestamp("2026-03-01T10:00:03Z"),
                ..other_size.clone()
            },
            once,
        ),
        (
            GatewayUsageRecord {
                session_id: Some("another".into()),
                ..matching.clone()
            },
            twice,
        ),
        (other_size, twice),
    ];
    for (usage_record, expected) in cases {
        let fixture = Fixture::from_logs(std::slice::from_ref(&log));
        fixture
            .open_state_database()
            .add_usage_record(&usage_record)
            .unwrap();
        fixture.import_logs();
        assert_eq!(list_models(&fixture), expected, "{usage_record:?}");
    }
}

#[test]
fn gateway_request_counts_once_before_and_after_log_import() {
    let fixture = Fixture::new();
    let log = CodexLog::new(1)
        .add_prompt("Go")
        .add_reply("One.")
        .add_reply("Two.");
    for second in [2, 3, 30] {
        let usage_record = GatewayUsageRecord {
            session_id: Some(log.id().into()),
            ..build_usage_record(DEEPSEEK, "resp", second)
        };
        fixture
            .open_state_database()
            .add_usage_record(&usage_record)
            .unwrap();
    }
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Source),
        ["gateway=3"]
    );

    std::fs::remove_file(fixture.create_data_directory().join("state.db")).unwrap();
    fixture.add_log(&log);
    for _ in 0..2 {
        fixture.import_full();
        assert_eq!(
            (fixture.get_counts(), list_models(&fixture)),
            (build_default_counts(3, 0), vec!["deepseek-chat=3/0".into()])
        );
        let id = log.id();
        assert_eq!(
            fixture.export_sorted_rows("session", "session parent"),
            [format!("{id}|null"), format!("gateway:{id}|{id}")]
        );
    }
}

#[test]
fn unlogged_gateway_request_is_attributed_to_run() {
    let fixture = Fixture::new();
    let started = parse_timestamp("2026-03-01T10:00:00Z");
    let run = AgentRun {
        id: "4f2a".into(),
        parent: None,
        role: None,
        task: None,
        project: "/shop".into(),
        cwd: "/shop".into(),
        title: "Go".into(),
        pid: 1,
        started,
        ended: Some(started),
        outcome: Some(rowel_policy::AgentOutcome::Ok),
        attempts: Vec::new(),
    };
    fixture.open_state_database().save_run(&run).unwrap();
    fixture
        .open_state_database()
        .add_usage_record(&GatewayUsageRecord {
            run_id: Some(run.id),
            ..build_usage_record(DEEPSEEK, "a", 1)
        })
        .unwrap();
    fixture
        .open_state_database()
        .add_usage_record(&build_usage_record(DEEPSEEK, "b", 2))
        .unwrap();
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Run),
        ["(none)=1", "4f2a=1"]
    );
}

#[test]
fn turn_record_matches_all_gateway_requests() {
    let fixture = Fixture::new();
    for second in [1, 2] {
        fixture
            .open_state_database()
            .add_usage_record(&GatewayUsageRecord {
                session_id: Some("s".into()),
                ..build_usage_record(DEEPSEEK, "r", second)
            })
            .unwrap();
    }
    fixture.import_logs();
    let usage = json!({"inputTokens": 2020, "cachedReadTokens": 2000, "outputTokens": 200, "modelCalls": 2});
    let update = json!({"sessionUpdate": "turn_completed", "prompt_id": "p", "usage": usage});
    let turn = json!({"timestamp": "2026-03-01T16:00:00Z", "params": {"update": update}});
    fixture.write_lines(".grok/sessions/p/s/updates.jsonl", &[turn]);
    fixture.import_logs();
    assert_eq!(
        (
            fixture.get_counts(),
            fixture.export_rows("session", "session")
        ),
        (build_default_counts(2, 0), vec!["s".into()])
    );
}

#[test]
fn gateway_usage_fills_missing_token_counts() {
    let log = ClaudeLog::new(1)
        .with_tokens(LogTokenCounts::new(0, 0))
        .add_reply("One.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    fixture
        .open_state_database()
        .add_usage_record(&build_usage_record(DEEPSEEK, get_response_id(&log, 0), 2))
        .unwrap();
    for _ in 0..2 {
        fixture.import_full();
        assert_eq!(
            (
                fixture.get_counts(),
                fixture.get_totals().undercounted_requests
            ),
            (build_default_counts(1, 0), 0)
        );
    }
}

#[test]
fn expired_usage_records_are_pruned_and_stay_forgotten() {
    let fixture = Fixture::new();
    let recent = GatewayUsageRecord {
        time: jiff::Timestamp::now(),
        ..build_usage_record(DEEPSEEK, "c", 0)
    };
    for usage_record in [
        build_usage_record(DEEPSEEK, "a", 1),
        build_usage_record(DEEPSEEK, "b", 2),
        recent.clone(),
    ] {
        fixture
            .open_state_database()
            .add_usage_record(&usage_record)
            .unwrap();
    }
    fixture.import_logs();
    assert_eq!(
        (
            fixture.get_counts(),
            fixture
                .open_state_database()
                .list_usage_records(0..i64::MAX)
                .unwrap()
                .len()
        ),
        (build_default_counts(3, 0), 1)
    );

    fixture
        .open_history()
        .forget_selection(&select_all(), false)
        .unwrap();
    fixture
        .open_state_database()
        .add_usage_record(&GatewayUsageRecord {
            response_id: "d".into(),
            ..recent
        })
        .unwrap();
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}

#[test]
fn queries_succeed_with_corrupt_state_database() {
    let fixture = Fixture::new();
    fixture.add_log(&ClaudeLog::new(1).add_prompt("Go").add_reply("Done."));
    fixture
        .create_data_directory()
        .replace_file("state.db", &[1; 4096])
        .unwrap();
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Role),
        ["(none)=1"]
    );
    assert_eq!(
        fixture
            .open_history()
            .get_quota_status(parse_timestamp("2026-03-01T10:30Z"))
            .unwrap()
            .windows[0]
            .usage
            .requests,
        1
    );
}

#[test]
fn imports_usage_records_from_recreated_state_database() {
    let log = ClaudeLog::new(1).add_reply("One.").add_reply("Two.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    for record in 0..2 {
        _ = std::fs::remove_file(fixture.create_data_directory().join("state.db"));
        fixture
            .open_state_database()
            .add_usage_record(&build_usage_record(
                DEEPSEEK,
                get_response_id(&log, record),
                record as u32,
            ))
            .unwrap();
        fixture.import_logs();
    }
    assert_eq!(list_models(&fixture), ["deepseek-chat=2/0"]);
}

#[test]
fn small_auxiliary_request_does_not_match_larger_logged_request() {
    let fixture = Fixture::new();
    let log = CodexLog::new(1).add_prompt("Go").add_reply("Done.");
    let main = GatewayUsageRecord {
        session_id: Some(log.id().into()),
        ..build_usage_record("a/gpt-5", "main", 3)
    };
    let title = GatewayUsageRecord {
        usage: Usage {
            input: 20,
            output: 5,
            ..Usage::default()
        },
        ..main.clone()
    };
    fixture
        .open_state_database()
        .add_usage_record(&title)
        .unwrap();
    fixture.add_log(&log);
    fixture.import_logs();
    fixture
        .open_state_database()
        .add_usage_record(&main)
        .unwrap();
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), [2, 30, 105, 1000, 0, 0]);
}

#[test]
fn gateway_cache_split_and_tier_take_precedence() {
    let settings =
        json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}});
    let log = CodexLog::new(1)
        .with_tokens(LogTokenCounts::new(100_000, 0))
        .add_record("event_msg", settings)
        .add_prompt("Go")
        .add_reply("Hi.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    let usage = Usage {
        input: 60_000,
        cache_write: 40_000,
        ..Usage::default()
    };
    fixture
        .open_state_database()
        .add_usage_record(&GatewayUsageRecord {
            usage,
            ..build_usage_record("a/gemini-2.5-pro", "r", 4)
        })
        .unwrap();
    let unlogged = GatewayUsageRecord {
        usage,
        service_tier: Some("priority".into()),
        ..build_usage_record("a/gpt-5.4", "r", 50)
    };
    fixture
        .open_state_database()
        .add_usage_record(&unlogged)
        .unwrap();
    for _ in 0..2 {
        fixture.import_full();
        assert_eq!(
            fixture.export_rows("request", "inputTokens cacheWriteTokens costUsd"),
            ["60000|40000|0.125", "60000|40000|0.5"]
        );
    }
}

#[test]
fn later_line_marks_matched_request_as_fast() {
    let create_line = |usage| {
        let message = json!({"id": "msg_1", "model": "claude-opus-4-8", "usage": usage});
        json!({"type": "assistant", "requestId": "req_1", "message": message})
    };
    let log =
        ClaudeLog::new(1).add_record(create_line(json!({"input_tokens": 10, "output_tokens": 1})));
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    fixture
        .open_state_database()
        .add_usage_record(&build_usage_record("a/claude-opus-4-8", "msg_1", 2))
        .unwrap();
    fixture.import_logs();
    fixture.add_log(&log.add_record(create_line(
        json!({"input_tokens": 10, "output_tokens": 100, "speed": "fast"}),
    )));
    fixture.import_logs();
    assert_eq!(list_models(&fixture), ["claude-opus-4-8-fast=1/0"]);
}

#[test]
fn tier_that_gateway_recorded_replaces_requested_tier() {
    let settings =
        json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}});
    let log = CodexLog::new(1)
        .with_model("gpt-5.4")
        .with_tokens(LogTokenCounts::new(100_000, 0))
        .add_record("event_msg", settings)
        .add_prompt("Go")
        .add_reply("Hi.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    assert_eq!(fixture.export_rows("request", "costUsd"), ["0.5"]);
    let record = GatewayUsageRecord {
        usage: Usage {
            input: 100_000,
            ..Usage::default()
        },
        ..build_usage_record("a/gpt-5.4", "r", 4)
    };
    fixture
        .open_state_database()
        .add_usage_record(&record)
        .unwrap();
    for _ in 0..2 {
        fixture.import_full();
        assert_eq!(fixture.export_rows("request", "costUsd"), ["0.25"]);
    }
}

#[test]
fn fast_response_and_its_advisor_count_once_with_or_without_log() {
    let fixture = Fixture::new();
    for (route, response_id) in [
        ("a/claude-opus-5-5-fast", "msg_1"),
        ("a/claude-opus-4-6", "msg_1:1"),
    ] {
        let record = GatewayUsageRecord {
            usage: Usage {
                input: 100_000,
                ..Usage::default()
            },
            ..build_usage_record(route, response_id, 2)
        };
        fixture
            .open_state_database()
            .add_usage_record(&record)
            .unwrap();
    }
    let expected = ["claude-opus-4-6|0.5", "claude-opus-5-5-fast|0.8"];
    fixture.import_logs();
    assert_eq!(
        fixture.export_sorted_rows("request", "model costUsd"),
        expected
    );

    let iterations = json!([
        {"type": "message", "input_tokens": 100_000},
        {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 100_000},
    ]);
    let usage = json!({"input_tokens": 100_000, "speed": "fast", "iterations": iterations});
    let message = json!({"id": "msg_1", "model": "claude-opus-5-5", "usage": usage});
    fixture
        .add_log(&ClaudeLog::new(1).add_record(json!({"type": "assistant", "message": message})));
    fixture.import_logs();
    assert_eq!(
        fixture.export_sorted_rows("request", "model costUsd"),
        expected
    );
}
