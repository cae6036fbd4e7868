//! Parses logs on a thread pool, and sends their batches to the calling thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::discover::LogFile;
use crate::ids::LogId;
use crate::readers;
use crate::recorder::{LogRecorder, ParseStats, RecordBatch};
use crate::records::ImportDepth;

const MAX_READER_THREADS: usize = 8;
const MAX_QUEUED_TEXT_BATCHES: usize = 4;
const MAX_QUEUED_USAGE_BATCHES: usize = 128;

pub struct ReadJob<'l> {
    pub id: LogId,
    pub log: &'l LogFile,
    pub checkpoint: Option<String>,
}

pub struct BatchMessage<'j> {
    pub job: &'j ReadJob<'j>,
    pub batch: RecordBatch,
    pub checkpoint: Option<String>,
    /// Set on a log's last batch.
    pub outcome: Option<ReadOutcome>,
}

/// How the reading of a log ended.
pub enum ReadOutcome {
    /// The log was read to its end.
    Parsed(ParseStats),
    /// The log cannot be read, with the error message.
    Failed(String),
}

/// Reads `jobs` on worker threads and returns the result of `consume`. The workers stop once it
/// drops the receiver.
pub fn read_in_parallel<'j, T>(
    jobs: &'j [ReadJob],
    depth: ImportDepth,
    consume: impl FnOnce(Receiver<BatchMessage<'j>>) -> T,
) -> T {
    let next_index = AtomicUsize::new(0);
    let thread_count = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_READER_THREADS);
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(match depth {
            ImportDepth::Text => MAX_QUEUED_TEXT_BATCHES,
            ImportDepth::Usage => MAX_QUEUED_USAGE_BATCHES,
        });
        for _ in 0..thread_count.min(jobs.len()) {
            let sender = sender.clone();
            let next_index = &next_index;
            scope.spawn(move || {
                while let Some(job) = jobs.get(next_index.fetch_add(1, Ordering::Relaxed)) {
                    if !run_job(job, depth, &sender) {
                        break;
                    }
                }
            });
        }
        drop(sender);
        consume(receiver)
    })
}

/// Reads `logs` without storing anything, and describes each one that is corrupt or in an unknown
/// format.
pub fn list_log_errors(logs: &[LogFile]) -> Vec<String> {
    let jobs: Vec<_> = logs
        .iter()
        .map(|log| ReadJob {
            id: LogId::default(),
            log,
            checkpoint: None,
        })
        .collect();
    let format_error = |BatchMessage { job, outcome, .. }| {
        let error = match outcome? {
            ReadOutcome::Parsed(stats) => stats.describe_errors()?,
            ReadOutcome::Failed(message) => message,
        };
        Some(format!("{}: {error}", job.log.path.display()))
    };
    let mut errors: Vec<_> = read_in_parallel(&jobs, ImportDepth::Usage, |receiver| {
        receiver.into_iter().filter_map(format_error).collect()
    });
    errors.sort();
    errors
}

/// Reads the log of `job` and sends its batches. Returns false if the receiver was dropped.
fn run_job<'j>(
    job: &'j ReadJob,
    depth: ImportDepth,
    sender: &SyncSender<BatchMessage<'j>>,
) -> bool {
    let _span =
        tracing::debug_span!("read_log", agent = %job.log.source, path = ?job.log.path).entered();
    let mut sink = |batch, checkpoint| {
        sender
            .send(BatchMessage {
                job,
                batch,
                checkpoint,
                outcome: None,
            })
            .is_ok()
    };
    let mut recorder = LogRecorder::new(depth, job.log.modified, &mut sink);
    let (checkpoint, outcome) = match readers::read_log(
        job.log.source,
        &job.log.path,
        job.checkpoint.as_deref(),
        &mut recorder,
    ) {
        Ok(checkpoint) => {
            let stats = recorder.state.stats.clone();
            tracing::debug!(
                stats.recognized_count,
                stats.unknown_count,
                stats.malformed_count,
                "parsed the log"
            );
            (checkpoint, ReadOutcome::Parsed(stats))
        }
        Err(_) if !job.log.path.exists() => {
            tracing::debug!("skipping a log that was deleted after discovery");
            (None, ReadOutcome::Parsed(ParseStats::default()))
        }
        Err(error) => (
            None,
            ReadOutcome::Failed(format!("cannot be read: {error}")),
        ),
    };
    sender
        .send(BatchMessage {
            job,
            batch: recorder.take_batch(),
            checkpoint,
            outcome: Some(outcome),
        })
        .is_ok()
}
