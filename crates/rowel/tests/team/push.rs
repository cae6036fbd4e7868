use rowel_testkit::net::{ServeProcess, wait_until};
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, TempHome};
use serde_json::json;

use crate::server::{PostgresServer, create_failure_loop_log};
use crate::shell::{ROWEL, RowelRunner, create_home_with_log, create_two_agent_home};

#[test]
fn dry_run_payload_has_no_text_command_or_path() {
    let home = create_home_with_log(
        &create_failure_loop_log()
            .with_branch("secret-branch")
            .add_edit("cart.ts")
            .add_reply("Fixed."),
    );
    let output = home.run_rowel("history push --dry-run").expect_success();
    for private in [
        "cart",
        "npm",
        "Fixed",
        "/home",
        "secret",
        "jsonl",
        create_failure_loop_log().id(),
    ] {
        assert!(!output.contains(private), "{private} is in {output}");
    }
    let copy = &home.run_json("history push --dry-run")["copies"][0];
    assert_eq!(
        [&copy["project"], &copy["findings"][0]["kind"]],
        ["shop", "loop"]
    );
    assert_eq!(
        output
            .lines()
            .next()
            .unwrap()
            .parse::<serde_json::Value>()
            .unwrap(),
        *copy
    );
}

#[test]
fn project_and_model_names_omit_credentials_and_paths() {
    for (remote, model, names) in [
        (
            "https://ada:secret@example.com/dev/shop.git",
            "qwen/qwen3",
            ["example.com/dev/shop", "qwen/qwen3"],
        ),
        (
            "/srv/ada@corp/secret/shop.git",
            "/secret/qwen3.gguf",
            ["shop", "qwen3.gguf"],
        ),
        (
            "repos/secret/shop.git",
            "llamacpp//secret/qwen3",
            ["shop", "qwen3"],
        ),
    ] {
        let home = TempHome::new();
        home.write_file(
            "work/.git/config",
            format!("[remote \"origin\"]\n\turl = {remote}\n"),
        );
        let log = ClaudeLog::new(1)
            .with_cwd(home.home.join("work").to_str().unwrap())
            .with_model(model);
        home.add_log(&log.add_prompt("Hi").add_passing_command("ls"));
        let copy = &home.run_json("history push --dry-run")["copies"][0];
        assert_eq!([&copy["project"], &copy["facts"][0]["model"]], names);
        assert!(!copy.to_string().contains("secret"), "{copy}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sends_only_changed_sessions_and_dry_run_writes_nothing() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    assert_eq!(laptop.run_json("history push --dry-run")["sessions"], 2);
    assert_eq!(
        server.run_sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'rowel'"),
        "0"
    );
    assert_eq!(laptop.run_json("history push")["sessions"], 2);
    assert_eq!(
        laptop.run_rowel("history push").expect_success(),
        "There is nothing new to push.\n"
    );

    laptop.home.add_log(
        &ClaudeLog::new(3)
            .add_prompt("Add tax")
            .add_passing_command("npm test")
            .add_reply("Added."),
    );
    assert_eq!(laptop.run_json("history push --dry-run")["sessions"], 1);
    assert_eq!(
        laptop.run_rowel("history push").expect_success(),
        "Pushed 1 session as ada on laptop: 2 requests, 1 tool call, 0 findings.\n"
    );
    assert_eq!(laptop.get_totals("--team"), laptop.get_totals(""));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn session_on_two_machines_counts_once_in_either_order() {
    let server = PostgresServer::start();
    let laptop = server.create_machine(
        "ada",
        "laptop",
        create_home_with_log(&create_failure_loop_log()),
    );
    let desktop = server.create_machine(
        "ada",
        "desktop",
        create_home_with_log(
            &create_failure_loop_log()
                .add_failing_command("npm test")
                .add_reply("Stuck."),
        ),
    );
    for (order, expected_counts) in [
        ([&laptop, &desktop], "desktop|2\nlaptop|3"),
        ([&desktop, &laptop], "desktop|5"),
    ] {
        server.run_sql("DROP SCHEMA IF EXISTS rowel CASCADE");
        for machine in order {
            machine.run_rowel("history push").expect_success();
        }
        desktop.assert_shared_report_matches_local();
        assert_eq!(server.query_requests_by_machine(), expected_counts);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn fork_on_other_machine_adds_only_new_requests() {
    let server = PostgresServer::start();
    let fork = create_failure_loop_log()
        .create_unmarked_fork(2)
        .add_prompt("Try again")
        .add_reply("No luck.");
    server
        .create_machine("bob", "tower", create_home_with_log(&fork))
        .run_rowel("history push")
        .expect_success();
    let laptop = server.create_machine(
        "ada",
        "laptop",
        create_home_with_log(&create_failure_loop_log()),
    );
    laptop.run_rowel("history push").expect_success();
    let report = laptop.run_json("history report --team");
    assert_eq!(
        [
            &report["totals"]["requests"],
            &report["habits"][0]["findings"]
        ],
        [4, 1]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn price_change_updates_pushed_requests() {
    let server = PostgresServer::start();
    let log = ClaudeLog::new(1)
        .with_model("house")
        .with_tokens(LogTokenCounts::new(0, 1_000_000))
        .add_prompt("Hi")
        .add_reply("Hello.");
    let laptop = server.create_machine("ada", "laptop", create_home_with_log(&log));
    laptop.run_rowel("history push").expect_success();
    assert_eq!(laptop.get_totals("--team")["unpricedRequests"], 1);
    laptop
        .home
        .write_settings("prices = [{ models = ['house'], input = 1, output = 2 }]");
    laptop.run_rowel("history push").expect_success();
    let totals = laptop.get_totals("--team");
    assert_eq!(
        [&totals["costUsd"], &totals["unpricedRequests"]],
        [&json!(2.0), &json!(0)]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn interrupted_push_resumes_from_last_batch() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", TempHome::new());
    laptop.run_rowel("history push").expect_success();
    for number in [1, 2] {
        laptop
            .home
            .add_log(&(0..5000).fold(ClaudeLog::new(number), |log, _| log.add_reply("More.")));
    }
    server.run_sql("CREATE UNIQUE INDEX room_for_one ON rowel.sessions (source)");
    assert_eq!(laptop.run_rowel("history push").code, Some(1));
    assert_eq!(laptop.get_totals("--team")["requests"], 5000);
    server.run_sql("DROP INDEX rowel.room_for_one");
    assert_eq!(laptop.run_json("history push")["sessions"], 1);
    assert_eq!(laptop.get_totals("--team")["requests"], 10_000);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn first_push_does_not_rescan_tables_per_session() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", TempHome::new());
    for number in 1..=200 {
        laptop.home.add_log(
            &ClaudeLog::new(number)
                .add_prompt("Fix it")
                .add_failing_command("make")
                .add_failing_command("make")
                .add_failing_command("make"),
        );
    }
    laptop.push_history();
    let inserted = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'facts'";
    wait_until("the push is in the statistics", || {
        server.run_sql(inserted) == "1200"
    });
    let rereads =
        "SELECT relname FROM pg_stat_user_tables table_ WHERE relname <> 'machines' AND 40 * n_tup_ins <
        seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = table_.relid)";
    assert_eq!(server.run_sql(rereads), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn concurrent_first_pushes_succeed() {
    let server = PostgresServer::start();
    let machines = ["a", "b", "c", "d"]
        .map(|name| server.create_machine("ada", name, create_two_agent_home()));
    std::thread::scope(|threads| {
        for machine in &machines {
            threads.spawn(|| machine.run_rowel("history push").expect_success());
        }
    });
    assert_eq!(machines[0].get_totals("--team"), machines[0].get_totals(""));
    assert_eq!(server.run_sql("SELECT count(*) FROM rowel.pushes"), "4");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn concurrent_pushes_of_one_machine_send_each_session_once() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    let push = || {
        laptop.run_json("history push")["sessions"]
            .as_u64()
            .unwrap()
    };
    let sent = std::thread::scope(|threads| {
        [threads.spawn(push), threads.spawn(push)].map(|push| push.join().unwrap())
    });
    assert_eq!(sent.iter().sum::<u64>(), 2);
    laptop.assert_shared_report_matches_local();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn serve_retries_push_until_database_exists() {
    let server = PostgresServer::start();
    let mut laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    laptop.url = laptop.url.replace(
        &format!("{}/postgres", server.port),
        &format!("{}/later", server.port),
    );
    let serve = ServeProcess::start(ROWEL, &laptop.home, &[("ROWEL_TEAM_URL", &laptop.url)]);
    wait_until("a failure", || {
        serve
            .read_log()
            .contains("cannot push to the shared history")
    });
    server.run_sql("CREATE DATABASE later");
    wait_until("a push", || serve.read_log().contains("Pushed 2 sessions"));
    assert_eq!(laptop.get_totals("--team"), laptop.get_totals(""));
}
