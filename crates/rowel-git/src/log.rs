//! The history of files.

use std::ffi::OsString;

use crate::{GitContext, ObjectId, Result};

/// A commit with one parent, and what it adds to the selected files.
#[derive(Clone, Debug)]
pub struct FileEdit {
    /// The commit.
    pub commit: ObjectId,
    /// Its parent.
    pub parent: ObjectId,
    /// The added lines, without their `+`.
    pub added_lines: Vec<String>,
}

impl GitContext {
    /// Lists the ancestors of `tip` that modify an existing file that matches one of `pathspecs`,
    /// oldest first. Merge commits are omitted.
    pub async fn list_file_edits(
        &self,
        tip: &ObjectId,
        pathspecs: &[OsString],
    ) -> Result<Vec<FileEdit>> {
        let log = self
            .command("log --no-merges --full-history --topo-order --reverse --diff-filter=M --patch --unified=0")
            .args("--no-renames --no-follow --no-color --no-ext-diff --no-show-signature --no-notes".split(' '))
            .arg("--format=%x00%H %P");
        let output = log.arg(tip).arg("--").args(pathspecs).run().await?;
        let parse_entry = |entry: &str| {
            let mut lines = entry.lines();
            let (commit, parent) = lines.next()?.split_once(' ')?;
            let added_lines = lines
                .filter(|line| !line.starts_with("+++ "))
                .filter_map(|line| line.strip_prefix('+'));
            Some(FileEdit {
                commit: ObjectId(commit.to_owned()),
                parent: ObjectId(parent.to_owned()),
                added_lines: added_lines.map(str::to_owned).collect(),
            })
        };
        Ok(output
            .to_text()
            .split('\0')
            .filter_map(parse_entry)
            .collect())
    }
}
