use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

const SETS_DONE_THEN_BLOCKS: &str = r#"0001.implement.1)
    echo half > half
    file=$(sed 's/^status: .*/status: done/' docs/tasks/0001*); echo "$file" > docs/tasks/0001_part-1.md
    exec 9> ~/records/lock; flock 9; block ;;"#;

#[test]
fn sigint_terminates_agent_keeps_files_and_reverts_status_edit() {
    let repository = TestRepository::new(2, SETS_DONE_THEN_BLOCKS);
    assert_eq!(
        repository.send_sigint(repository.start_and_wait_for_block("feature run A")),
        Some(1)
    );
    assert!(
        File::open(repository.home.join("records/lock"))
            .unwrap()
            .try_lock()
            .is_ok(),
        "the agent is still running"
    );
    assert_eq!(
        join_field(&repository.run_json("feature review A"), "state"),
        "stopped, waiting"
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, verify high"
    );
    assert_eq!(
        repository.run_shell_script("git show rowel/A:half"),
        "half\n"
    );
}

#[test]
fn status_edit_of_killed_agent_is_reverted_when_next_run_halts_immediately() {
    let repository = TestRepository::new(1, SETS_DONE_THEN_BLOCKS);
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.run_json_with_code(1, "feature run A --until 1ms");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, verify high"
    );
}

#[test]
fn resume_handles_stale_index_lock_and_agent_ignoring_sigterm() {
    let cases = "*.implement.1)
        : > $(git rev-parse --git-path index.lock); trap '' TERM; echo > ~/records/blocked
        while :; do echo broken > late.txt; sleep 0.1; done ;;
        *.implement.2) rm late.txt; sleep 0.3; succeed ;;";
    let repository = TestRepository::new(1, cases);
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git ls-tree --name-only rowel/A"),
        ".rowel\n0001.txt\nREADME\ndocs\n"
    );
}

#[test]
fn sigkill_after_each_git_write_resumes_without_repeated_agent_or_data_loss() {
    for git_pattern in [
        "read-tree\\ --reset*",
        "fast-import*",
        "commit-tree*",
        "restore*",
        "fetch*",
        "update-ref*",
    ] {
        let repository = TestRepository::new(1, "");
        let git = repository.bin.join("git");
        let real_git = fs::read_link(&git).unwrap();
        fs::remove_file(&git).unwrap();
        let script = format!(
            "#!/bin/sh\n{real_git:?} \"$@\" || exit\ncase $* in *\\ {git_pattern})
             if [ ! -e ~/killed ] && [ -e ~/.local/share/rowel/worktrees/*/A-0001 -o -e ~/records/calls ]; then : > ~/killed; kill -9 $PPID; fi\nesac"
        );
        fs::write(&git, script).unwrap();
        fs::set_permissions(&git, Permissions::from_mode(0o755)).unwrap();
        assert_eq!(
            repository.run_rowel("feature run A").code,
            None,
            "{git_pattern}"
        );
        assert_eq!(
            join_field(&repository.run_json_with_code(0, "feature run A"), "state"),
            "merged",
            "{git_pattern}"
        );
        let review = repository.run_json("feature review A");
        assert_eq!(
            [
                join_field(&review, "verdict"),
                join_field(&review, "worktree")
            ],
            ["PASS", "-"],
            "{git_pattern}"
        );
        assert_eq!(
            repository.list_calls("0001"),
            "implement low, verify high",
            "{git_pattern}"
        );
        assert_eq!(
            repository.run_shell_script("git show rowel/A:0001.txt; git branch"),
            "try 1\n* main\n  rowel/A\n",
            "{git_pattern}"
        );
    }
}

#[test]
fn concurrent_run_is_rejected_and_killed_run_resumes() {
    for (command, expected) in [
        ("next 0001 --auto", "is locked by another process"),
        ("feature run A", "feature A is already running"),
    ] {
        let repository = TestRepository::new(1, "*.verify.1) block ;;");
        let first = repository.start_and_wait_for_block(command);
        assert!(repository.run_rowel(command).stderr.contains(expected));
        drop(first);
        repository.run_json_with_code(0, command);
        assert_eq!(
            repository.list_calls("0001"),
            "implement low, verify high, verify high"
        );
    }
}

#[test]
fn resumed_run_waits_only_while_inherited_lock_is_held() {
    const WAIT_MESSAGE: &str = "waiting for the processes of the killed run";
    for command in ["next 0001 --auto", "feature run A"] {
        let repository = TestRepository::new(1, "*.implement.1) block ;;");
        drop(repository.start_and_wait_for_block(command));
        let records = rowel_testkit::list_files(&repository.home.join(".local/share/rowel"));
        let lock_path = records.iter().find(|path| {
            path.extension()
                .is_some_and(|extension| extension == "tether")
        });
        // The lock is acquired once the agent has exited. The test then simulates an orphaned
        // agent.
        let orphan = File::open(lock_path.unwrap()).unwrap();
        orphan.lock().unwrap();
        drop(repository.start_and_wait_for_record(command, "stderr", WAIT_MESSAGE));
        assert_eq!(repository.list_calls("0001"), "implement low");
        orphan.unlock().unwrap();
        let run = repository.run_rowel(command);
        assert!(
            run.code == Some(0)
                && run.stderr.contains("resuming")
                && !run.stderr.contains(WAIT_MESSAGE),
            "{run}"
        );
    }
}
