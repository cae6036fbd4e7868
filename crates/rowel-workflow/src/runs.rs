//! Lists, finds, cancels and traces the workflow runs of a project.

use jiff::Timestamp;

use rowel_store::state::{JournalKind, JournalStatus, JournaledRun};
use rowel_store::{Environment, Journal, JournalId, StateDatabase};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::Error;
use crate::record::{RunProgress, StepLabel, StepRecord, StepResult, WorkflowRunInput};
use crate::template::Variables;

/// One execution of a workflow.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowRun {
    /// The ID of the run.
    pub run_id: JournalId,
    /// The workflow's name.
    pub workflow: String,
    /// The stored status.
    pub status: JournalStatus,
    /// True if the status is `running`, but no process holds the run's lock.
    pub interrupted: bool,
    /// The current state and step.
    #[serde(flatten)]
    pub progress: RunProgress,
    /// When the run was created.
    pub started_at: Timestamp,
    /// `None` until the run has ended.
    pub ended_at: Option<Timestamp>,
}

/// A run with its steps.
#[derive(Serialize)]
pub struct RunTrace {
    /// The run.
    #[serde(flatten)]
    pub run: WorkflowRun,
    /// The masked values of the variables after the last finished step.
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
    /// The steps, in execution order.
    pub steps: Vec<TracedStep>,
}

/// One step of a [`RunTrace`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TracedStep {
    /// The journal key: the transition count, the state and the position in it.
    pub key: String,
    /// `None` if the step is unfinished and is not the current one.
    #[serde(flatten)]
    pub label: Option<StepLabel>,
    /// How many times the step was started.
    pub tries: u32,
    /// When the step started.
    pub started_at: Timestamp,
    /// `None` until the step has finished.
    pub ended_at: Option<Timestamp>,
    /// The masked result. `None` until the step has finished.
    #[serde(flatten)]
    pub effect: Option<StepResult>,
}

impl WorkflowRun {
    pub(super) fn from_journal_entry(
        run: JournaledRun,
        environment: &Environment,
    ) -> Result<Self, Error> {
        Ok(Self {
            interrupted: Journal::is_interrupted(environment, &run)?,
            progress: run
                .progress
                .map(|progress| Journal::decode_json(&run.id, &progress))
                .transpose()?
                .unwrap_or_default(),
            run_id: run.id,
            workflow: run.subject,
            status: run.status,
            started_at: run.started_at,
            ended_at: run.ended_at,
        })
    }
}

/// Returns the project's workflow runs, newest first.
pub fn list_runs(environment: &Environment) -> Result<Vec<WorkflowRun>, Error> {
    Journal::list_runs(environment, JournalKind::Workflow, None)?
        .into_iter()
        .map(|run| WorkflowRun::from_journal_entry(run, environment))
        .collect()
}

/// Returns the run with the ID prefix `id`, or the only paused or interrupted run if `id` is
/// `None`.
pub(super) fn find_run(environment: &Environment, id: Option<&str>) -> Result<WorkflowRun, Error> {
    let mut runs = list_runs(environment)?;
    runs.retain(|run| {
        id.map_or(
            run.interrupted || run.status == JournalStatus::Paused,
            |id| run.run_id.starts_with(id),
        )
    });
    match (runs.pop(), id) {
        (Some(run), _) if runs.is_empty() => Ok(run),
        (Some(_), None) => Err(Error::MissingRunId {
            run_count: runs.len() + 1,
        }),
        (Some(_), Some(prefix)) => Err(Error::AmbiguousRun {
            prefix: prefix.into(),
            match_count: runs.len() + 1,
        }),
        (None, Some(id)) => Err(rowel_store::Error::UnknownRun { id: id.into() }.into()),
        (None, None) => Err(Error::NoResumableRun),
    }
}

/// Cancels a run permanently, and signals the process that is executing it.
pub fn cancel_run(environment: &Environment, id: &str) -> Result<WorkflowRun, Error> {
    let id = find_run(environment, Some(id))?.run_id;
    Journal::cancel_run(environment, &id)?;
    find_run(environment, Some(&id))
}

/// Returns the JSON of the input of the run `id`.
pub(super) fn load_input_json(environment: &Environment, id: &JournalId) -> Result<String, Error> {
    Ok(StateDatabase::read_or_default(environment, |state| {
        state.get_journal_input(id)
    })?)
}

/// Returns the trace of the run `id`, or of the latest run. It is masked as the record is once the
/// run has ended, except for the key and the choices of the pending question.
pub fn load_trace(environment: &Environment, id: Option<&str>) -> Result<RunTrace, Error> {
    let mut run = match id {
        Some(_) => find_run(environment, id)?,
        None => list_runs(environment)?
            .into_iter()
            .next()
            .ok_or(Error::NoRuns)?,
    };
    let id = &run.run_id;
    let mut journal_steps = Journal::list_steps(environment, id)?;
    let input = Journal::decode_json(id, &load_input_json(environment, id)?)?;
    let mut values = vec![input, json!(run.progress)];
    values.extend((journal_steps.iter_mut()).map(|step| step.value.take().unwrap_or_default()));
    Journal::redact_values(&mut values);

    let WorkflowRunInput { mut variables, .. } = decode_value(id, &values[0])?;
    let masked: RunProgress = decode_value(id, &values[1])?;
    let mut steps = Vec::new();
    for (step, value) in journal_steps.into_iter().zip(&values[2..]) {
        let record: Option<StepRecord> = decode_value(id, value)?;
        let (label, effect) = record.map(|record| (record.label, record.effect)).unzip();
        variables.extend(effect.iter().flat_map(|effect| effect.assignments.clone()));
        steps.push(TracedStep {
            key: step.key,
            label: label.or_else(|| masked.step.clone()),
            tries: step.tries,
            started_at: step.started_at,
            ended_at: step.ended_at,
            effect,
        });
    }
    run.progress.reason = masked.reason;
    run.progress.step = masked.step;
    if let Some(question) = &mut run.progress.question {
        question.prompt = masked.question.and_then(|question| question.prompt);
    }
    Ok(RunTrace {
        run,
        variables,
        steps,
    })
}

fn decode_value<T: DeserializeOwned>(id: &JournalId, value: &Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|source| {
        let id = id.clone();
        rowel_store::Error::InvalidRecord { id, source }.into()
    })
}
