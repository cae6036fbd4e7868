use rowel_testkit::TempHome;

use crate::shell::RowelRunner;
use crate::{create_project, read_project_files};

#[test]
fn change_is_previewed_and_requires_confirmation() {
    let home = create_project(&["feature create Cart", "feature create Tax --parent A"]);
    let before = read_project_files(&home);
    insta::assert_snapshot!(home.run_rowel("feature change"), @r"
    A: tag it `group`
      docs/features/A_cart.md
    Would change 1 file.
    --- stderr
    error: the changes need a confirmation
    hint: add --yes
    --- exit 4
    ");
    home.run_rowel("feature change --dry-run").expect_success();
    assert_eq!(read_project_files(&home), before);
    assert_eq!(home.run_json("feature change --yes")["applied"], true);
    assert_eq!(
        home.run_rowel("feature change").expect_success(),
        "The tree needs no change.\n"
    );
}

#[test]
fn map_is_applied_atomically() {
    let home = create_project(&["feature create Cart", "feature create Tax"]);
    let before = read_project_files(&home);
    home.write_file(
        "map.md",
        "| B | reparent-under:A |\n| A | reparent-under:B |\n",
    );
    assert!(
        home.run_rowel("feature change --map ../map.md --yes")
            .stderr
            .contains("cannot move feature A under B")
    );
    assert_eq!(read_project_files(&home), before);
    home.write_file("map.md", "| B | reparent-under:A |\n");
    home.run_rowel("feature change --map ../map.md --yes")
        .expect_success();
    assert_eq!(home.run_json("feature show B")["parent"], "A");
}

#[test]
fn batch_is_created_atomically() {
    let home = TempHome::new();
    let create_batch = |json| {
        home.capture_output(
            home.build_rowel_command("task batch-create --file -")
                .stdin(home.create_stdin_file(json)),
        )
    };
    for json in [
        r#"[{"name": "Sum"}, {"name": "Tax", "feature_id": "Z"}]"#,
        r#"[{"name": "Sum", "colour": 1}]"#,
        "[]",
    ] {
        assert_eq!(
            (create_batch(json).code, read_project_files(&home).len()),
            (Some(2), 0),
            "{json}"
        );
    }
    insta::assert_snapshot!(create_batch(r#"[{"name": "Sum", "background": "Why."}, {"name": "../Tax", "parent_wbs": "0001"}]"#), @r"
    0001 Sum is wip  docs/tasks/0001_sum.md
    0002 ../Tax is backlog  docs/tasks/0002_tax.md
    ");
}

#[test]
fn repeated_refresh_and_queries_write_nothing() {
    let home = create_project(&[
        "feature create Cart",
        "task create Sum|Tax --feature A",
        "task update 1 wip",
    ]);
    assert!(
        home.run_rowel("feature show A")
            .expect_success()
            .contains("| 0001 | Sum\\|Tax | wip |")
    );
    assert_eq!(
        home.run_rowel("feature refresh").expect_success(),
        "Rewrote 2 files.\n"
    );
    let before = read_project_files(&home);
    for command in [
        "feature refresh",
        "feature sync --all --dry-run",
        "next",
        "next A --dry-run",
        "task check",
        "task update 1 wip --name Sum|Tax --priority P2",
    ] {
        home.run_rowel(command).expect_success();
    }
    assert_eq!(read_project_files(&home), before);
}
