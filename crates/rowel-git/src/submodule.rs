//! Checks out a workspace's submodules from the objects of the user's checkout.

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::GitConfig;
use crate::git_directory::GitDirectory;
use crate::object::TreeEntry;
use crate::repository::copy_index;
use crate::{Error, FileMode, GitContext, ObjectId, Repository, Result, copy};

/// A submodule that is initialized in the user's checkout, and its directory in a workspace.
pub(crate) struct Submodule {
    /// Relative to the root of the workspace.
    pub path: PathBuf,
    pub commit: ObjectId,
    source: Repository,
    /// Uses the user's git directory with the workspace's files and a private index.
    git: GitContext,
    index: PathBuf,
}

/// Returns `None` unless the user has initialized the submodule at `path` of `parent`.
async fn open_source(parent: &Repository, path: &Path) -> Result<Option<Repository>> {
    let root = parent.root.join(path);
    if root.join(".git").exists() {
        Repository::discover(parent.git.with_directory(&root))
            .await
            .map(Some)
    } else {
        Ok(None)
    }
}

async fn list_gitlinks(git: &GitContext, tree: &ObjectId) -> Result<Vec<TreeEntry>> {
    let mut entries = git.list_directories(tree).await?;
    entries.retain(|entry| entry.mode == FileMode::GITLINK);
    Ok(entries)
}

/// Lists the initialized submodules of the HEAD of `repository`.
pub(crate) async fn list_initialized_submodules(
    repository: &Repository,
) -> Result<Vec<Repository>> {
    let mut submodules = Vec::new();
    if repository.root.join(".gitmodules").exists()
        && let Some(head) = repository.git.resolve_revision("HEAD").await?
    {
        for entry in list_gitlinks(&repository.git, &head).await? {
            submodules.extend(open_source(repository, &entry.path).await?);
        }
    }
    Ok(submodules)
}

/// Lists the submodules of `tree` at any depth, parents first. `git` must be able to read `tree`.
pub(crate) async fn list_submodules(
    git: &GitContext,
    repository: &Repository,
    tree: &ObjectId,
    workspace_root: &Path,
    metadata_directory: &Path,
) -> Result<Vec<Submodule>> {
    let mut submodules = Vec::new();
    let mut parents = vec![(
        git.clone(),
        repository.clone(),
        tree.clone(),
        PathBuf::new(),
    )];
    while let Some((git, parent, tree, parent_path)) = parents.pop() {
        if !parent.root.join(".gitmodules").exists() {
            continue;
        }
        for TreeEntry {
            id: commit, path, ..
        } in list_gitlinks(&git, &tree).await?
        {
            let Some(source) = open_source(&parent, &path).await? else {
                continue;
            };
            let path = parent_path.join(path);
            if source
                .git
                .resolve_revision(&format!("{commit}^{{commit}}"))
                .await?
                .is_none()
            {
                return Err(Error::MissingSubmoduleCommit {
                    path,
                    commit: commit.to_string(),
                });
            }
            let index = metadata_directory
                .join("submodules")
                .join(&path)
                .join(".index");
            let git = source.git.with_variable("GIT_DIR", &source.git_directory);
            let git = git.with_working_tree(&workspace_root.join(&path), &index);
            parents.push((
                source.git.clone(),
                source.clone(),
                commit.clone(),
                path.clone(),
            ));
            submodules.push(Submodule {
                path,
                commit,
                source,
                git,
                index,
            });
        }
    }
    Ok(submodules)
}

impl Submodule {
    fn prepare_directories(&self) -> Result<()> {
        for directory in self
            .index
            .parent()
            .into_iter()
            .chain([self.git.directory()])
        {
            fs::create_dir_all(directory).map_err(Error::map_io("create", directory))?;
        }
        copy::remove_path(&self.index.with_added_extension("lock"))
    }

    /// Resets the tracked files to the submodule's commit, and gives it a private git directory.
    pub async fn check_out_commit(&self) -> Result<()> {
        self.prepare_directories()?;
        self.git
            .command("read-tree --reset -u")
            .arg(&self.commit)
            .run()
            .await?;
        let git_directory = GitDirectory(self.git.directory().join(".git"));
        copy::remove_path(&git_directory.0)?;
        git_directory.initialize_files(
            &GitConfig::load(&self.source).await?,
            &[self.source.common_directory.join("objects")],
        )?;
        git_directory.copy_local_files(&self.source)?;
        copy_index(&self.index, &git_directory.0.join("index"))
            .map_err(Error::map_io("copy", &self.index))?;
        git_directory.write_file("HEAD", format!("{}\n", self.commit))
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(self.git.directory())
            .into_iter()
            .flatten()
            .next()
            .is_none()
    }

    pub async fn remove_untracked_files(&self) -> Result<()> {
        self.git.command("clean -ffdxq").run().await.map(drop)
    }

    /// Lists the modified files and the untracked ones, relative to the root of the workspace.
    pub async fn list_changed_paths(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        self.prepare_directories()?;
        self.git
            .command("read-tree --reset")
            .arg(&self.commit)
            .run()
            .await?;
        let list_paths = async |options: &str| {
            let paths = self.git.command(options).run().await?.to_paths();
            Ok::<_, Error>(paths.iter().map(|path| self.path.join(path)).collect())
        };
        tokio::try_join!(
            list_paths("ls-files -z --modified"),
            list_paths("ls-files -z --others --exclude-standard")
        )
    }
}
