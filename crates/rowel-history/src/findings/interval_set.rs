//! The time ranges of a session that findings have claimed.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint, non-adjacent ranges, as a map from start to end.
#[derive(Default)]
pub struct IntervalSet(BTreeMap<i64, i64>);

impl IntervalSet {
    /// Adds `span` to the set, and returns how many of its milliseconds were not yet in it.
    pub fn insert_span(&mut self, span: Range<i64>) -> i64 {
        if span.is_empty() {
            return 0;
        }
        let mut merged = span.clone();
        let mut overlap_ms = 0;
        while let Some((&start, &end)) = self
            .0
            .range(..=span.end)
            .next_back()
            .filter(|(_, end)| **end >= span.start)
        {
            self.0.remove(&start);
            overlap_ms += end.min(span.end) - start.max(span.start);
            merged = merged.start.min(start)..merged.end.max(end);
        }
        self.0.insert(merged.start, merged.end);
        span.end - span.start - overlap_ms
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn claims_each_millisecond_once(spans in prop::collection::vec((0..60i64, 0..60i64), 0..12)) {
            let mut claimed = IntervalSet::default();
            let mut seen = std::collections::BTreeSet::new();
            for (start, end) in spans {
                let unclaimed_count = (start..end).filter(|&millisecond| seen.insert(millisecond)).count();
                prop_assert_eq!(claimed.insert_span(start..end), unclaimed_count as i64);
            }
        }
    }
}
