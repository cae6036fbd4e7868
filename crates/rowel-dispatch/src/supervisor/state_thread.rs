//! The thread through which the supervisors of a dispatcher access `state.db`.
//!
//! It polls the control channel once for all runs. A database that is slow, locked or damaged delays
//! only this thread, and never an agent.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowel_store::state::{Control, ControlAction, RunActivity};
use rowel_store::{DataDirectory, RunId, StateDatabase};

use crate::error::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

type StoreResult<T> = Result<T, rowel_store::Error>;
type Operation = Box<dyn FnOnce(&StateDatabase) + Send>;

#[derive(Default)]
struct SharedState {
    /// The thread polls only while this is positive.
    run_count: usize,
    /// The controls of the project's agent runs, as of the latest poll.
    pending_controls: Vec<Control>,
    unsaved_activity: HashMap<RunId, RunActivity>,
}

/// Executes operations in the order of their submission. Dropping it waits for the remaining ones.
pub struct StateThread {
    shared: Arc<Mutex<SharedState>>,
    worker: Option<(mpsc::Sender<Operation>, JoinHandle<()>)>,
}

impl StateThread {
    /// Starts the thread, with a connection of its own.
    pub fn start(data_directory: &DataDirectory, project: String) -> Result<Self, Error> {
        let shared = Arc::default();
        let poller = StatePoller {
            state: StateDatabase::open(data_directory)?,
            project,
            shared: Arc::clone(&shared),
            data_version: None,
        };
        let (sender, receiver) = mpsc::channel();
        let handle = thread::Builder::new()
            .name("supervisor-state".into())
            .spawn(move || poller.serve_operations(&receiver))
            .map_err(Error::map_io("start the supervisor's thread"))?;
        Ok(Self {
            shared,
            worker: Some((sender, handle)),
        })
    }

    /// Keeps the thread polling, from its next operation until [`Self::remove_run`].
    pub fn add_run(&self) {
        lock_state(&self.shared).run_count += 1;
    }

    /// Also discards the unsaved activity of the run `run_id`.
    pub fn remove_run(&self, run_id: &RunId) {
        let mut shared = lock_state(&self.shared);
        shared.run_count -= 1;
        shared.unsaved_activity.remove(run_id);
    }

    /// Saves `activity` within `POLL_INTERVAL`, unless a later one replaces it first.
    pub fn set_activity(&self, run_id: &RunId, activity: RunActivity) {
        let mut shared = lock_state(&self.shared);
        shared.unsaved_activity.insert(run_id.clone(), activity);
    }

    /// Returns the controls of the run `run_id` that were pending at the latest poll.
    pub fn list_polled_controls(&self, run_id: &RunId) -> Vec<Control> {
        let shared = lock_state(&self.shared);
        (shared.pending_controls.iter())
            .filter(|control| control.target == **run_id)
            .cloned()
            .collect()
    }

    /// Queues `operation`. If it fails, logs that rowel cannot do `action`, a verb phrase.
    pub fn submit_operation(
        &self,
        action: &'static str,
        operation: impl FnOnce(&StateDatabase) -> StoreResult<()> + Send + 'static,
    ) {
        self.send_operation(Box::new(move |state| {
            if let Err(error) = operation(state) {
                tracing::warn!(%error, "cannot {action}");
            }
        }));
    }

    /// Queues `operation`, and waits for its result.
    pub async fn execute_operation<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&StateDatabase) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // The send fails only if the caller has stopped waiting.
        self.send_operation(Box::new(move |state| _ = sender.send(operation(state))));
        let result = receiver.await.map_err(std::io::Error::other);
        Ok(result.map_err(Error::map_io("reach the supervisor's thread"))??)
    }

    fn send_operation(&self, operation: Operation) {
        if let Some((sender, _)) = &self.worker
            && sender.send(operation).is_err()
        {
            tracing::warn!("the supervisor's thread has exited");
        }
    }
}

impl Drop for StateThread {
    fn drop(&mut self) {
        if let Some((sender, handle)) = self.worker.take() {
            drop(sender);
            if handle.join().is_err() {
                tracing::warn!("the supervisor's thread panicked");
            }
        }
    }
}

/// Returns the pending controls of the agent runs of `project`, oldest first.
pub fn list_run_controls(state: &StateDatabase, project: &str) -> StoreResult<Vec<Control>> {
    let mut controls = state.list_pending_controls(project)?;
    controls.retain(|control| {
        matches!(
            control.action,
            ControlAction::SteerRun | ControlAction::StopRun
        )
    });
    Ok(controls)
}

fn lock_state(shared: &Mutex<SharedState>) -> MutexGuard<'_, SharedState> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

struct StatePoller {
    state: StateDatabase,
    project: String,
    shared: Arc<Mutex<SharedState>>,
    /// The version at which the pending controls were read.
    data_version: Option<i64>,
}

impl StatePoller {
    fn serve_operations(mut self, receiver: &mpsc::Receiver<Operation>) {
        let mut next_poll = Instant::now();
        loop {
            let is_idle = lock_state(&self.shared).run_count == 0;
            let timeout = if is_idle {
                Duration::MAX
            } else {
                next_poll.saturating_duration_since(Instant::now())
            };
            match receiver.recv_timeout(timeout) {
                Ok(operation) => operation(&self.state),
                Err(RecvTimeoutError::Timeout) => {
                    if let Err(error) = self.poll_controls() {
                        tracing::debug!(%error, "cannot read the control channel");
                    }
                    if let Err(error) = self.save_activity() {
                        tracing::debug!(%error, "cannot save the activity of the runs");
                    }
                    next_poll = Instant::now() + POLL_INTERVAL;
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn poll_controls(&mut self) -> StoreResult<()> {
        let data_version = Some(self.state.get_data_version()?);
        if data_version != self.data_version {
            let controls = list_run_controls(&self.state, &self.project)?;
            lock_state(&self.shared).pending_controls = controls;
            self.data_version = data_version;
        }
        Ok(())
    }

    fn save_activity(&self) -> StoreResult<()> {
        let activities = std::mem::take(&mut lock_state(&self.shared).unsaved_activity);
        if activities.is_empty() {
            return Ok(());
        }
        self.state.run_transaction(|| {
            (activities.iter())
                .try_for_each(|(run_id, activity)| self.state.save_run_activity(run_id, activity))
        })
    }
}
