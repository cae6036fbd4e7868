//! The thread that polls a [`RunObserver`]: at its interval, and under a budget on each file event.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::Timestamp;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use rowel_history::live::{PollDepth, RunObserver};
use rowel_policy::Settings;
use rowel_store::Environment;
use rowel_store::state::AgentRun;
use tokio::sync::oneshot;

use super::meter::SpendMeter;

const COMPLETE_POLL_TIMEOUT: Duration = Duration::from_secs(30);
/// Replaces file events where they are unavailable.
const FALLBACK_POLL_INTERVAL: Duration = Duration::from_millis(25);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub enum ObserverRequest {
    UpdateRun(Box<AgentRun>),
    AddClaudeEvent(Vec<u8>),
    Poll,
    /// The sender is dropped after the poll.
    PollCompletely(oneshot::Sender<()>),
    Stop,
}

/// Dropping it waits for the thread to close `state.db`, so that the process leaves no write-ahead
/// log behind.
pub struct ObserverThread {
    requests: Sender<ObserverRequest>,
    handle: Option<JoinHandle<()>>,
}

impl ObserverThread {
    pub fn start(
        environment: &Environment,
        settings: &Settings,
        run: &AgentRun,
        meter: Arc<SpendMeter>,
    ) -> Self {
        let (requests, receiver) = mpsc::channel();
        let worker = ObserverWorker {
            environment: environment.clone(),
            settings: settings.clone(),
            run: run.clone(),
            meter: meter.clone(),
            watcher: LogWatcher::new(requests.clone()),
        };
        let builder = std::thread::Builder::new().name("run-observer".into());
        let handle = builder.spawn(move || worker.run_until_stopped(&receiver));
        if let Err(error) = &handle {
            tracing::warn!(%error, "cannot start the thread that follows the agent's logs");
            meter.record_observer_failure();
        }
        Self {
            requests,
            handle: handle.ok(),
        }
    }

    pub fn send_request(&self, request: ObserverRequest) {
        if self.requests.send(request).is_err() {
            tracing::debug!("the observer thread has ended; dropping a request");
        }
    }

    /// Returns once the meter has everything that was written before this call.
    pub async fn poll_completely(&self) {
        let (sender, receiver) = oneshot::channel();
        self.send_request(ObserverRequest::PollCompletely(sender));
        if (tokio::time::timeout(COMPLETE_POLL_TIMEOUT, receiver).await).is_err() {
            tracing::debug!("timed out reading the rest of the agent's logs");
        }
    }
}

impl Drop for ObserverThread {
    fn drop(&mut self) {
        self.send_request(ObserverRequest::Stop);
        if self
            .handle
            .take()
            .is_some_and(|handle| handle.join().is_err())
        {
            tracing::warn!("the observer thread panicked");
        }
    }
}

struct ObserverWorker {
    environment: Environment,
    settings: Settings,
    run: AgentRun,
    meter: Arc<SpendMeter>,
    watcher: LogWatcher,
}

impl ObserverWorker {
    fn run_until_stopped(mut self, receiver: &Receiver<ObserverRequest>) {
        // After a failure, a new observer reads the run from its start.
        let mut observer: Option<RunObserver> = None;
        // The first poll follows the start of the first attempt.
        let mut interval = Duration::MAX;
        loop {
            let first_request = match receiver.recv_timeout(interval) {
                Ok(request) => request,
                Err(RecvTimeoutError::Timeout) => ObserverRequest::Poll,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let mut waiters = Vec::new();
            for request in std::iter::once(first_request).chain(receiver.try_iter()) {
                match (request, &mut observer) {
                    (ObserverRequest::UpdateRun(run), observer) => {
                        self.run = *run;
                        if let Some(observer) = observer {
                            observer.update_run(&self.run);
                        }
                    }
                    (ObserverRequest::AddClaudeEvent(line), Some(observer)) => {
                        observer.add_claude_event(&line, Timestamp::now())
                    }
                    (ObserverRequest::PollCompletely(waiter), _) => waiters.push(waiter),
                    (ObserverRequest::Stop, _) => return,
                    (ObserverRequest::Poll | ObserverRequest::AddClaudeEvent(_), _) => {}
                }
            }
            let depth = waiters
                .first()
                .map_or(PollDepth::Due, |_| PollDepth::Complete);
            interval = self
                .poll_observer(&mut observer, depth)
                .unwrap_or_else(|error| {
                    let error = rowel_core::format_error_chain(&error);
                    tracing::debug!(error, "cannot follow the agent's logs; retrying later");
                    self.meter.record_observer_failure();
                    RETRY_INTERVAL
                });
        }
    }

    /// Returns the time until the next poll. On failure, `slot` is left empty.
    fn poll_observer(
        &mut self,
        slot: &mut Option<RunObserver>,
        depth: PollDepth,
    ) -> Result<Duration, rowel_history::Error> {
        let mut observer = match slot.take() {
            Some(observer) => observer,
            None => RunObserver::new(&self.environment, &self.settings, &self.run)?,
        };
        let now = Timestamp::now();
        self.meter.set_observation(observer.poll(now, depth)?, now);
        let mut interval = observer.get_poll_interval(now);
        if self.meter.needs_file_events() && !self.watcher.watch_paths(observer.list_watch_paths())
        {
            interval = interval.min(FALLBACK_POLL_INTERVAL);
        }
        *slot = Some(observer);
        Ok(interval)
    }
}

/// Requests a poll whenever one of its files is written.
struct LogWatcher {
    requests: Sender<ObserverRequest>,
    /// `None` until there is a path to watch.
    watcher: Option<notify::Result<RecommendedWatcher>>,
    paths: BTreeSet<PathBuf>,
    has_failed: bool,
}

impl LogWatcher {
    fn new(requests: Sender<ObserverRequest>) -> Self {
        Self {
            requests,
            watcher: None,
            paths: BTreeSet::new(),
            has_failed: false,
        }
    }

    /// Adds those of `paths` that exist. Returns false if a write may cause no event.
    fn watch_paths(&mut self, paths: Vec<PathBuf>) -> bool {
        for path in paths {
            if self.paths.contains(&path) || !path.exists() {
                continue;
            }
            let watcher = self.watcher.get_or_insert_with(|| {
                let requests = self.requests.clone();
                // A send fails only while the thread ends.
                let request_poll = move |_| _ = requests.send(ObserverRequest::Poll);
                let config = Config::default().with_event_kinds(EventKindMask::MODIFY_DATA);
                RecommendedWatcher::new(request_poll, config)
            });
            let result = match watcher {
                Ok(watcher) => (watcher.watch(&path, RecursiveMode::NonRecursive))
                    .map_err(|error| error.to_string()),
                Err(error) => Err(error.to_string()),
            };
            if let Err(error) = result {
                tracing::debug!(?path, error, "cannot watch a log; polling it instead");
                self.has_failed = true;
            }
            self.paths.insert(path);
            // The file may have been written between its last read and the start of the watch.
            _ = self.requests.send(ObserverRequest::Poll);
        }
        // FSEvents reports a write to an open file only after a delay.
        !self.has_failed && cfg!(target_os = "linux")
    }
}
