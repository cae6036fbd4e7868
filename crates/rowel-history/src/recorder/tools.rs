//! Extracts the kind and target of a tool call, for every agent.

use std::borrow::Cow;

use crate::json::{BoundedList, JsonFields, LossyStr, RawJson};
use crate::records::ToolKind;

const COMMAND_KEYS: &[&str] = &["command", "cmd", "CommandLine"];
const DIRECTORY_KEYS: &[&str] = &["workdir", "cwd", "Cwd", "dir_path", "directory"];
const PATH_KEYS: &[&str] = &[
    "file_path",
    "filePath",
    "path",
    "absolute_path",
    "target_file",
    "notebook_path",
    "AbsolutePath",
    "TargetFile",
];
const QUERY_KEYS: &[&str] = &[
    "pattern",
    "query",
    "url",
    "Pattern",
    "Query",
    "Url",
    "path",
    "dir_path",
    "target_directory",
    "DirectoryPath",
];
const SUBAGENT_TASK_KEYS: &[&str] = &[
    "description",
    "task_name",
    "subagent_type",
    "agent_name",
    "label",
    "task",
];

pub fn classify_tool(tool: &str) -> ToolKind {
    match &*tool.to_ascii_lowercase().replace('_', "") {
        "bash" | "shell" | "exec" | "execcommand" | "shellcommand" | "localshell"
        | "container.exec" | "runshellcommand" | "runterminalcommand" | "runterminalcmd"
        | "runcommand" | "powershell" | "pwsh" => ToolKind::Shell,
        "read" | "readfile" | "viewfile" | "notebookread" => ToolKind::Read,
        "edit"
        | "multiedit"
        | "write"
        | "notebookedit"
        | "applypatch"
        | "patch"
        | "replace"
        | "writefile"
        | "editfile"
        | "searchreplace"
        | "writetofile"
        | "replacefilecontent"
        | "multireplacefilecontent"
        | "astedit"
        | "strreplaceeditor"
        | "deletefile" => ToolKind::Edit,
        "grep" | "glob" | "ls" | "list" | "find" | "listdir" | "listdirectory" | "grepsearch"
        | "grepfiles" | "searchfilecontent" | "findbyname" | "astgrep" | "readmanyfiles" => {
            ToolKind::Search
        }
        "webfetch" | "websearch" | "fetch" | "googlewebsearch" | "searchweb" | "readurlcontent" => {
            ToolKind::Web
        }
        "agent" | "task" | "subagent" | "spawnagent" | "spawnsubagent" | "invokeagent"
        | "invokesubagent" | "sessionsspawn" | "delegatetoagent" => ToolKind::Subagent,
        "todowrite" | "todo" | "writetodos" | "updateplan" | "taskcreate" | "taskupdate" => {
            ToolKind::Todo
        }
        "wait" | "waitagent" | "writestdin" | "taskoutput" | "bashoutput" | "process"
        | "commandstatus" | "sleep" | "askuserquestion" | "askuser" | "ask" | "question"
        | "requestuserinput" | "exitplanmode" => ToolKind::Wait,
        _ => ToolKind::Other,
    }
}

/// Returns whether `tool`, of the kind [`ToolKind::Wait`], prompts the user for input.
pub fn is_question_tool(tool: &str) -> bool {
    let tool = tool.to_lowercase();
    tool.starts_with("ask") || tool.ends_with("question") || tool.ends_with("input")
}

/// Returns the command, path or query in `arguments`, which are JSON or, for a patch, plain text.
pub fn parse_target(kind: ToolKind, arguments: &str, cwd: Option<&str>) -> String {
    match JsonFields::parse(arguments) {
        fields if kind == ToolKind::Edit && fields.0.is_empty() => list_patched_files(arguments),
        fields => extract_target(kind, &fields, cwd),
    }
}

pub fn extract_target(kind: ToolKind, fields: &JsonFields, cwd: Option<&str>) -> String {
    let get_text = |names| decode_string(fields.find_first_field(names));
    match kind {
        ToolKind::Shell => prepend_directory_change(
            parse_command(fields.find_first_field(COMMAND_KEYS)),
            &get_text(DIRECTORY_KEYS),
            cwd,
        ),
        ToolKind::Read => get_text(PATH_KEYS).into_owned(),
        ToolKind::Edit => match get_text(PATH_KEYS) {
            path if !path.is_empty() => path.into_owned(),
            _ => list_patched_files(&get_text(&["patchText", "input", "patch"])),
        },
        ToolKind::Search | ToolKind::Web => get_text(QUERY_KEYS).into_owned(),
        ToolKind::Subagent => get_text(SUBAGENT_TASK_KEYS).into_owned(),
        ToolKind::Todo => format_todo_arguments(fields),
        ToolKind::Wait | ToolKind::Script | ToolKind::Other => String::new(),
    }
}

