//! Detects git commands run to diagnose a test failure, after which the test still fails.

use super::{FindingKind, RawFinding, WasteDetector};
use crate::findings::trace::{SessionTrace, find_step_indices};
use crate::findings::waste_attribution::WasteAttributor;
use crate::records::ToolKind;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_git_after_test_failure,
};

static KIND: FindingKind = FindingKind {
    name: "git-red-herring",
    title: "Test failures chased through git",
    advice: "List the tests that already fail in AGENTS.md or CLAUDE.md, with: \"Read a failure's message before \
             you stash, switch or diff.\"",
};

fn detect_git_after_test_failure(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let edits = find_step_indices(&trace.steps, |step| step.call.kind == ToolKind::Edit);
    let git_steps = find_step_indices(&trace.steps, |step| {
        step.effects.switches_version || step.effects.compares_versions
    });
    let mut findings = Vec::new();
    for invocations in trace
        .group_repeated_commands(2)
        .into_iter()
        .filter(|invocations| trace.steps[invocations[0]].effects.runs_tests)
    {
        let mut wasted_steps: Vec<usize> = Vec::new();
        for pair in invocations
            .windows(2)
            .filter(|pair| trace.has_failed(pair[0]) && trace.has_failed(pair[1]))
        {
            let step_range = pair[0] + 1..pair[1];
            // A diff next to an edit is the agent reviewing its own change.
            let has_edit = edits.has_any_in_range(step_range.clone());
            wasted_steps.extend(git_steps.get_in_range(step_range).iter().filter(|&&index| {
                !attributor.is_claimed(index)
                    && (trace.steps[index].effects.switches_version || !has_edit)
            }));
        }
        if let Some(&first) = wasted_steps.first() {
            let git_command =
                crate::findings::shell::get_program_name(&trace.steps[first].call.detail.target);
            findings.push(RawFinding {
                kind: &KIND,
                subject: trace.steps[invocations[0]].command.clone(),
                detail: format!("failed before and after {git_command}"),
                origins: trace.collect_origins(&wasted_steps),
                waste: attributor.claim_steps(&wasted_steps),
            });
        }
    }
    findings
}
