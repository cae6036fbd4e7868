//! Model prices, in the format of the settings and the price tables.

use jiff::Timestamp;
use jiff::civil::{Date, Weekday};
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize};

/// USD per million tokens. Stored in millionths, so that sums of costs are exact in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct TokenRate(u64);

impl TokenRate {
    /// Returns the cost of one token, in 10⁻¹² USD.
    pub fn to_picodollars(self) -> u64 {
        self.0
    }
}

impl TryFrom<f64> for TokenRate {
    type Error = String;

    fn try_from(usd: f64) -> Result<Self, Self::Error> {
        if (0.0..=1e6).contains(&usd) {
            Ok(Self((usd * 1e6).round() as u64))
        } else {
            Err(format!(
                "price must be from 0 to 1000000 USD per million tokens, not {usd}"
            ))
        }
    }
}

impl From<TokenRate> for f64 {
    fn from(rate: TokenRate) -> Self {
        rate.0 as f64 / 1e6
    }
}

/// The rates for requests whose prompt is longer than `above` tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceBracket {
    /// The exclusive lower bound of the prompt's token count.
    pub above: i64,
    /// The rate of uncached input tokens.
    pub input: TokenRate,
    /// The rate of output tokens.
    pub output: TokenRate,
    /// The rate of tokens read from the cache.
    pub cache_read: Option<TokenRate>,
    /// The rate of tokens written to the cache.
    pub cache_write: Option<TokenRate>,
    /// The rate of tokens written to the one-hour cache.
    pub cache_write_1h: Option<TokenRate>,
}

/// The rates, in USD per million tokens, for prompts above a size.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BracketRates {
    /// The bracket applies to prompts with more tokens than this.
    pub above_tokens: i64,
    /// The rate of uncached input tokens.
    pub input: f64,
    /// The rate of output tokens.
    pub output: f64,
    /// The rate of cache reads.
    pub cache_read: f64,
    /// The rate of five-minute cache writes.
    pub cache_write: f64,
    /// The rate of one-hour cache writes.
    pub cache_write_1h: f64,
}

impl From<PriceBracket> for BracketRates {
    fn from(rates: PriceBracket) -> Self {
        let cache_write = rates.cache_write.unwrap_or(rates.input);
        Self {
            above_tokens: rates.above,
            input: rates.input.into(),
            output: rates.output.into(),
            cache_read: rates.cache_read.unwrap_or(rates.input).into(),
            cache_write: cache_write.into(),
            cache_write_1h: rates.cache_write_1h.unwrap_or(cache_write).into(),
        }
    }
}

/// Hours in which every rate is multiplied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeakPricing {
    /// The multiplier of every rate.
    pub factor: f64,
    /// Half-open ranges of hours.
    pub utc_hours: Vec<(i8, i8)>,
    /// True if Saturday and Sunday are excluded.
    #[serde(default)]
    pub weekdays_only: bool,
}

impl PeakPricing {
    /// Returns true if `time` is in the peak hours.
    pub fn is_active_at(&self, time: Timestamp) -> bool {
        let utc_time = Offset::UTC.to_datetime(time);
        let is_weekend = matches!(utc_time.weekday(), Weekday::Saturday | Weekday::Sunday);
        !(self.weekdays_only && is_weekend)
            && self
                .utc_hours
                .iter()
                .any(|&(from, to)| (from..to).contains(&utc_time.hour()))
    }
}

/// The rates of a set of models from a given date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceEntry {
    /// The names of the models.
    pub models: Vec<String>,
    /// The first UTC day of this price. `None` means no start date.
    #[serde(default, deserialize_with = "deserialize_date")]
    pub since: Option<Date>,
    /// The rate of uncached input tokens.
    pub input: TokenRate,
    /// The rate of output tokens.
    pub output: TokenRate,
    /// The rate of tokens read from the cache.
    pub cache_read: Option<TokenRate>,
    /// The rate of tokens written to the cache.
    pub cache_write: Option<TokenRate>,
    /// The rate of tokens written to the one-hour cache.
    pub cache_write_1h: Option<TokenRate>,
    /// The brackets for long prompts.
    #[serde(default)]
    pub long: Vec<PriceBracket>,
    /// The surcharge in peak hours, if any.
    pub peak: Option<PeakPricing>,
}

impl PriceEntry {
    /// Returns the bracket for `prompt_tokens`, which counts cached and uncached tokens.
    pub fn get_bracket(&self, prompt_tokens: i64) -> PriceBracket {
        let Self {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            ..
        } = *self;
        let long = self
            .long
            .iter()
            .filter(|bracket| prompt_tokens > bracket.above)
            .max_by_key(|bracket| bracket.above);
        long.copied().unwrap_or(PriceBracket {
            above: 0,
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
        })
    }

    /// Iterates over the base bracket and the brackets for long prompts.
    pub(super) fn iter_brackets(&self) -> impl Iterator<Item = PriceBracket> {
        std::iter::once(self.get_bracket(0)).chain(self.long.iter().copied())
    }

    /// Returns whether any rate that `new` specifies differs from this price. An omitted rate is
    /// not a change.
    pub(super) fn is_changed_by(&self, new: &Self) -> bool {
        new.iter_brackets().any(|new| {
            let old = BracketRates::from(self.get_bracket(new.above + 1));
            let rate_pairs = [
                (Some(new.input), old.input),
                (Some(new.output), old.output),
                (new.cache_read, old.cache_read),
                (new.cache_write, old.cache_write),
            ];
            rate_pairs
                .into_iter()
                .any(|(new, old)| new.is_some_and(|new| f64::from(new) != old))
        })
    }
}

/// Accepts a quoted or a bare date. TOML passes a bare date to serde as a table with one entry.
fn deserialize_date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a date such as 2026-03-01")]
    enum DateFormat {
        Quoted(Date),
        Bare(std::collections::BTreeMap<String, Date>),
    }
    Ok(
        Option::deserialize(deserializer)?.and_then(|format| match format {
            DateFormat::Quoted(date) => Some(date),
            DateFormat::Bare(table) => table.into_values().next(),
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_price(extra_keys: &str) -> PriceEntry {
        toml::from_str(&format!(
            "models = ['m']\ninput = 1\noutput = 2.5\n{extra_keys}"
        ))
        .unwrap()
    }

    #[test]
    fn parses_quoted_and_bare_dates() {
        let first_of_march = Some(jiff::civil::date(2026, 3, 1));
        assert_eq!(parse_price("since = 2026-03-01").since, first_of_march);
        assert_eq!(parse_price("since = '2026-03-01'").since, first_of_march);
    }

    #[test]
    fn bracket_starts_one_token_above_threshold() {
        let price = parse_price(
            "long = [{ above = 200, input = 9, output = 9 }, { above = 100, input = 3, output = 3 }]",
        );
        let inputs = [100, 101, 200, 201]
            .map(|prompt_tokens| f64::from(price.get_bracket(prompt_tokens).input));
        assert_eq!(inputs, [1.0, 3.0, 3.0, 9.0]);
    }

    #[test]
    fn peak_pricing_matches_hours_and_weekdays() {
        let peak = PeakPricing {
            factor: 2.0,
            utc_hours: vec![(1, 4)],
            weekdays_only: true,
        };
        let times = [
            "2026-03-02T00:59Z",
            "2026-03-02T01:00Z",
            "2026-03-02T04:00Z",
            "2026-03-01T02:00Z",
        ];
        assert_eq!(
            times.map(|time| peak.is_active_at(time.parse().unwrap())),
            [false, true, false, false]
        );
    }
}
