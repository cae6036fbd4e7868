//! Recognizes the errors of an id that matches nothing.

use std::error::Error as StdError;

use crate::error::Error;

/// Returns true if `error`, of this crate or a lower one, reports an unknown id.
pub fn is_not_found(error: &(dyn StdError + 'static)) -> bool {
    if let Some(error) = error.downcast_ref() {
        return match error {
            Error::SessionNotFound(_) => true,
            Error::Library(error) => is_not_found(error.get_inner()),
            _ => false,
        };
    }
    if let Some(error) = error.downcast_ref() {
        return match error {
            rowel_runner::Error::NoRecordedRuns { .. } => true,
            rowel_runner::Error::Plan(error) => is_not_found(error),
            rowel_runner::Error::Store(error) => is_not_found(error),
            _ => false,
        };
    }
    if let Some(error) = error.downcast_ref() {
        return match error {
            rowel_workflow::Error::NoRuns => true,
            rowel_workflow::Error::Store(error) => is_not_found(error),
            _ => false,
        };
    }
    if let Some(rowel_plan::Error::Usage(error)) = error.downcast_ref() {
        return is_not_found(error);
    }
    matches!(
        error.downcast_ref(),
        Some(rowel_plan::UsageError::NotFound(_) | rowel_plan::UsageError::UnknownTarget(_))
    ) || matches!(
        error.downcast_ref(),
        Some(rowel_store::Error::UnknownRun { .. })
    ) || matches!(
        error.downcast_ref(),
        Some(rowel_history::Error::NoMatch { .. })
    )
}
