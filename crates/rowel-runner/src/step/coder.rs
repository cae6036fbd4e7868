//! Evaluates a coder's attempt.

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_git::ObjectId;
use rowel_plan::router::{SelectedStep, TaskPhase};
use rowel_plan::verdict::ReviewGrade;
use rowel_plan::{PlanDocument, PlanEditor, Status, TaskId, WriteMode};

use super::{AttemptDecision, AttemptEvaluation, EditResult, StepBaseline, StepRunner};
use crate::checks::CheckFilter;
use crate::gate::CommitValidationResult;
use crate::{CheckResult, Result, agent_output};

/// Starts the Review section of a task with requested changes. It is stored in users' task files.
const CHANGES_REQUESTED_PREFIX: &str = "Sent back with the verdict";
const MAX_RECORDED_OUTPUT_BYTES: usize = 4 << 10;
const MAX_CITED_FILES: usize = 40;

/// Returns true if the Review section of a task holds the reasons for a rejection.
pub fn has_change_request(document: &PlanDocument) -> bool {
    document
        .get_section_text("Review")
        .starts_with(CHANGES_REQUESTED_PREFIX)
}

/// Returns the text of a Review section that returns a task to the coder for `reasons`.
pub fn format_change_request(grade: ReviewGrade, reasons: &str) -> String {
    let quoted: String = reasons.lines().map(|line| format!("> {line}\n")).collect();
    format!("{CHANGES_REQUESTED_PREFIX} {grade}:\n\n{quoted}")
}

/// Copies the sections `names` from `output` into the task. Returns true if that changes it.
pub(super) fn copy_sections(
    editor: &mut PlanEditor,
    task_id: TaskId,
    output: &str,
    names: &[&str],
) -> EditResult<bool> {
    let output = PlanDocument::from_agent_output(output);
    for name in names {
        if let Some(section) = output.get_section(name) {
            editor.write_section(task_id, name, &section.text, WriteMode::Replace)?;
        }
    }
    Ok(editor.iter_staged_paths().next().is_some())
}

