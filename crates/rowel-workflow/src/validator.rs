//! Validates a workflow's source, and builds its executable form.

use rowel_policy::Roles;
use rowel_store::state::JournalStatus;

use crate::action::{
    ACTION_KINDS, DEFAULT_ANSWER_VARIABLE, GUARD_KINDS, KindParserTable, TransitionGuard,
};
use crate::definition::{StateAction, Transition, Workflow, WorkflowState};
use crate::option_parser::{OptionParser, ValidationContext};
use crate::template::{Variables, validate_variable};
use crate::validation_error::{ValidationError, format_unknown_name};
use crate::yaml::{self, ErrorPolicy, SpannedString};

const DEFAULT_ITERATION_BOUND: u32 = 50;

/// Parses and validates `source`. The errors are in line order. A syntax or schema error is the
/// only one returned.
pub fn parse_workflow(source: &str, roles: &Roles) -> Result<Workflow, Vec<ValidationError>> {
    let file = &yaml::parse(source).map_err(|error| vec![error])?;
    let context = ValidationContext {
        source,
        roles,
        allowed_environment: &file.env.allow,
        assigned_variables: vec![DEFAULT_ANSWER_VARIABLE.to_owned()],
        referenced_variables: Vec::new(),
        errors: Vec::new(),
    };
    let mut validator = WorkflowValidator { file, context };
    let workflow = validator.build_workflow();
    let mut errors = validator.context.errors;
    errors.sort();
    errors.dedup();
    if errors.is_empty() {
        Ok(workflow)
    } else {
        Err(errors)
    }
}

struct WorkflowValidator<'r> {
    file: &'r yaml::StateMachine,
    context: ValidationContext<'r>,
}

impl WorkflowValidator<'_> {
    fn build_workflow(&mut self) -> Workflow {
        let file = self.file;
        let mut states: Vec<_> = file
            .states
            .iter()
            .map(|state| self.build_state(state))
            .collect();
        for (ids, terminal_status) in [
            (&file.terminal_states, JournalStatus::Done),
            (&file.failure_states, JournalStatus::Failed),
        ] {
            for id in ids {
                if let Some(index) = self.find_state_index(id) {
                    states[index].terminal_status = Some(terminal_status);
                }
            }
        }
        for yaml::Transition {
            from, to, guard, ..
        } in &file.transitions
        {
            let guard = guard
                .as_ref()
                .map_or(Some(TransitionGuard::Always), |guard| {
                    self.build_from_options("guard", GUARD_KINDS, &guard.kind, &guard.options)
                });
            if let (Some(from), Some(to), Some(guard)) = (
                self.find_state_index(from),
                self.find_state_index(to),
                guard,
            ) {
                states[from].transitions.push(Transition { guard, to });
            }
        }
        for (index, yaml::State { id, .. }) in file.states.iter().enumerate() {
            let has_transition = || {
                file.transitions
                    .iter()
                    .any(|transition| transition.from.value == id.value)
            };
            if self.find_state_index(id) != Some(index) {
                self.context
                    .report_error(id, format!("duplicate state `{}`", id.value));
            } else if states[index].terminal_status.is_none() && !has_transition() {
                self.context.report_error(
                    id,
                    format!(
                        "state `{}` is not terminal and has no outgoing transition",
                        id.value
                    ),
                );
            }
        }
        Workflow {
            name: file.name.clone(),
            defaults: self.build_defaults(),
            required_variables: self.list_required_variables(),
            iteration_bound: file.iteration_bound.unwrap_or(DEFAULT_ITERATION_BOUND),
            initial_state_index: self
                .find_state_index(&file.initial_state)
                .unwrap_or_default(),
            states,
        }
    }

    fn build_defaults(&mut self) -> Variables {
        let mut defaults = Variables::new();
        for (name, value) in &self.file.vars {
            if let Err(error) = validate_variable(&name.value, value) {
                self.context.report_error(name, error.to_string());
            }
            defaults.insert(name.value.clone(), value.clone());
            self.context.assigned_variables.push(name.value.clone());
        }
        defaults
    }

    fn list_required_variables(&self) -> Vec<(String, u64)> {
        let mut required: Vec<_> = self
            .context
            .referenced_variables
            .iter()
            .filter(|(name, _)| !self.context.assigned_variables.contains(name))
            .cloned()
            .collect();
        required.sort();
        required.dedup_by(|later, first| later.0 == first.0);
        required
    }

    fn build_state(&mut self, state: &yaml::State) -> WorkflowState {
        WorkflowState {
            id: state.id.value.clone(),
            on_enter: self.build_instructions(&state.on_enter),
            pauses: state.pause,
            terminal_status: None,
            transitions: Vec::new(),
            on_exit: self.build_instructions(&state.on_exit),
        }
    }

    fn build_instructions(&mut self, actions: &[yaml::Action]) -> Vec<StateAction> {
        let instructions = actions.iter().filter_map(
            |yaml::Action {
                 kind,
                 options,
                 on_error,
             }| {
                Some(StateAction {
                    kind: kind.value.clone().into(),
                    action: self.build_from_options("action", ACTION_KINDS, kind, options)?,
                    may_fail: on_error.unwrap_or(self.file.default_on_error)
                        == ErrorPolicy::Continue,
                })
            },
        );
        instructions.collect()
    }

    fn build_from_options<T>(
        &mut self,
        category: &str,
        kinds: KindParserTable<T>,
        kind: &SpannedString,
        options: &yaml::UntypedOptions,
    ) -> Option<T> {
        let Some((_, build)) = kinds.iter().find(|(name, _)| *name == kind.value) else {
            let known: Vec<_> = kinds.iter().map(|(name, _)| *name).collect();
            self.context
                .report_error(kind, format_unknown_name(category, &kind.value, &known));
            return None;
        };
        Some(OptionParser::parse_with(
            &mut self.context,
            kind,
            options,
            build,
        ))
    }

    fn find_state_index(&mut self, id: &SpannedString) -> Option<usize> {
        let ids = || self.file.states.iter().map(|state| state.id.value.as_str());
        let index = ids().position(|known| known == id.value);
        if index.is_none() {
            self.context.report_error(
                id,
                format_unknown_name("state", &id.value, &ids().collect::<Vec<_>>()),
            );
        }
        index
    }
}
