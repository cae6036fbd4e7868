//! Property tests over arbitrary conversations and streams.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_testkit::net::{
    AssembledResponse, ContentPart, ModelResponse, Protocol, TranscriptEntry, render_stream,
};
use serde_json::{Value, json};

use crate::route::{
    build_request, build_text_entry, create_route, iter_protocol_pairs, to_wire_protocol,
};

fn generate_text() -> impl Strategy<Value = String> {
    "[a-z][a-z \"\\\\\n{}é🙂\u{1}]{0,12}"
}

/// Returns a text part followed by one tool call for each of `inputs`.
fn build_response_parts(round: usize, text: &str, inputs: &[String]) -> Vec<ContentPart> {
    let calls = inputs.iter().enumerate().map(|(n, input)| {
        ContentPart::new_tool_call(&format!("c{round}_{n}"), "read", json!({"x": input}))
    });
    [ContentPart::new_text(text)]
        .into_iter()
        .chain(calls)
        .collect()
}

/// Generates a conversation as rounds, each of which ends before a model response.
fn generate_conversation() -> impl Strategy<Value = Vec<Vec<TranscriptEntry>>> {
    let round = (
        generate_text(),
        prop::collection::vec(generate_text(), 0..4),
        generate_text(),
    );
    (
        generate_text(),
        generate_text(),
        prop::collection::vec(round, 0..4),
    )
        .prop_map(|(system, prompt, rounds)| {
            let rounds = rounds
                .iter()
                .enumerate()
                .map(|(round, (text, inputs, next))| {
                    let results = (0..inputs.len())
                        .map(|n| TranscriptEntry::new_result(&format!("c{round}_{n}"), next));
                    let parts = build_response_parts(round, text, inputs)
                        .into_iter()
                        .map(TranscriptEntry::Model);
                    parts
                        .chain(results)
                        .chain(inputs.is_empty().then(|| TranscriptEntry::new_user(next)))
                        .collect()
                });
            [vec![
                TranscriptEntry::System(system),
                TranscriptEntry::User(prompt),
            ]]
            .into_iter()
            .chain(rounds)
            .collect()
        })
}

/// Reads the entries of `request`, without the placeholder signatures that Gemini receives.
fn read_without_thinking(protocol: Protocol, request: &Value) -> Vec<TranscriptEntry> {
    protocol
        .parse_request(request)
        .into_iter()
        .filter(|entry| !matches!(entry, TranscriptEntry::Model(ContentPart::Thinking { .. })))
        .collect()
}

/// Replaces the value at `index`, in pre-order, with `replacement`.
fn replace_nth_value(value: &mut Value, index: &mut usize, replacement: &Value) {
    *index = index.wrapping_sub(1);
    match value {
        _ if *index == 0 => *value = replacement.clone(),
        Value::Array(items) => {
            for item in items.iter_mut() {
                replace_nth_value(item, index, replacement);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                replace_nth_value(member, index, replacement);
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(48)
    })]

    #[test]
    fn round_trip_preserves_conversation(rounds in generate_conversation()) {
        let entries = rounds.concat();
        for (from, route) in iter_protocol_pairs() {
            let translated = create_route(route).build_json(from, &from.build_request(&entries));
            prop_assert_eq!(&read_without_thinking(route, &translated), &entries);
            prop_assert_eq!(&read_without_thinking(from, &create_route(from).build_json(route, &translated)), &entries);
        }
    }

    #[test]
    fn longer_history_preserves_byte_prefix(rounds in generate_conversation()) {
        let longer = [rounds.concat(), vec![build_text_entry("so"), TranscriptEntry::new_user("and?")]].concat();
        for (from, route) in iter_protocol_pairs() {
            let bytes = |entries: &[TranscriptEntry]| create_route(route).build_body(from, &from.build_request(entries)).unwrap();
            for end in 1..=rounds.len() {
                let shorter = bytes(&rounds[..end].concat());
let prefix = shorter.strip_suffix("]}").unwrap();
prop_assert!(bytes(&longer).starts_with(prefix));
            }
        }
    }

    #[test]
    fn output_is_independent_of_chunk_size(
        reasoning in generate_text(), text in generate_text(), inputs in prop::collection::vec(generate_text(), 0..4), size in 1..200_usize,
    ) {
        let parts = build_response_parts(0, &text, &inputs);
        let answer = ModelResponse::from_parts([vec![ContentPart::new_thinking(&reasoning, "")], parts.clone()].concat());
        for (from, route) in iter_protocol_pairs() {
            let stream = render_stream(route, &answer);
            let sent = build_request(from, json!({}));
            let expected = create_route(route).relay_chunks(from, &sent, [stream.as_bytes()]);
            prop_assert_eq!(&create_route(route).relay_chunks(from, &sent, stream.as_bytes().chunks(size)), &expected);
            let actual = AssembledResponse::from_body(from, true, &expected);
            prop_assert!(actual.violations.is_empty(), "{:?}", actual);
            prop_assert!(matches!(&actual.parts[0], ContentPart::Thinking { text, .. } if *text == reasoning), "{:?}", actual);
            prop_assert_eq!(&actual.parts[1..], &parts);
        }
    }

    #[test]
    fn malformed_request_is_rejected_or_stays_valid_json(rounds in generate_conversation(), index in 2..60_usize) {
        for replacement in [json!(null), json!(1), json!("x"), json!([]), json!({}), json!([[{}]])] {
            for from in Protocol::ALL {
                let mut sent = from.build_request(&rounds.concat());
                replace_nth_value(&mut sent, &mut { index }, &replacement);
                for (route, model) in Protocol::ALL.into_iter().zip(["deepseek-flash", "gemini-3", "gpt-5.5", "gemini-3"]) {
                    let bytes = create_route(route).with_model(model).build_body(from, &sent);
                    prop_assert!(bytes.iter().all(|bytes| bytes.parse::<Value>().is_ok()), "{}: {:?}", to_wire_protocol(route), bytes);
                }
            }
        }
    }
}
