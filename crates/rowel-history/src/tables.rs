//! Maps records to and from table rows.

use std::ops::Range;

use rowel_core::Agent;
use rowel_core::price::ServiceTier;
use rowel_core::price::TokenCounts;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, Statement, ToSql};

use crate::ids::{NameId, SessionId};
use crate::records::{
    EventRecord, Merge, MessageText, RecordKey, RecordOrigin, RequestRecord, ToolCallDetail,
    ToolCallRecord,
};
use crate::source::HistorySource;

const ORIGIN_COLUMN_COUNT: usize = 6;

pub trait TableRecord: Merge + Clone + PartialEq {
    const TABLE: &str;
    /// The comma-separated column names, starting with those of the origin.
    const COLUMNS: &str;
    const COLUMN_COUNT: usize;
    const SELECT_BY_KEY_SQL: &str;
    const UPDATE_SQL: &str;

    fn origin(&self) -> &RecordOrigin;

    fn origin_mut(&mut self) -> &mut RecordOrigin;

    fn bind_columns(&self, statement: &mut Statement, first_index: usize) -> rusqlite::Result<()>;

    fn from_row(row: &Row) -> rusqlite::Result<Self>;

    /// Merges `duplicate` into this record. The result has the origin of `duplicate` if
    /// `duplicate_wins`.
    fn merge_duplicate(&mut self, mut duplicate: Self, duplicate_wins: bool) {
        if duplicate_wins {
            std::mem::swap(self, &mut duplicate);
        }
        self.merge_fields(duplicate);
    }

    fn bind_row(&self, statement: &mut Statement, first_index: usize) -> rusqlite::Result<()> {
        bind_origin(self.origin(), statement, first_index)?;
        self.bind_columns(statement, first_index + ORIGIN_COLUMN_COUNT)
    }

    /// Overwrites the row that has this record's key.
    fn update_row(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(Self::UPDATE_SQL)?;
        self.bind_row(&mut update, 1)?;
        update.raw_execute().map(drop)
    }

    fn load_by_key(db: &Connection, key: RecordKey) -> rusqlite::Result<Option<Self>> {
        db.prepare_cached(Self::SELECT_BY_KEY_SQL)?
            .query_row([key], Self::from_row)
            .optional()
    }

    /// Returns the records of `session` in chronological order.
    fn load_by_session(db: &Connection, session: SessionId) -> rusqlite::Result<Vec<Self>> {
        Self::load_by_session_in_range(db, session, &(i64::MIN..i64::MAX))
    }

    fn load_by_session_in_range(
        db: &Connection,
        session: SessionId,
        time_range: &Range<i64>,
    ) -> rusqlite::Result<Vec<Self>> {
        let columns = Self::COLUMNS;
        let table = Self::TABLE;
        let query =
            format!("SELECT {columns} FROM {table} WHERE session = ? AND time >= ? AND time < ?");
        let mut records: Vec<_> = db
            .prepare_cached(&query)?
            .query_map((session, time_range.start, time_range.end), Self::from_row)?
            .collect::<Result<_, _>>()?;
        records.sort_by_key(|record| record.origin().get_sort_key());
        Ok(records)
    }
}

impl RecordOrigin {
    pub fn get_sort_key(&self) -> (i64, i64) {
        (self.time, self.line)
    }
}

pub fn bind_origin(
    origin: &RecordOrigin,
    statement: &mut Statement,
    first_index: usize,
) -> rusqlite::Result<()> {
    let RecordOrigin {
        session,
        key,
        time,
        log,
        line,
        ownership,
    } = *origin;
    let values = [session.0, key.0, time, log.0, line, ownership as i64];
    for (value, index) in values.into_iter().zip(first_index..) {
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(())
}

pub fn read_origin(row: &Row) -> rusqlite::Result<RecordOrigin> {
    let (session, key, time, log, line, ownership) = row.try_into()?;
    Ok(RecordOrigin {
        session,
        key,
        time,
        log,
        line,
        ownership,
    })
}

/// A service tier as an integer column.
pub struct StoredTier(pub ServiceTier);

impl ToSql for StoredTier {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        (self.0 as i64).to_sql(parameter)
    }
}

impl FromSql for StoredTier {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let discriminant = value.as_i64()?;
        ServiceTier::from_discriminant(discriminant)
            .map(Self)
            .ok_or(rusqlite::types::FromSqlError::OutOfRange(discriminant))
    }
}

