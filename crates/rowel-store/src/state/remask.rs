//! Masks the stored text of everything that has ended again, once for each version of the redactor.

use rowel_core::{REDACTOR_VERSION, redact_secrets};

use super::StateDatabase;
use crate::{Error, JournalId};

impl StateDatabase {
    /// Does nothing if the current redactor has been applied.
    pub(super) fn remask_stored_text(&self) -> Result<(), Error> {
        if self
            .db
            .prepare("SELECT 1 FROM redaction WHERE version >= ?")?
            .exists([REDACTOR_VERSION])?
        {
            return Ok(());
        }
        self.run_transaction(|| self.remask_rows())?;
        // Also if no row changed: an earlier process may have been killed before this.
        if self
            .db
            .prepare(
                "SELECT 1 FROM runs UNION ALL SELECT 1 FROM messages UNION ALL SELECT 1 FROM flows
                 UNION ALL SELECT 1 FROM controls",
            )?
            .exists([])?
        {
            self.purge_overwritten_text();
        }
        self.execute_statement("INSERT INTO redaction VALUES (?)", [REDACTOR_VERSION])
    }

    fn remask_rows(&self) -> Result<(), Error> {
        for (id, title) in self.query_rows("SELECT id, title FROM runs", [], |row| {
            <(String, String)>::try_from(row)
        })? {
            self.execute_statement(
                "UPDATE runs SET title = ?1 WHERE id = ?2 AND title != ?1",
                (redact_secrets(&title), id),
            )?;
        }
        // No agent reads the user's inbox.
        let query =
            "SELECT id FROM messages WHERE status IN ('delivered', 'failed') OR recipient = 'user'";
        for id in self.query_rows(query, [], |row| row.get(0))? {
            self.redact_message(id)?;
        }
        for id in self.query_rows("SELECT id FROM flows WHERE ended IS NOT NULL", [], |row| {
            row.get::<_, JournalId>(0)
        })? {
            self.redact_journal(&id)?;
        }
        for control in self.list_ended_controls()? {
            self.redact_control(control.id)?;
        }
        self.remask_run_activity()
    }
}
