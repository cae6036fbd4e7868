//! Syntax highlighting, as CSS classes. The content security policy forbids inline styles.

use std::collections::HashMap;
use std::ops::Range;

use synoptic::{Highlighter, TokOpt};

/// A page highlights this much text, which bounds its rendering time. The rest is plain.
const MAX_PAGE_BYTES: usize = 512 << 10;
/// A longer line is generated or minified, and is not highlighted.
const MAX_LINE_BYTES: usize = 500;
/// With this width, a token has the same length as its source text.
const TAB_WIDTH: usize = 1;

/// A highlighted part of a line.
#[derive(Debug, PartialEq, Eq)]
pub struct Token {
    pub byte_range: Range<usize>,
    pub css_class: &'static str,
}

/// Highlights the hunks of one page.
#[derive(Default)]
pub struct PageHighlighter {
    /// A clone of a language's rules starts with empty regex caches, so files share one.
    highlighters_by_language: HashMap<String, Option<Highlighter>>,
    highlighted_byte_count: usize,
}

impl PageHighlighter {
    /// Returns the tokens of each of `lines`, which are consecutive lines of the file at `path`.
    ///
    /// The result is empty if the language is unknown or the page has reached its limit.
    pub fn tokenize_lines<'l>(
        &mut self,
        path: &str,
        lines: impl Iterator<Item = &'l str>,
    ) -> Vec<Vec<Token>> {
        let highlighter = (self.highlighters_by_language)
            .entry(get_language_key(path))
            .or_insert_with_key(|key| {
                synoptic::from_extension(key, TAB_WIDTH)
                    .filter(|highlighter| !highlighter.atom_def.is_empty())
            });
        let Some(highlighter) = highlighter else {
            return Vec::new();
        };
        let lines: Vec<String> = lines
            .map(|line| {
                if line.len() > MAX_LINE_BYTES {
                    ""
                } else {
                    line
                }
            })
            .map_while(|line| {
                self.highlighted_byte_count += line.len();
                (self.highlighted_byte_count <= MAX_PAGE_BYTES).then(|| line.to_owned())
            })
            .collect();
        highlighter.run(&lines);
        (lines.iter().enumerate())
            .map(|(index, line)| convert_tokens(highlighter.line(index, line)))
            .collect()
    }
}

/// Returns the name by which synoptic knows the language of `path`.
fn get_language_key(path: &str) -> String {
    let name = crate::components::get_last_segment(path).to_ascii_lowercase();
    let extension = name.rsplit('.').next().unwrap_or_default();
    let key = match (name.as_str(), extension) {
        ("cargo.lock" | "uv.lock" | "poetry.lock" | "pipfile", _) => "toml",
        ("gemfile" | "rakefile", _) => "rb",
        ("cmakelists.txt", _) => "cmake",
        (_, "vue" | "svelte") => "html",
        (_, "svg") => "xml",
        (_, "pl") => "perl",
        _ if name.starts_with("dockerfile.") => "dockerfile",
        _ => extension,
    };
    key.to_owned()
}

fn convert_tokens(tokens: Vec<TokOpt>) -> Vec<Token> {
    let mut end = 0;
    let convert = |token| {
        let (text, css_class) = match token {
            TokOpt::Some(text, kind) => (text, get_css_class(&kind)),
            TokOpt::None(text) => (text, None),
        };
        end += text.len();
        Some(Token {
            byte_range: end - text.len()..end,
            css_class: css_class?,
        })
    };
    tokens.into_iter().filter_map(convert).collect()
}

fn get_css_class(token_kind: &str) -> Option<&'static str> {
    Some(match token_kind {
        "keyword" | "tag" | "heading" | "header" | "table" => "keyword",
        "string" | "character" | "block" | "link" => "string",
        "comment" | "quote" => "comment",
        "digit" | "boolean" | "key" | "attribute" => "constant",
        "function" | "macro" => "function",
        "struct" | "namespace" => "type",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_tokens<'t>(path: &str, text: &'t str) -> Vec<(&'static str, &'t str)> {
        let tokens = PageHighlighter::default().tokenize_lines(path, text.lines());
        let lines = text.lines().zip(tokens);
        lines
            .flat_map(|(line, tokens)| {
                (tokens.into_iter()).map(move |token| (token.css_class, &line[token.byte_range]))
            })
            .collect()
    }

    #[test]
    fn highlights_common_languages() {
        for (path, line, expected) in [
            ("src/a.rs", "fn main() {}", ("keyword", "fn")),
            ("a.tsx", "interface Cart {}", ("keyword", "interface")),
            ("a.go", "\t\tdefer close(\"é\")", ("string", "\"é\"")),
            ("A.KT", "val total = 1", ("keyword", "val")),
            ("a.py", "x = 'é'  # vat", ("comment", "# vat")),
            ("Cargo.toml", "edition = \"2024\"", ("string", "\"2024\"")),
            ("Cargo.lock", "version = 4", ("constant", "4")),
            ("ci/Dockerfile", "# base", ("comment", "# base")),
        ] {
            let tokens = list_tokens(path, line);
            assert!(tokens.contains(&expected), "{path}: {tokens:?}");
        }
    }

    #[test]
    fn block_comment_spans_lines() {
        assert_eq!(
            list_tokens("a.ts", "/* a\nif b */"),
            [("comment", "/* a"), ("comment", "if b */")]
        );
    }

    #[test]
    fn unknown_language_and_long_line_have_no_tokens() {
        assert_eq!(list_tokens("notes.txt", "if 1"), []);
        assert_eq!(list_tokens("a.js", &"if (1) ".repeat(100)), []);
    }

    #[test]
    fn highlighting_ends_at_page_limit() {
        let line = format!("//{}", "x".repeat(254));
        let mut highlighter = PageHighlighter {
            highlighted_byte_count: MAX_PAGE_BYTES - 2 * line.len(),
            ..PageHighlighter::default()
        };
        let tokens = highlighter.tokenize_lines("a.go", [line.as_str(); 3].into_iter());
        assert_eq!(tokens.len(), 2);
    }
}
