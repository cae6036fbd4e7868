//! The shared history in PostgreSQL.

use std::thread;
use std::time::Duration;

use rowel_core::format_error_chain;
use rowel_history::{GroupDimension, UsageAnalysis};
use rowel_history_postgres::{PostgresStore, PushSummary, SharedHistoryReport};
use rowel_store::Environment;

use super::query::QueryResult;
use super::selection::{ImportFreshness, SelectionRequest};
use crate::app::App;
use crate::error::Result;
use crate::response::UseCaseResponse;

const PUSH_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// `serve` may start before the network is up. The delay doubles with each failure.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);

impl App {
    /// Aggregates the selected usage of the shared history by `group_keys`.
    pub fn analyze_shared_usage(
        &self,
        request: &SelectionRequest,
        group_keys: &[GroupDimension],
    ) -> Result<UsageAnalysis> {
        let selection = self.build_selection(request)?;
        Ok(PostgresStore::connect(&self.environment)?.analyze_usage(&selection, group_keys)?)
    }

    /// Reports the cost and waste in the shared history by `group_key`.
    pub fn build_shared_report(
        &self,
        request: &SelectionRequest,
        group_key: GroupDimension,
    ) -> Result<SharedHistoryReport> {
        let selection = self.build_selection(request)?;
        Ok(PostgresStore::connect(&self.environment)?.build_report(&selection, group_key)?)
    }

    /// Sends new records to the shared history, and withdraws the forgotten ones.
    pub fn push_history(
        &self,
        freshness: ImportFreshness,
    ) -> UseCaseResponse<QueryResult<PushSummary>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_usage_query(freshness, warnings)?;
            let summary = PostgresStore::connect(&self.environment)?
                .push_history(&query.history, &self.environment)?;
            Ok(query.into_result(summary))
        })
    }

    /// Returns what [`App::push_history`] would send. Works without a shared history too.
    pub fn preview_push(
        &self,
        freshness: ImportFreshness,
    ) -> UseCaseResponse<QueryResult<PushSummary>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_usage_query(freshness, warnings)?;
            let summary = rowel_history_postgres::preview_push(&query.history, &self.environment)?;
            Ok(query.into_result(summary))
        })
    }
}

/// What [`push_periodically`] reports. Nothing is reported again while it persists.
pub enum PushEvent<'e> {
    /// A push sent or withdrew records, or succeeded after a failure.
    Pushed(&'e PushSummary),
    /// The import before a push gave this warning.
    Warning(&'e str),
    /// A push failed with this message, and will be retried.
    Failed(&'e str),
}

/// If `ROWEL_TEAM_URL` is set, spawns a thread that pushes every five minutes. A push is safe to
/// interrupt, so the thread is never joined.
pub fn push_periodically(environment: &Environment, on_event: fn(PushEvent)) {
    if PostgresStore::is_configured(environment) {
        let environment = environment.clone();
        thread::spawn(move || run_push_loop(&environment, on_event));
    }
}

fn run_push_loop(environment: &Environment, on_event: fn(PushEvent)) {
    let mut last_warnings = Vec::new();
    let mut last_error = None;
    let mut delay = PUSH_INTERVAL;
    loop {
        // The settings are reloaded each time, so that new prices apply.
        let result = App::load(environment.clone()).and_then(|app| {
            app.push_history(ImportFreshness::ImportFirst)
                .into_result(|warnings| {
                    let messages: Vec<_> = warnings.iter().map(ToString::to_string).collect();
                    for message in messages
                        .iter()
                        .filter(|message| !last_warnings.contains(*message))
                    {
                        on_event(PushEvent::Warning(message));
                    }
                    last_warnings = messages;
                })
        });
        match result {
            Ok(QueryResult { value: summary, .. }) => {
                if last_error.take().is_some() || !summary.is_empty() {
                    on_event(PushEvent::Pushed(&summary));
                }
                delay = PUSH_INTERVAL;
            }
            Err(error) => {
                let message = format_error_chain(&error);
                if last_error.as_ref() != Some(&message) {
                    on_event(PushEvent::Failed(&message));
                }
                delay = match last_error.replace(message) {
                    Some(_) => PUSH_INTERVAL.min(delay * 2),
                    None => INITIAL_RETRY_DELAY,
                };
            }
        }
        thread::sleep(delay);
    }
}
