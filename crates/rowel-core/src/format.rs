//! Formats counts, lists, costs and times for messages.

use std::fmt::Display;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Formats `number` with commas as thousands separators.
pub fn format_count(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let digits = number.unsigned_abs().to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .join(",");
    format!("{}{groups}", if number < 0 { "-" } else { "" })
}

/// Formats `number` and `noun`, with a plural `s` unless `number` is 1.
pub fn pluralize(number: impl TryInto<i64>, noun: &str) -> String {
    let number = format_count(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Joins `items` with `, `.
pub fn join_with_commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().join(", ")
}

/// Formats `amount` in USD, rounded to cents. A positive amount that rounds to zero is `<$0.01`.
pub fn format_dollars(amount: f64) -> String {
    match (amount * 100.0).round() as i64 {
        0 if amount > 0.0 => "<$0.01".into(),
        cents => format!("${}.{:02}", format_count(cents / 100), cents % 100),
    }
}

/// Formats `time` as `Mar 02 14:05`.
pub fn format_date_time(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%b %d %H:%M").to_string()
}

/// Formats `time` as `Mon 14:05`, for a time within a week.
pub fn format_weekday_time(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%a %H:%M").to_string()
}

/// Returns the smallest edit distance from `name` to one of `candidates`, and that candidate.
/// Ignores case.
pub fn find_closest_match<'n>(
    name: &str,
    candidates: impl IntoIterator<Item = &'n str>,
) -> Option<(usize, &'n str)> {
    let name = name.to_lowercase();
    let measure_distance = |other: &'n str| {
        (
            strsim::damerau_levenshtein(&name, &other.to_lowercase()),
            other,
        )
    };
    candidates
        .into_iter()
        .map(measure_distance)
        .min_by_key(|&(distance, _)| distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_thousands_separators_and_sub_cent_amounts() {
        assert_eq!(
            [0, 999, -1000, 1_234_567].map(format_count),
            ["0", "999", "-1,000", "1,234,567"]
        );
        assert_eq!(
            [0, 1, 1001].map(|number| pluralize(number, "task")),
            ["0 tasks", "1 task", "1,001 tasks"]
        );
        assert_eq!(
            [0.0, 0.004, 1234.567].map(format_dollars),
            ["$0.00", "<$0.01", "$1,234.57"]
        );
    }
}
