//! Selects the next step of a task or feature, without running it.

use rowel_plan::rank::RankClass;
use rowel_plan::router::{self, NextStep, RouterInput};
use rowel_plan::{Backlog, Feature, PlanItem};
use rowel_runner::InlineStep;

use crate::error::{Error, Result};

/// Which steps the router may select.
#[derive(Clone, Copy, Default)]
pub struct StepScope {
    /// Implements and verifies as one step.
    pub is_full: bool,
    /// For a feature, only plans it and refines its tasks.
    pub is_planning_only: bool,
}

/// Returns the next step of `target`: the id or path of a task or feature. It is a stop if a
/// feature run has taken the target over.
pub fn find_next_step(backlog: &Backlog, target: &str, scope: StepScope) -> Result<NextStep> {
    let item = backlog.resolve_target(target)?;
    if let Some(stop) = backlog.find_run_stop(item) {
        return Ok(stop);
    }
    Ok(match item {
        PlanItem::Feature(feature) if scope.is_planning_only => {
            router::select_planning_step(backlog, feature)?
        }
        item => {
            let input = RouterInput {
                is_full_requested: scope.is_full,
                ..RouterInput::load(backlog, item)?
            };
            router::select_next_step(backlog, &input)
        }
    })
}

/// Adds the prompt with which the calling agent does `next_step` of `target` itself.
pub fn build_inline_step(
    backlog: &Backlog,
    next_step: NextStep,
    target: &str,
) -> Result<InlineStep> {
    Ok(InlineStep::from_next_step(backlog, next_step, target)?)
}

/// Returns the top-ranked feature. Fails if there is none, or if all its tasks are finished.
pub fn find_feature_to_plan(backlog: &Backlog) -> Result<&Feature> {
    let ranking = backlog.rank_features();
    let id = ranking.winner.as_ref().ok_or(Error::NoFeatureToPlan)?;
    if ranking
        .gated
        .iter()
        .any(|gated| gated.id == *id && gated.tier == RankClass::T4)
    {
        return Err(Error::NoFeatureToPlan);
    }
    Ok(backlog.get_feature(id)?)
}
