//! Permanent removal of records.

use rowel_history::{ForgetSummary, ImportDepth};
use rowel_store::DataDirectory;

use super::query::HistoryQueryContext;
use super::selection::SelectionRequest;
use crate::app::App;
use crate::error::{Error, Result};
use crate::response::UseCaseResponse;

/// A selection that has been counted, and that [`PendingForget::commit_deletion`] removes.
pub struct PendingForget {
    /// What would be removed.
    pub preview: ForgetSummary,
    query: HistoryQueryContext,
    data_directory: DataDirectory,
}

impl PendingForget {
    /// Removes the selection from the history and from `state.db`, and deletes the logs of its
    /// feature runs.
    pub fn commit_deletion(self) -> Result<ForgetSummary> {
        let summary = self
            .query
            .history
            .forget_selection(&self.query.selection, false)?;
        if !summary.has_state_error {
            rowel_runner::erase_forgotten_run_text(&self.data_directory)?;
        }
        Ok(summary)
    }
}

impl App {
    /// Counts the records that `request` selects, and removes nothing. Fails if it has no filter.
    pub fn prepare_forget(&self, request: &SelectionRequest) -> UseCaseResponse<PendingForget> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Text, warnings)?;
            if query.selection.is_unfiltered() {
                return Err(Error::UnfilteredForget);
            }
            let preview = query.history.forget_selection(&query.selection, true)?;
            let data_directory = DataDirectory::from_environment(&self.environment);
            Ok(PendingForget {
                preview,
                query,
                data_directory,
            })
        })
    }
}
