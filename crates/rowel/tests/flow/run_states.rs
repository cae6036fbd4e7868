//! The plan commands know what feature runs have done to each task.

use serde_json::{Value, json};

use crate::fixture::{TestRepository, join_field};
use crate::lifecycle::QUESTION_CASE;
use crate::shell::RowelRunner;

/// Joins the run state of each task in `task list`, or its status if it has none.
fn join_states(repository: &TestRepository) -> String {
    let tasks = repository.run_json("task list");
    let get_state = |task: &Value| {
        task["run"]["state"]
            .as_str()
            .or(task["status"].as_str())
            .unwrap()
            .to_owned()
    };
    tasks
        .as_array()
        .unwrap()
        .iter()
        .map(get_state)
        .collect::<Vec<_>>()
        .join(" ")
}

fn join_status_states(repository: &TestRepository) -> String {
    join_field(&repository.run_json("feature status A"), "state")
}

#[test]
fn no_command_advises_or_starts_building_task_twice() {
    let repository = TestRepository::new(4, &format!("{QUESTION_CASE} 0003.implement.1) block ;;"));
    let running = repository.start_and_wait_for_block("feature run A");
    assert_eq!(join_states(&repository), "parked merged running queued");
    assert_eq!(
        repository.run_rowel("task list").expect_success(),
        "wip 1\n  0003 A  Part 3  running on rowel/A\n\ntodo 1\n  0004 A  Part 4  queued on rowel/A\n\n\
         blocked 1\n  0001 A  Part 1  parked on rowel/A\n\ndone 1\n  0002 A  Part 2  merged on rowel/A\n"
    );
    let calls = repository.read_record("calls");
    for (target, code, kind) in [
        ("0001", 4, "decision"),
        ("0002", 0, "finished"),
        ("0003", 0, "waiting"),
        ("0004", 0, "waiting"),
        ("A", 0, "waiting"),
    ] {
        for flags in ["--auto", "--agent inline"] {
            let next_step = repository.run_json_with_code(code, &format!("next {target} {flags}"));
            assert_eq!(next_step["stop"]["kind"], kind, "{target}");
        }
    }
    assert_eq!(repository.read_record("calls"), calls);

    drop(running);
    assert_eq!(join_states(&repository), "parked merged stopped todo");
    let ranking = repository.run_json("next");
    assert_eq!(
        (&ranking["winner"], &ranking["command"]),
        (&Value::Null, &json!("rowel task answer 0001 \"ANSWER\""))
    );
    let summary = "1 parked, 1 stopped, 1 merged on rowel/A";
    for (command, expected) in [
        ("feature list", summary),
        ("feature show A", "| 0002 | Part 2 | merged on rowel/A |"),
        ("task show 0003", "Status    stopped on rowel/A"),
        ("next A --dry-run", summary),
        ("", summary),
    ] {
        let output = repository.run_rowel(command);
        assert!(output.stdout.contains(expected), "{command}: {output}");
    }
    assert_eq!(
        repository
            .run_json("task list --status todo")
            .as_array()
            .unwrap()
            .len(),
        1
    );

    repository.run_shell_script("rm ~/.local/share/rowel/state.db*");
    assert_eq!(join_states(&repository), "parked merged stopped todo");
    repository.run_shell_script("rm -r ~/.local/share/rowel/feature-runs; git pack-refs --all");
    assert_eq!(join_states(&repository), "parked merged stopped todo");
}

