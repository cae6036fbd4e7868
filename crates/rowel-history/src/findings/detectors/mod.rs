//! The detectors, and the findings that they report.
//!
//! To add a detector, add a module that defines `DETECTOR`, and add its name to
//! `register_detectors!`.

use serde::{Deserialize, Serialize};

use super::trace::SessionTrace;
use super::waste_attribution::{Waste, WasteAttributor};
use crate::live::LoopKind;
use crate::records::RecordOrigin;

/// Declares each module, and lists its `DETECTOR` in `DETECTORS`.
macro_rules! register_detectors {
    ($($module:ident,)+) => {
        $(mod $module;)+

        static DETECTORS: &[&WasteDetector] = &[$(&$module::DETECTOR),+];
    };
}

// If two detectors claim the same tokens or time, the earlier one wins.
register_detectors! {
    cache,
    compaction,
    rate_limit,
    failure_loop,
    git_after_test_failure,
    check_retry,
    repeated_command,
    section_write,
    reread,
    oversized_output,
}

struct WasteDetector {
    /// Every kind that `detect` can report.
    kinds: &'static [&'static FindingKind],
    detect: fn(&SessionTrace, &mut WasteAttributor) -> Vec<RawFinding>,
}

/// The threshold below which a finding that wastes no time is not reported.
const MIN_WASTE_USD: f64 = 0.10;

/// A category of waste, with its recommended fix.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct FindingKind {
    /// The stable identifier, which is stored and appears in JSON.
    #[serde(rename = "kind")]
    pub name: &'static str,
    /// The heading in reports.
    pub title: &'static str,
    /// The recommended fix.
    pub advice: &'static str,
}

/// A finding whose log positions are not yet resolved to paths.
#[derive(Serialize, Deserialize)]
pub struct RawFinding {
    #[serde(with = "by_name")]
    pub kind: &'static FindingKind,
    /// The command, path or message that the finding refers to.
    pub subject: Option<String>,
    /// A short description, such as "failed 3 times".
    pub detail: String,
    /// The log position of each occurrence, in order.
    pub origins: Vec<RecordOrigin>,
    pub waste: Waste,
}

/// Runs every detector on `trace`.
pub fn detect_findings(trace: &SessionTrace) -> Vec<RawFinding> {
    let mut attributor = WasteAttributor::new(trace);
    DETECTORS
        .iter()
        .flat_map(|detector| (detector.detect)(trace, &mut attributor))
        .collect()
}

/// Runs the detectors whose findings are repetitions of one tool call.
pub fn detect_repetitions(trace: &SessionTrace) -> Vec<(LoopKind, RawFinding)> {
    let mut attributor = WasteAttributor::new(trace);
    let mut repetitions = Vec::new();
    for (kind, detector) in [
        (LoopKind::FailingCommand, &failure_loop::DETECTOR),
        (LoopKind::PassingCommand, &repeated_command::DETECTOR),
        (LoopKind::FileRead, &reread::DETECTOR),
    ] {
        let findings = (detector.detect)(trace, &mut attributor);
        repetitions.extend(findings.into_iter().map(|finding| (kind, finding)));
    }
    repetitions
}

/// Serializes a kind as its name.
mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{DETECTORS, FindingKind};

    pub fn serialize<S: Serializer>(kind: &FindingKind, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(kind.name)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<&'static FindingKind, D::Error> {
        let name = <&str>::deserialize(deserializer)?;
        let mut kinds = DETECTORS
            .iter()
            .flat_map(|detector| detector.kinds.iter().copied());
        kinds
            .find(|kind| kind.name == name)
            .ok_or_else(|| Error::custom(format!("unknown finding kind \"{name}\"")))
    }
}
