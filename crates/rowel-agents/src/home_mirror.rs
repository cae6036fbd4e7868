//! A temporary copy of an agent's directory, in which only `settings.json` differs and every other
//! entry is a link.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rowel_git::copy::{CopyMethod, copy_tree};
use rowel_store::file::{replace_atomically, resolve_links};
use serde_json::{Map, Value};

const SETTINGS_FILE: &str = "settings.json";

/// A directory of symlinks to an agent's files, with a `settings.json` of its own.
#[derive(Debug)]
pub struct HomeMirror {
    original_directory: PathBuf,
    directory: PathBuf,
    initial_settings: Value,
}

impl HomeMirror {
    pub(crate) fn create_mirror(
        original_directory: PathBuf,
        directory: PathBuf,
        settings: Value,
    ) -> io::Result<Self> {
        fs::create_dir(&directory)?;
        for entry in fs::read_dir(&original_directory)?
            .flatten()
            .filter(|entry| entry.file_name() != SETTINGS_FILE)
        {
            symlink(entry.path(), directory.join(entry.file_name()))?;
        }
        fs::write(directory.join(SETTINGS_FILE), settings.to_string())?;
        Ok(Self {
            original_directory,
            directory,
            initial_settings: settings,
        })
    }

    /// Applies the agent's changes to the original directory: edited settings, and new or replaced
    /// entries.
    pub fn write_back_changes(&self) {
        for entry in fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
        {
            let path = entry.path();
            let name = entry.file_name();
            if path.is_symlink() {
                continue;
            }
            let result = resolve_links(&self.original_directory.join(&name)).and_then(|target| {
                if name == SETTINGS_FILE {
                    self.merge_settings(&path, &target)
                } else if path.is_dir() {
                    copy_tree(
                        &path,
                        &target,
                        CopyMethod::ReflinkOrCopy,
                        std::time::SystemTime::now(),
                    )
                    .map(drop)
                    .map_err(io::Error::other)
                } else {
                    replace_atomically(&target, &fs::read(&path)?)
                }
            });
            if let Err(error) = result {
                tracing::warn!(directory = ?self.original_directory, ?name, %error, "cannot save the agent's change");
            }
        }
    }

    fn merge_settings(&self, path: &Path, target: &Path) -> io::Result<()> {
        let changed: Value = serde_json::from_slice(&fs::read(path)?)?;
        if changed == self.initial_settings {
            return Ok(());
        }
        // Read now, because another process may have edited it during the run.
        let mut current = match fs::read(target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Value::Null,
            json => serde_json::from_slice(&json?)?,
        };
        apply_difference(&mut current, &self.initial_settings, &changed);
        replace_atomically(target, format!("{current:#}\n").as_bytes())
    }
}

/// Applies to `current` the changes that lead from `old` to `new`, key by key.
fn apply_difference(current: &mut Value, old: &Value, new: &Value) {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else {
        return *current = new.clone();
    };
    let mut fields = if let Value::Object(fields) = current.take() {
        fields
    } else {
        Map::new()
    };
    fields.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        let empty = Value::Object(Map::new());
        apply_difference(
            fields.entry(key).or_insert(Value::Null),
            old.get(key).unwrap_or(&empty),
            value,
        );
    }
    *current = Value::Object(fields);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn apply_difference_preserves_concurrent_changes() {
        let mut current = json!({"auth": {"type": "oauth"}, "removed": 1, "ui": {"concurrent": 1}});
        let old = json!({"auth": {"type": "key"}, "removed": 1});
        apply_difference(
            &mut current,
            &old,
            &json!({"auth": {"type": "key", "new": [1]}, "ui": {"theme": "Ayu"}}),
        );
        assert_eq!(
            current,
            json!({"auth": {"type": "oauth", "new": [1]}, "ui": {"concurrent": 1, "theme": "Ayu"}})
        );
    }
}
