//! The steps of a session, as a conversation.

use std::ops::Range;

use maud::{Html, html};
use rowel_history::transcript::{
    SessionTree, StepId, StepPart, Transcript, TranscriptAction, TranscriptEntry,
};
use rowel_history::{SearchQuery, ToolOutcome, format};

use super::session::{build_tree_url, get_title};
use crate::components::{render_status_icon, truncate_text};
use crate::context::RequestContext;
use crate::highlight::{TARGET_ID, render_markdown_matches, render_matches};
use crate::markdown::render_markdown;

/// Longer texts are truncated with a link to the rest, which keeps the page small.
const MAX_TEXT_CHAR_COUNT: usize = 2000;
const MAX_COMMAND_CHAR_COUNT: usize = 240;

/// The step that a link opens.
pub struct TargetStep {
    pub index: usize,
    part: StepPart,
    /// The search that led to the step, if `part` contains its terms.
    query: Option<SearchQuery>,
}

impl TargetStep {
    /// Returns the step with the id in the parameter `step`, or the call that started the session in
    /// the parameter `subagent`.
    pub fn find(context: &RequestContext, steps: &[TranscriptEntry]) -> Option<Self> {
        let parameters = &context.parameters;
        let step_id = parameters.get("step").parse::<StepId>().ok();
        let subagent = parameters.get("subagent");
        let find_part = |step: &TranscriptEntry| match (step_id, &step.action) {
            (Some(id), _) => step.find_part(id),
            (None, TranscriptAction::ToolCall { subagents, .. }) => subagents
                .iter()
                .any(|id| id == subagent)
                .then_some(StepPart::Main),
            _ => None,
        };
        let (index, part) = steps
            .iter()
            .enumerate()
            .find_map(|(index, step)| Some((index, find_part(step)?)))?;
        let query = parameters
            .get_non_empty("q")
            .map(SearchQuery::new)
            .filter(|query| {
                steps[index]
                    .get_text(part)
                    .is_some_and(|text| query.matches_all_terms(text))
            });
        Some(Self { index, part, query })
    }
}

#[derive(Clone, Copy)]
enum TextStyle {
    Prose,
    Markdown,
    Code,
    Error,
}

impl TextStyle {
    /// Renders `text`, with the matches of `query` marked.
    fn render_text(self, text: &str, query: Option<&SearchQuery>) -> Html {
        let content = || html! { @if let Some(query) = query { (render_matches(text, query)) } @else { (text) } };
        match (self, query) {
            (Self::Prose, _) => html! { div.prose { (content()) } },
            (Self::Code, _) => html! { code { (content()) } },
            (Self::Error, _) => html! { pre.error { (content()) } },
            (Self::Markdown, None) => render_markdown(text),
            (Self::Markdown, Some(query)) => render_markdown_matches(text, query)
                .unwrap_or_else(|| Self::Prose.render_text(text, Some(query))),
        }
    }
}

pub fn render_transcript(
    context: &RequestContext,
    Transcript { tree, steps }: &Transcript,
    visible_range: Range<usize>,
    target: Option<&TargetStep>,
) -> Html {
    let mut model = None;
    let mut previous_date = None;
    let mut rows = Vec::new();
    let mut indices = visible_range.peekable();
    while let Some(first) = indices.next() {
        // A request shares the row of its response or tool call, unless the model has changed.
        let mut index = first;
        if let TranscriptAction::Request {
            model: request_model,
            ..
        } = &steps[first].action
            && model.replace(request_model) == Some(request_model)
        {
            let is_response = |next: &usize| {
                matches!(
                    steps[*next].action,
                    TranscriptAction::Answer { .. } | TranscriptAction::ToolCall { .. }
                )
            };
            index = indices.next_if(is_response).unwrap_or(first);
        }
        let step = &steps[index];
        let target = target.filter(|target| (first..=index).contains(&target.index));
        // With a query, the browser scrolls to the best match instead of the row.
        let has_target_id = target.is_some_and(|target| target.query.is_none());
        let date = context.app.now().time_zone().to_datetime(step.time).date();
        let is_new_date = previous_date.replace(date) != Some(date);
        rows.push(html! {
            @if is_new_date { li.date { time datetime=(date) { (date.strftime("%A, %b %-d, %Y")) } } }
            li.sought[target.is_some()] id={ "step-" (index) } {
                time id=[has_target_id.then_some(TARGET_ID)] datetime=(step.time) { (context.format_time(step.time, "%H:%M:%S")) }
                (render_step(context, tree, step, index, target))
                small.usage id=[(first != index).then(|| format!("step-{first}"))] { (render_usage(&steps[first])) }
            }
        });
    }
    html! {
        @if rows.is_empty() { small { "Its log holds no step." } } @else { ol.transcript { @for row in rows { (row) } } }
    }
}

