//! Any program that reads the prompt from stdin and writes its output to stdout.

use rowel_policy::FailureCause;
use rowel_wire::json::Json;

use crate::adapter::{AgentAdapter, OutputFormat};
use crate::client_config::TOKEN_VARIABLE;
use crate::launch::{CommandSpec, LaunchError, LaunchOptions};
use crate::progress::AgentProgress;

/// `EX_TEMPFAIL` of sysexits.
const QUOTA_EXIT_CODE: i32 = 75;

pub struct CustomCommand;

impl AgentAdapter for CustomCommand {
    fn get_output_format(&self) -> OutputFormat {
        OutputFormat::Plain
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        if let Some(model) = launch.model {
            spec.set_env("ROWEL_MODEL", model);
        }
        if let Some(gateway) = launch.gateway {
            spec.set_env("ROWEL_GATEWAY_URL", &gateway.url);
            spec.set_env(TOKEN_VARIABLE, &gateway.token);
        }
        Ok(())
    }

    fn configure_headless(
        &self,
        _: &LaunchOptions,
        _: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        Ok(())
    }

    fn parse_event(&self, _: Json, _: &mut AgentProgress) {}

    fn classify_exit_code(&self, code: i32) -> Option<FailureCause> {
        (code == QUOTA_EXIT_CODE).then_some(FailureCause::Quota)
    }
}