/// Implements the record trait from one list of columns, used for both writing and reading.
///
/// `field as Wrapper` converts a field through a newtype.
macro_rules! impl_record {
    ($record:ident in $table:literal, $constructor:expr, { $($column:literal: $($field:ident).+ $(as $wrapper:ident)?,)+ }) => {
        impl TableRecord for $record {
            const TABLE: &str = $table;
            const COLUMNS: &str = concat!("session, key, time, log, line, hold", $(", ", $column),+);
            const COLUMN_COUNT: usize = ORIGIN_COLUMN_COUNT + [$($column),+].len();
            const SELECT_BY_KEY_SQL: &str = concat!(
                "SELECT session, key, time, log, line, hold", $(", ", $column,)+
                " FROM ", $table, " WHERE key = ?",
            );
            const UPDATE_SQL: &str = concat!(
                "UPDATE ", $table, " SET session = ?1, time = ?3, log = ?4, line = ?5, hold = ?6",
                $(", ", $column, " = ?",)+ " WHERE key = ?2",
            );

            fn origin(&self) -> &RecordOrigin {
                &self.origin
            }

            fn origin_mut(&mut self) -> &mut RecordOrigin {
                &mut self.origin
            }

            fn bind_columns(&self, statement: &mut Statement, first_index: usize) -> rusqlite::Result<()> {
                let mut index = first_index - 1;
                $(
                    index += 1;
                    statement.raw_bind_parameter(index, &$($wrapper)?(self.$($field).+))?;
                )+
                Ok(())
            }

            fn from_row(row: &Row) -> rusqlite::Result<Self> {
                let mut record: Self = $constructor(read_origin(row)?);
                let mut index = ORIGIN_COLUMN_COUNT - 1;
                $(
                    index += 1;
                    #[allow(unused_parens)]
                    let $($wrapper)?(value) = row.get(index)?;
                    record.$($field).+ = value;
                )+
                Ok(record)
            }
        }
    };
}

impl_record!(RequestRecord in "requests", RequestRecord::from_origin, {
    "started": started,
    "ended": ended,
    "model": model,
    "branch": branch,
    "count": count,
    "input": tokens.input,
    "output": tokens.output,
    "cache_read": tokens.cache_read,
    "cache_write": tokens.cache_write,
    "cache_write_1h": tokens.cache_write_1h,
    "least_output": min_output_tokens,
    "reply": response_id,
    "tier": tier as StoredTier,
    "logged_cost": logged_cost,
    "answer_count": gateway_match_count,
    "is_rerouted": is_rerouted,
});

impl_record!(ToolCallRecord in "tool_calls", ToolCallRecord::from_origin, {
    "model": model,
    "branch": branch,
    "tool": tool,
    "kind": kind,
    "nested": is_nested,
    "request": detail.request,
    "target": detail.target,
    "outcome": detail.outcome,
    "ended": detail.ended,
    "duration": detail.duration,
    "result_bytes": detail.result_bytes,
    "result_digest": detail.result_digest,
});

impl_record!(EventRecord in "events", EventRecord::from_origin, {
    "kind": kind,
    "duration": duration,
    "detail": detail,
    "notice": notice,
    "assignment": assignment,
});

impl_record!(MessageText in "texts", MessageText::from_origin, {
    "kind": kind,
    "body": body,
    "redactor": redactor_version,
});

impl RequestRecord {
    pub fn from_origin(origin: RecordOrigin) -> Self {
        let tokens = TokenCounts::default();
        Self {
            origin,
            started: None,
            ended: origin.time,
            model: NameId::default(),
            branch: NameId::default(),
            count: 0,
            tokens,
            min_output_tokens: 0,
            response_id: None,
            tier: ServiceTier::Standard,
            logged_cost: 0,
            gateway_match_count: 0,
            is_rerouted: false,
            corrects_model: false,
        }
    }
}

impl ToolCallRecord {
    pub fn from_origin(origin: RecordOrigin) -> Self {
        let kind = crate::records::ToolKind::Other;
        Self {
            origin,
            model: NameId::default(),
            branch: NameId::default(),
            tool: NameId::default(),
            kind,
            is_nested: false,
            detail: ToolCallDetail::NONE,
        }
    }
}

impl EventRecord {
    pub fn from_origin(origin: RecordOrigin) -> Self {
        let kind = crate::records::EventKind::Prompt;
        Self {
            origin,
            kind,
            duration: None,
            detail: String::new(),
            notice: None,
            assignment: None,
        }
    }
}

impl MessageText {
    fn from_origin(origin: RecordOrigin) -> Self {
        Self {
            origin,
            kind: crate::records::MessageKind::Prompt,
            body: String::new(),
            redactor_version: 0,
        }
    }
}

impl ToSql for RecordKey {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(parameter)
    }
}

impl FromSql for RecordKey {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// Parses the source name in `column`.
pub fn read_source(row: &Row, column: usize) -> rusqlite::Result<HistorySource> {
    read_variant_by_name(
        row,
        column,
        HistorySource::iter_all(),
        HistorySource::as_str,
    )
}

/// Parses the agent name in `column`.
pub fn read_agent(row: &Row, column: usize) -> rusqlite::Result<Agent> {
    read_variant_by_name(row, column, Agent::ALL.into_iter(), Agent::as_str)
}

/// Returns the one of `candidates` whose name is in `column`.
fn read_variant_by_name<T: Copy>(
    row: &Row,
    column: usize,
    mut candidates: impl Iterator<Item = T>,
    get_name: fn(T) -> &'static str,
) -> rusqlite::Result<T> {
    let name = row.get_ref(column)?.as_str()?;
    candidates
        .find(|&candidate| get_name(candidate) == name)
        .ok_or_else(|| {
            rusqlite::Error::InvalidColumnType(column, name.to_owned(), rusqlite::types::Type::Text)
        })
}
