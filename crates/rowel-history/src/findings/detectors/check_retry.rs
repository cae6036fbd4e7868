//! Detects a linter, type check or commit hook that failed three or more times before it passed.
//!
//! Tests are excluded: test failures between edits are part of normal development.

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::{SessionTrace, ToolStep};
use crate::findings::waste_attribution::WasteAttributor;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_check_retries,
};

static KIND: FindingKind = FindingKind {
    name: "guard",
    title: "Checks retried until they pass",
    advice: "Write the check's rules into AGENTS.md or CLAUDE.md, with: \"Fix everything that a check reports \
             before you run it again.\"",
};
const MIN_FAILURE_COUNT: usize = 3;

fn detect_check_retries(trace: &SessionTrace, attributor: &mut WasteAttributor) -> Vec<RawFinding> {
    let mut findings = Vec::new();
    for invocations in trace.group_steps_by(MIN_FAILURE_COUNT + 1, get_check_command) {
        for attempts in invocations.split_inclusive(|&invocation| !trace.has_failed(invocation)) {
            let [failures @ .., last] = attempts else {
                continue;
            };
            let is_claimed_by_loop = || {
                failures[1..]
                    .iter()
                    .all(|&invocation| attributor.is_claimed(invocation))
            };
            if failures.len() >= MIN_FAILURE_COUNT
                && !trace.has_failed(*last)
                && !is_claimed_by_loop()
            {
                findings.push(RawFinding {
                    kind: &KIND,
                    subject: get_check_command(&trace.steps[*last]).map(str::to_owned),
                    detail: format!("failed {} times before it passed", failures.len()),
                    origins: trace.collect_origins(attempts),
                    waste: attributor.claim_steps(&failures[1..]),
                });
            }
        }
    }
    findings
}

/// Returns the command of a check step. All commits map to `git commit`, because they run the same
/// hooks.
fn get_check_command(step: &ToolStep) -> Option<&str> {
    let command = step.command.as_deref().filter(|_| {
        step.has_ended() && step.effects.runs_static_checks && !step.effects.runs_tests
    })?;
    Some(if step.effects.commits {
        "git commit"
    } else {
        command
    })
}
