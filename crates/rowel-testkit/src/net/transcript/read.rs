use std::collections::HashSet;

use serde_json::Value;

use super::TranscriptEntry;
use crate::net::{ContentPart, Protocol};

pub fn parse_request(protocol: Protocol, request: &Value) -> Vec<TranscriptEntry> {
    let mut entries = match protocol {
        Protocol::Anthropic => parse_blocks("system", &request["system"]),
        Protocol::Chat => Vec::new(),
        Protocol::Responses => parse_blocks("system", &request["instructions"]),
        Protocol::Gemini => parse_blocks("system", &request["systemInstruction"]["parts"]),
    };
    let parse_message = [
        parse_anthropic_message,
        parse_chat_message,
        parse_responses_item,
        parse_gemini_content,
    ][protocol as usize];
    entries.extend(
        get_array(&request[protocol.get_messages_key()])
            .iter()
            .flat_map(parse_message),
    );
    let mut pending_ids = Vec::new();
    let mut ids = HashSet::new();
    for entry in &entries {
        match entry {
            TranscriptEntry::Model(ContentPart::ToolCall { id, name, input }) => {
                assert!(
                    is_valid_identifier(name) && name.len() <= 64 && input.is_object(),
                    "invalid tool call: {entry:?}"
                );
                assert!(
                    protocol != Protocol::Anthropic || (is_valid_identifier(id) && ids.insert(id)),
                    "invalid or duplicate tool call id: {id}"
                );
                pending_ids.push(id);
            }
            TranscriptEntry::Result(id, _) => {
                let index = pending_ids.iter().position(|pending_id| *pending_id == id);
                pending_ids.remove(
                    index.unwrap_or_else(|| panic!("tool result without a call: {entry:?}")),
                );
            }
            TranscriptEntry::User(_) | TranscriptEntry::System(_) => {
                assert!(pending_ids.is_empty(), "no result for {pending_ids:?}")
            }
            _ => {}
        }
    }
    assert!(pending_ids.is_empty(), "no result for {pending_ids:?}");
    entries
}

