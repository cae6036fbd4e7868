//! Renders the lines of one hunk.

use std::ops::Range;

use maud::{Html, html};
use rowel_history::format::pluralize;
use rowel_runner::{DiffLine, DiffLineKind};

use super::syntax::{PageHighlighter, Token};

/// A longer line is truncated.
const MAX_LINE_CHAR_COUNT: usize = 2000;
/// The style sheet defers the layout of each chunk of this size until it nears the window.
const CHUNK_LINE_COUNT: usize = 200;

/// How the lines of one file are rendered.
pub struct HunkOptions<'o> {
    pub path: &'o str,
    /// False if every line ends with CRLF, which the file's header then says once.
    pub shows_carriage_returns: bool,
}

pub fn render_lines(
    lines: &[DiffLine],
    options: &HunkOptions,
    highlighter: &mut PageHighlighter,
) -> Html {
    // The two sides are tokenized apart, since only one of them may open a string or a comment.
    let mut tokenize_without = |excluded_kind: DiffLineKind| {
        let lines = lines.iter().filter(|line| line.kind != excluded_kind);
        let texts = lines.map(|line| strip_carriage_return(&line.text));
        highlighter.tokenize_lines(options.path, texts).into_iter()
    };
    let has_removed_lines = lines.iter().any(|line| line.kind == DiffLineKind::Removed);
    let mut new_tokens = tokenize_without(DiffLineKind::Removed);
    let mut old_tokens = match has_removed_lines {
        true => tokenize_without(DiffLineKind::Added),
        false => Vec::new().into_iter(),
    };
    let mut take_tokens = |line: &DiffLine| match line.kind {
        DiffLineKind::Added => new_tokens.next(),
        DiffLineKind::Removed => old_tokens.next(),
        DiffLineKind::Context => {
            old_tokens.next();
            new_tokens.next()
        }
    };
    html! {
        @for chunk in lines.chunks(CHUNK_LINE_COUNT) {
            div.chunk.full[chunk.len() == CHUNK_LINE_COUNT] {
                @for (index, line) in chunk.iter().enumerate() {
                    div.diff-line.added[line.kind == DiffLineKind::Added].removed[line.kind == DiffLineKind::Removed] {
                        button type="button" data-old=[line.old_number] data-new=[line.new_number]
                            tabindex=[(index > 0).then_some("-1")] aria-label=(format_button_label(line)) {}
                        code { (render_text(&line.text, &take_tokens(line).unwrap_or_default(), options)) }
                    }
                }
            }
        }
    }
}

fn format_button_label(line: &DiffLine) -> String {
    let adjective = match line.kind {
        DiffLineKind::Added => "added ",
        DiffLineKind::Removed => "removed ",
        DiffLineKind::Context => "",
    };
    let number = line.new_number.or(line.old_number).unwrap_or_default();
    format!("Comment on {adjective}line {number}")
}

fn strip_carriage_return(text: &str) -> &str {
    text.strip_suffix('\r').unwrap_or(text)
}

fn render_text(line: &str, tokens: &[Token], options: &HunkOptions) -> Html {
    let text = strip_carriage_return(line);
    let has_carriage_return = text.len() < line.len();
    let end = match text.len() > MAX_LINE_CHAR_COUNT {
        true => (text.char_indices().nth(MAX_LINE_CHAR_COUNT)).map_or(text.len(), |(end, _)| end),
        false => text.len(),
    };
    let (text, hidden_text) = text.split_at(end);
    let render_range = |range: Range<usize>| render_visibly(text.get(range).unwrap_or_default());
    let mut position = 0;
    html! {
        @for Token { byte_range, css_class } in tokens {
            (render_range(std::mem::replace(&mut position, byte_range.end)..byte_range.start))
            span class=(css_class) { (render_range(byte_range.clone())) }
        }
        (render_range(position..end))
        @if !hidden_text.is_empty() { span.omitted { "… " (pluralize(hidden_text.chars().count(), "more character")) } }
        @if has_carriage_return && options.shows_carriage_returns { span.control { "CR" } }
    }
}

/// Returns true for a character that has no glyph, or that reorders the text around it.
fn is_invisible(character: char) -> bool {
    character.is_control() && character != '\t'
        || matches!(
            character,
            '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
        )
}

/// Renders `text` with the code point of each invisible character, so that code reads as it runs.
pub fn render_visibly(text: &str) -> Html {
    html! {
        @for part in text.split_inclusive(is_invisible) {
            @match part.chars().next_back().filter(|&last| is_invisible(last)) {
                Some(last) => { (&part[..part.len() - last.len_utf8()]) span.control { (format!("U+{:04X}", u32::from(last))) } },
                None => (part),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: HunkOptions = HunkOptions {
        path: "a.ts",
        shows_carriage_returns: true,
    };

    /// Returns the markup of each line's `code` element. A line starts with its diff prefix.
    fn render_code(lines: &[&str]) -> Vec<String> {
        let parse_line = |line: &&str| DiffLine {
            kind: match &line[..1] {
                "+" => DiffLineKind::Added,
                "-" => DiffLineKind::Removed,
                _ => DiffLineKind::Context,
            },
            old_number: None,
            new_number: None,
            text: line[1..].to_owned(),
        };
        let lines: Vec<_> = lines.iter().map(parse_line).collect();
        let markup = render_lines(&lines, &OPTIONS, &mut PageHighlighter::default()).into_string();
        (markup.split("<code>").skip(1))
            .map(|part| part.split_once("</code>").unwrap().0.to_owned())
            .collect()
    }

    #[test]
    fn comment_on_old_side_does_not_affect_new_side() {
        assert_eq!(
            render_code(&["-/* a", "+if", " b", "-if */"]),
            [
                "<span class=\"comment\">/* a</span>",
                "<span class=\"keyword\">if</span>",
                "b",
                "<span class=\"comment\">if */</span>",
            ]
        );
    }

    #[test]
    fn escapes_markup_and_shows_invisible_characters() {
        assert_eq!(
            render_code(&["+\t'<b>\u{202e}é'\r"]),
            [
                "\t<span class=\"string\">'&lt;b&gt;<span class=\"control\">U+202E</span>é'</span>\
              <span class=\"control\">CR</span>"
            ]
        );
    }

    #[test]
    fn truncates_long_line_at_character_boundary() {
        let expected = format!(
            "{}<span class=\"omitted\">… 3 more characters</span>",
            "é".repeat(MAX_LINE_CHAR_COUNT)
        );
        let line = format!("+{}", "é".repeat(MAX_LINE_CHAR_COUNT + 3));
        assert_eq!(render_code(&[&line]), [expected]);
    }
}
