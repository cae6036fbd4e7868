//! Detects oversized tool results, which are resent in every later request.

use super::{FindingKind, MIN_WASTE_USD, RawFinding, WasteDetector};
use crate::findings::trace::SessionTrace;
use crate::findings::waste_attribution::WasteAttributor;
use crate::records::ToolKind;

pub(super) static DETECTOR: WasteDetector = WasteDetector {
    kinds: &[&KIND],
    detect: detect_oversized_outputs,
};

static KIND: FindingKind = FindingKind {
    name: "oversized-output",
    title: "Long tool output carried along",
    advice: "Add to AGENTS.md or CLAUDE.md: \"Run noisy commands quietly or through `tail`, narrow a search before \
             you run it, and read large files and pages in parts.\"",
};
const MIN_RESULT_BYTES: i64 = 20_000;
/// Higher than `MIN_RESULT_BYTES`, because reading a whole source file is usually intentional.
const MIN_FILE_READ_BYTES: i64 = 60_000;
/// Excludes a subagent that reads a long page, responds and exits.
const MIN_REQUEST_COUNT: usize = 3;

fn detect_oversized_outputs(
    trace: &SessionTrace,
    attributor: &mut WasteAttributor,
) -> Vec<RawFinding> {
    let mut findings = Vec::new();
    for (index, step) in trace.steps.iter().enumerate() {
        let call = &step.call;
        let byte_count = step.call.detail.result_bytes.unwrap_or(0);
        let min_bytes = match call.kind {
            ToolKind::Read => MIN_FILE_READ_BYTES,
            ToolKind::Subagent | ToolKind::Edit => continue,
            _ => MIN_RESULT_BYTES,
        };
        // A nested call's result does not reach the model. A result that the agent truncated
        // causes no prompt growth.
        if byte_count < min_bytes
            || call.is_nested
            || attributor.is_claimed(index)
            || attributor.estimate_result_tokens(index) < min_bytes / 8
        {
            continue;
        }
        let request_count = attributor.iter_requests_with_result(index).count();
        if request_count < MIN_REQUEST_COUNT {
            continue;
        }
        let subject = Some(call.detail.target.as_str()).filter(|target| !target.is_empty());
        findings.push(RawFinding {
            kind: &KIND,
            subject: Some(
                subject
                    .unwrap_or(trace.scope.get_name(call.tool))
                    .to_owned(),
            ),
            detail: format!("{} KB, sent {request_count} times", byte_count / 1000),
            origins: vec![call.origin],
            waste: attributor.claim_result(index).with_zero_duration(),
        });
    }
    findings.retain(|finding| {
        finding
            .waste
            .cost
            .is_none_or(|cost| cost.to_dollars() >= MIN_WASTE_USD)
    });
    findings
}
