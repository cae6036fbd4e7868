//! The progress events of a run.

use rowel_store::JournalId;

use crate::record::{StepLabel, StepResult};

/// A progress event of a run. Steps that are replayed from the journal emit none.
pub enum WorkflowEvent<'e> {
    /// The run has started or resumed.
    RunStarted {
        /// The workflow's name.
        workflow: &'e str,
        /// The ID of the run.
        run_id: &'e JournalId,
        /// The IDs of all states.
        states: Vec<&'e str>,
    },
    /// A problem that does not fail the run.
    Warning(&'e str),
    /// A step has started.
    StepStarted(&'e StepLabel),
    /// An event of an `agent.run` action.
    Agent(rowel_dispatch::DispatchEvent<'e>),
    /// A step has ended. The result is masked.
    StepEnded(&'e StepLabel, &'e StepResult),
}
