//! A temporary file that replaces its destination atomically and durably.
//!
//! On Linux the file has no name until it is complete, so a killed process leaves nothing behind,
//! except between the link and the rename. The file is locked while it is open, so
//! [`remove_stale_temp_files`] can identify the rest.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{NewFilePermissions, get_parent_directory, list_entries, sync_directory};

/// The prefix of the temporary name of an [`AtomicFile`].
pub const TEMP_FILE_PREFIX: &str = ".rowel-tmp-";

/// A temporary file in the directory of its destination. Dropping it discards it.
pub struct AtomicFile {
    /// `None` for an unnamed file.
    temporary_path: Option<TempPath>,
    file: File,
    destination: PathBuf,
}

impl AtomicFile {
    /// Creates an empty file with the permissions of `destination`, and any missing parent
    /// directories.
    pub fn create_empty(destination: &Path, mode: NewFilePermissions) -> io::Result<Self> {
        let directory = get_parent_directory(destination);
        create_synced_directory(directory)?;
        let (file, temporary_path) = match create_unnamed_file(directory, mode) {
            Some(file) => (file, None),
            None => create_named_file(directory, mode).map(|(file, path)| (file, Some(path)))?,
        };
        if let Ok(metadata) = destination.metadata() {
            file.set_permissions(metadata.permissions())?;
        }
        Ok(Self {
            temporary_path,
            file,
            destination: destination.to_owned(),
        })
    }

    /// Like [`Self::create_empty`], and writes `content`.
    pub fn with_content(
        destination: &Path,
        content: &[u8],
        mode: NewFilePermissions,
    ) -> io::Result<Self> {
        let mut temp_file = Self::create_empty(destination, mode)?;
        temp_file.write_all(content)?;
        Ok(temp_file)
    }

    /// Replaces the destination. A symbolic link there is replaced, not followed.
    pub fn persist(self) -> io::Result<()> {
        self.file.sync_all()?;
        let directory = get_parent_directory(&self.destination);
        match self.temporary_path {
            Some(path) => path.persist(&self.destination)?,
            None => match link_unnamed_file(&self.file, &self.destination) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => tempfile::Builder::new()
                    .prefix(TEMP_FILE_PREFIX)
                    .make_in(directory, |path| link_unnamed_file(&self.file, path))?
                    .persist(&self.destination)?,
                result => result?,
            },
        }
        sync_directory(directory)
    }

    /// Like [`Self::persist`], but fails with [`ErrorKind::AlreadyExists`] if the destination
    /// exists.
    pub fn persist_new(self) -> io::Result<()> {
        self.file.sync_all()?;
        match self.temporary_path {
            Some(path) => path.persist_noclobber(&self.destination)?,
            None => link_unnamed_file(&self.file, &self.destination)?,
        }
        sync_directory(get_parent_directory(&self.destination))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Removes the temporary files that killed processes have left in `directory`.
pub fn remove_stale_temp_files(directory: &Path) {
    let entries = list_entries(directory).into_iter();
    let temp_files = entries.filter(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(TEMP_FILE_PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|file_type| file_type.is_file())
    });
    for path in temp_files.map(|entry| entry.path()) {
        if let Ok(file) = File::open(&path)
            && file.try_lock_shared().is_ok()
            && let Err(error) = fs::remove_file(&path)
        {
            tracing::debug!(?path, %error, "cannot remove a stale temporary file");
        }
    }
}

/// Like [`fs::create_dir_all`], and syncs the parent of each directory that it creates.
fn create_synced_directory(directory: &Path) -> io::Result<()> {
    let missing: Vec<_> = directory
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .collect();
    fs::create_dir_all(directory)?;
    for created in missing {
        sync_directory(get_parent_directory(created))?;
    }
    Ok(())
}

/// On a file system without locks, [`remove_stale_temp_files`] cannot lock the file either, and so
/// keeps it.
fn lock_temp_file(file: &File) {
    if let Err(error) = file.lock() {
        tracing::debug!(%error, "cannot lock a temporary file");
    }
}

fn create_named_file(directory: &Path, mode: NewFilePermissions) -> io::Result<(File, TempPath)> {
    loop {
        let (file, path) = tempfile::Builder::new()
            .prefix(TEMP_FILE_PREFIX)
            .permissions(Permissions::from_mode(mode as u32))
            .tempfile_in(directory)?
            .into_parts();
        lock_temp_file(&file);
        // Another process may have removed it as stale before it was locked.
        if file.metadata()?.nlink() > 0 {
            return Ok((file, path));
        }
    }
}

/// Returns `None` if the file system lacks `O_TMPFILE`, or `/proc` is not mounted.
#[cfg(target_os = "linux")]
fn create_unnamed_file(directory: &Path, mode: NewFilePermissions) -> Option<File> {
    use rustix::fs::{Mode, OFlags};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let descriptor = rustix::fs::open(directory, flags, Mode::from_raw_mode(mode as u32))
        .inspect_err(
            |error| tracing::debug!(?directory, %error, "cannot use O_TMPFILE; using a named file"),
        )
        .ok()?;
    let file = File::from(descriptor);
    lock_temp_file(&file);
    get_descriptor_path(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed_file(_: &Path, _: CreationMode) -> Option<File> {
    None
}

fn link_unnamed_file(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};

    Ok(linkat(
        CWD,
        get_descriptor_path(file),
        CWD,
        path,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

fn get_descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn temp_file_has_no_directory_entry_until_persisted() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let count_entries = || fs::read_dir(&directory).unwrap().count();
        for (content, entry_count) in [("first", 0), ("second", 1)] {
            let temp_file =
                AtomicFile::with_content(&path, content.as_bytes(), NewFilePermissions::Owner)
                    .unwrap();
            assert_eq!(count_entries(), entry_count);
            temp_file.persist().unwrap();
            assert_eq!(
                (count_entries(), &*fs::read_to_string(&path).unwrap()),
                (1, content)
            );
        }
        let error = AtomicFile::create_empty(&path, NewFilePermissions::Owner)
            .unwrap()
            .persist_new()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    }

    #[test]
    fn removes_stale_temp_file_and_keeps_open_one() {
        let directory = tempfile::tempdir().unwrap();
        let stale_path = directory.path().join(format!("{TEMP_FILE_PREFIX}stale"));
        fs::write(&stale_path, "").unwrap();
        let (_file, open_path) =
            create_named_file(directory.path(), NewFilePermissions::Owner).unwrap();
        crate::file::replace_atomically(&directory.path().join("file"), b"").unwrap();
        assert_eq!((stale_path.exists(), open_path.exists()), (false, true));
    }
}
