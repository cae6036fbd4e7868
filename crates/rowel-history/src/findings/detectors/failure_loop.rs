//! Detects a command that fails three or more times with no edit and no success in between.

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::WasteAttributor;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_failure_loops,
};

static KIND: FindingKind = FindingKind {
    name: "loop",
    title: "Failing commands run again unchanged",
    advice: "Add to AGENTS.md or CLAUDE.md: \"When a command fails twice in the same way, read its error and \
             change something before you run it again.\"",
};
const MIN_FAILURE_COUNT: usize = 3;

fn detect_failure_loops(trace: &SessionTrace, attributor: &mut WasteAttributor) -> Vec<RawFinding> {
    let continues_sequence = |&previous: &usize, &next: &usize| {
        let gap = trace.get_gap(previous, next);
        let effects = trace.steps[next].effects;
        let is_polling = !effects.is_check() && (effects.sleeps || gap.has_sleep());
        trace.has_failed(previous) && trace.has_failed(next) && !gap.has_edit() && !is_polling
    };
    let repeated_commands = trace.group_repeated_commands(MIN_FAILURE_COUNT);
    let loops = repeated_commands
        .iter()
        .flat_map(|invocations| invocations.chunk_by(continues_sequence))
        .filter(|invocations| invocations.len() >= MIN_FAILURE_COUNT);
    let findings = loops.map(|invocations| RawFinding {
        kind: &KIND,
        subject: trace.steps[invocations[0]].command.clone(),
        detail: format!("failed {} times", invocations.len()),
        origins: trace.collect_origins(invocations),
        waste: attributor.claim_steps(&invocations[1..]),
    });
    findings.collect()
}
