//! Aggregates the shared history's usage in PostgreSQL.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use postgres::{Row, Transaction};
use rowel_core::price::{TokenCounts, Usd};
use rowel_history::{
    GroupDimension, HistorySelection, QUARTER_HOUR_MS, Usage, UsageAnalysis, UsageGroup, dates,
    replace_empty_label,
};

use crate::error::Error;
use crate::filter::{SqlFilter, get_group_column};
use crate::store::PostgresStore;

/// A sum of costs overflows `bigint` at nine million dollars, so it is returned as text.
const SUM_COLUMNS: &str = "sum(requests)::bigint AS requests, sum(input)::bigint AS input,
    sum(output)::bigint AS output, sum(cache_read)::bigint AS cache_read,
    sum(cache_write)::bigint AS cache_write, sum(cache_write_1h)::bigint AS cache_write_1h,
    sum(tool_calls)::bigint AS tool_calls, sum(undercounted)::bigint AS undercounted,
    sum(unpriced)::bigint AS unpriced, sum(cost)::text AS cost";

impl PostgresStore {
    /// Aggregates the selected usage of all machines by `group_keys`, as `History::analyze_usage`
    /// does for one.
    pub fn analyze_usage(
        &mut self,
        selection: &HistorySelection,
        group_keys: &[GroupDimension],
    ) -> Result<UsageAnalysis, Error> {
        let mut db = self.begin_snapshot()?;
        let filter = SqlFilter::new(&mut db, selection)?;
        query_usage(&mut db, &filter, group_keys, &selection.zone)
    }
}

pub fn query_usage(
    db: &mut Transaction,
    filter: &SqlFilter,
    group_keys: &[GroupDimension],
    zone: &TimeZone,
) -> Result<UsageAnalysis, Error> {
    let days = if group_keys.iter().any(|key| key.is_calendar()) {
        DayBoundaries::load(db, filter, zone)?
    } else {
        DayBoundaries::default()
    };
    let get_column = |&key: &GroupDimension| {
        if key.is_calendar() {
            Ok(days.build_bucket_expression())
        } else {
            get_group_column(key).map(Into::into)
        }
    };
    let mut labels = group_keys
        .iter()
        .map(get_column)
        .collect::<Result<Vec<_>, _>>()?;
    labels.push("CASE WHEN unpriced > 0 THEN model END".into());
    let labels = labels.join(", ");
    let columns = format!("{labels}, {SUM_COLUMNS}");
    let grouping = format!("GROUP BY {labels}");
    let mut rows = Vec::new();
    // A union would hide the tables' statistics, and the planner would sort every row before
    // summing.
    for part in filter.build_usage_queries() {
        rows.extend(filter.query_rows(db, &columns, &part, &grouping)?);
    }

    let mut sums = BTreeMap::<Vec<String>, Usage>::new();
    for row in &rows {
        let read_label = |(index, key): (usize, &GroupDimension)| {
            if key.is_calendar() {
                key.format_period(days.get_date(row.get(index)))
            } else {
                replace_empty_label(row.get(index)).to_owned()
            }
        };
        let labels = group_keys.iter().enumerate().map(read_label).collect();
        *sums.entry(labels).or_default() += read_usage(row);
    }
    let totals = sums.values().copied().sum();
    let groups = sums
        .into_iter()
        .filter(|(labels, _)| !labels.is_empty())
        .map(|(labels, usage)| UsageGroup::new(labels, None, usage))
        .collect();
    let unpriced_models: BTreeSet<_> = rows
        .iter()
        .filter_map(|row| row.get::<_, Option<&str>>(group_keys.len()))
        .map(replace_empty_label)
        .collect();
    Ok(UsageAnalysis::new(
        totals,
        groups,
        group_keys,
        &unpriced_models,
    ))
}

fn read_usage(row: &Row) -> Usage {
    Usage {
        requests: row.get("requests"),
        tokens: TokenCounts {
            input: row.get("input"),
            output: row.get("output"),
            cache_read: row.get("cache_read"),
            cache_write: row.get("cache_write"),
            cache_write_1h: row.get("cache_write_1h"),
        },
        tool_calls: row.get("tool_calls"),
        cost: read_cost(row).unwrap_or_default(),
        unpriced_requests: row.get("unpriced"),
        undercounted_requests: row.get("undercounted"),
    }
}

pub fn read_cost(row: &Row) -> Option<Usd> {
    row.get::<_, Option<&str>>("cost")?
        .parse()
        .ok()
        .map(Usd::from_picodollars)
}

/// Each date in the range with usage, and its start time. Computed here, so the server's time zone
/// data is irrelevant.
#[derive(Default)]
struct DayBoundaries(Vec<(Date, i64)>);

impl DayBoundaries {
    fn load(db: &mut Transaction, filter: &SqlFilter, zone: &TimeZone) -> Result<Self, Error> {
        let row = db.query_one("SELECT min(time), max(time) FROM rowel.quarter_hours", &[])?;
        let (Some(first), Some(last)): (Option<i64>, Option<i64>) = (row.get(0), row.get(1)) else {
            return Ok(Self::default());
        };
        let first =
            dates::to_timestamp(first.max(filter.span.start)).to_zoned_datetime(zone.clone());
        let end = (last + QUARTER_HOUR_MS).min(filter.span.end);
        let starts =
            std::iter::successors(Some(first), |day| day.tomorrow().ok()?.start_of_day().ok());
        let days = starts.map(|start| (start.date(), start.timestamp().as_millisecond()));
        Ok(Self(days.take_while(|&(_, start)| start < end).collect()))
    }

    /// Returns the SQL expression for the 1-based index of a row's day.
    fn build_bucket_expression(&self) -> String {
        let starts: Vec<_> = self.0.iter().map(|(_, start)| start.to_string()).collect();
        format!("width_bucket(time, '{{{}}}'::bigint[])", starts.join(","))
    }

    fn get_date(&self, bucket: i32) -> Date {
        self.0[bucket as usize - 1].0
    }
}
