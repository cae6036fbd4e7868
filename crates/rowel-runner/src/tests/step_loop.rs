use rowel_plan::router::{StopKind, TaskPhase};
use rowel_plan::verdict::ReviewGrade;

use super::fixture::TestProject;
use crate::{NextOptions, StepLoopResult};

const DEFAULT_RUN: NextOptions = NextOptions {
    once: false,
    full: false,
    is_planning_only: false,
    agent: None,
    confirm: None,
};

fn list_verdicts(result: &StepLoopResult) -> Vec<ReviewGrade> {
    result
        .steps
        .iter()
        .filter_map(|step| step.verdict)
        .collect()
}

#[test]
fn failed_check_is_retried_with_its_output_and_then_escalates() {
    let project = TestProject::new(1, "*.implement.*) echo broken $attempt > cart.txt ;;");
    assert!(project.run_next(&DEFAULT_RUN).failure.is_some());
    assert_eq!(
        project.list_calls("0001"),
        ["implement low", "implement low", "implement high"]
    );
    assert!(
        project
            .read_prompt("0001.implement.3")
            .contains("cart.txt:broken 2")
    );
}

#[test]
fn third_rejected_review_ends_loop_with_failure() {
    let result = TestProject::new(1, "*.verify.*) print_review UNMET ;;").run_next(&DEFAULT_RUN);
    assert_eq!(list_verdicts(&result), [ReviewGrade::Fail; 3]);
    assert!(result.failure.is_some());
}

#[test]
fn review_without_tables_is_repeated_without_coder_run() {
    let project = TestProject::new(1, "*.verify.1) echo 'Looks good. PASS' ;;");
    let result = project.run_next(&DEFAULT_RUN);
    assert_eq!(
        list_verdicts(&result),
        [ReviewGrade::Unknown, ReviewGrade::Pass]
    );
    assert_eq!(result.stop.unwrap().kind, StopKind::Finished);
    assert_eq!(
        project.list_calls("0001"),
        ["implement low", "verify high", "verify high"]
    );
}

#[test]
fn blocking_finding_overrides_met_requirements() {
    let cases = "*.verify.1) print_review MET; printf '\\nIssues:\\n- **[P1]** Orders leak\\n' ;;";
    let result = TestProject::new(1, cases).run_next(&DEFAULT_RUN);
    assert_eq!(
        list_verdicts(&result),
        [ReviewGrade::Fail, ReviewGrade::Pass]
    );
}

#[test]
fn question_blocks_task_and_stops_for_decision() {
    let project = TestProject::new(1, "*.implement.*) echo 'QUESTION: Which rate?' ;;");
    assert_eq!(
        project.run_next(&DEFAULT_RUN).stop.unwrap().kind,
        StopKind::Decision
    );
    let task_file = project.run_shell("cat docs/tasks/0001*");
    assert!(task_file.contains("status: blocked"), "{task_file}");
    assert!(task_file.contains("- Q: Which rate?"), "{task_file}");
}

#[test]
fn once_and_declined_confirmation_each_end_loop_after_first_step() {
    for run in [
        NextOptions {
            once: true,
            ..DEFAULT_RUN
        },
        NextOptions {
            confirm: Some(|_| false),
            ..DEFAULT_RUN
        },
    ] {
        let result = TestProject::new(1, "").run_next(&run);
        let steps: Vec<_> = result.steps.iter().map(|record| record.step).collect();
        assert_eq!(steps, [TaskPhase::Implement]);
        assert!(!result.has_ended(), "{result:?}");
    }
}
