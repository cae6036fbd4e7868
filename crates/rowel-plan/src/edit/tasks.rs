//! Edits of existing tasks.

use serde_json::{Value, json};

use super::{PlanEditor, resolve_section_name, validate_name, validate_transition};
use crate::WriteMode;
use crate::document::TASK_OUTLINE;
use crate::id::get_file_stem;
use crate::verdict::Verdict;
use crate::{Error, FeatureId, PlanDocument, Status, Task, TaskId};
use crate::{ItemId, StateError, UsageError};

impl PlanEditor {
    /// Changes a task's status. Fails if the transition is not allowed or its checks fail.
    /// `waiver_reason` waives only the PASS verdict that `done` requires.
    pub fn set_status(
        &mut self,
        task_id: TaskId,
        to: Status,
        waiver_reason: Option<&str>,
    ) -> Result<(), Error> {
        let task = self.plan.get_task(task_id)?;
        let from = task.status;
        if from == to {
            return Ok(());
        }
        validate_transition(ItemId::Task(task_id), from, to, from.get_transitions())?;
        if to.is_implemented() {
            self.plan
                .check_task(task, &self.read_document(task)?, to)
                .require_pass()?;
        }
        match (to, waiver_reason) {
            (Status::Done, Some(reason)) if reason.trim().is_empty() => {
                return Err(UsageError::EmptyWaiverReason.into());
            }
            (Status::Done, Some(reason)) => {
                self.set_field(task_id, "done_forced", true)?;
                self.set_field(task_id, "done_reason", reason)?;
            }
            (Status::Done, None) => self.require_pass_verdict(task_id)?,
            _ => {}
        }
        self.force_status(task_id, to)
    }

    /// Sets a task's status without checks, to revert an unauthorized change by an agent.
    pub fn force_status(&mut self, task_id: TaskId, to: Status) -> Result<(), Error> {
        let from = self.plan.get_task(task_id)?.status;
        if from == to {
            return Ok(());
        } else if to == Status::Wip {
            // The implementation is about to change, which invalidates the verdict.
            self.staged
                .insert(Verdict::get_path(&self.plan.layout, task_id), None);
        }
        let entry = self.format_history_entry(&format!("{from} → {to}"));
        self.edit_task(task_id, |document: &mut PlanDocument| {
            document.write_section("History", &entry, WriteMode::Append);
            document.set_field("status", json!(to))
        })
    }

    fn require_pass_verdict(&self, task_id: TaskId) -> Result<(), Error> {
        let verdict = match self
            .staged
            .get(&Verdict::get_path(&self.plan.layout, task_id))
        {
            Some(staged) => staged
                .as_ref()
                .and_then(|json| serde_json::from_str(json).ok()),
            None => Verdict::load(&self.plan.layout, task_id)?,
        };
        if verdict.as_ref().is_some_and(Verdict::is_pass) {
            return Ok(());
        }
        let grade = verdict.map(|verdict| verdict.verdict.to_string());
        Err(StateError::MissingPassVerdict { task_id, grade }.into())
    }

    /// Stages the file of `verdict`.
    pub fn save_verdict(&mut self, verdict: &Verdict) {
        self.staged.insert(
            Verdict::get_path(&self.plan.layout, verdict.wbs),
            Some(format!("{:#}\n", json!(verdict))),
        );
    }

    /// Sets the front matter field `key` of a task.
    pub fn set_field(
        &mut self,
        task_id: TaskId,
        key: &str,
        value: impl Into<Value>,
    ) -> Result<(), Error> {
        self.edit_task(task_id, |document: &mut PlanDocument| {
            document.set_field(key, value)
        })
    }

    /// Sets the name and title of a task. The file is not renamed.
    pub fn rename_task(&mut self, task_id: TaskId, name: &str) -> Result<(), Error> {
        let name = validate_name(name)?;
        if self.plan.get_task(task_id)?.name == name {
            return Ok(());
        }
        self.edit_task(task_id, |document: &mut PlanDocument| {
            document.replace_title(&task_id.to_string(), &format!("{task_id}. {name}"));
            document.set_field("name", name)
        })
    }

    /// Assigns a task to `feature`, or to no feature if it is `None`.
    pub fn link_task(&mut self, task_id: TaskId, feature: Option<&FeatureId>) -> Result<(), Error> {
        if let Some(id) = feature {
            self.plan.get_feature(id)?;
        }
        self.set_field(task_id, "feature_id", json!(feature))
    }

    /// Replaces the section `title` of a task with `text`, or appends `text` to it.
    pub fn write_section(
        &mut self,
        task_id: TaskId,
        title: &str,
        text: &str,
        mode: WriteMode,
    ) -> Result<(), Error> {
        let name = resolve_section_name(&TASK_OUTLINE, title)?;
        self.edit_task(task_id, |document: &mut PlanDocument| {
            document.write_section(name, text, mode);
            Ok(())
        })
    }

    /// Adds and removes dependencies of a task. Fails if an added one is unknown or creates a
    /// cycle.
    pub fn change_dependencies(
        &mut self,
        task_id: TaskId,
        added: &[TaskId],
        removed: &[TaskId],
    ) -> Result<(), Error> {
        let old = self.plan.get_task(task_id)?.fields.get_list("dependencies");
        let mut new = old.clone();
        new.retain(|entry| {
            TaskId::from_reference(entry).is_none_or(|other| !removed.contains(&other))
        });
        for &other in added {
            self.plan.get_task(other)?;
            if let Some(path) = self.plan.find_dependency_path(other, task_id) {
                return Err(StateError::DependencyCycle { task_id, path }.into());
            } else if !new
                .iter()
                .any(|entry| TaskId::from_reference(entry) == Some(other))
            {
                new.push(other.to_string());
            }
        }
        if new == old {
            Ok(())
        } else {
            self.set_field(task_id, "dependencies", new)
        }
    }

    /// Assigns a new id to `task`, which must share its id with another task, as after a merge.
    pub fn renumber_task(&mut self, task: &Task) -> Result<TaskId, Error> {
        let old = task.wbs;
        let new = self.allocate_task_id()?;
        if self.plan.find_tasks_by_id(old).len() < 2 {
            return Err(StateError::UniqueTaskId(old).into());
        }
        let mut document = self.read_document(task)?;
        document.replace_title(&old.to_string(), &format!("{new}. {}", task.name));
        document.write_section(
            "History",
            &self.format_history_entry(&format!("renumbered {old} → {new}")),
            WriteMode::Append,
        );
        if task.fields.get("wbs").is_some() {
            document
                .set_field("wbs", json!(new))
                .map_err(Error::map_unreadable(&task.path))?;
        }
        let slug = get_file_stem(&task.path)
            .trim_start_matches(|digit: char| digit.is_ascii_digit())
            .to_owned();
        self.plan.remove_task(&task.path);
        if self
            .plan
            .find_tasks_by_id(old)
            .iter()
            .any(|duplicate| duplicate.status.is_open())
        {
            // The verdict could belong to either task.
            self.staged
                .insert(Verdict::get_path(&self.plan.layout, old), None);
        }
        self.staged.insert(task.path.clone(), None);
        let new_path = task.path.with_file_name(format!("{new}{slug}.md"));
        self.renames.push((task.path.clone(), new_path.clone()));
        self.stage_task(new, new_path, document)?;
        Ok(new)
    }
}
