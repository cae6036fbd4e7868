//! Interprets a workflow from its initial state. A resumed run starts there too, and replays
//! completed steps from the journal.

use rowel_dispatch::Dispatcher;
use rowel_store::Journal;
use rowel_store::state::JournalStatus;

use crate::action::{Action, DEFAULT_ANSWER_VARIABLE, PromptAction, TransitionGuard};
use crate::action_runner::ActionRunner;
use crate::definition::{StateAction, Workflow, WorkflowState};
use crate::error::Error;
use crate::event::WorkflowEvent;
use crate::record::{PendingPrompt, RunProgress, StepKind, StepLabel, StepRecord, StepResult};
use crate::template::{TemplateScope, Variables};

/// The user's input for the paused step `key`.
pub struct ResumeInput {
    pub key: String,
    pub answer: Option<String>,
}

/// Why a run stops before it succeeds.
enum HaltReason {
    Paused(PendingPrompt),
    Failed(String),
    Cancelled,
    JournalError(Error),
}

impl From<rowel_store::Error> for HaltReason {
    fn from(error: rowel_store::Error) -> Self {
        Self::JournalError(error.into())
    }
}

impl From<Error> for HaltReason {
    fn from(error: Error) -> Self {
        Self::JournalError(error)
    }
}

pub struct Interpreter<'m> {
    workflow: &'m Workflow,
    journal: &'m Journal,
    dispatcher: &'m Dispatcher,
    on_event: &'m dyn Fn(WorkflowEvent),
    resume_input: Option<ResumeInput>,
    scope: TemplateScope<'m>,
    state: &'m WorkflowState,
    transitions_taken: u32,
}

impl<'m> Interpreter<'m> {
    pub fn new(
        workflow: &'m Workflow,
        variables: Variables,
        resume_input: Option<ResumeInput>,
        journal: &'m Journal,
        dispatcher: &'m Dispatcher,
        on_event: &'m dyn Fn(WorkflowEvent),
    ) -> Self {
        let variables = workflow
            .defaults
            .clone()
            .into_iter()
            .chain(variables)
            .collect();
        let scope = TemplateScope {
            run_id: journal.id(),
            variables,
            environment: &dispatcher.environment,
        };
        let state = &workflow.states[workflow.initial_state_index];
        Self {
            workflow,
            journal,
            dispatcher,
            on_event,
            resume_input,
            scope,
            state,
            transitions_taken: 0,
        }
    }

    /// Runs until a terminal state, a pause, a failure or cancellation, and records the progress.
    pub async fn run_workflow(mut self) -> Result<(), Error> {
        let (status, reason, question) = match self.run_states().await {
            Ok(()) => (JournalStatus::Done, None, None),
            Err(HaltReason::Failed(reason)) => (JournalStatus::Failed, Some(reason), None),
            Err(HaltReason::Paused(question)) => (JournalStatus::Paused, None, Some(question)),
            // The status stays, but the record is masked if another process has cancelled the run.
            Err(HaltReason::Cancelled) => {
                return Ok(self.journal.end_run(JournalStatus::Running)?);
            }
            Err(HaltReason::JournalError(error)) => return Err(error),
        };
        tracing::info!(run_id = %self.scope.run_id, %status, "a workflow run stopped");
        self.journal.set_progress(&RunProgress {
            reason,
            question,
            ..self.get_progress()
        })?;
        Ok(self.journal.end_run(status)?)
    }

    async fn run_states(&mut self) -> Result<(), HaltReason> {
        loop {
            let state = self.state;
            let last_passed = self.run_instructions("enter", &state.on_enter).await?;
            // A prompt action already pauses the run.
            if state.pauses
                && !state
                    .on_enter
                    .iter()
                    .any(|step| matches!(step.action, Action::Prompt(_)))
            {
                self.wait_for_input("pause", self.create_label(StepKind::Pause, ""), None)
                    .await?;
            }
            match state.terminal_status {
                Some(JournalStatus::Done) => return Ok(()),
                Some(_) => {
                    return Err(HaltReason::Failed(format!(
                        "the run reached the failure state {}",
                        state.id
                    )));
                }
                None => {}
            }
            let next = self.select_transition(last_passed).await?;
            if self.transitions_taken >= self.workflow.iteration_bound {
                let bound = self.workflow.iteration_bound;
                return Err(HaltReason::Failed(format!(
                    "transition limit reached: iterationBound is {bound}"
                )));
            }
            self.run_instructions("exit", &state.on_exit).await?;
            self.run_step(
                "leave",
                self.create_label(StepKind::Transition, &next.id),
                async |_| Ok(StepResult::default()),
            )
            .await?;
            tracing::debug!(from = state.id, to = next.id, "taking a transition");
            self.state = next;
            self.transitions_taken += 1;
        }
    }

