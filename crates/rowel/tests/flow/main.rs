//! Executes plans through the binary, with real git and a mock script for every agent.

mod agent_output;
mod build;
mod confirmations;
mod crashes;
mod credential_files;
mod decision_requests;
mod decisions;
mod diff_gate;
mod feature_run;
mod fixture;
mod gates;
mod hooks;
mod lifecycle;
mod limits;
mod linked_plan;
mod merges;
mod notifications;
mod parking;
mod pipeline;
mod pull_requests;
mod repository;
mod run_states;
mod sandbox;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod steps;
mod supervision;
mod upgrade;
mod workspaces;
