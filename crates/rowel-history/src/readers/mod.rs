//! Log readers, one module per agent.
//!
//! To add a reader, declare a module that has the agent's name in [`rowel_core::for_each_agent`] and
//! exports `read_log`. The agent's module in `rowel-agents` says where its logs are.

mod antigravity;
mod claude;
mod codex;
mod compression;
mod dsh;
mod gemini;
mod grok;
mod jsonl;
mod large_values;

mod openclaw;
mod opencode;
mod pi;
mod sqlite;

use std::io::Read;
use std::path::Path;

use rowel_core::{Agent, StrExt};

pub use self::claude::parse_stdout_event as parse_claude_event;
pub use self::compression::{is_compressed, strip_compression_suffix};
// OMP is a fork of pi, with the same log format.
use self::pi as omp;
use crate::recorder::LogRecorder;

/// Increment this when a reader extracts new data or its checkpoint changes: every log is then read
/// again.
pub const READERS_VERSION: i64 = 2;

/// A longer document is treated as truncated.
const MAX_DOCUMENT_BYTES: u64 = 1 << 30;

pub type ReadError = Box<dyn std::error::Error + Send + Sync>;

/// The serialized state from which the next import resumes. `None` if the format cannot resume.
pub type Checkpoint = Option<String>;

macro_rules! define_read_log {
    ($($(#[$attribute:meta])* $variant:ident = $module:ident $(| $alias:literal)*,)*) => {
        /// Parses the log of `agent` at `path` into `recorder`, resuming from `checkpoint`.
        pub fn read_log(
            agent: Agent,
            path: &Path,
            checkpoint: Option<&str>,
            recorder: &mut LogRecorder,
        ) -> Result<Checkpoint, ReadError> {
            match agent {
                $(Agent::$variant => $module::read_log(path, checkpoint, recorder),)*
            }
        }
    };
}

rowel_core::for_each_agent!(define_read_log);

/// Returns the time range in which an embedded agent logs a turn that its host logs from `start` to
/// `end`.
fn get_mirror_time_range(start: i64, end: i64) -> std::ops::Range<i64> {
    const MAX_LOG_DELAY_MS: i64 = 5_000;
    start - MAX_LOG_DELAY_MS..end + MAX_LOG_DELAY_MS
}

/// Reads a whole file as text, without a byte-order mark.
fn read_document(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    compression::open_decompressed(path)?
        .take(MAX_DOCUMENT_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(crate::json::decode_utf8_lossy(&bytes)
        .strip_bom()
        .to_owned())
}

/// Reads an optional metadata file next to a log. Returns an empty string if it cannot be read.
fn read_sidecar(path: &Path) -> String {
    read_document(path).unwrap_or_else(|error| {
        log_skipped_file(path, &error);
        String::new()
    })
}

/// Logs that the optional file `path` cannot be read, unless it does not exist.
fn log_skipped_file(path: &Path, error: &std::io::Error) {
    if error.kind() != std::io::ErrorKind::NotFound {
        tracing::debug!(?path, %error, "skipping an unreadable file");
    }
}

/// Returns the rate limits at the end of the newest logs in the state `directory` of `agent`.
pub fn find_latest_limits(agent: Agent, directory: &Path) -> Vec<crate::records::RateLimitSample> {
    match agent {
        Agent::Codex => codex::find_latest_limits(directory),
        _ => Vec::new(),
    }
}
