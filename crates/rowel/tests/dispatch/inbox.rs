use rowel_testkit::net::wait_until;
use serde_json::Value;

use crate::context::{QUOTA_EXIT_SCRIPT, TestContext};
use crate::shell::RowelRunner;

/// Blocks unless the file `~/go` exists.
pub const BLOCKING_SCRIPT: &str = "[ -e ~/go ] || sleep 600; head -n 1 ~/worker.stdin";

/// Returns each message in the form `user→coder delivered: One`.
pub fn list_messages(context: &TestContext) -> Vec<String> {
    let format_message = |message: &Value| {
        let [from, to, status, body] =
            ["from", "to", "status", "body"].map(|key| message[key].as_str().unwrap());
        format!("{from}→{to} {status}: {body}")
    };
    context
        .run_json("message inbox --all")
        .as_array()
        .unwrap()
        .iter()
        .map(format_message)
        .collect()
}

#[test]
fn worker_processes_messages_in_order_with_inbox_role() {
    let context = TestContext::new().with_executor(
        "worker",
        "standard",
        "echo $ROWEL_ROLE: $(head -n 1 ~/worker.stdin)",
    );
    let sent =
        ["One", "Two"].map(|body| context.run_rowel(&format!("message send {body} --to coder")));
    assert!(
        sent[0]
            .stderr
            .contains("no worker loop is running for coder"),
        "{}",
        sent[0]
    );
    context
        .run_rowel("agent loop --spec coder --once")
        .expect_success();
    let requests = ["user→coder delivered: One", "user→coder delivered: Two"];
    assert_eq!(
        list_messages(&context),
        [
            requests,
            [
                "coder→user queued: coder: One",
                "coder→user queued: coder: Two"
            ]
        ]
        .concat()
    );
}

#[test]
fn message_is_redelivered_after_worker_exit_with_one_reply() {
    for signal in ["KILL", "TERM"] {
        let context = TestContext::new().with_executor("worker", "standard", BLOCKING_SCRIPT);
        context
            .run_rowel("message send One --to coder")
            .expect_success();
        let mut worker = context.spawn_rowel("agent loop --spec coder");
        wait_until("the agent has started", || !context.list_calls().is_empty());
        assert_eq!(
            context.run_rowel("agent loop --spec coder --once").code,
            Some(1),
            "a second worker must be rejected"
        );
        context.send_signal(signal, worker.0.id());
        worker.wait_for_exit_code();
        context.write_file("go", "");
        context
            .run_rowel("agent loop --spec coder --once")
            .expect_success();
        assert_eq!(
            list_messages(&context),
            ["user→coder delivered: One", "coder→user queued: One"],
            "{signal}"
        );
    }
}

#[test]
fn message_fails_after_max_worker_crashes() {
    let context = TestContext::new().with_executor("worker", "standard", "kill -s KILL $PPID");
    context
        .run_rowel("message send One --to coder")
        .expect_success();
    let codes = [(); 4].map(|()| {
        context
            .spawn_rowel("agent loop --spec coder --once")
            .wait_for_exit_code()
    });
    assert_eq!(codes, [None, None, None, Some(0)]);
    assert_eq!(
        list_messages(&context)[1],
        "coder→user queued: This message failed: the worker loop crashed 3 times"
    );
}

#[test]
fn message_stays_queued_while_executors_are_exhausted() {
    let context = TestContext::new().with_executor("worker", "standard", QUOTA_EXIT_SCRIPT);
    context
        .run_rowel("message send One --to coder")
        .expect_success();
    assert_eq!(
        context.run_rowel("agent loop --spec coder --once").code,
        Some(3)
    );
    assert_eq!(list_messages(&context), ["user→coder queued: One"]);
}

#[test]
fn hop_limit_stops_message_cycle() {
    let context = TestContext::new().with_executor(
        "worker",
        "standard",
        "rowel message send Again --to coder --from user; true",
    );
    context
        .run_rowel("message send One --to coder")
        .expect_success();
    context
        .run_rowel("agent loop --spec coder --once")
        .expect_success();
    assert_eq!(context.list_calls().len(), 8);
}

#[test]
fn accepts_user_reply_and_rejects_invalid_messages() {
    let context = TestContext::new();
    context
        .run_rowel("message send Which? --to user --from coder")
        .expect_success();
    context.run_rowel("message reply 1 Both").expect_success();
    for arguments in [
        "reply 9 Yes",
        "send Hi --to ../up",
        "send - --to coder",
        "send Hi --role coder",
    ] {
        assert_eq!(
            context.run_rowel(&format!("message {arguments}")).code,
            Some(2),
            "{arguments}"
        );
    }
    assert_eq!(
        list_messages(&context),
        ["coder→user delivered: Which?", "user→coder queued: Both"]
    );
    let output = context.run_rowel("message inbox --all").expect_success();
    assert!(
        output.contains(", queued, answers 1\n  Both") && !output.contains("delivered"),
        "{output}"
    );
}
