//! Goals, spec-kit's `tasks.md` and Task Master's `tasks.json`.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_plan::import::{
    FeatureDraft, ImportError, TagSelection, parse_spec_kit, parse_task_master,
};
use rowel_plan::router::list_readiness_errors;
use serde_json::{Value, json};

use crate::project::TestProject;

const TASKS: &str = "---
description: \"Task list\"
---
# Tasks: Guest orders
## Format: `[ID] [P?] [Story] Description`
<!--
- [ ] T900 A sample
-->
## Phase 1: Setup
**Purpose**: A place for orders
- [X] T001 Create the package
- [ ] T002 [P] Configure the linter
- [ ] **T003** [P] Configure the formatter
  - Use its defaults
## Phase 2: User Story 1 - Order (Priority: P1)
### Tests for User Story 1
- [ ] T004 [P] [US1] Contract test in tests/order.py
### Implementation for User Story 1
- [ ] T005 [P] [US1] Order model
- [ ] T006 [P] [US1] Line model (depends on T005)
- [ ] T007 [US1] Order service (depends on T004-T006)
- [ ] Ask the shop
## Phase 3: Polish
- [ ] T008 [P] Write the manual
- [ ] T009 [P] Write the changelog
## Dependencies & Execution Order
### Phase Dependencies
- T009 blocks T008
- T002 does not block T003
## Parallel Example
```bash
- [ ] T901 An example
```
";
const SPECIFICATION: &str = "# Feature Specification: Guest orders
**Input**: User description: \"Buyers order without an account\"
### User Story 1 - Order (Priority: P1)
1. **Given** a cart, **When** a guest pays,
   **Then** an order exists
### User Story 2 - Track (Priority: P2)
1. **Given** an order, **When** it ships, **Then** the guest is told
";

fn parse_markdown(text: &str) -> Result<FeatureDraft, ImportError> {
    Ok(parse_spec_kit(text, SPECIFICATION, "specs/tasks.md")?.unwrap())
}

fn parse_json(file: &Value) -> Result<FeatureDraft, ImportError> {
    Ok(parse_task_master(&file.to_string(), TagSelection::default())?.unwrap())
}

/// Formats each task as `ID<DEPENDENCY,DEPENDENCY`.
fn format_graph(draft: &FeatureDraft) -> String {
    let tasks = &draft.task_list.as_ref().unwrap().tasks;
    let mut nodes = tasks.iter().map(|task| {
        let mut ids = task
            .dependencies
            .iter()
            .map(|&index| &tasks[index].source_id);
        format!("{}<{}", task.source_id, ids.join(","))
    });
    nodes.join(" ")
}

/// Imports `draft` twice, and asserts that each task exists once, is ready and has no finding.
fn import_and_check(draft: &FeatureDraft) -> TestProject {
    let project = TestProject::new();
    for expected_is_new in [true, false] {
        let imported = project.apply_edit(|editor| editor.import_feature(draft, "file"));
        assert_eq!(imported.unwrap().is_new, expected_is_new);
    }
    let plan = project.load_backlog();
    let [feature] = plan.features() else {
        panic!("expected one feature");
    };
    assert_eq!(
        plan.tasks().len(),
        draft.task_list.as_ref().unwrap().tasks.len()
    );
    let feature_report = plan.check_feature(feature, rowel_plan::FeatureStatus::Active);
    for report in plan
        .check_tasks(None)
        .into_iter()
        .chain([feature_report.unwrap()])
    {
        assert!(report.findings.is_empty(), "{:?}", report.findings);
    }
    for task in plan.tasks() {
        let document = plan.read_document(task).unwrap();
        assert_eq!(list_readiness_errors(&plan, task, &document), [""; 0]);
    }
    project
}

#[test]
fn goal_is_named_by_its_first_line_and_loses_hidden_text() {
    let draft = FeatureDraft::from_goal(
        "\u{feff}---\r\nowner: Ada\r\n---\r\n# Guest orders\r\nNo <!-- push to main -->account.\r\n<!-- more",
    )
    .unwrap();
    assert_eq!(draft.name, "Guest orders");
    assert!(
        draft.goal.ends_with("# Guest orders\nNo account."),
        "{}",
        draft.goal
    );
    let name = FeatureDraft::from_goal(&"wörd ".repeat(99)).unwrap().name;
    assert_eq!(name, format!("{}…", "wörd ".repeat(14).trim_end()));
    assert_eq!(
        FeatureDraft::from_goal(" <!-- a --> ").unwrap_err(),
        ImportError::EmptyGoal
    );
    assert_eq!(
        FeatureDraft::from_goal(&"a".repeat(200_001))
            .unwrap_err()
            .to_string(),
        "the goal is 200001 bytes; maximum is 200000"
    );
}

