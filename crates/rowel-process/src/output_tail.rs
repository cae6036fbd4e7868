//! The end of a child's output, in bounded memory.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

/// How long to read a pipe after its child has exited. An orphan may hold the pipe open
/// indefinitely.
pub const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

const MAX_TAIL_BYTES: usize = 16 << 10;

/// Keeps the last 16 KiB of a byte stream.
#[derive(Debug, Default)]
pub struct OutputTail(Vec<u8>);

impl OutputTail {
    /// Appends `bytes`, and discards the oldest bytes beyond the limit.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * MAX_TAIL_BYTES {
            self.0.drain(..self.0.len() - MAX_TAIL_BYTES);
        }
    }

    /// Reads `source` until EOF or an error.
    pub async fn read_from(&mut self, mut source: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; MAX_TAIL_BYTES];
        while let Ok(length @ 1..) = source.read(&mut buffer).await {
            self.push_bytes(&buffer[..length]);
        }
    }

    /// Returns the tail as text, with invalid UTF-8 replaced.
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.0[self.0.len().saturating_sub(MAX_TAIL_BYTES)..]).into_owned()
    }
}
