//! The description of a pull request: each task's result, evidence and cost.

use itertools::Itertools;
use rowel_core::format::pluralize;
use rowel_history::format::format_cost;
use rowel_plan::import::SOURCE_FIELD;
use rowel_plan::{Feature, Status};

use super::branch_tasks::BranchTask;
use super::markdown::{format_code_block, format_inline, neutralize_text, truncate_text};
use crate::github::ItemAddress;
use crate::{FeatureReview, ReviewedTask, TaskCost, TaskState};

/// GitHub accepts 65,536 characters.
const MAX_BODY_BYTES: usize = 65_000;
const MAX_TITLE_BYTES: usize = 240;
const MAX_GOAL_BYTES: usize = 2_000;
const MAX_SECTION_BYTES: usize = 3_000;
const MAX_CELL_BYTES: usize = 300;
const START_MARKER: &str = "<!-- rowel: the text from here to the end marker is rewritten -->";
const END_MARKER: &str = "<!-- rowel: end -->";

/// What a pull request describes.
pub struct Description<'d> {
    pub feature: &'d Feature,
    pub tasks: &'d [BranchTask],
    /// `None` if the records of the runs are lost.
    pub review: Option<&'d FeatureReview>,
}

/// How much is shown of each task. The first level that fits is used.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DetailLevel {
    Full,
    WithoutProse,
    TableOnly,
}

