//! Front matter, split into entries that are parsed and replaced individually.

use std::collections::BTreeMap;
use std::ops::Range;

use rowel_core::StrExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::PlanDocument;
use crate::markdown::{get_line_number, iter_lines};

#[derive(Clone, Debug, Default, Serialize)]
pub struct FrontMatter(Map<String, Value>);

struct RawEntry<'t> {
    key: &'t str,
    /// From after the colon to the end of the value's last line.
    value: Range<usize>,
}

/// Returns the byte range of the front matter, and the offset of the body.
pub fn locate_front_matter(text: &str) -> Result<(Range<usize>, usize), String> {
    let start = text.len() - text.strip_bom().trim_start().len();
    let mut lines = iter_lines(text, start..text.len());
    let opening = match lines.next() {
        Some((range, "---")) => range,
        Some((_, line)) if line.starts_with("---\r") => {
            return Err("unsupported line ending CR; use LF or CRLF".into());
        }
        Some(_) => return Err("the file does not start with `---`".into()),
        None => return Err("the file is empty".into()),
    };
    let (closing, _) = lines
        .find(|(_, line)| *line == "---")
        .ok_or("the front matter has no closing `---`")?;
    Ok((opening.end..closing.start, closing.end))
}

fn split_entries(text: &str) -> Result<Vec<RawEntry<'_>>, String> {
    let mut entries = Vec::<RawEntry>::new();
    for (range, line) in iter_lines(text, locate_front_matter(text)?.0) {
        let end = range.start + line.len();
        let format_error =
            |reason| format!("line {}: {reason}", get_line_number(text, range.start));
        if line.is_empty() || line.starts_with('#') {
            continue;
        } else if line.starts_with("<<<<<<<") {
            return Err(format_error("a merge conflict is not resolved"));
        }
        match (
            line.starts_with([' ', '\t', '-', ']', '}']),
            entries.last_mut(),
            line.split_once(':'),
        ) {
            (true, Some(entry), _) => entry.value.end = end,
            (false, _, Some((key, value))) => entries.push(RawEntry {
                key: key.trim_end().trim_matches(['"', '\'']),
                value: end - value.len()..end,
            }),
            _ if line.trim_start().starts_with('#') => {}
            _ => return Err(format_error("expected `key: value`")),
        }
    }
    Ok(entries)
}

/// Parses a YAML value. Nearly every value is a plain word or JSON, which mean the same in YAML and
/// parse much faster.
fn decode_value(source: &str) -> Result<Value, String> {
    let value = source.trim();
    let is_bare = |character: char| character.is_ascii_alphanumeric() || "-_.:".contains(character);
    let is_word = value.starts_with(|character: char| character.is_ascii_alphanumeric())
        && value.chars().all(is_bare)
        && !value.ends_with(':');
    let may_be_json =
        !is_word || matches!(value, "true" | "false" | "null") || value.parse::<f64>().is_ok();
    match may_be_json
        .then(|| serde_json::from_str(value).ok())
        .flatten()
    {
        // Keeps a task name such as 1.10 as text.
        Some(Value::Number(number))
            if number.is_f64() && encode_value(&number.clone().into()) != value =>
        {
            Ok(value.into())
        }
        Some(json) => Ok(json),
        None if is_word => Ok(value.into()),
        // Tries strings first, so that `[0100]` keeps its leading zeros.
        None => parse_yaml_value::<Option<String>>(source)
            .map(Value::from)
            .or_else(|_| parse_yaml_value::<Vec<String>>(source).map(Value::from))
            .or_else(|_| parse_yaml_value(source)),
    }
}

fn parse_yaml_value<T: DeserializeOwned>(source: &str) -> Result<T, String> {
    let entry: Option<BTreeMap<String, T>> =
        rowel_store::yaml::parse(&format!("key: {source}\n")).ok();
    entry
        .and_then(|entry| entry.into_values().next())
        .ok_or_else(|| "is not valid YAML; quote it".into())
}

/// Formats `value` unquoted if YAML parses that as the same string, and otherwise as JSON.
pub fn encode_value(value: &Value) -> String {
    let is_bare = |word: &&str| {
        word.starts_with(|character: char| character.is_ascii_alphabetic())
            && word
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || character == '-')
            && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
                .contains(&&*word.to_lowercase())
    };
    value
        .as_str()
        .filter(is_bare)
        .map_or_else(|| value.to_string(), str::to_owned)
}

impl FrontMatter {
    /// Returns the value of `key`. Keys are case-insensitive, and `feature-id` equals `feature_id`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).or_else(|| {
            self.0
                .iter()
                .find(|(actual_key, _)| is_key(actual_key, key))
                .map(|(_, value)| value)
        })
    }

    pub fn get_text(&self, key: &str) -> Option<String> {
        self.get(key).and_then(format_scalar)
    }

    /// Returns the items of a YAML list or of a comma-separated string.
    pub fn get_list(&self, key: &str) -> Vec<String> {
        match self.get(key) {
            Some(Value::Array(items)) => items.iter().filter_map(format_scalar).collect(),
            other => other
                .and_then(format_scalar)
                .iter()
                .flat_map(|text| text.split(','))
                .map(|item| item.trim().into())
                .collect(),
        }
    }

    pub fn get_name(&self) -> Result<String, String> {
        self.get_text("name")
            .or_else(|| self.get_text("title"))
            .ok_or_else(|| "the front matter has no `name`".into())
    }
}

fn is_key(spelling: &str, key: &str) -> bool {
    let normalize = |character: u8| {
        if character == b'-' {
            b'_'
        } else {
            character.to_ascii_lowercase()
        }
    };
    spelling.len() == key.len() && spelling.bytes().map(normalize).eq(key.bytes())
}

fn format_scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl PlanDocument {
    pub(crate) fn parse_front_matter(&self) -> Result<FrontMatter, String> {
        let mut fields = Map::new();
        for RawEntry { key, value } in split_entries(&self.text)? {
            let format_error = |reason: String| {
                format!(
                    "line {}: `{key}` {reason}",
                    get_line_number(&self.text, value.start)
                )
            };
            let decoded = decode_value(&self.text[value.clone()]).map_err(format_error)?;
            if fields
                .insert(key.into(), decoded)
                .is_some_and(|previous| previous != fields[key])
            {
                return Err(format_error("has conflicting duplicate values".into()));
            }
        }
        Ok(FrontMatter(fields))
    }

    /// Sets `key`, and preserves its position and trailing comment. An equal value is not
    /// rewritten.
    pub(crate) fn set_field(&mut self, key: &str, value: impl Into<Value>) -> Result<(), String> {
        let new = value.into();
        let encoded = encode_value(&new);
        let entries = split_entries(&self.text)?
            .into_iter()
            .filter(|entry| is_key(entry.key, key));
        let ranges: Vec<_> = entries.map(|entry| entry.value).collect();
        if ranges.is_empty() {
            let end = locate_front_matter(&self.text)?.0.end;
            self.replace_range(end..end, &format!("{key}: {encoded}\n"));
        }
        for range in ranges.into_iter().rev() {
            let old = &self.text[range.clone()];
            let old_value = decode_value(old);
            if old_value.as_ref() == Ok(&new) {
                continue;
            }
            let prefixes = old.match_indices('#').map(|(offset, _)| &old[..offset]);
            let mut values = prefixes
                .filter(|before| before.ends_with([' ', '\t']))
                .map(str::trim_end);
            let value = values
                .find(|before| decode_value(before) == old_value)
                .unwrap_or(old);
            self.replace_range(
                range.start..range.start + value.len(),
                &format!(" {encoded}"),
            );
        }
        Ok(())
    }
}
