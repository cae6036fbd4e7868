use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

#[test]
fn runs_uncommitted_tasks_and_tasks_added_between_runs() {
    let repository = TestRepository::new(0, "");
    repository.add_task("First");
    let checkout = repository.get_checkout_fingerprint();
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.get_checkout_fingerprint(), checkout);
    repository.add_task("Second");
    assert_eq!(
        join_field(&repository.run_json_with_code(0, "feature run A"), "wbs"),
        "0002"
    );
    assert_eq!(
        [
            repository.list_branch_statuses(),
            repository.list_statuses()
        ],
        ["done done", "todo todo"]
    );
}

#[test]
fn merged_feature_branch_restarts_from_head() {
    let repository = TestRepository::new(1, "0002.implement.*) [ -e later ] && succeed ;;");
    repository.run_json_with_code(0, "feature run A");
    repository.run_shell_script("git merge -q rowel/A; echo new > later; git add .; git commit -qm Later; rowel feature update A active");
    repository.add_task("Second");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_branch_statuses(), "done done");
}

#[test]
fn checked_out_feature_branch_is_not_moved() {
    let repository = TestRepository::new(
        1,
        "*.verify.1) echo > ~/records/blocked; wait_for switched yes; succeed ;;",
    );
    let mut running = repository.start_and_wait_for_block("feature run A");
    repository.run_shell_script("git switch -q rowel/A; echo yes > ~/records/switched");
    assert_eq!(running.wait_for_exit_code(), Some(1));
    assert_eq!(
        join_field(&repository.run_json("feature review A"), "reason"),
        "branch rowel/A is checked out in a worktree"
    );
    assert!(
        repository
            .run_rowel("feature run A")
            .stderr
            .contains("rowel/A is checked out")
    );
    assert_eq!(
        repository.run_shell_script("git status --short; git diff main; git switch -q main"),
        ""
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}

#[test]
fn change_on_older_commit_does_not_revert_merged_tasks() {
    let cases = "0002.implement.1) git switch -q main; succeed ;; 0002.implement.2) git switch -q rowel/A-0002; succeed ;;";
    let repository = TestRepository::new(2, cases);
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0002.implement.2")
            .contains("switch back to rowel/A-0002")
    );
    assert_eq!(repository.list_branch_files(), "0001.txt 0002.txt README");
}

#[test]
fn runs_in_subdirectory_with_signing_and_other_hooks_disabled() {
    let mut repository = TestRepository::new(1, "");
    repository.run_shell_script(
        "mkdir 'web app'; git mv docs .rowel 'web app'; git commit -qm Move; git config commit.gpgsign true
             git config core.hooksPath ~/hooks; mkdir ~/hooks",
    );
    std::os::unix::fs::symlink(
        repository.bin.join("rm"),
        repository.home.join("hooks/reference-transaction"),
    )
    .unwrap();
    repository.0.project.push("web app");
    let report = repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        report["tasks"][0]["diff"]["summary"],
        "1 file changed, 1 insertion(+)"
    );
    assert_eq!(
        [
            repository.run_shell_script("git show 'rowel/A:web app/0001.txt'"),
            repository.list_branch_statuses()
        ],
        ["try 1\n", "done"]
    );
}

#[test]
fn parked_task_is_restored_after_workspace_or_git_directory_deletion() {
    for deletion_script in ["rm -r \"$PWD\"", "rm -r .git", "rm -r ../A.git"] {
        let repository = TestRepository::new(1, "*.implement.[123]) echo half > half; exit 1 ;;");
        repository.run_json_with_code(4, "feature run A");
        repository.run_in_workspace("0001", deletion_script);
        repository.run_json_with_code(0, "feature run A");
        assert_eq!(
            repository.run_shell_script("git show rowel/A:README rowel/A:half"),
            "Shop\nhalf\n"
        );
    }
}

#[test]
fn warns_about_uncommitted_plan_files() {
    let repository = TestRepository::new(1, "");
    let prints_warning = || {
        repository
            .run_rowel("feature run A")
            .stderr
            .contains("the plan has uncommitted files")
    };
    assert!(!prints_warning());
    repository.add_task("Second");
    assert!(prints_warning());
}
