//! Gemini CLI.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rowel_policy::FailureCause;
use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;
use serde_json::{Value, json};

use super::openclaw;
use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection};
use crate::client_profile::ClientProfile;
use crate::definition::AgentDefinition;
use crate::history_profile::{HistoryProfile, LogEntryKind, find_in_directories, find_in_home};
use crate::home_mirror::HomeMirror;
use crate::launch::{CommandSpec, LaunchError, LaunchOptions};
use crate::paths::get_file_name;
use crate::progress::AgentProgress;
use crate::state::{
    AgentStateProfile, CloudProvider, CredentialContext, StateDirectory, resolve_directory,
};

pub(super) const BASE_URL_VARIABLE: &str = "GOOGLE_GEMINI_BASE_URL";
pub(super) const API_KEY_VARIABLE: &str = "GEMINI_API_KEY";
const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const API_KEY_AUTH_TYPE: &str = "gemini-api-key";

/// The first is the directory of Gemini CLI in its own sandbox on macOS.
const EMBEDDED_HOMES: [&str; 2] = [
    ".cache/.gemini",
    "Library/Developer/Xcode/CodingAssistant/gemini/.gemini",
];

const OPENCLAW_HOMES: [&str; 1] =
    ["agents/*/agent/cli-runtimes/google-gemini-cli/profiles/*/.gemini"];

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "gemini",
    adapter: &Gemini,
    client: ClientProfile {
        vendor_hosts: &["generativelanguage.googleapis.com"],
        user_agent_prefixes: &["GeminiCLI"],
        ..ClientProfile::ANONYMOUS
    },
    state: AgentStateProfile {
        list_directories,
        marker_variables: &["GEMINI_CLI"],
        login_entries: &[
            "oauth_creds.json",
            "gemini-credentials.json",
            "mcp-oauth-tokens.json",
            ".env",
        ],
        is_own_credential,
        uses_cloud,
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile {
        classify_log_entry,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Gemini;

/// Gemini CLI uses a gateway only if its settings select API key authentication, and has no option
/// for that. This gives it a temporary home of symlinks to its files, in which only the settings
/// differ.
fn select_api_key_auth(launch: &LaunchOptions, spec: &mut CommandSpec) -> Result<(), LaunchError> {
    let home = resolve_directory(launch.environment, HOME_VARIABLE, "");
    let directory = home.join(".gemini");
    let settings_path = directory.join("settings.json");
    let text = fs::read_to_string(&settings_path).unwrap_or_else(|_| "{}".into());
    let mut settings = match serde_json::from_str::<Value>(&text) {
        Ok(settings) if settings["security"]["auth"]["selectedType"] == API_KEY_AUTH_TYPE => {
            return Ok(());
        }
        Ok(settings) if settings.is_object() => settings,
        _ if text.contains(API_KEY_AUTH_TYPE) => return Ok(()),
        _ => {
            return Err(LaunchError::InvalidSettings {
                path: settings_path,
                key: "security.auth.selectedType",
                value: API_KEY_AUTH_TYPE,
            });
        }
    };
    let to_object = |value: &Value| Value::Object(value.as_object().cloned().unwrap_or_default());
    let mut security = to_object(&settings["security"]);
    let mut auth = to_object(&security["auth"]);
    auth["selectedType"] = json!(API_KEY_AUTH_TYPE);
    security["auth"] = auth;
    settings["security"] = security;

    // The session logs are written here, and must outlive the run.
    fs::create_dir_all(directory.join("tmp"))?;
    let mirror =
        HomeMirror::create_mirror(directory, launch.temp_directory.join(".gemini"), settings)?;
    // A sandbox protects the settings from the agent.
    spec.home_mirror = launch.sandbox.is_none().then_some(mirror);
    symlink(home.join(".agents"), launch.temp_directory.join(".agents"))?;
    spec.set_env(HOME_VARIABLE, launch.temp_directory.display());
    Ok(())
}

impl AgentAdapter for Gemini {
    /// Gemini CLI's option would replace the whole system prompt, so the gateway adds the persona.
    fn supports_persona(&self, has_gateway: bool) -> bool {
        has_gateway
    }

    fn get_model_prefix(&self) -> Option<&'static str> {
        Some("gemini-")
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_option("-m", launch.model);
        let Some(gateway) = launch.gateway else {
            return Ok(());
        };
        select_api_key_auth(launch, spec)?;
        spec.env.extend(build_gateway_variables(gateway));
        Ok(())
    }

    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        let mode = match launch.get_effective_permissions() {
            PermissionLevel::ReadOnly => "default",
            PermissionLevel::Edit => "auto_edit",
            PermissionLevel::Full => "yolo",
        };
        if launch.sandbox.is_some() {
            spec.set_env("GEMINI_SANDBOX", "false");
        }
        spec.add_args(["-o", "stream-json", "--skip-trust", "--approval-mode", mode]);
        spec.add_resume_args(launch.resume, "--resume", "--resume latest");
        spec.args.extend(
            launch
                .allowed_commands
                .iter()
                .map(|command| format!("--allowed-tools=run_shell_command({command})")),
        );
        Ok(())
    }

    fn configure_initial_prompt(
        &self,
        prompt: &str,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_prompt_option("--prompt-interactive", prompt)
    }

    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        progress.set_session_id(event.get("session_id"));
        let error = event.get("error");
        match event.get_type() {
            "message" if event.get("role").as_raw_str() == "assistant" => {
                progress.record_message_chunk(&event.get("content").decode_string())
            }
            "tool_use" => {
                progress
                    .record_tool_call(event.get("tool_name").as_raw_str(), event.get("parameters"));
                progress.open_tool_call(event.get("tool_id"));
                progress.final_message.clear();
            }
            "tool_result" => {
                progress.close_tool_call(event.get("tool_id"));
                if matches!(error.get_type(), "policy_violation" | "tool_not_registered") {
                    let message = error.get("message").decode_string();
                    let first_line = message.lines().next().unwrap_or_default();
                    progress.denied_tools.push(first_line.to_owned());
                }
            }
            "result" if event.get("status").as_raw_str() == "success" => {
                progress.final_result = Some(Ok(()))
            }
            "result" => {
                progress.record_failure(error.get("message").decode_string(), Json::default())
            }
            _ => {}
        }
    }

    fn parse_stderr_line(&self, line: &str, progress: &mut AgentProgress) {
        if line.starts_with("Attempt ") && line.contains(" failed") {
            progress.record_retry_message(line);
        }
    }

    /// The exit code is an HTTP status modulo 256, or 41 for a missing login.
    fn classify_exit_code(&self, code: i32) -> Option<FailureCause> {
        match code {
            41 => Some(FailureCause::Auth),
            _ => FailureCause::from_http_exit_code(code),
        }
    }
}

