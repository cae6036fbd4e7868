use std::collections::BTreeSet;
use std::fs;

use rowel_testkit::net::{ServeProcess, wait_until};
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, TempHome, format_json_lines};
use serde_json::json;

use crate::http_client::{CONFIRM_WORKFLOW, DashboardClient, SETTINGS};
use crate::shell::{ROWEL, RowelRunner, create_home_with_log, create_two_agent_home};

const MARKUP: &str = "<img/src=x>\"'";

#[test]
fn every_linked_page_loads_and_escapes_html() {
    let log = ClaudeLog::new(1)
        .add_prompt(MARKUP)
        .add_failing_command(MARKUP)
        .add_failing_command(MARKUP)
        .add_failing_command(MARKUP)
        .add_reply(MARKUP);
    let home = create_home_with_log(&log);
    // One id in two agents, a subagent with its parent, and one without.
    home.add_log(&CodexLog::new(1).add_prompt("Add VAT").add_reply("Added."));
    home.add_log(
        &log.create_subagent("a1")
            .add_prompt("Look")
            .add_reply("Seen."),
    );
    home.add_log(
        &ClaudeLog::new(3)
            .create_subagent("a12")
            .add_prompt("Find the orphan")
            .add_reply("Found."),
    );
    home.run_rowel(&format!("feature create {MARKUP}"))
        .expect_success();
    home.run_rowel(&format!("task create {MARKUP} --feature A"))
        .expect_success();
    let client = DashboardClient::start(&home);
    let (mut pending, mut seen) = (
        vec![
            "/".to_owned(),
            "/sessions?q=%3Cimg".to_owned(),
            "/sessions?q=orphan".to_owned(),
        ],
        BTreeSet::new(),
    );
    let mut pages_with_markup = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let page_path = path.split('?').next().unwrap();
        if seen.insert(path.clone()) {
            let page = client.get(&path);
            assert_eq!(page.status, 200, "{path}: {}", page.body);
            assert!(!page.body.contains("<img/"), "{path}");
            pages_with_markup.extend(page.body.contains("&lt;img/").then(|| page_path.to_owned()));
            pending.extend(
                page.body
                    .split("href=\"")
                    .skip(1)
                    .map(|rest| rest.split(['"', '#']).next().unwrap().replace("&amp;", "&"))
                    .map(|link| match link.starts_with('?') {
                        true => format!("{page_path}{link}"),
                        false => format!("/{}", link.trim_start_matches("./")),
                    }),
            );
        }
    }
    for path in ["/sessions", "/session", "/plan", "/plan-file"] {
        assert!(
            pages_with_markup.contains(path),
            "{path} is not among {pages_with_markup:?}"
        );
    }
}

#[test]
fn overview_total_matches_cli() {
    let home = create_two_agent_home();
    let total = format!(
        "<strong>${:.2}</strong>",
        home.get_totals("")["costUsd"].as_f64().unwrap()
    );
    assert_ne!(total, "<strong>$0.00</strong>");
    assert!(DashboardClient::start(&home).get("/").body.contains(&total));
}

#[test]
fn overview_omits_session_forgotten_by_other_process() {
    let home = create_two_agent_home();
    let client = DashboardClient::start(&home);
    assert!(client.get("/").body.contains("class=\"codex\""));
    home.run_rowel("history forget --session 00000002 --yes")
        .expect_success();
    assert!(!client.get("/").body.contains("class=\"codex\""));
}

#[test]
fn every_page_has_empty_state() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    for path in ["/", "/sessions", "/findings", "/routes", "/runs", "/plan"] {
        let page = client.get(path);
        assert!(
            page.status == 200 && page.body.contains("class=\"empty\""),
            "{path}: {}",
            page.body
        );
    }
}

#[test]
fn new_log_is_imported_automatically() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Fix the cart")
            .add_reply("Fixed."),
    );
    let client = DashboardClient::start(&home);
    home.add_log(
        &ClaudeLog::new(2)
            .add_prompt("Weigh the fruit")
            .add_reply("Weighed."),
    );
    wait_until("the session is listed", || {
        client.get("/sessions").body.contains("Weigh the fruit")
    });
}

