//! A run's usage, open tool calls and loops, while its logs grow.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_history::live::{PollDepth, RunObservation, RunObserver};
use rowel_history::{HistorySelection, Usage};
use rowel_policy::AgentOutcome;
use rowel_store::load_settings;
use rowel_store::state::{AgentRun, GatewayUsageRecord, RunAttempt};
use rowel_testkit::{ClaudeLog, CodexLog, HomeFixture, LogBuilder, SONNET_MODEL, ToolOutcome};
use serde_json::json;

use crate::fixture::{Fixture, START_MS, build_default_counts, select_all, to_counts};
use crate::{gateway, opencode};

/// Returns the time `seconds` after the start of the log builders' clock.
fn get_time(seconds: i64) -> Timestamp {
    Timestamp::from_millisecond(START_MS + seconds * 1000).unwrap()
}

fn create_attempt(agent: &str, session: Option<&str>, started: Timestamp) -> RunAttempt {
    RunAttempt {
        executor: agent.into(),
        agent: agent.into(),
        session: session.map(str::to_owned),
        started,
        ended: None,
        outcome: None,
    }
}

fn create_run(agent: &str, session: Option<&str>, started: Timestamp) -> AgentRun {
    AgentRun {
        id: "outer".into(),
        parent: None,
        role: None,
        task: None,
        project: rowel_testkit::CWD.into(),
        cwd: rowel_testkit::CWD.into(),
        title: "Fix it".into(),
        pid: 1,
        started,
        ended: None,
        outcome: None,
        attempts: vec![create_attempt(agent, session, started)],
    }
}

fn create_observer(fixture: &Fixture, run: &AgentRun) -> RunObserver {
    let settings = load_settings(&fixture.environment).unwrap();
    RunObserver::new(&fixture.environment, &settings, run).unwrap()
}

fn observe_session(fixture: &Fixture, agent: &str, session: &str) -> RunObserver {
    create_observer(fixture, &create_run(agent, Some(session), get_time(0)))
}

fn poll_observer(observer: &mut RunObserver) -> RunObservation {
    let result = observer.poll(Timestamp::now(), PollDepth::Complete);
    result.unwrap().clone()
}

fn get_counts(observer: &mut RunObserver) -> [i64; 6] {
    to_counts(&poll_observer(observer).usage)
}

/// Returns the description of the loop at the end of `log`, or an empty string.
fn describe_loop(log: &ClaudeLog) -> String {
    let fixture = Fixture::new();
    fixture.add_log(log);
    let observation = poll_observer(&mut observe_session(&fixture, "claude", log.id()));
    (observation.detected_loop).map_or(String::new(), |detected| detected.to_string())
}

fn repeat_steps(count: usize, add_steps: impl Fn(ClaudeLog, usize) -> ClaudeLog) -> ClaudeLog {
    (0..count).fold(ClaudeLog::new(1).add_prompt("Go"), add_steps)
}

fn add_failure(log: ClaudeLog, command: &str, output: &str) -> ClaudeLog {
    let input = json!({"command": command});
    log.add_tool_call("Bash", input, ToolOutcome::new_failure(output))
}

#[test]
fn usage_of_each_recorded_session_equals_that_in_history() {
    let mut differences = Vec::new();
    for HomeFixture { name, expected, .. } in HomeFixture::load_all() {
        let fixture = Fixture::new();
        fixture.add_fixture(&name);
        fixture.import_logs();
        let history = fixture.open_history();
        let sessions = expected["sessions"].as_array().into_iter().flatten();
        for session in sessions.filter(|session| session["parent"].is_null()) {
            let id = session["id"].as_str().unwrap();
            let selection = HistorySelection {
                session: Some(id.into()),
                ..select_all()
            };
            let expected_usage = history.analyze_usage(&selection, &[]).unwrap().totals;
            let started = history.locate_session(id).unwrap().started.unwrap();
            let run = create_run(expected["source"].as_str().unwrap(), Some(id), started);
            let usage = poll_observer(&mut create_observer(&fixture, &run)).usage;
            if usage != expected_usage {
                differences.push((
                    name.clone(),
                    id.to_owned(),
                    usage.requests,
                    expected_usage.requests,
                ));
            }
        }
    }
    assert_eq!(differences, []);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(12) })]

    #[test]
    fn usage_does_not_depend_on_where_polls_divide_log(
        is_claude in any::<bool>(),
        offsets in prop::collection::vec(any::<prop::sample::Index>(), 1..8),
    ) {
        let claude = repeat_steps(3, |log, _| log.add_failing_command("make"));
        let codex = (0..3).fold(CodexLog::new(1).add_prompt("Go"), |log, _| log.add_failing_command("make"));
        let (agent, id, path, text) = match is_claude {
            true => ("claude", claude.id(), claude.path(), claude.to_jsonl()),
            false => ("codex", codex.id(), codex.path(), codex.to_jsonl()),
        };
        let fixture = Fixture::new();
        let mut observer = observe_session(&fixture, agent, id);
        let mut offsets: Vec<_> = offsets.iter().map(|offset| offset.index(text.len())).collect();
        offsets.sort_unstable();
        for offset in offsets.into_iter().chain([text.len()]) {
            fixture.write_file(path, &text[..offset]);
            poll_observer(&mut observer);
        }
        let observation = poll_observer(&mut observer);
        prop_assert_eq!(to_counts(&observation.usage), build_default_counts(3, 3));
        prop_assert_eq!(observation.detected_loop.map(|detected| detected.count), Some(3));
        prop_assert!(!observation.has_open_tool_call);
    }
}

