//! Detects a command that succeeds three or more times in one turn with the same output and no edit
//! in between.

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::WasteAttributor;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_repeated_commands,
};

static KIND: FindingKind = FindingKind {
    name: "repeat",
    title: "Passing commands run again unchanged",
    advice: "Add to AGENTS.md or CLAUDE.md: \"Save a long command's output to a file and search that. Run it \
             again only after a change.\"",
};
const MIN_INVOCATION_COUNT: usize = 3;

fn detect_repeated_commands(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let continues_sequence = |&previous: &usize, &next: &usize| {
        let gap = trace.get_gap(previous, next);
        let effects = trace.steps[next].effects;
        let get_digest = |step: usize| trace.steps[step].call.detail.result_digest;
        // A check's output differs between invocations only in its timings.
        let has_same_output = get_digest(previous) == get_digest(next) || effects.is_check();
        let is_polling =
            || effects.sleeps || (effects.monitors && !effects.is_check()) || gap.has_sleep();
        let has_new_context = || gap.has_prompt() || gap.has_compaction();
        !trace.has_failed(previous)
            && !trace.has_failed(next)
            && !gap.has_edit()
            && !effects.edits_files
            && has_same_output
            && !is_polling()
            && !has_new_context()
    };
    let repeated_commands = trace.group_repeated_commands(MIN_INVOCATION_COUNT);
    let repeats = repeated_commands
        .iter()
        .flat_map(|invocations| invocations.chunk_by(continues_sequence))
        .filter(|invocations| invocations.len() >= MIN_INVOCATION_COUNT);
    let findings = repeats.map(|invocations| RawFinding {
        kind: &KIND,
        subject: trace.steps[invocations[0]].command.clone(),
        detail: format!("passed {} times", invocations.len()),
        origins: trace.collect_origins(invocations),
        waste: attributor.claim_steps(&invocations[1..]),
    });
    findings.collect()
}
