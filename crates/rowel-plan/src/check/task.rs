//! The checks of a task.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{CheckReport, FindingCollector, Severity, criteria, has_review_rows};
use crate::document::read_text;
use crate::{Backlog, ItemId, PlanDocument, Status, Task, Template, markdown, text};

impl Backlog {
    /// Checks every task against the rules for `status`, or for its current status if that is
    /// `None`.
    pub fn check_tasks(&self, status: Option<Status>) -> Vec<CheckReport> {
        let check = |task: &Task| {
            let status = status.unwrap_or(task.status);
            self.read_document(task)
                .map(|document| self.check_task(task, &document, status))
                .unwrap_or_else(|error| {
                    let mut findings = FindingCollector::new(&self.layout);
                    findings.add_error("L1.unreadable", error.to_string());
                    findings.into_report(ItemId::Task(task.wbs), status.to_string())
                })
        };
        self.tasks.par_iter().map(check).collect()
    }

    /// Checks `task` against the rules for `status`.
    pub fn check_task(&self, task: &Task, document: &PlanDocument, status: Status) -> CheckReport {
        let mut findings = FindingCollector::new(&self.layout);
        findings.check_common_fields(&task.fields, document);
        if let Some(Err(message)) = task
            .fields
            .get_text("template")
            .map(|template| template.parse::<Template>())
        {
            findings.add_warning("L1.invalid-field", None, message);
        }
        for section in task.get_template().get_required_sections(status) {
            if document.get_section(section).is_none() {
                findings
                    .add_missing_section(section, Severity::from_is_error(status.is_implemented()));
            }
        }
        if status != Status::Cancelled {
            check_specification_format(document, &mut findings);
            self.check_result_sections(task, document, status, &mut findings);
            self.check_references(task, document, status, &mut findings);
        }
        findings.into_report(ItemId::Task(task.wbs), status.to_string())
    }

    fn check_result_sections(
        &self,
        task: &Task,
        document: &PlanDocument,
        status: Status,
        findings: &mut FindingCollector,
    ) {
        let writes_code = task.get_template().is_code_change();
        if let Some(solution) = document
            .get_section("Solution")
            .filter(|_| writes_code && status.is_implemented())
        {
            let anchors: BTreeSet<_> = text::extract_paths(&solution.text)
                .filter_map(|(path, line)| Some((path, line?)))
                .collect();
            if anchors.is_empty() {
                findings.add_finding(
                    "L3.solution-file-line",
                    Severity::Error,
                    Some("Solution"),
                    "Solution cites no file:line".into(),
                );
            }
            // A bare file name cannot be resolved, and line numbers change after a task is done.
            for (path, line) in anchors
                .into_iter()
                .filter(|(path, _)| path.contains('/') && task.status.is_open())
            {
                if !read_text(&self.layout.root.join(path))
                    .is_ok_and(|text| line <= text.lines().count())
                {
                    findings.add_warning(
                        "L4.stale-anchor",
                        Some("Solution"),
                        format!("{path}:{line} does not exist"),
                    );
                }
            }
        }
        if let Some(review) = document
            .get_section("Review")
            .filter(|_| writes_code && status == Status::Done)
            && !has_review_rows(&review.text)
        {
            findings.add_finding(
                "L3.review-priority-table",
                Severity::Error,
                Some("Review"),
                "Review has no filled row from P1 to P4".into(),
            );
        }
    }

    fn check_references(
        &self,
        task: &Task,
        document: &PlanDocument,
        status: Status,
        findings: &mut FindingCollector,
    ) {
        if self.find_tasks_by_id(task.wbs).len() > 1 {
            findings.add_error(
                "L4.duplicate-id",
                format!("another file has the id {}", task.wbs),
            );
        }
        for dependency_id in task
            .dependencies
            .iter()
            .filter(|&&dependency_id| self.find_tasks_by_id(dependency_id).is_empty())
        {
            findings.add_error(
                "L4.dependency-not-found",
                format!("dependency {dependency_id} does not exist"),
            );
        }
        if let Some(cycle) = self.describe_cycle(task) {
            findings.add_error("L4.dependency-cycle", format!("dependency cycle: {cycle}"));
        }
        if let Some(parent) = task
            .parent
            .filter(|&parent| self.find_tasks_by_id(parent).is_empty())
        {
            findings.add_error(
                "L4.parent-not-found",
                format!("parent {parent} does not exist"),
            );
        }
        for subtask in self
            .iter_subtasks(task.wbs)
            .filter(|subtask| status == Status::Done && subtask.status.is_open())
        {
            findings.add_error(
                "L4.open-subtask",
                format!("subtask {} is {}", subtask.wbs, subtask.status),
            );
        }
        let Some(feature_id) = task.fields.get_text("feature_id") else {
            return;
        };
        let Some(feature) = task.feature.as_ref().and_then(|id| self.find_feature(id)) else {
            return findings.add_error(
                "L4.feature-not-found",
                format!("feature {feature_id} does not exist"),
            );
        };
        let is_local = task
            .fields
            .get_text("ac_altitude")
            .is_some_and(|altitude| altitude == "task-local");
        if let (false, Some(feature_keys), Ok(task_titles)) = (
            is_local,
            feature.get_scenario_keys(),
            criteria::parse_titles(document),
        ) {
            for title in task_titles
                .iter()
                .filter(|title| !feature_keys.contains(&criteria::normalize_title(title)))
            {
                let message = format!("\"{title}\" is not a scenario of {feature_id}");
                findings.add_warning(
                    "L4.unmatched-scenario",
                    Some(criteria::SECTION_NAME),
                    message,
                );
            }
        }
    }
}

/// Checks the format of Requirements, Acceptance Criteria and Plan.
pub fn check_specification_format(document: &PlanDocument, findings: &mut FindingCollector) {
    if let Some(section) = document.get_section("Requirements")
        && text::parse_requirement_numbers(&section.text)
            .next()
            .is_none()
    {
        findings.add_warning(
            "L3.requirements-format",
            Some("Requirements"),
            "the requirements are not numbered R1, R2, …".into(),
        );
    }
    if let (Some(_), Err(message)) = (
        document.get_section(criteria::SECTION_NAME),
        criteria::parse_titles(document),
    ) {
        findings.add_warning("L3.ac-format", Some(criteria::SECTION_NAME), message);
    }
    if let Some(section) = document.get_section("Plan")
        && !section.text.lines().any(|line| {
            markdown::parse_list_item(line.trim_start()).is_some() || line.starts_with('|')
        })
    {
        findings.add_warning(
            "L3.plan-format",
            Some("Plan"),
            "the plan is not a list of steps".into(),
        );
    }
}
