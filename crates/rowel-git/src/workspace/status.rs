//! How the files of a workspace differ from its base.

use std::path::{Path, PathBuf};

use rowel_store::file::TEMP_FILE_PREFIX;

use super::Workspace;
use crate::object::TreeEntry;
use crate::watcher::ChangeWatcher;
use crate::{ChangeKind, DiffEntry, FileMode, ObjectId, Result};

/// The paths of a workspace that differ from its base, relative to its root.
#[derive(Clone, Debug, Default)]
pub struct WorkspaceStatus {
    /// Tracked paths that are deleted or whose file metadata has changed. The content may be the
    /// same.
    pub modified: Vec<DiffEntry>,
    /// Untracked files that are not ignored.
    pub untracked: Vec<PathBuf>,
    /// Untracked directories that contain a `.git`.
    pub nested_repositories: Vec<PathBuf>,
    /// Ignored files and directories.
    pub ignored: Vec<PathBuf>,
}

impl Workspace {
    pub(super) fn start_watcher(&self, entries: Vec<TreeEntry>) {
        let (directories, submodules): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|entry| entry.mode == FileMode::DIRECTORY);
        let watcher = ChangeWatcher::start(
            &self.root,
            directories.into_iter().map(|entry| entry.path).collect(),
        );
        let mut watcher = watcher
            .inspect_err(|error| tracing::debug!(%error, "cannot watch the workspace"))
            .ok();
        if let Some(watcher) = &mut watcher {
            watcher.mark_changed(submodules.into_iter().map(|entry| entry.path));
        }
        *self.watcher.lock() = watcher;
        self.last_status.lock().take();
    }

    /// Returns the paths that may differ from the base, or `None` if that is unknown.
    fn list_changed_paths(&self) -> Option<Vec<PathBuf>> {
        let mut watcher = self.watcher.lock();
        let paths = watcher.as_mut()?.list_changed_paths();
        if paths.is_none() {
            *watcher = None;
        }
        paths
    }

    /// Compares the files with `base`, the current base.
    pub async fn get_status(&self, base: &ObjectId) -> Result<WorkspaceStatus> {
        match self.list_changed_paths() {
            Some(paths) if paths.is_empty() => return Ok(WorkspaceStatus::default()),
            Some(paths) => {
                let status = match self.take_valid_status(&paths) {
                    Some(status) => status,
                    None => self.scan_paths(&paths).await?,
                };
                return Ok(self.last_status.lock().insert(status).clone());
            }
            None => {}
        }
        // The watcher starts before the scan, so that each change is seen by one of them.
        self.start_watcher(self.git.list_directories(base).await?);
        let list_others = self.git.command("ls-files -z --others --directory").run();
        let result = tokio::try_join!(self.scan_paths(&[]), list_others);
        let mut watcher = self.watcher.lock();
        let (status, others) = result.inspect_err(|_| *watcher = None)?;
        if let Some(watcher) = watcher.as_mut() {
            watcher.mark_changed(
                others
                    .to_paths()
                    .iter()
                    .map(|path| strip_trailing_slash(path)),
            );
            watcher.mark_changed(status.modified.iter().map(|change| change.path.clone()));
        }
        Ok(status)
    }

    /// Returns the last status if, since its scan, only the content of files that it lists has
    /// changed.
    fn take_valid_status(&self, changed_paths: &[PathBuf]) -> Option<WorkspaceStatus> {
        let recent_paths = self.watcher.lock().as_mut()?.take_recent_paths();
        let status = self.last_status.lock().take()?;
        let is_listed = |path: &PathBuf| {
            status.untracked.contains(path)
                || status
                    .modified
                    .iter()
                    .any(|change| change.path == *path && change.get_kind() == ChangeKind::Modified)
        };
        let is_unaffected = |path: &PathBuf| match self.root.join(path).symlink_metadata() {
            // Changes in a new directory have no events.
            Ok(metadata) if metadata.is_dir() => false,
            _ if !recent_paths.contains(path) => true,
            Ok(metadata) => metadata.is_file() && is_listed(path) && !path.ends_with(".gitignore"),
            // Each edit of the plan creates a temporary file and renames it.
            Err(_) => {
                path.file_name().is_some_and(|name| {
                    name.as_encoded_bytes()
                        .starts_with(TEMP_FILE_PREFIX.as_bytes())
                }) && !is_listed(path)
            }
        };
        changed_paths.iter().all(is_unaffected).then_some(status)
    }

    /// Scans `paths`, or all of the workspace if there are none.
    async fn scan_paths(&self, paths: &[PathBuf]) -> Result<WorkspaceStatus> {
        let run = |arguments| self.git.command(arguments).arg("--").args(paths).run();
        let (modified, untracked, ignored) = tokio::try_join!(
            run("diff-files -z --no-renames --ignore-submodules=dirty"),
            run("ls-files -z --others --exclude-standard"),
            run("ls-files -z --others --exclude-standard --ignored --directory"),
        )?;
        let (nested_repositories, untracked): (Vec<_>, Vec<_>) = untracked
            .to_paths()
            .into_iter()
            .partition(|path| path.as_os_str().as_encoded_bytes().ends_with(b"/"));
        let mut ignored: Vec<_> = ignored
            .to_paths()
            .iter()
            .map(|path| strip_trailing_slash(path))
            .collect();
        ignored.sort();
        // git also lists a directory that is not ignored itself, if all of its content is. Source
        // files may be added to it later.
        ignored.reverse();
        ignored.dedup_by(|directory, path| path.starts_with(directory));
        ignored.reverse();
        let nested_repositories = nested_repositories
            .iter()
            .map(|path| strip_trailing_slash(path))
            .collect();
        Ok(WorkspaceStatus {
            modified: modified.to_changes(),
            untracked,
            nested_repositories,
            ignored,
        })
    }

    /// Restores `base`, the current base.
    ///
    /// Untracked paths that match one of the gitignore patterns in `kept_patterns` are not removed.
    pub async fn restore_base(&self, base: &ObjectId, kept_patterns: &[String]) -> Result<()> {
        let status = self.get_status(base).await?;
        let paths = self.list_changed_paths();
        if paths.as_ref().is_none_or(|paths| !paths.is_empty()) {
            let exclusions = kept_patterns
                .iter()
                .flat_map(|pattern| ["--exclude", pattern]);
            self.git
                .command("clean -ffdxq")
                .args(exclusions)
                .arg("--")
                .args(paths.unwrap_or_default())
                .run()
                .await?;
        }
        self.restore_files(status.modified.iter().map(|change| &*change.path).collect())
            .await?;
        for submodule in self.list_submodules(base).await? {
            submodule.check_out_commit().await?;
            submodule.remove_untracked_files().await?;
        }
        Ok(())
    }

    /// Restores the tracked files `paths` from the base.
    pub async fn restore_files(&self, paths: Vec<&Path>) -> Result<()> {
        if !paths.is_empty() {
            self.last_status.lock().take();
            self.git
                .command("checkout-index --force --index -z --stdin")
                .with_input_records(paths)
                .run()
                .await?;
        }
        Ok(())
    }
}

fn strip_trailing_slash(path: &Path) -> PathBuf {
    path.components().collect()
}
