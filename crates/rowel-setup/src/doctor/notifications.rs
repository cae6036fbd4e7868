//! Checks the targets of notifications, and sends nothing.

use rowel_policy::notify::NotifySettings;
use rowel_store::Environment;

use super::report::{CheckArea, DoctorCheck};

pub fn check_notification_targets(
    environment: &Environment,
    settings: &NotifySettings,
) -> Vec<DoctorCheck> {
    let command = settings.command.first().map(|program| {
        match rowel_process::find_program(program, &environment.with_cwd(&environment.home)) {
            Some(path) => CheckArea::Settings.report_ok("notify.command", path.display()),
            None => CheckArea::Settings.report_problem(
                "notify.command",
                format!("program `{program}` was not found"),
                "install it, or give its absolute path, with each argument as a string of its own",
            ),
        }
    });
    // The rest of the URL may be a credential.
    let url = settings.url.as_ref().map(|url| {
        let authority = url.split(['/', '?', '#']).nth(2).unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default();
        CheckArea::Settings.report_ok("notify.url", format!("posts to {host}"))
    });
    command.into_iter().chain(url).collect()
}