/// Returns the text of `value`. Antigravity JSON-encodes some strings twice.
fn decode_string(value: RawJson<'_>) -> Cow<'_, str> {
    let text = value.to_text();
    let inner = text
        .starts_with('"')
        .then(|| serde_json::from_str::<String>(&text).ok())
        .flatten();
    inner.map_or(text, Cow::Owned)
}

/// Returns a command line from a string or an argument list.
pub fn parse_command(value: RawJson<'_>) -> String {
    let Some(words) = value
        .as_json()
        .starts_with('[')
        .then(|| value.parse::<BoundedList<LossyStr>>())
        .flatten()
    else {
        return decode_string(value).into_owned();
    };
    match &words[..] {
        [_shell, flag, script] if matches!(&**flag, "-c" | "-lc" | "-Command") => {
            script.to_string()
        }
        _ => shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default(),
    }
}

/// Prepends `cd` if `directory` differs from `cwd`, so that equal commands in different directories
/// stay distinct.
pub fn prepend_directory_change(command: String, directory: &str, cwd: Option<&str>) -> String {
    let directory = directory.trim_end_matches('/');
    let Some(cwd) = cwd.map(|cwd| cwd.trim_end_matches('/')) else {
        return command;
    };
    if directory.is_empty() || directory == "." || directory == cwd {
        return command;
    }
    let directory = directory
        .strip_prefix(cwd)
        .and_then(|rest| rest.strip_prefix('/'))
        .unwrap_or(directory);
    format!("cd {directory} && {command}")
}

/// Returns the paths in `patch`, one per line.
pub fn list_patched_files(patch: &str) -> String {
    let is_line_start = |&index: &usize| index == 0 || patch.as_bytes()[index - 1] == b'\n';
    let asterisk_indexes = memchr::memchr_iter(b'*', patch.as_bytes()).filter(is_line_start);
    let files = asterisk_indexes.filter_map(|index| {
        Some(
            patch[index..]
                .strip_prefix("*** ")?
                .lines()
                .next()?
                .split_once(" File: ")?
                .1,
        )
    });
    files.collect::<Vec<_>>().join("\n")
}

/// Formats one `STATUS<TAB>ITEM` line per item. Claude's task tools identify an item as `#NUMBER`.
fn format_todo_arguments(fields: &JsonFields) -> String {
    match fields
        .find_first_field(&["todos", "plan"])
        .parse::<BoundedList<JsonFields>>()
    {
        Some(items) => format_todo_list(&items),
        None => match (
            fields.find_first_field(&["taskId"]).to_text(),
            fields.find_first_field(&["subject"]).to_text(),
        ) {
            (id, _) if !id.is_empty() => {
                format!("{}\t#{id}", fields.find_first_field(&["status"]).to_text())
            }
            (_, subject) if !subject.is_empty() => {
                format!("created\t{}", subject.replace('\n', " "))
            }
            _ => String::new(),
        },
    }
}

pub fn format_todo_list(items: &[JsonFields]) -> String {
    let format_item = |item: &JsonFields| {
        let name = item
            .find_first_field(&["content", "step", "description", "title"])
            .to_text();
        format!(
            "{}\t{}",
            item.find_first_field(&["status"]).to_text(),
            name.replace('\n', " ")
        )
    };
    items.iter().map(format_item).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extracts_target_from_each_argument_format() {
        for (tool, arguments, target) in [
            (
                "Bash",
                r#"{"command":"make","description":"Build"}"#,
                "make",
            ),
            (
                "shell",
                r#"{"command":["bash","-lc","make -j2"],"workdir":"/shop/"}"#,
                "make -j2",
            ),
            (
                "shell",
                r#"{"command":["rg","two words"]}"#,
                "rg 'two words'",
            ),
            (
                "exec_command",
                r#"{"cmd":"make","workdir":"/shop/web"}"#,
                "cd web && make",
            ),
            (
                "run_command",
                r#"{"CommandLine":"\"make lint\""}"#,
                "make lint",
            ),
            (
                "apply_patch",
                "*** Begin Patch\n*** Update File: a.py\n+x\n*** Add File: b.py",
                "a.py\nb.py",
            ),
            (
                "apply_patch",
                r#"{"patchText":"*** Delete File: a.py"}"#,
                "a.py",
            ),
            (
                "update_plan",
                r#"{"plan":[{"step":"Test","status":"completed"}]}"#,
                "completed\tTest",
            ),
            (
                "TaskUpdate",
                r#"{"taskId":"2","status":"in_progress"}"#,
                "in_progress\t#2",
            ),
        ] {
            assert_eq!(
                parse_target(classify_tool(tool), arguments, Some("/shop")),
                target,
                "{tool}"
            );
        }
    }
}