#[test]
fn finds_log_that_appears_later_and_reads_only_appended_bytes() {
    let fixture = Fixture::new();
    let now = Timestamp::now();
    let mut run = create_run("claude", None, now);
    let mut observer = create_observer(&fixture, &run);
    let mut log = ClaudeLog::new(1).with_clock(&now.to_string());
    run.attempts[0].session = Some(log.id().into());
    observer.update_run(&run);
    let mut poll_at = |milliseconds| {
        let time = now + SignedDuration::from_millis(milliseconds);
        let observation = observer.poll(time, PollDepth::Due).unwrap();
        (
            observation.usage.requests,
            observation.last_activity == Some(time),
        )
    };
    assert_eq!(poll_at(0), (0, false));

    for _ in 0..30 {
        log = log.add_reply("On it.");
    }
    let path = fixture.add_log(&log);
    assert_eq!(poll_at(20), (30, true));
    assert_eq!(poll_at(40), (30, false));

    // A second read of the middle of the log would find another response.
    let id = gateway::get_response_id(&log, 15).to_owned();
    let text = log.add_reply("Done.").to_jsonl();
    fs::write(path, text.replace(&id, &id.replace("_00", "_99"))).unwrap();
    assert_eq!(poll_at(60), (31, true));
}

#[test]
fn resumed_session_has_neither_cost_nor_loop_of_earlier_runs() {
    let fixture = Fixture::new();
    let earlier = repeat_steps(4, |log, _| log.add_failing_command("make"));
    fixture.add_log(&earlier.create_subagent("a1").add_reply("Seen."));
    let log = earlier.advance_clock(100).add_failing_command("make");
    fixture.add_log(&log);
    fixture.add_log(&ClaudeLog::new(2).advance_clock(100).add_reply("Other."));
    let run = create_run("claude", Some(log.id()), get_time(100));
    let mut observer = create_observer(&fixture, &run);
    let observation = poll_observer(&mut observer);
    assert_eq!(to_counts(&observation.usage), build_default_counts(1, 1));
    assert_eq!(observation.detected_loop, None);

    fixture.add_log(&log.create_subagent("a2").add_reply("Seen."));
    assert_eq!(get_counts(&mut observer), build_default_counts(2, 1));
}

#[test]
fn new_attempt_keeps_cost_and_forgets_loop_and_open_call() {
    let fixture = Fixture::new();
    let mut log = repeat_steps(4, |log, _| log.add_failing_command("make"));
    log.buffer_mut().records.pop();
    fixture.add_log(&log);
    let mut run = create_run("claude", Some(log.id()), get_time(0));
    let mut observer = create_observer(&fixture, &run);
    let observation = poll_observer(&mut observer);
    assert!(observation.has_open_tool_call && observation.detected_loop.is_some());

    (run.attempts).push(create_attempt("claude", Some(log.id()), get_time(100)));
    observer.update_run(&run);
    fixture.add_log(&log.advance_clock(100).add_failing_command("make"));
    let observation = poll_observer(&mut observer);
    assert!(!observation.has_open_tool_call && observation.detected_loop.is_none());
    assert_eq!(observation.usage.requests, 5);
}

#[test]
fn describes_what_agent_repeats() {
    let read_file = |log: ClaudeLog, _| {
        let input = json!({"file_path": "cart.py"});
        log.add_tool_call("Read", input, ToolOutcome::new_success("import tax"))
    };
    let run_tests = |log, index| add_failure(log, "cargo test", &format!("failed in 0.{index}s"));
    for (log, expected) in [
        (repeat_steps(3, run_tests), "`cargo test` failed 3 times"),
        (
            repeat_steps(80, |log, _| log.add_failing_command("make")),
            "`make` failed 64 times",
        ),
        (
            repeat_steps(4, |log, _| {
                log.add_passing_command("ls").add_passing_command("pwd")
            }),
            "` ran 4 times",
        ),
        (repeat_steps(4, read_file), "`cart.py` was read 4 times"),
    ] {
        let description = describe_loop(&log);
        assert!(description.contains(expected), "{expected}: {description}");
    }
}

