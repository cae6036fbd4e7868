//! Lists the configured providers and the presets, and adds a provider from a preset.

use std::path::PathBuf;

use rowel_core::{Diagnostic, ErrorCategory};
use rowel_policy::Settings;
use rowel_policy::routing::Provider;
use rowel_setup::FileWriteMode;
use rowel_setup::presets::{self, CredentialSource, PresetKind, PresetOptions, ProviderPreset};
use serde::Serialize;
use toml::Table;

use crate::app::App;
use crate::error::{Error, LibraryError, Result};
use crate::settings_edit::insert_provider;

/// The result of [`App::list_providers`].
#[derive(Serialize)]
pub struct ProviderList {
    /// The providers, in the order of the settings.
    pub providers: Vec<ProviderSummary>,
    /// The presets, in display order.
    pub presets: Vec<PresetSummary>,
}

/// A configured provider, without the values of its `headers`, `query` and `token_command`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderSummary {
    /// The provider's name in routes.
    pub name: String,
    /// The name of its protocol.
    pub protocol: String,
    /// Its URL.
    pub base_url: String,
    /// The variables that hold its keys.
    pub api_key_env: Vec<String>,
    /// The agent whose login it forwards.
    pub login: Option<String>,
    /// The program of its `token_command`.
    pub token_program: Option<String>,
    /// Its variables that are not set.
    pub unset_variables: Vec<String>,
}

/// A preset of [`App::add_provider`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PresetSummary {
    /// The preset's name.
    pub name: &'static str,
    /// The name of the service.
    pub title: &'static str,
    /// How the service is hosted and paid for.
    pub kind: PresetKind,
    /// The name of its protocol.
    pub protocol: &'static str,
    /// Its URL, with `<name>` for each parameter.
    pub base_url: &'static str,
    /// The variable that holds its key.
    pub api_key_env: Option<&'static str>,
    /// The agent whose login it forwards.
    pub login: Option<&'static str>,
    /// The parameters in its URL.
    pub parameters: Vec<&'static str>,
    /// The provider's own documentation.
    pub docs_url: &'static str,
}

/// The request of [`App::add_provider`].
pub struct AddProviderRequest {
    /// The preset's name.
    pub preset: String,
    /// The provider's name. `None` selects the preset's.
    pub name: Option<String>,
    /// The parameters, and the replacements for the preset's URL and credential.
    pub options: PresetOptions,
    /// Whether the settings file is written.
    pub mode: FileWriteMode,
}

/// The result of [`App::add_provider`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddedProvider {
    /// The provider as the settings define it.
    #[serde(flatten)]
    pub provider: ProviderSummary,
    /// What happened to the settings.
    pub status: AddStatus,
    /// The settings file.
    pub path: PathBuf,
    /// The new table as TOML. `None` if the provider already exists.
    pub settings: Option<String>,
    /// Whether a chain or an alias already names the provider.
    pub has_route: bool,
    /// The provider's own documentation.
    pub docs_url: &'static str,
    /// What the user should check before the first request.
    pub warnings: Vec<String>,
}

/// What [`App::add_provider`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AddStatus {
    /// The table was written.
    Added,
    /// The table would be written without [`FileWriteMode::DryRun`].
    DryRun,
    /// The settings already have this provider.
    Unchanged,
}

#[derive(Debug, thiserror::Error)]
#[error("provider `{name}` already exists with a different `{key}`")]
struct ProviderConflict {
    name: String,
    key: &'static str,
}

impl Diagnostic for ProviderConflict {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Failed
    }

    fn hint(&self) -> Option<String> {
        Some("choose another name with --name, or edit the settings file".into())
    }
}

/// The provider of an [`AddProviderRequest`] is invalid.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct InvalidProvider(String);

impl Diagnostic for InvalidProvider {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Usage
    }

    fn hint(&self) -> Option<String> {
        None
    }
}

