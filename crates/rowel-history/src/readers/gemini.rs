//! Gemini CLI: a response is logged again under the same id whenever one of its tool calls changes
//! status.

use std::path::Path;

use rowel_agents::agents::gemini::find_chats_directory;
use rowel_agents::paths::{get_ancestor, get_file_name, get_file_stem};
use rowel_core::price::TokenCounts;
use serde::{Deserialize, Serialize};

use super::jsonl::{self, LineParser};
use super::{Checkpoint, ReadError, read_document, read_sidecar, strip_compression_suffix};
use crate::json::{BoundedList, JsonFields, JsonStr, LoggedCount, LoggedTime, RawJson};
use crate::project::{hash_directory, is_directory_hash};
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput, parse_number_after};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if !get_file_name(strip_compression_suffix(path)).ends_with(".json") {
        return jsonl::read_file::<ChatParser>(path, checkpoint, recorder);
    }
    // Older versions keep a session in one document.
    ChatParser.init_session(path, recorder);
    jsonl::process_line(
        &mut ChatParser,
        Some(read_document(path)?.as_bytes()),
        path,
        recorder,
    );
    Ok(None)
}

/// Returns the working directory of the sessions in `project_directory`, from its marker or the
/// registry.
fn find_cwd(project_directory: &Path) -> Option<String> {
    JsonStr(
        read_sidecar(&project_directory.join(".project_root"))
            .trim()
            .into(),
    )
    .to_non_empty_string()
    .or_else(|| {
        let registry = read_sidecar(&get_ancestor(project_directory, 2).join("projects.json"));
        let projects = JsonFields::parse(&registry).find_first_field(&["projects"]);
        let name = get_file_name(project_directory);
        let mut projects = JsonFields::parse(projects.as_json()).0.into_iter();
        projects
            .find(|(cwd, slug)| slug.to_text() == name || hash_directory(cwd) == name)?
            .0
            .to_non_empty_string()
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ChatRecord<'a> {
    session_id: JsonStr<'a>,
    start_time: LoggedTime,
    project_hash: JsonStr<'a>,
    messages: Vec<RawJson<'a>>,
    #[serde(rename = "$set")]
    set: Option<Box<ChatRecord<'a>>>,

    id: JsonStr<'a>,
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    timestamp: LoggedTime,
    content: RawJson<'a>,
    model: JsonStr<'a>,
    tokens: Option<Usage>,
    tool_calls: Option<BoundedList<ToolCall<'a>>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Usage {
    input: LoggedCount,
    output: LoggedCount,
    cached: LoggedCount,
    thoughts: LoggedCount,
    tool: LoggedCount,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    id: JsonStr<'a>,
    name: JsonStr<'a>,
    args: RawJson<'a>,
    status: JsonStr<'a>,
    timestamp: LoggedTime,
    result: RawJson<'a>,
    agent_id: JsonStr<'a>,
}

#[derive(Default, Serialize, Deserialize)]
struct ChatParser;

impl LineParser for ChatParser {
    const STRICT_RECORD_TYPES: &[&str] = &["user", "gemini"];

    fn init_session(&mut self, path: &Path, recorder: &mut LogRecorder) {
        let chats = find_chats_directory(path);
        let project_directory = get_ancestor(chats.unwrap_or(path), 1);
        let directory = get_ancestor(path, 1);
        recorder.set_session(SessionRecord {
            name: get_file_stem(path).to_owned(),
            parent: chats
                .filter(|chats| *chats != directory)
                .map(|_| get_file_name(directory).to_owned()),
            cwd: find_cwd(project_directory),
            cwd_hash: Some(get_file_name(project_directory))
                .filter(|name| is_directory_hash(name))
                .map(str::to_owned),
            ..SessionRecord::default()
        });
    }

    fn parse_line(
        &mut self,
        text: &str,
        _: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let record: ChatRecord = serde_json::from_str(text)?;
        let is_header = !record.session_id.is_empty();
        if is_header {
            let current = recorder.get_session().clone();
            let started = current.started.or(record.start_time.0);
            let cwd_hash = record
                .project_hash
                .to_non_empty_string()
                .filter(|hash| is_directory_hash(hash))
                .or(current.cwd_hash);
            recorder.set_session(SessionRecord {
                name: record.session_id.to_string(),
                started,
                cwd_hash,
                ..current
            });
        }
        let embedded = record
            .messages
            .iter()
            .chain(record.set.iter().flat_map(|set| &set.messages));
        for json in embedded {
            match serde_json::from_str(json.as_json()) {
                Ok(message) => {
                    record_message(&message, recorder);
                }
                Err(error) => recorder.record_parse_error(&format!(
                    "a message: {}",
                    jsonl::describe_json_error(&error)
                )),
            }
        }
        Ok(record_message(&record, recorder) || is_header || record.set.is_some())
    }
}

fn record_message(record: &ChatRecord, recorder: &mut LogRecorder) -> bool {
    recorder.set_time(record.timestamp);
    let key = RecordKey::from_text("gemini").with_text(&record.id);
    // An id of a few characters is not unique by itself.
    let key = if record.id.len() < 32 {
        key.with_number(recorder.state.time)
    } else {
        key
    };
    match &*record.kind {
        "user" => match record.content.to_text() {
            text if text.starts_with("<session_context>") => {}
            text => recorder.record_prompt(key, &text),
        },
        // Gemini rebuilds turns from its history under new ids, with neither model nor counts.
        "gemini" if record.model.is_empty() && record.tokens.is_none() => {}
        "gemini" => record_response(key, record, recorder),
        "error" => recorder.record_provider_error(key, &record.content.to_text(), None),
        "info" if record.content.as_json().contains("compressed") => {
            recorder.record_compaction(key, None)
        }
        kind => return kind == "info",
    }
    true
}

fn record_response(key: RecordKey, record: &ChatRecord, recorder: &mut LogRecorder) {
    recorder.set_model(&record.model);
    let has_content = !record.content.to_text().is_empty()
        || record
            .tool_calls
            .as_ref()
            .is_some_and(|calls| !calls.is_empty());
    // The first record of a response may have no token counts.
    if let Some(usage) = record.tokens {
        let prompt = usage.input.0 + usage.tool.0;
        let output = usage.output.0 + usage.thoughts.0;
        recorder.record_request(
            key,
            ResponseUsage {
                has_content,
                ..ResponseUsage::from_tokens(TokenCounts::from_prompt_total(
                    prompt,
                    output,
                    usage.cached.0,
                    0,
                ))
            },
        );
    } else if has_content {
        recorder.record_request(key, ResponseUsage::from_tokens(None));
    }
    recorder.record_response_text(key, || record.content.to_text());
    for call in record.tool_calls.as_deref().unwrap_or_default() {
        recorder.set_time(record.timestamp);
        recorder.record_call(
            ToolCallHeader {
                key: key.with_text(&call.id),
                id: &call.id,
                tool: &call.name,
                request: Some(key),
            },
            call.args.as_json(),
        );
        if !call.agent_id.is_empty() {
            recorder.register_subagent(
                &call.agent_id,
                JsonStr(call.args.get_field("agent_name").to_text()).to_non_empty_string(),
            );
        }
        let parts = call
            .result
            .parse::<BoundedList<RawJson>>()
            .unwrap_or_default();
        let response = parts
            .first()
            .map(|part| part.get_field("functionResponse").get_field("response"))
            .unwrap_or_default();
        let text = [response.get_field("output"), response.get_field("error")]
            .map(RawJson::to_text)
            .concat();
        let text = text
            .rsplit_once("\nProcess Group PGID")
            .map_or(&*text, |(output, _)| output);
        // A failed command is a successful call.
        let code =
            parse_number_after(text, "\nExit Code:").filter(|_| *call.name == *"run_shell_command");
        let outcome = match &*call.status {
            "success" => ToolOutcome::from_is_error(code.is_some_and(|code| code != 0)),
            "error" => ToolOutcome::Failed,
            "cancelled" => ToolOutcome::Stopped,
            _ => continue,
        };
        recorder.set_time(call.timestamp);
        recorder.record_result(&call.id, outcome, &ToolOutput::from(text));
    }
}
