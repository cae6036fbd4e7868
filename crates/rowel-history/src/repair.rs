//! Finds inconsistent rows in `history.db`, restores consistency after a salvage, and rebuilds
//! derived data.

use rowel_policy::Settings;
use rowel_store::{
    CorruptionError, DataDirectory, DatabaseDefinition, Environment, RepairReport, SalvagedTable,
};
use rusqlite::Connection;

use crate::format::pluralize;
use crate::records::{EventRecord, MessageText, RequestRecord, ToolCallRecord};
use crate::source::HistorySource;
use crate::tables::TableRecord;
use crate::usage::rollup::{RollupChanges, RollupRow};
use crate::{Error, History, search};

/// Emptied by a repair. `usage` is then computed from the records, and the next import or report
/// fills the others.
const DERIVED_TABLES: [&str; 5] = [
    "redaction",
    "usage",
    "summaries",
    "checkpoints",
    "last_answer",
];
const RECORD_TABLES: [&str; 4] = [
    RequestRecord::TABLE,
    ToolCallRecord::TABLE,
    EventRecord::TABLE,
    MessageText::TABLE,
];
/// The columns that hold an id of `names`, each with its table.
const NAME_REFERENCES: [(&str, &str); 5] = [
    (RequestRecord::TABLE, "model"),
    (RequestRecord::TABLE, "branch"),
    (ToolCallRecord::TABLE, "model"),
    (ToolCallRecord::TABLE, "branch"),
    (ToolCallRecord::TABLE, "tool"),
];

impl History {
    /// `history.db`, with a check of its records and their references.
    pub const DATABASE: DatabaseDefinition =
        DatabaseDefinition::HISTORY.with_row_check(find_inconsistency);

    /// Replaces a damaged `history.db` with its readable rows. Returns `None` if it is not damaged.
    ///
    /// The next import reads every log again, which restores the lost rows whose logs still exist.
    pub fn repair_database(directory: &DataDirectory) -> Result<Option<RepairReport>, Error> {
        let repair = Self::DATABASE.repair_file(directory, |db| {
            let warnings = restore_consistency(db)?;
            search::index::rebuild_index(db)?;
            Ok(warnings)
        })?;
        Ok(repair.map(|mut repair| {
            remove_derived_tables(&mut repair.tables);
            if repair.tables.iter().any(|table| table.name == "forgotten" && !table.is_complete) {
                let warning = "keys of forgotten records may be lost, so an import may restore those records; \
                               repeat any `rowel history forget`";
                repair.warnings.push(warning.into());
            }
            repair
        }))
    }

    /// Opens a temporary copy of the readable rows of a damaged `history.db`, without a full-text
    /// index.
    pub fn open_salvaged_copy(
        environment: &Environment,
        settings: &Settings,
    ) -> Result<(Self, Vec<SalvagedTable>), Error> {
        let directory = DataDirectory::create_if_missing(environment)?;
        let (mut db, mut tables) = DatabaseDefinition::HISTORY.open_salvaged_copy(&directory)?;
        let transaction = db.transaction()?;
        for warning in restore_consistency(&transaction)? {
            tracing::warn!("{warning}");
        }
        transaction.commit()?;
        remove_derived_tables(&mut tables);
        Ok((
            Self::from_connection(db, directory, environment, settings),
            tables,
        ))
    }
}

/// Describes the first record that refers to a missing row. Fails on a record that does not decode.
fn find_inconsistency(db: &Connection) -> rusqlite::Result<Option<CorruptionError>> {
    decode_records::<RequestRecord>(db)?;
    decode_records::<ToolCallRecord>(db)?;
    decode_records::<EventRecord>(db)?;
    decode_records::<MessageText>(db)?;
    let origins = RECORD_TABLES
        .into_iter()
        .flat_map(|table| [(table, "session", "sessions"), (table, "log", "logs")]);
    for (table, column, parent_table) in
        origins.chain(NAME_REFERENCES.map(|(table, column)| (table, column, "names")))
    {
        let query =
            format!("SELECT 1 FROM {table} WHERE {column} NOT IN (SELECT id FROM {parent_table})");
        if db.prepare(&query)?.exists([])? {
            return Ok(Some(CorruptionError(format!(
                "{table}.{column} refers to a missing row of {parent_table}"
            ))));
        }
    }
    Ok(None)
}

