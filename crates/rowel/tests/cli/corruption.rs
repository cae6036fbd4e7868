//! Commands on corrupt databases, and `doctor --repair`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use rowel_testkit::{ClaudeLog, TempHome, format_session_id};
use serde_json::{Value, json};

use crate::shell::{RowelRunner, create_two_agent_home};

const REPAIR_HINT: &str = "`rowel doctor --repair`";
const ALL_PAGES: std::ops::Range<usize> = 0..usize::MAX;

/// Imports 8 sessions whose texts fill several pages. Returns the paths of their logs too.
fn create_history() -> (TempHome, Vec<PathBuf>) {
    let temp_home = TempHome::new();
    let create_log = |number| {
        let log = ClaudeLog::new(number)
            .add_prompt("Price the marmalade")
            .add_passing_command("npm test");
        (0..40).fold(log, |log, index| {
            log.add_reply(&format!(
                "Item {number}-{index} {}",
                "is priced, ".repeat(20)
            ))
        })
    };
    let paths = (1..=8)
        .map(|number| temp_home.add_log(&create_log(number)))
        .collect();
    temp_home.run_rowel("history import").expect_success();
    (temp_home, paths)
}

fn remove_files(paths: &[PathBuf]) {
    for path in paths {
        fs::remove_file(path).unwrap();
    }
}

/// Runs `doctor` with `arguments`, and returns its problems with the databases, and its repairs.
fn run_doctor(temp_home: &TempHome, arguments: &str) -> (Vec<Value>, Value) {
    let mut diagnosis: Value = serde_json::from_str(
        &temp_home
            .run_rowel(&format!("doctor --json {arguments}"))
            .stdout,
    )
    .unwrap();
    let checks = diagnosis["checks"].as_array().unwrap().iter();
    let problems =
        checks.filter(|check| check["area"] == "databases" && check["status"] == "problem");
    (problems.cloned().collect(), diagnosis["repairs"].take())
}

fn repair_database(temp_home: &TempHome) -> Value {
    assert!(
        run_doctor(temp_home, "").0[0]["fix"]
            .as_str()
            .unwrap()
            .contains(REPAIR_HINT)
    );
    let (problems, mut repairs) = run_doctor(temp_home, "--repair");
    assert_eq!(
        (problems, repairs.as_array().unwrap().len()),
        (Vec::new(), 1)
    );
    repairs[0].take()
}

#[test]
fn forget_cleans_history_and_fails_when_state_is_damaged() {
    let (temp_home, _) = create_history();
    temp_home.run_rowel("route clear").expect_success();
    temp_home.zero_first_page("state.db");
    let run = temp_home.run_rowel(&format!(
        "history forget --yes --session {}",
        format_session_id(8)
    ));
    assert_eq!(run.code, Some(1));
    assert!(
        run.stdout.starts_with("Forgot ") && run.stderr.contains(REPAIR_HINT),
        "{run}"
    );
    assert!(
        !temp_home
            .run_rowel("history export")
            .expect_success()
            .contains(&format_session_id(8))
    );
}

#[test]
fn repair_restores_totals_and_search_after_loss_of_schema_page() {
    let (temp_home, log_paths) = create_history();
    temp_home
        .run_rowel(&format!(
            "history forget --yes --session {}",
            format_session_id(8)
        ))
        .expect_success();
    let totals = temp_home.get_totals("");
    let export = temp_home.run_rowel("history export").expect_success();
    remove_files(&log_paths[..7]);
    temp_home.zero_first_page("history.db");
    assert!(
        temp_home
            .run_rowel("history analyze")
            .stderr
            .contains(REPAIR_HINT)
    );
    repair_database(&temp_home);
    assert_eq!(temp_home.get_totals(""), totals);
    assert!(temp_home.run_rowel("history export").expect_success() == export);
    assert!(
        temp_home
            .run_rowel("history search marmalade")
            .expect_success()
            .contains("marmalade")
    );
    assert_eq!(run_doctor(&temp_home, "--repair"), (Vec::new(), json!([])));
}

