//! Claude Code.

use std::path::{Path, PathBuf};

use http::HeaderMap;
use itertools::Itertools;
use rowel_policy::FailureCause;
use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_wire::json::Json;
use serde_json::{Value, json};

use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection};
use crate::client_profile::{ClientProfile, get_id_header};
use crate::definition::AgentDefinition;
use crate::history_profile::{
    HistoryProfile, LogEntryKind, find_in_application_data, find_in_home,
};
use crate::launch::{CommandSpec, LaunchError, LaunchOptions};
use crate::paths::get_file_name;
use crate::progress::{AgentError, AgentProgress, format_tool_call, join_text_blocks};
use crate::state::{
    AgentStateProfile, CloudProvider, CredentialContext, RenewableLoginFile, StateDirectory,
    resolve_directory,
};

const CONFIG_DIRECTORY_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const LOGIN_FILE: &str = ".credentials.json";
const SESSION_HEADER: &str = "x-claude-code-session-id";

/// Claude Desktop's Cowork has a directory for each session. `audit.jsonl` beside it is a partial
/// copy.
const COWORK_HOMES: [&str; 2] = [
    "Claude*/local-agent-mode-sessions/*/*/*/.claude",
    "Claude*/local-agent-mode-sessions/*/*/agent/*/.claude",
];

const EMBEDDED_HOMES: [&str; 4] = [
    "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig",
    ".cc-mirror/*/config",
    ".ccs/instances/*",
    ".ccs/shared/context-groups/*",
];

pub(crate) static DEFINITION: AgentDefinition = AgentDefinition {
    program: "claude",
    adapter: &Claude,
    client: ClientProfile {
        vendor_hosts: &["api.anthropic.com"],
        user_agent_prefixes: &["claude-cli/", "claude-code/"],
        marker_headers: &[SESSION_HEADER],
        subagent_id_headers: &["x-claude-code-agent-id"],
        session_headers: &[SESSION_HEADER],
        find_subagent_name: Some(find_subagent_name),
        ..ClientProfile::ANONYMOUS
    },
    state: AgentStateProfile {
        list_directories,
        marker_variables: &["CLAUDECODE"],
        login_entries: &[LOGIN_FILE, ".claude.json", "backups"],
        external_login_paths: &[".claude.json"],
        external_credential_files: &[".claude.json", ".claude.json.backup"],
        renewable_login: Some(RenewableLoginFile {
            file_name: LOGIN_FILE,
            directory_variable: "CLAUDE_SECURESTORAGE_CONFIG_DIR",
            parse_expiry,
        }),
        is_own_credential,
        uses_cloud,
        nesting_variables: &["CLAUDECODE"],
        get_skill_directory: Some(get_skill_directory),
    },
    history: HistoryProfile {
        classify_log_entry,
        has_subscription_windows: true,
        ..HistoryProfile::new(list_log_roots)
    },
    build_client_config,
};

struct Claude;

impl AgentAdapter for Claude {
    fn supports_persona(&self, _: bool) -> bool {
        true
    }

