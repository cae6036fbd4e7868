//! The role of each session.

use rowel_history::GroupDimension;
use rowel_testkit::{ClaudeLog, LogBuilder};

use crate::fixture::{Fixture, select_all};

/// Returns the role of the last log's session.
fn get_last_session_role(logs: &[ClaudeLog]) -> Option<String> {
    let session = logs.last().unwrap().id();
    Fixture::from_logs(logs)
        .open_history()
        .load_transcript(session, &select_all())
        .unwrap()
        .tree
        .detail
        .role
}

fn create_log_with_prompts(prompts: &[&str]) -> ClaudeLog {
    prompts.iter().fold(ClaudeLog::new(1), |log, prompt| {
        log.add_prompt(prompt).add_reply("Done.")
    })
}

#[test]
fn last_role_notice_persists_across_prompts() {
    let log = create_log_with_prompts(&[
        "Plan\n[role: planner]",
        "Look\n[role: reviewer] (persona not applied)",
        "Go on",
    ]);
    assert_eq!(get_last_session_role(&[log]).as_deref(), Some("reviewer"));
}

#[test]
fn quoted_notice_assigns_no_role() {
    let log =
        create_log_with_prompts(&["What does\n[role: reviewer]\nmean?", "> [role: reviewer]"])
            .add_reply("[role: reviewer]");
    assert_eq!(get_last_session_role(&[log]), None);
}

#[test]
fn header_applies_only_to_subagent_and_notice_overrides_it() {
    let header = "**Execute as**: reviewer\n\nLook at the cart";
    let parent = create_log_with_prompts(&[header]);
    let get_subagent_role = |prompt: &str| {
        get_last_session_role(&[
            parent.clone(),
            parent
                .create_subagent("a1")
                .add_prompt(prompt)
                .add_reply("Seen."),
        ])
    };
    assert_eq!(get_subagent_role(header).as_deref(), Some("reviewer"));
    assert_eq!(
        get_subagent_role(&format!("{header}\n[role: planner]")).as_deref(),
        Some("planner")
    );
    assert_eq!(get_subagent_role("Look at the cart"), None);
    assert_eq!(get_last_session_role(&[parent]), None);
}

#[test]
fn fork_does_not_inherit_role() {
    let original = create_log_with_prompts(&["Look\n[role: reviewer]"]);
    let logs = [
        original.clone(),
        original
            .create_fork(2)
            .add_prompt("Now fix it")
            .add_reply("One")
            .add_reply("Two"),
    ];
    assert_eq!(get_last_session_role(&logs), None);
    assert!(
        Fixture::from_logs(&logs)
            .count_requests_by(GroupDimension::Role)
            .contains(&"reviewer=1".to_owned())
    );
}
