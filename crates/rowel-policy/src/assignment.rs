//! Parses the role of a prompt: the `Execute as` field of its header, and the notice on its last
//! line.

use std::sync::LazyLock;

use regex::Regex;
use rowel_core::StrExt;

use crate::RoleId;

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("each header pattern is a valid regex")
}

/// Matches a line that ends the header: a `Task` heading, a horizontal rule or a top-level heading.
static BODY_MARKER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:#{1,6}[ \t]+Task(?-u:\b)|-{3,}[ \t]*$|#[ \t])"));

/// Matches a line that may start a paragraph of the header: a heading, bold text or a field.
static HEADER_LINE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"^(?:#{1,6}[ \t]|[ \t]*(?:[-*][ \t]+)?(?:\*\*|\*?[A-Za-z][A-Za-z /_-]{0,29}\*?[ \t]*:[ \t]*[^ \t]))",
    )
});

static ROLE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^ *(?:[-*] +)?(?:(?:KEY *COLON|\*\* *KEY *(?:\*\* *COLON|COLON *\*\*))(.*)|\*\* *KEY *COLON(.*)\*\* *$)";
    compile_regex(
        &pattern
            .replace(' ', r"[ \t]")
            .replace("KEY", "(?i-u:execute as)")
            .replace("COLON", "[:：]"),
    )
});

/// Returns the value of each `Execute as` field in the header of `prompt`. [`crate::Roles::single`]
/// selects the role.
pub fn parse_declared_roles(prompt: &str) -> Vec<RoleId> {
    // Most prompts return here, which avoids compiling the regexes.
    if !["xecute as", "xecute As", "XECUTE AS"]
        .iter()
        .any(|key| prompt.contains(key))
    {
        return Vec::new();
    }
    let lines = collapse_code_fences(strip_agent_wrapper(prompt));
    extract_header(&lines)
        .iter()
        .filter_map(|line| parse_role_field(line))
        .collect()
}

/// Returns a one-line `title` without its leading `Execute as` field for `role`, if it has one.
pub fn strip_role_field<'t>(title: &'t str, role: &str) -> &'t str {
    (title.strip_prefix("**Execute as**: "))
        .and_then(|rest| rest.strip_prefix(role)?.strip_prefix(' '))
        .unwrap_or(title)
}

/// Formats the line that states the role of a child agent.
pub fn format_role_notice(role: &RoleId, has_persona: bool) -> String {
    format!(
        "[role: {role}]{}",
        if has_persona {
            ""
        } else {
            " (persona not applied)"
        }
    )
}

/// Returns the role of the notice that is the whole last line of `prompt`, or `None` if there is no
/// notice.
pub fn parse_role_notice(prompt: &str) -> Option<RoleId> {
    let line = strip_agent_wrapper(prompt).trim_end().rsplit('\n').next()?;
    let line = line.strip_suffix(" (persona not applied)").unwrap_or(line);
    line.strip_prefix("[role: ")?
        .strip_suffix(']')?
        .to_owned()
        .try_into()
        .ok()
}

/// Returns `prompt` without the system reminders and the prefix that agents add.
pub fn strip_agent_wrapper(prompt: &str) -> &str {
    const OPENING_TAG: &str = "<system-reminder>";
    const CLOSING_TAG: &str = "</system-reminder>";
    let mut text = prompt.strip_bom();
    while let Some((_, after)) = text
        .trim_start()
        .strip_prefix(OPENING_TAG)
        .and_then(|rest| rest.split_once(CLOSING_TAG))
    {
        text = after;
    }
    while let Some((before, _)) = text
        .trim_end()
        .strip_suffix(CLOSING_TAG)
        .and_then(|rest| rest.rsplit_once(OPENING_TAG))
    {
        text = before;
    }
    text.strip_prefix("Complete assignment thoroughly:")
        .unwrap_or(text)
}

/// Returns the lines of `prompt`, with each fenced code block reduced to its opening line.
fn collapse_code_fences(prompt: &str) -> Vec<&str> {
    let mut open_fence: Option<&str> = None;
    let mut lines = Vec::new();
    for line in prompt.lines() {
        let text = line.trim();
        let (fence_characters, rest) =
            text.split_at(text.len() - text.trim_start_matches(['`', '~']).len());
        match open_fence {
            Some(fence) if fence_characters.starts_with(fence) && rest.is_empty() => {
                open_fence = None
            }
            Some(_) => {}
            None => {
                open_fence = (fence_characters.len() >= 3 && !rest.contains('`'))
                    .then_some(fence_characters);
                lines.push(line);
            }
        }
    }
    lines
}

fn extract_header<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let is_blank = |index: usize| lines[index].trim().is_empty();
    let starts_prose = |&index: &usize| {
        let starts_paragraph = !is_blank(index) && (index == 0 || is_blank(index - 1));
        starts_paragraph
            && !HEADER_LINE.is_match(lines[index])
            && !ROLE_FIELD.is_match(lines[index])
    };
    let body_index = lines.iter().position(|line| BODY_MARKER.is_match(line));
    &lines[..body_index
        .or_else(|| (0..lines.len()).find(starts_prose))
        .unwrap_or(lines.len())]
}

fn parse_role_field(line: &str) -> Option<RoleId> {
    let value = ROLE_FIELD
        .captures(line)?
        .iter()
        .skip(1)
        .flatten()
        .next()?
        .as_str()
        .trim();
    let unquoted = ["`", "**"]
        .iter()
        .find_map(|delimiter| value.strip_prefix(delimiter)?.strip_suffix(delimiter))
        .unwrap_or(value);
    unquoted
        .strip_prefix('@')
        .unwrap_or(unquoted)
        .trim()
        .to_lowercase()
        .try_into()
        .ok()
}
