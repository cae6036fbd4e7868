//! Assembles a response as a strict client would, and records each protocol violation.

use serde_json::{Value, json};

use super::{ContentPart, Protocol, StopReason, Usage};

/// A response as a client has received it.
#[derive(Clone, Debug, Default)]
pub struct AssembledResponse {
    /// The content blocks.
    pub parts: Vec<ContentPart>,
    /// `None` unless the response is marked complete.
    pub stop: Option<StopReason>,
    /// The token counts.
    pub usage: Usage,
    /// The message of the error body or event, if any.
    pub error: Option<String>,
    /// The protocol violations.
    pub violations: Vec<String>,
}

#[derive(Default)]
struct ResponseAssembler {
    response: AssembledResponse,
    has_started: bool,
    has_ended: bool,
    /// The indices of the open blocks or items.
    open_indices: Vec<usize>,
    /// The index in `parts` of each Chat tool call.
    tool_call_indices: Vec<usize>,
}

impl AssembledResponse {
    /// Parses `body`, which is server-sent events if `is_streaming` is true, and otherwise JSON.
    pub fn from_body(protocol: Protocol, is_streaming: bool, body: &str) -> Self {
        let mut assembler = ResponseAssembler::default();
        if is_streaming {
            assembler.read_stream(protocol, body);
        } else {
            let value = assembler.parse_json(body);
            assembler.read_json_body(protocol, &value);
        }
        assembler.into_response(protocol)
    }

    /// Returns the concatenated text blocks.
    pub fn get_text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| {
                if let ContentPart::Text(text) = part {
                    Some(&**text)
                } else {
                    None
                }
            })
            .collect()
    }
}

