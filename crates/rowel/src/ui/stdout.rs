//! Standard output that tolerates a closed pipe.

use std::io::{self, ErrorKind, StdoutLock, Write};

/// Discards its input once the pipe is closed, so that the command continues and exits with its own
/// code.
///
/// Any other error, such as a full disk, is returned. Unlike [`super::stdout`], it removes no
/// styles.
pub struct RawStdout {
    stdout: StdoutLock<'static>,
    is_closed: bool,
}

impl RawStdout {
    pub fn lock() -> Self {
        Self {
            stdout: io::stdout().lock(),
            is_closed: false,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn call_unless_closed(
        &mut self,
        call: impl FnOnce(&mut StdoutLock) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        call(&mut self.stdout).or_else(|error| {
            self.is_closed = error.kind() == ErrorKind::BrokenPipe;
            if self.is_closed { Ok(()) } else { Err(error) }
        })
    }
}

impl Write for RawStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.call_unless_closed(|stdout| stdout.write_all(bytes))
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.call_unless_closed(|stdout| stdout.flush())
    }
}
