//! Reads and validates a workflow file.

use std::path::{Path, PathBuf};

use rowel_policy::Roles;
use rowel_store::Environment;
use rowel_store::file::read_text;
use serde::Serialize;

use crate::definition::Workflow;
use crate::error::Error;
use crate::record::WorkflowRunInput;
use crate::validation_error::ValidationError;
use crate::validator::parse_workflow;

const MAX_FILE_BYTES: usize = 256 << 10;

/// The result of validating a workflow file.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ValidationReport {
    /// The path of the file.
    pub file: PathBuf,
    /// True if `problems` is empty.
    pub valid: bool,
    /// The validation errors, in line order.
    pub problems: Vec<ValidationError>,
    /// The variables without a default, which the caller of a run must provide.
    pub required_vars: Vec<String>,
}

impl ValidationReport {
    /// Returns [`Error::InvalidWorkflow`] if the file is invalid.
    pub fn into_result(self) -> Result<(), Error> {
        if self.valid {
            Ok(())
        } else {
            Err(Error::InvalidWorkflow {
                file: self.file,
                problems: self.problems,
            })
        }
    }
}

/// Parses and validates `file`. Fails only if it cannot be read.
pub fn validate_file(
    environment: &Environment,
    roles: &Roles,
    file: &Path,
) -> Result<ValidationReport, Error> {
    let (required, problems) = match parse_workflow(&read_source(environment, file)?, roles) {
        Ok(workflow) => (workflow.required_variables, Vec::new()),
        Err(problems) => (Vec::new(), problems),
    };
    let required_vars = required.into_iter().map(|(name, _)| name).collect();
    Ok(ValidationReport {
        file: file.to_owned(),
        valid: problems.is_empty(),
        problems,
        required_vars,
    })
}

/// Parses the workflow of a run, and checks that the run has all required variables.
pub fn load_workflow(
    WorkflowRunInput {
        file,
        source,
        variables,
        ..
    }: &WorkflowRunInput,
    roles: &Roles,
) -> Result<Workflow, Error> {
    let invalid = |problems| Error::InvalidWorkflow {
        file: file.clone(),
        problems,
    };
    let workflow = parse_workflow(source, roles).map_err(invalid)?;
    let missing = workflow
        .required_variables
        .iter()
        .filter(|(name, _)| !variables.contains_key(name));
    let problems = Vec::from_iter(missing.map(|(name, line)| ValidationError {
        line: *line,
        message: format!("${{vars.{name}}} has no value: set it in `vars` or with --vars"),
    }));
    if problems.is_empty() {
        Ok(workflow)
    } else {
        Err(invalid(problems))
    }
}

pub fn read_source(environment: &Environment, file: &Path) -> Result<String, Error> {
    read_text(&environment.resolve_path(file), MAX_FILE_BYTES).map_err(|error| {
        Error::UnreadableFile {
            file: file.to_owned(),
            error,
        }
    })
}
