//! Launches one attempt of a job, and records its progress.

use jiff::Timestamp;
use rowel_agents::{AgentProgress, AttemptResult, ResumeTarget, get_adapter};
use rowel_core::redact_secrets;
use rowel_policy::{RoleId, assignment};
use rowel_store::state::AgentRun;

use crate::agent_process::AgentProcessRunner;
use crate::conversation::JobConversation;
use crate::error::Error;
use crate::fallback::FallbackRunner;
use crate::handoff::SessionOrigin;
use crate::job::DispatchEvent;
use crate::launcher::{LaunchMode, LaunchRequest};
use crate::resolution::{ExecutorCandidate, ResolvedExecutor};
use crate::supervisor::RunSupervisor;

const MAX_RETAINED_TOOL_CALL_COUNT: usize = 200;

/// The inputs of one attempt.
pub struct AttemptRequest<'a> {
    pub candidate: &'a ExecutorCandidate,
    pub resolved: &'a ResolvedExecutor,
    pub conversation: &'a JobConversation<'a>,
    pub has_fallback: bool,
}

impl FallbackRunner<'_> {
    /// Adds an attempt to `run` and its masked tool calls to `tool_calls`, and returns its result.
    ///
    /// The session ID is saved as soon as it is known, in case rowel is killed.
    pub async fn run_attempt(
        &self,
        request: &AttemptRequest<'_>,
        run: &mut AgentRun,
        supervisor: &mut RunSupervisor<'_>,
        tool_calls: &mut Vec<String>,
        on_event: &mut dyn FnMut(DispatchEvent),
    ) -> Result<AttemptResult, Error> {
        let candidate = request.candidate;
        let resume = request.conversation.resume.as_ref();
        let adapter = get_adapter(candidate.executor.agent);
        let role = request.resolved.role.as_ref();
        let requested_persona = self.find_persona(role);
        let persona =
            requested_persona.filter(|_| adapter.supports_persona(candidate.executor.gateway));
        let notice = match request.conversation.origin {
            SessionOrigin::EarlierJob => {
                persona.and_then(|persona| adapter.format_persona_update(persona))
            }
            SessionOrigin::ThisJob => {
                role.map(|role| assignment::format_role_notice(role, persona == requested_persona))
            }
        };
        let prompt = request.conversation.compose_prompt(notice);
        let temp_directory =
            tempfile::tempdir_in(self.directory).map_err(Error::map_io(format!(
                "create a temporary directory in {}",
                self.directory.display()
            )))?;
        let (mut command, spec) = self.launcher.build_command(&LaunchRequest {
            run,
            candidate,
            model: request.resolved.model.as_deref(),
            persona,
            isolation: self.job.isolation.as_ref(),
            temp_directory: temp_directory.path(),
            mode: LaunchMode::Headless {
                prompt: &prompt,
                resume,
            },
        })?;
        command.envs(self.job.env.iter().cloned());

        let resumed_session = match resume {
            Some(ResumeTarget::Session(id)) => Some(id.clone()),
            _ => None,
        };
        let index = run.attempts.len();
        run.attempts
            .push(candidate.create_attempt(spec.session_id.or(resumed_session)));
        supervisor.recorder.save_run(run);
        (supervisor.monitor).start_attempt(run, candidate.executor.gateway, &mut command);
        tracing::debug!(executor = candidate.name, model = request.resolved.model, permissions = %candidate.permissions, "starting an attempt");
        let mut on_progress = |progress: &mut AgentProgress, supervisor: &mut RunSupervisor| {
            if progress.session_id.is_some() && progress.session_id != run.attempts[index].session {
                run.attempts[index].session.clone_from(&progress.session_id);
                supervisor.recorder.save_run(run);
                supervisor.monitor.update_run(run);
            }
            for tool_call in progress.tool_calls.drain(..) {
                let tool_call = redact_secrets(&tool_call).into_owned();
                on_event(DispatchEvent::ToolCall(&tool_call));
                supervisor.recorder.record_tool_call(&tool_call);
                if tool_calls.len() == MAX_RETAINED_TOOL_CALL_COUNT {
                    tool_calls.remove(0);
                }
                tool_calls.push(tool_call);
            }
        };
        let process = AgentProcessRunner {
            adapter,
            stdin: if spec.has_prompt { "" } else { &prompt },
            has_fallback: request.has_fallback,
            cancellation: self.cancellation,
            inherited_lock: self.inherited_lock,
        };
        let run_process =
            process.run_process(command, temp_directory.path(), supervisor, &mut on_progress);
        let result = self
            .launcher
            .login_mirrors
            .run_with_periodic_sync(run_process)
            .await;
        if let Some(mirror) = &spec.home_mirror {
            mirror.write_back_changes();
        }
        let mut result = result.map_err(Error::map_io(format!("run {}", candidate.name)))?;
        on_progress(&mut result.progress, supervisor);
        run.attempts[index].ended = Some(Timestamp::now());
        run.attempts[index].outcome = Some(result.outcome);
        Ok(result)
    }

    /// Returns the job's persona, or else that of `role`, unless it is blank.
    fn find_persona(&self, role: Option<&RoleId>) -> Option<&str> {
        let find_role_persona = || {
            let (_, role) = self.launcher.settings.roles.find_role(role?.as_str())?;
            role.persona.as_deref()
        };
        self.job
            .persona
            .as_deref()
            .or_else(find_role_persona)
            .filter(|persona| !persona.trim().is_empty())
    }
}
