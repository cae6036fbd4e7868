//! The error of a page or form.

use axum::http::StatusCode;
use rowel_core::{Diagnostic, ErrorCategory, format_error_chain};

pub type Result<T> = std::result::Result<T, HttpError>;

#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
    pub hint: Option<String>,
    /// The name of the form field that caused the error.
    pub field: Option<&'static str>,
}

impl HttpError {
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            message: message.into(),
            hint: None,
            field: None,
        }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            ..Self::bad_request(message)
        }
    }

    /// Marks the error as caused by a change to a form's target after the form was rendered.
    pub fn into_conflict(self) -> Self {
        Self {
            status: StatusCode::CONFLICT,
            ..self
        }
    }

    /// Shows the error beside the form field `name`.
    pub fn with_field(self, name: &'static str) -> Self {
        Self {
            field: Some(name),
            ..self
        }
    }
}

impl<E: Diagnostic + 'static> From<E> for HttpError {
    fn from(error: E) -> Self {
        let status = match error.category() {
            _ if rowel_app::is_not_found(&error) => StatusCode::NOT_FOUND,
            ErrorCategory::Usage => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            status,
            message: format_error_chain(&error),
            hint: error.hint(),
            field: None,
        }
    }
}
