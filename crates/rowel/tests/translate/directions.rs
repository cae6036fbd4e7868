//! Responses and errors for all twelve pairs of client and provider protocol.

use rowel_testkit::net::{
    ContentPart, FaultPoint, InjectedFault, Latch, ModelResponse, Protocol, ResponseScript,
    StopReason, TOKEN, TestRequest, TranscriptEntry,
};
use serde_json::json;

use crate::context::{TestContext, build_request, iter_protocol_pairs};

fn build_hello_history() -> [TranscriptEntry; 1] {
    [TranscriptEntry::new_user("hello")]
}

#[test]
fn translates_thinking_text_calls_and_usage() {
    let context = TestContext::start("");
    let parts = [
        ContentPart::new_text("Né \"two\"\n"),
        ContentPart::new_tool_call("a", "read", json!({"n": 1})),
        ContentPart::new_tool_call("b", "read", json!({})),
    ];
    let answer = ModelResponse::from_parts(
        [&[ContentPart::new_thinking("hm", "c2ln")], &parts[..]].concat(),
    );
    for (from, to) in iter_protocol_pairs() {
        context
            .get_provider(to.as_str())
            .set_script(ResponseScript::from_response(answer.clone()));
        for is_stream in [true, false] {
            let mut actual = context
                .send_request(from, to.as_str(), is_stream, &build_hello_history())
                .expect_success();
            // Gemini's signature is embedded in the ID of a Chat client's first tool call.
            if let (Protocol::Chat, Protocol::Gemini, ContentPart::ToolCall { id, .. }) =
                (from, to, &mut actual.parts[2])
            {
                id.truncate(id.find("~seal~").unwrap());
            }
            assert!(
                matches!(&actual.parts[0], ContentPart::Thinking { text, .. } if text == "hm"),
                "{from:?} {to:?} {actual:?}"
            );
            assert_eq!(
                (&actual.parts[1..], actual.stop, actual.usage),
                (&parts[..], Some(StopReason::Tools), answer.usage)
            );
            let sent = context.get_provider(to.as_str()).get_last_request();
            assert_eq!(
                (sent.is_streaming(), to.parse_request(&sent.json)),
                (is_stream, build_hello_history().into())
            );
        }
    }
}

#[test]
fn translates_stop_reasons() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        for (stop, is_stream) in [StopReason::Done, StopReason::Length, StopReason::Refusal]
            .into_iter()
            .flat_map(|stop| [(stop, true), (stop, false)])
        {
            context
                .get_provider(to.as_str())
                .enqueue_script(ResponseScript::from_response(ModelResponse {
                    stop,
                    ..ModelResponse::from_parts([ContentPart::new_text("so")])
                }));
            assert_eq!(
                context
                    .send_request(from, to.as_str(), is_stream, &build_hello_history())
                    .expect_success()
                    .stop,
                Some(stop),
                "{from:?} {to:?}"
            );
        }
    }
}

#[test]
fn streams_content_before_provider_finishes() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        let gate = Latch::default();
        context.get_provider(to.as_str()).enqueue_script(
            ResponseScript::from_text("earlylater")
                .with_fault(FaultPoint::MidContent, InjectedFault::Wait(gate.clone())),
        );
        let mut pending = build_request(from, to.as_str(), true, &build_hello_history())
            .send_to(context.serve.address);
        assert!(!pending.read_until("early").contains("later"));
        gate.open();
        assert_eq!(pending.read_response().expect_text(), "earlylater");
    }
}

#[test]
fn sends_provider_key_without_client_protocol_headers() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        context
            .serve
            .send_request(
                &build_request(from, to.as_str(), true, &build_hello_history())
                    .with_header("anthropic-beta", "x"),
            )
            .expect_success();
        let headers = context.get_provider(to.as_str()).get_last_request().headers;
        let (name, key) = to.build_key_header("dummy-key");
        assert_eq!(
            (headers.get(name), headers.get("anthropic-beta")),
            (Some(&*key), None)
        );
        assert!(!format!("{headers:?}").contains(TOKEN));
    }
}

#[test]
fn truncated_stream_returns_error_in_client_protocol() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        for fault in [
            InjectedFault::Disconnect,
            InjectedFault::EndEarly,
            InjectedFault::Error(529),
        ] {
            context.get_provider(to.as_str()).enqueue_script(
                ResponseScript::from_text("half of it").with_fault(FaultPoint::MidContent, fault),
            );
            assert!(
                !context
                    .send_request(from, to.as_str(), true, &build_hello_history())
                    .expect_error()
                    .is_empty()
            );
        }
    }
}

#[test]
fn overload_after_start_event_falls_back() {
    for (from, to) in iter_protocol_pairs() {
        let context = TestContext::start(&format!("chain = ['{}2/m']", from.as_str()));
        context.get_provider(to.as_str()).enqueue_script(
            ResponseScript::from_text("lost")
                .with_fault(FaultPoint::AfterPreamble, InjectedFault::Error(529)),
        );
        assert_eq!(
            context
                .send_request(from, to.as_str(), true, &build_hello_history())
                .expect_text(),
            format!("{}2", from.as_str())
        );
    }
}

