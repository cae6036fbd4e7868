//! The error of a command: a message with its causes, a hint and an exit code.

use std::error::Error;
use std::process::ExitCode;

use rowel_core::{Diagnostic, ErrorCategory, format_error_chain};

use crate::ui;

pub type Result<T = ()> = std::result::Result<T, CommandError>;

#[derive(Debug)]
pub struct CommandError {
    error: Box<dyn Error>,
    category: ErrorCategory,
    hint: Option<String>,
}

impl CommandError {
    pub fn new(category: ErrorCategory, message: impl Into<String>, hint: Option<&str>) -> Self {
        Self {
            error: message.into().into(),
            category,
            hint: hint.map(str::to_owned),
        }
    }

    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            error: message.into().into(),
            category: ErrorCategory::Usage,
            hint: Some(hint.into()),
        }
    }

    /// Creates an error with no message, for a failure that the command's output has already
    /// described.
    pub fn without_message(category: ErrorCategory, hint: Option<&str>) -> Self {
        Self::new(category, "", hint)
    }

    /// Returns the message with its causes, and the hint.
    pub fn format_message_and_hint(&self) -> (String, Option<String>) {
        (format_error_chain(&*self.error), self.hint.clone())
    }

    pub fn print_and_get_exit_code(self) -> ExitCode {
        let message = format_error_chain(&*self.error);
        if !message.is_empty() {
            ui::print_error(&message);
        }
        if let Some(hint) = &self.hint {
            ui::print_hint(hint);
        }
        ExitCode::from(match self.category {
            ErrorCategory::Failed => 1,
            ErrorCategory::Usage => 2,
            ErrorCategory::Agent => 3,
            ErrorCategory::Decision => 4,
        })
    }
}

impl<E: Diagnostic + 'static> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self {
            category: error.category(),
            hint: error.hint(),
            error: Box::new(error),
        }
    }
}
