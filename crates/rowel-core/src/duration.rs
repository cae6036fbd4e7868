use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Parses a positive duration of at most one year: `2s`, `5m`, `1h30m`, `2d`.
pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let span = text.trim().to_lowercase().parse::<Span>();
    let duration = span
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok();
    let is_in_range =
        |duration: &SignedDuration| duration.is_positive() && duration.as_hours() <= 366 * 24;
    duration
        .filter(is_in_range)
        .ok_or_else(|| format!("invalid duration \"{text}\": expected a value such as 2s, 5m or 1h, of at most one year"))
}
