use std::collections::BTreeSet;

use serde_json::Value;

use crate::create_project;
use crate::shell::RowelRunner;

#[test]
fn concurrent_edits_get_unique_ids_and_all_persist() {
    let home = &create_project(&["task create Shared"]);
    let edit_and_create = |agent| {
        home.run_rowel(&format!(
            "task update 1 --section Notes --append --text note-{agent}"
        ))
        .expect_success();
        home.run_json(&format!("task create Part{agent}"))["wbs"].to_string()
    };
    let ids: BTreeSet<_> = std::thread::scope(|scope| {
        let agents: Vec<_> = (0..8)
            .map(|agent| scope.spawn(move || edit_and_create(agent)))
            .collect();
        agents
            .into_iter()
            .map(|agent| agent.join().unwrap())
            .collect()
    });
    assert_eq!(ids.len(), 8);
    assert_eq!(
        home.run_rowel("task show 1")
            .expect_success()
            .matches("note-")
            .count(),
        8
    );
}

#[test]
fn reports_duplicate_id_with_renumber_hint() {
    let home = create_project(&[]);
    for (name, day) in [("sum", 1), ("tax", 2)] {
        let text = format!(
            "---\nname: {name}\nstatus: todo\ncreated_at: 2026-05-0{day}\n---\n## 0001. {name}\n"
        );
        home.write_file(format!("shop/docs/tasks/0001_{name}.md"), text);
    }
    insta::assert_snapshot!(home.run_rowel("task update 1 wip"), @r"
    --- stderr
    error: docs/tasks/0001_sum.md and docs/tasks/0001_tax.md share the id 0001
    hint: run `rowel task update docs/tasks/0001_tax.md --renumber`
    --- exit 1
    ");
    assert!(
        home.run_rowel("task list")
            .stderr
            .contains("share the id 0001; run `rowel")
    );
    let renumbered = home.run_rowel("task update docs/tasks/0001_tax.md --renumber");
    assert_eq!(
        renumbered.to_string(),
        "0002 tax is todo  docs/tasks/0002_tax.md\n"
    );
    let tasks = home.run_json("task list");
    assert_eq!(
        tasks
            .as_array()
            .unwrap()
            .iter()
            .map(|task| &task["wbs"])
            .collect::<Vec<&Value>>(),
        ["0001", "0002"]
    );
    assert_eq!(home.run_rowel("task update 2 --renumber").code, Some(1));
}

#[test]
fn skipped_file_warns_on_edit_and_fails_check() {
    let home = create_project(&["feature create Cart"]);
    home.write_file(
        "shop/docs/tasks/sum.md",
        "---\nname: Sum\nstatus: todo\n---\n",
    );
    assert!(
        home.run_rowel("feature refresh")
            .stderr
            .contains("cannot read docs/tasks/sum.md")
    );
    assert_eq!(home.run_rowel("task check").code, Some(1));
}

#[test]
fn check_reports_non_utf8_tasks_and_continues() {
    let home = create_project(&["task create Sound --background Why"]);
    for (file, status) in [("0002_open.md", "backlog"), ("0003_closed.md", "done")] {
        let head = format!(
            "---\nname: Latin\nstatus: {status}\n---\n{}",
            "Filler.\n".repeat(200)
        );
        home.write_file(
            format!("shop/docs/tasks/{file}"),
            [head.as_bytes(), b"caf\xe9\n"].concat(),
        );
    }
    let run = home.run_rowel("task check");
    let errors: Vec<_> = run
        .stdout
        .lines()
        .filter(|line| !line.contains("warning"))
        .collect();
    assert_eq!(
        errors,
        [
            "0002 error   cannot read docs/tasks/0002_open.md: invalid UTF-8; save the file as UTF-8 [L1.unreadable]",
            "0003 error   cannot read docs/tasks/0003_closed.md: invalid UTF-8; save the file as UTF-8 [L1.unreadable]",
            "1 of 3 pass.",
        ]
    );
    assert_eq!(run.code, Some(1));
}

#[test]
fn batch_error_names_invalid_entry() {
    let home = create_project(&[]);
    home.write_file("batch.json", r#"[{"name": "Sum"}, {"name": " "}]"#);
    let run = home.run_rowel("task batch-create --file ../batch.json");
    assert!(
        run.code == Some(2)
            && run
                .stderr
                .starts_with("error: task 2 of the batch: name has 0 characters"),
        "{run}"
    );
}
