//! The usage that Claude Code has reported on stdout, and has not logged yet.
//!
//! It writes its log every 100 ms, in which time a fast provider answers several requests.

use foldhash::HashMap;
use rowel_core::price::{PriceList, PriceTimeline, ServiceTier, TokenCounts};

use crate::Usage;
use crate::readers::parse_claude_event;
use crate::records::{RecordKey, RequestRecord};

struct StreamedResponse {
    time: i64,
    prices: PriceTimeline,
    tokens: TokenCounts,
}

/// Both maps are keyed by response id.
#[derive(Default)]
pub struct StreamedUsage {
    streamed: HashMap<RecordKey, StreamedResponse>,
    logged: HashMap<RecordKey, TokenCounts>,
    /// The response to which an event without an id belongs.
    latest_id: Option<RecordKey>,
}

impl StreamedUsage {
    pub fn add_claude_event(&mut self, line: &[u8], time: i64, prices: &PriceList) {
        let Some(event) = parse_claude_event(line) else {
            return;
        };
        let Some(id) = event.response_id.or(self.latest_id) else {
            return;
        };
        if !event.is_subagent {
            self.latest_id = Some(id);
        }
        match (self.streamed.get_mut(&id), event.model) {
            (Some(response), _) => {
                response.tokens = response.tokens.combine_with(event.tokens, i64::max)
            }
            (None, Some(model)) => {
                let response = StreamedResponse {
                    time,
                    prices: prices.build_timeline(&model),
                    tokens: event.tokens,
                };
                self.streamed.insert(id, response);
            }
            (None, None) => {}
        }
        self.remove_logged_responses();
    }

    pub fn add_logged_request(&mut self, request: &RequestRecord) {
        if let Some(id) = request.response_id.filter(|_| request.count > 0) {
            let tokens = self.logged.entry(id).or_default();
            *tokens = tokens.combine_with(request.tokens, i64::max);
        }
    }

    /// Keeps the latest response, whose final counts may follow.
    fn remove_logged_responses(&mut self) {
        self.streamed.retain(|id, response| {
            Some(*id) == self.latest_id
                || (self.logged.get(id))
                    .is_none_or(|logged| response.tokens.saturating_sub(*logged).get_total() > 0)
        });
    }

    pub fn sum_unlogged_usage(&self) -> Usage {
        let compute_usage = |(id, response): (&RecordKey, &StreamedResponse)| {
            let logged = self.logged.get(id);
            let tokens = (response.tokens).saturating_sub(logged.copied().unwrap_or_default());
            let requests = i64::from(logged.is_none() && tokens.get_total() > 0);
            let cost = response.prices.compute_cost(
                response.time,
                response.tokens.get_prompt_total(),
                ServiceTier::Standard,
                tokens,
            );
            Usage {
                requests,
                tokens,
                cost: cost.unwrap_or_default(),
                unpriced_requests: if cost.is_none() { requests } else { 0 },
                ..Usage::default()
            }
        };
        self.streamed.iter().map(compute_usage).sum()
    }
}
