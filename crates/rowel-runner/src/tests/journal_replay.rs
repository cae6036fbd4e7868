use rowel_plan::verdict::ReviewGrade;
use rowel_store::Journal;
use rowel_store::state::JournalKind;
use serde_json::json;

use super::fixture::{TestProject, create_feature_run, get_feature_id, list_states};
use crate::TaskState::{Merged, Parked};
use crate::step::{AttemptDecision, AttemptEvaluation};
use crate::{Error, FeatureReview, ProgressEvent};

/// Returns true if `progress` is reported while an agent's step has not finished.
fn is_agent_event(progress: &ProgressEvent) -> bool {
    match progress {
        ProgressEvent::Labeled(_, inner) => is_agent_event(inner),
        ProgressEvent::Step { .. } | ProgressEvent::Agent(_) => true,
        _ => false,
    }
}

#[test]
fn crash_after_any_event_resumes_without_repeating_finished_agent() {
    for crash_index in 0.. {
        let project = TestProject::new(1, "");
        let mut event_count = 0;
        let mut is_agent_interrupted = false;
        let result = project.run_feature_until(&create_feature_run(1), |progress| {
            event_count += 1;
            is_agent_interrupted = is_agent_event(progress);
            event_count > crash_index
        });
        if result.is_some() {
            assert!(
                crash_index > 4,
                "the run reported only {event_count} events"
            );
            break;
        }

        assert_eq!(
            list_states(&project.run_feature()),
            [Merged],
            "event {crash_index}"
        );
        assert_eq!(project.list_branch_files(), "0001.txt README");
        let mut calls = project.list_calls("0001");
        if is_agent_interrupted {
            calls.dedup();
        }
        assert_eq!(
            calls,
            ["implement low", "verify high"],
            "event {crash_index}"
        );
    }
}

/// A run that an earlier release left unfinished resumes only if these keys are the same.
#[test]
fn journal_keys_are_stable() {
    let project = TestProject::new(1, "");
    project.run_feature();
    let runs = Journal::list_runs(&project.environment, JournalKind::Feature, None).unwrap();
    let steps = Journal::list_steps(&project.environment, &runs[0].id).unwrap();
    let keys: Vec<_> = steps
        .iter()
        .map(|step| step.key.strip_prefix("0001/0/").unwrap())
        .collect();
    let expected = "begun built start conflicts recheck \
        0/route 0/implement/prepare 0/implement/0/agent 0/implement/0/gate \
        1/route 1/verify/prepare 1/verify/0/agent 1/verify/0/gate \
        2/route merge-1/result merging outcome";
    assert_eq!(keys.join(" "), expected);
}

#[test]
fn stored_evaluations_keep_their_serialized_names() {
    for (name, expected) in [
        ("Failed", AttemptDecision::Failed("reason".into())),
        ("Unusable", AttemptDecision::InvalidOutput("reason".into())),
        (
            "SentBack",
            AttemptDecision::ChangesRequested("reason".into()),
        ),
        ("Asked", AttemptDecision::Question("reason".into())),
    ] {
        let stored = json!({"ruling": {name: "reason"}, "answer": "output"});
        let evaluation: AttemptEvaluation = serde_json::from_value(stored).unwrap();
        assert_eq!(evaluation.decision, expected);
        assert_eq!(evaluation.output.as_deref(), Some("output"));
    }
}

#[test]
fn review_combines_steps_of_all_runs() {
    let project = TestProject::new(1, "*.implement.[123]) echo broken > 0001.txt ;;");
    let load_review = || FeatureReview::load(&project.environment, &get_feature_id());
    assert!(matches!(load_review(), Err(Error::NoRecordedRuns { .. })));
    let reports = [project.run_feature(), project.run_feature()];
    assert_eq!(reports.each_ref().map(list_states), [[Parked], [Merged]]);

    let review = load_review().unwrap();
    let task = &review.tasks[0];
    let step_count: usize = reports
        .iter()
        .map(|report| report.tasks[0].steps.len())
        .sum();
    assert_eq!(task.outcome.steps.len(), step_count);
    assert_eq!(task.verdict, Some(ReviewGrade::Pass));
    assert_eq!(task.cost.runs.len(), project.list_calls("0001").len());
}
