use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{PlanDocument, TASK_OUTLINE, WriteMode};

const HEAD: &str = "---\n# Kept by hand\nname: 'Cart'\t# short\nfeature-id: \"\"\ntags: [a,b]\nprogress:\n  plan: done\nstatus: Backlog\n---\n\n## 0001. Cart\n\n### Background\n\n\nWhy. <!-- aside -->\n\n```md\n### Design\n```\n\n### Design\n";
const TAIL: &str = "\n### Artifacts\nkept  \n\n### History\n- created";

fn parse_document(text: &str) -> PlanDocument {
    PlanDocument::new(text.into(), &TASK_OUTLINE)
}

/// Converts `text` to LF (`style` 0), CRLF (1), or CRLF with a byte order mark (2).
fn apply_line_endings(text: &str, style: usize) -> String {
    let text = if style == 0 {
        text.to_owned()
    } else {
        text.replace('\n', "\r\n")
    };
    if style == 2 && text.starts_with("---") {
        format!("\u{feff}{text}")
    } else {
        text
    }
}

fn create_sample(style: usize) -> PlanDocument {
    parse_document(&apply_line_endings(&format!("{HEAD}old\n{TAIL}"), style))
}

fn generate_markup() -> impl Strategy<Value = String> {
    const FRAGMENTS: &[&str] = &[
        "\n",
        "\n",
        "\r\n",
        "---",
        "```",
        "````",
        "~~~",
        "### Plan",
        "<div>",
        "> ",
        "## History",
        "# ",
        "<!--",
        "-->",
        " #",
        ": ",
        "\"",
        "'",
        "\\",
        "[",
        "{",
        "- ",
        "|",
        "null",
        "yes",
        "0100",
        "1e3",
        "é",
        "日本",
        "\t",
        " ",
        "\u{feff}",
        "\0",
        "a",
    ];
    prop::collection::vec(select(FRAGMENTS), 0..12).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn field_round_trips_and_preserves_other_bytes(name in generate_markup(), style in 0..3usize) {
        let mut edited = create_sample(style);
        edited.set_field("name", name.clone()).unwrap();
        prop_assert_eq!(edited.parse_front_matter().unwrap().get("name").cloned(), Some(json!(name)));
        let old = create_sample(style);
        let (before, after) = old.text().split_once("'Cart'").unwrap();
        let value = edited.text().strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        prop_assert!(value.is_some_and(|value| !value.contains('\n')));
    }

    #[test]
    fn section_write_preserves_other_sections(text in generate_markup(), style in 0..3usize, mode in select(&[WriteMode::Replace, WriteMode::Append][..])) {
        let mut edited = create_sample(style);
        edited.write_section("Design", &text, mode);
        prop_assert!(edited.text().starts_with(&apply_line_endings(HEAD, style)));
        prop_assert!(edited.text().ends_with(&apply_line_endings(TAIL, style)));
        prop_assert_eq!(edited.get_section_text("History"), "- created");
        prop_assert!(edited.get_section("Plan").is_none());
        prop_assert!(style == 0 || !edited.text().replace("\r\n", "").contains('\n'));
        edited.write_section("Design", "new", WriteMode::Replace);
        edited.write_section("Design", "old", WriteMode::Replace);
        prop_assert_eq!(edited.text, create_sample(style).text);
    }

    #[test]
    fn new_section_is_readable_in_arbitrary_file(front in generate_markup(), body in generate_markup()) {
        let mut edited = parse_document(&format!("---\nname: {}\n---\n{body}", front.replace("---", "")));
        _ = (edited.parse_front_matter(), edited.set_field("status", "wip"));
        edited.write_section("Notes", "Seen.", WriteMode::Replace);
        prop_assert_eq!(edited.get_section_text("Notes"), "Seen.");
    }
}

#[test]
fn writing_equal_values_preserves_bytes() {
    for style in 0..3 {
        let mut edited = create_sample(style);
        for key in ["name", "feature_id", "tags", "progress", "status"] {
            edited
                .set_field(
                    key,
                    edited
                        .parse_front_matter()
                        .unwrap()
                        .get(key)
                        .unwrap()
                        .clone(),
                )
                .unwrap();
        }
        for name in ["Background", "Design", "History"] {
            edited.write_section(name, &edited.get_section_text(name), WriteMode::Replace);
        }
        assert_eq!(edited.text(), create_sample(style).text());
    }
}

#[test]
fn preserves_legacy_key_and_appends_new_key() {
    let mut edited = parse_document("---\nfeature-id: \"\"\n---\n");
    edited.set_field("feature_id", "B2").unwrap();
    edited.set_field("dependencies", vec!["0100"]).unwrap();
    assert_eq!(
        edited.text(),
        "---\nfeature-id: B2\ndependencies: [\"0100\"]\n---\n"
    );
}

#[test]
fn preserves_digits_of_numeric_strings() {
    let value = |yaml| -> Value {
        parse_document(&format!("---\nkey: {yaml}\n---\n"))
            .parse_front_matter()
            .unwrap()
            .get("key")
            .unwrap()
            .clone()
    };
    assert_eq!(
        ["1.10", "0100", "no", "1"].map(value),
        [json!("1.10"), json!("0100"), json!("no"), json!(1)]
    );
    assert_eq!(
        ["[0100, 0101]", "\n  - 0100\n  - '0101'"].map(value),
        [(); 2].map(|()| json!(["0100", "0101"]))
    );
}

#[test]
fn rejects_invalid_front_matter_with_line_number() {
    let get_error = |front| {
        parse_document(&format!("---\nname: a\n{front}\n---\n"))
            .parse_front_matter()
            .unwrap_err()
    };
    assert_eq!(
        get_error("<<<<<<< HEAD"),
        "line 3: a merge conflict is not resolved"
    );
    assert_eq!(
        get_error("name: b"),
        "line 3: `name` has conflicting duplicate values"
    );
    assert_eq!(
        get_error("about: a: b"),
        "line 3: `about` is not valid YAML; quote it"
    );
    assert_eq!(
        parse_document("---\rname: a\r---\r")
            .parse_front_matter()
            .unwrap_err(),
        "unsupported line ending CR; use LF or CRLF"
    );
    assert_eq!(
        parse_document("").parse_front_matter().unwrap_err(),
        "the file is empty"
    );
}

#[test]
fn unclosed_fence_preserves_later_sections() {
    let mut edited = parse_document("### Design\n```\nold\n### Plan\n- Step\n");
    assert_eq!(edited.find_unclosed_block_line(), Some(2));
    edited.write_section("Design", "new", WriteMode::Replace);
    assert_eq!(edited.text(), "### Design\nnew\n### Plan\n- Step\n");
}

#[test]
fn inserts_new_section_in_outline_order() {
    let mut edited = parse_document("### Background\nWhy.\n\n### History\n- created\n");
    edited.write_section("Plan", "\t\n# First\n- Step", WriteMode::Replace);
    assert_eq!(
        edited.text(),
        "### Background\nWhy.\n\n### Plan\n#### First\n- Step\n\n### History\n- created\n"
    );
}

#[test]
fn ignores_generated_marker_inside_paragraph() {
    let text = |table| {
        format!(
            "See `<!-- AUTO-GENERATED`.\nMine.\n<!-- AUTO-GENERATED -->\nMine too.\n<!-- AUTO-GENERATED -->\n{table}<!-- END AUTO-GENERATED -->\n"
        )
    };
    let mut edited = parse_document(&text("old\n"));
    assert!(edited.replace_generated_region("new\n"));
    assert_eq!(edited.text(), text("new\n"));
}
