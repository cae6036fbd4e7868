use super::fixture::{TestProject, create_feature_run, list_states};
use crate::TaskState::{Merged, Parked};

/// Both tasks start on the same base, and 0002 reaches the merge queue after 0001 is merged.
const MERGE_SECOND_TASK_LAST: &str =
    "0001.verify.1) wait_for_text calls '0002 verify'; run_default ;;
    0002.verify.1) wait_for_text notes '0001 merged'; run_default ;;";

fn create_project(cases: &str) -> TestProject {
    TestProject::new(2, &format!("{MERGE_SECOND_TASK_LAST}\n{cases}"))
}

#[test]
fn independent_changes_merge_as_one_commit_each_without_second_review() {
    let project = create_project("");
    let report = project.run_feature_with(&create_feature_run(2)).unwrap();
    assert_eq!(list_states(&report), [Merged, Merged]);
    assert_eq!(project.list_calls("0002"), ["implement low", "verify high"]);
    assert_eq!(
        project.run_shell("git log --reverse --format=%s main..rowel/A"),
        "0001: Part 1\n0002: Part 2\nUpdate A\n"
    );
}

#[test]
fn conflict_is_resolved_and_reviewed_again() {
    let project = create_project(
        "*.implement.*) echo $task > README ;; 0002.resolve.*) echo both > README ;;",
    );
    let report = project.run_feature_with(&create_feature_run(2)).unwrap();
    assert_eq!(list_states(&report), [Merged, Merged]);
    assert_eq!(
        project.list_calls("0002"),
        ["implement low", "verify high", "resolve low", "verify high"]
    );
    assert_eq!(project.run_shell("git show rowel/A:README"), "both\n");
}

#[test]
fn unresolved_conflict_parks_task_and_leaves_branch_unchanged() {
    let project =
        create_project("*.implement.*) echo $task > README ;; *.resolve.*) echo Done. ;;");
    let report = project.run_feature_with(&create_feature_run(2)).unwrap();
    assert_eq!(list_states(&report), [Merged, Parked]);
    assert!(report.tasks[1].workspace.as_ref().unwrap().is_dir());
    assert_eq!(project.run_shell("git show rowel/A:README"), "0001\n");
}

#[test]
fn check_that_fails_only_on_merged_tree_returns_task_to_coder() {
    let project = create_project("0002.implement.2) rm 0002.txt; echo moved > other.txt ;;");
    project.configure_project("[plan.checks]\ntest = '[ ! -e 0001.txt ] || [ ! -e 0002.txt ]'");
    let report = project.run_feature_with(&create_feature_run(2)).unwrap();
    assert_eq!(list_states(&report), [Merged, Merged]);
    assert_eq!(
        project.list_calls("0002"),
        [
            "implement low",
            "verify high",
            "implement low",
            "verify high"
        ]
    );
    assert_eq!(project.list_branch_files(), "0001.txt README other.txt");
}
