//! Maps each [`Protocol`] to its [`Dialect`].

use crate::{ApiError, Dialect, Protocol, anthropic, chat, gemini, responses};

impl Protocol {
    /// Returns the implementation of this protocol.
    pub fn get_dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Anthropic => &anthropic::AnthropicDialect,
            Self::Chat => &chat::ChatDialect,
            Self::Responses => &responses::ResponsesDialect,
            Self::Gemini => &gemini::GeminiDialect,
        }
    }

    /// Returns whether this protocol's agents recognise `error`, unchanged, as a context overflow.
    pub fn is_recognized_overflow(self, error: &ApiError) -> bool {
        match self {
            Self::Anthropic => {
                error.status == 413
                    || error
                        .message
                        .contains(self.get_dialect().get_overflow_phrase())
            }
            Self::Chat | Self::Responses => error
                .codes
                .iter()
                .any(|code| code == "context_length_exceeded"),
            Self::Gemini => error.message.contains("input token count"),
        }
    }

    /// Converts another provider's context overflow `message` to an error that this protocol's
    /// agents recognise.
    pub fn build_overflow_error(self, message: &str) -> ApiError {
        let phrase = self.get_dialect().get_overflow_phrase();
        let message = if message.contains(phrase) {
            message.to_owned()
        } else {
            format!("{phrase}: {message}")
        };
        ApiError::new(400, message).with_code("context_length_exceeded")
    }
}
