//! rowel's own repository, which holds new objects until they are published to the user's.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowel_store::file::{get_parent_directory, sync_directory};

use crate::config::GitConfig;
use crate::copy::{self, CopyMethod};
use crate::git_directory::GitDirectory;
use crate::object::quote_path;
use crate::{Error, GitContext, ObjectId, Repository, Result, submodule};

/// The first version with `merge-tree --write-tree`.
const MIN_GIT_VERSION: (&str, [u32; 2]) = ("2.38", [2, 38]);
const LFS_OID_PREFIX: &str = "+oid sha256:";

/// A git directory that no sandboxed process can write. It has the user's objects, filters and
/// identity.
#[derive(Debug)]
pub struct StagingRepository {
    /// Runs commands that need no working tree.
    pub git: GitContext,
    /// The user's repository.
    pub repository: Repository,
    /// The git directory of the staging repository.
    pub directory: PathBuf,
    pub(crate) config: GitConfig,
    /// The tags and remote-tracking branches, and the current branch, in the format of
    /// `packed-refs`.
    pub(crate) packed_refs: Vec<u8>,
}

impl StagingRepository {
    /// Creates the staging repository at `directory`, or updates it from the current state of
    /// `repository`.
    pub async fn open(repository: Repository, directory: PathBuf) -> Result<Self> {
        let version = repository.git.command("version").run().await?.to_text();
        let numbers = version
            .split([' ', '.'])
            .filter_map(|word| word.parse::<u32>().ok());
        if numbers.lt(MIN_GIT_VERSION.1) {
            return Err(Error::UnsupportedVersion {
                found: version,
                minimum: MIN_GIT_VERSION.0,
            });
        }
        let config = GitConfig::load(&repository).await?;
        let mut staging_config = config.clone().resolve_scripts_in(&repository.root);
        for side in ["ours", "theirs"] {
            staging_config.set(
                &format!("merge.rowel-{side}.driver"),
                &format!("git merge-file --{side} %A %O %B"),
            );
        }
        let git_directory = GitDirectory(directory.clone());
        git_directory.initialize_files(
            &staging_config,
            &[repository.common_directory.join("objects")],
        )?;
        git_directory.write_file("HEAD", "ref: refs/heads/unborn\n")?;
        git_directory.copy_local_files(&repository)?;

        let current_branch = repository
            .get_current_branch()
            .await?
            .map(|name| format!("refs/heads/{name}"));
        let list_refs = repository
            .git
            .command("for-each-ref refs/tags refs/remotes")
            .args(current_branch);
        let packed_refs = list_refs
            .arg("--format=%(objectname) %(refname)")
            .run()
            .await?
            .stdout;
        let git = repository
            .git
            .with_directory(&directory)
            .with_variable("GIT_DIR", &directory);
        Ok(Self {
            git,
            repository,
            directory,
            config,
            packed_refs,
        })
    }

    /// Resolves each conflicting hunk automatically in the files below a directory whose names
    /// match its glob.
    pub fn set_preferred_merge_sides(
        &self,
        ours: &[(PathBuf, &str)],
        theirs: &[(PathBuf, &str)],
    ) -> Result<()> {
        let git_directory = GitDirectory(self.directory.clone());
        let mut attributes = git_directory.read_file("info/attributes");
        for (side, globs) in [("ours", ours), ("theirs", theirs)] {
            for (directory, glob) in globs {
                let escaped = directory.to_string_lossy().replace('[', r"\[");
                attributes += &format!(
                    "\n{} merge=rowel-{side}\n",
                    quote_path(Path::new(&format!("/{escaped}/**/{glob}")))
                );
            }
        }
        git_directory.write_file("info/attributes", attributes)
    }

