//! Translation preserves a request's messages, files and tools.

use rowel_testkit::net::Protocol::{Anthropic, Chat, Gemini, Responses};
use rowel_testkit::net::{ContentPart, Protocol, TranscriptEntry};
use rowel_wire::estimate_tokens;
use rowel_wire::json::JsonDocument;
use serde_json::{Value, json};

use crate::route::{
    PNG, TestRoute, build_call_entry, build_request, build_text_entry, create_route, declare_tool,
    iter_other_protocols, iter_protocol_pairs,
};

#[test]
fn preserves_images_and_documents() {
    let entries = [
        TranscriptEntry::new_user("look"),
        TranscriptEntry::new_file("image/png", PNG),
        TranscriptEntry::new_file("application/pdf", "JVBERi0="),
    ];
    for (from, route) in iter_protocol_pairs() {
        assert_eq!(
            create_route(route).translate_entries(from, &entries),
            entries,
            "{from:?} to {route:?}"
        );
    }
}

#[test]
fn preserves_files_in_tool_results() {
    for file in [
        TranscriptEntry::new_file("image/png", PNG),
        TranscriptEntry::new_file("application/pdf", "JVBERi0="),
    ] {
        let entries = [
            TranscriptEntry::new_user("look"),
            build_call_entry("a"),
            build_call_entry("b"),
            TranscriptEntry::new_result("a", "one"),
            TranscriptEntry::new_result("b", "two"),
            file,
        ];
        for (from, route) in iter_protocol_pairs() {
            assert_eq!(
                create_route(route).translate_entries(from, &entries).last(),
                entries.last(),
                "{from:?} to {route:?}"
            );
        }
    }
}

#[test]
fn converts_text_file_to_text() {
    for (from, route) in iter_protocol_pairs().filter(|(from, _)| *from != Anthropic) {
        assert_eq!(
            create_route(route)
                .translate_entries(from, &[TranscriptEntry::new_file("text/plain", "aGk=")]),
            [TranscriptEntry::new_user("hi")]
        );
    }
}

#[test]
fn late_system_messages_become_user_messages_except_for_openai() {
    let entries = [
        TranscriptEntry::new_system("first"),
        TranscriptEntry::new_user("a"),
        build_text_entry("b"),
        TranscriptEntry::new_system("late"),
    ];
    for (from, route) in iter_protocol_pairs().filter(|(from, _)| *from != Gemini) {
        let received = create_route(route).translate_entries(from, &entries);
        assert_eq!(received[..3], entries[..3]);
        assert_eq!(
            received[3..],
            [TranscriptEntry::new_user(
                "<system-reminder>\nlate\n</system-reminder>"
            )]
        );
        if matches!(route, Chat | Responses) {
            assert_eq!(
                create_route(route)
                    .with_model("gpt-5.5")
                    .translate_entries(from, &entries),
                entries
            );
        }
    }
}

#[test]
fn repairs_unpaired_calls_and_results() {
    let entries = [
        TranscriptEntry::new_user("go"),
        build_call_entry("a"),
        TranscriptEntry::new_user("stop"),
        TranscriptEntry::new_result("gone", "stray words"),
    ];
    for (from, route) in iter_protocol_pairs() {
        let received = create_route(route).translate_entries(from, &entries);
        assert!(
            received.iter().any(|entry| matches!(entry, TranscriptEntry::Result(_, text) if text.contains("interrupted")))
        );
        assert!(
            format!("{received:?}").contains("stray words"),
            "{from:?} to {route:?}"
        );
    }
}

#[test]
fn pairs_gemini_calls_without_ids() {
    let entries = [
        TranscriptEntry::new_user("go"),
        build_call_entry(""),
        build_call_entry(""),
        TranscriptEntry::new_result("", "one"),
        TranscriptEntry::new_result("", "two"),
    ];
    for route in iter_other_protocols(Gemini) {
        let results = [
            TranscriptEntry::new_result("call_rowel_1", "one"),
            TranscriptEntry::new_result("call_rowel_2", "two"),
        ];
        assert_eq!(
            create_route(route).translate_entries(Gemini, &entries)[3..],
            results
        );
    }
}

