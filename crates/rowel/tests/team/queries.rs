use rowel_testkit::{ClaudeLog, HomeFixture, LogBuilder, LogTokenCounts, TempHome};

use crate::server::PostgresServer;
use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home};

#[test]
#[ignore = "needs PostgreSQL"]
fn shared_usage_matches_local_for_every_bundled_home() {
    let server = PostgresServer::start();
    for HomeFixture { name, .. } in HomeFixture::load_all() {
        server.run_sql("DROP SCHEMA IF EXISTS rowel CASCADE");
        let laptop = server.create_machine("ada", "laptop", TempHome::new());
        laptop.home.add_fixture(&name);
        laptop.run_rowel("history push").expect_success();
        let query = "history analyze --by day,source,model";
        let shared = laptop.run_json(&format!("{query} --team"));
        let local = laptop.run_json(query);
        assert_eq!(
            [&shared["totals"], &shared["groups"]],
            [&local["totals"], &local["groups"]],
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn shared_usage_matches_local_for_any_zone_and_range() {
    let server = PostgresServer::start();
    let laptop = server.create_machine("ada", "laptop", create_two_agent_home());
    // One response every seven minutes, across the start of European daylight saving time.
    let log = ClaudeLog::new(3)
        .with_cwd("/home/dev/blog")
        .with_clock("2026-03-28T17:00:00Z");
    laptop
        .home
        .add_log(&(0..800).fold(log, |log, _| log.advance_clock(420).add_reply("More.")));
    laptop.run_rowel("history push").expect_success();
    for zone in ["UTC", "Europe/Berlin", "Asia/Kathmandu", "-09:30"] {
        for selection in [
            "--by day",
            "--by month,week,source",
            "--since 2026-03-29 --until 2026-03-30",
            "--since 2026-03-29T10:04 --until 2026-03-30T11:56",
            "--since 2026-03-29T10:01 --until 2026-03-29T10:12",
            "--since 2030-01",
            "--source codex",
            "--project blog --by model",
        ] {
            let query = format!("history analyze --timezone {zone} {selection}");
            assert_eq!(
                laptop.run_json(&format!("{query} --team")),
                laptop.run_json(&query),
                "{query}"
            );
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn attributes_cost_and_waste_to_users_and_machines() {
    let server = PostgresServer::start();
    let log = |number| {
        ClaudeLog::new(number)
            .with_tokens(LogTokenCounts::new(0, 10_000))
            .add_prompt("Fix the cart")
    };
    let loop_log = log(1)
        .add_failing_command("npm test")
        .add_failing_command("npm test")
        .add_failing_command("npm test");
    let machines = [
        server.create_machine("ada", "laptop", create_home_with_log(&loop_log)),
        server.create_machine(
            "ada",
            "desktop",
            create_home_with_log(&log(2).add_reply("Fixed.")),
        ),
        server.create_machine(
            "bob",
            "o'brien",
            create_home_with_log(&log(3).add_reply("Fixed.")),
        ),
    ];
    for machine in &machines {
        machine.run_rowel("history push").expect_success();
    }

    insta::assert_snapshot!(machines[0].run_rowel("history report --team"), @r"
    3 sessions, 2 users
    Cost at API prices: $0.75. Wasted: $0.30 and 4.0s.

    By user
    Name   Cost  Wasted  Time lost  Worst habit
    ada   $0.60   $0.30       4.0s  loop
    bob   $0.15       -          -

    Habits, by what they cost
    Kind  Findings  Wasted  Time lost
    loop         1   $0.30       4.0s
    ");
    assert_eq!(
        machines[0].run_json("history report --team --by machine")["groups"][0]["key"],
        "laptop"
    );
    insta::assert_snapshot!(machines[0].run_rowel("history analyze --team --by user,machine --csv"), @r"
    user,machine,requests,inputTokens,outputTokens,cacheReadTokens,cacheWriteTokens,toolCalls,costUsd,unpricedRequests
    ada,laptop,3,0,30000,0,0,3,0.45,0
    ada,desktop,1,0,10000,0,0,0,0.15,0
    bob,o'brien,1,0,10000,0,0,0,0.15,0
    ");
    let cost_query = "SELECT time, user_name, project, sum(cost_usd)::real FROM rowel.usage GROUP BY 1, 2, 3 ORDER BY 2";
    assert_eq!(
        server.run_sql(cost_query),
        "2026-03-01 10:00:00+00|ada|shop|0.6\n2026-03-01 10:00:00+00|bob|shop|0.15"
    );
    assert_eq!(
        server.run_sql("SELECT machine, kind, wasted_usd::real FROM rowel.waste"),
        "laptop|loop|0.3"
    );

    for key in ["window", "branch", "session", "tool", "role", "run", "task"] {
        let output = machines[0].run_rowel(&format!("history analyze --team --by {key}"));
        assert!(
            output.code == Some(2) && output.stderr.contains("cannot be grouped"),
            "{output}"
        );
    }
}

#[test]
fn rejects_unsupported_flag_combinations() {
    let home = create_two_agent_home();
    for (arguments, reason) in [
        ("analyze --team --session 1", "cannot be used with"),
        ("analyze --team --run 1", "cannot be used with"),
        ("analyze --team --task 1", "cannot be used with"),
        ("report --team --session 1", "cannot be used with"),
        ("report --team --sessions 1", "cannot be used with"),
        ("report --team --top 3", "cannot be used with"),
        ("report --team --create-task", "cannot be used with"),
        ("report --by user", "--team"),
        ("analyze --by machine", "add --team"),
        ("analyze --team", "ROWEL_TEAM_URL is not set"),
        ("push", "ROWEL_TEAM_URL is not set"),
    ] {
        let output = home.run_rowel(&format!("history {arguments}"));
        assert!(
            output.code == Some(2) && output.stderr.contains(reason),
            "{arguments}: {output}"
        );
    }
}
