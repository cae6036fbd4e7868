//! Export of all stored records, even from a corrupt database.

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;

use rowel_history::export::{ExportRecord, RecordBody};
use rowel_history::{History, HistorySelection, HistorySource, ImportDepth};

use super::selection::SelectionRequest;
use crate::app::App;
use crate::error::{Error, Result};
use crate::response::{UseCaseResponse, Warning};

/// Whether an export has every selected record.
pub enum ExportOutcome {
    /// Every record was visited, or the visitor ended the export.
    Complete,
    /// The visited records are valid, but others may be missing for this reason.
    Incomplete(Error),
}

type ExportRecordVisitor<'v> = &'v mut dyn FnMut(&ExportRecord) -> io::Result<ControlFlow<()>>;

impl App {
    /// Passes each selected record to `visit`, until it returns `Break`. If the database is
    /// corrupt, continues with a salvaged copy.
    pub fn export_history(
        &self,
        request: &SelectionRequest,
        visit: ExportRecordVisitor,
    ) -> UseCaseResponse<ExportOutcome> {
        let mut exporter = Exporter {
            visit,
            visited_sessions: HashSet::new(),
        };
        UseCaseResponse::collect_warnings(|warnings| {
            match self.export_database(request, &mut exporter, warnings) {
                Err(error) if error.is_database_corruption() => {
                    tracing::debug!(%error, "exporting a salvaged copy of the history");
                    let (history, tables) =
                        History::open_salvaged_copy(&self.environment, &self.settings)?;
                    let result =
                        exporter.export_selection(&history, &self.build_selection(request)?);
                    Ok(ExportOutcome::Incomplete(
                        result.err().unwrap_or(Error::SalvagedExport { tables }),
                    ))
                }
                result => result,
            }
        })
    }

    fn export_database(
        &self,
        request: &SelectionRequest,
        exporter: &mut Exporter,
        warnings: &mut Vec<Warning>,
    ) -> Result<ExportOutcome> {
        let query = self.open_query(request, ImportDepth::Text, warnings)?;
        exporter.export_selection(&query.history, &query.selection)?;
        Ok(query
            .find_parse_error()
            .map_or(ExportOutcome::Complete, ExportOutcome::Incomplete))
    }
}

/// Visits each session once, since the export of a salvaged copy restarts from the first session.
struct Exporter<'v> {
    visit: ExportRecordVisitor<'v>,
    visited_sessions: HashSet<(HistorySource, String)>,
}

impl Exporter<'_> {
    fn export_selection(&mut self, history: &History, selection: &HistorySelection) -> Result<()> {
        let mut is_duplicate = false;
        let mut is_stopped = false;
        let result = history.export_records(selection, &mut |record| {
            if let RecordBody::Session { .. } = record.body {
                is_duplicate = !self
                    .visited_sessions
                    .insert((record.source, record.session.to_owned()));
            }
            if !is_duplicate && (self.visit)(record)?.is_break() {
                is_stopped = true;
                return Err(io::ErrorKind::Interrupted.into());
            }
            Ok(())
        });
        if is_stopped { Ok(()) } else { Ok(result?) }
    }
}