impl Description<'_> {
    pub fn is_complete(&self) -> bool {
        !self.tasks.is_empty() && self.tasks.iter().all(|entry| !entry.task.status.is_open())
    }

    pub fn format_title(&self) -> String {
        truncate_text(&neutralize_text(&self.feature.name), MAX_TITLE_BYTES)
    }

    /// Returns `old_body` with rowel's part replaced or added. The rest is the user's.
    pub fn update_body(&self, old_body: &str) -> String {
        let (before, rest) = old_body.split_once(START_MARKER).unwrap_or((old_body, ""));
        let after = rest.split_once(END_MARKER).map_or("", |(_, after)| after);
        let (before, after) = (before.trim_end(), after.trim());
        let assemble = |text: &str| {
            let body = format!("{before}\n\n{START_MARKER}\n\n{text}\n\n{END_MARKER}\n\n{after}");
            body.trim().to_owned()
        };
        let max_bytes = MAX_BODY_BYTES.saturating_sub(assemble("").len());
        let levels = [DetailLevel::Full, DetailLevel::WithoutProse];
        let mut texts = levels.into_iter().map(|level| self.format_text(level));
        let text = texts
            .find(|text| text.len() <= max_bytes)
            .unwrap_or_else(|| {
                // The blocks before the table are short, so only rows are cut.
                let text = truncate_text(&self.format_text(DetailLevel::TableOnly), max_bytes);
                match text.strip_suffix('…') {
                    Some(start) => start.rsplit_once('\n').unwrap_or_default().0.to_owned(),
                    None => text,
                }
            });
        assemble(&text)
    }

    fn format_text(&self, level: DetailLevel) -> String {
        let goal = self.feature.document.get_section_text("Goal");
        let mut blocks = Vec::from_iter(self.format_issue_reference());
        if !goal.is_empty() {
            blocks.push(format!(
                "**Goal:** {}",
                format_inline(&goal, MAX_GOAL_BYTES)
            ));
        }
        let count_tasks = |status| {
            self.tasks
                .iter()
                .filter(|entry| entry.task.status == status)
                .count()
        };
        let mut summary = format!(
            "Done: {} of {}.",
            count_tasks(Status::Done),
            pluralize(self.tasks.len() - count_tasks(Status::Cancelled), "task")
        );
        if let Some(review) = self.review {
            summary += &format!(" Cost at API prices: {}.", format_task_cost(&review.cost));
        }
        if level != DetailLevel::Full {
            summary +=
                " This description is shortened; the tasks' files on the branch have the rest.";
        }
        blocks.push(summary);
        let rows = self.tasks.iter().map(|entry| self.format_row(entry));
        blocks.push(format_table(
            &["Task", "Result", "Verdict", "Checks", "Cost"],
            rows,
        ));
        if level != DetailLevel::TableOnly {
            blocks.extend(
                self.tasks
                    .iter()
                    .filter_map(|entry| self.format_details(entry, level)),
            );
        }
        blocks.join("\n\n")
    }

    /// Returns the line that links the issue of the feature. Merging an unfinished feature must not
    /// close it.
    fn format_issue_reference(&self) -> Option<String> {
        let issue = ItemAddress::parse(&self.feature.fields.get_text(SOURCE_FIELD)?)?;
        let keyword = if self.is_complete() {
            "Closes"
        } else {
            "Part of"
        };
        Some(format!(
            "{keyword} {}/{}#{}",
            issue.owner, issue.repository, issue.number
        ))
    }

    fn find_reviewed_task(&self, entry: &BranchTask) -> Option<&ReviewedTask> {
        let mut tasks = self.review?.tasks.iter();
        tasks.find(|task| task.outcome.wbs == entry.task.wbs)
    }

    fn format_row(&self, entry: &BranchTask) -> Vec<String> {
        let task = &entry.task;
        let reviewed = self.find_reviewed_task(entry);
        let result = match reviewed.map(|reviewed| reviewed.outcome.state) {
            Some(TaskState::Waiting) if task.status == Status::Blocked => task.status.to_string(),
            Some(state) if task.status.is_open() && state != TaskState::Merged => state.to_string(),
            _ => task.status.to_string(),
        };
        let verdict = entry.verdict.as_ref().map(|verdict| verdict.verdict);
        let verdict = verdict.or(reviewed.and_then(|reviewed| reviewed.verdict));
        vec![
            format!("{} {}", task.wbs, task.name),
            result,
            verdict.iter().join(""),
            reviewed
                .iter()
                .flat_map(|reviewed| &reviewed.checks)
                .join(", "),
            reviewed
                .iter()
                .map(|reviewed| format_task_cost(&reviewed.cost))
                .join(""),
        ]
    }

    fn format_details(&self, entry: &BranchTask, level: DetailLevel) -> Option<String> {
        let task = &entry.task;
        let mut blocks = Vec::new();
        if let Some(reviewed) = self.find_reviewed_task(entry) {
            let outcome = &reviewed.outcome;
            // The lines after the first are the output of commands on the user's machine.
            let reason = outcome.reason.iter().filter(|_| task.status.is_open());
            let reason = reason.filter_map(|reason| reason.lines().next());
            let models = &reviewed.cost.models;
            let findings = reviewed.findings.iter().filter(|finding| finding.is_latest);
            let items = (reason.map(|reason| format!("Unfinished: {reason}")))
                .chain(outcome.diff.iter().map(|diff| diff.summary.clone()))
                .chain(
                    (!models.is_empty()).then(|| format!("Models: {}", models.iter().join(", "))),
                )
                .chain(
                    outcome
                        .flags
                        .iter()
                        .map(|flag| format!("{}: {}", flag.kind, flag.path)),
                )
                .chain(
                    findings.map(|entry| {
                        format!("{}: {}", entry.finding.priority, entry.format_line())
                    }),
                );
            let list = items
                .map(|item| format!("- {}", format_inline(&item, MAX_CELL_BYTES)))
                .join("\n");
            blocks.extend((!list.is_empty()).then_some(list));
        }
        if let Some(verdict) = &entry.verdict {
            let rows = verdict
                .requirements
                .iter()
                .chain(&verdict.acceptance_criteria);
            let rows =
                rows.map(|row| vec![row.id.clone(), row.status.clone(), row.evidence.clone()]);
            blocks.push(format_table(
                &["Requirement or criterion", "Status", "Evidence"],
                rows,
            ));
        }
        for name in ["Solution", "Testing"] {
            if let Some(section) = entry
                .document
                .get_section(name)
                .filter(|_| level == DetailLevel::Full)
            {
                let text = truncate_text(&neutralize_text(&section.text), MAX_SECTION_BYTES);
                blocks.push(format!("{name}:\n\n{}", format_code_block(&text)));
            }
        }
        let heading = format!(
            "### {} {}",
            task.wbs,
            format_inline(&task.name, MAX_CELL_BYTES)
        );
        (!blocks.is_empty()).then(|| format!("{heading}\n\n{}", blocks.join("\n\n")))
    }
}

/// A cost without any logged request is unknown, not zero.
fn format_task_cost(cost: &TaskCost) -> String {
    match cost.usage.requests {
        0 => "unknown".into(),
        _ => format_cost(&cost.usage),
    }
}

fn format_table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let format_cells = |cells: Vec<String>| {
        cells
            .iter()
            .map(|cell| format_inline(cell, MAX_CELL_BYTES))
            .join(" | ")
    };
    [header.join(" | "), vec!["---"; header.len()].join(" | ")]
        .into_iter()
        .chain(rows.map(format_cells))
        .map(|row| format!("| {row} |"))
        .join("\n")
}
