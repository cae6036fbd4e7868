//! Builds the reviewer's input, and evaluates its output.

use itertools::Itertools;
use rowel_git::{ChangeKind, FilePatch, ObjectId};
use rowel_plan::check::{ReviewFinding, has_explicit_rejection, has_review_rows, parse_findings};
use rowel_plan::router::SelectedStep;
use rowel_plan::verdict::{ReviewGrade, Verdict};
use rowel_plan::{PlanDocument, Status, TaskId, WriteMode};

use super::{AttemptDecision, AttemptEvaluation, StepBaseline, StepRunner};
use crate::{Result, test_flags};

/// Some agents take their prompt as one argument of at most 120 KB.
const MAX_DIFF_BYTES: usize = 72 << 10;
const MAX_LISTED_FILES: usize = 100;
const FINDINGS_HEADER: &str =
    "| Priority | Finding | File:Line | Disposition |\n| --- | --- | --- | --- |";
const NO_FINDINGS_ROW: &str = "| P4 | None | | |";

impl StepRunner<'_> {
    /// Returns the results of the checks, the changed tests, and the diff.
    pub(super) async fn create_review_notes(&self, baseline: &StepBaseline) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if !baseline.checks.is_empty() {
            let results = baseline
                .checks
                .iter()
                .map(|check| format!("- {check}: `{}`", check.command))
                .join("\n");
            notes.push(format!("rowel has just run the checks:\n{results}"));
        }
        let base = match self.get_workspace() {
            Some(workspace) => Some(workspace.get_base()),
            None => self.get_git().resolve_revision("HEAD").await?,
        };
        let Some(base) = base else { return Ok(notes) };
        let patches = self.list_code_patches(&base, &baseline.tree).await?;
        let flags = test_flags::list_test_flags(&patches);
        if !flags.is_empty() {
            let list = flags
                .iter()
                .take(MAX_LISTED_FILES)
                .map(|flag| format!("- {}: {}", flag.kind, flag.path))
                .join("\n");
            notes.push(format!("The work deletes or changes existing tests. Weakening a test without a reason in the task is a P1 finding.\n{list}"));
        }
        notes.extend(self.format_uncommitted_paths_note());
        if !patches.is_empty() {
            notes.push(format_diff(&patches, &base));
        }
        Ok(notes)
    }

    /// Evaluates a review. `tree` is the working tree after the reviewer has exited.
    pub(super) async fn evaluate_review(
        &self,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
        tree: &ObjectId,
        output: &str,
    ) -> Result<AttemptEvaluation> {
        // The merge of the base branch has no task, so it has no requirements that the reviewer
        // must grade.
        let document = match next_step.task {
            Some(task_id) => self.read_task(task_id)?.1,
            None => PlanDocument::from_agent_output(""),
        };
        let mut verdict =
            Verdict::from_review(next_step.task.unwrap_or_default(), &document, output);
        verdict.checks = baseline
            .checks
            .iter()
            .map(|check| serde_json::json!(check))
            .collect();
        let findings: Vec<_> = parse_findings(output)
            .into_iter()
            .filter(|finding| !finding.is_empty())
            .collect();
        let review_section = format_review_section(output, &findings);
        let blockers = findings
            .iter()
            .filter(|finding| finding.is_blocking())
            .map(|finding| format!("P1: {}", finding.text));
        let mut failure_reasons: Vec<_> = blockers.collect();
        let edit = self.find_reviewer_edit(baseline, tree).await?;
        if let (Some(location), None) = (&edit, self.get_workspace()) {
            failure_reasons.push(format!(
                "the reviewer changed {location}, so the work is no longer what was checked"
            ));
        }

        let has_secret = |text: &str| {
            self.get_workspace()
                .is_some_and(|workspace| workspace.contains_secret(text))
        };
        let output_error = match edit {
            _ if !failure_reasons.is_empty() => None,
            _ if verdict.is_incomplete() => Some(verdict.reasons.join("; ")),
            _ if !verdict.is_pass() => None,
            _ if has_explicit_rejection(output) => {
                Some("it rejects the work, but has neither an UNMET row nor a P1 finding".into())
            }
            Some(location) => Some(format!(
                "it was given after a change to {location}, which rowel has undone. Judge the work as it is"
            )),
            None if has_secret(output) => Some(
                "it quotes a secret, and it would be committed. Cite the location instead".into(),
            ),
            None => None,
        };
        let evaluation = AttemptEvaluation {
            checks: baseline.checks.clone(),
            findings,
            ..AttemptEvaluation::default()
        };
        if let Some(reason) = output_error {
            return Ok(AttemptEvaluation {
                decision: AttemptDecision::InvalidOutput(reason),
                verdict: Some(ReviewGrade::Unknown),
                ..evaluation
            });
        }
        if !failure_reasons.is_empty() {
            if verdict.is_incomplete() {
                verdict.reasons.clear();
            }
            verdict.verdict = ReviewGrade::Fail;
        }
        let grade = verdict.verdict;
        let reasons = [verdict.reasons.clone(), failure_reasons].concat();
        let decision = match (grade, next_step.task) {
            (ReviewGrade::Pass, Some(task_id)) => {
                self.accept_review(task_id, &verdict, &review_section)?;
                AttemptDecision::Passed
            }
            (ReviewGrade::Pass, None) => AttemptDecision::Passed,
            (_, task) => {
                if let Some(task_id) = task {
                    self.request_changes(task_id, grade, &reasons.join("\n"), &review_section)?;
                }
                AttemptDecision::ChangesRequested(format!(
                    "the verdict is {grade}: {}",
                    reasons.join("; ")
                ))
            }
        };
        Ok(AttemptEvaluation {
            decision,
            verdict: Some(grade),
            ..evaluation
        })
    }

    /// Returns the location of a change to an existing file, other than one that the checks make
    /// too.
    async fn find_reviewer_edit(
        &self,
        baseline: &StepBaseline,
        tree: &ObjectId,
    ) -> Result<Option<String>> {
        let is_edit = |change: &rowel_git::DiffEntry| {
            change.get_kind() != ChangeKind::Added
                && !self
                    .get_workspace()
                    .is_some_and(|workspace| workspace.is_modified_by_checks(&change.path))
        };
        if !self
            .list_code_changes(&baseline.tree, tree)
            .await?
            .iter()
            .any(is_edit)
        {
            return Ok(None);
        }
        let patches = self.list_code_patches(&baseline.tree, tree).await?;
        Ok(patches
            .iter()
            .find(|patch| is_edit(&patch.change))
            .map(|patch| self.format_location(patch)))
    }

    fn accept_review(
        &self,
        task_id: TaskId,
        verdict: &Verdict,
        review_section: &str,
    ) -> Result<()> {
        let no_findings = format!("{FINDINGS_HEADER}\n{NO_FINDINGS_ROW}");
        self.edit_plan(|editor| {
            editor.write_section(
                task_id,
                "Review",
                if review_section.is_empty() {
                    &no_findings
                } else {
                    review_section
                },
                WriteMode::Replace,
            )?;
            editor.save_verdict(verdict);
            editor.set_status(task_id, Status::Done, None)
        })
    }
}