#[test]
fn legitimate_repetition_is_no_loop() {
    let add_other_calls = |log: ClaudeLog, index: usize| {
        (0..4).fold(log, |log, number| {
            log.add_passing_command(&format!("cat {index}.{number}"))
        })
    };
    let wait = |log: ClaudeLog| {
        let input = json!({"task_id": "1"});
        log.add_tool_call("TaskOutput", input, ToolOutcome::new_success("running"))
    };
    let failures = repeat_steps(3, |log, _| log.add_failing_command("make"));
    let cases = [
        (
            "two failures",
            repeat_steps(2, |log, _| log.add_failing_command("make")),
        ),
        (
            "edits",
            repeat_steps(6, |log, _| {
                log.add_edit("a.rs").add_failing_command("cargo test")
            }),
        ),
        (
            "edits by a script",
            repeat_steps(6, |log, index| {
                let log = log.add_passing_command(&format!("python fix.py {index}"));
                add_failure(log, "cargo test", &format!("{index} failed"))
            }),
        ),
        (
            "changing output",
            repeat_steps(6, |log, index| {
                add_failure(log, "make", &format!("error {index}"))
            }),
        ),
        (
            "sleep in the command",
            repeat_steps(6, |log, _| log.add_failing_command("sleep 30; cargo test")),
        ),
        (
            "sleep in between",
            repeat_steps(6, |log, _| {
                log.add_passing_command("sleep 30")
                    .add_passing_command("cat job.log")
            }),
        ),
        (
            "wait in between",
            repeat_steps(6, |log, _| wait(log).add_passing_command("cat job.log")),
        ),
        (
            "status of a service",
            repeat_steps(6, |log, _| log.add_failing_command("gh pr checks")),
        ),
        (
            "other work in between",
            repeat_steps(6, |log, index| {
                add_other_calls(log, index).add_passing_command("git status")
            }),
        ),
        ("left by an edit", failures.clone().add_edit("a.rs")),
        (
            "left by a success",
            failures.clone().add_passing_command("make"),
        ),
        ("left by other work", add_other_calls(failures, 0)),
    ];
    for (name, log) in cases {
        assert_eq!(describe_loop(&log), "", "{name}");
    }
}

#[test]
fn request_that_gateway_and_log_have_counts_once_in_any_order() {
    for log_is_first in [true, false] {
        let fixture = Fixture::new();
        let state = fixture.open_state_database();
        let log = ClaudeLog::new(1).add_reply("One.");
        let mut observer = observe_session(&fixture, "claude", log.id());
        for is_log in [log_is_first, !log_is_first] {
            if is_log {
                fixture.add_log(&log);
            } else {
                let id = gateway::get_response_id(&log, 0);
                for (id, run) in [(id, "outer"), ("msg_of_other_run", "other")] {
                    let record = GatewayUsageRecord {
                        run_id: Some(run.into()),
                        ..gateway::build_usage_record("deepseek/deepseek-chat", id, 1)
                    };
                    state.add_usage_record(&record).unwrap();
                }
            }
            assert_eq!(get_counts(&mut observer), build_default_counts(1, 0));
        }
        let served = Fixture::from_logs(&[ClaudeLog::new(1)
            .with_model("deepseek-chat")
            .add_reply("One.")]);
        assert_eq!(poll_observer(&mut observer).usage, served.get_totals());
    }
}

#[test]
fn usage_includes_nested_runs_at_any_depth_and_other_accounts() {
    let fixture = Fixture::new();
    fixture.write_settings("[executors.work]\nagent = 'codex'\nenv = { CODEX_HOME = '~/work' }");
    let claude = ClaudeLog::new(1).add_reply("One.");
    let codex = CodexLog::new(2).add_prompt("Go").add_reply("Two.");
    fixture.add_log(&claude);
    let path = codex.path().to_str().unwrap().replace(".codex", "work");
    fixture.write_file(path, codex.to_jsonl());
    let outer = create_run("claude", Some(claude.id()), get_time(0));
    let mut observer = create_observer(&fixture, &outer);
    assert_eq!(poll_observer(&mut observer).usage.requests, 1);

    let state = fixture.open_state_database();
    state.save_run(&outer).unwrap();
    for (id, parent, agent) in [("script", "outer", "command"), ("inner", "script", "codex")] {
        let run = AgentRun {
            id: id.into(),
            parent: Some(parent.into()),
            outcome: Some(AgentOutcome::Ok),
            ..create_run(agent, Some(codex.id()), get_time(0))
        };
        state.save_run(&run).unwrap();
    }
    for _ in 0..2 {
        let observation = poll_observer(&mut observer);
        let usages = [observation.usage, observation.own_usage];
        assert_eq!(usages.map(|usage| usage.requests), [2, 1]);
        assert_eq!(observation.nested_runs["inner"].usage.requests, 1);
        state.save_run(&outer).unwrap();
    }
}

