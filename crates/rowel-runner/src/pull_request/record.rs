//! What rowel has done for a feature's pull request. Later releases must be able to read it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use rowel_git::ObjectId;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PullRequestRecord {
    /// The remote, and the tip of its branch after the last push.
    pub last_push: Option<(String, ObjectId)>,
    /// Whether all tasks were finished at the last update.
    pub was_complete: Option<bool>,
    /// The keys of the feedback that a coder has been given.
    pub handled_keys: BTreeSet<String>,
    /// Whether a run must still act on that feedback.
    pub needs_run: bool,
}

impl PullRequestRecord {
    /// Returns the default if `path` is missing or damaged. The keys in `state.db` then still
    /// prevent a repetition.
    pub fn load(path: &Path) -> Result<Self> {
        match std::fs::read(path) {
            Ok(json) => Ok(serde_json::from_slice(&json).unwrap_or_else(|error| {
                tracing::warn!(?path, line = error.line(), "ignoring a damaged record");
                Self::default()
            })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::map_io(format!("read {}", path.display()))(error)),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || rowel_store::file::replace_atomically(path, &serde_json::to_vec(self)?);
        write().map_err(Error::map_io(format!("write {}", path.display())))
    }
}