#[test]
fn state_follows_reset_deletion_and_merges_of_branch() {
    let repository = TestRepository::new(2, "");
    repository.run_json_with_code(0, "feature run A");
    repository.run_shell_script("git tag start; git tag built rowel/A");
    assert_eq!(
        repository.run_json_with_code(4, "next A")["stop"]["options"][1],
        "git merge rowel/A"
    );
    let reopen_task =
        "sed -i.old 's/^status: done/status: wip/' docs/tasks/0002*; rm docs/tasks/*.old";
    for (script, expected_states, expected_status) in [
        (":", "merged merged", "merged, merged"),
        (
            "git branch -f rowel/A :/^0001",
            "merged todo",
            "merged, waiting",
        ),
        ("git branch -D rowel/A", "todo todo", "waiting, waiting"),
        ("git merge -q rowel/A", "done done", "merged, merged"),
        (
            "git merge -q rowel/A; git branch -d rowel/A",
            "done done",
            "merged, merged",
        ),
        (
            &*format!("git merge -q rowel/A; {reopen_task}"),
            "done wip",
            "merged, waiting",
        ),
        (
            "git merge -q --squash rowel/A; git commit -qm Squash",
            "done done",
            "merged, merged",
        ),
        (
            &*format!("git merge -q --squash rowel/A; git commit -qm Squash; {reopen_task}"),
            "done wip",
            "merged, waiting",
        ),
    ] {
        repository.run_shell_script(&format!(
            "git reset -q --hard start; git branch -f rowel/A built; {script}"
        ));
        assert_eq!(join_states(&repository), expected_states, "{script}");
        assert_eq!(join_status_states(&repository), expected_status, "{script}");
    }
}

#[test]
fn reverted_task_is_blocked_and_rejected_task_is_not_advised_for_merge() {
    let repository = TestRepository::new(2, "");
    repository.run_json_with_code(0, "feature run A");
    repository.run_rowel("task revert 0001").expect_success();
    repository
        .run_rowel("task reject 0002 --comment Shorter")
        .expect_success();
    assert_eq!(join_states(&repository), "blocked merged");
    let stop = &repository.run_json("next 0002")["stop"];
    assert_eq!(
        stop["reason"],
        "0002 is merged on rowel/A; rejection pending"
    );
    assert_eq!(stop["options"], json!(["rowel feature run A"]));
    assert_eq!(
        join_field(&repository.run_json("feature status A"), "status"),
        "blocked, done"
    );
}

#[test]
fn task_that_is_rejected_after_merge_of_branch_is_shown_as_pending_and_parked() {
    let repository = TestRepository::new(1, "0001.implement.2) echo 'QUESTION: How short?' ;;");
    repository.run_json_with_code(0, "feature run A");
    repository.run_shell_script("git merge -q rowel/A; rowel task reject 0001 --comment Shorter");
    let status = repository.run_json("feature status A");
    assert_eq!(status["tasks"][0]["pending"], json!(["reject-task"]));
    assert_eq!(join_states(&repository), "done");
    repository.run_json_with_code(4, "feature run A");
    assert_eq!(join_states(&repository), "parked");
}

#[test]
fn project_in_subdirectory_of_linked_worktree_has_states() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    repository.commit_script("mkdir app; git mv docs .rowel app");
    let output = repository.run_shell_script(
        "git worktree add -q ../linked; cd ../linked/app
         rowel feature run A >/dev/null 2>&1 || [ $? = 4 ]
         rowel task list; rowel next 0001 || [ $? = 4 ]",
    );
    for expected in [
        "Part 1  parked on rowel/A",
        "Part 2  merged on rowel/A",
        "it asks: Which rate?",
    ] {
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn plan_in_workspace_has_no_run_states() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    let output = repository.run_in_workspace("0001", "rowel task list --json");
    assert!(
        output.contains("\"blocked\"") && !output.contains("\"run\""),
        "{output}"
    );
}

#[test]
fn feature_run_is_refused_while_next_builds_its_task() {
    let repository = TestRepository::new(1, "0001.implement.1) block ;;");
    let running = repository.start_and_wait_for_block("next 0001 --auto");
    let run = repository.run_rowel("feature run A");
    assert!(
        run.code == Some(1) && run.stderr.contains("`rowel next 0001` is running"),
        "{run}"
    );
    drop(running);
    repository.run_json_with_code(0, "feature run A");
}
