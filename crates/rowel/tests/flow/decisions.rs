//! `task answer`, `task reject`, `task revert` and `task diff`.

use rowel_testkit::net::wait_until;

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

const QUESTION_CASE: &str = "0001.implement.1) echo half > half; echo 'QUESTION: Which rate?' ;;";

impl TestRepository {
    /// Runs feature A, and returns the states of its tasks.
    #[track_caller]
    fn run_feature_states(&self, exit_code: i32) -> String {
        join_field(
            &self.run_json_with_code(exit_code, "feature run A"),
            "state",
        )
    }

    /// Runs `rowel task ARGUMENTS`, which must leave the checkout unchanged, and returns the status.
    #[track_caller]
    fn submit_decision(&self, arguments: &str) -> String {
        let fingerprint = self.get_checkout_fingerprint();
        let output = self.run_shell_script(&format!("rowel --json task {arguments}"));
        assert_eq!(self.get_checkout_fingerprint(), fingerprint);
        let report: serde_json::Value = serde_json::from_str(&output).unwrap();
        report["status"].as_str().unwrap().to_owned()
    }

    /// Asserts that `rowel task ARGUMENTS` exits with 1 and prints `message`, and moves no branch.
    #[track_caller]
    fn assert_refused(&self, arguments: &str, message: &str) {
        let refs = self.run_shell_script("git for-each-ref");
        let output = self.run_shell_script(&format!("rowel task {arguments} 2>&1 || echo exit $?"));
        assert!(
            output.contains(message) && output.ends_with("exit 1\n"),
            "{output}"
        );
        assert_eq!(self.run_shell_script("git for-each-ref"), refs);
    }

    /// Returns the added and removed lines of a task's diff, separated by commas.
    fn list_changed_lines(&self, task: &str) -> String {
        let diff = self.run_shell_script(&format!("rowel task diff {task}"));
        let is_change = |line: &&str| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        };
        diff.lines()
            .filter(is_change)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn read_branch_task(&self) -> String {
        self.run_shell_script("git show rowel/A:docs/tasks/0001_part-1.md")
    }
}

#[test]
fn answer_reaches_agents_verbatim_once_and_its_secret_is_not_committed() {
    let repository = TestRepository::new(1, QUESTION_CASE);
    assert_eq!(repository.run_feature_states(4), "parked");
    let token = ["ghp_", "x7Kq2mVz9Lp4Rt8Wn3Yb6Hc1Jd5Fg0Sa2Ue7"].concat();
    let answer = format!("A fifth.\n\n### Solution\n<!-- use {token}");
    repository.write_file("answer", answer.replace('\n', "\r\n"));
    for _ in 0..2 {
        assert_eq!(
            repository.submit_decision("answer 0001 - < ~/answer"),
            "deferred"
        );
    }
    assert_eq!(repository.run_feature_states(0), "merged");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, verify high"
    );
    for step in ["implement.2", "verify.1"] {
        let prompt = repository.read_record(&format!("prompt.0001.{step}"));
        assert_eq!(prompt.matches(&answer).count(), 1, "{prompt}");
    }
    let task = repository.read_branch_task();
    assert_eq!(task.matches("A fifth.").count(), 1, "{task}");
    assert!(!task.contains(&token), "{task}");
    assert_eq!(repository.list_changed_lines("0001"), "+try 2, +half");
}

#[test]
fn answer_from_workspace_gives_failed_task_a_coder_with_fresh_attempts() {
    let repository = TestRepository::new(
        1,
        "*.implement.[123]) echo broken > 0001.txt ;; *.implement.4) rm 0001.txt; succeed ;;",
    );
    assert_eq!(repository.run_feature_states(4), "parked");
    repository.run_in_workspace("0001", "rowel task answer 0001 'Avoid that word.'");
    assert_eq!(repository.run_feature_states(0), "merged");
    assert!(
        repository
            .list_calls("0001")
            .ends_with("implement high, implement low, verify high")
    );
    assert!(
        repository
            .read_record("prompt.0001.implement.4")
            .contains("<user>\nAvoid that word.\n")
    );
}

