//! Tests the role header against the shared vectors.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_policy::assignment::{parse_declared_roles, parse_role_notice};
use rowel_policy::{RoleId, Roles};
use serde_json::Value;

fn resolve_role(prompt: &str, declared: &[Value]) -> Option<String> {
    let names = parse_declared_roles(prompt);
    let names = names
        .iter()
        .map(RoleId::as_str)
        .filter(|name| declared.contains(&Value::from(*name)));
    Roles::default()
        .resolve_unique_role(names)
        .map(RoleId::to_string)
}

#[test]
fn header_parsing_matches_test_vectors() {
    let vectors: Value = serde_json::from_str(include_str!("vectors/assignment.json")).unwrap();
    for case in vectors["cases"].as_array().unwrap() {
        let role = resolve_role(
            case["prompt"].as_str().unwrap(),
            case["declared_roles"].as_array().unwrap(),
        );
        assert_eq!(
            role.as_deref(),
            case["expected_role"].as_str(),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn ignores_agent_wrapper() {
    let reminder = "<system-reminder>\n# Rules\nExecute as: coder\n</system-reminder>";
    for prompt in [
        format!("{reminder}\n{reminder}\n**Execute as**: scout\n\nLook.\n\n[role: scout]\n{reminder}"),
        "Complete assignment thoroughly:\n\nExecute as: scout\r\n[role: scout] (persona not applied)\r\n"
            .into(),
    ] {
        assert_eq!(resolve_role(&prompt, &["scout".into(), "coder".into()]).as_deref(), Some("scout"));
        assert_eq!(parse_role_notice(&prompt).unwrap().as_str(), "scout");
    }
}

#[test]
fn ignores_quoted_notice() {
    for prompt in [
        "It says [role: scout]",
        "[role: scout]\nWhy?",
        "> [role: scout]",
        "[role: Not An Id]",
    ] {
        assert_eq!(parse_role_notice(prompt), None, "{prompt}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn ignores_text_after_horizontal_rule(body in "(Execute as: coder|```|# |\\PC{0,9}|\n){0,12}") {
        let prompt = format!("Execute as: scout\n---\n{body}");
        prop_assert_eq!(resolve_role(&prompt, &["scout".into(), "coder".into()]), Some("scout".into()));
    }
}