    fn get_model_prefix(&self) -> Option<&'static str> {
        Some("claude-")
    }

    fn configure_model(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_option("--model", launch.model);
        let mut settings = Value::Null;
        if let Some(gateway) = launch.gateway {
            settings["env"] = build_gateway_variables(gateway).into_iter().collect();
        }
        if launch.sandbox.is_some() {
            settings["sandbox"] = json!({"enabled": false});
            // Without this, it refuses `bypassPermissions` as root.
            spec.set_env("IS_SANDBOX", "1");
            if let Some(directory) = launch.environment.get_variable("TMPDIR") {
                spec.set_env("CLAUDE_CODE_TMPDIR", directory);
            }
        }
        if !settings.is_null() {
            // The user's settings override the environment, and `--settings` overrides both.
            spec.add_args([
                "--settings",
                &launch.write_temp_file("settings.json", settings)?,
            ]);
        }
        Ok(())
    }

    fn configure_headless(
        &self,
        launch: &LaunchOptions,
        spec: &mut CommandSpec,
    ) -> Result<(), LaunchError> {
        spec.add_args(["-p", "--output-format", "stream-json", "--verbose"]);
        // Otherwise it is silent during a long response, as if it had stalled.
        spec.add_args(["--include-partial-messages"]);
        spec.add_resume_args(launch.resume, "--resume", "--continue");
        if let Some(persona) = launch.persona {
            spec.add_args([
                "--append-system-prompt-file",
                &launch.write_temp_file("persona.md", persona)?,
            ]);
            // Otherwise a resumed session silently keeps its old persona.
            spec.add_option("--system-prompt-snapshot", launch.resume.map(|_| "off"));
        }
        let mode = match launch.get_effective_permissions() {
            PermissionLevel::ReadOnly => "dontAsk",
            PermissionLevel::Edit => "acceptEdits",
            PermissionLevel::Full => "bypassPermissions",
        };
        spec.add_args(["--permission-mode", mode]);
        if launch.permissions == PermissionLevel::ReadOnly {
            spec.add_args(["--disallowedTools", "Edit,Write,NotebookEdit"]);
        }
        let rules = launch
            .allowed_commands
            .iter()
            .flat_map(|command| [format!("Bash({command})"), format!("Bash({command}:*)")]);
        spec.args
            .extend(rules.flat_map(|rule| ["--allowedTools".to_owned(), rule]));
        Ok(())
    }

    fn parse_event(&self, event: Json, progress: &mut AgentProgress) {
        progress.set_session_id(event.get("session_id"));
        let content = event.get("message").get("content");
        let is_subagent = event.get("parent_tool_use_id").is_some();
        match (event.get_type(), event.get("subtype").as_raw_str()) {
            // The parent agent receives the error and may continue.
            ("assistant", _) if is_subagent && event.get("error").is_some() => {
                progress.clear_retry()
            }
            ("assistant", _) if event.get("error").is_some() => progress.record_retry(
                parse_agent_error(join_text_blocks(content), event, Json::default()),
            ),
            ("assistant", _) => {
                if is_subagent {
                    progress.clear_retry();
                } else {
                    progress.record_message(&join_text_blocks(content));
                }
                for block in content
                    .iter_items()
                    .filter(|block| block.get_type() == "tool_use")
                {
                    progress.record_tool_call(block.get("name").as_raw_str(), block.get("input"));
                    progress.open_tool_call(block.get("id"));
                }
            }
            ("user", _) => {
                for block in content
                    .iter_items()
                    .filter(|block| block.get_type() == "tool_result")
                {
                    progress.close_tool_call(block.get("tool_use_id"));
                }
            }
            // A background command or subagent outlives the call that starts it.
            ("system", "task_started") => progress.open_tool_call(event.get("task_id")),
            ("system", "task_notification") => _ = progress.close_tool_call(event.get("task_id")),
            ("system", "api_retry") => {
                let status = event.get("error_status");
                let mut retry = parse_agent_error(
                    format!(
                        "{} {}",
                        status.as_raw_json().replace("null", ""),
                        event.get("error").as_raw_str()
                    ),
                    event,
                    status,
                );
                retry.cause = retry
                    .cause
                    .or((!status.is_some()).then_some(FailureCause::Transport));
                progress.record_retry(retry);
                progress.set_retry_delay(event.get("retry_delay_ms"));
            }
            ("rate_limit_event", _) => {
                let limit = event.get("rate_limit_info");
                progress.limit_reset_seconds = (limit.get("status").as_raw_str() == "rejected")
                    .then(|| limit.get("resetsAt").as_count());
                crate::subscriptions::record_claude_windows(limit, &mut progress.reported_windows);
            }
            // A failed run also has the subtype "success". A background subagent emits a second
            // result.
            ("result", subtype) => {
                let result = event.get("result").decode_string();
                let last_error = progress.last_retry_error.take();
                if event.get("is_error").is_true() || subtype != "success" {
                    let errors = event
                        .get("errors")
                        .iter_items()
                        .map(Json::decode_string)
                        .join("; ");
                    let message = [&*result, &errors, subtype]
                        .into_iter()
                        .find(|text| !text.is_empty())
                        .unwrap_or_default();
                    let mut failure = AgentError::new(message, event.get("api_error_status"));
                    failure.cause = failure.cause.or(last_error.and_then(|error| error.cause));
                    progress.final_result = Some(Err(failure));
                    return;
                }
                progress.record_message(&result);
                progress.final_result = Some(Ok(()));
                let denials = event.get("permission_denials").iter_items();
                progress.denied_tools = denials
                    .map(|denial| {
                        format_tool_call(
                            denial.get("tool_name").as_raw_str(),
                            denial.get("tool_input"),
                        )
                    })
                    .collect();
            }
            _ => {}
        }
    }
}

