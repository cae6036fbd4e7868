//! Reads other tools' YAML settings entry by entry, so that an invalid entry does not discard the
//! others.

use std::collections::BTreeMap;
use std::path::Path;

use rowel_store::file::read_text;
use rowel_store::yaml::parse;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::MigrationNotes;

const MAX_FILE_BYTES: usize = 256 << 10;

/// The keys of a mapping that match no field.
pub type UnknownKeys = BTreeMap<String, IgnoredAny>;

/// Parses the YAML file `path`. Returns `None` if it is missing or empty, or, with a note, if it is
/// invalid.
pub fn read_file(path: &Path, notes: &mut MigrationNotes) -> Option<Value> {
    if !path.exists() {
        return None;
    }
    let parsed = read_text(path, MAX_FILE_BYTES)
        .map_err(|error| error.to_string())
        .and_then(|text| parse::<Value>(&text));
    notes
        .ok_or_record_skip(path.display(), parsed)
        .filter(|value| !value.is_null())
}

pub fn deserialize_value<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value).map_err(|error| error.to_string())
}

/// Removes `key` from a mapping and deserializes its value. Returns the default if it is missing or
/// has the wrong type.
pub fn take_key<T: DeserializeOwned + Default>(
    mapping_value: &mut Value,
    key: &str,
    label: &str,
    notes: &mut MigrationNotes,
) -> T {
    let value = mapping_value
        .as_object_mut()
        .and_then(|mapping| mapping.remove(key))
        .filter(|value| !value.is_null());
    value
        .and_then(|value| {
            notes.ok_or_record_skip(format!("{label} {key}"), deserialize_value(&value))
        })
        .unwrap_or_default()
}

/// Returns the remaining keys of `mapping`.
pub fn iter_keys(mapping: &Value) -> impl Iterator<Item = &String> {
    mapping
        .as_object()
        .into_iter()
        .flat_map(|mapping| mapping.keys())
}

pub fn record_unsupported_keys<'k>(
    label: &str,
    keys: impl IntoIterator<Item = &'k String>,
    notes: &mut MigrationNotes,
) {
    let keys: Vec<_> = keys.into_iter().map(|key| format!("`{key}`")).collect();
    if !keys.is_empty() {
        notes.record_skip(
            label,
            format!("rowel has no setting for {}", keys.join(", ")),
        );
    }
}
