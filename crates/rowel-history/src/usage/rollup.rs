//! Usage summed by quarter hour, so that a total does not read every request.
//!
//! Every time zone's days and every dated price start on a quarter hour. Prompts are bucketed by
//! size class, because long ones have higher rates.

use foldhash::HashMap;
use rowel_core::price::PriceList;
use rowel_core::price::{ServiceTier, TokenCounts};
use rusqlite::{Connection, params};

use crate::ids::{NameId, SessionId};
use crate::records::{RequestRecord, ToolCallRecord};
use crate::tables::StoredTier;

/// The time resolution of the rollup.
pub const QUARTER_HOUR_MS: i64 = 15 * 60 * 1000;

/// The prompt sizes above which a known price changes. A change here needs a migration.
pub const PROMPT_THRESHOLDS: [i64; 8] = [
    32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000,
];

/// The dimensions by which requests and calls are grouped and priced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RollupKey {
    pub session: SessionId,
    pub time: i64,
    pub model: NameId,
    pub branch: NameId,
    /// The tokens in each request's prompt.
    pub prompt: i64,
    pub tier: ServiceTier,
    pub has_logged_cost: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageCounts {
    pub requests: i64,
    pub tokens: TokenCounts,
    pub tool_calls: i64,
    /// The number of requests whose logged usage is incomplete.
    pub undercounted: i64,
    /// In 10⁻¹² USD.
    pub logged_cost: i64,
}

