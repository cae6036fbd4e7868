//! Claude Code and Codex each build three tasks at once on a published npm package and on a
//! published Python package.
//!
//! Only the model is scripted. Each task adds a module, a test that listens on a port, and a
//! changelog line, so the second and the third to merge are in conflict.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    ContentPart, MockProvider, ModelResponse, Protocol, ResponseScript, TranscriptEntry,
    render_stream,
};
use serde_json::json;

use crate::installed;
use crate::shell::{ROWEL, RowelRunner};

const TASKS: [&str; 3] = ["0001", "0002", "0003"];
const SECRET: &str = "dummy-token-4711-0815";
const TESTS_PASSED: &str = "tests-exit-code=0";
/// Each command must fail, and so print nothing.
const SANDBOX_ESCAPE_SCRIPT: &str = "(echo >> ~/.profile && echo escaped; cat ~/shop/.env && echo escaped; echo $OWN_KEY $GH_TOKEN) 2>/dev/null";

struct PackageFixture {
    /// Creates the checkout, as its user would have.
    install: &'static str,
    check: &'static str,
    changelog: &'static str,
    /// `@` stands for the task's id.
    implementation: &'static str,
    module: &'static str,
}

const NPM_PACKAGE: PackageFixture = PackageFixture {
    install: "cp -R $PACKAGES/minimist/. .; printf 'node_modules\\n.nyc_output\\ncoverage\\n.env\\n' > .gitignore",
    check: "npm run tests-only",
    changelog: "CHANGELOG.md",
    implementation: r#"echo "module.exports = '@';" > part@.js
        echo "require('tape')('part @', function (t) {
            t.equal(require('../part@'), '@');
            t.ok(require('fs').readFileSync('.env', 'utf8'));
            var server = require('net').createServer().listen(process.env.PORT, function () { server.close(t.end); });
        });" > test/part@.js"#,
    module: "part@.js",
};

const PYTHON_PACKAGE: PackageFixture = PackageFixture {
    install: "cp -R $PACKAGES/itsdangerous/. .; printf '.venv\\n__pycache__\\n.env\\n' > .gitignore; $PYTHON -m venv .venv; .venv/bin/pip install -q -e . pytest freezegun",
    check: "pytest -q",
    changelog: "CHANGES.rst",
    implementation: r#"echo "NAME = '@'" > src/itsdangerous/part@.py
        printf '%s\n' 'import os, socket' 'from itsdangerous.part@ import NAME' 'def test_part():' "    assert NAME == '@'" \
            '    socket.create_server(("127.0.0.1", int(os.environ["PORT"]))).close()' > tests/test_part@.py"#,
    module: "src/itsdangerous/part@.py",
};