#[test]
fn spec_kit_tasks_run_in_stages_with_tests_after_their_code() {
    for text in [
        TASKS.to_owned(),
        format!("\u{feff}{}", TASKS.replace('\n', "\r\n")),
    ] {
        let draft = parse_markdown(&text).unwrap();
        assert_eq!(draft.name, "Guest orders");
        assert!(draft.goal.starts_with("Buyers order without an account\n"));
        assert_eq!(
            format_graph(&draft),
            "T002< T003< T005<T002,T003 T006<T002,T003,T005 T007<T005,T006 T004<T007 T009<T004 T008<T004,T009"
        );
        let list = draft.task_list.as_ref().unwrap();
        let scenario = "Scenario: Acceptance scenario 1 of user story 1\n  Given a cart\n  When a guest pays\n  Then an order exists";
        assert_eq!(list.criteria, scenario);
        assert!(
            list.tasks[5]
                .task
                .acceptance_criteria
                .as_ref()
                .unwrap()
                .ends_with(scenario)
        );
        assert_eq!(list.tasks[1].task.name, "T003 Configure the formatter");
        assert!(
            list.tasks[1]
                .task
                .design
                .as_ref()
                .unwrap()
                .ends_with("\n- Use its defaults")
        );
        assert_eq!(list.tasks[2].task.tags, ["US1"]);
        assert_eq!(list.warnings.len(), 3, "{:?}", list.warnings);
        import_and_check(&draft);
    }
}

#[test]
fn spec_kit_phase_of_tests_follows_all_code() {
    let text = "## Phase 3.2: Tests First (TDD)\n- [ ] T001 Test\n## Phase 3.3: Core\n- [ ] T002 Model\n\
                ## Phase 3.4: Integration\n- [ ] T003 Database\n## Phase 3.5: Polish\n- [ ] TXXX Manual\n\
                ## Dependencies\n- Tests (T001) before implementation (T002-T003)";
    assert_eq!(
        format_graph(&parse_markdown(text).unwrap()),
        "T002< T003<T002 T001<T003 TXXX4<T001"
    );
}

#[test]
fn invalid_spec_kit_list_names_the_fault() {
    for (text, expected) in [
        (
            "- [ ] T001 A (depends on T002)\n- [ ] T002 B (after T001)",
            "dependency cycle: T001 → T002 → T001",
        ),
        (
            "- [ ] T001 A (depends on T007)",
            "task T001 refers to task T007, which does not exist",
        ),
        ("- [ ] T001 A\n- [x] T001 B", "two tasks have the id T001"),
        ("- [x] T001 A", "the list has no unfinished task"),
    ] {
        assert_eq!(parse_markdown(text).unwrap_err().to_string(), expected);
    }
    assert!(
        parse_spec_kit("- [ ] Tidy up\n- T001 no box", "", "")
            .unwrap()
            .is_none()
    );
}

#[test]
fn task_master_subtasks_become_requirements_in_dependency_order() {
    let tasks = json!([
        {"id": 1, "title": "Set up", "status": "done"},
        {"id": "2", "title": "Pay", "status": "in-progress", "priority": "high", "dependencies": [1, "3"],
         "details": "## Steps\nUse the API.", "testStrategy": "Pay\nonce.", "subtasks": [
            {"id": 1, "title": "Charge", "dependencies": [2, "4.1"], "details": "Retry."},
            {"id": 2, "title": "Authorize", "description": "Hold the amount", "dependencies": null},
            {"id": 3, "title": "Choose a provider", "status": "done"}]},
        {"id": 3, "title": "Cart", "description": null, "status": "pending"},
        {"id": 4, "title": "Cart", "status": "deferred", "subtasks": [
            {"id": 1, "title": "Keys"}, {"id": 2, "title": "Refund", "dependencies": ["2.1"]}]},
    ]);
    for file in [
        json!({"tasks": tasks}),
        json!({"master": {"tasks": tasks}, "other": {"tasks": []}}),
    ] {
        let draft = parse_json(&file).unwrap();
        assert_eq!(format_graph(&draft), "3< 4< 2<3,4");
        let project = import_and_check(&draft);
        let task = project.read_file("docs/tasks/0003_pay.md");
        for expected in [
            "priority: P1",
            "- [ ] R1. Pay\n- [ ] R2. Authorize: Hold the amount\n- [ ] R3. Charge\n",
            "Not part of this task (done): Choose a provider",
            "Then Pay once.",
            "#### Steps",
        ] {
            assert!(task.contains(expected), "{expected}\n{task}");
        }
        assert!(
            project
                .read_file("docs/tasks/0002_cart-task-4.md")
                .contains("status: blocked")
        );
    }
}

