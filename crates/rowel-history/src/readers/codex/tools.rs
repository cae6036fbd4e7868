//! Codex's tool calls: direct calls, processes that outlive a call, and commands in JavaScript
//! scripts.

use std::sync::LazyLock;

use regex::Regex;
use rowel_core::redact_secrets;
use serde::{Deserialize, Serialize};

use super::schema::Payload;
use crate::json::{JsonFields, JsonStr, LoggedTime};
use crate::recorder::{
    CallOrigin, LogRecorder, ToolCallHeader, ToolOutput, parse_number_after, tools,
};
use crate::records::{RecordKey, ToolKind, ToolOutcome};

const MAX_PROCESS_COUNT: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct ToolCallTracker {
    script: Option<PendingScript>,
    /// Commands that were still running when their call returned, by process id.
    running: Vec<(i64, RecordKey)>,
    /// The keys of the open `write_stdin` call and of the command that it polls.
    polling: Option<(RecordKey, RecordKey)>,
}

#[derive(Serialize, Deserialize)]
struct PendingScript {
    key: RecordKey,
    started: i64,
    /// The redacted commands parsed from its source. Cleared once the log lists the executed
    /// commands.
    steps: Vec<(ToolKind, String)>,
}

impl ToolCallTracker {
    pub fn record_call(&mut self, item: &Payload, scope: RecordKey, recorder: &mut LogRecorder) {
        let arguments = [item.arguments, item.input, item.action]
            .into_iter()
            .find(|raw| !raw.is_null());
        let arguments = arguments.unwrap_or_default().to_text();
        // Local models restart their call numbering in each response.
        let scope = if item.call_id.len() < 12 {
            scope
        } else {
            RecordKey::from_text("codex")
        };
        let key = scope.with_text(&item.call_id).with_text(&arguments);
        let call = ToolCallHeader {
            key,
            id: &item.call_id,
            tool: item.name.unwrap_or("local_shell"),
            request: None,
        };
        match call.tool {
            "exec" if *item.kind == *"custom_tool_call" => {
                let steps = parse_script_steps(&arguments, recorder.get_session().cwd.as_deref());
                self.script = Some(PendingScript {
                    key,
                    started: recorder.state.time,
                    steps,
                });
                return recorder.record_call_with_target(
                    call,
                    ToolKind::Script,
                    "",
                    CallOrigin::Model,
                );
            }
            "write_stdin" => {
                let process = JsonFields::parse(&arguments)
                    .find_first_field(&["session_id"])
                    .parse();
                let command = self.running.iter().find(|(id, _)| Some(*id) == process);
                self.polling = command.map(|&(_, command)| (key, command));
            }
            _ => {}
        }
        recorder.record_call(call, &arguments);
    }

    pub fn record_output(&mut self, item: &Payload, recorder: &mut LogRecorder) {
        let Some(key) = recorder.find_open_call(&item.call_id) else {
            return recorder.mark_request_start();
        };
        if let Some(script) = self.script.take_if(|script| script.key == key) {
            script.record_steps(&item.get_output(), recorder);
        }
        let output = item.get_output();
        let header = output
            .get_prefix()
            .split("Output:")
            .next()
            .unwrap_or_default();
        if header.starts_with('{') && header.contains("output") {
            return record_legacy_result(&item.call_id, &output, recorder);
        }
        let code = parse_number_after(header, "exited with code")
            .or_else(|| parse_number_after(header, "Exit code:"));
        let outcome = match (code, parse_number_after(header, "running with session ID")) {
            (Some(code), _) => ToolOutcome::from_is_error(code != 0),
            (_, Some(process)) => {
                if self.running.iter().all(|(id, _)| *id != process) {
                    self.running.insert(0, (process, key));
                    self.running.truncate(MAX_PROCESS_COUNT);
                }
                ToolOutcome::Unknown
            }
            _ => parse_outcome(header),
        };
        if let Some((_, command)) = self.polling.take_if(|(poll, _)| *poll == key) {
            recorder.set_call_outcome(command, outcome);
        }
        recorder.record_result(
            &item.call_id,
            outcome,
            &output.slice_after_marker("Output:"),
        );
    }

