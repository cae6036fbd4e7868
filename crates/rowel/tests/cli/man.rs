use rowel_testkit::TempHome;

use crate::shell::RowelRunner;

#[test]
fn generates_page_with_flags_for_each_command() {
    let temp_home = TempHome::new();
    temp_home.run_rowel("man pages/man1").expect_success();
    let read_page =
        |name| std::fs::read_to_string(temp_home.project.join("pages/man1").join(name)).unwrap();
    assert!(read_page("rowel.1").contains(r"rowel\-history(1)"));
    assert!(read_page("rowel-agent-run.1").contains(r"\-\-timeout"));
}

#[test]
fn update_usage_lists_id_before_status() {
    for group in ["task", "feature"] {
        let run = TempHome::new().run_rowel(&format!("{group} update --help"));
        assert!(
            run.expect_success()
                .contains(&format!("Usage: rowel {group} update <ID> [STATUS]"))
        );
    }
}
