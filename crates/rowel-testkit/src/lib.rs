//! Temporary home directories, synthetic agent logs and network mocks for rowel's tests.
//!
//! A [`TempHome`] is a home directory that is isolated from the real machine. Populate it with a
//! bundled [`HomeFixture`], whose expected totals are known, or with a [`LogBuilder`] from a
//! builder such as [`ClaudeLog`]. [`net`] has a mock provider, a validating client, and a gateway
//! process to run between them.

mod child_guard;
mod claude_log;
mod codex_log;
mod corruption;
mod files;
mod home_fixture;
mod log;
pub mod net;
mod omp_log;
mod temp_home;
mod terminal;

pub use child_guard::ChildGuard;
pub use claude_log::ClaudeLog;
pub use codex_log::CodexLog;
pub use files::list_files;
pub use home_fixture::HomeFixture;
pub use log::{
    CWD, DEFAULT_START_TIME, LogBuffer, LogBuilder, LogTokenCounts, SONNET_MODEL, ToolOutcome,
    format_json_lines, format_session_id,
};
pub use omp_log::{OmpLog, ToolCallFormat};
pub use temp_home::TempHome;
pub use terminal::{END_OF_INPUT, PseudoTerminal};