    /// Runs `instructions` in order. Returns true if the last one passed.
    async fn run_instructions(
        &mut self,
        phase: &str,
        instructions: &[StateAction],
    ) -> Result<bool, HaltReason> {
        let mut last_passed = true;
        for (
            index,
            StateAction {
                kind,
                action,
                may_fail,
            },
        ) in instructions.iter().enumerate()
        {
            let label = self.create_label(kind.clone(), &action.format_summary(&self.scope));
            match self
                .run_action(&format!("{phase}.{index}"), label, action)
                .await?
                .error
            {
                Some(error) if !may_fail => {
                    return Err(HaltReason::Failed(format!(
                        "{kind} failed in state {}: {error}",
                        self.state.id
                    )));
                }
                error => last_passed = error.is_none(),
            }
        }
        Ok(last_passed)
    }

    async fn run_action(
        &mut self,
        key_suffix: &str,
        label: StepLabel,
        action: &Action,
    ) -> Result<StepResult, HaltReason> {
        match action {
            Action::Shell(shell) => {
                self.run_step(key_suffix, label, async |runner| {
                    runner.run_shell_action(shell).await
                })
                .await
            }
            Action::Agent(run) if run.requires_diff => {
                // The snapshot is a separate step, so that changes made before a crash still count
                // after it.
                let snapshot_suffix = format!("{key_suffix}.before");
                let snapshot_label = self.create_label(StepKind::Snapshot, "of the work tree");
                let before = self
                    .run_step(&snapshot_suffix, snapshot_label, async |runner| {
                        runner.hash_tree(run).await
                    })
                    .await?;
                if before.error.is_some() {
                    return Ok(before);
                }
                self.run_step(key_suffix, label, async |runner| {
                    runner.run_agent_action(run, Some(&before.output)).await
                })
                .await
            }
            Action::Agent(run) => {
                self.run_step(key_suffix, label, async |runner| {
                    runner.run_agent_action(run, None).await
                })
                .await
            }
            Action::Prompt(prompt_action) => {
                self.wait_for_input(key_suffix, label, Some(prompt_action))
                    .await
            }
            Action::Note(message) => {
                self.run_step(key_suffix, label, async |runner| {
                    message
                        .render_text(runner.scope)
                        .map(|_| StepResult::default())
                })
                .await
            }
            Action::FileExists { path, negate } => {
                self.run_step(key_suffix, label, async |runner| {
                    runner.check_file_exists(path, *negate)
                })
                .await
            }
            Action::FileRead {
                path,
                variable,
                trim,
            } => {
                self.run_step(key_suffix, label, async |runner| {
                    runner.read_file(path, variable.as_deref(), *trim)
                })
                .await
            }
        }
    }

