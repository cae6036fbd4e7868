//! Copies the readable rows of a damaged file into a new database.
//!
//! The passes run from the most to the least reliable, and the first copy of a row wins:
//!
//! 1. Each table's b-tree, from the root page that `sqlite_schema` names.
//! 2. Pages that no b-tree reaches and no freelist names, attributed to a table by their value
//!    types.
//! 3. Index entries, for tables whose other columns are optional.

use std::collections::{HashMap, HashSet};

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use serde::Serialize;

use super::btree::{BtreePage, BtreeRecord, decode_freelist_trunk};
use super::pages::PageReader;
use super::schema::{Schema, Table, quote_names};
use crate::DatabaseDefinition;

const SCHEMA_ROOT_PAGE: u32 = 1;
const CACHE_KIB: i64 = 64 << 10;

/// The salvage result of one table.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SalvagedTable {
    /// The name of the table.
    pub name: String,
    /// The number of rows that were copied.
    pub saved_rows: i64,
    /// False if a part of the table's b-tree was unreadable, so that rows may be missing.
    pub is_complete: bool,
}

/// Fills the empty database `target` from `reader`, and migrates it to the latest schema.
pub fn copy_readable_rows(
    database: DatabaseDefinition,
    reader: &PageReader,
    target: &mut Connection,
) -> rusqlite::Result<Vec<SalvagedTable>> {
    let mut scanner = PageScanner {
        reader,
        claimed_pages: HashSet::new(),
    };
    let mut root_pages = HashMap::new();
    let mut statements = HashSet::new();
    scanner.walk_tree(SCHEMA_ROOT_PAGE, true, |record| {
        let [
            _,
            Value::Text(name),
            _,
            Value::Integer(root_page),
            statement,
        ] = &record.values[..]
        else {
            return Ok(false);
        };
        root_pages.insert(name.clone(), u32::try_from(*root_page).unwrap_or(0));
        if let Value::Text(statement) = statement {
            statements.insert(statement.clone());
        }
        Ok(true)
    })?;
    let schema = select_schema(Schema::load_all(database)?, &statements, reader);

    // The target is discarded unless it is finished, so it needs no journal on disk.
    target.pragma_update(None, "page_size", crate::database::PAGE_SIZE as i64)?;
    target.pragma_update(None, "journal_mode", "memory")?;
    target.pragma_update(None, "cache_size", -CACHE_KIB)?;
    target.pragma_update(None, "foreign_keys", false)?;
    database.apply_migrations(target, schema.version)?;
    let transaction = target.transaction()?;
    let mut incomplete_tables = Vec::new();
    for table in &schema.tables {
        let root_page = root_pages.remove(&table.name).unwrap_or(0);
        if !scanner.walk_tree(root_page, table.has_rowid, |record| {
            insert_row(&transaction, table, record)
        })? {
            incomplete_tables.push(table);
        }
    }
    if !incomplete_tables.is_empty() {
        // What remains in `root_pages` is indexes and internal tables, whose pages hold no rows to
        // save.
        for &root_page in root_pages.values() {
            scanner.claim_tree(root_page);
        }
        scanner.copy_orphan_pages(&incomplete_tables, &transaction)?;
        for table in incomplete_tables.iter().filter(|table| table.has_rowid) {
            scanner.copy_index_entries(table, &root_pages, &transaction)?;
        }
    }
    let mut saved_tables = Vec::new();
    for Table { name, .. } in &schema.tables {
        saved_tables.push(SalvagedTable {
            name: name.clone(),
            saved_rows: transaction.query_row(
                &format!("SELECT count(*) FROM `{name}`"),
                [],
                |row| row.get(0),
            )?,
            is_complete: incomplete_tables.iter().all(|table| table.name != *name),
        });
    }
    transaction.commit()?;
    database.apply_migrations(target, database.get_latest_version())?;
    Ok(saved_tables)
}

/// Returns the schema that matches the most of the stored `statements` or, without any, of the
/// pages.
fn select_schema(
    schemas: Vec<Schema>,
    statements: &HashSet<String>,
    reader: &PageReader,
) -> Schema {
    let mut scores: Vec<_> = schemas
        .iter()
        .map(|schema| {
            schema
                .statements
                .iter()
                .filter(|statement| statements.contains(*statement))
                .count()
        })
        .collect();
    let has_statements = scores.iter().any(|&score| score > 0);
    if !has_statements {
        let pages = (1..=reader.page_count).filter_map(|number| BtreePage::load(reader, number));
        for record in pages.filter_map(|page| page.read_records(reader).flatten().next()) {
            for (schema, score) in schemas.iter().zip(&mut scores) {
                *score += usize::from(
                    schema
                        .tables
                        .iter()
                        .any(|table| table.accepts_record(&record)),
                );
            }
        }
    }
    let stored_version = reader.read_user_version();
    let get_rank = |schema: &Schema| {
        let surplus_statements = if has_statements {
            schema.statements.len() - scores[schema.version]
        } else {
            0
        };
        (
            scores[schema.version],
            Some(schema.version) == stored_version,
            std::cmp::Reverse(surplus_statements),
        )
    };
    schemas
        .into_iter()
        .skip(1)
        .max_by_key(get_rank)
        .expect("each database has a migration")
}

struct PageScanner<'r> {
    reader: &'r PageReader<'r>,
    /// Pages that are known to belong to a b-tree or to the freelist.
    claimed_pages: HashSet<u32>,
}

