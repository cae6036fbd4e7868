//! Grok CLI: a stream of updates, with usage summed over each turn.

mod unified;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use rowel_agents::agents::grok::{UNIFIED_LOG_FILE, UPDATES_FILE};
use rowel_agents::paths::{get_ancestor, get_file_name, list_directory};
use rowel_core::price::{TokenCounts, Usd};
use serde::{Deserialize, Serialize};

use self::unified::UnifiedLogParser;
use super::jsonl::{self, LineParser};
use super::{Checkpoint, ReadError, read_sidecar};
use crate::json::{BoundedList, JsonFields, JsonStr, LoggedCount, LoggedTime, RawJson};
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if get_file_name(path).starts_with(UNIFIED_LOG_FILE) {
        return jsonl::read_file::<UnifiedLogParser>(path, checkpoint, recorder);
    }
    let checkpoint = jsonl::read_file::<UpdatesParser>(path, checkpoint, recorder)?;
    for directory in list_directory(&path.with_file_name("subagents")) {
        let meta = read_sidecar(&directory.join("meta.json"));
        let get_text = |name| JsonStr(JsonFields::parse(&meta).find_first_field(&[name]).to_text());
        recorder.register_subagent(
            get_text("child_session_id").unwrap_or(get_file_name(&directory)),
            get_text("subagent_type").to_non_empty_string(),
        );
    }
    Ok(checkpoint)
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct LogLine<'a> {
    timestamp: LoggedTime,
    params: SessionUpdateParams<'a>,
}

impl LogLine<'_> {
    fn get_time(&self) -> LoggedTime {
        self.params
            .meta
            .get_field("agentTimestampMs")
            .parse::<LoggedTime>()
            .unwrap_or_default()
            .or_fallback(self.timestamp)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct SessionUpdateParams<'a> {
    update: JsonFields<'a>,
    #[serde(rename = "_meta")]
    meta: RawJson<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: LoggedCount,
    output_tokens: LoggedCount,
    cached_read_tokens: LoggedCount,
    cache_creation_tokens: LoggedCount,
    model_calls: LoggedCount,
    /// In 10⁻¹⁰ USD.
    cost_usd_ticks: Option<f64>,
    cost_is_partial: Option<bool>,
    usage_is_incomplete: Option<bool>,
    model_usage: BTreeMap<String, Usage>,
}

/// The total usage of a turn by model. The model is empty if the log names none.
type UsageByModel = BTreeMap<String, ResponseUsage>;

fn parse_usage(update: &JsonFields) -> serde_json::Result<UsageByModel> {
    let Some(mut turn_usage) =
        serde_json::from_str::<Option<Usage>>(update.find_first_field(&["usage"]).as_json())?
    else {
        return Ok(UsageByModel::new());
    };
    let mut by_model = std::mem::take(&mut turn_usage.model_usage);
    let is_incomplete = turn_usage.usage_is_incomplete == Some(true);
    let turn_ticks = turn_usage
        .cost_usd_ticks
        .filter(|_| by_model.len() == 1 && turn_usage.cost_is_partial != Some(true));
    if by_model.is_empty() {
        by_model.insert(String::new(), turn_usage);
    }
    let to_response = |usage: Usage| {
        let cache_read = usage.cached_read_tokens.0;
        let cache_write = usage.cache_creation_tokens.0;
        let ticks = usage
            .cost_usd_ticks
            .or(turn_ticks)
            .filter(|_| usage.cost_is_partial != Some(true));
        ResponseUsage {
            count: usage.model_calls.0.max(1),
            logged_cost: ticks.map_or(0, |ticks| Usd::round_to_picodollars(ticks / 1e10)),
            is_incomplete,
            ..ResponseUsage::from_tokens(TokenCounts::from_prompt_total(
                usage.input_tokens.0,
                usage.output_tokens.0,
                cache_read,
                cache_write,
            ))
        }
    };
    Ok(by_model
        .into_iter()
        .map(|(model, usage)| (model, to_response(usage)))
        .collect())
}

#[derive(Default, Serialize, Deserialize)]
struct UpdatesParser {
    /// The prompt that each unfinished subagent was spawned for, and when.
    spawned: BTreeMap<String, (String, i64)>,
    /// Finished subagents and their prompts. The usage of that prompt's turn will include theirs.
    finished: Vec<(String, (String, i64))>,
}