fn build_gateway_variables(gateway: &GatewayConnection) -> Vec<(&'static str, String)> {
    let mut variables = vec![(BASE_URL_VARIABLE, gateway.url.clone())];
    if let Some(headers) = gateway.format_headers_as_text(",") {
        variables.push(("GEMINI_CLI_CUSTOM_HEADERS", headers));
    }
    if !gateway.keeps_login {
        variables.push((API_KEY_VARIABLE, gateway.token.clone()));
    }
    variables
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    ClientConfig::from_variables(build_gateway_variables(gateway)).with_json_file(
        "~/.gemini/settings.json",
        json!({"security": {"auth": {"selectedType": API_KEY_AUTH_TYPE}}}),
    )
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: resolve_directory(environment, HOME_VARIABLE, "").join(".gemini"),
        settings: "settings.json trustedFolders.json GEMINI.md .env hooks commands extensions \
            policies skills agents",
        entries: "tmp/ history/",
    }]
}

pub(super) fn is_own_credential(_: &CredentialContext, name: &str) -> bool {
    name.starts_with("GEMINI_") || name.starts_with("GOOGLE_")
}

pub(super) fn uses_cloud(query: &CredentialContext, cloud: CloudProvider) -> bool {
    cloud == CloudProvider::GoogleCloud
        && (query.is_enabled("GOOGLE_GENAI_USE_VERTEXAI")
            || query.settings_text.contains("vertex-ai"))
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let homes = environment
        .get_path_variable("GEMINI_CLI_HOME")
        .into_iter()
        .chain([environment.home.clone()]);
    let embedded = [
        find_in_home(environment, &EMBEDDED_HOMES),
        find_in_directories(&openclaw::list_state_roots(environment), &OPENCLAW_HOMES),
    ];
    homes
        .map(|home| home.join(".gemini"))
        .chain(embedded.concat())
        .map(|home| home.join("tmp"))
        .collect()
}

fn classify_log_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    let name = get_file_name(path);
    let is_in_chats = || find_chats_directory(path).is_some() || name.starts_with("session-");
    match name {
        "bin" | "tool-outputs" | "checkpoints" => LogEntryKind::Other,
        _ if is_directory => LogEntryKind::Directory,
        _ => LogEntryKind::from_is_log(
            (name.ends_with(".jsonl") || name.ends_with(".json")) && is_in_chats(),
        ),
    }
}

/// Returns the `chats` directory that contains `log`, if any.
pub fn find_chats_directory(log: &Path) -> Option<&Path> {
    log.ancestors()
        .skip(1)
        .take(4)
        .find(|directory| get_file_name(directory) == "chats")
}