impl PageScanner<'_> {
    /// Calls `visit` with each record under `root_page`. Returns true if all were readable and
    /// accepted by `visit`.
    fn walk_tree(
        &mut self,
        root_page: u32,
        has_rowids: bool,
        mut visit: impl FnMut(BtreeRecord) -> rusqlite::Result<bool>,
    ) -> rusqlite::Result<bool> {
        let mut stack = vec![root_page];
        let mut visited_pages = HashSet::new();
        let mut is_complete = true;
        while let Some(number) = stack.pop() {
            let page = visited_pages
                .insert(number)
                .then(|| BtreePage::load(self.reader, number))
                .flatten();
            let Some(page) = page.filter(|page| page.has_rowids() == has_rowids) else {
                tracing::debug!(root_page, page = number, "skipping an invalid b-tree page");
                is_complete = false;
                continue;
            };
            let mut accepted_count = 0;
            let mut rejected_count = 0;
            for record in page.read_records(self.reader) {
                if let Some(record) = record
                    && visit(record)?
                {
                    accepted_count += 1;
                } else {
                    rejected_count += 1;
                }
            }
            is_complete &= rejected_count == 0;
            // A wrong pointer can lead to a page of another table, which must stay available to
            // that table.
            if accepted_count > 0 {
                self.claimed_pages.insert(number);
            }
            stack.extend(page.list_children().into_iter().rev());
        }
        Ok(is_complete)
    }

    fn claim_tree(&mut self, root_page: u32) {
        let mut stack = vec![root_page];
        while let Some(number) = stack.pop() {
            if self.claimed_pages.insert(number) {
                stack.extend(
                    BtreePage::load(self.reader, number)
                        .iter()
                        .flat_map(BtreePage::list_children),
                );
            }
        }
    }

    fn copy_orphan_pages(
        &mut self,
        tables: &[&Table],
        target: &Connection,
    ) -> rusqlite::Result<()> {
        // Free pages keep deleted rows. Trunk pages are found by form, since the header that names
        // them may be lost.
        let numbers: Vec<_> = (2..=self.reader.page_count)
            .filter(|number| !self.claimed_pages.contains(number))
            .collect();
        let pages = numbers
            .iter()
            .filter_map(|&number| self.reader.read_page(number));
        self.claimed_pages.extend(
            pages
                .filter_map(|page| decode_freelist_trunk(&page))
                .flatten(),
        );
        for number in numbers
            .into_iter()
            .filter(|number| !self.claimed_pages.contains(number))
        {
            let Some(page) = BtreePage::load(self.reader, number) else {
                continue;
            };
            let records: Vec<_> = page.read_records(self.reader).flatten().collect();
            let mut candidates = tables.iter().filter(|table| {
                2 * records
                    .iter()
                    .filter(|record| table.accepts_record(record))
                    .count()
                    > records.len()
            });
            let (Some(table), None) = (candidates.next(), candidates.next()) else {
                tracing::debug!(
                    page = number,
                    "skipping a page that matches no table, or several"
                );
                continue;
            };
            for record in records {
                insert_row(target, table, record)?;
            }
        }
        Ok(())
    }

    /// `INSERT OR IGNORE` skips an entry if its row exists, or if the index lacks a `NOT NULL`
    /// column.
    fn copy_index_entries(
        &mut self,
        table: &Table,
        root_pages: &HashMap<String, u32>,
        target: &Connection,
    ) -> rusqlite::Result<()> {
        for index in &table.indexes {
            let Some(&root_page) = root_pages.get(&index.name) else {
                continue;
            };
            let names: Vec<_> = index
                .column_names
                .iter()
                .map(String::as_str)
                .chain(["rowid"])
                .collect();
            self.walk_tree(root_page, false, |BtreeRecord { values, .. }| {
                let is_valid = values.len() == names.len()
                    && matches!(values.last(), Some(Value::Integer(_)))
                    && names.iter().zip(&values).all(|(name, value)| {
                        table.columns.iter().all(|column| {
                            column.name != *name || column.accepts_value(value.into())
                        })
                    });
                Ok(is_valid && insert_values(target, table, &names, &values)?)
            })?;
        }
        Ok(())
    }
}

/// Returns false if `record` is not a row of `table`, or violates a constraint.
fn insert_row(target: &Connection, table: &Table, record: BtreeRecord) -> rusqlite::Result<bool> {
    if !table.accepts_record(&record) {
        return Ok(false);
    }
    let (names, values): (Vec<_>, Vec<_>) = (table.columns.iter().zip(record.values))
        .filter(|(column, _)| !column.is_rowid_alias)
        .map(|(column, value)| (column.name.as_str(), value))
        .chain(record.rowid.map(|rowid| ("rowid", Value::Integer(rowid))))
        .unzip();
    insert_values(target, table, &names, &values)
}

fn insert_values(
    target: &Connection,
    table: &Table,
    names: &[&str],
    values: &[Value],
) -> rusqlite::Result<bool> {
    let columns = quote_names(names.iter().copied());
    let parameters = vec!["?"; names.len()].join(", ");
    let statement = format!(
        "INSERT OR IGNORE INTO `{}` ({columns}) VALUES ({parameters})",
        table.name
    );
    Ok(target
        .prepare_cached(&statement)?
        .execute(params_from_iter(values))?
        > 0)
}
