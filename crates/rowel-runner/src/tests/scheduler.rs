use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::{TestProject, create_feature_run, get_task_id, list_states};
use crate::TaskState::{Merged, Parked, Stopped, Waiting};
use crate::{Error, HaltError, RunBudget};

const TASK_COUNT: usize = 4;
/// Every edge points to a higher id, so that the order of ids is not a valid schedule.
const POSSIBLE_EDGES: [(usize, usize); 6] = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 8,
        ..ProptestConfig::with_cases(6)
    })]

    #[test]
    fn task_starts_exactly_when_its_dependencies_are_merged(
        edges in prop::sample::subsequence(&POSSIBLE_EDGES[..], 1..=4),
        parked_index in prop::option::of(0..TASK_COUNT),
        parallel in 1..=3_usize,
    ) {
        let parked_task = get_task_id(parked_index.unwrap_or(TASK_COUNT));
        let cases = format!(
            "{parked_task}.implement.*) echo 'QUESTION: Which rate?' ;;
             *.implement.*) ls > ~/files.$task; run_default ;;"
        );
        let project = TestProject::new(TASK_COUNT, &cases);
        project.add_dependencies(&edges);
        let report = project.run_feature_with(&create_feature_run(parallel)).unwrap();

        let mut expected_states = [Merged; TASK_COUNT];
        for index in (0..TASK_COUNT).rev() {
            let is_blocked = edges
                .iter()
                .any(|&(task, dependency)| task == index && expected_states[dependency] != Merged);
            if is_blocked {
                expected_states[index] = Waiting;
                prop_assert!(project.list_calls(&get_task_id(index).to_string()).is_empty());
            } else if parked_index == Some(index) {
                expected_states[index] = Parked;
            }
        }
        prop_assert_eq!(list_states(&report), expected_states);
        for &(task, dependency) in edges.iter().filter(|(task, _)| expected_states[*task] == Merged) {
            let files = project.temp_home.read_file(&format!("files.{}", get_task_id(task)));
            let dependency_file = format!("{}.txt", get_task_id(dependency));
            prop_assert!(files.contains(&dependency_file), "{} is not in {}", dependency_file, files);
        }
    }
}

#[test]
fn passed_deadline_starts_no_task() {
    let project = TestProject::new(2, "");
    let mut run = create_feature_run(2);
    let deadline = Timestamp::now();
    run.limits.deadline = Some(deadline);
    let report = project.run_feature_with(&run).unwrap();
    assert_eq!(list_states(&report), [Waiting, Waiting]);
    assert_eq!(
        report.halted.unwrap().reason,
        HaltError::DeadlinePassed { deadline }.to_string()
    );
    assert_eq!(project.temp_home.read_file("calls"), "");
}

#[test]
fn budget_halts_run_after_first_agent_of_unknown_cost() {
    let project = TestProject::new(2, "");
    let mut run = create_feature_run(1);
    run.limits.budget = Some(RunBudget::new(100.0));
    let report = project.run_feature_with(&run).unwrap();
    assert_eq!(list_states(&report), [Stopped, Waiting]);
    let run_id = report.tasks[0].steps[0].run_id.clone().unwrap();
    assert_eq!(
        report.halted.unwrap().reason,
        HaltError::UnknownCost { run_id }.to_string()
    );

    assert_eq!(list_states(&project.run_feature()), [Merged, Merged]);
    assert_eq!(project.list_calls("0001"), ["implement low", "verify high"]);
}

#[test]
fn rejects_feature_without_tasks() {
    let result = TestProject::new(0, "").run_feature_with(&create_feature_run(1));
    assert!(matches!(result, Err(Error::NoTasks { .. })), "{result:?}");
}
