use rmcp::RoleClient;
use rmcp::service::RequestHandle;
use rowel_testkit::net::wait_until;
use serde_json::json;

use crate::client::{McpClient, assert_contains};
use crate::context::{QUOTA_EXIT_SCRIPT, TestContext, format_attempts};
use crate::shell::RowelRunner;

async fn start_long_dispatch() -> (TestContext, McpClient, RequestHandle<RoleClient>) {
    let context = TestContext::new().with_executor(
        "sleeper",
        "standard",
        "sleep 600 & echo $! > ~/pid; wait",
    );
    let mut client = McpClient::start(&context).await;
    let call = client.start_call("dispatch", json!({"prompt": "Go"})).await;
    assert!(
        client
            .progress
            .recv()
            .await
            .unwrap()
            .starts_with("sleeper starts run ")
    );
    wait_until("the agent has started", || {
        context.read_file("pid").ends_with('\n')
    });
    (context, client, call)
}

fn assert_interrupted(context: &TestContext) {
    wait_until("the agent's child has ended", || {
        !context.is_running(context.read_file("pid").trim())
    });
    wait_until("the run is recorded as interrupted", || {
        context.run_json("agent runs")[0]["outcome"] == "interrupted"
    });
}

#[tokio::test]
async fn dispatch_falls_back_and_returns_output() {
    let context = TestContext::new()
        .with_executor("low", "standard", QUOTA_EXIT_SCRIPT)
        .with_executor("high", "capable-1", "echo Done.");
    let job = json!({"prompt": "Fix the cart", "agent": "coder", "task": "0001"});
    let report = McpClient::start(&context)
        .await
        .call_expecting_success("dispatch", job)
        .await;
    assert_eq!(format_attempts(&report), "low:quota high:ok");
    assert_contains(&report["answer"], "Done.");
    assert!(context.read_file("high.stdin").contains("Fix the cart"));
    let run = &context.run_json("agent runs")[0];
    assert_eq!(
        (&run["runId"], &run["task"], &run["role"]),
        (&report["runId"], &json!("0001"), &json!("coder"))
    );
}

#[tokio::test]
async fn failed_dispatch_returns_error_with_output_tail() {
    let script = "head -c 5000000 /dev/zero | tr '\\0' x; printf ' gave up'; exit 1";
    let context = TestContext::new().with_executor("loud", "standard", script);
    let report = McpClient::start(&context)
        .await
        .call_expecting_error("dispatch", json!({"prompt": "Go"}))
        .await;
    let answer = report["answer"].as_str().unwrap();
    assert!(
        answer.starts_with("[cut: 4984008 bytes]x") && answer.ends_with("x gave up"),
        "{answer}"
    );
    assert_eq!(report["outcome"], "failed");
}

#[tokio::test]
async fn other_tools_respond_during_dispatch_and_cancellation_terminates_only_agent() {
    let (context, client, call) = start_long_dispatch().await;
    assert_eq!(
        client.call_expecting_success("tasks", json!({})).await["total"],
        0
    );
    call.cancel(None).await.unwrap();
    // The server reads requests in order, so this response implies that it has received the
    // cancellation.
    assert_eq!(
        client.call_expecting_success("tasks", json!({})).await["total"],
        0
    );
    assert_interrupted(&context);
}

#[tokio::test]
async fn closed_stdin_terminates_agent_and_server() {
    let (context, mut client, _call) = start_long_dispatch().await;
    client.session.close().await.unwrap();
    assert!(client.server.wait().await.unwrap().success());
    assert_interrupted(&context);
}

#[tokio::test]
async fn signal_terminates_agent_and_server_with_open_stdin() {
    let (context, mut client, _call) = start_long_dispatch().await;
    context.send_signal("TERM", client.server.id().unwrap());
    assert!(client.server.wait().await.unwrap().success());
    assert_interrupted(&context);
}
