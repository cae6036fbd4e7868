use rowel_plan::router::{NextStep, ProjectCheckResults, RouterInput, select_next_step};

use crate::project::{FEATURE_BODY, IMPLEMENTED_TASK_BODY, READY_TASK_BODY, TestProject};

/// Returns the step or stop kind and its subject, such as `implement 0001` or `Waiting A`.
fn select_step_with_probes(
    project: &TestProject,
    target: &str,
    probes: ProjectCheckResults,
) -> String {
    let plan = project.load_backlog();
    let next_step = select_next_step(
        &plan,
        &RouterInput {
            probes,
            ..RouterInput::load(&plan, plan.resolve_target(target).unwrap()).unwrap()
        },
    );
    // The JSON format is stored in journals, so each result must survive a round trip.
    let json = serde_json::to_value(next_step).unwrap();
    let subject = json["task"].as_str().or(json["feature"].as_str()).unwrap();
    match serde_json::from_value(json.clone()).unwrap() {
        NextStep::Run(step) => format!("{} {subject}", step.phase),
        NextStep::Stop(stop) => format!("{:?} {subject}", stop.condition.kind),
    }
}

fn select_step(project: &TestProject, target: &str) -> String {
    select_step_with_probes(project, target, ProjectCheckResults::default())
}

#[test]
fn selects_step_for_each_task_state() {
    for (front, body, expected) in [
        ("backlog", READY_TASK_BODY, "refine"),
        ("todo", READY_TASK_BODY, "implement"),
        ("todo", "", "refine"),
        ("wip", "", "implement"),
        ("wip", "### Plan\nProse.", "refine"),
        ("testing", IMPLEMENTED_TASK_BODY, "verify"),
        (
            "testing",
            "### Review\n| P1 | Lost sum | open |",
            "Decision",
        ),
        ("blocked", "", "handover"),
        ("done", "", "wrap"),
        ("cancelled", "", "Finished"),
        (
            "todo; dependencies: [2, ADR-6]",
            READY_TASK_BODY,
            "implement",
        ),
        ("todo; dependencies: [3]", READY_TASK_BODY, "Waiting"),
        ("todo; dependencies: [4]", READY_TASK_BODY, "Decision"),
        ("todo; dependencies: [9]", READY_TASK_BODY, "Decision"),
        ("todo; dependencies: [5]", READY_TASK_BODY, "Decision"),
        ("todo; feature_id: A", READY_TASK_BODY, "Decision"),
    ] {
        let project = TestProject::new();
        project
            .write_task(2, "done", "")
            .write_task(3, "wip", "")
            .write_task(4, "cancelled", "")
            .write_task(5, "todo; dependencies: [1]", "");
        project
            .write_feature("A", "active", "## Acceptance Criteria\nTBD")
            .write_task(1, front, body);
        assert_eq!(
            select_step(&project, "1"),
            format!("{expected} 0001"),
            "{front}\n{body}"
        );
    }
}

#[test]
fn probe_failures_change_step_or_require_decision() {
    for (status, lint_fails, tests_fail, expected) in [
        ("todo", true, false, "fix"),
        ("todo", false, true, "implement"),
        ("wip", false, true, "unit"),
        ("wip", true, true, "Decision"),
        ("testing", false, true, "unit"),
        ("testing", true, false, "verify"),
    ] {
        let actual = select_step_with_probes(
            TestProject::new().write_task(1, status, READY_TASK_BODY),
            "1",
            ProjectCheckResults {
                lint_fails,
                tests_fail,
            },
        );
        assert_eq!(
            actual,
            format!("{expected} 0001"),
            "{status} {lint_fails} {tests_fail}"
        );
    }
}

#[test]
fn coverage_failure_selects_unit_step() {
    let project = TestProject::new();
    project.write_file(
        ".rowel/run/0001-verdict.json",
        r#"{"wbs": "0001", "verdict": "FAIL", "reasons": ["Coverage is low"]}"#,
    );
    assert_eq!(
        select_step(project.write_task(1, "testing", IMPLEMENTED_TASK_BODY), "1"),
        "unit 0001"
    );
}

#[test]
fn selects_step_for_each_feature_state() {
    for (status, body, tasks, expected) in [
        (
            "active",
            FEATURE_BODY,
            &["backlog", "todo", "wip", "testing"][..],
            "verify 0004",
        ),
        (
            "active",
            FEATURE_BODY,
            &["blocked", "todo; dependencies: [1]", "todo"],
            "implement 0003",
        ),
        (
            "active",
            FEATURE_BODY,
            &["todo; dependencies: [9]"],
            "Waiting A",
        ),
        ("backlog", FEATURE_BODY, &[], "plan A"),
        ("backlog", "", &[], "Decision A"),
        ("active", FEATURE_BODY, &["done", "cancelled"], "wrap A"),
        ("active", FEATURE_BODY, &["done", "nonsense"], "Decision A"),
        ("active", FEATURE_BODY, &["cancelled"], "Decision A"),
        ("blocked", FEATURE_BODY, &["todo"], "Waiting A"),
        ("done", FEATURE_BODY, &["todo"], "Finished A"),
    ] {
        let project = TestProject::new();
        project
            .write_feature("A", status, body)
            .write_task(9, "wip", "");
        for (front, number) in tasks.iter().zip(1..) {
            project.write_task(number, &format!("{front}; feature_id: A"), READY_TASK_BODY);
        }
        assert_eq!(
            select_step(&project, "A"),
            expected,
            "{status} with {tasks:?}"
        );
    }
}

#[test]
fn full_flag_replaces_implement_and_warns_otherwise() {
    let project = TestProject::new();
    let plan = project
        .write_task(1, "todo", READY_TASK_BODY)
        .write_task(2, "backlog", "")
        .load_backlog();
    let full = |target| {
        let next_step = select_next_step(
            &plan,
            &RouterInput {
                is_full_requested: true,
                ..RouterInput::load(&plan, plan.resolve_target(target).unwrap()).unwrap()
            },
        );
        let NextStep::Run(step) = next_step else {
            panic!("expected a step: {next_step:?}")
        };
        (step.phase.to_string(), step.warnings.len())
    };
    assert_eq!(
        [full("1"), full("2")],
        [("full".into(), 0), ("refine".into(), 1)]
    );
}
