//! A Markdown file with front matter. An edit replaces a byte range and never re-renders the file,
//! so all other bytes are preserved.

pub(crate) mod front_matter;
mod sections;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

use rowel_store::file;
use rustix::fs::OFlags;

pub(crate) use self::sections::{FEATURE_OUTLINE, Outline, TASK_OUTLINE};
pub use self::sections::{Section, WriteMode};
use crate::Error;
use crate::markdown::{MarkdownStructure, iter_lines};

pub(crate) const MAX_FILE_BYTES: usize = 8 << 20;

/// The text of a task or feature file, with access to its front matter and sections.
#[derive(Clone, Debug)]
pub struct PlanDocument {
    text: String,
    outline: &'static Outline,
    /// Parsed on first use, so that reading the front matter does not parse the body.
    structure: OnceLock<MarkdownStructure>,
}

impl PlanDocument {
    pub(crate) fn new(text: String, outline: &'static Outline) -> Self {
        Self {
            text,
            outline,
            structure: OnceLock::new(),
        }
    }

    pub(crate) fn load(path: &Path, outline: &'static Outline) -> Result<Self, Error> {
        Ok(Self::new(read_verbatim(path)?, outline))
    }

    /// Wraps an agent's output, which may contain task sections.
    pub fn from_agent_output(output: &str) -> Self {
        // The empty front matter prevents a leading `---` from being parsed as front matter.
        Self::new(format!("---\n---\n{output}"), &TASK_OUTLINE)
    }

    /// Returns the whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn has_front_matter(&self) -> bool {
        front_matter::locate_front_matter(&self.text).is_ok()
    }

    /// Returns the text after the front matter.
    pub fn get_body(&self) -> &str {
        &self.text[self.get_body_offset()..]
    }

    fn get_body_offset(&self) -> usize {
        front_matter::locate_front_matter(&self.text).map_or(0, |(_, offset)| offset)
    }

    fn get_structure(&self) -> &MarkdownStructure {
        self.structure
            .get_or_init(|| MarkdownStructure::parse(&self.text, self.get_body_offset()))
    }

    /// Replaces the text between the markers of a generated region. Returns false if there is no
    /// region.
    pub(crate) fn replace_generated_region(&mut self, content: &str) -> bool {
        let Some(range) = self.find_generated_region() else {
            return false;
        };
        self.replace_range(range, content);
        true
    }

    /// Matches whole lines and the closest pair of markers, so that text that mentions a marker
    /// does not start the region.
    fn find_generated_region(&self) -> Option<Range<usize>> {
        let mut region_start = None;
        for (line_range, line) in iter_lines(&self.text, 0..self.text.len()) {
            let line = line.trim_start();
            if line.starts_with("<!-- AUTO-GENERATED") {
                region_start = Some(line_range.end);
            } else if line.starts_with("<!-- END AUTO-GENERATED")
                && let Some(start) = region_start
            {
                return Some(start..line_range.start);
            }
        }
        None
    }

    /// Replaces the first heading with `title`, if it starts with `prefix`.
    pub(crate) fn replace_title(&mut self, prefix: &str, title: &str) {
        if let Some(heading) = self.get_structure().headings.first()
            && heading.title.starts_with(prefix)
        {
            let marker = "#".repeat(heading.level);
            self.replace_range(heading.line.clone(), &format!("{marker} {title}\n"));
        }
    }

    /// Replaces `range` with `new`, converted to the line ending of the file's first line.
    fn replace_range(&mut self, range: Range<usize>, new: &str) {
        let is_crlf = self
            .text
            .split_inclusive('\n')
            .next()
            .is_some_and(|line| line.ends_with("\r\n"));
        let mut new = new.replace("\r\n", "\n");
        if is_crlf {
            new = new.replace('\n', "\r\n");
        }
        self.text.replace_range(range, &new);
        self.structure.take();
    }
}

pub(crate) fn read_verbatim(path: &Path) -> Result<String, Error> {
    file::read_verbatim(path, MAX_FILE_BYTES).map_err(Error::map_unreadable(path))
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    file::read_text(path, MAX_FILE_BYTES).map_err(Error::map_unreadable(path))
}

/// Returns a prefix of the file that includes its front matter. One short read nearly always
/// suffices.
pub(crate) fn read_front_matter(path: &Path) -> Result<String, Error> {
    let mut start = [0; 1024];
    // Without the flag, opening a pipe would hang.
    let file = File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
        .open(path);
    // After an error, the fallback below reads the file again and reports it.
    let length = file.and_then(|mut file| file.read(&mut start)).unwrap_or(0);
    let complete_byte_count = start[..length]
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |end| end + 1);
    match str::from_utf8(&start[..complete_byte_count]) {
        Ok(text) if front_matter::locate_front_matter(text).is_ok() => Ok(text.into()),
        _ => read_verbatim(path),
    }
}
