use rowel_plan::check::{CheckReport, list_open_blockers};
use rowel_plan::{NewTask, PlanDocument, Status};

use crate::project::{FEATURE_BODY, IMPLEMENTED_TASK_BODY, READY_TASK_BODY, TestProject};

fn join_codes(report: &CheckReport) -> String {
    report
        .findings
        .iter()
        .map(|finding| finding.code)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_task_error_has_expected_code() {
    let complete = format!("{READY_TASK_BODY}{IMPLEMENTED_TASK_BODY}");
    let stale = IMPLEMENTED_TASK_BODY.replace("cart.rs", "src/cart.rs");
    for (front, body, expected, should_pass) in [
        ("done; feature_id: A", complete.clone(), "", true),
        (
            "todo; priority: high",
            READY_TASK_BODY.into(),
            "L1.invalid-field",
            true,
        ),
        (
            "backlog",
            "### Background\n<!-- Why. -->".into(),
            "L2.missing-section",
            true,
        ),
        (
            "testing",
            IMPLEMENTED_TASK_BODY.replace("It passes.", ""),
            "L2.missing-section",
            false,
        ),
        (
            "todo",
            READY_TASK_BODY.replace("R1. ", ""),
            "L3.requirements-format",
            true,
        ),
        (
            "todo",
            READY_TASK_BODY.replace("- [ ] Total", "Scenario: Total"),
            "L3.ac-format",
            true,
        ),
        (
            "todo",
            READY_TASK_BODY.replace("- Add it", "Add it"),
            "L3.plan-format",
            true,
        ),
        (
            "backlog",
            "### Background\n```\n### Notes\n".into(),
            "L3.unclosed-block",
            true,
        ),
        (
            "testing",
            IMPLEMENTED_TASK_BODY.replace(":1", ""),
            "L3.solution-file-line",
            false,
        ),
        (
            "done",
            IMPLEMENTED_TASK_BODY.replace("P4", "Low"),
            "L3.review-priority-table",
            false,
        ),
        ("testing", stale.clone(), "L4.stale-anchor", true),
        ("done", stale, "", true),
        (
            "todo; dependencies: [7]",
            complete.clone(),
            "L4.dependency-not-found",
            false,
        ),
        (
            "todo; dependencies: [1]",
            complete.clone(),
            "L4.dependency-cycle",
            false,
        ),
        (
            "todo; parent_wbs: 7",
            complete.clone(),
            "L4.parent-not-found",
            false,
        ),
        (
            "todo; feature_id: Z",
            complete.clone(),
            "L4.feature-not-found",
            false,
        ),
        (
            "todo; feature_id: A",
            complete.replace("Total shown", "Other"),
            "L4.unmatched-scenario",
            true,
        ),
        (
            "todo; feature_id: A",
            complete.replace("Total shown", "R2 — TOTAL shown [core]"),
            "",
            true,
        ),
    ] {
        let project = TestProject::new();
        let reports = project
            .write_feature("A", "active", FEATURE_BODY)
            .write_task(1, front, &body)
            .load_backlog()
            .check_tasks(None);
        assert_eq!(
            (&*join_codes(&reports[0]), reports[0].pass),
            (expected, should_pass),
            "{front}\n{body}"
        );
    }
}

#[test]
fn reports_cycle_only_for_open_cycle_members() {
    let project = TestProject::new();
    for (number, status, dependency) in [
        (1, "todo", 2),
        (2, "todo", 1),
        (3, "todo", 1),
        (4, "todo", 5),
        (5, "todo", 6),
        (6, "done", 4),
    ] {
        project.write_task(
            number,
            &format!("{status}; dependencies: [{dependency}]"),
            READY_TASK_BODY,
        );
    }
    let reports = project.load_backlog().check_tasks(Some(Status::Todo));
    assert_eq!(
        reports.iter().map(|report| report.pass).collect::<Vec<_>>(),
        [false, false, true, true, true, true]
    );
}

#[test]
fn spur_settings_override_severity() {
    let project = TestProject::new();
    project.write_file(
        ".spur/config.yaml",
        "tasks:\n  severity: {L2.missing-section: off, L1.invalid-field: error}\n",
    );
    let reports = project
        .write_task(1, "todo; priority: high", "")
        .load_backlog()
        .check_tasks(None);
    assert_eq!(
        (&*join_codes(&reports[0]), reports[0].pass),
        ("L1.invalid-field", false)
    );
}

#[test]
fn p1_finding_blocks_until_resolved() {
    let rows = "| P1 | Lost sum | open |\n| 2 | P1 | Bad tax | no fix yet |\n| Race | **P1** | open |\n| P1 | Slow | Fixed |\n| P1 | No findings | — |\n| P2 | Names | open |";
    assert_eq!(
        list_open_blockers(&PlanDocument::from_agent_output(&format!(
            "### Review\n{rows}"
        ))),
        ["Lost sum", "Bad tax", "Race"]
    );
}

#[test]
fn composed_and_decomposed_accents_match() {
    let project = TestProject::new();
    let name = "Re\u{301}sume\u{301} ✔\u{fe0f}";
    project.write_feature(
        "A",
        "active",
        &FEATURE_BODY.replace("Total shown", "Résumé"),
    );
    project.write_task(
        1,
        "todo; feature_id: A",
        &READY_TASK_BODY.replace("Total shown", name),
    );
    assert_eq!(join_codes(&project.load_backlog().check_tasks(None)[0]), "");
    project
        .apply_edit(|editor| {
            editor.create_task(NewTask {
                name: name.into(),
                ..NewTask::default()
            })
        })
        .unwrap();
    assert_eq!(
        project.load_backlog().tasks()[1].path.to_str(),
        Some("docs/tasks/0002_résumé.md")
    );
}