#[test]
fn invalid_gemini_key_falls_back_in_every_protocol() {
    let error = json!({"error": {"code": 400, "message": "bad", "details": [{"reason": "API_KEY_INVALID"}]}});
    let context = TestContext::start("chain = ['chat2/m']");
    context
        .get_provider("gemini")
        .set_script(ResponseScript::from_raw_body(
            400,
            "application/json",
            error.to_string(),
        ));
    for from in Protocol::ALL {
        assert_eq!(
            context
                .send_request(from, "gemini", true, &build_hello_history())
                .expect_text(),
            "chat2"
        );
    }
    assert_eq!(context.get_provider("gemini").count_requests(), 1);
}

#[test]
fn invalid_request_keeps_status_and_message() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        context
            .get_provider(to.as_str())
            .enqueue_script(ResponseScript::from_error(400, "no such colour"));
        let response = context.send_request(from, to.as_str(), true, &build_hello_history());
        assert_eq!(
            (response.status, &*response.expect_error()),
            (400, "no such colour")
        );
    }
}

#[test]
fn context_overflow_uses_client_protocol_phrase() {
    let provider_messages = [
        "prompt is too long: 9 tokens > 8 maximum",
        "This model's maximum context length is 8 tokens.",
        "Your input exceeds the context window of this model.",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    ];
    let expected_phrases = [
        "prompt is too long",
        "context length exceeded",
        "exceeds the context window",
        "input token count exceeds",
    ];
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        context
            .get_provider(to.as_str())
            .set_script(ResponseScript::from_error(
                400,
                provider_messages[to as usize],
            ));
        let response = context.send_request(from, to.as_str(), true, &build_hello_history());
        assert!(
            response.status == 400
                && response
                    .expect_error()
                    .contains(expected_phrases[from as usize]),
            "{response:?}"
        );
        if matches!(from, Protocol::Chat | Protocol::Responses) {
            assert_eq!(
                response.parse_json()["error"]["code"],
                "context_length_exceeded"
            );
        }
    }
    // llama.cpp uses its own message in every protocol.
    for from in Protocol::ALL {
        context
            .get_provider(from.as_str())
            .enqueue_script(ResponseScript::from_error(
                400,
                "request exceeds the available context size",
            ));
        assert!(
            context
                .send_request(from, from.as_str(), true, &build_hello_history())
                .expect_error()
                .contains(expected_phrases[from as usize])
        );
    }
    // Codex recognises an overflow only as a stream event.
    let response = context.serve.send_request(
        &build_request(Protocol::Responses, "chat", true, &build_hello_history())
            .with_header("user-agent", "codex_exec/1"),
    );
    assert!(
        response.body.starts_with("event: response.failed")
            && response.body.contains("context_length_exceeded")
    );
}

#[test]
fn estimates_tokens_for_translated_route() {
    let context = TestContext::start("");
    let entries = [TranscriptEntry::new_result("a", &"word ".repeat(800))];
    for (from, to) in iter_protocol_pairs() {
        let (path, key) = match from {
            Protocol::Anthropic => ("/v1/messages/count_tokens".into(), "input_tokens"),
            Protocol::Responses => ("/v1/responses/input_tokens".into(), "input_tokens"),
            Protocol::Gemini => (
                format!("/v1beta/models/{}/m:countTokens", to.as_str()),
                "totalTokens",
            ),
            Protocol::Chat => continue,
        };
        let count = context
            .serve
            .send_request(&TestRequest {
                path,
                ..build_request(from, to.as_str(), false, &entries)
            })
            .parse_json()[key]
            .as_u64();
        assert!(matches!(count, Some(1_000..1_100)), "{count:?}");
        assert_eq!(context.get_provider(to.as_str()).count_requests(), 0);
    }
}

#[test]
fn retries_on_closed_pooled_connection() {
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        context
            .send_request(from, to.as_str(), false, &build_hello_history())
            .expect_success();
        context.get_provider(to.as_str()).enqueue_script(
            ResponseScript::from_text("lost")
                .with_fault(FaultPoint::BeforeHeaders, InjectedFault::Disconnect),
        );
        assert_eq!(
            context
                .send_request(from, to.as_str(), false, &build_hello_history())
                .expect_text(),
            to.as_str()
        );
    }
}

#[test]
fn retries_only_route_before_quota_reset() {
    let error = json!({"error": {"type": "usage_limit_reached", "message": "spent", "resets_at": 4_000_000_000_u32}});
    let context = TestContext::start("");
    for (from, to) in iter_protocol_pairs() {
        context
            .get_provider(to.as_str())
            .enqueue_script(ResponseScript::from_raw_body(
                429,
                "application/json",
                error.to_string(),
            ));
        assert!(
            context
                .send_request(from, to.as_str(), true, &build_hello_history())
                .expect_error()
                .contains("spent")
        );
        assert_eq!(
            context
                .send_request(from, to.as_str(), true, &build_hello_history())
                .expect_text(),
            to.as_str()
        );
    }
}

#[test]
fn forwards_beta_header_only_with_beta_field() {
    let context = TestContext::start("");
    let flag = "context-management-2025-06-27";
    for to in Protocol::ALL {
        let request = build_request(
            Protocol::Anthropic,
            to.as_str(),
            true,
            &build_hello_history(),
        )
        .with_header("anthropic-beta", flag);
        context
            .serve
            .send_request(&request.with_field("context_management", json!({"edits": []})))
            .expect_success();
        let sent = context.get_provider(to.as_str()).get_last_request();
        let is_kept = to == Protocol::Anthropic;
        assert_eq!(sent.headers.get("anthropic-beta"), is_kept.then_some(flag));
        assert_eq!(sent.body.contains("context_management"), is_kept);
    }
}
