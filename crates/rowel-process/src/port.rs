//! Free TCP ports for child processes.

use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use parking_lot::Mutex;

/// Below the ephemeral ranges of Linux and macOS, so that no outgoing connection takes an allocated
/// port.
const PORT_RANGE: Range<u16> = 20_000..32_000;
/// The distance between the first ports of processes with consecutive PIDs.
const PID_STRIDE: usize = 97;

/// Allocates each port at most once.
#[derive(Debug, Default)]
pub struct PortAllocator(Mutex<HashSet<u16>>);

impl PortAllocator {
    /// Returns a port on which nothing listens now.
    pub fn allocate_port(&self) -> io::Result<u16> {
        let mut allocated = self.0.lock();
        let offset = std::process::id() as usize * PID_STRIDE % PORT_RANGE.len();
        let mut ports = PORT_RANGE.cycle().skip(offset).take(PORT_RANGE.len());
        ports
            .find(|&port| {
                allocated.insert(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
            })
            .ok_or_else(|| io::Error::other(format!("no TCP port in {PORT_RANGE:?} is free")))
    }
}
