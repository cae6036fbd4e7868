//! Detects prompt tokens billed at the uncached rate although the previous request had sent them.

use foldhash::HashMap;
use rowel_core::price::TokenCounts;

use super::{FindingKind, MIN_WASTE_USD, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::{Waste, WasteAttributor};
use crate::ids::NameId;
use crate::records::RequestRecord;
use crate::usage::windows::MINUTE_MS;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&EXPIRY, &MISS],
    detect: detect_cache_misses,
};

static EXPIRY: FindingKind = FindingKind {
    name: "cache-expiry",
    title: "Prompt cache expired during a pause",
    advice: "Compact or start afresh before you leave a long session. If you pause often, use the one-hour cache \
             where the agent has it.",
};
static MISS: FindingKind = FindingKind {
    name: "cache-miss",
    title: "Prompt cache missed with no pause",
    advice: "Change no tools, MCP servers, thinking level or instruction files in mid-session. Misses at each \
             new prompt mean that the agent or a proxy rewrites earlier turns: update it, or keep sessions short.",
};

const MIN_MISSED_TOKENS: i64 = 20_000;
/// Providers occasionally evict caches, so fewer misses than this are not reported.
const MIN_MISS_COUNT: usize = 3;

fn detect_cache_misses(trace: &SessionTrace, attributor: &mut WasteAttributor) -> Vec<RawFinding> {
    let mut expiries = Vec::new();
    let mut misses = Vec::new();
    // Each model has a separate cache, with the TTL that its last cache write requested.
    let mut caches = HashMap::<NameId, (&RequestRecord, i64)>::default();
    for (index, request) in trace
        .requests
        .iter()
        .enumerate()
        .filter(|(_, request)| request.count == 1)
    {
        let previous = caches.get(&request.model).copied();
        let ttl_ms = match request.tokens {
            tokens if tokens.cache_write_1h > 0 => 60 * MINUTE_MS,
            tokens if tokens.cache_write > 0 => 5 * MINUTE_MS,
            _ => previous.map_or(5 * MINUTE_MS, |(_, ttl_ms)| ttl_ms),
        };
        caches.insert(request.model, (request, ttl_ms));
        if let Some((last, ttl_ms, tokens)) = previous.and_then(|(last, ttl_ms)| {
            Some((last, ttl_ms, count_missed_tokens(trace, last, request)?))
        }) {
            let idle_ms = request.started.unwrap_or(request.origin.time)
                - last.started.unwrap_or(last.origin.time);
            if idle_ms > ttl_ms {
                expiries.push((index, tokens));
            } else {
                misses.push((index, tokens));
            }
        }
    }
    let exceeds_threshold = |occurrences: &[(usize, i64)]| {
        let extra_costs = occurrences.iter().map(|&(index, token_count)| {
            let request = &trace.requests[index];
            let uncached = TokenCounts {
                input: token_count,
                ..TokenCounts::default()
            };
            Some(
                trace
                    .compute_cost(request, uncached)?
                    .saturating_sub(trace.compute_cost(request, to_cache_read_tokens(token_count))?)
                    .to_dollars(),
            )
        });
        // A model with no price may have no cache either.
        let has_cache = || {
            trace
                .requests
                .iter()
                .any(|request| request.tokens.cache_read > 0)
        };
        extra_costs
            .sum::<Option<f64>>()
            .map_or_else(has_cache, |dollars| dollars >= MIN_WASTE_USD)
    };
    let kinds = [(&EXPIRY, expiries, 1), (&MISS, misses, MIN_MISS_COUNT)];
    let kinds = kinds.into_iter().filter(|(_, occurrences, min_count)| {
        occurrences.len() >= *min_count && exceeds_threshold(occurrences)
    });
    let mut findings = Vec::new();
    for (kind, occurrences, _) in kinds {
        let waste: Waste = occurrences
            .iter()
            .map(|&(index, token_count)| {
                claim_cache_miss_cost(trace, attributor, index, token_count)
            })
            .sum();
        let requests = if occurrences.len() == 1 {
            "one request".to_owned()
        } else {
            format!("{} requests", occurrences.len())
        };
        findings.push(RawFinding {
            kind,
            subject: None,
            detail: format!(
                "{requests} sent {} tokens again",
                format_rounded_tokens(waste.tokens)
            ),
            origins: occurrences
                .iter()
                .map(|&(index, _)| trace.requests[index].origin)
                .collect(),
            waste: waste.with_zero_duration(),
        });
    }
    findings
}

/// Returns the number of tokens from the prompt of `last` that `request` resent uncached, or `None`
/// if it is not a cache miss.
fn count_missed_tokens(
    trace: &SessionTrace,
    last: &RequestRecord,
    request: &RequestRecord,
) -> Option<i64> {
    let previous_prompt = last.tokens.get_prompt_total();
    let current_prompt = request.tokens.get_prompt_total();
    let missed_tokens = previous_prompt.min(current_prompt) - request.tokens.cache_read;
    let is_same_context = || {
        current_prompt * 10 >= previous_prompt * 9
            && !trace
                .compactions
                .has_any_in_range(last.origin.time..request.origin.time + 1)
    };
    (missed_tokens >= MIN_MISSED_TOKENS && missed_tokens * 2 > previous_prompt && is_same_context())
        .then_some(missed_tokens)
}

fn format_rounded_tokens(tokens: i64) -> String {
    if tokens < 1_000_000 {
        format!("{}k", tokens / 1000)
    } else {
        format!("{:.1}M", tokens as f64 / 1e6)
    }
}

fn to_cache_read_tokens(token_count: i64) -> TokenCounts {
    TokenCounts {
        cache_read: token_count,
        ..TokenCounts::default()
    }
}

fn claim_cache_miss_cost(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
    request: usize,
    token_count: i64,
) -> Waste {
    let claimed = attributor.claim_uncached_tokens(request, token_count);
    let cached_cost = trace.compute_cost(
        &trace.requests[request],
        to_cache_read_tokens(claimed.tokens),
    );
    Waste {
        cost: claimed
            .cost
            .zip(cached_cost)
            .map(|(claimed, cached_cost)| claimed.saturating_sub(cached_cost)),
        ..claimed
    }
}
