//! Imports coding agents' logs and computes exact usage and cost.
//!
//! A log reader converts one log format into records: sessions, requests, tool calls, events and
//! message texts. [`History::import`] takes an [`ImportRequest`] and stores each record once,
//! however many forks and resumed sessions duplicate it. The other methods of [`History`] query
//! those records, most of them filtered by a [`HistorySelection`], and return a result that serializes to
//! JSON.

mod accounts;
mod cleanup;
pub mod dates;
mod error;
pub mod export;
mod findings;
mod forget;
pub mod format;
mod ids;
mod import;
mod json;
pub mod live;
mod lookup;
mod name_match;
mod optional_state;
mod overview;
pub mod prices;
mod profile;
mod project;
mod quota;
mod readers;
mod recorder;
mod records;
mod redaction;
mod repair;
pub mod report;
mod run_index;
mod scope;
mod search;
mod selection;
mod session_list;
mod session_location;
mod session_row;
pub mod sharing;
mod source;
mod status_line;
mod subagent_calls;
mod tables;
pub mod transcript;
mod trend;
mod usage;

use std::cell::Cell;

use rowel_policy::Settings;
use rowel_store::{DataDirectory, DatabaseDefinition, Environment};

pub use self::accounts::QuotaReadings;
pub use self::error::{Error, SelectionItemKind};
pub use self::forget::ForgetSummary;
pub use self::import::{
    ContentionPolicy, ImportMode, ImportRequest, ImportScope, ImportSummary, LogRoot, LogRoots,
};
pub use self::name_match::match_project_name;
pub use self::overview::UsageOverview;
pub use self::quota::{QuotaStatus, QuotaWindow};
pub use self::records::{EventKind, ImportDepth, MessageKind, ToolKind, ToolOutcome};
pub use self::search::{SearchHit, SearchQuery, SearchResults, TextMatches};
pub use self::selection::HistorySelection;
pub use self::session_list::{SessionFilter, SessionListEntry, SessionOrder, SessionPage};
pub use self::source::HistorySource;
pub use self::status_line::{StatusLine, StatusLineInput};
pub use self::trend::{TrendBucket, TrendUnit};
pub use self::usage::group::replace_empty_label;
pub use self::usage::rollup::{QUARTER_HOUR_MS, floor_to_quarter_hour};
pub use self::usage::{GroupDimension, RunUsage, SessionDetail, Usage, UsageAnalysis, UsageGroup};
pub use project::PROJECT_LINK_FILE;

/// A connection to `history.db`, with the settings and environment that imports and queries use.
pub struct History {
    db: rusqlite::Connection,
    data_directory: DataDirectory,
    environment: Environment,
    settings: Settings,
    /// Whether dropping this value starts the process that stores pending text.
    needs_background_import: Cell<bool>,
}

impl History {
    /// Opens the user's history, creating it on first use.
    pub fn open(environment: &Environment, settings: &Settings) -> Result<Self, Error> {
        let data_directory = DataDirectory::create_if_missing(environment)?;
        let db = DatabaseDefinition::HISTORY.open(&data_directory)?;
        let history = Self::from_connection(db, data_directory, environment, settings);
        // A corrupt or read-only database must still open. Commands that print text retry the
        // redaction, and fail.
        if let Err(error) = history.redact_on_open() {
            tracing::debug!(%error, "cannot redact the stored text");
        }
        Ok(history)
    }

    fn from_connection(
        db: rusqlite::Connection,
        data_directory: DataDirectory,
        environment: &Environment,
        settings: &Settings,
    ) -> Self {
        let (environment, settings) = (environment.clone(), settings.clone());
        Self {
            db,
            data_directory,
            environment,
            settings,
            needs_background_import: Cell::new(false),
        }
    }
}
