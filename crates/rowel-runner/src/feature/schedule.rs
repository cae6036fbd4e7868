//! Decides which tasks may start, and how long a run waits for answers. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rowel_plan::TaskId;
use rowel_store::ControlId;

/// How long a run without a deadline waits for an answer.
const MAX_ANSWER_WAIT: SignedDuration = SignedDuration::from_hours(12);

/// Returns the time until which a run that becomes idle at `now` waits for answers.
pub fn get_answer_deadline(run_deadline: Option<Timestamp>, now: Timestamp) -> Timestamp {
    run_deadline.unwrap_or(now + MAX_ANSWER_WAIT)
}

/// A run starts each task once, and once more for each newer answer or rejection.
pub struct TaskSchedule<'s> {
    /// The tasks that the feature had at the start of the run.
    pub initial_tasks: &'s [TaskId],
    max_running_count: usize,
    pub running: BTreeSet<TaskId>,
    /// The tasks that are being reverted or reopened on the branch.
    updating: BTreeSet<TaskId>,
    /// For each task that has started, the newest feedback that it was started for.
    feedback_at_start: BTreeMap<TaskId, Option<ControlId>>,
}

impl<'s> TaskSchedule<'s> {
    pub fn new(initial_tasks: &'s [TaskId], max_running_count: usize) -> Self {
        Self {
            initial_tasks,
            max_running_count,
            running: BTreeSet::new(),
            updating: BTreeSet::new(),
            feedback_at_start: BTreeMap::new(),
        }
    }

    /// Returns true if a ready task may start. `feedback` is its newest pending feedback.
    pub fn can_start(
        &self,
        task_id: TaskId,
        dependencies: &[TaskId],
        feedback: Option<ControlId>,
    ) -> bool {
        self.running.len() < self.max_running_count
            && self.initial_tasks.contains(&task_id)
            && !self.running.contains(&task_id)
            && !self.updating.contains(&task_id)
            && !dependencies.iter().any(|id| self.updating.contains(id))
            // A task that fails before it can apply its feedback must not start in a loop.
            && (self.feedback_at_start.get(&task_id)).is_none_or(|earlier| feedback > *earlier)
    }

    pub fn mark_running(&mut self, task_id: TaskId, feedback: Option<ControlId>) {
        self.running.insert(task_id);
        self.feedback_at_start.insert(task_id, feedback);
    }

    pub fn mark_finished(&mut self, task_id: TaskId) {
        self.running.remove(&task_id);
    }

    /// Holds back the task and its dependents. Returns false if it is already being updated.
    pub fn begin_update(&mut self, task_id: TaskId) -> bool {
        self.updating.insert(task_id)
    }

    pub fn end_update(&mut self, task_id: TaskId) {
        self.updating.remove(&task_id);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TASK_COUNT: usize = 6;

    #[derive(Clone, Debug)]
    enum Event {
        /// A running task ends. With `false` it has failed to apply its feedback.
        Finish(Index, bool),
        Feedback(usize),
        BeginUpdate(usize),
        EndUpdate(usize),
    }

    fn generate_event() -> impl Strategy<Value = Event> {
        prop_oneof![
            3 => any::<(Index, bool)>().prop_map(|(index, is_applied)| Event::Finish(index, is_applied)),
            2 => (0..TASK_COUNT).prop_map(Event::Feedback),
            1 => (0..TASK_COUNT).prop_map(Event::BeginUpdate),
            1 => (0..TASK_COUNT).prop_map(Event::EndUpdate),
        ]
    }

    #[test]
    fn waits_until_run_deadline_or_else_twelve_hours() {
        let now: Timestamp = "2026-03-01T20:00:00Z".parse().unwrap();
        let deadline = now + SignedDuration::from_hours(30);
        assert_eq!(get_answer_deadline(Some(deadline), now), deadline);
        assert_eq!(
            get_answer_deadline(None, now).to_string(),
            "2026-03-02T08:00:00Z"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each task stays ready after it has finished, as a parked task does. All tasks but the
        /// first depend on the first.
        #[test]
        fn starts_task_exactly_when_it_is_due_and_a_slot_is_free(
            events in prop::collection::vec(generate_event(), 40),
            initial_count in 0..=TASK_COUNT,
            max_running_count in 1..4_usize,
        ) {
            let tasks: Vec<TaskId> =
                (1..=TASK_COUNT).map(|number| format!("{number:04}").parse().unwrap()).collect();
            let mut schedule = TaskSchedule::new(&tasks[..initial_count], max_running_count);
            // The model: a task is due at first, and after feedback that it was not started for.
            let mut is_due = [true; TASK_COUNT];
            let mut is_updating = [false; TASK_COUNT];
            let mut feedback = [None; TASK_COUNT];
            let mut running = Vec::new();
            for (control_id, event) in (1_i64..).zip(events) {
                for (index, &task_id) in tasks.iter().enumerate() {
                    let expected = is_due[index]
                        && index < initial_count
                        && !running.contains(&index)
                        && running.len() < max_running_count
                        && !is_updating[index]
                        && !is_updating[0];
                    let dependencies = &tasks[..index.min(1)];
                    prop_assert_eq!(schedule.can_start(task_id, dependencies, feedback[index]), expected);
                    if expected {
                        schedule.mark_running(task_id, feedback[index]);
                        running.push(index);
                        is_due[index] = false;
                    }
                }
                match event {
                    Event::Finish(..) if running.is_empty() => {}
                    Event::Finish(position, is_applied) => {
                        let index = running.remove(position.index(running.len()));
                        schedule.mark_finished(tasks[index]);
                        if is_applied && !is_due[index] {
                            feedback[index] = None;
                        }
                    }
                    Event::Feedback(index) => {
                        feedback[index] = Some(ControlId::from(control_id));
                        is_due[index] = true;
                    }
                    Event::BeginUpdate(index) => {
                        prop_assert_eq!(schedule.begin_update(tasks[index]), !is_updating[index]);
                        is_updating[index] = true;
                    }
                    Event::EndUpdate(index) => {
                        schedule.end_update(tasks[index]);
                        is_updating[index] = false;
                    }
                }
            }
        }
    }
}
