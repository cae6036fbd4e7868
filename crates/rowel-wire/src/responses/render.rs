use xxhash_rust::xxh3::xxh3_64;

use crate::conversation::{ToolArguments, ToolKind, extract_text_input};
use crate::json::{Encode, EscapedText, RawJson, object};
use crate::render::{PartialResponse, Render, ResponseBlockKind};
use crate::{StopReason, sse};

/// Marks the ID of every item that rowel generated. No provider can resolve such an ID.
pub const ITEM_ID_MARKER: &str = "_rowel";

#[derive(Default)]
pub struct Renderer {
    event_count: i64,
    /// The item ID of the open block.
    item_id: String,
}

impl Renderer {
    fn write_event(&mut self, out: &mut String, name: &str, fill: impl FnOnce(RawJson) -> RawJson) {
        let name = ["response.", name].concat();
        sse::write_event(
            out,
            Some(&name),
            &fill(object! { "type": &name, "sequence_number": self.event_count }),
        );
        self.event_count += 1;
    }

    /// Writes an event for the only part of the open block. `index_key` is the field for the part's
    /// index, or empty.
    fn write_part_event(
        &mut self,
        out: &mut String,
        name: &str,
        index: usize,
        index_key: &str,
        (key, value): (&str, impl Encode),
    ) {
        let id = self.item_id.to_json();
        self.write_event(out, name, |event| {
            let event = event
                .with_member("item_id", id)
                .with_member("output_index", index)
                .with_member(index_key, (!index_key.is_empty()).then_some(0_i64));
            event.with_member(key, value).with_member(
                "logprobs",
                name.starts_with("output_text").then_some([true; 0]),
            )
        });
    }
}

impl Render for Renderer {
    fn start_response(&mut self, response: &PartialResponse, out: &mut String) {
        for name in ["created", "in_progress"] {
            self.write_event(out, name, |event| {
                event.with_member(
                    "response",
                    encode_response(response, "in_progress", Vec::new()),
                )
            });
        }
    }

    fn open_block(&mut self, response: &PartialResponse, index: usize, out: &mut String) {
        self.item_id = format_item_id(response, index);
        self.write_event(out, "output_item.added", |event| {
            event
                .with_member("output_index", index)
                .with_member("item", encode_item(response, index, false))
        });
        let block = &response.blocks[index];
        match block.kind {
            ResponseBlockKind::Text => self.write_part_event(
                out,
                "content_part.added",
                index,
                "content_index",
                ("part", build_output_text(&EscapedText::default())),
            ),
            ResponseBlockKind::Thinking { .. } if !block.text.is_empty() => {
                self.write_part_event(
                    out,
                    "reasoning_summary_part.added",
                    index,
                    "summary_index",
                    ("part", super::build_summary_text(&EscapedText::default())),
                );
            }
            _ => {}
        }
    }

    fn write_fragment(
        &mut self,
        response: &PartialResponse,
        index: usize,
        fragment: EscapedText,
        out: &mut String,
    ) {
        let (name, index_key) = match &response.blocks[index].kind {
            ResponseBlockKind::Text => ("output_text.delta", "content_index"),
            ResponseBlockKind::Thinking { .. } => ("reasoning_summary_text.delta", "summary_index"),
            // The input is wrapped in JSON, which can be parsed only when it is complete.
            ResponseBlockKind::ToolCall { name, .. } if name.kind != ToolKind::Function => return,
            ResponseBlockKind::ToolCall { .. } => ("function_call_arguments.delta", ""),
        };
        self.write_part_event(out, name, index, index_key, ("delta", fragment));
    }

    fn close_block(&mut self, response: &PartialResponse, index: usize, out: &mut String) {
        let text = &response.blocks[index].text;
        match &response.blocks[index].kind {
            ResponseBlockKind::Text => {
                self.write_part_event(
                    out,
                    "output_text.done",
                    index,
                    "content_index",
                    ("text", text),
                );
                self.write_part_event(
                    out,
                    "content_part.done",
                    index,
                    "content_index",
                    ("part", build_output_text(text)),
                );
            }
            ResponseBlockKind::Thinking { .. } if text.is_empty() => {}
            ResponseBlockKind::Thinking { .. } => {
                self.write_part_event(
                    out,
                    "reasoning_summary_text.done",
                    index,
                    "summary_index",
                    ("text", text),
                );
                self.write_part_event(
                    out,
                    "reasoning_summary_part.done",
                    index,
                    "summary_index",
                    ("part", super::build_summary_text(text)),
                );
            }
            ResponseBlockKind::ToolCall { name, .. } if name.is_text_tool() => {
                self.write_part_event(
                    out,
                    "custom_tool_call_input.delta",
                    index,
                    "",
                    ("delta", extract_text_input(text)),
                );
                self.write_part_event(
                    out,
                    "custom_tool_call_input.done",
                    index,
                    "",
                    ("input", extract_text_input(text)),
                );
            }
            ResponseBlockKind::ToolCall { name, .. } if name.kind == ToolKind::Search => {}
            ResponseBlockKind::ToolCall { name, .. } => {
                let done = |event: RawJson| {
                    event
                        .with_member("item_id", format_item_id(response, index))
                        .with_member("output_index", index)
                };
                self.write_event(out, "function_call_arguments.done", |event| {
                    done(event)
                        .with_member("name", &*name.name)
                        .with_member("arguments", text)
                });
            }
        }
        self.write_event(out, "output_item.done", |event| {
            event
                .with_member("output_index", index)
                .with_member("item", encode_item(response, index, true))
        });
    }