#[test]
fn subagent_page_links_to_parent() {
    let parent = ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_reply("Fixed.");
    let home = create_home_with_log(&parent);
    home.add_log(
        &parent
            .create_subagent("a1")
            .add_prompt("Look")
            .add_reply("Seen."),
    );
    let client = DashboardClient::start(&home);
    let body = client.get("/sessions?q=Seen").body;
    let link = body
        .split('"')
        .find(|part| part.starts_with("session?"))
        .unwrap()
        .replace("&amp;", "&");
    assert!(
        client
            .get(&link)
            .body
            .contains("a subagent of <a href=\"session?agent=claude&amp;id=00000001")
    );
}

#[test]
fn watches_log_directory_created_after_start() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    for (number, prompt) in [(1, "Weigh the fruit"), (2, "Label the jars")] {
        home.add_log(&ClaudeLog::new(number).add_prompt(prompt).add_reply("Done."));
        wait_until("the session is listed", || {
            client.get("/sessions").body.contains(prompt)
        });
    }
}

#[test]
fn import_resumes_after_invalid_settings_are_fixed() {
    let home = create_two_agent_home();
    let client = DashboardClient::start(&home);
    home.write_settings("[history]\nskpi = []\n");
    let has_failed =
        || client.get("/").status == 400 && client.serve.read_log().contains("may be stale");
    wait_until("an import fails", has_failed);
    home.add_log(
        &ClaudeLog::new(9)
            .add_prompt("Weigh the fruit")
            .add_reply("Weighed."),
    );
    let page = client.get("/");
    assert_eq!(
        (page.status, page.body.matches("skpi").count()),
        (400, 1),
        "{}",
        page.body
    );
    home.write_settings("");
    wait_until("the session is listed", || {
        client.get("/sessions").body.contains("Weigh the fruit")
    });
}

#[test]
fn session_cost_excludes_subagents_like_cli() {
    let parent = ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_reply("Fixed.");
    let home = create_home_with_log(&parent);
    home.add_log(
        &(0..30).fold(parent.create_subagent("a1").add_prompt("Look"), |log, _| {
            log.add_reply("Seen.")
        }),
    );
    let body = DashboardClient::start(&home)
        .get("/session?id=00000001")
        .body;
    assert!(
        home.run_rowel("history show 00000001")
            .expect_success()
            .contains("<$0.01 at API prices")
    );
    let total = home.get_totals("")["costUsd"].as_f64().unwrap();
    assert!(
        body.contains(&format!(
            "<strong>&lt;$0.01</strong><small>${total:.2} with its subagents"
        )),
        "{body}"
    );
}

#[test]
fn feature_run_with_parked_task_is_not_shown_as_done() {
    let home = TempHome::new();
    home.add_tools(&["git", "cat"]);
    home.write_settings(
        "[executors.echo]\nagent = 'command'\ncommand = ['cat']\ntier = 'capable-3'\n",
    );
    home.write_file(
        ".gitconfig",
        "[user]\nname = Ada\nemail = ada@example.com\n",
    );
    home.run_rowel("feature create Shop").expect_success();
    home.run_rowel("task create Weigh --feature A")
        .expect_success();
    for line in ["init", "add .", "commit -m Start"] {
        home.capture_output(home.create_command("git").args(line.split(' ')))
            .expect_success();
    }
    assert_eq!(home.run_rowel("feature run A").code, Some(4));
    let client = DashboardClient::start(&home);
    let review = client.get("/feature-run?id=A").body;
    assert!(
        review.contains(">parked<") && review.contains("Weigh") && !review.contains("$0.00"),
        "{review}"
    );
    assert!(
        client
            .get("/plan-file?id=0001")
            .body
            .contains("refine: Weigh")
    );
    let body = client.get("/runs").body;
    assert!(
        body.contains("feature run A") && body.contains(">ended<") && !body.contains(">done<"),
        "{body}"
    );
}

#[test]
fn route_without_api_key_is_not_shown_as_next() {
    let home = TempHome::new();
    let keyless = "[providers.two]\nprotocol = 'chat'\nbase_url = 'http://127.0.0.1:9/v1'\napi_key_env = 'TWO_KEY'\n";
    home.write_settings(&format!(
        "{}{keyless}",
        SETTINGS.replace("[\"one", "[\"two/small\", \"one")
    ));
    let text = DashboardClient::start(&home).get_text("/routes");
    assert!(
        text.contains("two/ small TWO_KEY is not set one/ large next in line"),
        "{text}"
    );
}

