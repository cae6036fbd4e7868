//! The user's repository. Only its `rowel/*` branches and its objects are ever written.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::command::parse_path;
use crate::{Error, GitContext, ObjectId, Result};

/// The location of a repository, and the context for commands in its working tree.
#[derive(Clone, Debug)]
pub struct Repository {
    /// Runs in `root`.
    pub git: GitContext,
    /// The top of the working tree.
    pub root: PathBuf,
    /// The directory with the objects and refs, which all worktrees of the repository share.
    pub common_directory: PathBuf,
    /// The path from `root` to the directory in which the repository was discovered.
    pub prefix: PathBuf,
    pub(crate) git_directory: PathBuf,
}

impl Repository {
    /// Finds the repository that contains the directory of `git`.
    pub async fn discover(git: GitContext) -> Result<Self> {
        let directory = git.directory().to_owned();
        let no_repository = || Error::NoRepository {
            directory: directory.clone(),
        };
        if !directory
            .ancestors()
            .any(|ancestor| ancestor.join(".git").exists())
        {
            return Err(no_repository());
        }
        let query = "rev-parse --show-toplevel --git-common-dir --absolute-git-dir --show-prefix";
        let output = git.command(query).run().await?;
        let (root, common_directory, git_directory, prefix) = output
            .stdout
            .split(|&byte| byte == b'\n')
            .map(parse_path)
            .next_tuple()
            .ok_or_else(no_repository)?;
        let common_directory = directory.join(common_directory);
        Ok(Self {
            git: git.with_directory(&root),
            root,
            common_directory: common_directory
                .canonicalize()
                .map_err(Error::map_io("resolve", common_directory))?,
            prefix: prefix.components().collect(),
            git_directory,
        })
    }

