//! Writes several files so that an error restores all of them, and a crash leaves none partially
//! written.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rowel_store::file::{
    AtomicFile, NewFilePermissions, get_parent_directory, remove_stale_temp_files, sync_directory,
};

use crate::{Error, PlanLayout};

/// Each temporary file holds a file descriptor, and macOS allows a process 256 by default.
const MAX_OPEN_TEMP_FILES: usize = 128;

/// The content of a path.
enum PathContent {
    File(Vec<u8>),
    Link(PathBuf),
    Missing,
}

struct FileChange {
    path: PathBuf,
    old: PathContent,
    new: PathContent,
}

/// Writes `files`, where `None` removes a file. `renames` pairs each old path with its new path.
pub fn write_files(
    layout: &PlanLayout,
    files: &BTreeMap<PathBuf, Option<String>>,
    renames: &[(PathBuf, PathBuf)],
) -> Result<(), Error> {
    let changes = list_changes(layout, files, renames)?;
    let plan_directories = layout
        .iter_directories()
        .map(|directory| layout.root.join(directory));
    let directories: BTreeSet<_> = changes
        .iter()
        .map(|change| get_parent_directory(&change.path).to_owned())
        .chain(plan_directories)
        .collect();
    for directory in directories.iter() {
        remove_stale_temp_files(directory);
    }

    let mut applied = Vec::new();
    apply_changes(&changes, &mut applied).map_err(|(path, error)| {
        for FileChange { path, old, .. } in applied.into_iter().rev() {
            if let Err(error) = old
                .create_temp_file(path)
                .and_then(|temp_file| old.write_to_path(path, temp_file))
            {
                tracing::warn!(?path, %error, "cannot restore the file after a failed edit");
            }
        }
        Error::map_io("write", path.strip_prefix(&layout.root).unwrap_or(path))(error)
    })
}

fn list_changes(
    layout: &PlanLayout,
    files: &BTreeMap<PathBuf, Option<String>>,
    renames: &[(PathBuf, PathBuf)],
) -> Result<Vec<FileChange>, Error> {
    let mut entries = Vec::new();
    for (name, content) in files {
        let Some(content) = content else {
            entries.push((layout.root.join(name), PathContent::Missing));
            continue;
        };
        // A renamed link keeps its target.
        let old_name = renames
            .iter()
            .find(|(_, new_name)| new_name == name)
            .map(|(old_name, _)| old_name);
        let old_link =
            old_name.and_then(|name| Some((name, layout.root.join(name).read_link().ok()?)));
        let target = layout
            .resolve_write_target(old_link.as_ref().map_or(name, |(old_name, _)| old_name))?;
        entries.push((target, PathContent::File(content.clone().into_bytes())));
        entries.extend(
            old_link.map(|(_, target)| (layout.root.join(name), PathContent::Link(target))),
        );
    }
    // Removals come last, so that a crash during a rename leaves two copies and not none.
    entries.sort_by_key(|(_, entry)| matches!(entry, PathContent::Missing));
    Ok(entries
        .into_iter()
        .map(|(path, new)| FileChange {
            old: PathContent::from_path(&path),
            path,
            new,
        })
        .collect())
}

/// Adds each change to `applied` once it is made. Writing temporary files first detects a full disk before
/// any change.
fn apply_changes<'c>(
    changes: &'c [FileChange],
    applied: &mut Vec<&'c FileChange>,
) -> Result<(), (&'c Path, io::Error)> {
    for batch in changes.chunks(MAX_OPEN_TEMP_FILES) {
        let temp_files = batch.iter().map(|FileChange { path, new, .. }| {
            new.create_temp_file(path).map_err(|error| (&**path, error))
        });
        for (change, temp_file) in batch.iter().zip(temp_files.collect::<Result<Vec<_>, _>>()?) {
            change
                .new
                .write_to_path(&change.path, temp_file)
                .map_err(|error| (&*change.path, error))?;
            applied.push(change);
        }
    }
    Ok(())
}

impl PathContent {
    fn from_path(path: &Path) -> Self {
        path.read_link()
            .map(Self::Link)
            .or_else(|_| fs::read(path).map(Self::File))
            .unwrap_or(Self::Missing)
    }

    /// Returns `None` unless this is a file.
    fn create_temp_file(&self, path: &Path) -> io::Result<Option<AtomicFile>> {
        let Self::File(content) = self else {
            return Ok(None);
        };
        AtomicFile::with_content(path, content, NewFilePermissions::Anyone).map(Some)
    }

    /// Makes `path` have this content. `temp_file` is the result of [`Self::create_temp_file`].
    fn write_to_path(&self, path: &Path, temp_file: Option<AtomicFile>) -> io::Result<()> {
        match (temp_file, self) {
            (Some(temp_file), _) => return temp_file.persist(),
            (None, Self::Link(target)) => symlink(target, path)?,
            (None, _) if path.symlink_metadata().is_ok() => fs::remove_file(path)?,
            (None, _) => return Ok(()),
        }
        sync_directory(get_parent_directory(path))
    }
}
