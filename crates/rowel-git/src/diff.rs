//! Differences between trees.

use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use crate::command::{GitOutput, parse_path};
use crate::{FileMode, GitContext, ObjectId, Result};

/// The status of a path in a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The path exists only in the new tree.
    Added,
    /// The content or the mode differs.
    Modified,
    /// The path exists only in the old tree.
    Deleted,
}

/// A changed path, relative to the root of the repository. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiffEntry {
    /// The path of the entry.
    pub path: PathBuf,
    /// [`FileMode::ABSENT`] if the path was added.
    pub old_mode: FileMode,
    /// [`FileMode::ABSENT`] if the path was deleted.
    pub new_mode: FileMode,
    /// All zeros if the path was added.
    pub old_id: ObjectId,
    /// All zeros if the path was deleted, or if the new side is an unstaged file.
    pub new_id: ObjectId,
}

impl DiffEntry {
    /// Returns the kind of the change, derived from its modes.
    pub fn get_kind(&self) -> ChangeKind {
        match (self.old_mode, self.new_mode) {
            (FileMode::ABSENT, _) => ChangeKind::Added,
            (_, FileMode::ABSENT) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

impl GitOutput {
    /// Parses the output of a diff command with `--raw -z`.
    pub(crate) fn to_changes(&self) -> Vec<DiffEntry> {
        let entries = self.to_renamed_changes().into_iter();
        entries.map(|(_, change)| change).collect()
    }

    /// Like [`Self::to_changes`], with the old path of each renamed file.
    fn to_renamed_changes(&self) -> Vec<(Option<PathBuf>, DiffEntry)> {
        let mut records = self.split_records();
        let parse_next = || {
            let fields = str::from_utf8(records.next()?).ok()?.strip_prefix(':')?;
            let (old_mode, new_mode, old_id, new_id, status) = fields.split(' ').next_tuple()?;
            let old_path = if status.starts_with('R') {
                records.next()
            } else {
                None
            };
            let change = DiffEntry {
                path: parse_path(records.next()?),
                old_mode: FileMode::parse(old_mode)?,
                new_mode: FileMode::parse(new_mode)?,
                old_id: ObjectId(old_id.to_owned()),
                new_id: ObjectId(new_id.to_owned()),
            };
            Some((old_path.map(parse_path), change))
        };
        std::iter::from_fn(parse_next).collect()
    }
}

/// A change and its unified diff.
#[derive(Clone, Debug)]
pub struct FilePatch {
    /// The path, modes and object ids.
    pub change: DiffEntry,
    /// The path from which the file was renamed. Only [`GitContext::list_patches_with_renames`] sets it.
    pub old_path: Option<PathBuf>,
    /// The unified diff, starting with its `diff --git` header.
    pub text: String,
}

impl FilePatch {
    fn iter_hunk_lines(&self) -> impl Iterator<Item = &str> {
        self.text
            .lines()
            .skip_while(|line| !line.starts_with("@@ "))
    }

    /// Returns the added lines without their `+`.
    pub fn iter_added_lines(&self) -> impl Iterator<Item = &str> {
        self.iter_hunk_lines()
            .filter_map(|line| line.strip_prefix('+'))
    }

    /// Returns the removed lines without their `-`.
    pub fn iter_removed_lines(&self) -> impl Iterator<Item = &str> {
        self.iter_hunk_lines()
            .filter_map(|line| line.strip_prefix('-'))
    }

    /// Returns the number, in the new file, of the first changed line.
    pub fn find_first_changed_line(&self) -> Option<usize> {
        let mut lines = self.iter_hunk_lines();
        let start: usize = lines
            .next()?
            .split_once(" +")?
            .1
            .split([',', ' '])
            .next()?
            .parse()
            .ok()?;
        Some(start.max(1) + lines.take_while(|line| line.starts_with(' ')).count())
    }
}

impl GitContext {
    /// Lists the paths that differ between `old` and `new`, which are trees or commits.
    pub async fn list_changes(&self, old: &ObjectId, new: &ObjectId) -> Result<Vec<DiffEntry>> {
        if old == new {
            return Ok(Vec::new());
        }
        Ok(self
            .command("diff-tree -r -z --no-renames --ignore-submodules=none")
            .args([old, new])
            .run()
            .await?
            .to_changes())
    }

    /// Lists the changes like [`Self::list_changes`], each with its diff. A file above 10 MiB is
    /// treated as binary.
    pub async fn list_patches(&self, old: &ObjectId, new: &ObjectId) -> Result<Vec<FilePatch>> {
        self.run_diff(old, new, "--no-renames").await
    }

    /// Like [`Self::list_patches`], but a deleted and a similar added file are one modification.
    pub async fn list_patches_with_renames(
        &self,
        old: &ObjectId,
        new: &ObjectId,
    ) -> Result<Vec<FilePatch>> {
        self.run_diff(old, new, "--find-renames").await
    }

    async fn run_diff(
        &self,
        old: &ObjectId,
        new: &ObjectId,
        rename_option: &str,
    ) -> Result<Vec<FilePatch>> {
        let git = self.with_variable("GIT_CONFIG_PARAMETERS", "'core.bigFileThreshold=10m'");
        let run = |format: &'static str| {
            let command = git.command("diff-tree -r --ignore-submodules=none");
            command.args([format, rename_option]).args([old, new]).run()
        };
        let (changes, diff) = tokio::try_join!(run("-z"), run("--patch"))?;
        let diff = format!("\n{}", diff.to_text());
        // Each line of a hunk has a prefix, so only a file's header starts like this.
        let mut sections = diff.split("\ndiff --git ").skip(1).peekable();
        let to_patch = |(old_path, change)| {
            let section = sections.next().unwrap_or_default();
            let mut text = format!("diff --git {section}\n");
            // A change of type is printed as a deletion and an addition, under the same header.
            if let Some(addition) =
                sections.next_if(|next| next.lines().next() == section.lines().next())
            {
                text = format!("diff --git {addition}\n");
            }
            FilePatch {
                change,
                old_path,
                text,
            }
        };
        Ok(changes
            .to_renamed_changes()
            .into_iter()
            .map(to_patch)
            .collect())
    }
}
