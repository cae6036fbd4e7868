//! Records the state before a step, and afterwards restores what its agent may not change.

use std::fs;

use rowel_git::ObjectId;
use rowel_plan::Status;
use rowel_plan::WriteMode;
use rowel_plan::router::{SelectedStep, TaskPhase};

use super::{StepBaseline, StepRunner};
use crate::checks::CheckFilter;
use crate::{Error, Result};

/// Starts an agent's question in the Q&A section.
pub const QUESTION_PREFIX: &str = "- Q: ";

impl StepRunner<'_> {
    /// Returns the baseline of `step`, and sets the status that the task has during it.
    pub(super) async fn prepare_step(&self, next_step: &SelectedStep) -> Result<StepBaseline> {
        let step = next_step.phase;
        let tree = self.get_code_snapshot().await?;
        let mut baseline = StepBaseline {
            tree,
            statuses: None,
            protected_sections: Vec::new(),
            task_file: None,
            checks: Vec::new(),
            violations: Vec::new(),
        };
        // No reviewer is dispatched for a change that fails its checks.
        if step == TaskPhase::Verify {
            if let Some(checks) = self.find_passed_checks(&baseline.tree).await? {
                baseline.checks = checks;
            } else {
                let validation = self.validate_changes(next_step, CheckFilter::All).await?;
                baseline.tree = validation.tree;
                baseline.checks = validation.checks;
                baseline.violations = validation.violations;
            }
        }
        let Some(task_id) = next_step.task else {
            return Ok(baseline);
        };
        let protected_names: &[&str] = match step {
            TaskPhase::Refine => &[],
            // Design and Plan can permit a change to a protected path.
            _ if self.get_workspace().is_some() => {
                &["Requirements", "Acceptance Criteria", "Design", "Plan"]
            }
            _ => &["Requirements", "Acceptance Criteria"],
        };
        let path = self.edit_plan(|editor| {
            let task = editor.plan().get_task(task_id)?;
            let path = task.path.clone();
            let status = task.status;
            let document = editor.read_document(task)?;
            let status_during = if matches!(
                step,
                TaskPhase::Implement | TaskPhase::Full | TaskPhase::Unit
            ) {
                Status::Wip
            } else {
                status
            };
            baseline.statuses = Some((status, status_during));
            baseline.protected_sections = protected_names
                .iter()
                .map(|&name| (name.to_owned(), document.get_section_text(name)))
                .collect();
            editor.set_status(task_id, status_during, None)?;
            Ok(path)
        })?;
        if self.get_workspace().is_some() {
            let text = fs::read_to_string(self.layout.root.join(&path))
                .map_err(Error::map_io(format!("read {}", path.display())))?;
            baseline.task_file = Some((path, text));
        }
        Ok(baseline)
    }

    /// Restores what the agent of `step` may not change, and returns the tree that it left.
    ///
    /// `question` is added to the task and blocks it.
    pub(super) async fn revert_forbidden_changes(
        &self,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
        question: Option<&str>,
    ) -> Result<ObjectId> {
        let step = next_step.phase;
        let tree = self.restore_plan(next_step, baseline, question).await?;
        if let (TaskPhase::Verify, Some(workspace)) = (step, self.get_workspace()) {
            workspace
                .apply_changes(&self.list_code_changes(&tree, &baseline.tree).await?)
                .await?;
        }
        Ok(tree)
    }

    /// Performs the part of [`Self::revert_forbidden_changes`] that concerns the plan.
    pub(super) async fn restore_plan(
        &self,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
        question: Option<&str>,
    ) -> Result<ObjectId> {
        if let (Some(task_id), Some((_, status))) = (next_step.task, baseline.statuses) {
            if let Some((path, text)) = baseline
                .task_file
                .as_ref()
                .filter(|_| self.read_task(task_id).is_err())
            {
                // A link whose target may not be edited is replaced.
                let target = self
                    .layout
                    .resolve_write_target(path)
                    .unwrap_or(self.layout.root.join(path));
                rowel_store::file::replace_atomically(&target, text.as_bytes())
                    .map_err(Error::map_io(format!("restore {}", path.display())))?;
            }
            let clear_checkboxes = |text: &str| text.replace("[x]", "[ ]").replace("[X]", "[ ]");
            self.edit_plan(|editor| {
                let document = editor.read_document(editor.plan().get_task(task_id)?)?;
                for (name, text) in &baseline.protected_sections {
                    if clear_checkboxes(&document.get_section_text(name)) != clear_checkboxes(text)
                    {
                        editor.write_section(task_id, name, text, WriteMode::Replace)?;
                    }
                }
                if let Some(question) = question {
                    editor.write_section(
                        task_id,
                        "Q&A",
                        &format!("{QUESTION_PREFIX}{}", question.replace('\n', "\n  ")),
                        WriteMode::Append,
                    )?;
                }
                editor.force_status(
                    task_id,
                    if question.is_some() && status.is_open() {
                        Status::Blocked
                    } else {
                        status
                    },
                )
            })?;
        }
        if let Some(question) = question {
            self.add_planner_question(next_step, question)?;
        }
        let tree = self.create_snapshot().await?;
        self.protect_plan_files(next_step.task, &baseline.tree, &tree)
            .await?;
        Ok(tree)
    }
}
