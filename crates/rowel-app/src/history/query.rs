//! Opens the history for a query. This is the only path from a query to an import.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rowel_history::{History, HistorySelection, ImportDepth, ImportRequest, ImportSummary};
use rowel_process::CancellationToken;

use super::selection::{ImportFreshness, QueryPeriod, SelectionRequest};
use crate::app::{App, ImportPolicy};
use crate::error::{Error, Result};
use crate::response::Warning;

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The value of a history query, and what it was computed from.
pub struct QueryResult<T> {
    /// The query's result.
    pub value: T,
    /// The resolved filters and time zone.
    pub selection: HistorySelection,
    /// The result of the import before the query. Empty if there was none.
    pub import_summary: Arc<ImportSummary>,
    /// Set if none of a selected source's logs could be parsed, so `value` lacks that source.
    pub parse_error: Option<Error>,
}

/// An open history that is up to date for a selection.
pub(crate) struct HistoryQueryContext {
    pub history: History,
    pub selection: HistorySelection,
    pub import_summary: Arc<ImportSummary>,
}

impl HistoryQueryContext {
    pub fn find_parse_error(&self) -> Option<Error> {
        let result = self
            .import_summary
            .check_formats_recognized(&self.selection.sources);
        result.err().map(Error::from)
    }

    /// Moves the import's warnings from the response to a value that has a `warnings` field, which
    /// already lists the logs with parse errors.
    pub fn move_import_warnings(&self, from: &mut Vec<Warning>, to: &mut Vec<String>) {
        from.retain(|warning| !matches!(warning, Warning::Import(_)));
        self.import_summary.append_directory_warnings(to);
    }

    pub fn into_result<T>(self, value: T) -> QueryResult<T> {
        QueryResult {
            value,
            parse_error: self.find_parse_error(),
            selection: self.selection,
            import_summary: self.import_summary,
        }
    }
}

impl App {
    pub(crate) fn open_history(&self) -> Result<History> {
        Ok(History::open(&self.environment, &self.settings)?)
    }

    /// Opens the history, imports new logs to `depth`, and adds the import's warnings to
    /// `warnings`. Fails if a selected source has no logs.
    pub(crate) fn open_query(
        &self,
        request: &SelectionRequest,
        depth: ImportDepth,
        warnings: &mut Vec<Warning>,
    ) -> Result<HistoryQueryContext> {
        let mut query = self.open_and_import(request, depth, warnings)?;
        if let QueryPeriod::RecentDays(day_count) = request.period {
            let now = self.now().with_time_zone(query.selection.zone.clone());
            let (first, last) = query.history.get_recent_date_range(&now, day_count)?;
            let days = HistorySelection::from_days(first, last, now.time_zone());
            (query.selection.since, query.selection.until) = (days.since, days.until);
        }
        Ok(query)
    }

    fn open_and_import(
        &self,
        request: &SelectionRequest,
        depth: ImportDepth,
        warnings: &mut Vec<Warning>,
    ) -> Result<HistoryQueryContext> {
        let mut query = HistoryQueryContext {
            selection: self.build_selection(request)?,
            history: self.open_history()?,
            import_summary: Arc::default(),
        };
        // Redaction waits for the import lock, so the other policies leave it to their import
        // thread.
        if depth == ImportDepth::Text && matches!(self.import_policy, ImportPolicy::Blocking { .. })
        {
            query.history.redact_stored_text()?;
        }
        if request.freshness == ImportFreshness::StoredOnly {
            return Ok(query);
        }
        let import_request = ImportRequest::new(depth);
        query.import_summary = match &self.import_policy {
            ImportPolicy::Background(summary) => summary.clone(),
            ImportPolicy::Blocking { create_progress } => Arc::new(
                query
                    .history
                    .import(&import_request, &mut create_progress())?,
            ),
            ImportPolicy::WithTimeout {
                timeout,
                cancellation,
                on_percent,
            } => {
                let import = spawn_import(query.history, import_request, on_percent.clone());
                let Some((history, summary)) = wait_for_import(&import, *timeout, cancellation)?
                else {
                    warnings.push(Warning::ImportPending);
                    query.history = self.open_history()?;
                    return Ok(query);
                };
                query.history = history;
                Arc::new(summary)
            }
        };
        warnings.extend(
            query
                .import_summary
                .warnings
                .iter()
                .cloned()
                .map(Warning::Import),
        );
        // A background import may not have finished yet.
        if !matches!(self.import_policy, ImportPolicy::Background(_)) {
            query
                .history
                .require_logs(&query.selection.sources, &query.import_summary)?;
        }
        Ok(query)
    }

    /// Calls [`App::open_query`] for the usage of the whole history.
    pub(crate) fn open_usage_query(
        &self,
        freshness: ImportFreshness,
        warnings: &mut Vec<Warning>,
    ) -> Result<HistoryQueryContext> {
        let request = SelectionRequest {
            freshness,
            ..SelectionRequest::default()
        };
        self.open_query(&request, ImportDepth::Usage, warnings)
    }
}

