//! Classifies the errors of SQLite and of the file system by what the user must do about them.

use std::error::Error;
use std::io::{self, ErrorKind};

use rusqlite::{ErrorCode, ffi};

/// SQLite reports these kinds of corruption with its generic error code.
const CORRUPTION_MESSAGES: [&str; 6] = [
    "no such table",
    "no such column",
    "has no column named",
    "unsupported file format",
    "invalid fts5 file format",
    "vtable constructor failed",
];

/// A description of the corruption that was found in a database.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CorruptionError(pub String);

/// Why a database or a file cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageFault {
    /// The database is corrupt.
    Damaged,
    /// The disk is full, or a quota or a file size limit is reached.
    DiskFull,
    /// The file or its directory is not writable.
    ReadOnly,
    /// A write failed, and SQLite does not report the operating system's reason.
    WriteFailed,
}

impl StorageFault {
    /// Returns the first fault in `error` and its chain of sources.
    pub fn find_in_chain(error: &(dyn Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |&error| error.source()).find_map(|cause| {
            if let Some(error) = cause.downcast_ref::<rusqlite::Error>() {
                Self::classify_sqlite_error(error)
            } else if let Some(error) = cause.downcast_ref::<io::Error>() {
                Self::classify_io_error(error)
            } else {
                cause.is::<CorruptionError>().then_some(Self::Damaged)
            }
        })
    }

    /// Returns true if `error` comes from a damaged database.
    pub fn is_corruption(error: &(dyn Error + 'static)) -> bool {
        Self::find_in_chain(error) == Some(Self::Damaged)
    }

    /// Returns the hint for the user.
    pub fn get_hint(self) -> &'static str {
        match self {
            Self::Damaged => {
                "the database is corrupt; `rowel doctor --repair` saves what is readable and keeps the corrupt file"
            }
            Self::DiskFull => {
                "the disk is full, or a quota is reached; free some space and try again"
            }
            Self::ReadOnly => {
                "the directory or the file is read-only; make it writable, or query the history with --no-import"
            }
            Self::WriteFailed => {
                "a write failed; check whether the disk is full, over a quota or failing"
            }
        }
    }

    fn classify_io_error(error: &io::Error) -> Option<Self> {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Some(Self::DiskFull)
            }
            ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => Some(Self::ReadOnly),
            _ => None,
        }
    }

    fn classify_sqlite_error(error: &rusqlite::Error) -> Option<Self> {
        let failure = match error {
            rusqlite::Error::SqliteFailure(failure, _)
            | rusqlite::Error::SqlInputError { error: failure, .. } => failure,
            rusqlite::Error::Utf8Error(..)
            | rusqlite::Error::IntegralValueOutOfRange(..)
            | rusqlite::Error::InvalidColumnType(..) => {
                return Some(Self::Damaged);
            }
            _ => return None,
        };
        match (failure.code, failure.extended_code.get()) {
            (ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase, _)
            | (
                _,
                ffi::SQLITE_IOERR_READ | ffi::SQLITE_IOERR_SHORT_READ | ffi::SQLITE_IOERR_CORRUPTFS,
            ) => Some(Self::Damaged),
            (ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE) => Some(Self::DiskFull),
            (ErrorCode::ReadOnly, _) => Some(Self::ReadOnly),
            (ErrorCode::SystemIoFailure, _) => Some(Self::WriteFailed),
            (_, ffi::SQLITE_ERROR) => {
                let message = error.to_string();
                CORRUPTION_MESSAGES
                    .iter()
                    .any(|text| message.contains(text))
                    .then_some(Self::Damaged)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use rowel_core::Diagnostic;

    use super::*;

    fn get_write_hint(pragma: &str) -> String {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        connection
            .execute_batch(&format!("CREATE TABLE notes (body); PRAGMA {pragma}"))
            .unwrap();
        let error = connection
            .execute("INSERT INTO notes VALUES (zeroblob(100000))", [])
            .unwrap_err();
        crate::Error::from(error).hint().unwrap()
    }

    #[test]
    fn write_error_hint_reports_full_disk_or_read_only_file() {
        assert_eq!(
            get_write_hint("max_page_count = 2"),
            StorageFault::DiskFull.get_hint()
        );
        assert_eq!(
            get_write_hint("query_only = true"),
            StorageFault::ReadOnly.get_hint()
        );
    }

    #[test]
    fn lock_error_hint_reports_full_disk_or_read_only_directory() {
        let get_hint = |action, kind: ErrorKind| {
            crate::Error::wrap_io(action, "/data/import.lock")(kind.into()).hint()
        };
        assert!(
            get_hint("open", ErrorKind::StorageFull)
                .unwrap()
                .contains("disk is full")
        );
        assert!(
            get_hint("open", ErrorKind::ReadOnlyFilesystem)
                .unwrap()
                .contains("read-only")
        );
        assert!(
            get_hint("open", ErrorKind::PermissionDenied)
                .unwrap()
                .contains("read-only")
        );
        assert_eq!(get_hint("read", ErrorKind::PermissionDenied), None);
    }
}
