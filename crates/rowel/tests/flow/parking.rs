use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

const QUESTION_CASE: &str = "0001.implement.1) echo half > half; echo 'QUESTION: Which rate?' ;;";
const ANSWER_SCRIPT: &str =
    "rowel task update 0001 --section 'Q&A' --append --text 'A fifth.'; rowel task update 0001 wip";

#[test]
fn question_parks_task_until_answered() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    assert_eq!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "state"),
        "parked, merged"
    );
    assert_eq!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "reason"),
        "0001 asks: Which rate?"
    );
    assert_eq!(repository.list_calls("0001"), "implement low");
    repository.run_in_workspace(
        "0001",
        &format!("git merge -q --no-commit rowel/A; {ANSWER_SCRIPT}"),
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_branch_statuses(), "done done");
    assert!(
        repository
            .read_record("prompt.0001.implement.2")
            .contains("A fifth.")
    );
    assert_eq!(
        repository.run_shell_script("git show rowel/A:half"),
        "half\n"
    );
}

#[test]
fn resumed_run_applies_answer_given_after_sigkill() {
    let repository = TestRepository::new(2, &format!("{QUESTION_CASE} 0002.implement.1) block ;;"));
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.run_in_workspace("0001", ANSWER_SCRIPT);
    assert_eq!(
        join_field(&repository.run_json_with_code(0, "feature run A"), "state"),
        "merged, merged"
    );
}

#[test]
fn cancelled_task_is_neither_merged_nor_removed() {
    let repository = TestRepository::new(1, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    repository.run_in_workspace("0001", "rowel task update 0001 cancelled");
    assert_eq!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "reason"),
        "0001 is cancelled"
    );
    repository
        .run_rowel("task update 0001 cancelled")
        .expect_success();
    assert_eq!(
        join_field(&repository.run_json_with_code(0, "feature run A"), "state"),
        ""
    );
    assert_eq!(
        repository.run_in_workspace("0001", "cat half; git ls-tree rowel/A half"),
        "half\n"
    );
}

#[test]
fn parked_task_merges_without_coder_run_after_check_is_fixed() {
    let repository = TestRepository::new(1, "");
    repository.configure_project("[plan.checks]\ntest = 'sh check.sh'");
    repository.commit_script("echo '[ ! -e 0001.txt ]' > check.sh");
    repository.run_json_with_code(4, "feature run A");
    repository.commit_script("echo true > check.sh");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, implement low, implement high, verify high"
    );
}

#[test]
fn next_run_includes_check_failure_in_coder_prompt() {
    let repository = TestRepository::new(
        1,
        "*.implement.[123]) echo broken > 0001.txt ;; *.implement.4) rm 0001.txt; succeed ;;",
    );
    repository.run_json_with_code(4, "feature run A");
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0001.implement.4")
            .contains("0001.txt:broken")
    );
    assert_eq!(
        repository.run_shell_script("git grep -c broken rowel/A -- docs"),
        "rowel/A:docs/tasks/0001_part-1.md:1\n",
        "only the command"
    );
}

#[test]
fn context_overflow_parks_task_without_halting_run() {
    let repository = TestRepository::new(2, "0001.*) exit 1 ;;").with_priced_agents();
    repository.write_file(
        "claude.sh",
        repository
            .read_file("claude.sh")
            .replace("API Error: 402", "Prompt is too long"),
    );
    assert_eq!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "state"),
        "parked, merged"
    );
}

#[test]
fn answer_in_checkout_unblocks_task() {
    let repository = TestRepository::new(1, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    repository.commit_script(ANSWER_SCRIPT);
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0001.implement.2")
            .contains("A fifth.")
    );
}

#[test]
fn user_commit_on_parked_task_branch_is_merged() {
    let repository = TestRepository::new(1, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    repository.run_shell_script(
        "git switch -q rowel/A-0001; echo whole > half; git commit -qam Finish; git switch -q main",
    );
    repository.run_in_workspace("0001", &format!("echo note > note; {ANSWER_SCRIPT}"));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository
            .run_shell_script("git show rowel/A:half rowel/A:note; git branch --list 'rowel/A-*'"),
        "whole\nnote\n"
    );
}

#[test]
fn user_edit_after_killed_review_is_reviewed_and_kept() {
    let repository = TestRepository::new(1, "*.verify.1) block ;;");
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.run_in_workspace("0001", "echo edited > README");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:README"),
        "edited\n"
    );
    assert!(
        repository
            .read_record("prompt.0001.verify.2")
            .contains("+edited")
    );
}

#[test]
fn task_file_deleted_by_coder_is_restored() {
    let repository = TestRepository::new(1, "*.implement.1) rm docs/tasks/0001*; succeed ;;");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_branch_statuses(), "done");
}