fn is_valid_identifier(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn get_str(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn create_text_entry(role: &str, content_text: &str) -> TranscriptEntry {
    match role {
        "system" | "developer" => TranscriptEntry::new_system(content_text),
        "assistant" | "model" => TranscriptEntry::Model(ContentPart::new_text(content_text)),
        _ => TranscriptEntry::new_user(content_text),
    }
}

fn parse_data_url(url: &Value) -> TranscriptEntry {
    let (mime, data) = get_str(url)
        .trim_start_matches("data:")
        .split_once(";base64,")
        .unwrap_or(("", get_str(url)));
    TranscriptEntry::new_file(mime, data)
}

fn create_call_entry(id: &Value, name: &Value, input: Value) -> TranscriptEntry {
    TranscriptEntry::Model(ContentPart::new_tool_call(
        get_str(id),
        get_str(name),
        input,
    ))
}

fn create_thinking_entry(content_text: &str, signature: &Value) -> TranscriptEntry {
    TranscriptEntry::Model(ContentPart::new_thinking(content_text, get_str(signature)))
}

fn parse_tool_result(id: &Value, content: &Value) -> Vec<TranscriptEntry> {
    let mut texts = Vec::new();
    let mut files = Vec::new();
    for entry in parse_blocks("user", content) {
        match entry {
            TranscriptEntry::User(text) => texts.push(text),
            file => files.push(file),
        }
    }
    [
        vec![TranscriptEntry::new_result(get_str(id), &texts.join("\n"))],
        files,
    ]
    .concat()
}

fn parse_blocks(role: &str, content: &Value) -> Vec<TranscriptEntry> {
    if let Some(content_text) = content.as_str() {
        return vec![create_text_entry(role, content_text)];
    }
    let block = |block: &Value| {
        vec![match get_str(&block["type"]) {
            "" | "text" | "input_text" | "output_text" => {
                create_text_entry(role, get_str(&block["text"]))
            }
            "image" | "document" => TranscriptEntry::new_file(
                get_str(&block["source"]["media_type"]),
                get_str(&block["source"]["data"]),
            ),
            "image_url" => parse_data_url(&block["image_url"]["url"]),
            "file" => parse_data_url(&block["file"]["file_data"]),
            "input_image" => parse_data_url(&block["image_url"]),
            "input_file" => parse_data_url(&block["file_data"]),
            "thinking" => create_thinking_entry(get_str(&block["thinking"]), &block["signature"]),
            "redacted_thinking" => create_thinking_entry("", &block["data"]),
            "tool_use" => create_call_entry(&block["id"], &block["name"], block["input"].clone()),
            "tool_result" => return parse_tool_result(&block["tool_use_id"], &block["content"]),
            kind => panic!("unexpected block type {kind}"),
        }]
    };
    get_array(content).iter().flat_map(block).collect()
}

fn parse_anthropic_message(message: &Value) -> Vec<TranscriptEntry> {
    let entries = parse_blocks(get_str(&message["role"]), &message["content"]);
    let is_blank = |entry: &TranscriptEntry| matches!(entry, TranscriptEntry::User(content_text) | TranscriptEntry::Model(ContentPart::Text(content_text)) if content_text.trim().is_empty());
    assert!(
        !entries.is_empty() && !entries.iter().any(is_blank),
        "blank message or block: {message}"
    );
    entries
}

fn parse_chat_message(message: &Value) -> Vec<TranscriptEntry> {
    if message["role"] == "tool" {
        assert!(
            get_array(&message["content"])
                .iter()
                .all(|block| block["type"] == "text"),
            "Chat tool messages must contain only text"
        );
        return parse_tool_result(&message["tool_call_id"], &message["content"]);
    }
    let mut entries = Vec::from_iter(
        message["reasoning_content"]
            .as_str()
            .map(|content_text| create_thinking_entry(content_text, &Value::Null)),
    );
    entries.extend(parse_blocks(get_str(&message["role"]), &message["content"]));
    for tool_call in get_array(&message["tool_calls"]) {
        let signature = &tool_call["extra_content"]["google"]["thought_signature"];
        entries.extend(
            signature
                .is_string()
                .then(|| create_thinking_entry("", signature)),
        );
        entries.push(create_call_entry(
            &tool_call["id"],
            &tool_call["function"]["name"],
            get_str(&tool_call["function"]["arguments"])
                .parse()
                .unwrap(),
        ));
    }
    entries
}

fn parse_responses_item(item: &Value) -> Vec<TranscriptEntry> {
    match get_str(&item["type"]) {
        "" | "message" => parse_blocks(get_str(&item["role"]), &item["content"]),
        "reasoning" => {
            let parts = get_array(&item["summary"])
                .iter()
                .chain(get_array(&item["content"]));
            vec![create_thinking_entry(
                &parts.map(|part| get_str(&part["text"])).collect::<String>(),
                &item["encrypted_content"],
            )]
        }
        "function_call" => {
            vec![create_call_entry(
                &item["call_id"],
                &item["name"],
                get_str(&item["arguments"]).parse().unwrap(),
            )]
        }
        "custom_tool_call" => {
            vec![create_call_entry(
                &item["call_id"],
                &item["name"],
                serde_json::json!({"input": item["input"]}),
            )]
        }
        "function_call_output" | "custom_tool_call_output" => {
            parse_tool_result(&item["call_id"], &item["output"])
        }
        "additional_tools" => Vec::new(),
        kind => panic!("unexpected item type {kind}"),
    }
}

pub fn parse_gemini_content(content: &Value) -> Vec<TranscriptEntry> {
    let mut entries = Vec::new();
    for part in get_array(&content["parts"]) {
        let is_thought = part["thought"] == true;
        let signature = &part["thoughtSignature"];
        if is_thought || signature.is_string() {
            entries.push(create_thinking_entry(
                if is_thought {
                    get_str(&part["text"])
                } else {
                    ""
                },
                signature,
            ));
        }
        entries.push(
            match (
                &part["functionCall"],
                &part["functionResponse"],
                &part["inlineData"],
            ) {
                (function_call @ Value::Object(_), ..) => create_call_entry(
                    &function_call["id"],
                    &function_call["name"],
                    function_call["args"].clone(),
                ),
                (_, function_response @ Value::Object(_), _) => {
                    let content_text = function_response["response"]
                        .get("output")
                        .unwrap_or(&function_response["response"]["error"]);
                    TranscriptEntry::new_result(
                        get_str(&function_response["id"]),
                        get_str(content_text),
                    )
                }
                (.., file @ Value::Object(_)) => {
                    TranscriptEntry::new_file(get_str(&file["mimeType"]), get_str(&file["data"]))
                }
                _ if is_thought || part["text"] == "" => continue,
                _ => create_text_entry(get_str(&content["role"]), get_str(&part["text"])),
            },
        );
    }
    entries
}
