//! Request options, in the syntax of each of the four protocols.

use rowel_testkit::net::Protocol::{Anthropic, Chat, Gemini, Responses};
use rowel_testkit::net::{Protocol, TranscriptEntry};
use serde_json::{Value, json};

use crate::route::{
    TestRoute, build_request, create_route, declare_tool, iter_other_protocols, iter_protocol_pairs,
};

const CURRENT_MODELS: [&str; 4] = ["claude-opus-4-6", "plain", "plain", "gemini-3-pro-preview"];

/// Asserts that each protocol's entry in `variants` translates to each of the others.
#[track_caller]
fn assert_equivalent_options(variants: [Value; 4]) {
    for (from, route) in iter_protocol_pairs() {
        let mut sent = build_request(from, variants[from as usize].clone());
        sent["tools"] = declare_tool(from, "read", &json!({}))["tools"].take();
        let actual = create_route(route)
            .with_model(CURRENT_MODELS[route as usize])
            .build_json(from, &sent);
        for (key, value) in variants[route as usize].as_object().unwrap() {
            assert_eq!(&actual[key], value, "{key} from {from:?} to {route:?}");
        }
    }
}

#[test]
fn translates_tool_choice() {
    let calling = |config| json!({"toolConfig": {"functionCallingConfig": config}});
    for (anthropic, openai, google) in [("none", "none", "NONE"), ("any", "required", "ANY")] {
        let openai = json!({"tool_choice": openai});
        assert_equivalent_options([
            json!({"tool_choice": {"type": anthropic}}),
            openai.clone(),
            openai,
            calling(json!({"mode": google})),
        ]);
    }
    assert_equivalent_options([
        json!({"tool_choice": {"type": "tool", "name": "read"}}),
        json!({"tool_choice": {"type": "function", "function": {"name": "read"}}}),
        json!({"tool_choice": {"type": "function", "name": "read"}}),
        calling(json!({"mode": "ANY", "allowedFunctionNames": ["read"]})),
    ]);
}

#[test]
fn translates_disabled_parallel_calls() {
    let mut sent = build_request(Chat, declare_tool(Chat, "read", &json!({})));
    sent["parallel_tool_calls"] = json!(false);
    let actual = create_route(Anthropic).build_json(Chat, &sent);
    assert_eq!(
        actual["tool_choice"],
        json!({"type": "auto", "disable_parallel_tool_use": true})
    );
    assert_eq!(
        create_route(Responses).build_json(Anthropic, &actual)["parallel_tool_calls"],
        false
    );
}

#[test]
fn translates_output_limit_and_temperature() {
    assert_equivalent_options([
        json!({"max_tokens": 99, "temperature": 0.5}),
        json!({"max_tokens": 99, "temperature": 0.5}),
        json!({"max_output_tokens": 99, "temperature": 0.5}),
        json!({"generationConfig": {"maxOutputTokens": 99, "temperature": 0.5}}),
    ]);
}

#[test]
fn translates_reasoning_effort() {
    for effort in ["low", "high"] {
        assert_equivalent_options([
            json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}),
            json!({"reasoning_effort": effort}),
            json!({"reasoning": {"effort": effort, "summary": "auto"}}),
            json!({"generationConfig": {"thinkingConfig": {"includeThoughts": true, "thinkingLevel": effort}}}),
        ]);
    }
}

#[test]
fn translates_output_schema() {
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": false});
    assert_equivalent_options([
        json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
        json!({"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": false}}}),
        json!({"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}}}),
        json!({"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}),
    ]);
}

fn build_schema_request(schema: Value) -> Value {
    build_request(
        Responses,
        json!({"text": {"format": {"type": "json_schema", "schema": schema}}}),
    )
}

#[test]
fn anthropic_output_schema_is_strict_without_bounds() {
    let sent = build_schema_request(
        json!({"type": "array", "items": {"type": "object", "properties": {"n": {"minimum": 1}}}}),
    );
    let item = json!({"type": "object", "properties": {"n": {"description": "(minimum: 1)"}}, "additionalProperties": false});
    assert_eq!(
        create_route(Anthropic).build_json(Responses, &sent)["output_config"]["format"]["schema"]["items"],
        item
    );
}

#[test]
fn deepseek_output_schema_moves_to_system_prompt() {
    let actual = create_route(Chat).with_model("deepseek-chat").build_json(
        Responses,
        &build_schema_request(json!({"required": ["title"]})),
    );
    assert_eq!(actual["response_format"], json!({"type": "json_object"}));
    assert!(
        matches!(&Chat.parse_request(&actual)[0], TranscriptEntry::System(text) if text.contains("JSON") && text.contains("title"))
    );
}

#[test]
fn translates_stop_sequences() {
    let actual =
        create_route(Gemini).build_json(Chat, &build_request(Chat, json!({"stop": "END"})));
    let actual = create_route(Anthropic).build_json(Gemini, &actual);
    assert_eq!(
        create_route(Chat).build_json(Anthropic, &actual)["stop"],
        json!(["END"])
    );
}

#[test]
fn clamps_output_limit_and_thinking_budget() {
    let limited_route = |protocol| TestRoute {
        max_output: Some(4_000),
        ..create_route(protocol)
    };
    let sent = build_request(Anthropic, json!({"max_tokens": 64_000}));
    let pointers = [
        "",
        "/max_tokens",
        "/max_output_tokens",
        "/generationConfig/maxOutputTokens",
    ];
    for route in iter_other_protocols(Anthropic) {
        assert_eq!(
            limited_route(route)
                .build_json(Anthropic, &sent)
                .pointer(pointers[route as usize]),
            Some(&json!(4_000))
        );
    }
    let actual = limited_route(Anthropic).build_json(
        Chat,
        &build_request(Chat, json!({"reasoning_effort": "high"})),
    );
    assert_eq!(
        (&actual["max_tokens"], &actual["thinking"]["budget_tokens"]),
        (&json!(4_000), &json!(2_000))
    );
}

#[test]
fn omits_sampling_options_for_unsupported_models() {
    let sent = build_request(
        Gemini,
        json!({"generationConfig": {"temperature": 0.25, "topP": 0.25, "topK": 25}}),
    );
    let routes: [(Protocol, _); 4] = [
        (Anthropic, "claude-opus-4-7"),
        (Anthropic, "claude-sonnet-5"),
        (Chat, "gpt-5.5"),
        (Responses, "o3"),
    ];
    for (route, model) in routes {
        assert!(
            !create_route(route)
                .with_model(model)
                .build_body(Gemini, &sent)
                .unwrap()
                .contains("25"),
            "{model}"
        );
    }
}
