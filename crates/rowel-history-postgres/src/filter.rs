//! Translates a selection to SQL. Only numbers and constant names are interpolated; user input is
//! bound as parameters.

use std::ops::Range;

use postgres::{Row, Transaction};
use rowel_history::{
    GroupDimension, HistorySelection, QUARTER_HOUR_MS, floor_to_quarter_hour, match_project_name,
};

use crate::error::Error;

const USAGE_COLUMNS: &str = "session, time, machine, model, requests, input, output, cache_read, cache_write, \
                       cache_write_1h, tool_calls, undercounted, unpriced, cost";

pub struct SqlFilter {
    pub span: Range<i64>,
    /// `None` selects all.
    agents: Option<Vec<&'static str>>,
    project: Option<String>,
}

impl SqlFilter {
    pub fn new(db: &mut Transaction, selection: &HistorySelection) -> Result<Self, Error> {
        let HistorySelection {
            sources: agents,
            project,
            session: None,
            session_glob: None,
            run: None,
            task: None,
            ..
        } = selection
        else {
            return Err(Error::UnsupportedSelection);
        };
        Ok(Self {
            span: selection.to_millisecond_range()?,
            agents: (!agents.is_empty())
                .then(|| agents.iter().map(|agent| agent.as_str()).collect()),
            project: project
                .as_deref()
                .map(|name| find_project(db, name))
                .transpose()?,
        })
    }

    /// Returns the queries that cover the time range: the rollup for whole quarter hours, and
    /// individual records for the partial ones at each end.
    pub fn build_usage_queries(&self) -> [String; 3] {
        let Range { start, end } = self.span;
        let first = floor_to_quarter_hour(start + QUARTER_HOUR_MS - 1).min(end);
        let last = floor_to_quarter_hour(end).max(first);
        let select_records =
            |span| exclude_duplicates(build_range_query("facts", USAGE_COLUMNS, &span));
        [
            select_records(start..first),
            build_range_query("quarter_hours", USAGE_COLUMNS, &(first..last)),
            select_records(last..end),
        ]
    }

    pub fn build_findings_query(&self) -> String {
        exclude_duplicates(build_range_query("findings", "*", &self.span))
    }

    /// Selects `columns` from the subquery `rows`, joined with machines and sessions and filtered
    /// by agent and project.
    pub fn query_rows(
        &self,
        db: &mut Transaction,
        columns: &str,
        rows: &str,
        trailing_sql: &str,
    ) -> Result<Vec<Row>, Error> {
        // The planner drops a left join that nothing uses.
        let query = format!(
            "SELECT {columns} FROM ({rows}) selected
             LEFT JOIN rowel.machines ON machines.id = machine
             LEFT JOIN rowel.sessions ON sessions.id = session
             WHERE ($1::text[] IS NULL OR source = ANY ($1)) AND ($2::text IS NULL OR project = $2) {trailing_sql}"
        );
        Ok(db.query(&query, &[&self.agents, &self.project])?)
    }
}

fn build_range_query(table: &str, columns: &str, span: &Range<i64>) -> String {
    format!(
        "SELECT {columns} FROM rowel.{table} WHERE time >= {} AND time < {}",
        span.start, span.end
    )
}

/// Excludes the duplicate copies that other machines pushed.
fn exclude_duplicates(rows: String) -> String {
    rows + " AND NOT spare"
}

/// Returns the SQL column that `key` groups by.
pub fn get_group_column(key: GroupDimension) -> Result<&'static str, Error> {
    Ok(match key {
        GroupDimension::User => "user_name",
        GroupDimension::Machine => "machines.name",
        GroupDimension::Source => "source",
        GroupDimension::Project => "project",
        GroupDimension::Model => "model",
        _ => return Err(Error::UnsupportedGroupKey(key)),
    })
}

fn find_project(db: &mut Transaction, name: &str) -> Result<String, Error> {
    let rows = db.query("SELECT DISTINCT project FROM rowel.sessions", &[])?;
    let projects: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
    Ok(match_project_name(&projects, name)?.to_owned())
}
