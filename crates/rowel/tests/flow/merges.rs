//! The preflight, the checks that decide a merge, conflicts, and new commits of the base branch.

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

/// Each coder waits until the other has started, so that both work on the same base.
const START_TOGETHER: &str = "wait_for calls '0001 implement'; wait_for calls '0002 implement'";

#[test]
fn preflight_failure_halts_before_dispatch_unless_allowed() {
    let repository = TestRepository::new(1, "");
    for (settings, flags, name) in [
        (
            "[plan]\nsetup = 'exit 1'",
            "--allow-failing-checks",
            "setup",
        ),
        (
            "[plan.checks]\nunit = 'echo no such file; [ -e 0001.txt ]'",
            "",
            "unit",
        ),
    ] {
        repository.configure_project(settings);
        let report = repository.run_json_with_code(4, &format!("feature run A {flags}"));
        assert!(
            report["halted"]
                .as_str()
                .unwrap()
                .starts_with(&format!("preflight: {name} failed")),
            "{report}"
        );
    }
    assert_eq!(repository.read_record("calls"), "");
    repository.run_json_with_code(0, "feature run A --allow-failing-checks");
}

#[test]
fn checks_run_on_clean_checkout_of_merged_commit() {
    let repository = TestRepository::new(2, "");
    let check = "[ -z \"$(git status --porcelain --ignored)\" ] && git rev-parse HEAD >> ~/records/checked; s=$?; echo > litter; echo >> README; exit $s";
    repository.configure_project(&format!("[plan.checks]\ntest = '''{check}'''"));
    repository.run_json_with_code(0, "feature run A --parallel 2");
    for commit in repository
        .run_shell_script("git rev-list main..rowel/A -- '*.txt'")
        .lines()
    {
        assert!(repository.read_record("checked").contains(commit));
    }
    assert_eq!(
        [
            repository.list_branch_files(),
            repository.run_shell_script("git show rowel/A:README")
        ],
        ["0001.txt 0002.txt README", "Shop\n"]
    );
}

#[test]
fn flaky_or_exclusive_check_causes_no_coder_retry() {
    for check in [
        "[ ! -e 0001.txt ] || [ -e ~/records/failed ] || { : > ~/records/failed; false; }",
        "mkdir ~/records/port && sleep 0.3 && rm -r ~/records/port",
    ] {
        let repository =
            TestRepository::new(2, &format!("*.implement.1) {START_TOGETHER}; succeed ;;"));
        repository.configure_project(&format!("[plan.checks]\ntest = '{check}'"));
        repository.run_json_with_code(0, "feature run A --parallel 2");
        assert_eq!(
            repository.read_record("calls").matches("implement").count(),
            2,
            "{check}"
        );
    }
}

#[test]
fn setup_outage_halts_run_without_coder_retry() {
    let repository = TestRepository::new(2, "*.implement.*) : > ~/records/outage; succeed ;;");
    repository.configure_project(
        "[plan]\nsetup = '[ ! -e ~/records/outage ]'\n[plan.checks]\ntest = 'true'",
    );
    assert_eq!(
        join_field(&repository.run_json_with_code(1, "feature run A"), "state"),
        "stopped, waiting"
    );
    assert_eq!(repository.read_record("calls"), "0001 implement low\n");
}

#[test]
fn merge_conflict_is_resolved_checked_and_reviewed_again() {
    let cases = format!(
        "0002.verify.1) wait_for stderr '0001 │ merged'; succeed ;;
        *.implement.*) {START_TOGETHER}; echo $task >> README; succeed ;;
        0002.resolve.1) echo 'Done.' ;;
        0002.resolve.2) echo broken > 0002.txt; printf 'Shop\\n0001\\n0002\\n' > README ;;
        0002.resolve.3) echo fixed > 0002.txt ;;"
    );
    let repository = TestRepository::new(2, &cases);
    assert_eq!(
        repository
            .start_and_wait_for_record("feature run A --parallel 2", "stderr", "0002 │ merged")
            .wait_for_exit_code(),
        Some(0)
    );
    assert_eq!(
        repository.list_calls("0002"),
        "implement low, verify high, resolve low, resolve low, resolve high, verify high"
    );
    assert!(
        repository
            .read_record("prompt.0002.resolve.2")
            .contains("README: it still has conflict markers")
    );
    assert_eq!(
        repository.run_shell_script("git show rowel/A:README"),
        "Shop\n0001\n0002\n"
    );
}

