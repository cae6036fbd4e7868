//! The filters of a history query, as an interface receives them.

use jiff::civil::Date;
use rowel_history::{HistorySelection, HistorySource, dates};

use crate::app::App;
use crate::error::Result;

/// Which sessions and times a query covers. The default is the whole history.
#[derive(Clone, Debug, Default)]
pub struct SelectionRequest {
    /// The time range.
    pub period: QueryPeriod,
    /// A zone name or UTC offset that defines day boundaries. `None` for the system's.
    pub time_zone: Option<String>,
    /// An empty list selects all sources.
    pub sources: Vec<HistorySource>,
    /// A project name, a suffix of one, or a directory inside the project.
    pub project: Option<String>,
    /// A session id, an id prefix or a log's file stem. Includes the session's subagents.
    pub session: Option<String>,
    /// A glob over session ids and log paths.
    pub session_glob: Option<String>,
    /// An agent run's id or an id prefix. Includes its subagents and nested runs.
    pub run: Option<String>,
    /// A task id in the current project. Selects the runs that worked on it.
    pub task: Option<String>,
    /// Whether to import new logs first.
    pub freshness: ImportFreshness,
}

/// The time range of a query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum QueryPeriod {
    /// No bounds.
    #[default]
    All,
    /// Bounds as a user writes them, such as `2026-03-01`, `today` or `7d`.
    Between {
        /// The range starts at the start of this day or time.
        since: Option<String>,
        /// The range ends at the end of this day or time.
        until: Option<String>,
    },
    /// Whole days.
    Days {
        /// The first day, or `None` for no bound.
        first: Option<Date>,
        /// The last day, inclusive, or `None` for no bound.
        last: Option<Date>,
    },
    /// This many days, which end today or, if those have no usage, on the last day with usage.
    RecentDays(i64),
}

/// Whether a query imports new logs first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImportFreshness {
    /// Imports according to the [`ImportPolicy`](crate::ImportPolicy).
    #[default]
    ImportFirst,
    /// Reads only what is stored.
    StoredOnly,
}

impl ImportFreshness {
    /// Converts the value of a `--no-import` flag.
    pub fn from_no_import(skips_import: bool) -> Self {
        if skips_import {
            Self::StoredOnly
        } else {
            Self::ImportFirst
        }
    }
}

impl App {
    /// Parses the times and the time zone of `request`.
    pub(crate) fn build_selection(&self, request: &SelectionRequest) -> Result<HistorySelection> {
        let now = match &request.time_zone {
            Some(name) => self.now().with_time_zone(dates::parse_time_zone(name)?),
            None => self.now().clone(),
        };
        let time_range = match &request.period {
            // The recent days depend on the import, after which `open_query` selects them.
            QueryPeriod::All | QueryPeriod::RecentDays(_) => {
                HistorySelection::all(now.time_zone().clone())
            }
            QueryPeriod::Between { since, until } => {
                HistorySelection::from_date_range(since.as_deref(), until.as_deref(), &now)?
            }
            QueryPeriod::Days { first, last } => {
                HistorySelection::from_days(*first, *last, now.time_zone())
            }
        };
        Ok(HistorySelection {
            sources: request.sources.clone(),
            project: request.project.clone(),
            session: request.session.clone(),
            session_glob: request.session_glob.clone(),
            run: request.run.clone(),
            task: request.task.clone(),
            ..time_range
        })
    }
}
