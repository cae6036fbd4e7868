//! DeepSeek's dsh.

use std::path::{Path, PathBuf};

use http::HeaderMap;
use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;
use serde_json::json;

use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection};
use crate::client_profile::{ClientProfile, get_id_header};
use crate::definition::AgentDefinition;
use crate::history_profile::{HistoryProfile, LogEntryKind, find_in_application_data};
use crate::launch::{CommandSpec, LaunchError, LaunchOptions, ResumeTarget};
use crate::paths::get_file_name;
use crate::progress::AgentProgress;
use crate::state::{AgentStateProfile, StateDirectory, resolve_directory};

const SESSION_HEADER: &str = "x-deepseek-harness-session-id";

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "dsh",
    adapter: &Dsh,
    client: ClientProfile {
        vendor_hosts: &["api.deepseek.com"],
        user_agent_prefixes: &["deepseek-harness/"],
        session_headers: &[SESSION_HEADER],
        detect_subagent: Some(detect_subagent),
        unknown_fields: crate::UnknownFields::ProviderOptions,
        ..ClientProfile::ANONYMOUS
    },
    state: AgentStateProfile {
        list_directories,
        login_entries: &[".credentials.yaml", ".env"],
        is_own_credential: |_, name| name.starts_with("DEEPSEEK_") || name.starts_with("DSH_"),
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile {
        classify_log_entry,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Dsh;

impl AgentAdapter for Dsh {
    /// dsh runs in its default mode, which allows writes in the workspace.
    fn get_min_permissions(&self) -> PermissionLevel {
        PermissionLevel::Edit
    }

    fn get_model_prefix(&self) -> Option<&'static str> {
        Some("deepseek-")
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        if let Some(model) = launch.model {
            let patch = json!([{"id": "agent-default-model", "config": {"provider": "deepseek-official", "model": model}}]);
            spec.add_args(["--patch", &launch.write_temp_file("model.yml", patch)?]);
        }
        if let Some(gateway) = launch.gateway {
            spec.env.extend(build_gateway_variables(gateway));
        }
        Ok(())
    }

    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.args
            .splice(..0, ["--profile", "headless"].map(String::from));
        match launch.resume {
            Some(ResumeTarget::Session(id)) => spec.add_args(["--session-id", id]),
            Some(ResumeTarget::Last) => {
                return Err(LaunchError::LastSessionUnsupported);
            }
            None => {}
        }
        spec.add_args(["--json", "-"]);
        Ok(())
    }

    fn configure_initial_prompt(&self, _: &str, _: &mut CommandSpec) -> Result<(), LaunchError> {
        Err(LaunchError::InitialPromptUnsupported)
    }

    /// dsh writes errors to stderr, as `dsh: CODE: ...`.
    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        let text = event.get("text").decode_string();
        match event.get_type() {
            "session" => progress.set_session_id(event.get("sessionId").or(event.get("id"))),
            "text" => {
                progress.record_message(&text);
                progress.close_all_tool_calls();
            }
            "tool_call" => {
                progress.record_tool_call(
                    event.get("name").or(event.get("tool")).as_raw_str(),
                    event.get("arguments").or(event.get("input")),
                );
                progress.open_tool_call(Json::default());
            }
            "tool_result" => _ = progress.close_tool_call(Json::default()),
            "final" => {
                progress.record_message(&text);
                progress.final_result = Some(Ok(()));
            }
            _ => {}
        }
    }
}

/// dsh sends no parent header, but only a root session's ID starts with `session-`.
fn detect_subagent(headers: &HeaderMap, body: Json) -> bool {
    let session = body.get("dsh_session_log").get("session");
    if session.is_some() {
        session.get("origin").as_raw_str() == "subagent"
    } else {
        get_id_header(headers, SESSION_HEADER).is_some_and(|id| !id.starts_with("session-"))
    }
}

fn build_gateway_variables(gateway: &GatewayConnection) -> Vec<(&'static str, String)> {
    vec![
        ("DEEPSEEK_BASE_URL", gateway.url.clone()),
        ("DEEPSEEK_API_KEY", gateway.token.clone()),
    ]
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    ClientConfig::from_variables(build_gateway_variables(gateway)).with_note(
"dsh asks for DeepSeek's models by name: put \"deepseek-*\" in a provider's `models`, or under [aliases].")
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: resolve_directory(environment, "DSH_HOME", ".dsh"),
        settings: "settings.yaml skills",
        entries: "sessions/",
    }]
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let homes = environment
        .get_path_variable("DSH_HOME")
        .into_iter()
        .chain([environment.home.join(".dsh")]);
    let desktop_homes = find_in_application_data(
        environment,
        &["dsh-desktop/harness", "@deepseek-ai/dsh-desktop/harness"],
    );
    homes
        .chain(desktop_homes)
        .map(|home| home.join("sessions"))
        .collect()
}

fn classify_log_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    let name = get_file_name(path);
    if is_directory {
        LogEntryKind::Directory
    } else {
        LogEntryKind::from_is_log(name.starts_with("session.") && name.ends_with(".jsonl"))
    }
}
