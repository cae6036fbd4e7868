//! The JSON records of a Codex rollout.

use rowel_core::price::TokenCounts;
use serde::Deserialize;

use crate::json::{JsonStr, LoggedCount, LoggedTime, RawJson};
use crate::recorder::ToolOutput;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct LogLine<'a> {
    pub timestamp: LoggedTime,
    pub ordinal: Option<i64>,
    #[serde(rename = "type")]
    pub kind: JsonStr<'a>,
    pub payload: Option<Box<Payload<'a>>>,
}

/// The union of the fields of every record type, so that a line is parsed once.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    #[serde(rename = "type")]
    pub kind: JsonStr<'a>,
    pub id: JsonStr<'a>,
    pub turn_id: JsonStr<'a>,
    pub model: JsonStr<'a>,
    pub service_tier: RawJson<'a>,
    pub thread_settings: RawJson<'a>,
    pub state: RawJson<'a>,

    pub timestamp: LoggedTime,
    pub cwd: JsonStr<'a>,
    pub git: RawJson<'a>,
    pub source: RawJson<'a>,
    pub forked_from_id: JsonStr<'a>,
    pub parent_thread_id: JsonStr<'a>,
    pub agent_path: JsonStr<'a>,
    pub agent_role: JsonStr<'a>,
    pub subagent_history_start_ordinal: Option<i64>,

    pub role: JsonStr<'a>,
    pub content: RawJson<'a>,
    pub error: RawJson<'a>,
    pub message: RawJson<'a>,

    pub response_id: JsonStr<'a>,
    pub usage: Option<Usage>,
    pub info: Option<TokenCountInfo>,
    pub rate_limits: Option<RateLimits<'a>>,

    pub call_id: JsonStr<'a>,
    pub name: JsonStr<'a>,
    pub arguments: RawJson<'a>,
    pub input: RawJson<'a>,
    pub action: RawJson<'a>,
    pub output: RawJson<'a>,
    pub item: RawJson<'a>,
    pub started_at_ms: LoggedTime,
    /// The output, if it was stripped from the line.
    #[serde(skip)]
    pub stripped_output: Option<&'a str>,
}

impl Payload<'_> {
    pub fn get_output(&self) -> ToolOutput<'_> {
        ToolOutput::from_json(self.stripped_output.unwrap_or(self.output.as_json()))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: LoggedCount,
    #[serde(alias = "cache_read_input_tokens")]
    pub cached_input_tokens: LoggedCount,
    pub cache_write_input_tokens: LoggedCount,
    pub output_tokens: LoggedCount,
}

impl Usage {
    pub fn to_token_counts(self) -> TokenCounts {
        let cache_read = self.cached_input_tokens.0;
        let cache_write = self.cache_write_input_tokens.0;
        TokenCounts::from_prompt_total(
            self.input_tokens.0,
            self.output_tokens.0,
            cache_read,
            cache_write,
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCountInfo {
    pub total_token_usage: Option<Usage>,
    pub last_token_usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct RateLimits<'a> {
    pub limit_id: JsonStr<'a>,
    pub primary: Option<RateLimitWindow>,
    pub secondary: Option<RateLimitWindow>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RateLimitWindow {
    pub used_percent: Option<f64>,
    pub window_minutes: LoggedCount,
    pub resets_at: LoggedTime,
    pub resets_in_seconds: LoggedCount,
}