impl LineParser for UpdatesParser {
    const STRICT_RECORD_TYPES: &[&str] = &[];

    fn init_session(&mut self, path: &Path, recorder: &mut LogRecorder) {
        let summary = read_sidecar(&path.with_file_name("summary.json"));
        let summary = JsonFields::parse(&summary);
        let get_text = |name| JsonStr(summary.find_first_field(&[name]).to_text());
        let is_subagent = get_text("session_kind").starts_with("subagent");
        let info = summary.find_first_field(&["info"]);
        recorder.set_session(SessionRecord {
            name: JsonStr(info.get_field("id").to_text())
                .unwrap_or(get_file_name(get_ancestor(path, 1)))
                .to_owned(),
            parent: get_text("parent_session_id")
                .to_non_empty_string()
                .filter(|_| is_subagent),
            subagent_type: get_text("agent_name")
                .to_non_empty_string()
                .filter(|_| is_subagent),
            cwd: JsonStr(info.get_field("cwd").to_text()).to_non_empty_string(),
            remote: get_text("git_remotes").lines().next().map(str::to_owned),
            started: summary
                .find_first_field(&["forked_at", "created_at"])
                .parse::<LoggedTime>()
                .and_then(|time| time.0),
            ..SessionRecord::default()
        });
        recorder.set_model(&get_text("current_model_id"));
        recorder.set_branch(&get_text("head_branch"));
    }

    fn parse_line(
        &mut self,
        text: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let line: LogLine = serde_json::from_str(text)?;
        let update = &line.params.update;
        let get_text = |name| update.find_first_field(&[name]).to_text();
        recorder.set_time(line.get_time());
        let key = RecordKey::from_text("grok").with_number(recorder.state.time);
        let get_content_text = || {
            update
                .find_first_field(&["content"])
                .get_field("text")
                .to_text()
        };
        match &*get_text("sessionUpdate") {
            "user_message_chunk" => {
                let flags = JsonFields::parse(update.find_first_field(&["_meta"]).as_json());
                if flags
                    .find_first_field(&["hostTurn", "hideFromScrollback"])
                    .as_json()
                    != "true"
                {
                    // A prompt typed during a turn is wrapped in instructions for the model.
                    let typed = JsonStr(
                        update
                            .find_first_field(&["content"])
                            .get_field("_meta")
                            .get_field("displayText")
                            .to_text(),
                    );
                    recorder.record_prompt(
                        key.with_text(&get_content_text()),
                        typed.unwrap_or(&get_content_text()),
                    );
                }
            }
            "agent_message_chunk" => {
                recorder.record_response_text(key.with_text(&get_content_text()), get_content_text)
            }
            "tool_call" => {
                let id = get_text("toolCallId");
                let tool = JsonStr(
                    update
                        .find_first_field(&["_meta"])
                        .get_field("x.ai/tool")
                        .get_field("name")
                        .to_text(),
                );
                let title = get_text("title");
                let call = ToolCallHeader {
                    key: key.with_text(&id),
                    id: &id,
                    tool: tool.unwrap_or(&title),
                    request: None,
                };
                recorder.record_call(call, update.find_first_field(&["rawInput"]).as_json());
            }
            "tool_call_update" => record_result(update, recorder),
            "turn_completed" => self.record_turn(key, update, path, recorder)?,
            "auto_compact_completed" => recorder.record_compaction(key, None),
            "retry_state" if update.find_first_field(&["is_rate_limited"]).as_json() == "true" => {
                recorder.record_provider_error(key, &format!("429 {}", get_text("reason")), None);
            }
            "retry_state" => recorder.record_provider_error(key, &get_text("reason"), None),
            "subagent_spawned" => {
                let spawn = (get_text("parent_prompt_id").into(), recorder.state.time);
                self.spawned
                    .insert(get_text("child_session_id").into(), spawn);
            }
            "subagent_finished" => self
                .finished
                .extend(self.spawned.remove_entry(&*get_text("child_session_id"))),
            kind => return Ok(!kind.is_empty()),
        }
        Ok(true)
    }
}

