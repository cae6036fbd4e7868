//! A route that does not support a request is skipped, and the reason is reported.

use rowel_testkit::net::{Protocol, TestRequest, TranscriptEntry, wait_until};
use serde_json::json;

use crate::context::{TestContext, build_request, iter_protocol_pairs};
use crate::shell::RowelRunner;

fn build_hosted_tool_request(from: Protocol, provider: &str) -> TestRequest {
    let tool = if from == Protocol::Gemini {
        json!({"web_search": {}})
    } else {
        json!({"type": "web_search"})
    };
    build_request(from, provider, true, &[TranscriptEntry::new_user("hello")])
        .with_field("tools", json!([tool]))
}

fn wait_for_status_text(context: &TestContext, text: &str) {
    wait_until(text, || {
        context
            .home
            .run_json("route status")
            .to_string()
            .contains(text)
    });
}

#[test]
fn skips_unsupported_route_with_reason_and_no_cooldown() {
    for from in Protocol::ALL {
        let context = TestContext::start(&format!("chain = ['{}2/m']", from.as_str()));
        for (_, to) in iter_protocol_pairs().filter(|&(client, _)| client == from) {
            assert_eq!(
                context
                    .serve
                    .send_request(&build_hosted_tool_request(from, to.as_str()))
                    .expect_text(),
                format!("{}2", from.as_str())
            );
            assert_eq!(
                context
                    .send_request(
                        from,
                        to.as_str(),
                        true,
                        &[TranscriptEntry::new_user("plain")]
                    )
                    .expect_text(),
                to.as_str()
            );
            assert_eq!(context.get_provider(to.as_str()).count_requests(), 1);
        }
        wait_for_status_text(
            &context,
            "the route does not support the hosted tool `web_search`",
        );
    }
}

#[test]
fn returns_400_with_reason_when_no_route_supports_request() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        let response = context
            .serve
            .send_request(&build_hosted_tool_request(from, to.as_str()));
        assert!(
            response.status == 400 && response.expect_error().contains("`web_search`"),
            "{response:?}"
        );
    }
}

#[test]
fn omits_and_records_codex_hosted_search() {
    let context = TestContext::start("");
    let request = build_hosted_tool_request(Protocol::Responses, "chat")
        .with_header("user-agent", "codex_exec/1");
    let request = request.with_field(
        "tools",
        json!([{"type": "web_search"}, {"type": "function", "name": "read"}]),
    );
    assert_eq!(context.serve.send_request(&request).expect_text(), "chat");
    wait_for_status_text(&context, "without the hosted tool web_search");
}
