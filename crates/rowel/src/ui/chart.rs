//! Bars drawn with block characters.

const BLOCK_CHARACTERS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Renders vertical bars, top row first. The largest value fills `height`, and every positive value
/// is visible.
pub fn render_columns(values: &[f64], height: usize) -> Vec<Vec<char>> {
    let max_value = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let eighths = |value: &f64| (value / max_value * (height * 8) as f64).ceil() as usize;
    let row = |row: usize| {
        values
            .iter()
            .map(|value| BLOCK_CHARACTERS[eighths(value).saturating_sub(row * 8).min(8)])
            .collect()
    };
    (0..height).rev().map(row).collect()
}

/// Renders bars one line high, with a dot for zero.
pub fn render_sparkline(values: &[f64]) -> String {
    render_columns(values, 1)
        .concat()
        .into_iter()
        .map(|bar| if bar == ' ' { '·' } else { bar })
        .collect()
}

/// Renders a horizontal bar of `width` columns, filled to `share` (0 to 1).
pub fn render_gauge(share: f64, width: usize) -> String {
    let filled = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(width - filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_small_value_and_omits_zero() {
        assert_eq!(
            render_columns(&[0.0, 0.001, 7.5, 10.0], 2),
            [[' ', ' ', '▄', '█'], [' ', '▁', '█', '█']]
        );
        assert_eq!(render_columns(&[0.0], 1), [[' ']]);
    }
}
