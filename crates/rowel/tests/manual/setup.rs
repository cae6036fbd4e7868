//! The preconditions of each page.

use rowel_testkit::ClaudeLog;
use rowel_testkit::net::{Protocol, ResponseScript};
use serde_json::{Value, json};

use crate::environment::DocTestEnvironment;
use crate::page::REPOSITORY;
use crate::runner::PageRunner;

pub fn set_up_page(page: &str, runner: &mut PageRunner) {
    let environment = &runner.environment;
    let mut substitute = |placeholder: &str, replacement: String| {
        runner.substitutions.push((placeholder.into(), replacement))
    };
    match page {
        "README.md" => {
            add_stopped_session(environment);
            add_release_archive(environment);
        }
        "docs/build.md" => {
            let home = &environment.home;
            home.write_file(
                "shop/specs/001-orders/tasks.md",
                "- [ ] T001 Add the order model",
            );
            let tasks = json!({"master": {"tasks": [{"id": 1, "title": "Refund an order"}]}});
            home.write_file("shop/.taskmaster/tasks/tasks.json", tasks.to_string());
        }
        "docs/pull-requests.md" => {
            environment.home.add_tools(&["head"]);
            environment.install_script("gh", include_str!("../flow/gh.sh"));
            environment.run_successfully(
                "git init -q --bare ~/origin.git; git remote add origin ~/origin.git; git push -qu origin HEAD",
            );
        }
        "docs/dashboard.md" => {
            _ = environment.home.write_settings(
                &environment
                    .provider
                    .format_settings("local", Protocol::Chat),
            )
        }
        "docs/dispatch.md" => add_stopped_session(environment),
        "docs/flow.md" => {
            environment.install_script("cargo", "true");
            environment
                .run_successfully("rowel feature create Cart; rowel task create Sum --feature A");
            environment
                .run_successfully("rowel feature create Tax; rowel task create Round --feature B");
            environment.run_successfully(
                "rowel task create Show --feature B; git add .; git commit -qm Plan",
            );
        }
        "docs/fallback.md" => {
            environment.run_successfully("export DEEPSEEK_SECOND_KEY=dummy");
        }
        "docs/history.md" => {
            environment.run_successfully(
                "mkdir ~/old-laptop; cp -R ~/.claude ~/old-laptop; cp -R ~/.codex ~/backup",
            );
            environment.run_successfully(
                "cp ~/.pi/agent/sessions/*/*.jsonl session.jsonl; rowel task create Sum",
            );
            // This executor writes no log, so that the page's totals come only from the synthetic
            // logs.
            environment
                .home
                .write_settings("[executors.echo]\nagent = 'command'\ncommand = ['cat']");
            let run =
                environment.run_successfully("rowel agent run Sum --task 0001 --json 2>/dev/null");
            substitute(
                "4f2a",
                serde_json::from_str::<Value>(&run).unwrap()["runId"]
                    .as_str()
                    .unwrap()[..4]
                    .into(),
            );
        }
        "docs/prices.md" => {
            let entry = json!({"litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_token": 4e-6});
            let list = json!({ "new-model": entry }).to_string();
            environment.home.write_file("shop/list.json", &list);
            environment
                .provider
                .set_script(ResponseScript::from_raw_body(200, "application/json", list));
            substitute(
                "prices update\n",
                format!(
                    "prices update --from http://{}/list.json",
                    environment.provider.address
                ),
            );
        }
        "docs/providers.md" => {
            environment.install_script("az", "echo dummy");
            environment.run_successfully("export PROXY_KEY=dummy PROXY_TOKEN=dummy");
            let url = environment.provider.format_base_url(Protocol::Chat);
            substitute("add ollama", format!("add ollama --base-url {url}"));
        }
        "docs/review.md" => {
            let cases = include_str!("cases.sh").replace(
                "case $step in",
                "case $task.$step.$prompt in *'half up'*) ;; 0002.implement.*) echo 'QUESTION: Which rounding?'; exit ;; esac\ncase $step in",
            );
            environment.home.write_file("cases", cases);
            environment.run_successfully(
                "rowel feature create Tax; rowel task create Rate --feature A; rowel task create Round --feature A",
            );
            environment.run_successfully("git add .; git commit -qm Plan");
            let (code, output) = environment.run_command("rowel feature run A");
            assert_eq!(code, 4, "{output}");
        }
        "docs/workflows.md" => {
            environment.install_script("make", "true");
            environment.home.write_file("cases", "echo fixed >cart.txt");
        }
        _ => {}
    }
}

fn add_stopped_session(environment: &DocTestEnvironment) {
    let log = ClaudeLog::new(2)
        .with_cwd(environment.home.project.to_str().unwrap())
        .add_prompt("Fix the cart");
    let log = log
        .add_edit("cart.ts")
        .add_failing_command("npm test")
        .add_api_error("You've hit your session limit · resets 3pm");
    environment.home.add_log(&log);
}

/// Builds a release archive of a wrapper script, because compressing a debug binary is slow.
pub fn add_release_archive(environment: &DocTestEnvironment) {
    environment.install_script("packed", r#"exec "$ROWEL" "$@""#);
    environment.run_successfully(&format!(
        r#"'{REPOSITORY}/.ci/package' "$(type -P packed)" test ~/shop"#
    ));
}
