//! The named sections of a task or feature.

use std::ops::Range;

use rowel_core::StrExt;

use super::PlanDocument;
use crate::markdown::{
    Heading, MarkdownStructure, UnclosedBlock, get_line_number, iter_lines, strip_comments,
};

#[derive(Debug)]
pub struct Outline {
    pub level: usize,
    /// The section names, in file order.
    pub sections: &'static [&'static str],
}

pub const TASK_OUTLINE: Outline = Outline {
    level: 3,
    sections: &[
        "Background",
        "Requirements",
        "Acceptance Criteria",
        "Q&A",
        "Design",
        "Plan",
        "Solution",
        "Root Cause",
        "Testing",
        "Review",
        "References",
        "History",
        "Notes",
    ],
};
pub const FEATURE_OUTLINE: Outline = Outline {
    level: 2,
    sections: &[
        "Goal",
        "Scope",
        "Acceptance Criteria",
        "Tasks",
        "Notes",
        "History",
    ],
};

impl Outline {
    pub fn find_section_name(&self, title: &str) -> Option<&'static str> {
        let title = title.trim_matches(['*', ':', ' ']).replace(['_', '-'], " ");
        let title = if title.eq_ignore_ascii_case("ac") {
            "Acceptance Criteria"
        } else {
            &title
        };
        self.sections
            .iter()
            .copied()
            .find(|name| name.eq_ignore_ascii_case(title))
    }
}

/// A non-empty section of a document.
#[derive(Clone, Debug)]
pub struct Section {
    /// The content without comments, never empty.
    pub text: String,
    /// The line number of the heading, starting at 1.
    pub line: usize,
}

/// What a write does with a section's existing content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// The new text replaces the content.
    Replace,
    /// The new text follows the content.
    Append,
}

struct SectionLocation<'d> {
    heading: &'d Heading,
    /// The byte range of the content, without trailing blank lines.
    content: Range<usize>,
}

/// Demotes headings below `level` and closes an unclosed block, so that `text` cannot end its
/// section or hide the next. The result is empty, or ends with a newline.
fn sanitize_section_text(text: &str, level: usize) -> String {
    let text = text.strip_bom().trim_end();
    let text = &text[find_first_nonblank_line(text, 0..text.len()).unwrap_or(0)..];
    let structure = MarkdownStructure::parse(text, 0);
    let marker = "#".repeat(level + 1);
    let mut output = String::new();
    let mut copied_end = 0;
    for heading in &structure.headings {
        if heading.level <= level {
            output += &text[copied_end..heading.line.start];
            output += &format!("{marker} {}\n", heading.title);
            copied_end = heading.line.end;
        }
    }
    output += &text[copied_end..];
    match structure.unclosed_block {
        Some(block) => format!("{output}\n{}\n", block.closer),
        None if output.is_empty() => output,
        None => format!("{}\n", output.trim_end()),
    }
}

/// Returns the offset of the first non-blank line in `range`.
fn find_first_nonblank_line(text: &str, range: Range<usize>) -> Option<usize> {
    iter_lines(text, range)
        .find(|(_, line)| !line.is_empty())
        .map(|(byte_range, _)| byte_range.start)
}

impl PlanDocument {
    /// Returns the unclosed block, and the offset of the first section heading that it hides.
    fn find_unclosed_block(&self) -> Option<(&UnclosedBlock, usize)> {
        let block = self.get_structure().unclosed_block.as_ref()?;
        let is_section_heading = |line: &str| {
            line.starts_with("##")
                && self
                    .outline
                    .find_section_name(line.trim_start_matches('#'))
                    .is_some()
        };
        let (hidden_line, _) = iter_lines(&self.text, block.start..self.text.len())
            .find(|(_, line)| is_section_heading(line))?;
        Some((block, hidden_line.start))
    }

    /// Returns the line number of an unclosed block that hides a section.
    pub(crate) fn find_unclosed_block_line(&self) -> Option<usize> {
        let (block, _) = self.find_unclosed_block()?;
        Some(get_line_number(&self.text, block.start))
    }

