//! The paths that setup, checks and `.worktreeinclude` create. They are never committed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rowel_git::WorkspaceStatus;
use serde::{Deserialize, Serialize};

use crate::test_flags::is_test_path;

const CACHE_NAMES: [&str; 5] = [
    "__pycache__",
    ".nyc_output",
    ".pnpm-store",
    ".hypothesis",
    ".DS_Store",
];
/// A directory that contains one of these files is a cache or a virtual environment.
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ArtifactPaths {
    /// Each entry covers its descendants.
    created: BTreeSet<String>,
    /// The tracked files that the commands rewrite.
    modified: BTreeSet<String>,
}

fn to_key(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl ArtifactPaths {
    pub fn from_included(paths: &[PathBuf]) -> Self {
        Self {
            created: paths.iter().map(|path| to_key(path)).collect(),
            ..Self::default()
        }
    }

    pub fn insert_path(&mut self, path: &Path) {
        self.created.insert(to_key(path));
    }

    /// Records what commands did to the working tree at `root` between `before` and `after`.
    pub fn record_changes(
        &mut self,
        root: &Path,
        before: &WorkspaceStatus,
        after: &WorkspaceStatus,
    ) {
        let list_created = |status: &'_ WorkspaceStatus| -> BTreeSet<PathBuf> {
            status
                .untracked
                .iter()
                .chain(&status.ignored)
                .chain(&status.nested_repositories)
                .cloned()
                .collect()
        };
        for path in list_created(after).difference(&list_created(before)) {
            if !self.contains_path(root, path) {
                self.insert_path(path);
            }
        }
        self.modified
            .extend(after.modified.iter().map(|change| to_key(&change.path)));
    }

    /// Returns true if the untracked `path` of the working tree at `root` is recorded, or is in a
    /// well-known cache.
    pub fn contains_path(&self, root: &Path, path: &Path) -> bool {
        let is_artifact = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_directory = || {
                root.join(path)
                    .symlink_metadata()
                    .is_ok_and(|metadata| metadata.is_dir())
            };
            self.created.contains(&*path.to_string_lossy())
                || CACHE_NAMES.contains(&&*name)
                || name.starts_with(rowel_store::file::TEMP_FILE_PREFIX)
                || (name == "node_modules" || name.ends_with(".egg-info"))
                    && !is_test_path(path)
                    && is_directory()
                || CACHE_MARKERS
                    .iter()
                    .any(|marker| root.join(path).join(marker).exists())
        };
        path.ancestors()
            .filter(|path| path.parent().is_some())
            .any(is_artifact)
    }

    pub fn is_modified(&self, path: &Path) -> bool {
        self.modified.contains(&*path.to_string_lossy())
    }
}
