//! Imports new log content into the database.
//!
//! Reader threads parse logs into batches, and the calling thread writes them. A batch is committed
//! together with its checkpoint, and writing a record is idempotent, so an import can be killed at
//! any point.

mod background;
mod commit_schedule;
mod discover;
mod gateway;
mod insert;
mod log_index;
mod log_roots;
mod matching;
mod mirrors;
mod reader_pool;
mod request;
mod sessions;
mod summary;
mod writer;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::time::Duration;

use rowel_store::FileLock;

use self::commit_schedule::CommitSchedule;
use self::discover::LogFile;
pub(crate) use self::discover::{stat_log, walk_root};
use self::gateway::PendingGatewayUsage;
use self::log_index::LogFileIndex;
pub use self::log_roots::{LogRoot, LogRoots};
use self::reader_pool::{BatchMessage, ReadJob, read_in_parallel};
pub use self::request::{ContentionPolicy, ImportMode, ImportRequest, ImportScope};
pub use self::summary::ImportSummary;
pub(crate) use self::summary::SourceImportCounts;
pub(crate) use self::writer::BatchWriter;
use crate::accounts::AccountIndex;
use crate::records::ImportDepth;
use crate::source::HistorySource;
use crate::{Error, History, cleanup, quota};

pub(crate) const IMPORT_LOCK_FILE: &str = "import.lock";
/// Held while waiting for [`IMPORT_LOCK_FILE`], which signals a background import to yield.
const QUEUE_LOCK_FILE: &str = "import-queue.lock";
/// A usage import also reads the text if at most this much is pending, which takes a few
/// milliseconds.
const MAX_INLINE_TEXT_BYTES: u64 = 1 << 20;

