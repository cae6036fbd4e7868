//! Parses the budget and the deadline of a run, as a user types them.

use jiff::{Timestamp, ZonedDateTime};
use rowel_history::dates;

use crate::error::{Error, Result};

/// Parses an amount in USD, such as `20` or `$0.50`. The error names the expected form.
pub fn parse_budget(text: &str) -> std::result::Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("expected a USD amount greater than 0, such as 20")
}

/// Parses a time after `now`: the next `07:30`, a duration such as `8h`, or a date and time.
pub fn parse_deadline(text: &str, now: &ZonedDateTime) -> Result<Timestamp> {
    let text = text.trim();
    let create_error = |reason: String| Error::InvalidDeadline {
        text: text.to_owned(),
        reason,
    };
    let time_today = format!("{text:0>5}")
        .parse::<jiff::civil::Time>()
        .ok()
        .filter(|_| text.contains(':') && text.len() <= 8)
        .and_then(|time_of_day| now.with().time(time_of_day).build().ok());
    let after_duration = rowel_core::parse_duration(text)
        .ok()
        .and_then(|duration| now.timestamp().checked_add(duration).ok());
    let time = match (time_today, after_duration.or(text.parse().ok())) {
        (Some(today), _) if today > *now => today.timestamp(),
        (Some(today), _) => today.tomorrow().unwrap_or(today).timestamp(),
        (None, Some(time)) => time,
        (None, None) => {
            dates::parse_time_range(text, now)
                .map_err(|error| create_error(error.to_string()))?
                .start
        }
    };
    if time <= now.timestamp() {
        return Err(create_error("the time is in the past".into()));
    }
    Ok(time)
}
