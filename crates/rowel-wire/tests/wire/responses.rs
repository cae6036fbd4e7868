//! Streams as real providers send them, including deviations from their documentation.

use rowel_testkit::net::Protocol::{Anthropic, Chat, Gemini, Responses};
use rowel_testkit::net::{ContentPart, Protocol, StopReason, TranscriptEntry, Usage};
use serde_json::{Value, json};

use crate::route::{
    build_call_entry, build_chat_call, build_chat_delta, build_chat_finish, build_gemini_event,
    build_request, create_route, declare_tool, iter_other_protocols,
};

fn build_hello_request(from: Protocol) -> Value {
    build_request(from, json!({"stream_options": {"include_usage": true}}))
}

fn build_two_calls() -> [ContentPart; 2] {
    [
        ContentPart::new_tool_call("a", "read", json!({"n": 1})),
        ContentPart::new_tool_call("b", "read", json!({"n": 2})),
    ]
}

#[test]
fn separates_interleaved_tool_calls() {
    let fragments = [(0, "{\"n\""), (1, "{\"n\""), (0, ":1}"), (1, ":2}")];
    let chat = [
        build_chat_call(0, "a", "read", ""),
        build_chat_call(1, "b", "read", ""),
    ];
    let chat = [
        &chat[..],
        &fragments.map(|(index, json)| build_chat_call(index, "", "", json)),
    ]
    .concat();
    let responses = [(0, "a"), (1, "b")].map(|(index, id)| {
        json!({"type": "response.output_item.added", "output_index": index, "item": {"type": "function_call", "call_id": id, "name": "read"}})
    });
    let deltas = fragments.map(|(index, json)| json!({"type": "response.function_call_arguments.delta", "output_index": index, "delta": json}));
    for (route, events) in [
        (Chat, chat),
        (Responses, [&responses[..], &deltas].concat()),
    ] {
        for from in iter_other_protocols(route) {
            assert_eq!(
                create_route(route)
                    .assemble_response(from, &build_hello_request(from), &events)
                    .parts,
                build_two_calls(),
                "{from:?}"
            );
        }
    }
}

#[test]
fn separates_tool_calls_with_same_index() {
    let events = [
        build_chat_call(0, "a", "read", "{\"n\":1}"),
        build_chat_call(0, "b", "read", "{\"n\":2}"),
    ];
    for from in iter_other_protocols(Chat) {
        assert_eq!(
            create_route(Chat)
                .assemble_response(from, &build_hello_request(from), &events)
                .parts,
            build_two_calls()
        );
    }
}

#[test]
fn plain_stop_after_tool_call_becomes_tool_stop() {
    let mut gemini = build_gemini_event(json!([{"functionCall": {"name": "read"}}]));
    gemini["candidates"][0]["finishReason"] = json!("STOP");
    for (route, events) in [
        (
            Chat,
            vec![
                build_chat_call(0, "", "read", ""),
                build_chat_finish("stop"),
            ],
        ),
        (Gemini, vec![gemini]),
    ] {
        for from in iter_other_protocols(route) {
            let actual =
                create_route(route).assemble_response(from, &build_hello_request(from), &events);
            assert_eq!(actual.stop, Some(StopReason::Tools));
            assert!(
                matches!(&actual.parts[..], [ContentPart::ToolCall { id, input, .. }] if !id.is_empty() && *input == json!({}))
            );
        }
    }
}

#[test]
fn deduplicates_reused_call_ids() {
    let events = [
        build_chat_call(0, "call_0", "read", "{}"),
        build_chat_call(1, "call_0", "read", "{}"),
    ];
    for from in iter_other_protocols(Chat) {
        let sent = from.build_request(&[
            TranscriptEntry::new_user("go"),
            build_call_entry("call_0"),
            TranscriptEntry::new_result("call_0", "ok"),
        ]);
        let new = ["call_0_rowel_2", "call_0_rowel_3"]
            .map(|id| ContentPart::new_tool_call(id, "read", json!({})));
        assert_eq!(
            create_route(Chat)
                .assemble_response(from, &sent, &events)
                .parts,
            new
        );
    }
}

