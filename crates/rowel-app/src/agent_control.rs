//! Use cases that intervene in a running agent. Each blocks until the run has responded, which
//! takes up to two seconds, or 30 if its process is suspended.

use rowel_dispatch::{RunCommand, send_run_command};
use rowel_store::state::AgentRun;

use crate::app::App;
use crate::error::Result;

impl App {
    /// Interrupts the agent of the run with the id prefix `run_id`, and resumes it with `text`
    /// added. Returns the run once the agent has been started again.
    ///
    /// A repeated `idempotency_key` has no second effect, and returns the first result.
    ///
    /// # Errors
    ///
    /// Fails if `text` has not reached the agent, and never will.
    pub fn steer_agent_run(
        &self,
        run_id: &str,
        text: &str,
        idempotency_key: Option<&str>,
    ) -> Result<AgentRun> {
        let command = RunCommand::Steer(text);
        let state = self.open_state()?;
        Ok(send_run_command(&state, run_id, command, idempotency_key)?)
    }

    /// Ends the run with the id prefix `run_id`, and returns it once its agent has exited.
    ///
    /// A repeated `idempotency_key` returns the first result.
    ///
    /// # Errors
    ///
    /// Fails if the run is unknown, or has ended for another reason.
    pub fn stop_agent_run(&self, run_id: &str, idempotency_key: Option<&str>) -> Result<AgentRun> {
        let command = RunCommand::Stop;
        let state = self.open_state()?;
        Ok(send_run_command(&state, run_id, command, idempotency_key)?)
    }
}
