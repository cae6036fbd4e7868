//! Checks the user and project settings files.

use std::path::PathBuf;

use rowel_policy::Settings;
use rowel_store::Environment;

use super::report::{CheckArea, DoctorCheck};

/// Checks both settings files. Returns the user settings merged with the project settings if those
/// are valid, or `None` if the user settings are invalid.
pub fn check_settings(
    environment: &Environment,
    checks: &mut Vec<DoctorCheck>,
) -> Option<Settings> {
    let mut record_result = |name, path: PathBuf, loaded: Result<Settings, rowel_store::Error>| {
        checks.push(match &loaded {
            Ok(_) if path.exists() => CheckArea::Settings.report_ok(name, path.display()),
            Ok(_) => CheckArea::Settings.report_ok(
                name,
                "no file, so the defaults apply; `rowel init` creates one",
            ),
            Err(error) => CheckArea::Settings.report_error(
                name,
                error,
                "fix the file, or rename it and run `rowel init`",
            ),
        });
        loaded.ok()
    };
    let user = record_result(
        "user",
        environment.get_settings_path(),
        rowel_store::load_settings(environment),
    )?;
    let path = environment.get_project_settings_path();
    match path.symlink_metadata() {
        Ok(file) if file.is_file() => {
            return record_result(
                "project",
                path,
                rowel_store::load_project_settings(environment, user.clone()),
            )
            .or(Some(user));
        }
        Ok(_) => checks.push(CheckArea::Settings.report_warning(
            "project",
            format!("{} is ignored", path.display()),
            "replace it with a regular file",
        )),
        Err(_) => {}
    }
    Some(user)
}
