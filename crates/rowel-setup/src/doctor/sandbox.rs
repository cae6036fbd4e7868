//! Checks which sandbox backend works.

use rowel_policy::Settings;
use rowel_process::sandbox::{BackendDetection, SandboxBackend};
use rowel_store::Environment;

use super::report::{CheckArea, DoctorCheck};

pub async fn check_sandbox(environment: &Environment, settings: &Settings) -> DoctorCheck {
    if !settings.sandbox.enabled {
        let detail = "`feature run` runs agents and checks with your full privileges";
        return CheckArea::Sandbox.report_warning(
            "disabled",
            detail,
            "remove `enabled = false` under [sandbox]",
        );
    }
    match SandboxBackend::detect_backend(environment).await {
        BackendDetection {
            backend: Some(backend),
            errors,
        } if errors.is_empty() => CheckArea::Sandbox.report_ok(backend, "confines `feature run`"),
        BackendDetection {
            backend: Some(backend),
            errors,
        } => CheckArea::Sandbox.report_ok(
            backend,
            format!("confines `feature run` ({})", errors.join("; ")),
        ),
        BackendDetection {
            backend: None,
            errors,
        } => CheckArea::Sandbox.report_warning(
            "none",
            format!("`feature run` refuses to start ({})", errors.join("; ")),
            "install bubblewrap, or set `enabled = false` under [sandbox]",
        ),
    }
}
