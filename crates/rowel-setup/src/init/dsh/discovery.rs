//! Loads dsh's settings from the three locations that its versions use.

use std::io::ErrorKind;
use std::path::PathBuf;

use rowel_store::Environment;
use serde_json::{Map, Value};

use crate::init::{MigrationNotes, yaml};

#[derive(Default)]
pub struct DshSettings {
    pub fallbacks: Map<String, Value>,
    /// The providers that the user has defined, by name.
    pub providers: Map<String, Value>,
}

/// Merges dsh's settings files. If two files set the same key, the first has precedence.
pub fn load_settings(environment: &Environment, notes: &mut MigrationNotes) -> DshSettings {
    let mut settings = DshSettings::default();
    for path in list_settings_files(environment) {
        let Some(file) = yaml::read_file(&path, notes) else {
            continue;
        };
        let fallbacks = file
            .get("fallbacks")
            .or_else(|| find_row_config(&file, "llm-fallbacks"));
        let models = file
            .get("llm-pi-ai")
            .or_else(|| find_row_config(&file, "llm-pi-ai"));
        for (name, provider) in models
            .and_then(|models| models["providers"].as_object())
            .into_iter()
            .flatten()
        {
            settings
                .providers
                .entry(name)
                .or_insert_with(|| provider.clone());
        }
        let Some(fallbacks) = fallbacks.filter(|fallbacks| !fallbacks.is_null()) else {
            continue;
        };
        let Some(fallbacks) = notes.ok_or_record_skip(
            path.display(),
            yaml::deserialize_value::<Map<_, _>>(fallbacks),
        ) else {
            continue;
        };
        for (key, value) in fallbacks {
            if *settings
                .fallbacks
                .entry(&key)
                .or_insert_with(|| value.clone())
                != value
            {
                notes.record_skip(
                    format!("`{key}` in {}", path.display()),
                    "an earlier file sets a different value",
                );
            }
        }
        notes.read.push(path);
    }
    settings
}

/// Returns the candidate paths in order of precedence. A newer dsh stores its settings in profiles,
/// and renames the old file.
fn list_settings_files(environment: &Environment) -> Vec<PathBuf> {
    let home = environment
        .get_path_variable("DSH_HOME")
        .unwrap_or_else(|| environment.home.join(".dsh"));
    let profiles = home
        .join("profiles")
        .read_dir()
        .inspect_err(|error| {
            if error.kind() != ErrorKind::NotFound {
                tracing::debug!(?home, %error, "skipping dsh's profiles");
            }
        })
        .into_iter()
        .flatten()
        .flatten();
    let mut patches: Vec<_> = profiles
        .map(|profile| profile.path().join("cordis.patch.yml"))
        .collect();
    patches.sort();
    [
        vec![home.join("settings.yaml")],
        patches,
        vec![home.join("settings.yaml.imported")],
    ]
    .concat()
}

/// Returns the `config` of the last row with `id`. A patch is a list of rows, and a row may insert
/// further rows.
fn find_row_config<'v>(rows: &'v Value, id: &str) -> Option<&'v Value> {
    rows.as_array()?
        .iter()
        .rev()
        .find_map(|row| match row["id"] == id {
            true => row.get("config"),
            false => find_row_config(&row["insert"], id),
        })
}
