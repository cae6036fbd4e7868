//! The summary of the usage and cost of a period.

use jiff::civil::Date;
use jiff::{ToSpan, ZonedDateTime};
use serde::Serialize;

use crate::report::{FindingGroup, ReportStatus, Waste};
use crate::trend::{TrendBucket, TrendUnit, build_trend};
use crate::usage::{GroupDimension, Usage, UsageGroup};
use crate::{Error, History, HistorySelection, dates};

const OVERVIEW_DAY_COUNT: i64 = 30;

/// Usage, cost and waste over a period.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageOverview {
    /// The first day of the period.
    pub first_day: Date,
    /// The last day of the period.
    pub last_day: Date,
    /// The usage of the whole period.
    pub totals: Usage,
    /// One entry per `trend_unit`, including those without usage. Future days are omitted.
    #[serde(rename = "days")]
    pub trend: Vec<TrendBucket>,
    /// The length of the buckets of `trend`.
    #[serde(skip)]
    pub trend_unit: TrendUnit,
    /// Usage grouped by agent.
    pub by_source: Vec<UsageGroup>,
    /// Usage grouped by model.
    pub by_model: Vec<UsageGroup>,
    /// Usage grouped by project.
    pub by_project: Vec<UsageGroup>,
    /// The total over all finding kinds.
    #[serde(flatten)]
    pub waste: Waste,
    /// Whether any waste was found.
    #[serde(skip)]
    pub waste_status: ReportStatus,
    /// The three most expensive finding kinds.
    pub habits: Vec<FindingGroup>,
    /// Reasons why the totals may be incomplete.
    pub warnings: Vec<String>,
}

impl History {
    /// Returns the first and last date of a period of `day_count` days.
    ///
    /// The period ends today or, if that period has no usage, on the last day with usage.
    pub fn get_recent_date_range(
        &self,
        now: &ZonedDateTime,
        day_count: i64,
    ) -> Result<(Date, Date), Error> {
        let query = "SELECT max(time) FROM usage WHERE time <= ?";
        let latest: Option<i64> =
            self.db
                .query_row(query, [now.timestamp().as_millisecond()], |row| row.get(0))?;
        let latest = latest.map(|time| {
            now.time_zone()
                .to_datetime(dates::to_timestamp(time))
                .date()
        });
        let last_day = latest
            .filter(|&day| day <= now.date() - day_count.days())
            .unwrap_or(now.date());
        Ok((last_day - (day_count - 1).days(), last_day))
    }

    /// Builds the overview of the most recent 30 days with usage.
    pub fn build_overview(&self, now: &ZonedDateTime) -> Result<UsageOverview, Error> {
        let (first_day, last_day) = self.get_recent_date_range(now, OVERVIEW_DAY_COUNT)?;
        let selection = HistorySelection::from_days(first_day, last_day, now.time_zone());
        self.build_period_overview(&selection, now.date())
    }

    /// Builds the overview of `selection`. An unbounded side of its time range ends at the
    /// history's first or last usage.
    pub fn build_period_overview(
        &self,
        selection: &HistorySelection,
        today: Date,
    ) -> Result<UsageOverview, Error> {
        let scope = self.resolve_scope(selection)?;
        // SQLite reads an aggregate from the end of an index only if the query has no other.
        let query = "SELECT (SELECT min(time) FROM usage), (SELECT max(time) FROM usage)";
        let (first_time, last_time): (Option<i64>, Option<i64>) =
            self.db.query_row(query, [], |row| row.try_into())?;
        let [first_logged_day, last_logged_day] = [first_time, last_time].map(|time| {
            Some(
                selection
                    .zone
                    .to_datetime(dates::to_timestamp(time?))
                    .date(),
            )
        });
        let (first_day, last_day) = selection.get_days();
        let last_day = last_day.or(last_logged_day.max(first_day)).unwrap_or(today);
        let first_day = first_day
            .or(first_logged_day)
            .unwrap_or(last_day)
            .min(last_day);

        let daily = self.analyze_scope(&scope, &[GroupDimension::Day, GroupDimension::Source])?;
        let daily_usage = (daily.groups.iter())
            .filter_map(|group| Some((group.keys[0].parse().ok()?, &*group.keys[1], group.usage)));
        let trend_end = last_day.min(today.max(last_logged_day.unwrap_or(today)));
        let (trend_unit, trend) = build_trend(first_day, trend_end, first_logged_day, daily_usage);
        let load_groups = |key| {
            self.analyze_scope(&scope, &[key])
                .map(|analysis| analysis.groups)
        };
        let report = self.build_report_for_scope(&scope, 0)?;
        Ok(UsageOverview {
            first_day,
            last_day,
            totals: daily.totals,
            trend,
            trend_unit,
            by_source: load_groups(GroupDimension::Source)?,
            by_model: load_groups(GroupDimension::Model)?,
            by_project: load_groups(GroupDimension::Project)?,
            warnings: [daily.warnings, self.list_parse_warnings(&[])?].concat(),
            waste: report.waste,
            waste_status: report.verdict,
            habits: report.habits.into_iter().take(3).collect(),
        })
    }
}
