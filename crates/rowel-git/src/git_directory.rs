//! Writes the git directory of a private repository, which reads shared objects through
//! `alternates`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::config::GitConfig;
use crate::copy::{self, CopyMethod};
use crate::object::quote_path;
use crate::{Error, Repository, Result};

/// The entries of a git directory that belong to git or Git LFS. Names in upper case do too.
const STANDARD_ENTRIES: &str = "objects refs reftable logs hooks info lfs modules worktrees branches remotes \
    config config.worktree description index packed-refs shallow rr-cache sequencer rebase-merge rebase-apply \
    commondir gitdir locked gc.log gc.pid";
const MAX_FILTER_DATA_BYTES: u64 = 1 << 20;

pub(crate) struct GitDirectory(pub PathBuf);

impl GitDirectory {
    /// Creates or updates the files that git requires, except `HEAD`.
    pub fn initialize_files(
        &self,
        config: &GitConfig,
        object_directories: &[PathBuf],
    ) -> Result<()> {
        // Git LFS looks for its objects next to these directories, and cannot parse a quoted path.
        let format_path = |path: &PathBuf| match path.to_str().filter(|text| !text.contains('\n')) {
            Some(text) => format!("{text}\n"),
            None => format!("{}\n", quote_path(path)),
        };
        self.write_file(
            "objects/info/alternates",
            object_directories
                .iter()
                .map(format_path)
                .collect::<String>(),
        )?;
        fs::create_dir_all(self.0.join("refs/heads")).map_err(Error::map_io("create", &self.0))?;
        self.write_file("config", config.render_file())
    }

    /// Copies the local files of `repository` that affect the content of a working tree.
    ///
    /// These include the unknown entries of its git directory, where filters such as git-crypt keep
    /// keys.
    pub fn copy_local_files(&self, repository: &Repository) -> Result<()> {
        let source = &repository.common_directory;
        let entries = fs::read_dir(source)
            .map_err(Error::map_io("read", source))?
            .flatten();
        let is_filter_data = |name: &String| {
            name.contains(char::is_lowercase)
                && !STANDARD_ENTRIES
                    .split_whitespace()
                    .any(|standard| standard == name)
                && !name.ends_with(".lock")
                && !name.starts_with("sharedindex.")
                && copy::get_tree_size(&source.join(name), MAX_FILTER_DATA_BYTES).is_some()
        };
        let names = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(is_filter_data);
        for name in names.chain(["shallow", "info/exclude", "info/attributes"].map(String::from)) {
            let source = source.join(&name);
            let target = self.0.join(&name);
            copy::remove_path(&target)?;
            if source.exists() {
                copy::copy_tree(
                    &source,
                    &target,
                    CopyMethod::ReflinkOrCopy,
                    SystemTime::now(),
                )?;
            }
        }
        Ok(())
    }

    /// Returns the content of the file `name`, or an empty string if it cannot be read.
    pub fn read_file(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.0.join(name)).unwrap_or_default()
    }

    /// Replaces the file `name` atomically. A symbolic link at `name` is replaced, not followed.
    pub fn write_file(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.0.join(name);
        rowel_store::file::replace_atomically(&path, content.as_ref())
            .map_err(Error::map_io("write", &path))
    }
}
