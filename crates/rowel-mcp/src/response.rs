//! Truncates a tool's response to fit a model's context, and marks each truncation.

use std::iter::successors;
use std::num::NonZeroU8;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// About 6,000 tokens, below the size at which agents truncate a tool's response themselves.
const MAX_RESPONSE_BYTES: usize = 24_000;
/// Texts are truncated down to this size before the lists that `ItemLimit` bounds.
const MIN_TEXT_BYTES: usize = 400;
/// The limit for lists nested in a list's items.
const MAX_NESTED_ITEM_COUNT: usize = 10;
/// Lists of messages about the result. Only `MAX_RESPONSE_BYTES` bounds them.
const WARNING_FIELDS: [&str; 2] = ["warnings", "problems"];
/// In an oversized response, each of `WARNING_FIELDS` is truncated to this count before any text.
const MIN_WARNING_COUNT: usize = 10;
/// Lists in which each index has a meaning, and which are never truncated.
const FIXED_LENGTH_FIELDS: [&str; 1] = ["weeklyFindings"];

/// The most items of each list; 20 if left out
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ItemLimit(NonZeroU8);

impl ItemLimit {
    pub fn get(self) -> usize {
        self.0.get().into()
    }
}

impl Default for ItemLimit {
    fn default() -> Self {
        Self(const { NonZeroU8::new(20).unwrap() })
    }
}

pub fn render_response(response: &Value, limit: ItemLimit) -> String {
    let limits = successors(
        Some(TruncationLimits {
            max_item_count: limit.get(),
            max_text_bytes: MAX_RESPONSE_BYTES,
            max_warning_count: MAX_RESPONSE_BYTES,
        }),
        TruncationLimits::reduce_limits,
    );
    let mut candidates = limits.map(|limits| limits.truncate_value(response).to_string());
    candidates
        .find(|candidate| candidate.len() <= MAX_RESPONSE_BYTES)
        .unwrap_or_else(|| r#""[cut: too large to show]""#.into())
}

#[derive(Clone, Copy)]
struct TruncationLimits {
    max_item_count: usize,
    max_text_bytes: usize,
    max_warning_count: usize,
}

impl TruncationLimits {
    fn reduce_limits(&self) -> Option<Self> {
        let mut limits = *self;
        if self.max_warning_count > MIN_WARNING_COUNT {
            limits.max_warning_count = (self.max_warning_count / 2).max(MIN_WARNING_COUNT);
        } else if self.max_text_bytes > MIN_TEXT_BYTES {
            limits.max_text_bytes = self.max_text_bytes * 2 / 3;
        } else if self.max_item_count > 1 {
            limits.max_item_count = self.max_item_count * 2 / 3;
        } else if self.max_warning_count > 1 {
            limits.max_warning_count = self.max_warning_count / 2;
        } else {
            return None;
        }
        Some(limits)
    }

    fn truncate_value(self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.truncate_text(text).into(),
            Value::Array(items) => self.truncate_list(items, self.max_item_count),
            Value::Object(fields) => {
                let non_null_fields = fields.iter().filter(|(_, value)| !value.is_null());
                non_null_fields
                    .map(|(name, value)| (name.as_str(), self.truncate_field(name, value)))
                    .collect()
            }
            _ => value.clone(),
        }
    }

    fn truncate_field(self, name: &str, value: &Value) -> Value {
        match value {
            Value::Array(items) if WARNING_FIELDS.contains(&name) => {
                self.truncate_list(items, self.max_warning_count)
            }
            Value::Array(_) if FIXED_LENGTH_FIELDS.contains(&name) => value.clone(),
            _ => self.truncate_value(value),
        }
    }

    fn truncate_list(self, items: &[Value], max_count: usize) -> Value {
        let inner = Self {
            max_item_count: self.max_item_count.min(MAX_NESTED_ITEM_COUNT),
            ..self
        };
        let marker = (items.len() > max_count)
            .then(|| format!("[cut: {} more]", items.len() - max_count).into());
        items
            .iter()
            .take(max_count)
            .map(|item| inner.truncate_value(item))
            .chain(marker)
            .collect()
    }

    /// Truncates the middle of `text`: a prompt ends with its instructions, and a report with its
    /// conclusion.
    fn truncate_text(self, text: &str) -> String {
        if text.len() <= self.max_text_bytes {
            return text.to_owned();
        }
        let half = self.max_text_bytes / 2;
        let head = text.floor_char_boundary(half);
        let tail = text.ceil_char_boundary(text.len() - half);
        format!(
            "{}[cut: {} bytes]{}",
            &text[..head],
            tail - head,
            &text[tail..]
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render_and_parse(response: Value, limit: u8) -> Value {
        let text = render_response(&response, ItemLimit(limit.try_into().unwrap()));
        assert!(text.len() <= MAX_RESPONSE_BYTES);
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn truncated_list_reports_omitted_count_and_nulls_are_dropped() {
        let response = json!({"long": [1, 2, 3], "short": [1, 2], "unknown": null});
        assert_eq!(
            render_and_parse(response, 2),
            json!({"long": [1, 2, "[cut: 1 more]"], "short": [1, 2]})
        );
    }

    #[test]
    fn item_limit_does_not_apply_to_warnings_or_fixed_length_lists() {
        let response = json!({
            "warnings": vec!["skipped a line"; 30],
            "problems": ["a", "b"],
            "habits": [{"weeklyFindings": [0, 1, 2, 3]}],
        });
        assert_eq!(render_and_parse(response.clone(), 1), response);
    }

    #[test]
    fn byte_limit_truncates_warnings_before_the_result() {
        let prompt = "p".repeat(10_000);
        let response = render_and_parse(
            json!({"prompt": prompt, "problems": vec!["x".repeat(200); 500]}),
            1,
        );
        assert_eq!(response["prompt"], prompt);
        let (marker, shown) = response["problems"]
            .as_array()
            .unwrap()
            .split_last()
            .unwrap();
        assert_eq!((shown.len(), marker), (46, &json!("[cut: 454 more]")));
    }

    #[test]
    fn long_text_is_truncated_before_list_items() {
        let response = render_and_parse(
            json!(["a", format!("first {} last", "€\u{1}".repeat(50_000)), "c"]),
            3,
        );
        let text = response[1].as_str().unwrap();
        assert!(
            text.starts_with("first €") && text.contains("[cut: ") && text.ends_with(" last"),
            "{text}"
        );
        assert_eq!(response[2], "c");
    }

    #[test]
    fn byte_limit_overrides_item_limit() {
        let response = render_and_parse(json!(vec!["x".repeat(200); 255]), 255);
        let (marker, shown) = response.as_array().unwrap().split_last().unwrap();
        assert_eq!(*marker, format!("[cut: {} more]", 255 - shown.len()));
    }
}
