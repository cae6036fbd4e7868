//! Starts and resumes runs.

use std::path::Path;

use rowel_dispatch::Dispatcher;
use rowel_store::state::{JournalKind, JournalStatus};
use rowel_store::{Environment, Journal};

use crate::answer::build_stale_error;
use crate::definition::Workflow;
use crate::error::Error;
use crate::event::WorkflowEvent;
use crate::interpreter::{Interpreter, ResumeInput};
use crate::record::{PendingPrompt, WorkflowRunInput};
use crate::runs::{self, WorkflowRun};
use crate::template::{Variables, validate_variable};
use crate::workflow_file::{load_workflow, read_source};

/// Starts a run of `file`, and returns when it ends, pauses or is cancelled.
pub async fn start_run(
    dispatcher: &Dispatcher,
    file: &Path,
    variables: Variables,
    on_event: &dyn Fn(WorkflowEvent),
) -> Result<WorkflowRun, Error> {
    let environment = &dispatcher.environment;
    for (name, value) in &variables {
        validate_variable(name, value).map_err(Error::InvalidVariable)?;
    }
    let source = read_source(environment, file)?;
    let mut input = WorkflowRunInput {
        file: file.to_owned(),
        source,
        variables,
        cwd: environment.cwd.clone(),
    };
    let workflow = load_workflow(&input, &dispatcher.settings.roles)?;
    for name in input
        .variables
        .keys()
        .filter(|name| !input.source.contains(*name))
    {
        on_event(WorkflowEvent::Warning(&format!(
            "{} does not reference the variable `{name}`",
            file.display()
        )));
    }
    // The defaults are recorded too, so that a secret among them is masked by its name when the run
    // ends.
    input.variables = workflow
        .defaults
        .clone()
        .into_iter()
        .chain(input.variables)
        .collect();
    let journal = Journal::create_run(environment, JournalKind::Workflow, &workflow.name, &input)?;
    execute_run(&workflow, input, None, journal, dispatcher, on_event).await
}

/// What the user gives to a run that resumes.
pub enum UserInput {
    /// The answer to the pending prompt.
    Answer(String),
    /// Ends a plain pause. A prompt stays pending.
    Proceed,
    /// Nothing: a paused run stays paused.
    None,
}

/// Resumes the run `id`, or the only paused or interrupted run.
pub async fn resume_run(
    dispatcher: &mut Dispatcher,
    id: Option<&str>,
    user_input: UserInput,
    on_event: &dyn Fn(WorkflowEvent),
) -> Result<WorkflowRun, Error> {
    let run = runs::find_run(&dispatcher.environment, id)?;
    if run.status.is_final() {
        return Err(rowel_store::Error::RunEnded {
            id: run.run_id,
            status: run.status,
        }
        .into());
    }
    let resume_input =
        build_resume_input(&run.run_id.to_string(), run.progress.question, user_input)?;
    let journal = Journal::resume_run(&dispatcher.environment, &run.run_id)?;
    if let Some(ResumeInput { key, .. }) = &resume_input {
        check_still_pending(&journal, &dispatcher.environment, key)?;
    }
    let input: WorkflowRunInput = journal.get_input()?;
    dispatcher.environment.cwd.clone_from(&input.cwd);
    execute_run(
        &load_workflow(&input, &dispatcher.settings.roles)?,
        input,
        resume_input,
        journal,
        dispatcher,
        on_event,
    )
    .await
}

fn build_resume_input(
    run_id: &str,
    pending_prompt: Option<PendingPrompt>,
    user_input: UserInput,
) -> Result<Option<ResumeInput>, Error> {
    match (pending_prompt, user_input) {
        (Some(pending), UserInput::Answer(answer)) => {
            pending.check_answer(&answer)?;
            Ok(Some(ResumeInput {
                key: pending.key,
                answer: Some(answer),
            }))
        }
        (None, UserInput::Answer(_)) => Err(Error::UnexpectedAnswer {
            run_id: run_id.to_owned(),
        }),
        (
            Some(PendingPrompt {
                key, prompt: None, ..
            }),
            UserInput::Proceed,
        ) => Ok(Some(ResumeInput { key, answer: None })),
        _ => Ok(None),
    }
}

/// Fails if another process answered the question `key` before `journal` was locked. A run that has
/// since paused on a later question stays paused.
fn check_still_pending(
    journal: &Journal,
    environment: &Environment,
    key: &str,
) -> Result<(), Error> {
    let run = WorkflowRun::from_journal_entry(journal.get_run()?, environment)?;
    match run.progress.question {
        Some(question) if question.key == key => return Ok(()),
        Some(_) => journal.end_run(JournalStatus::Paused)?,
        None => {}
    }
    Err(build_stale_error(environment, journal.id(), key))
}

async fn execute_run(
    workflow: &Workflow,
    input: WorkflowRunInput,
    resume_input: Option<ResumeInput>,
    journal: Journal,
    dispatcher: &Dispatcher,
    on_event: &dyn Fn(WorkflowEvent),
) -> Result<WorkflowRun, Error> {
    let states = workflow
        .states
        .iter()
        .map(|state| state.id.as_str())
        .collect();
    on_event(WorkflowEvent::RunStarted {
        workflow: &workflow.name,
        run_id: journal.id(),
        states,
    });
    dispatcher
        .attach_journal(&journal, |message| {
            on_event(WorkflowEvent::Warning(message))
        })
        .await?;
    Interpreter::new(
        workflow,
        input.variables,
        resume_input,
        &journal,
        dispatcher,
        on_event,
    )
    .run_workflow()
    .await?;
    let run = WorkflowRun::from_journal_entry(journal.get_run()?, &dispatcher.environment)?;
    Ok(WorkflowRun {
        interrupted: run.status == JournalStatus::Running,
        ..run
    })
}
