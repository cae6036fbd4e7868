//! The journal's record of one task.
//!
//! Its keys start with `TASK/ROUND/`. A round ends with an outcome, so a task that was parked before
//! a crash gets a new round, which includes the user's changes since then.

use rowel_plan::TaskId;
use rowel_store::Journal;

use super::{TaskOutcome, TaskState};
use crate::journal_key::JournalKeySegment;
use crate::workspace::WorkspaceManager;
use crate::{Result, journal};

/// The round of a task that has no outcome yet.
pub struct TaskRound<'r> {
    journal: &'r Journal,
    /// The prefix of the round's keys.
    pub key: String,
    previous_outcome: Option<TaskOutcome>,
}

impl<'r> TaskRound<'r> {
    pub fn load(journal: &'r Journal, task_id: TaskId) -> Result<Self> {
        let format_key = |index: usize| format!("{task_id}/{index}");
        let mut index = 0;
        let mut previous_outcome = None;
        while let Some(outcome) =
            journal.get_step_value(&JournalKeySegment::Outcome.append_to(&format_key(index)))?
        {
            index += 1;
            previous_outcome = Some(outcome);
        }
        Ok(Self {
            journal,
            key: format_key(index),
            previous_outcome,
        })
    }

    pub fn get_key(&self, segment: JournalKeySegment) -> String {
        segment.append_to(&self.key)
    }

    fn get_outcome(&self, segment: JournalKeySegment) -> Result<Option<TaskOutcome>> {
        Ok(self.journal.get_step_value(&self.get_key(segment))?)
    }

    /// Returns true if the round has begun. Before a worker starts, that means a crash ended it.
    pub fn has_begun(&self) -> Result<bool> {
        Ok(self.get_outcome(JournalKeySegment::Begun)?.is_some())
    }

    /// Records `outcome`, which ends the round, and returns it with secrets redacted.
    pub fn record_outcome(&self, outcome: &TaskOutcome) -> Result<TaskOutcome> {
        let outcome = journal::redact_value(outcome);
        self.journal
            .set_step_value(&self.get_key(JournalKeySegment::Outcome), &outcome)?;
        Ok(outcome)
    }

    /// For a task that is done on the branch, returns its outcome if this run merged it before a
    /// crash.
    pub async fn recover_merge(
        self,
        workspaces: &WorkspaceManager<'_>,
    ) -> Result<Option<TaskOutcome>> {
        let merging = self.get_outcome(JournalKeySegment::Merging)?;
        match merging.or(self.get_outcome(JournalKeySegment::Built)?) {
            Some(outcome) => self.finish_merge(workspaces, outcome).await.map(Some),
            None => Ok(self.previous_outcome),
        }
    }

    /// Removes the workspace of a merged task, and records its outcome.
    pub async fn finish_merge(
        &self,
        workspaces: &WorkspaceManager<'_>,
        mut outcome: TaskOutcome,
    ) -> Result<TaskOutcome> {
        let name = workspaces.get_name(outcome.wbs);
        outcome.uncommitted_directory =
            workspaces.preserve_uncommitted_paths(&name, &outcome.uncommitted_paths)?;
        workspaces.discard_workspace(&name).await?;
        self.record_outcome(&TaskOutcome {
            state: TaskState::Merged,
            workspace: None,
            ..outcome
        })
    }
}
