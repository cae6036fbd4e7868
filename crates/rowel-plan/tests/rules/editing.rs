use rowel_plan::verdict::Verdict;
use rowel_plan::{FeatureStatus, NewFeature, NewTask, Status, WriteMode};

use crate::project::{
    FEATURE_BODY, IMPLEMENTED_TASK_BODY, PASSING_REVIEW, READY_TASK_BODY, TestProject, format_file,
    parse_feature_id, parse_task_id,
};

fn set_status(project: &TestProject, to: Status) -> Result<(), String> {
    project.apply_edit(|editor| editor.set_status(parse_task_id(1), to, None))
}

fn save_review(project: &TestProject, review: &str) {
    let plan = project.load_backlog();
    let verdict = Verdict::from_review(
        parse_task_id(1),
        &plan.read_document(&plan.tasks()[0]).unwrap(),
        review,
    );
    let saved = project.apply_edit(|editor| {
        editor.save_verdict(&verdict);
        Ok(())
    });
    saved.unwrap();
}

#[test]
fn task_transitions_are_checked_and_reopening_deletes_verdict() {
    let project = TestProject::new();
    project.write_task(1, "todo", READY_TASK_BODY);
    assert_eq!(
        set_status(&project, Status::Done).unwrap_err(),
        "invalid status transition of 0001 from todo to done"
    );
    set_status(&project, Status::Wip).unwrap();
    assert_eq!(
        set_status(&project, Status::Testing).unwrap_err(),
        "cannot set status of 0001 to testing: Solution is missing or empty; Testing is missing or empty"
    );
    project.write_task(
        1,
        "wip",
        &format!("{READY_TASK_BODY}{IMPLEMENTED_TASK_BODY}"),
    );
    set_status(&project, Status::Testing).unwrap();
    save_review(&project, "| R1 | UNMET | no sum |");
    assert_eq!(
        set_status(&project, Status::Done).unwrap_err(),
        "status done requires a PASS verdict; verdict of 0001 is FAIL"
    );
    save_review(&project, PASSING_REVIEW);
    for to in [Status::Done, Status::Wip, Status::Testing] {
        set_status(&project, to).unwrap();
    }
    assert_eq!(
        set_status(&project, Status::Done).unwrap_err(),
        "status done requires a PASS verdict; verdict of 0001 is none"
    );
}

#[test]
fn waiver_requires_reason_and_skips_only_verdict() {
    let project = TestProject::new();
    let force = |reason| {
        project.apply_edit(|editor| editor.set_status(parse_task_id(1), Status::Done, Some(reason)))
    };
    project.write_task(1, "testing", READY_TASK_BODY);
    assert!(
        force("Seen live")
            .unwrap_err()
            .contains("Solution is missing")
    );
    project.write_task(1, "testing", IMPLEMENTED_TASK_BODY);
    assert_eq!(force(" ").unwrap_err(), "--reason must not be empty");
    force("Seen live").unwrap();
    assert!(
        project
            .read_file("docs/tasks/0001_t.md")
            .contains("done_forced: true\ndone_reason: \"Seen live\"\n")
    );
}

#[test]
fn feature_requires_closed_tasks_for_verifying_and_pass_for_done() {
    let project = TestProject::new();
    let go =
        |to| project.apply_edit(|editor| editor.set_feature_status(&parse_feature_id("A"), to));
    project
        .write_feature("A", "active", FEATURE_BODY)
        .write_task(1, "wip; feature_id: A", READY_TASK_BODY);
    assert_eq!(
        go(FeatureStatus::Verifying).unwrap_err(),
        "cannot set status of A to verifying: task 0001 is wip"
    );
    project.write_task(1, "done; feature_id: A", READY_TASK_BODY);
    go(FeatureStatus::Verifying).unwrap();
    assert_eq!(
        go(FeatureStatus::Done).unwrap_err(),
        "cannot set status of A to done: no PASS verdict covers \"Total shown\""
    );
    save_review(&project, PASSING_REVIEW);
    go(FeatureStatus::Done).unwrap();
}

#[test]
fn rejects_second_active_p0_feature() {
    let project = TestProject::new();
    project
        .write_feature("A", "active; priority: P0", "")
        .write_feature("B", "backlog; priority: P0", "");
    let result = project.apply_edit(|editor| {
        editor.set_feature_status(&parse_feature_id("B"), FeatureStatus::Active)
    });
    assert_eq!(
        result.unwrap_err(),
        "only one P0 feature can be active, and feature A is already active"
    );
}

