use rowel_core::ErrorCategory;

use super::fixture::{TestProject, create_feature_run, list_states};
use crate::TaskState::Merged;
use crate::{Error, TestFileChange, TestFileChangeKind};

#[test]
fn failing_preflight_halts_run_unless_failing_checks_are_allowed() {
    let project = TestProject::new(1, "");
    project.configure_project("[plan.checks]\ntest = '[ -e 0001.txt ]'");
    assert_eq!(
        project.run_feature().halted.unwrap().category,
        ErrorCategory::Decision
    );
    assert!(project.list_calls("0001").is_empty());

    let mut run = create_feature_run(1);
    run.allow_failing_checks = true;
    assert_eq!(
        list_states(&project.run_feature_with(&run).unwrap()),
        [Merged]
    );
}

#[test]
fn diff_gate_reports_every_violation_before_any_check_runs() {
    let project = TestProject::new(
        1,
        "*.implement.1) echo DB_PASSWORD=dummy > .env; : > a.orig; echo : > check.sh ;;
         *.implement.2) rm .env a.orig; git checkout -q check.sh; run_default ;;",
    );
    project.commit_script("echo true > check.sh");
    project.configure_project("[plan.checks]\ntest = 'sh check.sh'");
    let report = project.run_feature();
    let first_attempt = &report.tasks[0].steps[0];
    let paths: Vec<_> = first_attempt
        .violations
        .iter()
        .map(|violation| violation.split_once(':').unwrap().0)
        .collect();
    assert_eq!(paths, [".env", "a.orig", "check.sh"]);
    assert!(first_attempt.checks.is_empty());
    assert_eq!(project.list_branch_files(), "0001.txt README check.sh");
}

#[test]
fn check_that_fails_once_is_repeated_without_coder_retry() {
    let project = TestProject::new(1, "");
    project.configure_project(
        "[plan.checks]\ntest = '[ ! -e 0001.txt ] || [ -e ~/failed ] || { : > ~/failed; false; }'",
    );
    assert_eq!(list_states(&project.run_feature()), [Merged]);
    assert!(project.temp_home.home.join("failed").exists());
    assert_eq!(project.list_calls("0001"), ["implement low", "verify high"]);
}

#[test]
fn deleted_test_is_flagged_in_outcome_and_review_prompt() {
    let project = TestProject::new(1, "*.implement.*) rm cart_test.py; run_default ;;");
    project.commit_script("echo pass > cart_test.py");
    let expected = TestFileChange {
        kind: TestFileChangeKind::TestDeleted,
        path: "cart_test.py".into(),
    };
    assert_eq!(project.run_feature().tasks[0].flags, [expected]);
    assert!(
        project
            .read_prompt("0001.verify.1")
            .contains("test-deleted: cart_test.py")
    );
}

#[test]
fn rejects_invalid_protected_glob_before_run_starts() {
    let project = TestProject::new(1, "");
    project.configure_project("[plan]\nprotected = ['[z-a]']");
    let result = project.run_feature_with(&create_feature_run(1));
    assert!(
        matches!(result, Err(Error::InvalidProtectedGlob(_))),
        "{result:?}"
    );
}
