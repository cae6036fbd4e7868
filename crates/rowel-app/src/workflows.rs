//! Use cases for workflows. A run is named by its id or a prefix of it.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rowel_store::{Journal, JournalId};
use rowel_workflow::{
    RunTrace, UserInput, ValidationReport, Variables, WorkflowEvent, WorkflowRun,
};

use crate::app::App;
use crate::dispatch::RunControl;
use crate::error::{Error, LibraryError, Result};

const RESUME_TIMEOUT: Duration = Duration::from_secs(5);
const RESUME_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// An answer to the question that a run has paused on.
pub struct AnswerRequest<'r> {
    /// The whole id of the paused run.
    pub run: &'r str,
    /// The key of the question that the user saw.
    pub question_key: &'r str,
    /// One of the question's choices, or any text if it has none.
    pub answer: &'r str,
}

/// The state of a run after its answer was stored.
#[derive(Debug, PartialEq, Eq)]
pub enum AnswerOutcome {
    /// A process has resumed the run.
    Resumed,
    /// No process has resumed the run. `workflow continue` does, with the stored answer.
    Interrupted,
}

impl App {
    /// Checks the workflow in `file`, and runs nothing.
    pub fn validate_workflow(&self, file: &Path) -> Result<ValidationReport> {
        let roles = self.load_project_settings()?.roles;
        Ok(rowel_workflow::validate_file(
            &self.environment,
            &roles,
            file,
        )?)
    }

    /// Runs the workflow in `file` until it ends or pauses.
    pub async fn start_workflow(
        &self,
        file: &Path,
        variables: Variables,
        control: RunControl,
        on_event: &dyn Fn(WorkflowEvent),
    ) -> Result<WorkflowRun> {
        let dispatcher = self.create_dispatcher(control)?;
        Ok(rowel_workflow::start_run(&dispatcher, file, variables, on_event).await?)
    }

    /// Resumes `run`, or the only resumable run if it is `None`, until it ends or pauses.
    pub async fn resume_workflow(
        &self,
        run: Option<&str>,
        user_input: UserInput,
        control: RunControl,
        on_event: &dyn Fn(WorkflowEvent),
    ) -> Result<WorkflowRun> {
        let mut dispatcher = self.create_dispatcher(control)?;
        Ok(rowel_workflow::resume_run(&mut dispatcher, run, user_input, on_event).await?)
    }

    /// Stores the answer of a paused run, and resumes the run in a detached process, which outlives
    /// the caller.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::StaleQuestion`] if the run is not paused on that question. After any
    /// error the run is unchanged.
    pub fn answer_in_background(&self, request: &AnswerRequest) -> Result<AnswerOutcome> {
        let id = JournalId::from(request.run);
        let roles = self.load_project_settings()?.roles;
        let AnswerRequest {
            question_key,
            answer,
            ..
        } = request;
        rowel_workflow::record_answer(&self.environment, &roles, &id, question_key, answer)
            .map_err(|error| match error {
                rowel_workflow::Error::StaleQuestion { .. } => {
                    Error::StaleQuestion(LibraryError::new(error))
                }
                _ => error.into(),
            })?;
        Ok(self.resume_in_background(&id).unwrap_or_else(|error| {
            tracing::warn!(run_id = %id, %error, "cannot resume a workflow run");
            AnswerOutcome::Interrupted
        }))
    }

    /// Starts `workflow continue`, and waits until it has locked the run `id`.
    fn resume_in_background(&self, id: &JournalId) -> Result<AnswerOutcome> {
        let environment = &self.environment;
        let mut command = rowel_process::create_command(std::env::current_exe()?, environment);
        command
            .args(["workflow", "continue", "--no-input", id])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        rowel_process::spawn_detached(command)?;
        let deadline = Instant::now() + RESUME_TIMEOUT;
        while Journal::is_interrupted(environment, &Journal::find_run(environment, id)?)? {
            if Instant::now() >= deadline {
                return Ok(AnswerOutcome::Interrupted);
            }
            std::thread::sleep(RESUME_POLL_INTERVAL);
        }
        Ok(AnswerOutcome::Resumed)
    }

    /// Cancels `run` permanently, and stops its process.
    pub fn cancel_workflow(&self, run: &str) -> Result<WorkflowRun> {
        Ok(rowel_workflow::cancel_run(&self.environment, run)?)
    }

    /// Lists the current project's runs, newest first.
    pub fn list_workflow_runs(&self) -> Result<Vec<WorkflowRun>> {
        Ok(rowel_workflow::list_runs(&self.environment)?)
    }

    /// Returns `run`, or the latest run if it is `None`, with its steps.
    pub fn load_workflow_trace(&self, run: Option<&str>) -> Result<RunTrace> {
        Ok(rowel_workflow::load_trace(&self.environment, run)?)
    }
}
