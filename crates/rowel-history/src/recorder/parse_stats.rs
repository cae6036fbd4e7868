//! Counts the recognized, unknown and malformed records of a log.

use serde::{Deserialize, Serialize};

/// Fewer unknown records than this are reported only if nothing else explains their content.
const MIN_REPORTED_RECORD_COUNT: i64 = 20;

/// Parse statistics of a log so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ParseStats {
    #[serde(rename = "has_facts")]
    pub has_records: bool,
    #[serde(rename = "recognised")]
    pub recognized_count: i64,
    #[serde(rename = "unknown")]
    pub unknown_count: i64,
    #[serde(rename = "damaged")]
    pub malformed_count: i64,
    /// Whether a record of unknown type holds conversation text.
    pub has_unknown_text: bool,
    /// Records of unknown type that hold token counts, since the last request.
    pub unknown_usage_count: i64,
    pub has_requests: bool,
    /// The line number and error of the first few malformed lines.
    pub examples: Vec<(i64, String)>,
}

impl ParseStats {
    pub fn count_request(&mut self) {
        self.has_requests = true;
        if self.unknown_usage_count < MIN_REPORTED_RECORD_COUNT {
            self.unknown_usage_count = 0;
        }
    }

    /// Returns whether the log is in a format that its reader does not support.
    pub fn is_unknown_format(&self) -> bool {
        !self.has_records && self.unknown_count + self.malformed_count > self.recognized_count
    }

    pub fn describe_errors(&self) -> Option<String> {
        // A session that was closed without a prompt has a few lines and yields no records.
        if self.is_unknown_format()
            && (self.unknown_count >= MIN_REPORTED_RECORD_COUNT
                || self.has_unknown_text && self.recognized_count == 0)
        {
            return Some(format!(
                "none of its {} records was recognised",
                self.unknown_count + self.malformed_count
            ));
        }
        if self.unknown_usage_count
            >= if self.has_requests {
                MIN_REPORTED_RECORD_COUNT
            } else {
                1
            }
        {
            let count = self.unknown_usage_count;
            return Some(format!(
                "token counts in records of unknown type are left out ({count} records)"
            ));
        }
        let lines: Vec<_> = self
            .examples
            .iter()
            .map(|(line, cause)| format!("line {line} ({cause})"))
            .collect();
        match self.malformed_count - lines.len() as i64 {
            _ if lines.is_empty() => None,
            0 => Some(format!("skipped {}", lines.join(", "))),
            omitted_count => Some(format!(
                "skipped {} and {omitted_count} more",
                lines.join(", ")
            )),
        }
    }
}
