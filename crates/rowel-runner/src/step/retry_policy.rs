//! Decides when a step is retried, when it escalates to a higher tier, and when a task is given up.

use rowel_plan::router::TaskPhase;

use super::AttemptDecision;

/// The first attempt, a retry with the rejection reason, and a retry one tier higher.
pub const MAX_ATTEMPTS: usize = 3;
/// Enough for `refine`, `fix`, and three rounds of `implement` and `verify`.
pub const MAX_STEPS_PER_TASK: usize = 8;
const MAX_REVIEWS_PER_TASK: usize = 3;

/// How the agent of one attempt is dispatched.
#[derive(Debug, PartialEq, Eq)]
pub struct AttemptOptions {
    /// The number of capability tiers above the role's default.
    pub tier_offset: usize,
    /// Whether the session of the previous attempt is resumed, to correct its output.
    pub resumes_session: bool,
}

impl AttemptOptions {
    /// Returns the options of the zero-based `attempt`, which follows the decision `previous`.
    pub fn new(attempt: usize, min_tier_offset: usize, previous: Option<&AttemptDecision>) -> Self {
        let is_last_attempt = attempt == MAX_ATTEMPTS - 1;
        let follows_invalid_output = matches!(previous, Some(AttemptDecision::InvalidOutput(_)));
        Self {
            tier_offset: min_tier_offset.max(usize::from(is_last_attempt)),
            resumes_session: follows_invalid_output && !is_last_attempt,
        }
    }
}

/// Returns true if another attempt follows the zero-based `attempt`, which ended with `decision`.
pub fn should_retry(attempt: usize, decision: &AttemptDecision) -> bool {
    let is_retryable = matches!(
        decision,
        AttemptDecision::Failed(_) | AttemptDecision::InvalidOutput(_)
    );
    is_retryable && attempt + 1 < MAX_ATTEMPTS
}

/// The steps and the rejected reviews of one task in one step loop.
#[derive(Debug, Default)]
pub struct TaskCounters {
    step_count: usize,
    rejected_review_count: usize,
}

impl TaskCounters {
    /// Counts `step` and returns its minimum tier offset, or `None` after `MAX_STEPS_PER_TASK`.
    pub fn start_step(&mut self, step: TaskPhase) -> Option<usize> {
        if self.step_count == MAX_STEPS_PER_TASK {
            return None;
        }
        self.step_count += 1;
        let is_last_revision =
            step != TaskPhase::Verify && self.rejected_review_count == MAX_REVIEWS_PER_TASK - 1;
        Some(usize::from(is_last_revision))
    }

    /// Counts a review that requested changes.
    pub fn record_rejected_review(&mut self) {
        self.rejected_review_count += 1;
    }

    /// Returns true if the task may be revised and reviewed again.
    pub fn has_remaining_reviews(&self) -> bool {
        self.rejected_review_count < MAX_REVIEWS_PER_TASK
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn generate_decision() -> impl Strategy<Value = AttemptDecision> {
        prop::sample::select(vec![
            AttemptDecision::Passed,
            AttemptDecision::Failed(String::new()),
            AttemptDecision::Abandoned(String::new()),
            AttemptDecision::InvalidOutput(String::new()),
            AttemptDecision::ChangesRequested(String::new()),
            AttemptDecision::Question(String::new()),
        ])
    }

    #[test]
    fn only_coder_escalates_before_last_review() {
        let mut counters = TaskCounters::default();
        let mut tier_offsets = Vec::new();
        while counters.has_remaining_reviews() {
            tier_offsets.push(
                [TaskPhase::Implement, TaskPhase::Verify]
                    .map(|step| counters.start_step(step).unwrap()),
            );
            counters.record_rejected_review();
        }
        assert_eq!(tier_offsets, [[0, 0], [0, 0], [1, 0]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn attempts_are_bounded_and_escalation_starts_new_session(
            decisions in prop::collection::vec(generate_decision(), 10),
            min_tier_offset in 0..2_usize,
        ) {
            let mut previous = None;
            let mut last_tier_offset = min_tier_offset;
            for (attempt, decision) in decisions.iter().enumerate() {
                prop_assert!(attempt < MAX_ATTEMPTS);
                let options = AttemptOptions::new(attempt, min_tier_offset, previous);
                prop_assert!(options.tier_offset >= last_tier_offset);
                if options.resumes_session {
                    prop_assert_eq!(options.tier_offset, last_tier_offset);
                    prop_assert!(matches!(previous, Some(AttemptDecision::InvalidOutput(_))));
                }
                if !should_retry(attempt, decision) {
                    // A failure is final only after a higher tier was tried.
                    prop_assert!(!should_retry(0, decision) || options.tier_offset > 0);
                    break;
                }
                prop_assert!(decision.get_reason().is_some());
                previous = Some(decision);
                last_tier_offset = options.tier_offset;
            }
        }

        #[test]
        fn every_step_sequence_ends_within_limits(
            steps in prop::collection::vec(
                prop::sample::select(vec![TaskPhase::Fix, TaskPhase::Implement, TaskPhase::Verify]),
                20,
            ),
        ) {
            let mut counters = TaskCounters::default();
            let mut step_count = 0;
            let mut review_count = 0;
            for step in steps {
                if !counters.has_remaining_reviews() || counters.start_step(step).is_none() {
                    break;
                }
                step_count += 1;
                if step == TaskPhase::Verify {
                    review_count += 1;
                    counters.record_rejected_review();
                }
            }
            prop_assert!(step_count <= MAX_STEPS_PER_TASK && review_count <= MAX_REVIEWS_PER_TASK);
            prop_assert!(step_count == MAX_STEPS_PER_TASK || review_count == MAX_REVIEWS_PER_TASK);
        }
    }
}
