//! The dashboard over HTTP, and in Chromium.

#[allow(dead_code)]
#[path = "../flow/fixture.rs"]
mod fixture;
mod morning_review;
mod review;

mod access;
mod browser;
mod chromium;
mod corruption;
mod growing_logs;
mod http_client;
mod lists;
mod live_status;
mod pages;
mod periods;
mod rendering;
mod search;
mod settings_forms;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod task_cost;
mod updates;
mod workflows;
mod writes;
