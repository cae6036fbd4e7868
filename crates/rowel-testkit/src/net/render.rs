//! Renders a response in each protocol. Every text and tool input is streamed in two deltas.

use serde_json::{Value, json};

use super::{ContentPart, ModelResponse, Protocol, StopReason, Usage};

pub struct EventStream {
    pub events: Vec<String>,
    /// The number of events before the first one with content.
    pub preamble_count: usize,
}

pub fn render_json_body(protocol: Protocol, model_response: &ModelResponse) -> Value {
    match protocol {
        Protocol::Anthropic => render_anthropic_message(model_response),
        Protocol::Chat => render_chat_completion(model_response),
        Protocol::Responses => render_responses_body(model_response),
        Protocol::Gemini => render_gemini_candidate(
            model_response
                .parts
                .iter()
                .map(render_gemini_part)
                .collect(),
            Some(model_response),
        ),
    }
}

/// Renders the server-sent events. Chat includes the usage only if `includes_usage` is true.
pub fn render_events(
    protocol: Protocol,
    model_response: &ModelResponse,
    includes_usage: bool,
) -> EventStream {
    let (values, preamble_count) = match protocol {
        Protocol::Anthropic => (render_anthropic_events(model_response), 2),
        Protocol::Chat => (render_chat_chunks(model_response, includes_usage), 1),
        Protocol::Responses => (render_responses_events(model_response), 2),
        Protocol::Gemini => (render_gemini_chunks(model_response), 1),
    };
    // A tool call's name counts as content, and is in the event that opens the call.
    let is_named_early = preamble_count == 2
        && !matches!(
            model_response.parts.first(),
            Some(ContentPart::Text(_) | ContentPart::Thinking { .. })
        );
    let has_part_event = protocol == Protocol::Responses && !is_named_early;
    let mut events: Vec<_> = values.iter().map(format_event).collect();
    events.extend((protocol == Protocol::Chat).then(|| "data: [DONE]\n\n".into()));
    EventStream {
        events,
        preamble_count: preamble_count - usize::from(is_named_early) + usize::from(has_part_event),
    }
}

/// Renders a complete server-sent event stream, including the usage.
pub fn render_stream(protocol: Protocol, model_response: &ModelResponse) -> String {
    render_events(protocol, model_response, true)
        .events
        .concat()
}

pub fn render_error_event(protocol: Protocol, status: u16) -> String {
    let error = protocol.build_error_body(status, "scripted error");
    format_event(&match protocol {
        Protocol::Responses => {
            json!({"type": "response.failed", "response": {"id": "resp_1", "status": "failed", "error": error["error"]}})
        }
        _ => error,
    })
}

fn format_event(data: &Value) -> String {
    let name = data["type"]
        .as_str()
        .map_or(String::new(), |name| format!("event: {name}\n"));
    format!("{name}data: {data}\n\n")
}

fn split_in_half(text: &str) -> [String; 2] {
    <[_; 2]>::from(text.split_at(text.ceil_char_boundary(text.len().div_ceil(2))))
        .map(str::to_owned)
}

pub(super) fn render_anthropic_block(part: &ContentPart) -> Value {
    match part {
        ContentPart::Text(text) => json!({"type": "text", "text": text}),
        ContentPart::Thinking { text, signature } => {
            json!({"type": "thinking", "thinking": text, "signature": signature})
        }
        ContentPart::ToolCall { id, name, input } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
    }
}

fn render_anthropic_message(ModelResponse { parts, stop, usage }: &ModelResponse) -> Value {
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "scripted",
        "content": parts.iter().map(render_anthropic_block).collect::<Vec<_>>(),
        "stop_reason": (["end_turn", "tool_use", "max_tokens", "refusal"][*stop as usize]),
        "usage": {"input_tokens": usage.input, "cache_read_input_tokens": usage.cache_read, "output_tokens": usage.output},
    })
}

