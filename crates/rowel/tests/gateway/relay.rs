use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use rowel_testkit::net::{
    ContentPart, FaultPoint, InjectedFault, Latch, ModelResponse, Protocol, ResponseScript,
    TestRequest, wait_until,
};
use serde_json::json;

use crate::context::{
    DEFAULT_SETUP, GatewayOptions, TestContext, build_expired_rate_limit, run_for_each_protocol,
};

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn pass_through_changes_only_model() {
    let parts = [
        ContentPart::new_thinking("hm", "c2ln"),
        ContentPart::new_text("héllo"),
        ContentPart::new_tool_call("c1", "read", json!({"n": 1})),
    ];
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        context.a.set_script(
            ResponseScript::from_response(ModelResponse::from_parts(parts.clone()))
                .with_header("request-id", "r1"),
        );
        for is_stream in [true, false] {
            let request = TestRequest::new(context.protocol, "auto", is_stream);
            let unusual_prefix = r#"{ "zeta" : [1.0, 1E2, 12345678901234567890123, "\u00e9\/"], "x": {"model": "keep"},"#;
            let body = request.body.to_string().replacen('{', unusual_prefix, 1);
            let direct = request.send_to(context.a.address).read_response();
            let response = context.send_request(&request.with_raw_body(body.clone()));
            assert_eq!(
                (
                    context.a.get_last_request().body,
                    context.a.get_last_request().get_model()
                ),
                (body.replace("auto", "one"), "one")
            );
            assert_eq!(
                (&response.body, response.headers.get("request-id")),
                (&direct.body, Some("r1"))
            );
        }
    });
}

#[test]
fn relays_content_before_stream_ends() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        let gate = Latch::default();
        context.a.set_script(
            ResponseScript::from_text("earlylater")
                .with_fault(FaultPoint::MidContent, InjectedFault::Wait(gate.clone())),
        );
        let mut pending = context.build_request("auto").send_to(context.serve.address);
        assert!(!pending.read_until("early").contains("later"));
        gate.open();
        assert_eq!(pending.read_response().expect_text(), "earlylater");
    });
}

#[test]
fn reuses_provider_connections() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        for _ in 0..20 {
            assert_eq!(context.request_text("auto"), "a");
        }
        assert!(context.a.count_connections() < 20);
    });
}

#[test]
fn decompresses_requests_and_responses() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        let request = TestRequest::new(context.protocol, "auto", false);
        let plain = request.body.to_string();
        let mut deflate = ZlibEncoder::new(Vec::new(), Compression::fast());
        deflate.write_all(plain.as_bytes()).unwrap();
        let compressed_body = compress_gzip(
            request
                .send_to(context.b.address)
                .read_response()
                .body
                .as_bytes(),
        );
        context.a.set_script(
            ResponseScript::from_raw_body(200, "application/json", compressed_body)
                .with_header("content-encoding", "gzip"),
        );
        for (encoding, bytes) in [
            ("gzip", compress_gzip(plain.as_bytes())),
            ("deflate", deflate.finish().unwrap()),
            ("zstd", zstd::encode_all(plain.as_bytes(), 1).unwrap()),
        ] {
            let response = context.send_request(
                &request
                    .clone()
                    .with_header("content-encoding", encoding)
                    .with_raw_body(bytes),
            );
            assert_eq!(
                (
                    &*response.expect_text(),
                    response.get_route(),
                    response.headers.get("content-encoding")
                ),
                ("b", "a/one", None)
            );
            assert_eq!(
                context.a.get_last_request().body,
                plain.replace("auto", "one")
            );
        }
        assert_eq!(
            ["br", "gzip"].map(|name| context
                .send_request(&request.clone().with_header("content-encoding", name))
                .status),
            [415, 400]
        );
    });
}

#[test]
fn rejects_oversized_deep_or_malformed_body() {
    let bomb = zstd::encode_all(&vec![b' '; (64 << 20) + 1][..], 1).unwrap();
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        let request = || context.build_request("auto");
        let deep = format!(
            r#"{{"model":"auto","x":{}{}}}"#,
            "[".repeat(100_000),
            "]".repeat(100_000)
        );
        for (status, request) in [
            (413, request().with_header("content-length", "67108865")),
            (
                413,
                request()
                    .with_header("content-encoding", "zstd")
                    .with_raw_body(bomb.clone()),
            ),
            (400, request().with_raw_body(deep)),
            (400, request().with_raw_body(r#"{"model":"auto""#)),
            (400, request().with_raw_body("[]")),
            (
                400,
                request().with_raw_body(b"{\"model\":\"auto\",\"x\":\"\xff\"}"),
            ),
            (404, context.build_request("unheard-of")),
        ] {
            let response = context.send_request(&request);
            assert_eq!(response.status, status, "{}", response.expect_error());
            assert!(!response.expect_error().is_empty());
        }
        assert_eq!(
            (context.a.count_requests(), &*context.request_text("auto")),
            (0, "a")
        );
    });
}

