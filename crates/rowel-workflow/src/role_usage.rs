//! Finds the workflows that depend on a role.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rowel_policy::Roles;
use rowel_store::state::JournalKind;
use rowel_store::{Environment, Journal};

use crate::error::Error;
use crate::record::WorkflowRunInput;
use crate::runs::load_input_json;
use crate::validator::parse_workflow;
use crate::workflow_file::read_source;

/// Returns the path of a workflow that is valid with `old_roles` but not with `new_roles`.
///
/// Checks the copy that each unfinished run of the project keeps, and the current content of each
/// file that the project has run.
pub fn find_broken_workflow(
    environment: &Environment,
    old_roles: &Roles,
    new_roles: &Roles,
) -> Result<Option<PathBuf>, Error> {
    let is_broken = |source: &str| {
        parse_workflow(source, new_roles).is_err() && parse_workflow(source, old_roles).is_ok()
    };
    let mut checked_paths = BTreeSet::new();
    for run in Journal::list_runs(environment, JournalKind::Workflow, None)? {
        let input: WorkflowRunInput =
            Journal::decode_json(&run.id, &load_input_json(environment, &run.id)?)?;
        let path = input.cwd.join(&input.file);
        let is_file_broken = checked_paths.insert(path.clone())
            && read_source(environment, &path)
                .inspect_err(|error| tracing::debug!(%error, "skipping a workflow file"))
                .is_ok_and(|source| is_broken(&source));
        if is_file_broken || !run.status.is_final() && is_broken(&input.source) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
