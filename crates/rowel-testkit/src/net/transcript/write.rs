use serde_json::{Value, json};

use super::TranscriptEntry;
use crate::net::{ContentPart, Protocol};

pub fn build_request(protocol: Protocol, entries: &[TranscriptEntry]) -> Value {
    let (system, rest) = match entries {
        [TranscriptEntry::System(text), rest @ ..] if protocol != Protocol::Chat => {
            (Some(text), rest)
        }
        all => (None, all),
    };
    let mut messages = Vec::new();
    let push_entry = [
        push_anthropic_entry,
        push_chat_entry,
        push_responses_entry,
        push_gemini_entry,
    ][protocol as usize];
    for entry in rest.iter() {
        push_entry(entry, &mut messages);
    }
    let mut request = json!({protocol.get_messages_key(): messages});
    match (protocol, system) {
        (_, None) => {}
        (Protocol::Anthropic, Some(text)) => request["system"] = json!(text),
        (Protocol::Responses, Some(text)) => request["instructions"] = json!(text),
        (_, Some(text)) => request["systemInstruction"] = json!({"parts": [{"text": text}]}),
    }
    request
}

/// Returns the last message if it has `role`, and otherwise appends one.
fn get_or_push_message<'h>(messages: &'h mut Vec<Value>, role: &str) -> &'h mut Value {
    if messages.last().is_none_or(|last| last["role"] != role) {
        messages.push(json!({"role": role}));
    }
    messages.last_mut().unwrap()
}

fn get_or_init_array(value: &mut Value) -> &mut Vec<Value> {
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().unwrap()
}

fn format_data_url(mime: &str, data: &str) -> String {
    format!("data:{mime};base64,{data}")
}

fn push_anthropic_entry(entry: &TranscriptEntry, messages: &mut Vec<Value>) {
    let text_block = |text| json!({"type": "text", "text": text});
    let (role, block) = match entry {
        TranscriptEntry::System(text) => ("system", text_block(text)),
        TranscriptEntry::User(text) => ("user", text_block(text)),
        TranscriptEntry::File(mime, data) => {
            let kind = if mime.starts_with("image/") {
                "image"
            } else {
                "document"
            };
            (
                "user",
                json!({"type": kind, "source": {"type": "base64", "media_type": mime, "data": data}}),
            )
        }
        TranscriptEntry::Model(part) => (
            "assistant",
            crate::net::render::render_anthropic_block(part),
        ),
        TranscriptEntry::Result(id, text) => (
            "user",
            json!({"type": "tool_result", "tool_use_id": id, "content": [text_block(text)]}),
        ),
    };
    let content = get_or_init_array(&mut get_or_push_message(messages, role)["content"]);
    match content.last_mut() {
        Some(last)
            if last["type"] == "tool_result" && matches!(entry, TranscriptEntry::File(..)) =>
        {
            get_or_init_array(&mut last["content"]).push(block)
        }
        _ => content.push(block),
    }
}

fn push_chat_entry(entry: &TranscriptEntry, messages: &mut Vec<Value>) {
    let mut push_user_block = |block| {
        get_or_init_array(&mut get_or_push_message(messages, "user")["content"]).push(block)
    };
    match entry {
        TranscriptEntry::User(text) => push_user_block(json!({"type": "text", "text": text})),
        TranscriptEntry::File(mime, data) if mime.starts_with("image/") => push_user_block(
            json!({"type": "image_url", "image_url": {"url": format_data_url(mime, data)}}),
        ),
        TranscriptEntry::File(mime, data) => push_user_block(
            json!({"type": "file", "file": {"file_data": format_data_url(mime, data)}}),
        ),
        TranscriptEntry::System(text) => messages.push(json!({"role": "system", "content": text})),
        TranscriptEntry::Result(id, text) => {
            messages.push(json!({"role": "tool", "tool_call_id": id, "content": text}))
        }
        TranscriptEntry::Model(part) => match (part, get_or_push_message(messages, "assistant")) {
            (ContentPart::Text(text), message) => message["content"] = json!(text),
            (ContentPart::Thinking { text, .. }, message) => {
                message["reasoning_content"] = json!(text)
            }
            (ContentPart::ToolCall { id, name, input }, message) => {
                get_or_init_array(&mut message["tool_calls"]).push(
                    crate::net::render::render_chat_tool_call(id, name, &input.to_string()),
                )
            }
        },
    }
}

fn push_responses_entry(entry: &TranscriptEntry, messages: &mut Vec<Value>) {
    let text_block = |text| json!({"type": "input_text", "text": text});
    let item = match entry {
        TranscriptEntry::System(text) => {
            json!({"role": "developer", "content": [text_block(text)]})
        }
        TranscriptEntry::User(text) => json!({"role": "user", "content": [text_block(text)]}),
        TranscriptEntry::Model(part) => {
            crate::net::render::render_responses_item((messages.len(), part))
        }
        TranscriptEntry::Result(id, text) => {
            json!({"type": "function_call_output", "call_id": id, "output": [text_block(text)]})
        }
        TranscriptEntry::File(mime, data) => {
            let block = match mime.starts_with("image/") {
                true => json!({"type": "input_image", "image_url": format_data_url(mime, data)}),
                false => json!({"type": "input_file", "file_data": format_data_url(mime, data)}),
            };
            match messages.last_mut().and_then(|last| last.get_mut("output")) {
                Some(output) => return get_or_init_array(output).push(block),
                None => json!({"role": "user", "content": [block]}),
            }
        }
    };
    messages.push(item);
}

fn push_gemini_entry(entry: &TranscriptEntry, messages: &mut Vec<Value>) {
    let (role, mut part) = match entry {
        TranscriptEntry::System(text) | TranscriptEntry::User(text) => {
            ("user", json!({"text": text}))
        }
        TranscriptEntry::File(mime, data) => (
            "user",
            json!({"inlineData": {"mimeType": mime, "data": data}}),
        ),
        TranscriptEntry::Model(part) => ("model", crate::net::render::render_gemini_part(part)),
        TranscriptEntry::Result(id, text) => {
            let parts = messages
                .iter()
                .flat_map(|content| content["parts"].as_array().unwrap());
            let call = parts
                .map(|part| &part["functionCall"])
                .rfind(|call| call.is_object() && call["id"].as_str().unwrap_or_default() == id);
            let name = call.map_or(json!("unknown"), |call| call["name"].clone());
            (
                "user",
                json!({"functionResponse": {"id": id, "name": name, "response": {"output": text}}}),
            )
        }
    };
    let parts = get_or_init_array(&mut get_or_push_message(messages, role)["parts"]);
    // A signature without reasoning text belongs to the next part.
    if let Some(signed) = parts.pop_if(|last| last["text"] == "" && last["thought"] == true) {
        part["thoughtSignature"] = signed["thoughtSignature"].clone();
    }
    parts.push(part);
}