#[test]
fn import_after_repair_restores_lost_rows_from_logs() {
    for text in ["is priced", "/home/dev/shop", &format_session_id(3)] {
        let (temp_home, _) = create_history();
        let query = |command: &str| temp_home.run_json(&format!("history {command}"));
        let expected_groups = query("analyze --by session,model,project");
        let expected_hits = query("search 3-17");
        temp_home.zero_pages("history.db", text, ALL_PAGES);
        repair_database(&temp_home);
        assert_eq!(
            query("analyze --by session,model,project"),
            expected_groups,
            "{text}"
        );
        assert_eq!(
            query("search 3-17")["hits"].as_array().unwrap().len(),
            expected_hits["hits"].as_array().unwrap().len()
        );
    }
}

#[test]
fn repair_adds_placeholders_for_lost_sessions_logs_and_names() {
    let (temp_home, log_paths) = create_history();
    let totals = temp_home.get_totals("");
    remove_files(&log_paths);
    temp_home.zero_pages("history.db", &format_session_id(3), ALL_PAGES);
    temp_home.zero_pages("history.db", "claude-sonnet", ALL_PAGES);
    assert_eq!(
        repair_database(&temp_home)["warnings"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let repaired_totals = temp_home.get_totals("");
    assert_eq!(repaired_totals["outputTokens"], totals["outputTokens"]);
    assert_eq!(repaired_totals["unpricedRequests"], totals["requests"]);
    let export = temp_home.run_rowel("history export").expect_success();
    assert!(
        ["lost-session-", "lost-log-", "lost-name-"]
            .iter()
            .all(|name| export.contains(name))
    );
    temp_home.run_rowel("history report").expect_success();
}

#[test]
fn export_writes_each_readable_record_once_and_fails() {
    let (temp_home, log_paths) = create_history();
    remove_files(&log_paths);
    let expected = temp_home.run_rowel("history export").expect_success();
    temp_home.zero_pages("history.db", "is priced", 3..4);
    let export = temp_home.run_rowel("history export");
    assert_eq!(export.code, Some(1));
    assert!(
        export.stderr.contains("of these tables: texts (") && export.stderr.contains(REPAIR_HINT),
        "{}",
        export.stderr
    );
    let lines = BTreeSet::from_iter(export.stdout.lines());
    let expected_lines = BTreeSet::from_iter(expected.lines());
    assert!(lines.is_subset(&expected_lines) && lines.len() == export.stdout.lines().count());
    let skipped: Vec<_> = expected_lines.difference(&lines).collect();
    assert!(
        (1..70).contains(&skipped.len())
            && skipped.iter().all(|line| line.contains(r#""type":"text""#))
    );

    temp_home.zero_first_page("history.db");
    assert_eq!(
        temp_home
            .run_json_with_code(1, "history export")
            .as_array()
            .unwrap()
            .len(),
        lines.len()
    );
}

#[test]
fn plan_dispatch_and_route_commands_tolerate_corrupt_data_files() {
    for damaged_file in ["history.db", "prices.json", "state.db"] {
        let temp_home = create_two_agent_home();
        temp_home.write_settings(
            "[executors.echo]\nagent = 'command'\ncommand = ['/bin/echo', 'done']\n",
        );
        for command in [
            "feature create Shop",
            "task create Weigh --feature A",
            "agent run Go --task 0001",
        ] {
            temp_home.run_rowel(command).expect_success();
        }
        fs::write(
            temp_home.get_data_path(damaged_file),
            "not a database".repeat(100),
        )
        .unwrap();
        for command in [
            "task list",
            "task create Pack",
            "feature show A",
            "route status",
            "next",
        ] {
            temp_home.run_rowel(command).expect_success();
        }
        let show_output = temp_home.run_rowel("task show 0001");
        assert!(
            show_output.code == Some(0) && show_output.stderr.contains("are not shown"),
            "{show_output}"
        );
        match damaged_file {
            "state.db" => assert!(
                temp_home
                    .run_rowel("agent run Go")
                    .stderr
                    .contains(REPAIR_HINT)
            ),
            _ => {
                temp_home.run_rowel("agent run Go").expect_success();
                assert_eq!(
                    temp_home.run_json("agent runs").as_array().unwrap().len(),
                    2
                );
            }
        }
        assert_eq!(run_doctor(&temp_home, "").0.len(), 1, "{damaged_file}");
    }
}
