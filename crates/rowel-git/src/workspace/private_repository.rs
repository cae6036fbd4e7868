//! The `.git` inside a workspace, which agents, hooks and users access.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Workspace;
use crate::copy::{self, CopyMethod};
use crate::git_directory::GitDirectory;
use crate::repository::copy_index;
use crate::{Error, GitContext, ObjectId, Result};

/// The files in which git records an operation in progress.
const OPERATION_FILES: [&str; 9] = [
    "index.lock",
    "HEAD.lock",
    "MERGE_HEAD",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

impl Workspace {
    fn get_git_directory(&self) -> GitDirectory {
        GitDirectory(self.root.join(".git"))
    }

    /// Returns a context for commands that only read refs and objects, and so run no program that
    /// an agent has configured.
    fn get_private_git(&self) -> GitContext {
        self.staging
            .repository
            .git
            .with_directory(&self.root)
            .with_variable("GIT_DIR", self.root.join(".git"))
    }

    /// Creates the private repository, unless it is intact.
    pub fn initialize_private_repository(&self) -> Result<()> {
        let git_directory = self.get_git_directory();
        let repository = &self.staging.repository;
        let is_directory = git_directory
            .0
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir());
        if is_directory
            && ["HEAD", "objects/info/alternates"]
                .iter()
                .all(|name| git_directory.0.join(name).exists())
        {
            return Ok(());
        }
        copy::remove_path(&git_directory.0)?;
        let object_directories = [&self.staging.directory, &repository.common_directory]
            .map(|path| path.join("objects"));
        git_directory.initialize_files(
            &self
                .staging
                .config
                .relocate_paths(&repository.root, &self.root),
            &object_directories,
        )?;
        git_directory.copy_local_files(repository)?;
        git_directory.write_file("packed-refs", &self.staging.packed_refs)?;
        self.copy_hooks(
            &repository.common_directory.join("hooks"),
            &git_directory.0.join("hooks"),
        )?;
        git_directory.write_file("HEAD", "ref: refs/heads/unborn\n")
    }

    /// Copies the hooks in `source` to `target`, with paths in the user's checkout replaced by the
    /// workspace's.
    pub fn copy_hooks(&self, source: &Path, target: &Path) -> Result<()> {
        let checkout = &self.staging.repository.root;
        let relocate = |text: &str| copy::replace_path(text, checkout, &self.root);
        for entry in fs::read_dir(source).into_iter().flatten().flatten() {
            let source = entry.path();
            let target = target.join(entry.file_name());
            let Ok(resolved) = source.canonicalize() else {
                tracing::debug!(path = ?source, "skipping a hook whose path cannot be resolved");
                continue;
            };
            if source
                .extension()
                .is_some_and(|extension| extension == "sample")
            {
                continue;
            }
            if source.is_symlink()
                && resolved.starts_with(checkout)
                && !resolved.starts_with(checkout.join(".git"))
            {
                // The script may resolve sibling files relative to the target of the link.
                let link = || {
                    fs::create_dir_all(target.parent().unwrap_or(&target))?;
                    symlink(relocate(&resolved.to_string_lossy()), &target)
                };
                link().map_err(Error::map_io("create", &target))?;
                continue;
            }
            copy::copy_tree(
                &source,
                &target,
                CopyMethod::ReflinkOrCopy,
                SystemTime::now(),
            )?;
            if let Ok(text) = fs::read_to_string(&target)
                && relocate(&text) != text
            {
                fs::write(&target, relocate(&text)).map_err(Error::map_io("write", &target))?;
            }
        }
        Ok(())
    }

    /// Points `branch` of the private repository at `commit`.
    pub fn set_branch(&self, branch: &str, commit: &ObjectId) -> Result<()> {
        self.initialize_private_repository()?;
        self.get_git_directory()
            .write_file(format!("refs/heads/{branch}"), format!("{commit}\n"))
    }

    /// Checks out `branch` at `head` in the private repository, with the base staged. Changes no
    /// file.
    pub fn set_head(&self, branch: &str, head: &ObjectId) -> Result<()> {
        self.set_head_and_index(branch, head, &self.metadata_directory.join("index"))
    }

    /// Checks out `branch` like [`Self::set_head`], but with `head` staged instead of the base.
    pub async fn reset_head(&self, branch: &str, head: &ObjectId) -> Result<()> {
        let index = self.metadata_directory.join("scratch-index");
        copy::remove_path(&index.with_extension("lock"))?;
        copy_index(&self.metadata_directory.join("index"), &index)
            .map_err(Error::map_io("write", &index))?;
        self.git
            .with_variable("GIT_INDEX_FILE", &index)
            .command("read-tree --reset")
            .arg(head)
            .run()
            .await?;
        self.set_head_and_index(branch, head, &index)
    }

    fn set_head_and_index(&self, branch: &str, head: &ObjectId, index: &Path) -> Result<()> {
        self.set_branch(branch, head)?;
        let git_directory = self.get_git_directory();
        for name in OPERATION_FILES
            .into_iter()
            .chain([&*format!("refs/heads/{branch}.lock")])
        {
            copy::remove_path(&git_directory.0.join(name))?;
        }
        let temporary_path = git_directory.0.join("index.lock");
        let path = git_directory.0.join("index");
        copy_index(index, &temporary_path)
            .and_then(|()| fs::rename(&temporary_path, &path))
            .map_err(Error::map_io("write", &path))?;
        git_directory.write_file("HEAD", format!("ref: refs/heads/{branch}\n"))
    }

    /// Returns true if `branch` is checked out at `commit`, and no merge is in progress.
    pub fn is_head_at(&self, branch: &str, commit: &ObjectId) -> bool {
        let git_directory = self.get_git_directory();
        git_directory.read_file("HEAD") == format!("ref: refs/heads/{branch}\n")
            && git_directory.read_file(format!("refs/heads/{branch}")) == format!("{commit}\n")
            && git_directory.read_file("MERGE_HEAD").is_empty()
    }

    /// Returns the newest ancestor of `tip` that HEAD, or a merge in progress, contains.
    ///
    /// Returns `None` if the private repository is corrupt or has an unrelated history.
    pub async fn find_fork_point(&self, tip: &ObjectId) -> Option<ObjectId> {
        let git = self.get_private_git();
        let find = async {
            let is_merging = git.resolve_revision("MERGE_HEAD").await?.is_some();
            git.find_merge_base(tip, &["HEAD", "MERGE_HEAD"][..1 + usize::from(is_merging)])
                .await
        };
        find.await
            .inspect_err(|error| tracing::debug!(%error, "cannot read the workspace's HEAD"))
            .ok()?
    }

    /// Lists the paths that a merge in the private repository has left unmerged.
    pub async fn list_unmerged_paths(&self) -> Vec<PathBuf> {
        let output = self
            .get_private_git()
            .command("ls-files --unmerged -z")
            .run()
            .await;
        let output = output
            .inspect_err(|error| tracing::debug!(%error, "cannot read the workspace's index"));
        let entries = output.iter().flat_map(|output| {
            output
                .split_records()
                .filter_map(|record| crate::object::TreeEntry::parse(record, 1))
        });
        let mut paths: Vec<_> = entries.map(|entry| entry.path).collect();
        paths.dedup();
        paths
    }
}