fn render_anthropic_events(model_response: &ModelResponse) -> Vec<Value> {
    let mut start = render_anthropic_message(model_response);
    let stop_reason = start["stop_reason"].take();
    (start["content"], start["usage"]["output_tokens"]) = (json!([]), json!(1));
    let mut events = vec![json!({"type": "message_start", "message": start})];
    for (index, part) in model_response.parts.iter().enumerate() {
        let (empty, kind, key, text) = match part {
            ContentPart::Text(text) => (
                ContentPart::new_text(""),
                "text_delta",
                "text",
                text.clone(),
            ),
            ContentPart::Thinking { text, .. } => (
                ContentPart::new_thinking("", ""),
                "thinking_delta",
                "thinking",
                text.clone(),
            ),
            ContentPart::ToolCall { id, name, input } => (
                ContentPart::new_tool_call(id, name, json!({})),
                "input_json_delta",
                "partial_json",
                input.to_string(),
            ),
        };
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.push(json!({"type": "content_block_start", "index": index, "content_block": render_anthropic_block(&empty)}));
        events.extend(split_in_half(&text).map(|half| delta(json!({"type": kind, key: half}))));
        if let ContentPart::Thinking { signature, .. } = part {
            events.push(delta(
                json!({"type": "signature_delta", "signature": signature}),
            ));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"output_tokens": model_response.usage.output});
    events.push(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
    );
    events.push(json!({"type": "message_stop"}));
    events
}

pub(super) fn render_chat_tool_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn render_chat_completion(ModelResponse { parts, stop, usage }: &ModelResponse) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    let mut calls = Vec::new();
    let mut add = |key: &str, text: &str| {
        message[key] = format!("{}{text}", message[key].as_str().unwrap_or_default()).into();
    };
    for part in parts {
        match part {
            ContentPart::Text(text) => add("content", text),
            ContentPart::Thinking { text, .. } => add("reasoning_content", text),
            ContentPart::ToolCall { id, name, input } => {
                calls.push(render_chat_tool_call(id, name, &input.to_string()))
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let reason = ["stop", "tool_calls", "length", "content_filter"][*stop as usize];
    let Usage {
        input,
        cache_read,
        output,
    } = usage;
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": input + cache_read, "prompt_tokens_details": {"cached_tokens": cache_read},
            "completion_tokens": output, "total_tokens": input + cache_read + output,
        },
    })
}

fn render_chat_chunks(model_response: &ModelResponse, includes_usage: bool) -> Vec<Value> {
    let chunk = |choices: Value| json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": choices});
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]));
    let mut chunks = vec![delta(json!({"role": "assistant", "content": ""}))];
    let mut index = 0;
    for part in &model_response.parts {
        chunks.extend(match part {
            ContentPart::Text(text) => {
                split_in_half(text).map(|half| delta(json!({"content": half})))
            }
            ContentPart::Thinking { text, .. } => {
                split_in_half(text).map(|half| delta(json!({"reasoning_content": half})))
            }
            ContentPart::ToolCall { id, name, input } => {
                let [first, second] = split_in_half(&input.to_string());
                let mut calls = [
                    render_chat_tool_call(id, name, &first),
                    json!({"function": {"arguments": second}}),
                ];
                for call in calls.iter_mut() {
                    call["index"] = index.into();
                }
                index += 1;
                calls.map(|call| delta(json!({"tool_calls": [call]})))
            }
        });
    }
    let completion = render_chat_completion(model_response);
    chunks.push(chunk(
        json!([{"index": 0, "delta": {}, "finish_reason": completion["choices"][0]["finish_reason"]}]),
    ));
    let mut last = chunk(json!([]));
    last["usage"] = completion["usage"].clone();
    chunks.extend(includes_usage.then_some(last));
    chunks
}

