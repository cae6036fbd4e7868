//! The gateway with corrupt files in the data directory.

use std::fs;

use rowel_testkit::net::{Protocol, ServeProcess, TestRequest, wait_until};

use crate::context::{DEFAULT_SETUP, GatewayOptions, KEYS, TestContext};
use crate::shell::{ROWEL, RowelRunner};

/// Each scripted response has 20 output tokens, so it costs $1.
const BUDGET: GatewayOptions = GatewayOptions {
    a: "daily_budget = 1.5",
    extra_settings: "[[prices]]\nmodels = ['one']\ninput = 0\noutput = 50000",
    ..DEFAULT_SETUP
};

fn restart_with_corruption(context: &mut TestContext, corrupt: impl FnOnce(&TestContext)) {
    context.serve.shut_down();
    corrupt(context);
    context.serve = ServeProcess::start(ROWEL, &context.home, &KEYS);
}

#[test]
fn corrupt_state_keeps_budget_and_flushes_records_after_repair() {
    let mut context = TestContext::start(Protocol::Anthropic, BUDGET);
    assert_eq!(context.request_text("auto"), "a");
    restart_with_corruption(&mut context, |context| {
        context.home.zero_first_page("state.db")
    });
    assert_eq!(
        [context.request_text("auto"), context.request_text("auto")],
        ["a", "b"]
    );
    context.wait_for_log("the daily budget of a ($1.50) counts from $1.00 spent");
    context.wait_for_log("`rowel doctor --repair`");
    let get_spend = || context.home.run_json("route status")["budgets"][0]["spentUsd"].take();
    assert_eq!(get_spend(), 1.0);
    assert!(
        context
            .home
            .run_rowel("doctor --repair")
            .stdout
            .contains("1 row saved")
    );
    wait_until("the pending usage record is written", || get_spend() == 2.0);
}

#[test]
fn repair_rejects_database_opened_by_gateway() {
    let mut context = TestContext::start(Protocol::Anthropic, BUDGET);
    restart_with_corruption(&mut context, |context| {
        context
            .home
            .run_rowel("message send Restock --to coder")
            .expect_success();
        context.home.zero_pages("state.db", "Restock", 0..1);
    });
    assert_eq!(context.request_text("auto"), "a");
    wait_until("the usage record is written", || {
        context.home.run_json("route status")["budgets"][0]["spentUsd"] == 1.0
    });
    let output = context.home.run_rowel("doctor --repair");
    assert!(
        output.code == Some(1) && output.stdout.contains("another process has it open"),
        "{output}"
    );
}

#[test]
fn serves_requests_with_corrupt_history_and_prices() {
    let mut context = TestContext::start(Protocol::Chat, BUDGET);
    restart_with_corruption(&mut context, |context| {
        for name in ["history.db", "prices.json"] {
            fs::write(
                context.home.get_data_path(name),
                "not a database".repeat(100),
            )
            .unwrap();
        }
    });
    assert_eq!(
        [
            context.request_text("auto"),
            context.request_text("auto"),
            context.request_text("auto")
        ],
        ["a", "a", "b"]
    );
    context.wait_for_log("the downloaded prices are ignored");
}

#[test]
fn metrics_require_token_on_loopback() {
    let context = TestContext::start(Protocol::Chat, DEFAULT_SETUP);
    let anonymous = TestRequest::new_get("/metrics")
        .without_header("authorization")
        .without_header("x-api-key");
    assert_eq!(context.send_request(&anonymous).status, 401);
    assert_eq!(
        context
            .send_request(
                &anonymous
                    .clone()
                    .with_header("authorization", "Bearer wrong")
            )
            .status,
        401
    );
    let bearer = format!("Bearer {}", rowel_testkit::net::TOKEN);
    assert_eq!(
        context
            .send_request(&anonymous.with_header("authorization", &bearer))
            .status,
        200
    );
}
