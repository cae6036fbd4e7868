//! The block structure of Markdown text. Results are byte ranges and slices of the source, so that
//! an edit can replace exactly the bytes that it targets.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

const COMMENT_START: &str = "<!--";
const COMMENT_END: &str = "-->";
/// A line with more indentation is not a heading.
const MAX_HEADING_INDENT: usize = 3;

/// An ATX heading.
#[derive(Clone, Debug)]
pub struct Heading {
    /// The byte range of the line, including its line ending.
    pub line: Range<usize>,
    pub level: usize,
    /// The source text after the `#` marker.
    pub title: String,
}

/// A code fence or comment that extends to the end of the text.
#[derive(Clone, Debug)]
pub struct UnclosedBlock {
    /// The offset of the line that opens the block.
    pub start: usize,
    /// The delimiter that would close the block.
    pub closer: String,
}

/// The blocks that determine where sections start and end.
#[derive(Clone, Debug, Default)]
pub struct MarkdownStructure {
    /// The headings outside code fences and comments, in source order.
    pub headings: Vec<Heading>,
    pub unclosed_block: Option<UnclosedBlock>,
}

impl MarkdownStructure {
    /// Parses `text[start..]`. All offsets in the result are relative to `text`.
    pub fn parse(text: &str, start: usize) -> Self {
        let mut input = flatten_blocks(&text[start..]);
        // Only an unclosed block extends to the end of this trailer.
        input.push_str("\n\nend");
        let mut structure = Self::default();
        for (event, range) in Parser::new(&input).into_offset_iter() {
            let Event::Start(tag @ (Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::HtmlBlock)) =
                event
            else {
                continue;
            };
            // No line of the input is indented, so each block starts at the start of a line.
            let Some((line_range, line)) = iter_lines(text, start + range.start..text.len()).next()
            else {
                continue;
            };
            let content = line.trim_start();
            match tag {
                Tag::Heading { level, .. } if line.len() - content.len() <= MAX_HEADING_INDENT => {
                    let level = level as usize;
                    let title = content[level..].trim();
                    if !title.is_empty() {
                        structure.headings.push(Heading {
                            line: line_range,
                            level,
                            title: title.into(),
                        });
                    }
                }
                Tag::CodeBlock(_) | Tag::HtmlBlock if range.end == input.len() => {
                    structure.unclosed_block = Some(UnclosedBlock {
                        start: line_range.start,
                        closer: get_closing_delimiter(content).into(),
                    });
                }
                _ => {}
            }
        }
        structure
    }
}

/// Returns a copy of `text`, with the same line offsets, in which no line is indented or starts a
/// list, a block quote, a setext heading or an HTML block other than a comment.
///
/// Those constructs change the meaning of adjacent lines. Without them, a placeholder such as
/// `<details>` cannot hide the next heading, and a section's text parses the same in any context.
fn flatten_blocks(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    for raw_line in text.split_inclusive('\n') {
        let line = raw_line.strip_suffix('\n').unwrap_or(raw_line);
        let content = line.trim().replace('\r', " ");
        let is_significant = content.starts_with(['#', '`', '~'])
            || content.starts_with(COMMENT_START)
            || content.starts_with(COMMENT_END);
        if !is_significant && content.starts_with(|first: char| first.is_ascii()) {
            output.push('x');
            output.push_str(&content[1..]);
        } else {
            output.push_str(&content);
        }
        output.extend(std::iter::repeat_n(' ', line.len() - content.len()));
        output.push_str(&raw_line[line.len()..]);
    }
    output
}

/// Returns the delimiter that closes the comment or code fence that `opening_line` starts.
fn get_closing_delimiter(opening_line: &str) -> &str {
    match opening_line.chars().next() {
        Some(marker @ ('`' | '~')) => {
            let info_string = opening_line.trim_start_matches(marker);
            &opening_line[..opening_line.len() - info_string.len()]
        }
        _ => COMMENT_END,
    }
}

