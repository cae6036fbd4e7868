use std::path::PathBuf;

use rowel_workflow::ValidationReport;

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::text;

/// Check a workflow's file, and run nothing
#[derive(clap::Args)]
pub struct Args {
    /// The workflow's YAML file
    file: PathBuf,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let validation = context.app.validate_workflow(&self.file)?;
        context.print_value(
            &validation,
            |out,
             ValidationReport {
                 file,
                 valid,
                 required_vars,
                 ..
             }| {
                let file = text::sanitize_line(&file.to_string_lossy());
                match (valid, required_vars.join(", ").as_str()) {
                    (false, _) => Ok(()),
                    (true, "") => writeln!(out, "{file} is valid."),
                    (true, names) => {
                        writeln!(out, "{file} is valid. A run needs --vars for: {names}.")
                    }
                }
            },
        )?;
        Ok(validation.into_result()?)
    }
}
