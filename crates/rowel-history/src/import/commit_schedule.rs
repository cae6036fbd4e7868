//! Schedules the commits of a long import. Intermediate commits overlap disk I/O with parsing.

use std::time::{Duration, Instant};

const INITIAL_COMMIT_INTERVAL: Duration = Duration::from_millis(200);
const MAX_COMMIT_INTERVAL: Duration = Duration::from_secs(8);

/// Each commit rewrites index pages, so the interval between commits grows.
pub struct CommitSchedule {
    last_commit: Instant,
    interval: Duration,
    /// The byte offset of one extra commit, which shrinks the final commit that the user waits
    /// for.
    near_end_offset: Option<u64>,
}

impl CommitSchedule {
    pub fn new(total_bytes: u64) -> Self {
        Self {
            last_commit: Instant::now(),
            interval: INITIAL_COMMIT_INTERVAL,
            near_end_offset: Some(total_bytes - total_bytes / 12),
        }
    }

    pub fn is_due(&mut self, bytes_read: u64) -> bool {
        let has_committed = self.interval > INITIAL_COMMIT_INTERVAL;
        let is_due = self.last_commit.elapsed() > self.interval
            || (has_committed
                && self
                    .near_end_offset
                    .take_if(|offset| bytes_read >= *offset)
                    .is_some());
        if is_due {
            self.last_commit = Instant::now();
            self.interval = (self.interval * 5 / 4).min(MAX_COMMIT_INTERVAL);
        }
        is_due
    }
}
