use rowel_testkit::TempHome;

use crate::shell::RowelRunner;

#[test]
fn generates_scripts_despite_invalid_settings() {
    let temp_home = TempHome::new();
    temp_home.write_settings("not settings");
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            temp_home
                .run_rowel(&format!("completions {shell}"))
                .expect_success()
                .contains("statusline"),
            "{shell}"
        );
    }
    assert_eq!(temp_home.run_rowel("completions cmd").code, Some(2));
}

#[test]
fn completes_task_statuses() {
    assert!(
        TempHome::new()
            .run_rowel("completions bash")
            .expect_success()
            .contains("compgen -W \"testing wip todo")
    );
}

#[test]
fn unknown_command_suggests_full_command_path() {
    let temp_home = TempHome::new();
    for (line, suggestion) in [
        ("search cart", "'history search'"),
        ("--json report", "'history report'"),
        ("dashboard", "'serve'"),
        ("task lisst", "'list'"),
    ] {
        let run = temp_home.run_rowel(line);
        assert!(
            run.code == Some(2) && run.stderr.contains(suggestion),
            "{run}"
        );
    }
}
