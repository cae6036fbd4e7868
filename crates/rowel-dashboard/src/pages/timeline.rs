//! A session's timeline, of bounded size for any number of steps.

use std::collections::HashMap;

use std::ops::Range;

use maud::{Html, html};
use rowel_history::transcript::{TranscriptAction, TranscriptEntry};
use rowel_history::{ToolOutcome, format};

use crate::charts::format_percent;
use crate::components::{render_card_with_aside, render_legend_item};
use crate::context::RequestContext;

/// Longer pauses are drawn at this length, so that they do not compress the active periods.
const MAX_PAUSE_MS: i64 = 120_000;
/// The approximate maximum number of marks per color class in a lane.
const MAX_MARK_COUNT: f64 = 160.0;

/// Returns the start and end of each step, normalized to 0..1.
fn compute_spans(steps: &[TranscriptEntry]) -> Vec<Range<f64>> {
    let mut skipped_ms = steps.first().map_or(0, |step| step.time.as_millisecond());
    let mut max_end_ms = 0;
    let mut span = |step: &TranscriptEntry| {
        let time = step.time.as_millisecond();
        skipped_ms += (time - skipped_ms - max_end_ms - MAX_PAUSE_MS).max(0);
        let start = time - skipped_ms;
        let end = time - skipped_ms + step.duration_ms.unwrap_or(0);
        max_end_ms = max_end_ms.max(end);
        (start as f64, end as f64)
    };
    let spans: Vec<_> = steps.iter().map(&mut span).collect();
    let length = max_end_ms.max(1) as f64;
    spans
        .into_iter()
        .map(|(start, end)| start / length..end / length)
        .collect()
}

/// Returns the y coordinate of the action's lane and its color class, or `None` if it is not drawn.
fn get_lane(action: &TranscriptAction) -> Option<(u32, &'static str)> {
    match action {
        TranscriptAction::Prompt { .. } => Some((3, "you")),
        TranscriptAction::Request { .. } => Some((25, "model")),
        TranscriptAction::Compaction => Some((25, "warn")),
        TranscriptAction::ToolCall {
            outcome: ToolOutcome::Failed,
            ..
        }
        | TranscriptAction::Refusal { .. } => Some((47, "bad")),
        TranscriptAction::ToolCall { .. } => Some((47, "good")),
        TranscriptAction::Answer { .. } => None,
    }
}

/// Returns the index, y coordinate and color class of each step that earlier marks do not already
/// cover.
fn select_marks(
    steps: &[TranscriptEntry],
    spans: &[Range<f64>],
) -> Vec<(usize, u32, &'static str)> {
    let mut covered = HashMap::new();
    let mark = |(index, (step, span)): (usize, (&TranscriptEntry, &Range<f64>))| {
        let (y, color_class) = get_lane(&step.action)?;
        let end = covered.entry(color_class).or_insert(f64::MIN);
        (span.start >= *end || span.end >= *end + 1.0 / MAX_MARK_COUNT).then(|| {
            *end = span.end.max(span.start + 1.0 / MAX_MARK_COUNT);
            (index, y, color_class)
        })
    };
    let mut marks: Vec<_> = steps
        .iter()
        .zip(spans)
        .enumerate()
        .filter_map(mark)
        .collect();
    // Failures and compactions are drawn last, so that they are on top.
    marks.sort_by_key(|&(.., color_class)| matches!(color_class, "bad" | "warn"));
    marks
}

/// Returns the largest prompt size of each time slice.
fn compute_context_sizes(steps: &[TranscriptEntry], spans: &[Range<f64>]) -> Vec<(i64, i64)> {
    let mut sizes = Vec::<(i64, i64)>::new();
    for (step, span) in steps.iter().zip(spans) {
        let TranscriptAction::Request { tokens, .. } = &step.action else {
            continue;
        };
        let slice = (span.start * MAX_MARK_COUNT) as i64;
        match sizes.last_mut().filter(|(last, _)| *last == slice) {
            Some((_, size)) => *size = tokens.get_prompt_total().max(*size),
            None => sizes.push((slice, tokens.get_prompt_total())),
        }
    }
    sizes
}

