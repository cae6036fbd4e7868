//! Runs the attempts of a job: on its executors in order, and again when the supervisor resumes one.

use std::collections::VecDeque;
use std::path::Path;

use jiff::Timestamp;
use rowel_agents::{Account, AttemptResult, ResumeTarget};
use rowel_core::{StrExt, redact_secrets};
use rowel_history::History;
use rowel_policy::{AgentOutcome, RoleId, Settings};
use rowel_process::{CancellationToken, InheritedLock};
use rowel_store::StateDatabase;
use rowel_store::state::{AgentRun, RunAttempt};

use crate::attempt::AttemptRequest;
use crate::conversation::JobConversation;
use crate::error::Error;
use crate::handoff::{SessionOrigin, SessionSummary};
use crate::job::{DispatchEvent, Job, RunReport};
use crate::launcher::AgentLauncher;
use crate::model_selection::select_model;
use crate::resolution::{ExecutorCandidate, ExecutorResolution, ResolvedExecutor};
use crate::supervisor::{AttemptAlternatives, Intervention, NextAction, RunSupervisor};

const MAX_HANDOFF_OUTPUT_BYTES: usize = 4_000;
const MAX_NOTICE_BYTES: usize = 500;

/// Runs the attempts of one job.
pub struct FallbackRunner<'r> {
    pub launcher: AgentLauncher<'r>,
    pub state: &'r StateDatabase,
    pub cancellation: &'r CancellationToken,
    pub inherited_lock: &'r InheritedLock,
    pub job: &'r Job,
    /// The parent of the attempts' temporary directories.
    pub directory: &'r Path,
}

/// What a run carries from one attempt to the next.
struct RunState<'s> {
    candidate: &'s ExecutorCandidate,
    fallbacks: VecDeque<&'s ExecutorCandidate>,
    conversation: JobConversation<'s>,
    /// The latest tool calls of the current session, masked.
    tool_calls: Vec<String>,
    /// When the earliest cooldown that this run has started ends.
    earliest_retry: Option<Timestamp>,
}

impl RunState<'_> {
    /// Returns the index of the first fallback whose tier is above the current executor's.
    fn find_higher_tier(&self) -> Option<usize> {
        let tier = self.candidate.executor.tier;
        (self.fallbacks.iter()).position(|other| other.executor.tier > tier)
    }

    /// Makes the fallback at `index` the current executor, and discards those before it.
    fn advance_to_fallback(&mut self, index: usize) {
        if let Some(next) = self.fallbacks.drain(..=index).next_back() {
            self.candidate = next;
        }
    }
}

/// Describes `candidate` for `job`. `job.model` applies only to executors with the first executor's agent.
pub fn describe_candidate(
    settings: &Settings,
    job: &Job,
    resolution: &ExecutorResolution,
    candidate: &ExecutorCandidate,
) -> ResolvedExecutor {
    let mut resolved = resolution.describe_candidate(candidate);
    let has_first_agent = resolution
        .iter_usable_candidates()
        .next()
        .is_some_and(|first| first.executor.agent == candidate.executor.agent);
    resolved.model = match &job.model {
        Some(model) if has_first_agent => Some(model.clone()),
        _ => select_model(
            &candidate.extend_settings(settings),
            &candidate.executor,
            resolved.role.as_ref().map(RoleId::as_str),
        ),
    };
    resolved
}

