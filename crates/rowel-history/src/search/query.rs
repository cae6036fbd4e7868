//! A search query: literal words and quoted phrases, without operators.

use std::ops::Range;

use super::tokenizer::{push_normalized_word, push_word_parts, split_words};

/// The number of bytes that a snippet shows before its first match.
const SNIPPET_LEAD_BYTES: usize = 60;
const SNIPPET_BYTES: usize = 220;
/// The maximum number of occurrences of each term that are located in one text.
const MAX_OCCURRENCE_COUNT: usize = 100;
/// Phones replace straight quotes with typographic ones.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

/// How a term is matched against the indexed words.
#[derive(Clone, Copy, Debug)]
pub enum WordMatchMode {
    Exact,
    /// The last word of a term may be the start of an indexed word.
    Prefix,
}

/// The terms of a search, all of which a text must contain, ignoring case.
///
/// Whitespace separates terms. A phrase is one term: it starts with a quote at the start of a word,
/// ends with a quote at the end of a word, and matches any whitespace between its words. Every other
/// quote is literal.
pub struct SearchQuery {
    /// The words of a phrase are separated by single spaces.
    original_terms: Vec<String>,
    /// `original_terms` in lower case.
    terms: Vec<String>,
}

/// The positions of a query's terms in a text.
#[derive(Debug, Default)]
pub struct TextMatches {
    /// Sorted, disjoint byte ranges.
    pub ranges: Vec<Range<usize>>,
    /// The index in `ranges` of the best match: all terms in sequence, or else the longest term.
    pub best_index: usize,
}

/// Converts `text` to lower case without changing any character's byte length, so offsets stay
/// valid.
fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let fold_char = |c: char| {
        c.to_lowercase()
            .next()
            .filter(|lower| lower.len_utf8() == c.len_utf8())
            .unwrap_or(c)
    };
    text.chars().map(fold_char).collect()
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn parse_terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (term, remainder) = split_phrase(rest)
            .or_else(|| rest.split_once(char::is_whitespace))
            .unwrap_or((rest, ""));
        terms.push(collapse_whitespace(term));
        rest = remainder.trim_start();
    }
    terms
}

/// Splits `text` into the non-blank quoted phrase at its start and the remainder.
fn split_phrase(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(QUOTES)?;
    text.match_indices(QUOTES)
        .map(|(index, quote)| (&text[..index], &text[index + quote.len()..]))
        .find(|(_, remainder)| remainder.chars().next().is_none_or(char::is_whitespace))
        .filter(|(phrase, _)| !phrase.trim().is_empty())
}

/// Iterates over the byte ranges of `term` in `text`. A space in `term` matches any run of
/// whitespace.
fn find_occurrences(text: &str, term: &str) -> impl Iterator<Item = Range<usize>> {
    let first_word = term.split(' ').next().unwrap_or(term);
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let start = offset + text[offset..].find(first_word)?;
            let remainder = term.split(' ').skip(1).try_fold(
                &text[start + first_word.len()..],
                |rest, word| {
                    rest.strip_prefix(char::is_whitespace)?
                        .trim_start()
                        .strip_prefix(word)
                },
            );
            match remainder {
                Some(remainder) => {
                    offset = text.len() - remainder.len();
                    return Some(start..offset);
                }
                None => offset = text.ceil_char_boundary(start + 1),
            }
        }
    })
}

impl SearchQuery {
    /// Parses `text`. If it is blank, the query has no terms.
    pub fn new(text: &str) -> Self {
        let original_terms = parse_terms(text);
        Self {
            terms: original_terms.iter().map(|term| fold_case(term)).collect(),
            original_terms,
        }
    }

    /// Returns a GLOB pattern for the first word. Used for punctuation-only queries, which the
    /// index cannot match.
    pub(super) fn to_glob(&self) -> String {
        let escape_char = |c: char| {
            if "*?[".contains(c) {
                format!("[{c}]")
            } else {
                c.into()
            }
        };
        format!(
            "*{}*",
            self.original_terms[0]
                .chars()
                .take_while(|&c| c != ' ')
                .map(escape_char)
                .collect::<String>()
        )
    }

    /// Returns an FTS5 expression with one quoted phrase per term, or `None` if no term contains a
    /// word.
    pub(super) fn to_fts_query(&self, word_match: WordMatchMode) -> Option<String> {
        let star = match word_match {
            WordMatchMode::Exact => "",
            WordMatchMode::Prefix => "*",
        };
        let build_phrase = |term: &String| {
            let mut whole_words = String::new();
            let mut word_parts = String::new();
            for word in split_words(term).map(|word| &term[word]) {
                push_normalized_word(word, &mut whole_words);
                push_word_parts(word, &mut word_parts);
            }
            // `CartTotal` must match `getCartTotal`, which is indexed only as a whole word and as
            // its parts.
            (!whole_words.is_empty()).then(|| {
                if word_parts == whole_words {
                    format!("\"{whole_words}\"{star}")
                } else {
                    format!("(\"{whole_words}\"{star} OR \"{word_parts}\"{star})")
                }
            })
        };
        self.original_terms
            .iter()
            .filter_map(build_phrase)
            .reduce(|expression, phrase| expression + " AND " + &phrase)
    }