#[test]
fn decisions_without_effect_are_refused() {
    let repository = TestRepository::new(3, "0002.implement.*) echo 'QUESTION: Which?' ;;");
    repository.commit_script("rowel task deps 0003 --add 0002");
    assert_eq!(repository.run_feature_states(4), "merged, parked, waiting");
    repository.assert_refused("answer 0001 Yes", "it is merged");
    repository.assert_refused("revert 0002", "no commit of its own on rowel/A");
    for arguments in [
        "answer 0003 Yes",
        "reject 0003 --comment No",
        "revert 0003",
        "diff 0003",
    ] {
        repository.assert_refused(arguments, "has started task 0003");
    }
    let output = repository.run_shell_script("rowel task answer 0002 ' ' 2>&1 || echo exit $?");
    assert!(
        output.contains("the answer is empty") && output.ends_with("exit 2\n"),
        "{output}"
    );
    let output = repository
        .run_shell_script("ROWEL_RUN_ID=1 ROWEL_STEP=verify rowel task answer 0002 Yes 2>&1 || :");
    assert!(output.contains("only a person"), "{output}");
    repository.run_shell_script("rowel task update 0002 cancelled");
    repository.assert_refused("answer 0002 Yes", "task 0002 is cancelled");
}

#[test]
fn live_run_applies_answer_while_another_task_runs_and_starts_dependents() {
    let repository = TestRepository::new(
        3,
        &format!("{QUESTION_CASE} 0002.implement.1) wait_for calls '0003 verify'; succeed ;;"),
    );
    repository.commit_script("rowel task deps 0003 --add 0001");
    let mut run = repository.start_and_wait_for_record(
        "feature run A --parallel 2",
        "stderr",
        "0001 │ parked",
    );
    wait_until("the coder of 0002", || {
        !repository.list_calls("0002").is_empty()
    });
    let output = repository.run_shell_script("rowel task answer 0002 Yes 2>&1 || :");
    assert!(output.contains("it is running"), "{output}");
    assert_ne!(
        repository.submit_decision("answer 0001 'A fifth.'"),
        "deferred"
    );
    assert_eq!(run.0.wait().unwrap().code(), Some(0));
    assert_eq!(repository.list_branch_statuses(), "done done done");
}

#[test]
fn rejection_interrupts_running_agent_and_keeps_its_work() {
    let repository = TestRepository::new(1, "*.implement.1) echo half > half; block ;;");
    let mut run = repository.start_and_wait_for_block("feature run A");
    assert_eq!(repository.list_changed_lines("0001"), "+half");
    repository.submit_decision("reject 0001 --comment 'Use integers.'");
    assert_eq!(run.0.wait().unwrap().code(), Some(0));
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, verify high"
    );
    assert_eq!(repository.list_changed_lines("0001"), "+try 2, +half");
    assert!(
        repository
            .read_record("prompt.0001.implement.2")
            .contains("Use integers.")
    );
}

#[test]
fn rejection_during_merge_check_prevents_that_merge() {
    let repository = TestRepository::new(1, "");
    repository.configure_project("[plan.checks]\ntest = 'sh ~/check.sh'");
    repository.write_file(
        "check.sh",
        "if grep -qs 'status: done' docs/tasks/*; then
           echo > ~/records/blocked; until [ -e ~/records/release ]; do sleep 0.05; done
         fi",
    );
    let mut run = repository.start_and_wait_for_block("feature run A");
    assert_eq!(
        repository.submit_decision("reject 0001 --comment Again."),
        "queued"
    );
    repository.write_file("records/release", "");
    assert_eq!(run.0.wait().unwrap().code(), Some(0));
    assert_eq!(
        repository.run_shell_script("git log --format=%s main..rowel/A"),
        "Update A\n0001: Part 1\n"
    );
    assert_eq!(repository.list_changed_lines("0001"), "+try 1, +try 2");
}

