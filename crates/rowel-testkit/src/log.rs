//! The state that all synthetic logs share: a deterministic clock, ids and usage.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

/// The default working directory of a session.
pub const CWD: &str = "/home/dev/shop";
/// The initial value of a log's clock.
pub const DEFAULT_START_TIME: &str = "2026-03-01T10:00:00Z";
/// The default model of Claude Code and OMP logs.
pub const SONNET_MODEL: &str = "claude-sonnet-4-5-20250929";

/// Returns a UUID that starts with `number`, so that its first eight characters are unique.
pub fn format_session_id(number: u32) -> String {
    format!("{number:08}-0000-4000-8000-000000000000")
}

/// Serializes `records`, one per line.
pub fn format_json_lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// The token counts of one model response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogTokenCounts {
    /// Input tokens, excluding cache reads and writes.
    pub input: i64,
    /// Output tokens.
    pub output: i64,
    /// Tokens read from the cache.
    pub cache_read: i64,
    /// Tokens written to the five-minute cache.
    pub cache_write_5m: i64,
    /// Tokens written to the one-hour cache.
    pub cache_write_1h: i64,
}

impl LogTokenCounts {
    /// The default usage of each response. It costs $0.00183 with [`SONNET_MODEL`].
    pub const DEFAULT: Self = Self {
        cache_read: 1000,
        ..Self::new(10, 100)
    };

    /// Creates counts without cache tokens.
    pub const fn new(input: i64, output: i64) -> Self {
        Self {
            input,
            output,
            cache_read: 0,
            cache_write_5m: 0,
            cache_write_1h: 0,
        }
    }

    pub(crate) fn sum_cache_writes(self) -> i64 {
        self.cache_write_5m + self.cache_write_1h
    }
}

/// The result of a tool call.
#[derive(Clone, Copy, Debug)]
pub struct ToolOutcome<'a> {
    /// The tool's output.
    pub output: &'a str,
    /// True if the call failed.
    pub failed: bool,
    /// The duration of the call.
    pub seconds: i64,
}

impl<'a> ToolOutcome<'a> {
    /// Creates a successful call that lasts one second.
    pub fn new_success(output: &'a str) -> Self {
        Self {
            output,
            failed: false,
            seconds: 1,
        }
    }

    /// Creates a failed call that lasts one second.
    pub fn new_failure(output: &'a str) -> Self {
        Self {
            output,
            failed: true,
            seconds: 1,
        }
    }

    /// Sets the duration.
    pub fn with_seconds(self, seconds: i64) -> Self {
        Self { seconds, ..self }
    }
}

/// The records and clock of a log. The clock advances by one second before each record.
#[derive(Clone, Debug)]
pub struct LogBuffer {
    /// The records added so far.
    pub records: Vec<Value>,
    pub(crate) id: String,
    pub(crate) path: PathBuf,
    pub(crate) clock_ms: i64,
    pub(crate) model: String,
    pub(crate) tokens: LogTokenCounts,
    id_counter: u32,
}

impl LogBuffer {
    pub(crate) fn new(id: String, path: String, model: &str) -> Self {
        let clock_ms = parse_timestamp_ms(DEFAULT_START_TIME);
        let model = model.to_owned();
        let tokens = LogTokenCounts::DEFAULT;
        Self {
            records: Vec::new(),
            id,
            path: path.into(),
            clock_ms,
            model,
            tokens,
            id_counter: 0,
        }
    }

    pub(crate) fn advance_one_second(&mut self) -> String {
        self.clock_ms += 1000;
        format!("{:.3}", Timestamp::from_millisecond(self.clock_ms).unwrap())
    }

    /// Returns an id that is unique across sessions.
    pub(crate) fn generate_id(&mut self, prefix: &str) -> String {
        self.id_counter += 1;
        format!("{prefix}_{}_{:04}", self.id, self.id_counter)
    }
}

fn parse_timestamp_ms(timestamp: &str) -> i64 {
    timestamp.parse::<Timestamp>().unwrap().as_millisecond()
}

/// The methods that all log builders share.
pub trait LogBuilder: Sized {
    /// Returns the records and clock.
    fn buffer(&self) -> &LogBuffer;

    /// Returns the records and clock for modification.
    fn buffer_mut(&mut self) -> &mut LogBuffer;

    /// Returns the agent's id for the session or subagent.
    fn id(&self) -> &str {
        &self.buffer().id
    }

    /// Returns the path at which the agent stores the log, relative to the home directory.
    fn path(&self) -> &Path {
        &self.buffer().path
    }

    /// Returns the content of the log file.
    fn to_jsonl(&self) -> String {
        format_json_lines(&self.buffer().records)
    }

    /// Sets the clock to an RFC 3339 `timestamp`. The next record is one second later.
    fn with_clock(mut self, timestamp: &str) -> Self {
        self.buffer_mut().clock_ms = parse_timestamp_ms(timestamp);
        self
    }

    /// Advances the clock by `seconds`.
    fn advance_clock(mut self, seconds: i64) -> Self {
        self.buffer_mut().clock_ms += seconds * 1000;
        self
    }

    /// Sets the model of subsequent responses.
    fn with_model(mut self, model: &str) -> Self {
        self.buffer_mut().model = model.to_owned();
        self
    }

    /// Sets the usage of subsequent responses.
    fn with_tokens(mut self, tokens: LogTokenCounts) -> Self {
        self.buffer_mut().tokens = tokens;
        self
    }
}
