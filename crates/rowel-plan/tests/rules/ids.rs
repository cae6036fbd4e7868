use std::fs;

use jiff::Timestamp;
use rowel_plan::{NewFeature, NewTask};

use crate::project::TestProject;

/// Creates a task and a root feature, and returns their ids.
fn allocate_ids(project: &TestProject) -> String {
    let created = project.apply_edit(|editor| {
        let task_id = editor.create_task(NewTask {
            name: "New".into(),
            ..NewTask::default()
        })?;
        let id = editor.create_feature(NewFeature {
            name: "New".into(),
            ..NewFeature::default()
        })?;
        Ok(format!("{task_id} {id}"))
    });
    created.unwrap()
}

#[test]
fn referenced_id_is_not_reused() {
    for (path, text, expected) in [
        ("docs/notes.md", "0002 and **B**", "0002 B"),
        (".rowel/run/0002-verdict.json", "{}", "0003 B"),
        ("docs/features/INDEX.md", "[backlog] **B**: Gone", "0002 C"),
        (
            "docs/features/B1_f.md",
            "---\nname: Orphan\nstatus: active\nparent_id: A\n---\n",
            "0002 C",
        ),
        (
            "docs/features/A_f.md",
            "---\nname: A\nstatus: active\n---\n| 0002 | Gone | todo |\n| 3 | A step |",
            "0003 B",
        ),
        (
            "docs/tasks/0001_t.md",
            "---\nname: T\nstatus: wip\n---\n### Plan\n- [ ] 0002. Gone\n- 3. A step",
            "0003 B",
        ),
        (".rowel/run/4711-verdict.json", "{}", "0002 B"),
    ] {
        let project = TestProject::new();
        project
            .write_task(1, "todo", "")
            .write_feature("A", "active", "")
            .write_file(path, text);
        assert_eq!(allocate_ids(&project), expected, "{path}");
    }
}

#[test]
fn id_committed_on_any_branch_is_not_reused() {
    let project = TestProject::new();
    let git =
        |command: &str| project.run_git(Timestamp::now(), &command.split(' ').collect::<Vec<_>>());
    project
        .write_task(1, "todo", "")
        .write_feature("A", "active", "");
    for command in ["init -b main", "add .", "commit -m Plan", "switch -c side"] {
        git(command);
    }
    project
        .write_task(2, "todo", "")
        .write_feature("B", "active", "");
    for command in ["add .", "commit -m More", "switch main"] {
        git(command);
    }
    fs::remove_dir_all(project.0.path().join("docs")).unwrap();
    assert_eq!(allocate_ids(&project), "0003 C");
}
