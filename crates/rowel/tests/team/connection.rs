use crate::server::{ClientMachine, PASSWORD, PostgresServer};
use crate::shell::{RowelRunner, create_two_agent_home};

#[track_caller]
fn assert_fails(machine: &ClientMachine, arguments: &str, reason: &str) {
    let run = machine.run_rowel(arguments);
    assert!(run.code == Some(1) && run.stderr.contains(reason), "{run}");
    assert!(!run.to_string().contains(PASSWORD), "{run}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn certificate_must_be_trusted_and_match_host() {
    let server = PostgresServer::start_with_tls();
    let mut laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    let ca_parameter = format!(
        "sslrootcert={}/server.crt",
        server.directory.path().display()
    );
    let localhost_url = server.get_url().replace("127.0.0.1", "localhost");
    laptop.url = format!("{localhost_url}?sslmode=require");
    assert_fails(&laptop, "history push", "UnknownIssuer");
    laptop.url = format!("{}?{ca_parameter}", server.get_url());
    assert_fails(&laptop, "history push", "not valid for name");
    laptop.url = format!("{localhost_url}?sslmode=verify-full&{ca_parameter}");
    assert_eq!(laptop.run_json("history push")["sessions"], 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rejects_missing_tls_and_wrong_password_but_accepts_unix_socket() {
    let server = PostgresServer::start();
    let mut laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    laptop.url = format!("{}?sslmode=require", server.get_url());
    assert_fails(&laptop, "history push", "server does not support TLS");
    laptop.url = server.get_url().replace(PASSWORD, &format!("{PASSWORD}x"));
    assert_fails(&laptop, "history push", "password authentication failed");
    let socket = format!(
        "host={}&port={}",
        server.directory.path().display(),
        server.port
    );
    laptop.url = format!("postgres://team:{PASSWORD}@/postgres?{socket}");
    assert_eq!(laptop.run_json("history push")["sessions"], 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rejects_missing_and_newer_schema() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    assert_fails(
        &laptop,
        "history analyze --team",
        "run `rowel history push`",
    );
    laptop.run_rowel("history push").expect_success();
    server.run_sql("INSERT INTO rowel.migrations VALUES (99); TRUNCATE rowel.copies");
    for command in ["push", "push --dry-run", "analyze --team", "report --team"] {
        assert_fails(&laptop, &format!("history {command}"), "upgrade rowel");
    }
    assert_eq!(server.run_sql("SELECT count(*) FROM rowel.copies"), "0");
}