    /// Returns whether `text` contains every term.
    pub fn matches_all_terms(&self, text: &str) -> bool {
        let text = fold_case(text);
        self.terms
            .iter()
            .all(|term| find_occurrences(&text, term).next().is_some())
    }

    /// Returns whether `text` contains the terms consecutively and in order.
    pub(super) fn matches_phrase(&self, text: &str) -> bool {
        self.terms.len() == 1
            || find_occurrences(&fold_case(text), &self.terms.join(" "))
                .next()
                .is_some()
    }

    /// Locates the best match in `text`, and the first 100 occurrences of each term.
    pub fn find_matches(&self, text: &str) -> TextMatches {
        let text = fold_case(text);
        let Some(best) = self.find_best_match(&text) else {
            return TextMatches::default();
        };
        let mut ranges: Vec<_> = (self.terms.iter())
            .flat_map(|term| find_occurrences(&text, term).take(MAX_OCCURRENCE_COUNT))
            .chain([best.clone()])
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, range| {
            let overlaps = later.start < range.end;
            if overlaps {
                range.end = range.end.max(later.end);
            }
            overlaps
        });
        TextMatches {
            best_index: ranges.partition_point(|range| range.end <= best.start),
            ranges,
        }
    }

    /// Returns the first occurrence of all terms in sequence, or else of the longest term that
    /// `folded_text` contains.
    fn find_best_match(&self, folded_text: &str) -> Option<Range<usize>> {
        let find_first = |term: &str| find_occurrences(folded_text, term).next();
        let first_occurrences = self.terms.iter().filter_map(|term| find_first(term));
        let longest = first_occurrences.max_by_key(Range::len)?;
        Some(find_first(&self.terms.join(" ")).unwrap_or(longest))
    }

    /// Returns a one-line excerpt around the best match, and the byte ranges of the terms in it.
    pub(super) fn build_snippet(&self, text: &str) -> (String, Vec<Range<usize>>) {
        let text = collapse_whitespace(text);
        let best = self.find_best_match(&fold_case(&text)).unwrap_or_default();
        let lead = text.floor_char_boundary(best.start.saturating_sub(SNIPPET_LEAD_BYTES));
        let start = if lead == 0 {
            0
        } else {
            text[lead..best.start]
                .find(' ')
                .map_or(lead, |space| lead + space + 1)
        };
        let end = text.ceil_char_boundary((start + SNIPPET_BYTES).max(best.end));
        let [before, after] =
            [start > 0, end < text.len()].map(|is_truncated| if is_truncated { "…" } else { "" });
        let snippet = format!("{before}{}{after}", &text[start..end]);
        let highlights = self.find_matches(&snippet).ranges;
        (snippet, highlights)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quotes_fts_operators() {
        let query = SearchQuery::new("near(a \"b* -> 购物");
        assert_eq!(
            query.to_fts_query(WordMatchMode::Exact).unwrap(),
            r#""near a " AND "b " AND "购 物 ""#
        );
        assert_eq!(
            SearchQuery::new("=> ()").to_fts_query(WordMatchMode::Exact),
            None
        );
    }

    #[test]
    fn only_paired_quotes_at_word_boundaries_delimit_a_phrase() {
        let cases: [(&str, &[&str]); 7] = [
            (r#"a "b  c" d "e""#, &["a", "b c", "d", "e"]),
            ("“b c” „d e“", &["b c", "d e"]),
            (r#"the "unclosed quote"#, &["the", "\"unclosed", "quote"]),
            (r#"f("a b")"#, &["f(\"a", "b\")"]),
            (r#""name": "x""#, &["name\": \"x"]),
            (r#""" " ""#, &["\"\"", "\"", "\""]),
            (" ", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_terms(text), expected, "{text}");
        }
    }

    #[test]
    fn best_match_is_located_beyond_the_occurrence_limit() {
        let text = "cart ".repeat(300) + "Cart\n  total";
        let matches = SearchQuery::new("cart total").find_matches(&text);
        assert_eq!(matches.ranges.len(), MAX_OCCURRENCE_COUNT + 1);
        assert_eq!(
            &text[matches.ranges[matches.best_index].clone()],
            "Cart\n  total"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn phrase_matches_like_a_substring_of_collapsed_text(text in "[aä \n]{0,20}", phrase in "[aä]{1,3}( [aä]{1,3}){0,2}") {
            let query = SearchQuery::new(&format!("\"{phrase}\""));
            prop_assert_eq!(query.matches_all_terms(&text), collapse_whitespace(&text).contains(&phrase));
            for range in query.find_matches(&text).ranges {
                prop_assert_eq!(collapse_whitespace(&text[range]), &*phrase);
            }
        }

        #[test]
        fn snippet_contains_and_highlights_term(before in "[aÄİß购 \n]{0,200}", term in "[xÖ物.]{1,9}", after in "[aÄİß购 \n]{0,200}") {
            let (snippet, highlights) = SearchQuery::new(&term.to_lowercase()).build_snippet(&format!("{before}{term}{after}"));
            prop_assert_eq!(highlights.into_iter().map(|highlight| &snippet[highlight]).collect::<Vec<_>>(), [&term]);
        }
    }
}