fn decode_records<F: TableRecord>(db: &Connection) -> rusqlite::Result<()> {
    let mut statement = db.prepare(&format!("SELECT {} FROM {}", F::COLUMNS, F::TABLE))?;
    for record in statement.query_map([], F::from_row)? {
        record?;
    }
    Ok(())
}

fn remove_derived_tables(tables: &mut Vec<SalvagedTable>) {
    tables.retain(|table| !DERIVED_TABLES.contains(&table.name.as_str()));
}

/// Establishes the invariants that queries rely on, and returns a warning for each kind of
/// placeholder.
fn restore_consistency(db: &Connection) -> rusqlite::Result<Vec<String>> {
    for table in DERIVED_TABLES {
        db.execute(&format!("DELETE FROM {table}"), [])?;
    }
    db.execute("UPDATE logs SET facts_stamp = NULL, text_stamp = NULL", [])?;
    // A stale page may hold a record that has since been forgotten.
    for table in RECORD_TABLES {
        db.execute(&format!("DELETE FROM {table} WHERE key IN forgotten"), [])?;
    }
    db.execute("DELETE FROM requests WHERE key IN superseded", [])?;
    let mut rollup = RollupChanges::default();
    let mut add_slice = |slice| {
        rollup.replace_slice(None, Some(slice));
        Ok(())
    };
    visit_valid_records(db, |request: &RequestRecord| {
        add_slice(RollupRow::from(request))
    })?;
    visit_valid_records(db, |call: &ToolCallRecord| add_slice(RollupRow::from(call)))?;
    visit_valid_records(db, |_: &EventRecord| Ok(()))?;
    visit_valid_records(db, |_: &MessageText| Ok(()))?;
    rollup.save_changes(db)?;
    let warnings = insert_placeholders(db)?;
    db.execute("DELETE FROM claims WHERE session NOT IN (SELECT id FROM sessions) OR log NOT IN (SELECT id FROM logs)", [])?;
    Ok(warnings)
}

/// Calls `visit` with each record of type `F`, and deletes the rows that do not decode.
fn visit_valid_records<F: TableRecord>(
    db: &Connection,
    mut visit: impl FnMut(&F) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let mut statement = db.prepare(&format!("SELECT {} FROM {}", F::COLUMNS, F::TABLE))?;
    let mut rows = statement.query([])?;
    let mut invalid_keys = Vec::<rusqlite::types::Value>::new();
    while let Some(row) = rows.next()? {
        match F::from_row(row) {
            Ok(record) => visit(&record)?,
            Err(error) => {
                tracing::warn!(table = F::TABLE, %error, "dropping a row with an invalid value");
                invalid_keys.push(row.get("key")?);
            }
        }
    }
    for key in invalid_keys {
        db.execute(&format!("DELETE FROM {} WHERE key = ?", F::TABLE), [key])?;
    }
    Ok(())
}