impl FallbackRunner<'_> {
    /// Runs attempts on the usable executors of `resolution`, and adds them to `run`.
    pub async fn run_with_fallback(
        &self,
        resolution: &ExecutorResolution,
        previous_attempt: Option<RunAttempt>,
        run: &mut AgentRun,
        supervisor: &mut RunSupervisor<'_>,
        on_event: &mut dyn FnMut(DispatchEvent),
    ) -> Result<RunReport, Error> {
        let candidate = resolution.get_first_candidate()?;
        let mut state = RunState {
            candidate,
            fallbacks: resolution.iter_usable_candidates().skip(1).collect(),
            conversation: self.start_conversation(previous_attempt, candidate).await,
            tool_calls: Vec::new(),
            earliest_retry: None,
        };
        loop {
            let candidate = state.candidate;
            let resolved =
                describe_candidate(self.launcher.settings, self.job, resolution, candidate);
            if let Some(reason) = supervisor.find_stop_reason() {
                return Ok(RunReport::from_stop(run, resolved, reason));
            }
            if (run.attempts.last()).is_none_or(|attempt| attempt.executor != candidate.name) {
                on_event(DispatchEvent::Started {
                    resolved: &resolved,
                    run_id: &run.id,
                });
            }
            let request = AttemptRequest {
                candidate,
                resolved: &resolved,
                conversation: &state.conversation,
                has_fallback: !state.fallbacks.is_empty(),
            };
            let mut result = self
                .run_attempt(&request, run, supervisor, &mut state.tool_calls, on_event)
                .await?;
            if result.is_account_exhausted()
                && let Some(scope) = candidate.get_quota_scope()
            {
                (state.fallbacks).retain(|other| other.get_quota_scope().as_ref() != Some(&scope));
            }
            let alternatives = AttemptAlternatives {
                has_fallback: !state.fallbacks.is_empty(),
                has_higher_tier: state.find_higher_tier().is_some(),
                has_new_session: state.conversation.is_resumption(),
            };
            let conclusion = supervisor.end_attempt(run, &result, alternatives).await;
            let next_action = conclusion.next_action;
            let is_hung = conclusion.intervention == Some(Intervention::TimeOut { is_hung: true })
                && result.timed_out;
            amend_result(&mut result, &next_action, is_hung, &state.tool_calls);
            let attempt = (run.attempts.last_mut()).expect("`run_attempt` appends an attempt");
            attempt.outcome = Some(result.outcome);
            let retry_at = self.update_availability(candidate, attempt, &result);
            state.earliest_retry = retry_at.into_iter().chain(state.earliest_retry).min();
            tracing::debug!(executor = candidate.name, outcome = %result.outcome, exit_code = result.exit_code, signal = result.signal, ?next_action, "an attempt ended");

            if result.progress.has_response() {
                state.conversation.record_response();
            }
            if !matches!(next_action, NextAction::Resume | NextAction::Restart) {
                on_event(DispatchEvent::Ended {
                    executor: &candidate.name,
                    outcome: result.outcome,
                    error: result.error.as_deref(),
                    will_fall_back: matches!(
                        next_action,
                        NextAction::FallBack | NextAction::Escalate
                    ),
                });
            }
            if matches!(next_action, NextAction::End | NextAction::Stop(_)) {
                let report = RunReport {
                    resumes: state.earliest_retry.filter(|_| result.is_exhausted()),
                    is_hung: is_hung && next_action == NextAction::End,
                    stop_reason: match next_action {
                        NextAction::Stop(reason) => Some(reason),
                        _ => None,
                    },
                    instructions: state.conversation.get_added_instructions().to_vec(),
                    ..RunReport::from_result(run, resolved, result)
                };
                warn_of_denied_tools(&report, on_event);
                return Ok(report);
            }

            self.prepare_session(&mut state, &next_action, run, &result)
                .await;
            let mut notify = |notice: String| {
                let notice = redact_secrets(&notice);
                let notice = notice.truncate_end(MAX_NOTICE_BYTES);
                supervisor.recorder.record_notice(notice);
                on_event(DispatchEvent::Notice(notice));
            };
            let executor = &state.candidate.name;
            if let (AgentOutcome::Looping, Some(Intervention::BreakLoop(description))) =
                (result.outcome, conclusion.intervention)
            {
                notify(format!("{executor} is told of a loop: {description}"));
                state.conversation.set_loop_description(description);
            }
            for instruction in conclusion.instructions {
                notify(format!("{executor} is steered: {instruction}"));
                state.conversation.add_instruction(instruction);
            }
        }
    }

    /// Selects the session of the first attempt, which `candidate` makes.
    async fn start_conversation(
        &self,
        previous_attempt: Option<RunAttempt>,
        candidate: &ExecutorCandidate,
    ) -> JobConversation<'_> {
        let (resume, handoff) = match previous_attempt {
            Some(attempt) if self.is_resumable(&attempt, candidate) => {
                (attempt.session.map(ResumeTarget::Session), String::new())
            }
            Some(attempt) => {
                let origin = SessionOrigin::EarlierJob;
                let summary = SessionSummary::default();
                let handoff = self.build_handoff(&attempt, attempt.started, origin, summary);
                (None, handoff.await)
            }
            None => (
                self.job.resumes_last_session.then_some(ResumeTarget::Last),
                String::new(),
            ),
        };
        JobConversation::new(self.job, resume, handoff)
    }

    /// Selects the executor and the session that follow the last attempt of `run`.
    async fn prepare_session(
        &self,
        state: &mut RunState<'_>,
        next_action: &NextAction,
        run: &AgentRun,
        result: &AttemptResult,
    ) {
        let attempt = (run.attempts.last()).expect("`run_attempt` appends an attempt");
        let fallback_index = match next_action {
            NextAction::Resume => {
                return state.conversation.resume_session(attempt.session.clone());
            }
            NextAction::FallBack => Some(0),
            NextAction::Escalate => state.find_higher_tier(),
            NextAction::Restart | NextAction::End | NextAction::Stop(_) => None,
        };
        if let Some(index) = fallback_index {
            state.advance_to_fallback(index);
        }
        let output = result.output.read_tail(MAX_HANDOFF_OUTPUT_BYTES);
        let summary = SessionSummary::from_output(&std::mem::take(&mut state.tool_calls), &output);
        let handoff = self
            .build_handoff(attempt, run.started, state.conversation.origin, summary)
            .await;
        state.conversation.start_session(&handoff);
    }

    /// Returns true if `candidate` has the agent and the state directory of `attempt`, and so has
    /// its session.
    fn is_resumable(&self, attempt: &RunAttempt, candidate: &ExecutorCandidate) -> bool {
        let has_same_directory = |account: &Account| {
            let environment = self.launcher.environment;
            let previous = match self.launcher.settings.executors.get(&attempt.executor) {
                Some(executor) => {
                    Account::from_variables(account.agent, &executor.env, environment)
                }
                None => Account::from_environment(account.agent, environment),
            };
            previous.directory == account.directory
        };
        attempt.agent == candidate.executor.agent.as_str()
            && (attempt.executor == candidate.name
                || candidate.account.as_ref().is_none_or(has_same_directory))
    }

    /// Summarizes the session of `attempt` from its logs, which were modified after `since`, or from
    /// `output_summary` if they are unreadable or empty.
    async fn build_handoff(
        &self,
        attempt: &RunAttempt,
        since: Timestamp,
        origin: SessionOrigin,
        output_summary: SessionSummary,
    ) -> String {
        let loaded = self.load_session_summary(attempt, since).await;
        let mut summary = loaded.unwrap_or_else(|error| {
            tracing::debug!(executor = attempt.executor, %error, "cannot read the session log; using the captured output");
            SessionSummary::default()
        });
        if origin == SessionOrigin::ThisJob {
            summary = summary.without_prompts();
        }
        if summary.is_empty() {
            summary = output_summary;
        }
        summary.format_handoff(
            &attempt.executor,
            attempt.outcome.unwrap_or(AgentOutcome::Interrupted),
        )
    }

    async fn load_session_summary(
        &self,
        attempt: &RunAttempt,
        since: Timestamp,
    ) -> Result<SessionSummary, Error> {
        let Some(session) = attempt.session.clone() else {
            return Ok(SessionSummary::default());
        };
        let agent = attempt.agent.parse().ok();
        let environment = self.launcher.environment.clone();
        let settings = self.launcher.settings.clone();
        rowel_process::run_blocking(move || {
            let history = History::open(&environment, &settings)?;
            SessionSummary::from_session(&history, agent, &session, Some(since))
        })
        .await
    }
}

/// Adds what the supervisor knows about the end of an attempt to its `result`.
fn amend_result(
    result: &mut AttemptResult,
    next_action: &NextAction,
    is_hung: bool,
    tool_calls: &[String],
) {
    if let NextAction::Stop(reason) = next_action {
        result.outcome = AgentOutcome::Stopped;
        result.error = Some(reason.to_string());
    } else if is_hung && let Some(error) = &mut result.error {
        *error += &match tool_calls.last() {
            Some(tool_call) if result.progress.has_open_tool_call() => {
                format!(" in a tool call that did not return; the last was: {tool_call}")
            }
            _ => " in a tool call or request that did not return".to_owned(),
        };
    }
}

fn warn_of_denied_tools(report: &RunReport, on_event: &mut dyn FnMut(DispatchEvent)) {
    if report.outcome == AgentOutcome::Ok && !report.denied_tools.is_empty() {
        on_event(DispatchEvent::Warning(&format!(
            "{} finished, but was not allowed to use: {}",
            report.resolved.executor,
            report.denied_tools.join("; ")
        )));
    }
}
