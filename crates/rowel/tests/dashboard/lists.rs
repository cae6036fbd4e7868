//! Long lists are paginated, and every item is reachable.

use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, TempHome};

use crate::http_client::DashboardClient;
use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

#[test]
fn session_pagination_keeps_filter() {
    let home = create_two_agent_home();
    for number in 10..70 {
        home.add_log(
            &ClaudeLog::new(number)
                .add_prompt("Weigh")
                .add_reply("Weighed."),
        );
    }
    let client = DashboardClient::start(&home);
    assert!(
        client
            .get("/sessions?agent=claude")
            .body
            .contains("href=\"?agent=claude&amp;sessions=50#sessions\">Next")
    );
    for offset in [50, 9999] {
        let page = client
            .get(&format!("/sessions?agent=claude&sessions={offset}"))
            .body;
        assert_eq!(
            (
                page.matches("href=\"session?").count(),
                page.contains("51–61 of 61")
            ),
            (11, true)
        );
    }
}

#[test]
fn filters_sessions_by_agent_and_day() {
    let home = create_two_agent_home();
    let client = DashboardClient::start(&home);
    let are_titles_listed = |query: &str| {
        let text = client.get_text(&format!("/sessions?{query}"));
        ["Fix the cart", "Add VAT"].map(|title| text.contains(title))
    };
    assert_eq!(are_titles_listed("agent=codex"), [false, true]);
    assert_eq!(are_titles_listed("agent=gateway"), [false, false]);
    assert_eq!(are_titles_listed("day=2026-03-01"), [true, false]);
    assert_eq!(are_titles_listed("day=2026-03-02"), [false, true]);
    assert_eq!(are_titles_listed("day=2026-03-01&q=VAT"), [false, false]);
}

#[test]
fn long_transcript_is_paginated_with_full_timeline() {
    let log = (0..1500).fold(ClaudeLog::new(1).add_prompt("Count"), |log, step| {
        log.add_passing_command(&format!("echo {step}"))
    });
    let home = create_home_with_log(&log.add_failing_command("make end"));
    let client = DashboardClient::start(&home);
    let first = client.get("/session?id=00000001").body;
    assert!(first.len() < 100_000, "{}", first.len());
    assert!(first.contains("1–200 of 3,003") && !first.contains("make end"));
    assert!(
        first.contains("steps=3002#step-3002\" tabindex=\"-1\"><rect class=\"bad\""),
        "{first}"
    );
    assert!(
        client
            .get_text("/session?id=00000001&steps=3002")
            .contains("make end")
    );
}

#[test]
fn step_link_keeps_preceding_steps() {
    let log = (0..5).fold(
        ClaudeLog::new(1).add_prompt("Count").add_reply("Starting."),
        |log, _| log.add_edit("a.ts"),
    );
    let home = create_home_with_log(&log.add_reply("Needle."));
    let client = DashboardClient::start(&home);
    let found = client.get("/sessions?q=needle").body;
    let link = found
        .split(['"', '#'])
        .find(|part| part.starts_with("session?"))
        .unwrap();
    let page = client.get(&link.replace("&amp;", "&")).body;
    let (before, after) = page.split_once("id=\"sought\"").unwrap();
    assert!(
        before.contains("Starting.") && after.starts_with(">Needle</mark>"),
        "{page}"
    );
}

#[test]
fn long_text_is_truncated_with_expand_link() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt(&format!("{}Finis", "word ".repeat(500)))
            .add_reply("Read."),
    );
    let client = DashboardClient::start(&home);
    let page = client.get("/session?id=00000001").body;
    assert!(
        !page.contains("Finis") && page.contains("?id=00000001&amp;whole=0#step-0"),
        "{page}"
    );
    assert!(
        client
            .get_text("/session?id=00000001&whole=0")
            .contains("Finis")
    );
}

#[test]
fn board_column_links_to_remaining_tasks() {
    let home = TempHome::new();
    home.run_rowel("feature create Shop").expect_success();
    (1..=8).for_each(|number| {
        _ = home
            .run_rowel(&format!("task create Part{number} --feature A"))
            .expect_success()
    });
    home.run_rowel("task create Stray").expect_success();
    let client = DashboardClient::start(&home);
    let board = client.get("/plan-file?id=A").body;
    assert_eq!(board.matches("class=\"ticket\"").count(), 6);
    assert!(
        board.contains("plan-tasks?status=todo&amp;feature=A\">2 more"),
        "{board}"
    );
    assert_eq!(
        client
            .get("/plan-tasks?status=todo&feature=A")
            .body
            .matches("class=\"ticket\"")
            .count(),
        8
    );
}

#[test]
fn agent_runs_are_paginated_and_show_fallbacks() {
    let home = TempHome::new();
    home.add_tools(&["cat", "sh"]);
    home.write_settings(
        "[executors.dry]\nagent = 'command'\ncommand = ['sh', '-c', 'exit 75']\ntier = 'standard'\n\
         [executors.echo]\nagent = 'command'\ncommand = ['cat']\ntier = 'capable-3'\n",
    );
    (1..=26).for_each(|number| {
        _ = home
            .run_rowel(&format!("agent run Job{number} --agent coder"))
            .expect_success()
    });
    let client = DashboardClient::start(&home);
    let (first, last) = (client.get_text("/runs"), client.get_text("/runs?runs=25"));
    assert_eq!(
        (
            first.matches("coder echo ok").count(),
            last.matches("coder").count()
        ),
        (25, 1)
    );
    assert!(
        last.contains("Job1 coder dry quota → echo ok") && last.contains("26–26 of 26"),
        "{last}"
    );
}

#[test]
fn overview_omits_estimated_quota_windows_before_reported_ones() {
    let home = TempHome::new();
    let clock = format_minutes_ago(5);
    let mut settings = String::new();
    for number in 1..=3 {
        settings += &format!(
            "[executors.c{number}]\nagent = 'claude'\nenv.CLAUDE_CONFIG_DIR = '~/{number}/.claude'\n"
        );
        let log = ClaudeLog::new(number).with_clock(&clock).add_reply("Done.");
        let path = std::path::Path::new(&number.to_string()).join(log.path());
        home.write_file(path, log.to_jsonl());
    }
    home.write_settings(&settings);
    let log = CodexLog::new(4).with_clock(&clock).add_prompt("Go.");
    home.add_log(&log.add_reply("Done.").add_rate_limit(10080, 97.0, 3600));
    let page = DashboardClient::start(&home).get_text("/");
    assert!(page.contains("codex · 7d 97%"), "{page}");
}
