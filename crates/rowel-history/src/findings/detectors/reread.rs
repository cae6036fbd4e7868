//! Detects a file that is read again with the same result while the first result is still in the
//! context.

use foldhash::HashMap;

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::{SessionTrace, SortedPositions};
use crate::findings::waste_attribution::WasteAttributor;
use crate::records::{ToolKind, ToolOutcome};

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_rereads,
};

static KIND: FindingKind = FindingKind {
    name: "reread",
    title: "Unchanged files read again",
    advice: "Add to AGENTS.md or CLAUDE.md: \"Do not read a file again unless it has changed; then read only the \
             lines that you need.\"",
};
const MIN_READ_COUNT: usize = 3;
/// From this file size, two reads are reported.
const LARGE_FILE_BYTES: i64 = 10_000;

fn detect_rereads(trace: &SessionTrace, attributor: &mut WasteAttributor) -> Vec<RawFinding> {
    let identical_reads = trace.group_steps_by(2, |step| {
        let detail = &step.call.detail;
        // An image has no text to compare.
        let is_text_read = step.call.kind == ToolKind::Read
            && detail.outcome == ToolOutcome::Passed
            && detail.result_bytes > Some(0);
        is_text_read.then_some((&detail.target, detail.result_digest))
    });
    let edits = group_edits_by_file(trace);
    let get_prompt_tokens = |step: usize| {
        Some(
            trace.requests[trace.steps[step].request?]
                .tokens
                .get_prompt_total(),
        )
    };
    let continues_sequence = |&previous: &usize, &next: &usize| {
        let gap = trace.get_gap(previous, next);
        let file = get_file_name(&trace.steps[previous].call.detail.target);
        // A read directly before an edit is not waste, and some agents require it.
        let is_edited = edits
            .get(file)
            .is_some_and(|edits| edits.has_any_in_range(previous..next + 2));
        // Agents also drop old results without logging a compaction.
        let was_dropped =
            gap.has_compaction() || get_prompt_tokens(next) < get_prompt_tokens(previous);
        !is_edited && !was_dropped && !gap.has_sleep()
    };
    let is_waste = |reads: &&[usize]| {
        let is_large = trace.steps[reads[0]].call.detail.result_bytes >= Some(LARGE_FILE_BYTES);
        reads.len() >= if is_large { 2 } else { MIN_READ_COUNT }
    };
    let findings = identical_reads
        .iter()
        .flat_map(|reads| reads.chunk_by(continues_sequence))
        .filter(is_waste)
        .map(|reads| RawFinding {
            kind: &KIND,
            subject: Some(trace.steps[reads[0]].call.detail.target.clone()),
            detail: format!("read {} times", reads.len()),
            origins: trace.collect_origins(reads),
            waste: attributor.claim_steps(&reads[1..]),
        });
    findings.collect()
}

/// Groups edit steps by file name only, because one tool may log an absolute path and another a
/// relative one.
fn group_edits_by_file<'t>(trace: &'t SessionTrace) -> HashMap<&'t str, SortedPositions<usize>> {
    let mut edits = HashMap::<_, SortedPositions<_>>::default();
    for (index, step) in trace
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| step.call.kind == ToolKind::Edit)
    {
        for path in step.call.detail.target.lines() {
            edits.entry(get_file_name(path)).or_default().0.push(index);
        }
    }
    edits
}

fn get_file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
