use std::collections::BTreeSet;
use std::fs;

use rusqlite::types::Value;

use super::schema::Schema;
use super::*;
use crate::database::PAGE_SIZE;
use crate::{Environment, StorageFault};

const STATE_ROWS: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 900)
    INSERT INTO answers (time, provider, model, reply, duration, input, output, cache_read, cache_write, cache_write_1h, cost)
    SELECT 1800000000000 + n, 'a', 'one', 'reply-' || n, -n, n * 70000, n, 0, 1, 0, n / 4.0 FROM numbers;
    INSERT INTO cooldowns (name, cause, since, until, failures) VALUES ('a/one', 'quota', 1, 2, 3);
    INSERT INTO switches (time, origin, target, cause) VALUES (1, 'a/one', 'b/two', 'quota');";
const LONG_MESSAGE: &str = "
    INSERT INTO messages (project, sender, recipient, body, hops, status, tries, time)
    VALUES ('shop', 'me', 'coder', replace(hex(zeroblob(25000)), '0', 'x'), 0, 'queued', 0, 1);";
const HISTORY_ROWS: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300)
    INSERT INTO events (session, key, time, log, line, hold, kind, detail)
    SELECT n % 7, n * 1000003, n, 1, n, 0, 0, printf('%.*c', iif(n % 100, 150, 9000), 'é') FROM numbers;
    INSERT INTO names (text) VALUES ('gpt-5'), ('main');
    INSERT INTO forgotten (key) VALUES (-5), (9000000000000000000);
    INSERT INTO text_index (rowid, words, parts) VALUES (1, 'price the marmalade', '');";

struct Fixture {
    database: DatabaseDefinition,
    directory: DataDirectory,
    _home: tempfile::TempDir,
}

impl Fixture {
    /// Creates a database at schema `version`, and runs `sql` in it.
    fn create_at_version(database: DatabaseDefinition, version: usize, sql: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let directory =
            DataDirectory::create_if_missing(&Environment::new(home.path(), home.path())).unwrap();
        let mut connection = Connection::open(database.get_path(&directory)).unwrap();
        connection
            .execute_batch(&format!(
                "PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = wal"
            ))
            .unwrap();
        database.apply_migrations(&mut connection, version).unwrap();
        connection.execute_batch(sql).unwrap();
        Self {
            database,
            directory,
            _home: home,
        }
    }

    fn create_database(database: DatabaseDefinition, sql: &str) -> Self {
        Self::create_at_version(database, database.get_latest_version(), sql)
    }

    fn open(&self) -> Connection {
        self.database.open(&self.directory).unwrap()
    }

    fn read_file(&self) -> Vec<u8> {
        fs::read(self.database.get_path(&self.directory)).unwrap()
    }

    fn edit_file(&self, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut bytes = self.read_file();
        edit(&mut bytes);
        fs::write(self.database.get_path(&self.directory), &bytes).unwrap();
        bytes
    }

    fn try_repair(&self) -> Result<Option<RepairReport>, Error> {
        self.database
            .repair_file(&self.directory, |_| Ok(Vec::new()))
    }

    /// Repairs a database that must be damaged, and checks the result and the kept file.
    fn repair_database(&self) -> RepairReport {
        let damaged_bytes = self.read_file();
        let repair = self.try_repair().unwrap().expect("no damage was detected");
        assert!(fs::read(&repair.damaged_copy).unwrap() == damaged_bytes);
        assert!(matches!(
            self.database.check_health(&self.directory),
            Ok(DatabaseHealth::Intact)
        ));
        repair
    }

    /// Returns each row as text, with its table's name.
    fn dump_rows(&self) -> BTreeSet<String> {
        let connection = self.open();
        let mut rows = BTreeSet::new();
        for table in Schema::load_all(self.database)
            .unwrap()
            .pop()
            .unwrap()
            .tables
        {
            let rowid = if table.has_rowid { ", rowid" } else { "" };
            let mut statement = connection
                .prepare(&format!("SELECT *{rowid} FROM {}", table.name))
                .unwrap();
            let column_count = statement.column_count();
            let read_row =
                |row: &rusqlite::Row| (0..column_count).map(|index| row.get(index)).collect();
            let values = statement.query_map([], read_row).unwrap();
            rows.extend(values.map(|values: Result<Vec<Value>, _>| {
                format!("{} {:?}", table.name, values.unwrap())
            }));
        }
        rows
    }
}

