//! Why an edit of the settings is rejected.

use std::path::PathBuf;

use rowel_core::{Diagnostic, ErrorCategory};

use crate::error::{Error, LibraryError};

/// The part of an edit that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditField {
    /// The name of a role.
    Name,
    /// The routes.
    Chain,
    /// The start and the end of a schedule window.
    Hours,
    /// The weekdays of a schedule window.
    Days,
    /// The confirmation that a persona may be deleted.
    Persona,
}

/// Why an edit left the settings unchanged.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// The settings or `state.db` cannot be read or written.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// A value of the edit is invalid.
    #[error("{message}")]
    InvalidField {
        /// The value's field.
        field: EditField,
        /// Why it is invalid.
        message: String,
    },
    /// The settings would be invalid.
    #[error("the settings would be invalid: {0}")]
    InvalidSettings(String),
    /// The target differs from the version that the user saw.
    #[error("{target} was changed elsewhere, and is now {value}; submit again to overwrite that")]
    StaleVersion {
        /// The target's kind and name.
        target: String,
        /// Its current values.
        value: String,
    },
    /// The target with this kind and name no longer exists.
    #[error("{0} was removed or renamed elsewhere")]
    MissingTarget(String),
    /// The removal of this role was not confirmed.
    #[error("role {0} has a persona, which would be deleted with it")]
    UnconfirmedPersona(String),
    /// A file refers to the role that would be removed.
    #[error("cannot remove role {name}: {} uses it", path.display())]
    RoleInUse {
        /// The role's name.
        name: String,
        /// The file with the reference.
        path: PathBuf,
    },
    /// The target with this kind and name is written in a form that cannot be edited.
    #[error("cannot change {0}: it has no standalone table; edit the settings file")]
    InlineTable(String),
}

impl EditError {
    pub(super) fn from_field(field: EditField, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::InvalidField { field, message }
    }

    /// Returns the field that the user must correct, if there is one.
    pub fn get_field(&self) -> Option<EditField> {
        match self {
            Self::InvalidField { field, .. } => Some(*field),
            Self::UnconfirmedPersona(_) => Some(EditField::Persona),
            _ => None,
        }
    }

    /// Returns true if the cause is another edit of the target.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::StaleVersion { .. } | Self::MissingTarget(_))
    }
}

impl Diagnostic for EditError {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            _ => ErrorCategory::Usage,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            _ => None,
        }
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        Self::Library(LibraryError::new(error))
    }
}
