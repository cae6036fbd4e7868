//! Antigravity's database: one SQLite file per conversation, with protobuf values.
//!
//! The schema is not published. The field numbers are those that other importers agree on.

use std::collections::HashMap;
use std::path::Path;

use percent_encoding::percent_decode_str;
use prost::Message;
use rowel_agents::agents::antigravity::FULL_TRANSCRIPT_FILE;
use rowel_agents::paths::{get_ancestor, get_file_stem};
use rowel_core::price::TokenCounts;
use rusqlite::Connection;

use super::transcript::{TranscriptStep, compute_call_key, compute_step_key};
use crate::json::{JsonStr, LoggedTime};
use crate::readers::{ReadError, read_sidecar, sqlite};
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput};
use crate::records::{SessionRecord, ToolOutcome};

#[derive(Message)]
struct StepMetadata {
    #[prost(message, optional, tag = "1")]
    created: Option<ProtoTimestamp>,
    #[prost(message, optional, tag = "4")]
    call: Option<ToolCall>,
    #[prost(message, optional, tag = "8")]
    completed: Option<ProtoTimestamp>,
    #[prost(message, optional, tag = "9")]
    usage: Option<Usage>,
}

#[derive(Clone, Copy, Message)]
struct ProtoTimestamp {
    #[prost(int64, tag = "1")]
    unix_seconds: i64,
}

#[derive(Message)]
struct ToolCall {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    arguments: String,
}

#[derive(Message)]
struct Usage {
    #[prost(uint32, tag = "2")]
    input: u32,
    #[prost(uint32, tag = "3")]
    output: u32,
    #[prost(uint32, tag = "4")]
    cache_write: u32,
    #[prost(uint32, tag = "5")]
    cache_read: u32,
}

#[derive(Message)]
struct GenerationMetadata {
    #[prost(message, optional, tag = "1")]
    chat: Option<ChatMetadata>,
    #[prost(int64, repeated, tag = "2")]
    steps: Vec<i64>,
}

#[derive(Message)]
struct ChatMetadata {
    #[prost(string, tag = "19")]
    model: String,
    #[prost(string, tag = "21")]
    display_name: String,
}

impl ChatMetadata {
    /// Antigravity's own ids are routed to different models over time, so the display name comes
    /// first.
    fn into_model_id(self) -> String {
        let name = self
            .display_name
            .split('(')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let id = name.split_whitespace().collect::<Vec<_>>().join("-");
        let has_version = id.contains(|c: char| c.is_ascii_digit());
        match id.split('-').next() {
            Some("gemini") if has_version => id,
            Some("claude") if has_version => id.replace('.', "-"),
            _ => self.model,
        }
    }
}

#[derive(Message)]
struct TrajectoryMetadata {
    #[prost(message, repeated, tag = "1")]
    workspaces: Vec<Workspace>,
    #[prost(message, optional, tag = "2")]
    created: Option<ProtoTimestamp>,
    #[prost(string, tag = "5")]
    parent: String,
}

#[derive(Message)]
struct Workspace {
    #[prost(string, tag = "1")]
    uri: String,
    #[prost(string, tag = "4")]
    branch: String,
}

const STATUS_CANCELLED: i64 = 6;
const STATUS_FAILED: i64 = 7;

fn to_logged_time(timestamp: Option<ProtoTimestamp>) -> LoggedTime {
    timestamp.map_or(LoggedTime(None), |timestamp| {
        LoggedTime::from_number(timestamp.unix_seconds as f64)
    })
}

