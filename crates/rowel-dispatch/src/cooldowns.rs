//! Records what an attempt has shown about its executor and its account.

use jiff::Timestamp;
use rowel_agents::AttemptResult;
use rowel_policy::{AgentOutcome, Cooldown, FailedAttempt, FailureCause};
use rowel_store::state::RunAttempt;

use crate::accounts::save_reported_windows;
use crate::error::Error;
use crate::executor_resolver::ExecutorResolver;
use crate::fallback::FallbackRunner;
use crate::launcher::AgentLauncher;
use crate::resolution::ExecutorCandidate;

impl FallbackRunner<'_> {
    /// Updates the cooldowns and the quota after `attempt`. Returns when to retry its executor, if
    /// a cooldown started. A failure of the database does not affect the attempt's result.
    pub fn update_availability(
        &self,
        candidate: &ExecutorCandidate,
        attempt: &RunAttempt,
        result: &AttemptResult,
    ) -> Option<Timestamp> {
        let executor = &attempt.executor;
        let retry_at = self
            .update_cooldown(attempt, result)
            .unwrap_or_else(|error| {
                tracing::warn!(executor, %error, "cannot update the cooldown of an executor");
                None
            });
        if let Err(error) = self.update_account(candidate, attempt, result) {
            tracing::warn!(executor, %error, "cannot update the cooldowns of an account");
        }
        retry_at
    }

    /// Starts or clears the executor's cooldown. Returns when to retry it, if a cooldown started.
    fn update_cooldown(
        &self,
        attempt: &RunAttempt,
        result: &AttemptResult,
    ) -> Result<Option<Timestamp>, Error> {
        let executor = &attempt.executor;
        let previous = self
            .state
            .list_cooldowns()?
            .into_iter()
            .find(|(name, _)| name == executor)
            .map(|(_, cooldown)| cooldown);
        match result.outcome {
            AgentOutcome::Ok
                if previous
                    .is_some_and(|previous| previous.started_after_cooldown(attempt.started)) =>
            {
                tracing::debug!(executor, "clearing a cooldown");
                self.state.set_cooldown(executor, None)?;
                Ok(None)
            }
            AgentOutcome::Exhausted(cause) if cause.triggers_cooldown() && !result.timed_out => {
                let resets_at = result
                    .progress
                    .limit_reset_seconds
                    .filter(|_| matches!(cause, FailureCause::Quota | FailureCause::RateLimit))
                    .and_then(|second| Timestamp::from_second(second).ok())
                    .filter(|&time| time > attempt.started);
                // A `Quota` cooldown applies to every executor of the account.
                let cause = match cause {
                    FailureCause::Quota if !result.is_account_exhausted() => {
                        FailureCause::RateLimit
                    }
                    cause => cause,
                };
                let failure = FailedAttempt {
                    cause,
                    started_at: attempt.started,
                    ended_at: Timestamp::now(),
                    resets_at,
                };
                let cooldown = Cooldown::from_failure(
                    previous,
                    failure,
                    self.launcher.settings.fallback.get_executor_backoff(),
                );
                tracing::debug!(executor, %cause, until = %cooldown.until, "starting a cooldown");
                self.state.set_cooldown(executor, Some(cooldown))?;
                Ok(Some(cooldown.get_next_probe_time()))
            }
            _ => Ok(None),
        }
    }

    /// Saves the quota that the agent reported. After a success, clears the quota cooldowns of the
    /// executors that share the account.
    fn update_account(
        &self,
        candidate: &ExecutorCandidate,
        attempt: &RunAttempt,
        result: &AttemptResult,
    ) -> Result<(), Error> {
        // The gateway records the quota itself, and the agent may have seen another route's.
        let Some(account) = candidate
            .account
            .as_ref()
            .filter(|_| !candidate.executor.gateway)
        else {
            return Ok(());
        };
        save_reported_windows(self.state, account, &result.progress);
        if result.outcome == AgentOutcome::Ok {
            let AgentLauncher {
                environment,
                settings,
                ..
            } = self.launcher;
            let resolver =
                ExecutorResolver::new(environment, settings, self.state.list_cooldowns()?);
            for (name, cooldown) in resolver.iter_quota_cooldowns(candidate.get_quota_scope()) {
                if cooldown.started_after_cooldown(attempt.started) {
                    self.state.set_cooldown(name, None)?;
                }
            }
        }
        Ok(())
    }
}
