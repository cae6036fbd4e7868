//! Finds the processes that are running, and the projects that have had one.

use std::path::Path;

use super::{StateDatabase, get_timestamp};
use crate::file::list_entries;
use crate::run_directory::is_run_alive;
use crate::{DataDirectory, Error, RunId};

impl StateDatabase {
    /// Returns the ids of the agent runs that have no outcome and whose process is alive.
    pub fn list_live_run_ids(&self) -> Result<Vec<RunId>, Error> {
        let data_directory = self.db.path().and_then(|path| Path::new(path).parent());
        let query = "SELECT id, pid, started FROM runs WHERE outcome IS NULL ORDER BY id";
        let runs = self.query_rows(query, [], |row| {
            let id = row.get("id")?;
            let started = get_timestamp(row, "started")?;
            Ok(is_run_alive(data_directory, &id, row.get("pid")?, started).then_some(id))
        })?;
        Ok(runs.into_iter().flatten().collect())
    }

    /// Returns the keys of the projects that have a run, a journal or a message.
    pub fn list_projects(&self) -> Result<Vec<String>, Error> {
        let query = "SELECT project FROM runs UNION SELECT project FROM flows
                     UNION SELECT project FROM messages";
        self.query_rows(query, [], |row| row.get(0))
    }
}

impl DataDirectory {
    /// Returns the PIDs of the processes that hold a lock of [`Self::try_acquire_pid_lock`] directly
    /// in `subdirectory`, which is empty or ends with a slash.
    pub fn list_lock_owner_pids(&self, subdirectory: &str) -> Result<Vec<u32>, Error> {
        let mut pids = Vec::new();
        for entry in list_entries(&self.join(subdirectory)) {
            if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".pid") {
                pids.extend(self.get_lock_owner_pid(&format!("{subdirectory}{name}"))?);
            }
        }
        Ok(pids)
    }
}
