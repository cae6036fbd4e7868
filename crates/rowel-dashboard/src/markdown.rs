//! Renders untrusted Markdown from agents and plans: formatting is kept, and HTML, links and images
//! become text.

use maud::{Html, html};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

pub fn render_markdown(text: &str) -> Html {
    render_markdown_events(parse_untrusted_markdown(text))
}

/// Parses `text` into events that contain none of its HTML, links or images.
pub fn parse_untrusted_markdown(text: &str) -> impl Iterator<Item = Event<'_>> {
    let mut urls = Vec::new();
    Parser::new_ext(text, Options::ENABLE_TABLES).map(move |event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::SoftBreak => Event::HardBreak,
        Event::Start(
            Tag::Link {
                dest_url,
                link_type,
                ..
            }
            | Tag::Image {
                dest_url,
                link_type,
                ..
            },
        ) => {
            urls.push(
                (!matches!(link_type, LinkType::Autolink | LinkType::Email))
                    .then(|| format!(" ({dest_url})")),
            );
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::Text(urls.pop().flatten().unwrap_or_default().into())
        }
        // A language would become a class, and an alignment an inline style.
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        // Every heading ranks below the page's own.
        Event::Start(Tag::Heading { .. }) => Event::Html("<h3>".into()),
        Event::End(TagEnd::Heading(_)) => Event::Html("</h3>".into()),
        other => other,
    })
}

/// Renders `events`, whose HTML must be trusted.
pub fn render_markdown_events<'t>(events: impl Iterator<Item = Event<'t>>) -> Html {
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, events);
    // A wide table scrolls, and keyboard scrolling requires a focusable element.
    let markup = markup.replace("<table>", "<table tabindex=\"0\">");
    html! { div.markdown { (Html::from_already_escaped(markup)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_inner_html(text: &str) -> String {
        let markup = render_markdown(text).into_string().replace('\n', "");
        markup["<div class=\"markdown\">".len()..markup.len() - "</div>".len()].to_owned()
    }

    #[test]
    fn renders_headings_lists_and_emphasis() {
        assert_eq!(
            render_inner_html("# Done\n- **all** `tests`"),
            "<h3>Done</h3><ul><li><strong>all</strong> <code>tests</code></li></ul>"
        );
    }

    #[test]
    fn renders_html_links_and_images_as_text() {
        assert_eq!(
            render_inner_html("a <b onclick=x>"),
            "<p>a &lt;b onclick=x&gt;</p>"
        );
        assert_eq!(
            render_inner_html("<script>\nx()</script>"),
            "<pre><code>&lt;script&gt;x()&lt;/script&gt;</code></pre>"
        );
        assert_eq!(
            render_inner_html("[![a](b.png)](javascript:c) <d:e:f> <dd:e>"),
            "<p>a (b.png) (javascript:c) &lt;d:e:f&gt; dd:e</p>"
        );
    }

    #[test]
    fn input_cannot_add_html_attributes() {
        assert!(
            !render_inner_html("|a|\n|-:|\n|b|\n\n```notice\nc\n```\n\n# d {#main}")
                .replace(" tabindex=\"0\"", "")
                .contains('=')
        );
    }
}
