//! The latest activity of each agent run, which its supervisor writes for status displays.

use jiff::Timestamp;
use rowel_core::redact_secrets;
use serde::Serialize;

use super::{StateDatabase, get_timestamp};
use crate::{Error, RunId};

/// What an agent did last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunActivity {
    /// The time of the agent's latest output or request.
    pub updated: Timestamp,
    /// The name and target of the latest tool call.
    pub tool_call: Option<String>,
    /// The supervisor's latest intervention.
    pub notice: Option<String>,
}

impl StateDatabase {
    /// Replaces the activity of the run `run_id`, and masks its text. The commit is not durable.
    pub fn save_run_activity(&self, run_id: &RunId, activity: &RunActivity) -> Result<(), Error> {
        let values = (
            run_id,
            activity.updated.as_millisecond(),
            activity.tool_call.as_deref().map(redact_secrets),
            activity.notice.as_deref().map(redact_secrets),
        );
        self.execute_statement(
            "INSERT OR REPLACE INTO run_activity VALUES (?, ?, ?, ?)",
            values,
        )
    }

    /// Returns `None` if the run `run_id` has recorded no activity.
    pub fn get_run_activity(&self, run_id: &RunId) -> Result<Option<RunActivity>, Error> {
        let query = "SELECT tool_call, notice, updated FROM run_activity WHERE run = ?";
        self.query_optional_row(query, [run_id], |row| {
            let (tool_call, notice) = row.try_into()?;
            Ok(RunActivity {
                updated: get_timestamp(row, "updated")?,
                tool_call,
                notice,
            })
        })
    }

    /// Masks the text of all activity again.
    pub(super) fn remask_run_activity(&self) -> Result<(), Error> {
        let query = "SELECT run FROM run_activity";
        for run_id in self.query_rows(query, [], |row| row.get::<_, RunId>(0))? {
            if let Some(activity) = self.get_run_activity(&run_id)? {
                self.save_run_activity(&run_id, &activity)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latest_activity_replaces_earlier_one_and_is_masked() {
        let state = StateDatabase::open_in_memory().unwrap();
        let run_id = RunId::from("4f2a");
        assert_eq!(state.get_run_activity(&run_id).unwrap(), None);
        for tool_call in ["Read cart.py", "Bash DB_PASSWORD=x7Kq2mVz9Lp4 make"] {
            let activity = RunActivity {
                updated: Timestamp::UNIX_EPOCH,
                tool_call: Some(tool_call.into()),
                notice: None,
            };
            state.save_run_activity(&run_id, &activity).unwrap();
        }
        let activity = state.get_run_activity(&run_id).unwrap().unwrap();
        let tool_call = activity.tool_call.unwrap();
        assert!(tool_call.starts_with("Bash DB_PASSWORD=") && !tool_call.contains("x7Kq2mVz9Lp4"));
    }
}