/// Returns the text of an unindented list item without its marker and checkbox, or `None` if `line`
/// is not such an item.
pub fn parse_list_item(line: &str) -> Option<&str> {
    let (marker, text) = line.split_once([' ', '\t'])?;
    // The parser is slow to construct, so lines that cannot start with a marker skip it.
    let is_marker_byte = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_punctuation();
    if marker.is_empty() || !marker.bytes().all(is_marker_byte) {
        return None;
    }
    if !matches!(Parser::new(line).next()?, Event::Start(Tag::List(_))) {
        return None;
    }
    // Unlike the parser's task list extension, this accepts a checkbox with no space after it.
    let text = text.trim_start();
    let after_checkbox = ["[ ]", "[x]", "[X]"]
        .iter()
        .find_map(|checkbox| text.strip_prefix(checkbox));
    Some(after_checkbox.unwrap_or(text).trim())
}

/// Returns the cells of a table row without emphasis, or `None` if `line` is not a row.
///
/// The parser's table extension is not used, because agents often omit the delimiter row.
pub fn parse_table_row(line: &str) -> Option<Vec<String>> {
    let row = line.trim().strip_prefix('|')?.replace("\\|", "¦");
    let cells = row.strip_suffix('|').unwrap_or(&row).split('|');
    Some(
        cells
            .map(|cell| cell.trim().trim_matches('*').replace('¦', "|"))
            .collect(),
    )
}

/// Returns `text` without comments and surrounding whitespace, with LF line endings.
pub fn strip_comments(mut text: &str) -> String {
    let mut output = String::new();
    while let Some((before, rest)) = text.split_once(COMMENT_START)
        && let Some((_, after)) = rest.split_once(COMMENT_END)
    {
        output += before;
        text = after;
    }
    (output + text).trim().replace("\r\n", "\n")
}

/// Returns the number, starting at 1, of the line that contains `offset`.
pub fn get_line_number(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

/// Returns each line in `range`, without trailing whitespace, and its byte range including the line
/// ending.
pub fn iter_lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
    let ends = memchr::memchr_iter(b'\n', &text.as_bytes()[range.clone()])
        .map(move |index| range.start + index + 1);
    let line_ranges = ends.chain([range.end]).scan(range.start, |start, end| {
        Some(std::mem::replace(start, end)..end)
    });
    line_ranges
        .filter(|line_range| !line_range.is_empty())
        .map(|line_range| (line_range.clone(), text[line_range].trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_titles(text: &str) -> Vec<String> {
        let headings = MarkdownStructure::parse(text, 0).headings;
        headings.into_iter().map(|heading| heading.title).collect()
    }

    #[test]
    fn only_fences_and_comments_hide_headings() {
        for text in [
            "<details>\n## A",
            "Title\n---\n## A",
            "> # Quoted\n- # Item\n    # Code\n## A",
            "- Step\n  ```sh\n# comment\n  ```\n## A",
            "<!--\r\n# Hidden\r\n-->\r\n## A\r\n",
        ] {
            assert_eq!(list_titles(text), ["A"], "{text}");
        }
    }

    #[test]
    fn reports_start_and_closer_of_unclosed_block() {
        for (text, expected) in [
            ("a\n ````md\n```\n", Some((2, "````"))),
            ("a\n<!-- b", Some((2, "-->"))),
            ("~~~\n~~~", None),
            ("<!--\n-->", None),
        ] {
            let block = MarkdownStructure::parse(text, 0).unclosed_block;
            let actual = block.as_ref().map(|block| (block.start, &*block.closer));
            assert_eq!(actual, expected, "{text}");
        }
    }

    #[test]
    fn parses_unindented_list_items() {
        for line in ["- a", "* [x] a", "+ [ ]a", "0002. a", "1) a "] {
            assert_eq!(parse_list_item(line), Some("a"), "{line}");
        }
        for line in ["  - a", "-a b", "**b** a", "1.5 a", "> - a", "* * *"] {
            assert_eq!(parse_list_item(line), None, "{line}");
        }
    }
}
