//! The files in which tools keep credentials, grouped by the step that needs them.

use std::path::PathBuf;

use rowel_agents::{CloudProvider, get_definition};
use rowel_core::Agent;
use rowel_store::Environment;

/// The step that needs a group of credential files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialConsumer {
    /// The installation of a workspace's dependencies.
    Setup,
    /// An agent that reaches its model through that cloud.
    Cloud(CloudProvider),
    /// No step: these files are always denied.
    Nothing,
}

/// Paths are separated by spaces. Each starts with a variable, or else at the home directory.
const CREDENTIAL_PATHS: [(CredentialConsumer, &str); 5] = [
    (
        CredentialConsumer::Setup,
        ".netrc $NETRC $CARGO_HOME/credentials $CARGO_HOME/credentials.toml .gem/credentials \
         $XDG_DATA_HOME/gem/credentials .composer/auth.json $XDG_CONFIG_HOME/composer/auth.json \
         $XDG_CONFIG_HOME/pypoetry/auth.toml $XDG_DATA_HOME/uv/credentials .m2/settings-security.xml \
         .ivy2/.credentials .sbt/.credentials .hex/hex.config",
    ),
    (
        CredentialConsumer::Cloud(CloudProvider::Aws),
        ".aws $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE $AWS_WEB_IDENTITY_TOKEN_FILE",
    ),
    (
        CredentialConsumer::Cloud(CloudProvider::GoogleCloud),
        ".config/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS",
    ),
    (
        CredentialConsumer::Cloud(CloudProvider::Azure),
        ".azure $AZURE_CONFIG_DIR",
    ),
    (
        CredentialConsumer::Nothing,
        ".ssh .gnupg .password-store $XDG_DATA_HOME/keyrings .git-credentials $XDG_CONFIG_HOME/git/credentials \
         $XDG_CONFIG_HOME/gh $GH_CONFIG_DIR $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/glab-cli \
         .kube $KUBECONFIG .docker/config.json $DOCKER_CONFIG/config.json $XDG_CONFIG_HOME/containers/auth.json \
         $XDG_RUNTIME_DIR/containers/auth.json $XDG_CONFIG_HOME/helm/registry .oci .aliyun .boto .s3cfg .fly/config.yml \
         $XDG_CONFIG_HOME/doctl $XDG_CONFIG_HOME/hcloud $XDG_CONFIG_HOME/rclone $XDG_CONFIG_HOME/netlify \
         $XDG_CONFIG_HOME/.wrangler/config .wrangler/config .cloudflared $XDG_DATA_HOME/com.vercel.cli \
         $XDG_CONFIG_HOME/configstore/firebase-tools.json .databrickscfg .terraformrc \
         .terraform.d/credentials.tfrc.json .pulumi/credentials.json .vault-token $XDG_CONFIG_HOME/op \
         $XDG_CONFIG_HOME/sops/age .pypirc .pgpass $PGPASSFILE .my.cnf .mylogin.cnf \
         $XDG_CACHE_HOME/huggingface/token $XDG_CACHE_HOME/huggingface/stored_tokens \
         $XDG_CONFIG_HOME/github-copilot .copilot .qwen $XDG_CONFIG_HOME/cursor/auth.json $XDG_DATA_HOME/amp/secrets.json \
         .bash_history .zsh_history $XDG_DATA_HOME/fish/fish_history",
    ),
];
/// Package managers' settings. Checks need them too, so one is denied only if it has a credential.
const PACKAGE_SETTINGS_PATHS: &str = ".npmrc $NPM_CONFIG_USERCONFIG $npm_config_userconfig .yarnrc .yarnrc.yml \
    .bunfig.toml $XDG_CONFIG_HOME/pnpm/rc $XDG_CONFIG_HOME/pnpm/auth.ini $XDG_CONFIG_HOME/pip/pip.conf .pip/pip.conf \
    $XDG_CONFIG_HOME/uv/uv.toml .condarc .m2/settings.xml .gradle/gradle.properties .bundle/config \
    .nuget/NuGet/NuGet.Config";
