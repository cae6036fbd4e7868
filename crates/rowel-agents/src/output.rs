//! An agent's final output. The output of a `command` executor is unbounded.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rowel_core::StrExt;
use serde::{Serialize, Serializer};

/// An agent's final output, in memory or in a temporary file.
#[derive(Debug)]
pub enum AgentOutput {
    /// The final message of an agent with structured output.
    Text(String),
    /// The stdout of a `command` executor, in an unlinked file that is read in chunks.
    Spooled(File),
}

impl AgentOutput {
    /// Returns the size in bytes.
    pub fn get_byte_count(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Spooled(file) => file.metadata().map_or(0, |file| file.len() as usize),
        }
    }

    /// Returns the last `max_bytes` bytes as text.
    pub fn read_tail(&self, max_bytes: usize) -> String {
        match self {
            Self::Text(text) => text.truncate_start(max_bytes).to_owned(),
            Self::Spooled(file) => {
                let byte_count = self.get_byte_count();
                let mut bytes = vec![0; byte_count.min(max_bytes)];
                let offset = byte_count.saturating_sub(max_bytes) as u64;
                if let Err(error) = file.read_exact_at(&mut bytes, offset) {
                    tracing::debug!(offset, %error, "cannot read the agent's spooled output");
                }
                String::from_utf8_lossy(&bytes).into_owned()
            }
        }
    }
}

impl fmt::Display for AgentOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = match self {
            Self::Text(text) => return formatter.write_str(text),
            Self::Spooled(file) => file,
        };
        let mut buffer = vec![0; 64 << 10];
        let mut offset = 0;
        while let Ok(length @ 1..) = file.read_at(&mut buffer, offset) {
            // A character that straddles the end of the buffer is decoded with the next chunk.
            let incomplete_byte_count = if length == buffer.len() {
                buffer
                    .utf8_chunks()
                    .last()
                    .map_or(0, |last| last.invalid().len())
            } else {
                0
            };
            formatter.write_str(&String::from_utf8_lossy(
                &buffer[..length - incomplete_byte_count],
            ))?;
            offset += (length - incomplete_byte_count) as u64;
        }
        Ok(())
    }
}

impl Serialize for AgentOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn preserves_character_across_chunk_boundary() {
        let text = "€".repeat(50_000);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        assert!(AgentOutput::Spooled(file).to_string() == text);
    }
}
