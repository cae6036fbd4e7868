//! Detects a task or document written in many small steps, each of which is billed for the whole
//! context.

use foldhash::HashSet;

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::{SessionTrace, ToolStep};
use crate::findings::waste_attribution::WasteAttributor;
use crate::records::{ToolKind, ToolOutcome};

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_incremental_writes,
};

static KIND: FindingKind = FindingKind {
    name: "section-write",
    title: "Documents written piece by piece",
    advice: "Add to AGENTS.md or CLAUDE.md: \"Draft a document or task in full, then write each section once.\"",
};
const MIN_SECTION_WRITE_COUNT: usize = 3;
const MIN_CONSECUTIVE_EDIT_COUNT: usize = 8;

fn detect_incremental_writes(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let mut findings = Vec::new();
    let mut add_finding = |subject: String, detail, writes: &[usize], wasted_steps: &[usize]| {
        let origins = trace.collect_origins(writes);
        let waste = attributor.claim_steps(wasted_steps);
        findings.push(RawFinding {
            kind: &KIND,
            subject: Some(subject),
            detail,
            origins,
            waste,
        });
    };
    for writes in trace.group_steps_by(MIN_SECTION_WRITE_COUNT, |step| {
        Some(parse_task_section(step)?.0)
    }) {
        let mut sections = HashSet::default();
        let is_rewrite = |&write: &usize| !sections.insert(parse_task_section(&trace.steps[write]));
        let rewrites: Vec<_> = writes.iter().copied().filter(is_rewrite).collect();
        if let Some((task, _)) = parse_task_section(&trace.steps[writes[0]])
            .filter(|_| writes.len() * 2 > sections.len() * 3)
        {
            let detail = format!(
                "{} writes for {} of its sections",
                writes.len(),
                sections.len()
            );
            add_finding(format!("task {task}"), detail, &writes, &rewrites);
        }
    }
    // Edits made by the same response cost no more than one edit.
    let continues_sequence = |&previous: &usize, &next: &usize| {
        next == previous + 1
            && trace.steps[previous].request != trace.steps[next].request
            && !trace.get_gap(previous, next).has_prompt()
    };
    for edits in trace.group_steps_by(MIN_CONSECUTIVE_EDIT_COUNT, get_markdown_edit_path) {
        for edits in edits
            .chunk_by(continues_sequence)
            .filter(|edits| edits.len() >= MIN_CONSECUTIVE_EDIT_COUNT)
        {
            let path = trace.steps[edits[0]].call.detail.target.clone();
            add_finding(
                path,
                format!("{} edits in a row", edits.len()),
                edits,
                &edits[1..],
            );
        }
    }
    findings
}

/// Parses the task id and section name from a `task update ID --section NAME` command.
fn parse_task_section(step: &ToolStep) -> Option<(&str, &str)> {
    let (_, rest) = step
        .command
        .as_deref()
        .filter(|_| step.get_outcome() != ToolOutcome::Failed)?
        .split_once("task update ")?;
    let section = rest
        .split_once("--section")?
        .1
        .trim_start_matches([' ', '=']);
    let name = match section.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next()?,
        None => section.split(' ').next()?,
    };
    Some((rest.split(' ').next()?, name))
}

fn get_markdown_edit_path(step: &ToolStep) -> Option<&str> {
    let path = step.call.detail.target.as_str();
    (step.call.kind == ToolKind::Edit && path.ends_with(".md")).then_some(path)
}
