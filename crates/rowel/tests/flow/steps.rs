use crate::fixture::{CRITERIA, TestRepository, create_ready_task};
use crate::shell::RowelRunner;

/// Creates a repository whose feature has criteria and no task. The planner's second task needs
/// refinement.
fn create_unplanned_repository() -> TestRepository {
    let repository = TestRepository::new(0, "A.plan.*) cat ~/plan ;; *.refine.*) cat ~/refined ;;");
    let plan = serde_json::json!([create_ready_task("First"), {"name": "Second", "after": [1]}]);
    repository.write_file("plan", format!("Two will do.\n```json\n{plan}\n```"));
    repository.write_file("refined", format!(
        "### Background\nIt is needed.\n### Requirements\n- [ ] R1. It works.\n### Acceptance Criteria\n{CRITERIA}\n\
         ### Design\nOne file.\n### Plan\n- [ ] Write it."
    ));
    repository.run_shell_script(&format!(
        "rowel feature update A --section 'Acceptance Criteria' --text '{CRITERIA}'
         rowel feature update A --section Goal --text 'Sell fruit.'
         rowel feature update A --section Scope --text 'In: fruit. Out: bread.'"
    ));
    repository
}

#[test]
fn next_runs_plan_refine_implement_verify_and_wrap() {
    let repository = create_unplanned_repository();
    insta::assert_snapshot!(repository.get_transcript("next A --auto"), @r"
    Finished: A is wrapped up
    --- stderr
    plan A as planner, since A has 1 scenario and no tasks
      high as planner run ID
    implement 0001 as coder, since 0001 is todo, and waits on nothing
      low as coder run ID
      test passes
    verify 0001 as reviewer, since 0001 is testing
      high as reviewer run ID
    refine 0002 as planner, since 0002 is todo, but Background is missing or empty
      high as planner run ID
    implement 0002 as coder, since 0002 is todo, and waits on nothing
      low as coder run ID
      test passes
    verify 0002 as reviewer, since 0002 is testing
      high as reviewer run ID
    wrap A as coder, since all tasks of A are closed
      low as coder run ID
      test passes
    ");
    assert_eq!(repository.list_statuses(), "done done");
    assert_eq!(repository.run_json("feature list")[0]["status"], "done");
}

pub fn create_repository_with_unrefined_task() -> TestRepository {
    let repository = create_unplanned_repository();
    repository.add_task("Ready");
    repository
        .run_rowel("task create Vague --feature A")
        .expect_success();
    repository
}

#[test]
fn top_ranked_feature_is_refined_but_not_implemented() {
    let repository = create_repository_with_unrefined_task();
    assert_eq!(
        (
            repository.run_rowel("next --task").code,
            repository.read_record("calls")
        ),
        (Some(4), String::new())
    );
    assert_eq!(
        repository.run_json("next --task --dry-run")["step"],
        "refine"
    );
    repository.run_json_with_code(0, "next --task --auto");
    assert_eq!(
        [repository.read_record("calls"), repository.list_statuses()],
        ["0002 refine high\n", "todo todo"]
    );
}

#[test]
fn blocked_task_runs_handover_step() {
    let repository = TestRepository::new(1, "*.handover.*) echo 'Ask Ada for the key.' ;;");
    repository
        .run_rowel("task update 0001 blocked")
        .expect_success();
    assert_eq!(
        repository.run_json_with_code(0, "next 0001")["stop"]["kind"],
        "waiting"
    );
    assert!(
        repository
            .run_rowel("task show 0001")
            .expect_success()
            .contains("Ask Ada for the key.")
    );
    assert_eq!(repository.list_statuses(), "blocked");
}

#[test]
fn failing_lint_selects_fix_and_once_runs_one_step() {
    let repository = TestRepository::new(1, "*.fix.*) echo clean > tidy ;;");
    repository.write_file(
        "shop/.rowel/config.toml",
        "[plan.checks]\nlint = 'test -e tidy'",
    );
    repository.run_json_with_code(0, "next 0001 --once");
    assert_eq!(
        [repository.list_calls("0001"), repository.list_statuses()],
        ["fix low", "todo"]
    );
}

#[test]
fn inline_mode_prints_prompt_and_stops_before_verify() {
    let repository = TestRepository::new(1, "");
    let inline_prompt = repository
        .capture_output(
            repository
                .build_rowel_command("next 0001")
                .env("CLAUDECODE", "1"),
        )
        .expect_success();
    assert!(
        inline_prompt.starts_with("Implement task 0001"),
        "{inline_prompt}"
    );
    assert_eq!(
        (
            repository
                .run_rowel("next 0001 --agent inline")
                .expect_success(),
            repository.read_record("calls")
        ),
        (inline_prompt, String::new())
    );
    repository.run_json_with_code(0, "next 0001 --once");
    assert_eq!(
        repository.run_json_with_code(4, "next 0001 --agent inline")["stop"]["options"][0],
        "rowel next 0001 --agent auto"
    );
}

#[test]
fn custom_prompt_replaces_instructions_but_not_output_format() {
    for command in ["next 0001 --auto", "feature run A"] {
        let repository = TestRepository::new(1, "");
        repository.write_file(
            "shop/.rowel/prompts/implement.md",
            "Implement {id} in verse.",
        );
        repository.run_json_with_code(0, command);
        let prompt = repository.read_record("prompt.0001.implement.1");
        assert!(
            prompt.starts_with("Implement 0001 in verse.\n") && prompt.contains("`### Solution`"),
            "{prompt}"
        );
    }
}

#[test]
fn new_task_does_not_reuse_id_of_deleted_task_with_runs() {
    let repository = TestRepository::new(1, "");
    repository.add_task("Never committed");
    repository.run_json_with_code(0, "next 0002 --once");
    repository.run_shell_script("rm docs/tasks/0002*; rowel feature refresh");
    assert_eq!(repository.run_json("task create Another")["wbs"], "0003");
}
