//! Pages that do not need the corrupt database.

use std::fs;

use crate::http_client::DashboardClient;
use crate::shell::{RowelRunner, create_two_agent_home};

#[test]
fn pages_render_despite_unrelated_corrupt_database() {
    let cases = [
        (
            "state.db",
            ["/plan", "/routes", "/plan-file?id=0001"],
            "runs are not shown",
        ),
        (
            "history.db",
            ["/routes", "/runs", "/plan-file?id=0001"],
            "costs are not shown",
        ),
    ];
    for (name, paths, notice) in cases {
        let home = create_two_agent_home();
        home.write_settings(
            "[executors.echo]\nagent = 'command'\ncommand = ['/bin/echo', 'done']\n",
        );
        home.run_rowel("task create Weigh").expect_success();
        home.run_rowel("agent run Go --task 0001").expect_success();
        fs::write(home.get_data_path(name), "not a database".repeat(100)).unwrap();
        let client = DashboardClient::start(&home);
        assert_eq!(
            paths.map(|path| client.get(path).status),
            [200; 3],
            "{name}"
        );
        assert!(
            client.get_text("/plan-file?id=0001").contains(notice),
            "{name}"
        );
    }
}

#[test]
fn runs_page_without_runs_does_not_open_history() {
    let home = create_two_agent_home();
    home.run_rowel("history import").expect_success();
    fs::write(
        home.get_data_path("history.db"),
        "not a database".repeat(100),
    )
    .unwrap();
    let text = DashboardClient::start(&home).get_text("/runs");
    assert!(
        text.contains("No run yet") && !text.contains("costs are not shown"),
        "{text}"
    );
}

#[test]
fn error_page_shows_warnings() {
    let home = create_two_agent_home();
    home.run_rowel("task create Weigh").expect_success();
    fs::write(
        home.project.join("docs/tasks/0002_broken.md"),
        "---\n[\n---\n",
    )
    .unwrap();
    let response = DashboardClient::start(&home).get("/plan-file?id=0009");
    assert!(
        response.body.contains("Not found") && response.body.contains("0002_broken.md"),
        "{}",
        response.body
    );
}
