//! Evaluates the output of the planner and the scribe, and writes it into the plan.

use itertools::Itertools;
use rowel_plan::check::criteria;
use rowel_plan::router::{SelectedStep, TaskPhase, list_readiness_errors};
use rowel_plan::{Backlog, FeatureId, NewTask, PlanEditor, Status, WriteMode};

use super::coder::copy_sections;
use super::{AttemptDecision, EditResult, StepRunner, edit_plan};
use crate::Result;
use crate::agent_output::{self, PlannedTask};

const REFINED_SECTIONS: [&str; 6] = [
    "Background",
    "Requirements",
    "Acceptance Criteria",
    "Design",
    "Plan",
    "Root Cause",
];

/// The steps on a feature write to the plan in the checkout, even if their agent ran in a
/// workspace.
impl StepRunner<'_> {
    pub(super) async fn evaluate_feature_step(
        &self,
        next_step: &SelectedStep,
        output: &str,
    ) -> Result<AttemptDecision> {
        match (&next_step.feature, next_step.phase) {
            (Some(id), TaskPhase::Specify) => self.evaluate_specification(id, output),
            _ => self.evaluate_plan(next_step, output).await,
        }
    }

    /// Records `question` in the feature, if `next_step` plans one.
    pub(super) fn add_planner_question(
        &self,
        next_step: &SelectedStep,
        question: &str,
    ) -> Result<()> {
        match (&next_step.feature, next_step.phase) {
            (Some(id), TaskPhase::Specify | TaskPhase::Plan) => {
                edit_plan(self.context.paths.layout.clone(), |editor| {
                    editor.add_feature_question(id, question)
                })
            }
            _ => Ok(()),
        }
    }

    fn evaluate_specification(&self, id: &FeatureId, output: &str) -> Result<AttemptDecision> {
        edit_plan(self.context.paths.layout.clone(), |editor| {
            let document = &editor.plan().get_feature(id)?.document;
            let has_scope = document.get_section("Scope").is_some();
            // The planner or the user may have written them meanwhile.
            if criteria::parse_titles(document).is_ok() {
                return Ok(AttemptDecision::Passed);
            }
            let specification = match agent_output::parse_specification(output) {
                Ok(specification) => specification,
                Err(reason) => return Ok(AttemptDecision::InvalidOutput(reason)),
            };
            if !has_scope {
                if specification.scope.is_empty() {
                    return Ok(AttemptDecision::InvalidOutput("it has no Scope".into()));
                }
                editor.write_feature_section(
                    id,
                    "Scope",
                    &specification.scope,
                    WriteMode::Replace,
                )?;
            }
            let text = &specification.criteria;
            editor.write_feature_section(id, criteria::SECTION_NAME, text, WriteMode::Replace)?;
            Ok(AttemptDecision::Passed)
        })
    }

    async fn evaluate_plan(
        &self,
        next_step: &SelectedStep,
        output: &str,
    ) -> Result<AttemptDecision> {
        let layout = self.context.paths.layout.clone();
        let plan = Backlog::load(layout.clone())?;
        // The planner may have created the tasks itself.
        let Some(feature) = next_step
            .feature
            .clone()
            .filter(|id| plan.iter_feature_tasks(id).next().is_none())
        else {
            return Ok(AttemptDecision::Passed);
        };
        let tasks = match agent_output::parse_planned_tasks(output) {
            Ok(tasks) => tasks,
            Err(reason) => return Ok(AttemptDecision::InvalidOutput(reason)),
        };
        let uncovered =
            agent_output::list_uncovered_criteria(&plan.get_feature(&feature)?.document, &tasks);
        if !uncovered.is_empty() {
            let titles = uncovered
                .iter()
                .map(|title| format!("\"{title}\""))
                .join(", ");
            return Ok(AttemptDecision::InvalidOutput(format!(
                "no task has these scenarios of {feature} under the same title: {titles}"
            )));
        }
        // Allocating an id reads git's history.
        rowel_process::run_blocking(move || {
            edit_plan(layout, |editor| create_tasks(editor, &feature, tasks))
        })
        .await?;
        Ok(AttemptDecision::Passed)
    }
}

impl StepRunner<'_> {
    pub(super) fn evaluate_refinement(
        &self,
        next_step: &SelectedStep,
        output: &str,
    ) -> Result<AttemptDecision> {
        let Some(task_id) = next_step.task else {
            return Ok(AttemptDecision::Passed);
        };
        self.edit_plan(|editor| {
            copy_sections(editor, task_id, output, &REFINED_SECTIONS)?;
            let task = editor.plan().get_task(task_id)?;
            let readiness_errors =
                list_readiness_errors(editor.plan(), task, &editor.read_document(task)?);
            if !readiness_errors.is_empty() {
                return Ok(AttemptDecision::InvalidOutput(readiness_errors.join("; ")));
            }
            if task.status == Status::Backlog {
                editor.set_status(task_id, Status::Todo, None)?;
            }
            Ok(AttemptDecision::Passed)
        })
    }

    pub(super) fn evaluate_handover(
        &self,
        next_step: &SelectedStep,
        output: &str,
    ) -> Result<AttemptDecision> {
        let Some(task_id) = next_step.task.filter(|_| !output.trim().is_empty()) else {
            return Ok(AttemptDecision::InvalidOutput("it is empty".into()));
        };
        self.edit_plan(|editor| editor.write_section(task_id, "Notes", output, WriteMode::Append))?;
        Ok(AttemptDecision::Passed)
    }
}

fn create_tasks(
    editor: &mut PlanEditor,
    feature: &FeatureId,
    tasks: Vec<PlannedTask>,
) -> EditResult<()> {
    let mut ids = Vec::new();
    for planned in &tasks {
        ids.push(editor.create_task(NewTask {
            feature_id: Some(feature.clone()),
            ..planned.task.clone()
        })?);
    }
    for (planned, &task_id) in tasks.iter().zip(&ids) {
        let dependencies: Vec<_> = planned
            .dependencies
            .iter()
            .map(|&index| ids[index])
            .collect();
        editor.change_dependencies(task_id, &dependencies, &[])?;
    }
    Ok(())
}