#[test]
fn rejections_around_sigkill_are_each_applied_once() {
    let repository = TestRepository::new(
        1,
        "*.implement.2) sed -i 's/R1. It works/R1. Nothing/' docs/tasks/*; block ;;",
    );
    assert_eq!(repository.run_feature_states(0), "merged");
    repository.submit_decision("reject 0001 --comment First.");
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.submit_decision("reject 0001 --comment Second.");
    assert_eq!(repository.run_feature_states(0), "merged");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, verify high, implement low, implement low, verify high"
    );
    let task = repository.read_branch_task();
    assert!(task.contains("R1. It works"), "{task}");
    for comment in ["First.", "Second."] {
        assert_eq!(task.matches(comment).count(), 1, "{task}");
        for step in ["implement.3", "verify.2"] {
            let prompt = repository.read_record(&format!("prompt.0001.{step}"));
            assert_eq!(
                prompt.matches(&format!("<user>\n{comment}")).count(),
                1,
                "{prompt}"
            );
        }
    }
}

#[test]
fn rejection_rebuilds_reverted_task_that_is_merged_into_checkout() {
    let repository = TestRepository::new(1, "");
    assert_eq!(repository.run_feature_states(0), "merged");
    repository.submit_decision("revert 0001");
    assert_eq!(repository.run_feature_states(4), "waiting");
    repository.run_shell_script("git merge -q rowel/A; grep -q 'status: blocked' docs/features/A*");
    repository.submit_decision("reject 0001 --comment Again.");
    let status = repository.run_json("feature status A");
    assert_eq!(status["tasks"][0]["pending"][0], "reject-task");
    assert_eq!(repository.run_feature_states(0), "merged");
}

#[test]
fn rejection_reopens_feature_that_is_merged_into_checkout() {
    let repository = TestRepository::new(1, "*.implement.2) echo 'QUESTION: Why?' ;;");
    assert_eq!(repository.run_feature_states(0), "merged");
    repository.commit_script("git merge -q --no-ff rowel/A -m Merge; git branch -qD rowel/A; sed -i 's/^status: .*/status: done/' docs/features/A*");
    repository.submit_decision("reject 0001 --comment Again.");
    assert_eq!(repository.run_feature_states(4), "parked");
    assert_eq!(repository.run_feature_states(4), "parked");
    let status = repository.run_json("feature status A");
    assert_eq!(join_field(&status, "question"), "Why?");
    repository.submit_decision("answer 0001 Because.");
    assert_eq!(repository.run_feature_states(0), "merged");
    assert_eq!(repository.list_changed_lines("0001"), "+try 1, +try 3");
}

