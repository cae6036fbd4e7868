//! The four protocols and their operations.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A provider API's wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Google Gemini.
    Gemini,
}

impl Protocol {
    /// All protocols, in declaration order.
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Gemini];
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The API operation that a request invokes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Generates a non-streamed response.
    Generate,
    /// Generates a streamed response.
    Stream,
    /// Counts the request's tokens.
    CountTokens,
    /// Summarises the history. Only the Responses protocol has it.
    Compact,
}
