//! Masks the secrets in the record of a run that has ended.

use std::cmp::Reverse;

use rowel_core::{MASK, is_credential_name, redact_secrets};
use serde_json::Value;

use super::Journal;
use crate::{Error, JournalId, StateDatabase};

/// The keys under which a workflow records objects of variables.
const VARIABLE_KEYS: [&str; 2] = ["variables", "sets"];
/// The keys of the free text in which a workflow may have recorded a variable's value.
const TEXT_KEYS: [&str; 6] = ["source", "subject", "output", "error", "reason", "prompt"];
/// A shorter value, such as `yes`, would match unrelated text.
const MIN_SECRET_BYTES: usize = 6;

impl StateDatabase {
    /// Masks the input, the progress and the step values of the run `id`. Returns true if any of
    /// them changed.
    pub fn redact_journal(&self, id: &JournalId) -> Result<bool, Error> {
        let columns = self.list_journal_json(id)?;
        let mut values = (columns.iter())
            .map(|(_, json)| Journal::decode_json(id, json))
            .collect::<Result<Vec<Value>, _>>()?;
        let changes = Journal::redact_values(&mut values);
        for (((column, _), value), &is_changed) in columns.iter().zip(values).zip(&changes) {
            if is_changed {
                self.set_journal_json(id, column, &value.to_string())?;
            }
        }
        Ok(changes.contains(&true))
    }
}

impl Journal {
    /// Masks `values`, which are all the records of one run. Returns whether each one changed.
    pub fn redact_values(values: &mut [Value]) -> Vec<bool> {
        let mut secrets = Vec::new();
        for value in values.iter() {
            collect_secret_variables(value, &mut secrets);
        }
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let redact_value = |value: &mut Value| {
            replace_secrets(value, &secrets, FieldKind::Identifier) | redact_strings(value)
        };
        values.iter_mut().map(redact_value).collect()
    }
}

/// Masks secrets in each string of `value`. Returns true if any string changed.
pub fn redact_strings(value: &mut Value) -> bool {
    let redact_item = |is_changed: bool, item: &mut Value| redact_strings(item) | is_changed;
    match value {
        Value::String(text) => {
            let masked = redact_secrets(text).into_owned();
            std::mem::replace(text, masked) != *text
        }
        Value::Array(items) => items.iter_mut().fold(false, redact_item),
        Value::Object(fields) => fields.values_mut().fold(false, redact_item),
        _ => false,
    }
}

/// Adds the values that are secrets by the name of their variable, which [`redact_secrets`] cannot see in
/// the value alone.
fn collect_secret_variables(value: &Value, secrets: &mut Vec<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        if !VARIABLE_KEYS.contains(&key.as_str()) {
            collect_secret_variables(field, secrets);
            continue;
        }
        let variables = field.as_object().into_iter().flatten();
        for (name, text) in
            variables.filter_map(|(name, value)| Some((name, value.as_str()?.trim())))
        {
            let is_masked_assignment =
                || !redact_secrets(&format!("{name}={text:?}")).contains(&format!("{text:?}"));
            if text.len() >= MIN_SECRET_BYTES
                && text != MASK
                && is_credential_name(name)
                && is_masked_assignment()
            {
                secrets.push(text.to_owned());
            }
        }
    }
}

/// The content of the strings under a JSON key.
#[derive(Clone, Copy, PartialEq)]
enum FieldKind {
    /// A name, an id or a status, which must stay intact.
    Identifier,
    /// Variables or free text, which may contain a secret.
    Text,
}

/// Masks `secrets` in variables and free text. Returns true if any string changed.
fn replace_secrets(value: &mut Value, secrets: &[String], kind: FieldKind) -> bool {
    match value {
        Value::String(text)
            if kind == FieldKind::Text && secrets.iter().any(|secret| text.contains(secret)) =>
        {
            for secret in secrets {
                *text = text.replace(secret, MASK);
            }
            true
        }
        Value::Object(fields) => {
            let mut is_changed = false;
            for (key, field) in fields {
                let is_text_key =
                    VARIABLE_KEYS.contains(&key.as_str()) || TEXT_KEYS.contains(&key.as_str());
                let field_kind = if is_text_key { FieldKind::Text } else { kind };
                is_changed |= replace_secrets(field, secrets, field_kind);
            }
            is_changed
        }
        _ => false,
    }
}
