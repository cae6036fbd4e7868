//! Marks the matches of a search in log text, which stays escaped.

use std::ops::Range;

use maud::{Html, html};
use pulldown_cmark::{Event, Tag, TagEnd, TextMergeStream};
use rowel_history::SearchQuery;

use crate::markdown::{parse_untrusted_markdown, render_markdown_events};

/// The HTML id that a link to a transcript step scrolls to.
pub const TARGET_ID: &str = "sought";

/// Renders `text` with its sorted, disjoint byte `ranges` marked.
pub fn render_marked_text(text: &str, ranges: &[Range<usize>]) -> Html {
    render_segment(text, 0, ranges, None)
}

/// Renders `text` with the matches of `query` marked. The best one has the id [`TARGET_ID`].
pub fn render_matches(text: &str, query: &SearchQuery) -> Html {
    let matches = query.find_matches(text);
    render_segment(text, 0, &matches.ranges, Some(matches.best_index))
}

/// Like [`render_matches`], for Markdown. Returns `None` if the rendered text lacks a term, as it
/// does if the term includes Markdown syntax.
pub fn render_markdown_matches(source: &str, query: &SearchQuery) -> Option<Html> {
    let mut visible_text = String::new();
    let mut events = Vec::new();
    for event in TextMergeStream::new(parse_untrusted_markdown(source)) {
        let offset = visible_text.len();
        match &event {
            Event::Text(text) | Event::Code(text) => visible_text.push_str(text),
            Event::Start(Tag::Emphasis | Tag::Strong)
            | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {}
            _ => visible_text.push('\n'),
        }
        events.push((offset, event));
    }
    if !query.matches_all_terms(&visible_text) {
        return None;
    }
    let matches = query.find_matches(&visible_text);
    let render = |text: &str, offset| {
        render_segment(text, offset, &matches.ranges, Some(matches.best_index))
    };
    Some(render_markdown_events(events.into_iter().map(
        |(offset, event)| {
            match event {
                Event::Text(text) => Event::InlineHtml(render(&text, offset).into_string().into()),
                Event::Code(text) => Event::InlineHtml(
                    html! { code { (render(&text, offset)) } }
                        .into_string()
                        .into(),
                ),
                other => other,
            }
        },
    )))
}

/// Renders `segment`, which starts at byte `offset` of the text that `ranges` refer to. The range
/// at `target_index` gets the id [`TARGET_ID`] in the segment where it starts.
fn render_segment(
    segment: &str,
    offset: usize,
    ranges: &[Range<usize>],
    target_index: Option<usize>,
) -> Html {
    let to_local = |position: usize| position.saturating_sub(offset).min(segment.len());
    let mut rendered_end = 0;
    html! {
        @for (index, range) in ranges.iter().enumerate() {
            @let (start, end) = (to_local(range.start), to_local(range.end));
            @if start < end {
                @let is_target = target_index == Some(index) && range.start >= offset;
                (&segment[std::mem::replace(&mut rendered_end, end)..start])
                mark id=[is_target.then_some(TARGET_ID)] { (&segment[start..end]) }
            }
        }
        (&segment[rendered_end..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark_markdown(source: &str, query: &str) -> Option<String> {
        render_markdown_matches(source, &SearchQuery::new(query)).map(Html::into_string)
    }

    #[test]
    fn marked_and_surrounding_text_is_escaped() {
        assert_eq!(
            render_matches("<b>&amp; <i>", &SearchQuery::new("amp <I>")).into_string(),
            "&lt;b&gt;&amp;<mark>amp</mark>; <mark id=\"sought\">&lt;i&gt;</mark>"
        );
        let markup = mark_markdown("a <img src=x> `<script>`", "<img <script>").unwrap();
        assert!(markup.contains("<mark>&lt;img</mark> src=x&gt; <code><mark id=\"sought\">&lt;script&gt;</mark></code>"), "{markup}");
    }

    #[test]
    fn phrase_across_markdown_events_has_one_target() {
        let markup =
            mark_markdown("the cart\ntotal_sum is **wrong**", "\"cart total_sum\"").unwrap();
        assert_eq!(markup.matches("id=").count(), 1, "{markup}");
        assert!(
            markup.contains("<mark id=\"sought\">cart</mark><br")
                && markup.contains("<strong>wrong</strong>"),
            "{markup}"
        );
    }

    #[test]
    fn term_with_markdown_syntax_is_not_rendered_as_markdown() {
        assert_eq!(mark_markdown("it is **wrong**", "**wrong**"), None);
    }
}