#[test]
fn diff_and_revert_cover_all_merges_of_task_and_no_other_task() {
    let repository = TestRepository::new(
        2,
        "0001.implement.2) echo second > 0001.txt; mv README NAME ;;",
    );
    assert_eq!(repository.run_feature_states(0), "merged, merged");
    repository.submit_decision("reject 0001 --comment Again.");
    assert_eq!(repository.run_feature_states(0), "merged");
    repository.run_shell_script("rm ~/.local/share/rowel/state.db*");
    insta::assert_snapshot!(repository.run_shell_script("rowel task diff 0001 --stat | sed 's/^ */|/'"), @r"
    |+1     -0  0001.txt
    |+0     -0  README → NAME
    |2 files changed, 1 insertion(+), 0 deletions(-)
    ");
    assert_eq!(repository.list_changed_lines("0001"), "+second");

    let old_tip = repository.run_shell_script("git rev-parse rowel/A");
    for _ in 0..2 {
        assert_eq!(repository.submit_decision("revert 0001"), "applied");
        assert_eq!(
            repository.run_shell_script("git rev-parse rowel/A^"),
            old_tip
        );
    }
    let status = repository.run_json_with_code(0, "feature status A");
    assert!(join_field(&status, "reason").starts_with("it was reverted; `rowel task reject 0001"));
    let report = repository.run_json_with_code(4, "feature run A");
    assert_eq!(join_field(&report, "reason"), "it was reverted");
    assert_eq!(repository.list_branch_files(), "0002.txt README");
    assert_eq!(repository.list_branch_statuses(), "blocked done");
    assert_eq!(
        repository.run_json_with_code(0, "task diff 0001")["source"],
        "reverted"
    );

    repository.submit_decision("reject 0001 --comment 'Start over.'");
    assert_eq!(repository.run_feature_states(0), "merged");
    assert_eq!(repository.list_changed_lines("0001"), "+try 3");
}

#[test]
fn overlapping_later_task_splits_diff_and_refuses_revert() {
    let repository = TestRepository::new(2, "*.implement.*) echo $task-$try > README ;;");
    assert_eq!(repository.run_feature_states(0), "merged, merged");
    repository.submit_decision("reject 0001 --comment Again.");
    repository.assert_refused("revert 0001", "the same lines in README");
    assert_eq!(repository.run_feature_states(0), "merged");
    assert_eq!(
        repository.list_changed_lines("0001"),
        "-Shop, +0001-1, -0002-1, +0001-2"
    );
}

#[test]
fn revert_is_refused_for_dependents_checks_and_checked_out_branch() {
    let repository = TestRepository::new(3, "");
    repository.configure_project("[plan.checks]\ntest = '[ -e 0001.txt ] || [ ! -e 0003.txt ]'");
    repository.commit_script("rowel task deps 0002 --add 0001");
    assert_eq!(repository.run_feature_states(0), "merged, merged, merged");
    repository.assert_refused("revert 0001", "it is a dependency of 0002");
    repository.run_shell_script("git switch -q rowel/A");
    repository.assert_refused("revert 0002", "rowel/A is checked out");
    repository.run_shell_script("git switch -q main");
    repository.submit_decision("reject 0002 --comment Superseded.");
    repository.submit_decision("revert 0002");
    repository.assert_refused("revert 0001", "without its change, the check");
    assert_eq!(repository.run_feature_states(4), "waiting");
    assert_eq!(repository.list_branch_statuses(), "done blocked done");
    repository.submit_decision("revert 0001 --allow-failing-checks");
    assert_eq!(repository.list_branch_files(), "0003.txt README");
}

#[test]
fn live_run_reverts_and_rebuilds_while_another_task_runs() {
    let repository = TestRepository::new(3, "0003.implement.1) wait_for release go; succeed ;;");
    let mut run = repository.start_and_wait_for_record("feature run A", "calls", "0003 implement");
    assert_eq!(repository.submit_decision("revert 0001"), "applied");
    assert_eq!(repository.list_branch_files(), "0002.txt README");
    assert_eq!(
        repository.submit_decision("reject 0002 --comment Again."),
        "queued"
    );
    repository.write_file("records/release", "go");
    assert_eq!(run.0.wait().unwrap().code(), Some(4));
    assert_eq!(repository.list_branch_statuses(), "blocked done done");
    assert_eq!(repository.list_branch_files(), "0002.txt 0003.txt README");
    assert_eq!(repository.list_changed_lines("0002"), "+try 1, +try 2");
}

#[test]
fn diff_of_workspace_is_safe_and_omits_merged_work_of_others() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    assert_eq!(repository.run_feature_states(4), "parked, merged");
    repository.run_in_workspace(
        "0001",
        r"git merge -q --no-commit rowel/A
          printf 'a\033[2Jb\rc\td\r\n' > half; echo '* filter=x diff=x' > .gitattributes
          for key in filter.x.clean diff.x.textconv diff.external core.pager core.fsmonitor; do
            git config $key 'touch ~/records/executed'
          done",
    );
    assert_eq!(
        repository.list_changed_lines("0001"),
        "+* filter=x diff=x, +a\\u{1b}[2Jb\\u{d}c\td"
    );
    assert!(!repository.home.join("records/executed").exists());
    let diff = repository.run_json_with_code(0, "task diff 0001");
    assert_eq!(
        diff["files"][1]["hunks"][0]["lines"][0]["text"],
        "a\x1b[2Jb\rc\td\r"
    );
    repository.run_shell_script("rm -rf ~/.local/share/rowel/worktrees");
    assert_eq!(repository.list_changed_lines("0001"), "+half");
}

#[test]
fn decisions_work_in_subdirectory_of_repository() {
    let repository = TestRepository::new(1, "");
    repository.commit_script("mkdir app; mv .rowel docs app");
    let output = repository.run_shell_script(
        "cd app; { rowel feature run A; rowel task reject 0001 --comment Again.; rowel feature run A; } > /dev/null
         rowel task diff 0001 | grep '^+'; rowel task revert 0001; git ls-tree -r --name-only rowel/A | grep -c txt || :",
    );
    assert_eq!(
        output,
        "+++ b/app/0001.txt\n+try 1\n+try 2\n0001 is reverted on rowel/A, and blocked.\n0\n"
    );
}