#[test]
fn damaged_state_database_does_not_hide_logs() {
    let fixture = Fixture::new();
    fs::write(fixture.create_data_directory().join("state.db"), [7; 4096]).unwrap();
    let log = ClaudeLog::new(1).add_reply("One.");
    fixture.add_log(&log);
    let mut observer = observe_session(&fixture, "claude", log.id());
    assert_eq!(get_counts(&mut observer), build_default_counts(1, 0));
}

#[test]
fn claude_events_count_until_log_has_their_request() {
    let fixture = Fixture::new();
    let log = ClaudeLog::new(1).add_reply("One.");
    let expected = Fixture::from_logs(std::slice::from_ref(&log)).get_totals();
    let mut observer = observe_session(&fixture, "claude", log.id());
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000, "output_tokens": 1});
    let id = gateway::get_response_id(&log, 0);
    let message = json!({"id": id, "model": SONNET_MODEL, "content": [], "usage": usage});
    let events = [
        json!({"type": "stream_event", "event": {"type": "message_start", "message": message}}),
        json!({"type": "assistant", "message": message, "parent_tool_use_id": null}),
        json!({"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 100}}}),
        json!({"type": "result", "usage": {"output_tokens": 100}}),
    ];
    for event in events {
        observer.add_claude_event(event.to_string().as_bytes(), get_time(1));
    }
    assert_eq!(poll_observer(&mut observer).usage, expected);
    fixture.add_log(&log);
    assert_eq!(poll_observer(&mut observer).usage, expected);
}

#[test]
fn follows_session_and_subagent_in_opencode_database() {
    let fixture = Fixture::new();
    let mut observer = observe_session(&fixture, "opencode", "ses_a");
    assert_eq!(poll_observer(&mut observer).usage, Usage::default());
    let database = opencode::create_database(&fixture);
    opencode::save_message(&database, "ses_a", "msg_0", &opencode::build_response(-9));
    opencode::save_message(
        &database,
        "ses_other",
        "msg_9",
        &opencode::build_response(9),
    );
    opencode::save_message(&database, "ses_a", "msg_1", &opencode::build_response(1));
    for (status, is_open) in [("running", true), ("completed", false)] {
        opencode::save_part(&database, "msg_1", &opencode::build_command_part(status));
        let observation = poll_observer(&mut observer);
        assert_eq!(to_counts(&observation.usage), build_default_counts(1, 1));
        assert_eq!(observation.has_open_tool_call, is_open);
    }
    let insert = "INSERT INTO session VALUES ('ses_child', 'ses_a', '/shop', NULL)";
    database.execute(insert, []).unwrap();
    opencode::save_message(
        &database,
        "ses_child",
        "msg_2",
        &opencode::build_response(2),
    );
    assert_eq!(get_counts(&mut observer), build_default_counts(2, 1));
}

#[test]
fn grok_session_is_found_by_its_directory_before_its_id_is_known() {
    let fixture = Fixture::new();
    let expected = fixture.add_fixture("invented-grok").expected;
    for (cwd, expected_count) in [
        (rowel_testkit::CWD, &expected["totals"]["requests"]),
        ("/elsewhere", &json!(0)),
    ] {
        let run = AgentRun {
            cwd: cwd.into(),
            ..create_run("grok", None, Timestamp::UNIX_EPOCH)
        };
        let usage = poll_observer(&mut create_observer(&fixture, &run)).usage;
        assert_eq!(*expected_count, usage.requests);
    }
}

#[test]
fn claude_log_before_its_first_prompt_has_known_format() {
    let fixture = Fixture::new();
    let records = ["atis-latch", "api-request-route", "queue-operation"];
    let records = records.map(|kind| json!({"type": kind}));
    fixture.write_lines(ClaudeLog::new(1).path(), &records);
    fixture.import_logs();
    assert_eq!(fixture.get_totals(), Usage::default());
}
