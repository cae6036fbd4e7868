use std::io;
use std::path::PathBuf;

use rowel_core::{Diagnostic, ErrorCategory};

/// An error in installing a skill file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An existing file could not be read.
    #[error("cannot read {}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
    /// A file could not be written.
    #[error("cannot write {}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Failed
    }

    fn hint(&self) -> Option<String> {
        None
    }
}