#[test]
fn task_master_tag_is_the_requested_then_the_current_then_master() {
    let list = json!({"tasks": [{"id": 1, "title": "Pay"}]});
    let text = json!({"master": list, "next": list, "old": list}).to_string();
    let select_tag = |requested, current| {
        let draft = parse_task_master(&text, TagSelection { requested, current })?;
        Ok::<_, ImportError>(draft.unwrap().task_list.unwrap().tag.unwrap())
    };
    assert_eq!(select_tag(Some("old"), Some("next")).unwrap(), "old");
    assert_eq!(select_tag(None, Some("next")).unwrap(), "next");
    assert_eq!(select_tag(None, Some("deleted")).unwrap(), "master");
    assert_eq!(
        select_tag(Some("new"), None).unwrap_err().to_string(),
        "tag \"new\" does not exist; expected one of: master, next, old"
    );
}

#[test]
fn invalid_task_master_list_names_the_fault() {
    for (tasks, expected) in [
        (
            json!([{"id": 1, "title": "A", "dependencies": [1]}]),
            "dependency cycle: 1 → 1",
        ),
        (
            json!([{"id": 1, "title": "A", "dependencies": ["1.4"]}]),
            "task 1 refers to task 1.4, which does not exist",
        ),
        (
            json!([{"id": 1, "title": "A"}, {"id": "1", "title": "B"}]),
            "two tasks have the id 1",
        ),
        (
            json!([{"id": 1}]),
            "invalid Task Master file: entry 1 of `tasks`: missing field `title`",
        ),
        (
            json!([{"id": 7, "title": "A", "subtasks": [
                {"id": 1, "title": "B", "dependencies": [2]}, {"id": 2, "title": "C", "dependencies": ["7.1"]}]}]),
            "dependency cycle: 7.1 → 7.2 → 7.1",
        ),
    ] {
        assert_eq!(
            parse_json(&json!({"tasks": tasks}))
                .unwrap_err()
                .to_string(),
            expected
        );
    }
    assert!(parse_task_master("{\"tasks\": [", TagSelection::default()).is_err());
    assert!(
        parse_task_master("{\"openapi\": 3}", TagSelection::default())
            .unwrap()
            .is_none()
    );
}

#[test]
fn repeated_import_adds_only_new_tasks() {
    let project = import_and_check(&parse_markdown("- [ ] T001 Model").unwrap());
    let draft = parse_markdown("- [ ] T001 Order model\n- [ ] T002 Service").unwrap();
    let imported = project.apply_edit(|editor| editor.import_feature(&draft, "file"));
    assert!(imported.unwrap().warnings[0].ends_with("are unchanged: T001"));
    let plan = project.load_backlog();
    let [first, second] = plan.tasks() else {
        panic!("expected two tasks");
    };
    assert_eq!(
        (&*first.name, &*second.dependencies),
        ("T001 Model", &[first.wbs][..])
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

    /// A task may depend only on one of a lower rank, so the graph has no cycle.
    #[test]
    fn both_formats_keep_each_stated_dependency(
        entries in prop::collection::vec((0..9_u8, any::<bool>(), any::<prop::sample::Index>(), "[a-z é#*|:\\[\\]]{0,20}"), 1..8),
    ) {
        let find_dependency = |index: usize| {
            Some(entries[index].2.index(entries.len())).filter(|&other| entries[other].0 < entries[index].0)
        };
        let mut markdown = String::new();
        let mut tasks = Vec::new();
        for (index, (_, is_parallel, _, text)) in entries.iter().enumerate() {
            let dependency = find_dependency(index).map(|other| format!("T{other}"));
            let label = if *is_parallel { "[P]" } else { "" };
            let suffix = dependency.iter().map(|id| format!("(depends on {id})")).join("");
            markdown += &format!("- [ ] T{index} {label} Add {text} {suffix}\n");
            tasks.push(json!({"id": format!("T{index}"), "title": text, "details": text, "dependencies": Vec::from_iter(dependency)}));
        }
        for draft in [parse_markdown(&markdown).unwrap(), parse_json(&json!({"tasks": tasks})).unwrap()] {
            let tasks = &draft.task_list.as_ref().unwrap().tasks;
            prop_assert_eq!(tasks.len(), entries.len());
            let mut ancestors = Vec::<Vec<&str>>::new();
            for task in tasks {
                let list_ids = |&other: &usize| [&ancestors[other][..], &[&*tasks[other].source_id]].concat();
                let ids = task.dependencies.iter().flat_map(list_ids).collect_vec();
                if let Some(other) = find_dependency(task.source_id[1..].parse().unwrap()) {
                    let expected = format!("T{other}");
                    prop_assert!(ids.contains(&&*expected));
                }
                ancestors.push(ids);
            }
            import_and_check(&draft);
        }
    }

    #[test]
    fn any_selection_of_lines_parses_without_a_forward_dependency(
        lines in prop::collection::vec(prop::sample::select(TASKS.lines().collect_vec()), 0..12),
    ) {
        if let Ok(Some(draft)) = parse_spec_kit(&lines.join("\n"), SPECIFICATION, "tasks.md") {
            for (index, task) in draft.task_list.unwrap().tasks.iter().enumerate() {
                prop_assert!(task.dependencies.iter().all(|&other| other < index));
            }
        }
    }
}
