//! The tool types that only the Responses protocol has.

use rowel_testkit::net::Protocol::{Chat, Responses};
use rowel_testkit::net::{ContentPart, TranscriptEntry};
use serde_json::{Value, json};

use crate::route::{build_chat_call, create_route, iter_other_protocols};

const PATCH: &str = "*** Begin Patch\n+\"é\"\n*** End Patch";

fn build_request(items: &[Value]) -> Value {
    let tools = json!({"type": "additional_tools", "role": "developer", "tools": [
        {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "definition": "start: hunk+"}},
        {"type": "namespace", "name": "team", "description": "Works with others.", "tools": [{"type": "function", "name": "spawn"}]},
        {"type": "tool_search", "execution": "client", "description": "Finds tools."},
    ]});
    json!({"input": ([&[tools, Responses.build_user_message("go")], items].concat())})
}

/// Returns the output item that Codex receives for a tool call.
fn translate_tool_call(name: &str, arguments: &str) -> Value {
    let stream = create_route(Chat).relay_events(
        Responses,
        &build_request(&[]),
        &[build_chat_call(0, "a", name, arguments)],
    );
    let last: Value = stream.rsplit_once("data: ").unwrap().1.parse().unwrap();
    last["response"]["output"][0].clone()
}

#[test]
fn declares_tools_with_grammar_and_namespace_description() {
    for route in iter_other_protocols(Responses) {
        let tools =
            create_route(route).build_json(Responses, &build_request(&[]))["tools"].to_string();
        for expected in [
            "apply_patch",
            "start: hunk+",
            "team__spawn",
            "Works with others.",
            "tool_search",
        ] {
            assert!(
                tools.contains(expected),
                "{route:?} lacks {expected}: {tools}"
            );
        }
    }
}

#[test]
fn custom_tool_receives_unwrapped_text() {
    for arguments in [
        json!({"input": PATCH}).to_string(),
        json!({"patch": PATCH}).to_string(),
        PATCH.into(),
    ] {
        let item = translate_tool_call("apply_patch", &arguments);
        assert_eq!(
            (&item["type"], &item["input"]),
            (&json!("custom_tool_call"), &json!(PATCH))
        );
    }
}

#[test]
fn restores_tool_call_namespace() {
    let item = translate_tool_call("team__spawn", "{}");
    assert_eq!(
        (&item["namespace"], &item["name"]),
        (&json!("team"), &json!("spawn"))
    );
}

#[test]
fn replays_tool_calls_with_original_arguments() {
    for (name, input) in [
        ("apply_patch", json!({"input": PATCH})),
        ("team__spawn", json!({})),
        ("tool_search", json!({"query": "x"})),
    ] {
        let sent = build_request(&[translate_tool_call(name, &input.to_string())]);
        for route in iter_other_protocols(Responses) {
            let entries = route.parse_request(&create_route(route).build_json(Responses, &sent));
            assert!(
                entries.contains(&TranscriptEntry::Model(ContentPart::new_tool_call(
                    "a",
                    name,
                    input.clone()
                ))),
                "{entries:?}"
            );
        }
    }
}

#[test]
fn declares_tools_from_search_output() {
    let call = translate_tool_call("tool_search", r#"{"query":"mail"}"#);
    assert_eq!(
        (&call["type"], &call["arguments"]["query"]),
        (&json!("tool_search_call"), &json!("mail"))
    );
    let search_output = json!({"type": "tool_search_output", "call_id": "a", "execution": "client", "tools": [
        {"type": "namespace", "name": "mail", "tools": [{"type": "function", "name": "send"}]},
    ]});
    let actual = create_route(Chat).build_json(Responses, &build_request(&[call, search_output]));
    assert_eq!(actual["tools"][3]["function"]["name"], "mail__send");
    assert_eq!(
        Chat.parse_request(&actual)[2],
        TranscriptEntry::new_result("a", "These tools can now be called: mail__send")
    );
}