#[test]
fn merges_gemini_text_fragments() {
    let entries = [
        TranscriptEntry::new_user("go"),
        build_text_entry("Hel"),
        build_text_entry("lo"),
        build_text_entry(" "),
        build_text_entry("you"),
        TranscriptEntry::new_user("on"),
    ];
    for route in iter_other_protocols(Gemini) {
        assert_eq!(
            create_route(route).translate_entries(Gemini, &entries)[1],
            build_text_entry("Hello you")
        );
    }
}

#[test]
fn preserves_tool_result_error_flag() {
    let mut sent = Anthropic.build_request(&[
        TranscriptEntry::new_user("go"),
        build_call_entry("a"),
        TranscriptEntry::new_result("a", "no such file"),
    ]);
    sent["messages"][2]["content"][0]["is_error"] = json!(true);
    assert_eq!(
        create_route(Chat).build_json(Anthropic, &sent)["messages"][2]["content"],
        "Error: no such file"
    );
    assert_eq!(
        create_route(Responses).build_json(Anthropic, &sent)["input"][2]["output"],
        "Error: no such file"
    );
    let response = &create_route(Gemini).build_json(Anthropic, &sent)["contents"][2]["parts"][0]["functionResponse"];
    assert_eq!(response["response"], json!({"error": "no such file"}));
}

#[test]
fn preserves_non_json_arguments() {
    let mut sent = Chat.build_request(&[
        TranscriptEntry::new_user("go"),
        build_call_entry("a"),
        TranscriptEntry::new_result("a", "bad"),
    ]);
    sent["messages"][1]["tool_calls"][0]["function"]["arguments"] = json!("{\"cut");
    for route in [Anthropic, Gemini] {
        let kept = TranscriptEntry::Model(ContentPart::new_tool_call(
            "a",
            "read",
            json!({"_raw": "{\"cut"}),
        ));
        assert!(
            route
                .parse_request(&create_route(route).build_json(Chat, &sent))
                .contains(&kept)
        );
    }
}

fn translate_tool_schema(route: TestRoute, from: Protocol, schema: &Value) -> Value {
    let pointer = [
        "/0/input_schema",
        "/0/function/parameters",
        "/0/parameters",
        "/0/functionDeclarations/0/parameters",
    ];
    let tools = route.build_json(
        from,
        &build_request(from, declare_tool(from, "read", schema)),
    )["tools"]
        .take();
    assert!(
        tools.to_string().contains("\"read\"") && tools.to_string().contains("\"Reads\""),
        "{tools}"
    );
    tools
        .pointer(pointer[route.protocol as usize])
        .cloned()
        .unwrap_or_default()
}