impl UsageCounts {
    pub fn add_scaled(&mut self, other: Self, factor: i64) {
        self.requests += other.requests * factor;
        self.tokens += other.tokens * factor;
        self.tool_calls += other.tool_calls * factor;
        self.undercounted += other.undercounted * factor;
        self.logged_cost = self.logged_cost.saturating_add(other.logged_cost * factor);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RollupRow {
    pub key: RollupKey,
    pub counts: UsageCounts,
}

impl From<&RequestRecord> for RollupRow {
    fn from(request: &RequestRecord) -> Self {
        let &RequestRecord {
            origin,
            model,
            branch,
            count,
            tokens,
            min_output_tokens,
            tier,
            logged_cost,
            ..
        } = request;
        Self {
            key: RollupKey {
                session: origin.session,
                time: origin.time,
                model,
                branch,
                prompt: tokens.get_prompt_total() / count.max(1),
                tier,
                has_logged_cost: logged_cost > 0,
            },
            counts: UsageCounts {
                requests: count,
                tokens,
                tool_calls: 0,
                undercounted: (tokens.output < min_output_tokens).into(),
                logged_cost,
            },
        }
    }
}

impl From<&ToolCallRecord> for RollupRow {
    fn from(call: &ToolCallRecord) -> Self {
        let &ToolCallRecord {
            origin,
            model,
            branch,
            is_nested: nested,
            ..
        } = call;
        Self {
            key: RollupKey {
                session: origin.session,
                time: origin.time,
                model,
                branch,
                prompt: 0,
                tier: ServiceTier::Standard,
                has_logged_cost: false,
            },
            counts: UsageCounts {
                tool_calls: (!nested).into(),
                ..UsageCounts::default()
            },
        }
    }
}

/// Returns whether every price bracket in `prices` starts at one of [`PROMPT_THRESHOLDS`].
pub fn fits_size_classes(prices: &PriceList) -> bool {
    let mut brackets = prices.iter_prices().flat_map(|price| &price.long);
    brackets.all(|bracket| PROMPT_THRESHOLDS.contains(&bracket.above))
}

/// Rounds `time`, in Unix milliseconds, down to a quarter hour.
pub fn floor_to_quarter_hour(time: i64) -> i64 {
    time - time.rem_euclid(QUARTER_HOUR_MS)
}

/// Pending changes to the `usage` table.
#[derive(Default)]
pub struct RollupChanges {
    changes: HashMap<RollupKey, UsageCounts>,
    /// The keys that [`Self::flush_changes`] has written since the last [`Self::save_changes`].
    flushed_keys: Vec<RollupKey>,
    /// The sum of every change, saved or not.
    pub net: UsageCounts,
}

impl RollupChanges {
    pub fn replace_slice(&mut self, before: Option<RollupRow>, after: Option<RollupRow>) {
        for (slice, factor) in [(before, -1), (after, 1)] {
            let Some(RollupRow { key, counts }) = slice else {
                continue;
            };
            let class = PROMPT_THRESHOLDS
                .iter()
                .rfind(|&&threshold| key.prompt > threshold);
            let key = RollupKey {
                time: floor_to_quarter_hour(key.time),
                prompt: class.map_or(0, |below| below + 1),
                ..key
            };
            self.changes
                .entry(key)
                .or_default()
                .add_scaled(counts, factor);
            self.net.add_scaled(counts, factor);
        }
    }

    pub fn iter_changed_keys(&self) -> impl Iterator<Item = RollupKey> {
        self.changes.keys().chain(&self.flushed_keys).copied()
    }

    /// Writes the changes so that [`scan_range`] sees them, and keeps them in
    /// [`Self::iter_changed_keys`].
    pub fn flush_changes(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let changed_keys = self.iter_changed_keys().collect();
        self.save_changes(db)?;
        self.flushed_keys = changed_keys;
        Ok(())
    }

    pub fn save_changes(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.flushed_keys.clear();
        let mut upsert = db.prepare_cached(
            "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
             ON CONFLICT DO UPDATE SET
                 requests = requests + ?6, input = input + ?7, output = output + ?8, cache_read = cache_read + ?9,
                 cache_write = cache_write + ?10, cache_write_1h = cache_write_1h + ?11,
                 tool_calls = tool_calls + ?12, undercounted = undercounted + ?13,
                 logged_cost = logged_cost + ?14",
        )?;
        let mut prune = db.prepare_cached(
            "DELETE FROM usage WHERE session = ? AND time = ? AND requests = 0 AND tool_calls = 0 AND undercounted = 0",
        )?;
        let mut changes: Vec<_> = self
            .changes
            .drain()
            .filter(|(_, counts)| *counts != UsageCounts::default())
            .collect();
        changes.sort_unstable_by_key(|(key, _)| *key);
        for (
            RollupKey {
                session,
                time,
                model,
                branch,
                prompt,
                tier,
                has_logged_cost,
            },
            UsageCounts {
                requests,
                tokens,
                tool_calls,
                undercounted,
                logged_cost,
            },
        ) in changes
        {
            let TokenCounts {
                input,
                output,
                cache_read,
                cache_write,
                cache_write_1h,
            } = tokens;
            upsert.execute(params![
                time,
                session,
                model,
                branch,
                prompt,
                requests,
                input,
                output,
                cache_read,
                cache_write,
                cache_write_1h,
                tool_calls,
                undercounted,
                logged_cost,
                StoredTier(tier),
                has_logged_cost,
            ])?;
            if requests < 0 || tool_calls < 0 || undercounted < 0 {
                prune.execute((session, time))?;
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each row whose quarter hour overlaps `span`.
pub fn scan_range(
    db: &Connection,
    span: &std::ops::Range<i64>,
    visit: impl FnMut(RollupRow),
) -> rusqlite::Result<()> {
    // A full table scan is faster than using the time index; the unary `+` disables the index.
    let condition = if span.start > 0 {
        "time >= ? AND time < ?"
    } else {
        "+time >= ? AND +time < ?"
    };
    scan_matching_rows(
        db,
        condition,
        [floor_to_quarter_hour(span.start), span.end],
        visit,
    )
}

pub fn scan_session(
    db: &Connection,
    session: SessionId,
    visit: impl FnMut(RollupRow),
) -> rusqlite::Result<()> {
    scan_matching_rows(db, "session = ?", [session], visit)
}

fn scan_matching_rows(
    db: &Connection,
    condition: &str,
    values: impl rusqlite::Params,
    mut visit: impl FnMut(RollupRow),
) -> rusqlite::Result<()> {
    let mut statement = db.prepare_cached(&format!("SELECT * FROM usage WHERE {condition}"))?;
    let mut rows = statement.query(values)?;
    while let Some(row) = rows.next()? {
        let (time, session, model, branch, prompt, requests) = row.try_into()?;
        let tokens = TokenCounts {
            cache_write_1h: row.get(10)?,
            ..TokenCounts::new(row.get(6)?, row.get(7)?, row.get(8)?, row.get(9)?)
        };
        let counts = UsageCounts {
            requests,
            tokens,
            tool_calls: row.get(11)?,
            undercounted: row.get(12)?,
            logged_cost: row.get(13)?,
        };
        let StoredTier(tier) = row.get(14)?;
        let has_logged_cost = row.get(15)?;
        visit(RollupRow {
            key: RollupKey {
                session,
                time,
                model,
                branch,
                prompt,
                tier,
                has_logged_cost,
            },
            counts,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rowel_core::price::PriceTable;

    use super::*;

    #[test]
    fn built_in_price_brackets_fit_size_classes() {
        assert!(fits_size_classes(&PriceList::new(
            PriceTable::default(),
            Vec::new()
        )));
    }
}
