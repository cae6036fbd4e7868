//! Combines the outcomes that all runs of a feature have recorded.

use std::collections::BTreeMap;

use rowel_plan::{FeatureId, TaskId};
use rowel_store::state::JournalKind;
use rowel_store::{Environment, Journal};

use super::{TaskOutcome, TaskState};
use crate::Result;
use crate::journal_key::JournalKeySegment;

/// Returns each task's latest outcome, with the steps of all runs.
pub fn load_outcomes(
    environment: &Environment,
    feature: &FeatureId,
) -> Result<BTreeMap<TaskId, TaskOutcome>> {
    let mut outcomes = BTreeMap::new();
    let runs = Journal::list_runs(environment, JournalKind::Feature, Some(feature.as_str()))?;
    for run in runs.iter().rev() {
        for step in Journal::list_steps(environment, &run.id)? {
            // A task that is in progress, or whose run was killed, has only `begun`.
            let has_outcome = JournalKeySegment::Begun.is_last_segment_of(&step.key)
                || JournalKeySegment::Outcome.is_last_segment_of(&step.key);
            if has_outcome && let Some(value) = step.value {
                let outcome = serde_json::from_value(value).map_err(|source| {
                    rowel_store::Error::InvalidRecord {
                        id: run.id.clone(),
                        source,
                    }
                })?;
                add_outcome(&mut outcomes, outcome);
            }
        }
    }
    Ok(outcomes)
}

/// Replaces the task's earlier outcome with `outcome`, and keeps the earlier steps.
///
/// A task that a later run did not start keeps an outcome that points to its workspace.
fn add_outcome(outcomes: &mut BTreeMap<TaskId, TaskOutcome>, mut outcome: TaskOutcome) {
    let has_workspace = outcomes
        .get(&outcome.wbs)
        .is_some_and(|earlier| earlier.workspace.is_some());
    if outcome.state == TaskState::Waiting && has_workspace {
        return;
    }
    if let Some(earlier) = outcomes.remove(&outcome.wbs) {
        outcome.steps.splice(..0, earlier.steps);
    }
    outcomes.insert(outcome.wbs, outcome);
}
