//! The stored state of a workspace. Later releases must be able to read it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use rowel_git::ObjectId;
use serde::{Deserialize, Serialize};

use super::Feedback;
use super::artifacts::ArtifactPaths;
use crate::{Error, Result};

const STATE_FILE: &str = "state.json";

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "lowercase")]
pub enum WorkspaceState {
    /// It holds no work: it is a clean checkout, incomplete, or merged.
    Disposable,
    Active(Box<ActiveWorkspaceState>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveWorkspaceState {
    /// The commit to which the work is compared.
    pub base: ObjectId,
    /// If set, the index may not describe `base` yet, and the files must change from the first
    /// tree to the second.
    pub pending_update: Option<(ObjectId, ObjectId)>,
    pub is_set_up: bool,
    pub artifacts: ArtifactPaths,
    pub conflicts: Vec<MergeConflict>,
    /// The message that the coder has proposed.
    pub commit_message: Option<String>,
    /// For the merge of the base branch, the parents of the resulting commit.
    pub merge_parents: Vec<ObjectId>,
    /// The last commits of the task's branch whose changes are in the workspace, newest first.
    #[serde(default)]
    pub known_branch_commits: Vec<ObjectId>,
    /// The new paths that git has ignored after an attempt, which are reported to the coder.
    #[serde(default)]
    pub reported_ignored_paths: BTreeSet<String>,
    /// The user's answers and comments, oldest first.
    #[serde(default)]
    pub feedback: Vec<Feedback>,
    /// Tells agents about the commits of a task that was rejected after its merge.
    #[serde(default)]
    pub history_note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MergeConflict {
    pub path: String,
    /// False for a binary file, and for a file that one side deleted.
    pub had_markers: bool,
}

impl ActiveWorkspaceState {
    pub fn new(base: ObjectId) -> Self {
        Self {
            base,
            pending_update: None,
            is_set_up: false,
            artifacts: ArtifactPaths::default(),
            conflicts: Vec::new(),
            commit_message: None,
            merge_parents: Vec::new(),
            known_branch_commits: Vec::new(),
            reported_ignored_paths: BTreeSet::new(),
            feedback: Vec::new(),
            history_note: None,
        }
    }
}

impl WorkspaceState {
    /// Returns `None` if no state is stored.
    pub fn load(metadata_directory: &Path) -> Result<Option<Self>> {
        let path = metadata_directory.join(STATE_FILE);
        match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            state => state
                .map(Some)
                .map_err(Error::map_io(format!("read {}", path.display()))),
        }
    }

    pub fn save(&self, metadata_directory: &Path) -> Result<()> {
        let path = metadata_directory.join(STATE_FILE);
        let write = || rowel_store::file::replace_atomically(&path, &serde_json::to_vec(self)?);
        write().map_err(Error::map_io(format!("write {}", path.display())))
    }
}