fn render_usage(step: &TranscriptEntry) -> Html {
    html! {
        @if let TranscriptAction::Request { tokens, cost_usd, .. } = &step.action {
            @if tokens.get_total() == 0 { "usage not logged" } @else {
                (format::format_tokens(tokens.get_prompt_total())) " in, " (format::format_tokens(tokens.output)) " out · " (cost_usd.map_or("unpriced".into(), format::format_usd))
            }
        }
    }
}

/// `target` is set if this step's row is the one that the link opens. Its texts are not truncated.
fn render_step(
    context: &RequestContext,
    tree: &SessionTree,
    step: &TranscriptEntry,
    index: usize,
    target: Option<&TargetStep>,
) -> Html {
    let duration = html! { @if let Some(milliseconds) = step.duration_ms { " " small.whole { (format::format_duration(milliseconds)) } } };
    let is_expanded = target.is_some() || context.parameters.get("whole").parse() == Ok(index);
    let render_part = |part: StepPart, style: TextStyle| {
        let query = target
            .filter(|target| target.part == part)
            .and_then(|target| target.query.as_ref());
        let max_char_count = match style {
            TextStyle::Code => MAX_COMMAND_CHAR_COUNT,
            _ => MAX_TEXT_CHAR_COUNT,
        };
        html! {
            @if let Some(text) = step.get_text(part).filter(|text| !text.is_empty()) {
                @if is_expanded || text.chars().nth(max_char_count).is_none() { (style.render_text(text, query)) } @else {
                    (style.render_text(&truncate_text(text, max_char_count), None)) " "
                    a.more href={ (context.parameters.build_url(&[("whole", &index.to_string())])) "#step-" (index) } { "Show all" }
                }
            }
        }
    };
    html! {
        @match &step.action {
            TranscriptAction::Prompt { .. } => div.prompt { span.spoken { "Prompt: " } (render_part(StepPart::Main, TextStyle::Prose)) },
            TranscriptAction::Answer { .. } => div { (render_part(StepPart::Main, TextStyle::Markdown)) },
            TranscriptAction::Refusal { .. } => div { (render_part(StepPart::Main, TextStyle::Error)) },
            TranscriptAction::Compaction => div { span.badge.warn { "compacted" } (duration) },
            TranscriptAction::Request { model, .. } => div { span.badge.model { (truncate_text(model, 40)) } (duration) },
            TranscriptAction::ToolCall { tool, outcome, subagents, .. } => div.call {
                @match outcome {
                    ToolOutcome::Passed => (render_status_icon("good", "passed")),
                    ToolOutcome::Failed => (render_status_icon("bad", "failed")),
                    ToolOutcome::Stopped => (render_status_icon("warn", "stopped")),
                    ToolOutcome::Unknown => (render_status_icon("", "no result logged")),
                }
                b { (truncate_text(tool, 60)) } " "
                (render_part(StepPart::Main, TextStyle::Code))
                (duration)
                @for child in subagents.iter().filter_map(|id| tree.subagents.iter().find(|child| child.session == *id)) {
                    a.subagent href=(build_tree_url(context, child)) { "Subagent: " bdi { (truncate_text(get_title(child), 70)) } }
                }
                (render_part(StepPart::Error, TextStyle::Error))
            },
        }
    }
}
