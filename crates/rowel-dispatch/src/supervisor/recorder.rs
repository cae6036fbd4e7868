//! One run's side of `state.db`: its record, its activity and its controls.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rowel_policy::AgentOutcome;
use rowel_store::state::{AgentRun, Control, ControlAction, ControlResult, RunActivity};
use rowel_store::{ControlId, RunId, StateDatabase};

use super::state_thread::{StateThread, list_run_controls};
use crate::error::Error;
use crate::run_control::format_end_reason;

/// Output that changes nothing but the time of the activity is saved at most this often.
const ACTIVITY_RESOLUTION: SignedDuration = SignedDuration::from_millis(500);
const CONTROL_QUERY_TIMEOUT: Duration = Duration::from_secs(2);

/// After [`RunRecorder::start`], no failure of the database affects the run.
pub struct RunRecorder<'r> {
    thread: &'r StateThread,
    run_id: RunId,
    project: String,
    activity: RunActivity,
    /// The controls whose text an agent has received. Their results may not be stored yet.
    applied_controls: Vec<ControlId>,
}

impl<'r> RunRecorder<'r> {
    /// Saves `run` durably, with its first activity.
    pub async fn start(thread: &'r StateThread, run: &AgentRun) -> Result<Self, Error> {
        thread.add_run();
        let recorder = Self {
            thread,
            run_id: run.id.clone(),
            project: run.project.clone(),
            activity: RunActivity {
                updated: run.started,
                tool_call: None,
                notice: None,
            },
            applied_controls: Vec::new(),
        };
        let (run, activity) = (run.clone(), recorder.activity.clone());
        let save_run = move |state: &StateDatabase| {
            state.commit_durably(|| {
                state.save_run(&run)?;
                state.save_run_activity(&run.id, &activity)
            })
        };
        thread.execute_operation(save_run).await?;
        let project = recorder.project.clone();
        thread.submit_operation("end the controls of killed runs", move |state| {
            refuse_abandoned_controls(state, &project)
        });
        Ok(recorder)
    }

    /// Saves `run` in the background.
    pub fn save_run(&self, run: &AgentRun) {
        let run = run.clone();
        (self.thread).submit_operation("save a run", move |state| state.save_run(&run));
    }

    /// Records that the agent was active at `now`.
    pub fn record_activity(&mut self, now: Timestamp) {
        if now.duration_since(self.activity.updated).abs() >= ACTIVITY_RESOLUTION {
            self.activity.updated = now;
            self.publish_activity();
        }
    }

    pub fn record_tool_call(&mut self, tool_call: &str) {
        self.activity.updated = Timestamp::now();
        self.activity.tool_call = Some(tool_call.to_owned());
        self.publish_activity();
    }

    pub fn record_notice(&mut self, notice: &str) {
        self.activity.notice = Some(notice.to_owned());
        self.publish_activity();
    }

    fn publish_activity(&self) {
        (self.thread).set_activity(&self.run_id, self.activity.clone());
    }

    /// Returns the run's pending controls as of the latest poll.
    pub fn list_polled_controls(&self) -> Vec<Control> {
        self.select_own_controls(self.thread.list_polled_controls(&self.run_id))
    }

    /// Returns the run's pending controls now, or as of the latest poll if the database fails.
    pub async fn load_controls(&self) -> Vec<Control> {
        let project = self.project.clone();
        let query =
            (self.thread).execute_operation(move |state| list_run_controls(state, &project));
        match tokio::time::timeout(CONTROL_QUERY_TIMEOUT, query).await {
            Ok(Ok(controls)) => return self.select_own_controls(controls),
            Ok(Err(error)) => tracing::debug!(%error, "cannot read the control channel"),
            Err(_) => tracing::debug!("the query of the control channel timed out"),
        }
        self.list_polled_controls()
    }

    fn select_own_controls(&self, mut controls: Vec<Control>) -> Vec<Control> {
        controls.retain(|control| {
            control.target == *self.run_id && !self.applied_controls.contains(&control.id)
        });
        controls
    }

    /// Tells the sender of the control `id` that the agent has received its text.
    pub fn confirm_control(&mut self, id: ControlId) {
        self.applied_controls.push(id);
        self.thread.submit_operation("end a control", move |state| {
            state.end_control(id, &ControlResult::Applied).map(drop)
        });
    }

    /// Ends the pending controls of `run`, which has ended, and then saves it durably.
    pub async fn end_run(self, run: &AgentRun) -> Result<(), Error> {
        let (run, activity) = (run.clone(), self.activity.clone());
        let applied_controls = self.applied_controls.clone();
        let save_run = move |state: &StateDatabase| {
            if let Err(error) = end_own_controls(state, &run, &applied_controls) {
                tracing::warn!(%error, "cannot end the controls of a run");
            }
            state.commit_durably(|| {
                state.save_run(&run)?;
                state.save_run_activity(&run.id, &activity)
            })
        };
        self.thread.execute_operation(save_run).await
    }
}

impl Drop for RunRecorder<'_> {
    fn drop(&mut self) {
        self.thread.remove_run(&self.run_id);
    }
}

fn end_own_controls(
    state: &StateDatabase,
    run: &AgentRun,
    applied_controls: &[ControlId],
) -> Result<(), rowel_store::Error> {
    for control in list_run_controls(state, &run.project)? {
        if control.target != *run.id {
            continue;
        }
        let is_applied = match control.action {
            ControlAction::StopRun => run.outcome == Some(AgentOutcome::Stopped),
            _ => applied_controls.contains(&control.id),
        };
        let refusal = format_end_reason(run).filter(|_| !is_applied);
        let result = refusal.map_or(ControlResult::Applied, ControlResult::Refused);
        state.end_control(control.id, &result)?;
    }
    Ok(())
}

/// Ends the controls whose run and whose sender were both killed, which masks their text.
fn refuse_abandoned_controls(
    state: &StateDatabase,
    project: &str,
) -> Result<(), rowel_store::Error> {
    for control in list_run_controls(state, project)? {
        let runs = state.list_runs_by_id_prefix(&control.target)?;
        let reason = match runs.first() {
            Some(run) => format_end_reason(run),
            None => Some("it is no longer recorded".to_owned()),
        };
        if let Some(reason) = reason {
            state.end_control(control.id, &ControlResult::Refused(reason))?;
        }
    }
    Ok(())
}