#[test]
fn preserves_tool_schemas() {
    let schema =
        json!({"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]});
    for (from, route) in iter_protocol_pairs() {
        assert_eq!(
            translate_tool_schema(create_route(route), from, &schema),
            schema,
            "{from:?} to {route:?}"
        );
    }
}

#[test]
fn completes_empty_tool_schema_per_protocol() {
    for (from, route) in iter_protocol_pairs() {
        let expected = if route == Gemini {
            Value::Null
        } else {
            json!({"type": "object", "properties": {}})
        };
        for schema in [Value::Null, json!({}), json!({"type": "object"})] {
            assert_eq!(
                translate_tool_schema(create_route(route), from, &schema),
                expected,
                "{from:?} to {route:?}"
            );
        }
    }
}

#[test]
fn moves_unsupported_gemini_constraints_to_description() {
    let schema = json!({"type": "object", "$defs": {"n": {"type": "integer", "exclusiveMinimum": 0}}, "properties": {
        "map": {"type": "object", "propertyNames": {"pattern": "a"}},
        "list": {"type": "array", "items": {"$ref": "#/$defs/n"}},
        "maybe": {"type": ["string", "null"], "const": "x"},
    }, "required": ["list", "absent"], "additionalProperties": false});
    let subset = json!({"type": "object", "properties": {
        "map": {"type": "object", "description": "(propertyNames: {\"pattern\":\"a\"})"},
        "list": {"type": "array", "items": {"type": "integer", "description": "(exclusiveMinimum: 0)"}},
        "maybe": {"type": "string", "nullable": true, "enum": ["x"]},
    }, "required": ["list"]});
    for from in iter_other_protocols(Gemini) {
        assert_eq!(
            translate_tool_schema(create_route(Gemini), from, &schema),
            subset
        );
        assert_eq!(
            translate_tool_schema(
                create_route(Chat).with_model("gemini-2.5-pro"),
                from,
                &schema
            ),
            subset
        );
    }
}

#[test]
fn recursive_schema_expansion_terminates() {
    let schema =
        json!({"type": "object", "properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}});
    assert!(
        translate_tool_schema(create_route(Gemini), Chat, &schema)
            .to_string()
            .len()
            < 1_000
    );
}

#[test]
fn converts_gemini_uppercase_types_to_json_schema() {
    let schema = json!({"type": "OBJECT", "properties": {"a": {"type": "ARRAY", "minItems": "1", "nullable": true}}});
    let plain =
        json!({"type": "object", "properties": {"a": {"type": ["array", "null"], "minItems": 1}}});
    for route in iter_other_protocols(Gemini) {
        assert_eq!(
            translate_tool_schema(create_route(route), Gemini, &schema),
            plain
        );
    }
}

#[test]
fn forwards_cache_markers_only_to_claude() {
    let marker = json!({"type": "ephemeral", "ttl": "1h"});
    let entries = [
        TranscriptEntry::new_user("go"),
        build_call_entry("a"),
        TranscriptEntry::new_result("a", "ok"),
        TranscriptEntry::new_system("late"),
    ];
    let mut sent = build_request(Anthropic, declare_tool(Anthropic, "read", &json!({})));
    (sent["messages"], sent["system"]) = (
        Anthropic.build_request(&entries)["messages"].take(),
        json!([{"type": "text", "text": "s"}]),
    );
    for pointer in [
        "",
        "/tools/0",
        "/system/0",
        "/messages/0/content/0",
        "/messages/2/content/0",
        "/messages/3/content/0",
    ] {
        sent.pointer_mut(pointer).unwrap()["cache_control"] = marker.clone();
    }
    let count_markers = |body: &Value| body.to_string().matches(&marker.to_string()).count();
    let through_chat = create_route(Chat)
        .with_model("anthropic/claude-sonnet-4.5")
        .build_json(Anthropic, &sent);
    assert_eq!(
        (
            count_markers(&through_chat),
            count_markers(&create_route(Anthropic).build_json(Chat, &through_chat))
        ),
        (6, 6)
    );
    for route in iter_other_protocols(Anthropic) {
        assert_eq!(
            count_markers(&create_route(route).build_json(Anthropic, &sent)),
            0
        );
    }
}

#[test]
fn adds_default_cache_marker_for_anthropic() {
    for from in iter_other_protocols(Anthropic) {
        let actual = create_route(Anthropic)
            .with_host("api.anthropic.com")
            .build_json(from, &build_request(from, json!({})));
        assert_eq!(actual["cache_control"], json!({"type": "ephemeral"}));
    }
}

#[test]
fn removes_claude_code_billing_line() {
    let line = "x-anthropic-billing-header: cch=1;";
    let blocks = json!([{"type": "text", "text": line}, {"type": "text", "text": "Be brief."}]);
    for route in iter_other_protocols(Anthropic) {
        let bytes = |system: Value| {
            create_route(route).build_body(
                Anthropic,
                &build_request(Anthropic, json!({"system": system})),
            )
        };
        assert_eq!(bytes(blocks.clone()), bytes(json!("Be brief.")));
        assert_eq!(
            bytes(json!(format!("{line}\nBe brief."))),
            bytes(json!("Be brief."))
        );
    }
}

#[test]
fn token_estimate_includes_tool_results_and_excludes_image_bytes() {
    let entries = [
        build_call_entry("a"),
        TranscriptEntry::new_result("a", &"word ".repeat(8_000)),
        TranscriptEntry::new_file("image/png", &"A".repeat(400_000)),
    ];
    for protocol in Protocol::ALL {
        let text = protocol.build_request(&entries).to_string();
        let tokens = estimate_tokens(JsonDocument::parse(text.as_bytes()).unwrap().get_root());
        assert!((10_000..12_000).contains(&tokens), "{protocol:?}: {tokens}");
    }
}
