//! Tests the plan's rules on synthetic files.

mod checks;
mod defects;
mod editing;
mod ids;
mod import;
mod links;
mod project;
mod ranking;
mod reading;
mod router;
mod sync;
mod verdicts;
