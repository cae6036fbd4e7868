//! The status of a run, detached runs, and `feature stop`.

use std::fs::{self, File};
use std::process::Stdio;

use rowel_testkit::ChildGuard;
use rowel_testkit::net::wait_until;
use serde_json::{Value, json};

use crate::fixture::{CALL_COST_USD, TestRepository, join_field};
use crate::shell::{RowelRunner, is_in_data_directory};

pub const QUESTION_CASE: &str =
    "0001.implement.1) printf 'QUESTION: Which rate?\\n1. Seven\\n2. Nineteen\\n' ;;";
const BLOCKING_CASE: &str =
    "0001.implement.1) echo half > half; exec 9> ~/records/lock; flock 9; block ;;";
const RELEASED_CASE: &str =
    "0001.implement.1) echo > ~/records/blocked; wait_for release go; succeed ;;";

/// Stops the run of feature A on drop, so that a failed test leaves no process.
pub struct DetachedRun<'r> {
    repository: &'r TestRepository,
    pub output: Value,
}

impl<'r> DetachedRun<'r> {
    pub fn start(repository: &'r TestRepository, flags: &str) -> Self {
        let output = repository.run_json(&format!("feature run A --detach {flags}"));
        Self { repository, output }
    }
}

impl Drop for DetachedRun<'_> {
    fn drop(&mut self) {
        self.repository.run_rowel("feature stop A");
    }
}

/// Waits until the status of feature A has this `phase` and these task `states`, and returns it.
pub fn wait_for_status(repository: &TestRepository, phase: Option<&str>, states: &str) -> Value {
    let mut status = Value::Null;
    wait_until(&format!("phase {phase:?} with the states {states}"), || {
        status = repository.run_json("feature status A");
        status["phase"].as_str() == phase && join_field(&status, "state") == states
    });
    assert_eq!(status["running"], phase.is_some());
    status
}

fn wait_for_blocked_agent(repository: &TestRepository) {
    wait_until("the agent blocks", || {
        !repository.read_record("blocked").is_empty()
    });
}

fn is_agent_alive(repository: &TestRepository) -> bool {
    File::open(repository.home.join("records/lock"))
        .unwrap()
        .try_lock()
        .is_err()
}

#[test]
fn task_is_running_only_while_process_of_run_is_alive() {
    let repository = TestRepository::new(2, BLOCKING_CASE);
    assert_eq!(repository.run_json("feature status"), json!([]));
    assert_eq!(
        wait_for_status(&repository, None, "waiting, waiting")["started"],
        Value::Null
    );
    assert_eq!(repository.run_rowel("feature status Z").code, Some(2));

    let running = repository.start_and_wait_for_block("feature run A --until 8h");
    let status = wait_for_status(&repository, Some("building"), "running, waiting");
    let task = &status["tasks"][0];
    assert_eq!(status["pid"], running.0.id());
    assert!(
        status["deadline"].is_string() && task["activity"]["updated"].is_string(),
        "{status}"
    );
    assert_eq!(task["step"], "implement");
    assert_eq!(task["runId"], repository.run_json("agent runs")[0]["runId"]);
    assert_eq!(
        join_field(&repository.run_json("feature review A"), "state"),
        "running"
    );
    let from_workspace = repository.run_in_workspace("0001", "rowel feature status A");
    assert!(
        from_workspace.contains("0001 running  Part 1"),
        "{from_workspace}"
    );
    for flags in ["", "--detach"] {
        let second = repository.run_rowel(&format!("feature run A {flags}"));
        let expected = format!(
            "feature A is already running, in process {}",
            running.0.id()
        );
        assert!(
            second.code == Some(1) && second.stderr.contains(&expected),
            "{second}"
        );
    }

    drop(running);
    let status = wait_for_status(&repository, None, "stopped, waiting");
    assert_eq!(
        status["attention"],
        json!([{"kind": "halted", "task": null, "text": "the run's process was killed", "command": "rowel feature run A"}])
    );
    assert_eq!(
        join_field(&repository.run_json("feature review A"), "state"),
        "stopped"
    );
    assert_eq!(
        repository.run_json("feature stop A")["result"],
        "not-running"
    );
}

