//! Codex CLI.

use std::path::PathBuf;

use http::HeaderMap;
use itertools::Itertools;
use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::{Json, JsonDocument};

use super::openclaw;
use crate::adapter::AgentAdapter;
use crate::client_config::{
    CHATGPT_BASE_PATH, ClientConfig, GatewayConnection, TOKEN_HEADER, TOKEN_VARIABLE,
};
use crate::client_profile::ClientProfile;
use crate::definition::AgentDefinition;
use crate::history_profile::{
    HistoryProfile, find_in_application_data, find_in_directories, find_in_home,
};
use crate::launch::{CommandSpec, LaunchError, LaunchOptions, ResumeTarget};
use crate::progress::AgentProgress;
use crate::state::{AgentStateProfile, StateDirectory, resolve_directory};

const METADATA_HEADER: &str = "x-codex-turn-metadata";

const EMBEDDED_HOMES: [&str; 5] = [
    "Library/Developer/Xcode/CodingAssistant/codex",
    "Library/Caches/JetBrains/*/aia/codex",
    ".cache/JetBrains/*/aia/codex",
    ".local/share/JetBrains/*/aia/codex",
    ".local/share/orca/codex-runtime-home/home",
];

const APPLICATION_HOMES: [&str; 3] = [
    "orca*/codex-runtime-home/home",
    "orca*/codex-accounts/*/home",
    "CodexBar/managed-codex-homes/*",
];

const OPENCLAW_HOMES: [&str; 3] = [
    "agents/*/agent/codex-home",
    "agents/*/agent/cli-auth/codex/*",
    "acpx/codex-home",
];

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "codex",
    adapter: &Codex,
    client: ClientProfile {
        needs_overflow_event: true,
        // After the first, Codex only reads its credential file again.
        rejections_before_renewal: 2,
        may_omit_hosted_tools: true,
        auxiliary_paths: &[
            "/alpha/search",
            "/images/edits",
            "/images/generations",
            "/live",
            "/memories/trace_summarize",
            "/realtime/calls",
        ],
        vendor_hosts: &["api.openai.com", "chatgpt.com"],
        user_agent_prefixes: &["codex"],
        marker_headers: &[METADATA_HEADER],
        // A subagent also sends the root session's ID.
        session_headers: &["thread-id", "session-id"],
        parent_session_headers: &["x-codex-parent-thread-id"],
        find_subagent_name: Some(find_subagent_name),
        ..ClientProfile::ANONYMOUS
    },
    state: AgentStateProfile {
        list_directories,
        marker_variables: &["CODEX_THREAD_ID", "CODEX_SANDBOX"],
        login_entries: &["auth.json", ".credentials.json"],
        is_own_credential: |_, name| name.starts_with("OPENAI_") || name.starts_with("CODEX_"),
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile {
        has_subscription_windows: true,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Codex;

/// A JSON string is a TOML string too.
fn quote_toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl AgentAdapter for Codex {
    fn supports_persona(&self, _: bool) -> bool {
        true
    }

    /// A resumed session reads `developer_instructions` again only when it is compacted.
    fn format_persona_update(&self, persona: &str) -> Option<String> {
        Some(format!(
            "<role_instructions>\nYour role is now the following. It replaces any role that earlier \
             instructions gave you.\n\n{persona}\n</role_instructions>"
        ))
    }

    fn get_model_prefix(&self) -> Option<&'static str> {
        Some("gpt-")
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
        let mut headers = gateway
            .headers
            .iter()
            .filter(|(_, value)| *value != gateway.token)
            .map(|(name, value)| format!("{name} = {}", quote_toml_string(value)));
        let provider = format!(
            "model_providers.rowel={{ {}, request_max_retries = 0, http_headers = {{ {} }} }}",
            list_provider_settings(gateway).join(", "),
            headers.join(", ")
        );
        spec.add_args(["-c", "model_provider=\"rowel\"", "-c", &provider]);
        spec.set_env(TOKEN_VARIABLE, &gateway.token);
        Ok(())
    }

    /// Codex is restricted by its own sandbox, not by a command allowlist.
    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        let sandbox = match launch.get_effective_permissions() {
            PermissionLevel::ReadOnly => "read-only",
            PermissionLevel::Edit => "workspace-write",
            PermissionLevel::Full => "danger-full-access",
        };
        spec.args.insert(0, "exec".into());
        spec.add_args([
            "--json",
            "--skip-git-repo-check",
            "--sandbox",
            sandbox,
            "-c",
            "approval_policy=\"never\"",
        ]);
        if launch
            .sandbox
            .is_some_and(|backend| !backend.allows_protected_path_siblings())
        {
            spec.set_env("CODEX_SQLITE_HOME", launch.temp_directory.display());
        }
        // Otherwise Codex retries a failed connection indefinitely.
        spec.add_args(["-c", "features.unbounded_connection_retries=false"]);
        spec.add_option(
            "-c",
            launch
                .persona
                .map(|persona| format!("developer_instructions={}", quote_toml_string(persona)))
                .as_deref(),
        );
        match launch.resume {
            Some(ResumeTarget::Session(id)) => spec.add_args(["resume", id]),
            Some(ResumeTarget::Last) => spec.add_args(["resume", "--last"]),
            None => {}
        }
        spec.add_args(["-"]);
        Ok(())
    }

    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        let item = event.get("item");
        match (event.get_type(), item.get_type()) {
            // These span a response or the whole turn.
            (_, "agent_message" | "reasoning" | "todo_list") => {}
            ("item.started", _) => progress.open_tool_call(item.get("id")),
            ("item.completed", _) => _ = progress.close_tool_call(item.get("id")),
            ("turn.completed" | "turn.failed", _) => progress.close_all_tool_calls(),
            _ => {}
        }
        match (event.get_type(), item.get_type()) {
            ("thread.started", _) => progress.set_session_id(event.get("thread_id")),
            ("item.completed", "agent_message") => {
                progress.record_message(&item.get("text").decode_string())
            }
            ("item.completed", "reasoning") => progress.clear_retry(),
            ("item.started", "command_execution") => progress.record_tool_call("shell", item),
            ("item.completed", "file_change") => {
                for change in item.get("changes").iter_items() {
                    progress.record_tool_call("edit", change);
                }
            }
            ("item.started", "mcp_tool_call") => {
                progress.record_tool_call(item.get("tool").as_raw_str(), item.get("arguments"))
            }
            // Successful runs emit these too.
            ("error", _) => progress.record_retry_message(&event.get("message").decode_string()),
            ("turn.failed", _) => progress.record_failure(
                event.get("error").get("message").decode_string(),
                Json::default(),
            ),
            ("turn.completed", _) => {
                progress.final_result = Some(Ok(()));
                progress.clear_retry();
            }
            _ => {}
        }
    }
}

