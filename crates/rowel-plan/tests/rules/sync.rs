use rowel_plan::FeatureStatus;
use rowel_plan::sync::FeatureSyncMode;

use crate::project::{FEATURE_BODY, TestProject, parse_feature_id};

fn create_project(status: &str, body: &str, tasks: &str) -> TestProject {
    let project = TestProject::new();
    project.write_feature("A", status, body);
    for (status, number) in tasks.split_whitespace().zip(1..) {
        project.write_task(number, &format!("{status}; feature_id: A"), "");
    }
    project
}

#[test]
fn sync_applies_status_implied_by_tasks() {
    for (from, body, tasks, to) in [
        ("active", FEATURE_BODY, "", "active"),
        ("backlog", FEATURE_BODY, "todo", "backlog"),
        ("backlog", FEATURE_BODY, "todo testing", "active"),
        ("active", FEATURE_BODY, "done blocked", "blocked"),
        ("backlog", FEATURE_BODY, "done cancelled", "done"),
        ("active", FEATURE_BODY, "cancelled", "active"),
        ("backlog", "", "done", "active"),
        ("cancelled", FEATURE_BODY, "wip", "cancelled"),
    ] {
        let project = create_project(from, body, tasks);
        project
            .apply_edit(|editor| {
                editor.sync_feature_status(&parse_feature_id("A"), FeatureSyncMode::KeepDone)
            })
            .unwrap();
        assert_eq!(
            project.load_backlog().features()[0].status.to_string(),
            to,
            "{from} with {tasks}"
        );
    }
}

#[test]
fn reopening_requires_force() {
    let project = create_project("done", FEATURE_BODY, "todo");
    for (mode, status) in [
        (FeatureSyncMode::KeepDone, FeatureStatus::Done),
        (FeatureSyncMode::ReopenDone, FeatureStatus::Active),
    ] {
        assert_eq!(
            project
                .apply_edit(|editor| editor.sync_feature_status(&parse_feature_id("A"), mode))
                .unwrap()
                .1,
            mode == FeatureSyncMode::ReopenDone
        );
        assert_eq!(project.load_backlog().features()[0].status, status);
    }
}

#[test]
fn unreadable_task_keeps_feature_open() {
    let project = create_project("active", FEATURE_BODY, "done");
    let plan = project
        .write_task(2, "wip; <<<<<<< HEAD; feature_id: A", "")
        .load_backlog();
    let proposal = plan.propose_status(&plan.features()[0]);
    assert_eq!(
        (proposal.to, proposal.gate_blocked),
        (FeatureStatus::Active, true)
    );
    assert_eq!(
        plan.rank_features().gated[0].reason,
        "blocked: docs/tasks/0002_t.md cannot be read"
    );
}
