//! Migration of data that was pushed with schema version 1.

use rowel_testkit::TempHome;

use crate::server::{ClientMachine, PostgresServer, create_failure_loop_log};
use crate::shell::{RowelRunner, create_home_with_log};

const V1_SCHEMA_SQL: &str =
    include_str!("../../../rowel-history-postgres/src/migrations/0001_team.sql");
const SELECT_VIEWS_SQL: &str =
    "SELECT * FROM rowel.usage ORDER BY machine; SELECT * FROM rowel.waste";

/// Pushes five requests from the laptop, and then the first three of them from the tower.
fn push_with_v1_schema(server: &PostgresServer) -> [ClientMachine; 2] {
    server.run_sql(&format!(
        "{V1_SCHEMA_SQL}; INSERT INTO rowel.migrations VALUES (1)"
    ));
    [
        (
            "laptop",
            create_failure_loop_log()
                .add_failing_command("npm test")
                .add_reply("Stuck."),
        ),
        ("tower", create_failure_loop_log()),
    ]
    .map(|(name, log)| {
        let machine = server.create_machine("ada", name, create_home_with_log(&log));
        let copy = &machine.run_json("history push --dry-run")["copies"][0];
        server.run_sql(&format!("SELECT rowel.receive('ada', '{name}', '{copy}')"));
        machine
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn migration_preserves_data_and_resend_counts_once() {
    let server = PostgresServer::start();
    let [laptop, tower] = push_with_v1_schema(&server);
    let before = server.run_sql(SELECT_VIEWS_SQL);
    assert_eq!(tower.run_json("history push --dry-run")["sessions"], 1);
    server
        .create_machine("admin", "office", TempHome::new())
        .push_history();
    laptop.assert_shared_report_matches_local();
    for machine in [&tower, &laptop] {
        assert_eq!(machine.run_json("history push")["sessions"], 1);
        assert_eq!(server.run_sql(SELECT_VIEWS_SQL), before);
    }
    laptop.assert_shared_report_matches_local();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn migrated_shared_session_remains_until_other_machine_pushes() {
    let server = PostgresServer::start();
    let [laptop, tower] = push_with_v1_schema(&server);
    laptop.forget_selection("--project shop");
    assert_eq!(
        laptop.run_json("history push --dry-run")["withdrawn"]["requests"],
        5
    );
    laptop.push_history();
    assert_eq!(server.query_requests_by_machine(), "tower|5");
    tower.push_history();
    assert_eq!(server.query_requests_by_machine(), "tower|3");
    tower.assert_shared_report_matches_local();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn session_forgotten_by_both_machines_is_deleted() {
    let server = PostgresServer::start();
    for machine in push_with_v1_schema(&server) {
        machine.forget_selection("--project shop");
        machine.push_history();
    }
    assert_eq!(
        server.run_sql(&format!(
            "{SELECT_VIEWS_SQL}; SELECT * FROM rowel.facts; SELECT * FROM rowel.sessions"
        )),
        ""
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_owner_migrates_and_other_roles_keep_grants() {
    let server = PostgresServer::start();
    let [laptop, mut tower] = push_with_v1_schema(&server);
    let grants = [
        "USAGE ON SCHEMA rowel",
        "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA rowel",
    ];
    tower.url = server.create_role("developer", &grants);
    let output = tower.run_rowel("history push");
    assert!(
        output.code == Some(1) && output.stderr.contains("owner must push first"),
        "{output}"
    );
    laptop.push_history();
    assert_eq!(tower.run_json("history push")["sessions"], 1);
}
