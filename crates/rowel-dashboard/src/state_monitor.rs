//! Notifies open pages of the changes that need no import: writes to the state, the death of a run's
//! process, and the passing of time.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use rowel_app::App;
use rowel_app::live::TransientState;
use rowel_store::Environment;
use tokio::sync::watch;

use crate::refresh::RefreshState;

/// A file event precedes its commit, and the events of one change arrive together.
const BATCH_DELAY: Duration = Duration::from_millis(100);
/// Limits how often a busy gateway or run makes each page render.
const MIN_PUBLISH_INTERVAL: Duration = Duration::from_millis(300);
/// A killed process causes no file event.
const PROCESS_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MINUTE_MS: i64 = 60_000;
/// Every time zone's day begins at a quarter hour.
const QUARTER_HOUR_MS: i64 = 15 * MINUTE_MS;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MonitorEvent {
    PageOpened,
    StateWritten,
}

/// What pages depend on besides files.
#[derive(PartialEq)]
struct Snapshot {
    transient: TransientState,
    /// Increments with the times that pages show: each minute during a run, else each quarter hour.
    clock_tick: i64,
}

/// Increments the change count of `state` on each change. Does no work while no page is open.
pub fn monitor_state(
    environment: &Environment,
    state: &watch::Sender<RefreshState>,
    events: &Receiver<MonitorEvent>,
) {
    let mut snapshot: Option<Snapshot> = None;
    let mut snapshot_time = Timestamp::now();
    loop {
        let timeout = snapshot.as_ref().map_or(Duration::MAX, |snapshot| {
            compute_timeout(&snapshot.transient, snapshot_time).saturating_sub(
                Timestamp::now()
                    .duration_since(snapshot_time)
                    .unsigned_abs(),
            )
        });
        let event = match events.recv_timeout(timeout) {
            Ok(event) => {
                thread::sleep(BATCH_DELAY);
                Some(events.try_iter().fold(event, MonitorEvent::max))
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        snapshot_time = Timestamp::now();
        // The first snapshot after a page opens differs from `None`, which covers the changes
        // since that page was rendered.
        let new_snapshot = (state.receiver_count() > 0).then(|| take_snapshot(environment));
        if event == Some(MonitorEvent::StateWritten) || new_snapshot != snapshot {
            state.send_modify(|state| state.change_count += 1);
            thread::sleep(MIN_PUBLISH_INTERVAL);
        }
        snapshot = new_snapshot;
    }
}

fn take_snapshot(environment: &Environment) -> Snapshot {
    // The pages report invalid settings and a damaged database.
    let transient = App::load(environment.clone())
        .and_then(|app| app.load_transient_state())
        .unwrap_or_else(|_| {
            tracing::debug!("cannot load the settings or the transient state");
            TransientState::default()
        });
    let tick_ms = if transient.has_live_processes() {
        MINUTE_MS
    } else {
        QUARTER_HOUR_MS
    };
    Snapshot {
        transient,
        clock_tick: Timestamp::now().as_millisecond() / tick_ms,
    }
}

/// Returns the time from `now` until `transient` may have changed. A slot starts at a whole minute.
fn compute_timeout(transient: &TransientState, now: Timestamp) -> Duration {
    let now_ms = now.as_millisecond();
    let next_minute_ms = now_ms - now_ms.rem_euclid(MINUTE_MS) + MINUTE_MS;
    let deadline_ms = (transient.get_next_expiration()).map_or(next_minute_ms, |time| {
        time.as_millisecond().min(next_minute_ms)
    });
    let timeout = Duration::from_millis((deadline_ms - now_ms).max(1).unsigned_abs());
    if transient.has_live_processes() {
        timeout.min(PROCESS_POLL_INTERVAL)
    } else {
        timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_timeout_ends_at_next_minute() {
        for (now, expected_ms) in [("09:00:00", 60_000), ("09:00:59.75", 250)] {
            let now = format!("2026-03-01T{now}Z").parse().unwrap();
            assert_eq!(
                compute_timeout(&TransientState::default(), now),
                Duration::from_millis(expected_ms)
            );
        }
    }
}
