//! Tool output. It is most of a log's bytes, so it is measured without being decoded.

use std::borrow::Cow;

use rowel_core::StrExt;

use crate::json::{LossyStr, RawJson};
use crate::records::RecordKey;

#[derive(Debug, Default)]
pub struct ToolOutput<'a> {
    text: Cow<'a, str>,
    /// The number of levels of JSON string escaping in `text`.
    escape_depth: u8,
}

impl<'a> From<RawJson<'a>> for ToolOutput<'a> {
    fn from(value: RawJson<'a>) -> Self {
        Self::from_json(value.as_json())
    }
}

impl<'a> From<Cow<'a, str>> for ToolOutput<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self {
            text,
            escape_depth: 0,
        }
    }
}

impl<'a> From<&'a str> for ToolOutput<'a> {
    fn from(text: &'a str) -> Self {
        Cow::Borrowed(text).into()
    }
}

impl<'a> ToolOutput<'a> {
    pub fn from_json(json: &'a str) -> Self {
        match json
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(contents) => Self {
                text: contents.into(),
                escape_depth: 1,
            },
            None => serde_json::from_str::<RawJson>(json)
                .unwrap_or_default()
                .to_text()
                .into(),
        }
    }

    /// For output that is itself JSON, returns the escaped string between `prefix` and `suffix`,
    /// and the remainder.
    pub fn extract_inner_string(
        &self,
        prefix: &str,
        suffix: &str,
    ) -> Option<(ToolOutput<'_>, &str)> {
        let (contents, rest) = self.text.strip_prefix(prefix)?.rsplit_once(suffix)?;
        Some((
            ToolOutput {
                text: contents.into(),
                escape_depth: self.escape_depth + 1,
            },
            rest,
        ))
    }

    /// Returns the first 200 bytes, still escaped, for matching an agent's status messages.
    pub fn get_prefix(&self) -> &str {
        self.text.truncate_end(200)
    }

    /// Returns the output after `marker`, or all of it if `marker` is not in the first 200 bytes.
    pub fn slice_after_marker(&self, marker: &str) -> ToolOutput<'_> {
        let start = self
            .get_prefix()
            .find(marker)
            .map_or(0, |index| index + marker.len());
        ToolOutput {
            text: self.text[start..].into(),
            escape_depth: self.escape_depth,
        }
    }

    /// Estimates the decoded size. Nearly every escape sequence is two bytes that encode one.
    pub fn estimate_byte_count(&self) -> i64 {
        let escape_count = if self.escape_depth > 0 {
            memchr::memchr_iter(b'\\', self.text.as_bytes()).count()
        } else {
            0
        };
        (self.text.len() - escape_count) as i64
    }

    /// Returns a 32-bit hash, which is enough to compare the invocations of one command.
    pub fn compute_digest(&self) -> i64 {
        i64::from(RecordKey::from_text(&self.text).0 as i32)
    }

    pub fn decode_text(&self) -> Cow<'_, str> {
        (0..self.escape_depth).fold(Cow::Borrowed(&*self.text), |text, _| {
            serde_json::from_str::<LossyStr>(&format!("\"{text}\""))
                .unwrap_or_default()
                .0
                .0
                .into_owned()
                .into()
        })
    }
}

/// Parses the integer after the last `label` in `text`, such as an exit code.
pub fn parse_number_after(text: &str, label: &str) -> Option<i64> {
    let rest = text.rsplit_once(label)?.1.trim_start();
    rest[..rest
        .find(|c: char| !c.is_ascii_digit() && c != '-')
        .unwrap_or(rest.len())]
        .parse()
        .ok()
}
