use rowel_plan::{NewTask, Status};

use crate::project::{TestProject, format_file, parse_feature_id, parse_task_id};

fn create_task(project: &TestProject) -> Result<String, String> {
    let new = NewTask {
        name: "New".into(),
        ..NewTask::default()
    };
    project.apply_edit(|editor| {
        let task_id = editor.create_task(new)?;
        Ok(editor.plan().get_task(task_id)?.path.display().to_string())
    })
}

#[test]
fn parses_legacy_keys_and_values() {
    let project = TestProject::new();
    let dependencies = "[ADR-006, task-0013, 14, 0015_cart.md, '0016 (tax)', 2 weeks, 2026-05-01]";
    let text = format!(
        "---\ntitle: Old\nStatus: In_Progress\nfeature-id: b2\ndependencies: {dependencies}\n---\n"
    );
    let plan = project
        .write_file("docs/tasks-2025/0007-old.MD", text)
        .load_backlog();
    let task = plan.get_task(parse_task_id(7)).unwrap();
    assert_eq!(
        (&*task.name, task.status, &task.feature),
        ("Old", Status::Wip, &Some(parse_feature_id("B2")))
    );
    assert_eq!(task.dependencies, [13, 14, 15, 16].map(parse_task_id));
}

#[test]
fn parses_front_matter_across_read_boundary() {
    let project = TestProject::new();
    for padding in 970..1030 {
        let text = format!(
            "---\nname: Café\nnote: {}\ntags: [é]\nstatus: wip\n---\n",
            "a".repeat(padding)
        );
        let plan = project
            .write_file("docs/tasks/0001_cart.md", text)
            .load_backlog();
        assert_eq!(
            plan.get_task(parse_task_id(1)).unwrap().status,
            Status::Wip,
            "{padding}"
        );
    }
}

#[test]
fn reports_misnamed_task_files() {
    let project = TestProject::new();
    for name in [
        "cart.md",
        "0002.cart.md",
        "0003_cart.markdown",
        "old/0004_cart.md",
        ".#0005_lock.md",
    ] {
        project.write_file(
            &format!("docs/tasks/{name}"),
            format_file("Cart", "todo", ""),
        );
    }
    project.write_file(
        "docs/features/B10_cart.md",
        format_file("Cart", "active", ""),
    );
    project.write_file(
        "docs/tasks/0001_latin.md",
        b"---\nname: Caf\xe9\nstatus: todo\n---\n",
    );
    project.write_file("docs/tasks/README.md", "Set\nstatus: todo\n");
    project.write_file(
        "docs/tasks/2026-05-01-notes.md",
        format_file("Notes", "draft", ""),
    );
    assert_eq!(
        project.load_backlog().list_problems(),
        [
            "cannot read docs/features/B10_cart.md: expected a file name such as B2_cart.md",
            "cannot read docs/tasks/0002.cart.md: expected a file name such as 0101_cart.md",
            "cannot read docs/tasks/0003_cart.markdown: expected a file name such as 0101_cart.md",
            "cannot read docs/tasks/cart.md: expected a file name such as 0101_cart.md",
            "cannot read docs/tasks/old/0004_cart.md: the file's directory is not in plan.tasks",
            "cannot read docs/tasks/0001_latin.md: invalid UTF-8; save the file as UTF-8",
        ]
    );
    assert_eq!(create_task(&project).unwrap(), "docs/tasks/0005_new.md");
}

#[test]
fn new_id_exceeds_referenced_ids_but_ignores_dates() {
    let project = TestProject::new();
    project
        .write_task(1, "todo; dependencies: [9, 20260501]", "")
        .write_file("docs/tasks2/20260501_notes.md", "Notes");
    assert_eq!(create_task(&project).unwrap(), "docs/tasks2/0010_new.md");
    project
        .write_task(999_999, "todo", "")
        .write_task(10, "todo", "")
        .write_file("docs/tasks2/0010_new.md", "");
    assert_eq!(
        create_task(&project).unwrap_err(),
        "task ids are exhausted: no id is available above 999999"
    );
}

#[test]
fn spur_settings_set_directory_and_first_id() {
    let project = TestProject::new();
    project.write_file(
        ".spur/config.yaml",
        "tasks:\n  active: work/new\n  folders: {work/new: {baseCounter: 100}}\n",
    );
    assert_eq!(create_task(&project).unwrap(), "work/new/0101_new.md");
}

#[test]
fn empty_name_matches_no_task() {
    let plan = TestProject::new().write_task(1, "todo", "").load_backlog();
    assert_eq!(
        plan.resolve_target("").unwrap_err().to_string(),
        "\"\" matches no task or feature"
    );
    assert_eq!(
        plan.resolve_task("0001_t.md").unwrap().wbs,
        parse_task_id(1)
    );
}

#[test]
fn tree_includes_cyclic_and_orphaned_features() {
    let project = TestProject::new();
    project
        .write_feature("A", "backlog; parent_id: B", "")
        .write_feature("B", "backlog; parent_id: A", "");
    let plan = project
        .write_feature("B1", "backlog", "")
        .write_feature("C1", "backlog", "")
        .load_backlog();
    let rows: Vec<_> = plan
        .flatten_tree()
        .iter()
        .map(|(branch, feature)| format!("{branch}{}", feature.id))
        .collect();
    assert_eq!(rows, ["A", "B", "└── B1", "C1"]);
}
