//! pi, and the parts that its forks share.

use std::num::NonZeroU32;

use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;
use serde_json::{Value, json};

use super::pi_log_roots::list_pi_roots;
use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection, TOKEN_VARIABLE};
use crate::client_profile::ClientProfile;
use crate::definition::AgentDefinition;
use crate::history_profile::HistoryProfile;
use crate::launch::{CommandSpec, LaunchError, LaunchOptions, escape_prompt_argument};
use crate::model_declaration::ModelDeclaration;
use crate::progress::{AgentProgress, join_text_blocks};
use crate::state::{AgentStateProfile, StateDirectory, resolve_directory};

pub(super) const LOGIN_ENTRIES: &[&str] = &["auth.json", "agent.db", "agent.db-wal"];

/// pi's own context window and output limit for a model that declares none.
const DEFAULT_TOKEN_LIMITS: (u32, u32) = (128_000, 16_384);

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "pi",
    adapter: &PiAdapter {
        // `--resume` opens a picker and exits with 0.
        session_option: "--session",
        read_tools: "read,grep,find,ls",
    },
    client: ClientProfile::ANONYMOUS,
    state: AgentStateProfile {
        list_directories: |environment| list_directories(environment, ".pi/agent"),
        login_entries: LOGIN_ENTRIES,
        is_own_credential: |query, name| query.is_vendor_key(name) || name.starts_with("PI_"),
        ..AgentStateProfile::DEFAULT
    },
    history: HistoryProfile::new(list_pi_roots),
    build_client_config,
};

/// The adapter of pi and its forks, which share their options and events.
pub(super) struct PiAdapter {
    /// The option that resumes a session by ID.
    pub session_option: &'static str,
    /// The tools that only read, separated by commas.
    pub read_tools: &'static str,
}

impl AgentAdapter for PiAdapter {
    fn supports_persona(&self, _: bool) -> bool {
        true
    }

    /// An extension adds the provider for this run, and leaves the user's own settings in force.
    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        let Some(gateway) = launch.gateway else {
            spec.add_option("--model", launch.model);
            return Ok(());
        };
        let id = launch.model.unwrap_or("auto");
        let mut models = build_models(gateway);
        for model in &mut models {
            model["compat"] = build_compat_options();
        }
        let provider = json!({
            "baseUrl": gateway.format_openai_url(), "api": "openai-completions", "apiKey": gateway.token,
            "headers": gateway.format_headers_as_json(), "models": models,
        });
        let extension = launch.write_temp_file(
            "rowel.js",
            format!("export default (pi) => pi.registerProvider(\"rowel\", {provider});"),
        )?;
        // OMP checks a --provider before it loads extensions.
        spec.add_args(["--extension", &extension, "--model", &format!("rowel/{id}")]);
        Ok(())
    }

    /// Neither agent has a command allowlist, so only full permissions include the shell tool.
    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_args(["--mode", "json", "-p"]);
        spec.add_resume_args(launch.resume, self.session_option, "--continue");
        if let Some(persona) = launch.persona {
            spec.add_args([
                "--append-system-prompt",
                &launch.write_temp_file("persona.md", persona)?,
            ]);
        }
        let read_tools = self.read_tools;
        match launch.get_effective_permissions() {
            PermissionLevel::ReadOnly => spec.add_args(["--tools", read_tools]),
            PermissionLevel::Edit => {
                spec.add_args(["--tools", &format!("{read_tools},edit,write")])
            }
            PermissionLevel::Full => {}
        }
        Ok(())
    }

    fn configure_initial_prompt(
        &self,
        prompt: &str,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.args.push(escape_prompt_argument(prompt)?);
        Ok(())
    }

    /// pi exits with 0 after an error, so the last message determines the outcome.
    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        let message = event.get("message");
        match (event.get_type(), message.get("stopReason").as_raw_str()) {
            ("session", _) => progress.set_session_id(event.get("id")),
            ("message_end", "error" | "aborted") => progress.record_failure(
                message.get("errorMessage").decode_string(),
                message.get("errorStatus"),
            ),
            ("message_end", reason) if message.get("role").as_raw_str() == "assistant" => {
                progress.record_message(&join_text_blocks(message.get("content")));
                progress.final_result = (reason != "toolUse").then_some(Ok(()));
            }
            ("message_update", _) => progress.clear_retry(),
            ("tool_execution_start", _) => {
                progress.record_tool_call(event.get("toolName").as_raw_str(), event.get("args"));
                progress.open_tool_call(event.get("toolCallId"));
            }
            ("tool_execution_end", _) => _ = progress.close_tool_call(event.get("toolCallId")),
            ("auto_retry_start", _) => {
                progress.record_retry_message(&event.get("errorMessage").decode_string());
                progress.set_retry_delay(event.get("delayMs"));
            }
            _ => {}
        }
    }
}

/// Returns the model options that make the agent send its session ID, and its prompt with the role
/// `system`, which every provider accepts.
fn build_compat_options() -> Value {
    json!({"sendSessionAffinityHeaders": true, "promptCacheSessionHeader": "x-grok-conv-id", "supportsDeveloperRole": false})
}

/// Returns the gateway's models in pi's format, which OMP and OpenClaw share.
pub(super) fn build_models(gateway: &GatewayConnection) -> Vec<Value> {
    let build_model = |model: &ModelDeclaration| {
        let (context, output) = model.get_token_limits().unwrap_or(DEFAULT_TOKEN_LIMITS);
        let context = model
            .capabilities
            .max_input
            .map_or(context, NonZeroU32::get);
        json!({
            "id": model.name, "name": model.name, "reasoning": model.has_reasoning(),
            "input": model.list_input_types(), "contextWindow": context, "maxTokens": output,
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
        })
    };
    gateway.models.iter().map(build_model).collect()
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    // Old versions of pi reference a variable as NAME and new ones as $NAME. All versions support
    // `!command`.
    build_models_config(
        gateway,
        "~/.pi/agent/models.json",
        &format!("!printenv {TOKEN_VARIABLE}"),
    )
}

/// Returns a configuration that adds the gateway to the models file at `path`.
pub(super) fn build_models_config(
    gateway: &GatewayConnection,
    path: &'static str,
    api_key: &str,
) -> ClientConfig {
    let provider = json!({
        "baseUrl": gateway.format_openai_url(),
        "api": "openai-completions",
        "apiKey": api_key,
        "models": build_models(gateway),
        "compat": build_compat_options(),
    });
    ClientConfig::from_token(gateway)
        .with_json_file(path, json!({"providers": {"rowel": provider}}))
        .with_note("Run it with --model rowel/auto.")
}

pub(super) fn list_directories(environment: &Environment, default: &str) -> Vec<StateDirectory> {
    vec![StateDirectory {
        path: resolve_directory(environment, "PI_CODING_AGENT_DIR", default),
        settings: "settings.json models.json config.yml models.yml mcp.json AGENTS.md extensions \
            hooks tools skills prompts",
        entries: "sessions/",
    }]
}
