//! What the supervisor's interventions mean for a feature's tasks.

use rowel_testkit::ChildGuard;
use serde_json::json;

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

/// Starts the feature, and returns the id of the run of task 0001 once its agent blocks.
fn start_blocked_feature(repository: &TestRepository) -> (ChildGuard, String) {
    let running = repository.start_and_wait_for_block("feature run A --parallel 1");
    let runs = repository.run_json("agent runs");
    assert_eq!(runs[0]["task"], "0001");
    (running, runs[0]["runId"].as_str().unwrap().to_owned())
}

#[test]
fn stall_counts_as_failed_attempt() {
    let repository = TestRepository::new(1, "*.implement.[12]) block ;;");
    repository.configure_executors("command", "agent.sh", "[dispatch]\nstall_timeout = '2s'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, implement high, verify high"
    );
    let prompt = repository.read_record("prompt.0001.implement.2");
    assert!(
        prompt.contains("no output and no request for 2s"),
        "{prompt}"
    );
}

#[test]
fn agent_that_hangs_in_tool_call_parks_task_after_one_timeout() {
    let repository = TestRepository::new(1, "");
    let call =
        json!({"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "npm start"}});
    let event = json!({"type": "assistant", "message": {"content": [call]}});
    repository.write_file("hang.sh", format!("echo '{event}'; sleep 1000"));
    let settings = "[dispatch]\nstall_timeout = '1s'\ntimeout = '4s'";
    repository.configure_executors("claude", "hang.sh", settings);
    let report = repository.run_json_with_code(4, "feature run A");
    assert_eq!(join_field(&report, "state"), "parked");
    assert!(
        join_field(&report, "reason").ends_with("Bash npm start"),
        "{report}"
    );
    assert_eq!(
        repository.run_json("agent runs").as_array().unwrap().len(),
        1
    );
}

#[test]
fn deadline_stops_running_agent_and_keeps_its_work() {
    let repository = TestRepository::new(1, "*.implement.1) echo draft > draft.txt; block ;;");
    let report = repository.run_json_with_code(1, "feature run A --until 6s");
    assert_eq!(join_field(&report, "state"), "stopped");
    assert_eq!(repository.run_json("agent runs")[0]["outcome"], "stopped");
    repository.run_json_with_code(0, "feature run A");
    assert!(repository.list_branch_files().contains("draft.txt"));
    let prompt = repository.read_record("prompt.0001.implement.2");
    assert!(!prompt.contains("not accepted"), "{prompt}");
}

#[test]
fn agent_stop_stops_only_its_task_and_keeps_its_work() {
    let repository = TestRepository::new(2, "0001.implement.1) echo draft > draft.txt; block ;;");
    let (mut running, run_id) = start_blocked_feature(&repository);
    repository.run_json(&format!("agent stop {run_id}"));
    assert_eq!(running.0.wait().unwrap().code(), Some(1));
    let review = repository.run_json("feature review A");
    assert_eq!(join_field(&review, "state"), "stopped, merged");
    assert_eq!(repository.list_calls("0001"), "implement low");
    repository.run_json_with_code(0, "feature run A");
    assert!(repository.list_branch_files().contains("draft.txt"));
}

#[test]
fn instruction_reaches_later_attempts_of_step() {
    let repository = TestRepository::new(1, "*.implement.1) block ;;\n*.implement.2) exit 1 ;;");
    let (mut running, run_id) = start_blocked_feature(&repository);
    repository.run_json(&format!("agent steer {run_id} Use-the-cart-module"));
    assert_eq!(running.0.wait().unwrap().code(), Some(0));
    let counts = [1, 2, 3].map(|number| {
        let prompt = repository.read_record(&format!("prompt.0001.implement.{number}"));
        prompt.matches("Use-the-cart-module").count()
    });
    assert_eq!(counts, [0, 1, 1]);
}
