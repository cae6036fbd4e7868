use insta::assert_snapshot;
use rowel_testkit::TempHome;

use crate::shell::{CommandOutput, RowelRunner, create_two_agent_home};

fn run_with_settings(settings: &str) -> CommandOutput {
    let temp_home = TempHome::new();
    temp_home.write_settings(settings);
    temp_home.run_rowel("history analyze")
}

#[test]
fn invalid_setting_reports_line_and_closest_match() {
    assert_snapshot!(run_with_settings("[history]\nskpi = []"), @"
    --- stderr
    error: $HOME/.config/rowel/config.toml:2: unknown key `skpi`, expected `skip`
    hint: did you mean `skip`?
    --- exit 2
    ");
    assert_snapshot!(run_with_settings("[roles.tester]\n\ntier = 'chaep'"), @"
    --- stderr
    error: $HOME/.config/rowel/config.toml:3: unknown value `chaep`, expected one of `cheap`, `standard`, `capable`, `capable-1`, `capable-2`, `capable-3`
    hint: did you mean `cheap`?
    --- exit 2
    ");
    assert_snapshot!(run_with_settings("[[prices]]\nmodels = ['m']\noutput = 1\ninput = -1"), @"
    --- stderr
    error: $HOME/.config/rowel/config.toml:4: price must be from 0 to 1000000 USD per million tokens, not -1
    --- exit 2
    ");
    for (settings, expected) in [
        ("[roles.Bad_Name]", "role name \"Bad_Name\" must be"),
        (
            "[fallback]\ntimezone = 'Mars'",
            "unknown timezone \"Mars\": expected a name",
        ),
        (
            "[providers.a]\ndaily_budget = -1",
            "at least 0 and less than 1000000000 USD, not -1",
        ),
    ] {
        let output = run_with_settings(settings).to_string();
        assert!(output.contains(expected), "{output}");
    }
    assert_snapshot!(run_with_settings("[history\n"), @"
    --- stderr
    error: $HOME/.config/rowel/config.toml:1: unclosed table, expected `]`
    --- exit 2
    ");
}

#[test]
fn explicit_settings_file_must_exist() {
    let temp_home = create_two_agent_home();
    let run = || {
        temp_home.capture_output(
            temp_home
                .build_rowel_command("history analyze --json")
                .env("ROWEL_CONFIG", "~/own.toml"),
        )
    };
    assert_snapshot!(run(), @"
    --- stderr
    error: cannot read the settings in $HOME/own.toml: No such file or directory (os error 2)
    --- exit 2
    ");
    temp_home.write_file("own.toml", "\u{feff}[history]\r\nskip = ['claude']\r\n");
    assert_eq!(run().parse_json()["totals"]["requests"], 2);
}

#[test]
fn environment_overrides_data_directory() {
    let temp_home = create_two_agent_home();
    for (variable, database) in [
        ("ROWEL_DATA", "own/history.db"),
        ("XDG_DATA_HOME", "own/rowel/history.db"),
    ] {
        temp_home
            .capture_output(
                temp_home
                    .build_rowel_command("history import")
                    .env(variable, temp_home.home.join("own")),
            )
            .expect_success();
        assert!(temp_home.home.join(database).is_file(), "{variable}");
    }
    assert!(!temp_home.home.join(".local").exists());
}

#[test]
fn corrupt_database_is_reported_and_not_modified() {
    let temp_home = create_two_agent_home();
    let corrupt_content = "not a database\n".repeat(100);
    let path = temp_home.write_file(".local/share/rowel/history.db", &corrupt_content);
    assert_snapshot!(temp_home.run_rowel("history analyze"), @"
    --- stderr
    error: cannot open $HOME/.local/share/rowel/history.db: file is not a database
    hint: the database is corrupt; `rowel doctor --repair` saves what is readable and keeps the corrupt file
    --- exit 1
    ");
    assert_eq!(std::fs::read_to_string(path).unwrap(), corrupt_content);
}
