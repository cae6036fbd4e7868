//! The category and the hint that every error adds to its message.

/// The class of an error. The binary maps it to the exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorCategory {
    /// The operation failed.
    #[default]
    Failed,
    /// The command line or the settings are invalid.
    Usage,
    /// An agent failed, or no executor is available.
    Agent,
    /// The operation needs a decision from the user.
    Decision,
}

/// An error with a category and an optional hint.
pub trait Diagnostic: std::error::Error {
    /// Returns the category, which determines the exit code.
    fn category(&self) -> ErrorCategory;

    /// Returns the suggested next action, or `None` if there is none.
    fn hint(&self) -> Option<String>;
}

/// A name on the command line that matches no defined item.
#[derive(Debug, thiserror::Error)]
#[error("unknown {kind} \"{name}\"")]
pub struct UnknownNameError {
    /// The kind of item, such as `role`.
    pub kind: &'static str,
    /// The requested name.
    pub name: String,
    /// The valid names, which the hint lists.
    pub known_names: Vec<String>,
}

impl Diagnostic for UnknownNameError {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Usage
    }

    fn hint(&self) -> Option<String> {
        (!self.known_names.is_empty())
            .then(|| format!("try one of: {}", self.known_names.join(", ")))
    }
}

/// Formats `error` and its chain of sources on one line.
pub fn format_error_chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let mut messages: Vec<_> = causes.map(ToString::to_string).collect();
    // Some sources repeat the message of their parent with a code as prefix.
    messages.dedup_by(|cause, error| cause.ends_with(&*error));
    messages.join(": ")
}

impl Diagnostic for std::io::Error {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Failed
    }

    fn hint(&self) -> Option<String> {
        None
    }
}