#[test]
fn rejects_cyclic_dependency() {
    let project = TestProject::new();
    project
        .write_task(1, "todo; dependencies: [ADR-6, 2]", "")
        .write_task(2, "todo", "")
        .write_task(3, "todo; parent_wbs: 2", "");
    let result = project.apply_edit(|editor| {
        editor.change_dependencies(parse_task_id(3), &[parse_task_id(1)], &[])
    });
    assert_eq!(
        result.unwrap_err(),
        "dependency would create a cycle: 0003 → 0001 → 0002 → 0003"
    );
    project
        .apply_edit(|editor| {
            editor.change_dependencies(parse_task_id(1), &[parse_task_id(3)], &[parse_task_id(2)])
        })
        .unwrap();
    assert_eq!(
        project.load_backlog().tasks()[0]
            .fields
            .get_list("dependencies"),
        ["ADR-6", "0003"]
    );
}

#[test]
fn staged_backlog_reflects_each_edit() {
    let project = TestProject::new();
    project
        .write_feature("A", "backlog", "")
        .write_feature("C", "backlog", "")
        .write_task(1, "todo; feature_id: A", "");
    let edited = project.apply_edit(|editor| {
        let new = NewFeature {
            name: "Tax".into(),
            parent: Some(parse_feature_id("A")),
            ..NewFeature::default()
        };
        let child = editor.create_feature(new)?;
        editor.link_task(parse_task_id(1), Some(&child))?;
        editor.create_task(NewTask {
            name: "Part".into(),
            parent_wbs: Some(parse_task_id(1)),
            ..NewTask::default()
        })?;
        editor.move_feature(&child, Some(&parse_feature_id("C")))?;
        let plan = editor.plan();
        assert_eq!(
            plan.iter_feature_tasks(&child)
                .map(|task| task.wbs)
                .collect::<Vec<_>>(),
            [parse_task_id(1), parse_task_id(2)]
        );
        assert_eq!(
            (
                plan.iter_feature_tasks(&parse_feature_id("A")).count(),
                plan.iter_subtasks(parse_task_id(1)).count()
            ),
            (0, 1)
        );
        assert_eq!(
            plan.iter_child_features(Some(&parse_feature_id("C")))
                .next()
                .unwrap()
                .id,
            parse_feature_id("A1")
        );
        editor.move_feature(&parse_feature_id("C"), Some(&child))
    });
    assert_eq!(
        edited.unwrap_err(),
        "cannot move feature C under A1, which is in its subtree"
    );
}

#[test]
fn duplicate_does_not_inherit_verdict_of_renumbered_task() {
    let project = TestProject::new();
    project.write_task(
        1,
        "testing",
        &format!("{READY_TASK_BODY}{IMPLEMENTED_TASK_BODY}"),
    );
    save_review(&project, PASSING_REVIEW);
    project.write_file(
        "docs/tasks/0001_z.md",
        format_file("Other", "testing", IMPLEMENTED_TASK_BODY),
    );
    project
        .apply_edit(|editor| editor.renumber_task(&editor.plan().tasks()[0].clone()))
        .unwrap();
    assert!(
        set_status(&project, Status::Done)
            .unwrap_err()
            .ends_with("is none")
    );
}

#[test]
fn rejects_edit_over_file_size_limit() {
    let project = TestProject::new();
    project.write_task(1, "todo", "");
    let result = project.apply_edit(|editor| {
        editor.write_section(
            parse_task_id(1),
            "Notes",
            &"a".repeat(8 << 20),
            WriteMode::Replace,
        )
    });
    assert!(
        result
            .unwrap_err()
            .contains("would exceed the file size limit of 8 MiB")
    );
    assert_eq!(
        project.read_file("docs/tasks/0001_t.md"),
        format_file("Sum", "todo", "")
    );
}

#[test]
fn failed_write_rolls_back_other_files() {
    let project = TestProject::new();
    project.write_task(1, "todo", "");
    let result = project.apply_edit(|editor| {
        editor.rename_task(parse_task_id(1), "Other")?;
        editor.create_task(NewTask {
            name: "New".into(),
            ..NewTask::default()
        })?;
        project.write_file("docs/tasks/0002_new.md/in-the-way", "");
        Ok(())
    });
    assert!(result.unwrap_err().starts_with("cannot write"));
    assert_eq!(
        project.read_file("docs/tasks/0001_t.md"),
        format_file("Sum", "todo", "")
    );
}
