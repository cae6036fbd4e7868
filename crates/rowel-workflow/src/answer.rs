//! Records the answer to a paused run without resuming it.

use jiff::Timestamp;
use rowel_policy::Roles;
use rowel_store::state::JournalStatus;
use rowel_store::{DataDirectory, Environment, Journal, JournalId, StateDatabase};

use crate::action::Action;
use crate::definition::Workflow;
use crate::error::Error;
use crate::record::{RunProgress, StepKind, StepLabel, StepRecord, StepResult, WorkflowRunInput};
use crate::runs::{WorkflowRun, load_trace};
use crate::template::TemplateScope;
use crate::workflow_file::load_workflow;

/// Stores `answer` as the result of the step `question_key` of the run `id`, which is then
/// interrupted until it is resumed. A plain pause ignores `answer`.
///
/// Of any number of concurrent calls and resumptions, only one answers the question.
///
/// # Errors
///
/// Fails with [`Error::StaleQuestion`] unless the run is paused on that step. No error changes the
/// run.
pub fn record_answer(
    environment: &Environment,
    roles: &Roles,
    id: &JournalId,
    question_key: &str,
    answer: &str,
) -> Result<(), Error> {
    let entry = Journal::find_run(environment, id)?;
    let seen_progress = entry.progress.clone();
    let run = WorkflowRun::from_journal_entry(entry, environment)?;
    let mut progress = run.progress;
    let question = (progress.question.take())
        .filter(|question| run.status == JournalStatus::Paused && question.key == question_key)
        .ok_or_else(|| build_stale_error(environment, id, question_key))?;
    question.check_answer(answer)?;

    let state = StateDatabase::open(&DataDirectory::create_if_missing(environment)?)?;
    let input: WorkflowRunInput = Journal::decode_json(id, &state.get_journal_input(id)?)?;
    let scope = TemplateScope {
        run_id: id,
        variables: load_trace(environment, Some(id))?.variables,
        environment,
    };
    let workflow = load_workflow(&input, roles)?;
    let record = build_step_record(&workflow, &progress, question_key, &scope, answer);
    let to_error = |source| rowel_store::Error::InvalidRecord {
        id: id.clone(),
        source,
    };
    let record_json = serde_json::to_string(&record).map_err(to_error)?;
    let progress_json = serde_json::to_string(&progress).map_err(to_error)?;

    // The run's lock is not used, since `workflow cancel` signals its owner.
    let is_recorded = state.commit_durably(|| {
        let entry = state.find_journal_entry(&environment.get_project_key(), id)?;
        let is_pending = entry.is_some_and(|entry| {
            entry.status == JournalStatus::Paused && entry.progress == seen_progress
        });
        if is_pending {
            let now = Timestamp::now();
            state.start_step(id, question_key, now)?;
            state.finish_step(id, question_key, &record_json, now)?;
            state.set_journal_progress(id, &progress_json)?;
            state.set_journal_status(id, JournalStatus::Running, now)?;
        }
        Ok(is_pending)
    })?;
    if is_recorded {
        Ok(())
    } else {
        Err(build_stale_error(environment, id, question_key))
    }
}

/// Returns the record that the interpreter would store for the answered step `key`.
fn build_step_record(
    workflow: &Workflow,
    progress: &RunProgress,
    key: &str,
    scope: &TemplateScope,
    answer: &str,
) -> StepRecord {
    let state_id = &progress.final_state;
    let phases = (workflow.states.iter())
        .filter(|state| state.id == *state_id)
        .flat_map(|state| [("enter", &state.on_enter), ("exit", &state.on_exit)]);
    for (phase, steps) in phases {
        for (index, step) in steps.iter().enumerate() {
            if let Action::Prompt(prompt) = &step.action
                && progress.format_step_key(&format!("{phase}.{index}")) == key
            {
                let subject = step.action.format_summary(scope);
                return StepRecord {
                    label: StepLabel::new(state_id, step.kind.clone(), &subject),
                    effect: StepResult::from_assignment(&prompt.variable, answer.to_owned()),
                };
            }
        }
    }
    StepRecord {
        label: StepLabel::new(state_id, StepKind::Pause, ""),
        effect: StepResult::default(),
    }
}

/// Returns [`Error::StaleQuestion`], with the answer that the step `key` already has.
pub(super) fn build_stale_error(environment: &Environment, id: &JournalId, key: &str) -> Error {
    match load_trace(environment, Some(id)) {
        Ok(trace) => Error::StaleQuestion {
            run_id: id.to_string(),
            answer: (trace.steps.into_iter())
                .find(|step| step.key == key)
                .and_then(|step| step.effect?.assignments.into_values().next()),
        },
        Err(error) => error,
    }
}