#[test]
fn check_failure_after_merge_returns_task_to_coder() {
    let cases = format!(
        "0002.verify.1) wait_for stderr '0001 │ merged'; succeed ;;
        *.implement.1) {START_TOGETHER}; : > $task.lock; succeed ;;
        0002.implement.2) [ -e 0001.lock ] && rm 0002.lock ;;"
    );
    let repository = TestRepository::new(2, &cases);
    repository.configure_project("[plan.checks]\ntest = '[ $(ls | grep -c lock) -lt 2 ]'");
    assert_eq!(
        repository
            .start_and_wait_for_record("feature run A --parallel 2", "stderr", "0002 │ merged")
            .wait_for_exit_code(),
        Some(0)
    );
    assert!(
        repository
            .read_record("prompt.0002.implement.2")
            .contains("once merged, the check")
    );
    assert_eq!(
        repository.list_branch_files(),
        "0001.lock 0001.txt 0002.txt README"
    );
}

#[test]
fn check_failure_on_plan_edits_parks_task_without_coder_retry() {
    let repository = TestRepository::new(1, "");
    repository.configure_project("[plan.checks]\nformat = '! grep -r P4.*None docs'");
    assert!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "reason")
            .starts_with("its code passes, but")
    );
    repository.configure_project("[plan.checks]\nformat = 'true'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}

/// Merges task 0001, which appends to the README, and commits `base_change` and a second task to
/// `main`.
fn create_diverged_repository(base_change: &str) -> TestRepository {
    let repository = TestRepository::new(1, "0001.implement.*) echo task >> README; succeed ;;");
    repository.run_json_with_code(0, "feature run A");
    repository.add_task("Part 2");
    repository.commit_script(base_change);
    repository
}

#[test]
fn base_branch_conflict_is_resolved_and_reviewed_before_next_task() {
    let repository =
        create_diverged_repository("echo base >> README; echo '# more' >> .rowel/config.toml");
    repository.set_cases(
        "A.resolve.*) echo both > README ;; 0002.implement.*) grep -q both README && succeed ;;",
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("A"), "resolve low, verify high");
    assert!(
        repository
            .read_record("prompt.A.verify.1")
            .contains("\n+both\n")
    );
    repository.run_shell_script(
        "git merge-base --is-ancestor main rowel/A; ! git log -p main..rowel/A | grep '<<<<<<<'",
    );
}

#[test]
fn unresolved_base_merge_halts_and_manual_resolution_is_reviewed() {
    let repository = create_diverged_repository("echo base >> README");
    repository.set_cases("A.resolve.*) echo 'QUESTION: Which line?' ;;");
    assert!(
        repository.run_json_with_code(4, "feature run A")["halted"]
            .as_str()
            .unwrap()
            .ends_with("Which line?")
    );
    repository.run_in_workspace("base", "echo both > README");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        [
            repository.list_calls("A"),
            repository.run_shell_script("git show rowel/A:README")
        ],
        ["resolve low, verify high", "both\n"]
    );
}

#[test]
fn failing_base_branch_halts_without_coder_run() {
    let repository = create_diverged_repository("echo broken > base.txt");
    assert!(
        repository.run_json_with_code(4, "feature run A")["halted"]
            .as_str()
            .unwrap()
            .contains("fresh workspace of main")
    );
    assert_eq!(
        [repository.list_calls("A"), repository.list_branch_files()],
        ["", "0001.txt README"]
    );
}

#[test]
fn plan_committed_after_run_merges_automatically_with_both_edits() {
    let repository = TestRepository::new(0, "");
    repository.add_task("First");
    repository.run_json_with_code(0, "feature run A");
    repository.add_task("Second");
    repository.commit_script("rowel feature update A --section Goal --text 'Sell fruit.'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        [
            repository.list_calls("A"),
            repository.list_branch_statuses()
        ],
        ["", "done done"]
    );
    repository
        .run_shell_script("git merge -q --ff-only rowel/A; grep -q 'Sell fruit.' docs/features/A*");
}

#[test]
fn commits_of_another_branch_are_not_merged() {
    let repository = create_diverged_repository("git switch -qc experiment; echo idea > idea");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_branch_files(), "0001.txt 0002.txt README");
}