    /// Records an `item_completed` event for a command or an edit.
    pub fn record_completed_item(&mut self, event: &Payload, recorder: &mut LogRecorder) {
        let item = JsonFields::parse(event.item.as_json());
        let get_text = |name| item.find_first_field(&[name]).to_text();
        let (kind, target) = match &*get_text("type") {
            "CommandExecution" => {
                let command = tools::parse_command(item.find_first_field(&["command"]));
                let directory = get_text("cwd");
                let directory = directory.trim_start_matches("file://");
                (
                    ToolKind::Shell,
                    tools::prepend_directory_change(
                        command,
                        directory,
                        recorder.get_session().cwd.as_deref(),
                    ),
                )
            }
            "FileChange" => {
                let files = JsonFields::parse(item.find_first_field(&["changes"]).as_json());
                (
                    ToolKind::Edit,
                    files
                        .0
                        .iter()
                        .map(|(path, _)| &**path)
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            }
            _ => return,
        };
        let outcome = match (
            item.find_first_field(&["exit_code"]).parse::<i64>(),
            &*get_text("status"),
        ) {
            (_, "declined") => ToolOutcome::Stopped,
            (Some(code), _) => ToolOutcome::from_is_error(code != 0),
            (None, status) => ToolOutcome::from_is_error(status == "failed"),
        };
        let id = get_text("id");
        // A direct call's record has the call's id. One that a script made has an id of its own.
        if let Some(call) = recorder.find_open_call(&id) {
            return recorder.set_call_outcome(call, outcome);
        }
        if id.starts_with("exec-") || self.script.is_some() {
            if let Some(script) = &mut self.script {
                script.steps.clear();
            }
            let output = ToolOutput::from(item.find_first_field(&["aggregated_output", "stdout"]));
            record_nested_call(
                RecordKey::from_text("codex").with_text(&id),
                (kind, &target),
                event.started_at_ms,
                (outcome, &output),
                recorder,
            );
        }
    }
}

fn parse_outcome(header: &str) -> ToolOutcome {
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| header.contains(phrase));
    if contains_any(&["aborted by user", "rejected by user"]) || header == "aborted" {
        ToolOutcome::Stopped
    } else {
        ToolOutcome::from_is_error(contains_any(&[
            "verification failed",
            "Script failed",
            "execution error",
            "failed in sandbox",
        ]))
    }
}