#[test]
fn status_starts_with_whole_question_and_shows_cost_and_pending_answer() {
    let repository = TestRepository::new(2, QUESTION_CASE).with_priced_agents();
    repository.run_json_with_code(4, "feature run A --parallel 2 --budget 5");
    let status = wait_for_status(&repository, None, "parked, merged");
    assert_eq!(
        status["tasks"][0]["question"],
        "Which rate?\n1. Seven\n2. Nineteen"
    );
    for (cost, call_count) in [
        (&status["costUsd"], 3.0),
        (&status["runCostUsd"], 3.0),
        (&status["tasks"][1]["costUsd"], 2.0),
    ] {
        assert!(
            (cost.as_f64().unwrap() - call_count * CALL_COST_USD).abs() < 1e-9,
            "{status}"
        );
    }
    let text = repository.run_rowel("feature status").expect_success();
    let expected = "  0001 asks: Which rate?\n    1. Seven\n    2. Nineteen\n    $ rowel task answer 0001 \"ANSWER\"\n";
    assert!(
        text.split_once('\n').unwrap().1.starts_with(expected),
        "{text}"
    );

    repository
        .run_rowel("task answer 0001 Seven")
        .expect_success();
    let status = repository.run_json("feature status A");
    assert_eq!(status["tasks"][0]["pending"], json!(["answer-task"]));
    assert_eq!(status["tasks"][0]["question"], Value::Null);
    assert_eq!(
        status["attention"][0]["command"],
        "rowel feature run A --parallel 2 --budget 5"
    );
}

#[test]
fn watch_prints_changes_and_ends_with_run() {
    let repository = TestRepository::new(1, RELEASED_CASE);
    let mut running = repository.start_and_wait_for_block("feature run A");
    let output = File::create(repository.home.join("records/watch")).unwrap();
    let mut command = repository.build_rowel_command("feature status --watch");
    let mut watch = ChildGuard(command.stdout(output).spawn().unwrap());
    wait_until("the watch prints the step", || {
        repository.read_record("watch").contains("implement, run ")
    });
    repository.write_file("records/release", "go");
    assert!(watch.0.wait().unwrap().success() && running.0.wait().unwrap().success());
    let text = repository.read_record("watch");
    assert!(
        text.starts_with("A Shop on rowel/A: running, building\n  0001 running  Part 1\n"),
        "{text}"
    );
    assert!(
        text.contains("\nA Shop on rowel/A: ended ") && text.ends_with("  0001 merged   Part 1\n"),
        "{text}"
    );
    assert_eq!(
        repository.run_json("feature status A --watch")["running"],
        false
    );
}

#[test]
fn detach_reports_output_and_exit_code_of_failed_preflight() {
    let repository = TestRepository::new(1, "");
    repository.commit_script("echo broken > old.txt");
    let run = repository.run_rowel("feature run A --detach --json");
    assert!(
        run.stderr.contains("preflight │") && run.stderr.contains("old.txt:broken"),
        "{run}"
    );
    assert_eq!(
        run.stderr
            .matches("error: stopped early: preflight: test failed")
            .count(),
        1,
        "{run}"
    );
    let halted = &run.parse_json_with_code(4)["halted"];
    assert_eq!(
        &wait_for_status(&repository, None, "waiting")["halted"],
        halted
    );
    assert_eq!(repository.run_rowel("feature run Z --detach").code, Some(2));
}

#[test]
fn detached_run_holds_no_descriptor_of_caller_and_waits_for_answer() {
    let cases = "0001.implement.1) echo 'QUESTION: Is DB_PASS=hunter22 right?' ;;";
    let repository = TestRepository::new(1, cases);
    // This returns only after the last copy of the pipe is closed.
    let output = repository.run_shell_script("rowel feature run A --detach --json 3>&1 4>&2");
    let _run = DetachedRun {
        repository: &repository,
        output: Value::Null,
    };
    let started: Value = serde_json::from_str(&output).unwrap();
    let status = wait_for_status(&repository, Some("waiting-for-answers"), "parked");
    assert_eq!(
        (&status["pid"], &status["log"]),
        (&started["pid"], &started["log"])
    );
    assert_eq!(
        status["tasks"][0]["question"],
        "Is DB_PASS=[redacted] right?"
    );
    repository
        .run_rowel("task answer 0001 Yes")
        .expect_success();
    wait_for_status(&repository, None, "merged");
    let log_path = started["log"].as_str().unwrap().replace("$HOME/", "");
    wait_until("the log has the summary", || {
        repository
            .read_file(&log_path)
            .contains("The work is on rowel/A.")
    });
    let log = repository.read_file(&log_path);
    assert!(
        log.contains("preflight │") && log.contains("0001 │ parked") && !log.contains("hunter22"),
        "{log}"
    );
}

