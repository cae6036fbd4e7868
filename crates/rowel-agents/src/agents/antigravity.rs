//! Antigravity.

use std::path::{Path, PathBuf};

use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;
use serde_json::json;

use super::gemini;
use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection};
use crate::client_profile::ClientProfile;
use crate::definition::AgentDefinition;
use crate::history_profile::{HistoryProfile, LogEntryKind};
use crate::launch::{CommandSpec, LaunchError, LaunchOptions};
use crate::paths::{get_ancestor, get_file_name};
use crate::progress::AgentProgress;
use crate::state::{AgentStateProfile, StateDirectory};

/// The transcript that replaces `transcript.jsonl` where both exist.
pub const FULL_TRANSCRIPT_FILE: &str = "transcript_full.jsonl";

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "agy",
    adapter: &Antigravity,
    client: ClientProfile::ANONYMOUS,
    state: AgentStateProfile {
        list_directories,
        login_entries: &["antigravity-oauth-token"],
        // It shares Gemini CLI's directory.
        external_login_paths: &[".gemini"],
        is_own_credential: gemini::is_own_credential,
        uses_cloud: gemini::uses_cloud,
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile {
        classify_log_entry,
        timestamp_resolution_ms: 1_000,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Antigravity;

impl AgentAdapter for Antigravity {
    /// Antigravity has no known read-only option.
    fn get_min_permissions(&self) -> PermissionLevel {
        PermissionLevel::Edit
    }

    fn supports_gateway(&self) -> bool {
        false
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_option("--model", launch.model);
        Ok(())
    }

    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        // rowel enforces the timeout. Antigravity's default is five minutes.
        spec.add_args(["--output-format", "stream-json", "--print-timeout", "24h"]);
        spec.add_resume_args(launch.resume, "--conversation", "--continue");
        match launch.get_effective_permissions() {
            PermissionLevel::Full => spec.add_args(["--dangerously-skip-permissions"]),
            _ => spec.add_args(["--mode", "accept-edits"]),
        }
        spec.add_prompt_option("-p", launch.prompt)
    }

    fn configure_initial_prompt(
        &self,
        prompt: &str,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_prompt_option("--prompt-interactive", prompt)
    }

    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        let kind = event.get("event").as_raw_str();
        let body = event.get(kind).or(event);
        progress.set_session_id(body.get("conversation_id").or(event.get("conversation_id")));
        match kind {
            // A call that ends at once may be reported only in its final state.
            "step_update" if body.get("step_type").as_raw_str() == "tool" => {
                let index = body.get("step_index");
                if !progress.close_tool_call(index) {
                    let parameters = body.get("tool_info").get("parameters");
                    progress.record_tool_call(body.get("tool_name").as_raw_str(), parameters);
                }
                if body.get("state").as_raw_str() == "ACTIVE" {
                    progress.open_tool_call(index);
                }
            }
            "result"
                if body
                    .get("status")
                    .as_raw_str()
                    .eq_ignore_ascii_case("success") =>
            {
                progress.record_message(&body.get("response").decode_string());
                progress.final_result = Some(Ok(()));
            }
            "result" => progress.record_failure(
                body.get("error")
                    .get("message")
                    .or(body.get("error"))
                    .or(body.get("status"))
                    .decode_string(),
                Json::default(),
            ),
            _ => {}
        }
    }

    /// Antigravity reports success even after it has denied a tool that needs approval.
    fn parse_stderr_line(&self, line: &str, progress: &mut AgentProgress) {
        if line.contains("auto-denied") && progress.denied_tools.is_empty() {
            progress
                .denied_tools
                .push("a tool that needs approval".into());
        }
    }
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    let variables = vec![
        (gemini::BASE_URL_VARIABLE, gateway.url.clone()),
        (gemini::API_KEY_VARIABLE, gateway.token.clone()),
    ];
    ClientConfig::from_variables(variables).with_json_file(
        "~/.gemini/antigravity-cli/settings.json",
        json!({"modelProvider": "gemini"}),
    )
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: environment.home.join(".gemini/antigravity-cli"),
        settings: "settings.json mcp_config.json hooks.json plugins skills",
        entries: "brain/ conversations/",
    }]
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let products = ["-cli", "", "-ide", "-acp", "-backup"];
    let homes = products.map(|suffix| {
        environment
            .home
            .join(format!(".gemini/antigravity{suffix}"))
    });
    let homes = homes
        .into_iter()
        .chain([environment.get_config_home().join("antigravity")]);
    homes
        .flat_map(|home| [home.join("brain"), home.join("conversations")])
        .collect()
}

fn classify_log_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    match get_file_name(path) {
        "scratch" | "node_modules" | ".git" | "steps" => LogEntryKind::Other,
        _ if is_directory => LogEntryKind::Directory,
        FULL_TRANSCRIPT_FILE => LogEntryKind::Log,
        "transcript.jsonl" => {
            LogEntryKind::from_is_log(!path.with_file_name(FULL_TRANSCRIPT_FILE).exists())
        }
        name => LogEntryKind::from_is_log(
            name.ends_with(".db") && get_file_name(get_ancestor(path, 1)) == "conversations",
        ),
    }
}
