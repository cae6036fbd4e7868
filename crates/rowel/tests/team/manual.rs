//! Runs the examples in `docs/teams.md`, as the `manual` tests do for the other pages.

#[path = "../manual/environment.rs"]
mod environment;
#[allow(dead_code)]
#[path = "../manual/page.rs"]
mod page;
#[path = "../manual/runner.rs"]
mod runner;

use crate::server::PostgresServer;

#[test]
#[ignore = "needs PostgreSQL"]
fn teams_page_examples_run_as_documented() {
    let server = PostgresServer::start();
    let mut reader = runner::PageRunner::new();
    reader.substitutions.push((
        "postgres://rowel:PASSWORD@db.example.com/team".into(),
        server.get_url(),
    ));
    server.run_sql("CREATE ROLE developer; CREATE ROLE grafana");
    for block in page::DocPage::load("docs/teams.md").parse_blocks() {
        match &*block.language {
            // Grafana would expand this macro.
            "sql" => {
                server.run_sql(&block.text.replace("$__timeFilter(time)", "true"));
            }
            _ => reader.run_block(&block),
        }
    }
    assert_eq!(
        server.run_sql("SELECT sum(requests) FROM rowel.usage"),
        "198"
    );
}
