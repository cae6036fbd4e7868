//! The dashboard shows a feature run of a real agent that does not use the gateway.

use std::process::Stdio;
use std::time::{Duration, Instant};

use rowel_testkit::net::{
    ContentPart, MockProvider, ModelResponse, ResponseScript, TranscriptEntry, render_stream,
};
use rowel_testkit::{ChildGuard, TempHome};
use serde_json::json;

use crate::http_client::DashboardClient;
use crate::installed;
use crate::shell::{ROWEL, RowelRunner};
use crate::supervision::{connect_agent, create_shell_call};

/// An agent can take long to start on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(180);
const WAIT_COMMAND: &str = "until [ -e ~/records/gate ]; do sleep 0.1; done";
const QUESTION: &str = "QUESTION: Which rate applies?\n1. Seven\n2. Nineteen";
/// Each response has 20 output tokens, which then cost $0.50.
const PRICES: &str = "[[prices]]\nmodels = ['scripted', 'small']\ninput = 0\noutput = 25000\n";

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn dashboard_shows_state_question_and_cost_of_claude_code() {
    assert_dashboard_follows_run("claude");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn dashboard_shows_state_question_and_cost_of_codex() {
    assert_dashboard_follows_run("codex");
}

/// The model waits in a tool call, and then asks its question.
fn start_provider(agent: &'static str) -> MockProvider {
    let mut request_count = 0;
    MockProvider::start_with_handler(move |request| {
        request_count += 1;
        let conversation = request.protocol.parse_request(&request.json);
        let part = match conversation
            .iter()
            .any(|entry| matches!(entry, TranscriptEntry::Result(..)))
        {
            true => ContentPart::new_text(QUESTION),
            false => create_shell_call(agent, request_count, WAIT_COMMAND),
        };
        let mut stream = render_stream(request.protocol, &ModelResponse::from_parts([part]));
        // Agents and the history merge responses that have the same ID.
        for id in ["\"msg_", "\"resp_", "\"fc_"] {
            stream = stream.replace(id, &format!("{id}{request_count}x"));
        }
        ResponseScript::from_raw_body(200, "text/event-stream", stream)
    })
}

fn commit_plan(temp_home: &TempHome) {
    let task = json!({
        "name": "Add VAT", "feature_id": "A", "background": "It is missing.", "requirements": "- [ ] R1. It has a rate.",
        "design": "One module.", "plan": "- [ ] Write it.", "acceptance_criteria": "Scenario: Taxed\n  Then it has VAT",
    });
    temp_home.write_file("tasks.json", json!([task]).to_string());
    temp_home.write_file("shop/.rowel/config.toml", "[plan.checks]\ntest = 'ls'");
    temp_home.run_rowel("feature create Shop").expect_success();
    temp_home
        .run_rowel("task batch-create --file ../tasks.json")
        .expect_success();
    temp_home.run_shell_script(
        "git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Plan",
    );
}

#[track_caller]
fn wait_for_texts(client: &DashboardClient, path: &str, expected_texts: &[&str]) {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let text = client.get_text(path);
        if expected_texts
            .iter()
            .all(|expected| text.contains(expected))
        {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "{path} lacks one of {expected_texts:?}: {text}"
        );
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn assert_dashboard_follows_run(agent: &'static str) {
    let temp_home = installed::create_home_with_agents(&[agent]);
    temp_home.add_tools(&["sleep"]);
    let provider = start_provider(agent);
    let executor = connect_agent(agent, &temp_home, &provider);
    temp_home.write_settings(&format!(
        "{PRICES}[sandbox]\nwrite = ['~/records']\n[executors.{agent}]\nagent = '{agent}'\ntier = 'capable-1'\n{executor}"
    ));
    temp_home.run_shell_script("mkdir ~/records");
    commit_plan(&temp_home);
    let client = DashboardClient::start(&temp_home);
    let mut command = installed::create_command(&temp_home, ROWEL);
    command
        .args(["feature", "run", "A", "--budget", "5"])
        .stdin(Stdio::null());
    let mut run = ChildGuard(command.spawn().unwrap());

    wait_for_texts(
        &client,
        "/review",
        &[
            "Shop running",
            "Add VAT implement",
            "until [ -e ~/records/gate ]",
            "$0.50 of $5.00",
        ],
    );
    wait_for_texts(&client, "/plan", &["0001 running on rowel/A"]);
    temp_home.write_file("records/gate", "");
    wait_for_texts(
        &client,
        "/review",
        &[
            "Which rate applies? 1. Seven 2. Nineteen",
            "Send the answer",
        ],
    );
    assert_eq!(run.0.wait().unwrap().code(), Some(4));
    wait_for_texts(&client, "/task-review?id=0001", &["parked", "Cost $1.00"]);
    wait_for_texts(&client, "/", &["Needs you 1 question"]);
    assert!(
        client
            .get("/task-review?id=0001")
            .body
            .contains(&format!("href=\"session?agent={agent}"))
    );
    assert_eq!(provider.count_requests(), 2);
}