impl StepRunner<'_> {
    /// Evaluates the coder's changes. `tree` is the working tree after the coder has exited.
    pub(super) async fn evaluate_implementation(
        &self,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
        tree: &ObjectId,
        output: &str,
    ) -> Result<AttemptEvaluation> {
        let step = next_step.phase;
        let (Some(task_id), Some((status_before, _))) = (next_step.task, baseline.statuses) else {
            return self.evaluate_optional_change(next_step, output).await;
        };
        let (task, document) = self.read_task(task_id)?;
        if let Some(workspace) = self.get_workspace() {
            workspace.mark_feedback_delivered()?;
        }

        // In a workspace, the work of an interrupted run counts too.
        let start = match self.get_workspace() {
            Some(workspace) if !has_change_request(&document) && step != TaskPhase::Fix => {
                workspace.get_base()
            }
            _ => baseline.tree.clone(),
        };
        let has_changes = !self.list_code_changes(&start, tree).await?.is_empty()
            || self
                .get_workspace()
                .is_some_and(|workspace| workspace.has_violations());
        // Earlier work may lack only its description, and some tasks consist only of text.
        let accepts_text =
            has_changes || status_before != Status::Todo || !task.get_template().is_code_change();
        let is_described = accepts_text
            && self.edit_plan(|editor| {
                copy_sections(
                    editor,
                    task_id,
                    output,
                    &["Solution", "Testing", "Root Cause"],
                )
            })?;
        if !has_changes && !is_described {
            let reason = ["it changed nothing".to_owned()]
                .into_iter()
                .chain(self.format_uncommitted_paths_note())
                .join(".\n");
            let output = Some(
                output
                    .truncate_start(MAX_RECORDED_OUTPUT_BYTES)
                    .trim()
                    .to_owned(),
            );
            return Ok(AttemptEvaluation {
                output,
                ..AttemptDecision::Failed(reason).into()
            });
        }
        if step == TaskPhase::Fix {
            return Ok(
                self.create_evaluation(self.validate_changes(next_step, CheckFilter::Lint).await?)
            );
        }
        self.save_commit_message(output)?;
        let next_status = (step != TaskPhase::Unit || status_before == Status::Testing)
            .then_some(Status::Testing);
        self.accept_if_valid(next_step, task_id, &start, next_status)
            .await
    }

    /// Validates the work since `start`. If it passes, completes the task's sections and sets
    /// `next_status`.
    pub async fn accept_if_valid(
        &self,
        next_step: &SelectedStep,
        task_id: TaskId,
        start: &ObjectId,
        next_status: Option<Status>,
    ) -> Result<AttemptEvaluation> {
        // The reasons quote the output of checks, which must not be committed. They are restored
        // if validation fails.
        let (_, document) = self.read_task(task_id)?;
        let review = document.get_section_text("Review");
        let has_change_request = has_change_request(&document);
        if has_change_request {
            self.edit_plan(|editor| {
                editor.write_section(task_id, "Review", "", WriteMode::Replace)
            })?;
        }
        let validation = self.validate_changes(next_step, CheckFilter::All).await;
        if has_change_request
            && !validation
                .as_ref()
                .is_ok_and(|validation| validation.format_failure().is_none())
        {
            self.edit_plan(|editor| {
                editor.write_section(task_id, "Review", &review, WriteMode::Replace)
            })?;
        }
        let validation = validation?;
        if validation.format_failure().is_none() {
            let patches = self.list_code_patches(start, &validation.tree).await?;
            let locations: Vec<_> = patches
                .iter()
                .take(MAX_CITED_FILES)
                .map(|patch| self.format_location(patch))
                .collect();
            self.edit_plan(|editor| {
                complete_sections(editor, task_id, &locations, &validation.checks)?;
                if let Some(status) = next_status {
                    editor.set_status(task_id, status, None)?;
                }
                Ok(())
            })?;
        }
        Ok(self.create_evaluation(validation))
    }

    /// Accepts any change, or none, that passes the diff gate and the checks.
    pub(super) async fn evaluate_optional_change(
        &self,
        next_step: &SelectedStep,
        output: &str,
    ) -> Result<AttemptEvaluation> {
        self.save_commit_message(output)?;
        let evaluation =
            self.create_evaluation(self.validate_changes(next_step, CheckFilter::All).await?);
        if let (AttemptDecision::Passed, Some(workspace)) =
            (&evaluation.decision, self.get_workspace())
        {
            workspace.mark_conflicts_resolved()?;
        }
        Ok(evaluation)
    }

    fn save_commit_message(&self, output: &str) -> Result<()> {
        match self
            .get_workspace()
            .zip(agent_output::find_commit_message(output))
        {
            Some((workspace, message)) => workspace.set_commit_message(message),
            None => Ok(()),
        }
    }

    fn create_evaluation(&self, validation: CommitValidationResult) -> AttemptEvaluation {
        let note = self
            .format_uncommitted_paths_note()
            .filter(|_| validation.violations.is_empty());
        let reason = validation
            .format_failure()
            .map(|reason| [reason].into_iter().chain(note).join("\n"));
        let CommitValidationResult {
            checks, violations, ..
        } = validation;
        AttemptEvaluation {
            checks,
            violations,
            ..reason
                .map_or(AttemptDecision::Passed, AttemptDecision::Failed)
                .into()
        }
    }

    /// Writes `reason` into the task for the next coder, unless the task already has a change
    /// request.
    pub fn add_rejection(&self, task_id: TaskId, reason: &str) -> Result<()> {
        let (_, document) = self.read_task(task_id)?;
        if has_change_request(&document) {
            return Ok(());
        }
        self.request_changes(task_id, ReviewGrade::Fail, reason, "")
    }

    /// Writes `reasons` into the task, where the next coder finds them even in a later run.
    pub(super) fn request_changes(
        &self,
        task_id: TaskId,
        grade: ReviewGrade,
        reasons: &str,
        findings: &str,
    ) -> Result<()> {
        self.edit_plan(|editor| {
            editor.write_section(
                task_id,
                "Review",
                &format!("{}\n{findings}", format_change_request(grade, reasons)),
                WriteMode::Replace,
            )?;
            editor.force_status(task_id, Status::Wip)
        })
    }
}

/// Adds the changed `locations` and the passed `checks` to the sections in which the coder left
/// them out.
fn complete_sections(
    editor: &mut PlanEditor,
    task_id: TaskId,
    locations: &[String],
    checks: &[CheckResult],
) -> EditResult<()> {
    let task = editor.plan().get_task(task_id)?;
    let document = editor.read_document(task)?;
    let report = editor.plan().check_task(task, &document, Status::Testing);
    if !locations.is_empty()
        && report
            .iter_errors()
            .any(|finding| finding.section == Some("Solution"))
    {
        editor.write_section(
            task_id,
            "Solution",
            &format!("Changed `{}`.", locations.join("`, `")),
            WriteMode::Append,
        )?;
    }
    if document.get_section("Testing").is_none() {
        let passed: String = checks
            .iter()
            .map(|check| format!("- `{}` passes.\n", check.command))
            .collect();
        editor.write_section(
            task_id,
            "Testing",
            if checks.is_empty() {
                "The project has no checks."
            } else {
                &passed
            },
            WriteMode::Append,
        )?;
    }
    Ok(())
}
