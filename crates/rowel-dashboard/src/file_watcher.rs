//! Watches the files and directories that pages are rendered from, including those that do not
//! exist yet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use rowel_app::history::WatchedPaths;
use rowel_app::{App, Result};
use rowel_store::Environment;

use crate::state_monitor::MonitorEvent;

/// Ordered by the work that it causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchEvent {
    /// A log or the history was written. Pages update after the next import.
    Logs,
    /// The state, the plan or a branch was written. Pages update at once.
    State,
    /// A watched path was created or removed, or a settings file changed.
    WatchedPaths,
    /// The first page was requested.
    FirstPageRequest,
}

/// The channels of the import loop and of the state monitor.
#[derive(Clone)]
pub struct EventSenders {
    pub import: Sender<WatchEvent>,
    pub monitor: Sender<MonitorEvent>,
}

impl EventSenders {
    pub fn send_change(&self, change: WatchEvent) {
        if self.import.send(change).is_err() {
            tracing::debug!(?change, "the import loop has ended; dropping a change");
        }
        if change >= WatchEvent::State {
            self.wake_monitor(MonitorEvent::StateWritten);
        }
    }

    pub fn wake_monitor(&self, event: MonitorEvent) {
        if self.monitor.send(event).is_err() {
            tracing::debug!("the state monitor has ended; dropping an event");
        }
    }
}

#[derive(Clone, Copy)]
pub enum WatchScope {
    /// The logs and the settings, which is enough until the first page request.
    Logs,
    /// Also the plan, the branches and the databases.
    All,
}

/// Sends changes until it is dropped.
pub struct FileWatcher {
    _watcher: Option<RecommendedWatcher>,
    /// Whether any agent's log directory exists.
    pub has_logs: bool,
    /// Why some changes will be missed.
    pub watch_error: Option<String>,
}

impl FileWatcher {
    pub fn start(
        environment: &Environment,
        scope: WatchScope,
        changes: &EventSenders,
    ) -> Result<Self> {
        let paths = resolve_paths(environment, scope)?;
        let has_logs = paths.log_roots.iter().any(|path| path.exists());
        let callback_paths = paths.clone();
        let sender = changes.clone();
        let watcher = notify::recommended_watcher(move |event| {
            let written_paths = get_written_paths(event);
            let changes = written_paths
                .iter()
                .filter_map(|path| classify_change(&callback_paths, path));
            if let Some(change) = changes.max() {
                sender.send_change(change);
            }
        });
        let mut watcher = match watcher {
            Ok(watcher) => watcher,
            Err(error) => {
                let watch_error = Some(format!("cannot create a file watcher: {error}"));
                return Ok(Self {
                    _watcher: None,
                    has_logs,
                    watch_error,
                });
            }
        };
        let directories = list_watch_directories(&paths);
        let mut watch_error = None;
        for (directory, &mode) in &directories {
            if let Err(error) = watcher.watch(directory, mode) {
                tracing::debug!(directory = %directory.display(), %error, "cannot watch a directory");
                if mode == RecursiveMode::Recursive
                    || Some(directory) == paths.data_directory.as_ref()
                {
                    watch_error
                        .get_or_insert(format!("cannot watch {}: {error}", directory.display()));
                }
            }
        }
        // A directory may have been created while the watches were being added.
        if resolve_paths(environment, scope)? != paths
            || list_watch_directories(&paths) != directories
        {
            changes.send_change(WatchEvent::WatchedPaths);
        }
        Ok(Self {
            _watcher: Some(watcher),
            has_logs,
            watch_error,
        })
    }
}

fn resolve_paths(environment: &Environment, scope: WatchScope) -> Result<WatchedPaths> {
    // The pages report invalid settings; the watcher must keep running until they are fixed.
    let app = App::load(environment.clone()).unwrap_or_else(|_| {
        tracing::debug!("cannot load the settings; watching the default paths");
        App::with_default_settings(environment.clone())
    });
    match scope {
        WatchScope::Logs => Ok(app.list_import_paths()),
        WatchScope::All => app.list_watched_paths(),
    }
}

/// Iterates over all of `paths` but the data directory.
fn iter_input_paths(paths: &WatchedPaths) -> impl Iterator<Item = &PathBuf> {
    paths
        .log_roots
        .iter()
        .chain(&paths.plan_directories)
        .chain(&paths.project_state_paths)
        .chain([&paths.settings_file])
}

/// Returns the directories to watch. A file or a missing directory is watched through its nearest
/// existing ancestor.
fn list_watch_directories(paths: &WatchedPaths) -> BTreeMap<PathBuf, RecursiveMode> {
    let recursive_roots: Vec<_> = iter_input_paths(paths)
        .filter(|path| path.is_dir())
        .collect();
    iter_input_paths(paths)
        .chain(&paths.data_directory)
        .filter_map(|path| path.ancestors().find(|ancestor| ancestor.is_dir()))
        .filter(|directory| {
            !recursive_roots
                .iter()
                .any(|root| directory.starts_with(root))
        })
        .map(|directory| (directory.to_owned(), RecursiveMode::NonRecursive))
        .chain(
            recursive_roots
                .iter()
                .map(|&root| (root.clone(), RecursiveMode::Recursive)),
        )
        .collect()
}

fn classify_change(paths: &WatchedPaths, path: &Path) -> Option<WatchEvent> {
    let is_inside = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
    let data_directory = paths.data_directory.as_deref();
    let is_data = |directory| data_directory == Some(directory);
    if is_data(path) || iter_input_paths(paths).any(|watched_path| watched_path.starts_with(path)) {
        Some(WatchEvent::WatchedPaths)
    } else if path.parent().is_some_and(is_data)
        || path.ancestors().any(is_data) && is_inside(&paths.project_state_paths)
    {
        // rowel's locks, logs and caches are ignored, since rendering a page writes some of them.
        match path.extension()?.to_str()? {
            "db-wal" if path.ends_with("history.db-wal") => Some(WatchEvent::Logs),
            "db-wal" | "json" | "pid" => Some(WatchEvent::State),
            _ => None,
        }
    } else if is_inside(&paths.plan_directories) || is_inside(&paths.project_state_paths) {
        Some(WatchEvent::State)
    } else {
        is_inside(&paths.log_roots).then_some(WatchEvent::Logs)
    }
}

/// Returns the paths that `event` wrote. Reading a file or opening a database raises events too,
/// and reacting to those would loop forever.
fn get_written_paths(event: notify::Result<Event>) -> Vec<PathBuf> {
    let Event {
        kind, mut paths, ..
    } = match event {
        Ok(event) => event,
        Err(error) => {
            tracing::debug!(%error, "the file watcher lost an event");
            return Vec::new();
        }
    };
    let has_suffix = |path: &PathBuf, suffix: &str| {
        path.as_os_str()
            .as_encoded_bytes()
            .ends_with(suffix.as_bytes())
    };
    paths.retain(|path| match kind {
        _ if has_suffix(path, "-shm") => false,
        EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Name(_) | ModifyKind::Any) => true,
        EventKind::Create(_) | EventKind::Remove(_) => !has_suffix(path, "-wal"),
        _ => false,
    });
    paths
}