fn fill_with_random_bytes(bytes: &mut [u8], mut seed: u64) {
    for byte in bytes {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        *byte = (seed >> 56) as u8;
    }
}

/// Damages each page in turn, and checks that no row is invented and that only that page's rows are
/// lost.
fn check_each_page(database: DatabaseDefinition, sql: &str) {
    let original = Fixture::create_database(database, sql);
    let expected_rows = original.dump_rows();
    let connection = original.open();
    let query = "SELECT pageno, CASE WHEN pagetype = 'overflow' THEN 1
                     WHEN name IN ('answers', 'cooldowns', 'switches', 'messages', 'forgotten') AND pagetype = 'leaf'
                          OR name = 'events' THEN ncell ELSE 0 END FROM dbstat";
    let pages: Vec<(u32, u32)> = connection
        .prepare(query)
        .unwrap()
        .query_map([], |row| row.try_into())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    drop(connection);
    let original_bytes = original.read_file();
    for (page, lost_row_count) in pages {
        for is_zeroed in [true, false] {
            original.edit_file(|bytes| {
                bytes.clone_from(&original_bytes);
                let content = &mut bytes[(page as usize - 1) * PAGE_SIZE..][..PAGE_SIZE];
                if is_zeroed {
                    content.fill(0)
                } else {
                    fill_with_random_bytes(content, page.into())
                }
            });
            println!("page {page}, zeroed: {is_zeroed}");
            original.repair_database();
            let rows = original.dump_rows();
            assert!(rows.is_subset(&expected_rows));
            assert_eq!(expected_rows.len() - rows.len(), lost_row_count as usize);
        }
    }
}

#[test]
fn repair_of_state_loses_only_rows_of_damaged_page() {
    check_each_page(
        DatabaseDefinition::STATE,
        &format!("{STATE_ROWS}{LONG_MESSAGE}"),
    );
}

#[test]
fn repair_of_history_loses_only_rows_of_damaged_page() {
    check_each_page(DatabaseDefinition::HISTORY, HISTORY_ROWS);
}

#[test]
fn repair_migrates_old_schema_with_damaged_header_or_schema_page() {
    for page_size in [4096, PAGE_SIZE] {
        let sql = format!(
            "{STATE_ROWS} PRAGMA journal_mode = delete; PRAGMA page_size = {page_size}; VACUUM"
        );
        let expected_rows =
            Fixture::create_at_version(DatabaseDefinition::STATE, 1, &sql).dump_rows();
        for damaged_range in [0..16, 0..100, 60..64, 0..page_size] {
            let fixture = Fixture::create_at_version(DatabaseDefinition::STATE, 1, &sql);
            fixture.edit_file(|bytes| bytes[damaged_range.clone()].fill(0));
            let error = DatabaseDefinition::STATE
                .open(&fixture.directory)
                .unwrap_err();
            assert!(StorageFault::is_corruption(&error), "{error:?}");
            fixture.repair_database();
            assert!(
                fixture.dump_rows() == expected_rows,
                "{page_size} {damaged_range:?}"
            );
        }
    }
}

#[test]
fn repair_of_truncated_file_reports_incomplete_table() {
    let fixture = Fixture::create_database(DatabaseDefinition::STATE, STATE_ROWS);
    let expected_rows = fixture.dump_rows();
    let query = "SELECT max(pageno), ncell FROM dbstat WHERE name = 'answers'";
    let (page, lost_row_count): (u32, i64) = fixture
        .open()
        .query_row(query, [], |row| row.try_into())
        .unwrap();
    // Cells are at the end of their page.
    fixture.edit_file(|bytes| bytes.truncate((page as usize - 1) * PAGE_SIZE + 100));
    let tables = fixture.repair_database().tables;
    let rows = fixture.dump_rows();
    let incomplete: Vec<_> = tables.iter().filter(|table| !table.is_complete).collect();
    assert_eq!(
        incomplete
            .iter()
            .map(|table| &table.name)
            .collect::<Vec<_>>(),
        ["answers"]
    );
    assert_eq!(incomplete[0].saved_rows, 900 - lost_row_count);
    assert!(rows.is_subset(&expected_rows));
}

