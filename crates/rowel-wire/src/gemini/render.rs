use crate::json::{EscapedText, RawJson, object};
use crate::render::{PartialResponse, Render, ResponseBlock, ResponseBlockKind};
use crate::{SignatureEnvelope, StopReason, sse};

pub struct Renderer;

impl Render for Renderer {
    fn write_fragment(
        &mut self,
        response: &PartialResponse,
        index: usize,
        fragment: EscapedText,
        out: &mut String,
    ) {
        let is_first =
            fragment.as_escaped().len() == response.blocks[index].text.as_escaped().len();
        if !response.blocks[index].is_call() {
            sse::write_event(
                out,
                None,
                &encode_chunk(
                    response,
                    vec![encode_part(response, index, fragment, is_first)],
                    false,
                ),
            );
        }
    }

    /// A tool call is one part, so it is written only after all of its arguments.
    fn close_block(&mut self, response: &PartialResponse, index: usize, out: &mut String) {
        if response.blocks[index].is_call() {
            sse::write_event(
                out,
                None,
                &encode_chunk(
                    response,
                    vec![encode_part(response, index, EscapedText::default(), true)],
                    false,
                ),
            );
        }
    }

    fn finish_response(&mut self, response: &PartialResponse, out: &mut String) {
        sse::write_event(
            out,
            None,
            &encode_chunk(
                response,
                vec![super::build_text_block(EscapedText::default())],
                true,
            ),
        );
    }

    fn render_response(&self, response: &PartialResponse) -> RawJson {
        let non_empty_blocks = response
            .blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| !block.text.is_empty());
        encode_chunk(
            response,
            non_empty_blocks
                .map(|(index, block)| encode_part(response, index, block.text.as_borrowed(), true))
                .collect(),
            true,
        )
    }
}

/// Serializes a part. A block's first part has the envelope of the preceding reasoning block.
fn encode_part(
    response: &PartialResponse,
    index: usize,
    text: EscapedText,
    is_first: bool,
) -> RawJson {
    let block = &response.blocks[index];
    let part = match &block.kind {
        ResponseBlockKind::Text => super::build_text_block(text),
        ResponseBlockKind::Thinking { .. } => return object! { "text": text, "thought": true },
        ResponseBlockKind::ToolCall { id, name, .. } => {
            object! { "functionCall": object! { "id": id, "name": &*name.name, "args": block.to_arguments().as_object() } }
        }
    };
    part.with_member(
        "thoughtSignature",
        response.blocks[..index]
            .last()
            .filter(|_| is_first)
            .and_then(encode_envelope),
    )
}

/// Includes the reasoning text: Gemini CLI drops it from its history, and Claude and DeepSeek
/// require it verbatim.
fn encode_envelope(block: &ResponseBlock) -> Option<String> {
    Some(
        SignatureEnvelope {
            reasoning_text: block.text.clone(),
            ..block.get_envelope()?.clone()
        }
        .encode(),
    )
}

fn encode_chunk(response: &PartialResponse, parts: Vec<RawJson>, is_last: bool) -> RawJson {
    let reason = is_last.then_some(match response.stop {
        StopReason::Done | StopReason::Tool => "STOP",
        StopReason::Length | StopReason::ContextOverflow => "MAX_TOKENS",
        StopReason::Refusal => "SAFETY",
    });
    let usage = is_last.then_some(response.usage).map(|usage| {
        object! {
            "promptTokenCount": usage.count_prompt_tokens(), "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": (usage.output - usage.reasoning).max(0), "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.count_prompt_tokens() + usage.output,
        }
    });
    let candidate = object! { "content": object! { "role": "model", "parts": parts }, "finishReason": reason, "index": 0_i64 };
    object! { "candidates": [candidate], "usageMetadata": usage, "modelVersion": &response.model, "responseId": &response.id }
}
