//! Formats token counts, costs and durations for display.

use jiff::Timestamp;
use rowel_core::format;
pub use rowel_core::format::{format_count, pluralize};
use rowel_core::price::Usd;

use crate::Usage;
use crate::report::Waste;

/// Formats `token_count` with three significant digits: 999, 1.00k, 12.3M.
pub fn format_tokens(token_count: i64) -> String {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let Some((size, unit)) = units
        .into_iter()
        .find(|(size, _)| token_count as f64 >= size * 0.9995)
    else {
        return token_count.to_string();
    };
    let scaled = token_count as f64 / size;
    let decimals = usize::from(scaled < 99.95) + usize::from(scaled < 9.995);
    format!("{scaled:.decimals$}{unit}")
}

/// Formats `amount` with a dollar sign.
pub fn format_usd(amount: Usd) -> String {
    format::format_dollars(amount.to_dollars())
}

/// Formats the cost of `usage`, with a `+` suffix if some requests have no price.
pub fn format_cost(usage: &Usage) -> String {
    format_partial_cost(usage.get_known_cost(), usage.unpriced_requests)
}

/// Formats the cost of `waste` like [`format_cost`]. Returns `None` if it has no tokens.
pub fn format_waste_cost(waste: &Waste) -> Option<String> {
    (waste.tokens > 0).then(|| format_partial_cost(waste.cost, waste.unpriced_tokens))
}

/// Formats a `cost` that excludes `unpriced_count` requests or tokens.
fn format_partial_cost(cost: Option<Usd>, unpriced_count: i64) -> String {
    match cost {
        None => "unpriced".into(),
        Some(cost) if unpriced_count > 0 => format_usd(cost) + "+",
        Some(cost) => format_usd(cost),
    }
}

/// Formats a duration in its two largest units: 850ms, 4.2s, 12m 5s, 3d 4h.
pub fn format_duration(milliseconds: i64) -> String {
    let seconds = (milliseconds + 500) / 1000;
    let format_pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        _ if milliseconds < 1000 => format!("{milliseconds}ms"),
        ..10 => format!("{:.1}s", milliseconds as f64 / 1e3),
        10..60 => format!("{seconds}s"),
        60..3600 => format_pair(seconds / 60, "m", seconds % 60, "s"),
        3600..172_800 => format_pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => format_pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// Formats the duration from `start` to `end`.
pub fn format_elapsed(start: Timestamp, end: Timestamp) -> String {
    format_duration(end.duration_since(start).as_millis() as i64)
}

/// Formats the known components of `waste`: `$1.20 and 5m`.
pub fn format_waste(waste: &Waste) -> String {
    let cost_text = match waste.cost {
        None if waste.tokens > 0 => {
            Some(format!("{} unpriced tokens", format_tokens(waste.tokens)))
        }
        _ => format_waste_cost(waste),
    };
    let time = waste
        .milliseconds
        .filter(|&milliseconds| milliseconds > 0)
        .map(format_duration);
    cost_text
        .into_iter()
        .chain(time)
        .reduce(|cost_text, time| format!("{cost_text} and {time}"))
        .unwrap_or("an unknown amount".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpriced_waste_is_never_formatted_as_zero() {
        let create_waste = |picodollars: Option<i128>, tokens| Waste {
            cost: picodollars.map(Usd::from_picodollars),
            milliseconds: None,
            tokens,
            unpriced_tokens: if picodollars.is_some() { 0 } else { tokens },
        };
        let unpriced = create_waste(None, 500);
        let free = create_waste(Some(0), 0);
        let priced = create_waste(Some(1_200_000_000_000), 100);
        assert_eq!(
            [
                unpriced + free,
                unpriced + priced,
                free + unpriced + priced,
                priced + free
            ]
            .map(|waste| format_waste(&waste)),
            ["500 unpriced tokens", "$1.20+", "$1.20+", "$1.20"]
        );
        assert_eq!((unpriced + free).cost, None);
    }

    #[test]
    fn free_and_unpriced_requests_are_not_formatted_as_zero() {
        let usage = Usage {
            requests: 2,
            unpriced_requests: 1,
            ..Usage::default()
        };
        assert_eq!(format_cost(&usage), "unpriced");
    }

    #[test]
    fn rounding_up_carries_to_next_unit() {
        assert_eq!(
            [999, 1000, 9996, 999_499, 999_500].map(format_tokens),
            ["999", "1.00k", "10.0k", "999k", "1.00M"]
        );
        assert_eq!(
            [999, 4200, 59_600, 3_660_000].map(format_duration),
            ["999ms", "4.2s", "1m", "1h 1m"]
        );
    }
}
