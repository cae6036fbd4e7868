//! The checks of a feature.

use std::collections::HashMap;

use super::{CheckReport, FindingCollector, Severity, criteria};
use crate::verdict::Verdict;
use crate::{Backlog, Error, Feature, FeatureStatus, ItemId, Priority, Status, text};

impl Backlog {
    /// Checks `feature` against the rules for `status`.
    pub fn check_feature(
        &self,
        feature: &Feature,
        status: FeatureStatus,
    ) -> Result<CheckReport, Error> {
        let mut findings = self.check_feature_structure(feature, status);
        self.check_scenario_coverage(feature, status, &mut findings)?;
        Ok(findings.into_report(ItemId::Feature(feature.id.clone()), status.to_string()))
    }

    /// Runs the checks that read no task file.
    pub(crate) fn check_feature_structure(
        &self,
        feature: &Feature,
        status: FeatureStatus,
    ) -> FindingCollector<'_> {
        let mut findings = FindingCollector::new(&self.layout);
        let Feature { id, document, .. } = feature;
        let is_finished = matches!(status, FeatureStatus::Verifying | FeatureStatus::Done);
        findings.check_common_fields(&feature.fields, document);
        if let Some(declared_id) = feature
            .fields
            .get_text("id")
            .filter(|declared_id| !declared_id.eq_ignore_ascii_case(id.as_str()))
        {
            findings.add_error(
                "L1.id-mismatch",
                format!("the file name has id {id}, but `id` is {declared_id}"),
            );
        }
        if is_finished || status == FeatureStatus::Active {
            let required: &[&str] = if feature.is_group() {
                &["Goal"]
            } else {
                &["Goal", "Scope", criteria::SECTION_NAME]
            };
            for name in required
                .iter()
                .filter(|name| document.get_section(name).is_none())
            {
                findings.add_missing_section(name, Severity::Error);
            }
        }
        if let (Some(_), Err(message)) = (
            document.get_section(criteria::SECTION_NAME),
            criteria::parse_titles(document),
        ) {
            findings.add_finding(
                "L3.ac-format",
                Severity::from_is_error(is_finished),
                Some(criteria::SECTION_NAME),
                message,
            );
        }
        if let Some(scope) = document.get_section("Scope")
            && !["in", "out"].iter().all(|side| {
                scope
                    .text
                    .lines()
                    .any(|line| text::split_words(line).next().as_deref() == Some(side))
            })
        {
            findings.add_warning(
                "L3.scope-in-out",
                Some("Scope"),
                "Scope lacks an In or an Out".into(),
            );
        }
        if self.find_features_by_id(id).len() > 1 {
            findings.add_error("L4.duplicate-id", format!("another file has the id {id}"));
        }
        match &feature.parent {
            Some(parent) if self.find_feature(parent).is_none() => findings.add_error(
                "L4.parent-not-found",
                format!("parent {parent} does not exist"),
            ),
            Some(parent) if self.is_in_subtree(parent, id) => findings.add_error(
                "L4.parent-cycle",
                "the parent chain contains a cycle".into(),
            ),
            _ => {}
        }
        if let Some(other) = self
            .find_other_active_p0(feature)
            .filter(|_| status == FeatureStatus::Active)
        {
            findings.add_error(
                "L4.second-p0",
                format!("{} is an active P0 feature too", other.id),
            );
        }
        if is_finished {
            if let Some(path) = self.unreadable_task_by_feature.get(id) {
                findings.add_error(
                    "L4.unreadable-task",
                    format!("task {} cannot be read", path.display()),
                );
            }
            for task in self
                .iter_feature_tasks(id)
                .filter(|task| task.status.is_open())
            {
                findings.add_error(
                    "L4.open-task",
                    format!("task {} is {}", task.wbs, task.status),
                );
            }
            for child in self
                .iter_child_features(Some(id))
                .filter(|child| child.status.is_open())
            {
                findings.add_error(
                    "L4.open-child",
                    format!("child feature {} is {}", child.id, child.status),
                );
            }
        }
        findings
    }

    /// Returns another active P0 feature, if `feature` is P0. Only one may be active.
    pub(crate) fn find_other_active_p0(&self, feature: &Feature) -> Option<&Feature> {
        let is_other_active_p0 = |other: &&Feature| {
            other.id != feature.id
                && other.priority == Priority::P0
                && other.status == FeatureStatus::Active
        };
        if feature.priority != Priority::P0 {
            return None;
        }
        self.features.iter().find(is_other_active_p0)
    }

    fn check_scenario_coverage(
        &self,
        feature: &Feature,
        status: FeatureStatus,
        findings: &mut FindingCollector,
    ) -> Result<(), Error> {
        let mut is_verified = HashMap::<String, bool>::new();
        for task in self
            .iter_feature_tasks(&feature.id)
            .filter(|task| task.status != Status::Cancelled)
        {
            let verdict =
                Verdict::load(&self.layout, task.wbs)?.filter(|_| task.status == Status::Done);
            let document = match self.read_document(task) {
                Ok(document) => document,
                Err(error) => {
                    findings.add_error("L4.unreadable-task", error.to_string());
                    continue;
                }
            };
            for title in criteria::parse_titles(&document).unwrap_or_default() {
                *is_verified
                    .entry(criteria::normalize_title(&title))
                    .or_default() |= verdict.as_ref().is_some_and(Verdict::is_pass);
            }
        }
        let is_planned = self.iter_feature_tasks(&feature.id).next().is_some()
            && status != FeatureStatus::Cancelled;
        if !is_planned {
            return Ok(());
        }
        for title in &criteria::parse_titles(&feature.document).unwrap_or_default() {
            let section = Some(criteria::SECTION_NAME);
            match is_verified.get(&criteria::normalize_title(title)) {
                None => findings.add_warning(
                    "L4.orphan-scenarios",
                    section,
                    format!("no task has the scenario \"{title}\""),
                ),
                Some(false) if status == FeatureStatus::Done => findings.add_warning(
                    "L4.unverified-scenario",
                    section,
                    format!("no PASS verdict covers \"{title}\""),
                ),
                Some(_) => {}
            }
        }
        Ok(())
    }
}
