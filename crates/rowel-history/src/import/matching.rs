//! Matches gateway usage records to logged requests.

use std::collections::BTreeSet;

use crate::records::{RecordKey, RequestRecord};
use crate::usage::windows::HOUR_MS;

/// The maximum time between the two records of a request. Agents log at its start, at its end, or
/// after the tools that it called.
pub const MAX_DISTANCE_MS: i64 = HOUR_MS;
/// The maximum time between the two records if the session or the token counts differ.
const MAX_INEXACT_DISTANCE_MS: i64 = 2_000;
/// Without a response id, the two prompt sizes may differ by a tenth.
const MAX_PROMPT_ERROR_DIVISOR: i64 = 10;

/// A logged request or a gateway request.
#[derive(Clone, Copy)]
pub struct MatchCandidate<'a> {
    pub request: &'a RequestRecord,
    /// `None` for a gateway request whose client sent no session id.
    pub session: Option<&'a str>,
}

impl MatchCandidate<'_> {
    fn hash_token_counts(self) -> RecordKey {
        RecordKey(self.request.tokens.get_prompt_total()).with_number(self.request.tokens.output)
    }
}

/// Two records match if their keys are equal and they are at most `max_distance_ms` apart.
struct MatchRule {
    get_key: fn(MatchCandidate) -> Option<RecordKey>,
    max_distance_ms: i64,
    compares_response_ids: bool,
    requires_no_session: bool,
}

impl MatchRule {
    const fn with_response_id(get_key: fn(MatchCandidate) -> Option<RecordKey>) -> Self {
        Self {
            compares_response_ids: true,
            ..Self::without_response_id(get_key, MAX_DISTANCE_MS)
        }
    }

    const fn without_response_id(
        get_key: fn(MatchCandidate) -> Option<RecordKey>,
        max_distance_ms: i64,
    ) -> Self {
        Self {
            get_key,
            max_distance_ms,
            compares_response_ids: false,
            requires_no_session: false,
        }
    }

    const fn require_no_session(self) -> Self {
        Self {
            requires_no_session: true,
            ..self
        }
    }
}

/// The most specific rule comes first.
const MATCH_RULES: [MatchRule; 7] = [
    // Some proxies give every response the same id.
    MatchRule::with_response_id(|record| {
        Some(
            record
                .hash_token_counts()
                .with_number(record.request.response_id?.0),
        )
    }),
    MatchRule::with_response_id(|record| record.request.response_id),
    MatchRule::without_response_id(
        |record| Some(record.hash_token_counts().with_text(record.session?)),
        MAX_DISTANCE_MS,
    ),
    MatchRule::without_response_id(
        |record| Some(record.hash_token_counts()),
        MAX_INEXACT_DISTANCE_MS,
    ),
    MatchRule::without_response_id(|record| Some(record.hash_token_counts()), MAX_DISTANCE_MS)
        .require_no_session(),
    MatchRule::without_response_id(
        |record| record.session.map(RecordKey::from_text),
        MAX_INEXACT_DISTANCE_MS,
    ),
    MatchRule::without_response_id(
        |record| Some(RecordKey(record.request.tokens.output)),
        MAX_INEXACT_DISTANCE_MS,
    )
    .require_no_session(),
];