    async fn select_transition(
        &mut self,
        last_passed: bool,
    ) -> Result<&'m WorkflowState, HaltReason> {
        for (index, transition) in self.state.transitions.iter().enumerate() {
            let passes = match &transition.guard {
                TransitionGuard::Always => true,
                TransitionGuard::Never => false,
                TransitionGuard::ActionOk => last_passed,
                TransitionGuard::Shell(shell) => {
                    let key_suffix = format!("guard.{index}");
                    let label =
                        self.create_label(StepKind::Guard, &shell.format_summary(&self.scope));
                    match self
                        .run_step(&key_suffix, label, async |runner| {
                            runner.run_shell_action(shell).await
                        })
                        .await?
                    {
                        StepResult {
                            error: Some(error),
                            is_execution_error: true,
                            ..
                        } => {
                            return Err(HaltReason::Failed(format!(
                                "cannot evaluate a guard of state {}: {error}",
                                self.state.id
                            )));
                        }
                        result => result.error.is_none(),
                    }
                }
            };
            if passes {
                return Ok(&self.workflow.states[transition.to]);
            }
        }
        Err(HaltReason::Failed(
            "no-passing-transition: all guards evaluated to false".into(),
        ))
    }

    /// Pauses the run, unless this step has input or is already in the journal.
    async fn wait_for_input(
        &mut self,
        key_suffix: &str,
        label: StepLabel,
        prompt_action: Option<&PromptAction>,
    ) -> Result<StepResult, HaltReason> {
        let key = self.format_step_key(key_suffix);
        let resume_input = self
            .resume_input
            .take_if(|resume_input| resume_input.key == key);
        let is_pending =
            resume_input.is_none() && self.journal.get_step_value::<StepRecord>(&key)?.is_none();
        match self.render_prompt(key, prompt_action) {
            Ok(question) if is_pending => Err(HaltReason::Paused(question)),
            Err(error) if is_pending => {
                self.run_step(key_suffix, label, async |_| Err(error)).await
            }
            _ => {
                let variable =
                    prompt_action.map_or(DEFAULT_ANSWER_VARIABLE, |action| &action.variable);
                let answer = resume_input.and_then(|input| input.answer);
                let result = answer
                    .map(|answer| StepResult::from_assignment(variable, answer))
                    .unwrap_or_default();
                self.run_step(key_suffix, label, async |_| Ok(result)).await
            }
        }
    }

    fn render_prompt(
        &self,
        key: String,
        prompt_action: Option<&PromptAction>,
    ) -> Result<PendingPrompt, String> {
        let prompt = prompt_action
            .map(|prompt_action| prompt_action.prompt.render_text(&self.scope))
            .transpose()?;
        let choices = prompt_action
            .iter()
            .flat_map(|prompt_action| &prompt_action.choices)
            .map(|choice| choice.render_text(&self.scope));
        Ok(PendingPrompt {
            key,
            prompt,
            choices: choices.collect::<Result<_, _>>()?,
        })
    }

    /// Runs `action` as a journal step. A failed step is recorded as complete; only a cancelled one
    /// is repeated on resume.
    async fn run_step(
        &mut self,
        key_suffix: &str,
        label: StepLabel,
        action: impl AsyncFnOnce(&ActionRunner) -> Result<StepResult, String>,
    ) -> Result<StepResult, HaltReason> {
        let key = self.format_step_key(key_suffix);
        let cancellation = &self.dispatcher.cancellation;
        // Lets the signal handler run in a loop of steps that never yield.
        tokio::task::yield_now().await;
        if cancellation.is_cancelled() {
            return Err(HaltReason::Cancelled);
        }
        let execute = async || {
            self.journal.set_progress(&RunProgress {
                step: Some(label.clone()),
                ..self.get_progress()
            })?;
            tracing::debug!(key, kind = %label.kind, "running a step");
            (self.on_event)(WorkflowEvent::StepStarted(&label));
            let runner = ActionRunner {
                dispatcher: self.dispatcher,
                scope: &self.scope,
                on_event: self.on_event,
            };
            let result = action(&runner)
                .await
                .unwrap_or_else(StepResult::from_execution_error);
            if cancellation.is_cancelled() && result.error.is_some() {
                return Err(HaltReason::Cancelled);
            }
            (self.on_event)(WorkflowEvent::StepEnded(&label, &result.to_masked()));
            Ok(StepRecord {
                label,
                effect: result,
            })
        };
        let StepRecord { effect: result, .. } = self.journal.run_step(&key, execute).await?;
        self.scope.variables.extend(result.assignments.clone());
        Ok(result)
    }

    fn format_step_key(&self, key_suffix: &str) -> String {
        self.get_progress().format_step_key(key_suffix)
    }

    fn create_label(&self, kind: StepKind, subject: &str) -> StepLabel {
        StepLabel::new(&self.state.id, kind, subject)
    }

    fn get_progress(&self) -> RunProgress {
        RunProgress {
            final_state: self.state.id.clone(),
            transitions_taken: self.transitions_taken,
            ..RunProgress::default()
        }
    }
}