/// Records a result of older versions, which wrap the output and the exit code in JSON.
fn record_legacy_result(id: &str, wrapped: &ToolOutput, recorder: &mut LogRecorder) {
    // With the default formatting, the output need not be decoded.
    if let Some((output, rest)) =
        wrapped.extract_inner_string(r#"{\"output\":\""#, r#"\",\"metadata\":{"#)
    {
        let code = parse_number_after(rest, r#"\"exit_code\":"#);
        return recorder.record_result(
            id,
            ToolOutcome::from_is_error(code.is_some_and(|code| code != 0)),
            &output,
        );
    }
    let json = &*wrapped.decode_text();
    let fields = JsonFields::parse(json);
    let code = fields
        .find_first_field(&["metadata"])
        .get_field("exit_code")
        .parse::<i64>();
    let output = if code.is_some() {
        fields.find_first_field(&["output"]).into()
    } else {
        json.into()
    };
    recorder.record_result(
        id,
        ToolOutcome::from_is_error(code.is_some_and(|code| code != 0)),
        &output,
    );
}

fn record_nested_call(
    key: RecordKey,
    step: (ToolKind, &str),
    started: LoggedTime,
    result: (ToolOutcome, &ToolOutput),
    recorder: &mut LogRecorder,
) {
    let tool = if step.0 == ToolKind::Shell {
        "exec_command"
    } else {
        "apply_patch"
    };
    let ended = LoggedTime(Some(recorder.state.time));
    recorder.set_time(started);
    // It has no request of its own: the script's request includes its cost.
    recorder.record_call_with_target(
        ToolCallHeader {
            key,
            id: "nested",
            tool,
            request: Some(key),
        },
        step.0,
        step.1,
        CallOrigin::Script,
    );
    recorder.set_time(ended);
    recorder.record_result("nested", result.0, result.1);
}

impl PendingScript {
    /// Pairs the commands in the source with the results in `script_output`, if their counts are
    /// equal.
    fn record_steps(self, script_output: &ToolOutput, recorder: &mut LogRecorder) {
        if self.steps.is_empty() {
            return;
        }
        let script_output = script_output.decode_text();
        let results = script_output
            .lines()
            .map(JsonFields::parse)
            .filter(|fields| !fields.find_first_field(&["exit_code"]).is_null());
        let results: Vec<_> = results.collect();
        let command_count = self
            .steps
            .iter()
            .filter(|(kind, _)| *kind == ToolKind::Shell)
            .count();
        let mut results = results.iter().filter(|_| results.len() == command_count);
        for (index, (kind, target)) in self.steps.iter().enumerate() {
            let result = if *kind == ToolKind::Shell {
                results.next()
            } else {
                None
            };
            let failed =
                result.map(|result| result.find_first_field(&["exit_code"]).as_json() != "0");
            let output = result
                .map(|result| result.find_first_field(&["output"]).into())
                .unwrap_or_default();
            let result = (
                failed.map_or(ToolOutcome::Unknown, ToolOutcome::from_is_error),
                &output,
            );
            record_nested_call(
                self.key.with_number(index as i64),
                (*kind, target),
                LoggedTime(Some(self.started)),
                result,
                recorder,
            );
        }
    }
}

/// Returns the commands and patches that appear as literals in `source`.
fn parse_script_steps(source: &str, cwd: Option<&str>) -> Vec<(ToolKind, String)> {
    static STEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r#"("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"#;
        let build_field_pattern = |name| format!(r#"(?-u:\b){name}["']?[ \n]*:[ \n]*{literal}"#);
        let pattern = format!(
            r"tools\.apply_patch\(|{}(?:[ \n,]*[\x22']?{})?",
            build_field_pattern("cmd"),
            build_field_pattern("workdir")
        );
        Regex::new(&pattern).expect("the Codex tool pattern is a valid regex")
    });
    let decode = |literal: regex::Match| {
        let literal = literal.as_str();
        let as_json = serde_json::from_str::<JsonStr>(literal).map(|text| text.to_string());
        as_json.unwrap_or_else(|_| literal[1..literal.len() - 1].replace("\\'", "'"))
    };
    let to_step = |captures: regex::Captures| match captures.get(1).map(decode) {
        Some(command) => {
            let command = tools::prepend_directory_change(
                command,
                &captures.get(2).map(decode).unwrap_or_default(),
                cwd,
            );
            (ToolKind::Shell, redact_secrets(&command).into_owned())
        }
        None => (
            ToolKind::Edit,
            redact_secrets(&tools::list_patched_files(&source.replace("\\n", "\n"))).into_owned(),
        ),
    };
    STEP_PATTERN
        .captures_iter(source)
        .take(100)
        .map(to_step)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extracts_literal_commands_and_patches_from_script() {
        let source = r#"
            const a = await tools.exec_command({"cmd": "grep \"a\" b", "workdir": "/shop/web"});
            await tools.apply_patch("*** Begin Patch\n*** Update File: a.py\n*** End Patch");
            text(await tools.exec_command({cmd: 'make', workdir: '/shop'}));"#;
        let steps = parse_script_steps(source, Some("/shop"));
        let targets: Vec<_> = steps.iter().map(|(_, target)| target.as_str()).collect();
        assert_eq!(targets, ["cd web && grep \"a\" b", "a.py", "make"]);
    }
}