#[test]
fn slow_client_applies_backpressure_to_provider() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        context.a.set_script(
            ResponseScript::from_text(&"x".repeat(100_000))
                .with_fault(FaultPoint::MidContent, InjectedFault::RepeatForever),
        );
        let mut pending = context.build_request("auto").send_to(context.serve.address);
        pending.read_until("xxx");
        wait_until("the provider is blocked", || {
            let before = context.a.count_sent_bytes();
            std::thread::sleep(Duration::from_millis(300));
            assert!(
                before < 60 << 20,
                "sent bytes exceed the socket buffer capacity"
            );
            context.a.count_sent_bytes() == before
        });
        assert_eq!(context.a.count_disconnects(), 0);
    });
}

#[test]
fn client_disconnect_cancels_upstream_request_without_cooldown() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        for (count, point) in (1..).zip([
            FaultPoint::BeforeHeaders,
            FaultPoint::AfterPreamble,
            FaultPoint::MidContent,
        ]) {
            context.a.enqueue_script(
                ResponseScript::from_text("earlylater").with_fault(point, InjectedFault::Stall),
            );
            let mut pending = context.build_request("auto").send_to(context.serve.address);
            wait_until("the request is upstream", || {
                context.a.count_requests() == count
            });
            if point == FaultPoint::MidContent {
                pending.read_until("early");
            }
            drop(pending);
            wait_until("the provider detects the disconnect", || {
                context.a.count_disconnects() == count
            });
        }
        assert_eq!(
            (&*context.request_text("auto"), context.b.count_requests()),
            ("a", 0)
        );
    });
}

#[test]
fn concurrent_streams_receive_independent_complete_responses() {
    run_for_each_protocol(
        GatewayOptions {
            chain: "'b/*'",
            ..DEFAULT_SETUP
        },
        |context| {
            let gate = Latch::default();
            for (provider, fails) in [(&context.a, true), (&context.b, false)] {
                let gate = gate.clone();
                provider.set_handler(move |request| {
                    match request.get_model().parse::<u32>().unwrap() % 9 {
                        0 if fails => build_expired_rate_limit(),
                        3 if fails => ResponseScript::from_text("lost")
                            .with_fault(FaultPoint::AfterPreamble, InjectedFault::Disconnect),
                        6 if fails => ResponseScript::from_text("lost")
                            .with_fault(FaultPoint::AfterPreamble, InjectedFault::Error(529)),
                        _ => ResponseScript::from_text(&request.get_model().repeat(2))
                            .with_fault(FaultPoint::MidContent, InjectedFault::Wait(gate.clone())),
                    }
                });
            }
            let pending: Vec<_> = (0..18)
                .map(|number| {
                    context
                        .build_request(&format!("a/{number}"))
                        .send_to(context.serve.address)
                })
                .collect();
            wait_until("all requests are in flight", || {
                (context.a.count_requests(), context.b.count_requests()) == (18, 6)
            });
            gate.open();
            for (number, pending) in pending.into_iter().enumerate() {
                assert_eq!(
                    pending.read_response().expect_text(),
                    number.to_string().repeat(2)
                );
            }
        },
    );
}

#[test]
fn websocket_upgrade_returns_426() {
    let context = TestContext::start(Protocol::Responses, DEFAULT_SETUP);
    let upgrade = TestRequest::new_get("/v1/responses")
        .with_header("connection", "Upgrade")
        .with_header("upgrade", "websocket");
    assert_eq!(context.send_request(&upgrade).status, 426);
}

#[test]
fn token_count_falls_back_to_estimate_without_cooldown() {
    for (protocol, path, key) in [
        (
            Protocol::Anthropic,
            "/v1/messages/count_tokens",
            "input_tokens",
        ),
        (
            Protocol::Responses,
            "/v1/responses/input_tokens",
            "input_tokens",
        ),
        (
            Protocol::Gemini,
            "/v1beta/models/auto:countTokens",
            "totalTokens",
        ),
    ] {
        let context = TestContext::start(protocol, DEFAULT_SETUP);
        let request = TestRequest {
            path: path.into(),
            ..TestRequest::new(protocol, "auto", false).with_prompt(&"word ".repeat(1000))
        };
        context.a.enqueue_script(ResponseScript::from_raw_body(
            200,
            "application/json",
            json!({key: 7}).to_string(),
        ));
        context
            .a
            .enqueue_script(ResponseScript::from_error(529, "busy"));
        assert_eq!(context.send_request(&request).parse_json()[key], 7);
        assert!(
            (800..2500).contains(
                &context.send_request(&request).parse_json()[key]
                    .as_u64()
                    .unwrap()
            )
        );
        assert_eq!(context.get_cooldown_cause("a/one"), None);
    }
}

#[test]
fn gemini_stream_without_sse_returns_json_array() {
    let context = TestContext::start(Protocol::Gemini, DEFAULT_SETUP);
    let request = TestRequest {
        path: "/v1beta/models/auto:streamGenerateContent".into(),
        ..context.build_request("auto")
    };
    assert_eq!(
        context.send_request(&request).parse_json()[0]["candidates"][0]["content"]["parts"][0]["text"],
        "a"
    );
}
