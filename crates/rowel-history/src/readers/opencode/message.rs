//! OpenCode's messages and their parts, in every storage format.

use rowel_core::Agent;
use rowel_core::price::TokenCounts;
use serde::Deserialize;

use crate::json::{
    BoundedList, JsonFields, JsonStr, LoggedCost, LoggedCount, LoggedTime, LossyStr, RawJson,
};
use crate::readers::get_mirror_time_range;
use crate::readers::jsonl::describe_json_error;
use crate::recorder::{LogRecorder, ResponseUsage, ToolCallHeader, ToolOutput};
use crate::records::{RecordKey, SessionRecord, ToolOutcome};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: JsonStr<'a>,
    time: Timestamps,
    #[serde(rename = "modelID")]
    model_id: JsonStr<'a>,
    #[serde(rename = "providerID")]
    provider_id: JsonStr<'a>,
    path: RawJson<'a>,
    tokens: Option<Usage>,
    cost: LoggedCost,
    error: RawJson<'a>,
    summary: RawJson<'a>,
    /// Version 2 keeps these in the message itself.
    model: RawJson<'a>,
    status: JsonStr<'a>,
    text: LossyStr<'a>,
    content: BoundedList<MessagePart<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Timestamps {
    #[serde(alias = "start")]
    created: LoggedTime,
    #[serde(alias = "end")]
    completed: LoggedTime,
    /// In version 2: when a call's arguments were complete and it began to run.
    ran: LoggedTime,
    /// In version 2: when the provider's response ended.
    streamed: LoggedTime,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct MessagePart<'a> {
    #[serde(rename = "type")]
    kind: JsonStr<'a>,
    text: RawJson<'a>,
    synthetic: Option<bool>,
    tokens: Option<Usage>,
    cost: LoggedCost,
    /// The ids that another agent gave to this part, if that agent produced it.
    native: RawJson<'a>,
    id: JsonStr<'a>,
    #[serde(rename = "callID")]
    call_id: JsonStr<'a>,
    #[serde(alias = "name")]
    tool: JsonStr<'a>,
    state: JsonFields<'a>,
    time: Option<Timestamps>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Usage {
    total: LoggedCount,
    input: LoggedCount,
    output: LoggedCount,
    reasoning: LoggedCount,
    cache: CacheUsage,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheUsage {
    read: LoggedCount,
    write: LoggedCount,
}

impl Usage {
    /// Converts the counts. Some versions include reasoning in `output` and some do not; `total`
    /// distinguishes them.
    fn to_token_counts(self) -> TokenCounts {
        let logged = TokenCounts::new(
            self.input.0,
            self.output.0,
            self.cache.read.0,
            self.cache.write.0,
        );
        let reasoning = if logged.get_total() == self.total.0 {
            0
        } else {
            self.reasoning.0
        };
        TokenCounts {
            output: logged.output + reasoning,
            ..logged
        }
    }
}

/// Records a message from its JSON and that of its parts. `kind` is its role where the JSON has
/// none.
pub fn record_message(kind: &str, json: &str, parts: &[String], recorder: &mut LogRecorder) {
    recorder.state.line += 1;
    let mut message: Message = match serde_json::from_str(json) {
        Ok(message) => message,
        Err(error) => return recorder.record_parse_error(&describe_json_error(&error)),
    };
    for part in parts {
        match serde_json::from_str(part) {
            Ok(part) => message.content.0.push(part),
            Err(error) => {
                recorder.record_parse_error(&format!("a part: {}", describe_json_error(&error)))
            }
        }
    }
    if recorder.get_session().cwd.is_none() && !message.path.is_null() {
        recorder.set_session(SessionRecord {
            cwd: JsonStr(message.path.get_field("cwd").to_text()).to_non_empty_string(),
            ..recorder.get_session().clone()
        });
    }
    recorder.set_time(message.time.created);
    // A fork copies messages under new ids, with their times.
    let key = RecordKey::from_text("opencode").with_number(recorder.state.time);
    match message.role.unwrap_or(kind) {
        "model-switched" => recorder.set_model(&message.model.get_field("id").to_text()),
        "user" => {
            recorder.set_model(&message.model.get_field("modelID").to_text());
            let text = extract_text(&message);
            recorder.record_prompt(key.with_text(&text), &text);
        }
        "assistant" => {
            record_response(key, &message, message.summary.as_json() == "true", recorder)
        }
        "compaction" => record_response(
            key,
            &message,
            !matches!(&*message.status, "running" | "failed"),
            recorder,
        ),
        _ => return recorder.state.stats.unknown_count += 1,
    }
    recorder.state.stats.recognized_count += 1;
}

fn extract_text(message: &Message) -> String {
    let parts = message
        .content
        .iter()
        .filter(|part| *part.kind == *"text" && part.synthetic != Some(true));
    let texts: Vec<_> = message
        .text
        .0
        .to_non_empty_string()
        .into_iter()
        .chain(parts.map(|part| part.text.to_text().into()))
        .collect();
    texts.join("\n")
}

fn record_response(
    key: RecordKey,
    message: &Message,
    is_compaction: bool,
    recorder: &mut LogRecorder,
) {
    let Timestamps {
        created,
        completed,
        streamed,
        ..
    } = message.time;
    recorder.set_model(
        message
            .model_id
            .unwrap_or(&message.model.get_field("id").to_text()),
    );
    // Early versions put several steps in one message, which then has only the last one's counts.
    let steps = message
        .content
        .iter()
        .filter_map(|part| Some((part.tokens?.to_token_counts(), part.cost)));
    let mut steps: Vec<_> = steps.collect();
    let tokens = message.tokens.unwrap_or_default().to_token_counts();
    if steps.is_empty() || steps.len() == 1 && tokens.get_total() > 0 {
        steps = vec![(tokens, message.cost)];
    }
    // The counts of a message stay zero until it is completed.
    let has_content = completed.0.is_some()
        && message.error.is_null()
        && message
            .content
            .iter()
            .any(|part| matches!(&*part.kind, "text" | "tool"));
    let calls = message.content.iter().filter(|part| *part.kind == *"tool");
    // A message is completed only after its tools have run, which must not count as model time.
    let first_call = LoggedTime(
        calls
            .clone()
            .filter_map(|call| get_call_timestamps(call).created.0)
            .min(),
    );
    let ended = streamed.or_fallback(first_call).or_fallback(completed);
    for &(tokens, LoggedCost(logged_cost)) in &steps {
        let key = key.with_tokens(tokens);
        recorder.record_request(
            key,
            ResponseUsage {
                started: created,
                ended,
                has_content,
                logged_cost,
                ..ResponseUsage::from_tokens(tokens)
            },
        );
        mark_claude_mirror(key, message, recorder);
    }
    if is_compaction {
        recorder.record_compaction(
            key,
            completed.0.zip(created.0).map(|(end, start)| end - start),
        );
    } else if completed.0.is_some() && recorder.is_text_enabled() {
        let text = extract_text(message);
        recorder.record_response_text(key.with_text(&text), || &text);
    }
    let error = JsonFields::parse(message.error.as_json())
        .find_first_field(&["name", "type"])
        .to_text();
    if !message.error.is_null() && !matches!(&*error, "MessageAbortedError" | "aborted") {
        let data = Some(message.error.get_field("data"))
            .filter(|data| !data.is_null())
            .unwrap_or(message.error);
        recorder.record_provider_error(
            key,
            format!(
                "{} {}",
                JsonFields::parse(data.as_json())
                    .find_first_field(&["statusCode", "status"])
                    .to_text(),
                data.get_field("message").to_text()
            )
            .trim(),
            None,
        );
    }
    for call in calls {
        record_tool_call(
            key,
            steps.first().map(|(tokens, _)| key.with_tokens(*tokens)),
            call,
            created,
            recorder,
        );
    }
}

/// Marks the request `key` as a mirror if its provider runs Claude Code, which logs the same turn.
fn mark_claude_mirror(key: RecordKey, message: &Message, recorder: &mut LogRecorder) {
    if matches!(
        message
            .provider_id
            .unwrap_or(&message.model.get_field("providerID").to_text()),
        "claude-agent" | "claude-code"
    ) {
        let session = message.content.iter().find_map(|part| {
            JsonStr(part.native.get_field("sessionID").to_text()).to_non_empty_string()
        });
        let start = recorder.state.time;
        let time_range = get_mirror_time_range(start, message.time.completed.0.unwrap_or(start));
        recorder.mark_mirror(key, Agent::Claude, session.as_deref(), time_range);
    }
}

fn get_call_timestamps(call: &MessagePart) -> Timestamps {
    call.time
        .or_else(|| call.state.find_first_field(&["time"]).parse())
        .unwrap_or_default()
}

fn record_tool_call(
    message: RecordKey,
    request: Option<RecordKey>,
    call: &MessagePart,
    created: LoggedTime,
    recorder: &mut LogRecorder,
) {
    let id = call.call_id.unwrap_or(&call.id);
    let time_range = get_call_timestamps(call);
    let state = &call.state;
    let status = state.find_first_field(&["status"]).to_text();
    if matches!(&*status, "pending" | "streaming") {
        return;
    }
    recorder.set_time(
        time_range
            .ran
            .or_fallback(time_range.created)
            .or_fallback(created),
    );
    recorder.record_call(
        ToolCallHeader {
            key: message.with_text(id),
            id,
            tool: &call.tool,
            request,
        },
        state.find_first_field(&["input"]).as_json(),
    );
    let output = ToolOutput::from(state.find_first_field(&["output", "error", "content"]));
    let outcome = match (
        &*status,
        state
            .find_first_field(&["metadata"])
            .get_field("exit")
            .parse::<i64>(),
    ) {
        ("completed", code) => ToolOutcome::from_is_error(code.is_some_and(|code| code != 0)),
        ("error", _)
            if ["aborted", "rejected"]
                .iter()
                .any(|word| output.get_prefix().contains(word)) =>
        {
            ToolOutcome::Stopped
        }
        ("error", _) => ToolOutcome::Failed,
        _ => return,
    };
    recorder.set_time(time_range.completed);
    recorder.record_result(id, outcome, &output);
}