#[test]
fn restores_sanitized_tool_name() {
    let name = format!("mcp.server:{}", "x".repeat(70));
    for from in iter_other_protocols(Chat) {
        let sent = build_request(from, declare_tool(from, &name, &json!({})));
        let sanitized = create_route(Chat).build_json(from, &sent)["tools"][0]["function"]["name"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(sanitized.len() == 64 && !sanitized.contains(['.', ':']));
        let actual = create_route(Chat).assemble_response(
            from,
            &sent,
            &[build_chat_call(0, "a", &sanitized, "{}")],
        );
        assert_eq!(
            actual.parts,
            [ContentPart::new_tool_call("a", &name, json!({}))]
        );
    }
}

#[test]
fn translates_trailing_usage_with_cache_counts() {
    let standard = json!({"prompt_tokens": 130, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 30}});
    let deepseek =
        json!({"prompt_tokens": 130, "completion_tokens": 5, "prompt_cache_hit_tokens": 30});
    for usage in [standard, deepseek] {
        let events = [
            build_chat_delta(json!({"content": "hi"})),
            build_chat_finish("stop"),
            json!({"choices": [], "usage": usage}),
        ];
        for from in iter_other_protocols(Chat) {
            assert_eq!(
                create_route(Chat)
                    .assemble_response(from, &build_hello_request(from), &events)
                    .usage,
                Usage {
                    input: 100,
                    cache_read: 30,
                    output: 5
                }
            );
        }
    }
}

#[test]
fn prompt_tokens_include_cache_writes() {
    let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 90, "cache_read_input_tokens": 30});
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}),
    ];
    for from in iter_other_protocols(Anthropic) {
        assert_eq!(
            create_route(Anthropic)
                .assemble_response(from, &build_hello_request(from), &events)
                .usage,
            Usage {
                input: 100,
                cache_read: 30,
                output: 5
            }
        );
    }
}

#[test]
fn drops_trailing_gemini_text_signature() {
    let parts = [
        json!({"text": "Hel"}),
        json!({"text": "lo", "thoughtSignature": "c2ln"}),
        json!({"text": "", "thoughtSignature": "c2ln"}),
    ];
    let events = parts.map(|part| build_gemini_event(json!([part])));
    for from in iter_other_protocols(Gemini) {
        assert_eq!(
            create_route(Gemini)
                .assemble_response(from, &build_hello_request(from), &events)
                .parts,
            [ContentPart::new_text("Hello")]
        );
    }
}

#[test]
fn decodes_items_without_deltas() {
    let item = json!({"type": "message", "content": [{"type": "output_text", "text": "hi"}]});
    let end = json!({"type": "response.completed", "response": {"status": "completed", "output": [item]}});
    for events in [
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            end.clone(),
        ],
        vec![end],
    ] {
        for from in iter_other_protocols(Responses) {
            assert_eq!(
                create_route(Responses)
                    .assemble_response(from, &build_hello_request(from), &events)
                    .get_text(),
                "hi"
            );
        }
    }
}

#[test]
fn marks_truncated_tool_call_incomplete() {
    let stream = create_route(Chat).relay_events(
        Responses,
        &build_hello_request(Responses),
        &[
            build_chat_call(0, "a", "read", "{\"pa"),
            build_chat_finish("length"),
        ],
    );
    assert!(
        stream.contains("response.incomplete") && !stream.contains("completed"),
        "{stream}"
    );
}

#[test]
fn output_at_token_limit_has_length_stop_reason() {
    let events = [
        json!({"type": "response.output_text.delta", "delta": "Once upon"}),
        json!({"type": "response.completed", "response": {"status": "completed", "usage": {"output_tokens": 20}}}),
    ];
    let stop = |limit: u8| {
        create_route(Responses)
            .assemble_response(
                Chat,
                &build_request(Chat, json!({"max_tokens": limit})),
                &events,
            )
            .stop
    };
    assert_eq!(
        (stop(20), stop(21)),
        (Some(StopReason::Length), Some(StopReason::Done))
    );
}