#[test]
fn failed_workflow_shows_step_and_output() {
    let home = TempHome::new();
    let failing = CONFIRM_WORKFLOW.replace(
        "hitl.confirm, options: {prompt: \"Ship it?\"}",
        "shell, options: {command: 'echo $((6 * 7)); exit 3'}",
    );
    fs::write(home.project.join("flow.yaml"), failing).unwrap();
    assert_eq!(home.run_rowel("workflow run flow.yaml").code, Some(1));
    let text = DashboardClient::start(&home).get_text("/workflow");
    assert!(
        text.contains("✗ ask shell echo $((6 * 7)); exit 3 42 exit code 3"),
        "{text}"
    );
}

#[test]
fn rejects_invalid_query_parameter_with_reason() {
    let home = create_two_agent_home();
    let client = DashboardClient::start(&home);
    for (path, reason) in [
        ("/sessions?agent=lost", "invalid parameter agent"),
        ("/plan-tasks?status=lost", "invalid parameter status"),
        ("/feature-run", "parameter id is missing"),
    ] {
        let page = client.get(path);
        assert!(
            page.status == 400 && page.body.contains(reason),
            "{path}: {}",
            page.body
        );
    }
    let page = client.get("/session?id=lost");
    assert!(
        page.status == 404 && page.body.contains("no session matches"),
        "{}",
        page.body
    );
}

#[test]
fn imports_logs_before_first_page_request() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Fix the cart")
            .add_reply("Fixed."),
    );
    let _serve = ServeProcess::start(ROWEL, &home, &[]);
    wait_until("the log is read", || {
        home.get_totals("--no-import")["requests"] == 1
    });
}

#[test]
fn logs_import_error_without_open_page() {
    let home = create_two_agent_home();
    home.write_file(
        ".local/share/rowel/history.db",
        "not a database, though long enough for one",
    );
    let serve = ServeProcess::start(ROWEL, &home, &[]);
    wait_until("the failure is logged", || {
        serve.read_log().contains("history.db")
    });
}

#[test]
fn fork_duration_excludes_inherited_steps() {
    let parent = ClaudeLog::new(1)
        .with_clock("2026-03-01T09:00:00Z")
        .add_prompt("Fix the cart")
        .add_reply("Fixed.");
    let home = create_home_with_log(&parent);
    home.add_log(
        &parent
            .create_fork(2)
            .add_prompt("Add VAT")
            .add_reply("Added."),
    );
    let text = DashboardClient::start(&home).get_text("/session?id=00000002");
    assert!(
        text.contains("Time 1.0s from Mar 1") && !text.contains("09:00"),
        "{text}"
    );
}

fn build_retry_loop_log(number: u32, time: &str) -> ClaudeLog {
    (0..5).fold(
        ClaudeLog::new(number)
            .with_clock(time)
            .add_prompt("Fix the till"),
        |log, _| log.add_failing_command("npm test"),
    )
}

#[test]
fn findings_period_matches_overview_period() {
    let home = create_home_with_log(&build_retry_loop_log(1, "2026-03-31T09:00:00Z"));
    // Under 720 hours before the last, but on the thirty-first day.
    home.add_log(&build_retry_loop_log(2, "2026-03-01T12:00:00Z"));
    let client = DashboardClient::start(&home);
    assert!(client.get_text("/").contains("Mar 2 to Mar 31, 2026"));
    let text = client.get_text("/findings");
    assert!(
        text.contains("wasted, Mar 31, 2026 7 days") && text.contains("claude 00000001"),
        "{text}"
    );
}

#[test]
fn session_page_shows_only_own_findings() {
    let home = create_home_with_log(&build_retry_loop_log(1, "2026-03-01T09:00:00Z"));
    home.add_log(
        &ClaudeLog::new(2)
            .add_prompt("Say hello")
            .add_reply("Hello."),
    );
    let client = DashboardClient::start(&home);
    let text = client.get_text("/session?id=00000001");
    assert!(
        text.contains("Waste Failing commands run again unchanged")
            && text.contains("failed 5 times"),
        "{text}"
    );
    assert!(!client.get_text("/session?id=00000002").contains("Waste"));
}

