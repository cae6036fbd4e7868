//! Killed and concurrent imports. The result must not depend on their timing.

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};

use crate::shell::RowelRunner;

const SESSION_COUNT: u32 = 40;
const CALLS_PER_SESSION: u32 = 60;

fn create_home_with_many_logs() -> TempHome {
    let temp_home = TempHome::new();
    for number in 0..SESSION_COUNT {
        let log = ClaudeLog::new(number)
            .advance_clock(i64::from(number) * 3600)
            .add_prompt("Run the tests");
        temp_home.add_log(&(0..CALLS_PER_SESSION).fold(log, |log, call| {
            log.add_passing_command(&format!("sh test.sh {call}"))
        }));
    }
    temp_home
}

fn start_import(temp_home: &TempHome) -> Child {
    temp_home
        .build_rowel_command("history import")
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[track_caller]
fn assert_records_stored_once(temp_home: &TempHome) {
    let totals = temp_home.get_totals("--no-import");
    assert_eq!(
        [&totals["requests"], &totals["toolCalls"]],
        [SESSION_COUNT * CALLS_PER_SESSION; 2]
    );
    let export = temp_home
        .run_rowel("history export --no-import")
        .expect_success();
    let count = |field| export.matches(field).count() as u32;
    assert_eq!(
        [r#""type":"request""#, r#""kind":"command""#].map(count),
        [SESSION_COUNT * CALLS_PER_SESSION; 2]
    );
}

#[test]
fn killed_imports_neither_lose_nor_duplicate_records() {
    let temp_home = create_home_with_many_logs();
    for milliseconds in [0, 5, 10, 20, 40, 80, 160, 240, 320] {
        let mut import = start_import(&temp_home);
        sleep(Duration::from_millis(milliseconds));
        import.kill().unwrap();
        import.wait().unwrap();
    }
    temp_home.run_rowel("history import").expect_success();
    assert_records_stored_once(&temp_home);
}

#[test]
fn concurrent_imports_both_succeed() {
    let temp_home = create_home_with_many_logs();
    let imports = [start_import(&temp_home), start_import(&temp_home)];
    assert_eq!(
        imports.map(|mut import| import.wait().unwrap().code()),
        [Some(0); 2]
    );
    assert_records_stored_once(&temp_home);
}