/// Inserts a row named `lost-KIND-ID` for each missing session, log and name that a record refers
/// to.
fn insert_placeholders(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let sources = HistorySource::iter_all().map(|source| format!("'{}'", source.as_str()));
    let sources = sources.collect::<Vec<_>>().join(", ");
    let origins = RECORD_TABLES
        .map(|table| format!("SELECT session, log, time FROM {table}"))
        .join(" UNION ALL ");
    db.execute_batch(&format!(
        "DELETE FROM sessions WHERE source NOT IN ({sources});
         DELETE FROM logs WHERE source NOT IN ({sources});
         CREATE TEMP TABLE origins AS
             SELECT session, log, min(time) AS first_time, max(time) AS last_time FROM ({origins}) GROUP BY 1, 2;
         CREATE INDEX origins_by_session ON origins (session);
         UPDATE sessions SET (started, ended) =
             (SELECT min(first_time), max(last_time) FROM origins WHERE session = sessions.id)
         WHERE started IS NULL AND cwd IS NULL AND id IN (SELECT session FROM origins)"
    ))?;
    // A session has the source of its log. If both rows are lost, the most frequent source is
    // assumed.
    let default_source: String = db.query_row(
        "SELECT coalesce((SELECT source FROM (SELECT source FROM sessions UNION ALL SELECT source FROM logs)
                          GROUP BY 1 ORDER BY count(*) DESC LIMIT 1), ?)",
        [rowel_core::Agent::ALL[0].as_str()],
        |row| row.get(0),
    )?;
    // The placeholder starts 1 ms late, so that the real session outranks it and reclaims its
    // records on re-import.
    let session_count = db.execute(
        "INSERT INTO sessions (id, source, name, started, ended)
         SELECT session, coalesce(max(logs.source), ?), 'lost-session-' || session,
                min(first_time) + 1, max(min(first_time) + 1, max(last_time))
         FROM origins LEFT JOIN logs ON logs.id = log
         WHERE session NOT IN (SELECT id FROM sessions) GROUP BY session",
        [default_source],
    )?;
    let log_count = db.execute(
        "INSERT INTO logs (id, path, source, has_facts)
         SELECT log, 'lost-log-' || log, max(source), 1 FROM origins JOIN sessions ON sessions.id = session
         WHERE log NOT IN (SELECT id FROM logs) GROUP BY log",
        [],
    )?;
    db.execute("DROP TABLE origins", [])?;
    let name_ids = NAME_REFERENCES
        .map(|(table, column)| format!("SELECT {column} AS id FROM {table}"))
        .join(" UNION ");
    let name_count = db.execute(
        &format!("INSERT INTO names (id, text) SELECT id, 'lost-name-' || id FROM ({name_ids}) WHERE id NOT IN (SELECT id FROM names)"),
        [],
    )?;
    let placeholders = [
        (
            session_count,
            "session",
            "each is replaced by lost-session-N",
        ),
        (log_count, "log path", "each is replaced by lost-log-N"),
        (
            name_count,
            "model, branch or tool name",
            "each is replaced by lost-name-N, which has no price",
        ),
    ];
    let lost_kinds = placeholders.into_iter().filter(|&(count, ..)| count > 0);
    Ok(lost_kinds
        .map(|(count, kind, explanation)| format!("{} lost; {explanation}", pluralize(count, kind)))
        .collect())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use rowel_store::{DatabaseHealth, StorageFault};
    use rowel_testkit::{ClaudeLog, TempHome};

    use super::*;
    use crate::{HistorySelection, ImportDepth, ImportRequest};

    fn count_records(history: &History) -> Result<usize, Error> {
        let mut record_count = 0;
        history.export_records(&HistorySelection::all(TimeZone::UTC), &mut |_| {
            record_count += 1;
            Ok(())
        })?;
        Ok(record_count)
    }

    #[test]
    fn overwritten_value_is_detected_and_repaired() {
        let cases = [
            ("UPDATE requests SET model = 99", 0),
            ("UPDATE texts SET log = 99", 0),
            ("UPDATE tool_calls SET kind = 99", 1),
        ];
        for (corruption, lost_record_count) in cases {
            let temp_home = TempHome::new();
            temp_home.add_log(
                &ClaudeLog::new(1)
                    .add_prompt("Test it")
                    .add_passing_command("npm test"),
            );
            let environment = Environment::new(&temp_home.home, &temp_home.home);
            let open = || History::open(&environment, &Settings::default()).unwrap();
            let history = open();
            let directory = DataDirectory::create_if_missing(&environment).unwrap();
            history
                .import(&ImportRequest::new(ImportDepth::Text), &mut |_, _| {})
                .unwrap();
            let record_count = count_records(&history).unwrap();
            assert!(matches!(
                History::DATABASE.check_health(&directory),
                Ok(DatabaseHealth::Intact)
            ));
            history.db.execute(corruption, []).unwrap();
            assert!(
                StorageFault::is_corruption(&count_records(&history).unwrap_err()),
                "{corruption}"
            );
            drop(history);
            assert!(
                History::repair_database(&directory).unwrap().is_some(),
                "{corruption}"
            );
            assert!(matches!(
                History::DATABASE.check_health(&directory),
                Ok(DatabaseHealth::Intact)
            ));
            assert_eq!(
                count_records(&open()).unwrap(),
                record_count - lost_record_count
            );
        }
    }
}
