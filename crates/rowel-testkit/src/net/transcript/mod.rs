//! A protocol-independent conversation. It is written as each vendor's client would, and validated
//! as strictly as its server would.

mod read;
mod write;

use serde_json::Value;

use super::{AssembledResponse, ContentPart, Protocol};

/// An element of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum TranscriptEntry {
    /// A system prompt.
    System(String),
    /// A user message.
    User(String),
    /// A media type and base64 data. After a tool result, it is part of that result.
    File(String, String),
    /// A content block from the model.
    Model(ContentPart),
    /// A tool result: the call id and the text.
    Result(String, String),
}

impl TranscriptEntry {
    /// Creates a system prompt.
    pub fn new_system(text: &str) -> Self {
        Self::System(text.into())
    }

    /// Creates a user message.
    pub fn new_user(text: &str) -> Self {
        Self::User(text.into())
    }

    /// Creates a file attachment.
    pub fn new_file(mime: &str, base64: &str) -> Self {
        Self::File(mime.into(), base64.into())
    }

    /// Creates the result of the tool call `id`.
    pub fn new_result(id: &str, text: &str) -> Self {
        Self::Result(id.into(), text.into())
    }
}

impl Protocol {
    /// Builds a request body that contains only `entries`.
    pub fn build_request(self, entries: &[TranscriptEntry]) -> Value {
        write::build_request(self, entries)
    }

    /// Returns the conversation in `request`. Panics if the vendor would reject it.
    pub fn parse_request(self, request: &Value) -> Vec<TranscriptEntry> {
        read::parse_request(self, request)
    }

    /// Returns the entries that a client would add to its conversation from the response `body`.
    pub fn parse_response(self, is_streaming: bool, body: &str) -> Vec<TranscriptEntry> {
        if self != Self::Gemini {
            return AssembledResponse::from_body(self, is_streaming, body)
                .parts
                .into_iter()
                .map(TranscriptEntry::Model)
                .collect();
        }
        // In Gemini, any part may have a signature.
        let chunks = body
            .split("\n\n")
            .filter_map(|event| event.trim_start_matches("data:").parse::<Value>().ok());
        chunks
            .flat_map(|chunk| read::parse_gemini_content(&chunk["candidates"][0]["content"]))
            .collect()
    }
}
