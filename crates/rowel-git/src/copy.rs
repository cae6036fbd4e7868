//! Copying and removing directory trees.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::{Error, Result};

/// How [`copy_tree`] copies the content of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyMethod {
    /// Fails on a file system without reflinks.
    Reflink,
    /// Falls back to a byte copy on a file system without reflinks.
    ReflinkOrCopy,
}

/// Copies the file or directory `source` to `target`. Symbolic links below `source` stay links.
///
/// Each file keeps its modification time, limited to `max_modified`.
pub fn copy_tree(
    source: &Path,
    target: &Path,
    method: CopyMethod,
    max_modified: SystemTime,
) -> Result<()> {
    let mut has_reflinks = true;
    let mut copy_entry = |entry: walkdir::DirEntry| -> io::Result<()> {
        let relative = entry
            .path()
            .strip_prefix(source)
            .map_err(io::Error::other)?;
        let target = if entry.depth() == 0 {
            target.to_owned()
        } else {
            target.join(relative)
        };
        let metadata = if entry.depth() == 0 {
            source.metadata()?
        } else {
            entry.path().symlink_metadata()?
        };
        if metadata.is_dir() {
            fs::create_dir_all(&target)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(entry.path())?, &target)?;
        } else if metadata.is_file() {
            if has_reflinks && let Err(error) = reflink_copy::reflink(entry.path(), &target) {
                tracing::debug!(?source, %error, "cannot create reflinks");
                has_reflinks = false;
            }
            match (has_reflinks, method) {
                (true, _) => fs::set_permissions(&target, metadata.permissions())?,
                (false, CopyMethod::ReflinkOrCopy) => {
                    fs::copy(entry.path(), &target)?;
                }
                (false, CopyMethod::Reflink) => return Err(ErrorKind::Unsupported.into()),
            }
            File::open(&target)?.set_modified(metadata.modified()?.min(max_modified))?;
        }
        Ok(())
    };
    let mut copy_entries = || {
        if let Some(parent) = target.parent() {
            fs::create_dir_all(parent)?;
        }
        for entry in WalkDir::new(source) {
            copy_entry(entry?)?;
        }
        Ok(())
    };
    copy_entries().map_err(Error::map_io("copy", source))
}

/// Removes a file, a link or a directory tree. A missing `path` is not an error.
pub fn remove_path(path: &Path) -> Result<()> {
    let result = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Go's module cache and some test suites create read-only directories.
            for entry in WalkDir::new(path)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_dir())
            {
                fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
    };
    result.map_err(Error::map_io("remove", path))
}

/// Returns the total size of the files at or below `path`, or `None` as soon as it exceeds
/// `max_bytes`.
pub fn get_tree_size(path: &Path, max_bytes: u64) -> Option<u64> {
    let mut sizes = WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter_map(|entry| Some(entry.metadata().ok()?.len()));
    sizes.try_fold(0, |total, size| {
        Some(total + size).filter(|&total| total <= max_bytes)
    })
}

/// Replaces each occurrence of the path `old` in `text` with `new`. `/a/shop` does not match
/// `/a/shop-2`.
pub fn replace_path(text: &str, old: &Path, new: &Path) -> String {
    let old = old.to_string_lossy();
    let new = new.to_string_lossy();
    let is_name_character =
        |character: char| character.is_alphanumeric() || "-_.".contains(character);
    let mut replaced = String::new();
    let mut copied_length = 0;
    for (start, _) in text.match_indices(&*old) {
        let end = start + old.len();
        if !text[..start].ends_with(is_name_character)
            && !text[end..].starts_with(is_name_character)
        {
            replaced += &text[copied_length..start];
            replaced += &new;
            copied_length = end;
        }
    }
    replaced + &text[copied_length..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_path_matches_only_whole_paths() {
        let text = "/a/shop/bin:/a/shop-2:/b/a/shop:'/a/shop' file:///a/shop";
        let expected = "/w/bin:/a/shop-2:/b/a/shop:'/w' file:///w";
        assert_eq!(
            replace_path(text, Path::new("/a/shop"), Path::new("/w")),
            expected
        );
    }
}
