//! Compares runs of random workflows with a reference model.

use std::cell::{Cell, RefCell};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_dispatch::Dispatcher;
use rowel_policy::{Roles, Settings};
use rowel_process::CancellationToken;
use rowel_store::Environment;
use rowel_store::state::JournalStatus;
use serde_json::json;

use super::*;
use crate::validator::parse_workflow;

const STATE_COUNT: usize = 5;
const ITERATION_BOUND: usize = 12;
const DONE_STATE: usize = STATE_COUNT;
const FAILED_STATE: usize = STATE_COUNT + 1;

#[derive(Clone, Debug)]
struct StateModel {
    action_passes: bool,
    may_fail: bool,
    pauses: bool,
    transitions: Vec<(&'static str, usize)>,
}

fn generate_state() -> impl Strategy<Value = StateModel> {
    let guard = prop::sample::select(&["always", "always", "never", "action-ok"][..]);
    let transitions = prop::collection::vec(
        (
            guard,
            prop_oneof![4 => 0..STATE_COUNT, 1 => DONE_STATE..=FAILED_STATE],
        ),
        1..4,
    );
    (
        prop::bool::weighted(0.7),
        prop::bool::weighted(0.8),
        prop::bool::weighted(0.2),
        transitions,
    )
        .prop_map(
            |(action_passes, may_fail, pauses, transitions)| StateModel {
                action_passes,
                may_fail,
                pauses,
                transitions,
            },
        )
}

fn render_workflow(models: &[StateModel]) -> String {
    let states = models.iter().enumerate().map(|(id, model)| {
        let options = json!({"path": ".", "negate": !model.action_passes});
        let on_error = if model.may_fail { "continue" } else { "fail" };
        let on_enter = [json!({"kind": "file.exists", "options": options, "onError": on_error})];
        let on_exit = [json!({"kind": "note", "options": {"message": "left"}})];
        json!({"id": id, "pause": model.pauses, "onEnter": on_enter, "onExit": on_exit})
    });
    let transitions = models.iter().enumerate().flat_map(|(from, model)| {
        model
            .transitions
            .iter()
            .map(move |(kind, to)| json!({"from": from, "to": to, "guard": {"kind": kind}}))
    });
    let workflow = json!({
        "name": "random", "initialState": 0, "terminalStates": [DONE_STATE], "failureStates": [FAILED_STATE], "iterationBound": ITERATION_BOUND,
        "states": Vec::from_iter(states.chain([json!({"id": DONE_STATE}), json!({"id": FAILED_STATE})])),
        "transitions": Vec::from_iter(transitions),
    });
    workflow.to_string()
}

/// Returns the expected steps and the index of the expected final state.
fn simulate_run(models: &[StateModel]) -> (Vec<String>, usize) {
    let mut steps = Vec::new();
    let mut state_index = 0;
    for transition_count in 0..=ITERATION_BOUND {
        let Some(model) = models.get(state_index) else {
            break;
        };
        steps.push(format!("{state_index} file.exists"));
        if !model.action_passes && !model.may_fail {
            break;
        }
        steps.extend(model.pauses.then(|| format!("{state_index} pause")));
        let passes = |guard| guard == "always" || guard == "action-ok" && model.action_passes;
        let Some(&(_, to)) = model
            .transitions
            .iter()
            .find(|(guard, _)| passes(*guard) && transition_count < ITERATION_BOUND)
        else {
            break;
        };
        steps.extend([
            format!("{state_index} note"),
            format!("{state_index} transition"),
        ]);
        state_index = to;
    }
    (steps, state_index)
}

/// Cancels the run after every `cancel_interval` steps, and resumes it until it has ended.
async fn run_with_interruptions(
    source: &str,
    cancel_interval: usize,
) -> (Vec<String>, WorkflowRun) {
    let home = tempfile::tempdir().unwrap();
    let environment = Environment::new(home.path(), home.path());
    let file = home.path().join("flow.yaml");
    std::fs::write(&file, source).unwrap();
    let steps = RefCell::new(Vec::new());
    let is_started = Cell::new(false);
    loop {
        let cancellation = CancellationToken::new();

        let mut dispatcher = Dispatcher::new(
            &environment,
            &Settings::default(),
            cancellation.clone(),
            |_| {},
        )
        .unwrap();
        let on_event = |event: WorkflowEvent| {
            if let WorkflowEvent::StepEnded(StepLabel { state, kind, .. }, _) = event {
                steps.borrow_mut().push(format!("{state} {kind}"));
                if steps.borrow().len() % cancel_interval == 0 {
                    cancellation.cancel();
                }
            }
        };
        let run = match is_started.replace(true) {
            false => start_run(&dispatcher, &file, Variables::new(), &on_event)
                .await
                .unwrap(),
            true => resume_run(&mut dispatcher, None, crate::UserInput::Proceed, &on_event)
                .await
                .unwrap(),
        };
        if run.status.is_final() {
            return (steps.take(), run);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(32) })]

    #[test]
    fn cancellation_and_pause_neither_repeat_nor_skip_steps(
        models in prop::collection::vec(generate_state(), STATE_COUNT),
        cancel_interval in 1..12_usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let ((steps, run), (expected_steps, end)) = (runtime.block_on(run_with_interruptions(&render_workflow(&models), cancel_interval)), simulate_run(&models));
        prop_assert_eq!(steps, expected_steps);
        prop_assert_eq!((run.progress.final_state, run.status == JournalStatus::Done), (end.to_string(), end == DONE_STATE));
    }

    #[test]
    fn error_line_is_within_corrupted_file(cut in any::<prop::sample::Index>(), noise in r"[\[{:&*!é\n '-]{0,3}") {
        let example = include_str!("../../../examples/task-pipeline.yaml");
        let (before, after) = example.split_at(example.floor_char_boundary(cut.index(example.len())));
        let damaged = format!("{before}{noise}{}", after.chars().skip(2).collect::<String>());
        for problem in parse_workflow(&damaged, &Roles::default()).err().unwrap_or_default() {
            prop_assert!((1..=damaged.lines().count() as u64 + 1).contains(&problem.line), "{problem:?}");
        }
    }
}
