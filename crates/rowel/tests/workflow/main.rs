//! Runs workflows through the binary, with real shells and git, and a script for an agent.

mod agents;
mod durability;
mod example;
mod masking;
mod project;
mod prompts;
mod running;
#[path = "../cli/secret.rs"]
mod secret;
#[path = "../cli/shell.rs"]
#[allow(dead_code)]
mod shell;
mod validation;
