//! Splits text into the words that are indexed, searched for and highlighted.

use std::ops::Range;

use rowel_core::StrExt;

/// Longer words are truncated. They are hashes or encoded data, which a prefix is enough to find.
pub const MAX_WORD_BYTES: usize = 64;

/// Returns whether `c` is in a script written without spaces. Each such character is a word, and a
/// query is a phrase of them.
fn is_unspaced_script(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
        || matches!(c, '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}')
}

/// Iterates over the byte range of each word. Punctuation separates words, so `cart.total()` and
/// `src/cart_total` contain `cart`.
pub fn split_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut chars = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = chars.find(|(_, c)| c.is_alphanumeric())?;
        let continues_word = |(_, c): &(usize, char)| {
            c.is_ascii_alphanumeric() || (c.is_alphanumeric() && !is_unspaced_script(*c))
        };
        while !is_unspaced_script(first) && chars.next_if(continues_word).is_some() {}
        Some(start..chars.peek().map_or(text.len(), |(end, _)| *end))
    })
}

/// Iterates over the byte ranges of a camel-case word's parts: `parseHTTPBody` has `parse`, `HTTP`
/// and `Body`.
pub fn split_camel_case(word: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = word.as_bytes();
    let is_part_start = move |&index: &usize| {
        let is_acronym_end = bytes[index - 1].is_ascii_uppercase()
            && bytes.get(index + 1).is_some_and(u8::is_ascii_lowercase);
        bytes[index].is_ascii_uppercase()
            && (bytes[index - 1].is_ascii_lowercase() || is_acronym_end)
    };
    let ends = (1..bytes.len()).filter(is_part_start).chain([bytes.len()]);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

/// Appends `word` in its indexed form, and a space, to `output`.
pub fn push_normalized_word(word: &str, output: &mut String) {
    let word = word.truncate_end(MAX_WORD_BYTES);
    // The index folds ASCII case itself.
    if word.is_ascii() {
        output.push_str(word)
    } else {
        output.extend(word.chars().flat_map(char::to_lowercase))
    }
    output.push(' ');
}

/// Appends each camel-case part of `word` to `output`, as [`push_normalized_word`] does.
pub fn push_word_parts(word: &str, output: &mut String) {
    for part in split_camel_case(word) {
        push_normalized_word(&word[part], output);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_identifiers_paths_and_unspaced_scripts() {
        let text = "src/cart_total.py：修复cart错误 Größe";
        let actual: Vec<_> = split_words(text).map(|word| &text[word]).collect();
        assert_eq!(
            actual,
            [
                "src", "cart", "total", "py", "修", "复", "cart", "错", "误", "Größe"
            ]
        );
        let word = "parseHTTPBody";
        assert_eq!(
            split_camel_case(word)
                .map(|part| &word[part])
                .collect::<Vec<_>>(),
            ["parse", "HTTP", "Body"]
        );
    }
}
