//! Usage, waste, quota and prices.

use rowel_core::price::{ModelPrice, PriceUpdateSummary};

use rowel_history::report::HistoryReport;
use rowel_history::{
    GroupDimension, ImportDepth, QuotaStatus, StatusLine, StatusLineInput, UsageAnalysis,
    UsageOverview,
};

use super::query::QueryResult;
use super::selection::{ImportFreshness, QueryPeriod, SelectionRequest};
use crate::app::App;
use crate::error::Result;
use crate::response::UseCaseResponse;

/// The overview of a period, with the quota.
pub struct OverviewDetail {
    /// The usage of the period. It has the import's warnings.
    pub overview: UsageOverview,
    /// The open windows and the gateway's limits. `None` if the overview has no requests.
    pub quota: Option<QuotaStatus>,
}

impl App {
    /// Summarizes the last 30 days with usage. The overview has the import's warnings.
    pub fn build_overview(&self) -> UseCaseResponse<QueryResult<UsageOverview>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_usage_query(ImportFreshness::ImportFirst, warnings)?;
            let mut overview = query.history.build_overview(self.now())?;
            query.move_import_warnings(warnings, &mut overview.warnings);
            Ok(query.into_result(overview))
        })
    }

    /// Summarizes `period`, and reads the quota from the same connection.
    pub fn build_overview_detail(
        &self,
        period: QueryPeriod,
    ) -> UseCaseResponse<QueryResult<OverviewDetail>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let request = SelectionRequest {
                period,
                ..SelectionRequest::default()
            };
            let query = self.open_query(&request, ImportDepth::Usage, warnings)?;
            let (history, now) = (&query.history, self.now());
            let mut overview = history.build_period_overview(&query.selection, now.date())?;
            query.move_import_warnings(warnings, &mut overview.warnings);
            let quota = match overview.totals.requests {
                0 => None,
                _ => Some(history.get_quota_status(now.timestamp())?),
            };
            Ok(query.into_result(OverviewDetail { overview, quota }))
        })
    }

    /// Aggregates the selected usage by `group_keys`. The analysis has the import's warnings.
    ///
    /// Fails if there is no usage and a selected source's logs could not be parsed.
    pub fn analyze_usage(
        &self,
        request: &SelectionRequest,
        group_keys: &[GroupDimension],
    ) -> UseCaseResponse<QueryResult<UsageAnalysis>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Usage, warnings)?;
            let mut analysis = query.history.analyze_usage(&query.selection, group_keys)?;
            query.move_import_warnings(warnings, &mut analysis.warnings);
            match query.find_parse_error() {
                Some(error) if analysis.groups.is_empty() => Err(error),
                _ => Ok(query.into_result(analysis)),
            }
        })
    }

    /// Reports time and waste, with at most `top_count` entries in each ranked list. The report
    /// has the import's warnings.
    pub fn build_report(
        &self,
        request: &SelectionRequest,
        top_count: usize,
    ) -> UseCaseResponse<QueryResult<HistoryReport>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Usage, warnings)?;
            let mut report = query.history.build_report(&query.selection, top_count)?;
            query.move_import_warnings(warnings, &mut report.warnings);
            if let Some(error) = query.find_parse_error() {
                report.add_parse_warning(error.to_string());
            }
            Ok(query.into_result(report))
        })
    }

    /// Returns each subscription's open windows, and the limits that the gateway has seen.
    pub fn get_quota_status(&self, freshness: ImportFreshness) -> UseCaseResponse<QuotaStatus> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_usage_query(freshness, warnings)?;
            Ok(query.history.get_quota_status(self.now().timestamp())?)
        })
    }

    /// Returns the values for Claude Code's status bar.
    pub fn get_status_line(&self, input: StatusLineInput) -> Result<StatusLine> {
        Ok(self.open_history()?.get_status_line(input, self.now())?)
    }

    /// Lists today's prices of the models in the history, or of all models if `include_all`.
    pub fn list_prices(&self, include_all: bool) -> UseCaseResponse<Vec<ModelPrice>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_usage_query(ImportFreshness::ImportFirst, warnings)?;
            Ok(query
                .history
                .list_prices(include_all, self.now().timestamp())?)
        })
    }

    /// Stores new and changed prices from the list at `location`, a URL or a path.
    pub fn update_prices(&self, location: &str) -> Result<PriceUpdateSummary> {
        Ok(self
            .open_history()?
            .update_prices(location, self.now().timestamp())?)
    }
}
