use std::fs;

use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};
use serde_json::json;

use crate::server::{PostgresServer, create_failure_loop_log};
use crate::shell::{RowelRunner, create_home_with_log};

const ROW_COUNT_SQL: &str =
    "SELECT count(*) FROM (SELECT FROM rowel.facts UNION ALL SELECT FROM rowel.findings
    UNION ALL SELECT FROM rowel.quarter_hours UNION ALL SELECT FROM rowel.copies
    UNION ALL SELECT FROM rowel.sessions) everything";

#[test]
#[ignore = "needs PostgreSQL"]
fn withdrawal_matches_dry_run_and_deletes_all_rows() {
    let server = PostgresServer::start();
    let laptop = server.create_machine(
        "ada",
        "laptop",
        create_home_with_log(&create_failure_loop_log()),
    );
    laptop.push_history();
    laptop.home.add_log(
        &ClaudeLog::new(2)
            .add_prompt("Never pushed")
            .add_reply("No."),
    );
    laptop.forget_selection("--project shop");

    let preview = laptop.run_json("history push --dry-run");
    assert_eq!(
        preview["withdrawn"],
        json!({"sessions": 1, "requests": 3, "toolCalls": 3})
    );
    let keys = server.run_sql("SELECT json_agg(key ORDER BY key) FROM rowel.facts");
    assert_eq!(
        preview["withdrawals"][0]["forgotten"],
        keys.parse::<serde_json::Value>().unwrap()
    );
    assert_eq!(
        laptop.run_rowel("history push --dry-run").expect_success(),
        format!(
            "{{\"id\":{},\"forgotten\":{}}}\nWould withdraw from 1 session as ada on laptop: 3 requests, 3 tool calls.\n",
            preview["withdrawals"][0]["id"],
            keys.replace(' ', "")
        )
    );

    assert_eq!(
        laptop.push_history(),
        "Withdrew from 1 session as ada on laptop: 3 requests, 3 tool calls.\n"
    );
    assert_eq!(server.run_sql(ROW_COUNT_SQL), "0");
    assert_eq!(laptop.push_history(), "There is nothing new to push.\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partial_withdrawal_keeps_remaining_records_and_findings() {
    let server = PostgresServer::start();
    let log = create_failure_loop_log()
        .advance_clock(86_400)
        .add_prompt("And now?")
        .add_failing_command("make")
        .add_failing_command("make")
        .add_failing_command("make")
        .add_failing_command("make");
    let laptop = server.create_machine("ada", "laptop", create_home_with_log(&log));
    laptop.push_history();
    laptop.forget_selection("--until 2026-03-01");
    laptop.push_history();
    assert_eq!(
        (
            server.query_requests_by_machine(),
            server.run_sql("SELECT kind FROM rowel.waste")
        ),
        ("laptop|4".into(), "loop".into())
    );
    laptop.assert_shared_report_matches_local();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn withdrawal_reattributes_records_to_other_machine() {
    let server = PostgresServer::start();
    for (other_log, expected_counts) in [
        (create_failure_loop_log(), "tower|3"),
        (
            create_failure_loop_log()
                .create_unmarked_fork(2)
                .add_reply("No luck."),
            "tower|4",
        ),
    ] {
        server.run_sql("DROP SCHEMA IF EXISTS rowel CASCADE");
        let laptop = server.create_machine(
            "ada",
            "laptop",
            create_home_with_log(
                &create_failure_loop_log()
                    .add_failing_command("npm test")
                    .add_reply("Stuck."),
            ),
        );
        let tower = server.create_machine("bob", "tower", create_home_with_log(&other_log));
        laptop.push_history();
        tower.push_history();
        laptop.forget_selection("--project shop");
        laptop.push_history();
        assert_eq!(server.query_requests_by_machine(), expected_counts);
        assert_eq!(server.run_sql("SELECT machine FROM rowel.waste"), "tower");
        tower.assert_shared_report_matches_local();

        tower.forget_selection("--project shop");
        tower.push_history();
        assert_eq!(server.run_sql(ROW_COUNT_SQL), "0");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn duplicate_copy_is_not_counted_in_partial_quarter_hour() {
    let server = PostgresServer::start();
    let machines = ["laptop", "tower"].map(|name| {
        server.create_machine(
            "ada",
            name,
            create_home_with_log(&create_failure_loop_log()),
        )
    });
    for machine in &machines {
        machine.push_history();
    }
    assert_eq!(
        machines[0].get_totals("--team --until 2026-03-01T10:07")["requests"],
        3
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn deleted_log_and_rebuilt_history_withdraw_nothing() {
    let server = PostgresServer::start();
    let mut laptop = server.create_machine("ada", "laptop", TempHome::new());
    let log = laptop
        .home
        .add_log(&create_failure_loop_log().add_failing_command("npm test"));
    laptop.push_history();
    let before = laptop.run_json("history report --team");

    fs::remove_file(log).unwrap();
    laptop.push_history();
    laptop.home = TempHome::new();
    laptop.push_history();
    // A partial copy of the session, together with an unrelated forgotten session.
    laptop.home = create_home_with_log(&create_failure_loop_log());
    laptop
        .home
        .add_log(&ClaudeLog::new(2).add_prompt("Hi").add_reply("Hello."));
    laptop.forget_selection("--session 00000002");
    assert_eq!(laptop.run_json("history push")["withdrawn"]["sessions"], 0);
    assert_eq!(laptop.run_json("history report --team"), before);
}