/// Renders the timeline. `visible_range` is the range of `steps` in this page's transcript.
pub fn render_timeline(
    context: &RequestContext,
    steps: &[TranscriptEntry],
    visible_range: Range<usize>,
) -> Html {
    let spans = compute_spans(steps);
    let sizes = compute_context_sizes(steps, &spans);
    let max_context_size = sizes.iter().map(|&(_, size)| size).max().unwrap_or(0);
    let segments = sizes
        .iter()
        .map(|(slice, size)| format!("H{slice}V{}", max_context_size - size));
    let outline = format!("M0 {max_context_size}{}", segments.collect::<String>());
    let get_position = |span: Range<f64>| {
        let width = (span.end - span.start).max(1.0 / MAX_MARK_COUNT);
        (
            format_percent(span.start.min(1.0 - width)),
            format_percent(width),
        )
    };
    let build_step_url = |index: usize| match visible_range.contains(&index) {
        true => format!("#step-{index}"),
        false => format!(
            "{}#step-{index}",
            context
                .parameters
                .build_url(&[("steps", &index.to_string())])
        ),
    };
    let body = html! {
        div.timeline {
            div aria-hidden="true" { @for name in ["You", "Model", "Tools"] { small { (name) } } }
            // The transcript provides the same information to keyboards and screen readers.
            svg.lanes aria-hidden="true" {
                @for (index, y, color_class) in select_marks(steps, &spans) {
                    @let (x, width) = get_position(spans[index].clone());
                    a href=(build_step_url(index)) tabindex="-1" { rect class=(color_class) x=(x) y=(y) width=(width) height="16" rx="2" {} }
                }
                @if visible_range.len() < steps.len() {
                    @let (x, width) = get_position(spans[visible_range.start].start..spans[visible_range.end - 1].end);
                    rect.shown x=(x) y="1" width=(width) height="64" rx="3" {}
                }
            }
            @if max_context_size > 0 {
                small { "Context" }
                svg.context viewBox={ "0 0 " (MAX_MARK_COUNT) " " (max_context_size) } preserveAspectRatio="none" aria-hidden="true" { path d={ (outline) "H" (MAX_MARK_COUNT) "V" (max_context_size) } {} }
            }
            div.ends {
                @for step in steps.first().into_iter().chain(steps.last()) { small { (context.format_date_time(step.time)) } }
            }
        }
    };
    let legend = html! {
        div.legend {
            (render_legend_item("bad", "failed"))
            @if steps.iter().any(|step| matches!(step.action, TranscriptAction::Compaction)) { (render_legend_item("warn", "compacted")) }
            @if max_context_size > 0 { (render_legend_item("violet", format!("context, up to {}", format::format_tokens(max_context_size)))) }
        }
    };
    render_card_with_aside("Timeline", legend, body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_prompt_step(second: i64, duration_ms: i64) -> TranscriptEntry {
        let time = jiff::Timestamp::from_second(second).unwrap();
        TranscriptEntry {
            id: Default::default(),
            time,
            duration_ms: Some(duration_ms),
            action: TranscriptAction::Prompt {
                text: String::new(),
            },
        }
    }

    #[test]
    fn long_pause_is_capped() {
        assert_eq!(
            compute_spans(&[
                build_prompt_step(5, 60_000),
                build_prompt_step(40_000, 60_000)
            ]),
            [0.0..0.25, 0.75..1.0]
        );
    }

    #[test]
    fn mark_count_is_bounded_and_keeps_single_failure() {
        let mut steps: Vec<_> = (0..50_000)
            .map(|second| build_prompt_step(second, 900))
            .collect();
        steps[777].action = TranscriptAction::Refusal {
            text: String::new(),
        };
        let marks = select_marks(&steps, &compute_spans(&steps));
        assert_eq!((marks.len(), marks.last()), (161, Some(&(777, 47, "bad"))));
    }
}
