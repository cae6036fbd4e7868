//! Pagination of long lists.

use std::ops::Range;

use maud::{Html, html};
use rowel_history::format::format_count;

use crate::parameters::RequestParameters;

#[derive(Clone, Copy)]
pub struct Pagination {
    /// The query parameter that holds the offset, and the HTML id of the list.
    name: &'static str,
    page_size: usize,
    offset: usize,
    total_count: usize,
}

impl Pagination {
    pub fn new(
        fields: &RequestParameters,
        name: &'static str,
        page_size: usize,
        total_count: usize,
    ) -> Self {
        Self {
            name,
            page_size,
            offset: 0,
            total_count,
        }
        .with_page_containing(fields.get_number(name))
    }

    /// Returns the page that contains `index`, or the last page if `index` is out of range.
    pub fn with_page_containing(self, index: usize) -> Self {
        let index = index.min(self.total_count.saturating_sub(1));
        Self {
            offset: index - index % self.page_size,
            ..self
        }
    }

    pub fn get_range(self) -> Range<usize> {
        self.offset..self.total_count.min(self.offset + self.page_size)
    }

    pub fn get_page_items<T>(self, items: &[T]) -> &[T] {
        &items[self.get_range()]
    }

    /// Renders `rows` and the page links. The links keep the other query parameters.
    pub fn render_list(self, fields: &RequestParameters, rows: Html) -> Html {
        let Range { start, end } = self.get_range();
        let render_link = |index, text: &str| {
            let offset = self.with_page_containing(index).offset.to_string();
            let url = fields.build_url(&[(self.name, &offset)]);
            html! { a.last[text == "Last"] href={ (url) "#" (self.name) } { (text) } }
        };
        html! {
            div.paged id=(self.name) { (rows) }
            @if self.total_count > self.page_size {
                nav.pager aria-label={ "Pages of " (self.name) } {
                    span { (format_count(start + 1)) "–" (format_count(end)) " of " (format_count(self.total_count)) }
                    @if start > 0 { (render_link(0, "First")) (render_link(start - 1, "Previous")) }
                    @if end < self.total_count { (render_link(end, "Next")) (render_link(self.total_count, "Last")) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offset_is_aligned_and_clamped_to_page() {
        let range = |query: &str, total_count| {
            Pagination::new(
                &RequestParameters::from_query(query),
                "rows",
                10,
                total_count,
            )
            .get_range()
        };
        assert_eq!(range("", 0), 0..0);
        assert_eq!(range("rows=-1", 25), 0..10);
        assert_eq!(range("rows=19", 25), 10..20);
        assert_eq!(range(&format!("rows={}", usize::MAX), 25), 20..25);
        assert_eq!(range("rows=20", 20), 10..20);
    }
}
