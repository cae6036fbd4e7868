//! Runs `rowel task`, `rowel feature` and the ranking in a temporary project.

mod changes;
mod conflicts;
#[allow(dead_code)]
#[path = "../dispatch/context.rs"]
mod context;
mod history;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod views;

use rowel_testkit::{TempHome, list_files};

use crate::shell::RowelRunner;

/// Creates a project, and runs `commands` in it.
fn create_project(commands: &[&str]) -> TempHome {
    let home = TempHome::new();
    for command in commands {
        home.run_rowel(command).expect_success();
    }
    home
}

fn read_project_files(home: &TempHome) -> Vec<String> {
    list_files(&home.project)
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}
