//! Records which paths of a working tree may have changed, so that git need not scan all of it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// git compares each index entry with each pathspec, so a full scan is faster than a longer list.
const MAX_CHANGED_PATHS: usize = 200;

/// Watches the tracked directories. Any other directory is not watched: it counts as changed as a
/// whole.
///
/// The kernel queues an event before the system call that caused it returns, so no change is
/// reported late.
#[derive(Debug)]
pub(crate) struct ChangeWatcher {
    events: platform::EventQueue,
    changed_paths: BTreeSet<PathBuf>,
    /// The part of `changed_paths` with an event since [`Self::take_recent_paths`].
    recent_paths: BTreeSet<PathBuf>,
}

impl ChangeWatcher {
    /// Watches `root` and `directories`, which are relative to it.
    pub fn start(root: &Path, directories: Vec<PathBuf>) -> io::Result<Self> {
        let events = platform::EventQueue::new(root, directories)?;
        Ok(Self {
            events,
            changed_paths: BTreeSet::new(),
            recent_paths: BTreeSet::new(),
        })
    }

    fn read_events(&mut self) -> io::Result<()> {
        let mut paths = BTreeSet::new();
        self.events.drain_events(&mut paths)?;
        paths.remove(Path::new(".git"));
        self.changed_paths.extend(paths.iter().cloned());
        self.recent_paths.append(&mut paths);
        Ok(())
    }

    pub fn take_recent_paths(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.recent_paths)
    }

    pub fn mark_changed(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.changed_paths.extend(paths);
    }

    /// Clears the changed state of `paths`, which equal the base again, and watches those that are
    /// directories.
    ///
    /// `paths` must include every subdirectory of those. No other process may be writing to them.
    pub fn mark_unchanged<'p>(
        &mut self,
        root: &Path,
        paths: impl Iterator<Item = &'p Path>,
    ) -> io::Result<()> {
        self.read_events()?;
        for path in paths {
            self.events.watch_directory(root, path)?;
            self.changed_paths.remove(path);
        }
        Ok(())
    }

    /// Returns every path that was changed since the start, or `None` if events were lost or are
    /// too many.
    pub fn list_changed_paths(&mut self) -> Option<Vec<PathBuf>> {
        if let Err(error) = self.read_events() {
            tracing::debug!(%error, "the list of changed paths is incomplete");
            return None;
        }
        (self.changed_paths.len() <= MAX_CHANGED_PATHS)
            .then(|| self.changed_paths.iter().cloned().collect())
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::*;

    /// `CLOSE_WRITE` covers writes through a memory map.
    const WATCH_FLAGS: WatchFlags = WatchFlags::CREATE
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MODIFY)
        .union(WatchFlags::ATTRIB)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::CLOSE_WRITE)
        .union(WatchFlags::DONT_FOLLOW)
        .union(WatchFlags::ONLYDIR);

    #[derive(Debug)]
    pub struct EventQueue {
        descriptor: OwnedFd,
        directory_by_watch: HashMap<i32, PathBuf>,
        /// Directories that did not exist at the start.
        unwatched: Vec<PathBuf>,
    }

    impl EventQueue {
        pub fn new(root: &Path, directories: Vec<PathBuf>) -> io::Result<Self> {
            let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let mut queue = Self {
                descriptor,
                directory_by_watch: HashMap::new(),
                unwatched: Vec::new(),
            };
            for directory in std::iter::once(PathBuf::new()).chain(directories) {
                if !queue.watch_directory(root, &directory)? {
                    queue.unwatched.push(directory);
                }
            }
            Ok(queue)
        }

        /// Returns false if `path` is not a directory.
        pub fn watch_directory(&mut self, root: &Path, path: &Path) -> io::Result<bool> {
            match inotify::add_watch(&self.descriptor, root.join(path), WATCH_FLAGS) {
                Ok(watch) => {
                    self.directory_by_watch.insert(watch, path.to_owned());
                }
                Err(Errno::NOENT | Errno::NOTDIR) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
            Ok(true)
        }

        pub fn drain_events(&mut self, paths: &mut BTreeSet<PathBuf>) -> io::Result<()> {
            paths.extend(self.unwatched.drain(..));
            let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
            let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
            loop {
                let event = match reader.next() {
                    Err(Errno::AGAIN) => return Ok(()),
                    event => event?,
                };
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    return Err(io::Error::other("the inotify queue overflowed"));
                }
                if let Some((directory, name)) = self
                    .directory_by_watch
                    .get(&event.wd())
                    .zip(event.file_name())
                {
                    paths.insert(directory.join(crate::command::parse_path(name.to_bytes())));
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    #[derive(Debug)]
    pub enum EventQueue {}

    impl EventQueue {
        pub fn new(_: &Path, _: Vec<PathBuf>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn watch_directory(&mut self, _: &Path, _: &Path) -> io::Result<bool> {
            match *self {}
        }

        pub fn drain_events(&mut self, _: &mut BTreeSet<PathBuf>) -> io::Result<()> {
            match *self {}
        }
    }
}
