//! Detects sessions with more than five context compactions.

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::{Waste, WasteAttributor};
use crate::records::EventKind;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_excess_compactions,
};

static KIND: FindingKind = FindingKind {
    name: "compaction",
    title: "Sessions compacted again and again",
    advice: "Start a new session for each task, and give searches and long outputs to a subagent.",
};
const MAX_COMPACTION_COUNT: usize = 5;

fn detect_excess_compactions(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let compactions: Vec<_> = trace.iter_events(EventKind::Compaction).collect();
    if compactions.len() <= MAX_COMPACTION_COUNT {
        return Vec::new();
    }
    // Each compaction takes time, and the next request is billed at the uncached rate for the new
    // context.
    let mut waste = Waste::default();
    for event in &compactions {
        let end = event.origin.time;
        waste += attributor.claim_time(event.duration.map(|duration| end - duration..end));
        let next = trace.find_request_after(end);
        if let Some(request) = trace.requests.get(next)
            && request.count == 1
        {
            waste += attributor.claim_uncached_tokens(next, request.tokens.get_prompt_total());
        }
    }
    vec![RawFinding {
        kind: &KIND,
        subject: None,
        detail: format!("compacted {} times", compactions.len()),
        origins: compactions.iter().map(|event| event.origin).collect(),
        waste,
    }]
}
