//! Tests `rowel mcp` through rmcp's client, and runs the commands in the skills.

mod client;
#[allow(dead_code)]
#[path = "../dispatch/context.rs"]
mod context;
mod dispatch;
mod feature_runs;
#[allow(dead_code)]
#[path = "../flow/fixture.rs"]
mod fixture;
mod queries;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod skills;
