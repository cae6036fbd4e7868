//! The ranking, the feature tree and the board.

use maud::{Html, html};
use rowel_history::format;
use rowel_plan::rank::{FeatureRanking, RankClass};
use rowel_plan::{Backlog, Feature};

use super::board;
use super::review::build_feature_url;
use crate::charts::render_bar;
use crate::components::{
    build_plan_file_url, get_last_segment, render_badge, render_card, render_empty_state,
    render_table, render_tooltip, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;

const MAX_RANKED_COUNT: usize = 5;
const FEATURE_PAGE_SIZE: usize = 10;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let backlog = context.take_result(context.app.load_backlog())?;
    let body = html! {
        @if !backlog.features().is_empty() {
            div.columns { (render_card("What to work on", render_ranking(&backlog.rank_features()))) (render_card("Features", render_feature_tree(context, &backlog))) }
        } @else if backlog.tasks().is_empty() {
            (render_empty_state("This project has no plan", html! { "Create a task with " code { "rowel task create \"…\"" } ", or start " code { "rowel serve" } " in a project that has one." }))
        }
        @if !backlog.tasks().is_empty() { (board::render_board(&backlog, None)?) }
    };
    let subtitle = html! {
        (format::pluralize(backlog.tasks().len(), "task")) " and " (format::pluralize(backlog.features().len(), "feature"))
        " in " (get_last_segment(&backlog.layout.root.to_string_lossy()))
    };
    Ok(Page {
        section: "plan",
        title: "Plan".into(),
        subtitle,
        body,
    })
}

/// Renders the status in the file of `feature`, unless a run has work that the file does not show.
pub fn render_feature_status(feature: &Feature) -> Html {
    html! {
        @if let Some(run) = &feature.run {
            a href=(build_feature_url(&feature.id)) title=(run.reason) {
                @if run.is_running { (render_badge("running")) } @else { span.badge.role { "on " (run.branch) } }
            }
        } @else { (render_badge(feature.status)) }
    }
}

fn render_rank_badge(tier: RankClass) -> Html {
    let meaning = match tier {
        RankClass::T1 => "It can start, and is strong on two signals",
        RankClass::T2 => "It is specified, but held up or less strong",
        RankClass::T3 => "It needs criteria or tasks first",
        RankClass::T4 => "It is finished, but still open",
    };
    render_tooltip(render_badge(format!("{tier:?}")), meaning)
}

fn render_ranking(ranking: &FeatureRanking) -> Html {
    let ranked = ranking.ranked.iter().map(|entry| {
        (
            &entry.id,
            &entry.name,
            entry.tier,
            entry.evidence.join(" · "),
        )
    });
    let gated = ranking.gated.iter().map(|entry| {
        (
            &entry.id,
            &entry.name,
            entry.tier,
            format!("Cannot start: {}", entry.reason),
        )
    });
    html! {
        @for (id, name, rank, reason) in ranked.chain(gated).take(MAX_RANKED_COUNT) {
            div.entry { a href=(build_plan_file_url(id)) { span.dim { (id) } " " (name) } (render_rank_badge(rank)) small { (truncate_text(&reason, 240)) } }
        }
        @let (introduction, command) = ranking.suggest_command();
        p.advice { (introduction) " " code { (command) } }
    }
}

fn render_feature_tree(context: &RequestContext, backlog: &Backlog) -> Html {
    let tree = backlog.flatten_tree();
    let pagination = Pagination::new(
        &context.parameters,
        "features",
        FEATURE_PAGE_SIZE,
        tree.len(),
    );
    let rows = html! {
        @for (branch, feature) in pagination.get_page_items(&tree) {
            @let (done, total) = backlog.count_progress(&feature.id);
            tr {
                td.wide { div.line { span.branch aria-hidden="true" { (branch) } a href=(build_plan_file_url(&feature.id)) { span.dim { (feature.id) } " " (feature.name) } } }
                td { (render_feature_status(feature)) }
                td.number { @if total > 0 { (done) "/" (total) (render_bar(done as f64 / total as f64, "good")) } }
            }
        }
    };
    pagination.render_list(
        &context.parameters,
        html! { div.compact { (render_table(&["Feature", "Status", "#Done"], rows)) } },
    )
}
