use std::fs::File;

use rowel_testkit::net::wait_until;

use crate::context::{TestContext, format_attempts};
use crate::shell::RowelRunner;

/// Records the PIDs of itself, of a child that ignores SIGTERM, and of a grandchild.
const PROCESS_TREE_SCRIPT: &str = r#"echo $$ >> ~/pids
sh -c 'trap "" TERM; echo $$ >> ~/pids; sleep 600 & echo $! >> ~/pids; wait' &
wait"#;

fn create_process_tree_context() -> TestContext {
    TestContext::new()
        .with_executor("sleeper", "standard", PROCESS_TREE_SCRIPT)
        .with_executor("spare", "standard", "")
}

fn assert_terminated_with_outcome(context: &TestContext, outcome: &str) {
    let pids = context.read_file("pids");
    wait_until("all processes have exited", || {
        !pids.lines().any(|pid| context.is_running(pid))
    });
    let run = &context.run_json("agent runs")[0];
    assert_eq!(
        (run["outcome"].as_str(), format_attempts(run)),
        (Some(outcome), format!("sleeper:{outcome}"))
    );
}

#[test]
fn timeout_kills_process_tree_without_fallback() {
    let context = create_process_tree_context();
    context.run_json_with_code(3, "agent run Go --timeout 2s");
    assert_terminated_with_outcome(&context, "timeout");
    assert_eq!(context.run_json("agent list")[0]["usable"], true);
}

#[test]
fn signal_kills_process_tree_and_records_interruption() {
    for (signal, code) in [
        ("INT", Some(3)),
        ("TERM", Some(3)),
        ("HUP", Some(3)),
        ("KILL", None),
    ] {
        let context = create_process_tree_context();
        let mut rowel = context.spawn_rowel("agent run Go");
        wait_until("all three processes have started", || {
            context.read_file("pids").lines().count() == 3
        });
        context.send_signal(signal, rowel.0.id());
        assert_eq!(rowel.wait_for_exit_code(), code, "{signal}");
        assert_terminated_with_outcome(&context, "interrupted");
    }
}

#[test]
fn simultaneous_signal_to_rowel_and_agent_records_interruption() {
    let context = TestContext::new().with_executor("sleeper", "standard", "kill -s TERM $PPID $$");
    for _ in 0..10 {
        assert_eq!(
            context.run_json_with_code(3, "agent run Go")["outcome"],
            "interrupted"
        );
    }
}

#[test]
fn orphan_with_open_stdout_does_not_block_run() {
    let context = TestContext::new().with_executor(
        "quick",
        "standard",
        "sleep 600 & echo $! > ~/pid; echo done",
    );
    assert_eq!(context.run_rowel("agent run Go").expect_success(), "done\n");
    wait_until("the orphan has exited", || {
        !context.is_running(context.read_file("pid").trim())
    });
}

#[test]
fn rejects_dispatch_beyond_max_depth() {
    let context = TestContext::new().with_executor(
        "nester",
        "standard",
        "rowel agent run Deeper 2>> ~/errors; true",
    );
    context.run_rowel("agent run Go").expect_success();
    assert_eq!(context.list_calls().len(), 3);
    assert_eq!(
        context
            .read_file("errors")
            .matches("nested dispatch limit reached")
            .count(),
        1
    );
}

#[test]
fn streams_large_output_in_bounded_memory() {
    let write_zeros = "head -c 200000000 /dev/zero";
    let script = format!(
        "{write_zeros}; {write_zeros} >&2; sed -n 's/VmHWM://p' /proc/$PPID/status > ~/peak; true"
    );
    let context = TestContext::new().with_executor("loud", "standard", &script);
    let output_file = File::create(context.root.join("answer")).unwrap();
    context
        .capture_output(
            context
                .build_rowel_command("agent run Go")
                .stdout(output_file.try_clone().unwrap()),
        )
        .expect_success();
    assert_eq!(output_file.metadata().unwrap().len(), 200_000_001);
    if cfg!(target_os = "linux") {
        let kilobytes: u64 = context
            .read_file("peak")
            .trim()
            .trim_end_matches(" kB")
            .parse()
            .unwrap();
        assert!(kilobytes < 100_000, "{kilobytes} kB");
    }
}

#[test]
fn parses_events_after_oversized_line() {
    let result = r#"{"type":"result","subtype":"success","result":"Done."}"#;
    let script = format!("head -c 40000000 /dev/zero; echo; echo '{result}'");
    assert_eq!(
        TestContext::new()
            .with_agent("claude", "claude", &script)
            .run_rowel("agent run Go")
            .expect_success(),
        "Done.\n"
    );
}

#[test]
fn large_prompt_does_not_block_on_unread_stdin() {
    let context = TestContext::new()
        .with_settings("[executors.deaf]\nagent = 'command'\ncommand = ['sh', '-c', 'echo done']");
    let prompt = context.create_stdin_file(&"word ".repeat(400_000));
    assert_eq!(
        context
            .capture_output(context.build_rowel_command("agent run -").stdin(prompt))
            .expect_success(),
        "done\n"
    );
}