/// Returns, for each of `gateway_requests`, the index in `logged` of the matching request.
///
/// A request matches at most one gateway request, and the record of a turn at most its `count`.
/// `logged` must be sorted by time.
pub fn match_gateway_requests(
    logged: &[MatchCandidate],
    gateway_requests: &[MatchCandidate],
) -> Vec<Option<usize>> {
    let mut matches = vec![None; gateway_requests.len()];
    let index_unmatched =
        |matches: &[Option<usize>], get_key: &dyn Fn(MatchCandidate) -> Option<RecordKey>| {
            let unmatched = gateway_requests
                .iter()
                .enumerate()
                .filter(|(index, _)| matches[*index].is_none());
            unmatched
                .filter_map(|(index, gateway_request)| {
                    Some((
                        get_key(*gateway_request)?,
                        gateway_request.request.ended,
                        index,
                    ))
                })
                .collect::<BTreeSet<_>>()
        };
    let (turns, mut single): (Vec<_>, Vec<_>) = logged
        .iter()
        .enumerate()
        .partition(|(_, record)| record.request.count > 1);
    for rule in &MATCH_RULES {
        let mut index = index_unmatched(&matches, &|gateway_request| {
            (rule.get_key)(gateway_request)
                .filter(|_| !rule.requires_no_session || gateway_request.session.is_none())
        });
        single.retain(|&(request_index, record)| {
            let applies = rule.compares_response_ids == record.request.response_id.is_some();
            let Some(key) = (rule.get_key)(*record).filter(|_| applies) else {
                return true;
            };
            let time = record.request.ended;
            // The range of an inexact rule is short. Any entry of an exact rule has a plausible
            // size.
            let is_plausible = |entry: &&(RecordKey, i64, usize)| {
                let logged = record.request.tokens.get_prompt_total();
                let reported = gateway_requests[entry.2].request.tokens.get_prompt_total();
                rule.compares_response_ids
                    || logged == 0
                    || (logged - reported).abs() <= logged / MAX_PROMPT_ERROR_DIVISOR
            };
            let earlier = index
                .range((key, time - rule.max_distance_ms, 0)..(key, time, 0))
                .rfind(is_plausible);
            let later = index
                .range((key, time, 0)..(key, time + rule.max_distance_ms + 1, 0))
                .find(is_plausible);
            let nearest = earlier
                .into_iter()
                .chain(later)
                .min_by_key(|entry| (entry.1 - time).abs());
            let Some(&entry) = nearest else { return true };
            index.remove(&entry);
            matches[entry.2] = Some(request_index);
            false
        });
    }
    let mut index = index_unmatched(&matches, &|gateway_request| {
        gateway_request.session.map(RecordKey::from_text)
    });
    for (request_index, MatchCandidate { request, session }) in turns {
        let key = RecordKey::from_text(session.unwrap_or_default());
        let preceding =
            index.range((key, i64::MIN, 0)..(key, request.ended + MAX_INEXACT_DISTANCE_MS, 0));
        let entries: Vec<_> = preceding
            .rev()
            .take((request.count - request.gateway_match_count) as usize)
            .copied()
            .collect();
        for entry in entries {
            index.remove(&entry);
            matches[entry.2] = Some(request_index);
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ids::{LogId, SessionId};
    use crate::records::{Ownership, RecordOrigin};
    use rowel_core::price::TokenCounts;

    fn create_request(index: usize, output: i64, response_id: Option<RecordKey>) -> RequestRecord {
        let time = index as i64 * 10_000;
        let origin = RecordOrigin {
            session: SessionId(1),
            key: RecordKey(time),
            time,
            log: LogId(1),
            line: 1,
            ownership: Ownership::Own,
        };
        RequestRecord {
            count: 1,
            tokens: TokenCounts::new(10, output, 0, 0),
            response_id,
            ..RequestRecord::from_origin(origin)
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn logged_request_matches_only_corresponding_gateway_request(
            cases in prop::collection::vec((1..3_i64, any::<bool>(), any::<bool>(), 0..3_i64), 0..20),
            is_named in any::<bool>(),
        ) {
            let mut gateway_requests = Vec::new();
            let mut logged = Vec::new();
            let mut expected = Vec::new();
            for (index, (output, is_logged, logs_id, id)) in cases.into_iter().enumerate() {
                gateway_requests.push(create_request(index, output, Some(RecordKey(id))));
                expected.push(is_logged.then_some(logged.len()));
                logged.extend(is_logged.then(|| create_request(index, output, logs_id.then_some(RecordKey(id)))));
            }
            let logged: Vec<_> = logged.iter().map(|request| MatchCandidate { request, session: Some("s") }).collect();
            let gateway_requests: Vec<_> =
                gateway_requests.iter().map(|request| MatchCandidate { request, session: is_named.then_some("s") }).collect();
            prop_assert_eq!(match_gateway_requests(&logged, &gateway_requests), expected);
        }
    }
}
