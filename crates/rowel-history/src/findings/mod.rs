//! Detects waste in one session at a time.
//!
//! A detector reads a [`trace::SessionTrace`] and reports wasted steps to a
//! [`waste_attribution::WasteAttributor`], which attributes each token and each millisecond to at
//! most one finding. Findings can therefore be summed.

mod detectors;
mod interval_set;
pub(crate) mod shell;
pub(crate) mod trace;
pub(crate) mod walk;
mod waste_attribution;

pub use self::detectors::FindingKind;
pub(crate) use self::detectors::{RawFinding, detect_findings, detect_repetitions};
pub use self::waste_attribution::Waste;
