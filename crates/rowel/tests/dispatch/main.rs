//! Runs `rowel agent`, `message` and `team` with shell scripts in place of agents.

mod accounts;
mod agent_pool;
mod budget;
mod context;
mod cost;
mod fallback;
mod inbox;
mod limits;
mod masking;
mod open;
mod roles;
#[path = "../cli/secret.rs"]
mod secret;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod supervision;
