//! OpenCode's three storage formats: one file per record, and two database schemas.

mod message;
mod tail;

use std::path::{Path, PathBuf};

use rowel_agents::agents::opencode::is_per_project_storage;
use rowel_agents::paths::{get_ancestor, get_file_name, get_file_stem, list_directory};
use rusqlite::{Connection, OptionalExtension};

use self::message::record_message;
use super::{Checkpoint, ReadError, read_document, read_sidecar, sqlite};
use crate::json::{JsonFields, JsonStr, LoggedTime};
use crate::recorder::LogRecorder;
use crate::records::SessionRecord;

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if path.is_dir() {
        read_session_directory(path, recorder).map(|()| None)
    } else {
        read_database(path, checkpoint, recorder)
    }
}

/// Reads the directory `message/<session>`. Its parts and its description are in siblings of
/// `message`.
fn read_session_directory(
    message_directory: &Path,
    recorder: &mut LogRecorder,
) -> Result<(), ReadError> {
    let storage = get_ancestor(message_directory, 2);
    let name = get_file_name(message_directory);
    let (description_directories, part_directory) = match is_per_project_storage(storage) {
        true => (vec![storage.join("info")], storage.join("part").join(name)),
        false => (
            list_directory(&storage.join("session")),
            storage.join("part"),
        ),
    };
    let mut descriptions = description_directories
        .iter()
        .map(|directory| directory.join(format!("{name}.json")));
    let description = descriptions
        .find(|file| file.exists())
        .map(|file| read_sidecar(&file))
        .unwrap_or_default();
    let description = JsonFields::parse(&description);
    let get_text =
        |name| JsonStr(description.find_first_field(&[name]).to_text()).to_non_empty_string();
    let started = description
        .find_first_field(&["time"])
        .get_field("created")
        .parse::<LoggedTime>()
        .and_then(|time| time.0);
    // An empty file is about to be written.
    let is_document = |file: &PathBuf| {
        get_file_name(file).ends_with(".json") && file.metadata().is_ok_and(|file| file.len() > 0)
    };
    let list_documents = |message_directory: &Path| {
        list_directory(message_directory)
            .into_iter()
            .filter(is_document)
    };
    recorder.set_session(SessionRecord {
        name: name.to_owned(),
        parent: get_text("parentID"),
        cwd: get_text("directory"),
        started,
        ..SessionRecord::default()
    });
    for message in list_documents(message_directory) {
        let parts = list_documents(&part_directory.join(get_file_stem(&message)))
            .map(|part| read_document(&part));
        record_session_message(
            "",
            &read_document(&message)?,
            &parts.collect::<Result<Vec<_>, _>>()?,
            recorder,
        );
    }
    Ok(())
}

fn read_database(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    let database = sqlite::open_snapshot(path)?;
    let filter_existing = |tables: [&'static str; 2]| {
        let tables_found = tables
            .into_iter()
            .map(|table| Ok(sqlite::has_table(&database, table)?.then_some(table)));
        tables_found
            .filter_map(Result::transpose)
            .collect::<rusqlite::Result<Vec<_>>>()
    };
    let sessions = filter_existing(["session", "session_v2"])?;
    let messages = filter_existing(["message", "session_message"])?;
    if messages.is_empty() {
        sqlite::report_unknown_schema(&database, recorder)?;
        return Ok(None);
    }
    let tables = SessionTables {
        database: &database,
        sessions,
        messages,
    };
    if let Some(filter) = recorder.session_filter {
        return tail::read_session_tails(&tables, filter, checkpoint, recorder);
    }
    let build_signature_query = |table| {
        format!(
            "SELECT session_id, concat(count(*), ' ', sum(time_updated)) FROM {table} GROUP BY 1"
        )
    };
    let signatures: Vec<_> = tables.messages.iter().map(build_signature_query).collect();
    let signatures: Vec<_> = signatures.iter().map(String::as_str).collect();
    sqlite::read_changed_sessions(
        &database,
        &signatures,
        checkpoint,
        recorder,
        |id, recorder| {
            tables.read_session(id, i64::MIN, recorder)?;
            Ok(())
        },
    )
}

