use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

#[test]
fn budget_stops_run_between_steps() {
    let repository = TestRepository::new(3, "").with_priced_agents();
    let report = repository.run_json_with_code(1, "feature run A --budget 0.005");
    assert_eq!(join_field(&report, "state"), "merged, stopped, waiting");
    assert_eq!(repository.list_calls("0002"), "implement low");
    repository.run_json_with_code(0, "feature run A --budget 1");
    assert_eq!(repository.list_calls("0002"), "implement low, verify high");
}

#[test]
fn budget_of_resumed_run_counts_cost_before_kill() {
    let repository = TestRepository::new(1, "*.verify.1) block ;;").with_priced_agents();
    drop(repository.start_and_wait_for_block("feature run A"));
    let report = repository.run_json_with_code(1, "feature run A --budget 0.001");
    let reason = report["halted"].as_str().unwrap();
    assert!(
        reason.contains("has reached the --budget limit"),
        "{reason}"
    );
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}

#[test]
fn budget_stops_parallel_steps_whose_sum_reaches_it() {
    let repository = TestRepository::new(2, "*.implement.*) sleep 60 ;;").with_priced_agents();
    let report = repository.run_json_with_code(1, "feature run A --parallel 2 --budget 0.003");
    assert_eq!(join_field(&report, "state"), "stopped, stopped");
    let runs = repository.run_json("agent runs");
    assert_eq!(
        [&runs[0]["outcome"], &runs[1]["outcome"]],
        ["stopped", "stopped"]
    );
}

#[test]
fn unpriced_usage_or_missing_log_stops_run_with_budget() {
    let unpriced = TestRepository::new(1, "").with_priced_agents();
    unpriced.write_file(
        "log",
        unpriced
            .read_file("log")
            .replace(rowel_testkit::SONNET_MODEL, "home-made"),
    );
    for repository in [unpriced, TestRepository::new(1, "")] {
        let report = repository.run_json_with_code(1, "feature run A --budget 100");
        assert!(
            report["halted"]
                .as_str()
                .unwrap()
                .ends_with("so --budget cannot be enforced"),
            "{report}"
        );
        let hint = &repository.run_json("feature status A")["hint"];
        assert!(hint.as_str().unwrap().ends_with("without --budget"));
        assert_eq!(repository.list_calls("0001"), "implement low");
    }
}

#[test]
fn no_step_starts_after_deadline() {
    let repository = TestRepository::new(1, "*.implement.*) sleep 3; succeed ;;");
    let report = repository.run_json_with_code(1, "feature run A --until 2s");
    let reason = report["halted"].as_str().unwrap();
    assert!(
        reason.starts_with("the --until deadline has passed: 2"),
        "{reason}"
    );
    assert!(!repository.list_calls("0001").contains("verify"));
    assert_eq!(
        repository
            .run_rowel("feature run A --until 2020-01-01")
            .code,
        Some(2)
    );
    for (flags, expected) in [
        (
            "--until 25:99",
            "hint: pass a time such as 07:30, 8h or 2026-03-01T07:30",
        ),
        ("--parallel 0", "expected an integer of at least 1"),
    ] {
        let run = repository.run_rowel(&format!("feature run A {flags}"));
        assert_eq!(run.code, Some(2), "{run}");
        assert!(run.stderr.contains(expected), "{run}");
    }
}

#[test]
fn run_sleeps_while_all_executors_are_in_cooldown() {
    let repository = TestRepository::new(1, "*.implement.[12]) exit 75 ;;");
    repository.configure_executors("command", "agent.sh", "[fallback]\ncooldown = '50m'");
    let running = repository.start_and_wait_for_record(
        "feature run A",
        "stderr",
        "all executors are in cooldown: sleeping until",
    );
    assert_eq!(repository.send_sigint(running), Some(1));
    let report = repository.run_json_with_code(1, "feature run A --until 20m");
    let reason = report["halted"].as_str().unwrap();
    assert!(
        reason.starts_with("all executors are in cooldown until 2")
            && reason.contains(", after the --until deadline 2"),
        "{reason}"
    );
    // The first task has work in the run, so `next` does not start it.
    repository.add_task("Part 2");
    assert_eq!(repository.run_rowel("next 0002").code, Some(3));
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement high"
    );
}

#[test]
fn run_resumes_when_first_cooldown_expires() {
    let repository = TestRepository::new(1, "*.implement.[12]) exit 75 ;;");
    repository.configure_executors("command", "agent.sh", "[fallback]\ncooldown = '1s'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement high, implement low, verify high"
    );
}
