//! Runs that are killed, interrupted, cancelled or resumed concurrently.

use std::process::Child;

use serde_json::Value;

use crate::project::{BLOCKING_SCRIPT, TestProject, format_shell_action};
use crate::shell::RowelRunner;

fn create_three_step_project() -> TestProject {
    TestProject::from_actions(
        "",
        &[
            &format_shell_action("echo first >> trail"),
            &format_shell_action(BLOCKING_SCRIPT),
            &format_shell_action("echo last >> trail"),
        ],
    )
}

fn read_json_output(child: Child) -> Value {
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn resume_after_signal_repeats_only_interrupted_step() {
    for signal in ["KILL", "TERM", "INT"] {
        let project = create_three_step_project();
        let (mut child, id) = project.run_until_blocked();
        project
            .0
            .run_shell_script(&format!("kill -s {signal} {}", child.id()));
        child.wait().unwrap();
        project.unblock_run();
        assert_eq!(project.run_json(&["list"], 0)[0]["interrupted"], true);
        assert!(
            project
                .run_transcript("continue --answer yes")
                .contains("not waiting for an answer")
        );
        assert_eq!(project.run_json(&["continue", &id], 0)["status"], "done");
        assert_eq!(
            project.read_file("trail"),
            "first\nheld\nheld\nlast\n",
            "{signal}"
        );
    }
}

#[test]
fn rejects_resuming_locked_run() {
    let project = create_three_step_project();
    let (child, id) = project.run_until_blocked();
    assert!(
        project
            .run_transcript(&format!("continue {id}"))
            .contains("locked by another process")
    );
    project.unblock_run();
    assert_eq!(read_json_output(child)["status"], "done");
    assert_eq!(project.read_file("trail"), "first\nheld\nlast\n");
}

#[test]
fn cancel_terminates_running_process() {
    let project = create_three_step_project();
    let (child, id) = project.run_until_blocked();
    assert_eq!(project.run_json(&["cancel", &id], 0)["status"], "cancelled");
    assert_eq!(read_json_output(child)["status"], "cancelled");
    assert_eq!(project.read_file("trail"), "first\nheld\n");
}

#[test]
#[ignore = "needs strace"]
fn each_step_is_synced_before_next_step() {
    let project = TestProject::from_actions(
        "",
        &[
            &format_shell_action(": step"),
            &format_shell_action(": step"),
            &format_shell_action(": step"),
        ],
    );
    project.0.add_tools(&["strace"]);
    let options = "-f -y -s 200 -e trace=fsync,fdatasync,execve -o trace";
    project.0.run_shell_script(&format!(
        "strace {options} {} workflow run flow.yaml",
        crate::shell::ROWEL
    ));
    let trace = project.read_file("trace");
    let is_synced: Vec<_> = trace
        .split(": step")
        .skip(1)
        .map(|calls| calls.contains("state.db-wal>"))
        .collect();
    assert_eq!(is_synced, [true; 3], "{trace}");
}

#[test]
fn answer_file_is_written_through_symlink() {
    let action = "{kind: agent.run, options: {role: coder, input: Go, answerFile: link}}";
    let project =
        TestProject::from_actions("", &[action]).with_agent("echo Answer; test ! -e fail");
    std::os::unix::fs::symlink("notes/answer.md", project.0.project.join("link")).unwrap();
    project.run_workflow(0);
    assert_eq!(project.read_file("notes/answer.md"), "Answer\n");
    project.write_file("fail", "");
    project.run_workflow(1);
    assert_eq!(
        (
            project.0.project.join("link").is_symlink(),
            &*project.read_file("notes/answer.md")
        ),
        (true, "")
    );
}
