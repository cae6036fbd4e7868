//! Tests the shared history against temporary PostgreSQL servers: `cargo test --test team --
//! --ignored`.

mod connection;
mod manual;
mod push;
mod queries;
mod roles;
mod server;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod upgrade;
mod withdrawal;
