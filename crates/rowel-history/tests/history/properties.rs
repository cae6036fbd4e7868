//! The stored data depends only on the logs' content, not on their order, their formatting or the
//! number of imports.

use std::collections::BTreeSet;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use rowel_history::{GroupDimension, ImportDepth, ImportRequest};
use rowel_testkit::{ClaudeLog, HomeFixture, LogBuilder};
use serde_json::json;

use crate::findings::build_report;
use crate::fixture::Fixture;

type LogFiles = Vec<(PathBuf, Vec<u8>)>;

fn is_log(path: &std::path::Path) -> bool {
    path.to_str().unwrap().contains(".jsonl")
}

/// Returns every record, the per-session totals and the report's totals, without the `ignored`
/// fields.
fn collect_contents(fixture: &Fixture, ignored: &[&str]) -> BTreeSet<String> {
    let mut records = fixture.export_records();
    for record in &mut records {
        record
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !ignored.contains(&name.as_str()));
    }
    records.extend(
        fixture
            .analyze_usage(&[GroupDimension::Session, GroupDimension::Model])
            .groups
            .iter()
            .map(|group| json!(group)),
    );
    let report = build_report(fixture);
    records.push(json!((
        report.sessions,
        report.time,
        report.slowest_tools,
        report.habits
    )));
    records
        .iter()
        .map(|record| {
            record
                .to_string()
                .replace(fixture.home.to_str().unwrap(), "~")
        })
        .collect()
}

fn import_files(files: &LogFiles) -> Fixture {
    let fixture = Fixture::new();
    for (path, bytes) in files {
        fixture.write_file(path, bytes);
    }
    fixture.import_logs();
    fixture
}

fn assert_same_contents(actual: &BTreeSet<String>, expected: &BTreeSet<String>) {
    let extra: Vec<_> = actual.difference(expected).take(3).collect();
    let missing: Vec<_> = expected.difference(actual).take(3).collect();
    assert!(
        actual == expected,
        "extra: {extra:#?}\nmissing: {missing:#?}"
    );
}

/// Asserts that importing growing prefixes of `files`, split at random bytes and in any order,
/// equals one full import.
fn assert_incremental_import_matches_full(files: &LogFiles, ignored: &[&str]) {
    let expected = collect_contents(&import_files(files), ignored);
    let split = prop_oneof![Just(None), any::<Index>().prop_map(Some)];
    let rounds = prop::collection::vec(
        (prop::collection::vec(split, files.len()), any::<bool>()),
        1..4,
    );
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(8),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::with_cases(6)
    };
    let outcome = TestRunner::new(config).run(&rounds, |rounds| {
        let (fixture, mut written_bytes) = (Fixture::new(), vec![0; files.len()]);
        for (splits, with_text) in rounds {
            for (((path, bytes), split), written_bytes) in
                files.iter().zip(splits).zip(&mut written_bytes)
            {
                let added_bytes = split.map_or(0, |split| split.index(bytes.len() * 3 / 2 + 1));
                let length = if is_log(path) {
                    bytes.len().min(*written_bytes + added_bytes)
                } else {
                    bytes.len()
                };
                if std::mem::replace(written_bytes, length) < length {
                    fixture.write_file(path, &bytes[..length]);
                }
            }
            let depth = if with_text {
                ImportDepth::Text
            } else {
                ImportDepth::Usage
            };
            assert_eq!(
                fixture
                    .try_import(ImportRequest::new(depth))
                    .unwrap()
                    .warnings,
                [""; 0]
            );
            // It stores summaries, which the next import must discard.
            build_report(&fixture);
        }
        for ((path, bytes), _) in files
            .iter()
            .zip(written_bytes)
            .filter(|((_, bytes), written_bytes)| *written_bytes < bytes.len())
        {
            fixture.write_file(path, bytes);
        }
        fixture.import_logs();
        assert_same_contents(&collect_contents(&fixture, ignored), &expected);
        Ok(())
    });
    assert!(
        outcome.is_ok(),
        "an incremental import differs from the full import"
    );
}

macro_rules! incremental_import_tests {
    ($($test:ident: $home:literal $(but $ignored:literal)?,)*) => {$(
        #[test]
        fn $test() {
            assert_incremental_import_matches_full(&HomeFixture::load($home).read_files(), &[$($ignored)?]);
        }
    )*};
}

incremental_import_tests! {
    // A fork that is truncated before its first marked response keeps the start time of its
    // original.
    claude_incremental_import_matches_full_import: "captured-claude" but "started",
    codex_incremental_import_matches_full_import: "captured-codex",
    gemini_incremental_import_matches_full_import: "captured-gemini",
    pi_incremental_import_matches_full_import: "captured-pi",
    omp_incremental_import_matches_full_import: "captured-omp",
    dsh_incremental_import_matches_full_import: "captured-dsh",
    grok_incremental_import_matches_full_import: "invented-grok",
    incremental_import_uses_final_usage_of_streamed_response: "case-claude-streaming",
    incremental_import_separates_responses_with_constant_id: "case-claude-constant-id",
    incremental_import_counts_codex_fork_replay_once: "case-codex-fork",
    incremental_import_counts_pi_fork_copies_once: "case-pi-fork-moved-home",
    // These hold one session's record in two files, and either may be cited.
    antigravity_incremental_import_matches_full_import: "invented-antigravity" but "file",
    incremental_import_deduplicates_openclaw_checkpoint: "case-openclaw-checkpoint" but "file",
}

#[test]
fn incremental_import_attributes_fork_chain_like_full_import() {
    let original = ClaudeLog::new(3)
        .add_prompt("Edit the cart.")
        .add_failing_command("make")
        .add_reply("Stuck.");
    let fork = original
        .create_fork(2)
        .add_prompt("Try again.")
        .add_passing_command("make");
    let fork_of_fork = fork
        .create_fork(1)
        .add_prompt("Ship it.")
        .add_reply("Shipped.");
    let resumed = original
        .create_unmarked_fork(4)
        .add_prompt("Go on.")
        .add_reply("Done.");
    let logs = [original, fork, fork_of_fork, resumed];
    assert_incremental_import_matches_full(
        &logs
            .iter()
            .map(|log| (log.path().into(), log.to_jsonl().into()))
            .collect(),
        &["started"],
    );
}

#[test]
fn ignores_crlf_bom_and_blank_lines() {
    let homes =
        ["claude", "codex", "gemini", "pi", "omp"].map(|source| format!("captured-{source}"));
    let homes = homes
        .iter()
        .map(String::as_str)
        .chain(["invented-grok", "invented-antigravity"]);
    let mut files: LogFiles = homes
        .flat_map(|name| HomeFixture::load(name).read_files())
        .collect();
    let expected = collect_contents(&import_files(&files), &["line"]);
    for (_, bytes) in &mut files {
        let text = String::from_utf8(std::mem::take(bytes)).unwrap();
        *bytes = format!("\u{feff}{}", text.replace('\n', "\r\n \r\n\n")).into();
    }
    assert_same_contents(
        &collect_contents(&import_files(&files), &["line"]),
        &expected,
    );
}
