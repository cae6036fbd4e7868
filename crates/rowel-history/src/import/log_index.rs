//! The checkpoint and parse status of each log file.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rowel_core::Agent;
use rusqlite::{Connection, OptionalExtension, params};

use super::discover::LogFile;
use super::reader_pool::ReadOutcome;
use super::request::{ImportMode, ImportRequest};
use crate::ids::LogId;
use crate::readers::is_compressed;
use crate::records::{ImportDepth, RecordKey};

#[derive(Default)]
struct LogIndexEntry {
    id: LogId,
    /// The fingerprint at the last complete import, indexed by import depth.
    fingerprints: [Option<RecordKey>; 2],
    /// The size of the log when its text was last read to the end.
    text_bytes: i64,
    has_records: bool,
    is_unknown_format: bool,
    parse_errors: Option<String>,
}

pub struct LogFileIndex {
    /// Keyed by the stored path.
    entries: HashMap<String, LogIndexEntry>,
    data_version: i64,
}

/// Returns a number that changes whenever another connection commits.
fn get_data_version(db: &Connection) -> rusqlite::Result<i64> {
    db.pragma_query_value(None, "data_version", |row| row.get(0))
}

impl LogFileIndex {
    pub fn load(db: &Connection) -> rusqlite::Result<Self> {
        let data_version = get_data_version(db)?;
        let query = "SELECT path, id, facts_stamp, text_stamp, text_bytes, has_facts, is_foreign, damage FROM logs";
        let mut statement = db.prepare(query)?;
        let entries = statement.query_map([], |row| {
            let (
                path,
                id,
                usage_fingerprint,
                text_fingerprint,
                text_bytes,
                has_records,
                is_unknown_format,
                parse_errors,
            ) = row.try_into()?;
            Ok((
                path,
                LogIndexEntry {
                    id,
                    fingerprints: [usage_fingerprint, text_fingerprint],
                    text_bytes,
                    has_records,
                    is_unknown_format,
                    parse_errors,
                },
            ))
        })?;
        Ok(Self {
            entries: entries.collect::<Result<_, _>>()?,
            data_version,
        })
    }

    pub fn reload_if_changed(&mut self, db: &Connection) -> rusqlite::Result<()> {
        if get_data_version(db)? != self.data_version {
            *self = Self::load(db)?;
        }
        Ok(())
    }

    fn get_status(&self, log: &LogFile) -> Option<&LogIndexEntry> {
        self.entries.get(&log.name)
    }

    pub fn is_up_to_date(&self, log: &LogFile, depth: ImportDepth) -> bool {
        self.get_status(log)
            .is_some_and(|entry| entry.fingerprints[depth as usize] == Some(log.fingerprint))
    }

    /// Returns whether `request` must read `log`.
    pub fn needs_import(&self, log: &LogFile, request: &ImportRequest) -> bool {
        request.mode == ImportMode::Full || !self.is_up_to_date(log, request.depth)
    }

    /// Estimates how much of `log` an import of text would read.
    pub fn get_pending_text_bytes(&self, log: &LogFile) -> u64 {
        const COMPRESSION_RATIO: u64 = 20;
        match self.get_status(log) {
            Some(entry)
                if entry.fingerprints[ImportDepth::Text as usize] == Some(log.fingerprint) =>
            {
                0
            }
            _ if is_compressed(&log.path) => log.byte_count * COMPRESSION_RATIO,
            Some(entry) if (entry.text_bytes as u64) < log.byte_count => {
                log.byte_count - entry.text_bytes as u64
            }
            _ => log.byte_count,
        }
    }

    /// Inserts `log` if it is new. Returns its id and its checkpoint at `depth`, if any.
    pub fn register_log(
        &mut self,
        db: &Connection,
        log: &LogFile,
        depth: ImportDepth,
    ) -> rusqlite::Result<(LogId, Option<String>)> {
        if let Some(&LogIndexEntry { id, .. }) = self.get_status(log) {
            let mut statement =
                db.prepare_cached("SELECT state FROM checkpoints WHERE log = ? AND depth = ?")?;
            return Ok((
                id,
                statement
                    .query_row(params![id, depth], |row| row.get(0))
                    .optional()?,
            ));
        }
        let path = log.name.clone();
        let id = db
            .prepare_cached("INSERT INTO logs (path, source) VALUES (?, ?)")?
            .insert((&path, log.source.as_str()))
            .map(LogId)?;
        self.entries.insert(
            path,
            LogIndexEntry {
                id,
                ..LogIndexEntry::default()
            },
        );
        Ok((id, None))
    }

    /// Saves the checkpoint `state`, if any. A text import also reads usage, so it updates both
    /// checkpoints.
    pub fn save_checkpoint(
        &self,
        db: &Connection,
        log: LogId,
        depth: ImportDepth,
        state: Option<String>,
    ) -> rusqlite::Result<()> {
        let Some(state) = state else { return Ok(()) };
        let mut statement =
            db.prepare_cached("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)")?;
        for depth in 0..=depth as i64 {
            statement.execute(params![log, depth, state])?;
        }
        Ok(())
    }

    /// Saves the `outcome` of reading `log`, and returns a warning if it has parse errors.
    pub fn save_result(
        &mut self,
        db: &Connection,
        log: &LogFile,
        depth: ImportDepth,
        outcome: ReadOutcome,
    ) -> rusqlite::Result<Option<String>> {
        let entry = self.entries.entry(log.name.clone()).or_default();
        match outcome {
            ReadOutcome::Parsed(stats) => {
                entry.fingerprints[..=depth as usize].fill(Some(log.fingerprint));
                if depth == ImportDepth::Text {
                    entry.text_bytes = log.byte_count as i64;
                }
                entry.has_records = stats.has_records;
                entry.is_unknown_format = stats.is_unknown_format();
                entry.parse_errors = stats.describe_errors();
            }
            ReadOutcome::Failed(message) => {
                entry.is_unknown_format = true;
                entry.parse_errors = Some(message);
            }
        }
        let LogIndexEntry {
            id,
            fingerprints,
            text_bytes,
            has_records,
            is_unknown_format,
            parse_errors,
        } = &*entry;
        db.prepare_cached(
            "UPDATE logs SET facts_stamp = ?, text_stamp = ?, text_bytes = ?, has_facts = ?, is_foreign = ?,
                 damage = ? WHERE id = ?",
        )?
        .execute(params![fingerprints[0], fingerprints[1], text_bytes, has_records, is_unknown_format, parse_errors, id])?;
        Ok(parse_errors
            .as_ref()
            .map(|parse_errors| format!("{}: {parse_errors}", log.path.display())))
    }

    /// Returns the logs in an unknown format, for each source none of whose `logs` yielded a
    /// record.
    pub fn list_unrecognized_logs(&self, logs: &[LogFile]) -> BTreeMap<Agent, Vec<String>> {
        let iter_indexed_logs = || {
            logs.iter()
                .filter_map(|log| Some((log, self.get_status(log)?)))
        };
        let mut unrecognized = BTreeMap::<_, Vec<_>>::new();
        for (log, entry) in iter_indexed_logs().filter(|(_, entry)| entry.is_unknown_format) {
            let cause = entry
                .parse_errors
                .as_deref()
                .unwrap_or("in an unknown format");
            unrecognized
                .entry(log.source)
                .or_default()
                .push(format!("{}: {cause}", log.path.display()));
        }
        unrecognized.retain(|source, _| {
            !iter_indexed_logs().any(|(log, entry)| log.source == *source && entry.has_records)
        });
        unrecognized
    }
}
