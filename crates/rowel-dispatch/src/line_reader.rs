//! Lines of a child's output, in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Reads lines of bounded length. Cancel-safe: a partial line is kept for the next call.
pub struct LineReader<R> {
    reader: Option<BufReader<R>>,
    line: Vec<u8>,
    max_line_bytes: u64,
    /// The size of the lines that were returned.
    returned_byte_count: u64,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: Option<R>, max_line_bytes: u64) -> Self {
        Self {
            reader: reader.map(BufReader::new),
            line: Vec::new(),
            max_line_bytes,
            returned_byte_count: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    /// Returns the number of bytes read so far, those of a partial line included.
    pub fn get_byte_count(&self) -> u64 {
        self.returned_byte_count + self.line.len() as u64
    }

    /// Returns `None` at EOF. A line longer than `max_line_bytes` is returned in chunks.
    pub async fn read_line(&mut self) -> Option<Vec<u8>> {
        let remaining_bytes = self.max_line_bytes - self.line.len() as u64;
        if self
            .reader
            .as_mut()?
            .take(remaining_bytes)
            .read_until(b'\n', &mut self.line)
            .await
            .is_err()
            || self.line.is_empty()
        {
            self.reader = None;
            return None;
        }
        self.returned_byte_count += self.line.len() as u64;
        Some(std::mem::take(&mut self.line))
    }
}
