//! Edits of plan files that are symbolic links, and the temporary files of edits.

use rowel_plan::WriteMode;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::project::{FEATURE_BODY, READY_TASK_BODY, TestProject, format_file, parse_task_id};

const TASK_PATH: &str = "docs/tasks/0001_t.md";
const INDEX_PATH: &str = "docs/features/INDEX.md";

fn create_link(project: &TestProject, path: &str, target: impl AsRef<Path>) {
    let link = project.0.path().join(path);
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(target, link).unwrap();
}

fn edit_design(project: &TestProject) {
    project
        .apply_edit(|editor| {
            editor.write_section(parse_task_id(1), "Design", "Use sum.", WriteMode::Replace)
        })
        .unwrap();
}

#[test]
fn edit_follows_nested_links_outside_project() {
    let project = TestProject::new();
    let outside = TestProject::new();
    outside.write_file("cart.md", format_file("Sum", "todo", READY_TASK_BODY));
    create_link(&project, TASK_PATH, "../../middle");
    create_link(&project, "middle", outside.0.path().join("cart.md"));
    edit_design(&project);
    assert!(outside.read_file("cart.md").contains("Use sum."));
    assert!(
        [TASK_PATH, "middle"]
            .iter()
            .all(|path| project.0.path().join(path).is_symlink())
    );
}

#[test]
fn refresh_creates_target_of_dangling_index_link() {
    let project = TestProject::new();
    create_link(
        project.write_feature("A", "active", FEATURE_BODY),
        INDEX_PATH,
        "../../site/features.md",
    );
    project.apply_edit(|editor| editor.refresh_index()).unwrap();
    assert!(project.read_file("site/features.md").contains("Part A"));
}

#[test]
fn rejects_link_to_non_plan_file() {
    let outside = TestProject::new();
    outside.write_file("notes.md", "Private.");
    let [existing, missing] = ["notes.md", "missing.md"].map(|name| outside.0.path().join(name));
    for target in [
        existing,
        missing,
        "../../.git/info.md".into(),
        "../../.envrc".into(),
    ] {
        let project = TestProject::new();
        create_link(
            project.write_feature("A", "active", FEATURE_BODY),
            INDEX_PATH,
            &target,
        );
        let error = project
            .apply_edit(|editor| editor.refresh_index())
            .unwrap_err();
        assert!(
            error.contains("is not a file of this plan"),
            "{target:?}: {error}"
        );
    }
    assert_eq!(
        (
            outside.read_file("notes.md"),
            fs::read_dir(&outside.0).unwrap().count()
        ),
        ("Private.".into(), 1)
    );
}

#[test]
fn renumbering_preserves_link_target() {
    let project = TestProject::new();
    project.write_task(1, "todo", READY_TASK_BODY).write_file(
        "notes/twin.md",
        format_file("Twin", "todo", READY_TASK_BODY),
    );
    create_link(&project, "docs/tasks/0001_twin.md", "../../notes/twin.md");
    let duplicate = project
        .load_backlog()
        .tasks()
        .iter()
        .find(|task| task.name == "Twin")
        .unwrap()
        .clone();
    assert_eq!(
        project.apply_edit(|editor| editor.renumber_task(&duplicate)),
        Ok(parse_task_id(2))
    );
    assert!(
        project
            .read_file("notes/twin.md")
            .contains("renumbered 0001 → 0002")
    );
    let is_link = |name| project.0.path().join("docs/tasks").join(name).is_symlink();
    assert_eq!(["0001_twin.md", "0002_twin.md"].map(is_link), [false, true]);
}

#[test]
fn edit_removes_stale_temporary_files() {
    let project = TestProject::new();
    let temp_path = "docs/features/.rowel-tmp-a1b2c3";
    edit_design(
        project
            .write_task(1, "todo", READY_TASK_BODY)
            .write_file(temp_path, ""),
    );
    assert!(!project.0.path().join(temp_path).exists());
}
