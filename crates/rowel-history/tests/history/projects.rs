//! The project of a session whose directory was deleted, or is known only as a hash.

use rowel_history::GroupDimension;
use rowel_testkit::ClaudeLog;
use serde_json::json;

use crate::fixture::Fixture;

/// The SHA-256 of `/home/dev/shop`.
const SHOP_HASH: &str = "e828acfc792e3bbcd2a6c6c35323cb44b7b438741c168c8ec59aefe347f193bb";

fn list_projects(directories: &[&str]) -> Vec<String> {
    let logs: Vec<_> = directories
        .iter()
        .zip(1..)
        .map(|(cwd, number)| ClaudeLog::new(number).with_cwd(cwd).add_reply("Hi"))
        .collect();
    Fixture::from_logs(&logs).count_requests_by(GroupDimension::Project)
}

#[test]
fn deleted_worktree_resolves_to_main_checkout() {
    let directories = [
        "/home/dev/shop",
        "/home/dev/shop.worktrees/feat/tax",
        "/home/dev/shop/.claude/worktrees/fix/src",
        "/home/dev/shop/.worktrees/fix",
        "/home/dev/.claude-worktrees/shop/otter",
        "/home/dev/.codex/worktrees/4f2a/shop",
        "/Users/dev/conductor/workspaces/shop/oslo",
    ];
    assert_eq!(list_projects(&directories), ["/home/dev/shop=7"]);
}

#[test]
fn worktree_with_ambiguous_name_is_separate_project() {
    let directories = [
        "/a/shop",
        "/b/shop",
        "/root/.codex/worktrees/1/shop",
        "/root/.codex/worktrees/2/shop",
    ];
    assert_eq!(
        list_projects(&directories),
        ["/a/shop=1", "/b/shop=1", "/root/.codex/worktrees/shop=2"]
    );
}

#[test]
fn directory_hash_resolves_by_registry_or_other_session() {
    let response =
        json!({"id": "a", "type": "gemini", "model": "m", "tokens": {"input": 10, "output": 100}});
    let create_fixture = || {
        let fixture = Fixture::new();
        fixture.write_lines(
            format!(".gemini/tmp/{SHOP_HASH}/chats/a.jsonl"),
            std::slice::from_ref(&response),
        );
        fixture
    };
    let fixture = create_fixture();
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Project),
        [format!("{SHOP_HASH}=1")]
    );
    fixture.add_log(&ClaudeLog::new(1).with_cwd("/home/dev/shop").add_reply("Hi"));
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Project),
        ["/home/dev/shop=2"]
    );

    let fixture = create_fixture();
    fixture.write_file(
        ".gemini/projects.json",
        r#"{"projects": {"/home/dev/shop": "shop"}}"#,
    );
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Project),
        ["/home/dev/shop=1"]
    );
}
