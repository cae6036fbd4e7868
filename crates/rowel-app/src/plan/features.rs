//! Edits of features.

use std::path::PathBuf;

use rowel_plan::sync::{FeatureSyncMode, StatusProposal};
use rowel_plan::{
    Backlog, Feature, FeatureId, FeatureStatus, NewFeature, PlanEditor, Priority, normalize_tags,
};
use rowel_setup::FileWriteMode;
use serde::Serialize;

use super::backlog::{SectionUpdate, add_file_warnings};
use crate::app::App;
use crate::error::Result;
use crate::response::UseCaseResponse;

/// Changes to one feature. `None` leaves a field unchanged.
pub struct FeatureUpdate {
    /// The feature to change.
    pub id: FeatureId,
    /// Its new name.
    pub name: Option<String>,
    /// Its new priority.
    pub priority: Option<Priority>,
    /// All of its tags.
    pub tags: Option<Vec<String>>,
    /// A section to write.
    pub section: Option<SectionUpdate>,
    /// Its new status, which is validated after the other changes.
    pub status: Option<FeatureStatus>,
}

/// A request to give features the status that their tasks imply.
pub struct FeatureSyncRequest {
    /// `None` selects all features.
    pub id: Option<FeatureId>,
    /// Whether to reopen a done feature that has open tasks.
    pub sync_mode: FeatureSyncMode,
    /// Whether to write the changes.
    pub run_mode: FileWriteMode,
}

/// The implied status of one feature.
#[derive(Serialize)]
pub struct FeatureSyncResult {
    /// The current and the implied status.
    pub proposal: StatusProposal,
    /// Whether the new status was written.
    pub applied: bool,
}

impl App {
    /// Creates a feature.
    pub fn create_feature(&self, new_feature: NewFeature) -> UseCaseResponse<Feature> {
        self.edit_backlog(
            |editor| Ok(editor.create_feature(new_feature)?),
            clone_feature,
        )
    }

    /// Applies all changes of `update`, or none.
    pub fn update_feature(&self, update: FeatureUpdate) -> UseCaseResponse<Feature> {
        self.edit_backlog(|editor| apply_update(editor, update), clone_feature)
    }

    /// Moves the feature `id` under `parent`, or makes it a root if that is `None`.
    pub fn move_feature(
        &self,
        id: &FeatureId,
        parent: Option<&FeatureId>,
        mode: FileWriteMode,
    ) -> Result<Feature> {
        let mut editor = self.open_editor()?;
        editor.move_feature(id, parent)?;
        let feature = editor.plan().get_feature(id)?.clone();
        if mode == FileWriteMode::Write {
            editor.commit_edits()?;
        }
        Ok(feature)
    }

    /// Returns one result for each selected feature, in tree order.
    pub fn sync_features(
        &self,
        request: FeatureSyncRequest,
    ) -> UseCaseResponse<Vec<FeatureSyncResult>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let should_commit = request.run_mode == FileWriteMode::Write;
            let mut editor = self.open_editor()?;
            add_file_warnings(editor.plan(), warnings);
            let mut results = Vec::new();
            for id in select_features(editor.plan(), request.id) {
                let (proposal, is_staged) = editor.sync_feature_status(&id, request.sync_mode)?;
                results.push(FeatureSyncResult {
                    proposal,
                    applied: is_staged && should_commit,
                });
            }
            results.reverse();
            if should_commit {
                editor.commit_edits()?;
            }
            Ok(results)
        })
    }

    /// Regenerates the index and the task table of the feature `id`, or of all features if it is
    /// `None`. Returns the paths of the changed files.
    pub fn refresh_features(&self, id: Option<FeatureId>) -> UseCaseResponse<Vec<PathBuf>> {
        let edit = |editor: &mut PlanEditor| {
            for id in select_features(editor.plan(), id) {
                editor.refresh_feature(&id)?;
            }
            editor.refresh_index()?;
            Ok(editor.iter_staged_paths().map(ToOwned::to_owned).collect())
        };
        self.edit_backlog(edit, |_, paths| Ok(paths))
    }
}

fn clone_feature(backlog: &Backlog, id: FeatureId) -> Result<Feature> {
    Ok(backlog.get_feature(&id)?.clone())
}

/// Returns `id`, or all features if it is `None`. Children come first, since a parent closes only
/// after them.
fn select_features(backlog: &Backlog, id: Option<FeatureId>) -> Vec<FeatureId> {
    match id {
        Some(id) => vec![id],
        None => backlog
            .flatten_tree()
            .iter()
            .rev()
            .map(|(_, feature)| feature.id.clone())
            .collect(),
    }
}

fn apply_update(editor: &mut PlanEditor, update: FeatureUpdate) -> Result<FeatureId> {
    let id = update.id;
    if let Some(name) = update.name {
        editor.rename_feature(&id, &name)?;
    }
    if let Some(priority) = update.priority {
        editor.set_feature_field(&id, "priority", priority.to_string())?;
    }
    if let Some(tags) = update.tags {
        editor.set_feature_field(&id, "tags", normalize_tags(&tags))?;
    }
    if let Some(section) = update.section {
        editor.write_feature_section(&id, &section.name, &section.text, section.mode)?;
    }
    if let Some(status) = update.status {
        editor.set_feature_status(&id, status)?;
    }
    Ok(id)
}