impl UpdatesParser {
    fn record_turn(
        &mut self,
        line_key: RecordKey,
        update: &JsonFields,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<()> {
        let prompt = update.find_first_field(&["prompt_id"]).to_text();
        let mut usage_by_model = parse_usage(update)?;
        let usage_key = usage_by_model.values().fold(
            RecordKey::from_text("grok").with_text(&prompt),
            |key, response| key.with_tokens(response.tokens.unwrap_or_default()),
        );
        let key = if prompt.is_empty() {
            line_key
        } else {
            usage_key
        };
        let has_usage = usage_by_model.values().any(|response| {
            response.is_incomplete || response.tokens != Some(TokenCounts::default())
        });
        if !has_usage && update.find_first_field(&["stop_reason"]).to_text() == "end_turn" {
            recorder.record_request(key, ResponseUsage::from_tokens(None));
        }
        // A subagent's own log counts its usage, so it is subtracted from the parent's turn.
        for (child, (_, spawned)) in std::mem::take(&mut self.finished)
            .iter()
            .filter(|(_, (key_text, _))| *key_text == prompt)
        {
            let seconds = spawned / 1000..=recorder.state.time / 1000;
            for (model, child_usage) in load_turn_usage(child, seconds, path).into_iter().flatten()
            {
                let matches_model = |key_text: &String| {
                    *key_text == model || key_text.is_empty() || model.is_empty()
                };
                if let Some((_, parent_usage)) = usage_by_model
                    .iter_mut()
                    .find(|(key_text, _)| matches_model(key_text))
                {
                    parent_usage.count -= child_usage.count;
                    parent_usage.tokens = parent_usage.tokens.map(|tokens| {
                        tokens.saturating_sub(child_usage.tokens.unwrap_or_default())
                    });
                    parent_usage.logged_cost =
                        (parent_usage.logged_cost - child_usage.logged_cost).max(0);
                }
            }
        }
        for (model, response) in usage_by_model {
            recorder.set_model(&model);
            recorder.record_request(
                key.with_text(&model),
                ResponseUsage {
                    count: response.count.max(1),
                    ..response
                },
            );
        }
        Ok(())
    }
}

/// Returns the usage of the turns of `session` within `seconds`. A subagent can be resumed, and its
/// other turns are not part of the parent's.
fn load_turn_usage(
    session: &str,
    seconds: RangeInclusive<i64>,
    sibling: &Path,
) -> Vec<UsageByModel> {
    let mut logs = list_directory(get_ancestor(sibling, 3))
        .into_iter()
        .map(|project| project.join(session).join(UPDATES_FILE));
    let log = logs
        .find(|log| log.is_file())
        .map(|log| read_sidecar(&log))
        .unwrap_or_default();
    // The import of the subagent's log reports its malformed lines.
    let turns = log.lines().filter(|line| line.contains("turn_completed"));
    let turns = turns.filter_map(|line| serde_json::from_str::<LogLine>(line).ok());
    let turns = turns.filter(|turn| {
        turn.get_time()
            .0
            .is_none_or(|time| seconds.contains(&(time / 1000)))
    });
    turns
        .filter_map(|turn| parse_usage(&turn.params.update).ok())
        .collect()
}

fn record_result(update: &JsonFields, recorder: &mut LogRecorder) {
    let raw = JsonFields::parse(update.find_first_field(&["rawOutput"]).as_json());
    let outcome = match (
        &*update.find_first_field(&["status"]).to_text(),
        raw.find_first_field(&["exit_code"]).parse::<i64>(),
    ) {
        ("completed", code) => ToolOutcome::from_is_error(code.is_some_and(|code| code != 0)),
        ("failed", _) => ToolOutcome::Failed,
        ("cancelled", _) => ToolOutcome::Stopped,
        _ => return,
    };
    let blocks = update
        .find_first_field(&["content"])
        .parse::<BoundedList<RawJson>>()
        .unwrap_or_default();
    let displayed_text: String = blocks
        .iter()
        .map(|block| block.get_field("content").get_field("text").to_text())
        .collect();
    let output = if displayed_text.is_empty() {
        raw.find_first_field(&["output_for_prompt"]).into()
    } else {
        ToolOutput::from(&*displayed_text)
    };
    recorder.record_result(
        &update.find_first_field(&["toolCallId"]).to_text(),
        outcome,
        &output,
    );
}
