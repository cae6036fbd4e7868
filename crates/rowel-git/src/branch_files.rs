//! Reads branches and their files for queries that must be fast. All functions block.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{FileMode, GitContext, ObjectId, Result};

const BRANCH_NAMESPACE: &str = "refs/heads/";

/// HEAD, and the branches in one directory of `refs/heads`.
#[derive(Debug, Default)]
pub struct BranchTips {
    /// The path from the top of the working tree to the directory of the [`GitContext`].
    pub prefix: PathBuf,
    /// `None` if HEAD names no commit.
    pub head: Option<ObjectId>,
    /// The tips, by branch name.
    pub tips: BTreeMap<String, ObjectId>,
}

impl GitContext {
    /// Reads the branches directly under `directory`, which ends with `/`. The result is empty
    /// outside a repository.
    ///
    /// Starts no process, unless the repository stores its refs in a reftable.
    pub fn read_branch_tips(&self, directory: &str) -> Result<BranchTips> {
        let mut ancestors = self.directory().ancestors();
        let Some(root) = ancestors.find(|ancestor| ancestor.join(".git").exists()) else {
            return Ok(BranchTips::default());
        };
        let git_directory = read_line(&root.join(".git"))
            .and_then(|line| Some(root.join(line.strip_prefix("gitdir:")?.trim())))
            .unwrap_or_else(|| root.join(".git"));
        let common_directory =
            git_directory.join(read_line(&git_directory.join("commondir")).unwrap_or_default());
        let is_reftable = common_directory.join("reftable").is_dir();

        // Loose refs come first: `git pack-refs` deletes them after it has written `packed-refs`.
        let namespace = format!("{BRANCH_NAMESPACE}{directory}");
        let mut refs = BTreeMap::new();
        for entry in fs::read_dir(common_directory.join(&namespace))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = format!("{namespace}{}", entry.file_name().to_string_lossy());
            refs.extend(read_object_id(&entry.path()).map(|id| (name, id)));
        }
        let head_name = read_line(&git_directory.join("HEAD"))
            .and_then(|line| Some(line.strip_prefix("ref:")?.trim().to_owned()))
            .filter(|_| !is_reftable);
        let head_path = match &head_name {
            Some(name) => common_directory.join(name),
            None => git_directory.join("HEAD"),
        };
        let mut head = read_object_id(&head_path);

        let listing = if is_reftable {
            self.command("show-ref --head --heads")
                .run_blocking()?
                .stdout
        } else {
            fs::read(common_directory.join("packed-refs")).unwrap_or_default()
        };
        let listing = String::from_utf8_lossy(&listing);
        for (id, name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if name.starts_with(&namespace) {
                refs.entry(name.to_owned())
                    .or_insert_with(|| ObjectId(id.into()));
            }
            if name == head_name.as_deref().unwrap_or("HEAD") {
                head.get_or_insert_with(|| ObjectId(id.into()));
            }
        }
        Ok(BranchTips {
            prefix: self
                .directory()
                .strip_prefix(root)
                .unwrap_or(Path::new(""))
                .into(),
            head,
            tips: refs
                .into_iter()
                .map(|(name, id)| (name[BRANCH_NAMESPACE.len()..].to_owned(), id))
                .collect(),
        })
    }

    /// Returns the uncommitted files under `directories` that `tip` has changed since it left
    /// `head`, over which git refuses to merge it. Paths are relative to the working tree's top.
    pub fn list_merge_obstacles<'d>(
        &self,
        (head, tip): (&ObjectId, &ObjectId),
        directories: impl IntoIterator<Item = &'d Path>,
    ) -> Result<Vec<String>> {
        let status = self
            .with_variable("GIT_LITERAL_PATHSPECS", "1")
            .with_variable("GIT_OPTIONAL_LOCKS", "0")
            .command("status --porcelain -z --no-renames --untracked-files=all --")
            .args(directories)
            .run_blocking()?;
        // An entry is two status letters, a space and the path.
        let mut paths: Vec<_> = String::from_utf8_lossy(&status.stdout)
            .split('\0')
            .filter_map(|entry| Some(entry.get(3..)?.to_owned()))
            .collect();
        if !paths.is_empty() {
            let changes = self
                .command("diff-tree -r -z --no-renames --merge-base")
                .args([head, tip])
                .run_blocking()?
                .to_changes();
            paths.retain(|path| changes.iter().any(|change| change.path == Path::new(path)));
        }
        Ok(paths)
    }

    /// Returns the path and text of each regular file that `tip` has changed since it left `head`,
    /// and whose path satisfies `predicate`. Paths are relative to this context's directory.
    ///
    /// A file is omitted if a commit of `head` has had the same content, as after a squash merge.
    pub fn read_unmerged_files(
        &self,
        head: &ObjectId,
        tip: &ObjectId,
        predicate: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, String)>> {
        let mut changes = self
            .command("diff-tree -r -z --no-renames --relative --merge-base")
            .args([head, tip])
            .run_blocking()?
            .to_changes();
        let other_modes = [FileMode::ABSENT, FileMode::SYMLINK, FileMode::GITLINK];
        changes.retain(|change| !other_modes.contains(&change.new_mode) && predicate(&change.path));
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let head_changes = self
            .with_variable("GIT_LITERAL_PATHSPECS", "1")
            .command("log --format= --raw --no-abbrev --no-renames --no-show-signature")
            .arg(format!("{tip}..{head}"))
            .arg("--")
            .args(changes.iter().map(|change| &change.path))
            .run_blocking()?
            .to_text();
        changes.retain(|change| !head_changes.contains(&change.new_id.0));

        let ids: String = changes
            .iter()
            .map(|change| format!("{}\n", change.new_id))
            .collect();
        let output = self
            .command("cat-file --batch")
            .input(ids.into_bytes())
            .run_blocking()?;
        let mut remaining = output.stdout.as_slice();
        Ok(changes
            .into_iter()
            .filter_map(|change| Some((change.path, take_batch_object(&mut remaining)?)))
            .collect())
    }
}

/// Removes the first entry of the output of `cat-file --batch`, and returns its content. Returns
/// `None` for a missing object.
fn take_batch_object(output: &mut &[u8]) -> Option<String> {
    let header_length = output.iter().position(|&byte| byte == b'\n')?;
    let header = str::from_utf8(output.split_off(..=header_length)?).ok()?;
    let byte_count: usize = header.trim_end().rsplit(' ').next()?.parse().ok()?;
    let content = output.split_off(..=byte_count)?;
    Some(String::from_utf8_lossy(&content[..byte_count]).into_owned())
}

/// Returns the trimmed text of `path`, or `None` if it is not a small, readable file.
fn read_line(path: &Path) -> Option<String> {
    const MAX_FILE_BYTES: usize = 8 << 10;
    Some(
        rowel_store::file::read_text(path, MAX_FILE_BYTES)
            .ok()?
            .trim()
            .to_owned(),
    )
}

fn read_object_id(path: &Path) -> Option<ObjectId> {
    read_line(path)
        .filter(|line| !line.is_empty() && line.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .map(ObjectId)
}
