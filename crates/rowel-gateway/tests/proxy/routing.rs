//! The choice of the first route.

use jiff::Timestamp;

use crate::context::{DEFAULT_SETUP, GatewayOptions, TestContext, build_request};

#[test]
fn selects_route_by_model_name() {
    let context = TestContext::start(GatewayOptions {
        provider_a: "models = ['listed']",
        extra_settings: "[aliases]\nfast = 'c/small'",
        ..DEFAULT_SETUP
    });
    for (model, expected) in [
        ("auto", "a/one"),
        ("b/other", "b/other"),
        ("listed", "a/listed"),
        ("fast", "c/small"),
    ] {
        assert_eq!(
            context.send_request(&build_request(model)).get_route(),
            expected
        );
        let explanation = context
            .open_inspector()
            .explain_route(model, None, Timestamp::now())
            .unwrap();
        assert_eq!(explanation.next.unwrap().as_str(), expected);
    }
    assert_eq!(context.c.get_last_request().get_model(), "small");
}

#[test]
fn rejects_unknown_model() {
    let context = TestContext::start(DEFAULT_SETUP);
    assert_eq!(context.send_request(&build_request("unknown")).status, 404);
    assert_eq!(context.count_requests(), [0, 0, 0]);
}

#[test]
fn inherited_role_selects_role_chain() {
    let context = TestContext::start(GatewayOptions {
        extra_settings: "[roles.reviewer]\nchain = ['c/strong']",
        ..DEFAULT_SETUP
    });
    let request = build_request("auto").with_header("x-rowel-role", "reviewer");
    assert_eq!(context.send_request(&request).get_route(), "c/strong");
}

#[test]
fn skips_route_without_api_key() {
    let mut context = TestContext::start(GatewayOptions {
        provider_a: "api_key_env = 'UNSET_KEY'",
        ..DEFAULT_SETUP
    });
    assert_eq!(context.request_text("auto"), "b");
    assert_eq!(context.count_requests(), [0, 1, 0]);
    context.stop_gateway();
    let skips = context.load_status().skips;
    assert_eq!(skips.len(), 1);
    assert_eq!(
        [skips[0].route.as_str(), &skips[0].reason],
        ["a/one", "UNSET_KEY is not set"]
    );
}

#[test]
fn defers_route_whose_context_is_below_estimate() {
    let context = TestContext::start(GatewayOptions {
        provider_a: "limits = { one = { context = 1000 } }",
        ..DEFAULT_SETUP
    });
    let long_request = build_request("auto").with_prompt(&"word ".repeat(2_000));
    assert_eq!(context.send_request(&long_request).expect_text(), "b");
    assert_eq!(context.request_text("auto"), "a");
}
