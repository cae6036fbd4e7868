//! Stages edits under the plan's lock, and commits them atomically.

mod commit;
mod create;
mod features;
mod ids;
mod import;
mod refresh;
mod tasks;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub use self::create::{NewFeature, NewTask};
pub use self::import::ImportedFeature;
pub(crate) use self::refresh::GENERATED_START_MARKER;
use crate::document::{MAX_FILE_BYTES, Outline, TASK_OUTLINE};
use crate::{
    Backlog, Error, Feature, FeatureId, ItemId, PlanDocument, PlanLayout, StateError, Task, TaskId,
    UsageError, text,
};

const MAX_NAME_CHARS: usize = 300;

/// A transaction on the plan files. Dropping it discards the staged edits.
pub struct PlanEditor {
    /// The backlog with the staged edits applied.
    plan: Backlog,
    now: Timestamp,
    /// `None` removes the file.
    staged: BTreeMap<PathBuf, Option<String>>,
    /// The old and the new path of each staged file that is renamed.
    renames: Vec<(PathBuf, PathBuf)>,
    /// Loaded on first use, only by an edit that allocates an id.
    used_ids: OnceCell<ids::UsedIds>,
    _lock: File,
}

impl PlanEditor {
    /// Acquires the plan's lock, and then loads the backlog. The lock is on the project directory
    /// itself, so it needs no lock file and is released when the process exits.
    pub fn open(layout: PlanLayout) -> Result<Self, Error> {
        let lock = File::open(&layout.root).map_err(Error::map_io("lock", &layout.root))?;
        lock.lock().map_err(Error::map_io("lock", &layout.root))?;
        Ok(Self {
            plan: Backlog::load(layout)?,
            now: Timestamp::now(),
            staged: BTreeMap::new(),
            renames: Vec::new(),
            used_ids: OnceCell::new(),
            _lock: lock,
        })
    }

    /// Returns the backlog with the staged edits applied.
    pub fn plan(&self) -> &Backlog {
        &self.plan
    }

    /// Returns the paths of the files that a commit would write or remove.
    pub fn iter_staged_paths(&self) -> impl Iterator<Item = &Path> {
        self.staged.keys().map(PathBuf::as_path)
    }

    /// Writes all staged files, or none on failure. Returns the updated backlog.
    pub fn commit_edits(self) -> Result<Backlog, Error> {
        let is_too_large = |text: &String| text.len() > MAX_FILE_BYTES;
        if let Some((path, _)) = self
            .staged
            .iter()
            .find(|(_, text)| text.as_ref().is_some_and(is_too_large))
        {
            return Err(StateError::FileTooLarge {
                path: path.clone(),
                max_bytes: MAX_FILE_BYTES,
            }
            .into());
        }
        commit::write_files(&self.plan.layout, &self.staged, &self.renames)?;
        tracing::debug!(file_count = self.staged.len(), "committed the plan edit");
        Ok(self.plan)
    }

    /// Returns the staged text of `task`, or else reads its file.
    pub fn read_document(&self, task: &Task) -> Result<PlanDocument, Error> {
        match self.staged.get(&task.path) {
            Some(Some(text)) => Ok(PlanDocument::new(text.clone(), &TASK_OUTLINE)),
            _ => self.plan.read_document(task),
        }
    }

    fn format_timestamp(&self) -> String {
        format!("{:.3}", self.now)
    }

    fn format_history_entry(&self, event: &str) -> String {
        format!(
            "- {} {} (rowel)",
            self.format_timestamp(),
            text::collapse_whitespace(event)
        )
    }

    /// Applies `edit` to a copy of `old`, and sets `updated_at`. Returns `None` if the edit changes
    /// nothing.
    fn apply_edit(
        &self,
        path: &Path,
        old: &PlanDocument,
        edit: impl DocumentEdit,
    ) -> Result<Option<PlanDocument>, Error> {
        let mut new = old.clone();
        edit(&mut new).map_err(Error::map_unreadable(path))?;
        if new.text() == old.text() {
            return Ok(None);
        }
        new.set_field("updated_at", self.format_timestamp())
            .map_err(Error::map_unreadable(path))?;
        Ok(Some(new))
    }

    fn edit_task(&mut self, task_id: TaskId, edit: impl DocumentEdit) -> Result<(), Error> {
        let task = self.plan.get_task(task_id)?;
        let path = task.path.clone();
        if let Some(document) = self.apply_edit(&path, &self.read_document(task)?, edit)? {
            self.stage_task(task_id, path, document)?;
        }
        Ok(())
    }

    fn edit_feature(&mut self, id: &FeatureId, edit: impl DocumentEdit) -> Result<(), Error> {
        let Feature { path, document, .. } = self.plan.get_feature(id)?;
        let path = path.clone();
        if let Some(document) = self.apply_edit(&path, document, edit)? {
            self.stage_feature(id, path, document)?;
        }
        Ok(())
    }

    /// Stages a task file. It is parsed first, so that an edit cannot write an unreadable file.
    fn stage_task(
        &mut self,
        task_id: TaskId,
        path: PathBuf,
        document: PlanDocument,
    ) -> Result<(), Error> {
        let task = Task::parse(task_id, &path, &document).map_err(Error::map_unreadable(&path))?;
        self.plan.upsert_task(task);
        self.staged.insert(path, Some(document.text().into()));
        Ok(())
    }

    fn stage_feature(
        &mut self,
        id: &FeatureId,
        path: PathBuf,
        document: PlanDocument,
    ) -> Result<(), Error> {
        self.staged
            .insert(path.clone(), Some(document.text().into()));
        let feature =
            Feature::parse(id.clone(), &path, document).map_err(Error::map_unreadable(&path))?;
        self.plan.upsert_feature(feature);
        Ok(())
    }
}

trait DocumentEdit: FnOnce(&mut PlanDocument) -> Result<(), String> {}
impl<F: FnOnce(&mut PlanDocument) -> Result<(), String>> DocumentEdit for F {}

fn resolve_section_name(outline: &Outline, title: &str) -> Result<&'static str, UsageError> {
    outline
        .find_section_name(title)
        .ok_or_else(|| UsageError::UnknownSection {
            title: title.into(),
            sections: outline.sections,
        })
}

fn validate_name(name: &str) -> Result<String, UsageError> {
    let name = text::collapse_whitespace(name);
    match name.chars().count() {
        1..=MAX_NAME_CHARS => Ok(name),
        char_count => Err(UsageError::InvalidNameLength {
            char_count,
            max_char_count: MAX_NAME_CHARS,
        }),
    }
}

/// Collapses whitespace in `tags` and removes empty ones, so that `a, b,` is two tags.
pub fn normalize_tags(tags: &[String]) -> Vec<String> {
    tags.iter()
        .map(|tag| text::collapse_whitespace(tag))
        .filter(|tag| !tag.is_empty())
        .collect()
}

/// Fails unless `to` is one of `allowed`, the statuses that can follow `from`.
fn validate_transition<S: ToString + PartialEq>(
    id: ItemId,
    from: S,
    to: S,
    allowed: &[S],
) -> Result<(), StateError> {
    if allowed.contains(&to) {
        return Ok(());
    }
    Err(StateError::InvalidTransition {
        id,
        from: from.to_string(),
        to: to.to_string(),
        allowed: allowed.iter().map(S::to_string).collect(),
    })
}
