//! Shared parsers for words, requirement ids and paths.

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::markdown::parse_list_item;

const MAX_SLUG_CHARS: usize = 60;

/// Returns the words of `text` in lower case and NFC. The input may be decomposed, as macOS writes
/// it.
pub fn split_words(text: &str) -> impl Iterator<Item = String> {
    let normalize = |word: &str| {
        if word.is_ascii() {
            word.to_ascii_lowercase()
        } else {
            word.to_lowercase().nfc().collect()
        }
    };
    text.split(|character: char| {
        !character.is_alphanumeric() && (character.is_ascii() || !is_combining_mark(character))
    })
    .map(|word| word.trim_start_matches(|character: char| !character.is_alphanumeric()))
    .filter(|word| !word.is_empty())
    .map(normalize)
}

pub fn create_slug(name: &str) -> String {
    let slug: String = split_words(name)
        .join("-")
        .chars()
        .take(MAX_SLUG_CHARS)
        .collect();
    if slug.is_empty() {
        "untitled".into()
    } else {
        slug.trim_end_matches('-').into()
    }
}

pub fn collapse_whitespace(text: &str) -> String {
    text.split(|character: char| character.is_whitespace() || character.is_control())
        .filter(|word| !word.is_empty())
        .join(" ")
}

/// Splits text such as `**R3** — Sum the lines` into the number 3 and the remainder.
pub fn parse_requirement_id(text: &str) -> Option<(u32, &str)> {
    let text = text
        .trim_start_matches(['*', '`', '#', ' '])
        .strip_prefix(['R', 'r'])?;
    let rest = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

pub fn parse_requirement_numbers(section: &str) -> impl Iterator<Item = u32> {
    section
        .lines()
        .filter_map(|line| {
            parse_requirement_id(parse_list_item(line).unwrap_or(line.trim_start_matches('|')))
        })
        .map(|(number, _)| number)
}

/// Returns the tokens of `text` that may be relative paths, each with its optional line number.
pub fn extract_paths(text: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    let words = text
        .split(|character: char| !character.is_alphanumeric() && !"/._-:@#".contains(character));
    words
        .filter(|word| !word.contains("//") && !word.contains(".."))
        .filter_map(|word| {
            let (path, location) = word.split_once([':', '#']).unwrap_or((word, ""));
            let path = path.trim_start_matches("./").trim_end_matches(['.', '/']);
            let line = location
                .trim_start_matches('L')
                .split(['-', '.', ':'])
                .next()
                .and_then(|line| line.parse().ok());
            let is_path =
                (path.contains(['/', '.']) || line.is_some()) && path.contains(char::is_alphabetic);
            (is_path && !path.starts_with('/')).then_some((path, line))
        })
}
