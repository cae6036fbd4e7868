//! The control channel, which carries a user's decisions from any interface to a run.
//!
//! A control keeps its text while it is pending, and is masked when it ends.

use jiff::Timestamp;
use rowel_core::redact_secrets;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::{StateDatabase, get_timestamp, parse_column};
use crate::{ControlId, Error};

/// What a control requests. The name gives the kind of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ControlAction {
    /// Interrupts an agent, and resumes it with the text added.
    SteerRun,
    /// Ends an agent run.
    StopRun,
    /// Ends a feature run and its agents.
    StopFeature,
    /// Answers the question of a parked task.
    AnswerTask,
    /// Returns a task to the coder, with a comment.
    RejectTask,
    /// Removes a merged task's change from the feature's branch.
    RevertTask,
}

rowel_policy::display_as_in_json!(ControlAction);
rowel_policy::parse_as_in_json!(ControlAction);

/// How a control ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControlResult {
    /// It has taken effect.
    Applied,
    /// It has had no effect, for this reason.
    Refused(String),
}

/// The input of [`StateDatabase::add_control`].
#[derive(Clone, Copy, Debug)]
pub struct NewControl<'c> {
    /// The project key.
    pub project: &'c str,
    /// The requested action.
    pub action: ControlAction,
    /// The id of an agent run, a feature or a task.
    pub target: &'c str,
    /// The instruction, answer or comment. Empty if the action takes none.
    pub text: &'c str,
    /// A project has at most one control with a given key.
    pub idempotency_key: Option<&'c str>,
}

/// A stored control.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    /// The row id, which increases with time.
    pub id: ControlId,
    /// The project key.
    pub project: String,
    /// The requested action.
    pub action: ControlAction,
    /// The id of an agent run, a feature or a task.
    pub target: String,
    /// The instruction, answer or comment. Masked if `result` is set.
    pub text: String,
    /// The time at which it was added.
    pub created: Timestamp,
    /// `None` while it is pending.
    pub result: Option<ControlResult>,
}

const SELECT_CONTROLS: &str =
    "SELECT id, project, target, text, ended IS NOT NULL, refusal, action, created FROM controls";

fn read_control(row: &Row) -> rusqlite::Result<Control> {
    let (id, project, target, text, has_ended, refusal): (_, _, _, _, bool, Option<String>) =
        row.try_into()?;
    Ok(Control {
        id,
        project,
        action: parse_column(row, "action")?,
        target,
        text,
        created: get_timestamp(row, "created")?,
        result: has_ended.then(|| refusal.map_or(ControlResult::Applied, ControlResult::Refused)),
    })
}

impl StateDatabase {
    /// Stores `control` durably. If its key is in use, returns the earlier control instead.
    pub fn add_control(&self, control: &NewControl) -> Result<Control, Error> {
        self.commit_durably(|| {
            if let Some(key) = control.idempotency_key
                && let Some(earlier) = self.find_control_by_key(control.project, key)?
            {
                return Ok(earlier);
            }
            let values = (
                control.project,
                control.action.to_string(),
                control.target,
                control.text,
                control.idempotency_key,
                Timestamp::now().as_millisecond(),
            );
            self.execute_statement(
                "INSERT INTO controls VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                values,
            )?;
            let query = format!("{SELECT_CONTROLS} WHERE id = last_insert_rowid()");
            Ok(self.db.query_row(&query, [], read_control)?)
        })
    }

    /// Returns the control `id`, if it exists.
    pub fn get_control(&self, id: ControlId) -> Result<Option<Control>, Error> {
        self.query_optional_row(
            &format!("{SELECT_CONTROLS} WHERE id = ?"),
            [id],
            read_control,
        )
    }

    /// Returns the control of `project` that has the idempotency key `key`, if one exists.
    pub fn find_control_by_key(&self, project: &str, key: &str) -> Result<Option<Control>, Error> {
        let query = format!("{SELECT_CONTROLS} WHERE project = ? AND idempotency_key = ?");
        self.query_optional_row(&query, (project, key), read_control)
    }

    /// Returns the controls of `project` that have not ended, oldest first.
    pub fn list_pending_controls(&self, project: &str) -> Result<Vec<Control>, Error> {
        let query = format!("{SELECT_CONTROLS} WHERE project = ? AND ended IS NULL ORDER BY id");
        self.query_rows(&query, [project], read_control)
    }