    fn finish_response(&mut self, response: &PartialResponse, out: &mut String) {
        let name = if get_incomplete_reason(response.stop).is_some() {
            "incomplete"
        } else {
            "completed"
        };
        let body = self.render_response(response);
        self.write_event(out, name, |event| event.with_member("response", body));
    }

    fn render_response(&self, response: &PartialResponse) -> RawJson {
        let reason = get_incomplete_reason(response.stop);
        let usage = response.usage;
        let output = (0..response.blocks.len())
            .map(|index| encode_item(response, index, true))
            .collect();
        let usage = object! {
            "input_tokens": usage.count_prompt_tokens(), "output_tokens": usage.output, "total_tokens": usage.count_prompt_tokens() + usage.output,
            "input_tokens_details": object! { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write },
            "output_tokens_details": object! { "reasoning_tokens": usage.reasoning },
        };
        let body = encode_response(
            response,
            if reason.is_some() {
                "incomplete"
            } else {
                "completed"
            },
            output,
        );
        body.with_member(
            "incomplete_details",
            reason.map(|reason| object! { "reason": reason }).to_json(),
        )
        .with_member("usage", usage)
    }
}

fn get_incomplete_reason(stop: StopReason) -> Option<&'static str> {
    match stop {
        StopReason::Done | StopReason::Tool => None,
        StopReason::Length | StopReason::ContextOverflow => Some("max_output_tokens"),
        StopReason::Refusal => Some("content_filter"),
    }
}

fn encode_response(response: &PartialResponse, status: &str, output: Vec<RawJson>) -> RawJson {
    object! {
        "id": &response.id, "object": "response", "created_at": response.created, "model": &response.model, "status": status,
        "error": RawJson::null(), "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [true; 0],
    }
}

fn build_output_text(text: &EscapedText) -> RawJson {
    object! { "type": "output_text", "text": text, "annotations": [true; 0] }
}

fn format_item_id(response: &PartialResponse, index: usize) -> String {
    let prefix = match &response.blocks[index].kind {
        ResponseBlockKind::Text => "msg",
        ResponseBlockKind::Thinking { .. } => "rs",
        ResponseBlockKind::ToolCall { name, .. } if name.is_text_tool() => "ctc",
        ResponseBlockKind::ToolCall { name, .. } if name.kind == ToolKind::Search => "tsc",
        ResponseBlockKind::ToolCall { .. } => "fc",
    };
    format!(
        "{prefix}{ITEM_ID_MARKER}{:016x}{index}",
        xxh3_64(response.id.as_bytes())
    )
}

fn encode_item(response: &PartialResponse, index: usize, is_done: bool) -> RawJson {
    let block = &response.blocks[index];
    let is_truncated =
        index + 1 == response.blocks.len() && get_incomplete_reason(response.stop).is_some();
    let (text, status) = match is_done {
        true => (
            block.text.as_borrowed(),
            if is_truncated {
                "incomplete"
            } else {
                "completed"
            },
        ),
        false => (EscapedText::default(), "in_progress"),
    };
    let item = match &block.kind {
        ResponseBlockKind::Text => {
            object! { "type": "message", "role": "assistant", "status": status, "content": Vec::from_iter(is_done.then(|| build_output_text(&text))) }
        }
        ResponseBlockKind::Thinking { envelope } => {
            object! { "type": "reasoning", "summary": super::build_summary(&text), "encrypted_content": envelope.as_ref().filter(|_| is_done).map(|envelope| envelope.encode()) }
        }
        ResponseBlockKind::ToolCall { id, name, .. } if name.kind == ToolKind::Search => {
            let arguments = ToolArguments::Text(text).as_object();
            object! { "type": "tool_search_call", "call_id": id, "execution": "client", "status": status, "arguments": arguments }
        }
        ResponseBlockKind::ToolCall { id, name, .. } => {
            let call = match name.is_text_tool() {
                true => object! { "type": "custom_tool_call", "input": extract_text_input(&text) },
                false => object! { "type": "function_call", "arguments": text },
            };
            let namespace = Some(&*name.namespace).filter(|namespace| !namespace.is_empty());
            call.with_member("call_id", id)
                .with_member("name", &*name.name)
                .with_member("namespace", namespace)
                .with_member("status", status)
        }
    };
    item.with_member("id", format_item_id(response, index))
}
