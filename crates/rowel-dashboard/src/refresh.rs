//! Imports logs as they grow, watches the state and the plan, and notifies open pages of changes.

use std::sync::{Arc, Once, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_util::Stream;
use rowel_app::App;
use rowel_core::format_error_chain;
use rowel_history::ImportSummary;
use rowel_store::Environment;
use tokio::sync::watch;

use crate::file_watcher::{EventSenders, FileWatcher, WatchEvent, WatchScope};
use crate::state_monitor::{MonitorEvent, monitor_state};

/// Changes are batched for this long, so that a busy agent causes one import per interval.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(700);
/// The debounce interval while no page is open.
const IDLE_DEBOUNCE_INTERVAL: Duration = Duration::from_secs(60);
/// A periodic rescan covers what no watch does: gateway usage before the first page request, and
/// new directories of embedded agents.
const RESCAN_INTERVAL: Duration = Duration::from_secs(300);
/// How soon a failed import is repeated without a change.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// A page reports a lost connection if it misses two heartbeats.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);

#[derive(Clone, Default)]
pub struct RefreshState {
    /// Incremented on every change.
    pub change_count: usize,
    /// Whether the first import is still running.
    pub is_importing: bool,
    /// Why the data may be incomplete or stale.
    pub error: Option<String>,
    /// The result of the last import, whose warnings the pages show.
    pub import_summary: Arc<ImportSummary>,
    is_closed: bool,
}

pub struct RefreshThreadHandle {
    state: watch::Sender<RefreshState>,
    refresh_thread: Thread,
    changes: EventSenders,
    first_request: Once,
}

impl RefreshThreadHandle {
    pub fn start(environment: &Environment, log: fn(&str)) -> Self {
        let state = watch::Sender::new(RefreshState {
            is_importing: true,
            ..RefreshState::default()
        });
        let (import, receiver) = mpsc::channel();
        let (monitor, monitor_events) = mpsc::channel();
        let changes = EventSenders { import, monitor };
        thread::spawn({
            let (environment, state) = (environment.clone(), state.clone());
            move || monitor_state(&environment, &state, &monitor_events)
        });
        let refresh_loop = RefreshLoop {
            environment: environment.clone(),
            state: state.clone(),
            changes: changes.clone(),
            log,
        };
        let handle = thread::spawn(move || {
            let Err(error) = refresh_loop.run(&receiver);
            let message = format!("Pages no longer update: {}", format_error_chain(&error));
            refresh_loop.publish_change(Arc::default(), Some(message));
        });
        Self {
            state,
            refresh_thread: handle.thread().clone(),
            changes,
            first_request: Once::new(),
        }
    }

    /// Wakes the refresh thread to process the changes that were deferred while no page was open.
    pub fn request_refresh(&self) {
        self.first_request
            .call_once(|| self.changes.send_change(WatchEvent::FirstPageRequest));
        self.refresh_thread.unpark();
    }

    pub fn get_state(&self) -> RefreshState {
        self.state.borrow().clone()
    }

    pub fn close_event_streams(&self) {
        self.state.send_modify(|state| state.is_closed = true);
    }

    /// Yields the change count at once, on each change, and after each [`HEARTBEAT_INTERVAL`]
    /// without one.
    pub fn stream_change_counts(&self) -> impl Stream<Item = usize> + use<> {
        let mut receiver = self.state.subscribe();
        receiver.mark_changed();
        self.changes.wake_monitor(MonitorEvent::PageOpened);
        self.request_refresh();
        futures_util::stream::unfold(receiver, |mut receiver| async move {
            if let Ok(result) = tokio::time::timeout(HEARTBEAT_INTERVAL, receiver.changed()).await {
                result.ok()?;
            }
            let state = receiver.borrow_and_update().clone();
            (!state.is_closed).then_some((state.change_count, receiver))
        })
    }
}

struct RefreshLoop {
    environment: Environment,
    state: watch::Sender<RefreshState>,
    changes: EventSenders,
    log: fn(&str),
}

impl RefreshLoop {
    /// Returns only if the paths to watch cannot be determined.
    fn run(
        &self,
        receiver: &mpsc::Receiver<WatchEvent>,
    ) -> rowel_app::Result<std::convert::Infallible> {
        let mut scope = WatchScope::Logs;
        let mut watcher = FileWatcher::start(&self.environment, scope, &self.changes)?;
        let mut scan_time = Instant::now();
        loop {
            let (import_summary, import_error) = self.import_logs(&watcher);
            let timeout = import_error
                .as_ref()
                .map_or(RESCAN_INTERVAL, |_| RETRY_INTERVAL);
            self.publish_change(import_summary, import_error.or(watcher.watch_error.clone()));
            let change = self.wait_for_changes(receiver, timeout);
            if change == WatchEvent::FirstPageRequest {
                scope = WatchScope::All;
            }
            if change >= WatchEvent::WatchedPaths || scan_time.elapsed() >= RESCAN_INTERVAL {
                scan_time = Instant::now();
                watcher = FileWatcher::start(&self.environment, scope, &self.changes)?;
            }
        }
    }

    /// Returns the most significant change of the next batch.
    fn wait_for_changes(
        &self,
        receiver: &mpsc::Receiver<WatchEvent>,
        timeout: Duration,
    ) -> WatchEvent {
        let first_change = receiver.recv_timeout(timeout).unwrap_or(WatchEvent::Logs);
        thread::sleep(DEBOUNCE_INTERVAL);
        if self.state.receiver_count() == 0 {
            thread::park_timeout(IDLE_DEBOUNCE_INTERVAL);
        }
        receiver.try_iter().fold(first_change, WatchEvent::max)
    }

    /// Returns the import's summary, and the message of its error, if any.
    fn import_logs(&self, watcher: &FileWatcher) -> (Arc<ImportSummary>, Option<String>) {
        // A write to state.db may be a gateway usage record.
        if !watcher.has_logs
            && !App::with_default_settings(self.environment.clone()).has_gateway_usage()
        {
            return (Arc::default(), None);
        }
        match App::load(self.environment.clone()).and_then(|app| app.refresh_history()) {
            Ok(summary) => {
                let parse_error = summary.check_formats_recognized(&[]).err();
                (
                    Arc::new(summary),
                    parse_error.map(|error| format_error_chain(&error)),
                )
            }
            Err(error) => (Arc::default(), Some(format_error_chain(&error))),
        }
    }

    /// Notifies open pages of a change. Also logs a new `error`, since `serve` may run for weeks
    /// with no page open.
    fn publish_change(&self, import_summary: Arc<ImportSummary>, error: Option<String>) {
        if let Some(message) = &error
            && self.state.borrow().error != error
        {
            (self.log)(&format!("the history may be stale: {message}"));
        }
        self.state.send_modify(|state| {
            state.change_count += 1;
            state.is_importing = false;
            state.error = error;
            state.import_summary = import_summary;
        });
    }
}