impl App {
    /// Returns the configured providers and the presets.
    pub fn list_providers(&self) -> ProviderList {
        let summarize_preset = |preset: &'static ProviderPreset| PresetSummary {
            name: &preset.name,
            title: &preset.title,
            kind: preset.kind,
            protocol: preset.get_protocol(),
            base_url: preset.get_base_url(),
            api_key_env: preset.select_key_variable(&self.environment),
            login: preset.get_login(),
            parameters: preset.list_parameters(),
            docs_url: &preset.docs_url,
        };
        ProviderList {
            providers: (self.settings.providers.iter())
                .map(|(name, provider)| self.summarize_provider(name, provider))
                .collect(),
            presets: presets::list_presets()
                .iter()
                .map(summarize_preset)
                .collect(),
        }
    }

    /// Adds a provider to the settings file, unless it is already there. The file may be missing, or
    /// have routes that already name the provider.
    ///
    /// # Errors
    ///
    /// Fails without writing if a different provider has the name, or if the result is invalid.
    pub fn add_provider(&self, request: &AddProviderRequest) -> Result<AddedProvider> {
        let preset = presets::find_preset(&request.preset)?;
        let name = request.name.as_deref().unwrap_or(&preset.name);
        let table = preset.build_table(&self.environment, &request.options)?;
        let provider = parse_provider(name, &table)?;
        let mut new_table_text = None;
        let mut edit = |text: &str| -> Result<String> {
            // `rowel_store` reports the line of an error after the edit.
            let Ok(settings) = toml::from_str::<Settings>(text) else {
                return Ok(text.to_owned());
            };
            if let Some(existing) = settings.providers.get(name) {
                return match find_different_key(existing, &provider, &request.options) {
                    None => Ok(text.to_owned()),
                    Some(key) => {
                        let name = name.to_owned();
                        Err(Error::Library(LibraryError::new(ProviderConflict {
                            name,
                            key,
                        })))
                    }
                };
            }
            let table = remove_served_models(table.clone(), &provider, &settings);
            new_table_text = Some(insert_provider("", name, &table)?);
            insert_provider(text, name, &table)
        };
        let settings = match request.mode {
            FileWriteMode::Write => rowel_store::edit_settings(&self.environment, &mut edit),
            FileWriteMode::DryRun => rowel_store::preview_settings(&self.environment, &mut edit),
        }?;
        let host_override = (preset.find_host_override(&self.environment))
            .filter(|_| request.options.credential.is_none() && request.options.base_url.is_none());
        let warning = host_override.map(|variable| {
            format!(
                "{variable} names another host; check that the key in the environment is for {}",
                provider.get_host()
            )
        });
        Ok(AddedProvider {
            provider: self.summarize_provider(name, &settings.providers[name]),
            status: match (&new_table_text, request.mode) {
                (None, _) => AddStatus::Unchanged,
                (Some(_), FileWriteMode::Write) => AddStatus::Added,
                (Some(_), FileWriteMode::DryRun) => AddStatus::DryRun,
            },
            path: self.environment.get_settings_path(),
            settings: new_table_text,
            has_route: settings.list_routes().any(|route| route.provider() == name),
            docs_url: &preset.docs_url,
            warnings: warning.into_iter().collect(),
        })
    }

    fn summarize_provider(&self, name: &str, provider: &Provider) -> ProviderSummary {
        let unset_variables = provider
            .list_secret_variables()
            .filter(|variable| self.environment.get_variable(variable).is_none());
        ProviderSummary {
            name: name.to_owned(),
            protocol: provider.protocol.to_string(),
            base_url: provider.base_url.clone(),
            api_key_env: provider.api_key_env.clone(),
            login: provider.login.map(|agent| agent.to_string()),
            token_program: provider.token_command.first().cloned(),
            unset_variables: unset_variables.map(str::to_owned).collect(),
        }
    }
}

/// Validates `table` by itself, so that an error is not reported as a line of the settings file.
fn parse_provider(name: &str, table: &Table) -> Result<Provider> {
    let to_error = |message: String| Error::Library(LibraryError::new(InvalidProvider(message)));
    let provider: Provider = (table.clone().try_into())
        .map_err(|error: toml::de::Error| to_error(error.message().to_owned()))?;
    let mut settings = Settings::default();
    settings.providers.insert(name.to_owned(), provider.clone());
    settings
        .validate_references()
        .map_err(|error| to_error(error.to_string()))?;
    Ok(provider)
}

/// Returns the first setting that makes `existing` another provider than `new`. A credential that
/// the user has changed counts only if `options` names one.
fn find_different_key(
    existing: &Provider,
    new: &Provider,
    options: &PresetOptions,
) -> Option<&'static str> {
    match &options.credential {
        _ if existing.protocol != new.protocol => Some("protocol"),
        _ if existing.base_url != new.base_url => Some("base_url"),
        _ if existing.login != new.login => Some("login"),
        Some(CredentialSource::KeyVariables(names)) if *names != existing.api_key_env => {
            Some("api_key_env")
        }
        Some(CredentialSource::TokenCommand(command)) if *command != existing.token_command => {
            Some("token_command")
        }
        _ => None,
    }
}

/// Omits `models` if another provider has one of its patterns, so that no model name changes its
/// provider. A login and a key can share a pattern, because a login serves only its own agent.
fn remove_served_models(mut table: Table, new: &Provider, settings: &Settings) -> Table {
    let is_served = (settings.providers.values())
        .filter(|other| other.login == new.login)
        .any(|other| {
            other
                .models
                .iter()
                .any(|pattern| new.models.contains(pattern))
        });
    table.retain(|key, _| !is_served || key != "models");
    table
}
