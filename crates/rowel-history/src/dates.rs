//! Parses user-supplied dates and time zones.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

use crate::Error;

/// Converts Unix `milliseconds` to a timestamp. An out-of-range value becomes `Timestamp::MAX`.
pub fn to_timestamp(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

/// Parses an IANA time zone name or an offset such as `+02:00` or `UTC+02`.
pub fn parse_time_zone(name: &str) -> Result<TimeZone, Error> {
    let offset = name
        .strip_prefix("UTC")
        .filter(|offset| !offset.is_empty())
        .unwrap_or(name);
    let parsed = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(offset);
    parsed.map_err(|_| Error::InvalidTimeZone(name.to_owned()))
}

/// Parses `text` as a whole day, a whole month or one instant (an empty range).
///
/// `--since` uses the start of the range and `--until` its end, so both include the day that they
/// name.
pub fn parse_time_range(text: &str, now: &ZonedDateTime) -> Result<Range<Timestamp>, Error> {
    let invalid_date = || Error::InvalidDate(text.to_owned());
    let normalized = text.trim().to_ascii_lowercase();
    let from_local_time = |date_time: DateTime| {
        now.time_zone()
            .to_timestamp(date_time)
            .map_err(|_| invalid_date())
    };
    let make_range = |first: Date, length: Span| {
        Ok(from_local_time(first.into())?
            ..from_local_time(
                first
                    .checked_add(length)
                    .map_err(|_| invalid_date())?
                    .into(),
            )?)
    };
    let make_instant = |time: Timestamp| Ok(time..time);
    let numbers: Vec<_> = normalized.split(['-', '/', '.']).collect();
    let is_numeric = numbers
        .iter()
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
    let parse_date = |year: &str, month: &str, day: &str| {
        Date::strptime("%Y-%m-%d", format!("{year}-{month}-{day}")).map_err(|_| invalid_date())
    };
    match numbers[..] {
        ["now"] => make_instant(now.timestamp()),
        ["today"] => make_range(now.date(), 1.day()),
        ["yesterday"] => make_range(now.date() - 1.day(), 1.day()),
        [digits] if is_numeric && digits.len() == 8 => make_range(
            parse_date(&digits[..4], &digits[4..6], &digits[6..])?,
            1.day(),
        ),
        [year, month] if is_numeric && year.len() == 4 => {
            make_range(parse_date(year, month, "1")?, 1.month())
        }
        [year, month, day] if is_numeric && year.len() == 4 => {
            make_range(parse_date(year, month, day)?, 1.day())
        }
        [first_part, second_part, year] if is_numeric && year.len() == 4 => {
            match (
                parse_date(year, first_part, second_part),
                parse_date(year, second_part, first_part),
            ) {
                (Ok(month_first), Ok(day_first)) if month_first != day_first => {
                    Err(Error::AmbiguousDate(text.to_owned()))
                }
                (month_first, day_first) => make_range(month_first.or(day_first)?, 1.day()),
            }
        }
        _ => {
            if let Ok(time) = text.trim().parse() {
                make_instant(time)
            } else if let Ok(date_time) = text.trim().parse() {
                make_instant(from_local_time(date_time)?)
            } else {
                let age = normalized
                    .parse::<Span>()
                    .map_err(|_| invalid_date())?
                    .abs();
                make_instant(
                    now.checked_sub(age)
                        .map_err(|_| invalid_date())?
                        .timestamp(),
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_to_strings(text: &str) -> Result<(String, String), Error> {
        let now = "2026-03-14T15:00:00+02:00[+02:00]".parse().unwrap();
        parse_time_range(text, &now).map(|span| (span.start.to_string(), span.end.to_string()))
    }

    #[test]
    fn date_formats_parse_to_whole_local_day() {
        for text in [
            "2026-03-13",
            "20260313",
            "2026/3/13",
            "13.03.2026",
            "3/13/2026",
            " Yesterday ",
        ] {
            assert_eq!(
                parse_to_strings(text).unwrap(),
                ("2026-03-12T22:00:00Z".into(), "2026-03-13T22:00:00Z".into()),
                "{text}"
            );
        }
        assert_eq!(
            parse_to_strings("2026-02").unwrap().1,
            "2026-02-28T22:00:00Z"
        );
    }

    #[test]
    fn relative_duration_or_date_time_parses_to_instant() {
        for text in [
            "7d",
            "1w",
            "168H",
            "7 days ago",
            "2026-03-07T15:00",
            "2026-03-07 13:00:00Z",
        ] {
            assert_eq!(
                parse_to_strings(text).unwrap(),
                ("2026-03-07T13:00:00Z".into(), "2026-03-07T13:00:00Z".into()),
                "{text}"
            );
        }
    }

    #[test]
    fn rejects_ambiguous_and_invalid_dates() {
        assert!(matches!(
            parse_to_strings("01/03/2026"),
            Err(Error::AmbiguousDate(_))
        ));
        for text in ["2026-02-30", "soon", "", "7", "99999999y"] {
            assert!(
                matches!(parse_to_strings(text), Err(Error::InvalidDate(_))),
                "{text}"
            );
        }
    }
}
