//! Authentication, the `Host` and `Origin` checks, and body limits.

use rowel_testkit::net::{TOKEN, TestRequest};

use crate::context::{DEFAULT_SETUP, KEY_OF_B, TestContext, build_request};

const MAX_BODY_BYTES: usize = 64 << 20;

#[test]
fn rejects_missing_or_wrong_token() {
    let context = TestContext::start(DEFAULT_SETUP);
    for request in [
        build_request("auto"),
        TestRequest::new_get("/v1/models"),
        TestRequest::new_get("/metrics"),
    ] {
        let anonymous = request
            .without_header("authorization")
            .without_header("x-api-key");
        assert_eq!(context.send_request(&anonymous).status, 401);
        let wrong_token = anonymous.with_header("x-rowel-token", &TOKEN[1..]);
        assert_eq!(context.send_request(&wrong_token).status, 401);
    }
    assert_eq!(context.count_requests(), [0, 0, 0]);
}

#[test]
fn rejects_foreign_host_or_origin() {
    let context = TestContext::start(DEFAULT_SETUP);
    for (name, value) in [
        ("host", "rebound.example"),
        ("origin", "https://page.example"),
    ] {
        for request in [build_request("auto"), TestRequest::new_get("/other")] {
            assert_eq!(
                context
                    .send_request(&request.with_header(name, value))
                    .status,
                403
            );
        }
    }
    assert_eq!(context.count_requests(), [0, 0, 0]);
}

#[test]
fn returns_404_for_other_paths_without_fallback_service() {
    let context = TestContext::start(DEFAULT_SETUP);
    assert_eq!(
        context.send_request(&TestRequest::new_get("/other")).status,
        404
    );
}

#[test]
fn replaces_local_token_with_provider_key() {
    let context = TestContext::start(DEFAULT_SETUP);
    assert_eq!(
        [context.request_text("a/one"), context.request_text("b/two")],
        ["a", "b"]
    );
    assert_eq!(
        context.a.get_last_request().headers.get("authorization"),
        None
    );
    let request = context.b.get_last_request();
    assert_eq!(
        request.headers.get("authorization"),
        Some(&*format!("Bearer {KEY_OF_B}"))
    );
    assert!(!format!("{request:?}").contains(TOKEN));
}

#[test]
fn rejects_body_over_size_limit() {
    let context = TestContext::start(DEFAULT_SETUP);
    let declared =
        build_request("auto").with_header("content-length", &(MAX_BODY_BYTES + 1).to_string());
    let compressed_body = zstd::encode_all(&vec![b' '; MAX_BODY_BYTES + 1][..], 1).unwrap();
    let compressed = build_request("auto")
        .with_header("content-encoding", "zstd")
        .with_raw_body(compressed_body);
    for request in [declared, compressed] {
        let response = context.send_request(&request);
        assert_eq!(response.status, 413);
        assert!(response.expect_error().contains("64 MB"), "{response:?}");
    }
    assert_eq!(context.count_requests(), [0, 0, 0]);
}

#[test]
fn rejects_malformed_body() {
    let context = TestContext::start(DEFAULT_SETUP);
    let deep_body = format!(
        r#"{{"model":"auto","x":{}{}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    for (body, expected) in [
        ("{", "invalid JSON"),
        ("[]", "not a JSON object"),
        ("{}", "`model`"),
        (&deep_body, "depth of 200"),
    ] {
        let response = context.send_request(&build_request("auto").with_raw_body(body));
        assert_eq!(response.status, 400);
        assert!(response.expect_error().contains(expected), "{response:?}");
    }
    assert_eq!(context.count_requests(), [0, 0, 0]);
}
