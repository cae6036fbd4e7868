//! Exact amounts of money.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize, Serializer};

/// An amount in 10⁻¹² USD, so that a sum is the same in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub struct Usd(i128);

impl Usd {
    /// Creates an amount of `amount` × 10⁻¹² USD.
    pub fn from_picodollars(amount: i128) -> Self {
        Self(amount)
    }

    /// Converts a cost from a log. A negative one becomes zero, and so does one above a million
    /// dollars.
    pub fn round_to_picodollars(dollars: f64) -> i64 {
        if (0.0..=1e6).contains(&dollars) {
            (dollars * 1e12).round() as i64
        } else {
            0
        }
    }

    /// Returns the amount in 10⁻¹² USD.
    pub fn as_picodollars(self) -> i128 {
        self.0
    }

    /// Converts the amount to dollars.
    pub fn to_dollars(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// Subtracts `part`, saturating at zero.
    pub fn saturating_sub(self, part: Self) -> Self {
        Self((self.0 - part.0).max(0))
    }

    /// Returns `self / total`, or `None` if `total` is zero.
    pub fn compute_ratio(self, total: Self) -> Option<f64> {
        (total.0 > 0).then(|| self.0 as f64 / total.0 as f64)
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl std::iter::Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// Serializes as dollars in human-readable formats, and as exact picodollars in binary ones. Only
/// the latter is deserialized.
impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_f64(self.to_dollars())
        } else {
            serializer.serialize_i128(self.0)
        }
    }
}