    /// Returns the directory whose hooks apply in the working tree at `root`: the checkout or a
    /// workspace.
    pub fn get_hooks_directory(&self, root: &Path) -> PathBuf {
        let checkout = &self.repository.root;
        let Some(path) = self.config.get("core.hookspath") else {
            return if root == checkout {
                self.repository.common_directory.join("hooks")
            } else {
                root.join(".git/hooks")
            };
        };
        self.git
            .environment()
            .with_cwd(root)
            .resolve_path(copy::replace_path(path, checkout, root))
    }

    /// Lists the directories of the user's repository from which workspaces read objects.
    pub async fn list_shared_object_directories(&self) -> Result<Vec<PathBuf>> {
        let mut directories = Vec::new();
        let mut repositories = vec![self.repository.clone()];
        while let Some(repository) = repositories.pop() {
            directories.extend(
                ["objects", "lfs/objects"].map(|name| repository.common_directory.join(name)),
            );
            repositories.extend(submodule::list_initialized_submodules(&repository).await?);
        }
        Ok(directories)
    }

    /// Returns the tree of `commit` with `files` as they are in the user's checkout.
    pub async fn snapshot_checkout_files(
        &self,
        commit: &ObjectId,
        files: &[PathBuf],
    ) -> Result<ObjectId> {
        let index = self.directory.join("checkout-index");
        copy::remove_path(&index.with_extension("lock"))?;
        let git = self.git.with_working_tree(&self.repository.root, &index);
        git.command("read-tree").arg(commit).run().await?;
        git.command("update-index --add --remove -z --stdin")
            .with_input_records(files)
            .run()
            .await?;
        Ok(git.command("write-tree").run().await?.to_object_id())
    }

    /// Copies `commit` to the user's repository and moves `branch` to it.
    ///
    /// Fails unless the branch is at `expected_tip`. `None` requires that it does not exist.
    pub async fn publish_commit(
        &self,
        branch: &str,
        commit: &ObjectId,
        expected_tip: Option<&ObjectId>,
    ) -> Result<()> {
        let git = &self.repository.git;
        // Version 2 of the protocol serves a commit that no ref names.
        let overrides =
            "'protocol.version=2' 'protocol.file.allow=always' 'fetch.writeCommitGraph=false'";
        let fetch = git.with_variable("GIT_CONFIG_PARAMETERS", overrides).command(
            "fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules --no-auto-maintenance",
        );
        tokio::try_join!(
            fetch.arg(&self.directory).arg(commit).run(),
            self.repository.require_branch_not_checked_out(branch)
        )?;
        self.publish_lfs_objects(commit).await?;
        self.repository
            .update_branch(branch, commit, expected_tip)
            .await
    }

    /// Copies the LFS objects to which `commit` adds a pointer, compared with its first parent.
    async fn publish_lfs_objects(&self, commit: &ObjectId) -> Result<()> {
        if !self.directory.join("lfs/objects").exists() {
            return Ok(());
        }
        let show = self
            .git
            .command("diff-tree -r --patch --root --diff-merges=first-parent --unified=0");
        let diff = show.arg(commit).run().await?.to_text();
        let is_oid =
            |oid: &&str| oid.len() == 64 && oid.bytes().all(|byte| byte.is_ascii_hexdigit());
        for oid in diff
            .lines()
            .filter_map(|line| line.strip_prefix(LFS_OID_PREFIX))
            .filter(is_oid)
        {
            let name = format!("lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
            let source = self.directory.join(&name);
            let target = self.repository.common_directory.join(&name);
            if source.exists() && !target.exists() {
                let partial = target.with_extension("partial");
                let copy_object = move || {
                    copy::copy_tree(
                        &source,
                        &partial,
                        CopyMethod::ReflinkOrCopy,
                        SystemTime::now(),
                    )?;
                    std::fs::File::open(&partial)
                        .and_then(|file| file.sync_all())
                        .and_then(|()| std::fs::rename(&partial, &target))
                        .and_then(|()| sync_directory(get_parent_directory(&target)))
                        .map_err(Error::map_io("write", &target))
                };
                rowel_process::run_blocking(copy_object).await?;
            }
        }
        Ok(())
    }
}
