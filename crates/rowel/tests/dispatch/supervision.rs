//! Stalls, loops, `agent steer` and `agent stop`.

use std::fs;

use rowel_testkit::net::wait_until;
use rowel_testkit::{ChildGuard, ClaudeLog, LogBuilder};
use serde_json::{Value, json};

use crate::context::{QUOTA_EXIT_SCRIPT, TestContext, format_attempts};
use crate::shell::{RowelRunner, is_in_data_directory};

const SHORT_STALL_TIMEOUT: &str = "[dispatch]\nstall_timeout = '1s'";
const BLOCK: &str = "echo $$ > ~/pid; sleep 600";
const SECRET: &str = "x7Kq2mVz9Lp4";

fn print_events(events: &[Value]) -> String {
    let lines = events.iter().map(|event| format!("echo '{event}'\n"));
    lines.collect()
}

fn print_tool_call(session: &str, command: &str) -> String {
    let call =
        json!({"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": command}});
    print_events(&[
        json!({"type": "assistant", "session_id": session, "message": {"content": [call]}}),
    ])
}

fn print_result() -> String {
    print_events(&[json!({"type": "result", "subtype": "success", "result": "Done."})])
}

/// Returns a script that runs the Nth of `scripts` in the Nth call of any executor.
fn select_by_call(scripts: &[&str]) -> String {
    let cases = (1..)
        .zip(scripts)
        .map(|(number, script)| format!("{number}) {script}\n;;\n"));
    format!(
        "case $(sed -n '$=' ~/calls) in\n{}esac",
        cases.collect::<String>()
    )
}

/// Starts a run, and returns its id once an agent has reached `BLOCK`.
fn start_blocked_run(context: &TestContext) -> (ChildGuard, String) {
    let rowel = context.spawn_rowel("agent run Count --agent coder");
    wait_until("the agent blocks", || {
        context.read_file("pid").ends_with('\n')
    });
    let run_id = get_latest_run(context)["runId"]
        .as_str()
        .unwrap()
        .to_owned();
    (rowel, run_id)
}

fn get_latest_run(context: &TestContext) -> Value {
    context.run_json("agent runs")[0].take()
}

fn open_state(context: &TestContext) -> rusqlite::Connection {
    rusqlite::Connection::open(context.home.join(".local/share/rowel/state.db")).unwrap()
}

#[track_caller]
fn assert_fails(context: &TestContext, arguments: &str, code: i32, message: &str) {
    let output = context.run_rowel(arguments);
    assert!(
        output.code == Some(code) && output.stderr.contains(message),
        "{output}"
    );
}

#[test]
fn silent_agent_stalls_without_fallback_or_cooldown() {
    let context = TestContext::new()
        .with_settings(SHORT_STALL_TIMEOUT)
        .with_executor("silent", "standard", BLOCK)
        .with_executor("spare", "standard", "");
    let report = context.run_json_with_code(3, "agent run Count");
    assert_eq!(format_attempts(&report), "silent:stalled");
    assert_eq!(report["error"], "no output and no request for 1s");
    assert!(!context.is_running(context.read_file("pid").trim()));
    assert!(context.run_rowel("agent runs").stdout.contains("stalled"));
    assert_eq!(context.run_json("agent list")[0]["usable"], true);
}

