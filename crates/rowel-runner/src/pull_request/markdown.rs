//! Embeds text from models and users in GitHub's Markdown, so that it has no effect there.
//!
//! GitHub finds mentions and references after it has rendered the Markdown, so a backslash does not
//! disable them. It also copies a description, code blocks included, into the message of a squash
//! commit, where a closing keyword takes effect. So each gets an invisible character.

use itertools::Itertools;
use rowel_core::{StrExt, redact_secrets};

const WORD_JOINER: char = '\u{2060}';

/// Masks secrets, removes control characters, and disables mentions, references and comments.
pub fn neutralize_text(text: &str) -> String {
    let text = text.replace(
        |character: char| character.is_control() && !"\n\t".contains(character),
        "",
    );
    let mut output = String::new();
    for character in redact_secrets(&text).chars() {
        let follows = |prefix: &str| {
            output
                .truncate_start(prefix.len())
                .eq_ignore_ascii_case(prefix)
        };
        let is_active = character.is_ascii_digit()
            && ["#", "GH-", "/issues/", "/pull/"].into_iter().any(follows)
            || character.is_alphanumeric() && follows("@")
            || character == '!' && follows("<");
        if is_active {
            output.push(WORD_JOINER);
        }
        output.push(character);
    }
    output
}

/// Returns the start of `text`, with `…` if it exceeds `max_bytes`.
pub fn truncate_text(text: &str, max_bytes: usize) -> String {
    match text.truncate_end(max_bytes) {
        start if start.len() < text.len() => format!("{start}…"),
        _ => text.to_owned(),
    }
}

/// Formats up to `max_bytes` of `text` as plain text on one line, also valid in a table.
pub fn format_inline(text: &str, max_bytes: usize) -> String {
    let line = neutralize_text(text).split_whitespace().join(" ");
    let mut output = String::new();
    for character in truncate_text(&line, max_bytes).chars() {
        if "\\`*_[]<>|~&$#".contains(character) {
            output.push('\\');
        }
        output.push(character);
    }
    output
}

/// Encloses `text` in a fence that it cannot close.
pub fn format_code_block(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn disables_markup_mentions_and_references() {
        let text = "Fixes #1, gh-2 and https://github.com/a/b/issues/3 for @ada\n| <!-- ![x](y)";
        assert_eq!(
            format_inline(text, 200).replace(WORD_JOINER, "^"),
            r"Fixes \#^1, gh-^2 and https://github.com/a/b/issues/^3 for @^ada \| \<^!-- !\[x\](y)"
        );
        assert_eq!(format_inline("ééé", 5), "éé…");
        assert_eq!(format_code_block("a\n````\n"), "`````text\na\n````\n`````");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_input_leaves_a_mention_a_reference_or_a_comment(text in "[@#<!a1é\u{0}\r\n -]{0,30}") {
            let output = neutralize_text(&text);
            for pattern in ["@a", "@1", "#1", "<!"] {
                prop_assert!(!output.contains(pattern), "{:?}", output);
            }
        }
    }
}
