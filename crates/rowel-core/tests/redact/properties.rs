use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rowel_core::{MASK, find_probable_secrets, redact_secrets};

use crate::ordinary::ORDINARY_TEMPLATES;
use crate::secrets::SECRET_TEMPLATES;
use crate::template::{expand_case, expand_template};

/// Generates concatenated slices of the test texts and arbitrary characters.
fn generate_spliced_text() -> impl Strategy<Value = String> {
    let templates = [SECRET_TEMPLATES.concat(), ORDINARY_TEMPLATES.concat()].concat();
    let slice = (
        select(templates),
        any::<[Index; 2]>(),
        "[ -~\n\x1bé密]{0,2}",
    )
        .prop_map(|(template, cuts, suffix)| {
            let text = expand_case(template, 0).0;
            let [start, end] = cuts.map(|cut| cut.index(text.len()) / 2);
            format!(
                "{}{suffix}",
                &text[text.floor_char_boundary(start / 2)
                    ..text.ceil_char_boundary(text.len() - end)]
            )
        });
    prop::collection::vec(slice, 1..6).prop_map(|slices| slices.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(512) })]

    #[test]
    fn redact_is_idempotent(text in generate_spliced_text()) {
        let masked = redact_secrets(&text);
        prop_assert_eq!(redact_secrets(&masked), &*masked);
    }

    #[test]
    fn probable_secrets_are_masked(text in generate_spliced_text()) {
        let masked = redact_secrets(&text);
        for secret in find_probable_secrets(&text) {
            prop_assert!(masked.matches(secret).count() < text.matches(secret).count());
        }
    }

    #[test]
    fn vendor_token_is_masked_in_any_text(
        before in "\\PC{0,30}",
        prefix in select(vec!["sk-ant-api03-", "sk-proj-", "ghp_", "xai-", "AIza", "hf_", "xoxb-"]),
        key in "[A-Za-z0-9]{36}",
        after in "\\PC{0,30}",
    ) {
        let text = format!("{before} {prefix}{key} {after}");
        prop_assert!(!redact_secrets(&text).contains(&key[8..28]));
    }
}

#[test]
fn every_truncated_text_is_masked_idempotently() {
    for template in SECRET_TEMPLATES.concat() {
        let text = expand_case(template, 0).0;
        for (index, _) in text.char_indices().take(60) {
            for part in [&text[..index], &text[index..]] {
                let masked = redact_secrets(part);
                assert_eq!(redact_secrets(&masked), masked);
            }
        }
    }
}

#[test]
fn thousands_of_secrets_on_one_line_are_masked() {
    let line = "curl -u dev:hunter2 example.com && ".repeat(5_000);
    assert_eq!(redact_secrets(&line), line.replace("hunter2", MASK));
}

#[test]
fn time_is_linear_in_the_length_of_repetitive_text() {
    const SHORT_BYTES: usize = 2 << 10;
    const LENGTH_RATIO: u32 = 16;
    let measure_time = |unit: &str, byte_count: usize| {
        let text = unit.repeat(byte_count / unit.len());
        let start = Instant::now();
        std::hint::black_box(redact_secrets(&text));
        start.elapsed()
    };
    for template in [
        "key=",
        "sk-",
        "-eyJ",
        "://a:",
        "curl ",
        "<BEGIN>",
        "<END>\n",
        "a,key\n",
        "<token>",
        "'key'>",
        "pwd=<alnum:20>://a:bb@",
        "cookie:a=",
        "a:b1@c",
        "login a:",
        "seed: able ",
        "senha:",
        "senha:\n",
        "key is\n",
        "pass.fill('",
        "insert into a (pw) values ('",
        "\\",
    ] {
        let unit = expand_template(template, 0);
        // Quadratic time exceeds this limit by a factor of 4. Retries tolerate a busy machine.
        let is_linear = || {
            let limit =
                measure_time(&unit, SHORT_BYTES) * LENGTH_RATIO * 4 + Duration::from_millis(5);
            measure_time(&unit, SHORT_BYTES * LENGTH_RATIO as usize) < limit
        };
        assert!((0..5).any(|_| is_linear()), "{template}");
    }
}