    fn locate_section(&self, name: &str) -> Option<SectionLocation<'_>> {
        let headings = &self.get_structure().headings;
        let get_name = |heading: &Heading| self.outline.find_section_name(&heading.title);
        // Older files put sections one level higher or lower.
        let index = [self.outline.level, 2, 3].into_iter().find_map(|level| {
            headings
                .iter()
                .position(|heading| heading.level == level && get_name(heading) == Some(name))
        })?;
        let heading = &headings[index];
        let ends_section = |next: &&Heading| {
            next.level <= heading.level
                || next.level == self.outline.level && get_name(next).is_some()
        };
        let start = heading.line.end;
        let section_end = headings[index + 1..]
            .iter()
            .find(ends_section)
            .map_or(self.text.len(), |next| next.line.start);
        let content_end = iter_lines(&self.text, start..section_end)
            .filter(|(_, line)| !line.is_empty())
            .last()
            .map_or(start, |(line_range, _)| line_range.end);
        Some(SectionLocation {
            heading,
            content: start..content_end,
        })
    }

    /// Returns the section `name`, or `None` if it is missing or contains only comments.
    pub fn get_section(&self, name: &str) -> Option<Section> {
        let location = self.locate_section(name)?;
        let text = strip_comments(&self.text[location.content]);
        let line = get_line_number(&self.text, location.heading.line.start);
        (!text.is_empty()).then_some(Section { text, line })
    }

    /// Returns the content of the section `name` without comments, or an empty string.
    pub fn get_section_text(&self, name: &str) -> String {
        self.get_section(name)
            .map(|section| section.text)
            .unwrap_or_default()
    }

    /// Writes `text` to the section `name`, which is created if it is missing.
    pub(crate) fn write_section(&mut self, name: &str, text: &str, mode: WriteMode) {
        // An unclosed block makes the later sections part of one section, so replacing that would
        // delete them.
        if let Some((block, offset)) = self.find_unclosed_block() {
            let closing_line = format!("{}\n", block.closer);
            self.replace_range(offset..offset, &closing_line);
        }
        let Some(SectionLocation { heading, content }) = self.locate_section(name) else {
            return self.insert_section(name, text);
        };
        if mode == WriteMode::Replace
            && self.get_section_text(name) == text.trim().replace("\r\n", "\n")
        {
            return;
        }
        let text = sanitize_section_text(text, self.outline.level.max(heading.level));
        let start = match mode {
            WriteMode::Append => content.end,
            WriteMode::Replace if text.is_empty() => content.start,
            WriteMode::Replace => {
                find_first_nonblank_line(&self.text, content.clone()).unwrap_or(content.start)
            }
        };
        self.replace_lines(start..content.end, &text);
    }

    /// Inserts the section `name` before the next section of the outline, or at the end.
    fn insert_section(&mut self, name: &str, text: &str) {
        let marker = "#".repeat(self.outline.level);
        let content = sanitize_section_text(text, self.outline.level);
        let section = format!("{marker} {name}\n{content}");
        let next_offset = self
            .outline
            .sections
            .iter()
            .skip_while(|&&other| other != name)
            .find_map(|later| Some(self.locate_section(later)?.heading.line.start));
        let offset = next_offset.unwrap_or(self.text.len());
        let insertion = match (next_offset, &self.get_structure().unclosed_block) {
            (Some(_), _) => format!("{section}\n"),
            (None, Some(block)) => format!("{}\n\n{section}", block.closer),
            (None, None) => format!("\n{section}"),
        };
        self.replace_lines(offset..offset, &insertion);
    }

    /// Replaces `range` with `text`, and terminates the preceding line if it has no line ending.
    fn replace_lines(&mut self, range: Range<usize>, text: &str) {
        if self.text[..range.start].ends_with('\n') {
            self.replace_range(range, text);
        } else {
            self.replace_range(range, &format!("\n{text}"));
        }
    }
}
