//! `rowel build`, and `feature run` on a feature without tasks.

use serde_json::json;

use crate::confirmations::run_with_terminal_input;
use crate::fixture::{CRITERIA, TestRepository, create_ready_task, join_field};
use crate::shell::RowelRunner;

/// Creates a repository without a plan. `cases` precede the planner's answers.
pub fn create_unplanned_repository(cases: &str) -> TestRepository {
    let cases = format!("{cases}\n*.specify.*) cat ~/specification ;;\n*.plan.*) cat ~/plan ;;");
    let repository = TestRepository::new(0, &cases);
    repository.run_shell_script("git rm -qr docs; git commit -q --amend -m Start");
    repository.write_file(
        "specification",
        format!("### Scope\nIn: orders.\nOut: refunds.\n### Acceptance Criteria\n{CRITERIA}\n"),
    );
    repository.write_file(
        "plan",
        json!([create_ready_task("Take orders")]).to_string(),
    );
    repository
}

#[test]
fn goal_is_planned_once_and_built_after_yes() {
    let repository = create_unplanned_repository(
        "*.specify.1) echo hacked >README; echo hacked >~/shop/README; echo 'Sounds good.' ;;",
    );
    let output = repository.run_rowel("build Orders --json");
    assert!(
        output
            .stderr
            .contains("add --yes, or run `rowel feature run A`"),
        "{output}"
    );
    let plan = output.parse_json_with_code(4);
    assert_eq!(
        (&plan["feature"], &plan["criteria"]),
        (&json!("A"), &json!(CRITERIA))
    );
    assert_eq!(join_field(&plan, "name"), "Take orders");
    assert_eq!(
        repository.run_shell_script("git branch --list 'rowel/*'; cat README"),
        "Shop\n"
    );

    let output = run_with_terminal_input(&repository, "build Orders", "n\n");
    assert!(
        output
            .stderr
            .contains("0001 Take orders\nBuild 1 task? [y/N]"),
        "{output}"
    );
    assert_eq!(output.expect_success(), "Nothing was built.\n");
    repository
        .run_rowel("task update 0001 --section Design --text Edited.")
        .expect_success();
    run_with_terminal_input(&repository, "build Orders", "y\n").expect_success();
    assert_eq!(
        repository.list_calls("A"),
        "specify high, specify high, plan high"
    );
    assert!(
        repository
            .read_record("prompt.0001.implement.1")
            .contains("Edited.")
    );
    assert_eq!(repository.list_branch_files(), "0001.txt README");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:README"),
        "Shop\n"
    );

    assert_eq!(
        repository.run_json("build Orders --yes")["tasks"],
        json!([])
    );
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}

#[test]
fn second_build_leaves_out_the_uncommitted_plan_of_the_first() {
    let repository = create_unplanned_repository("");
    repository.run_json("build Orders --plan-only");
    assert_eq!(
        join_field(&repository.run_json("build Refunds --yes"), "state"),
        "merged"
    );
    assert_eq!(
        repository.run_shell_script("git ls-tree -r --name-only rowel/B docs"),
        "docs/features/B_refunds.md\ndocs/tasks/0002_take-orders.md\n"
    );
}

#[test]
fn failed_preflight_and_invalid_options_start_no_planner() {
    let repository = create_unplanned_repository("");
    assert_eq!(
        repository.run_rowel("build Orders --until 2001-01-01").code,
        Some(2)
    );
    assert!(!repository.project.join("docs").exists());
    repository.commit_script("echo broken >old.txt");
    let report = repository.run_json_with_code(4, "build Orders --yes");
    assert!(
        report["halted"]
            .as_str()
            .unwrap()
            .starts_with("preflight: test failed")
    );
    assert_eq!(repository.read_record("calls"), "");
}

