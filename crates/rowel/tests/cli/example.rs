//! Tests the `examples/run` script.

use insta::assert_snapshot;
use rowel_testkit::TempHome;

use crate::shell::{CommandOutput, ROWEL, RowelRunner, create_two_agent_home};

const EXAMPLE_SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/run");

fn run_example(temp_home: &TempHome, arguments: &[&str]) -> CommandOutput {
    temp_home.add_tools(&["bash", "dirname", "env", "mktemp", "rm"]);
    let mut command = temp_home.create_command(EXAMPLE_SCRIPT_PATH);
    command
        .env("ROWEL", ROWEL)
        .env("CODEX_HOME", temp_home.home.join(".codex"))
        .args(arguments);
    temp_home.capture_output(&mut command)
}

#[test]
fn example_reads_only_bundled_logs() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(run_example(&temp_home, &["history", "analyze", "--by", "source"]), @"
    Agent   Requests  Input  Output  Cache read  write  Calls    Cost
    claude       117    727    309k       7.11M  1.51M    100  $18.28
    codex         43   541k    114k       2.74M      0     37   $7.50
    gemini        16   221k   36.5k        841k      0     13   $1.05
    omp           16   216k   30.1k        847k      0     13   $0.66
    pi             6  71.8k   17.1k        280k      0      5   $0.25
    Total        198  1.05M    507k       11.8M  1.51M    168  $27.74
    Cost is at API prices.
    ");
    assert!(!temp_home.home.join(".local").exists());
}
