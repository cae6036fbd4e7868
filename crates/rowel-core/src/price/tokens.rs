//! Token counts, as providers bill them.

use std::ops::{AddAssign, Mul};

use serde::{Deserialize, Serialize};

/// Token counts by billing category.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenCounts {
    /// Input tokens, excluding cache reads and cache writes.
    #[serde(rename = "inputTokens")]
    pub input: i64,
    /// Output tokens, including reasoning tokens.
    #[serde(rename = "outputTokens")]
    pub output: i64,
    /// Input tokens read from the prompt cache.
    #[serde(rename = "cacheReadTokens")]
    pub cache_read: i64,
    /// Input tokens written to the prompt cache.
    #[serde(rename = "cacheWriteTokens")]
    pub cache_write: i64,
    /// The part of `cache_write` with a one-hour TTL.
    #[serde(rename = "cacheWrite1hTokens")]
    pub cache_write_1h: i64,
}

impl TokenCounts {
    /// Creates counts with no one-hour cache writes.
    pub fn new(input: i64, output: i64, cache_read: i64, cache_write: i64) -> Self {
        Self {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h: 0,
        }
    }

    /// Creates counts for a provider whose `prompt` count includes cache reads and writes.
    pub fn from_prompt_total(prompt: i64, output: i64, cache_read: i64, cache_write: i64) -> Self {
        Self::new(
            (prompt - cache_read - cache_write).max(0),
            output,
            cache_read,
            cache_write,
        )
    }

    /// Returns the sum of `input`, `cache_read` and `cache_write`.
    pub fn get_prompt_total(self) -> i64 {
        self.input + self.cache_read + self.cache_write
    }

    /// Returns the sum of the prompt and output tokens.
    pub fn get_total(self) -> i64 {
        self.get_prompt_total() + self.output
    }

    /// Applies `combine` to each pair of corresponding counts.
    pub fn combine_with(self, other: Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
        }
    }

    /// Subtracts `other` from each count, saturating at zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        self.combine_with(other, |minuend, subtrahend| (minuend - subtrahend).max(0))
    }
}

impl AddAssign for TokenCounts {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine_with(other, i64::saturating_add);
    }
}

impl Mul<i64> for TokenCounts {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        self.combine_with(self, |count, _| count * factor)
    }
}
