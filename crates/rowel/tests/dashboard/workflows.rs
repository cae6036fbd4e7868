//! Answers to paused workflows, and what their pages show, over HTTP.

use std::fs;

use rowel_testkit::TempHome;
use rowel_testkit::net::wait_until;

use crate::http_client::{
    CONFIRM_WORKFLOW, DashboardClient, INPUT_WORKFLOW, run_workflow_until_paused,
};
use crate::shell::RowelRunner;

fn wait_for_state(home: &TempHome, status: &str, state: &str) {
    wait_until(&format!("the run is {status} in {state}"), || {
        let run = home.run_json("workflow list")[0].take();
        run["status"] == status && run["finalState"] == state
    });
}

#[test]
fn only_one_of_concurrent_answers_is_accepted() {
    let home = TempHome::new();
    run_workflow_until_paused(&home, INPUT_WORKFLOW);
    let client = DashboardClient::start(&home);
    let form = client.load_form("/runs", "Answer to notes");
    let submit = |number: usize| client.post("/runs", &format!("{form}&answer=text{number}"));
    let responses = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|number| scope.spawn(move || submit(number)));
        threads.map(|thread| thread.join().unwrap())
    });
    wait_for_state(&home, "done", "written");
    let answer = fs::read_to_string(home.project.join("headline")).unwrap();
    for (number, response) in responses.iter().enumerate() {
        if answer == format!("text{number}") {
            assert!(
                client
                    .get_result_text("/runs", response)
                    .contains("has the answer, and has resumed")
            );
        } else {
            assert_eq!(response.status, 409);
            assert!(
                response
                    .body
                    .contains(&format!("it was answered &quot;{answer}&quot;")),
                "{}",
                response.body
            );
            assert!(
                response.body.contains(&format!("text{number}</pre>")),
                "{}",
                response.body
            );
        }
    }
}

#[test]
fn answer_is_not_applied_to_later_question() {
    let home = TempHome::new();
    run_workflow_until_paused(
        &home,
        &CONFIRM_WORKFLOW
            .replace("to: kept}", "to: ask}")
            .replace(", kept]", "]")
            .replace("- id: kept\n", ""),
    );
    let client = DashboardClient::start(&home);
    let form = client.load_form("/runs", ">yes<");
    assert_eq!(
        client.post("/runs", &format!("{form}&answer=maybe")).status,
        400
    );
    assert_eq!(
        client.post("/runs", &format!("{form}&answer=no")).status,
        303
    );
    wait_for_state(&home, "paused", "ask");
    assert_eq!(
        client.post("/runs", &format!("{form}&answer=no")).status,
        303
    );
    assert_eq!(
        client.post("/runs", &format!("{form}&answer=yes")).status,
        409
    );
    let run = home.run_json("workflow list")[0].take();
    assert!(
        run["status"] == "paused" && run["transitionsTaken"] == 1,
        "{run}"
    );
}

#[test]
fn answer_requires_whole_run_id() {
    let home = TempHome::new();
    run_workflow_until_paused(&home, CONFIRM_WORKFLOW);
    let client = DashboardClient::start(&home);
    let form = "form-kind=answer-workflow&run=&question=0/ask/enter.0&answer=yes";
    assert_eq!(client.post("/runs", form).status, 404);
    wait_for_state(&home, "paused", "ask");
}

#[test]
fn button_passes_one_plain_pause() {
    let home = TempHome::new();
    run_workflow_until_paused(
        &home,
        "kind: state-machine\nname: gates\ninitialState: first\nterminalStates: [end]\n\
         states: [{id: first, pause: true}, {id: second, pause: true}, {id: end}]\n\
         transitions: [{from: first, to: second}, {from: second, to: end}]\n",
    );
    let client = DashboardClient::start(&home);
    assert_eq!(client.submit_form("/workflow", "Go on", "").status, 303);
    wait_for_state(&home, "paused", "second");
    assert_eq!(home.run_rowel("workflow continue --no-input").code, Some(4));
    wait_for_state(&home, "paused", "second");
}

#[test]
fn paused_run_shows_masked_variables() {
    let home = TempHome::new();
    let workflow = CONFIRM_WORKFLOW
        .replace(
            "states:\n-",
            "vars: {version: v2.1, db_password: hunter-22-x}\nstates:\n-",
        )
        .replace("Ship it?", "Use ${vars.db_password}?");
    run_workflow_until_paused(&home, &workflow);
    let client = DashboardClient::start(&home);
    for path in ["/runs", "/workflow"] {
        let text = client.get_text(path);
        assert!(
            text.contains("db_password [redacted] version v2.1")
                && text.contains("Use [redacted]?"),
            "{text}"
        );
        assert!(!client.get(path).body.contains("hunter"), "{path}");
    }
}

#[test]
fn unknown_id_is_not_found() {
    let home = TempHome::new();
    home.run_rowel("feature create Shop").expect_success();
    let client = DashboardClient::start(&home);
    for path in [
        "/workflow",
        "/workflow?id=absent",
        "/feature-run?id=Z",
        "/plan-file?id=0009",
        "/plan-file?id=Z",
        "/plan-file?id=no+such",
        "/session?id=absent",
        "/sessions?run=absent",
    ] {
        let page = client.get(path);
        assert_eq!(page.status, 404, "{path}: {}", page.body);
    }
}
