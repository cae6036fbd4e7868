//! When a session switches between providers, each receives only the signatures that it issued.

use rowel_testkit::net::{ContentPart, ModelResponse, Protocol, ResponseScript, TranscriptEntry};
use serde_json::json;

use crate::context::{TestContext, iter_protocol_pairs};

struct TestSession {
    client: Protocol,
    history: Vec<TranscriptEntry>,
}

impl TestSession {
    fn new(client: Protocol) -> Self {
        Self {
            client,
            history: vec![TranscriptEntry::new_user("go")],
        }
    }

    /// Runs one turn in which `provider` returns reasoning and a tool call. Returns the request
    /// body that it received.
    fn run_turn(&mut self, context: &TestContext, provider: &str, signature: &str) -> String {
        let call =
            ContentPart::new_tool_call(&format!("call_{}", self.history.len()), "read", json!({}));
        context
            .get_provider(provider)
            .enqueue_script(ResponseScript::from_response(ModelResponse::from_parts([
                ContentPart::new_thinking("hm", signature),
                call,
            ])));
        let response = context.send_request(self.client, provider, true, &self.history);
        let Some(ContentPart::ToolCall { id, .. }) = response.expect_success().parts.pop() else {
            panic!("no call: {response:?}")
        };
        self.history
            .extend(self.client.parse_response(true, &response.body));
        self.history.push(TranscriptEntry::new_result(&id, "ok"));
        let request = context.get_provider(provider).get_last_request();
        request.protocol.parse_request(&request.json);
        request.body
    }
}

/// Chat has no signatures, and its clients can return only Gemini's.
fn is_signed(client: Protocol, provider: Protocol) -> bool {
    provider != Protocol::Chat && (client != Protocol::Chat || provider == Protocol::Gemini)
}

#[test]
fn provider_receives_only_own_signatures_across_restart() {
    let mut context = TestContext::start("");
    let mut sessions = Vec::new();
    for client in Protocol::ALL {
        for pair in iter_protocol_pairs().chain(Protocol::ALL.map(|protocol| (protocol, protocol)))
        {
            let mut session = TestSession::new(client);
            let number = sessions.len();
            let sides = [
                (
                    pair.0,
                    pair.0.as_str().to_owned(),
                    format!("FIRST{number:03}"),
                ),
                (
                    pair.1,
                    format!("{}2", pair.1.as_str()),
                    format!("OTHER{number:03}"),
                ),
            ];
            for (_, provider, signature) in &sides {
                session.run_turn(&context, provider, signature);
            }
            sessions.push((session, sides));
        }
    }
    for should_restart in [false, true] {
        if should_restart {
            context.restart_gateway();
        }
        for (session, [first, other]) in &mut sessions {
            for ((protocol, provider, own), (.., foreign)) in
                [(&*first, &*other), (&*other, &*first)]
            {
                let body = session.run_turn(&context, provider, own);
                assert_eq!(
                    body.contains(own),
                    is_signed(session.client, *protocol),
                    "{:?}: {body}",
                    session.client
                );
                assert!(
                    !body.contains(foreign) && !body.contains("cm93ZWwx"),
                    "{:?}: {body}",
                    session.client
                );
            }
        }
    }
}

#[test]
fn translation_is_deterministic_across_restart() {
    let mut context = TestContext::start("");
    let get_request_body = |context: &TestContext, session: &TestSession, to: Protocol| {
        context
            .send_request(session.client, to.as_str(), true, &session.history)
            .expect_success();
        context.get_provider(to.as_str()).get_last_request().body
    };
    let before = iter_protocol_pairs().map(|(from, to)| {
        let mut session = TestSession::new(from);
        for provider in Protocol::ALL.iter() {
            session.run_turn(&context, provider.as_str(), provider.as_str());
        }
        (get_request_body(&context, &session, to), session, to)
    });
    let before: Vec<_> = before.collect();
    context.restart_gateway();
    for (body, session, to) in &before {
        assert_eq!(&get_request_body(&context, session, *to), body);
    }
}

const SIGNATURE_ERRORS: [(Protocol, &str); 3] = [
    (
        Protocol::Anthropic,
        "messages.1.content.0: Invalid `signature` in `thinking` block",
    ),
    (
        Protocol::Responses,
        "The encrypted content for item rs_1 could not be verified.",
    ),
    (Protocol::Gemini, "Corrupted thought signature."),
];

#[test]
fn omits_rejected_signature_in_retry_and_later_requests() {
    let context = TestContext::start("");
    for (to, message) in SIGNATURE_ERRORS {
        for from in Protocol::ALL
            .into_iter()
            .filter(|&from| is_signed(from, to))
        {
            let mut session = TestSession::new(from);
            let provider = context.get_provider(to.as_str());
            let stale = format!("STALE{}", from.as_str());
            session.run_turn(&context, to.as_str(), &stale);
            provider.set_handler(move |request| {
                if request.body.contains(&stale) {
                    ResponseScript::from_error(400, message)
                } else {
                    ResponseScript::from_text("fine")
                }
            });
            for expected_count in [2, 1] {
                let before = provider.count_requests();
                assert_eq!(
                    context
                        .send_request(from, to.as_str(), true, &session.history)
                        .expect_text(),
                    "fine"
                );
                assert_eq!(
                    provider.count_requests() - before,
                    expected_count,
                    "{from:?} to {to:?}"
                );
            }
        }
    }
}

#[test]
fn returns_signature_error_that_persists_after_retry() {
    let context = TestContext::start("");
    for (protocol, message) in SIGNATURE_ERRORS {
        context
            .get_provider(protocol.as_str())
            .set_script(ResponseScript::from_error(400, message));
        let history = [
            TranscriptEntry::new_user("go"),
            TranscriptEntry::Model(ContentPart::new_thinking("hm", "YmVmb3Jl")),
            TranscriptEntry::Model(ContentPart::new_text("so")),
            TranscriptEntry::new_user("on"),
        ];
        assert_eq!(
            context
                .send_request(protocol, protocol.as_str(), true, &history)
                .expect_error(),
            message
        );
        assert_eq!(context.get_provider(protocol.as_str()).count_requests(), 2);
    }
}
