//! Detects time in which a session was blocked by its provider's rate limit.

use std::ops::Range;

use rowel_policy::failure::is_throttling_message;

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::{Waste, WasteAttributor};
use crate::records::{EventKind, EventRecord};
use crate::usage::windows::FIVE_HOURS_MS;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_rate_limit_waits,
};

static KIND: FindingKind = FindingKind {
    name: "rate-limit",
    title: "Time lost to rate limits",
    advice: "Give the agent a second provider or model to fall back on, and look at `rowel quota` before a long job.",
};
const MIN_WAIT_MS: i64 = 10_000;

fn detect_rate_limit_waits(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let errors: Vec<_> = trace
        .iter_events(EventKind::ProviderError)
        .filter(|event| is_throttling_message(&event.detail))
        .collect();
    let next_request = |event: &EventRecord| trace.find_request_after(event.origin.time);
    let outages = errors.chunk_by(|left, right| next_request(left) == next_request(right));
    let outages: Vec<_> = outages
        .filter_map(|outage| get_outage_range(trace, outage))
        .collect();
    if outages
        .iter()
        .map(|span| span.end - span.start)
        .sum::<i64>()
        < MIN_WAIT_MS
    {
        return Vec::new();
    }
    let waste: Waste = outages
        .into_iter()
        .map(|span| attributor.claim_time(Some(span)))
        .sum();
    vec![RawFinding {
        kind: &KIND,
        subject: Some(errors[0].detail.clone()),
        detail: if errors.len() == 1 {
            "refused once".into()
        } else {
            format!("refused {} times", errors.len())
        },
        origins: errors.iter().map(|event| event.origin).collect(),
        waste: Waste {
            cost: Some(Default::default()),
            ..waste
        },
    }]
}

/// Returns the range from the first error in `outage` to the start of the next successful request.
fn get_outage_range(trace: &SessionTrace, outage: &[&EventRecord]) -> Option<Range<i64>> {
    let first = outage.first()?.origin.time;
    let last = outage.last()?;
    let resume_time = trace
        .requests
        .get(trace.find_request_after(last.origin.time))
        .map(|request| {
            let retry_time = last
                .duration
                .map(|wait| (last.origin.time + wait).min(request.origin.time));
            request
                .started
                .filter(|&started| started > last.origin.time)
                .or(retry_time)
                .unwrap_or(request.origin.time)
        });
    // A resume long after the window was reset is idle time, not a rate-limit wait.
    let end = resume_time
        .filter(|resume_time| resume_time - last.origin.time <= FIVE_HOURS_MS)
        .unwrap_or(last.origin.time);
    Some(first..end.min(first + FIVE_HOURS_MS))
}
