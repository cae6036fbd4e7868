use rowel_testkit::{ClaudeLog, TempHome};

use crate::server::{ClientMachine, PostgresServer, create_failure_loop_log};
use crate::shell::{RowelRunner, create_home_with_log};

const READ_GRANTS: [&str; 2] = [
    "USAGE ON SCHEMA rowel",
    "SELECT ON ALL TABLES IN SCHEMA rowel",
];
const PUSH_GRANTS: [&str; 3] = [READ_GRANTS[0], READ_GRANTS[1], "INSERT ON rowel.machines"];

fn start_server_with_schema() -> PostgresServer {
    let server = PostgresServer::start();
    server
        .create_machine("admin", "office", TempHome::new())
        .push_history();
    server
}

fn create_machine_with_role(
    server: &PostgresServer,
    url: &str,
    user: &'static str,
    name: &'static str,
    log: ClaudeLog,
) -> ClientMachine {
    let mut machine = server.create_machine(user, name, create_home_with_log(&log));
    machine.url = url.into();
    machine
}

#[test]
#[ignore = "needs PostgreSQL"]
fn role_modifies_only_its_own_machines() {
    let server = start_server_with_schema();
    let ada = server.create_role("ada", &PUSH_GRANTS);
    let bob = server.create_role("bob", &PUSH_GRANTS);
    create_machine_with_role(&server, &ada, "ada", "laptop", create_failure_loop_log())
        .push_history();

    let tower = create_machine_with_role(
        &server,
        &bob,
        "bob",
        "tower",
        create_failure_loop_log().add_reply("Stuck."),
    );
    tower.push_history();
    assert_eq!(server.query_requests_by_machine(), "laptop|3\ntower|1");
    tower.assert_shared_report_matches_local();
    tower.forget_selection("--project shop");
    tower.push_history();

    let same_name_machine =
        create_machine_with_role(&server, &bob, "ada", "laptop", create_failure_loop_log());
    same_name_machine.forget_selection("--project shop");
    let output = same_name_machine.run_rowel("history push");
    assert!(
        output.code == Some(1)
            && output
                .stderr
                .contains("ada on laptop belongs to the role ada"),
        "{output}"
    );
    for statement in [
        "DELETE FROM rowel.facts",
        "UPDATE rowel.machines SET role = 'bob'",
        "SELECT rowel.admit('ada', 'laptop')",
        "SELECT rowel.recount('{}', '{}')",
    ] {
        assert!(
            server
                .run_failing_sql(&bob, statement)
                .contains("permission denied"),
            "{statement}"
        );
    }
    assert_eq!(server.query_requests_by_machine(), "laptop|3");
    assert_eq!(
        server.run_sql("SELECT machine, role FROM rowel.pushes ORDER BY 1"),
        "laptop|ada\ntower|bob"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn read_only_role_cannot_push() {
    let server = start_server_with_schema();
    let output = create_machine_with_role(
        &server,
        &server.create_role("grafana", &READ_GRANTS),
        "ada",
        "laptop",
        create_failure_loop_log(),
    )
    .run_rowel("history push");
    assert!(
        output.code == Some(1) && output.stderr.contains("the role grafana may not push"),
        "{output}"
    );
    assert_eq!(server.run_sql("SELECT count(*) FROM rowel.pushes"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn shared_role_owns_many_machines_and_table_writer_pushes_for_any() {
    let server = start_server_with_schema();
    let shared = server.create_role("shared", &PUSH_GRANTS);
    create_machine_with_role(&server, &shared, "ada", "laptop", create_failure_loop_log())
        .push_history();
    create_machine_with_role(
        &server,
        &shared,
        "bob",
        "tower",
        ClaudeLog::new(2).add_reply("Hello."),
    )
    .push_history();
    let trusted = server.create_role(
        "trusted",
        &[
            READ_GRANTS[0],
            "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA rowel",
        ],
    );
    create_machine_with_role(
        &server,
        &trusted,
        "ada",
        "laptop",
        create_failure_loop_log().add_reply("Stuck."),
    )
    .push_history();
    assert_eq!(server.query_requests_by_machine(), "laptop|4\ntower|1");
}
