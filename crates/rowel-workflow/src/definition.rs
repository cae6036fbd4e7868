//! The executable form of a validated workflow.

use rowel_store::state::JournalStatus;

use crate::action::{Action, TransitionGuard};
use crate::record::StepKind;
use crate::template::Variables;

pub struct Workflow {
    pub name: String,
    pub defaults: Variables,
    /// The variables that the caller must provide, each with the line of its first reference.
    pub required_variables: Vec<(String, u64)>,
    pub iteration_bound: u32,
    pub initial_state_index: usize,
    pub states: Vec<WorkflowState>,
}

pub struct WorkflowState {
    pub id: String,
    pub on_enter: Vec<StateAction>,
    pub pauses: bool,
    /// The status of a run that reaches this state. `None` if the state is not terminal.
    pub terminal_status: Option<JournalStatus>,
    pub transitions: Vec<Transition>,
    pub on_exit: Vec<StateAction>,
}

pub struct StateAction {
    pub kind: StepKind,
    pub action: Action,
    pub may_fail: bool,
}

pub struct Transition {
    pub guard: TransitionGuard,
    pub to: usize,
}