#[test]
fn repair_replaces_foreign_file() {
    let foreign = Fixture::create_at_version(
        DatabaseDefinition::STATE,
        0,
        "CREATE TABLE other (x); PRAGMA user_version = 1",
    );
    let text = Fixture::create_database(DatabaseDefinition::STATE, "");
    text.edit_file(|bytes| *bytes = b"not a database".repeat(100));
    for fixture in [foreign, text] {
        assert!(
            fixture
                .repair_database()
                .tables
                .iter()
                .all(|table| table.saved_rows == 0 && !table.is_complete)
        );
    }
}

#[test]
fn repair_does_not_restore_deleted_rows_from_free_pages() {
    let fixture = Fixture::create_database(
        DatabaseDefinition::STATE,
        &format!("{STATE_ROWS} DELETE FROM answers"),
    );
    let expected_rows = fixture.dump_rows();
    fixture.edit_file(|bytes| bytes[..PAGE_SIZE].fill(0));
    fixture.repair_database();
    assert_eq!(fixture.dump_rows(), expected_rows);
}

#[test]
fn repair_reads_and_keeps_write_ahead_log() {
    let fixture = Fixture::create_database(DatabaseDefinition::STATE, STATE_ROWS);
    let (connection, _) = DatabaseDefinition::STATE
        .open_connection(&fixture.directory)
        .unwrap();
    connection.execute_batch(LONG_MESSAGE).unwrap();
    let expected_rows = fixture.dump_rows();
    let query = "SELECT rootpage FROM sqlite_schema WHERE name = 'runs_by_time'";
    let page: u32 = connection.query_row(query, [], |row| row.get(0)).unwrap();
    drop(connection);
    let wal_bytes = fs::read(fixture.directory.join("state.db-wal")).unwrap();
    assert!(wal_bytes.len() > PAGE_SIZE);
    fixture.edit_file(|bytes| bytes[(page as usize - 1) * PAGE_SIZE..][..PAGE_SIZE].fill(0));
    let kept_wal_path = format!("{}-wal", fixture.repair_database().damaged_copy.display());
    assert!(fs::read(kept_wal_path).unwrap() == wal_bytes);
    assert!(fixture.dump_rows() == expected_rows);
}

#[test]
fn open_completes_committed_repair_and_repair_discards_temp_file() {
    let fixture = Fixture::create_database(DatabaseDefinition::STATE, "");
    let repaired = Fixture::create_database(DatabaseDefinition::STATE, STATE_ROWS);
    fixture.edit_file(|bytes| bytes.fill(0));
    fs::write(
        fixture.directory.join("state.db.repairing"),
        "half of a file",
    )
    .unwrap();
    fixture.repair_database();
    fs::write(
        fixture.directory.join("state.db.repaired"),
        repaired.read_file(),
    )
    .unwrap();
    assert!(fixture.dump_rows() == repaired.dump_rows());
    assert!(
        ["state.db.repairing", "state.db.repaired"]
            .iter()
            .all(|name| !fixture.directory.join(name).exists())
    );
}

#[test]
fn failed_repair_leaves_damaged_file_unchanged() {
    let fixture = Fixture::create_database(DatabaseDefinition::STATE, STATE_ROWS);
    let damaged_bytes = fixture.edit_file(|bytes| bytes[..100].fill(0));
    let result = DatabaseDefinition::STATE
        .repair_file(&fixture.directory, |_| Err(rusqlite::Error::InvalidQuery));
    assert!(matches!(result, Err(Error::Salvage { .. })));
    assert!(
        fixture.read_file() == damaged_bytes
            && !fixture.directory.join("state.db.repairing").exists()
    );
}

#[test]
fn repair_leaves_intact_empty_or_newer_database_unchanged() {
    for version in 1..=DatabaseDefinition::STATE.get_latest_version() {
        let fixture = Fixture::create_at_version(DatabaseDefinition::STATE, version, STATE_ROWS);
        let bytes = fixture.read_file();
        assert!(fixture.try_repair().unwrap().is_none() && fixture.read_file() == bytes);
    }
    let fixture = Fixture::create_database(DatabaseDefinition::STATE, "PRAGMA user_version = 99");
    let bytes = fixture.edit_file(|bytes| bytes.truncate(2 * PAGE_SIZE));
    assert!(matches!(
        fixture.try_repair(),
        Err(Error::NewerDatabase {
            found_version: 99,
            ..
        })
    ));
    assert!(fixture.read_file() == bytes);
    fixture.edit_file(Vec::clear);
    assert!(matches!(
        DatabaseDefinition::STATE.check_health(&fixture.directory),
        Ok(DatabaseHealth::Empty)
    ));
}
