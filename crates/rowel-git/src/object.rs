//! Commits, trees and blobs.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::command::{GitOutput, parse_path};
use crate::{GitContext, Result};

const ABBREVIATED_LENGTH: usize = 10;

/// The hexadecimal name of a git object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub(crate) String);

impl ObjectId {
    /// Returns the first 10 hexadecimal digits.
    pub fn to_short_hex(&self) -> &str {
        self.0.get(..ABBREVIATED_LENGTH).unwrap_or(&self.0)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl AsRef<OsStr> for ObjectId {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}

impl GitOutput {
    pub(crate) fn to_object_id(&self) -> ObjectId {
        ObjectId(self.to_text())
    }
}

/// The mode of a tree entry. It displays in octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileMode(u32);

impl FileMode {
    /// The mode of a path that does not exist on one side of a diff.
    pub const ABSENT: Self = Self(0);
    /// A tree.
    pub const DIRECTORY: Self = Self(0o040000);
    /// A symbolic link.
    pub const SYMLINK: Self = Self(0o120000);
    /// A submodule's commit.
    pub const GITLINK: Self = Self(0o160000);

    pub(crate) fn parse(octal: &str) -> Option<Self> {
        u32::from_str_radix(octal, 8).ok().map(Self)
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:06o}", self.0)
    }
}

/// An entry of a tree or of an index.
pub(crate) struct TreeEntry {
    pub mode: FileMode,
    pub id: ObjectId,
    pub path: PathBuf,
}

impl TreeEntry {
    /// Parses a record of `ls-tree` or of `ls-files --stage`. The id is the field with `id_index`.
    pub fn parse(record: &[u8], id_index: usize) -> Option<Self> {
        let tab = record.iter().position(|&byte| byte == b'\t')?;
        let fields: Vec<_> = str::from_utf8(&record[..tab]).ok()?.split(' ').collect();
        let id = ObjectId((*fields.get(id_index)?).to_owned());
        Some(Self {
            mode: FileMode::parse(fields[0])?,
            id,
            path: parse_path(&record[tab + 1..]),
        })
    }
}

impl GitContext {
    /// Returns the id of the object that `revision` names, or `None` if there is none.
    pub async fn resolve_revision(&self, revision: &str) -> Result<Option<ObjectId>> {
        let output = self
            .command("rev-parse --verify --quiet --end-of-options")
            .arg(revision)
            .run_predicate()
            .await?;
        Ok(output.is_success.then(|| output.to_object_id()))
    }

    /// Returns the id of the root tree of `commit`.
    pub async fn get_tree(&self, commit: &ObjectId) -> Result<ObjectId> {
        Ok(self
            .command("rev-parse --verify")
            .arg(format!("{commit}^{{tree}}"))
            .run()
            .await?
            .to_object_id())
    }

    /// Returns true if `ancestor` is reachable from `descendant`, or equals it.
    pub async fn is_ancestor(&self, ancestor: &ObjectId, descendant: &ObjectId) -> Result<bool> {
        Ok(ancestor == descendant
            || self
                .command("merge-base --is-ancestor")
                .args([ancestor, descendant])
                .run_predicate()
                .await?
                .is_success)
    }

    /// Returns the newest ancestor of `commit` that one of `revisions` contains.
    pub async fn find_merge_base(
        &self,
        commit: &ObjectId,
        revisions: &[&str],
    ) -> Result<Option<ObjectId>> {
        let output = self
            .command("merge-base")
            .arg(commit)
            .args(revisions)
            .run_predicate()
            .await?;
        Ok(output.is_success.then(|| output.to_object_id()))
    }

    /// Creates a commit object and returns its id. No ref is updated.
    pub async fn create_commit(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        let parents = parents.iter().flat_map(|parent| ["-p", &parent.0]);
        let input = format!("{}\n", message.trim().replace('\0', "")).into_bytes();
        Ok(self
            .command("commit-tree")
            .arg(tree)
            .args(parents)
            .input(input)
            .run()
            .await?
            .to_object_id())
    }

    /// Returns the content of `path` in `tree`, or `None` if it has no such entry.
    pub async fn read_file(&self, tree: &ObjectId, path: &Path) -> Result<Option<String>> {
        let Some(id) = self
            .resolve_revision(&format!("{tree}:{}", path.display()))
            .await?
        else {
            return Ok(None);
        };
        Ok(Some(
            self.command("cat-file -p").arg(id).run().await?.to_text(),
        ))
    }

    /// Returns true if a file of `tree` contains `text`, which is one line.
    pub async fn contains_text(&self, tree: &ObjectId, text: &str) -> Result<bool> {
        // On stdin, because other users can read a command line.
        Ok(self
            .command("grep --quiet --fixed-strings -f -")
            .arg(tree)
            .input(text.into())
            .run_predicate()
            .await?
            .is_success)
    }

    /// Returns the size of the object `id` in bytes.
    pub async fn get_object_size(&self, id: &ObjectId) -> Result<u64> {
        Ok(self
            .command("cat-file -s")
            .arg(id)
            .run()
            .await?
            .to_text()
            .parse()
            .unwrap_or(u64::MAX))
    }

    /// Lists the directories and submodules of `tree`, at any depth.
    pub(crate) async fn list_directories(&self, tree: &ObjectId) -> Result<Vec<TreeEntry>> {
        let output = self
            .command("ls-tree -r -d -z --full-tree")
            .arg(tree)
            .run()
            .await?;
        Ok(output
            .split_records()
            .filter_map(|record| TreeEntry::parse(record, 2))
            .collect())
    }

    /// Returns the tree of `commit` without `removed` and with `entries`.
    ///
    /// Unlike `write-tree`, this reads no index, so its time does not depend on the size of the
    /// repository.
    pub(crate) async fn edit_tree(
        &self,
        commit: &ObjectId,
        removed: &[&Path],
        entries: &[TreeEntry],
    ) -> Result<ObjectId> {
        let mut script =
            format!("commit refs/scratch\ncommitter rowel <> 0 +0000\ndata 0\nfrom {commit}\n");
        script.extend(
            removed
                .iter()
                .map(|path| format!("D {}\n", quote_path(path))),
        );
        script.extend(
            entries.iter().map(|TreeEntry { mode, id, path }| {
                format!("M {mode} {id} {}\n", quote_path(path))
            }),
        );
        // `ls` prints the root tree. After `reset`, no ref is written.
        script += "ls \"\"\n\nreset refs/scratch\n\n";
        let output = self
            .command("fast-import --quiet")
            .input(script.into_bytes())
            .run()
            .await?;
        match TreeEntry::parse(&output.stdout, 2) {
            Some(root) => Ok(root.id),
            // `ls` reports an empty tree as missing.
            None => Ok(self.command("mktree").run().await?.to_object_id()),
        }
    }
}

/// Returns `path` as a C string literal, which git accepts wherever it reads a path from text.
pub(crate) fn quote_path(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    format!(
        "\"{}\"",
        path.as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
}
