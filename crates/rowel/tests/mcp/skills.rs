use std::fs;
use std::os::unix::fs::symlink;

use rowel_testkit::{ClaudeLog, TempHome, list_files};

use crate::context::TestContext;
use crate::shell::RowelRunner;

#[test]
fn reinstall_keeps_edited_and_symlinked_skills() {
    let home = TempHome::new();
    home.run_rowel("skills install").expect_success();
    let [edited, linked, deleted] = ["delegate", "history", "plan"].map(|name| {
        home.home
            .join(format!(".claude/skills/rowel-{name}/SKILL.md"))
    });
    let edited_text = fs::read_to_string(&edited)
        .unwrap()
        .replace("Delegating", "My rules");
    fs::write(&edited, &edited_text).unwrap();
    [&linked, &deleted]
        .into_iter()
        .for_each(|path| fs::remove_file(path).unwrap());
    symlink("nowhere", &linked).unwrap();
    insta::assert_snapshot!(home.run_rowel("skills install"), @r"
    kept    ~/.claude/skills/rowel-delegate/SKILL.md
    kept    ~/.claude/skills/rowel-history/SKILL.md
    new     ~/.claude/skills/rowel-plan/SKILL.md
    current ~/.agents/skills/rowel-delegate/SKILL.md
    current ~/.agents/skills/rowel-history/SKILL.md
    current ~/.agents/skills/rowel-plan/SKILL.md
    --- stderr
    hint: a kept skill has your edits; delete it to get rowel's again
    ");
    assert_eq!(fs::read_to_string(&edited).unwrap(), edited_text);
    assert!(linked.is_symlink() && deleted.is_file());
}

#[test]
fn dry_run_uses_claude_config_dir_and_writes_nothing() {
    let home = TempHome::new();
    let mut command = home.build_rowel_command("skills install --dry-run --json");
    let skills = home
        .capture_output(command.env("CLAUDE_CONFIG_DIR", home.home.join("work")))
        .parse_json();
    assert_eq!(
        skills[0]["path"],
        "$HOME/work/skills/rowel-delegate/SKILL.md"
    );
    assert!(list_files(&home.home).is_empty());
}

#[test]
fn code_block_commands_run_and_inline_commands_parse() {
    let context = TestContext::new().with_executor("helper", "capable-2", "echo Done.");
    context.add_log(
        &ClaudeLog::new(1)
            .add_prompt("Why is the connection refused?")
            .add_reply("The port is closed."),
    );
    context.run_rowel("task create Cart").expect_success();
    context
        .run_rowel("skills install --dir skills")
        .expect_success();
    let skills = list_files(&context.project.join("skills"));
    assert_eq!(skills.len(), 3);
    for path in skills {
        let (text, name) = (
            fs::read_to_string(&path).unwrap(),
            path.parent().unwrap().file_name().unwrap(),
        );
        assert!(text.starts_with(&format!("---\nname: {}\ndescription: ", name.display())));
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .flat_map(|rest| rest.split("```").next().unwrap().lines());
        let spans = text.split('`').filter(|span| span.starts_with("rowel "));
        let commands: Vec<_> = blocks
            .map(str::to_owned)
            .chain(spans.map(|span| format!("{span} --help")))
            .collect();
        assert!(!commands.is_empty());
        for command in commands {
            let run = context.capture_output(context.create_command("sh").args(["-c", &command]));
            assert_eq!(run.code, Some(0), "{command}\n{run}");
        }
    }
}
