//! A message is stored verbatim until delivery, and no file contains its secret afterwards.

use rowel_testkit::net::wait_until;

use crate::context::TestContext;
use crate::inbox::{BLOCKING_SCRIPT, list_messages};
use crate::secret::{SECRET, list_files_with_secret};
use crate::shell::RowelRunner;

const ECHO_SCRIPT: &str = "head -n 1 ~/worker.stdin";

#[test]
fn message_is_sent_verbatim_and_masked_after_completion() {
    for (script, status) in [(ECHO_SCRIPT, "delivered"), ("exit 1", "failed")] {
        let context = TestContext::new().with_executor("worker", "standard", script);
        context
            .run_rowel(&format!("message send {SECRET} --to coder"))
            .expect_success();
        context
            .run_rowel("agent loop --spec coder --once")
            .expect_success();
        assert!(context.read_file("worker.stdin").starts_with(SECRET));
        assert_eq!(
            list_messages(&context)[0],
            format!("user→coder {status}: DB_PASSWORD=[redacted]")
        );
        assert_eq!(list_files_with_secret(&context), [""; 0]);
    }
}

#[test]
fn reply_to_agent_is_sent_verbatim() {
    let context = TestContext::new().with_executor("worker", "capable-3", ECHO_SCRIPT);
    context
        .run_rowel(&format!("message send {SECRET} --to coder --from reviewer"))
        .expect_success();
    context
        .run_rowel("agent loop --spec coder --once")
        .expect_success();
    context
        .run_rowel("agent loop --spec reviewer --once")
        .expect_success();
    assert!(
        context
            .read_file("worker.stdin")
            .starts_with(&format!("{SECRET}\n\n(You are reviewer"))
    );
    assert_eq!(list_files_with_secret(&context), [""; 0]);
}

#[test]
fn awaited_reply_is_verbatim_and_purged_while_database_is_open() {
    let context = TestContext::new().with_executor("worker", "standard", ECHO_SCRIPT);
    let _worker = context.spawn_rowel("agent loop --spec coder");
    assert_eq!(
        context
            .run_rowel(&format!("message send {SECRET} --to coder --wait"))
            .expect_success(),
        format!("{SECRET}\n")
    );
    assert_eq!(list_files_with_secret(&context), [""; 0]);
}

#[test]
fn unread_reply_is_masked_after_sender_is_killed() {
    let context = TestContext::new().with_executor("worker", "standard", BLOCKING_SCRIPT);
    let mut sender = context.spawn_rowel(&format!("message send {SECRET} --to coder --wait"));
    wait_until("the message is queued", || {
        !list_messages(&context).is_empty()
    });
    context.send_signal("STOP", sender.0.id());
    context.write_file("go", "");
    context
        .run_rowel("agent loop --spec coder --once")
        .expect_success();
    assert_eq!(
        list_messages(&context)[1],
        format!("coder→user queued: {SECRET}")
    );
    context.send_signal("KILL", sender.0.id());
    sender.wait_for_exit_code();
    assert_eq!(
        list_messages(&context)[1],
        "coder→user queued: DB_PASSWORD=[redacted]"
    );
    assert_eq!(list_files_with_secret(&context), [""; 0]);
}

#[test]
fn message_is_masked_after_user_reply() {
    let context = TestContext::new();
    context
        .run_rowel(&format!("message send {SECRET} --to coder"))
        .expect_success();
    context
        .run_rowel(&format!("message reply 1 {SECRET}"))
        .expect_success();
    assert_eq!(list_files_with_secret(&context), [""; 0]);
}
