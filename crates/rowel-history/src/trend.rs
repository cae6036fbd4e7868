//! Divides a period into the columns of a chart.

use jiff::ToSpan;
use jiff::civil::Date;
use serde::Serialize;

use crate::Usage;

/// A trend uses the smallest unit that gives at most this many buckets.
const MAX_BUCKET_COUNT: usize = 62;

/// The length of the buckets of a trend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrendUnit {
    /// A calendar day.
    Day,
    /// A week that starts on Monday.
    Week,
    /// A calendar month.
    Month,
    /// A calendar year.
    Year,
}

impl TrendUnit {
    /// Returns the unit's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// Returns the last day of the bucket that contains `day`.
    fn get_last_day(self, day: Date) -> Date {
        match self {
            Self::Day => day,
            Self::Week => day.saturating_add((6 - day.weekday().to_monday_zero_offset()).days()),
            Self::Month => day.last_of_month(),
            Self::Year => day.last_of_year(),
        }
    }

    /// Iterates over the first and last day of each bucket. Both are within `first..=last`.
    fn split_period(self, first: Date, last: Date) -> impl Iterator<Item = (Date, Date)> {
        let get_bucket =
            move |day: Date| (day <= last).then(|| (day, self.get_last_day(day).min(last)));
        std::iter::successors(get_bucket(first), move |(_, end)| {
            get_bucket(end.tomorrow().ok()?)
        })
    }
}

/// The usage of one day, week, month or year.
#[derive(Debug, Serialize)]
pub struct TrendBucket {
    /// The first day that is within the period.
    #[serde(rename = "day")]
    pub first_day: Date,
    /// The last day that is within the period.
    #[serde(skip)]
    pub last_day: Date,
    /// The usage of these days.
    #[serde(flatten)]
    pub usage: Usage,
    /// The usage of each source that has any, in no particular order.
    #[serde(skip)]
    pub by_source: Vec<(String, Usage)>,
    /// Whether these days precede the history's first usage, so `usage` is unknown, not zero.
    #[serde(skip)]
    pub is_before_first_log: bool,
}

/// Sums `daily_usage`, which has a day, a source and their usage, into buckets from `first_day` to
/// `last_day`.
///
/// A period that is too long for daily buckets starts no earlier than `first_logged_day`.
pub fn build_trend<'s>(
    first_day: Date,
    last_day: Date,
    first_logged_day: Option<Date>,
    daily_usage: impl IntoIterator<Item = (Date, &'s str, Usage)>,
) -> (TrendUnit, Vec<TrendBucket>) {
    let fits = |unit: TrendUnit, first| {
        unit.split_period(first, last_day)
            .nth(MAX_BUCKET_COUNT)
            .is_none()
    };
    let first_day = if fits(TrendUnit::Day, first_day) {
        first_day
    } else {
        first_logged_day
            .unwrap_or(last_day)
            .clamp(first_day, last_day)
    };
    let unit = [TrendUnit::Day, TrendUnit::Week, TrendUnit::Month]
        .into_iter()
        .find(|&unit| fits(unit, first_day))
        .unwrap_or(TrendUnit::Year);
    let create_bucket = |(first_day, last_day)| TrendBucket {
        first_day,
        last_day,
        usage: Usage::default(),
        by_source: Vec::new(),
        is_before_first_log: first_logged_day.is_none_or(|logged| last_day < logged),
    };
    let mut buckets: Vec<_> = unit
        .split_period(first_day, last_day)
        .map(create_bucket)
        .collect();
    for (day, source, usage) in daily_usage {
        let index = buckets.partition_point(|bucket| bucket.last_day < day);
        let Some(bucket) = buckets.get_mut(index) else {
            continue;
        };
        bucket.usage += usage;
        match bucket.by_source.iter_mut().find(|(name, _)| name == source) {
            Some((_, sum)) => *sum += usage,
            None => bucket.by_source.push((source.to_owned(), usage)),
        }
    }
    (unit, buckets)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn buckets_are_contiguous_bounded_and_sum_to_the_total(
            day_count in prop_oneof![1..70i64, 70..4_000i64],
            offsets in prop::collection::vec(0..4_000i64, 1..20),
        ) {
            let first_day = date(2020, 2, 27);
            let last_day = first_day + (day_count - 1).days();
            let days: Vec<_> = offsets.iter().map(|offset| first_day + (offset % day_count).days()).collect();
            let first_logged_day = *days.iter().min().unwrap();
            let usage = Usage { requests: 1, ..Usage::default() };
            let daily_usage = days.iter().map(|&day| (day, "claude", usage));
            let (_, buckets) = build_trend(first_day, last_day, Some(first_logged_day), daily_usage);

            prop_assert!(buckets.len() <= MAX_BUCKET_COUNT);
            prop_assert!(buckets[0].first_day <= first_logged_day);
            prop_assert_eq!(buckets.last().unwrap().last_day, last_day);
            for pair in buckets.windows(2) {
                prop_assert_eq!(pair[0].last_day + 1.day(), pair[1].first_day);
            }
            for bucket in buckets {
                let expected = days.iter().filter(|day| (bucket.first_day..=bucket.last_day).contains(day)).count();
                prop_assert_eq!(bucket.usage.requests, expected as i64);
                prop_assert_eq!(bucket.is_before_first_log, bucket.last_day < first_logged_day);
            }
        }
    }
}
