//! The tables that each schema version has, and the values that their rows can hold.

use rusqlite::Connection;
use rusqlite::types::{Value, ValueRef};

use super::btree::BtreeRecord;
use crate::DatabaseDefinition;

/// A zeroed overflow page leaves at least this many consecutive NUL bytes in a text.
const ZEROED_RUN_BYTES: usize = crate::database::PAGE_SIZE / 2;

pub struct Schema {
    pub version: usize,
    /// The `CREATE` statements, as `sqlite_schema` stores them.
    pub statements: Vec<String>,
    /// Without virtual tables and their shadow tables.
    pub tables: Vec<Table>,
}

pub struct Table {
    pub name: String,
    pub has_rowid: bool,
    /// In storage order.
    pub columns: Vec<Column>,
    /// A row that was written before an `ADD COLUMN` has fewer values than `columns`.
    min_column_count: usize,
    pub indexes: Vec<Index>,
}

#[derive(PartialEq)]
pub struct Column {
    pub name: String,
    declared_type: String,
    is_not_null: bool,
    /// True for an `INTEGER PRIMARY KEY`, which a record stores as NULL.
    pub is_rowid_alias: bool,
}

pub struct Index {
    pub name: String,
    pub column_names: Vec<String>,
}

impl Schema {
    /// Returns the schemas of `database`, indexed by version. Version 0 is empty.
    pub fn load_all(database: DatabaseDefinition) -> rusqlite::Result<Vec<Self>> {
        let mut connection = Connection::open_in_memory()?;
        let mut schemas = Vec::<Self>::new();
        for version in 0..=database.get_latest_version() {
            database.apply_migrations(&mut connection, version)?;
            let statements = query_strings(
                &connection,
                "SELECT sql FROM sqlite_schema WHERE sql NOT NULL",
                [],
            )?;
            let query = "SELECT name, NOT wr FROM pragma_table_list
                         WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
            let mut tables: Vec<_> = connection
                .prepare(query)?
                .query_map([], |row| Table::load(&connection, row.get(0)?, row.get(1)?))?
                .collect::<Result<_, _>>()?;
            for table in &mut tables {
                let mut previous_tables =
                    schemas.last().into_iter().flat_map(|schema| &schema.tables);
                if let Some(previous) = previous_tables.find(|previous| previous.name == table.name)
                    && table.columns.starts_with(&previous.columns)
                {
                    table.min_column_count = previous.min_column_count;
                }
            }
            schemas.push(Self {
                version,
                statements,
                tables,
            });
        }
        Ok(schemas)
    }
}

impl Table {
    fn load(connection: &Connection, name: String, has_rowid: bool) -> rusqlite::Result<Self> {
        // A `WITHOUT ROWID` table stores the columns of its primary key first.
        let query = r#"SELECT name, upper(type), "notnull",
                              ?2 AND pk AND upper(type) = 'INTEGER' AND max(pk) OVER () = 1
                       FROM pragma_table_info(?1) ORDER BY iif(?2 OR NOT pk, NULL, pk) NULLS LAST, cid"#;
        let columns: Vec<_> = connection
            .prepare(query)?
            .query_map((&name, has_rowid), |row| {
                let (name, declared_type, is_not_null, is_rowid_alias) = row.try_into()?;
                Ok(Column {
                    name,
                    declared_type,
                    is_not_null,
                    is_rowid_alias,
                })
            })?
            .collect::<Result<_, _>>()?;
        let mut indexes = Vec::new();
        for name in query_strings(connection, "SELECT name FROM pragma_index_list(?)", [&name])? {
            let query = "SELECT name FROM pragma_index_info(?) WHERE name NOT NULL ORDER BY seqno";
            indexes.push(Index {
                column_names: query_strings(connection, query, [&name])?,
                name,
            });
        }
        Ok(Self {
            name,
            has_rowid,
            min_column_count: columns.len(),
            columns,
            indexes,
        })
    }

    /// Returns true if `record` has the number and the types of values of a row of this table.
    pub fn accepts_record(&self, record: &BtreeRecord) -> bool {
        record.rowid.is_some() == self.has_rowid
            && (self.min_column_count..=self.columns.len()).contains(&record.values.len())
            && self
                .columns
                .iter()
                .zip(&record.values)
                .all(|(column, value)| {
                    if column.is_rowid_alias {
                        *value == Value::Null
                    } else {
                        column.accepts_value(value.into())
                    }
                })
    }
}

impl Column {
    /// Returns true if rowel can have written `value` to this column.
    pub fn accepts_value(&self, value: ValueRef) -> bool {
        match (self.declared_type.as_str(), value) {
            (_, ValueRef::Null) => !self.is_not_null,
            ("INTEGER" | "REAL", value) => {
                matches!(value, ValueRef::Integer(_) | ValueRef::Real(_))
            }
            ("TEXT", ValueRef::Text(bytes)) => {
                str::from_utf8(bytes).is_ok() && !contains_zeroed_page(bytes)
            }
            ("TEXT", _) => false,
            _ => true,
        }
    }
}

fn contains_zeroed_page(bytes: &[u8]) -> bool {
    bytes.len() >= ZEROED_RUN_BYTES
        && bytes.contains(&0)
        && bytes
            .split(|&byte| byte != 0)
            .any(|run| run.len() >= ZEROED_RUN_BYTES)
}

/// Returns `names` as a list of SQL identifiers.
pub fn quote_names<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    names
        .into_iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn query_strings(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Vec<String>> {
    connection
        .prepare(query)?
        .query_map(parameters, |row| row.get(0))?
        .collect()
}
