//! Renders the diff of a task: an index of its files, and each file's highlighted hunks.

mod file;
mod hunk;
mod syntax;

use maud::{Html, html};
use rowel_history::format::{format_count, pluralize};
use rowel_runner::{FileDiff, TestFileChange};

use self::file::{count_lines, render_file_header, render_hunks, starts_collapsed};
use self::syntax::PageHighlighter;
use crate::error::{HttpError, Result};
use crate::pagination::Pagination;
use crate::parameters::RequestParameters;

const FILE_PAGE_SIZE: usize = 200;
/// A file that would exceed this total is shown on pages of its own.
const MAX_PAGE_LINE_COUNT: usize = 10_000;
/// A file with long lines counts one line for this many bytes.
const BYTES_PER_COUNTED_LINE: usize = 200;

/// The inputs of one rendering of a diff.
pub struct DiffView<'v> {
    pub parameters: &'v RequestParameters,
    pub files: &'v [FileDiff],
    pub flags: &'v [TestFileChange],
}

impl DiffView<'_> {
    /// Renders the file that the parameter `file` names, or else all files that fit on a page.
    pub fn render(&self) -> Result<Html> {
        match self.parameters.get_non_empty("file") {
            Some(path) => self.render_single_file(path),
            None => Ok(self.render_all_files()),
        }
    }

    fn render_all_files(&self) -> Html {
        let pagination =
            Pagination::new(self.parameters, "files", FILE_PAGE_SIZE, self.files.len());
        let files = pagination.get_page_items(self.files);
        let sizes: Vec<_> = (files.iter())
            .map(|file| count_lines(file).max(file.patch.len() / BYTES_PER_COUNTED_LINE))
            .collect();
        let fitting = select_fitting(&sizes, MAX_PAGE_LINE_COUNT);
        let mut highlighter = PageHighlighter::default();
        let list = html! {
            @if files.len() > 1 {
                nav.file-index aria-label="Changed files" {
                    @for (index, file) in files.iter().enumerate() { a href={ "#" (format_file_id(files, index)) } { (render_file_header(file, self.flags)) } }
                }
            }
            @for (index, file) in files.iter().enumerate() {
                details.diff-file id=(format_file_id(files, index)) data-path=(file.path) open[!fitting[index] || !starts_collapsed(file)] {
                    summary { (render_file_header(file, self.flags)) }
                    @if fitting[index] { (render_hunks(file, 0..usize::MAX, &mut highlighter)) } @else {
                        p.diff-note {
                            "Too large for this page. "
                            a.more href={ (self.parameters.build_url(&[("file", &file.path)])) "#diff" } { "Show its " (pluralize(count_lines(file), "line")) }
                        }
                    }
                }
            }
        };
        pagination.render_list(self.parameters, list)
    }

    fn render_single_file(&self, path: &str) -> Result<Html> {
        let files: Vec<_> = (self.files.iter())
            .filter(|file| file.path.trim() == path)
            .collect();
        let line_count = (files.iter().map(|file| count_lines(file)).max())
            .ok_or_else(|| HttpError::not_found(format!("the diff has no file {path:.200}")))?;
        let pagination = Pagination::new(self.parameters, "lines", MAX_PAGE_LINE_COUNT, line_count);
        let mut highlighter = PageHighlighter::default();
        let list = html! {
            @for file in files {
                details.diff-file data-path=(file.path) open {
                    summary { (render_file_header(file, self.flags)) }
                    (render_hunks(file, pagination.get_range(), &mut highlighter))
                }
            }
        };
        Ok(html! {
            p { a.more href={ (self.parameters.build_url(&[("file", ""), ("lines", "")])) "#diff" } { "Show all " (pluralize(self.files.len(), "file")) } }
            (pagination.render_list(self.parameters, list))
        })
    }
}

/// Returns an HTML id that stays the same when other files enter or leave the diff.
fn format_file_id(files: &[FileDiff], index: usize) -> String {
    let path = &files[index].path;
    let occurrence = (files[..index].iter().filter(|file| file.path == *path)).count();
    let encoded_path: String = form_urlencoded::byte_serialize(path.as_bytes()).collect();
    format!("file-{occurrence}-{}", encoded_path.replace('%', "~"))
}

/// Returns for each of `sizes` whether it fits in `limit`. The smallest are selected first, so that
/// one generated file does not displace the others.
fn select_fitting(sizes: &[usize], limit: usize) -> Vec<bool> {
    let mut indices: Vec<_> = (0..sizes.len()).collect();
    indices.sort_by_key(|&index| sizes[index]);
    let mut fitting = vec![false; sizes.len()];
    let mut total_size = 0;
    for index in indices {
        total_size += sizes[index];
        fitting[index] = total_size <= limit;
    }
    fitting
}

/// Renders the numbers of added and removed lines of `files`.
pub fn render_line_counts(files: &[FileDiff]) -> Html {
    let insertions: usize = files.iter().map(|file| file.insertions).sum();
    let deletions: usize = files.iter().map(|file| file.deletions).sum();
    html! {
        span.line-counts {
            @if insertions > 0 { span.good { "+" (format_count(insertions)) } " " }
            @if deletions > 0 { span.bad { "−" (format_count(deletions)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_file_does_not_displace_small_ones() {
        assert_eq!(select_fitting(&[9, 4, 0, 6], 10), [false, true, true, true]);
        assert_eq!(select_fitting(&[11], 10), [false]);
    }
}
