//! Grok CLI's diagnostic log, which has each request of every recent session, deleted ones
//! included.

use std::collections::BTreeMap;
use std::path::Path;

use rowel_agents::paths::{expand_pattern, get_ancestor};
use rowel_core::Agent;
use rowel_core::price::TokenCounts;
use serde::{Deserialize, Serialize};

use crate::json::{JsonFields, JsonStr, LoggedCount, LoggedTime, RawJson};
use crate::readers::jsonl::LineParser;
use crate::readers::read_sidecar;
use crate::recorder::{LogRecorder, ResponseUsage};
use crate::records::{RecordKey, SessionRecord};

/// A session's own log may give the end of a turn in whole seconds.
const MAX_CLOCK_ERROR_MS: i64 = 1_000;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct LogLine<'a> {
    ts: LoggedTime,
    pid: Option<i64>,
    sid: JsonStr<'a>,
    msg: JsonStr<'a>,
    ctx: RawJson<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct InferenceUsage {
    loop_index: LoggedCount,
    model_elapsed_ms: LoggedCount,
    prompt_tokens: LoggedCount,
    cached_prompt_tokens: LoggedCount,
    completion_tokens: LoggedCount,
}

#[derive(Default, Serialize, Deserialize)]
struct SessionSettings {
    cwd: Option<String>,
    model: Option<String>,
    /// The key and the time of each request of the last turn.
    turn_requests: Vec<(RecordKey, i64)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct UnifiedLogParser {
    sessions: BTreeMap<String, SessionSettings>,
    /// The model that each process has selected, by process id.
    process_models: BTreeMap<i64, String>,
}

impl LineParser for UnifiedLogParser {
    const STRICT_RECORD_TYPES: &[&str] = &[];

    fn parse_line(
        &mut self,
        text: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool> {
        let line: LogLine = serde_json::from_str(text)?;
        let get_text = |name| JsonStr(line.ctx.get_field(name).to_text()).to_non_empty_string();
        let process = line.pid.unwrap_or_default();
        match &*line.msg {
            "session created" => self.get_session(&line.sid, path).cwd = get_text("cwd"),
            "model changed" => self.get_session(&line.sid, path).model = get_text("model"),
            "backend_search: model switch" => {
                self.get_session(&line.sid, path).model = get_text("new_model")
            }
            "model catalog: notifying clients" => {
                self.process_models
                    .extend(get_text("current_model_id").map(|model| (process, model)));
            }
            "AuthManager::new" => _ = self.process_models.remove(&process),
            "shell.turn.inference_done" if !line.sid.is_empty() => {
                self.record_request(&line, path, recorder)?
            }
            _ => {}
        }
        Ok(!line.msg.is_empty())
    }
}

impl UnifiedLogParser {
    /// Starts from the session's summary, since Grok discards the older half of this log as it
    /// grows.
    fn get_session(&mut self, id: &str, path: &Path) -> &mut SessionSettings {
        self.sessions.entry(id.to_owned()).or_insert_with(|| {
            let summary_paths = expand_pattern(
                get_ancestor(path, 2),
                &format!("sessions/*/{id}/summary.json"),
            );
            let summary = summary_paths
                .first()
                .map(|summary| read_sidecar(summary))
                .unwrap_or_default();
            let summary = JsonFields::parse(&summary);
            SessionSettings {
                cwd: JsonStr(
                    summary
                        .find_first_field(&["info"])
                        .get_field("cwd")
                        .to_text(),
                )
                .to_non_empty_string(),
                model: JsonStr(summary.find_first_field(&["current_model_id"]).to_text())
                    .to_non_empty_string(),
                turn_requests: Vec::new(),
            }
        })
    }

    fn record_request(
        &mut self,
        line: &LogLine,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<()> {
        let Some(usage) = serde_json::from_str::<Option<InferenceUsage>>(line.ctx.as_json())?
        else {
            return Ok(());
        };
        let prompt = usage.prompt_tokens;
        let output = usage.completion_tokens;
        let cached = usage.cached_prompt_tokens;
        let process_model = self
            .process_models
            .get(&line.pid.unwrap_or_default())
            .cloned();
        let SessionSettings {
            cwd,
            model,
            turn_requests,
        } = self.get_session(&line.sid, path);
        recorder.set_time(line.ts);
        recorder.set_session(SessionRecord {
            name: line.sid.to_string(),
            cwd: cwd.clone(),
            ..SessionRecord::default()
        });
        recorder.clear_model();
        recorder.set_model(
            model
                .as_deref()
                .or(process_model.as_deref())
                .unwrap_or_default(),
        );
        let time = recorder.state.time;
        let key = RecordKey::from_text("grok")
            .with_text(&line.sid)
            .with_number(time)
            .with_number(usage.loop_index.0);
        let started = LoggedTime(
            usage
                .model_elapsed_ms
                .to_nonzero()
                .map(|elapsed| time - elapsed),
        );
        recorder.record_request(
            key,
            ResponseUsage {
                started,
                ..ResponseUsage::from_tokens(TokenCounts::from_prompt_total(
                    prompt.0, output.0, cached.0, 0,
                ))
            },
        );
        // The session's own log has the sum of a turn, unless that turn was killed.
        if usage.loop_index == LoggedCount(1) {
            // The previous turn ended before this request began, and this turn ends after it.
            let end = time - (usage.model_elapsed_ms.0 / 2).min(MAX_CLOCK_ERROR_MS);
            for (key, start) in turn_requests.drain(..) {
                recorder.mark_mirror(
                    key,
                    Agent::Grok,
                    Some(&line.sid),
                    start - MAX_CLOCK_ERROR_MS..end,
                );
            }
        }
        turn_requests.push((key, time));
        recorder.mark_mirror(
            key,
            Agent::Grok,
            Some(&line.sid),
            time - MAX_CLOCK_ERROR_MS..i64::MAX,
        );
        Ok(())
    }
}
