//! Grok CLI.

use std::path::{Path, PathBuf};

use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;

use crate::adapter::{AgentAdapter, OutputFormat};
use crate::client_config::{ClientConfig, GatewayConnection, TOKEN_VARIABLE};
use crate::client_profile::ClientProfile;
use crate::definition::AgentDefinition;
use crate::history_profile::{HistoryProfile, LogEntryKind};
use crate::launch::{CommandSpec, LaunchError, LaunchOptions};
use crate::paths::get_file_name;
use crate::progress::AgentProgress;
use crate::state::{AgentStateProfile, StateDirectory, resolve_directory};

/// The log of one session.
pub const UPDATES_FILE: &str = "updates.jsonl";

/// The diagnostic log that all sessions share.
pub const UNIFIED_LOG_FILE: &str = "unified.jsonl";

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "grok",
    adapter: &Grok,
    client: ClientProfile {
        vendor_hosts: &["api.x.ai"],
        user_agent_prefixes: &["grok"],
        marker_headers: &["x-grok-req-id"],
        session_headers: &["x-grok-session-id", "x-grok-conv-id"],
        ..ClientProfile::ANONYMOUS
    },
    state: AgentStateProfile {
        list_directories,
        login_entries: &["auth.json"],
        is_own_credential: |_, name| name.starts_with("XAI_") || name.starts_with("GROK_"),
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile {
        classify_log_entry,
        timestamp_resolution_ms: 1_000,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Grok;

impl AgentAdapter for Grok {
    fn supports_persona(&self, _: bool) -> bool {
        true
    }

    fn supports_gateway(&self) -> bool {
        false
    }

    fn get_output_format(&self) -> OutputFormat {
        OutputFormat::Document
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_option("-m", launch.model);
        Ok(())
    }

    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_args(["--output-format", "json", "--no-auto-update"]);
        spec.add_resume_args(launch.resume, "-r", "-c");
        spec.args
            .extend(launch.persona.map(|persona| format!("--rules={persona}")));
        match launch.get_effective_permissions() {
            PermissionLevel::ReadOnly => spec.add_args(["--deny", "Edit", "--deny", "Write"]),
            PermissionLevel::Edit => spec.add_args(["--allow", "Edit", "--allow", "Write"]),
            PermissionLevel::Full => spec.add_args(["--always-approve"]),
        }
        spec.args.extend(
            launch
                .allowed_commands
                .iter()
                .flat_map(|command| ["--allow".to_owned(), format!("Bash({command}:*)")]),
        );
        spec.add_args([
            "--prompt-file",
            &launch.write_temp_file("prompt.md", launch.prompt)?,
        ]);
        spec.has_prompt = true;
        Ok(())
    }

    fn parse_event(&self, result: Json, progress: &mut AgentProgress) {
        progress.set_session_id(result.get("sessionId"));
        if result.get_type() == "error" {
            return progress.record_failure(result.get("message").decode_string(), Json::default());
        }
        // When a tool needs approval in headless mode, Grok stops and exits with 0.
        if result
            .get("stopReason")
            .as_raw_str()
            .eq_ignore_ascii_case("cancelled")
        {
            progress.needs_approval = true;
            progress
                .denied_tools
                .push("a tool that needs approval".into());
        }
        progress.record_message(&result.get("text").decode_string());
        progress.final_result = result.get("text").is_string().then_some(Ok(()));
    }
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    let content = format!(
        "[model.rowel]\nmodel = \"auto\"\nbase_url = \"{}\"\n\
         api_backend = \"chat_completions\"\nenv_key = \"{TOKEN_VARIABLE}\"",
        gateway.format_openai_url()
    );
    ClientConfig::from_token(gateway)
        .with_file("~/.grok/config.toml", content)
        .with_note("Run it with -m rowel.")
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: resolve_directory(environment, "GROK_HOME", ".grok"),
        settings: "config.toml hooks plugins skills bin",
        entries: "sessions/",
    }]
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let homes = environment
        .get_path_variable("GROK_HOME")
        .into_iter()
        .chain([environment.home.join(".grok")]);
    homes
        .flat_map(|home| {
            [
                home.join("sessions"),
                home.join("logs").join(UNIFIED_LOG_FILE),
            ]
        })
        .collect()
}

fn classify_log_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    if is_directory {
        LogEntryKind::Directory
    } else {
        LogEntryKind::from_is_log([UPDATES_FILE, UNIFIED_LOG_FILE].contains(&get_file_name(path)))
    }
}
