//! The layout shared by all pages.

use maud::{DOCTYPE, Html, html};

use crate::components::{render_empty_state, render_notices};
use crate::parameters::RequestParameters;
use crate::period::build_section_url;
use crate::refresh::RefreshState;

const SECTIONS: [(&str, &str); 7] = [
    ("./", "Overview"),
    ("review", "Review"),
    ("sessions", "Sessions"),
    ("findings", "Findings"),
    ("routes", "Routes"),
    ("runs", "Runs"),
    ("plan", "Plan"),
];

pub struct Page {
    /// The path of its entry in the navigation.
    pub section: &'static str,
    pub title: String,
    pub subtitle: Html,
    pub body: Html,
}

fn render_document(title: &str, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · rowel" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="style.css";
            }
            body { (body) }
        }
    }
}

pub fn render_layout(
    page: &Page,
    parameters: &RequestParameters,
    refresh_state: &RefreshState,
    warnings: &[String],
    form_result: Html,
) -> Html {
    let body = html! {
        header.top {
            a.skip href="#main" { "Skip to the content" }
            a.brand href="./" { img src="icon.svg" alt="" width="22" height="22"; "rowel" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS { a href=(build_section_url(parameters, path)) aria-current=[(path == page.section).then_some("page")] { (name) } }
            }
            span #pulse role="status" {}
        }
        main #main data-count=(refresh_state.change_count) data-stale[refresh_state.error.is_some()] {
            header.heading { h1 { (page.title) } p.lead { (page.subtitle) } }
            @if refresh_state.is_importing { p.notice { "Reading your agents' logs. This page fills in by itself." } }
            (render_notices(refresh_state.error.iter().chain(warnings)))
            (page.body)
        }
        (form_result)
        script type="module" src="live.js" {}
        script type="module" src="comments.js" {}
    };
    render_document(&page.title, body)
}

pub fn render_locked_page() -> Html {
    let instructions = html! { "Open the link that " code { "rowel serve" } " printed after " code { "dashboard" } ". It is new at each start." };
    render_document(
        "Locked",
        html! { main { h1.spoken { "rowel" } (render_empty_state("This dashboard is locked", instructions)) } },
    )
}
