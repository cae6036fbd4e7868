//! Runs `rowel serve` between a client of one protocol and providers of another.

mod context;
mod directions;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod skips;
mod switching;
