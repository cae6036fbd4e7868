//! Loads and edits the backlog, with a warning for each invalid file.

use rowel_plan::{Backlog, PlanEditor, PlanLayout, WriteMode};

use crate::app::App;
use crate::error::Result;
use crate::response::{UseCaseResponse, Warning};

/// New text for one section of a task or feature.
pub struct SectionUpdate {
    /// The section's heading.
    pub name: String,
    /// The Markdown to write.
    pub text: String,
    /// Whether to keep the section's current text.
    pub mode: WriteMode,
}

impl App {
    /// Reads the front matter of all tasks and features, and adds their states in feature runs.
    pub fn load_backlog(&self) -> UseCaseResponse<Backlog> {
        UseCaseResponse::collect_warnings(|warnings| {
            let mut backlog = Backlog::load(self.load_layout()?)?;
            add_file_warnings(&backlog, warnings);
            let errors = rowel_runner::add_run_states(&self.environment, &mut backlog);
            warnings.extend(
                errors
                    .into_iter()
                    .map(|error| Warning::RunsUnavailable(error.into())),
            );
            Ok(backlog)
        })
    }

    /// Locks the plan until the editor is dropped.
    pub(crate) fn open_editor(&self) -> Result<PlanEditor> {
        Ok(PlanEditor::open(self.load_layout()?)?)
    }

    /// Applies all changes of `edit` or none, then calls `read_result` with the updated backlog.
    pub(super) fn edit_backlog<T, R>(
        &self,
        edit: impl FnOnce(&mut PlanEditor) -> Result<T>,
        read_result: impl FnOnce(&Backlog, T) -> Result<R>,
    ) -> UseCaseResponse<R> {
        UseCaseResponse::collect_warnings(|warnings| {
            let mut editor = self.open_editor()?;
            let value = edit(&mut editor)?;
            let backlog = editor.commit_edits()?;
            add_file_warnings(&backlog, warnings);
            read_result(&backlog, value)
        })
    }

    pub(crate) fn load_layout(&self) -> Result<PlanLayout> {
        Ok(PlanLayout::load(&self.environment, &self.settings)?)
    }
}

pub(super) fn add_file_warnings(backlog: &Backlog, warnings: &mut Vec<Warning>) {
    warnings.extend(backlog.list_problems().into_iter().map(Warning::PlanFile));
}
