use std::path::Path;

use rowel_plan::change::{RESTRUCTURE_MAP_FILE, RestructureTable};

use crate::project::{FEATURE_BODY, TestProject, format_file, parse_feature_id};

fn list_defects(project: &TestProject) -> Vec<String> {
    project
        .load_backlog()
        .find_defects()
        .iter()
        .map(|defect| format!("{} {}", defect.defect, defect.feature))
        .collect()
}

#[test]
fn reports_d3_for_untagged_parent_and_d1_for_group_with_tasks() {
    let project = TestProject::new();
    project
        .write_feature("A", "active", FEATURE_BODY)
        .write_feature("A1", "active", "");
    project
        .write_task(1, "todo; feature_id: A", "")
        .write_task(2, "done; feature_id: A", "");
    for expected in ["D3 A", "D1 A"] {
        assert_eq!(list_defects(&project), [expected]);
        let change = project
            .load_backlog()
            .find_defects()
            .remove(0)
            .change
            .unwrap();
        project
            .apply_edit(|editor| editor.apply_change(&change))
            .unwrap();
    }
    assert!(list_defects(&project).is_empty());
    let owners: Vec<_> = project
        .load_backlog()
        .tasks()
        .iter()
        .map(|task| task.feature.clone().unwrap())
        .collect();
    assert_eq!(owners, [parse_feature_id("A2"), parse_feature_id("A")]);
}

#[test]
fn reports_d2_for_duplicates_unless_declared_distinct() {
    let project = TestProject::new();
    let write = |id, name, front, goal| {
        project.write_file(
            &format!("docs/features/{id}_f.md"),
            format_file(name, front, &format!("## Goal\n{goal}")),
        );
    };
    write("A", "Cart", "active", "Golf buggies for hire");
    write("B", "Cart", "active", "Buyers see a total");
    write("C", "Carts", "backlog", "Buyers see the total");
    assert_eq!(list_defects(&project), ["D2 C"]);
    write(
        "C",
        "Carts",
        "backlog; distinct_from: [B]",
        "Buyers see the total",
    );
    assert!(list_defects(&project).is_empty());
}

#[test]
fn stale_map_row_is_d4_and_is_rejected() {
    let project = TestProject::new();
    project.write_feature("A", "done", "");
    let apply = |day| {
        project.write_file(
            RESTRUCTURE_MAP_FILE,
            format!("Written {day}\n| old_id | disposition |\n|---|---|\n| A | archive |\n"),
        );
        let map =
            RestructureTable::load(project.0.path(), Path::new(RESTRUCTURE_MAP_FILE)).unwrap();
        project.apply_edit(|editor| {
            map.list_changes(editor.plan())?
                .iter()
                .try_for_each(|change| editor.apply_change(change))
        })
    };
    assert!(
        apply("2026-04-30")
            .unwrap_err()
            .starts_with("line 4 of the restructure map is stale")
    );
    assert_eq!(list_defects(&project), ["D4 A"]);
    assert_eq!(
        (apply("2026-05-01"), list_defects(&project).len()),
        (Ok(()), 0)
    );
}
