//! Small charts. They are SVG, since the content security policy forbids inline styles.

use maud::{Html, ToHtml, html};

const MIN_SPARKLINE_COLUMN_COUNT: usize = 8;

pub fn format_percent(share: f64) -> String {
    format!(
        "{:.2}%",
        if share.is_finite() {
            share.clamp(0.0, 1.0) * 100.0
        } else {
            0.0
        }
    )
}

pub fn render_bar(share: f64, color_class: &str) -> Html {
    html! { svg class={ "bar " (color_class) } aria-hidden="true" { rect height="100%" rx="3" width=(format_percent(share)) {} } }
}

/// Renders a name and a value above a bar.
pub fn render_meter(name: impl ToHtml, value: impl ToHtml, share: f64, color_class: &str) -> Html {
    html! { div.entry { span { (name) } b { (value) } (render_bar(share, color_class)) } }
}

/// Returns the CSS color class for a limit of which `share` is used.
pub fn get_usage_class(share: f64) -> &'static str {
    match share {
        0.9.. => "bad",
        0.7.. => "warn",
        _ => "",
    }
}

/// Renders a stacked bar from pairs of CSS color class and size.
pub fn render_stacked_bar(parts: &[(&str, f64)]) -> Html {
    let total = parts.iter().map(|(_, size)| size).sum::<f64>();
    let mut end = 0.0;
    html! {
        svg.split aria-hidden="true" {
            @for (color_class, size) in parts.iter().filter(|(_, size)| *size > 0.0) {
                @let start = { end += size; end - size };
                rect class=(color_class) height="100%" x=(format_percent(start / total)) width=(format_percent(size / total)) {}
            }
        }
    }
}

/// Renders `values` as a row of small columns. An unknown value leaves a gap, and zero a baseline.
pub fn render_sparkline(values: impl IntoIterator<Item = Option<f64>>, color_class: &str) -> Html {
    let values: Vec<_> = values.into_iter().collect();
    let max_value = values
        .iter()
        .flatten()
        .copied()
        .fold(f64::MIN_POSITIVE, f64::max);
    // A short series keeps narrow columns, at the end of the row.
    let column_count = values.len().max(MIN_SPARKLINE_COLUMN_COUNT);
    let width = 1.0 / column_count as f64;
    html! {
        svg class={ "trend " (color_class) } aria-hidden="true" {
            @for (index, value) in (column_count - values.len()..).zip(&values).filter_map(|(index, value)| Some((index, value.as_ref()?))) {
                @let height = (value / max_value).max(0.05);
                rect.idle[*value == 0.0] x=(format_percent(index as f64 * width)) width=(format_percent(0.7 * width)) y=(format_percent(1.0 - height)) height=(format_percent(height)) {}
            }
        }
    }
}

/// Returns the smallest round number that is at least `max_value` and whose half is also round.
pub fn round_up_axis_max(max_value: f64) -> f64 {
    let unit = 10f64.powf(max_value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0];
    steps
        .into_iter()
        .map(|step| step * unit)
        .find(|&round| round >= max_value)
        .unwrap_or(10.0 * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparkline_draws_zero_but_not_unknown_value() {
        let markup = render_sparkline([None, Some(0.0), Some(2.0)], "").into_string();
        assert_eq!(
            [
                markup.matches("<rect").count(),
                markup.matches("idle").count()
            ],
            [2, 1]
        );
    }

    #[test]
    fn axis_max_rounds_up_to_round_number() {
        assert_eq!(
            [3.1, 100.0, 101.0, 8200.0].map(round_up_axis_max),
            [4.0, 100.0, 120.0, 10_000.0]
        );
    }
}