const CREDENTIAL_WORDS: [&str; 6] = [
    "token",
    "password",
    "secret",
    "_auth",
    "authident",
    "apikey",
];
const MAX_SETTINGS_BYTES: usize = 1 << 20;

/// Returns the paths of the credential files of every use, including the agents' own.
pub fn list_all_credential_paths(environment: &Environment) -> Vec<PathBuf> {
    let agent_files = Agent::ALL
        .into_iter()
        .flat_map(|agent| get_definition(agent).state.external_credential_files);
    CREDENTIAL_PATHS
        .iter()
        .flat_map(|(usage, _)| list_credential_paths(*usage, environment))
        .chain(agent_files.map(|name| environment.home.join(name)))
        .collect()
}

pub fn list_credential_paths(usage: CredentialConsumer, environment: &Environment) -> Vec<PathBuf> {
    let expand_all = |paths: &'static str| {
        paths
            .split_whitespace()
            .flat_map(|path| expand_path(path, environment))
    };
    let groups = CREDENTIAL_PATHS
        .iter()
        .filter(|(own_usage, _)| *own_usage == usage);
    let mut paths: Vec<_> = groups.flat_map(|(_, paths)| expand_all(paths)).collect();
    if usage == CredentialConsumer::Setup {
        paths.extend(expand_all(PACKAGE_SETTINGS_PATHS).filter(|path| {
            let bytes = rowel_store::file::read_bytes(path, MAX_SETTINGS_BYTES);
            bytes.is_ok_and(|bytes| has_credential(&String::from_utf8_lossy(&bytes)))
        }));
    }
    paths
}

/// Returns the path under the variable's value and under its default, since a tool may use either.
fn expand_path(path: &str, environment: &Environment) -> Vec<PathBuf> {
    let Some(path) = path.strip_prefix('$') else {
        return vec![environment.home.join(path)];
    };
    let (variable, rest) = path.split_once('/').unwrap_or((path, ""));
    let defaults: &[&str] = match variable {
        "XDG_CONFIG_HOME" => &[".config", "Library/Application Support"],
        "XDG_DATA_HOME" => &[".local/share", "Library/Application Support"],
        "XDG_CACHE_HOME" => &[".cache"],
        "CARGO_HOME" => &[".cargo"],
        _ => &[],
    };
    // `KUBECONFIG` is a list.
    let values = environment
        .get_variable(variable)
        .into_iter()
        .flat_map(|value| value.split(':'));
    let bases = values
        .filter(|value| !value.is_empty())
        .map(|value| environment.resolve_path(value));
    let bases = bases.chain(
        defaults
            .iter()
            .map(|default| environment.home.join(default)),
    );
    bases
        .map(|base| base.join(rest).components().collect())
        .collect()
}

/// Returns true if `settings` has a word such as `token`, a URL with user information, or a value
/// `user:password`.
fn has_credential(settings: &str) -> bool {
    let mut lines = settings
        .lines()
        .map(|line| line.trim().to_ascii_lowercase());
    lines.any(|line| {
        let has_user_information = line
            .split("://")
            .skip(1)
            .any(|url| url.split('/').next().is_some_and(|host| host.contains('@')));
        // Bundler's form is `BUNDLE_HOST__NAME: "user:password"`.
        let is_bundler_login =
            line.starts_with("bundle_") && line.contains("__") && !line.contains("://");
        has_user_information
            || is_bundler_login
            || CREDENTIAL_WORDS.iter().any(|word| line.contains(word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detects_credentials_in_package_manager_settings() {
        for (settings, expected) in [
            (
                "@shop:registry=https://npm.example.com/@shop/\nfund=false",
                false,
            ),
            ("//npm.example.com/:_authToken=dummy", true),
            (
                "index-url = https://ada:dummy@pypi.example.com/simple",
                true,
            ),
            ("<server><password>dummy</password></server>", true),
            ("BUNDLE_GEMS__EXAMPLE__COM: \"ada:dummy\"", true),
            ("BUNDLE_JOBS: \"4\"", false),
        ] {
            assert_eq!(has_credential(settings), expected, "{settings}");
        }
    }
}