#[test]
fn planner_question_waits_for_an_answer_without_another_call() {
    let repository = create_unplanned_repository(
        r"*.specify.1) printf 'QUESTION: Which currency?\n1. EUR\n2. USD\n' ;;
          *.plan.1) echo 'QUESTION: Which store?' ;;",
    );
    repository
        .run_rowel("feature create Orders --goal Orders")
        .expect_success();
    for _ in 0..2 {
        let output = repository.run_rowel("feature run A --json");
        assert!(
            output
                .stderr
                .contains("rowel feature update A --section Notes --append"),
            "{output}"
        );
        assert_eq!(
            output.parse_json_with_code(4)["halted"],
            "A asks: Which currency?\n1. EUR\n2. USD"
        );
    }
    assert_eq!(repository.list_calls("A"), "specify high");
    repository
        .run_rowel("feature update A --section Notes --append --text Francs.")
        .expect_success();
    repository.run_json_with_code(4, "feature run A");
    assert!(
        repository
            .read_record("prompt.A.specify.2")
            .contains("Francs.")
    );

    repository.set_cases("*.specify.1) echo 'QUESTION: Which tax?' ;;\n*.specify.*) cat ~/specification ;;\n*.plan.*) cat ~/plan ;;");
    let output = run_with_terminal_input(&repository, "build Taxes", "None at all.\ny\n");
    assert!(
        output.stderr.contains("The planner asks: Which tax?"),
        "{output}"
    );
    output.expect_success();
    assert!(
        repository
            .read_record("prompt.B.specify.2")
            .contains("- A: None at all.")
    );
}

#[test]
fn killed_planning_resumes_at_its_step() {
    let repository = create_unplanned_repository("*.plan.1) block ;;");
    drop(repository.start_and_wait_for_block("build Orders --yes"));
    assert_eq!(
        join_field(&repository.run_json("build Orders --yes"), "state"),
        "merged"
    );
    assert_eq!(
        repository.list_calls("A"),
        "specify high, plan high, plan high"
    );
}

#[test]
fn planning_counts_in_the_budget() {
    let repository = create_unplanned_repository("").with_priced_agents();
    let report = repository.run_json_with_code(1, "build Orders --yes --budget 0.001");
    assert!(
        report["halted"].as_str().unwrap().contains("--budget"),
        "{report}"
    );
    assert_eq!(repository.read_record("calls"), "A specify high\n");
}

#[test]
fn next_specifies_and_plans_a_goal() {
    let repository = create_unplanned_repository("");
    repository
        .run_rowel("feature create Orders --goal Orders")
        .expect_success();
    assert_eq!(repository.run_json("next A --dry-run")["step"], "specify");
    for _ in 0..2 {
        repository.run_rowel("next A --once").expect_success();
    }
    assert_eq!(repository.list_statuses(), "todo");
}

#[test]
fn task_lists_are_imported_and_run_without_a_planner() {
    let repository = create_unplanned_repository("");
    repository.write_file(
        "shop/specs/tasks.md",
        "# Tasks: Orders\n- [x] T001 Start\n- [ ] T002 Model\n- [ ] T003 Service\n",
    );
    let list = json!({"tasks": [{"id": 1, "title": "Refund"}]});
    repository.write_file(
        "shop/.taskmaster/tasks/tasks.json",
        json!({"master": {"tasks": []}, "next": list}).to_string(),
    );
    repository.write_file("shop/.taskmaster/state.json", r#"{"currentTag": "next"}"#);
    let plan = repository.run_json("build --from specs/tasks.md --plan-only");
    assert_eq!(join_field(&plan, "name"), "T002 Model, T003 Service");
    assert_eq!(repository.read_record("calls"), "");
    for (path, expected) in [
        ("./specs/tasks.md", "merged, merged"),
        (".taskmaster/tasks/tasks.json", "merged"),
    ] {
        let report = repository.run_json(&format!("build --from {path} --yes"));
        assert_eq!(join_field(&report, "state"), expected);
    }
    assert_eq!(repository.list_statuses(), "todo todo todo");
    assert_eq!(repository.read_record("calls").lines().count(), 6);

    repository.write_file("shop/cycle.md", "- [ ] T001 A (depends on T001)");
    for (arguments, expected) in [
        ("cycle.md", "dependency cycle: T001 → T001"),
        ("missing.md", "cannot read missing.md"),
        ("specs/tasks.md --tag next", "--tag applies only to"),
    ] {
        let output = repository.run_rowel(&format!("build --from {arguments}"));
        assert!(
            output.code == Some(2) && output.stderr.contains(expected),
            "{output}"
        );
    }
}

#[test]
fn suggested_merge_succeeds_over_uncommitted_plan_and_keeps_other_features() {
    let repository = create_unplanned_repository("");
    repository.run_rowel("build Orders --yes").expect_success();
    repository.run_rowel("task create Later").expect_success();
    let task = repository.run_json("task show 0001");
    let command = task["run"]["commands"][1].as_str().unwrap();
    repository.run_shell_script(&format!("cd docs && {command}"));
    assert_eq!(repository.run_json("task show 0001")["status"], "done");
    assert_eq!(repository.run_json("task show 0002")["name"], "Later");
}