/// Creates a home with a pi session whose prompts are at 09:00 and 09:10, and whose header is at
/// `header_time`.
fn create_pi_home(header_time: &str) -> TempHome {
    let build_record = |time: &str, message| json!({"type": "message", "timestamp": format!("2026-03-01T{time}Z"), "message": message});
    let prompt = |text| json!({"role": "user", "content": [{"type": "text", "text": text}]});
    let reply = json!({"role": "assistant", "model": "claude-opus-4-5", "content": [], "usage": {"input": 5, "output": 9}});
    let home = TempHome::new();
    let records = [
        json!({"type": "session", "id": "abcdef12", "timestamp": header_time, "cwd": "/shop"}),
        build_record("09:00:00", prompt("Fix the cart")),
        build_record("09:00:05", reply.clone()),
        build_record("09:10:00", prompt("Try again")),
        build_record("09:10:05", reply),
    ];
    home.write_file(
        ".pi/agent/sessions/--shop--/2026_abcdef12.jsonl",
        format_json_lines(&records),
    );
    home
}

#[test]
fn prompt_timestamped_before_header_is_used_as_title() {
    let home = create_pi_home("2026-03-01T09:00:00.001Z");
    let text = DashboardClient::start(&home).get_text("/sessions");
    assert!(text.contains("Fix the cart pi shop"), "{text}");
}

#[test]
fn empty_fork_of_deleted_log_inherits_title_and_date() {
    let home = create_pi_home("2026-03-02T08:00:00Z");
    let client = DashboardClient::start(&home);
    let text = client.get_text("/sessions?day=2026-03-01");
    assert!(
        text.contains("Fix the cart pi shop Mar 1") && text.contains("09:10"),
        "{text}"
    );
    assert!(
        client
            .get_text("/session?id=abcdef12")
            .contains("Time 10m 5s")
    );
}

#[test]
fn gated_plan_shows_advice_and_links_cancelled_tasks() {
    let home = TempHome::new();
    for line in [
        "feature create Shop",
        "task create Weigh",
        "task update 0001 cancelled",
    ] {
        home.run_rowel(line).expect_success();
    }
    let client = DashboardClient::start(&home);
    let advice = home
        .run_rowel("next")
        .expect_success()
        .lines()
        .last()
        .unwrap()
        .to_owned();
    assert!(
        advice.ends_with("rowel next A --dry-run") && client.get_text("/plan").contains(&advice),
        "{advice}"
    );
    assert!(
        client
            .get("/plan")
            .body
            .contains("href=\"plan-tasks?status=cancelled\">1 cancelled")
    );
    assert!(
        client
            .get_text("/plan-tasks?status=cancelled")
            .contains("Weigh")
    );
}

#[test]
fn cost_order_includes_subagent_cost() {
    let delegating = ClaudeLog::new(1).add_prompt("Delegate").add_reply("Done.");
    let home = create_home_with_log(&delegating);
    home.add_log(
        &delegating
            .create_subagent("a1")
            .add_prompt("Look")
            .add_reply("One")
            .add_reply("Two"),
    );
    home.add_log(
        &ClaudeLog::new(2)
            .with_clock("2026-03-02T10:00:00Z")
            .add_prompt("Chat")
            .add_reply("One")
            .add_reply("Two"),
    );
    let client = DashboardClient::start(&home);
    let is_first = |path| {
        let page = client.get(path).body;
        page.find(">Delegate<").unwrap() < page.find(">Chat<").unwrap()
    };
    assert_eq!(
        ["/sessions", "/sessions?order=cost"].map(is_first),
        [false, true]
    );
}

#[test]
fn cost_commands_and_pages_show_import_warning_once() {
    let home = TempHome::new();
    home.write_settings("[executors.echo]\nagent = 'command'\ncommand = ['/bin/echo', 'done']\n");
    home.run_rowel("task create Weigh").expect_success();
    home.run_rowel("agent run Go --task 0001").expect_success();
    // An import warns only about the logs that it reads, so each command gets a new one.
    for (number, command) in [(1, "task show 0001"), (2, "agent runs")] {
        let log_path = home.add_log(&ClaudeLog::new(number).add_reply("One.").add_reply("Two."));
        let log = fs::read_to_string(&log_path).unwrap();
        fs::write(
            &log_path,
            log.replacen('\n', "\n{\"type\":\"assistant\",\"mess\n", 1),
        )
        .unwrap();
        let output = home.run_rowel(command);
        assert_eq!(
            output.stderr.matches("skipped line 2").count(),
            1,
            "{command}: {output}"
        );
    }
    let client = DashboardClient::start(&home);
    for path in ["/", "/findings"] {
        let text = client.get_text(path);
        assert_eq!(
            text.matches("00000001-0000-4000-8000-000000000000.jsonl")
                .count(),
            1,
            "{text}"
        );
    }
}