fn parse_agent_error(message: String, event: Json, status: Json) -> AgentError {
    let AgentError { message, cause } =
        AgentError::new(message.trim(), status.or(event.get("api_error_status")));
    let explicit_cause = FailureCause::from_agent_error_code(event.get("error").as_raw_str());
    AgentError {
        message,
        cause: explicit_cause.or(cause),
    }
}

fn find_subagent_name(headers: &HeaderMap) -> Option<String> {
    get_id_header(headers, "x-claude-code-agent-type").map(str::to_owned)
}

fn build_gateway_variables(gateway: &GatewayConnection) -> Vec<(&'static str, String)> {
    let mut variables = vec![("ANTHROPIC_BASE_URL", gateway.url.clone())];
    if let Some(headers) = gateway.format_headers_as_text("\n") {
        variables.push(("ANTHROPIC_CUSTOM_HEADERS", headers));
    }
    if !gateway.keeps_login {
        variables.push(("ANTHROPIC_AUTH_TOKEN", gateway.token.clone()));
    }
    if gateway.vendor_url.is_some() {
        // Off under a custom base URL, so that a long tool call would arrive only when it is complete.
        variables.push(("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1".into()));
    }
    variables.push(("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1".into()));
    variables
}

fn build_client_config(gateway: &GatewayConnection) -> ClientConfig {
    ClientConfig::from_variables(build_gateway_variables(gateway)).with_note(
"For an IDE, put these under \"env\" in ~/.claude/settings.json, which wins over the shell.")
}

fn list_directories(environment: &Environment) -> Vec<StateDirectory> {
    vec![
        StateDirectory {
            path: resolve_directory(environment, CONFIG_DIRECTORY_VARIABLE, ".claude"),
            settings: "settings.json settings.local.json .claude.json CLAUDE.md hooks commands \
                agents skills plugins rules output-styles local",
            entries: "projects/ sessions/ session-env/ shell-snapshots/ todos/ tasks/ plans/ \
                file-history/ debug/ backups/",
        },
        StateDirectory::from_path(environment.get_cache_home().join("claude-cli-nodejs")),
    ]
}

fn get_skill_directory(environment: &Environment) -> PathBuf {
    let configured = environment
        .get_variable(CONFIG_DIRECTORY_VARIABLE)
        .and_then(|list| list.split(',').next());
    match configured {
        Some(directory) => environment.resolve_path(directory.trim()).join("skills"),
        None => environment.home.join(".claude/skills"),
    }
}

fn parse_expiry(json: &[u8]) -> i64 {
    let login: Value = serde_json::from_slice(json).unwrap_or_default();
    login["claudeAiOauth"]["expiresAt"].as_i64().unwrap_or(0)
}

fn is_own_credential(query: &CredentialContext, name: &str) -> bool {
    let is_set = |variable| query.environment.get_variable(variable).is_some();
    name.starts_with("ANTHROPIC_")
        || name.starts_with("CLAUDE_")
        || name.starts_with("AWS_") && is_set("CLAUDE_CODE_USE_BEDROCK")
        || name.starts_with("GOOGLE_") && is_set("CLAUDE_CODE_USE_VERTEX")
}

fn uses_cloud(query: &CredentialContext, cloud: CloudProvider) -> bool {
    query.is_enabled(match cloud {
        CloudProvider::Aws => "CLAUDE_CODE_USE_BEDROCK",
        CloudProvider::GoogleCloud => "CLAUDE_CODE_USE_VERTEX",
        CloudProvider::Azure => "CLAUDE_CODE_USE_FOUNDRY",
    })
}

fn list_log_roots(environment: &Environment) -> Vec<PathBuf> {
    let configured = environment
        .get_variable("CLAUDE_CONFIG_DIR")
        .into_iter()
        .flat_map(|list| list.split(','));
    let defaults = [
        environment.home.join(".claude"),
        environment.get_config_home().join("claude"),
    ];
    let configured = configured.map(|directory| environment.resolve_path(directory.trim()));
    let embedded = [
        find_in_application_data(environment, &COWORK_HOMES),
        find_in_home(environment, &EMBEDDED_HOMES),
    ];
    configured
        .chain(defaults)
        .chain(embedded.concat())
        .map(|directory| directory.join("projects"))
        .collect()
}

fn classify_log_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    match get_file_name(path) {
        "tool-results" | "memory" | "journal.jsonl" => LogEntryKind::Other,
        _ if is_directory => LogEntryKind::Directory,
        name => LogEntryKind::from_is_log(
            name.ends_with(".jsonl")
                || name.ends_with(".jsonl.record")
                || name.contains(".jsonl.superseded-"),
        ),
    }
}