/// Returns the Review section of `output` if it has all `findings` and a table, and else a table of
/// them.
fn format_review_section(output: &str, findings: &[ReviewFinding]) -> String {
    let section = PlanDocument::from_agent_output(output).get_section_text("Review");
    let section_findings = parse_findings(&section);
    if has_review_rows(&section)
        && findings
            .iter()
            .all(|finding| section_findings.contains(finding))
    {
        return section;
    }
    let format_row = |finding: &ReviewFinding| {
        let cells = [&finding.priority, &finding.text]
            .into_iter()
            .chain(&finding.details);
        format!(
            "\n| {} |",
            cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
        )
    };
    let rows: String = findings.iter().map(format_row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("{FINDINGS_HEADER}{rows}")
    }
}

/// Fits the diff into `MAX_DIFF_BYTES` by leaving out the largest files, which are usually
/// generated.
fn format_diff(patches: &[FilePatch], base: &ObjectId) -> String {
    let mut included = Vec::new();
    let mut omitted = Vec::new();
    let mut byte_count = 0;
    for patch in patches.iter().sorted_by_key(|patch| patch.text.len()) {
        byte_count += patch.text.len();
        if byte_count <= MAX_DIFF_BYTES {
            included.push(patch);
        } else {
            omitted.push(patch);
        }
    }
    let diff: String = included
        .iter()
        .sorted_by_key(|patch| &patch.change.path)
        .map(|patch| &*patch.text)
        .collect();
    let mut note = format!(
        "This is the work, as a diff against {}:\n<diff>\n{diff}</diff>",
        base.to_short_hex()
    );
    if !omitted.is_empty() {
        let paths = omitted
            .iter()
            .take(MAX_LISTED_FILES)
            .map(|patch| patch.change.path.display())
            .join(", ");
        note += &format!(
            "\nThe diff leaves out {} files for their size. Read them with `git status` and `git diff {}`: {paths}",
            omitted.len(),
            base.to_short_hex()
        );
    }
    note
}
