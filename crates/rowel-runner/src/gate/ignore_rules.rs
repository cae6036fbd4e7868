//! Finds the files that a change can add only because it removes a rule from a `.gitignore`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rowel_core::StrExt;
use rowel_git::{ChangeKind, DiffEntry, FilePatch, ObjectId};

use super::CommitCandidate;
use crate::Result;

pub struct ChangedIgnoreRules<'r> {
    /// The directory of each changed `.gitignore`, with its old rules and its new ones.
    files: Vec<(&'r Path, Gitignore, Gitignore)>,
}

impl<'r> ChangedIgnoreRules<'r> {
    pub async fn load(candidate: &CommitCandidate<'_>, patches: &'r [FilePatch]) -> Result<Self> {
        let mut files = Vec::new();
        for path in patches
            .iter()
            .map(|patch| &patch.change.path)
            .filter(|path| path.ends_with(".gitignore"))
        {
            let read_rules = async |tree: &ObjectId| {
                let text = candidate
                    .workspace
                    .get_git()
                    .read_file(tree, path)
                    .await?
                    .unwrap_or_default();
                let mut builder = GitignoreBuilder::new("");
                for line in text.strip_bom().lines() {
                    // git skips an invalid pattern too.
                    if builder.add_line(None, line).is_err() {
                        tracing::debug!(?path, "skipping an invalid ignore pattern");
                    }
                }
                Ok::<_, crate::Error>(builder.build().unwrap_or(Gitignore::empty()))
            };
            let directory = path.parent().unwrap_or(path);
            files.push((
                directory,
                read_rules(&candidate.parent).await?,
                read_rules(&candidate.snapshot.tree).await?,
            ));
        }
        Ok(Self { files })
    }

    /// Returns true if `change` adds a file that the old rules ignore, and that no new `!` rule
    /// includes.
    pub fn is_unignored(&self, change: &DiffEntry) -> bool {
        change.get_kind() == ChangeKind::Added
            && self.files.iter().any(|(directory, old, new)| {
                change.path.strip_prefix(directory).is_ok_and(|path| {
                    old.matched_path_or_any_parents(path, false).is_ignore()
                        && !new.matched_path_or_any_parents(path, false).is_whitelist()
                })
            })
    }
}
