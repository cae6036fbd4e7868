use rowel_testkit::net::{Protocol, ResponseScript, TestRequest, Usage};
use serde_json::json;

use crate::context::{
    DEFAULT_SETUP, GatewayOptions, TestContext, build_expired_rate_limit, run_for_each_protocol,
};
use crate::shell::RowelRunner;

/// Each scripted response has 20 output tokens, so it costs $1.
const BUDGET: GatewayOptions = GatewayOptions {
    a: "daily_budget = 1.5",
    extra_settings: "[[prices]]\nmodels = ['one']\ninput = 0\noutput = 50000",
    ..DEFAULT_SETUP
};

#[test]
fn clamps_output_limit_per_route() {
    run_for_each_protocol(
        GatewayOptions {
            a: "limits = { one = { max_output = 4000 } }",
            ..DEFAULT_SETUP
        },
        |context| {
            let (key, pointer) = match context.protocol {
                Protocol::Anthropic => ("max_tokens", "/max_tokens"),
                Protocol::Chat => ("max_completion_tokens", "/max_completion_tokens"),
                Protocol::Responses => ("max_output_tokens", "/max_output_tokens"),
                Protocol::Gemini => ("generationConfig", "/generationConfig/maxOutputTokens"),
            };
            context.a.set_script(build_expired_rate_limit());
            for (requested, sent) in [(9000, 4000), (100, 100)] {
                let value = if context.protocol == Protocol::Gemini {
                    json!({"maxOutputTokens": requested})
                } else {
                    json!(requested)
                };
                context
                    .send_request(&context.build_request("auto").with_field(key, value))
                    .expect_success();
                let actual = [&context.a, &context.b].map(|provider| {
                    provider
                        .get_last_request()
                        .json
                        .pointer(pointer)
                        .cloned()
                        .unwrap()
                });
                assert_eq!(actual, [sent, requested]);
            }
        },
    );
}

#[test]
fn skips_route_with_insufficient_context() {
    let a = "limits = { big = { context = 2000 }, small = { context = 1000 } }";
    run_for_each_protocol(
        GatewayOptions {
            a,
            chain: "'a/big', 'a/small', 'b/two'",
            ..DEFAULT_SETUP
        },
        |context| {
            assert_eq!(
                (
                    &*context
                        .send_request(
                            &context
                                .build_request("auto")
                                .with_prompt(&"word ".repeat(9000))
                        )
                        .expect_text(),
                    context.a.count_requests()
                ),
                ("b", 0)
            );
            context
                .a
                .enqueue_script(ResponseScript::from_error(400, "prompt is too long"));
            assert_eq!(
                (&*context.request_text("auto"), context.a.count_requests()),
                ("b", 1)
            );
        },
    );
}

#[test]
fn spent_budget_is_quota_cooldown_across_restart() {
    run_for_each_protocol(BUDGET, |context| {
        let buffered_request = TestRequest::new(context.protocol, "auto", false);
        assert_eq!(
            [
                context.request_text("auto"),
                context.send_request(&buffered_request).expect_text(),
                context.request_text("auto")
            ],
            ["a", "a", "b"]
        );
        context.restart_gateway();
        assert_eq!(context.request_text("auto"), "b");
        let status = context.home.run_json("route status");
        assert_eq!(
            status["budgets"],
            json!([{"provider": "a", "spentUsd": 2.0, "budgetUsd": 1.5}])
        );
        assert_eq!(status["cooldowns"][0]["cause"], "quota");
    });
}

#[test]
fn hides_usage_event_not_requested_by_client() {
    let context = TestContext::start(Protocol::Chat, BUDGET);
    assert_eq!(
        context
            .send_request(&context.build_request("auto"))
            .expect_success()
            .usage,
        Usage::default()
    );
    let usage_request = context
        .build_request("auto")
        .with_field("stream_options", json!({"include_usage": true}));
    assert_eq!(
        context
            .send_request(&usage_request)
            .expect_success()
            .usage
            .output,
        20
    );
}

#[test]
fn skips_unpriced_model_with_budget() {
    run_for_each_protocol(BUDGET, |context| {
        assert_eq!(context.request_text("a/unpriced"), "a");
        assert_eq!(
            (
                context.a.count_requests(),
                context.a.get_last_request().get_model()
            ),
            (1, "one")
        );
        let explanation = context.home.run_json("route explain --model a/unpriced");
        assert_eq!(
            [&explanation["next"], &explanation["skips"][0]["route"]],
            ["a/one", "a/unpriced"]
        );
    });
}
