//! A temporary home with its history, and helpers that query it.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_history::{
    Error, GroupDimension, History, HistorySelection, ImportDepth, ImportMode, ImportRequest,
    ImportSummary, Usage, UsageAnalysis,
};
use rowel_store::{DataDirectory, Environment, StateDatabase, load_settings};
use rowel_testkit::{LogBuilder, TempHome, format_json_lines};
use serde_json::Value;

/// 2026-03-01T10:00:00Z in milliseconds.
pub const START_MS: i64 = 1_772_359_200_000;

pub struct Fixture {
    temp_home: TempHome,
    pub environment: Environment,
}

impl Deref for Fixture {
    type Target = TempHome;

    fn deref(&self) -> &TempHome {
        &self.temp_home
    }
}

impl Fixture {
    pub fn new() -> Self {
        let temp_home = TempHome::new();
        Self {
            environment: Environment::new(&temp_home.home, &temp_home.project),
            temp_home,
        }
    }

    /// Creates a fixture with `logs` imported.
    pub fn from_logs<L: LogBuilder>(logs: &[L]) -> Self {
        let fixture = Self::new();
        for log in logs {
            fixture.add_log(log);
        }
        fixture.import_logs();
        fixture
    }

    pub fn write_lines(&self, relative: impl AsRef<Path>, records: &[Value]) -> PathBuf {
        self.write_file(relative, format_json_lines(records))
    }

    pub fn create_database(&self, relative: &str, schema: &str) -> rusqlite::Connection {
        let database = rusqlite::Connection::open(self.write_file(relative, "")).unwrap();
        database
            .execute_batch(&format!(
                "PRAGMA journal_mode = wal; PRAGMA synchronous = off; {schema}"
            ))
            .unwrap();
        database
    }

    pub fn open_history(&self) -> History {
        History::open(
            &self.environment,
            &load_settings(&self.environment).unwrap(),
        )
        .unwrap()
    }

    pub fn create_data_directory(&self) -> DataDirectory {
        DataDirectory::create_if_missing(&self.environment).unwrap()
    }

    pub fn open_state_database(&self) -> StateDatabase {
        StateDatabase::open(&self.create_data_directory()).unwrap()
    }

    pub fn try_import(&self, request: ImportRequest) -> Result<ImportSummary, Error> {
        self.open_history().import(&request, &mut |_, _| {})
    }

    /// Imports the logs, and asserts that there are no errors or warnings.
    pub fn import_logs(&self) -> ImportSummary {
        self.import_without_warnings(build_text_import())
    }

    pub fn import_full(&self) -> ImportSummary {
        self.import_without_warnings(ImportRequest {
            mode: ImportMode::Full,
            ..build_text_import()
        })
    }

    fn import_without_warnings(&self, request: ImportRequest) -> ImportSummary {
        let summary = self.try_import(request).unwrap();
        summary.check_formats_recognized(&[]).unwrap();
        assert_eq!(summary.warnings, [""; 0]);
        summary
    }

    pub fn analyze_usage(&self, by: &[GroupDimension]) -> UsageAnalysis {
        self.open_history()
            .analyze_usage(&select_all(), by)
            .unwrap()
    }

    pub fn get_totals(&self) -> Usage {
        self.analyze_usage(&[]).totals
    }

    /// Returns the totals of requests, input, output, cache reads, cache writes and tool calls.
    pub fn get_counts(&self) -> [i64; 6] {
        to_counts(&self.get_totals())
    }

    /// Returns each group as `label=requests`, sorted by label.
    pub fn count_requests_by(&self, key: GroupDimension) -> Vec<String> {
        let mut groups = format_request_counts(&self.analyze_usage(&[key]));
        groups.sort();
        groups
    }

    pub fn export_records(&self) -> Vec<Value> {
        let mut records = Vec::new();
        let result = self
            .open_history()
            .export_records(&select_all(), &mut |record| {
                records.push(serde_json::to_value(record)?);
                Ok(())
            });
        result.unwrap();
        records
    }

    /// Returns the space-separated `fields` of each exported record of type `kind`, joined by `|`.
    pub fn export_rows(&self, kind: &str, fields: &str) -> Vec<String> {
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let row = |record: &Value| {
            fields
                .split(' ')
                .map(|name| text(&record[name]))
                .collect::<Vec<_>>()
                .join("|")
        };
        self.export_records()
            .iter()
            .filter(|record| record["type"] == kind)
            .map(row)
            .collect()
    }

    pub fn export_sorted_rows(&self, kind: &str, fields: &str) -> Vec<String> {
        let mut rows = self.export_rows(kind, fields);
        rows.sort();
        rows
    }
}

pub fn build_text_import() -> ImportRequest {
    ImportRequest::new(ImportDepth::Text)
}

pub fn select_all() -> HistorySelection {
    HistorySelection::all(TimeZone::UTC)
}

pub fn parse_timestamp(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn format_request_counts(analysis: &UsageAnalysis) -> Vec<String> {
    analysis
        .groups
        .iter()
        .map(|group| format!("{}={}", group.key, group.usage.requests))
        .collect()
}

pub fn to_counts(usage: &Usage) -> [i64; 6] {
    let tokens = usage.tokens;
    [
        usage.requests,
        tokens.input,
        tokens.output,
        tokens.cache_read,
        tokens.cache_write,
        usage.tool_calls,
    ]
}

/// Returns the expected counts for `request_count` requests with the log builders' default tokens.
pub fn build_default_counts(request_count: i64, tool_calls: i64) -> [i64; 6] {
    [
        request_count,
        10 * request_count,
        100 * request_count,
        1000 * request_count,
        0,
        tool_calls,
    ]
}
