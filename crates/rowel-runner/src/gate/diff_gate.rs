//! The rules that each changed path must satisfy before it is committed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rowel_git::{ChangeKind, DiffEntry, FileMode, FilePatch, GitContext};

use super::CommitCandidate;
use super::ignore_rules::ChangedIgnoreRules;
use super::protected_paths::ProtectedPaths;
use crate::Result;
use crate::project_paths::normalize_path;
use crate::test_flags::is_in_test_directory;

const MAX_FILE_BYTES: u64 = 10_000_000;
/// The first bytes of ELF and 64-bit Mach-O files.
const EXECUTABLE_SIGNATURES: [[u8; 4]; 2] = [*b"\x7fELF", [0xcf, 0xfa, 0xed, 0xfe]];
const UNIGNORED_FILE_REASON: &str = "git ignored it before the change to .gitignore; restore that rule, or include a source file with a rule that starts with `!`";

/// Returns one line for each violation, which starts with the path.
pub async fn list_violations(candidate: &CommitCandidate<'_>) -> Result<Vec<String>> {
    let workspace = candidate.workspace;
    let git = candidate.workspace.get_git();
    let protected_paths = ProtectedPaths::new(candidate)?;
    let mut violations = Vec::new();
    let patches = git
        .list_patches(&candidate.parent, &candidate.snapshot.tree)
        .await?;
    let ignore_rules = ChangedIgnoreRules::load(candidate, &patches).await?;
    for patch in &patches {
        let change = &patch.change;
        let is_unignored =
            ignore_rules.is_unignored(change) && !workspace.was_reported_as_ignored(&change.path);
        let generated_file_reason = is_unignored
            .then(|| UNIGNORED_FILE_REASON.to_owned())
            .or_else(|| check_tool_output_file(workspace.get_root(), change));
        let reasons = [
            protected_paths.check_change(change).await?,
            check_link(patch),
            generated_file_reason.filter(|_| !protected_paths.is_named_by_task(&change.path)),
            check_size(git, workspace.get_root(), change).await?,
            workspace
                .workspaces
                .known_secrets
                .check_patch(git, &candidate.parent, patch)
                .await?,
        ];
        let path = workspace.workspaces.paths.to_project_path(&change.path);
        violations.extend(
            reasons
                .into_iter()
                .flatten()
                .map(|reason| format!("{}: {reason}", path.display())),
        );
    }
    Ok(violations)
}

/// Returns the reason to reject a new file that a compiler, `patch` or `nohup` has created. Test
/// directories are exempt.
fn check_tool_output_file(root: &Path, change: &DiffEntry) -> Option<String> {
    let path = &change.path;
    if change.get_kind() != ChangeKind::Added
        || change.new_mode == FileMode::SYMLINK
        || is_in_test_directory(path)
    {
        return None;
    }
    let mut signature = [0; 4];
    let is_compiled = File::open(root.join(path))
        .and_then(|mut file| file.read_exact(&mut signature))
        .is_ok()
        && EXECUTABLE_SIGNATURES.contains(&signature);
    let is_temporary_file = path.ends_with("nohup.out")
        || path
            .extension()
            .is_some_and(|extension| extension == "orig" || extension == "rej");
    (is_compiled || is_temporary_file)
        .then(|| "it is the output of a tool, not source; delete it".into())
}

fn check_link(patch: &FilePatch) -> Option<String> {
    let DiffEntry {
        path,
        old_mode,
        new_mode,
        ..
    } = &patch.change;
    if *new_mode == FileMode::GITLINK && old_mode != new_mode {
        return Some("it is a nested git repository; remove its .git, or all of it".into());
    }
    let target = patch
        .iter_added_lines()
        .next()
        .filter(|_| *new_mode == FileMode::SYMLINK)?;
    let is_inside = normalize_path(&path.parent()?.join(target))
        .is_some_and(|resolved| !resolved.starts_with(".git"));
    (!is_inside).then(|| {
        format!("it is a symbolic link to {target}; only a relative link inside the repository is allowed")
    })
}

/// Returns the reason to reject a file above `MAX_FILE_BYTES`. LFS pointers, and files that already
/// exceeded the limit, pass.
async fn check_size(git: &GitContext, root: &Path, change: &DiffEntry) -> Result<Option<String>> {
    let is_large_on_disk = root
        .join(&change.path)
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES);
    if !is_large_on_disk || change.get_kind() == ChangeKind::Deleted {
        return Ok(None);
    }
    let was_large = change.get_kind() == ChangeKind::Modified
        && git.get_object_size(&change.old_id).await? > MAX_FILE_BYTES;
    let byte_count = git.get_object_size(&change.new_id).await?;
    Ok((byte_count > MAX_FILE_BYTES && !was_large)
        .then(|| format!("it is {byte_count} bytes; maximum outside Git LFS is {MAX_FILE_BYTES}")))
}
