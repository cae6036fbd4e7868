//! Measures waste, and attributes each token and each millisecond of a session to at most one
//! finding.

use std::ops::{Add, AddAssign, Range};

use rowel_core::price::{TokenCounts, Usd};
use serde::{Deserialize, Serialize};

use super::interval_set::IntervalSet;
use super::trace::SessionTrace;
use crate::records::ToolKind;

/// Wasted cost, time and tokens. `None` means unknown: no component was priced or timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waste {
    /// The wasted cost.
    #[serde(rename = "wastedUsd")]
    pub cost: Option<Usd>,
    /// The wasted time.
    #[serde(rename = "wastedMs")]
    pub milliseconds: Option<i64>,
    /// The wasted token count.
    #[serde(rename = "wastedTokens")]
    pub tokens: i64,
    /// The part of `tokens` that has no price, which `cost` excludes.
    #[serde(rename = "wastedUnpricedTokens")]
    pub unpriced_tokens: i64,
}

impl Waste {
    /// Sets the duration to zero, for waste that has a cost but takes no time.
    pub fn with_zero_duration(self) -> Self {
        Self {
            milliseconds: Some(0),
            ..self
        }
    }
}

impl Add for Waste {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost = self.cost.into_iter().chain(other.cost).reduce(Add::add);
        let unpriced_tokens = self.unpriced_tokens + other.unpriced_tokens;
        Self {
            // A component that costs nothing does not make an unknown cost zero.
            cost: cost.filter(|&cost| unpriced_tokens == 0 || cost > Usd::default()),
            milliseconds: self
                .milliseconds
                .into_iter()
                .chain(other.milliseconds)
                .reduce(Add::add),
            tokens: self.tokens + other.tokens,
            unpriced_tokens,
        }
    }
}

impl AddAssign for Waste {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Waste {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// The lower bound for any text. Prompt growth beyond this ratio has another cause than the tool
/// result.
const MIN_BYTES_PER_TOKEN: i64 = 2;

struct UnclaimedRequestUsage {
    unclaimed: TokenCounts,
    /// The number of the response's tool calls that no finding has claimed.
    unclaimed_call_count: usize,
    result_bytes: i64,
}

pub struct WasteAttributor<'t> {
    trace: &'t SessionTrace<'t>,
    /// One entry per request.
    balances: Vec<UnclaimedRequestUsage>,
    is_claimed: Vec<bool>,
    claimed_time: IntervalSet,
}

impl<'t> WasteAttributor<'t> {
    pub fn new(trace: &'t SessionTrace) -> Self {
        let new_balance = |tokens| UnclaimedRequestUsage {
            unclaimed: tokens,
            unclaimed_call_count: 0,
            result_bytes: 0,
        };
        let mut balances: Vec<_> = trace
            .requests
            .iter()
            .map(|request| new_balance(request.tokens))
            .collect();
        for step in &trace.steps {
            if let Some(balance) = step.request.map(|request| &mut balances[request]) {
                balance.unclaimed_call_count += usize::from(step.call.kind != ToolKind::Script);
                balance.result_bytes += step
                    .call
                    .detail
                    .result_bytes
                    .filter(|_| !step.call.is_nested)
                    .unwrap_or(0);
            }
        }
        Self {
            trace,
            balances,
            is_claimed: vec![false; trace.steps.len()],
            claimed_time: IntervalSet::default(),
        }
    }

    pub fn is_claimed(&self, step: usize) -> bool {
        self.is_claimed[step]
    }

    /// Claims the unclaimed part of `span`. Spans overlap: calls run concurrently, and a response's
    /// span includes any preceding wait.
    pub fn claim_time(&mut self, span: Option<Range<i64>>) -> Waste {
        Waste {
            milliseconds: span.map(|span| self.claimed_time.insert_span(span)),
            ..Waste::default()
        }
    }

    /// Claims unnecessary tool calls: their duration, their results in all later prompts, and each
    /// response that made no other call.
    pub fn claim_steps(&mut self, steps: &[usize]) -> Waste {
        let mut waste = Waste::default();
        for &index in steps {
            if self.is_claimed[index] {
                continue;
            }
            let step = &self.trace.steps[index];
            waste += self.claim_time(step.get_time_range()) + self.claim_result(index);
            // If the log has only a turn's total, the usage of one response is unknown.
            let Some(request) = step
                .request
                .filter(|&request| self.trace.requests[request].count == 1)
            else {
                continue;
            };
            self.balances[request].unclaimed_call_count -= 1;
            if self.balances[request].unclaimed_call_count == 0 {
                let remaining_tokens = self.balances[request].unclaimed;
                let source_request = &self.trace.requests[request];
                waste += self.claim_tokens(request, remaining_tokens)
                    + self.claim_time(
                        source_request
                            .started
                            .map(|started| started..source_request.ended),
                    );
            }
        }
        waste
    }

