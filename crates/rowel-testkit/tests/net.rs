//! Tests the mock provider against the client, so that a violation in a gateway test must come from
//! the gateway.

use rowel_testkit::net::{
    ContentPart, FaultPoint, InjectedFault, MockProvider, ModelResponse, Protocol, ResponseScript,
    TestRequest,
};
use serde_json::json;

#[test]
fn scripted_response_round_trips() {
    let calls = ["c1", "c2"].map(|id| ContentPart::new_tool_call(id, "read", json!({"path": id})));
    let expected = ModelResponse::from_parts(
        [
            &[
                ContentPart::new_thinking("hm, é", ""),
                ContentPart::new_text("héllo"),
            ][..],
            &calls,
        ]
        .concat(),
    );
    let provider = MockProvider::start(ResponseScript::from_response(expected.clone()));
    for (protocol, is_streaming) in Protocol::ALL
        .into_iter()
        .flat_map(|protocol| [(protocol, true), (protocol, false)])
    {
        let request = TestRequest::new(protocol, "m", is_streaming)
            .with_field("stream_options", json!({"include_usage": true}));
        let actual = request
            .send_to(provider.address)
            .read_response()
            .expect_success();
        assert_eq!(
            ModelResponse {
                parts: actual.parts,
                stop: actual.stop.unwrap(),
                usage: actual.usage
            },
            expected,
            "{protocol:?}"
        );
    }
}

#[test]
fn truncated_stream_is_violation_unless_ended_by_error() {
    for protocol in Protocol::ALL {
        let send_with_fault = |fault| {
            let provider = MockProvider::start(
                ResponseScript::from_text("abcd").with_fault(FaultPoint::MidContent, fault),
            );
            TestRequest::new(protocol, "m", true)
                .send_to(provider.address)
                .read_response()
        };
        let truncated = send_with_fault(InjectedFault::EndEarly).assemble_body();
        assert!(
            truncated.get_text() == "ab" && !truncated.violations.is_empty(),
            "{protocol:?}: {truncated:?}"
        );
        assert_eq!(
            send_with_fault(InjectedFault::Error(529)).expect_error(),
            "scripted error"
        );
    }
}
