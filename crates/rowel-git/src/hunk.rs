//! The hunks of a unified diff, with the numbers of their lines.

use serde::Serialize;

use crate::FilePatch;

/// A run of changed lines with its context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DiffHunk {
    /// The line that starts with `@@`.
    pub header: String,
    /// The lines, without git's notes on a missing final newline.
    pub lines: Vec<DiffLine>,
}

/// One line of a hunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffLine {
    /// Which files contain the line.
    pub kind: DiffLineKind,
    /// The number in the old file, from 1. `None` for an added line.
    pub old_number: Option<usize>,
    /// The number in the new file, from 1. `None` for a removed line.
    pub new_number: Option<usize>,
    /// The content without the prefix and the line feed. A carriage return is kept.
    pub text: String,
}

/// Which files contain a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiffLineKind {
    /// Both files.
    Context,
    /// Only the new file.
    Added,
    /// Only the old file.
    Removed,
}

impl FilePatch {
    /// Returns the hunks. A binary file and a change of only the mode have none.
    pub fn parse_hunks(&self) -> Vec<DiffHunk> {
        parse_hunks(&self.text)
    }

    /// Returns true if git has not compared the file's lines.
    pub fn is_binary(&self) -> bool {
        let mut header = self
            .text
            .lines()
            .take_while(|line| !line.starts_with("@@ "));
        header.any(|line| line.starts_with("Binary files "))
    }
}

/// Returns the first old and the first new line number of a hunk, or `None` for another line.
fn parse_header(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let parse_start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    parse_start(old).zip(parse_start(new))
}

fn parse_hunks(patch: &str) -> Vec<DiffHunk> {
    let mut hunks = Vec::new();
    let (mut old_number, mut new_number) = (0, 0);
    for line in patch.split_terminator('\n') {
        if let Some(numbers) = parse_header(line) {
            (old_number, new_number) = numbers;
            hunks.push(DiffHunk {
                header: line.to_owned(),
                lines: Vec::new(),
            });
            continue;
        }
        let Some(hunk) = hunks.last_mut() else {
            continue;
        };
        let (kind, text) = match line.split_at_checked(1) {
            Some(("+", text)) => (DiffLineKind::Added, text),
            Some(("-", text)) => (DiffLineKind::Removed, text),
            Some((" ", text)) => (DiffLineKind::Context, text),
            // With `diff.suppressBlankEmpty`, an empty line of context has no prefix.
            _ if line.is_empty() => (DiffLineKind::Context, line),
            _ => continue,
        };
        let is_old = kind != DiffLineKind::Added;
        let is_new = kind != DiffLineKind::Removed;
        hunk.lines.push(DiffLine {
            kind,
            old_number: is_old.then_some(old_number),
            new_number: is_new.then_some(new_number),
            text: text.to_owned(),
        });
        old_number += usize::from(is_old);
        new_number += usize::from(is_new);
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lines_whose_content_resembles_headers() {
        let patch = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -3,3 +3,3 @@ fn é()\n keep\r\n\n\
                     --- a/x\n+@@ -9 +9 @@\n@@ -20 +20,0 @@\n-last\n\\ No newline at end of file\n";
        let hunks = parse_hunks(patch);
        let lines: Vec<_> = (hunks.iter().flat_map(|hunk| &hunk.lines))
            .map(|line| (line.old_number, line.new_number, &*line.text))
            .collect();
        assert_eq!(hunks.len(), 2);
        assert_eq!(
            lines,
            [
                (Some(3), Some(3), "keep\r"),
                (Some(4), Some(4), ""),
                (Some(5), None, "-- a/x"),
                (None, Some(5), "@@ -9 +9 @@"),
                (Some(20), None, "last"),
            ]
        );
    }
}