impl History {
    /// Imports the logs that `request` selects. `on_progress` receives the bytes read and the total
    /// bytes.
    ///
    /// At [`ImportDepth::Usage`] the text is stored too: immediately if there is little of it, else
    /// by a background process that starts when this history is dropped.
    pub fn import(
        &self,
        request: &ImportRequest,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<ImportSummary, Error> {
        let skipped_agents = &self.settings.history.skip;
        let discovered = match request.log_set {
            ImportScope::Discovered => {
                discover::find_logs(request, &self.environment, &self.settings)?
            }
            ImportScope::PendingText => discover::find_pending_text(&self.db, skipped_agents)?,
        };
        if request.depth == ImportDepth::Text {
            self.redact_stored_text()?;
        }
        tracing::debug!(log_count = discovered.logs.len(), log_set = ?request.log_set, "discovered logs");
        let mut import_summary = ImportSummary {
            directory_warning_count: discovered.warnings.len(),
            warnings: discovered.warnings,
            ..ImportSummary::default()
        };
        for (source, root) in discovered.searched {
            import_summary
                .searched
                .entry(source)
                .or_default()
                .push(root);
        }
        let mut log_index = LogFileIndex::load(&self.db)?;
        let pending_text_bytes: u64 = discovered
            .logs
            .iter()
            .map(|log| log_index.get_pending_text_bytes(log))
            .sum();
        let reads_text =
            self.environment.executable.is_some() && pending_text_bytes <= MAX_INLINE_TEXT_BYTES;
        let request = &ImportRequest {
            depth: if reads_text {
                ImportDepth::Text
            } else {
                request.depth
            },
            ..request.clone()
        };
        let pending_usage = match request.log_set {
            ImportScope::Discovered => PendingGatewayUsage::load(&self.db, &self.data_directory)?,
            ImportScope::PendingText => None,
        };
        let has_work = pending_usage.is_some()
            || discovered
                .logs
                .iter()
                .any(|log| log_index.needs_import(log, request));
        let lock = if has_work {
            self.acquire_import_lock(request.contention)?
        } else {
            None
        };
        if lock.is_some() {
            // The import that held the lock may have done the work.
            log_index.reload_if_changed(&self.db)?;
            let pending_logs = discovered
                .logs
                .iter()
                .filter(|log| log_index.needs_import(log, request))
                .collect();
            self.write_pending_records(
                pending_logs,
                pending_usage,
                request,
                &mut log_index,
                &mut import_summary,
                on_progress,
            )?;
            // Otherwise the last connection to close would have to delete a large write-ahead log.
            if request.depth == ImportDepth::Text && pending_text_bytes > MAX_INLINE_TEXT_BYTES {
                rowel_store::try_truncate_wal(&self.db, Duration::ZERO)?;
            }
        }
        if discovered.logs.iter().any(|log| {
            log_index.is_up_to_date(log, ImportDepth::Usage)
                && !log_index.is_up_to_date(log, ImportDepth::Text)
        }) {
            self.needs_background_import.set(true);
        }
        for log in &discovered.logs {
            import_summary.sources.entry(log.source).or_default().logs += 1;
        }
        import_summary.unrecognized_logs = log_index.list_unrecognized_logs(&discovered.logs);
        Ok(import_summary)
    }

    /// Returns `None` if another import holds the lock and `contention` says to skip.
    fn acquire_import_lock(&self, contention: ContentionPolicy) -> Result<Option<FileLock>, Error> {
        if contention != ContentionPolicy::Skip {
            return Ok(Some(self.lock_import()?));
        }
        let lock = self.data_directory.try_lock_exclusive(IMPORT_LOCK_FILE)?;
        if lock.is_none() {
            tracing::debug!("skipping the import: another import holds the lock");
        }
        Ok(lock)
    }

    /// Acquires the import lock, blocking until no other import runs. A background import yields.
    pub(crate) fn lock_import(&self) -> Result<FileLock, Error> {
        let _queue_lock = self.data_directory.lock_exclusive(QUEUE_LOCK_FILE)?;
        Ok(self.data_directory.lock_exclusive(IMPORT_LOCK_FILE)?)
    }

    /// Fails if one of `sources` has neither a discovered log nor a previously imported one.
    pub fn require_logs(
        &self,
        sources: &[HistorySource],
        import_summary: &ImportSummary,
    ) -> Result<(), Error> {
        let agents = sources.iter().filter_map(|source| source.as_agent());
        for source in agents.filter(|agent| !import_summary.sources.contains_key(agent)) {
            if !self
                .db
                .prepare("SELECT 1 FROM logs WHERE source = ?")?
                .exists([source.as_str()])?
            {
                let searched_paths = import_summary
                    .searched
                    .get(&source)
                    .cloned()
                    .unwrap_or_default();
                return Err(Error::NoLogs {
                    source_name: source.to_string(),
                    searched_paths,
                });
            }
        }
        Ok(())
    }

    /// Stores `logs` and then `gateway_usage`. The caller holds the import lock.
    fn write_pending_records(
        &self,
        logs: Vec<&LogFile>,
        gateway_usage: Option<PendingGatewayUsage>,
        request: &ImportRequest,
        log_index: &mut LogFileIndex,
        import_summary: &mut ImportSummary,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<(), Error> {
        let byte_count: u64 = logs.iter().map(|log| log.byte_count).sum();
        tracing::info!(log_count = logs.len(), byte_count, depth = ?request.depth, mode = ?request.mode, "importing logs");
        let mut writer = BatchWriter::begin_transaction(&self.db, byte_count)?;
        self.read_logs(
            logs,
            &mut writer,
            request,
            log_index,
            import_summary,
            on_progress,
        )?;
        let gateway_usage = gateway_usage.filter(|_| !import_summary.has_yielded);
        if let Some(gateway_usage) = &gateway_usage {
            writer.restart_transaction()?;
            writer.import_gateway_usage(gateway_usage)?;
        }
        cleanup::remove_forgotten_logs(&self.db)?;
        writer.commit_transaction()?;
        if let Some(gateway_usage) = gateway_usage {
            gateway_usage.prune_imported_records(&self.db)?;
        }
        Ok(())
    }

    /// Parses `logs` in parallel and passes their batches to `writer`.
    fn read_logs(
        &self,
        mut logs: Vec<&LogFile>,
        writer: &mut BatchWriter,
        request: &ImportRequest,
        log_index: &mut LogFileIndex,
        import_summary: &mut ImportSummary,
        on_progress: &mut dyn FnMut(u64, u64),
    ) -> Result<(), Error> {
        // Importing originals before their forks avoids moving records between sessions.
        logs.sort_by_key(|log| (log.modified, &log.path));
        let total_bytes = logs.iter().map(|log| log.byte_count).sum();
        let mut jobs = Vec::new();
        for log in logs {
            let (id, checkpoint) = log_index.register_log(&self.db, log, request.depth)?;
            jobs.push(ReadJob {
                id,
                log,
                checkpoint: checkpoint.filter(|_| request.mode == ImportMode::Incremental),
            });
        }
        let accounts = LazyCell::new(|| AccountIndex::load(&self.environment, &self.settings));
        read_in_parallel(&jobs, request.depth, |messages| {
            let mut completed_bytes = 0;
            let mut partial_bytes_by_log = BTreeMap::new();
            let mut has_saved_progress = false;
            let mut commit_schedule = CommitSchedule::new(total_bytes);
            for BatchMessage {
                job,
                batch,
                checkpoint,
                outcome,
            } in messages
            {
                // Without a checkpoint, the next pass would start the same log again.
                has_saved_progress |= checkpoint.is_some() || outcome.is_some();
                let counts = import_summary.sources.entry(job.log.source).or_default();
                *partial_bytes_by_log.entry(job.id).or_insert(0) += batch.byte_count;
                for limit in &batch.rate_limits {
                    let LogFile { source, path, .. } = job.log;
                    let account_key = accounts.find_log_account(*source, path);
                    quota::save_limit(&self.db, *source, account_key, limit)?;
                }
                writer.write_batch(job.log.source, job.id, batch, counts)?;
                log_index.save_checkpoint(&self.db, job.id, request.depth, checkpoint)?;
                if let Some(outcome) = outcome {
                    import_summary.warnings.extend(log_index.save_result(
                        &self.db,
                        job.log,
                        request.depth,
                        outcome,
                    )?);
                    counts.logs_read += 1;
                    partial_bytes_by_log.remove(&job.id);
                    completed_bytes += job.log.byte_count;
                }
                on_progress(
                    completed_bytes + partial_bytes_by_log.values().sum::<u64>(),
                    total_bytes,
                );
                if commit_schedule.is_due(completed_bytes) {
                    writer.restart_transaction()?;
                }
                if request.contention == ContentionPolicy::Yield
                    && has_saved_progress
                    && self
                        .data_directory
                        .try_lock_exclusive(QUEUE_LOCK_FILE)?
                        .is_none()
                {
                    tracing::debug!("yielding to a waiting import");
                    import_summary.has_yielded = true;
                    break;
                }
            }
            Ok(())
        })
    }
}