    /// Claims a call's result tokens in every later request that includes them.
    pub fn claim_result(&mut self, step: usize) -> Waste {
        self.is_claimed[step] = true;
        let token_count = self.estimate_result_tokens(step);
        if token_count == 0 {
            return Waste::default();
        }
        let mut later_requests = self.iter_requests_with_result(step);
        let mut waste = Waste::default();
        // The first request sends the result uncached, and later ones may read it from the cache.
        if let Some(request) = later_requests.next() {
            waste += self.claim_uncached_tokens(request, token_count);
        }
        for request in later_requests {
            let unclaimed = self.balances[request].unclaimed;
            if unclaimed.get_prompt_total() == 0 {
                continue;
            }
            let cache_read = token_count.min(unclaimed.cache_read);
            waste += self.claim_tokens(
                request,
                TokenCounts {
                    cache_read,
                    ..TokenCounts::default()
                },
            );
            waste += self.claim_uncached_tokens(request, token_count - cache_read);
        }
        waste
    }

    /// Estimates a result's token count from its share of the next prompt's growth.
    pub fn estimate_result_tokens(&self, step: usize) -> i64 {
        let requests = &self.trace.requests;
        let call = &self.trace.steps[step].call;
        let (Some(caller_index), Some(next)) = (
            self.trace.steps[step].request,
            self.iter_requests_with_result(step).next(),
        ) else {
            return 0;
        };
        let growth = (requests[next].tokens.get_prompt_total()
            - requests[caller_index].tokens.get_total())
        .max(0);
        let bytes = call.detail.result_bytes.unwrap_or(0);
        let share = growth as f64 * bytes as f64
            / self.balances[caller_index].result_bytes.max(bytes).max(1) as f64;
        (share as i64).min(bytes / MIN_BYTES_PER_TOKEN)
    }

    /// Iterates over the indices of the requests whose prompts include the result of `step`: all
    /// later ones, until the context is compacted or shrinks.
    pub fn iter_requests_with_result(&self, step: usize) -> impl Iterator<Item = usize> + use<'t> {
        let trace = self.trace;
        let caller_index = trace.steps[step]
            .request
            .filter(|&caller_index| trace.requests[caller_index].count == 1);
        caller_index.into_iter().flat_map(move |caller_index| {
            let caller = &trace.requests[caller_index];
            let compaction_time = trace
                .compactions
                .get_in_range(caller.origin.time..i64::MAX)
                .first();
            let end = compaction_time.map_or(trace.requests.len(), |&compaction_time| {
                trace.find_request_after(compaction_time - 1)
            });
            (caller_index + 1..end)
                .filter(move |&later| {
                    trace.requests[later].model == caller.model && trace.requests[later].count == 1
                })
                .take_while(move |&later| {
                    trace.requests[later].tokens.get_prompt_total()
                        >= caller.tokens.get_prompt_total()
                })
        })
    }

    /// Claims up to `count` of the tokens that `request` was billed for at the uncached rate.
    pub fn claim_uncached_tokens(&mut self, request: usize, count: i64) -> Waste {
        if count == 0 {
            return Waste::default();
        }
        let remaining = self.balances[request].unclaimed;
        let cache_write = count.min(remaining.cache_write);
        let cache_write_1h = cache_write.min(remaining.cache_write_1h);
        let input = remaining.input.min(count - cache_write);
        self.claim_tokens(
            request,
            TokenCounts {
                input,
                cache_write,
                cache_write_1h,
                ..TokenCounts::default()
            },
        )
    }

    fn claim_tokens(&mut self, request: usize, tokens: TokenCounts) -> Waste {
        let balance = &mut self.balances[request];
        balance.unclaimed = balance.unclaimed.saturating_sub(tokens);
        let cost = self
            .trace
            .compute_cost(&self.trace.requests[request], tokens);
        Waste {
            cost,
            milliseconds: None,
            tokens: tokens.get_total(),
            unpriced_tokens: if cost.is_some() {
                0
            } else {
                tokens.get_total()
            },
        }
    }
}
