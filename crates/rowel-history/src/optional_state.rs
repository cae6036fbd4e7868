//! Reads `state.db` for queries that still have a useful result without it.

use std::sync::Once;

use rowel_store::{DataDirectory, StateDatabase};

/// Returns the default value if `state.db` does not exist or cannot be read.
pub fn query_or_default<T: Default>(
    directory: &DataDirectory,
    read: impl FnOnce(StateDatabase) -> Result<T, rowel_store::Error>,
) -> T {
    let result = match StateDatabase::open_if_exists(directory) {
        Ok(Some(state)) => read(state),
        Ok(None) => return T::default(),
        Err(error) => Err(error),
    };
    result.unwrap_or_else(|error| {
        warn_once(&error);
        T::default()
    })
}

/// Logs a warning for the first error of this process.
pub fn warn_once(error: &rowel_store::Error) {
    static REPORTED: Once = Once::new();
    REPORTED.call_once(|| {
        tracing::warn!(
            "{}; runs, roles and the gateway's requests are omitted (see `rowel doctor`)",
            rowel_core::format_error_chain(error)
        );
    });
}
