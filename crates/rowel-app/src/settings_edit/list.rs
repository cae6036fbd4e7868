//! Replaces the strings of a TOML array, so that each comment stays with its string.
//!
//! A comment belongs to the string before it on its line, or else to the next string below it.

use toml_edit::{Array, RawString, Value};

const DEFAULT_INDENT: &str = "  ";

/// A string of a multi-line array, with its comments.
struct Entry {
    value: Value,
    /// The whole lines above it.
    lines_above: String,
    /// The rest of its line, without the comma.
    line_end: String,
}

/// Returns `old` with the strings `items`.
pub fn replace_items(old: &Array, items: &[impl AsRef<str>]) -> Array {
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    if (old.iter().map(Value::as_str)).eq(items.iter().copied().map(Some)) {
        return old.clone();
    }
    let gaps = list_gaps(old);
    if gaps.iter().any(|gap| gap.contains('\n')) {
        replace_in_lines(old, &gaps, &items)
    } else {
        replace_in_one_line(old, &items)
    }
}

/// Returns the whitespace and the comments before each value, and before the closing bracket.
fn list_gaps(array: &Array) -> Vec<String> {
    let get_text = |raw: Option<&RawString>| {
        raw.and_then(RawString::as_str)
            .unwrap_or_default()
            .to_owned()
    };
    let mut gaps = Vec::new();
    let mut suffix = String::new();
    for value in array {
        gaps.push(suffix + &get_text(value.decor().prefix()));
        suffix = get_text(value.decor().suffix());
    }
    gaps.push(suffix + &get_text(Some(array.trailing())));
    gaps
}

/// Each index keeps its spacing, and each string its quotes.
fn replace_in_one_line(old: &Array, items: &[&str]) -> Array {
    let mut array = old.clone();
    array.clear();
    for (index, &item) in items.iter().enumerate() {
        let old_value = old.iter().find(|value| value.as_str() == Some(item));
        let mut value = old_value.cloned().unwrap_or_else(|| item.into());
        value.decor_mut().clear();
        if let Some(prefix) = old.get(index).and_then(|value| value.decor().prefix()) {
            value.decor_mut().set_prefix(prefix.clone());
        }
        array.push_formatted(value);
    }
    array
}

/// Writes one string per line. A removed string that has comments becomes a comment itself.
fn replace_in_lines(old: &Array, gaps: &[String], items: &[&str]) -> Array {
    let gaps: Vec<_> = gaps.iter().map(|gap| split_gap(gap)).collect();
    let (opening, closing) = (&gaps[0], &gaps[old.len()]);
    let indent = (gaps[..old.len()].iter())
        .map(|gap| gap.indent)
        .find(|indent| !indent.is_empty())
        .unwrap_or(DEFAULT_INDENT);
    let mut entries: Vec<_> = (old.iter().enumerate())
        .map(|(index, value)| Entry {
            value: value.clone(),
            lines_above: gaps[index].lines.to_owned(),
            line_end: gaps[index + 1].line_end.to_owned(),
        })
        .collect();

    let mut array = old.clone();
    array.clear();
    let mut line_end = opening.line_end.to_owned();
    for &item in items {
        let index = (entries.iter()).position(|entry| entry.value.as_str() == Some(item));
        let entry = index.map_or_else(
            || Entry {
                value: item.into(),
                lines_above: String::new(),
                line_end: String::new(),
            },
            |index| entries.remove(index),
        );
        let prefix = format!("{line_end}\n{}{indent}", entry.lines_above);
        array.push_formatted(entry.value.decorated(prefix, ""));
        line_end = entry.line_end;
    }
    let mut trailing = line_end + "\n";
    for entry in entries {
        if entry.lines_above.contains('#') || entry.line_end.contains('#') {
            let value = entry.value.decorated("", "").to_string().replace('\n', "");
            trailing += &format!(
                "{}{indent}# {value},{}\n",
                entry.lines_above, entry.line_end
            );
        }
    }
    array.set_trailing(trailing + closing.lines + closing.indent);
    array
}

/// The text between two values.
#[derive(Default)]
struct Gap<'g> {
    /// The rest of the line of the previous value.
    line_end: &'g str,
    /// The whole lines in between.
    lines: &'g str,
    /// The indentation of the next value.
    indent: &'g str,
}

fn split_gap(gap: &str) -> Gap<'_> {
    let Some((line_end, rest)) = gap.split_once('\n') else {
        return Gap::default();
    };
    let (lines, indent) = rest.split_at(rest.rfind('\n').map_or(0, |index| index + 1));
    Gap {
        line_end,
        lines,
        indent,
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn replace_in_text(text: &str, items: &[&str]) -> String {
        let value: Value = text.parse().unwrap();
        replace_items(value.as_array().unwrap(), items).to_string()
    }

    #[test]
    fn comments_move_with_their_strings() {
        let text = "[ # all\n  # Fast.\n  'a', # first\n  'b',\n  \"c\" # last\n  # End.\n]";
        assert_eq!(
            replace_in_text(text, &["c", "d", "a", "b"]),
            "[ # all\n  \"c\", # last\n  \"d\",\n  # Fast.\n  'a', # first\n  'b'\n  # End.\n]"
        );
    }

    #[test]
    fn removed_string_is_commented_out_only_if_it_has_comments() {
        assert_eq!(
            replace_in_text("[\n\t'a', # first\n\t'b',\n\t'c',\n]", &["c"]),
            "[\n\t'c',\n\t# 'a', # first\n]"
        );
    }

    #[test]
    fn one_line_stays_one_line() {
        assert_eq!(
            replace_in_text("['a', \"b\"]", &["b", "a", "c"]),
            "[\"b\", 'a', \"c\"]"
        );
    }

    #[test]
    fn every_selection_and_order_keeps_each_comment_on_its_line() {
        for text in [
            "[\n  'a', # of a\n  'b', # of b\n  'c', # of c\n]",
            "['a', # of a\n 'b' # of b\n , 'c' # of c\n]",
        ] {
            for items in
                (0..=4).flat_map(|count| ["a", "b", "c", "d"].into_iter().permutations(count))
            {
                let edited = replace_in_text(text, &items);
                let parsed: Value = edited.parse().unwrap();
                let strings = parsed.as_array().unwrap().iter().filter_map(Value::as_str);
                assert_eq!(strings.collect_vec(), items, "{edited}");
                for name in ["a", "b", "c"] {
                    let line = edited
                        .lines()
                        .find(|line| line.contains(&format!("'{name}'")));
                    assert!(line.unwrap().ends_with(&format!("# of {name}")), "{edited}");
                }
            }
        }
    }
}