fn find_subagent_name(headers: &HeaderMap) -> Option<String> {
    let metadata = JsonDocument::parse(headers.get(METADATA_HEADER)?.as_bytes()).ok()?;
    let path = metadata.get_root().get("agent_name").decode_string();
    path.rsplit('/').next().map(str::to_owned)
}

/// Returns the TOML key-value pairs of the gateway's entry in `model_providers`.
fn list_provider_settings(gateway: &GatewayConnection) -> Vec<String> {
    let base_url = match &gateway.vendor_url {
        // Codex selects the path and the format of a realtime call by the path of its base URL.
        Some(url) if url.ends_with(CHATGPT_BASE_PATH) => {
            format!("{}{CHATGPT_BASE_PATH}", gateway.url)
        }
        _ => gateway.format_openai_url(),
    };
    let mut settings = vec![
        // Under the name "OpenAI", Codex requests encrypted summaries, which no fallback can read.
        "name = \"rowel\"".to_owned(),
        format!("base_url = \"{base_url}\""),
        "wire_api = \"responses\"".to_owned(),
    ];
    if gateway.vendor_url.is_some() {
        settings.push("supports_standalone_web_search = true".to_owned());
    }
    if gateway.keeps_login {
        settings.push("requires_openai_auth = true".to_owned());
        settings.push(format!(
            "env_http_headers = {{ {TOKEN_HEADER} = \"{TOKEN_VARIABLE}\" }}"
        ));
    } else {
        settings.push(format!("env_key = \"{TOKEN_VARIABLE}\""));
    }
    settings
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    let provider = list_provider_settings(gateway).join("\n");
    ClientConfig::from_token(gateway).with_file(
        "~/.codex/config.toml",
        format!("model_provider = \"rowel\"\n\n[model_providers.rowel]\n{provider}"),
    )
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: resolve_directory(environment, "CODEX_HOME", ".codex"),
        settings: "config.toml hooks.json AGENTS.md hooks rules skills prompts plugins agents \
            packages",
        entries: "sessions/ log/ tmp/ .tmp/ shell_snapshots/ thread-writer-locks/ installation_id",
    }]
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let homes = environment
        .get_path_variable("CODEX_HOME")
        .into_iter()
        .chain([environment.home.join(".codex")]);
    let embedded = [
        find_in_home(environment, &EMBEDDED_HOMES),
        find_in_application_data(environment, &APPLICATION_HOMES),
        find_in_directories(&openclaw::list_state_roots(environment), &OPENCLAW_HOMES),
    ];
    homes
        .chain(embedded.concat())
        .flat_map(|home| [home.join("sessions"), home.join("archived_sessions")])
        .collect()
}
