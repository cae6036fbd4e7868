//! `agent run --budget` stops an agent while it works. Every request costs one dollar.

use rowel_testkit::net::{MockProvider, Protocol, ResponseScript};
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts};
use serde_json::{Value, json};

use crate::context::{QUOTA_EXIT_SCRIPT, TestContext, format_attempts};
use crate::shell::RowelRunner;

/// A scripted response has 20 output tokens.
const PRICES: &str = "[[prices]]\nmodels = ['priced']\ninput = 0\noutput = 50000";
/// Sends `$1` requests to the gateway with no other header than the token, and ignores errors.
const REQUEST_SCRIPT: &str = r#"address=${ROWEL_GATEWAY_URL#http://}
body='{"model":"auto","max_tokens":64,"messages":[{"role":"user","content":"Go"}]}'
for ((count = 0; count < $1; count++)); do
  exec 3<>"/dev/tcp/${address/://}"
  printf 'POST /v1/messages HTTP/1.0\r\nhost: %s\r\nx-api-key: %s\r\ncontent-length: %s\r\n\r\n%s' \
    "$address" "$ROWEL_TOKEN" ${#body} "$body" >&3
  cat <&3 >~/response
done"#;

/// Returns a context whose gateway sends each request to `model` of the returned provider.
fn create_gateway_context(model: &str) -> (TestContext, MockProvider) {
    let provider = MockProvider::start(ResponseScript::from_text("On it."));
    let context = TestContext::new()
        .with_settings(PRICES)
        .with_settings(&provider.format_settings("own", Protocol::Anthropic))
        .with_settings(&format!("[fallback]\nchain = ['own/{model}']"));
    context.add_tools(&["bash"]);
    context.write_file("requests.sh", REQUEST_SCRIPT);
    (context, provider)
}

fn add_gateway_executor(context: TestContext, name: &str, script: &str) -> TestContext {
    (context.with_executor(name, "standard", script)).with_settings("gateway = true")
}

/// Adds a Claude Code that logs `request_count` requests to `model`, and then keeps working.
fn add_logging_agent(context: TestContext, model: &str, request_count: usize) -> TestContext {
    // A record counts if it is not older than the run.
    let log = ClaudeLog::new(1)
        .with_clock("2099-01-01T00:00:00Z")
        .with_model(model)
        .with_tokens(LogTokenCounts::new(10, 20));
    let log = (0..request_count).fold(log, |log, _| log.add_reply("On it."));
    let draft = context.write_file("draft.log", log.to_jsonl());
    let path = context.write_file(log.path(), "");
    let event = json!({"type": "system", "subtype": "init", "session_id": log.id()});
    let script = format!("echo '{event}'; cat {draft:?} >> {path:?}; sleep 60");
    context.with_agent("logger", "claude", &script)
}

#[track_caller]
fn assert_stopped(report: &Value, expected_error: &str) {
    assert_eq!(report["outcome"], "stopped", "{report:#}");
    let error = report["error"].as_str().unwrap();
    assert!(error.ends_with(expected_error), "{error}");
}

#[test]
fn gateway_refuses_requests_at_budget_across_fallback() {
    let (context, provider) = create_gateway_context("priced");
    let script = format!("bash ~/requests.sh 2; {QUOTA_EXIT_SCRIPT}");
    let context = add_gateway_executor(context, "first", &script);
    let context = add_gateway_executor(context, "second", "bash ~/requests.sh 30; echo Done.");
    let context = add_gateway_executor(context, "third", "echo Done.");
    let report = context.run_json_with_code(1, "agent run Go --agent coder --budget 5");
    assert_stopped(
        &report,
        "cost $5.00 has reached the --budget limit of $5.00",
    );
    assert_eq!(format_attempts(&report), "first:quota second:stopped");
    assert_eq!(provider.count_requests(), 5);
    assert_eq!(context.run_json("agent runs")[0]["usage"]["costUsd"], 5.0);
}

#[test]
fn job_that_finishes_exits_with_one_only_at_budget() {
    let (context, _provider) = create_gateway_context("priced");
    let context = add_gateway_executor(context, "first", "bash ~/requests.sh 2; echo Done.");
    for (budget, code) in [("2.01", 0), ("2", 1)] {
        let arguments = format!("agent run Go --agent first --budget {budget}");
        let report = context.run_json_with_code(code, &arguments);
        assert_eq!(report["stdout"], "Done.\n", "{report:#}");
    }
    for budget in ["0", "-1", "NaN", "five"] {
        let run = context.run_rowel(&format!("agent run Go --budget={budget}"));
        assert_eq!(run.code, Some(2), "{run}");
    }
}

#[test]
fn concurrent_nested_runs_share_budget_of_parent() {
    let (context, provider) = create_gateway_context("priced");
    let context = add_gateway_executor(context, "inner", "bash ~/requests.sh 30");
    let nested_run = "rowel agent run Go --agent inner --budget 100";
    let script = format!("bash ~/requests.sh 2; {nested_run} & {nested_run}; wait; sleep 60");
    let context = add_gateway_executor(context, "outer", &script);
    let report = context.run_json_with_code(1, "agent run Go --agent outer --budget 8");
    assert_stopped(&report, "has reached the --budget limit of $8.00");
    let request_count = provider.count_requests();
    assert!((8..=9).contains(&request_count), "{request_count}");
}

#[test]
fn script_that_only_dispatches_has_known_cost() {
    let (context, _provider) = create_gateway_context("priced");
    let context = add_gateway_executor(context, "inner", "bash ~/requests.sh 1");
    let context = context.with_executor("outer", "standard", "rowel agent run Go --agent inner");
    let context = context.with_executor("unlogged", "standard", "echo Done.");
    for (agent, has_warning) in [("outer", false), ("unlogged", true)] {
        let run = context.run_rowel(&format!("agent run Go --agent {agent} --budget 8"));
        assert_eq!(run.code, Some(0), "{agent}: {run}");
        let warning = "so --budget cannot be enforced";
        assert_eq!(run.stderr.contains(warning), has_warning, "{agent}: {run}");
    }
}

#[test]
fn first_unpriced_request_stops_agent() {
    let (context, provider) = create_gateway_context("home-made");
    let context = add_gateway_executor(context, "first", "bash ~/requests.sh 30");
    let context = add_logging_agent(context, "home-made", 1);
    for agent in ["first", "logger"] {
        let arguments = format!("agent run Go --agent {agent} --budget 5");
        let report = context.run_json_with_code(1, &arguments);
        assert_stopped(&report, "so --budget cannot be enforced");
    }
    assert_eq!(provider.count_requests(), 1);
}

#[test]
fn log_stops_agent_without_gateway() {
    let context = add_logging_agent(TestContext::new().with_settings(PRICES), "priced", 3);
    let report = context.run_json_with_code(1, "agent run Go --agent logger --budget 2.5");
    assert_stopped(
        &report,
        "cost $3.00 has reached the --budget limit of $2.50",
    );
}

#[test]
fn task_cost_counts_run_nested_through_run_without_task_once() {
    let (context, _provider) = create_gateway_context("priced");
    context.run_rowel("task create Totals").expect_success();
    let context = add_gateway_executor(context, "inner", "bash ~/requests.sh 2")
        .with_executor(
            "middle",
            "standard",
            "rowel agent run Go --agent inner --task 0001",
        )
        .with_executor("outer", "standard", "rowel agent run Go --agent middle");
    context.run_json("agent run Go --agent outer --task 0001");
    assert_eq!(
        context.run_json("task show 0001")["spending"]["costUsd"],
        2.0
    );
}
