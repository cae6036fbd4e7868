//! A protocol-independent model response.

use serde_json::Value;

/// A content block of a response.
#[derive(Clone, Debug, PartialEq)]
pub enum ContentPart {
    /// Visible text.
    Text(String),
    /// Reasoning.
    Thinking {
        /// The reasoning text.
        text: String,
        /// The provider's signature, or an empty string.
        signature: String,
    },
    /// A tool call.
    ToolCall {
        /// The call id.
        id: String,
        /// The tool name.
        name: String,
        /// The arguments.
        input: Value,
    },
}

impl ContentPart {
    /// Creates a text block.
    pub fn new_text(text: &str) -> Self {
        Self::Text(text.into())
    }

    /// Creates a reasoning block.
    pub fn new_thinking(text: &str, signature: &str) -> Self {
        Self::Thinking {
            text: text.into(),
            signature: signature.into(),
        }
    }

    /// Creates a tool call.
    pub fn new_tool_call(id: &str, name: &str, input: Value) -> Self {
        Self::ToolCall {
            id: id.into(),
            name: name.into(),
            input,
        }
    }
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The turn is complete.
    Done,
    /// The model called tools.
    Tools,
    /// The output token limit was reached.
    Length,
    /// The model declined.
    Refusal,
}

/// The token counts of a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input tokens, excluding cache reads.
    pub input: u64,
    /// Tokens read from the cache.
    pub cache_read: u64,
    /// Output tokens.
    pub output: u64,
}

/// A complete response.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelResponse {
    /// The content blocks.
    pub parts: Vec<ContentPart>,
    /// Why the model stopped.
    pub stop: StopReason,
    /// The token counts.
    pub usage: Usage,
}

impl ModelResponse {
    /// Creates a response with fixed usage, and the stop reason that `parts` implies.
    pub fn from_parts(parts: impl Into<Vec<ContentPart>>) -> Self {
        let parts = parts.into();
        let has_tool_calls = parts
            .iter()
            .any(|part| matches!(part, ContentPart::ToolCall { .. }));
        let usage = Usage {
            input: 100,
            cache_read: 30,
            output: 20,
        };
        Self {
            parts,
            stop: if has_tool_calls {
                StopReason::Tools
            } else {
                StopReason::Done
            },
            usage,
        }
    }
}