#[test]
fn output_open_tool_call_and_announced_retry_are_no_stall() {
    let print_dots = "for _ in 1 2 3 4 5 6 7 8 9 10; do printf .; sleep 0.2; done";
    let retry = json!({"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 9000});
    let sleep_after = |events: String| format!("{events}sleep 2; {}", print_result());
    let cases = [
        ("command", print_dots.to_owned()),
        ("command", format!("{print_dots} >&2")),
        ("claude", sleep_after(print_tool_call("s1", "make"))),
        ("claude", sleep_after(print_events(&[retry]))),
        ("grok", r#"sleep 2; echo '{"text": "Done."}'"#.to_owned()),
    ];
    std::thread::scope(|scope| {
        for (agent, script) in &cases {
            scope.spawn(move || {
                let context = TestContext::new()
                    .with_settings(SHORT_STALL_TIMEOUT)
                    .with_agent("slow", agent, script);
                let output = context.run_rowel("agent run Count");
                assert_eq!(output.code, Some(0), "{script}: {output}");
            });
        }
    });
}

#[test]
fn suspension_is_no_stall() {
    let script = "kill -s STOP $PPID; sleep 3; kill -s CONT $PPID; sleep 0.5";
    let context = TestContext::new()
        .with_settings("[dispatch]\nstall_timeout = '2s'")
        .with_executor("suspender", "standard", script);
    assert_eq!(context.run_json("agent run Count")["outcome"], "ok");
}

#[test]
fn timeout_names_tool_call_that_hangs() {
    let script = print_tool_call("s1", "npm run dev") + BLOCK;
    let context = TestContext::new()
        .with_settings(&format!("{SHORT_STALL_TIMEOUT}\ntimeout = '3s'"))
        .with_agent("claude", "claude", &script);
    assert_eq!(
        context.run_json_with_code(3, "agent run Count")["error"],
        "timed out after 3s in a tool call that did not return; the last was: Bash npm run dev"
    );
}

#[test]
fn loop_is_named_to_agent_then_escalated_then_ended() {
    let add_loop =
        |log: ClaudeLog| (0..4).fold(log, |log, _| log.add_failing_command("make check"));
    let first = add_loop(ClaudeLog::new(1).add_prompt("Count"));
    let continued = add_loop(add_loop(ClaudeLog::new(1).add_prompt("Count")));
    let escalated = add_loop(ClaudeLog::new(2).add_prompt("Count"));
    let context = TestContext::new();
    let appended_parts = [
        (&first, 0),
        (&continued, first.to_jsonl().len()),
        (&escalated, 0),
    ];
    let scripts = appended_parts.map(|(log, offset)| {
        let part = context.write_file(format!("{}-{offset}", log.id()), &log.to_jsonl()[offset..]);
        let path = context.home.join(log.path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // `date` truncates to seconds, and the timestamps must not precede the attempt's start.
        let replace_time = "sed \"s/2026-03-01T[0-9:.]*Z/$(date -u +%Y-%m-%dT%H:%M:%SZ)/\"";
        let tool_call = print_tool_call(log.id(), "make check");
        format!("{tool_call}sleep 1; {replace_time} {part:?} >> {path:?}; {BLOCK}")
    });
    let script = select_by_call(&scripts.each_ref().map(String::as_str));
    let context = context
        .with_agent("low", "claude", &script)
        .with_executor("peer", "standard", "")
        .with_agent("high", "claude", &script)
        .with_settings("tier = 'capable-1'")
        .with_executor("highest", "capable-3", "");

    let report = context.run_json_with_code(3, "agent run Count --agent coder --timeout 20s");
    assert_eq!(
        format_attempts(&report),
        "low:looping low:looping high:looping"
    );
    let error = report["error"].as_str().unwrap();
    assert!(
        error.starts_with("it kept looping: `make check` failed"),
        "{error}"
    );
    assert!(
        context
            .read_file("low.args")
            .contains(&format!("--resume\n{}", first.id()))
    );
    let [resumed, handed_over] = ["low.stdin", "high.stdin"].map(|name| context.read_file(name));
    assert!(
        resumed.contains("`make check` failed") && !resumed.contains("Count"),
        "{resumed}"
    );
    for part in ["Count", "Work so far, by low", "`make check` failed"] {
        assert!(handed_over.contains(part), "{handed_over}");
    }
    assert_eq!(context.run_json("agent list")[0]["usable"], true);
}

#[test]
fn instruction_reaches_same_session_and_survives_fallback() {
    let quota_error = json!({"type": "result", "is_error": true, "result": "API Error: 402"});
    let script = select_by_call(&[
        &(print_tool_call("s1", &format!("DB_PASSWORD={SECRET} make")) + BLOCK),
        &print_events(&[quota_error]),
    ]);
    let context = TestContext::new()
        .with_agent("claude", "claude", &script)
        .with_executor("spare", "standard", "");
    let (mut rowel, run_id) = start_blocked_run(&context);
    let read_activity = |column: &str| -> String {
        let query = format!("SELECT coalesce({column}, '') FROM run_activity");
        open_state(&context)
            .query_row(&query, [], |row| row.get(0))
            .unwrap()
    };
    wait_until("the tool call is recorded", || {
        read_activity("tool_call").starts_with("Bash DB_PASSWORD=")
    });
    assert!(context.run_rowel("agent runs").stdout.contains("running"));

    let instruction = format!("API_KEY={SECRET}");
    let command = format!("agent steer {} {instruction}", &run_id[..6]);
    assert_eq!(context.run_json(&command)["runId"], run_id);
    assert_eq!(rowel.wait_for_exit_code(), Some(0));
    let run = get_latest_run(&context);
    assert_eq!(run["runId"], run_id);
    assert_eq!(
        format_attempts(&run),
        "claude:steered claude:quota spare:ok"
    );
    assert!(context.read_file("claude.args").contains("--resume\ns1"));
    let [resumed, fallback] = ["claude.stdin", "spare.stdin"].map(|name| context.read_file(name));
    assert!(
        resumed.ends_with(&instruction) && !resumed.contains("Count"),
        "{resumed}"
    );
    assert!(
        fallback.starts_with("Count") && fallback.contains(&instruction),
        "{fallback}"
    );
    assert!(read_activity("notice").starts_with("claude is steered: API_KEY="));
    assert!(!is_in_data_directory(&context, SECRET));
}

#[test]
fn agent_without_session_gets_job_again_with_each_instruction() {
    let script = select_by_call(&[BLOCK, BLOCK, QUOTA_EXIT_SCRIPT]);
    let context = TestContext::new().with_executor("plain", "standard", &script);
    let (mut rowel, run_id) = start_blocked_run(&context);
    context.run_json(&format!("agent steer {run_id} Apples"));
    wait_until("the agent has restarted", || {
        context.list_calls().len() == 2
    });
    context.run_json(&format!("agent steer {run_id} Pears"));
    assert_eq!(rowel.wait_for_exit_code(), Some(3));
    let prompt = context.read_file("plain.stdin");
    let parts = ["Count", "Apples", "Pears", "[role: coder"];
    assert_eq!(
        parts.map(|part| prompt.matches(part).count()),
        [1; 4],
        "{prompt}"
    );
}

#[test]
fn session_that_cannot_be_resumed_is_replaced() {
    let script = select_by_call(&[
        &(print_tool_call("s1", "make") + BLOCK),
        "echo No conversation found >&2; exit 1",
        &print_result(),
    ]);
    let context = TestContext::new().with_agent("claude", "claude", &script);
    let (mut rowel, run_id) = start_blocked_run(&context);
    context.run_json(&format!("agent steer {run_id} Apples"));
    assert_eq!(rowel.wait_for_exit_code(), Some(0));
    let prompt = context.read_file("claude.stdin");
    assert!(
        prompt.starts_with("Count") && prompt.contains("Apples"),
        "{prompt}"
    );
    assert!(!context.read_file("claude.args").contains("--resume"));
}

#[test]
fn instruction_at_end_of_run_is_delivered_or_refused() {
    for (exit_code, is_delivered) in [(0, true), (1, false)] {
        let first =
            format!("echo $$ > ~/pid; until [ -e ~/end ]; do sleep 0.02; done; exit {exit_code}");
        let context =
            TestContext::new().with_executor("plain", "standard", &select_by_call(&[&first]));
        let (mut rowel, run_id) = start_blocked_run(&context);
        let agent_pid = context.read_file("pid");
        // The run sees the instruction only once its agent has exited.
        context.send_signal("STOP", rowel.0.id());
        context.write_file("end", "");
        wait_until("the agent has exited", || {
            !context.is_running(agent_pid.trim())
        });
        let mut steer = context.spawn_rowel(&format!("agent steer {run_id} Apples"));
        wait_until("the instruction is stored", || {
            open_state(&context)
                .query_row("SELECT 1 FROM controls", [], |_| Ok(()))
                .is_ok()
        });
        context.send_signal("CONT", rowel.0.id());
        assert_eq!(steer.wait_for_exit_code(), Some(exit_code));
        rowel.wait_for_exit_code();
        assert_eq!(
            context.read_file("plain.stdin").contains("Apples"),
            is_delivered
        );
    }
}

#[test]
fn stop_ends_run_without_fallback_and_later_commands_fail() {
    let context = TestContext::new()
        .with_executor("sleeper", "standard", BLOCK)
        .with_executor("spare", "standard", "");
    let (mut rowel, run_id) = start_blocked_run(&context);
    let run = context.run_json(&format!("agent stop {}", run_id.to_uppercase()));
    assert_eq!(format_attempts(&run), "sleeper:stopped");
    assert!(!context.is_running(context.read_file("pid").trim()));
    assert_eq!(rowel.wait_for_exit_code(), Some(1));
    assert_eq!(context.run_json("agent list")[0]["usable"], true);
    for command in [
        format!("agent stop {run_id}"),
        format!("agent steer {run_id} Go"),
    ] {
        assert_fails(&context, &command, 1, "it has already ended (stopped)");
    }
    for prefix in ["zzz", "%"] {
        assert_fails(
            &context,
            &format!("agent stop {prefix}"),
            2,
            "no agent run has the id",
        );
    }
    assert_fails(
        &context,
        &format!("agent steer {run_id} -"),
        2,
        "instruction is empty",
    );
}

#[test]
fn command_for_killed_run_fails_and_is_masked() {
    let context = TestContext::new().with_executor("sleeper", "standard", BLOCK);
    let (rowel, run_id) = start_blocked_run(&context);
    context.send_signal("STOP", rowel.0.id());
    let mut steer = context.spawn_rowel(&format!("agent steer {run_id} API_KEY={SECRET}"));
    wait_until("the instruction is stored", || {
        is_in_data_directory(&context, SECRET)
    });
    drop(rowel);
    assert_eq!(steer.wait_for_exit_code(), Some(1));
    assert!(!is_in_data_directory(&context, SECRET));
    assert_fails(
        &context,
        &format!("agent stop {run_id}"),
        1,
        "its process was killed",
    );
    assert_eq!(get_latest_run(&context)["outcome"], "interrupted");
}

#[test]
fn failure_of_state_database_does_not_affect_agent() {
    let script = format!(
        "echo $$ > ~/pid; until [ -e ~/end ]; do sleep 0.02; done\n{}sleep 0.5; {}",
        print_tool_call("s1", "make"),
        print_result()
    );
    let context = TestContext::new().with_agent("claude", "claude", &script);
    let output = std::thread::scope(|scope| {
        let run = scope.spawn(|| context.run_rowel("agent run Count"));
        wait_until("the agent has started", || {
            !context.read_file("pid").is_empty()
        });
        let statements = "DROP TABLE controls; DROP TABLE run_activity; DROP TABLE attempts; DROP TABLE cooldowns";
        open_state(&context).execute_batch(statements).unwrap();
        context.write_file("end", "");
        run.join().unwrap()
    });
    assert!(
        output.stderr.contains("cannot record the end of run"),
        "{output}"
    );
    assert_eq!(output.expect_success(), "Done.\n");
}
