//! A translated response as a sequence of blocks, and the trait that writes it in one protocol.

use crate::conversation::{ToolArguments, ToolName};
use crate::json::{EscapedText, JsonDocument, RawJson};
use crate::{SignatureEnvelope, StopReason, Usage};

/// The response as assembled so far.
pub struct PartialResponse {
    pub id: String,
    pub model: String,
    pub created: i64,
    pub blocks: Vec<ResponseBlock>,
    pub usage: Usage,
    pub stop: StopReason,
    pub includes_stream_usage: bool,
}

pub struct ResponseBlock {
    pub kind: ResponseBlockKind,
    /// The text or, for a tool call, the arguments.
    pub text: EscapedText<'static>,
}

pub enum ResponseBlockKind {
    Text,
    /// Reasoning. `envelope` is set before the block is closed.
    Thinking {
        envelope: Option<SignatureEnvelope>,
    },
    ToolCall {
        index: i64,
        id: String,
        name: ToolName<'static>,
    },
}

impl ResponseBlock {
    pub fn to_arguments(&self) -> ToolArguments<'_> {
        ToolArguments::Text(self.text.as_borrowed())
    }

    pub fn get_envelope(&self) -> Option<&SignatureEnvelope> {
        if let ResponseBlockKind::Thinking { envelope } = &self.kind {
            envelope.as_ref()
        } else {
            None
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, ResponseBlockKind::ToolCall { .. })
    }

    /// Returns whether the block is complete, given that a later block has started.
    pub fn can_close(&self) -> bool {
        let is_complete_json = || {
            self.text.as_escaped().ends_with('}')
                && JsonDocument::parse(self.text.unescape().as_bytes()).is_ok()
        };
        !self.is_call() || is_complete_json()
    }
}

/// Writes one response in one protocol. `index` is a position in `response.blocks`.
pub trait Render: Send {
    fn start_response(&mut self, _response: &PartialResponse, _out: &mut String) {}

    fn open_block(&mut self, _response: &PartialResponse, _index: usize, _out: &mut String) {}

    fn write_fragment(
        &mut self,
        response: &PartialResponse,
        index: usize,
        fragment: EscapedText,
        out: &mut String,
    );

    fn close_block(&mut self, _response: &PartialResponse, _index: usize, _out: &mut String) {}

    fn finish_response(&mut self, response: &PartialResponse, out: &mut String);

    fn render_response(&self, response: &PartialResponse) -> RawJson;
}
