//! Edits of tasks.

use rowel_plan::verdict::Verdict;
use rowel_plan::{
    Backlog, BlockingTask, FeatureId, NewTask, PlanEditor, Priority, Status, Task, TaskId,
    normalize_tags,
};

use super::backlog::SectionUpdate;
use crate::app::App;
use crate::error::{Error, Result};
use crate::response::UseCaseResponse;

/// Changes to one task. `None` leaves a field unchanged.
pub struct TaskUpdate {
    /// The task's id or path.
    pub task: String,
    /// Whether to give it an unused id first.
    pub should_renumber: bool,
    /// Its new name.
    pub name: Option<String>,
    /// Its new priority.
    pub priority: Option<Priority>,
    /// All of its tags.
    pub tags: Option<Vec<String>>,
    /// Its new feature, or `Some(None)` to remove it from its feature.
    pub feature: Option<Option<FeatureId>>,
    /// A section to write.
    pub section: Option<SectionUpdate>,
    /// Its new status, which is validated after the other changes.
    pub status: Option<Status>,
    /// Why the status done needs no passing verdict.
    pub waiver_reason: Option<String>,
}

/// A task after a change of its dependencies.
pub struct TaskDependencies {
    /// The updated task.
    pub task: Task,
    /// The unfinished tasks that it depends on.
    pub blockers: Vec<BlockingTask>,
}

impl App {
    /// Creates a task.
    pub fn create_task(&self, new_task: NewTask) -> UseCaseResponse<Task> {
        self.edit_backlog(|editor| Ok(editor.create_task(new_task)?), clone_task)
    }

    /// Creates all of `new_tasks`, or none.
    pub fn create_tasks(&self, new_tasks: Vec<NewTask>) -> UseCaseResponse<Vec<Task>> {
        let edit = |editor: &mut PlanEditor| {
            let mut ids = Vec::new();
            for (new_task, number) in new_tasks.into_iter().zip(1..) {
                let result = editor.create_task(new_task);
                ids.push(result.map_err(|error| Error::BatchTask {
                    number,
                    error: error.into(),
                })?);
            }
            Ok(ids)
        };
        self.edit_backlog(edit, |backlog, ids| {
            ids.into_iter().map(|id| clone_task(backlog, id)).collect()
        })
    }

    /// Applies all changes of `update`, or none.
    pub fn update_task(&self, update: TaskUpdate) -> UseCaseResponse<Task> {
        self.edit_backlog(|editor| apply_update(editor, update), clone_task)
    }

    /// Adds and removes dependencies of the task `id`.
    pub fn change_dependencies(
        &self,
        id: TaskId,
        added: &[TaskId],
        removed: &[TaskId],
    ) -> UseCaseResponse<TaskDependencies> {
        self.edit_backlog(
            |editor| Ok(editor.change_dependencies(id, added, removed)?),
            |backlog, ()| {
                let task = clone_task(backlog, id)?;
                Ok(TaskDependencies {
                    blockers: backlog.list_blockers(&task),
                    task,
                })
            },
        )
    }

    /// Derives the verdict of the task `id` from the Markdown `review` and saves it. Without a
    /// review, returns the saved verdict.
    pub fn resolve_verdict(&self, id: TaskId, review: Option<&str>) -> UseCaseResponse<Verdict> {
        let edit = |editor: &mut PlanEditor| {
            let document = editor.read_document(editor.plan().get_task(id)?)?;
            let Some(review) = review else {
                return Ok(Verdict::load(&editor.plan().layout, id)?);
            };
            let verdict = Verdict::from_review(id, &document, review);
            editor.save_verdict(&verdict);
            Ok(Some(verdict))
        };
        self.edit_backlog(edit, |_, verdict| verdict.ok_or(Error::NoVerdict(id)))
    }
}

pub(super) fn clone_task(backlog: &Backlog, id: TaskId) -> Result<Task> {
    Ok(backlog.get_task(id)?.clone())
}

/// Returns the task's id after the update.
fn apply_update(editor: &mut PlanEditor, update: TaskUpdate) -> Result<TaskId> {
    let task = editor.plan().resolve_task(&update.task)?.clone();
    let id = if update.should_renumber {
        editor.renumber_task(&task)?
    } else {
        task.wbs
    };
    if let Some(name) = update.name {
        editor.rename_task(id, &name)?;
    }
    if let Some(priority) = update.priority {
        editor.set_field(id, "priority", priority.to_string())?;
    }
    if let Some(tags) = update.tags {
        editor.set_field(id, "tags", normalize_tags(&tags))?;
    }
    if let Some(feature) = update.feature {
        editor.link_task(id, feature.as_ref())?;
    }
    if let Some(section) = update.section {
        editor.write_section(id, &section.name, &section.text, section.mode)?;
    }
    if let Some(status) = update.status {
        editor.set_status(id, status, update.waiver_reason.as_deref())?;
    }
    Ok(id)
}
