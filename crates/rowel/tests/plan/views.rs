use crate::create_project;
use crate::shell::RowelRunner;

#[test]
fn lists_tasks_by_status_and_features_as_tree() {
    let home = create_project(&[
        "feature create Cart",
        "feature create Tax --parent A",
        "task create Sum --feature A1 --tags a,,b",
        "task create Round --feature A1",
        "task create Docs",
        "task deps 2 --add 1",
        "task update 1 wip",
        "feature sync --all",
    ]);
    insta::assert_snapshot!(home.run_rowel("task list"), @r"
    wip 1
      0001 A1  Sum

    todo 1
      0002 A1  Round  waits on 0001

    backlog 1
      0003     Docs
    ");
    insta::assert_snapshot!(home.run_rowel("feature list"), @r"
    backlog         A Cart
    active     0/2  └── A1 Tax
    ");
    assert_eq!(
        home.run_json("task show 1")["frontmatter"]["tags"],
        serde_json::json!(["a", "b"])
    );
    assert!(
        home.run_rowel("next")
            .expect_success()
            .ends_with("\nRun rowel next A1\n")
    );
    for invalid_command in [
        "task list --parent 9",
        "task update 2 wip --force-done --reason Haste",
    ] {
        assert_eq!(
            home.run_rowel(invalid_command).code,
            Some(2),
            "{invalid_command}"
        );
    }
}

#[test]
fn full_check_summarizes_done_tasks() {
    let home = create_project(&["task create Open"]);
    for number in 2..9 {
        let front = "schema_version: 1\ncreated_at: 2026-05-01\nupdated_at: 2026-05-01\nname: Old\nstatus: done";
        home.write_file(
            format!("shop/docs/tasks/000{number}_old.md"),
            format!("---\n{front}\n---\n"),
        );
    }
    insta::assert_snapshot!(home.run_rowel("task check"), @r"
    0001 warning Background is missing or empty [L2.missing-section]
    In what is done (name one to see its findings):
      error   L2.missing-section: 0002, 0003, 0004, 0005, 0006 and 2 more
    1 of 8 pass.
    --- exit 1
    ");
}