pub(super) fn render_responses_item((index, part): (usize, &ContentPart)) -> Value {
    match part {
        ContentPart::Text(text) => json!({
            "type": "message", "id": format!("msg_{index}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }),
        ContentPart::Thinking { text, signature } => json!({
            "type": "reasoning", "id": format!("rs_{index}"), "encrypted_content": signature,
            "summary": [{"type": "summary_text", "text": text}],
        }),
        ContentPart::ToolCall { id, name, input } => json!({
            "type": "function_call", "id": format!("fc_{index}"), "call_id": id, "name": name,
            "arguments": input.to_string(),
        }),
    }
}

fn render_responses_body(
    ModelResponse {
        parts,
        stop,
        usage: Usage {
            input,
            cache_read,
            output,
        },
    }: &ModelResponse,
) -> Value {
    let details = match stop {
        StopReason::Done | StopReason::Tools => None,
        StopReason::Length => Some(json!({"reason": "max_output_tokens"})),
        StopReason::Refusal => Some(json!({"reason": "content_filter"})),
    };
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "error": null,
        "status": if details.is_some() { "incomplete" } else { "completed" }, "incomplete_details": details,
        "output": parts.iter().enumerate().map(render_responses_item).collect::<Vec<_>>(),
        "usage": {
            "input_tokens": input + cache_read, "input_tokens_details": {"cached_tokens": cache_read},
            "output_tokens": output, "total_tokens": input + cache_read + output,
        },
    })
}

fn render_responses_events(model_response: &ModelResponse) -> Vec<Value> {
    let start =
        json!({"id": "resp_1", "object": "response", "status": "in_progress", "output": []});
    let mut events = vec![json!({"type": "response.created", "response": start})];
    for (index, part) in model_response.parts.iter().enumerate() {
        let done = render_responses_item((index, part));
        let mut added = render_responses_item((index, part));
        let mut add = |kind: &str, mut event: Value| {
            (event["type"], event["output_index"]) =
                (format!("response.{kind}").into(), index.into());
            event["item_id"] = done["id"].clone();
            events.push(event);
        };
        let (key, opener, kind, text) = match part {
            ContentPart::Text(text) => (
                "content",
                Some("content_part.added"),
                "output_text.delta",
                text.clone(),
            ),
            ContentPart::Thinking { text, .. } => (
                "summary",
                Some("reasoning_summary_part.added"),
                "reasoning_summary_text.delta",
                text.clone(),
            ),
            ContentPart::ToolCall { input, .. } => (
                "arguments",
                None,
                "function_call_arguments.delta",
                input.to_string(),
            ),
        };
        added[key] = if opener.is_some() {
            json!([])
        } else {
            json!("")
        };
        added.as_object_mut().unwrap().remove("encrypted_content");
        add("output_item.added", json!({"item": added}));
        let index_key = format!("{key}_index");
        if let Some(opener) = opener {
            add(
                opener,
                json!({&index_key: 0, "part": {"type": done[key][0]["type"], "text": ""}}),
            );
        }
        for half in split_in_half(&text) {
            add(kind, json!({&index_key: 0, "delta": half}));
        }
        add("output_item.done", json!({"item": done}));
    }
    let end = render_responses_body(model_response);
    events.push(
        json!({"type": format!("response.{}", end["status"].as_str().unwrap()), "response": end}),
    );
    for (event, number) in events.iter_mut().zip(0..) {
        event["sequence_number"] = number.into();
    }
    events
}

pub(super) fn render_gemini_part(part: &ContentPart) -> Value {
    match part {
        ContentPart::Text(text) => json!({"text": text}),
        ContentPart::Thinking { text, signature } if signature.is_empty() => {
            json!({"text": text, "thought": true})
        }
        ContentPart::Thinking { text, signature } => {
            json!({"text": text, "thought": true, "thoughtSignature": signature})
        }
        ContentPart::ToolCall { id, name, input } if id.is_empty() => {
            json!({"functionCall": {"name": name, "args": input}})
        }
        ContentPart::ToolCall { id, name, input } => {
            json!({"functionCall": {"id": id, "name": name, "args": input}})
        }
    }
}

fn render_gemini_candidate(parts: Vec<Value>, final_response: Option<&ModelResponse>) -> Value {
    let mut body = json!({
        "responseId": "gen-1", "modelVersion": "scripted",
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
    });
    if let Some(ModelResponse {
        stop,
        usage: Usage {
            input,
            cache_read,
            output,
        },
        ..
    }) = final_response
    {
        body["candidates"][0]["finishReason"] =
            ["STOP", "STOP", "MAX_TOKENS", "SAFETY"][*stop as usize].into();
        body["usageMetadata"] = json!({
            "promptTokenCount": input + cache_read, "cachedContentTokenCount": cache_read,
            "candidatesTokenCount": output, "totalTokenCount": input + cache_read + output,
        });
    }
    body
}

fn render_gemini_chunks(model_response: &ModelResponse) -> Vec<Value> {
    let split_parts = model_response.parts.iter().flat_map(|part| match part {
        ContentPart::Text(text) => split_in_half(text).map(ContentPart::Text).into(),
        ContentPart::Thinking { text, signature } => {
            let [first, second] = split_in_half(text);
            vec![
                ContentPart::new_thinking(&first, ""),
                ContentPart::new_thinking(&second, signature),
            ]
        }
        call => vec![call.clone()],
    });
    let chunks = [ContentPart::new_text("")]
        .into_iter()
        .chain(split_parts)
        .map(|part| render_gemini_candidate(vec![render_gemini_part(&part)], None));
    chunks
        .chain([render_gemini_candidate(
            vec![json!({"text": ""})],
            Some(model_response),
        )])
        .collect()
}
