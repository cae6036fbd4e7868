//! Restructures the feature tree.

use std::path::PathBuf;

use rowel_plan::PlanEditor;
use rowel_plan::change::{RESTRUCTURE_MAP_FILE, RestructureTable, TreeChange};
use serde::Serialize;

use crate::app::App;
use crate::error::Result;
use crate::response::UseCaseResponse;

/// Where the changes come from.
pub enum TreeChangeSource {
    /// The proposed fixes for the tree's defects.
    Defects,
    /// A table of dispositions. The default path is relative to the project root, and any other to
    /// the working directory.
    Map(PathBuf),
}

/// Validated changes that have not been written.
#[derive(Serialize)]
pub struct TreeChangePreview {
    /// The changes, in order.
    pub changes: Vec<TreeChange>,
    /// The files that they would write.
    pub files: Vec<PathBuf>,
}

impl App {
    /// Validates the changes of `source`. Releases the plan's lock before it returns, so that no
    /// agent blocks while the user confirms them.
    pub fn preview_tree_changes(&self, source: &TreeChangeSource) -> Result<TreeChangePreview> {
        let mut editor = self.open_editor()?;
        let backlog = editor.plan();
        let changes = match source {
            TreeChangeSource::Map(path) => {
                let base_directory = match path.as_os_str() == RESTRUCTURE_MAP_FILE {
                    true => &backlog.layout.root,
                    false => &self.environment.cwd,
                };
                RestructureTable::load(base_directory, path)?.list_changes(backlog)?
            }
            TreeChangeSource::Defects => (backlog.find_defects().into_iter())
                .map(|defect| {
                    defect.change.unwrap_or(TreeChange::ByHand {
                        feature: defect.feature,
                        what: defect.remedy,
                    })
                })
                .collect(),
        };
        stage_changes(&mut editor, &changes)?;
        let files = editor.iter_staged_paths().map(ToOwned::to_owned).collect();
        Ok(TreeChangePreview { changes, files })
    }

    /// Writes all of `changes`, or none.
    pub fn apply_tree_changes(&self, changes: &[TreeChange]) -> UseCaseResponse<()> {
        self.edit_backlog(|editor| stage_changes(editor, changes), |_, ()| Ok(()))
    }
}

fn stage_changes(editor: &mut PlanEditor, changes: &[TreeChange]) -> Result<()> {
    for change in changes {
        editor.apply_change(change)?;
    }
    Ok(())
}