    /// Returns all controls of `target` in `project`, oldest first.
    pub fn list_controls(&self, project: &str, target: &str) -> Result<Vec<Control>, Error> {
        let query = format!("{SELECT_CONTROLS} WHERE project = ? AND target = ? ORDER BY id");
        self.query_rows(&query, (project, target), read_control)
    }

    /// Returns the controls of all projects that have ended, oldest first.
    pub fn list_ended_controls(&self) -> Result<Vec<Control>, Error> {
        let query = format!("{SELECT_CONTROLS} WHERE ended IS NOT NULL ORDER BY id");
        self.query_rows(&query, [], read_control)
    }

    /// Sets the result of the control `id` durably, and masks its text.
    ///
    /// Returns false if it had already ended, so that exactly one of several callers gets true.
    /// Must not be called in a transaction.
    pub fn end_control(&self, id: ControlId, result: &ControlResult) -> Result<bool, Error> {
        let refusal = match result {
            ControlResult::Applied => None,
            ControlResult::Refused(reason) => Some(redact_secrets(reason)),
        };
        let (was_pending, is_text_changed) = self.commit_durably(|| {
            let changed_row_count = self.execute_counting_changes(
                "UPDATE controls SET ended = ?, refusal = ? WHERE id = ? AND ended IS NULL",
                (Timestamp::now().as_millisecond(), refusal, id),
            )?;
            Ok((changed_row_count > 0, self.redact_control(id)?))
        })?;
        if is_text_changed {
            self.purge_overwritten_text();
        }
        Ok(was_pending)
    }

    /// Masks the text, and returns true if that changed it.
    pub(super) fn redact_control(&self, id: ControlId) -> Result<bool, Error> {
        let Some(control) = self.get_control(id)? else {
            return Ok(false);
        };
        let update = "UPDATE controls SET text = ?1 WHERE id = ?2 AND text != ?1";
        Ok(self.execute_counting_changes(update, (redact_secrets(&control.text), id))? > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataDirectory, Environment};

    const ANSWER: NewControl = NewControl {
        project: "shop",
        action: ControlAction::AnswerTask,
        target: "0001",
        text: "Use DB_PASSWORD=x7Kq2mVz9Lp4",
        idempotency_key: None,
    };

    #[test]
    fn repeated_key_returns_earlier_control_of_same_project() {
        let state = StateDatabase::open_in_memory().unwrap();
        let add_control = |project, idempotency_key| {
            let control = NewControl {
                project,
                idempotency_key,
                ..ANSWER
            };
            state.add_control(&control).unwrap().id
        };
        let first = add_control("shop", Some("form-1"));
        assert_eq!(add_control("shop", Some("form-1")), first);
        assert_ne!(add_control("blog", Some("form-1")), first);
        assert_ne!(add_control("shop", None), add_control("shop", None));
        assert_eq!(state.list_pending_controls("shop").unwrap().len(), 3);
    }

    #[test]
    fn control_ends_once_and_leaves_no_secret_on_disk() {
        let home = tempfile::tempdir().unwrap();
        let data_directory =
            DataDirectory::create_if_missing(&Environment::new(home.path(), home.path())).unwrap();
        let state = StateDatabase::open(&data_directory).unwrap();
        let control = state.add_control(&ANSWER).unwrap();
        assert_eq!((&*control.text, &control.result), (ANSWER.text, &None));

        let refusal = ControlResult::Refused("the task has no question".into());
        assert!(state.end_control(control.id, &refusal).unwrap());
        assert!(
            !state
                .end_control(control.id, &ControlResult::Applied)
                .unwrap()
        );
        assert_eq!(state.list_pending_controls("shop").unwrap(), []);
        assert_eq!(
            state.list_controls("shop", "0001").unwrap()[0].result,
            Some(refusal)
        );
        for name in ["state.db", "state.db-wal"] {
            let bytes = std::fs::read(data_directory.join(name)).unwrap();
            assert!(
                !String::from_utf8_lossy(&bytes).contains("x7Kq2mVz9Lp4"),
                "{name}"
            );
        }
    }
}