fn get_str(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn get_index(value: &Value) -> usize {
    value.as_u64().map_or(usize::MAX, |index| index as usize)
}

/// Appends `delta` to `part`. A tool call's input stays a string until the response is complete.
fn append_delta(part: &mut ContentPart, delta: &str) {
    match part {
        ContentPart::Text(text)
        | ContentPart::Thinking { text, .. }
        | ContentPart::ToolCall {
            input: Value::String(text),
            ..
        } => {
            text.push_str(delta);
        }
        ContentPart::ToolCall {
            input: Value::Array(custom),
            ..
        } => custom[0] = format!("{}{delta}", get_str(&custom[0])).into(),
        ContentPart::ToolCall { input, .. } => *input = delta.into(),
    }
}

impl ResponseAssembler {
    fn check_invariant(&mut self, condition: bool, violation: &str) {
        if !condition {
            self.response.violations.push(violation.to_owned());
        }
    }

    fn parse_json(&mut self, data: &str) -> Value {
        serde_json::from_str(data)
            .inspect_err(|_| self.check_invariant(false, &format!("not JSON: {data}")))
            .unwrap_or_default()
    }

    fn read_stream(&mut self, protocol: Protocol, body: &str) {
        let body = body.replace("\r\n", "\n");
        self.check_invariant(body.ends_with("\n\n"), "the last event has no blank line");
        for event in body.split("\n\n") {
            let field = |name| {
                event
                    .lines()
                    .filter_map(move |line| line.strip_prefix(name))
                    .map(str::trim_start)
            };
            let data = field("data:").collect::<Vec<_>>().join("\n");
            if data.is_empty() {
                continue;
            }
            if data == "[DONE]" {
                self.check_invariant(
                    protocol == Protocol::Chat && !self.has_ended,
                    "unexpected [DONE] event",
                );
                self.has_ended = true;
                continue;
            }
            self.check_invariant(
                !self.has_ended && self.response.error.is_none(),
                "event after the terminal event",
            );
            let value = self.parse_json(&data);
            let is_named = matches!(protocol, Protocol::Anthropic | Protocol::Responses);
            self.check_invariant(
                !is_named || field("event:").next() == value["type"].as_str(),
                "event name differs from its `type`",
            );
            match protocol {
                _ if self.try_read_error(protocol, &value) => {}
                Protocol::Anthropic => self.read_anthropic_event(&value),
                Protocol::Chat => self.read_chat_completion(&value, "delta"),
                Protocol::Responses => self.read_responses_event(&value),
                Protocol::Gemini => self.read_gemini_candidate(&value),
            }
        }
        self.check_invariant(
            self.has_ended || self.response.error.is_some() || protocol == Protocol::Gemini,
            "missing terminal event",
        );
    }

    fn read_json_body(&mut self, protocol: Protocol, value: &Value) {
        match protocol {
            _ if self.try_read_error(protocol, value) => {}
            Protocol::Anthropic => {
                self.check_invariant(
                    value["type"] == "message" && value["role"] == "assistant",
                    "not a message",
                );
                for block in get_array(&value["content"]).iter() {
                    self.read_anthropic_block(block);
                }
                self.read_anthropic_stop_reason(value, &value["usage"]);
            }
            Protocol::Chat => self.read_chat_completion(value, "message"),
            Protocol::Responses => {
                self.response.parts = get_array(&value["output"])
                    .iter()
                    .map(parse_responses_item)
                    .collect();
                self.read_responses_final_status(value);
            }
            Protocol::Gemini => self.read_gemini_candidate(value),
        }
    }

    fn into_response(mut self, protocol: Protocol) -> AssembledResponse {
        self.check_invariant(
            self.response.stop.is_some() || self.response.error.is_some(),
            "neither a stop reason nor an error",
        );
        if self.response.error.is_some() {
            return self.response;
        }
        self.check_invariant(self.open_indices.is_empty(), "unclosed content block");
        let mut parts = std::mem::take(&mut self.response.parts);
        let mut ids = Vec::new();
        for part in &mut parts {
            let ContentPart::ToolCall { id, name, input } = part else {
                continue;
            };
            let has_unique_id = !id.is_empty() && !ids.contains(id);
            self.check_invariant(
                !name.is_empty() && (has_unique_id || protocol == Protocol::Gemini),
                "tool call without a name or a unique id",
            );
            ids.push(id.clone());
            if let Value::String(raw) = input {
                *input = if raw.is_empty() {
                    json!({})
                } else {
                    self.parse_json(raw)
                };
            }
        }
        if !ids.is_empty() && self.response.stop == Some(StopReason::Done) {
            self.check_invariant(
                matches!(protocol, Protocol::Responses | Protocol::Gemini),
                "tool calls without the tool-use stop reason",
            );
            self.response.stop = Some(StopReason::Tools);
        }
        AssembledResponse {
            parts,
            ..self.response
        }
    }

    fn try_read_error(&mut self, protocol: Protocol, value: &Value) -> bool {
        let flat = (value["type"] == "error").then_some(value);
        let error = [&value["error"], &value["response"]["error"]]
            .into_iter()
            .find(|error| error.is_object())
            .or(flat);
        let Some(error) = error else { return false };
        let is_well_formed = match protocol {
            Protocol::Anthropic => value["type"] == "error" && error["type"].is_string(),
            Protocol::Gemini => error["code"].is_number() && error["status"].is_string(),
            Protocol::Chat | Protocol::Responses => true,
        };
        self.check_invariant(
            is_well_formed && error["message"].is_string(),
            "error body does not match the protocol's schema",
        );
        self.response.error = Some(get_str(&error["message"]).into());
        true
    }

    /// Records the stop reason. `names` has the protocol's values in the order of the variants of
    /// [`StopReason`].
    fn read_stop_reason(&mut self, reason: &Value, names: [&[&str]; 4]) {
        if let Some(reason) = reason.as_str() {
            let position = names.iter().position(|names| names.contains(&reason));
            self.check_invariant(
                position.is_some() && self.response.stop.is_none(),
                "an unknown or second stop reason",
            );
            self.response.stop = position.map(|index| {
                [
                    StopReason::Done,
                    StopReason::Tools,
                    StopReason::Length,
                    StopReason::Refusal,
                ][index]
            });
        }
    }

    fn read_usage(&mut self, prompt: &Value, cached: &Value, output: u64) {
        if let Some(prompt) = prompt.as_u64() {
            let cache_read = cached.as_u64().unwrap_or(0);
            self.check_invariant(
                cache_read <= prompt,
                "more cached tokens than prompt tokens",
            );
            self.response.usage = Usage {
                input: prompt.saturating_sub(cache_read),
                cache_read,
                output,
            };
        }
    }

    /// Appends `new`, merged with the last part if that has the same kind. For protocols without
    /// content blocks.
    fn append_part(&mut self, new: ContentPart) {
        match (self.response.parts.last_mut(), new) {
            (_, new)
                if new == ContentPart::new_text("") || new == ContentPart::new_thinking("", "") => {
            }
            (Some(ContentPart::Text(text)), ContentPart::Text(delta)) => text.push_str(&delta),
            (
                Some(ContentPart::Thinking { text, signature }),
                ContentPart::Thinking {
                    text: delta,
                    signature: signature_delta,
                },
            ) => {
                text.push_str(&delta);
                signature.push_str(&signature_delta);
            }
            (_, new) => self.response.parts.push(new),
        }
    }

    fn get_open_part(&mut self, index: usize) -> Option<&mut ContentPart> {
        let is_open = self.open_indices.contains(&index);
        self.check_invariant(is_open, "an event for a block that is not open");
        self.response.parts.get_mut(index).filter(|_| is_open)
    }

    fn check_start_event(&mut self, is_start: bool) {
        self.check_invariant(
            self.has_started != is_start,
            "missing or duplicate start event",
        );
        self.has_started = true;
    }

    fn read_anthropic_block(&mut self, block: &Value) {
        self.response.parts.push(match get_str(&block["type"]) {
            "thinking" => {
                ContentPart::new_thinking(get_str(&block["thinking"]), get_str(&block["signature"]))
            }
            "redacted_thinking" => ContentPart::new_thinking("", get_str(&block["data"])),
            "tool_use" => ContentPart::new_tool_call(
                get_str(&block["id"]),
                get_str(&block["name"]),
                block["input"].clone(),
            ),
            _ => ContentPart::new_text(get_str(&block["text"])),
        });
    }

    fn read_anthropic_stop_reason(&mut self, ending: &Value, usage: &Value) {
        self.read_stop_reason(
            &ending["stop_reason"],
            [
                &["end_turn", "stop_sequence"],
                &["tool_use"],
                &["max_tokens"],
                &["refusal"],
            ],
        );
        self.check_invariant(usage["output_tokens"].is_u64(), "no usage");
        let Usage {
            input,
            cache_read,
            output,
        } = &mut self.response.usage;
        for (count, key) in [
            (input, "input_tokens"),
            (cache_read, "cache_read_input_tokens"),
            (output, "output_tokens"),
        ] {
            *count = usage[key].as_u64().unwrap_or(*count);
        }
    }

    fn read_anthropic_event(&mut self, event: &Value) {
        let kind = get_str(&event["type"]);
        let index = get_index(&event["index"]);
        let delta = &event["delta"];
        if kind != "ping" {
            self.check_start_event(kind == "message_start");
        }
        match kind {
            "message_start" => {
                self.read_anthropic_stop_reason(&event["message"], &event["message"]["usage"])
            }
            "content_block_start" => {
                self.check_invariant(
                    index == self.response.parts.len() && self.open_indices.is_empty(),
                    "content block starts out of order",
                );
                self.open_indices.push(index);
                self.read_anthropic_block(&event["content_block"]);
            }
            "content_block_delta" => match (self.get_open_part(index), get_str(&delta["type"])) {
                (Some(part @ ContentPart::Text(_)), "text_delta") => {
                    append_delta(part, get_str(&delta["text"]))
                }
                (Some(part @ ContentPart::Thinking { .. }), "thinking_delta") => {
                    append_delta(part, get_str(&delta["thinking"]))
                }
                (Some(ContentPart::Thinking { signature, .. }), "signature_delta") => {
                    *signature = get_str(&delta["signature"]).into()
                }
                (Some(part @ ContentPart::ToolCall { .. }), "input_json_delta") => {
                    append_delta(part, get_str(&delta["partial_json"]))
                }
                _ => self.check_invariant(false, "delta type does not match its block"),
            },
            "content_block_stop" => {
                self.get_open_part(index);
                self.open_indices.clear();
            }
            "message_delta" => self.read_anthropic_stop_reason(delta, &event["usage"]),
            _ => self.has_ended = kind == "message_stop",
        }
    }

    fn read_chat_completion(&mut self, body: &Value, key: &str) {
        self.check_invariant(
            body["id"].is_string() && body["choices"].is_array(),
            "no id or no choices",
        );
        let choice = &body["choices"][0];
        let usage = &body["usage"];
        let before = self.response.parts.clone();
        self.append_part(ContentPart::new_thinking(
            get_str(&choice[key]["reasoning_content"]),
            "",
        ));
        self.append_part(ContentPart::new_text(get_str(&choice[key]["content"])));
        for call in get_array(&choice[key]["tool_calls"]) {
            let index = if key == "delta" {
                get_index(&call["index"])
            } else {
                self.tool_call_indices.len()
            };
            if index == self.tool_call_indices.len() {
                self.tool_call_indices.push(self.response.parts.len());
                self.response.parts.push(ContentPart::new_tool_call(
                    get_str(&call["id"]),
                    get_str(&call["function"]["name"]),
                    json!(""),
                ));
            }
            match self.tool_call_indices.get(index) {
                Some(&part_index) => append_delta(
                    &mut self.response.parts[part_index],
                    get_str(&call["function"]["arguments"]),
                ),
                None => self.check_invariant(false, "tool call index is out of order"),
            }
        }
        self.check_invariant(
            self.response.stop.is_none() || self.response.parts == before,
            "content after the stop reason",
        );
        self.read_stop_reason(
            &choice["finish_reason"],
            [&["stop"], &["tool_calls"], &["length"], &["content_filter"]],
        );
        let output = usage["completion_tokens"].as_u64().unwrap_or(0);
        self.read_usage(
            &usage["prompt_tokens"],
            &usage["prompt_tokens_details"]["cached_tokens"],
            output,
        );
    }

    fn read_responses_final_status(&mut self, response: &Value) {
        self.check_invariant(response["id"].is_string(), "no id");
        let reason = response
            .pointer("/incomplete_details/reason")
            .unwrap_or(&response["status"]);
        self.read_stop_reason(
            reason,
            [
                &["completed"],
                &[],
                &["max_output_tokens"],
                &["content_filter"],
            ],
        );
        let usage = &response["usage"];
        let output = usage["output_tokens"].as_u64().unwrap_or(0);
        self.read_usage(
            &usage["input_tokens"],
            &usage["input_tokens_details"]["cached_tokens"],
            output,
        );
    }

    fn read_responses_event(&mut self, event: &Value) {
        let Some(kind) = get_str(&event["type"]).strip_prefix("response.") else {
            return;
        };
        let index = get_index(&event["output_index"]);
        self.check_start_event(kind == "created");
        match kind {
            "output_item.added" => {
                self.check_invariant(
                    index == self.response.parts.len(),
                    "output item is added out of order",
                );
                self.open_indices.push(index);
                self.response
                    .parts
                    .push(parse_responses_item(&event["item"]));
            }
            "output_item.done" => {
                let done = parse_responses_item(&event["item"]);
                let matches_deltas = match (
                    self.get_open_part(index)
                        .map(|part| std::mem::replace(part, done.clone())),
                    done,
                ) {
                    (
                        Some(ContentPart::Thinking { text, .. }),
                        ContentPart::Thinking { text: all, .. },
                    ) => text == all,
                    (
                        Some(ContentPart::ToolCall { input, .. }),
                        ContentPart::ToolCall { input: all, .. },
                    ) => input == all || input == "" || input[0] == "",
                    (streamed, done) => streamed == Some(done),
                };
                self.check_invariant(
                    matches_deltas,
                    "output item differs from its concatenated deltas",
                );
                self.open_indices.retain(|&open_index| open_index != index);
            }
            "completed" | "incomplete" => {
                let all: Vec<_> = get_array(&event["response"]["output"])
                    .iter()
                    .map(parse_responses_item)
                    .collect();
                self.check_invariant(
                    all == self.response.parts,
                    "final output differs from the streamed items",
                );
                self.read_responses_final_status(&event["response"]);
                self.has_ended = true;
            }
            _ if kind.ends_with(".delta") => {
                if let Some(part) = self.get_open_part(index) {
                    append_delta(part, get_str(&event["delta"]));
                }
            }
            _ => {}
        }
    }

    fn read_gemini_candidate(&mut self, body: &Value) {
        let candidate = &body["candidates"][0];
        let usage = &body["usageMetadata"];
        for part in get_array(&candidate["content"]["parts"]) {
            self.check_invariant(
                self.response.stop.is_none(),
                "content after the stop reason",
            );
            self.append_part(match &part["functionCall"] {
                Value::Null if part["thought"] == true => ContentPart::new_thinking(
                    get_str(&part["text"]),
                    get_str(&part["thoughtSignature"]),
                ),
                Value::Null => ContentPart::new_text(get_str(&part["text"])),
                call => ContentPart::new_tool_call(
                    get_str(&call["id"]),
                    get_str(&call["name"]),
                    call["args"].clone(),
                ),
            });
        }
        self.read_stop_reason(
            &candidate["finishReason"],
            [&["STOP"], &[], &["MAX_TOKENS"], &["SAFETY"]],
        );
        let output = ["candidatesTokenCount", "thoughtsTokenCount"]
            .iter()
            .filter_map(|key| usage[key].as_u64())
            .sum();
        self.read_usage(
            &usage["promptTokenCount"],
            &usage["cachedContentTokenCount"],
            output,
        );
    }
}

/// Parses an output item. A custom tool's input is plain text, and becomes an array of that one
/// string.
fn parse_responses_item(item: &Value) -> ContentPart {
    let joined = |key: &str| {
        get_array(&item[key])
            .iter()
            .map(|part| get_str(&part["text"]))
            .collect::<String>()
    };
    let call = |input| {
        ContentPart::new_tool_call(get_str(&item["call_id"]), get_str(&item["name"]), input)
    };
    match get_str(&item["type"]) {
        "reasoning" => ContentPart::new_thinking(
            &(joined("summary") + &joined("content")),
            get_str(&item["encrypted_content"]),
        ),
        "function_call" => call(item["arguments"].clone()),
        "custom_tool_call" => call(json!([get_str(&item["input"])])),
        _ => ContentPart::Text(joined("content")),
    }
}
