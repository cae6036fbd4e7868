//! The parts of decisions that have no flag: line comments, expectations, idempotency keys, and the
//! wait for answers.

use rowel_app::App;
use rowel_app::dispatch::RunControl;
use rowel_runner::{DecisionStatus, DiffSide, LineComment, TaskAnswer, TaskRejection};
use rowel_store::Environment;
use rowel_testkit::net::wait_until;

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

fn load_app(repository: &TestRepository) -> App {
    let environment = Environment::new(&repository.home, &repository.project)
        .with_variable("HOME", &repository.home)
        .with_variable("PATH", &repository.bin);
    App::load(environment).unwrap()
}

#[tokio::test]
async fn rejection_quotes_commented_lines_and_is_applied_once_per_key() {
    let repository = TestRepository::new(1, "*.implement.1) echo Store > README ;;");
    repository.run_json_with_code(0, "feature run A");
    let app = load_app(&repository);
    let task = "0001".parse().unwrap();
    let create_comment = |side, text: &str| LineComment {
        path: "README".into(),
        side,
        line: 1,
        text: text.into(),
    };
    let request = TaskRejection {
        task,
        comment: String::new(),
        line_comments: vec![
            create_comment(DiffSide::Old, "Keep this."),
            create_comment(DiffSide::New, "Wrong name."),
        ],
        expected_revision: Some(app.get_task_diff(task).await.unwrap().revision),
        idempotency_key: Some("form-1".into()),
    };
    let report = app
        .reject_task(&request, RunControl::default())
        .await
        .unwrap();
    assert_eq!(
        (report.status, report.is_repeat),
        (DecisionStatus::Deferred, false)
    );
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.implement.2");
    let expected = "<user>\nREADME:1, before the change\n> Shop\n\nKeep this.\n\nREADME:1\n> Store\n\nWrong name.\n</user>";
    assert!(prompt.contains(expected), "{prompt}");

    let report = app
        .reject_task(&request, RunControl::default())
        .await
        .unwrap();
    assert_eq!(
        (report.status, report.is_repeat),
        (DecisionStatus::Applied, true)
    );
    let stale_request = TaskRejection {
        idempotency_key: Some("form-2".into()),
        ..request
    };
    let error = app
        .reject_task(&stale_request, RunControl::default())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("has changed since"), "{error}");
    assert_eq!(app.list_task_decisions(task).unwrap().len(), 1);
}

#[tokio::test]
async fn answer_to_another_or_answered_question_is_refused() {
    let repository = TestRepository::new(
        1,
        r"*.implement.1) printf 'QUESTION: Which rate?\n- 7\n- 19\n' ;;",
    );
    repository.run_json_with_code(4, "feature run A");
    let app = load_app(&repository);
    for (question, text, is_accepted) in [
        ("Which currency?", "Euro.", false),
        ("Which rate?\r\n- 7\r\n- 19", "7", true),
        ("Which rate?\n- 7\n- 19", "19", false),
    ] {
        let request = TaskAnswer {
            task: "0001".parse().unwrap(),
            text: text.into(),
            expected_question: Some(question.into()),
            idempotency_key: None,
        };
        let result = app.answer_task(&request, RunControl::default()).await;
        assert_eq!(result.is_ok(), is_accepted, "{text}: {result:?}");
    }
}

/// Stops the detached run, also if the test fails.
struct DetachedRun<'r>(&'r TestRepository);

impl Drop for DetachedRun<'_> {
    fn drop(&mut self) {
        _ = self.0.run_rowel("feature stop A");
    }
}

impl DetachedRun<'_> {
    fn wait_for_status(&self, is_running: bool, states: &str) {
        wait_until(states, || {
            let status = self.0.run_json("feature status A");
            status["running"] == is_running && join_field(&status, "state") == states
        });
    }
}

#[test]
fn detached_run_waits_for_answer_and_then_starts_dependents() {
    let repository = TestRepository::new(2, "0001.implement.1) echo 'QUESTION: Which rate?' ;;");
    repository.commit_script("rowel task deps 0002 --add 0001");
    let run = DetachedRun(&repository);
    repository
        .run_rowel("feature run A --detach")
        .expect_success();
    run.wait_for_status(true, "parked, waiting");
    repository.run_rowel("task answer 0001 19").expect_success();
    run.wait_for_status(false, "merged, merged");
}
