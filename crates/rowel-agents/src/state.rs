//! Where an agent keeps its state, and which credentials are its own.

use std::fs;
use std::path::PathBuf;

use rowel_store::Environment;

/// The prefixes of the variables that hold model vendors' keys.
const VENDOR_PREFIXES: &str = "ANTHROPIC OPENAI AZURE GEMINI GOOGLE OPENROUTER DEEPSEEK XAI GROQ MISTRAL \
    CEREBRAS TOGETHER FIREWORKS MOONSHOT KIMI MINIMAX ZAI ZHIPU DASHSCOPE";

/// The files and credentials of an agent.
pub struct AgentStateProfile {
    /// Returns the directories to which the agent writes, the main one first.
    pub list_directories: fn(&Environment) -> Vec<StateDirectory>,
    /// The entries of those directories that store a login.
    pub login_entries: &'static [&'static str],
    /// The paths outside those directories that the agent needs for its login, relative to the home directory.
    pub external_login_paths: &'static [&'static str],
    /// The files outside those directories that may hold credentials, relative to the home directory.
    pub external_credential_files: &'static [&'static str],
    /// Set if the agent renews its login by renaming a file in its main directory.
    pub renewable_login: Option<RenewableLoginFile>,
    /// Returns true if the agent authenticates with the named environment variable.
    pub is_own_credential: fn(&CredentialContext, &str) -> bool,
    /// Returns true if the agent reaches its model through that cloud.
    pub uses_cloud: fn(&CredentialContext, CloudProvider) -> bool,
    /// Variables that the agent sets for its children, and that keep a nested instance from starting.
    pub nesting_variables: &'static [&'static str],
    /// Variables that the agent sets for its children, by which rowel detects that it runs inside it.
    pub(crate) marker_variables: &'static [&'static str],
    /// Set if the agent does not load skills from the shared directory.
    pub(crate) get_skill_directory: Option<fn(&Environment) -> PathBuf>,
}

impl AgentStateProfile {
    pub(crate) const DEFAULT: Self = Self {
        list_directories: |_| Vec::new(),
        login_entries: &[],
        external_login_paths: &[],
        external_credential_files: &[],
        renewable_login: None,
        is_own_credential: |_, _| false,
        uses_cloud: |query, cloud| query.selects_cloud_provider(cloud),
        nesting_variables: &[],
        marker_variables: &[],
        get_skill_directory: None,
    };
}

/// A directory to which an agent writes. The names in each list are separated by spaces.
pub struct StateDirectory {
    /// The directory's path. It may not exist.
    pub path: PathBuf,
    /// The entries that a later session loads or executes. A name without a dot is a directory.
    pub settings: &'static str,
    /// What the agent creates on first use. A name that ends in a slash is a directory.
    pub entries: &'static str,
}

impl StateDirectory {
    /// Returns a directory that has no settings, such as a cache.
    pub(crate) fn from_path(path: PathBuf) -> Self {
        Self {
            path,
            settings: "",
            entries: "",
        }
    }

    /// Returns the concatenated text of the settings files, which may name a credential variable.
    pub fn read_settings(&self) -> String {
        // Most entries are absent or are directories.
        self.settings
            .split_whitespace()
            .filter(|name| !name.ends_with(".md"))
            .filter_map(|name| fs::read_to_string(self.path.join(name)).ok())
            .collect()
    }
}

/// Returns the value of `variable`, or else `default` in the home directory.
pub(crate) fn resolve_directory(
    environment: &Environment,
    variable: &str,
    default: &str,
) -> PathBuf {
    environment
        .get_path_variable(variable)
        .unwrap_or_else(|| environment.home.join(default))
}

/// A login file that the agent replaces when it renews a token.
#[derive(Debug)]
pub struct RenewableLoginFile {
    /// The name of the file.
    pub file_name: &'static str,
    /// The variable that selects the directory of that file, and of nothing else.
    pub directory_variable: &'static str,
    /// Returns the expiry time in the file's content, or zero if it has no login.
    pub parse_expiry: fn(&[u8]) -> i64,
}

/// A cloud that serves models, and whose credentials are in files of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudProvider {
    /// Amazon Bedrock.
    Aws,
    /// Vertex AI.
    GoogleCloud,
    /// Azure AI Foundry.
    Azure,
}

impl CloudProvider {
    /// All clouds.
    pub const ALL: [Self; 3] = [Self::Aws, Self::GoogleCloud, Self::Azure];
}

/// The configuration that determines which credentials an agent needs.
pub struct CredentialContext<'q> {
    /// The executor's model, such as `openai/gpt-5`.
    pub model: Option<&'q str>,
    /// The text of the agent's settings files.
    pub settings_text: &'q str,
    /// The user's environment.
    pub environment: &'q Environment,
}

impl CredentialContext<'_> {
    /// Returns true if the switch `variable` is on in the environment, or else occurs in the settings.
    pub(crate) fn is_enabled(&self, variable: &str) -> bool {
        match self.environment.get_variable(variable) {
            Some(value) => !matches!(value, "0" | "false"),
            None => self.settings_text.contains(variable),
        }
    }

    /// Returns true if `variable` holds a key of the model's vendor, or of any vendor if the model
    /// has no known one.
    pub(crate) fn is_vendor_key(&self, variable: &str) -> bool {
        let vendor = self.get_vendor().unwrap_or_default().to_uppercase();
        let prefixes = match VENDOR_PREFIXES
            .split_whitespace()
            .find(|prefix| vendor.starts_with(prefix))
        {
            Some("GOOGLE") => "GOOGLE GEMINI",
            prefix => prefix.unwrap_or(VENDOR_PREFIXES),
        };
        prefixes
            .split_whitespace()
            .any(|prefix| variable.starts_with(prefix))
    }

    fn selects_cloud_provider(&self, cloud: CloudProvider) -> bool {
        self.get_vendor()
            .unwrap_or(self.settings_text)
            .contains(match cloud {
                CloudProvider::Aws => "amazon-bedrock",
                CloudProvider::GoogleCloud => "google-vertex",
                CloudProvider::Azure => "azure",
            })
    }

    fn get_vendor(&self) -> Option<&str> {
        Some(self.model?.split_once('/')?.0)
    }
}