    /// Returns the commit at the tip of `branch`, or `None` if the branch does not exist.
    pub async fn get_branch_tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        self.git
            .resolve_revision(&format!("refs/heads/{branch}"))
            .await
    }

    /// Returns the name of the current branch, or `None` if HEAD is detached.
    pub async fn get_current_branch(&self) -> Result<Option<String>> {
        let reference = self
            .git
            .command("symbolic-ref --quiet HEAD")
            .run_predicate()
            .await?
            .to_text();
        Ok(reference.strip_prefix("refs/heads/").map(str::to_owned))
    }

    /// Fails if a worktree has `branch` checked out, because moving the branch would change that
    /// worktree.
    pub async fn require_branch_not_checked_out(&self, branch: &str) -> Result<()> {
        let worktrees = self
            .git
            .command("worktree list --porcelain")
            .run()
            .await?
            .to_text();
        if worktrees
            .lines()
            .any(|line| line.strip_prefix("branch refs/heads/") == Some(branch))
        {
            Err(Error::BranchCheckedOut {
                branch: branch.to_owned(),
            })
        } else {
            Ok(())
        }
    }

    /// Lists the branches whose name matches the glob `pattern`.
    pub async fn list_branches(&self, pattern: &str) -> Result<Vec<String>> {
        let output = self
            .git
            .command("for-each-ref --format=%(refname:strip=2)")
            .arg(format!("refs/heads/{pattern}"))
            .run()
            .await?;
        Ok(output.to_text().lines().map(str::to_owned).collect())
    }

    /// Moves `branch` to `commit`. Fails unless it is at `expected_tip`; `None` requires that it
    /// does not exist.
    pub async fn update_branch(
        &self,
        branch: &str,
        commit: &ObjectId,
        expected_tip: Option<&ObjectId>,
    ) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        let expected_tip = expected_tip.map_or("", |tip| &tip.0);
        self.git
            .command("update-ref")
            .arg(reference)
            .arg(commit)
            .arg(expected_tip)
            .run()
            .await
            .map(drop)
    }

    /// Deletes `branch` if it exists. Fails if it is checked out.
    pub async fn delete_branch(&self, branch: &str) -> Result<()> {
        // Deleting locks `packed-refs` even if the branch does not exist.
        if self.get_branch_tip(branch).await?.is_some() {
            self.require_branch_not_checked_out(branch).await?;
            self.git
                .command("update-ref -d")
                .arg(format!("refs/heads/{branch}"))
                .run()
                .await?;
        }
        Ok(())
    }

    /// Removes the lock file that a killed git left for `branch`. No other process may be updating
    /// it.
    pub fn remove_stale_branch_lock(&self, branch: &str) -> Result<()> {
        crate::copy::remove_path(
            &self
                .common_directory
                .join(format!("refs/heads/{branch}.lock")),
        )
    }

    /// Removes the record of the linked worktree at `path`, if there is one. The worktree's files
    /// stay.
    pub fn unregister_worktree(&self, path: &Path) -> Result<()> {
        let Some(Ok(parent)) = path.parent().map(Path::canonicalize) else {
            return Ok(());
        };
        let git_file = parent
            .join(path.file_name().unwrap_or_default())
            .join(".git");
        for entry in fs::read_dir(self.common_directory.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let target = fs::read_to_string(entry.path().join("gitdir")).unwrap_or_default();
            if Path::new(target.trim_end()) == git_file {
                crate::copy::remove_path(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Lists the staged, modified and untracked paths.
    pub async fn list_uncommitted_paths(&self) -> Result<Vec<PathBuf>> {
        let output = self
            .git
            .command("status --porcelain -z --no-renames --untracked-files=all")
            .run()
            .await?;
        Ok(output
            .split_records()
            .filter_map(|record| record.get(3..))
            .map(parse_path)
            .collect())
    }

    /// Returns those of `paths` that are untracked and ignored.
    pub async fn filter_ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        Ok(self
            .git
            .command("check-ignore -z --stdin")
            .with_input_records(paths)
            .run_predicate()
            .await?
            .to_paths())
    }

    /// Lists the ignored files that match the gitignore patterns in the files named `file_name`.
    ///
    /// A directory whose whole content matches is listed instead of its files.
    pub async fn list_ignored_matches(&self, file_name: &str) -> Result<Vec<PathBuf>> {
        let list = self
            .git
            .command("ls-files -z --others --ignored --directory --exclude-per-directory");
        let matches = list.arg(file_name).run().await?.to_paths();
        // git also lists an untracked directory whose files all match, though it may not be ignored
        // itself.
        let mut paths = self.filter_ignored(&matches).await?;
        paths.sort();
        paths.dedup_by(|path, directory| path.starts_with(directory));
        Ok(paths
            .iter()
            .map(|path| path.components().collect())
            .collect())
    }

    /// Writes the working tree, without ignored files and without `excluded_pathspecs`, as a tree
    /// object.
    pub async fn create_snapshot(&self, excluded_pathspecs: &[String]) -> Result<ObjectId> {
        let temp_directory = tempfile::tempdir().map_err(Error::map_io(
            "create a temporary directory for",
            &self.root,
        ))?;
        let index = self.git_directory.join("index");
        let index_copy = temp_directory.path().join("index");
        if index.exists() {
            copy_index(&index, &index_copy).map_err(Error::map_io("copy", index))?;
        }
        let git = self.git.with_variable("GIT_INDEX_FILE", index_copy);
        git.command("add --all").run().await?;
        if !excluded_pathspecs.is_empty() {
            git.command("rm -rfq --cached --ignore-unmatch --")
                .args(excluded_pathspecs)
                .run()
                .await?;
        }
        Ok(git.command("write-tree").run().await?.to_object_id())
    }
}

/// Copies an index file with its modification time, which git compares with the cached file times.
pub(crate) fn copy_index(source: &Path, target: &Path) -> io::Result<()> {
    let modified = source.metadata()?.modified()?;
    fs::copy(source, target)?;
    File::open(target)?.set_modified(modified)
}
