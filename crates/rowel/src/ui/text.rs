//! Sanitizes text from logs and models for a terminal or a spreadsheet, and fits it to a width.

use std::borrow::Cow;

use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The width limit for text that is not fitted to the terminal.
pub const MAX_LINE_WIDTH: usize = 200;

/// Returns true for control characters and bidirectional formatting characters.
fn is_unsafe_character(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Sanitizes `text`, and collapses each run of whitespace to one space.
pub fn sanitize_line(text: &str) -> String {
    sanitize_text(text).split_ascii_whitespace().join(" ")
}

/// Removes ANSI escape sequences and unsafe characters from `text`, and keeps its newlines.
pub fn sanitize_text(text: &str) -> String {
    let text = anstream::adapter::strip_str(text)
        .to_string()
        .replace('\t', "    ");
    text.chars()
        .filter(|&c| c == '\n' || !is_unsafe_character(c))
        .collect()
}

/// Replaces each unsafe character except a tab with a visible escape, so that a reviewer sees it.
pub fn escape_unsafe_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c != '\t' && is_unsafe_character(c) {
            escaped.extend(c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Escapes the unsafe characters that JSON allows unescaped. The value is unchanged.
pub fn sanitize_json(json: String) -> String {
    let needs_escape = |c: char| c >= '\u{7f}' && is_unsafe_character(c);
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json;
    }
    json.chars()
        .fold(String::with_capacity(json.len()), |mut escaped, c| {
            if needs_escape(c) {
                escaped.push_str(&format!("\\u{:04x}", c as u32))
            } else {
                escaped.push(c)
            }
            escaped
        })
}

/// Sanitizes a CSV field so that a spreadsheet does not evaluate it as a formula.
pub fn sanitize_csv_field(text: &str) -> String {
    let text = sanitize_line(text);
    if text.starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

/// Returns `text` as one line with Markdown syntax, links and HTML escaped.
pub fn escape_markdown(text: &str) -> String {
    let escape = |c: char| {
        "\\`*_[]<>|~&#"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    sanitize_line(text)
        .chars()
        .flat_map(escape)
        .collect::<String>()
        .replace("://", "\\://")
}

/// Wraps `text` at word boundaries. ANSI escape sequences have zero width.
pub fn wrap_text(text: &str, columns: usize) -> Vec<Cow<'_, str>> {
    textwrap::wrap(
        text,
        textwrap::Options::new(columns).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

/// Truncates `text` to `columns`: a path at its start, and other text at its end.
pub fn truncate_line(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let mut remaining_width = columns.saturating_sub(1) as isize;
    let fits = |c: &char| {
        remaining_width -= c.width().unwrap_or(0) as isize;
        remaining_width >= 0
    };
    if text.contains('/') && !text.contains(' ') {
        let kept_byte_count: usize = text
            .chars()
            .rev()
            .take_while(fits)
            .map(char::len_utf8)
            .sum();
        format!("…{}", &text[text.len() - kept_byte_count..]).into()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

/// Returns the last `max_line_count` lines of `output`, after an ellipsis if there were more.
pub fn get_last_lines(output: &str, max_line_count: usize) -> Vec<String> {
    let output = sanitize_text(output);
    let lines: Vec<_> = output.trim_end().lines().collect();
    let (hidden, shown) = lines.split_at(lines.len().saturating_sub(max_line_count));
    let ellipsis = (!hidden.is_empty()).then(|| "…".to_owned());
    ellipsis
        .into_iter()
        .chain(
            shown
                .iter()
                .map(|line| truncate_line(line, MAX_LINE_WIDTH).into_owned()),
        )
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_control_characters_and_escape_sequences() {
        let input = "\u{1b}[31mred\u{1b}[0m\r\n\u{1b}]0;title\u{7}a\u{9b}b\u{202e}c\u{8}";
        assert_eq!(sanitize_text(input), "red\nabc");
        assert_eq!(sanitize_line(input), "red abc");
        let json = sanitize_json(serde_json::to_string(input).unwrap());
        assert!(!json.contains(is_unsafe_character));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), input);
    }

    #[test]
    fn escapes_spreadsheet_formulas() {
        assert_eq!(
            ["=1+1", " \t@SUM(A1)", "main"].map(sanitize_csv_field),
            ["'=1+1", "'@SUM(A1)", "main"]
        );
    }

    #[test]
    fn truncates_by_display_width_and_keeps_path_suffix() {
        assert_eq!(
            [
                truncate_line("购物车结算", 6),
                truncate_line("/home/dev/shop", 9),
                truncate_line("shop", 4)
            ],
            ["购物…", "…dev/shop", "shop"]
        );
    }
}