pub fn read_database(path: &Path, recorder: &mut LogRecorder) -> Result<(), ReadError> {
    let database = sqlite::open_snapshot(path)?;
    if !sqlite::has_table(&database, "steps")? {
        sqlite::report_unknown_schema(&database, recorder)?;
        return Ok(());
    }
    set_session(&database, get_file_stem(path), recorder)?;
    let mut models = HashMap::new();
    for generation in load_messages::<GenerationMetadata>(&database, "gen_metadata")? {
        let model = generation.chat.unwrap_or_default().into_model_id();
        models.extend(generation.steps.iter().map(|&step| (step, model.clone())));
    }
    // A step's time is part of its key, and the database sometimes lacks it.
    let logs = get_ancestor(path, 2)
        .join("brain")
        .join(get_file_stem(path))
        .join(".system_generated/logs");
    let transcript = [FULL_TRANSCRIPT_FILE, "transcript.jsonl"]
        .map(|name| logs.join(name))
        .into_iter()
        .find(|log| log.exists());
    let transcript = transcript.map(|log| read_sidecar(&log)).unwrap_or_default();
    // The import of the transcript itself reports its malformed lines.
    let steps = transcript
        .lines()
        .filter_map(|line| serde_json::from_str::<TranscriptStep>(line).ok());
    let times: HashMap<_, _> = steps
        .map(|step| (step.step_index, step.created_at))
        .collect();

    let mut statement =
        database.prepare("SELECT * FROM steps WHERE metadata IS NOT NULL ORDER BY idx")?;
    let mut rows = statement.query([])?;
    // The last request, and how many calls it has made.
    let mut last_request = None;
    while let Some(row) = rows.next()? {
        let index: i64 = row.get("idx")?;
        recorder.state.line = index + 1;
        let Ok(step) = StepMetadata::decode(row.get_ref("metadata")?.as_bytes()?) else {
            recorder.record_parse_error("not protobuf");
            continue;
        };
        recorder.state.stats.recognized_count += 1;
        let created = to_logged_time(step.created);
        let completed = to_logged_time(step.completed);
        recorder.set_time(
            times
                .get(&Some(index))
                .copied()
                .unwrap_or_default()
                .or_fallback(created),
        );
        recorder.correct_model(models.get(&index).map_or("", String::as_str));
        let key = compute_step_key(index, recorder.state.time);
        if let Some(usage) = step.usage {
            let [input, output, cache_read, cache_write] = [
                usage.input,
                usage.output,
                usage.cache_read,
                usage.cache_write,
            ]
            .map(i64::from);
            let response = ResponseUsage {
                started: created,
                ended: completed,
                ..ResponseUsage::from_tokens(TokenCounts::new(
                    input,
                    output,
                    cache_read,
                    cache_write,
                ))
            };
            recorder.record_request(key.with_number(input), response);
            last_request = Some((key.with_number(input), 0));
        }
        // The transcript has more data about a call: its exit code and its output.
        if let Some(call) = step.call.filter(|_| times.is_empty()) {
            let (request, call_index) = last_request.get_or_insert((key, 0));
            let key = compute_call_key(*request, *call_index, &call.name, &call.arguments);
            *call_index += 1;
            recorder.record_call(
                ToolCallHeader {
                    key,
                    id: "step",
                    tool: &call.name,
                    request: Some(*request),
                },
                &call.arguments,
            );
            recorder.set_time(completed);
            let outcome = match row.get("status").unwrap_or(0) {
                STATUS_CANCELLED => ToolOutcome::Stopped,
                STATUS_FAILED => ToolOutcome::Failed,
                _ => ToolOutcome::Unknown,
            };
            recorder.record_result("step", outcome, &ToolOutput::default());
        }
    }
    Ok(())
}

fn set_session(
    database: &Connection,
    name: &str,
    recorder: &mut LogRecorder,
) -> Result<(), ReadError> {
    let trajectory = load_messages::<TrajectoryMetadata>(database, "trajectory_metadata_blob")?
        .pop()
        .unwrap_or_default();
    let workspace = trajectory.workspaces.into_iter().next().unwrap_or_default();
    recorder.set_session(SessionRecord {
        name: name.to_owned(),
        parent: JsonStr(trajectory.parent.into()).to_non_empty_string(),
        cwd: workspace
            .uri
            .strip_prefix("file://")
            .map(|path| percent_decode_str(path).decode_utf8_lossy().into()),
        started: to_logged_time(trajectory.created).0,
        ..SessionRecord::default()
    });
    recorder.set_time(to_logged_time(trajectory.created));
    recorder.set_branch(&workspace.branch);
    Ok(())
}

/// Decodes the messages in the `data` column of `table`. They are optional, so a missing table is
/// not an error.
fn load_messages<M: Message + Default>(
    database: &Connection,
    table: &str,
) -> rusqlite::Result<Vec<M>> {
    if !sqlite::has_table(database, table)? {
        return Ok(Vec::new());
    }
    let mut statement =
        database.prepare(&format!("SELECT data FROM {table} WHERE data IS NOT NULL"))?;
    let mut rows = statement.query([])?;
    let mut messages = Vec::new();
    while let Some(row) = rows.next()? {
        match M::decode(row.get_ref(0)?.as_bytes()?) {
            Ok(message) => messages.push(message),
            Err(error) => {
                tracing::debug!(table, %error, "skipping a row that is not valid protobuf")
            }
        }
    }
    Ok(messages)
}