/// The tables that a database has, of those that hold sessions and messages.
struct SessionTables<'d> {
    database: &'d Connection,
    sessions: Vec<&'static str>,
    messages: Vec<&'static str>,
}

impl SessionTables<'_> {
    /// Records the messages of the session `id` that were updated at or after `min_update_time`.
    /// Returns the creation time of the last one.
    fn read_session(
        &self,
        id: &str,
        min_update_time: i64,
        recorder: &mut LogRecorder,
    ) -> rusqlite::Result<Option<i64>> {
        let session = (self.sessions.iter())
            .find_map(|table| load_session(self.database, table, id).transpose())
            .transpose()?;
        recorder.set_session(SessionRecord {
            name: id.to_owned(),
            ..session.unwrap_or_default()
        });
        let mut last_time = None;
        // A session migrated to version 2 is in both tables, and its duplicates are merged.
        for table in &self.messages {
            let time = read_messages(self.database, table, id, min_update_time, recorder)?;
            last_time = last_time.max(time);
        }
        Ok(last_time)
    }
}

fn load_session(
    database: &Connection,
    table: &str,
    id: &str,
) -> rusqlite::Result<Option<SessionRecord>> {
    let mut statement = database.prepare_cached(&format!("SELECT * FROM {table} WHERE id = ?"))?;
    let session = statement.query_row([id], |row| {
        // The set of columns differs between versions.
        let get_text = |column| row.get::<_, String>(column).ok();
        let started = row.get("time_created").ok();
        Ok(SessionRecord {
            parent: get_text("parent_id"),
            subagent_type: get_text("agent"),
            cwd: get_text("directory"),
            started,
            ..SessionRecord::default()
        })
    });
    session.optional()
}

fn read_messages(
    database: &Connection,
    table: &str,
    session: &str,
    min_update_time: i64,
    recorder: &mut LogRecorder,
) -> rusqlite::Result<Option<i64>> {
    let has_parts = table == "message" && sqlite::has_table(database, "part")?;
    let kind = if table == "message" { "''" } else { "type" };
    let query = format!(
        "SELECT id, {kind}, data, time_created FROM {table}
         WHERE session_id = ?1 AND coalesce(time_updated, ?2) >= ?2 ORDER BY time_created, id"
    );
    let mut statement = database.prepare_cached(&query)?;
    let mut rows = statement.query((session, min_update_time))?;
    let mut last_time = None;
    while let Some(row) = rows.next()? {
        last_time = row.get(3).ok().or(last_time);
        let mut parts = Vec::new();
        if has_parts {
            let mut statement = database
                .prepare_cached("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
            let texts = statement.query_map([sqlite::get_text(row, 0)], |part| {
                Ok(sqlite::get_text(part, 0).into_owned())
            })?;
            parts = texts.collect::<Result<_, _>>()?;
        }
        recorder.set_time(LoggedTime::from_number(row.get(3).unwrap_or(0.0)));
        record_session_message(
            &sqlite::get_text(row, 1),
            &sqlite::get_text(row, 2),
            &parts,
            recorder,
        );
    }
    Ok(last_time)
}

/// Records a message. Older formats have a subagent's type only in its messages.
fn record_session_message(kind: &str, json: &str, parts: &[String], recorder: &mut LogRecorder) {
    if recorder.get_session().parent.is_some() && recorder.get_session().subagent_type.is_none() {
        let agent = JsonStr(
            JsonFields::parse(json)
                .find_first_field(&["agent", "mode"])
                .to_text(),
        )
        .to_non_empty_string();
        recorder.set_session(SessionRecord {
            subagent_type: agent,
            ..recorder.get_session().clone()
        });
    }
    record_message(kind, json, parts, recorder);
}