#[test]
fn forget_removes_log_and_reasons_of_feature_run() {
    let repository = TestRepository::new(1, "*) echo 'QUESTION: Which quokka?' ;;");
    let run = DetachedRun::start(&repository, "");
    wait_for_status(&repository, Some("waiting-for-answers"), "parked");
    let log_path = run.output["log"].as_str().unwrap().replace("$HOME/", "");
    drop(run);
    wait_until("the log has the summary", || {
        repository.read_file(&log_path).contains("quokka")
    });
    repository
        .run_rowel("history forget --since 2020-01-01 --yes")
        .expect_success();
    assert_eq!(
        repository.run_shell_script("grep -rl quokka ~/.local/share/rowel/feature-runs || :"),
        ""
    );
    assert!(!is_in_data_directory(&repository, "0001 asks"));
    wait_for_status(&repository, None, "parked");
}

#[test]
fn stop_ends_run_and_agent_and_keeps_work() {
    for is_suspended in [false, true] {
        let repository = TestRepository::new(1, BLOCKING_CASE);
        let run = DetachedRun::start(&repository, "");
        wait_for_blocked_agent(&repository);
        if is_suspended {
            repository.run_shell_script(&format!("kill -s STOP {}", run.output["pid"]));
        }
        let stopped = repository.run_json("feature stop A");
        assert_eq!(
            (&stopped["result"], &stopped["running"]),
            (&json!("stopped"), &json!(false))
        );
        assert_eq!(join_field(&stopped, "state"), "stopped");
        assert!(!is_agent_alive(&repository));
        repository.run_json_with_code(0, "feature run A");
        assert_eq!(
            repository.run_shell_script("git show rowel/A:half"),
            "half\n"
        );
    }
}

#[test]
fn stop_does_not_signal_process_that_has_pid_of_killed_run() {
    let repository = TestRepository::new(1, BLOCKING_CASE);
    drop(repository.start_and_wait_for_block("feature run A"));
    let mut other = ChildGuard(
        repository
            .create_command("sleep")
            .arg("1000")
            .spawn()
            .unwrap(),
    );
    repository.run_shell_script(&format!(
        "cd ~/.local/share/rowel/feature-runs/*; printf {} > A.pid",
        other.0.id()
    ));
    assert_eq!(
        repository.run_rowel("feature stop A").expect_success(),
        "A is not running.\n"
    );
    assert_eq!(other.0.try_wait().unwrap(), None);
}

#[test]
fn stop_and_status_work_with_corrupt_state_database() {
    let repository = TestRepository::new(1, BLOCKING_CASE);
    let mut running = repository.start_and_wait_for_block("feature run A");
    for name in ["state.db", "state.db-wal", "state.db-shm"] {
        fs::remove_file(repository.home.join(".local/share/rowel").join(name)).unwrap();
    }
    repository.write_file(".local/share/rowel/state.db", "garbage ".repeat(1_000));
    wait_for_status(&repository, Some("building"), "running");
    assert_eq!(repository.run_json("feature stop A")["result"], "stopped");
    assert_eq!(running.0.wait().unwrap().code(), Some(1));
    assert!(!is_agent_alive(&repository));
}

#[test]
fn run_that_inherits_ignored_sighup_survives_it_and_closed_output() {
    let cases = "0001.implement.1) kill -s HUP $$; echo > ~/records/blocked; wait_for release go; succeed ;;";
    let repository = TestRepository::new(1, cases);
    let mut command = repository.create_command("/bin/sh");
    command.args(["-c", "trap '' HUP; exec rowel feature run A -v"]);
    let mut running = ChildGuard(
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    drop((running.0.stdout.take(), running.0.stderr.take()));
    wait_for_blocked_agent(&repository);
    repository.run_shell_script(&format!("kill -s HUP {}", running.0.id()));
    repository.write_file("records/release", "go");
    assert_eq!(running.0.wait().unwrap().code(), Some(0));
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}
