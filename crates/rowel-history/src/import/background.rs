//! Stores message text in a detached process, so that a usage query does not wait for it.

use std::process::Stdio;

use rowel_store::{DataDirectory, DatabaseDefinition, Environment};

use super::{ContentionPolicy, ImportRequest, ImportScope, discover};
use crate::records::ImportDepth;
use crate::{Error, History};

/// Held by the one process that runs [`History::store_pending_text`].
const TEXT_IMPORT_LOCK_FILE: &str = "text-import.lock";

impl History {
    /// Imports the text of every log whose usage was imported without it, and yields to other
    /// imports.
    ///
    /// Returns at once if the history does not exist, or if another process is doing this.
    pub fn store_pending_text(
        environment: &Environment,
        settings: &rowel_policy::Settings,
    ) -> Result<(), Error> {
        let directory = DataDirectory::from_environment(environment);
        if !DatabaseDefinition::HISTORY.exists(&directory) {
            return Ok(());
        }
        let history = Self::open(environment, settings)?;
        // This process must not start another.
        let result = history.import_pending_text();
        history.needs_background_import.set(false);
        result
    }

    fn import_pending_text(&self) -> Result<(), Error> {
        let request = ImportRequest {
            log_set: ImportScope::PendingText,
            contention: ContentionPolicy::Yield,
            ..ImportRequest::new(ImportDepth::Text)
        };
        let mut attempted_fingerprints = None;
        loop {
            // Listed without the lock, since a command that sees the lock held starts no other
            // process.
            let pending = discover::find_pending_text(&self.db, &self.settings.history.skip)?;
            let fingerprints = Some(
                pending
                    .logs
                    .iter()
                    .map(|log| log.fingerprint)
                    .collect::<Vec<_>>(),
            );
            if fingerprints == attempted_fingerprints {
                return Ok(());
            }
            let Some(_lock) = self
                .data_directory
                .try_lock_exclusive(TEXT_IMPORT_LOCK_FILE)?
            else {
                return Ok(());
            };
            let has_yielded = self.import(&request, &mut |_, _| {})?.has_yielded;
            attempted_fingerprints = fingerprints.filter(|_| !has_yielded);
        }
    }

    fn spawn_background_import(&self) -> Result<(), Error> {
        let Some(executable) = &self.environment.executable else {
            return Ok(());
        };
        if self
            .data_directory
            .try_lock_exclusive(TEXT_IMPORT_LOCK_FILE)?
            .is_none()
        {
            return Ok(());
        }
        let mut command = rowel_process::create_command(executable, &self.environment);
        command
            .args(["history", "import", "--pending-text"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        rowel_process::spawn_detached(command)
            .map_err(rowel_store::Error::wrap_io("start", executable))?;
        Ok(())
    }
}

/// The process starts after the query has finished, so that the two do not compete for CPU and I/O.
impl Drop for History {
    fn drop(&mut self) {
        if self.needs_background_import.get()
            && let Err(error) = self.spawn_background_import()
        {
            let error = rowel_core::format_error_chain(&error);
            tracing::warn!("{error}; run `rowel history import` to store the conversations' text");
        }
    }
}
