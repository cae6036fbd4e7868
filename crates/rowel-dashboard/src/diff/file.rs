//! Renders the header and the hunks of one changed file.

use std::ops::Range;

use maud::{Html, html};
use rowel_runner::{ChangeKind, DiffLine, FileDiff, TestFileChange};

use super::hunk::{HunkOptions, render_lines, render_visibly};
use super::render_line_counts;
use super::syntax::PageHighlighter;
use crate::components::{get_last_segment, render_badge};

const GENERATED_SUFFIXES: [&str; 6] = [
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
];

fn iter_lines(file: &FileDiff) -> impl Iterator<Item = &DiffLine> {
    file.hunks.iter().flat_map(|hunk| &hunk.lines)
}

pub fn count_lines(file: &FileDiff) -> usize {
    file.hunks.iter().map(|hunk| hunk.lines.len()).sum()
}

/// Returns true for a lock file or a minified file, which a reviewer rarely reads.
pub fn starts_collapsed(file: &FileDiff) -> bool {
    let name = get_last_segment(&file.path);
    (GENERATED_SUFFIXES.iter()).any(|suffix| name.ends_with(suffix))
}

fn uses_crlf(file: &FileDiff) -> bool {
    !file.hunks.is_empty() && iter_lines(file).all(|line| line.text.ends_with('\r'))
}

pub fn render_file_header(file: &FileDiff, flags: &[TestFileChange]) -> Html {
    let is_flagged = |flag: &&TestFileChange| {
        flag.path == file.path || Some(&flag.path) == file.old_path.as_ref()
    };
    html! {
        span.file-path {
            @if let Some(old_path) = &file.old_path { span.dim { (render_visibly(old_path)) " → " } }
            (render_visibly(&file.path))
        }
        @match file.kind {
            ChangeKind::Added => (render_badge("added")),
            ChangeKind::Deleted => (render_badge("deleted")),
            ChangeKind::Modified => @if file.old_path.is_some() { (render_badge("renamed")) },
        }
        @if file.is_binary { (render_badge("binary")) }
        @if uses_crlf(file) { (render_badge("CRLF")) }
        @for flag in flags.iter().filter(is_flagged) { (render_badge(flag.kind)) }
        (render_line_counts(std::slice::from_ref(file)))
    }
}

/// Renders the lines whose indices among all lines of `file` are in `range`.
pub fn render_hunks(
    file: &FileDiff,
    range: Range<usize>,
    highlighter: &mut PageHighlighter,
) -> Html {
    let options = HunkOptions {
        path: &file.path,
        shows_carriage_returns: !uses_crlf(file),
    };
    let mut end = 0;
    let hunks = file.hunks.iter().filter_map(|hunk| {
        let start = end;
        end += hunk.lines.len();
        let [first, last] = [range.start, range.end].map(|index| index.clamp(start, end) - start);
        (first < last).then(|| (&hunk.header, &hunk.lines[first..last]))
    });
    html! {
        @for note in list_notes(file) { p.diff-note { (note) } }
        @for (header, lines) in hunks {
            div.hunk { div.hunk-header { (render_visibly(header.trim_end())) } (render_lines(lines, &options, highlighter)) }
        }
    }
}

/// Returns what the lines of `file` do not show.
fn list_notes(file: &FileDiff) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((old_mode, new_mode)) = &file.mode_change {
        notes.push(format!("The mode changes from {old_mode} to {new_mode}."));
    }
    if file.is_binary {
        notes.push("The file is binary or larger than 10 MiB, so its content is not shown.".into());
    } else if file.hunks.is_empty() {
        notes.push(match file.kind {
            ChangeKind::Modified => "The content is unchanged.".into(),
            ChangeKind::Added | ChangeKind::Deleted => "The file is empty.".into(),
        });
    }
    if file.patch.contains(char::REPLACEMENT_CHARACTER) {
        notes.push("Bytes that are not UTF-8 are shown as �.".into());
    }
    if file.kind == ChangeKind::Modified {
        notes.extend(describe_final_newline(&file.patch).map(String::from));
    }
    notes
}

/// Describes a change of the final newline, in which the two last lines can look the same.
fn describe_final_newline(patch: &str) -> Option<&'static str> {
    let get_marked_prefix =
        |(index, _): (usize, &str)| patch[..index].rsplit('\n').next()?.chars().next();
    let prefixes: Vec<_> = (patch.match_indices("\n\\ "))
        .filter_map(get_marked_prefix)
        .collect();
    match prefixes[..] {
        ['-'] => Some("The file gains a final newline."),
        ['+'] => Some("The file loses its final newline."),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_change_of_final_newline_is_described() {
        const MARKER: &str = "\\ No newline at end of file\n";
        for (patch, expected) in [
            (
                format!("@@\n-a\n{MARKER}+a\n"),
                Some("The file gains a final newline."),
            ),
            (
                format!("@@\n-a\n+a\n{MARKER}"),
                Some("The file loses its final newline."),
            ),
            (format!("@@\n-a\n{MARKER}+b\n{MARKER}"), None),
            (format!("@@\n-a\n b\n{MARKER}"), None),
            ("@@\n-a\n+\\ b\n".to_owned(), None),
        ] {
            assert_eq!(describe_final_newline(&patch), expected, "{patch}");
        }
    }
}