type ImportResultReceiver = mpsc::Receiver<Result<(History, ImportSummary)>>;

/// An import is safe to interrupt, so the thread is never joined.
fn spawn_import(
    history: History,
    request: ImportRequest,
    on_percent: Arc<dyn Fn(u64) + Send + Sync>,
) -> ImportResultReceiver {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut last_percent = 0;
        let result = history.import(&request, &mut |done_bytes, total_bytes| {
            let percent = done_bytes * 100 / total_bytes.max(1);
            if std::mem::replace(&mut last_percent, percent) != percent {
                on_percent(percent);
            }
        });
        let result = result
            .map(|summary| (history, summary))
            .map_err(Error::from);
        if sender.send(result).is_err() {
            tracing::debug!("an import ended after its query had stopped waiting");
        }
    });
    receiver
}

/// Returns `None` on timeout.
fn wait_for_import(
    import: &ImportResultReceiver,
    timeout: Duration,
    cancellation: &CancellationToken,
) -> Result<Option<(History, ImportSummary)>> {
    let deadline = Instant::now() + timeout;
    while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
        match import.recv_timeout(remaining.min(CANCELLATION_POLL_INTERVAL)) {
            Ok(result) => return result.map(Some),
            Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::ImportAborted),
            Err(_) if cancellation.is_cancelled() => return Err(Error::Cancelled),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use rowel_history::{SessionFilter, SessionOrder};
    use rowel_store::Environment;
    use rowel_testkit::{ClaudeLog, TempHome};

    use super::*;
    use crate::response::UseCaseResponse;

    fn create_app(home: &TempHome, import_policy: ImportPolicy) -> App {
        App::with_default_settings(Environment::new(&home.home, &home.project))
            .with_import_policy(import_policy)
    }

    /// Returns the warnings' messages, and whether the use case succeeded.
    fn list_warnings<T>(response: UseCaseResponse<T>) -> (Vec<String>, bool) {
        let mut messages = Vec::new();
        let result = response
            .into_result(|warnings| messages.extend(warnings.iter().map(ToString::to_string)));
        (messages, result.is_ok())
    }

    #[test]
    fn successful_and_failed_queries_carry_import_warnings() {
        let home = TempHome::new();
        let mut summary = ImportSummary::default();
        summary.warnings.push("skipped a line".into());
        let expected = summary.warnings.clone();
        let app = create_app(&home, ImportPolicy::Background(Arc::new(summary)));
        let request = SelectionRequest::default();

        let sessions = app.list_sessions(
            &request,
            &SessionFilter::All,
            SessionOrder::LastActive,
            |_| 0..1,
        );
        assert_eq!(list_warnings(sessions), (expected.clone(), true));
        assert_eq!(
            list_warnings(app.list_prices(false)),
            (expected.clone(), true)
        );
        assert_eq!(
            list_warnings(app.load_transcript("absent", &request)),
            (expected.clone(), false)
        );
        assert_eq!(
            list_warnings(app.prepare_forget(&request)),
            (expected, false)
        );
    }

    #[test]
    fn only_blocking_policy_redacts_on_the_calling_thread() {
        let home = TempHome::new();
        // Acquiring the import lock fails, so the new database stays unredacted.
        std::fs::create_dir_all(home.get_data_path("import.lock")).unwrap();
        let blocking = ImportPolicy::Blocking {
            create_progress: || Box::new(|_, _| {}),
        };
        let with_timeout = ImportPolicy::WithTimeout {
            timeout: Duration::ZERO,
            cancellation: CancellationToken::new(),
            on_percent: Arc::new(|_| {}),
        };
        let request = SelectionRequest {
            freshness: ImportFreshness::StoredOnly,
            ..SelectionRequest::default()
        };
        let successes = [
            blocking,
            with_timeout,
            ImportPolicy::Background(Arc::default()),
        ]
        .map(|policy| {
            create_app(&home, policy)
                .open_query(&request, ImportDepth::Text, &mut Vec::new())
                .is_ok()
        });
        assert_eq!(successes, [false, true, true]);
    }

    #[test]
    fn stored_only_query_does_not_import() {
        let home = TempHome::new();
        home.add_log(
            &ClaudeLog::new(1)
                .add_prompt("Fix the cart")
                .add_reply("Fixed."),
        );
        let app = create_app(
            &home,
            ImportPolicy::Blocking {
                create_progress: || Box::new(|_, _| {}),
            },
        );
        for (freshness, expected_count) in [
            (ImportFreshness::StoredOnly, 0),
            (ImportFreshness::ImportFirst, 1),
        ] {
            let request = SelectionRequest {
                freshness,
                ..SelectionRequest::default()
            };
            let result = app.analyze_usage(&request, &[]).into_result(drop).unwrap();
            assert_eq!(
                result.value.totals.requests, expected_count,
                "{freshness:?}"
            );
        }
    }
}
