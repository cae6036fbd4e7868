//! Has the planner write the criteria and the tasks of a feature that has no tasks.
//!
//! The planner runs in a sandboxed workspace that is discarded afterwards. rowel writes its answers
//! to the plan in the checkout, where the user can edit them. Those files alone determine the next
//! step, so no later run repeats one that has passed.

use std::path::Path;

use rowel_plan::check::criteria;
use rowel_plan::import::SOURCE_FIELD;
use rowel_plan::router::{self, NextStep, SelectedStep, StopCondition};
use rowel_plan::{Backlog, Feature, FeatureId};

use super::{FeatureRunContext, RunPhase};
use crate::journal_key::JournalKeySegment;
use crate::step::{AttemptDecision, StepRunner, WorkingTree};
use crate::workspace::TaskWorkspace;
use crate::{Error, ProgressCallback, ProgressEvent, Result, StepRecord};

/// The suffix of the workspace's name, and the label of its progress.
const LABEL: &str = "plan";

/// Fails if `feature` has no tasks, and nothing from which to plan them.
pub fn require_plannable(plan: &Backlog, feature: &Feature) -> Result<()> {
    let has_section = |name| feature.document.get_section(name).is_some();
    if plan.iter_feature_tasks(&feature.id).next().is_some()
        || has_section("Goal")
        || has_section(criteria::SECTION_NAME)
    {
        return Ok(());
    }
    Err(Error::NoTasks {
        feature: feature.id.clone(),
    })
}

/// Lists the files of the other features that `rowel build` has created, and of their tasks. Each
/// belongs on its own branch, and would make two branches conflict.
pub fn list_other_builds_files<'p>(plan: &'p Backlog, id: &FeatureId) -> Vec<&'p Path> {
    let mut paths = Vec::new();
    for feature in plan.features() {
        if feature.id != *id && feature.fields.get_text(SOURCE_FIELD).is_some() {
            paths.push(feature.path.as_path());
            paths.extend(
                plan.iter_feature_tasks(&feature.id)
                    .map(|task| task.path.as_path()),
            );
        }
    }
    paths
}

/// Returns the next step of the planner, or `None` if the feature has tasks.
fn select_step(plan: &Backlog, id: &FeatureId) -> Result<Option<SelectedStep>> {
    if plan.iter_feature_tasks(id).next().is_some() {
        return Ok(None);
    }
    match router::select_planning_step(plan, plan.get_feature(id)?)? {
        NextStep::Run(step) => Ok(Some(step)),
        NextStep::Stop(stop) => {
            let StopCondition {
                reason, options, ..
            } = stop.condition;
            Err(Error::PlanningStopped { reason, options })
        }
    }
}

fn report_plan(plan: &Backlog, feature: &Feature, on_progress: ProgressCallback) {
    let titles = criteria::parse_titles(&feature.document).unwrap_or_default();
    let tasks = plan.iter_feature_tasks(&feature.id);
    let notes = (titles.iter().map(|title| format!("criterion: {title}")))
        .chain(tasks.map(|task| format!("task {}: {}", task.wbs, task.name)));
    for note in notes {
        on_progress(ProgressEvent::Note(&rowel_core::redact_secrets(&note)));
    }
}

impl FeatureRunContext<'_> {
    /// Plans the feature unless it has tasks, and returns the plan in the checkout. The preflight
    /// runs before the planner.
    pub(super) async fn plan_feature(&self, records: &mut Vec<StepRecord>) -> Result<Backlog> {
        let id = &self.options.feature;
        let branch = &self.workspaces.branch;
        let name = self.workspaces.get_name(LABEL);
        // A killed run left it.
        if self.workspaces.has_workspace(&name)? {
            self.workspaces.discard_workspace(&name).await?;
        }
        let plan = self.read_checkout_plan()?;
        if plan.iter_feature_tasks(id).next().is_some()
            || !branch.is_new
                && (self
                    .workspaces
                    .read_branch_plan()
                    .await?
                    .iter_feature_tasks(id)
                    .next())
                .is_some()
        {
            return Ok(plan);
        }
        let run_planner = async {
            select_step(&plan, id)?;
            self.run_preflight(&branch.get_tip(), &branch.name).await?;
            self.monitor.set_phase(RunPhase::Planning);
            let workspace = self.workspaces.open_workspace(&name, None).await?;
            self.run_planning_steps(&workspace, records).await
        };
        let result = run_planner.await;
        *records = crate::journal::redact_value(records);
        self.workspaces.discard_workspace(&name).await?;
        if branch.is_new && (result.is_err() || self.options.is_planning_only) {
            // The next run must start from the HEAD and the plan that the checkout has by then.
            let repository = &self.workspaces.staging.repository;
            repository.delete_branch(&branch.name).await?;
        }
        result
    }

    fn read_checkout_plan(&self) -> Result<Backlog> {
        Ok(Backlog::load(self.steps.paths.layout.clone())?)
    }

    async fn run_planning_steps(
        &self,
        workspace: &TaskWorkspace<'_>,
        records: &mut Vec<StepRecord>,
    ) -> Result<Backlog> {
        let id = &self.options.feature;
        let journal = self.steps.journal;
        let on_progress = |progress: ProgressEvent| {
            (self.on_progress)(ProgressEvent::Labeled(LABEL, progress.into()))
        };
        let working_tree = WorkingTree::Workspace {
            workspace,
            budget: &self.budget,
        };
        let runner = StepRunner::new(&self.steps, working_tree, &on_progress);
        let mut round = 0;
        loop {
            let plan = self.read_checkout_plan()?;
            let Some(next_step) = select_step(&plan, id)? else {
                // Otherwise the caller shows the plan.
                if !self.options.is_planning_only {
                    report_plan(&plan, plan.get_feature(id)?, &on_progress);
                }
                return Ok(plan);
            };
            // Only a step that was killed is replayed: after any other end, the user may have
            // changed the feature.
            let key = loop {
                let key = format!("{LABEL}/{round}/{}", next_step.phase);
                round += 1;
                if !journal
                    .get_step_value(&JournalKeySegment::Ended.append_to(&key))?
                    .unwrap_or(false)
                {
                    break key;
                }
            };
            self.copy_feature_file(plan.get_feature(id)?, workspace)
                .await?;
            let decision = runner.run_step(&key, &next_step, 0, records).await;
            journal.set_step_value(&JournalKeySegment::Ended.append_to(&key), &true)?;
            if let AttemptDecision::Failed(reason) | AttemptDecision::InvalidOutput(reason) =
                decision?
            {
                return Err(Error::PlanningFailed {
                    step: next_step.phase,
                    feature: id.clone(),
                    reason,
                });
            }
        }
    }

    /// Replaces the workspace's version of `feature`, from which the prompt is rendered.
    async fn copy_feature_file(
        &self,
        feature: &Feature,
        workspace: &TaskWorkspace<'_>,
    ) -> Result<()> {
        let layout = self.steps.paths.get_layout_at(workspace.get_root());
        let old_plan = Backlog::load(layout.clone())?;
        let old_feature = old_plan.get_feature(&feature.id).unwrap_or(feature);
        let path = layout.resolve_write_target(&old_feature.path)?;
        rowel_store::file::replace_atomically(&path, feature.document.text().as_bytes())
            .map_err(Error::map_io(format!("write {}", path.display())))?;
        workspace.create_snapshot().await.map(drop)
    }
}
