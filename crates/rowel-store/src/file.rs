//! Size-limited reads of untrusted files, and atomic writes.

mod atomic_file;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rowel_core::StrExt;

pub use self::atomic_file::{AtomicFile, TEMP_FILE_PREFIX, remove_stale_temp_files};

/// Linux's limit.
const MAX_LINK_DEPTH: usize = 40;

/// The permissions of a newly created file.
#[derive(Clone, Copy)]
pub enum NewFilePermissions {
    /// Only the owner can read and write it.
    Owner = 0o600,
    /// The umask determines the permissions.
    Anyone = 0o666,
}

/// Reads `path`. Fails for a file over `max_bytes`, and for a pipe or a device, which could block.
pub fn read_bytes(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > max_bytes as u64 {
        let (size, unit) = if max_bytes >= 1 << 20 {
            (max_bytes >> 20, "MiB")
        } else {
            (max_bytes >> 10, "KiB")
        };
        return Err(io::Error::other(format!(
            "the file has {} bytes; expected at most {size} {unit}",
            metadata.len()
        )));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?
        .take(max_bytes as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads UTF-8 text and keeps its byte order mark, for a file that will be written back.
pub fn read_verbatim(path: &Path, max_bytes: usize) -> io::Result<String> {
    String::from_utf8(read_bytes(path, max_bytes)?).map_err(|_| {
        io::Error::new(
            ErrorKind::InvalidData,
            "invalid UTF-8; save the file as UTF-8",
        )
    })
}

/// Reads UTF-8 text without its byte order mark.
pub fn read_text(path: &Path, max_bytes: usize) -> io::Result<String> {
    Ok(read_verbatim(path, max_bytes)?.strip_bom().to_owned())
}

/// Removes the file at `path`. A missing file is not an error.
pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Returns the text of the file at `path`, or an empty string if it does not exist.
pub(crate) fn read_or_empty(path: &Path) -> io::Result<String> {
    if path.exists() {
        fs::read_to_string(path)
    } else {
        Ok(String::new())
    }
}

/// Returns the entries of `directory`, or none if it does not exist or cannot be read.
pub(crate) fn list_entries(directory: &Path) -> Vec<fs::DirEntry> {
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) => {
            if error.kind() != ErrorKind::NotFound {
                tracing::debug!(?directory, %error, "cannot list a directory");
            }
            return Vec::new();
        }
    };
    let log_error = |error: &io::Error| tracing::debug!(?directory, %error, "skipping an unreadable directory entry");
    entries
        .filter_map(|entry| entry.inspect_err(log_error).ok())
        .collect()
}

/// Creates `path` and its missing ancestors, accessible only to their owner.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
}

/// Replaces `path` atomically and durably. A symbolic link there is replaced; see
/// [`resolve_links`].
pub fn replace_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    remove_stale_temp_files(get_parent_directory(path));
    AtomicFile::with_content(path, content, NewFilePermissions::Owner)?.persist()
}

/// Like [`fs::canonicalize`], but the end of `path`, or of a link's target, may be missing.
pub fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINK_DEPTH {
        let error = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => error,
            result => return result,
        };
        let directory = get_parent_directory(&path);
        match (path.read_link(), path.file_name()) {
            (Ok(target), _) => path = directory.join(target),
            (Err(_), Some(name)) => return Ok(resolve_links(directory)?.join(name)),
            (Err(_), None) => return Err(error),
        }
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Makes the creation, renaming and removal of the entries of `directory` durable, where it can be
/// synced.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};

    match File::open(directory).and_then(|directory| directory.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            tracing::debug!(?directory, %error, "cannot sync the directory");
            Ok(())
        }
        result => result,
    }
}

/// Returns `.` for a bare file name.
pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.is_empty())
        .unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn resolves_chained_and_dangling_links_and_rejects_cycle() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::create_dir(root.join("inner")).unwrap();
        for (link, target) in [
            ("first", "inner/second"),
            ("inner/second", "../new/file"),
            ("cycle", "cycle"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        assert_eq!(
            resolve_links(&root.join("first")).unwrap(),
            root.join("new/file")
        );
        assert_eq!(
            resolve_links(&root.join("first/child")).unwrap(),
            root.join("new/file/child")
        );
        assert!(resolve_links(&root.join("cycle")).is_err());
    }
}
