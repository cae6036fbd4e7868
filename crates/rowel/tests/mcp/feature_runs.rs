use rowel_testkit::net::wait_until;
use serde_json::{Value, json};

use crate::client::{McpClient, assert_contains};
use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

fn wait_for_state(repository: &TestRepository, is_running: bool, state: &str) {
    wait_until(&format!("the task is {state}"), || {
        let status = repository.run_json("feature status A");
        status["running"] == is_running && status["tasks"][0]["state"] == state
    });
}

async fn start_run(client: &McpClient) -> Value {
    client
        .call_expecting_success("feature_run", json!({"id": "A", "until": "2m"}))
        .await
}

#[tokio::test]
async fn agent_runs_answers_reviews_and_rejects_feature() {
    let repository = TestRepository::new(1, "0001.implement.1) echo 'QUESTION: Which rate?' ;;");
    let client = McpClient::start(&repository).await;
    assert_eq!(start_run(&client).await["isPreflightPassed"], true);
    wait_for_state(&repository, true, "parked");
    let statuses = client
        .call_expecting_success("feature_status", json!({}))
        .await;
    assert_contains(
        &statuses["features"][0]["tasks"][0]["question"],
        "Which rate?",
    );

    let answer = json!({"id": "0001", "text": "Use 19%."});
    client.call_expecting_success("task_answer", answer).await;
    wait_for_state(&repository, false, "merged");
    assert!(
        repository
            .read_file("records/prompt.0001.implement.2")
            .contains("Use 19%.")
    );
    let diff = client
        .call_expecting_success("task_diff", json!({"id": "0001", "path": "0001"}))
        .await;
    assert_eq!(
        (&diff["total"], &diff["source"]),
        (&json!(1), &json!("merged"))
    );
    assert_contains(&diff["files"][0]["patch"], "+try 2");

    let rejection = json!({"id": "0001", "comment": "Round half up."});
    let report = client
        .call_expecting_success("task_reject", rejection)
        .await;
    assert_eq!(report["status"], "deferred");
    start_run(&client).await;
    wait_for_state(&repository, false, "merged");
    assert!(
        repository
            .read_file("records/prompt.0001.implement.3")
            .contains("Round half up.")
    );
}

#[tokio::test]
async fn agent_steers_and_stops_run() {
    let repository = TestRepository::new(1, "0001.implement.*) block ;;");
    let client = McpClient::start(&repository).await;
    let wait_for_call = |number: usize| {
        let path = repository
            .home
            .join(format!("records/prompt.0001.implement.{number}"));
        wait_until("the coder has its prompt", || {
            path.metadata().is_ok_and(|file| file.len() > 0)
        });
    };
    start_run(&client).await;
    wait_for_call(1);
    let status = client
        .call_expecting_success("feature_status", json!({"id": "A"}))
        .await;
    let run_id = &status["tasks"][0]["runId"];
    client
        .call_expecting_success(
            "agent_steer",
            json!({"run": run_id, "text": "Use the cart."}),
        )
        .await;
    wait_for_call(2);
    assert!(
        repository
            .read_file("records/prompt.0001.implement.2")
            .contains("Use the cart.")
    );
    let run = client
        .call_expecting_success("agent_stop", json!({"run": run_id}))
        .await;
    assert_eq!(run["outcome"], "stopped");
    client
        .call_expecting_success("feature_stop", json!({"id": "A"}))
        .await;

    start_run(&client).await;
    wait_for_call(3);
    assert!(
        repository
            .read_file("records/prompt.0001.implement.3")
            .contains("Use the cart.")
    );
    let result = client
        .call_expecting_success("feature_stop", json!({"id": "A"}))
        .await;
    assert_eq!(result["outcome"], "stopped");
    wait_for_state(&repository, false, "stopped");
}

#[tokio::test]
async fn invalid_limits_start_no_agent() {
    let repository = TestRepository::new(1, "");
    let client = McpClient::start(&repository).await;
    for (tool, arguments, expected) in [
        (
            "feature_run",
            json!({"id": "A", "budget": 0}),
            "greater than 0",
        ),
        (
            "feature_run",
            json!({"id": "A", "until": "2020-01-01"}),
            "in the past",
        ),
        (
            "dispatch",
            json!({"prompt": "Go", "budget": -1}),
            "greater than 0",
        ),
    ] {
        assert_contains(
            &client.call_expecting_error(tool, arguments).await["error"],
            expected,
        );
    }
    assert_eq!(repository.run_json("agent runs"), json!([]));
}
