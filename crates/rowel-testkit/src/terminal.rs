//! A pseudo-terminal, for commands that prompt the user.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

/// Ctrl-D.
pub const END_OF_INPUT: &str = "\x04";

/// A pseudo-terminal pair. Dropping it closes both ends.
pub struct PseudoTerminal {
    master: File,
    slave: File,
}

impl PseudoTerminal {
    /// Opens a terminal with `input` buffered until a program reads it, so that no test has to wait
    /// for a prompt.
    pub fn with_input(input: &str) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master)
            .and_then(|()| pty::unlockpt(&master))
            .unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = rustix::fs::open(
            name,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let terminal = Self {
            master: master.into(),
            slave: slave.unwrap().into(),
        };
        (&terminal.master).write_all(input.as_bytes()).unwrap();
        terminal
    }

    /// Returns a handle to use as a child's stdin.
    pub fn clone_stdin(&self) -> File {
        self.slave.try_clone().unwrap()
    }
}