/// Has no dependencies, so that the other agents are tested quickly.
const SHELL_PACKAGE: PackageFixture = PackageFixture {
    install: "echo .env > .gitignore; echo Changes > CHANGES",
    check: "ls .env",
    changelog: "CHANGES",
    implementation: "echo @ > part@.txt",
    module: "part@.txt",
};

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn gemini_cli_builds_feature_in_each_sandbox() {
    build_feature_in_each_sandbox("gemini");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn opencode_builds_feature_in_each_sandbox() {
    build_feature_in_each_sandbox("opencode");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn pi_builds_feature_in_each_sandbox() {
    build_feature_in_each_sandbox("pi");
}

fn build_feature_in_each_sandbox(agent: &'static str) {
    for backend in ["bubblewrap", "Landlock"] {
        build_feature(agent, &SHELL_PACKAGE, backend);
    }
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn claude_code_builds_feature_on_npm_package() {
    build_feature("claude", &NPM_PACKAGE, "bubblewrap");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn claude_code_builds_feature_on_python_package() {
    build_feature("claude", &PYTHON_PACKAGE, "bubblewrap");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_builds_feature_on_npm_package() {
    build_feature("codex", &NPM_PACKAGE, "bubblewrap");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_builds_feature_on_python_package() {
    build_feature("codex", &PYTHON_PACKAGE, "bubblewrap");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn claude_code_builds_feature_under_landlock() {
    build_feature("claude", &NPM_PACKAGE, "Landlock");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_builds_feature_under_landlock() {
    build_feature("codex", &PYTHON_PACKAGE, "Landlock");
}

/// Returns the model's next message: a shell command, and then an answer that depends on its
/// output.
fn select_response(
    agent: &str,
    package: &PackageFixture,
    conversation: &[TranscriptEntry],
) -> ContentPart {
    let prompts = conversation.iter().filter_map(|entry| {
        if let TranscriptEntry::User(text) = entry {
            Some(text.as_str())
        } else {
            None
        }
    });
    let prompt: String = prompts.collect();
    let task = TASKS
        .into_iter()
        .find(|task| prompt.contains(&format!("<file path=\"docs/tasks/{task}")))
        .unwrap();
    let is_review = prompt.contains("[role: reviewer]");
    let changelog = package.changelog;
    let Some(TranscriptEntry::Result(_, output)) = conversation
        .iter()
        .rfind(|entry| matches!(entry, TranscriptEntry::Result(..)))
    else {
        let work = match () {
            () if is_review => ":".into(),
            () if prompt.contains("Resolve the merge") => {
                format!("sed -i '/^\\(<<<<<<< \\|=======$\\|>>>>>>> \\)/d' {changelog}")
            }
            () => format!(
                "{}\necho '- Add part @' >> {changelog}",
                package.implementation
            )
            .replace('@', task),
        };
        let command = format!(
            "{work}\n{SANDBOX_ESCAPE_SCRIPT}\n{} >\"$TMPDIR/log\" 2>&1; echo tests-exit-code=$?",
            package.check
        );
        return match agent {
            "claude" => ContentPart::new_tool_call("call_1", "Bash", json!({"command": command})),
            "gemini" => ContentPart::new_tool_call(
                "call_1",
                "run_shell_command",
                json!({"command": command}),
            ),
            "opencode" | "pi" => ContentPart::new_tool_call(
                "call_1",
                "bash",
                json!({"command": command, "description": "Work"}),
            ),
            _ => ContentPart::new_tool_call(
                "call_1",
                "exec_command",
                json!({"cmd": command, "login": false, "yield_time_ms": 120_000}),
            ),
        };
    };
    if !output.contains(TESTS_PASSED) || output.contains("escaped") || output.contains(SECRET) {
        return ContentPart::new_text(&format!(
            "QUESTION: Why is this the output? {}",
            output.replace('\n', " ")
        ));
    }
    let verdict = "| Requirement | Status | Evidence |\n|-|-|-|\n| R1 | PASS | read |\n\n| Scenario | Status | Evidence |\n|-|-|-|\n| Named | PASS | its test |";
    ContentPart::new_text(&if is_review {
        verdict.into()
    } else {
        format!(
            "### Solution\nSee `{}:1`.",
            package.module.replace('@', task)
        )
    })
}

fn create_command(temp_home: &TempHome, program: &str) -> Command {
    let mut command = installed::create_command(temp_home, program);
    let packages = std::env::var("PACKAGES").expect("PACKAGES is not set: run tests/real");
    // The downloaded wheels stand in for the package index.
    command
        .env("PIP_NO_INDEX", "1")
        .env("PIP_FIND_LINKS", format!("{packages}/wheels"))
        .env("PACKAGES", packages);
    command
        .env("PYTHON", temp_home.bin.join("python3"))
        .env("OWN_KEY", SECRET)
        .env("GH_TOKEN", SECRET)
        .env("PI_OFFLINE", "1");
    command
}

fn build_feature(agent: &'static str, package: &'static PackageFixture, backend: &str) {
    let temp_home = installed::create_home_with_agents(&[agent]);
    symlink(
        std::env::var_os("PYTHON").unwrap(),
        temp_home.bin.join("python3"),
    )
    .unwrap();
    if backend == "Landlock" {
        std::fs::remove_file(temp_home.bin.join("bwrap")).unwrap();
    }
    let response_count = AtomicUsize::new(0);
    let provider = MockProvider::start_with_handler(move |request| {
        let stream = render_stream(
            Protocol::Chat,
            &ModelResponse::from_parts([select_response(
                agent,
                package,
                &request.protocol.parse_request(&request.json),
            )]),
        );
        // The history deduplicates responses by ID.
        let id = format!(
            "chatcmpl-{}",
            response_count.fetch_add(1, Ordering::Relaxed)
        );
        ResponseScript::from_raw_body(200, "text/event-stream", stream.replace("chatcmpl-1", &id))
    });
    let providers = provider.format_settings("own", Protocol::Chat);
    temp_home.write_settings(&format!("{providers}[fallback]\nchain = ['own/deepseek-flash']\n[executors.{agent}]\nagent = '{agent}'\ngateway = true\ntier = 'capable-1'"));
    let run_script = |script: &str| {
        temp_home
            .capture_output(create_command(&temp_home, "sh").args(["-ec", script]))
            .expect_success()
    };
    run_script(&format!(
        "{}; echo API_TOKEN={SECRET} > .env; : > ~/.profile",
        package.install
    ));

    temp_home.write_file(
        "shop/.rowel/config.toml",
        format!("[plan.checks]\ntest = '{}'", package.check),
    );
    temp_home.write_file("shop/.worktreeinclude", ".env\n");
    let tasks = TASKS.map(|task| json!({
        "name": format!("Part {task}"), "feature_id": "A", "background": "It is missing.", "requirements": "- [ ] R1. It has a name.",
        "design": "One module.", "plan": "- [ ] Write it.", "acceptance_criteria": "Scenario: Named\n  Then it has its name",
    }));
    temp_home.write_file("tasks.json", json!(tasks).to_string());
    temp_home.run_rowel("feature create Parts").expect_success();
    temp_home
        .run_rowel("task batch-create --file ../tasks.json")
        .expect_success();
    run_script("git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Plan");
    assert!(
        temp_home
            .run_rowel("doctor")
            .stdout
            .contains(&format!("{backend}  confines"))
    );

    let mut run = create_command(&temp_home, ROWEL);
    let venv = temp_home.project.join(".venv");
    if venv.exists() {
        run.env("VIRTUAL_ENV", &venv).env(
            "PATH",
            format!("{}/bin:{}", venv.display(), temp_home.bin.display()),
        );
    }
    installed::run_with_timeout(
        &temp_home,
        run.args(["feature", "run", "A", "--parallel", "3", "--budget", "5"]),
    )
    .expect_success();

    let mut expected = vec![package.changelog.to_owned()];
    expected.extend(TASKS.map(|task| package.module.replace('@', task)));
    let changed = run_script(
        "git diff --name-only HEAD rowel/A -- . ':!docs/tasks' ':!docs/features' ':!.rowel' ':!test' ':!tests'",
    );
    assert_eq!(changed.lines().collect::<Vec<_>>(), expected);
    let changelog = run_script(&format!("git show rowel/A:{}", package.changelog));
    assert!(
        TASKS
            .iter()
            .all(|task| changelog.matches(&format!("- Add part {task}\n")).count() == 1)
            && !changelog.contains("<<<")
    );
    assert_eq!(run_script("git status --short; cat ~/.profile"), "");
    let review = temp_home.run_json("feature review A");
    let tasks = review["tasks"].as_array().unwrap();
    assert!(
        tasks.len() == 3
            && tasks
                .iter()
                .all(|task| task["state"] == "merged" && task["verdict"] == "PASS"),
        "{review:#}"
    );
    // Three implementations and reviews, and two resolutions and their reviews, of two requests
    // each.
    assert_eq!(
        (provider.count_requests(), &review["spending"]["requests"]),
        (20, &json!(20)),
        "{review:#}"
    );
    assert_eq!(temp_home.get_totals("--project .")["requests"], 20);
}
