//! Adds a [`FeatureDraft`] to the plan, at most once.

use itertools::Itertools;

use super::PlanEditor;
use crate::check::criteria;
use crate::import::{FeatureDraft, ImportedTask, SOURCE_FIELD, SOURCE_ID_FIELD, TaskList};
use crate::sync::FeatureSyncMode;
use crate::text::collapse_whitespace;
use crate::{
    Error, Feature, FeatureId, FeatureStatus, NewFeature, NewTask, Status, Task, TaskId, WriteMode,
};

const IMPORTED_SCOPE: &str = "- In: the imported tasks.\n- Out: all other work.";

/// The result of [`PlanEditor::import_feature`].
#[derive(Debug)]
pub struct ImportedFeature {
    /// The new feature, or the one that an earlier import created.
    pub id: FeatureId,
    /// False if an earlier import created the feature.
    pub is_new: bool,
    /// What was skipped or reordered.
    pub warnings: Vec<String>,
}

impl PlanEditor {
    /// Stages `draft`, whose origin `source` identifies.
    ///
    /// If a feature has that source already, it gains only the tasks that it lacks.
    pub fn import_feature(
        &mut self,
        draft: &FeatureDraft,
        source: &str,
    ) -> Result<ImportedFeature, Error> {
        let existing = self.find_imported_feature(draft, source);
        let is_new = existing.is_none();
        let id = match existing {
            Some(feature) => feature.id.clone(),
            None => self.create_imported_feature(draft, source)?,
        };
        let warnings = match &draft.task_list {
            Some(list) => self.add_missing_tasks(&id, list)?,
            None => Vec::new(),
        };
        Ok(ImportedFeature {
            id,
            is_new,
            warnings,
        })
    }

    fn find_imported_feature(&self, draft: &FeatureDraft, source: &str) -> Option<&Feature> {
        // A task list does not record what rowel has built, so a done feature still matches it,
        // unless the file now holds other tasks.
        let matches_tasks = |feature: &Feature, list: &TaskList| {
            list.tasks.iter().all(|imported| {
                self.find_imported_task(&feature.id, imported)
                    .is_none_or(|task| has_same_name(task, imported))
            })
        };
        self.plan.features.iter().rev().find(|feature| {
            feature.fields.get_text(SOURCE_FIELD).as_deref() == Some(source)
                && match (feature.status, &draft.task_list) {
                    (FeatureStatus::Done, Some(list)) => matches_tasks(feature, list),
                    (status, _) => status.is_open(),
                }
        })
    }

    fn find_imported_task(&self, feature: &FeatureId, imported: &ImportedTask) -> Option<&Task> {
        self.plan.tasks.iter().find(|task| {
            task.feature.as_ref() == Some(feature)
                && task.fields.get_text(SOURCE_ID_FIELD).as_ref() == Some(&imported.source_id)
        })
    }

    fn create_imported_feature(
        &mut self,
        draft: &FeatureDraft,
        source: &str,
    ) -> Result<FeatureId, Error> {
        let id = self.create_feature(NewFeature {
            name: draft.name.clone(),
            goal: Some(draft.goal.clone()),
            ..NewFeature::default()
        })?;
        self.set_feature_field(&id, SOURCE_FIELD, source)?;
        if let Some(list) = &draft.task_list {
            for (name, text) in [
                ("Scope", IMPORTED_SCOPE),
                (criteria::SECTION_NAME, list.criteria.as_str()),
            ] {
                self.write_feature_section(&id, name, text, WriteMode::Replace)?;
            }
        }
        Ok(id)
    }

    /// Returns the warnings of `list`, and one on the tasks whose title has changed.
    fn add_missing_tasks(
        &mut self,
        feature: &FeatureId,
        list: &TaskList,
    ) -> Result<Vec<String>, Error> {
        let mut ids = Vec::<TaskId>::new();
        let mut renamed_ids = Vec::new();
        let old_task_count = self.plan.tasks.len();
        for imported in &list.tasks {
            if let Some(task) = self.find_imported_task(feature, imported) {
                if !has_same_name(task, imported) {
                    renamed_ids.push(imported.source_id.as_str());
                }
                ids.push(task.wbs);
                continue;
            }
            let task_id = self.create_task(NewTask {
                feature_id: Some(feature.clone()),
                ..imported.task.clone()
            })?;
            self.set_field(task_id, SOURCE_ID_FIELD, imported.source_id.as_str())?;
            // The feature need not repeat the task's own scenarios.
            self.set_field(task_id, "ac_altitude", "task-local")?;
            let dependencies = imported.dependencies.iter().map(|&index| ids[index]);
            self.change_dependencies(task_id, &dependencies.collect_vec(), &[])?;
            if imported.is_blocked {
                self.force_status(task_id, Status::Blocked)?;
            }
            ids.push(task_id);
        }
        if self.plan.tasks.len() > old_task_count {
            if !self.plan.get_feature(feature)?.status.is_open() {
                self.sync_feature_status(feature, FeatureSyncMode::ReopenDone)?;
            }
            self.refresh_feature(feature)?;
        }
        let mut warnings = list.warnings.clone();
        if !renamed_ids.is_empty() {
            warnings.push(format!(
                "these tasks were imported earlier under other titles, and are unchanged: {}",
                renamed_ids.join(", ")
            ));
        }
        Ok(warnings)
    }
}

fn has_same_name(task: &Task, imported: &ImportedTask) -> bool {
    task.name == collapse_whitespace(&imported.task.name)
}
