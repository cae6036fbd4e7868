//! OpenClaw: pi's entries, in a database or, in older installs, in files.

use std::path::Path;

use rowel_agents::paths::{get_ancestor, get_file_name};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::jsonl::{self, LineParser};
use super::pi::EntryParser;
use super::{Checkpoint, ReadError, sqlite};
use crate::json::JsonFields;
use crate::recorder::LogRecorder;
use crate::records::SessionRecord;

/// OpenClaw's own limit for one entry is 4 MiB.
const MAX_ENTRY_BYTES: usize = 16 << 20;

const EVENTS_TABLE: &str = "transcript_events";
/// Holds the whole transcript of a session that was reset or deleted.
const ARCHIVES_TABLE: &str = "session_transcript_archives";
/// Holds an idle session as [`ColdArchiveParser`] lines, or names a file in `cold/` that does.
const COLD_ARCHIVES_TABLE: &str = "session_transcript_cold_archives";

/// Entries that are each wrapped in a table row.
#[derive(Default, Serialize, Deserialize)]
struct ColdArchiveParser(EntryParser);

impl LineParser for ColdArchiveParser {
    const STRICT_RECORD_TYPES: &[&str] = EntryParser::STRICT_RECORD_TYPES;

    fn parse_line(
        &mut self,
        text: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let line: JsonFields = serde_json::from_str(text)?;
        match &*line.find_first_field(&["kind"]).to_text() {
            "header" => {
                let name = line.find_first_field(&["sessionId"]).to_text().into_owned();
                recorder.set_session(SessionRecord {
                    name,
                    ..recorder.get_session().clone()
                });
                Ok(true)
            }
            "event" => self.0.parse_line(
                &line
                    .find_first_field(&["row"])
                    .get_field("event_json")
                    .to_text(),
                path,
                recorder,
            ),
            kind => Ok(!kind.is_empty()),
        }
    }
}

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if get_file_name(get_ancestor(path, 1)) == "cold" {
        return jsonl::read_file::<ColdArchiveParser>(path, checkpoint, recorder);
    }
    if !get_file_name(path).ends_with(".sqlite") {
        return jsonl::read_file::<EntryParser>(path, checkpoint, recorder);
    }
    let database = sqlite::open_snapshot(path)?;
    let mut tables = Vec::new();
    let mut queries = Vec::new();
    for (table, signature) in [
        (
            EVENTS_TABLE,
            "count(*) || ' ' || max(seq) || ' ' || total(created_at)",
        ),
        (ARCHIVES_TABLE, "group_concat(generation)"),
        (
            COLD_ARCHIVES_TABLE,
            "group_concat(generation) || total(length(archive_blob))",
        ),
    ] {
        if sqlite::has_table(&database, table)? {
            tables.push(table);
            queries.push(format!(
                "SELECT session_id, {signature} FROM {table} GROUP BY 1"
            ));
        }
    }
    if tables.is_empty() {
        sqlite::report_unknown_schema(&database, recorder)?;
        return Ok(None);
    }
    let queries: Vec<_> = queries.iter().map(String::as_str).collect();
    sqlite::read_changed_sessions(&database, &queries, checkpoint, recorder, |id, recorder| {
        recorder.set_session(SessionRecord {
            name: id.to_owned(),
            parent: find_parent_session(&database, id)?,
            ..SessionRecord::default()
        });
        let filter = recorder.session_filter;
        if filter.is_some_and(|filter| !filter.is_selected(recorder.get_session())) {
            return Ok(());
        }
        for &table in &tables {
            match table {
                EVENTS_TABLE => read_events(&database, id, path, recorder)?,
                ARCHIVES_TABLE => {
                    read_archives::<EntryParser>(&database, table, id, path, recorder)?
                }
                _ => read_archives::<ColdArchiveParser>(&database, table, id, path, recorder)?,
            }
        }
        Ok(())
    })
}

fn read_events(
    database: &Connection,
    id: &str,
    path: &Path,
    recorder: &mut LogRecorder,
) -> rusqlite::Result<()> {
    let mut parser = EntryParser::default();
    let compressed = if database.column_exists(None, "transcript_events", "event_zstd")? {
        "event_zstd"
    } else {
        "NULL"
    };
    let mut statement = database.prepare_cached(&format!(
        "SELECT event_json, {compressed} FROM transcript_events WHERE session_id = ? ORDER BY seq"
    ))?;
    let mut rows = statement.query([id])?;
    while let Some(row) = rows.next()? {
        let entry = match (row.get_ref(1)?.as_bytes(), sqlite::get_text(row, 0)) {
            (Ok(frame), _) => zstd::bulk::decompress(frame, MAX_ENTRY_BYTES),
            (_, json) if json.is_empty() => Err(std::io::Error::other("`event_json` is empty")),
            (_, json) => Ok(json.into_owned().into()),
        };
        match entry {
            Ok(entry) => jsonl::process_line(&mut parser, Some(&entry), path, recorder),
            Err(error) => {
                recorder.state.line += 1;
                recorder.record_parse_error(&error.to_string());
            }
        }
    }
    Ok(())
}

fn read_archives<P: LineParser>(
    database: &Connection,
    table: &str,
    id: &str,
    path: &Path,
    recorder: &mut LogRecorder,
) -> Result<(), ReadError> {
    let mut statement =
        database.prepare_cached(&format!("SELECT * FROM {table} WHERE session_id = ?"))?;
    let mut rows = statement.query([id])?;
    while let Some(row) = rows.next()? {
        let Ok(blob) = row.get_ref("archive_blob")?.as_bytes() else {
            continue;
        };
        let mut parser = P::default();
        if table == COLD_ARCHIVES_TABLE || row.get_ref("encoding")?.as_str()? == "zstd" {
            jsonl::read_stream(&mut parser, zstd::Decoder::new(blob)?, path, recorder)?;
        } else {
            jsonl::read_stream(&mut parser, blob, path, recorder)?;
        }
    }
    Ok(())
}

/// Returns the parent of the session `id`. Many sessions share a `spawned_by` key over time: the
/// parent is the last one before the child.
fn find_parent_session(database: &Connection, id: &str) -> rusqlite::Result<Option<String>> {
    if !sqlite::has_table(database, "session_windows")? {
        return Ok(None);
    }
    let query = "SELECT parent.session_id FROM session_windows child
                 JOIN session_windows parent ON parent.session_key = child.spawned_by
                 WHERE child.session_id = ? ORDER BY parent.rowid > child.rowid, parent.rowid DESC";
    database.query_row(query, [id], |row| row.get(0)).optional()
}
